//! Call stacks as raw addresses. Memory grows with the number of distinct stacks, not of samples.

mod matcher;
mod memory_maps;
mod run_phases;
mod tally;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use self::matcher::{Matcher, Matchers};
pub(crate) use self::memory_maps::MemoryMaps;
pub use self::run_phases::RunPhase;
use self::tally::Waiting;
pub(crate) use self::tally::{Context, Costs, SpanSets};
use super::stretches::{Kind, Part, Stretch, Stretches, Turn, WaitChange};
use super::{Limited, Window};
use crate::model::{
    Activity, Inference, Machine, Place, Sampling, Span, Task, ThreadId, Timestamp,
};

const MAX_STACKS: usize = 1 << 21;
const MAX_ADDRESSES: usize = 1 << 24;
const MAX_PLACES: usize = 1 << 20;
const MAX_SAMPLINGS: usize = 8;
const MAX_INFERENCE_THREADS: usize = 1 << 16;
const MAX_KERNEL_SYMBOLS: usize = 64 << 20;
/// The kernel says only when a loss of records ended. We take it to have begun this long before.
const LOSS_NS: i64 = 1_000_000_000;

/// One distinct list of addresses. Dense from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StackId(u32);

/// Every distinct stack, back to back.
#[derive(Clone, Debug, Default)]
pub(crate) struct Addresses {
    all: Vec<u64>,
    ends: Vec<u32>,
}

impl Addresses {
    /// Innermost first.
    #[inline]
    pub(crate) fn of(&self, StackId(id): StackId) -> &[u64] {
        let start = id
            .checked_sub(1)
            .map_or(0, |before| self.ends[before as usize]);
        &self.all[start as usize..self.ends[id as usize] as usize]
    }
}

/// The code that a target's samples were in, and how they were taken.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sampled {
    pub(crate) addresses: Addresses,
    pub(crate) maps: MemoryMaps,
    /// What the numbers in our own sampler's stacks stand for.
    pub(crate) places: FxHashMap<u64, Arc<Place>>,
    pub(crate) kernel_symbols: Vec<Arc<[u8]>>,
    pub(crate) machine: Machine,
    /// How the samples were taken. Each capture of a live session can have another way.
    pub(crate) samplings: BTreeSet<Sampling>,
    /// The threads that ran an inference while the target was traced.
    pub(crate) inference_threads: BTreeSet<ThreadId>,
}

/// A copy of a target's samples, so that they can be named without holding the engine's lock.
#[derive(Clone, Debug, Default)]
pub struct RawStacks {
    sampled: Sampled,
    matcher: Matcher,
}

/// [`RawStacks`] after every sample has been matched with its layer and spans, and counted.
pub(crate) struct CountedStacks {
    pub(crate) sampled: Sampled,
    /// Sorted, so that the same capture always gives the same answer.
    pub(crate) costs: Vec<(Context, Costs)>,
    pub(crate) span_sets: SpanSets,
    /// A limit may have kept some samples from their layer or span.
    pub(crate) has_missed: bool,
}

impl RawStacks {
    pub(crate) fn count(self) -> CountedStacks {
        let Matcher {
            mut tally,
            mut stretches,
        } = self.matcher;
        let mut is_short = false;
        stretches.finish(|slice| is_short |= tally.settle(slice, &self.sampled.maps).is_err());
        CountedStacks {
            sampled: self.sampled,
            costs: tally.counts(&stretches.workers()),
            span_sets: tally.span_sets,
            has_missed: tally.has_missed || is_short,
        }
    }
}

/// One target's samples of where its threads were.
#[derive(Debug, Default)]
pub struct Stacks {
    sampled: Sampled,
    matchers: Matchers,
    /// Keyed by the hash of a stack's addresses. On a collision, the next free key is used.
    ids: FxHashMap<u64, StackId>,
    /// Hashes of the pieces of kallsyms, to drop the repeats that each capture of a session sends.
    kernel_hashes: FxHashSet<u64>,
    kernel_bytes: usize,
    is_sampled: bool,
    /// How the next samples are taken, until the first of them adds it to `sampled.samplings`.
    next_sampling: Option<Sampling>,
    edition: u64,
}

impl Stacks {
    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.matchers.main.tally.is_empty()
    }

    /// Goes up whenever a [`copy`](Self::copy) might differ from the last.
    pub fn edition(&self) -> u64 {
        self.edition
    }

    /// All that is needed to name the functions elsewhere.
    pub fn copy(&self) -> RawStacks {
        self.copy_with(&self.matchers.main)
    }

    /// As [`copy`](Self::copy), for a live screen that asks again and again.
    pub(super) fn preview(&self) -> RawStacks {
        self.copy_with(self.matchers.ask())
    }

    fn copy_with(&self, matcher: &Matcher) -> RawStacks {
        RawStacks {
            sampled: self.sampled.clone(),
            matcher: matcher.clone(),
        }
    }

    /// The layer runs, spans and turns on a core. They are kept here because samples are settled together with them.
    pub(crate) fn stretches(&self) -> &Stretches {
        &self.matchers.main.stretches
    }

    /// As [`stretches`](Self::stretches), for a live screen that asks again and again.
    pub(super) fn preview_stretches(&self) -> &Stretches {
        &self.matchers.ask().stretches
    }

    /// About how many events a live screen has to settle.
    pub(crate) fn backlog(&self) -> usize {
        self.matchers.quickest().stretches.backlog()
    }

    pub(super) fn set_tracing(&mut self, time: Timestamp, is_on: bool) {
        self.matchers
            .add(time, |matcher| matcher.stretches.set_tracing(time, is_on));
    }

    /// Switch records are missing just before this time.
    pub(super) fn lose_records(&mut self, end: Timestamp) {
        let start = end.plus(-LOSS_NS);
        self.matchers.add(start, |matcher| {
            matcher.stretches.schedule.add_gap(Window { start, end });
        });
    }

    pub(super) fn set_afresh(&mut self, is_afresh: bool) {
        self.matchers
            .change(|matcher| matcher.stretches.set_afresh(is_afresh));
    }

    pub(super) fn expect_samples(&mut self, sampling: &Sampling) {
        self.is_sampled = true;
        self.next_sampling = Some(sampling.clone());
    }

    pub(super) fn set_machine(&mut self, machine: Machine) {
        self.sampled.machine = machine;
    }

    #[inline]
    pub(super) fn apply(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) -> Limited {
        self.edition += 1;
        // A sample is settled with the mappings that are known by then.
        if matches!(
            activity,
            Activity::Mapped(_) | Activity::Executed | Activity::Forked(_)
        ) {
            self.matchers.add(time, |_| {});
        }
        let maps = &mut self.sampled.maps;
        match activity {
            Activity::Sampled(addresses, cost) => {
                if let Some(sampling) = self.next_sampling.take()
                    && self.sampled.samplings.len() < MAX_SAMPLINGS
                {
                    self.sampled.samplings.insert(sampling);
                }
                let stack = self.id_of(addresses)?;
                self.matchers.add(time, |Matcher { tally, stretches }| {
                    tally.has_missed |= stretches.is_settled(time) && stretches.has_any();
                    tally.add(Waiting {
                        task,
                        time,
                        stack,
                        cost,
                    });
                    stretches.count_event(time);
                });
                self.make_room()
            }
            Activity::Mapped(mapping) => maps.map(task.process, time, mapping),
            Activity::Executed => maps.begin(task.process, time, None),
            Activity::Forked(parent) if parent.process != task.process => {
                maps.begin(task.process, time, Some(parent.process))
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn id_of(&mut self, addresses: &[u64]) -> Result<StackId, &'static str> {
        let known = &mut self.sampled.addresses;
        let mut hash = FxBuildHasher.hash_one(addresses);
        loop {
            match self.ids.entry(hash) {
                Entry::Occupied(id) if known.of(*id.get()) == addresses => return Ok(*id.get()),
                Entry::Occupied(_) => hash = hash.wrapping_add(1),
                Entry::Vacant(_)
                    if known.ends.len() >= MAX_STACKS || known.all.len() >= MAX_ADDRESSES =>
                {
                    return Err(
                        "a capture may have 2097152 distinct stacks with 16777216 frames; samples of more are not counted",
                    );
                }
                Entry::Vacant(free) => {
                    let id = StackId(known.ends.len() as u32);
                    known.all.extend_from_slice(addresses);
                    known.ends.push(known.all.len() as u32);
                    return Ok(*free.insert(id));
                }
            }
        }
    }

    pub(super) fn add_place(&mut self, address: u64, place: &Place) -> Limited {
        if self.sampled.places.len() > MAX_PLACES {
            return Err("stacks may pass through 1048576 places in code; more have no name");
        }
        self.edition += 1;
        self.sampled.places.insert(address, Arc::new(place.clone()));
        Ok(())
    }

    pub(super) fn add_kernel_symbols(&mut self, text: &[u8]) -> Limited {
        if self.kernel_bytes + text.len() > MAX_KERNEL_SYMBOLS {
            return Err("a kernel may have 64 MiB of symbols; more are ignored");
        }
        if self.kernel_hashes.insert(FxBuildHasher.hash_one(text)) {
            self.kernel_bytes += text.len() + 2 * size_of::<Arc<[u8]>>();
            self.sampled.kernel_symbols.push(text.into());
            self.edition += 1;
        }
        Ok(())
    }

    /// Whether there are samples or turns that a layer or a span could be matched with.
    fn wants_stretches(&self) -> bool {
        self.is_sampled || self.stretches().is_traced()
    }

    pub(super) fn add_inference(&mut self, inference: &Inference, part: Part) -> Limited {
        let last_run = inference.runs.last().map(|run| (run.start, run.nanos));
        let (Some(start), Some((last, nanos))) = (inference.start(), inference.whole.or(last_run))
        else {
            return Ok(());
        };
        let whole = Window {
            start,
            end: Window::lasting(last, nanos).end.max(start),
        };
        self.matchers.add(start, |Matcher { tally, stretches }| {
            tally.end_trailing(match stretches.inferences() {
                Some(_) => RunPhase::Between,
                None => RunPhase::Startup,
            });
            stretches.note_inference(whole);
        });
        if !self.wants_stretches() {
            return Ok(());
        }

        let thread = inference.thread_id();
        if self.sampled.inference_threads.len() < MAX_INFERENCE_THREADS {
            self.sampled.inference_threads.insert(thread);
        }
        // The turns of a settled time are gone, so only samples that are just as late could be matched with it.
        if !self.is_sampled && self.stretches().is_settled(whole.end) {
            return Ok(());
        }
        self.add_stretch(thread, whole, Kind::Inference(inference.network), part);
        for run in &inference.runs {
            if let Some(layer) = run.layer {
                let during = Window::lasting(run.start, run.nanos);
                self.add_stretch(thread, during, Kind::Layer(layer), part);
            }
        }
        self.make_room()
    }

    pub(super) fn add_span(&mut self, span: &Span, part: Part) -> Limited {
        let Some(thread) = span.thread.filter(|_| self.wants_stretches()) else {
            return Ok(());
        };
        let during = Window::lasting(span.start, span.nanos());
        self.add_stretch(thread, during, Kind::Span(Arc::clone(&span.name)), part);
        self.make_room()
    }

    fn add_stretch(&mut self, thread: ThreadId, during: Window, kind: Kind, part: Part) {
        self.edition += 1;
        self.matchers
            .add(during.start, |Matcher { tally, stretches }| {
                tally.has_missed |= stretches.is_settled(during.start);
                stretches.add(Stretch {
                    thread,
                    during,
                    kind: kind.clone(),
                    part,
                });
            });
    }

    /// Also says how the turn changes its thread's waits for a core within `counted`.
    pub(super) fn add_turn(
        &mut self,
        task: Task,
        turn: Turn,
        counted: Window,
    ) -> (WaitChange, Limited) {
        self.edition += 1;
        let change = self.matchers.add(turn.during.start, |matcher| {
            matcher.stretches.add_turn(task, turn, counted)
        });
        (change, self.make_room())
    }

    #[inline]
    fn make_room(&mut self) -> Limited {
        self.matchers.make_room(&self.sampled.maps)
    }

    pub(crate) fn weight(&self) -> usize {
        size_of_val(self.sampled.addresses.all.as_slice())
            + self.ids.capacity() * size_of::<(u64, StackId)>()
            + self.sampled.maps.weight()
            + self.matchers.weight()
            + self.sampled.places.len() * 2 * size_of::<Place>()
            + self.kernel_bytes
    }
}
