//! Pairs the networks and layers of two captures by name and order. Guids are not used, as they can differ between runs.

use std::collections::VecDeque;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};

/// The search for the best match is quadratic, so it takes only this many unpaired networks from each side.
const MAX_SEARCHED: usize = 64;

/// An item that is in both captures, or in only one.
pub(super) enum Pair<'a, T> {
    Both(&'a T, &'a T),
    Removed(&'a T),
    Added(&'a T),
}

/// Pairs the n-th item of each key with the n-th of that key on the other side.
pub(super) fn by_key<'a, T, K: Hash + Eq>(
    before: &'a [T],
    after: &'a [T],
    key: impl Fn(&'a T) -> K,
) -> Vec<Pair<'a, T>> {
    let mut waiting: FxHashMap<K, VecDeque<usize>> = FxHashMap::default();
    for (place, item) in before.iter().enumerate() {
        waiting.entry(key(item)).or_default().push_back(place);
    }

    let mut unpaired: Vec<_> = before.iter().map(Some).collect();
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

/// Pairs networks that have the same `keys`, which are their layers' names, and then those that share the most keys.
/// If each side has only one network, those two are always a pair.
pub(super) fn by_likeness<'a, T>(
    before: &'a [T],
    after: &'a [T],
    keys: fn(&T) -> Vec<&str>,
) -> Vec<Pair<'a, T>> {
    if let ([old], [new]) = (before, after) {
        return vec![Pair::Both(old, new)];
    }
    let mut pairs = Vec::new();
    let mut removed = Vec::new();
    let mut added = Vec::new();
    for pair in by_key(before, after, keys) {
        match pair {
            Pair::Removed(network) => removed.push(Some(network)),
            Pair::Added(network) => added.push(Some(network)),
            both => pairs.push(both),
        }
    }

    let mut matches = Vec::new();
    for (old_place, old) in removed.iter().flatten().enumerate().take(MAX_SEARCHED) {
        let old = keys(old);
        let old_keys = FxHashSet::from_iter(&old);
        for (new_place, new) in added.iter().flatten().enumerate().take(MAX_SEARCHED) {
            let new = keys(new);
            let shared = new.iter().filter(|key| old_keys.contains(key)).count();
            if shared > 0 {
                let likeness = shared as f64 / old.len().max(new.len()) as f64;
                matches.push((likeness, old_place, new_place));
            }
        }
    }
    matches.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, old_place, new_place) in matches {
        if let (Some(old), Some(new)) = (removed[old_place], added[new_place]) {
            pairs.push(Pair::Both(old, new));
            removed[old_place] = None;
            added[new_place] = None;
        }
    }

    pairs.extend(added.into_iter().flatten().map(Pair::Added));
    pairs.extend(removed.into_iter().flatten().map(Pair::Removed));
    pairs
}
