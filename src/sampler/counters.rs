//! The counters of the category `Process`: which this machine has, and where each one's value comes from.

use std::io;
use std::path::Path;

use super::hardware::HardwareEvent;
use super::sensors::{self, Sensor};
use super::tree::{Amounts, Tree};
use crate::wire::process::Offer;

/// The ids from here up are frequencies, one for each kind of core.
const FIRST_FREQUENCY: u8 = 20;
const MOST_FREQUENCIES: usize = 8;

enum Origin {
    Amount(fn(&Amounts) -> u64),
    /// An amount that is read from each thread, which not every look does.
    ThreadAmount(fn(&Amounts) -> u64),
    Level(fn(&Tree) -> u64),
    Sensor(Sensor),
    Hardware(HardwareEvent),
}

pub(super) struct ProcessCounter {
    pub(super) offer: Offer,
    origin: Origin,
    /// The total at the last value. Absent while the counter is not selected.
    last_total: Option<u64>,
}

/// Ids are fixed, so that a script can rely on them whichever counters a machine has.
pub(super) fn available(tree: &Tree, sys: &Path) -> Vec<ProcessCounter> {
    let mut all = Vec::new();
    let mut add = |id,
                   name: &str,
                   (units, multiplier): (&str, f64),
                   description: &str,
                   origin: Option<Origin>| {
        all.extend(origin.map(|origin| ProcessCounter {
            offer: Offer {
                id,
                name: name.into(),
                description: description.into(),
                units: units.into(),
                multiplier,
                is_level: matches!(origin, Origin::Level(_) | Origin::Sensor(_)),
            },
            origin,
            last_total: None,
        }));
    };
    let amount = |is_there: bool, of| is_there.then_some(Origin::Amount(of));
    let of_threads = |is_there: bool, of| is_there.then_some(Origin::ThreadAmount(of));
    let hardware = |names| HardwareEvent::find(sys, names).map(Origin::Hardware);
    let (seconds, bytes) = (("s", 1e-9), ("B", 1.0));

    let about = "Time on a core; 100% is one whole core";
    add(
        0,
        "CPU time",
        seconds,
        about,
        amount(true, |all| all.cpu_ns),
    );
    let about = "Time spent waiting for a free core";
    add(
        1,
        "Wait for a core",
        seconds,
        about,
        of_threads(tree.has_core_wait, |all| all.core_wait_ns),
    );
    let about = "Memory in RAM, with that of child processes";
    add(
        2,
        "Resident memory",
        bytes,
        about,
        Some(Origin::Level(|tree| tree.resident_bytes)),
    );
    let about = "Pages first touched, or read from disk";
    add(
        3,
        "Page faults",
        ("faults", 1.0),
        about,
        amount(true, |all| all.page_faults),
    );
    let about = "Times that a thread was put on a core";
    add(
        4,
        "Context switches",
        ("switches", 1.0),
        about,
        of_threads(true, |all| all.switches),
    );
    let about = "Live threads, including profiling threads";
    add(
        5,
        "Threads",
        ("threads", 1.0),
        about,
        Some(Origin::Level(|tree| tree.threads)),
    );
    let about = "From files and pipes, even if cached";
    add(
        6,
        "Bytes read",
        bytes,
        about,
        amount(tree.has_io, |all| all.bytes_read),
    );
    let about = "To files and pipes, even if cached";
    add(
        7,
        "Bytes written",
        bytes,
        about,
        amount(tree.has_io, |all| all.bytes_written),
    );
    let about = "The machine's hottest thermal zone";
    add(
        8,
        "Temperature",
        ("°C", 1e-3),
        about,
        sensors::temperature(sys).map(Origin::Sensor),
    );

    let about = "Cycles in user code, on all clusters";
    add(
        10,
        "Cycles",
        ("cycles", 1.0),
        about,
        hardware(&["cpu_cycles", "cpu-cycles"]),
    );
    let about = "Instructions of user code, on all clusters";
    add(
        11,
        "Instructions",
        ("instructions", 1.0),
        about,
        hardware(&["inst_retired", "instructions"]),
    );
    let about = "In user code; L1D on Arm, last level on x86";
    add(
        12,
        "Cache misses",
        ("misses", 1.0),
        about,
        hardware(&["l1d_cache_refill", "cache-misses"]),
    );

    let kinds = sensors::frequencies(sys);
    let has_several = kinds.len() > 1;
    for (id, (highest_khz, sensor)) in (FIRST_FREQUENCY..).zip(kinds).take(MOST_FREQUENCIES) {
        let mut name = String::from("CPU frequency");
        if has_several {
            name += &format!(" ({} GHz cores)", highest_khz as f64 / 1e6);
        }
        let about = "The fastest core of this kind just now";
        add(id, &name, ("Hz", 1e3), about, Some(Origin::Sensor(sensor)));
    }
    all
}

impl ProcessCounter {
    /// Hardware counters are few, and other profilers need them too, so they wait to be picked.
    pub(super) fn starts_at_once(&self) -> bool {
        !matches!(self.origin, Origin::Hardware(_))
    }

    pub(super) fn is_selected(&self) -> bool {
        self.last_total.is_some()
    }

    /// An amount's next value is what has been added `since` those totals.
    pub(super) fn select(&mut self, since: &Amounts, tree: &mut Tree) -> io::Result<()> {
        self.last_total = Some(match &mut self.origin {
            Origin::Amount(of) | Origin::ThreadAmount(of) => of(since),
            Origin::Hardware(event) => {
                event.start(&tree.tasks())?;
                event.read().unwrap_or(0)
            }
            Origin::Level(_) | Origin::Sensor(_) => 0,
        });
        Ok(())
    }

    pub(super) fn deselect(&mut self) {
        self.last_total = None;
        if let Origin::Hardware(event) = &mut self.origin {
            event.stop();
        }
    }

    /// The level, or the amount since the last value. Absent if the counter is not selected or has no reading.
    pub(super) fn take_value(&mut self, tree: &Tree) -> Option<i64> {
        let last_total = self.last_total.as_mut()?;
        let total = match &self.origin {
            // A 0 now would make a false peak of the next value.
            Origin::ThreadAmount(_) if tree.has_stale_threads => return None,
            Origin::Amount(of) | Origin::ThreadAmount(of) => of(&tree.totals),
            Origin::Hardware(event) => event.read()?,
            // A level of 0 means that the process has yet to start, or has ended.
            Origin::Level(of) => return Some(of(tree) as i64).filter(|level| *level > 0),
            Origin::Sensor(sensor) => return sensor.read(),
        };
        Some(total.saturating_sub(std::mem::replace(last_total, total)) as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ProcessId;

    fn write(sys: &Path, path: &str, text: &str) {
        std::fs::create_dir_all(sys.join(path).parent().unwrap()).unwrap();
        std::fs::write(sys.join(path), text).unwrap();
    }

    fn first_values(sys: &Path, between: impl Fn()) -> Vec<(String, i64)> {
        let mut tree = Tree::new(ProcessId(std::process::id()));
        let mut counters = available(&tree, sys);
        counters.retain(|counter| counter.offer.id > 7);
        for counter in &mut counters {
            counter.select(&Amounts::default(), &mut tree).unwrap();
        }
        between();
        let value = |counter: &mut ProcessCounter| {
            (
                counter.offer.name.clone(),
                counter.take_value(&tree).unwrap(),
            )
        };
        counters.iter_mut().map(value).collect()
    }

    #[test]
    fn each_kind_of_core_has_a_frequency_and_the_hottest_zone_counts() {
        let sys = tempfile::tempdir().unwrap();
        for (policy, highest, now) in [
            (0, "1800000", "408000"),
            (4, "2400000", "1200000"),
            (6, "2400000", "2400000"),
        ] {
            let folder = format!("devices/system/cpu/cpufreq/policy{policy}");
            write(sys.path(), &format!("{folder}/cpuinfo_max_freq"), highest);
            write(
                sys.path(),
                &format!("{folder}/scaling_cur_freq"),
                &format!("{now}\n"),
            );
        }
        write(sys.path(), "class/thermal/thermal_zone0/temp", "41000\n");
        write(sys.path(), "class/thermal/thermal_zone1/temp", "67500\n");
        write(sys.path(), "class/thermal/thermal_zone2/temp", "");

        let expected = [
            ("Temperature", 67_500),
            ("CPU frequency (1.8 GHz cores)", 408_000),
            ("CPU frequency (2.4 GHz cores)", 2_400_000),
        ];
        assert_eq!(
            first_values(sys.path(), || {}),
            expected.map(|(name, value)| (name.into(), value))
        );
    }

    #[test]
    fn a_count_of_threads_has_no_value_from_a_look_that_skipped_them() {
        let mut tree = Tree::new(ProcessId(std::process::id()));
        let mut counters = available(&tree, Path::new("/no/sys"));
        counters.retain(|counter| ["CPU time", "Context switches"].contains(&&*counter.offer.name));
        for counter in &mut counters {
            counter.select(&Amounts::default(), &mut tree).unwrap();
        }
        tree.look_closely();
        for (is_stale, expected) in [(true, [true, false]), (false, [true, true])] {
            tree.has_stale_threads = is_stale;
            let has_value = |counter: &mut ProcessCounter| counter.take_value(&tree).is_some();
            assert_eq!(Vec::from_iter(counters.iter_mut().map(has_value)), expected);
        }
    }

    /// The kernel's software unit stands in for two clusters, and its page faults for their cycles.
    #[test]
    #[ignore = "needs perf"]
    fn a_hardware_event_is_counted_on_every_cluster() {
        const PAGES: usize = 4000;
        let sys = tempfile::tempdir().unwrap();
        for unit in ["armv8_cortex_a55", "armv8_cortex_a76"] {
            let folder = format!("bus/event_source/devices/{unit}");
            write(sys.path(), &format!("{folder}/cpus"), "0-3\n");
            write(sys.path(), &format!("{folder}/type"), "1\n");
            write(
                sys.path(),
                &format!("{folder}/events/cpu_cycles"),
                "event=0x0002\n",
            );
        }
        // Only one cluster has this event, so a count would be short.
        write(
            sys.path(),
            "bus/event_source/devices/armv8_cortex_a55/events/inst_retired",
            "event=0x0002\n",
        );

        let touch_pages = || {
            let blocks = Vec::from_iter((0..PAGES).map(|_| vec![1_u8; 4096]));
            std::hint::black_box(blocks);
        };
        let values = first_values(sys.path(), touch_pages);
        assert!(
            matches!(&values[..], [(name, count)] if name == "Cycles" && *count as usize > PAGES * 3 / 2),
            "{values:?}"
        );
    }
}
