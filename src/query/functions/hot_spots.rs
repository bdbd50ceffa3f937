//! The few places in the application that most of a cost comes from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::function::LineId;
use super::{Code, FunctionId, Functions, Metric, Origin, Tasks, Within, ranked};
use crate::store::{RunPhase, Threads};

/// The cost of one function's own code, when it is called from one other function on threads of one name.
#[derive(Debug)]
pub(crate) struct HotSpot {
    pub(crate) function: FunctionId,
    /// The function's costliest line.
    pub(crate) line: Option<LineId>,
    /// The nearest caller that is the application's.
    pub(crate) caller: Option<FunctionId>,
    pub(crate) thread: Option<Arc<str>>,
    pub(crate) cost: u64,
}

impl Functions {
    /// The view of a metric that most often shows its cause.
    ///
    /// Nearly all page faults are in `memset` or `memcpy`, and all waits are in libc, so both are charged to the
    /// application. Idle threads wait all the time, so only the waits of threads that run inferences are counted.
    pub(crate) fn first_view(&self, metric: Metric) -> Within {
        /// Waits between inferences come first if they are at least one part in this many.
        const NOTABLE: u64 = 20;
        let mut within = Within {
            metric,
            ..Within::default()
        };
        if metric != Metric::Samples {
            within.code = Code::Application;
        }
        if metric != Metric::Waits || !self.has_inferences() {
            return within;
        }

        // A wait inside an inference is usually for its workers, and the layers' times show it already.
        within.tasks = Tasks::InferenceThreads;
        let between = Within {
            phase: Some(RunPhase::Between),
            ..within.clone()
        };
        let cost = |within| self.paths(within).map(|(.., cost)| cost).sum::<u64>();
        if cost(&between) > cost(&within) / NOTABLE {
            between
        } else {
            within
        }
    }

    /// The costliest comes first.
    pub(crate) fn hot_spots(&self, within: &Within, threads: &Threads) -> Vec<HotSpot> {
        let mut lines = BTreeMap::<_, Vec<_>>::new();
        for (counted, path, cost) in self.paths(within) {
            let Some((leaf, callers)) = path.split_last() else {
                continue;
            };
            let mut callers = callers.iter().rev().map(|frame| frame.function);
            let caller = callers.find(|id| self.function(*id).origin == Origin::Application);
            let thread = threads.name(counted.context.task.thread);
            let spot = lines.entry((leaf.function, caller, thread));
            spot.or_default().push((leaf.line, cost));
        }

        let mut spots = Vec::new();
        for ((function, caller, thread), costs) in lines {
            let lines = ranked(costs.into_iter());
            spots.push(HotSpot {
                function,
                line: lines[0].0,
                caller,
                thread: thread.cloned(),
                cost: lines.iter().map(|(_, cost)| cost).sum(),
            });
        }
        spots.sort_by_key(|spot| Reverse(spot.cost));
        spots
    }
}
