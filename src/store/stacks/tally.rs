//! Counts samples by their stack, and by the layer and the spans that their thread was in.
//!
//! Samples, layer runs and spans arrive separately and out of order. The recent ones are buffered,
//! and "settling" matches the buffered samples with the intervals and counts them.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::StackId;
use super::memory_maps::MemoryMaps;
use crate::model::{Cost, LayerId, Task, ThreadId, Timestamp};
use crate::store::{Limited, Window};

/// When this many samples or intervals wait, the older half is settled.
const MAX_WAITING: usize = 1 << 18;
const MAX_COUNTS: usize = 1 << 21;
const MAX_SPAN_SETS: usize = 1 << 16;

/// What a thread was doing for a while.
#[derive(Clone, Debug)]
pub(super) enum Doing {
    Layer(LayerId),
    Span(Arc<str>),
    /// An inference, which gives the samples of every thread their phase.
    Inference,
    /// An inference that `--skip` leaves out.
    Skipped,
}

#[derive(Clone, Debug)]
pub(super) struct Interval {
    pub(super) thread: ThreadId,
    pub(super) start: Timestamp,
    pub(super) end: Timestamp,
    pub(super) doing: Doing,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Waiting {
    pub(super) task: Task,
    pub(super) time: Timestamp,
    pub(super) stack: StackId,
    pub(super) cost: Cost,
}

/// The sums of each kind of [`Cost`]. Any of them may be 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Costs {
    pub(crate) samples: u64,
    pub(crate) page_faults: u64,
    /// A wait counts whole in the layer, spans and phase in which it began.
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

/// Where a moment lies among the inferences of all of a target's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RunPhase {
    /// Before the first inference.
    Startup,
    /// While some thread is in an inference.
    Inference,
    /// After one inference and before the next.
    Between,
    /// After the last inference so far.
    After,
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

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    samples: Vec<Waiting>,
    intervals: Vec<Interval>,
    /// Samples up to this time have been counted, so an interval that arrives for them is too late.
    settled_until: Option<Timestamp>,
    counts: FxHashMap<Context, Costs>,
    /// The counts since the last inference, whose phase changes if another inference comes.
    trailing: FxHashMap<Context, Costs>,
    /// From the start of the first inference to the end of the last.
    inferences: Option<Window>,
    pub(super) span_sets: SpanSets,
    /// Some samples may not have been matched with their layer run or span.
    pub(super) has_missed: bool,
}

impl Tally {
    pub(super) fn is_empty(&self) -> bool {
        self.samples.is_empty() && self.counts.is_empty() && self.trailing.is_empty()
    }

    /// Notes when an inference ran, even if stacks are not being sampled yet.
    pub(super) fn add_inference(&mut self, during: Window) {
        let phase = match self.inferences {
            Some(_) => RunPhase::Between,
            None => RunPhase::Startup,
        };
        self.inferences = Some(self.inferences.map_or(during, |all| all.union(during)));
        if self.trailing.is_empty() {
            return;
        }
        for (mut context, costs) in std::mem::take(&mut self.trailing) {
            context.phase = Some(phase);
            *self.counts.entry(context).or_default() += costs;
        }
    }

    /// The settled samples, sorted.
    pub(super) fn counts(&self) -> Vec<(Context, Costs)> {
        let all = self.counts.iter().chain(&self.trailing);
        let mut counts = Vec::from_iter(all.map(|(context, costs)| (*context, *costs)));
        counts.sort_unstable();
        counts
    }

    #[inline]
    pub(super) fn add_sample(&mut self, sample: Waiting, maps: &MemoryMaps) -> Limited {
        self.has_missed |= Some(sample.time) < self.settled_until && !self.intervals.is_empty();
        self.samples.push(sample);
        if self.samples.len() < MAX_WAITING {
            return Ok(());
        }
        let (_, middle, _) = self
            .samples
            .select_nth_unstable_by_key(MAX_WAITING / 2, |sample| sample.time);
        let until = middle.time;
        self.settle(until, maps)
    }

    pub(super) fn add_interval(&mut self, interval: Interval, maps: &MemoryMaps) -> Limited {
        self.has_missed |= Some(interval.start) < self.settled_until;
        self.intervals.push(interval);
        if self.intervals.len() < MAX_WAITING {
            return Ok(());
        }
        let (_, middle, _) = self
            .intervals
            .select_nth_unstable_by_key(MAX_WAITING / 2, |interval| interval.end);
        let until = middle.end;
        self.settle(until, maps)
    }

    /// Counts the samples up to a time, and forgets the intervals that have ended by then.
    #[cold]
    pub(super) fn settle(&mut self, until: Timestamp, maps: &MemoryMaps) -> Limited {
        let mut due = Vec::from_iter(self.samples.extract_if(.., |sample| sample.time <= until));
        if !self.intervals.is_empty() {
            due.sort_unstable_by_key(|sample| (sample.task.thread, sample.time));
        }
        let contexts = self.contexts(&due, maps);
        self.intervals.retain(|interval| interval.end > until);
        self.settled_until = self.settled_until.max(Some(until));

        let mut result = Ok(());
        for (context, sample) in contexts.into_iter().zip(&due) {
            let Some(context) = context else { continue };
            let has_room = self.counts.len() + self.trailing.len() < MAX_COUNTS;
            let counts = match context.phase {
                None | Some(RunPhase::After) => &mut self.trailing,
                Some(_) => &mut self.counts,
            };
            if has_room || counts.contains_key(&context) {
                *counts.entry(context).or_default() += sample.cost.into();
            } else {
                result = Err(
                    "stacks may come with threads, layers and spans in 2097152 ways; samples of more are not counted",
                );
            }
        }
        result
    }

    /// The context of each sample, or `None` if `--skip` leaves it out. `samples` must be sorted by thread and time.
    fn contexts(&mut self, samples: &[Waiting], maps: &MemoryMaps) -> Vec<Option<Context>> {
        let inferences = self.inference_windows();
        let phase_at = |time: Timestamp| {
            let all = self.inferences?;
            let begun = inferences.partition_point(|during| during.start <= time);
            Some(match inferences[..begun].last() {
                Some(during) if time < during.end => RunPhase::Inference,
                _ if time < all.start => RunPhase::Startup,
                _ if time < all.end => RunPhase::Between,
                _ => RunPhase::After,
            })
        };
        let mut contexts = Vec::from_iter(samples.iter().map(|sample| {
            Some(Context {
                task: sample.task,
                era: maps.era(sample.task.process, sample.time),
                stack: sample.stack,
                layer: None,
                spans: SpanSet::default(),
                phase: phase_at(sample.time),
            })
        }));

        for Interval {
            thread,
            start,
            end,
            doing,
        } in &self.intervals
        {
            let place = |time| {
                samples
                    .partition_point(|sample| (sample.task.thread, sample.time) < (*thread, time))
            };
            for slot in &mut contexts[place(*start)..place(*end.max(start))] {
                let Some(context) = slot else { continue };
                match doing {
                    Doing::Layer(layer) => context.layer = Some(*layer),
                    Doing::Span(name) => match self.span_sets.with(context.spans, name) {
                        Some(spans) => context.spans = spans,
                        None => self.has_missed = true,
                    },
                    Doing::Inference => {}
                    Doing::Skipped => *slot = None,
                }
            }
        }
        contexts
    }

    /// The inferences in order of start, each with the latest end so far, so that overlapping ones read as one.
    fn inference_windows(&self) -> Vec<Window> {
        let intervals = self.intervals.iter();
        let inferences = intervals.filter(|interval| matches!(interval.doing, Doing::Inference));
        let mut windows =
            Vec::from_iter(inferences.map(|&Interval { start, end, .. }| Window { start, end }));
        windows.sort_unstable_by_key(|window| window.start);
        let mut latest = Timestamp(i64::MIN);
        for window in &mut windows {
            latest = latest.max(window.end);
            window.end = latest;
        }
        windows
    }

    pub(super) fn weight(&self) -> usize {
        size_of_val(self.samples.as_slice())
            + size_of_val(self.intervals.as_slice())
            + (self.counts.capacity() + self.trailing.capacity()) * size_of::<(Context, Costs)>()
    }
}
