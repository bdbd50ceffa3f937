//! Call stacks as raw addresses. Memory grows with the number of distinct stacks, not of samples.

mod memory_maps;
mod run_phases;
mod tally;

use std::collections::BTreeSet;
use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

pub(crate) use self::memory_maps::MemoryMaps;
pub use self::run_phases::RunPhase;
pub(crate) use self::tally::{Context, Costs, SpanSets};
use self::tally::{Tally, Waiting};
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

/// A copy of a target's samples, so that they can be named without holding the engine's lock.
#[derive(Clone, Debug, Default)]
pub struct RawStacks {
    addresses: Addresses,
    maps: MemoryMaps,
    /// What the numbers in our own sampler's stacks stand for.
    places: FxHashMap<u64, Arc<Place>>,
    tally: Tally,
    /// What the samples are matched with.
    stretches: Stretches,
    kernel_symbols: Vec<Arc<[u8]>>,
    machine: Machine,
    /// How the samples were taken. Each capture of a live session can have another way.
    samplings: BTreeSet<Sampling>,
    inference_threads: BTreeSet<ThreadId>,
}

/// [`RawStacks`] after every sample has been matched with its layer and spans, and counted.
pub(crate) struct CountedStacks {
    pub(crate) addresses: Addresses,
    pub(crate) maps: MemoryMaps,
    pub(crate) places: FxHashMap<u64, Arc<Place>>,
    /// Sorted, so that the same capture always gives the same answer.
    pub(crate) costs: Vec<(Context, Costs)>,
    pub(crate) span_sets: SpanSets,
    pub(crate) kernel_symbols: Vec<Arc<[u8]>>,
    pub(crate) machine: Machine,
    pub(crate) samplings: BTreeSet<Sampling>,
    /// The threads that ran an inference while the target was traced.
    pub(crate) inference_threads: BTreeSet<ThreadId>,
    /// A limit may have kept some samples from their layer or span.
    pub(crate) has_missed: bool,
}

impl RawStacks {
    pub(crate) fn count(mut self) -> CountedStacks {
        let mut is_short = false;
        self.stretches
            .finish(|slice| is_short |= self.tally.settle(slice, &self.maps).is_err());
        let costs = self.tally.counts(&self.stretches.workers());
        CountedStacks {
            addresses: self.addresses,
            maps: self.maps,
            places: self.places,
            costs,
            span_sets: self.tally.span_sets,
            kernel_symbols: self.kernel_symbols,
            machine: self.machine,
            samplings: self.samplings,
            inference_threads: self.inference_threads,
            has_missed: self.tally.has_missed || is_short,
        }
    }
}

/// One target's samples of where its threads were.
#[derive(Debug, Default)]
pub struct Stacks {
    raw: RawStacks,
    /// Keyed by the hash of a stack's addresses. On a collision, the next free key is used.
    ids: FxHashMap<u64, StackId>,
    /// Hashes of the pieces of kallsyms, to drop the repeats that each capture of a session sends.
    kernel_hashes: FxHashSet<u64>,
    kernel_bytes: usize,
    is_sampled: bool,
    /// How the next samples are taken, until the first of them adds it to `raw.samplings`.
    next_sampling: Option<Sampling>,
    edition: u64,
}

impl Stacks {
    /// Whether there are no samples.
    pub fn is_empty(&self) -> bool {
        self.raw.tally.is_empty()
    }

    /// Goes up whenever a [`copy`](Self::copy) might differ from the last.
    pub fn edition(&self) -> u64 {
        self.edition
    }

    /// All that is needed to name the functions elsewhere.
    pub fn copy(&self) -> RawStacks {
        self.raw.clone()
    }

    /// The layer runs, spans and turns on a core. They are kept here because samples are settled together with them.
    pub(crate) fn stretches(&self) -> &Stretches {
        &self.raw.stretches
    }

    pub(super) fn stretches_mut(&mut self) -> &mut Stretches {
        &mut self.raw.stretches
    }

    pub(super) fn expect_samples(&mut self, sampling: &Sampling) {
        self.is_sampled = true;
        self.next_sampling = Some(sampling.clone());
    }

    pub(super) fn set_machine(&mut self, machine: Machine) {
        self.raw.machine = machine;
    }

    #[inline]
    pub(super) fn apply(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) -> Limited {
        self.edition += 1;
        let maps = &mut self.raw.maps;
        match activity {
            Activity::Sampled(addresses, cost) => {
                if let Some(sampling) = self.next_sampling.take()
                    && self.raw.samplings.len() < MAX_SAMPLINGS
                {
                    self.raw.samplings.insert(sampling);
                }
                let stack = self.id_of(addresses)?;
                let RawStacks {
                    tally, stretches, ..
                } = &mut self.raw;
                tally.has_missed |= stretches.is_settled(time) && stretches.has_any();
                tally.add(Waiting {
                    task,
                    time,
                    stack,
                    cost,
                });
                stretches.count_event(time);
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
        let known = &mut self.raw.addresses;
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
        if self.raw.places.len() > MAX_PLACES {
            return Err("stacks may pass through 1048576 places in code; more have no name");
        }
        self.edition += 1;
        self.raw.places.insert(address, Arc::new(place.clone()));
        Ok(())
    }

    pub(super) fn add_kernel_symbols(&mut self, text: &[u8]) -> Limited {
        if self.kernel_bytes + text.len() > MAX_KERNEL_SYMBOLS {
            return Err("a kernel may have 64 MiB of symbols; more are ignored");
        }
        if self.kernel_hashes.insert(FxBuildHasher.hash_one(text)) {
            self.kernel_bytes += text.len() + 2 * size_of::<Arc<[u8]>>();
            self.raw.kernel_symbols.push(text.into());
            self.edition += 1;
        }
        Ok(())
    }

    /// Whether there are samples or turns that a layer or a span could be matched with.
    fn wants_stretches(&self) -> bool {
        self.is_sampled || self.raw.stretches.is_traced()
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
        self.raw
            .tally
            .end_trailing(match self.raw.stretches.inferences() {
                Some(_) => RunPhase::Between,
                None => RunPhase::Startup,
            });
        self.raw.stretches.note_inference(whole);
        if !self.wants_stretches() {
            return Ok(());
        }

        let thread = inference.thread_id();
        if self.raw.inference_threads.len() < MAX_INFERENCE_THREADS {
            self.raw.inference_threads.insert(thread);
        }
        // The turns of a settled time are gone, so only samples that are just as late could be matched with it.
        if !self.is_sampled && self.raw.stretches.is_settled(whole.end) {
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
        self.raw.tally.has_missed |= self.raw.stretches.is_settled(during.start);
        self.raw.stretches.add(Stretch {
            thread,
            during,
            kind,
            part,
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
        let change = self.raw.stretches.add_turn(task, turn, counted);
        (change, self.make_room())
    }

    #[inline]
    fn make_room(&mut self) -> Limited {
        let RawStacks {
            tally,
            stretches,
            maps,
            ..
        } = &mut self.raw;
        let mut result = Ok(());
        stretches.make_room(|slice| result = result.and(tally.settle(slice, maps)));
        result
    }

    pub(crate) fn weight(&self) -> usize {
        let RawStacks {
            addresses,
            maps,
            tally,
            stretches,
            ..
        } = &self.raw;
        size_of_val(addresses.all.as_slice())
            + self.ids.capacity() * size_of::<(u64, StackId)>()
            + maps.weight()
            + tally.weight()
            + stretches.weight()
            + self.raw.places.len() * 2 * size_of::<Place>()
            + self.kernel_bytes
    }
}
