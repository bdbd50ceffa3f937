//! Pairs the items of two lists by a key.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::FxHashMap;

/// An item that is in both captures, or in only one.
pub(super) enum Pair<'a, T> {
    Both(&'a T, &'a T),
    Removed(&'a T),
    Added(&'a T),
}

impl<'a, T> Pair<'a, T> {
    /// The earlier item and the later one.
    pub(super) fn sides(&self) -> [Option<&'a T>; 2] {
        match *self {
            Self::Both(old, new) => [Some(old), Some(new)],
            Self::Removed(old) => [Some(old), None],
            Self::Added(new) => [None, Some(new)],
        }
    }

    /// The later item, or else the earlier one.
    pub(super) fn latest(&self) -> &'a T {
        match *self {
            Self::Both(_, item) | Self::Removed(item) | Self::Added(item) => item,
        }
    }
}

/// Pairs the n-th item of each key with the n-th of that key on the other side.
pub(super) fn by_key<'a, T, K: Hash + Eq>(
    before: impl IntoIterator<Item = &'a T>,
    after: impl IntoIterator<Item = &'a T>,
    key: impl Fn(&'a T) -> K,
) -> Vec<Pair<'a, T>> {
    let mut waiting: FxHashMap<K, VecDeque<usize>> = FxHashMap::default();
    let mut unpaired = Vec::new();
    for item in before {
        waiting
            .entry(key(item))
            .or_default()
            .push_back(unpaired.len());
        unpaired.push(Some(item));
    }

    let mut pairs = Vec::new();
    for item in after {
        let place = waiting.get_mut(&key(item)).and_then(VecDeque::pop_front);
        pairs.push(match place.and_then(|place| unpaired[place].take()) {
            Some(old) => Pair::Both(old, item),
            None => Pair::Added(item),
        });
    }
    pairs.extend(unpaired.into_iter().flatten().map(Pair::Removed));
    pairs
}
