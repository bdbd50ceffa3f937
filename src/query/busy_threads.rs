//! Threads that use much of a core although they neither run inferences nor work for a layer. No layer's time shows
//! them, yet they compete with the inferences for the cores.

use std::cmp::Reverse;
use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{ThreadId, units};
use crate::store::{LayerTimes, Threads};

/// A thread is named once it has used this share of one core, over the time that the switch records cover.
const MUCH_OF_A_CORE: f64 = 0.2;
/// A busy machine gives every thread less. So half of that is enough, if it is this share of all threads' CPU time.
const MUCH_OF_ALL: f64 = 0.25;
/// The most sentences on busy threads.
const MOST_NAMED: usize = 2;

/// One busy thread, or several of one name. A program that starts a thread for each frame has many short ones.
#[derive(Debug)]
pub(crate) struct BusyThreads {
    name: Option<Arc<str>>,
    count: usize,
    /// The one of them with the most CPU time.
    pub(crate) busiest: ThreadId,
    cpu_ns: u64,
    /// Their CPU time as a share of one core.
    share: f64,
}

impl BusyThreads {
    /// The busiest come first. Empty if the switch records do not show which threads run inferences.
    pub(crate) fn of(threads: &Threads, layer_times: &LayerTimes) -> Vec<Self> {
        let in_layers = &layer_times.threads;
        let Some(window) = threads.window().filter(|_| !in_layers.is_empty()) else {
            return Vec::new();
        };

        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        let mut all_ns = 0.0;
        for (task, cpu_ns) in threads.cpu_times() {
            all_ns += cpu_ns as f64;
            if !in_layers.contains(&task.thread) {
                let name = threads.name(task.thread);
                let key = (name, name.is_none().then_some(task.thread));
                by_name.entry(key).or_default().push((cpu_ns, task.thread));
            }
        }

        let mut all = Vec::new();
        for ((name, _), mut times) in by_name {
            let share_of = |nanos: u64| nanos as f64 / window.nanos() as f64;
            let (most_ns, busiest) = times.iter().copied().max().unwrap_or_default();
            let sum = |times: &[(u64, ThreadId)]| {
                let cpu_times = times.iter().map(|(nanos, _)| *nanos);
                cpu_times.fold(0, u64::saturating_add)
            };
            // Threads inherit their name, so a busy one may share it with idle ones, such as Arm NN's own.
            if most_ns >= sum(&times) / 10 * 9 {
                times = vec![(most_ns, busiest)];
            }
            all.push(Self {
                name: name.cloned(),
                count: times.len(),
                busiest,
                cpu_ns: sum(&times),
                share: share_of(sum(&times)),
            });
        }
        all.retain(|busy| match busy.cpu_ns as f64 >= MUCH_OF_ALL * all_ns {
            true => busy.share >= MUCH_OF_A_CORE / 2.0,
            false => busy.share >= MUCH_OF_A_CORE,
        });
        all.sort_by_key(|busy| (Reverse(busy.cpu_ns), busy.busiest));
        all.truncate(MOST_NAMED);
        all
    }

    /// The sentence on these threads, and one that names the busiest function of the busiest of them.
    pub(crate) fn with_function(&self, function: &str) -> String {
        match self.count {
            1 => format!("{self} Its top function is {function}."),
            _ => format!("{self} The busiest one's top function is {function}."),
        }
    }
}

impl fmt::Display for BusyThreads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { count, busiest, .. } = self;
        match &self.name {
            Some(name) if *count > 1 => write!(f, "{count} threads named {name} run")?,
            Some(name) => write!(f, "Thread {name} (tid {busiest}) runs")?,
            None => write!(f, "Thread {busiest} runs")?,
        }
        let percent = 100.0 * self.share;
        let cpu_time = units::time(self.cpu_ns as f64);
        write!(
            f,
            " no inference, but used {percent:.0}% of a core ({cpu_time})."
        )
    }
}
