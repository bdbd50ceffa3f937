//! Whether a layer, or a sum of layers, has changed. `docs/comparing.md` states the method.
//!
//! Noise only ever adds time, so a layer is judged by its fastest run. The rest of this file is about
//! the cases in which even that can mislead.

use super::side::Layer;
use crate::model::{Measure, units};

/// The fewest runs that each side needs for a verdict. With fewer, the fastest run is a matter of luck.
const FEWEST_RUNS: u64 = 5;
/// A change of less than this share of an inference is too small to matter.
const NEGLIGIBLE: f64 = 0.005;
/// Linux lets another process keep a core for at least about this long, once it has taken it away.
const TIME_SLICE_NS: f64 = 1_400_000.0;
/// The shortest interruption that we allow for. A process that wakes briefly delays a layer by less
/// than a time slice, and by a different amount in each run.
const BRIEF_INTERRUPTION_NS: f64 = 500_000.0;
/// The fastest runs agree if the third is within this share of the first.
const AGREEMENT: f64 = 0.05;
/// A machine is busy if other processes take this share of the network's own time.
const BUSY: f64 = 0.25;
/// A median that grows by this many thresholds raises a doubt, even if the fastest run is the same.
/// Medians are noisier than fastest runs, hence the wide margin.
const MUCH_SLOWER: f64 = 2.5;
/// The least growth of a median that raises that doubt, however small the threshold.
const LEAST_MUCH_SLOWER: f64 = 0.25;
/// Load is blamed for a layer's growth only if it is at least this share of the growth: 15% for a
/// layer that grew by 20%. It is below 1 because load is underestimated when the fastest runs were delayed too.
const LOAD_PER_GROWTH: f64 = 0.75;
/// Load is a mean over all layers, and is not blamed for more than this multiple of the mean slowdown.
const WORST_OVER_MEAN: f64 = 2.0;

/// What became of a layer, a kind or a network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Slower by more than the threshold, beyond doubt.
    Slower,
    /// Faster by more than the threshold, beyond doubt.
    Faster,
    /// Only the later capture has it.
    Added,
    /// Only the earlier capture has it.
    Removed,
    /// The captures cannot tell.
    Unsure,
    /// Within the threshold, or too small a change to matter.
    Same,
}

impl Verdict {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Unsure => "unsure",
            Self::Same => "same",
        }
    }
}

/// A layer's runs on one side, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Runs {
    count: u64,
    pub(super) fastest: f64,
    third_fastest: f64,
    median: f64,
    /// The mean without the first run, which is slowed by cold caches.
    mean: f64,
    is_enqueued: bool,
}

impl Runs {
    pub(super) fn of(layer: &Layer) -> Self {
        let timing = layer.timings.summary();
        let [third] = layer.timings.ranked([timing.runs.min(3)]);
        Self {
            count: timing.runs,
            fastest: timing.min_ns as f64,
            third_fastest: third as f64,
            median: timing.median_ns as f64,
            mean: timing.total_ns.saturating_sub(timing.first_ns) as f64
                / (timing.runs - 1).max(1) as f64,
            is_enqueued: layer.measure == Measure::Enqueue,
        }
    }
}

/// A layer on both sides. One that a side lacks has no runs there.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Change {
    pub(super) before: Runs,
    pub(super) after: Runs,
}

impl Change {
    pub(super) fn is_paired(&self) -> bool {
        self.before.count > 0 && self.after.count > 0
    }

    fn ratio(&self) -> f64 {
        self.after.fastest / self.before.fastest.max(1.0)
    }
}

/// A verdict, with the reason for an `unsure`.
pub(super) type Judgement = (Verdict, Option<String>);

/// Judges the layers of one pair of networks.
pub(super) struct Judge {
    threshold: f64,
    /// The least change that matters, in nanoseconds.
    least_ns: f64,
    /// The median ratio of after to before. A shift that all layers share is put down to the machine's speed.
    drift: f64,
    /// The load in the earlier capture, and in the later one.
    loads: [Load; 2],
}

/// How much other work one side's machine had: the time that went to it, as a share of the network's own.
#[derive(Clone, Copy)]
struct Load(f64);

impl Load {
    /// Estimates the load in the later capture.
    fn of(changes: &[Change], threshold: f64) -> Self {
        let has_not_grown =
            |change: &&Change| change.is_paired() && change.ratio() <= 1.0 + 2.0 * threshold;
        let unchanged: Vec<_> = changes.iter().filter(has_not_grown).copied().collect();
        // A long layer that is interrupted in every run has a mean close to its fastest run, which hides
        // the load. So it is also measured on just the layers that grew by under two thresholds.
        Self(Self::lost(changes).max(Self::lost(&unchanged)))
    }

    /// The share by which these layers' mean runs exceed their fastest. An excess of less than two
    /// time slices in the whole capture is jitter, and counts as 0.
    fn lost(changes: &[Change]) -> f64 {
        let excess = |change: &Change| change.after.mean - change.after.fastest;
        if sum(changes, |change| excess(change) * change.after.count as f64) < 2.0 * TIME_SLICE_NS {
            return 0.0;
        }
        sum(changes, excess) / sum(changes, |change| change.after.fastest).max(1.0)
    }

    /// Whether other processes could have interrupted every run of a layer, and so made it seem to grow.
    fn explains(self, change: &Change) -> bool {
        let (fastest, third_fastest) = (change.after.fastest, change.after.third_fastest);
        // Brief interruptions vary in length, so they cannot explain fastest runs that agree.
        let do_agree = third_fastest <= fastest * (1.0 + AGREEMENT);
        let least = if do_agree {
            TIME_SLICE_NS
        } else {
            BRIEF_INTERRUPTION_NS
        };
        change.is_paired()
            && fastest - change.before.fastest >= least
            && self.0 > (LOAD_PER_GROWTH * (change.ratio() - 1.0)).min(BUSY)
            && change.ratio() < WORST_OVER_MEAN * (1.0 + self.0)
    }

    /// The largest shift of all layers that can be put down to the machine. It is larger on a busy
    /// one, where other processes also compete for caches and memory bandwidth.
    fn most_drift(self, threshold: f64) -> f64 {
        if self.0 >= BUSY {
            1.0 + threshold.max(BUSY)
        } else {
            1.0 + threshold
        }
    }
}

pub(super) fn sum(changes: &[Change], part: impl Fn(&Change) -> f64) -> f64 {
    changes.iter().map(part).sum()
}

fn reversed(changes: &[Change]) -> Vec<Change> {
    let swap = |&Change { before, after }: &Change| Change {
        before: after,
        after: before,
    };
    changes.iter().map(swap).collect()
}

impl Judge {
    /// `threshold` is the change that counts, as a share: 0.1 for 10%.
    pub(super) fn new(changes: &[Change], threshold: f64) -> Self {
        let before = sum(changes, |change| change.before.fastest);
        let after = sum(changes, |change| change.after.fastest);
        let least_ns = NEGLIGIBLE * before.min(after);

        let loads = [
            Load::of(&reversed(changes), threshold),
            Load::of(changes, threshold),
        ];

        let mut ratios = Vec::new();
        for (change, reversed) in changes.iter().zip(reversed(changes)) {
            let is_interrupted = loads[0].explains(&reversed) || loads[1].explains(change);
            if change.is_paired() && !is_interrupted && change.before.fastest >= least_ns / 2.0 {
                ratios.push(change.ratio());
            }
        }
        ratios.sort_by(f64::total_cmp);
        // A larger shift of all layers is a real change. With under three layers, no shift can be called shared.
        let plausible = loads[0].most_drift(threshold).recip()..=loads[1].most_drift(threshold);
        let drift = match ratios.get(ratios.len() / 2) {
            Some(median) if ratios.len() >= 3 && plausible.contains(median) => *median,
            _ => 1.0,
        };
        Self {
            threshold,
            least_ns,
            drift,
            loads,
        }
    }

    /// Judges the sum of these layers, which may be one.
    pub(super) fn judge(&self, changes: &[Change]) -> Judgement {
        let unsure = |why: String| (Verdict::Unsure, Some(why));
        let most = |count: fn(&Change) -> u64| changes.iter().map(count).max().unwrap_or(0);
        match most(|change| change.before.count).min(most(|change| change.after.count)) {
            0 if most(|change| change.before.count) == 0 => return (Verdict::Added, None),
            0 => return (Verdict::Removed, None),
            runs @ ..FEWEST_RUNS => {
                return unsure(format!(
                    "only {} on one side, and it takes {FEWEST_RUNS} to tell",
                    units::count(runs, "run")
                ));
            }
            _ => {}
        }

        // A layer is faster if it would be slower with the two sides swapped.
        let slower = self.growth(changes, Verdict::Slower);
        if let Some(judgement) = slower.or_else(|| self.growth(&reversed(changes), Verdict::Faster))
        {
            return judgement;
        }

        let before = sum(changes, |change| change.before.median);
        let after = sum(changes, |change| change.after.median);
        if after - before > self.least_ns
            && after > before * (1.0 + (MUCH_SLOWER * self.threshold).max(LEAST_MUCH_SLOWER))
        {
            let times = after / before.max(1.0);
            return unsure(format!(
                "the fastest run has not changed enough to count, but the typical one takes {times:.1} times as long: a busy machine, or a cost that only some runs pay"
            ));
        }
        (Verdict::Same, None)
    }

    /// Why two layers' times cannot be compared at all, if they cannot.
    pub(super) fn mismatch(changes: &[Change]) -> Option<String> {
        let differs = changes.iter().any(|change| {
            change.is_paired() && change.before.is_enqueued != change.after.is_enqueued
        });
        differs.then(|| "one side has only the time of enqueueing it for a GPU".into())
    }

    /// `None` unless the time has grown past the threshold. The judgement is then `verdict`, or a doubt if
    /// something else could explain the growth. For `Faster`, `changes` must have their sides swapped.
    fn growth(&self, changes: &[Change], verdict: Verdict) -> Option<Judgement> {
        let (drift, load, side) = match verdict {
            Verdict::Slower => (self.drift, self.loads[1], "later"),
            _ => (self.drift.recip(), self.loads[0], "earlier"),
        };
        let before = sum(changes, |change| change.before.fastest).max(1.0);
        let after = sum(changes, |change| change.after.fastest);
        let is_over =
            |after: f64| after - before > self.least_ns && after > before * (1.0 + self.threshold);
        if !is_over(after) {
            return None;
        }

        let undisturbed = sum(changes, |change| {
            if load.explains(change) {
                change.before.fastest
            } else {
                change.after.fastest
            }
        });
        // The noise: by what share the third fastest runs exceed the fastest, added up over both sides.
        let spread = sum(changes, |change| change.before.third_fastest) / before
            + sum(changes, |change| change.after.third_fastest) / after
            - 2.0;
        let margin = spread.clamp(0.0, self.threshold / 2.0);
        let certain = before * (1.0 + self.threshold + margin);
        let is_interrupted = !is_over(undisturbed);
        if !is_interrupted && undisturbed / drift > certain {
            return Some((verdict, None));
        }

        let why = if is_interrupted || after / drift > certain {
            format!(
                "the machine was busy in the {side} capture, and may have interrupted every run"
            )
        } else if after > certain {
            let shift = units::change(self.drift - 1.0);
            format!("most layers have moved by about {shift}, as when a machine's speed changes")
        } else {
            "the change is within noise of the threshold".into()
        };
        Some((Verdict::Unsure, Some(why)))
    }
}
