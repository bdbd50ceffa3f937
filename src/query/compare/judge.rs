//! Whether one row has changed. `docs/comparing.md` states the rule.
//!
//! One process is one sample, however many inferences it runs, because its memory layout and its moment affect
//! them all alike. Each process of one side is set against each of the other, as in the Mann-Whitney test.

use super::doubt::{Cause, Doubt, Weight};
use super::figure::{Figure, measured, median, typical};

/// By how much one process can be slower than the next by luck alone. The most that we have seen is 14%.
const LUCK: f64 = 0.15;
/// With this many processes on each side, the processes themselves show how much luck there is.
pub(crate) const ENOUGH_PROCESSES: usize = 5;
/// The luck in something that a process does only once or twice, and the processes needed to judge that at all.
const LUCK_OF_A_RARE_EVENT: f64 = 1.0;
const PROCESSES_FOR_A_RARE_EVENT: usize = 3;
/// The processes on each side that the rank test needs.
const PROCESSES_FOR_RANKS: usize = 9;
/// How many standard deviations the rank test asks for. A comparison has many rows, and `bench` looks many times.
const DEVIATIONS: f64 = 3.5;
/// The test is quadratic, so it takes only this many of a side's processes, evenly spread.
const MOST_PROCESSES: usize = 64;
/// The least time for which another busy process keeps a core.
const TIME_SLICE_NS: f64 = 1_400_000.0;
/// The shortest interruption that we allow for, by a process that soon sleeps again. Its length differs in each run.
const BRIEF_INTERRUPTION_NS: f64 = 500_000.0;
/// A doubt is large if the change is this many times the least that counts.
const LARGE: f64 = 2.0;

/// What became of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    /// Slower or larger by more than the threshold, beyond doubt.
    Slower,
    /// Faster or smaller by more than the threshold, beyond doubt.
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
        self.into()
    }
}

/// What a process's figure is made from, which decides how far it can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Basis {
    /// The fastest of many runs.
    Fastest,
    /// Their median or their mean.
    Typical,
    /// One or two events, such as start-up.
    Rare,
}

/// How one row is judged.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale {
    pub(super) basis: Basis,
    /// A smaller change does not matter.
    pub(super) floor: f64,
    /// The rest of a frame, for the gap between inferences, whose change counts as a share of the whole frame.
    pub(super) rest: f64,
    /// The ratio of after to before that most layers of the network share. Absent for other rows.
    pub(super) shift: Option<f64>,
}

impl Scale {
    pub(super) fn new(basis: Basis, floor: f64) -> Self {
        Self {
            basis,
            floor,
            rest: 0.0,
            shift: None,
        }
    }

    /// Whether `new` exceeds `old` by more than the share `margin`.
    fn exceeds(self, old: f64, new: f64, margin: f64) -> bool {
        new - old > self.floor.max(margin * (old + self.rest))
    }

    /// The least that a figure can be. A fastest run was not interrupted if it exceeds `old` by less than an interruption.
    fn least(self, old: f64, new: &Figure) -> f64 {
        let shortest_ns = if new.is_repeated {
            TIME_SLICE_NS
        } else {
            BRIEF_INTERRUPTION_NS
        };
        match self.basis {
            Basis::Fastest if new.value - old < shortest_ns => new.value,
            _ => new.least,
        }
    }
}

/// How busy one side's machine was.
#[derive(Clone, Copy, Debug)]
pub(super) struct Contention {
    /// The typical process's wait for a core, for each second of its work.
    pub(super) wait: f64,
    pub(super) is_measured: bool,
}

impl Contention {
    /// Whether this side is known to have waited little more than the other, so that waiting favours neither.
    fn is_like(self, other: Self) -> bool {
        self.is_measured && other.is_measured && self.wait <= 1.25 * other.wait + 0.05
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Judge {
    /// The change that counts, as a share: 0.1 for 10%.
    pub(super) threshold: f64,
    /// In the earlier capture, and in the later one.
    pub(super) contention: [Contention; 2],
}

impl Judge {
    /// Each list has a figure for each process that has the row.
    pub(super) fn judge(
        self,
        before: &[Figure],
        after: &[Figure],
        scale: Scale,
    ) -> (Verdict, Option<Doubt>) {
        if before.is_empty() {
            return (Verdict::Added, None);
        } else if after.is_empty() {
            return (Verdict::Removed, None);
        }

        // A row is faster if it would be slower with the two sides swapped.
        let has_grown = |old, new| {
            let has_grown_in =
                |of: fn(&[Figure]) -> f64| scale.exceeds(of(old), of(new), self.threshold);
            has_grown_in(typical) || has_grown_in(measured)
        };
        let [earlier, later] = self.contention;
        let swapped = Self {
            contention: [later, earlier],
            ..self
        };
        let (verdict, doubt) = if has_grown(before, after) {
            (Verdict::Slower, self.doubt(before, after, scale))
        } else if has_grown(after, before) {
            let shift = scale.shift.map(f64::recip);
            let doubt = swapped.doubt(after, before, Scale { shift, ..scale });
            (Verdict::Faster, doubt.map(|it| Doubt::small(it.cause)))
        } else {
            (Verdict::Same, self.outliers(before, after, scale))
        };
        (doubt.map_or(verdict, |_| Verdict::Unsure), doubt)
    }

    /// A doubt if a fifth of the later processes, and at least two, took twice as long as any earlier one.
    fn outliers(self, before: &[Figure], after: &[Figure], scale: Scale) -> Option<Doubt> {
        let worst = before.iter().map(|old| old.value).fold(0.0, f64::max);
        let is_outlier = |new: &&Figure| scale.exceeds(worst, new.least, self.threshold.max(1.0));
        let outliers = after.iter().filter(is_outlier).count();
        let are_many = outliers >= (after.len() / 5).max(2);
        (are_many && scale.basis != Basis::Rare).then(|| Doubt::large(Cause::Outliers))
    }

    /// Why a growth past the threshold may not be real. `None` if it is.
    fn doubt(self, before: &[Figure], after: &[Figure], scale: Scale) -> Option<Doubt> {
        let pairs = Pairs::of(before, after);
        (!self.is_proven(&pairs, scale)).then(|| self.weigh(before, after, &pairs, scale))
    }

    /// Whether the later processes are slower than the earlier ones, beyond luck and waiting.
    fn is_proven(self, pairs: &Pairs<'_>, scale: Scale) -> bool {
        let [earlier, later] = self.contention;
        let (processes, has_ranks) = (pairs.processes(), pairs.exceptions.is_some());
        let luck = match scale.basis {
            _ if has_ranks => 0.0,
            Basis::Rare if processes < PROCESSES_FOR_A_RARE_EVENT => f64::INFINITY,
            Basis::Rare => LUCK_OF_A_RARE_EVENT,
            _ if processes < ENOUGH_PROCESSES => LUCK,
            _ => 0.0,
        };
        let margin = self.threshold.max(luck);
        // Many processes that all waited alike can be compared with their waiting left in.
        let is_fair = has_ranks && later.is_like(earlier);
        let exceeds = |old: &Figure, new: &Figure, [old_factor, new_factor]: [f64; 2]| {
            let least = if is_fair {
                new.value
            } else {
                scale.least(old.value, new)
            };
            let old = old.value / old_factor;
            scale.exceeds(old, new.value / new_factor, margin)
                && scale.exceeds(old, least / new_factor, self.threshold)
        };
        if luck.is_finite() && pairs.agree(|old, new| exceeds(old, new, [1.0; 2])) {
            return true;
        }
        // A machine whose speed wavers slows all the layers of a process together. Without that, one layer's
        // growth may still be clear. What all layers have gained is taken off too, in case it was the machine.
        let Some(shift) = scale.shift.filter(|_| has_ranks) else {
            return false;
        };
        pairs.agree(|old, new| {
            let factors = [1.0 + old.drag, (1.0 + new.drag) * shift.max(1.0)];
            exceeds(old, new, factors)
        })
    }

    /// The likely cause of a growth that is not proven, and how much that growth should worry the user.
    fn weigh(self, before: &[Figure], after: &[Figure], pairs: &Pairs<'_>, scale: Scale) -> Doubt {
        let [_, later] = self.contention;
        let old = measured(before);
        let least = median(after.iter().map(|new| scale.least(old, new)));
        let has_grown_to = |new| scale.exceeds(old, new, self.threshold);
        let cause = match has_grown_to(measured(after)) && !has_grown_to(least) {
            false => Cause::Chance,
            true if later.is_measured => Cause::Waiting,
            true => Cause::UnknownWaiting,
        };
        let unexplained = match later.is_measured {
            true => least,
            false => measured(after),
        };
        // A rare event is too noisy to worry about unless it has doubled, or has grown in every process.
        let is_notable = scale.basis != Basis::Rare
            || scale.exceeds(old, unexplained, LUCK_OF_A_RARE_EVENT)
            || pairs.processes() >= ENOUGH_PROCESSES
                && pairs.agree(|old, new| scale.exceeds(old.value, new.value, self.threshold));
        let is_large = has_grown_to(old + (unexplained - old) / LARGE);
        let weight = match (is_notable, is_large) {
            (false, _) => Weight::Small,
            (true, false) => Weight::Open,
            (true, true) => Weight::Large,
        };
        Doubt { cause, weight }
    }
}

/// Each earlier process, set against each later one.
struct Pairs<'a> {
    olds: Vec<&'a Figure>,
    news: Vec<&'a Figure>,
    exceptions: Option<usize>,
}

impl<'a> Pairs<'a> {
    fn of(before: &'a [Figure], after: &'a [Figure]) -> Self {
        let [olds, news] = [before, after].map(|figures| {
            let step = figures.len().div_ceil(MOST_PROCESSES);
            Vec::from_iter(figures.iter().step_by(step))
        });
        let exceptions = exceptions_allowed(olds.len(), news.len());
        Self {
            olds,
            news,
            exceptions,
        }
    }

    /// How many processes the smaller side has.
    fn processes(&self) -> usize {
        self.olds.len().min(self.news.len())
    }

    /// Whether `holds` is true of every pair, but for the exceptions that a rank test allows.
    fn agree(&self, holds: impl Fn(&Figure, &Figure) -> bool) -> bool {
        let failures = |old: &&Figure| self.news.iter().filter(|new| !holds(old, new)).count();
        self.olds.iter().map(failures).sum::<usize>() <= self.exceptions.unwrap_or(0)
    }
}

/// How many pairs of processes may go against a verdict. `None` if there are too few processes for a rank test.
fn exceptions_allowed(before: usize, after: usize) -> Option<usize> {
    let pairs = (before * after) as f64;
    let deviation = (pairs * (before + after + 1) as f64 / 12.0).sqrt();
    let allowed = pairs / 2.0 - DEVIATIONS * deviation;
    (before.min(after) >= PROCESSES_FOR_RANKS).then_some(allowed as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUIET: Contention = Contention {
        wait: 0.0,
        is_measured: true,
    };
    const BUSY: Contention = Contention {
        wait: 1.5,
        is_measured: true,
    };

    fn judge(
        contention: [Contention; 2],
        basis: Basis,
        sides: [&[f64]; 2],
    ) -> (Verdict, Option<Doubt>) {
        let [before, after] = [0, 1].map(|side| {
            let figure = |millis: &f64| Figure {
                value: millis * 1e6,
                least: millis * 1e6 / (1.0 + 2.0 * contention[side].wait),
                ..Figure::default()
            };
            Vec::from_iter(sides[side].iter().map(figure))
        });
        let threshold = 0.1;
        Judge {
            threshold,
            contention,
        }
        .judge(&before, &after, Scale::new(basis, 0.0))
    }

    fn open(cause: Cause) -> Option<Doubt> {
        let weight = Weight::Open;
        Some(Doubt { cause, weight })
    }

    #[test]
    fn two_very_slow_processes_in_five_are_a_large_doubt_and_one_is_not() {
        let verdict = |after| judge([QUIET; 2], Basis::Typical, [&[10.0; 5], after]);
        let outliers = (Verdict::Unsure, Some(Doubt::large(Cause::Outliers)));
        assert_eq!(verdict(&[10.0, 200.0, 10.0, 200.0, 10.0]), outliers);
        assert_eq!(verdict(&[10.0, 200.0, 10.0, 10.0, 10.0]).0, Verdict::Same);
    }

    #[test]
    fn one_process_must_be_slower_than_its_luck_and_five_need_not() {
        let verdict = |before, after| judge([QUIET; 2], Basis::Fastest, [before, after]);
        let chance = open(Cause::Chance);
        assert_eq!(verdict(&[10.0], &[11.4]), (Verdict::Unsure, chance));
        assert_eq!(verdict(&[10.0], &[11.6]).0, Verdict::Slower);
        assert_eq!(verdict(&[11.6], &[10.0]).0, Verdict::Faster);
        assert_eq!(verdict(&[10.0; 5], &[11.4; 5]).0, Verdict::Slower);
        assert_eq!(verdict(&[10.0; 5], &[10.9; 5]).0, Verdict::Same);
    }

    #[test]
    fn one_odd_process_is_outvoted_only_by_many() {
        let verdict = |count| {
            let mut before = vec![10.0; count];
            before[0] = 14.0;
            judge([QUIET; 2], Basis::Fastest, [&before, &vec![12.5; count]])
        };
        let large = Some(Doubt::large(Cause::Chance));
        assert_eq!(verdict(5), (Verdict::Unsure, large));
        assert_eq!(verdict(13).0, Verdict::Slower);
    }

    #[test]
    fn waiting_explains_a_growth_unless_many_processes_on_both_sides_waited_alike() {
        let verdict = |contention, count, after| {
            judge(
                contention,
                Basis::Fastest,
                [&vec![10.0; count], &vec![after; count]],
            )
        };
        let waiting = (Verdict::Unsure, open(Cause::Waiting));
        assert_eq!(verdict([BUSY; 2], 8, 20.0), waiting);
        assert_eq!(verdict([QUIET, BUSY], 20, 20.0), waiting);
        assert_eq!(verdict([BUSY; 2], 9, 20.0).0, Verdict::Slower);
        assert_eq!(verdict([QUIET, BUSY], 1, 100.0).0, Verdict::Slower);

        let guessed = Contention {
            is_measured: false,
            ..BUSY
        };
        let unknown = Some(Doubt::large(Cause::UnknownWaiting));
        assert_eq!(verdict([guessed; 2], 20, 20.0), (Verdict::Unsure, unknown));
    }

    #[test]
    fn one_slow_start_is_a_doubt_and_three_are_a_verdict() {
        let verdict = |count, after| {
            judge(
                [QUIET; 2],
                Basis::Rare,
                [&vec![10.0; count], &vec![after; count]],
            )
        };
        assert_eq!(verdict(1, 18.0).1, Some(Doubt::small(Cause::Chance)));
        assert_eq!(verdict(1, 900.0).1, Some(Doubt::large(Cause::Chance)));
        assert_eq!(verdict(3, 900.0).0, Verdict::Slower);
        assert_eq!(verdict(5, 19.0).1, Some(Doubt::large(Cause::Chance)));
        assert_eq!(verdict(9, 12.0).0, Verdict::Slower);
    }
}
