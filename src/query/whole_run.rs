//! The run as a whole: how its time divides into start-up, inferences and the gaps between them.

use serde::Serialize;

use crate::model::{Attachment, FindingKind, Protocol, Timestamp, units};
use crate::store::{Pause, PhaseTotals, TargetData};

/// With this share of the run between inferences, the reader is told how to see what ran there.
const WORTH_FOLLOWING: f64 = 0.2;
/// Time that was not seen gets a caveat once it is this share of the time that was.
const WORTH_A_CAVEAT: f64 = 0.01;
/// The time after the last inference is named once it is this share of the run.
const WORTH_NAMING: f64 = 0.01;
/// Once inferences take this share of the run, a share of their time is close enough to a share of the run.
const NEARLY_ALL: f64 = 0.9;

/// The JSON's `phases`. Scripts rely on these field names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) struct PhaseTimes {
    /// Up to the first inference. Absent if that is not known, or is outside the counted part.
    pub(crate) startup_ns: Option<u64>,
    /// The time during which at least one inference was running.
    pub(crate) inference_ns: u64,
    pub(crate) between_ns: u64,
    pub(crate) longest_gap_ns: u64,
    /// Absent if there was only one inference.
    pub(crate) inferences_per_s: Option<f64>,
}

/// The moment from which start-up is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    /// The start of the program.
    Program,
    /// When we attached to a running process.
    Attachment,
    /// The first thing that the capture shows.
    Capture,
}

/// The phases, with what qualifies them. The JSON's `run` has the fields other than `phases`.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct WholeRun {
    #[serde(skip)]
    pub(crate) phases: PhaseTimes,
    /// What shares are of: start-up, inferences, the time between them, and the time after the last.
    total_ns: u64,
    startup_from: Option<Origin>,
    /// From the end of the last inference to the end of measuring. Only our own sampler knows that end.
    pub(crate) after_ns: Option<u64>,
    /// Time in which inferences may have run unseen. It is in none of the other figures.
    unseen_ns: u64,
    /// Present only if resident memory grew steadily.
    resident_growth_bytes_per_s: Option<f64>,
    #[serde(skip)]
    totals: PhaseTotals,
    /// The figures are not cut to a part of the capture.
    #[serde(skip)]
    is_whole: bool,
    #[serde(skip)]
    began_unseen: bool,
}

/// When the program started or, failing that, the first moment that is known.
fn origin(data: &TargetData) -> Option<(Timestamp, Origin)> {
    let target = &data.target;
    if target.has_finding(FindingKind::UnalignedClock) {
        return None;
    }
    if let Some(invocation) = &target.invocation {
        let origin = match invocation.attachment {
            Attachment::Launched | Attachment::Connected => Origin::Program,
            Attachment::Attached => Origin::Attachment,
        };
        return Some((invocation.started_ns, origin));
    }
    let sampled = target.stats.iter().filter(|stats| stats.count > 0);
    let first_sample = sampled.map(|stats| stats.first.0).min();
    let capture_start = data.origin.filter(|_| target.protocol == Protocol::Apc);
    Some((capture_start.or(first_sample)?, Origin::Capture))
}

/// Whether this is a profile without start times. Its reader lays inferences end to end from time 0.
pub(crate) fn lacks_start_times(data: &TargetData) -> bool {
    matches!(
        data.target.protocol,
        Protocol::ArmnnProfile | Protocol::LitertProfile
    ) && data.profile.phases.first_start == Some(Timestamp(0))
}

/// One over the mean time from an inference to the next. The gaps that were not measured, such as the one after the
/// last inference, are taken to be of the mean length. Otherwise two brief inferences a second apart would be two a second.
fn rate(totals: &PhaseTotals) -> Option<f64> {
    let mean_gap_ns = totals.between_ns as f64 / totals.gaps.max(1) as f64;
    let nanos = totals.inside_ns as f64 + mean_gap_ns * totals.periods as f64;
    let is_measured = totals.gaps > 0 || totals.inferences > totals.periods;
    (is_measured && nanos > 0.0).then(|| totals.inferences as f64 * 1e9 / nanos)
}

impl WholeRun {
    /// Absent if no inference was counted, or their times are not real. `has_ended` says that no more will come.
    pub(crate) fn of(data: &TargetData, has_ended: bool) -> Option<Self> {
        let TargetData { target, part, .. } = data;
        let profile = data.profile.counted();
        let phases = &profile.phases;
        let totals = phases.totals();
        let last_end = totals.end.filter(|_| !lacks_start_times(data))?;
        let has_start = part.from.is_none() && !data.profile.is_afresh();
        let is_whole = has_start && part.to.is_none();

        let mut unseen_ns = totals.unseen_ns;
        let before = origin(data).filter(|_| has_start).and_then(|(time, from)| {
            Some((u64::try_from(phases.first_start?.since(time)).ok()?, from))
        });
        let startup = before.filter(|_| !phases.began_unseen);
        if let (Some((nanos, _)), None) = (before, startup) {
            unseen_ns = unseen_ns.saturating_add(nanos);
        }

        let mut after_ns = None;
        if let (Some(invocation), Some(usage)) = (&target.invocation, target.usage)
            && has_ended
            && is_whole
        {
            let end = invocation.started_ns.plus(usage.wall_ns as i64);
            let nanos = end.since(last_end).max(0) as u64;
            match phases.pause {
                Pause::Gap if target.timeline => after_ns = Some(nanos),
                Pause::Skipped => {}
                Pause::Gap | Pause::Unseen => unseen_ns = unseen_ns.saturating_add(nanos),
            }
        }

        // The demo runs inside gatorscope, whose memory grows until its history is full.
        let is_demo = target.invocation.as_ref().is_some_and(|it| it.is_demo());
        let startup_ns = startup.map(|(nanos, _)| nanos);
        let parts = [totals.inside_ns, totals.between_ns].into_iter();
        let parts = parts.chain(startup_ns).chain(after_ns);
        Some(Self {
            phases: PhaseTimes {
                startup_ns,
                inference_ns: totals.inside_ns,
                between_ns: totals.between_ns,
                longest_gap_ns: totals.longest_gap_ns,
                inferences_per_s: rate(&totals),
            },
            total_ns: parts.fold(0, u64::saturating_add),
            startup_from: startup.map(|(_, from)| from),
            after_ns,
            unseen_ns,
            resident_growth_bytes_per_s: profile.memory_growth.steady_rate().filter(|_| !is_demo),
            totals,
            is_whole,
            began_unseen: has_start && phases.began_unseen,
        })
    }

    /// The CPU time and the preempted time of start-up and of the gaps, by their names in the JSON's `phases`.
    /// A phase that the switch records do not cover has none. This can take tens of milliseconds.
    pub(crate) fn core_times(&self, data: &TargetData) -> Vec<(String, u64)> {
        let own = data.own_times();
        let between = own.inferences.all_gaps(self.totals.gaps);
        // Start-up's records are whole only if we launched the program.
        let is_launched =
            matches!(&data.target.invocation, Some(it) if it.attachment == Attachment::Launched);
        let startup = own.startup.filter(|_| is_launched);

        let mut times = Vec::new();
        for (name, phase) in [
            ("startup", startup.zip(self.phases.startup_ns)),
            ("between", between.zip(Some(self.phases.between_ns))),
        ] {
            if let Some((time, wall_ns)) = phase {
                times.push((format!("{name}_cpu_ns"), time.cpu_ns));
                times.push((
                    format!("{name}_preempted_ns"),
                    wall_ns.saturating_sub(time.own_ns),
                ));
            }
        }
        times
    }

    fn share(&self, nanos: u64) -> f64 {
        nanos as f64 / self.total_ns.max(1) as f64
    }

    /// What to call the time that the figures cover.
    fn noun(&self) -> &'static str {
        if self.is_whole { "run" } else { "part" }
    }

    /// Says what share of the run `nanos` of layer time is, as in ` (33.1% of the run)`. Empty if the inferences are
    /// nearly all of the run, or if they overlap: their times then add up to more than the time that passed.
    pub(crate) fn aside(&self, nanos: u64) -> String {
        let PhaseTotals {
            inside_ns, sum_ns, ..
        } = self.totals;
        if sum_ns > inside_ns || nanos > inside_ns || self.share(inside_ns) >= NEARLY_ALL {
            return String::new();
        }
        let share = units::percent(self.share(nanos));
        format!(" ({share} of the {})", self.noun())
    }

    /// How the time divides.
    pub(crate) fn summary(&self) -> String {
        let time = |nanos: u64| units::time(nanos as f64);
        let percent = |nanos| units::percent(self.share(nanos));
        let phases = &self.phases;

        let mut parts = Vec::new();
        if let Some((nanos, from)) = phases.startup_ns.zip(self.startup_from) {
            parts.push(match from {
                Origin::Program => format!("{} in start-up", time(nanos)),
                Origin::Attachment => format!("{} in start-up since we attached", time(nanos)),
                Origin::Capture => format!("{} in start-up since the capture began", time(nanos)),
            });
        }
        parts.push(format!(
            "{} inside inferences",
            percent(phases.inference_ns)
        ));
        if self.totals.gaps > 0 {
            parts.push(format!("{} between them", percent(phases.between_ns)));
        }
        if let Some(nanos) = self.after_ns
            && self.share(nanos) >= WORTH_NAMING
        {
            parts.push(format!("{} after the last", time(nanos)));
        }
        let covered = match (self.is_whole, phases.startup_ns) {
            (true, Some(_)) => "The run took",
            (true, None) => "From the first inference, the run took",
            (false, _) => "This part took",
        };
        format!("{covered} {}: {}.", time(self.total_ns), parts.join(", "))
    }

    /// How many inferences there were and how often, and the longest gap.
    pub(crate) fn pace(&self) -> Option<String> {
        let count = units::count(self.totals.inferences, "inference");
        let rate = units::amount(self.phases.inferences_per_s?);
        let mut text = format!("{count} at {rate} a second");
        if self.totals.gaps > 0 {
            let gap = units::time(self.phases.longest_gap_ns as f64);
            text += &format!(", longest gap {gap}");
        }
        Some(text + ".")
    }

    /// Whether so much of the run is between inferences that the reader should look there.
    pub(crate) fn is_much_between(&self) -> bool {
        self.share(self.phases.between_ns) >= WORTH_FOLLOWING
    }

    /// A sentence on resident memory, if it grew steadily.
    pub(crate) fn leak(&self) -> Option<String> {
        let rate = self.resident_growth_bytes_per_s?;
        let mut rates = format!("{} a second", units::bytes(rate as u64));
        if let Some(pace) = self.phases.inferences_per_s {
            rates += &format!(", {} an inference", units::bytes((rate / pace) as u64));
        }
        Some(format!("Memory grew steadily, as in a leak: {rates}."))
    }

    /// What the figures lack.
    pub(crate) fn caveat(&self) -> Option<String> {
        let mut sentences = Vec::new();
        if self.began_unseen {
            sentences
                .push("Start-up is unknown: the timeline may lack the first inferences.".into());
        }
        if self.share(self.unseen_ns) >= WORTH_A_CAVEAT {
            sentences.push(format!(
                "The {} leaves out {} in which the timeline was off or incomplete.",
                self.noun(),
                units::time(self.unseen_ns as f64)
            ));
        }
        if self.totals.is_rough {
            sentences
                .push("Some inferences came far out of order, so the gaps are estimates.".into());
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }
}
