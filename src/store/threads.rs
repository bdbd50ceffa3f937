//! Each thread's name, CPU time and preempted time.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Limited, Window};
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
    preempted_ns: u64,
}

/// The threads that a target has told of.
#[derive(Clone, Debug, Default)]
pub struct Threads {
    all: FxHashMap<ThreadId, Thread>,
    /// From the start of the first turn on a core to the end of the last.
    window: Option<Window>,
}

impl Threads {
    fn entry(&mut self, task: Task) -> Result<&mut Thread, &'static str> {
        if self.all.len() >= MAX_THREADS && !self.all.contains_key(&task.thread) {
            return Err("a capture may have 262144 threads; more have no name or CPU time");
        }
        let thread = self.all.entry(task.thread).or_default();
        thread.task = task;
        Ok(thread)
    }

    /// The thread's preempted time, which only the order of its turns can give.
    pub(super) fn preempted_mut(&mut self, task: Task) -> Result<&mut u64, &'static str> {
        Ok(&mut self.entry(task)?.preempted_ns)
    }

    pub(super) fn apply(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) -> Limited {
        let thread = self.entry(task)?;
        match activity {
            Activity::Ran(until, _) => {
                thread.cpu_ns = thread
                    .cpu_ns
                    .saturating_add(until.since(time).max(0) as u64);
                let turn = Window {
                    start: time,
                    end: until.max(time),
                };
                self.window = Some(self.window.map_or(turn, |all| all.union(turn)));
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
        let line = std::iter::successors(self.all.get(&thread), |thread| {
            self.all.get(&thread.parent?)
        });
        line.take(MAX_ANCESTORS)
            .find_map(|thread| Some(&thread.name.as_ref()?.1))
    }

    /// The threads that were seen on a core, with their nanoseconds there, in no order.
    pub fn cpu_times(&self) -> impl Iterator<Item = (Task, u64)> {
        self.all
            .values()
            .filter(|thread| thread.cpu_ns > 0)
            .map(|thread| (thread.task, thread.cpu_ns))
    }

    /// How long a thread waited for a core after it was preempted. Absent if it was never seen on one.
    pub fn preempted_ns(&self, thread: ThreadId) -> Option<u64> {
        let thread = self.all.get(&thread).filter(|thread| thread.cpu_ns > 0)?;
        Some(thread.preempted_ns)
    }

    pub(crate) fn window(&self) -> Option<Window> {
        self.window
    }

    pub(super) fn weight(&self) -> usize {
        self.all.len() * 2 * size_of::<Thread>()
    }
}
