//! Each thread's name and time on a core.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Limited;
use crate::model::{Activity, Task, ThreadId, Timestamp};

const MAX_THREADS: usize = 1 << 18;
/// How far back a name is looked for among the threads that made a thread.
const MAX_ANCESTORS: usize = 32;

#[derive(Clone, Debug, Default)]
struct Thread {
    task: Task,
    /// The latest, with its time.
    name: Option<(Timestamp, Arc<str>)>,
    parent: Option<ThreadId>,
    cpu_ns: u64,
}

/// The threads that a target has told of.
#[derive(Clone, Debug, Default)]
pub struct Threads(FxHashMap<ThreadId, Thread>);

impl Threads {
    pub(super) fn apply(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) -> Limited {
        if self.0.len() >= MAX_THREADS && !self.0.contains_key(&task.thread) {
            return Err("a capture may have 262144 threads; more have no name or CPU time");
        }
        let thread = self.0.entry(task.thread).or_default();
        thread.task = task;
        match activity {
            Activity::Ran(until, _) => {
                thread.cpu_ns = thread
                    .cpu_ns
                    .saturating_add(until.since(time).max(0) as u64)
            }
            Activity::Named(name)
                if thread.name.as_ref().is_none_or(|(since, _)| *since <= time) =>
            {
                thread.name = Some((time, name.into()));
            }
            Activity::Forked(parent) => thread.parent = Some(parent.thread),
            _ => {}
        }
        Ok(())
    }

    /// A thread that never took a name has that of the one that made it.
    pub fn name(&self, thread: ThreadId) -> Option<&Arc<str>> {
        let line = std::iter::successors(self.0.get(&thread), |thread| self.0.get(&thread.parent?));
        line.take(MAX_ANCESTORS)
            .find_map(|thread| Some(&thread.name.as_ref()?.1))
    }

    /// The threads that were seen on a core, with their nanoseconds there, in no order.
    pub fn cpu_times(&self) -> impl Iterator<Item = (Task, u64)> {
        self.0
            .values()
            .filter(|thread| thread.cpu_ns > 0)
            .map(|thread| (thread.task, thread.cpu_ns))
    }

    pub(super) fn weight(&self) -> usize {
        self.0.len() * 2 * size_of::<Thread>()
    }
}
