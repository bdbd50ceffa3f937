//! When a target was inside an inference and when it was between two, across all its networks and threads.
//!
//! Inferences can overlap, and do not arrive in order of their start. We therefore keep the union of the newest ones
//! as a sorted list of busy periods, and fold older periods into totals.

use std::collections::VecDeque;

use crate::model::{ThreadId, Timestamp};
use crate::store::Window;

/// The busy periods that a late inference can still be merged with.
const MAX_PERIODS: usize = 4096;
/// Arm NN may still be sending an inference's timeline this long after it stamps the inference's end.
const SENDING_NS: i64 = 200_000;

/// What the time before a busy period was. When two apply, the later variant wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pause {
    /// The application's own time between two inferences.
    #[default]
    Gap,
    /// It holds an inference that `--skip`, `--from` or `--to` leaves out.
    Skipped,
    /// It may hold inferences that we did not see whole.
    Unseen,
}

/// A stretch of time during which at least one inference was running.
#[derive(Clone, Copy, Debug)]
struct Period {
    window: Window,
    before: Pause,
    /// The thread of the inference that ended last.
    thread: ThreadId,
}

/// The time from the first counted inference to the end of the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct PhaseTotals {
    pub(crate) inferences: u64,
    /// The sum of their durations, which is more than `inside_ns` if some overlapped.
    pub(crate) sum_ns: u64,
    pub(crate) inside_ns: u64,
    pub(crate) between_ns: u64,
    pub(crate) unseen_ns: u64,
    pub(crate) periods: u64,
    pub(crate) gaps: u64,
    pub(crate) longest_gap_ns: u64,
    /// When the last period ended.
    pub(crate) end: Option<Timestamp>,
    /// Some inferences came too late to be merged, so we assumed that they fell in gaps.
    pub(crate) is_rough: bool,
}

impl PhaseTotals {
    fn add(&mut self, Period { window, before, .. }: Period) {
        self.periods += 1;
        self.inside_ns = self.inside_ns.saturating_add(window.length_ns());
        let Some(end) = self.end.replace(window.end) else {
            return;
        };
        let pause_ns = window.start.since(end).max(0) as u64;
        match before {
            Pause::Gap => {
                self.gaps += 1;
                self.between_ns = self.between_ns.saturating_add(pause_ns);
                self.longest_gap_ns = self.longest_gap_ns.max(pause_ns);
            }
            Pause::Skipped => {}
            Pause::Unseen => self.unseen_ns = self.unseen_ns.saturating_add(pause_ns),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Phases {
    /// The totals of the periods that have left `periods`, and the counts of all inferences.
    settled: PhaseTotals,
    /// In order of time. No two overlap.
    periods: VecDeque<Period>,
    /// What the time since the last inference is, so far.
    pub(crate) pause: Pause,
    /// When the earliest inference began, even if it is not counted.
    pub(crate) first_start: Option<Timestamp>,
    /// Inferences may have run before `first_start`.
    pub(crate) began_unseen: bool,
}

impl Phases {
    pub(super) fn weight(&self) -> usize {
        self.periods.capacity() * size_of::<Period>()
    }

    /// Inferences may have run since the last one, without our seeing them whole.
    pub(super) fn miss(&mut self) {
        self.began_unseen |= self.first_start.is_none();
        self.pause = Pause::Unseen;
    }

    /// An inference began at `start`, and is not counted.
    pub(super) fn skip(&mut self, start: Timestamp) {
        self.note_start(start);
        self.pause = self.pause.max(Pause::Skipped);
    }

    fn note_start(&mut self, start: Timestamp) {
        self.first_start = Some(self.first_start.map_or(start, |first| first.min(start)));
    }

    pub(super) fn add(&mut self, mut window: Window, thread: ThreadId) {
        self.note_start(window.start);
        let settled = &mut self.settled;
        settled.inferences += 1;
        settled.sum_ns = settled.sum_ns.saturating_add(window.length_ns());
        if let Some(end) = settled.end.filter(|end| window.start < *end) {
            let end = end.min(window.end);
            let filled_ns = Window { end, ..window }.length_ns().min(settled.between_ns);
            settled.inside_ns = settled.inside_ns.saturating_add(filled_ns);
            settled.between_ns -= filled_ns;
            settled.is_rough = true;
            if end == window.end {
                return;
            }
            window.start = end;
        }
        self.merge(window, thread);
    }

    /// Counts a wait for a core as part of the inference that its thread had only just stamped as ended.
    /// Sending the timeline wakes its reader, so on a busy machine this is where a thread often loses its core.
    pub(super) fn add_preemption(&mut self, wait: Window, thread: ThreadId) {
        let ended = self
            .periods
            .partition_point(|period| period.window.end <= wait.start);
        if let Some(last) = ended.checked_sub(1).map(|place| self.periods[place])
            && last.thread == thread
            && wait.start.since(last.window.end) <= SENDING_NS
        {
            self.merge(last.window.union(wait), thread);
        }
    }

    fn merge(&mut self, mut window: Window, mut thread: ThreadId) {
        // The periods from `first` to `after` touch the new one, and are merged with it.
        let periods = &mut self.periods;
        let first = periods.partition_point(|period| period.window.end < window.start);
        let after = periods.partition_point(|period| period.window.start <= window.end);
        // An inference that lands in an earlier pause leaves both parts of that pause what they were.
        let before = match periods.get(first) {
            Some(next) => next.before,
            None => std::mem::take(&mut self.pause),
        };
        for merged in periods.drain(first..after) {
            if merged.window.end > window.end {
                thread = merged.thread;
            }
            window = window.union(merged.window);
        }
        periods.insert(
            first,
            Period {
                window,
                before,
                thread,
            },
        );

        if periods.len() == MAX_PERIODS
            && let Some(oldest) = periods.pop_front()
        {
            self.settled.add(oldest);
        }
    }

    pub(crate) fn totals(&self) -> PhaseTotals {
        let mut totals = self.settled;
        for period in &self.periods {
            totals.add(*period);
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const THREAD: ThreadId = ThreadId(7);

    fn window(start: i64, end: i64) -> Window {
        let [start, end] = [start, end].map(Timestamp);
        Window { start, end }
    }

    fn figures(phases: &Phases) -> [u64; 4] {
        let totals = phases.totals();
        [
            totals.inside_ns,
            totals.between_ns,
            totals.longest_gap_ns,
            totals.unseen_ns,
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(2019),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn inferences_in_any_order_count_as_their_union(all in prop::collection::vec((0..200_usize, 1..20_usize), 1..30)) {
            let mut phases = Phases::default();
            let mut ticks = [b' '; 220];
            for (start, nanos) in all {
                phases.add(window(start as i64, (start + nanos) as i64), THREAD);
                ticks[start..start + nanos].fill(b'#');
            }
            let ticks = str::from_utf8(&ticks).unwrap().trim();
            let longest = ticks.split('#').map(str::len).max().unwrap();
            let expected = [ticks.matches('#').count(), ticks.matches(' ').count(), longest, 0];
            prop_assert_eq!(figures(&phases), expected.map(|count| count as u64));
        }
    }

    #[test]
    fn a_pause_with_unseen_inferences_is_no_gap_even_if_another_thread_splits_it() {
        let mut phases = Phases::default();
        phases.add(window(0, 10), THREAD);
        phases.miss();
        phases.add(window(1000, 1010), THREAD);
        phases.add(window(990, 995), THREAD);
        phases.add(window(1013, 1020), THREAD);
        assert_eq!(figures(&phases), [32, 3, 3, 985]);
        assert!(!phases.began_unseen);
    }

    #[test]
    fn only_its_own_threads_preemption_right_after_an_inference_counts_as_inside() {
        let mut phases = Phases::default();
        phases.add(window(0, 1_000_000), THREAD);
        phases.add(window(9_000_000, 10_000_000), THREAD);
        phases.add_preemption(window(1_010_000, 8_000_000), ThreadId(8));
        phases.add_preemption(window(1_050_000, 4_000_000), THREAD);
        phases.add_preemption(window(5_000_000, 8_000_000), THREAD);
        assert_eq!(figures(&phases), [5_000_000, 5_000_000, 5_000_000, 0]);
    }

    #[test]
    fn a_long_run_keeps_exact_totals_in_bounded_memory() {
        let mut phases = Phases::default();
        for nth in 0..100_000 {
            phases.add(window(10 * nth, 10 * nth + 4), THREAD);
        }
        assert_eq!(figures(&phases), [400_000, 599_994, 6, 0]);
        assert!(phases.weight() <= MAX_PERIODS * size_of::<Period>());
        assert!(!phases.totals().is_rough);

        phases.add(window(5, 7), THREAD);
        assert_eq!(figures(&phases), [400_002, 599_992, 6, 0]);
        assert!(phases.totals().is_rough);
    }
}
