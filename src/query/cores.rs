//! Per-core counters, added up across cores.

use crate::model::{Class, Counter};
use crate::store::Target;

/// A per-core delta, added up.
pub(crate) struct AcrossCores<'a> {
    /// The counter of the first core, whose id and name stand for all of them.
    pub(crate) counter: &'a Counter,
    pub(crate) cores: usize,
    pub(crate) samples: u64,
    pub(crate) sum: i128,
    pub(crate) rate: Option<f64>,
}

/// The deltas that were sampled on several cores, in order of id.
pub(crate) fn across_cores(target: &Target) -> Vec<AcrossCores<'_>> {
    let mut per_core = Vec::from_iter(target.series().filter(|(_, counter, stats)| {
        stats.count > 0 && counter.core.is_some() && counter.info.class == Class::Delta
    }));
    per_core.sort_by_key(|(_, counter, _)| (counter.id, &counter.info.name, counter.core));
    let counters =
        per_core.chunk_by(|(_, a, _), (_, b, _)| a.id == b.id && a.info.name == b.info.name);
    let sums = counters
        .filter(|cores| cores.len() > 1)
        .map(|cores| AcrossCores {
            counter: cores[0].1,
            cores: cores.len(),
            samples: cores.iter().map(|(.., stats)| stats.count).sum(),
            sum: cores.iter().map(|(.., stats)| stats.sum).sum(),
            rate: cores.iter().map(|(.., stats)| stats.mean_rate()).sum(),
        });
    sums.collect()
}
