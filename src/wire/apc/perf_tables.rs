//! Which key each perf id belongs to, and how each key's samples are laid out.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Attribute;

/// Bits of `sample_type`.
pub(super) mod sample {
    pub(crate) const IP: u64 = 1;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALL_CHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}

/// Bits of `read_format`.
pub(super) mod format {
    pub(crate) const ENABLED: u64 = 1;
    pub(crate) const RUNNING: u64 = 1 << 1;
    pub(crate) const ID: u64 = 1 << 2;
    pub(crate) const GROUP: u64 = 1 << 3;
    pub(crate) const LOST: u64 = 1 << 4;
}

/// gatord numbers the keys of its own perf events down from `i32::MAX`, and the user's counters up from 0.
pub(crate) const OWN_KEYS_FROM: i64 = 1 << 30;

/// An event whose samples say where a thread was. Later variants are better measures of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SampledEvent {
    /// Any other event, such as cache misses or page faults.
    Other {
        is_software: bool,
        config: u64,
    },
    Cycles,
    TaskClock,
    CpuClock,
}

/// The perf events that a capture's attrs frames have declared.
#[derive(Clone, Debug, Default)]
pub struct PerfTables {
    keys: FxHashMap<u64, i64>,
    attributes: FxHashMap<i64, Attribute>,
    /// Kernels before 3.12 put no identifier first; all their samples are laid out alike.
    pub(super) unidentified: Option<Attribute>,
    /// The keys whose call stacks are counted, one for each CPU cluster.
    samplers: FxHashMap<i64, Attribute>,
    /// The event of `samplers`, and whether they are gatord's own. Only the best that a capture has
    /// is used, because stacks of different events cannot be added, and two clocks would count time twice.
    best: Option<(SampledEvent, bool)>,
}

impl PerfTables {
    /// One id per counter, core and thread: far above what a real capture has.
    pub(crate) const MOST: usize = 1 << 18;

    /// Returns false, and ignores the attribute, if the table is full.
    pub(crate) fn add_attribute(&mut self, key: i64, attribute: Attribute) -> bool {
        if self.attributes.is_empty() && attribute.sample_type & sample::IDENTIFIER == 0 {
            self.unidentified = Some(attribute);
        }
        let has_room = self.attributes.len() < Self::MOST;
        if has_room {
            self.attributes.insert(key, attribute);
            let rank = attribute.sampled.map(|event| (event, key >= OWN_KEYS_FROM));
            if rank > self.best {
                self.best = rank;
                self.samplers.clear();
            }
            if rank.is_some() && rank == self.best {
                self.samplers.insert(key, attribute);
            }
        }
        has_room
    }

    /// The attribute of `key`, if its call stacks are counted.
    #[inline]
    pub(crate) fn sampler(&self, key: i64) -> Option<&Attribute> {
        self.samplers.get(&key)
    }

    /// Returns false, and ignores the id, if the table is full.
    pub(crate) fn add_id(&mut self, id: u64, key: i64) -> bool {
        let has_room = self.keys.len() < Self::MOST;
        if has_room {
            self.keys.insert(id, key);
        }
        has_room
    }

    #[inline]
    pub(crate) fn key(&self, id: u64) -> Option<i64> {
        self.keys.get(&id).copied()
    }

    /// The key and the attribute of the event with this perf id.
    #[inline]
    pub(super) fn owner(&self, id: u64) -> Option<(Option<i64>, &Attribute)> {
        if let Some(attribute) = &self.unidentified {
            return Some((None, attribute));
        }
        let key = self.key(id)?;
        Some((Some(key), self.attributes.get(&key)?))
    }

    /// The keys that have an attribute but no perf id, because `perf_event_open` failed. Sorted.
    pub(crate) fn unopened(&self) -> Vec<i64> {
        let opened: FxHashSet<_> = self.keys.values().collect();
        let mut keys = Vec::from_iter(
            self.attributes
                .keys()
                .filter(|key| !opened.contains(key))
                .copied(),
        );
        keys.sort_unstable();
        keys
    }
}
