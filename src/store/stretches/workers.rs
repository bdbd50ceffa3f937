//! Finds the threads that do a layer's work for it, such as CpuAcc's pool.
//!
//! Nothing says who woke a thread, so workers are recognised by their timing. A "burst" is what a thread does from
//! waking until it sleeps again, and a "runner" is a thread that runs inferences. Every burst that begins inside a
//! layer's run is credited to the runner's layers for the time being. Whether its thread is a worker, and the credit
//! stands, is decided from all of the thread's bursts, whenever totals are asked for.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::schedule::{Schedule, Turn};
use super::{Part, entry_within};
use crate::model::{Departure, LayerId, ProcessId, ThreadId, Timestamp};
use crate::store::Window;

/// A shorter burst is no evidence either way. Pools wake in vain, and Arm NN's own threads wake to send a packet.
const SHORTEST_BURST_NS: u64 = 100_000;
/// How long a worker may spin for more work, after a layer has ended.
const LONGEST_SPIN_NS: u64 = 1_000_000;
/// A thread does a real part of a layer's work if the busiest thread does at most this many times as much.
pub(super) const REAL_PART: u64 = 20;
/// How many turns ahead we look for the end of a burst, to choose between the layers of two runners.
const LOOKAHEAD: usize = 16;

/// One run of a layer that overlaps the slice of time being settled.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) layer: LayerId,
    pub(crate) during: Window,
    pub(crate) part: Part,
}

/// A time for which a thread that may be a worker was on a core, during another thread's layer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Help {
    pub(crate) thread: ThreadId,
    pub(crate) during: Window,
    pub(crate) run: Run,
}

/// Each runner's runs, in order of time.
pub(super) type Runs = FxHashMap<ThreadId, Vec<Run>>;

/// A burst that has not ended yet.
#[derive(Clone, Debug, Default)]
struct Burst {
    /// The runner and the run in which the thread woke, if it woke in one.
    woke_in: Option<(ThreadId, Run)>,
    /// Only the time between the first layer and the last counts, so that work at start-up does no harm.
    cpu_ns: u64,
    /// The CPU time in the run in which the thread woke, and the time from waking to the end of that.
    first_cpu_ns: u64,
    first_awake: Option<Window>,
    /// The next run of that layer in which the thread was on a core, and its CPU time there. A worker
    /// that is preempted on its way to sleep can be handed that run's work without ever sleeping.
    second: Option<(Window, u64)>,
    /// The latest run in which the thread was on a core, and whether it was on one as that run began.
    latest: Option<(Window, bool)>,
    /// The CPU time since the end of a run, unless the thread has since been handed more work.
    overrun_ns: u64,
}

/// A thread's bursts that began in one layer and ended in time.
#[derive(Clone, Debug, Default)]
struct Wakes {
    /// How many runs had such a burst.
    runs: u64,
    /// The start of the last of those runs, and how many bursts it had.
    last_run: Option<(Timestamp, u64)>,
    bursts: u64,
    cpu_ns: u64,
    first_cpu_ns: u64,
    /// For variances: the sums over those runs of the square of their bursts, of their length, and of its square.
    bursts_squared: f64,
    lengths: f64,
    lengths_squared: f64,
}

impl Wakes {
    fn add(&mut self, run: Window, burst: &Burst) {
        self.cpu_ns = self.cpu_ns.saturating_add(burst.cpu_ns);
        self.first_cpu_ns = self.first_cpu_ns.saturating_add(burst.first_cpu_ns);
        self.count(run);
        if let Some((second, SHORTEST_BURST_NS..)) = burst.second {
            self.count(second);
        }
    }

    fn count(&mut self, run: Window) {
        let same_run = self.last_run.filter(|(start, _)| *start == run.start);
        let earlier = same_run.map_or(0, |(_, bursts)| bursts);
        if earlier == 0 {
            self.runs += 1;
            self.lengths += run.nanos() as f64;
            self.lengths_squared += (run.nanos() as f64).powi(2);
        }
        self.last_run = Some((run.start, earlier + 1));
        self.bursts += 1;
        self.bursts_squared += (2 * earlier + 1) as f64;
    }

    /// How much the number of bursts varies between the layer's `runs`, as a sum of squared deviations.
    fn variation(&self, runs: u64) -> f64 {
        self.bursts_squared - (self.bursts as f64).powi(2) / runs.max(self.runs) as f64
    }

    /// The least [`variation`](Self::variation) of a timer, which fires more often in a longer run.
    fn variation_of_a_timer(&self) -> f64 {
        let of_lengths = self.lengths_squared - self.lengths.powi(2) / self.runs as f64;
        of_lengths * (self.bursts as f64 / self.lengths).powi(2)
    }
}

/// What all of a thread's bursts say.
#[derive(Clone, Debug, Default)]
struct Evidence {
    cpu_ns: u64,
    /// The CPU time of the bursts that began in a layer and ended in time.
    timely_ns: u64,
    /// How long those bursts were awake in the run that they began in, while its runner was not preempted.
    awake_ns: u64,
    /// How many runs began while the thread was on a core.
    runs_entered: u64,
}

/// Some runs: those of one layer, of one runner or of one process.
#[derive(Clone, Copy, Debug, Default)]
struct RunSums {
    runs: u64,
    nanos: u64,
    /// From the start of the first to the end of the last.
    window: Option<Window>,
}

impl RunSums {
    fn add(&mut self, runs: u64, nanos: u64, window: Window) {
        self.runs += runs;
        self.nanos = self.nanos.saturating_add(nanos);
        self.window = Some(self.window.map_or(window, |all| all.union(window)));
    }
}

/// A thread's [`Wakes`] in the layers that wake it regularly, added up.
#[derive(Default)]
struct Regular {
    bursts: f64,
    cpu_ns: f64,
    runs: f64,
    layers_ns: f64,
    variation: f64,
    variation_of_a_timer: f64,
    /// The thread does a real part of the work of one of these layers.
    is_substantial: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Workers {
    bursts: FxHashMap<ThreadId, Burst>,
    evidence: FxHashMap<ThreadId, Evidence>,
    wakes: FxHashMap<(ThreadId, LayerId), Wakes>,
    /// With the CPU time of their runners.
    layers: FxHashMap<LayerId, (RunSums, u64)>,
    runners: FxHashMap<ThreadId, RunSums>,
    /// There were too many pairs of a thread and a layer to follow them all.
    pub(super) is_full: bool,
}

impl Workers {
    /// Counts a run that the switch records cover. `cpu_ns` is its runner's.
    pub(super) fn count_run(
        &mut self,
        runner: ThreadId,
        layer: LayerId,
        during: Window,
        cpu_ns: u64,
    ) {
        let nanos = during.length_ns();
        let (runs, runners_ns) = self.layers.entry(layer).or_default();
        runs.add(1, nanos, during);
        *runners_ns = runners_ns.saturating_add(cpu_ns);
        self.runners
            .entry(runner)
            .or_default()
            .add(1, nanos, during);
    }

    /// Follows the threads' bursts through the next slice of time. `inferences` is from the first one to the last.
    pub(super) fn follow(
        &mut self,
        schedule: &Schedule,
        slice: Window,
        runs: &Runs,
        inferences: Window,
    ) -> Vec<Help> {
        let mut helps = Vec::new();
        for (thread, turns) in schedule.recent() {
            if runs.contains_key(&thread) || self.runners.contains_key(&thread) {
                continue;
            }
            let mut unfinished = self.bursts.remove(&thread);
            for (place, turn) in turns.iter().enumerate() {
                if turn.during.start >= slice.end {
                    break;
                }
                let Some(piece) = turn.during.intersection(slice) else {
                    continue;
                };
                let mut burst = unfinished.take().unwrap_or_else(|| Burst {
                    woke_in: waking_run(schedule, thread, turns, place, runs),
                    ..Burst::default()
                });
                if !schedule.has_gap(piece) {
                    burst.cpu_ns = burst.cpu_ns.saturating_add(piece.overlap_ns(inferences));
                }

                let own_runs = burst.woke_in.and_then(|(runner, _)| runs.get(&runner));
                for run in overlapping(own_runs.map_or(&[], Vec::as_slice), piece) {
                    let Some(during) = piece.intersection(run.during) else {
                        continue;
                    };
                    if burst.work_in(run, during) {
                        self.evidence.entry(thread).or_default().runs_entered += 1;
                    }
                    let run = *run;
                    helps.push(Help {
                        thread,
                        during,
                        run,
                    });
                }
                burst.go_on_until(piece);

                if turn.departure == Departure::Slept && turn.during.end <= slice.end {
                    self.end_burst(schedule, thread, &burst);
                } else {
                    unfinished = Some(burst);
                }
            }
            self.bursts.extend(unfinished.map(|burst| (thread, burst)));
        }
        helps
    }

    fn end_burst(&mut self, schedule: &Schedule, thread: ThreadId, burst: &Burst) {
        if burst.cpu_ns < SHORTEST_BURST_NS {
            return;
        }
        let evidence = self.evidence.entry(thread).or_default();
        evidence.cpu_ns = evidence.cpu_ns.saturating_add(burst.cpu_ns);
        let (Some((runner, run)), Some(awake)) = (burst.woke_in, burst.first_awake) else {
            return;
        };
        if burst.overrun_ns > LONGEST_SPIN_NS {
            return;
        }

        // A thread that shares the runner's core is always off it as a run begins, so that proves nothing about it.
        let displaced_ns = schedule.time_in(runner, awake).preempted_ns;
        let awake_ns = awake.length_ns().saturating_sub(displaced_ns);
        evidence.awake_ns = evidence.awake_ns.saturating_add(awake_ns);
        evidence.timely_ns = evidence.timely_ns.saturating_add(burst.cpu_ns);

        match entry_within(&mut self.wakes, (thread, run.layer)) {
            Some(wakes) => wakes.add(run.during, burst),
            None => self.is_full = true,
        }
    }

    pub(super) fn runners(&self) -> impl Iterator<Item = ThreadId> {
        self.runners.keys().copied()
    }

    /// The threads that are workers, by all that has been followed so far.
    pub(super) fn identify(&self, schedule: &Schedule) -> FxHashSet<ThreadId> {
        // For each process, its runs, and the time from first run to last of each of its runners, added up.
        let mut processes = FxHashMap::<Option<ProcessId>, (RunSums, f64)>::default();
        for (runner, own) in &self.runners {
            let (all, elapsed_ns) = processes.entry(schedule.process(*runner)).or_default();
            if let Some(window) = own.window {
                all.add(own.runs, own.nanos, window);
                *elapsed_ns += schedule.recorded_ns(window) as f64;
            }
        }

        let regulars = self.regulars();
        let is_worker = |thread: &ThreadId, evidence: &Evidence| {
            let Some((all, elapsed_ns)) = processes.get(&schedule.process(*thread)) else {
                return false;
            };
            let elapsed_ns =
                elapsed_ns.max(all.window.map_or(0, |all| schedule.recorded_ns(all)) as f64);
            let unfinished_ns = self.bursts.get(thread).map_or(0, |burst| burst.overrun_ns);
            let cpu_ns = evidence.cpu_ns.saturating_add(unfinished_ns) as f64;
            let regular = regulars.get(thread);
            regular.is_some_and(|regular| regular.is_unlike_a_timer(cpu_ns, elapsed_ns))
                || evidence.fills_the_layers(cpu_ns, all)
        };
        let candidates = self.evidence.iter();
        let workers = candidates.filter(|(thread, evidence)| {
            !self.runners.contains_key(thread) && is_worker(thread, evidence)
        });
        workers.map(|(thread, _)| *thread).collect()
    }

    fn regulars(&self) -> FxHashMap<ThreadId, Regular> {
        let mut busiest = FxHashMap::<LayerId, u64>::default();
        for ((_, layer), wakes) in &self.wakes {
            let most_ns = busiest.entry(*layer).or_default();
            *most_ns = wakes.first_cpu_ns.max(*most_ns);
        }

        let mut regulars = FxHashMap::<ThreadId, Regular>::default();
        for ((thread, id), wakes) in &self.wakes {
            let (layer, runners_ns) = self.layers.get(id).copied().unwrap_or_default();
            // Half is enough: a worker that is preempted on its way to sleep is still awake for the next run.
            if wakes.runs < 3 || wakes.runs < layer.runs / 2 {
                continue;
            }
            let regular = regulars.entry(*thread).or_default();
            regular.runs += wakes.runs as f64;
            regular.bursts += wakes.bursts as f64;
            regular.cpu_ns += wakes.cpu_ns as f64;
            regular.layers_ns += layer.nanos as f64;
            regular.variation += wakes.variation(layer.runs);
            regular.variation_of_a_timer += wakes.variation_of_a_timer();

            // The bar is set by CPU time, since a busy machine can make the wall time many times longer.
            let least_ns = busiest[id].max(runners_ns) / REAL_PART;
            regular.is_substantial |=
                wakes.first_cpu_ns >= least_ns.max(wakes.runs * SHORTEST_BURST_NS);
        }
        regulars
    }

    pub(super) fn weight(&self) -> usize {
        let threads = self.bursts.len() + self.evidence.len() + self.runners.len();
        threads * size_of::<Burst>()
            + (self.wakes.len() + self.layers.len()) * 2 * size_of::<Wakes>()
    }
}

impl Burst {
    /// Takes some time on a core inside a run. Returns true if the thread was on the core as the run began.
    fn work_in(
        &mut self,
        &Run {
            layer, during: run, ..
        }: &Run,
        during: Window,
    ) -> bool {
        let nanos = during.length_ns();
        match self.woke_in {
            Some((_, first)) if first.during == run => {
                self.first_cpu_ns = self.first_cpu_ns.saturating_add(nanos);
                self.first_awake =
                    Some(self.first_awake.map_or(during, |awake| awake.union(during)));
            }
            Some((_, first)) if first.layer == layer => {
                let (second, cpu_ns) = self.second.get_or_insert((run, 0));
                *cpu_ns = cpu_ns.saturating_add(if *second == run { nanos } else { 0 });
            }
            _ => {}
        }

        let is_new = self.latest.is_none_or(|(latest, _)| latest != run);
        let has_entered = self.latest.is_some() && is_new && during.start == run.start;
        if is_new {
            self.latest = Some((run, has_entered));
            self.overrun_ns = 0;
        }
        if self.latest.is_some_and(|(_, has_entered)| has_entered) {
            self.overrun_ns = self.overrun_ns.saturating_add(nanos);
        }
        has_entered
    }

    /// Takes the part of a piece of a turn that lies after the latest run.
    fn go_on_until(&mut self, piece: Window) {
        let Some((run, _)) = self.latest else { return };
        if piece.start <= run.end && run.end < piece.end {
            self.overrun_ns = 0;
        }
        let after = Window {
            start: run.end,
            ..piece
        };
        self.overrun_ns = self.overrun_ns.saturating_add(piece.overlap_ns(after));
    }
}

impl Regular {
    /// A thread that a timer wakes is as busy outside these layers as inside them, and a worker does next to nothing
    /// there. If the layers leave too little time outside to tell, a timer still wakes it more often in longer runs.
    fn is_unlike_a_timer(&self, all_cpu_ns: f64, elapsed_ns: f64) -> bool {
        let outside_per_inside = (elapsed_ns - self.layers_ns).max(0.0) / self.layers_ns.max(1.0);
        let stray = (all_cpu_ns - self.cpu_ns) / self.cpu_ns;
        let is_idle_outside =
            self.bursts * outside_per_inside >= 8.0 && stray <= outside_per_inside.min(1.0) / 5.0;
        // Counts are whole numbers, so a run that is a tenth longer has one more with a chance of a tenth.
        let of_a_timer = self.variation_of_a_timer;
        let expected = of_a_timer.max((self.runs * of_a_timer).sqrt());
        let is_steady = of_a_timer >= 1.0 && self.variation <= expected / 4.0 && stray <= 0.1;
        self.is_substantial && (is_idle_outside || is_steady)
    }
}

impl Evidence {
    /// The test for few runs, or for layers that leave no time outside. An unrelated thread that is awake
    /// for a third of the time is also on a core as a third of the runs begin, and a worker is not.
    fn fills_the_layers(&self, all_cpu_ns: f64, all: &RunSums) -> bool {
        self.awake_ns > all.nanos / 3
            && self.runs_entered <= all.runs / 8
            && self.timely_ns as f64 >= 0.9 * all_cpu_ns
    }
}

fn overlapping(runs: &[Run], window: Window) -> impl Iterator<Item = &Run> {
    let over = runs.partition_point(|run| run.during.end <= window.start);
    let later = runs[over..].iter();
    later.take_while(move |run| run.during.start < window.end)
}

/// The run, in the thread's own process, in which the burst that begins with the turn at `place` woke.
/// Of several runners' runs, it is the one that ends nearest to the burst's end, since a layer waits for its workers.
fn waking_run(
    schedule: &Schedule,
    thread: ThreadId,
    turns: &VecDeque<Turn>,
    place: usize,
    runs: &Runs,
) -> Option<(ThreadId, Run)> {
    let start = turns[place].during.start;
    let mut end = start;
    for turn in turns.range(place..).take(LOOKAHEAD) {
        end = turn.during.end;
        if turn.departure == Departure::Slept {
            break;
        }
    }

    let waking = Window {
        start,
        end: start.plus(1),
    };
    let under_way = runs.iter().filter_map(|(runner, runs)| {
        let run = overlapping(runs, waking).next()?;
        (schedule.process(*runner) == schedule.process(thread)).then_some((*runner, *run))
    });
    under_way.min_by_key(|(runner, run)| (run.during.end.0.abs_diff(end.0), *runner))
}
