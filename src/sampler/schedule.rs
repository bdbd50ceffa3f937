//! Pairs switch records into turns on a core, and into waits with the stack at which each began.

use rustc_hash::FxHashMap;

use crate::model::{Activity, Cost, Departure, Task, Timestamp};
use crate::wire::process::ActivityWriter;

/// A turn that has lasted this long is told of in pieces, so that live charts keep moving.
const LONGEST_PIECE_NS: i64 = 50_000_000;
/// The same for a wait. It must reach the store while the layers and spans of its time are still kept there.
const LONGEST_WAIT_NS: i64 = 1_000_000_000;

enum State {
    /// `ring` is the one that told of the turn's start, and so stands for the core.
    Running {
        since: Timestamp,
        ring: Option<usize>,
    },
    /// The thread sleeps in the code of this stack.
    Waiting { since: Timestamp, stack: Vec<u64> },
}

/// The threads that are on a core or in a known wait. Records must come in order of time.
#[derive(Default)]
pub(super) struct Schedule {
    states: FxHashMap<Task, State>,
    /// The stacks of threads that are about to leave their core. The kernel samples one just before it writes the switch.
    leaving: FxHashMap<Task, Vec<u64>>,
}

impl Schedule {
    pub(super) fn switch_in(
        &mut self,
        task: Task,
        time: Timestamp,
        ring: usize,
        out: &mut ActivityWriter,
    ) {
        if let Some(State::Waiting { since, stack }) = self.states.insert(
            task,
            State::Running {
                since: time,
                ring: Some(ring),
            },
        ) {
            out.add(task, since, wait(&stack, since, time));
        }
    }

    /// For a record that shows a thread running, although we may have missed its switch onto the core.
    pub(super) fn see(&mut self, task: Task, time: Timestamp) {
        self.states.entry(task).or_insert(State::Running {
            since: time,
            ring: None,
        });
    }

    /// The thread that calls `exec` takes the main thread's id, so no record ever ends the turn under its old one.
    pub(super) fn exec(&mut self, task: Task, time: Timestamp, out: &mut ActivityWriter) {
        let others = self
            .states
            .keys()
            .filter(|other| other.process == task.process && **other != task);
        for other in Vec::from_iter(others.copied()) {
            self.switch_out(other, time, Departure::Slept, out);
        }
        self.see(task, time);
    }

    /// For when a ring has lost records. Any turn on its core may have ended meanwhile, and any wait too.
    pub(super) fn forget_ring(&mut self, lossy: usize) {
        self.leaving.clear();
        self.states.retain(
            |_, state| matches!(state, State::Running { ring: Some(ring), .. } if *ring != lossy),
        );
    }

    pub(super) fn leave_at(&mut self, task: Task, stack: &[u64]) {
        self.leaving.insert(task, stack.into());
    }

    pub(super) fn switch_out(
        &mut self,
        task: Task,
        time: Timestamp,
        departure: Departure,
        out: &mut ActivityWriter,
    ) {
        if let Some(State::Running { since, .. }) = self.states.remove(&task) {
            out.add(task, since, Activity::Ran(time.max(since), departure));
        }
        if let (Some(stack), Departure::Slept) = (self.leaving.remove(&task), departure) {
            self.states
                .insert(task, State::Waiting { since: time, stack });
        }
    }

    /// Writes the part of each long turn or wait that has passed, so that it shows before it ends.
    pub(super) fn advance(&mut self, time: Timestamp, out: &mut ActivityWriter) {
        for (task, state) in &mut self.states {
            match state {
                State::Running { since, .. } if time.since(*since) >= LONGEST_PIECE_NS => {
                    let since = std::mem::replace(since, time);
                    out.add(*task, since, Activity::Ran(time, Departure::Stayed));
                }
                State::Waiting { since, stack } if time.since(*since) >= LONGEST_WAIT_NS => {
                    let since = std::mem::replace(since, time);
                    out.add(*task, since, wait(stack, since, time));
                }
                State::Running { .. } | State::Waiting { .. } => {}
            }
        }
    }

    /// Reports the unfinished interval of every thread that is running or waiting.
    pub(super) fn finish(&mut self, time: Timestamp, out: &mut ActivityWriter) {
        for (task, state) in self.states.drain() {
            match state {
                State::Running { since, .. } => out.add(
                    task,
                    since,
                    Activity::Ran(time.max(since), Departure::Stayed),
                ),
                State::Waiting { since, stack } => out.add(task, since, wait(&stack, since, time)),
            }
        }
    }
}

fn wait(stack: &[u64], since: Timestamp, until: Timestamp) -> Activity<'_> {
    Activity::Sampled(stack, Cost::Wait(until.since(since).max(0) as u64))
}
