//! Which key each perf id belongs to, and how each key's samples are laid out.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Attribute;
use super::perf::sample;

/// What the perf attrs frames have said.
#[derive(Clone, Debug, Default)]
pub struct PerfTables {
    keys: FxHashMap<u64, i64>,
    attributes: FxHashMap<i64, Attribute>,
    /// Kernels before 3.12 put no identifier first; all their samples are laid out alike.
    pub(super) unidentified: Option<Attribute>,
    /// The one key whose samples are CPU time. gatord's own clock has a higher key than a user's.
    pub(super) sampler: Option<i64>,
}

impl PerfTables {
    /// One id per counter, core and thread: far above what a real capture has.
    pub(crate) const MOST: usize = 1 << 18;

    /// False past the limit on attributes.
    pub(crate) fn add_attribute(&mut self, key: i64, attribute: Attribute) -> bool {
        if self.attributes.is_empty() && attribute.sample_type & sample::IDENTIFIER == 0 {
            self.unidentified = Some(attribute);
        }
        let has_room = self.attributes.len() < Self::MOST;
        if has_room {
            self.attributes.insert(key, attribute);
            if attribute.is_sampler {
                self.sampler = self.sampler.max(Some(key));
            }
        }
        has_room
    }

    /// False past the limit on ids.
    pub(crate) fn add_id(&mut self, id: u64, key: i64) -> bool {
        let has_room = self.keys.len() < Self::MOST;
        if has_room {
            self.keys.insert(id, key);
        }
        has_room
    }

    #[inline(always)]
    pub(crate) fn key(&self, id: u64) -> Option<i64> {
        self.keys.get(&id).copied()
    }

    /// The key and the layout of a record that ends with this word.
    #[inline(always)]
    pub(super) fn owner(&self, last_word: u64) -> Option<(Option<i64>, &Attribute)> {
        if let Some(attribute) = &self.unidentified {
            return Some((None, attribute));
        }
        let key = self.key(last_word)?;
        Some((Some(key), self.attributes.get(&key)?))
    }

    /// The keys that gatord described to perf and got no event for, in order.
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
