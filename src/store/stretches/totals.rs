//! The CPU time and preempted time of each layer and of each name of span.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::inferences::{InferenceTimes, OwnTime};
use super::schedule::{CoreTime, Schedule};
use super::workers::{Help, REAL_PART};
use super::{Kind, Stretch, entry_within};
use crate::model::{LayerId, ThreadId, Timestamp};

/// Twice the names that the table of spans has, because the two do not meet names in the same order.
const MAX_SPAN_NAMES: usize = 1 << 13;
/// While a target is live, the turns of a run that ended within this time of the newest turn may yet arrive.
const RECORDS_LAG_NS: u64 = 1_000_000_000;

/// How a layer's runs, or the spans of one name, spent their time, by the records of context switches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CpuTime {
    /// The time on a core, of a layer's workers too.
    pub cpu_ns: u64,
    /// The time spent waiting for a core. The wall time less this is the time that was the layer's own.
    /// For a layer with workers, it is the wall time less the CPU time of the busiest of its threads.
    pub preempted_ns: u64,
    /// The mean run's own time, and the least of any run. Only the mean is known of a layer with workers, so it is both.
    pub(crate) mean: OwnTime,
    pub(crate) least: OwnTime,
    /// How many runs these figures cover. With none, there are no figures.
    pub runs: u64,
    /// How many threads did a real part of the work: the layer's own, and its workers.
    pub threads: u64,
    /// The figures are too low, because the records do not cover all that ran.
    pub is_short: bool,
    /// How many runs are left out only because their records may still be on their way.
    awaited: u64,
}

impl CpuTime {
    /// Marks the figures as short if they do not cover all `runs`.
    #[must_use]
    pub(crate) fn out_of(mut self, runs: u64, is_live: bool) -> Self {
        self.is_short |= self.runs + if is_live { self.awaited } else { 0 } < runs;
        self
    }

    /// The figures of two layers together.
    #[must_use]
    pub(crate) fn plus(self, other: Self) -> Self {
        Self {
            cpu_ns: self.cpu_ns.saturating_add(other.cpu_ns),
            preempted_ns: self.preempted_ns.saturating_add(other.preempted_ns),
            mean: self.mean.combine(other.mean, u64::saturating_add),
            least: self.least.combine(other.least, u64::saturating_add),
            runs: self.runs + other.runs,
            threads: self.threads.max(other.threads),
            is_short: self.is_short || other.is_short,
            awaited: self.awaited + other.awaited,
        }
    }
}

/// The runs of one layer or span, on the threads that ran them.
#[derive(Clone, Debug, Default)]
struct Own {
    runs: u64,
    awaited: u64,
    wall_ns: u64,
    time: CoreTime,
    least: Option<OwnTime>,
    /// The thread of the latest run.
    thread: ThreadId,
}

/// What one thread that may be a worker did in one layer.
#[derive(Clone, Debug, Default)]
struct Helped {
    cpu_ns: u64,
    /// How many runs it was on a core in, and the start of the last of them.
    runs: u64,
    last_run: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Totals {
    layers: FxHashMap<LayerId, Own>,
    spans: FxHashMap<Arc<str>, Own>,
    helped: FxHashMap<(LayerId, ThreadId), Helped>,
    pub(super) inferences: InferenceTimes,
    is_full: bool,
}

impl Totals {
    /// Adds a stretch that has ended. `time` is absent if the records do not cover it.
    pub(super) fn add(&mut self, stretch: &Stretch, time: Option<CoreTime>, schedule: &Schedule) {
        let own = match &stretch.kind {
            Kind::Layer(layer) => self.layers.entry(*layer).or_default(),
            Kind::Span(name)
                if self.spans.len() < MAX_SPAN_NAMES || self.spans.contains_key(name) =>
            {
                self.spans.entry(Arc::clone(name)).or_default()
            }
            Kind::Span(_) => return,
            Kind::Inference(id) => return self.inferences.add(*id, stretch, time, schedule),
        };
        let Some(time) = time else {
            let is_near =
                |newest: Timestamp| newest.0.abs_diff(stretch.during.end.0) < RECORDS_LAG_NS;
            own.awaited += u64::from(schedule.newest().is_some_and(is_near));
            return;
        };
        own.runs += 1;
        own.wall_ns = own.wall_ns.saturating_add(stretch.during.length_ns());
        own.time += time;
        let run = OwnTime::of(stretch.during, time);
        own.least = Some(own.least.unwrap_or(run).combine(run, u64::min));
        own.thread = stretch.thread;
    }

    pub(super) fn add_help(&mut self, help: &Help) {
        let Some(helped) = entry_within(&mut self.helped, (help.run.layer, help.thread)) else {
            self.is_full = true;
            return;
        };
        let start = Some(help.run.during.start);
        helped.runs += u64::from(std::mem::replace(&mut helped.last_run, start) != start);
        helped.cpu_ns = helped.cpu_ns.saturating_add(help.during.length_ns());
    }

    /// A copy without the layers.
    pub(super) fn only_spans(&self) -> Self {
        Self {
            spans: self.spans.clone(),
            ..Self::default()
        }
    }

    pub(super) fn spans(&self, schedule: &Schedule) -> FxHashMap<Arc<str>, CpuTime> {
        let spans = self.spans.iter();
        FxHashMap::from_iter(spans.map(|(name, own)| (Arc::clone(name), own.alone(schedule))))
    }

    /// `is_short` says that some workers may have been missed.
    pub(super) fn layers(
        &self,
        schedule: &Schedule,
        workers: &FxHashSet<ThreadId>,
        is_short: bool,
    ) -> FxHashMap<LayerId, CpuTime> {
        let mut teams = FxHashMap::<LayerId, Vec<&Helped>>::default();
        for ((layer, thread), helped) in &self.helped {
            if workers.contains(thread) {
                teams.entry(*layer).or_default().push(helped);
            }
        }
        let is_late = workers
            .iter()
            .any(|thread| schedule.has_late_turns(*thread));

        let layers = self.layers.iter().map(|(layer, own)| {
            let mut time = match teams.get(layer) {
                Some(team) => own.with_workers(team, schedule),
                None => own.alone(schedule),
            };
            time.is_short |= is_short || is_late || self.is_full;
            (*layer, time)
        });
        layers.collect()
    }

    pub(super) fn weight(&self) -> usize {
        (self.layers.len() + self.spans.len() + self.helped.len()) * 2 * size_of::<Own>()
            + self.inferences.weight()
    }
}

impl Own {
    fn alone(&self, schedule: &Schedule) -> CpuTime {
        CpuTime {
            cpu_ns: self.time.cpu_ns,
            preempted_ns: self.time.preempted_ns,
            mean: OwnTime {
                own_ns: self.wall_ns.saturating_sub(self.time.preempted_ns) / self.runs.max(1),
                cpu_ns: self.time.cpu_ns / self.runs.max(1),
            },
            least: self.least.unwrap_or_default(),
            runs: self.runs,
            threads: 1,
            is_short: schedule.has_late_turns(self.thread),
            awaited: self.awaited,
        }
    }

    fn with_workers(&self, team: &[&Helped], schedule: &Schedule) -> CpuTime {
        let mut time = self.alone(schedule);
        let cpu_times = || team.iter().map(|helped| helped.cpu_ns);
        time.cpu_ns = cpu_times().fold(time.cpu_ns, u64::saturating_add);

        // A worker that only went back to sleep during this layer did not work on it.
        let least_ns = cpu_times().fold(self.time.cpu_ns, u64::max) / REAL_PART;
        let working = || team.iter().filter(|helped| helped.cpu_ns > least_ns);
        let Some(busiest_ns) = working()
            .map(|helped| helped.cpu_ns / helped.runs.max(1))
            .max()
        else {
            return time;
        };
        time.threads += working().count() as u64;

        // The records do not show how long a woken thread waits for its first turn, so the waits of workers cannot
        // be added up. Given cores enough, though, a run would take as long as its busiest thread.
        let helped_runs = working()
            .map(|helped| helped.runs)
            .sum::<u64>()
            .min(self.runs);
        let own_ns = self.time.cpu_ns.max(busiest_ns.saturating_mul(helped_runs));
        time.preempted_ns = self.wall_ns.saturating_sub(own_ns);
        let mean_ns = own_ns / self.runs.max(1);
        time.mean = OwnTime {
            own_ns: mean_ns,
            cpu_ns: mean_ns,
        };
        time.least = time.mean;
        time
    }
}
