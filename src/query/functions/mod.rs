//! Where the time went: functions, their callers and callees, and threads.

mod caveats;
mod digest;
mod flame;
mod function;
mod hot_spots;
mod naming;
mod sample_log;
mod within;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::caveats::WAITS_NEED;
pub(crate) use self::digest::{Digest, LayerChoice, Request, Scope};
pub use self::flame::{FlameLabel, FlameNode};
use self::function::Names;
pub(crate) use self::function::{Frame, LineId, Origin, SourceLine};
pub use self::function::{Function, FunctionId};
pub(crate) use self::hot_spots::HotSpot;
use self::naming::Namer;
pub(crate) use self::sample_log::{NamedSamples, SampleLog};
pub use self::within::{Code, Metric, Tasks, Within};
use crate::model::{LayerId, Sampling, Task, ThreadId, units};
use crate::store::{Context, Costs, RawStacks, SpanSets, TargetData, Threads};
use crate::symbols::Symbols;

/// One function's cost, in the metric that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FunctionRow {
    /// The function.
    pub id: FunctionId,
    /// The cost of the function's own code, without the functions that were inlined into it.
    pub own: u64,
    /// `own` plus the cost of the functions that it called. A sample counts once, however deep the recursion.
    pub total: u64,
    /// The total in every metric.
    pub(crate) totals: Costs,
    /// The function's line with the largest part of `total`.
    pub(crate) line: Option<LineId>,
}

/// A thread that ran or was sampled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ThreadRow {
    /// The thread and its process.
    pub task: Task,
    /// Absent if the capture does not say.
    pub name: Option<Arc<str>>,
    /// The thread's CPU time. `None` if the capture has no records of context switches.
    pub cpu_ns: Option<u64>,
    /// How long it waited for a core after being preempted, from the same records.
    pub preempted_ns: Option<u64>,
    /// The number of samples taken while the thread ran.
    pub samples: u64,
}

/// The samples that have the same frames, thread, phase, layer and spans.
#[derive(Debug)]
struct Counted {
    context: Context,
    /// Outermost first, and never empty.
    path: Arc<[Frame]>,
    costs: Costs,
}

/// A target's samples with their functions named. Its methods read no file and take no lock.
#[derive(Debug, Default)]
pub struct Functions {
    names: Names,
    /// No metric's sum over all of these overflows.
    counted: Vec<Counted>,
    totals: Costs,
    span_sets: SpanSets,
    has_missed: bool,
    samplings: BTreeSet<Sampling>,
    inference_threads: BTreeSet<ThreadId>,
}

impl Functions {
    /// Names every address. It reads the files that `symbols` has not read yet, so it can take long.
    pub fn name(raw: RawStacks, symbols: &mut Symbols) -> Self {
        let stacks = raw.count();
        let mut namer = Namer::new(&stacks, symbols);
        let mut counted: Vec<Counted> = Vec::new();
        let mut totals = Costs::default();
        // Stacks that differ only in their addresses within the functions or the lines become one.
        let mut places = FxHashMap::default();
        let mut paths = FxHashSet::<Arc<[Frame]>>::default();

        for &(context, mut costs) in &stacks.costs {
            costs.page_faults = costs.page_faults.min(u64::MAX - totals.page_faults);
            costs.wait_ns = costs.wait_ns.min(u64::MAX - totals.wait_ns);
            totals += costs;

            let Context {
                task,
                phase,
                layer,
                spans,
                ..
            } = context;
            let frames = namer.name_stack(
                task.process,
                context.era,
                stacks.sampled.addresses.of(context.stack),
            );
            let path = paths.get(frames.as_slice()).cloned().unwrap_or_else(|| {
                let path = Arc::from(frames);
                paths.insert(Arc::clone(&path));
                path
            });
            let alike = (task, phase, layer, spans, path.as_ptr());
            let place = *places.entry(alike).or_insert(counted.len());
            match counted.get_mut(place) {
                Some(known) => known.costs += costs,
                None => counted.push(Counted {
                    context,
                    path,
                    costs,
                }),
            }
        }
        Self {
            names: namer.finish(),
            counted,
            totals,
            span_sets: stacks.span_sets,
            has_missed: stacks.has_missed,
            samplings: stacks.sampled.samplings,
            inference_threads: stacks.sampled.inference_threads,
        }
    }

    /// Names a target's samples in one call. Only for a target that has ended: reading files would stall a live one.
    pub fn of(data: &TargetData) -> Self {
        if data.stacks.is_empty() {
            return Self::default();
        }
        Self::name(
            data.stacks.copy(),
            &mut Symbols::new(data.symbol_folders.clone()),
        )
    }

    /// `id` must have come from this value, not from another `Functions`.
    pub fn function(&self, id: FunctionId) -> &Function {
        &self.names.functions[id.index()]
    }

    pub(crate) fn line(&self, id: Option<LineId>) -> Option<&SourceLine> {
        Some(&self.names.lines[id?.0 as usize])
    }

    /// Whether any debug information was found.
    pub(crate) fn has_lines(&self) -> bool {
        !self.names.lines.is_empty()
    }

    /// Whether samples have phases, and some threads are known to run inferences.
    pub(crate) fn has_inferences(&self) -> bool {
        !self.inference_threads.is_empty()
    }

    /// Whether the stacks are from our own sampler, and not from gatord.
    pub(crate) fn is_ours(&self) -> bool {
        self.samplings.iter().any(|sampling| sampling.is_ours)
    }

    /// The CPU time that one sample stands for, if all are of a clock with one known period.
    pub(crate) fn period_ns(&self) -> Option<u64> {
        let only = self.samplings.first().filter(|_| self.samplings.len() == 1);
        only?.period_ns
    }

    /// A cost as a table shows it: as a time if it is one, and otherwise as a count. Page faults are estimated
    /// from a sample of them, so their count is rounded.
    pub(crate) fn amount(&self, metric: Metric, cost: u64) -> String {
        match (metric, self.period_ns()) {
            _ if cost == 0 => "0".into(),
            (Metric::Samples, Some(period_ns)) => units::time(cost as f64 * period_ns as f64),
            (Metric::Waits, _) => units::time(cost as f64),
            (Metric::Samples, None) => cost.to_string(),
            (Metric::PageFaults, _) => units::rough(cost),
        }
    }

    /// A cost with its unit, as in `30 samples` or `12.0 ms of waiting`.
    pub(crate) fn describe(&self, metric: Metric, cost: u64) -> String {
        let amount = self.amount(metric, cost);
        match (metric, self.period_ns()) {
            (Metric::Samples, Some(_)) => format!("{amount} of CPU time"),
            (Metric::Samples, None) => units::count(cost, "sample"),
            (Metric::PageFaults, _) => format!("{amount} page faults"),
            (Metric::Waits, _) => format!("{amount} of waiting"),
        }
    }

    /// The whole cost of the capture in one metric.
    pub(crate) fn whole(&self, metric: Metric) -> u64 {
        metric.of(self.totals)
    }

    /// The stacks that have a cost in the metric, each with that cost. Each ends with the frame that is charged.
    fn paths(&self, within: &Within) -> impl Iterator<Item = (&Counted, &[Frame], u64)> {
        self.paths_of_any_cost(within)
            .filter(|(.., cost)| *cost > 0)
    }

    fn paths_of_any_cost(
        &self,
        within: &Within,
    ) -> impl Iterator<Item = (&Counted, &[Frame], u64)> {
        let counted = self.counted.iter();
        let counted = counted.filter(|counted| self.is_within(&counted.context, within));
        counted.filter_map(|counted| {
            let path = self.charged(&counted.path, within.code)?;
            Some((counted, path, within.metric.of(counted.costs)))
        })
    }

    fn is_within(&self, context: &Context, within: &Within) -> bool {
        let is_wanted_task = match within.tasks {
            Tasks::All => true,
            Tasks::InferenceThreads => self.inference_threads.contains(&context.task.thread),
            Tasks::Process(id) => id == context.task.process,
            Tasks::Thread(id) => id == context.task.thread,
        };
        let is_in_span = |span| self.span_sets.names(context.spans).any(|name| name == span);
        is_wanted_task
            && within
                .phase
                .is_none_or(|phase| Some(phase) == context.phase)
            && within.layer.is_none_or(|id| Some(id) == context.layer)
            && within.span.as_ref().is_none_or(is_in_span)
    }

    /// `path` without the innermost frames that `code` excludes.
    fn charged<'a>(&self, path: &'a [Frame], code: Code) -> Option<&'a [Frame]> {
        let origins = || {
            path.iter()
                .map(|frame| self.function(frame.function).origin)
        };
        let last_user = || origins().rposition(|origin| origin != Origin::Kernel);
        let last = match code {
            Code::All => return Some(path),
            Code::User => last_user(),
            Code::Application => origins()
                .rposition(|origin| origin == Origin::Application)
                .or_else(last_user),
        };
        Some(&path[..=last?])
    }

    /// Every stack that has samples, with its thread and their number.
    pub(crate) fn all_paths(&self) -> impl Iterator<Item = (Task, &[Frame], u64)> {
        let counted = self
            .counted
            .iter()
            .filter(|counted| counted.costs.samples > 0);
        counted.map(|counted| (counted.context.task, &*counted.path, counted.costs.samples))
    }

    /// The event that triggered the samples, such as `CPU time` or `cycles`.
    pub(crate) fn sampled_on(&self) -> String {
        let events = BTreeSet::from_iter(self.samplings.iter().map(|sampling| &*sampling.event));
        Vec::from_iter(events).join(" and ")
    }

    /// How many samples of running threads there are, whatever the metric.
    pub fn samples(&self, within: &Within) -> u64 {
        let paths = self.paths_of_any_cost(within);
        paths.map(|(counted, ..)| counted.costs.samples).sum()
    }

    /// Each function that has a cost in the metric, sorted by `own`, highest first.
    pub fn rows(&self, within: &Within) -> Vec<FunctionRow> {
        let mut rows = self.rows_of_any_cost(within);
        rows.retain(|row| row.total > 0);
        rows
    }

    /// As [`rows`](Self::rows), followed by the functions that have a cost only in another metric.
    pub(crate) fn rows_of_any_cost(&self, within: &Within) -> Vec<FunctionRow> {
        let mut rows = FxHashMap::default();
        let mut lines = FxHashMap::<_, Costs>::default();
        for (nth, (counted, path, cost)) in self.paths_of_any_cost(within).enumerate() {
            for (depth, frame) in path.iter().rev().enumerate() {
                let id = frame.function;
                let blank = FunctionRow {
                    id,
                    own: 0,
                    total: 0,
                    totals: Costs::default(),
                    line: None,
                };
                let (row, counted_in) = rows.entry(id).or_insert((blank, None));
                if depth == 0 {
                    row.own += cost;
                }
                if counted_in.replace(nth) != Some(nth) {
                    row.total += cost;
                    row.totals += counted.costs;
                    if let Some(line) = frame.line {
                        *lines.entry((id, line)).or_default() += counted.costs;
                    }
                }
            }
        }

        // The costliest line is written last.
        let mut lines = Vec::from_iter(lines);
        lines.sort_unstable_by_key(|(line, costs)| (within.metric.of(*costs), *costs, *line));
        for ((id, line), _) in lines {
            rows.entry(id).and_modify(|(row, _)| row.line = Some(line));
        }

        let mut rows = Vec::from_iter(rows.into_values().map(|(row, _)| row));
        rows.sort_by_key(|row| {
            let Function { origin, name, .. } = self.function(row.id);
            (Reverse((row.own, row.total)), *origin, name, row.id)
        });
        rows
    }

    /// The cost of each module's own code, the most first.
    pub fn modules(&self, within: &Within) -> Vec<(Arc<str>, u64)> {
        ranked(self.paths(within).filter_map(|(_, path, cost)| {
            Some((
                Arc::clone(&self.function(path.last()?.function).module),
                cost,
            ))
        }))
    }

    /// The first three of some [`modules`](Self::modules) with their shares of `whole`, as in `61% in libc.so.6`.
    pub(crate) fn busiest(modules: &[(Arc<str>, u64)], whole: u64) -> String {
        let share = |own: &u64| units::percent(*own as f64 / whole as f64);
        let shares = modules
            .iter()
            .map(|(name, own)| format!("{} in {name}", share(own)));
        Vec::from_iter(shares.take(3)).join(", ")
    }

    /// Each pair of caller and callee, with the cost of the stacks that have that call, the most first.
    pub fn calls(&self, within: &Within) -> Vec<((FunctionId, FunctionId), u64)> {
        ranked(self.paths(within).flat_map(|(_, path, cost)| {
            let calls = path
                .windows(2)
                .map(|call| (call[0].function, call[1].function));
            let mut calls = Vec::from_iter(calls);
            calls.sort_unstable();
            calls.dedup();
            calls.into_iter().map(move |call| (call, cost))
        }))
    }

    /// The samples that fell in each layer's runs, the most first.
    pub fn by_layer(&self) -> Vec<(LayerId, u64)> {
        let all = Within::default();
        let paths = self.paths(&all);
        ranked(paths.filter_map(|(counted, _, samples)| Some((counted.context.layer?, samples))))
    }

    /// The samples that fell in spans of each name, the most first.
    pub fn by_span(&self) -> Vec<(Arc<str>, u64)> {
        ranked(
            self.paths(&Within::default())
                .flat_map(|(counted, _, samples)| {
                    let names = self.span_sets.names(counted.context.spans);
                    names.map(move |name| (Arc::clone(name), samples))
                }),
        )
    }

    /// The cost of each thread, the most first.
    fn by_task(&self, within: &Within) -> Vec<(Task, u64)> {
        ranked(
            self.paths(within)
                .map(|(counted, _, cost)| (counted.context.task, cost)),
        )
    }

    /// The threads that ran or were sampled, the busiest first.
    pub fn threads(&self, threads: &Threads) -> Vec<ThreadRow> {
        self.threads_within(threads, &Within::default())
    }

    /// `within` filters the sample counts, but not the CPU times.
    fn threads_within(&self, threads: &Threads, within: &Within) -> Vec<ThreadRow> {
        let blank = |task: Task| ThreadRow {
            task,
            name: threads.name(task.thread).cloned(),
            cpu_ns: None,
            preempted_ns: threads.preempted_ns(task.thread),
            samples: 0,
        };
        let mut rows = BTreeMap::new();
        for (task, nanos) in threads.cpu_times() {
            let mut row = blank(task);
            row.cpu_ns = Some(nanos);
            rows.insert(task.thread, row);
        }
        let of_samples = Within {
            metric: Metric::Samples,
            ..within.clone()
        };
        for (task, samples) in self.by_task(&of_samples) {
            let row = rows.entry(task.thread).or_insert_with(|| blank(task));
            row.samples += samples;
        }
        let mut rows = Vec::from_iter(rows.into_values());
        rows.sort_by_key(|row| Reverse((row.cpu_ns, row.samples)));
        rows
    }
}

/// Adds up the costs of each key, and puts the most first.
fn ranked<K: Ord>(costs: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::new();
    for (key, cost) in costs {
        *sums.entry(key).or_default() += cost;
    }
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|(_, sum)| Reverse(*sum));
    sums
}
