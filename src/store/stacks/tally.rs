//! Counts samples by their stack, and by the layer, the spans and the phase that they fell in.
//! A sample waits here until `Stretches` settles its slice of time. A wait is shared out by how long it was in each.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::StackId;
use super::memory_maps::MemoryMaps;
use super::run_phases::{RunPhase, RunPhases};
use crate::model::{Cost, LayerId, Task, ThreadId, Timestamp};
use crate::store::stretches::{Kind, Part, Queue, Slice};
use crate::store::{Limited, Window};

const MAX_COUNTS: usize = 1 << 21;
const MAX_SPAN_SETS: usize = 1 << 16;
/// The most waits that go on from one slice of time into the next, which bounds the work that each slice takes.
const MAX_CARRIED: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    pub(super) task: Task,
    pub(super) time: Timestamp,
    pub(super) stack: StackId,
    pub(super) cost: Cost,
}

impl Waiting {
    /// For a wait: when it was.
    fn wait(&self) -> Option<Window> {
        match self.cost {
            Cost::Wait(nanos) => Some(Window::lasting(self.time, nanos)),
            Cost::Sample | Cost::PageFaults(_) => None,
        }
    }

    /// A part of this wait.
    fn during(self, part: Window) -> Self {
        Self {
            time: part.start,
            cost: Cost::Wait(part.length_ns()),
            ..self
        }
    }
}

/// The sums of each kind of [`Cost`]. Any of them may be 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Costs {
    pub(crate) samples: u64,
    pub(crate) page_faults: u64,
    pub(crate) wait_ns: u64,
}

impl From<Cost> for Costs {
    fn from(cost: Cost) -> Self {
        let mut costs = Self::default();
        match cost {
            Cost::Sample => costs.samples = 1,
            Cost::PageFaults(faults) => costs.page_faults = faults,
            Cost::Wait(nanos) => costs.wait_ns = nanos,
        }
        costs
    }
}

impl std::ops::AddAssign for Costs {
    fn add_assign(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.page_faults = self.page_faults.saturating_add(other.page_faults);
        self.wait_ns = self.wait_ns.saturating_add(other.wait_ns);
    }
}

/// The names of the spans that a sample fell in. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SpanSet(u32);

/// The key under which samples are counted together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Context {
    pub(crate) task: Task,
    /// When the process's mappings last changed before these samples.
    pub(crate) era: Timestamp,
    pub(crate) stack: StackId,
    pub(crate) layer: Option<LayerId>,
    pub(crate) spans: SpanSet,
    /// Absent if the target has had no inference.
    pub(crate) phase: Option<RunPhase>,
}

/// Interned sets of span names. Each set is stored as a smaller set plus one name; id 0 is the empty set.
#[derive(Clone, Debug, Default)]
pub(crate) struct SpanSets {
    sets: Vec<(SpanSet, Arc<str>)>,
    ids: FxHashMap<(SpanSet, Arc<str>), SpanSet>,
}

impl SpanSets {
    /// The names in `set`, each once.
    pub(crate) fn names(&self, set: SpanSet) -> impl Iterator<Item = &Arc<str>> {
        let parts = |set: SpanSet| self.sets.get((set.0 as usize).wrapping_sub(1));
        std::iter::successors(parts(set), move |(smaller, _)| parts(*smaller)).map(|(_, name)| name)
    }

    /// The set with `name` added. Absent if there are too many sets.
    fn with(&mut self, set: SpanSet, name: &Arc<str>) -> Option<SpanSet> {
        let parts = (set, Arc::clone(name));
        if let Some(known) = self.ids.get(&parts) {
            return Some(*known);
        }
        if self.names(set).any(|known| known == name) {
            return Some(set);
        }
        if self.sets.len() >= MAX_SPAN_SETS {
            return None;
        }
        self.sets.push(parts.clone());
        let larger = SpanSet(self.sets.len() as u32);
        self.ids.insert(parts, larger);
        Some(larger)
    }
}

/// How samples came by their layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Link {
    /// Their own thread ran the layer, or they have none.
    Own,
    /// Their thread woke during another thread's layer. They belong to the layer if the thread proves to be a worker.
    Help,
    /// The same, in an inference that `--skip` leaves out.
    SkippedHelp,
}

type Counts = FxHashMap<(Context, Link), Costs>;

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    /// The waiting samples of [`Cost::Sample`]. They are most of all, and take half the memory without their cost.
    samples: Queue<(Task, StackId)>,
    other_samples: Queue<Waiting>,
    counts: Counts,
    /// The counts since the last inference, whose phase changes if another inference comes.
    trailing: Counts,
    pub(super) span_sets: SpanSets,
    /// Some samples may not have been matched with their layer run or span.
    pub(super) has_missed: bool,
}

impl Tally {
    pub(super) fn is_empty(&self) -> bool {
        self.samples.is_empty()
            && self.other_samples.is_empty()
            && self.counts.is_empty()
            && self.trailing.is_empty()
    }

    #[inline]
    pub(super) fn add(&mut self, sample: Waiting) {
        match sample.cost {
            Cost::Sample => self.samples.push(sample.time, (sample.task, sample.stack)),
            _ => self.other_samples.push(sample.time, sample),
        }
    }

    /// An inference has come, so the samples that were counted since the one before are in this phase.
    pub(super) fn end_trailing(&mut self, phase: RunPhase) {
        if self.trailing.is_empty() {
            return;
        }
        for ((mut context, link), costs) in std::mem::take(&mut self.trailing) {
            context.phase = Some(phase);
            *self.counts.entry((context, link)).or_default() += costs;
        }
    }

    /// The settled samples, sorted.
    pub(super) fn counts(&self, workers: &FxHashSet<ThreadId>) -> Vec<(Context, Costs)> {
        let mut sums = BTreeMap::<Context, Costs>::new();
        for (&(mut context, link), costs) in self.counts.iter().chain(&self.trailing) {
            match (link, workers.contains(&context.task.thread)) {
                (Link::Own, _) | (Link::Help, true) => {}
                (Link::SkippedHelp, true) => continue,
                (Link::Help | Link::SkippedHelp, false) => context.layer = None,
            }
            *sums.entry(context).or_default() += *costs;
        }
        Vec::from_iter(sums)
    }

    /// Counts the samples up to the end of a slice.
    pub(super) fn settle(&mut self, slice: &Slice<'_>, maps: &MemoryMaps) -> Limited {
        let others = self.other_samples.take_due(slice.until);
        let others = Vec::from_iter(others.map(|(_, sample)| sample));
        let mut due = self.cut_waits(others, slice);
        for (time, (task, stack)) in self.samples.take_due(slice.until) {
            due.push(Waiting {
                task,
                time,
                stack,
                cost: Cost::Sample,
            });
        }
        if due.is_empty() {
            return Ok(());
        }
        due.sort_unstable_by_key(|sample| (sample.task.thread, sample.time));

        let phases = phases(slice);
        let mut result = Ok(());
        for (key, sample) in self.keys(&due, slice, maps).into_iter().zip(&due) {
            let Some((context, link)) = key else { continue };
            let mut count = |phase, cost| {
                result = result.and(self.count((Context { phase, ..context }, link), cost))
            };
            match (&phases, sample.wait()) {
                (Some(phases), Some(wait)) => {
                    for (phase, nanos) in phases.split(wait) {
                        if nanos > 0 {
                            count(Some(phase), Cost::Wait(nanos));
                        }
                    }
                }
                (phases, _) => count(
                    phases.as_ref().map(|phases| phases.at(sample.time)),
                    sample.cost,
                ),
            }
        }
        result
    }

    fn count(&mut self, key: (Context, Link), cost: Cost) -> Limited {
        let has_room = self.counts.len() + self.trailing.len() < MAX_COUNTS;
        let counts = match key.0.phase {
            None | Some(RunPhase::After) => &mut self.trailing,
            Some(_) => &mut self.counts,
        };
        if !has_room && !counts.contains_key(&key) {
            return Err(
                "stacks may come with threads, layers and spans in 2097152 ways; samples of more are not counted",
            );
        }
        *counts.entry(key).or_default() += cost.into();
        Ok(())
    }

    /// Cuts each wait among `samples` wherever one of its thread's stretches begins or ends, so that each piece is
    /// in the same layer and spans throughout. What lies beyond the slice goes back in the queue.
    fn cut_waits(&mut self, mut samples: Vec<Waiting>, slice: &Slice<'_>) -> Vec<Waiting> {
        let waits = samples.iter().filter(|sample| sample.wait().is_some());
        let waiters = FxHashSet::from_iter(waits.map(|sample| sample.task.thread));
        if waiters.is_empty() {
            return samples;
        }
        samples.sort_unstable_by_key(|sample| (sample.task.thread, sample.time));
        let edges = slice
            .stretches()
            .filter(|it| waiters.contains(&it.thread))
            .flat_map(|it| [it.during.start, it.during.end].map(|time| (it.thread, time)));
        let mut edges = Vec::from_iter(edges);
        edges.sort_unstable();
        edges.dedup();

        // Each edge is used once. A thread's waits do not overlap, unless the capture is damaged.
        let mut edges = edges.into_iter().peekable();
        let next_slice = slice.until.plus(1);
        let mut carried = 0;
        let mut pieces = Vec::new();
        for sample in samples {
            let Some(Window { mut start, mut end }) = sample.wait() else {
                pieces.push(sample);
                continue;
            };
            if end > next_slice && carried < MAX_CARRIED {
                let rest = Window {
                    start: next_slice,
                    end,
                };
                self.add(sample.during(rest));
                carried += 1;
                end = next_slice;
            }
            self.has_missed |= end > next_slice;

            let thread = sample.task.thread;
            while let Some(edge) = edges.next_if(|edge| *edge < (thread, end)) {
                if edge > (thread, start) {
                    pieces.push(sample.during(Window { start, end: edge.1 }));
                    start = edge.1;
                }
            }
            pieces.push(sample.during(Window { start, end }));
        }
        pieces
    }

    /// What each sample is counted under but for its phase, or `None` if `--skip` leaves it out. `samples` must be sorted by thread and time.
    fn keys(
        &mut self,
        samples: &[Waiting],
        slice: &Slice<'_>,
        maps: &MemoryMaps,
    ) -> Vec<Option<(Context, Link)>> {
        let mut keys = Vec::from_iter(samples.iter().map(|sample| {
            let context = Context {
                task: sample.task,
                era: maps.era(sample.task.process, sample.time),
                stack: sample.stack,
                layer: None,
                spans: SpanSet::default(),
                phase: None,
            };
            Some((context, Link::Own))
        }));
        let places = |thread: ThreadId, during: Window| {
            let place = |time| {
                samples.partition_point(|sample| (sample.task.thread, sample.time) < (thread, time))
            };
            place(during.start)..place(during.end.max(during.start))
        };

        for help in slice.helps {
            for (context, link) in keys[places(help.thread, help.during)].iter_mut().flatten() {
                context.layer = Some(help.run.layer);
                *link = match help.run.part {
                    Part::Skipped => Link::SkippedHelp,
                    _ => Link::Help,
                };
            }
        }
        for stretch in slice.stretches() {
            for key in &mut keys[places(stretch.thread, stretch.during)] {
                let Some((context, link)) = key else { continue };
                match &stretch.kind {
                    _ if stretch.part == Part::Skipped => *key = None,
                    Kind::Layer(layer) => (context.layer, *link) = (Some(*layer), Link::Own),
                    Kind::Span(name) => match self.span_sets.with(context.spans, name) {
                        Some(spans) => context.spans = spans,
                        None => self.has_missed = true,
                    },
                    Kind::Inference(_) => {}
                }
            }
        }
        keys
    }

    pub(super) fn weight(&self) -> usize {
        let counts = self.counts.capacity() + self.trailing.capacity();
        self.samples.weight()
            + self.other_samples.weight()
            + counts * size_of::<((Context, Link), Costs)>()
    }
}

/// Absent if the target has had no inference.
fn phases(slice: &Slice<'_>) -> Option<RunPhases> {
    let stretches = slice.stretches();
    let inferences = stretches.filter(|stretch| matches!(stretch.kind, Kind::Inference(_)));
    let windows = inferences.map(|stretch| stretch.during);
    Some(RunPhases::new(windows.collect(), slice.inferences?))
}
