//! What a timeline's guids stand for, kept so that a packet can be described long after it came.
//!
//! Where a guid has stood for two things, or has been forgotten, nothing is said of it.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::timeline::Guid;
use super::word::Label;

/// The most networks, layers and layers' own workloads that are remembered, in all.
const MAX_LASTING: usize = 1 << 19;
/// One thread's inferences have evenly spaced guids, and make a single [`Stretch`]. Several threads' make many.
const MAX_INFERENCE_STRETCHES: usize = 1 << 16;
/// Inputs and outputs get a new, short-lived workload in each inference. Those are remembered for this many layers.
const MAX_PASSING: usize = 64;
/// The most [`Stretch`]es of such workloads that are kept for each layer.
const MAX_PASSING_STRETCHES: usize = 1 << 12;

/// What the host has found a guid to stand for.
#[derive(Debug)]
pub(crate) enum Learnt {
    /// With how many layers it has, once all are described.
    Network(Guid, Option<usize>),
    Layer(Guid, Label),
    /// With its layer's name.
    Workload(Guid, Label),
    /// An input's or output's workload, which lives for one inference.
    PassingWorkload(Guid, Label),
    Inference(Guid, u64),
    /// The guid belongs to a load that is long over, and need not be named any more.
    Forgotten(Guid),
}

/// What a guid stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Entity {
    Network(Option<usize>),
    Layer(Label),
    Workload(Label),
    Inference(u64),
}

/// The entities of one connection.
#[derive(Debug, Default)]
pub(crate) struct Entities {
    /// `None` for a guid that has stood for two things.
    lasting: FxHashMap<Guid, Option<Entity>>,
    inferences: Sequence,
    passing: Vec<(Label, Sequence)>,
    passing_stretches: usize,
}

impl Entities {
    pub(crate) fn learn(&mut self, learnt: Learnt) {
        match learnt {
            Learnt::Network(guid, layers) => self.keep(guid, Entity::Network(layers)),
            Learnt::Layer(guid, name) => self.keep(guid, Entity::Layer(name)),
            Learnt::Workload(guid, name) => self.keep(guid, Entity::Workload(name)),
            Learnt::PassingWorkload(guid, name) => self.pass(guid, name),
            Learnt::Forgotten(guid) => _ = self.lasting.remove(&guid),
            Learnt::Inference(guid, number) => {
                self.inferences.push(guid, number, MAX_INFERENCE_STRETCHES)
            }
        }
    }

    /// About how many bytes it holds.
    pub(crate) fn weight(&self) -> usize {
        self.lasting.len() * size_of::<(Guid, Entity)>()
            + (self.inferences.stretches.len() + self.passing_stretches) * size_of::<Stretch>()
    }

    fn keep(&mut self, guid: Guid, entity: Entity) {
        let has_room = self.lasting.len() < MAX_LASTING;
        match (self.lasting.get_mut(&guid), &entity) {
            (Some(Some(Entity::Network(known))), Entity::Network(layers)) => *known = *layers,
            (Some(known), _) if known.as_ref() != Some(&entity) => *known = None,
            (None, _) if has_room => _ = self.lasting.insert(guid, Some(entity)),
            _ => {}
        }
    }

    fn pass(&mut self, guid: Guid, name: Label) {
        let place = self
            .passing
            .iter()
            .position(|(known, _)| Arc::ptr_eq(known, &name));
        let place = place.unwrap_or(self.passing.len());
        if place == self.passing.len() && place < MAX_PASSING {
            self.passing.push((name, Sequence::default()));
        }

        if let Some((_, sequence)) = self.passing.get_mut(place) {
            self.passing_stretches -= sequence.stretches.len();
            sequence.push(guid, sequence.last_number + 1, MAX_PASSING_STRETCHES);
            self.passing_stretches += sequence.stretches.len();
        }
    }

    pub(super) fn get(&self, guid: Guid) -> Option<Entity> {
        if let Some(entity) = self.lasting.get(&guid) {
            return entity.clone();
        }
        if let Some(number) = self.inferences.number_of(guid) {
            return Some(Entity::Inference(number));
        }

        let mut owners = self
            .passing
            .iter()
            .filter(|(_, sequence)| sequence.number_of(guid).is_some());
        match (owners.next(), owners.next()) {
            (Some((name, _)), None) => Some(Entity::Workload(Arc::clone(name))),
            _ => None,
        }
    }
}

/// Guids at even steps, with consecutive numbers.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    first: u64,
    last: u64,
    /// 0 while it has one guid.
    step: u64,
    first_number: u64,
}

impl Stretch {
    fn number_of(&self, guid: u64) -> Option<u64> {
        let offset = guid.checked_sub(self.first)?;
        let step = self.step.max(1);
        (guid <= self.last && offset.is_multiple_of(step))
            .then(|| self.first_number + offset / step)
    }
}

/// Numbered guids, which mostly come in order and at even steps.
#[derive(Debug, Default)]
struct Sequence {
    /// In order of guid, and never overlapping.
    stretches: VecDeque<Stretch>,
    last_number: u64,
    /// The last stretch ends in `last_number`, so the next guid may extend it.
    is_open: bool,
    /// Nothing is known of this guid and those below.
    forgotten: Option<u64>,
}

impl Sequence {
    /// Threads' guids arrive out of order. A late one is inserted at most this many stretches from the end.
    const REACH: usize = 256;

    fn push(&mut self, Guid(guid): Guid, number: u64, most: usize) {
        let follows = std::mem::take(&mut self.is_open) && number == self.last_number + 1;
        self.last_number = number;
        if Some(guid) <= self.forgotten {
            return;
        }

        let alone = Stretch {
            first: guid,
            last: guid,
            step: 0,
            first_number: number,
        };
        match self.stretches.back_mut() {
            Some(newest) if guid <= newest.last => self.insert(alone),
            Some(newest) if follows && (newest.step == 0 || newest.step == guid - newest.last) => {
                newest.step = guid - newest.last;
                newest.last = guid;
                self.is_open = true;
            }
            _ => {
                self.stretches.push_back(alone);
                self.is_open = true;
            }
        }

        while self.stretches.len() > most {
            self.forgotten = self.stretches.pop_front().map(|oldest| oldest.last);
        }
    }

    /// Inserts a guid that came out of order, splitting the stretch that spans it.
    #[cold]
    fn insert(&mut self, alone: Stretch) {
        let guid = alone.first;
        let place = self
            .stretches
            .partition_point(|stretch| stretch.last < guid);
        let around = self.stretches[place];
        if around.number_of(guid).is_some() || self.stretches.len() - place > Self::REACH {
            // The target has begun to reuse guids, so each of the old ones may now stand for two things.
            self.forgotten = self.stretches.back().map(|newest| newest.last);
            self.stretches.clear();
        } else if guid < around.first {
            self.stretches.insert(place, alone);
        } else {
            let steps = (guid - around.first) / around.step;
            let last = around.first + steps * around.step;
            let after = Stretch {
                first: last + around.step,
                first_number: around.first_number + steps + 1,
                ..around
            };
            self.stretches[place].last = last;
            self.stretches.insert(place + 1, alone);
            self.stretches.insert(place + 2, after);
        }
    }

    fn number_of(&self, Guid(guid): Guid) -> Option<u64> {
        let place = self
            .stretches
            .partition_point(|stretch| stretch.last < guid);
        self.stretches.get(place)?.number_of(guid)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_steady_thread_takes_one_stretch() {
        let mut sequence = Sequence::default();
        for number in 1..=100_000 {
            sequence.push(Guid(7 + 90 * number), number, 4);
        }
        assert_eq!(sequence.stretches.len(), 1);
        assert_eq!(
            [97, 98, 9_000_007].map(|guid| sequence.number_of(Guid(guid))),
            [Some(1), None, Some(100_000)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_number_is_never_wrong(jitters in prop::collection::vec(0_u64..12, 1..60), most in 1_usize..200) {
            let guids: Vec<_> = (0..).zip(jitters).map(|(nth, jitter)| 3 * nth + jitter.saturating_sub(6)).collect();
            let mut sequence = Sequence::default();
            for (number, guid) in (1..).zip(&guids) {
                sequence.push(Guid(*guid), number, most);
            }

            prop_assert!(sequence.stretches.len() <= most);
            for guid in 0..200 {
                let numbers: Vec<_> = (1..).zip(&guids).filter(|(_, other)| **other == guid).map(|(number, _)| number).collect();
                match sequence.number_of(Guid(guid)) {
                    Some(number) => prop_assert_eq!(numbers, [number]),
                    None => prop_assert!(numbers.is_empty() || Some(guid) <= sequence.forgotten),
                }
            }
        }
    }
}
