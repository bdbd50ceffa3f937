//! Pairs the networks of two captures. Guids are not used, as they can differ between runs.

use rustc_hash::FxHashMap;

use super::align::likeness;
use super::network::{Layer, Network};
use super::pairing::{Pair, by_key};

/// The search for the best match is quadratic, so it takes only this many unpaired networks from each side.
const MAX_SEARCHED: usize = 64;
/// Networks of a lower [`likeness`] are different models. Different models of MLPerf Tiny reach 0.6.
pub(super) const SAME_MODEL: f64 = 0.65;

/// Pairs networks that have the same layer names, in order of size, and then those that are most alike.
/// If each side has only one network, those two are always a pair.
pub(super) fn networks<'a>(before: &'a [Network], after: &'a [Network]) -> Vec<Pair<'a, Network>> {
    if let ([old], [new]) = (before, after) {
        return vec![Pair::Both(old, new)];
    }
    let [before, after] = [before, after].map(with_namesakes);
    let mut pairs = Vec::new();
    let mut removed = Vec::new();
    let mut added = Vec::new();
    // With a namesake gone, the order of sizes no longer says which is which.
    for pair in by_key(&before, &after, |(_, names, count)| (names, count)) {
        match pair {
            Pair::Both(old, new) => pairs.push(Pair::Both(old.0, new.0)),
            Pair::Removed(old) => removed.push(Some(old.0)),
            Pair::Added(new) => added.push(Some(new.0)),
        }
    }

    let mut matches = Vec::new();
    for (old_place, old) in removed.iter().flatten().enumerate().take(MAX_SEARCHED) {
        for (new_place, new) in added.iter().flatten().enumerate().take(MAX_SEARCHED) {
            let likeness = likeness(old, new);
            if likeness >= SAME_MODEL {
                let distance = (new.size_ns().max(1.0) / old.size_ns().max(1.0)).ln().abs();
                matches.push((likeness, distance, old_place, new_place));
            }
        }
    }
    matches.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.total_cmp(&b.1)));
    for (.., old_place, new_place) in matches {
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

/// Each network with its layers' names and the number of networks that have those, the smallest first.
fn with_namesakes(networks: &[Network]) -> Vec<(&Network, Vec<&str>, usize)> {
    let mut all = Vec::new();
    let mut counts = FxHashMap::<_, usize>::default();
    for network in networks {
        let names = Vec::from_iter(network.layers.iter().map(Layer::key));
        *counts.entry(names.clone()).or_default() += 1;
        all.push((network, names, 0));
    }
    for (_, names, count) in &mut all {
        *count = counts[names];
    }
    all.sort_by_cached_key(|(network, ..)| network.size_ns() as u64);
    all
}
