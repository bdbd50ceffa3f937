//! Maps by guid for the timeline's most frequent lookups. Each has a small cache in front, which saves hashing.

use rustc_hash::FxHashMap;

use crate::wire::armnn::Word;
use crate::wire::armnn::timeline::Guid;

/// Events, executions or inferences that are under way. One nearly always ends before the next begins,
/// so the newest is kept outside the hash map.
pub(super) struct Pending<T> {
    newest: Option<(Guid, T)>,
    older: FxHashMap<Guid, T>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self {
            newest: None,
            older: FxHashMap::default(),
        }
    }
}

impl<T> Pending<T> {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.older.len() + usize::from(self.newest.is_some())
    }

    /// If the guid is in use, the new value hides the old one, which may reappear once the new one is removed.
    #[inline(always)]
    pub(super) fn insert(&mut self, guid: Guid, value: T) -> &mut T {
        if self.newest.is_some() {
            self.set_newest_aside();
        }
        &mut self.newest.insert((guid, value)).1
    }

    #[inline(never)]
    fn set_newest_aside(&mut self) {
        self.older.extend(self.newest.take());
    }

    #[inline(always)]
    pub(super) fn get_mut(&mut self, guid: Guid) -> Option<&mut T> {
        match &mut self.newest {
            Some((newest, value)) if *newest == guid => Some(value),
            _ if self.older.is_empty() => None,
            _ => self.older.get_mut(&guid),
        }
    }

    #[inline(always)]
    pub(super) fn remove(&mut self, guid: Guid) -> Option<T> {
        match self.newest.take_if(|(newest, _)| *newest == guid) {
            Some((_, value)) => Some(value),
            None if self.older.is_empty() => None,
            None => self.older.remove(&guid),
        }
    }

    pub(super) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        let newest = self.newest.as_mut().map(|(_, value)| value);
        self.older.values_mut().chain(newest)
    }

    pub(super) fn into_values(self) -> impl Iterator<Item = T> {
        let newest = self.newest.map(|(_, value)| value);
        self.older.into_values().chain(newest)
    }
}

/// The labels that are the protocol's own words. Every link looks one up, and there are only a dozen.
pub(super) struct Words {
    all: FxHashMap<Guid, Word>,
    /// A direct-mapped cache, indexed by a guid's low byte. An empty slot means that no word has that byte.
    last: Box<[Option<(Guid, Word)>; 256]>,
}

impl Default for Words {
    fn default() -> Self {
        Self {
            all: FxHashMap::default(),
            last: Box::new([None; _]),
        }
    }
}

impl Words {
    pub(super) fn len(&self) -> usize {
        self.all.len()
    }

    pub(super) fn insert(&mut self, guid: Guid, word: Word) {
        self.all.insert(guid, word);
        self.last[usize::from(guid.0 as u8)] = Some((guid, word));
    }

    #[inline(always)]
    pub(super) fn get(&self, guid: Guid) -> Option<Word> {
        match self.last[usize::from(guid.0 as u8)]? {
            (last, word) if last == guid => Some(word),
            _ => self.all.get(&guid).copied(),
        }
    }
}
