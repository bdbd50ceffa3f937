//! What each message of a frame does: polled counters, perf's totals and records, and the summary.

use std::time::{Duration, UNIX_EPOCH};

use super::Values;
use crate::host::Facts;
use crate::host::apc::catalog::{Catalog, ValueKind};
use crate::host::apc::cores::{Cores, Destination, MAX_CORES};
use crate::host::apc::pairs;
use crate::host::apc::totals::{Total, Totals};
use crate::host::keys::Scope;
use crate::model::text::clean;
use crate::model::{
    Activity, Class, Cost, Fact, FindingKind, KernelClock, Machine, Mapping, Observation,
    Processor, SeriesId, Task, TimeBase, Timestamp, units,
};
use crate::wire::apc::{
    Attribute, Note, PerfSample, Sideband, Summary, Unpacked, Visitor, is_application,
};

/// [`Values`] while one frame is being read.
pub(crate) struct Frame<'a, 'f> {
    pub(super) values: &'a mut Values,
    pub(super) catalog: &'a mut Catalog,
    pub(super) facts: &'a mut Facts<'f>,
}

#[inline]
fn perf_series(
    catalog: &mut Catalog,
    key: i64,
    cpu: i64,
    kind: ValueKind,
    facts: &mut Facts<'_>,
) -> Option<SeriesId> {
    let series = catalog.series(key, Scope::of_core(cpu), kind, facts)?;
    // The series' own class is much quicker to find than the key's.
    if catalog.series_table.get(series).info.class == Class::Delta || catalog.is_counted(key) {
        Some(series)
    } else {
        None
    }
}

impl<'f> Frame<'_, 'f> {
    #[inline]
    fn core_use(&mut self) -> (&mut Cores, Destination<'_, 'f>) {
        let destination = Destination {
            series_table: &mut self.catalog.series_table,
            stretch: &mut self.values.stretch,
            facts: self.facts,
        };
        (&mut self.values.core_use, destination)
    }

    /// Tells of something that later samples cannot be read without.
    fn describe(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) {
        self.facts.tell(Fact::Activity(task, time, activity));
        if self.values.samples_stacks {
            self.facts.tell(Fact::Pin);
        }
    }

    /// A time for what gatord found as the capture began. perf can start a little before that.
    fn before_start(&self) -> Timestamp {
        Timestamp(self.values.clock.frames).plus(-1_000_000_000)
    }

    #[inline]
    fn add_amount(&mut self, sample: &PerfSample, key: i64, amount: u64, kind: ValueKind) {
        let time = sample.time.plus(self.values.clock.perf);
        self.values.stretch.reach(time);
        if let Some(series) = perf_series(self.catalog, key, sample.cpu, kind, self.facts) {
            self.values
                .stretch
                .include(series, key, time, false, self.facts);
            if kind == ValueKind::PerfAtExit {
                self.values.stretch.gather(series, amount as i64);
            } else {
                self.facts.sample(series, time, amount as i64);
            }
        }
    }

    /// A total that is seen for the first time, or on another core than before.
    #[cold]
    fn total_on_new_core(&mut self, sample: PerfSample, key: i64, id: u64, total: u64) {
        let PerfSample { time, cpu, thread } = sample;
        let Values {
            totals,
            stretch,
            clock,
            is_after_hole,
            keys_in_samples,
            ..
        } = self.values;
        if totals.get_mut(id, thread).is_none() {
            if totals.is_full() {
                let most = Totals::MOST;
                let message =
                    format_args!("a capture may have {most} running totals; more are skipped");
                return self
                    .facts
                    .report(FindingKind::Limit, "running totals", message);
            }
            let value = if *is_after_hole { total } else { 0 };
            totals.add(Total {
                id,
                thread,
                value,
                cpu,
                series: None,
            });
        }
        let Some(known) = totals.get_mut(id, thread) else {
            return;
        };

        let time = time.plus(clock.perf);
        let increase = known.advance(total);
        known.cpu = cpu;
        known.series = perf_series(self.catalog, key, cpu, ValueKind::PerfTotal, self.facts);
        if let Some(series) = known.series {
            keys_in_samples.insert(key);
            stretch.include(series, key, time, thread == 0, self.facts);
            self.facts.sample(series, time, increase);
        }
    }

    /// The first value of a series, or a note.
    #[cold]
    fn value_without_series(&mut self, time: Timestamp, scope: Scope, key: i64, value: i64) {
        if self.catalog.note_key != Some(key) {
            if let Some(series) = self
                .catalog
                .open_scope(key, scope, ValueKind::Plain, self.facts)
            {
                self.facts.sample(series, time, value);
            }
            return;
        }

        let (key, note) = Note::unpack(value);
        let Some(series) = self
            .catalog
            .series(key, scope, ValueKind::Plain, self.facts)
        else {
            return;
        };
        self.facts.tell(match note {
            Note::Restart => Fact::Restart(series),
            Note::Began(spread) => Fact::Observed(series, Observation::Began(time, spread)),
            Note::Ended => Fact::Observed(series, Observation::Ended(time)),
        });
    }
}

impl Visitor for Frame<'_, '_> {
    fn summary(&mut self, summary: &Summary<'_>) {
        let is_first = self.values.clock.first_uptime.is_none();
        if !is_first {
            self.catalog.series_table.restart_all(self.facts);
        }
        let Values {
            clock,
            stretch,
            described_target,
            ..
        } = self.values;
        let frames = summary
            .uptime_ns
            .saturating_sub(*clock.first_uptime.get_or_insert(summary.uptime_ns));
        // Only in data files that were joined can one start no later than the last. Overlapping would double rates.
        let frames = if is_first || frames > clock.frames {
            frames
        } else {
            clock.frames.max(stretch.latest().0)
        };
        // Without `nosync`, perf has a clock of its own, which the uptime comes closest to.
        let is_raw = summary.attributes.iter().any(|(key, _)| *key == b"nosync");
        let origin = if summary.origin_ns == 0 {
            summary.uptime_ns
        } else {
            summary.origin_ns
        };
        clock.frames = frames;
        clock.annotate = frames.saturating_sub(origin);
        clock.perf = if is_raw {
            clock.annotate
        } else {
            frames.saturating_sub(summary.uptime_ns)
        };
        *described_target = true;
        self.facts.tell(Fact::Clock(TimeBase {
            clock: KernelClock::Raw,
            shift_ns: frames.saturating_sub(origin),
            monotonic_lead_ns: summary.monotonic_ns.map(|ns| ns.saturating_sub(origin)),
        }));
        self.values.stretch.start(Timestamp(frames), self.facts);
        self.values.totals.clear();
        self.values.is_after_hole = false;

        if summary.attributes.len() > Summary::MOST_ATTRIBUTES {
            let most = Summary::MOST_ATTRIBUTES;
            let message = format_args!("a summary may have {most} attributes; more are ignored");
            self.facts
                .report(FindingKind::Limit, "summary attributes", message);
        }
        let started = UNIX_EPOCH + Duration::from_nanos(summary.wall_ns.max(0) as u64);
        let uname = summary.attributes.iter().find(|(key, _)| *key == b"uname");
        self.facts.tell(Fact::Machine(Machine {
            processor: uname.and_then(|(_, uname)| Processor::of_uname(&clean(uname))),
            wall_origin_ns: (summary.wall_ns > 0).then(|| summary.wall_ns.saturating_sub(frames)),
        }));
        let clocks = [
            (
                "started".into(),
                humantime::format_rfc3339_seconds(started).to_string(),
            ),
            ("uptime".into(), units::time(summary.uptime_ns as f64)),
        ];
        let attributes = summary
            .attributes
            .iter()
            .take(Summary::MOST_ATTRIBUTES)
            .filter(|(_, value)| !value.is_empty());
        self.values.summary = clocks
            .into_iter()
            .chain(attributes.map(|(key, value)| (clean(key), clean(value))))
            .collect();
    }

    fn core_name(&mut self, core: i64, cpuid: i64, name: &[u8]) {
        if self.values.cores.len() < MAX_CORES {
            self.values
                .cores
                .insert(core, format!("{} ({cpuid:#x})", clean(name)));
            self.values.described_target = true;
        } else {
            let message =
                format_args!("a capture may name {MAX_CORES} cores; more names are ignored");
            self.facts.report(FindingKind::Limit, "core names", message);
        }
    }

    #[inline]
    fn value(&mut self, time: Timestamp, core: i64, thread: i64, key: i64, value: i64) {
        let scope = Scope {
            core: core as u32,
            thread: thread as u32,
        };
        let time = time.plus(self.values.clock.frames);
        self.values.stretch.reach(time);
        match self.catalog.keys.series(key, scope) {
            Some(series) => self.facts.sample(series, time, value),
            None => self.value_without_series(time, scope, key, value),
        }
    }

    #[inline]
    fn take_pairs(&mut self, unpacked: &mut Unpacked<'_>, time: &mut Timestamp, core: i64) {
        let scope = Scope {
            core: core as u32,
            thread: 0,
        };
        let Values { clock, stretch, .. } = self.values;
        let keys = &self.catalog.keys;
        self.facts.fill_samples(|room| {
            let (count, latest) = match core {
                0 => pairs::fill(room, unpacked, keys.plain_series(), time, clock.frames),
                _ => pairs::fill(
                    room,
                    unpacked,
                    |key| keys.series(key, scope),
                    time,
                    clock.frames,
                ),
            };
            stretch.reach(latest);
            count
        });
    }

    fn external(&mut self, source: i64, bytes: Option<&[u8]>) {
        if is_application(source) {
            return match bytes {
                Some(bytes) => self.values.applications.read(source, bytes, self.facts),
                None => self.values.applications.close(source, self.facts),
            };
        }
        self.values
            .read_source(source, bytes, self.catalog, self.facts);
    }

    fn attribute(&mut self, key: i64, attribute: Attribute) {
        self.values.attributes.push((key, attribute));
    }

    fn perf_id(&mut self, id: u64, key: i64) {
        self.values.ids.push((id, key));
    }

    #[inline]
    fn perf_total(&mut self, sample: &PerfSample, key: i64, id: u64, total: u64) {
        let time = sample.time.plus(self.values.clock.perf);
        self.values.stretch.reach(time);
        match self.values.totals.get_mut(id, sample.thread) {
            Some(known) if known.cpu == sample.cpu => {
                let increase = known.advance(total);
                if let Some(series) = known.series {
                    self.facts.sample(series, time, increase);
                }
            }
            _ => self.total_on_new_core(*sample, key, id, total),
        }
    }

    #[inline(never)]
    fn take_totals(&mut self, sample: &PerfSample, members: Unpacked<'_>) -> usize {
        let Values {
            totals,
            stretch,
            clock,
            ..
        } = self.values;
        let time = sample.time.plus(clock.perf);
        let mut taken = 0;
        self.facts.fill_samples(|room| {
            let filled;
            (taken, filled) = totals.advance_group(sample, time, members, room);
            filled
        });
        if taken > 0 {
            stretch.reach(time);
        }
        taken
    }

    #[inline]
    fn perf_period(&mut self, sample: &PerfSample, key: i64, period: u64) {
        self.add_amount(sample, key, period, ValueKind::PerfPeriod);
    }

    #[inline(never)]
    fn perf_stack(&mut self, sample: &PerfSample, task: Task, addresses: &[u64]) {
        let time = sample.time.plus(self.values.clock.perf);
        let (cores, mut destination) = self.core_use();
        cores.saw(sample.cpu as u32, task, time, &mut destination);
        // An idle core is sampled too.
        if task.thread.0 != 0 {
            self.facts.tell(Fact::Activity(
                task,
                time,
                Activity::Sampled(addresses, Cost::Sample),
            ));
        }
    }

    fn perf_sideband(&mut self, at: &PerfSample, task: Task, record: Sideband<'_>) {
        let time = at.time.plus(self.values.clock.perf);
        let core = at.cpu as u32;
        self.values.stretch.reach(time);

        let (cores, mut destination) = self.core_use();
        match record {
            Sideband::SwitchedIn => cores.enter(core, task, time, &mut destination),
            Sideband::SwitchedOut(departure) => {
                cores.leave(core, task, time, departure, &mut destination)
            }
            Sideband::Executed(name) => {
                cores.saw(core, task, time, &mut destination);
                let name = clean(name);
                self.describe(task, time, Activity::Executed);
                self.describe(task, time, Activity::Named(&name));
                if self.values.is_of_program && self.values.program.is_none() {
                    self.values.program = Some(name);
                    self.values.described_target = true;
                }
            }
            Sideband::Named(name) => self.describe(task, time, Activity::Named(&clean(name))),
            Sideband::Forked(parent) => self.describe(task, time, Activity::Forked(parent)),
            Sideband::Mapped(mapping) => self.describe(task, time, Activity::Mapped(mapping)),
            Sideband::Counted(key, _) if self.values.keys_in_samples.contains(&key) => {}
            // A thread tells of every core, also of those that it never ran on.
            Sideband::Counted(_, 0) => {}
            Sideband::Counted(key, total) => self.add_amount(at, key, total, ValueKind::PerfAtExit),
        }
    }

    fn mapped(&mut self, task: Task, mapping: &Mapping) {
        self.describe(task, self.before_start(), Activity::Mapped(mapping));
    }

    fn thread_name(&mut self, task: Task, name: &[u8]) {
        self.describe(task, self.before_start(), Activity::Named(&clean(name)));
    }

    fn kernel_symbols(&mut self, text: &[u8]) {
        self.facts.tell(Fact::KernelSymbols(text));
        if self.values.samples_stacks {
            self.facts.tell(Fact::Pin);
        }
    }

    #[cold]
    fn perf_unknown(&mut self, id: u64) {
        let message = format_args!(
            "samples of perf id {id} are skipped: nothing before them says what they count"
        );
        self.facts
            .report(FindingKind::UnknownCounter, ("perf id", id), message);
    }

    #[cold]
    fn perf_lost(&mut self, records: u64) {
        self.facts
            .tell(Fact::LostRecords(self.values.stretch.latest()));
        self.values.lost_records = self.values.lost_records.saturating_add(records);
        let lost = units::count(self.values.lost_records, "perf record");
        let message = format_args!("the target's kernel lost {lost}, so estimates are too low");
        self.facts
            .report_total(self.facts.packet, FindingKind::Gap, "perf records", message);
    }
}
