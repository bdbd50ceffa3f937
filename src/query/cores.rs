//! A counter's totals, for one core or added up across cores.

use crate::model::{Class, Counter};
use crate::store::{Stats, Target};

/// The totals of one series, or of a per-core delta across its cores.
pub(crate) struct CounterTotals<'a> {
    /// For several cores, the counter of the first, whose id and name stand for all of them.
    pub(crate) counter: &'a Counter,
    /// The name that reports show, which their writer fills in. The JSON has the counter's own name.
    pub(crate) label: String,
    /// `None` for several cores.
    pub(crate) stats: Option<&'a Stats>,
    pub(crate) cores: usize,
    pub(crate) samples: u64,
    pub(crate) sum: i128,
    pub(crate) rate: Option<f64>,
}

impl<'a> CounterTotals<'a> {
    pub(crate) fn of<T>(series: &[(T, &'a Counter, &'a Stats)]) -> Self {
        let all = || series.iter().map(|(.., stats)| stats);
        Self {
            counter: series[0].1,
            label: String::new(),
            stats: (series.len() == 1).then_some(series[0].2),
            cores: series.len(),
            samples: all().map(|stats| stats.count).sum(),
            sum: all().map(|stats| stats.sum).sum(),
            rate: all().map(|stats| stats.mean_rate()).sum(),
        }
    }
}

/// The deltas that were sampled on several cores, in order of id.
pub(crate) fn across_cores(target: &Target) -> Vec<CounterTotals<'_>> {
    let mut per_core = Vec::from_iter(target.series().filter(|(_, counter, stats)| {
        stats.count > 0 && counter.core.is_some() && counter.info.class == Class::Delta
    }));
    per_core.sort_by_key(|(_, counter, _)| (counter.id, &counter.info.name, counter.core));
    let counters =
        per_core.chunk_by(|(_, a, _), (_, b, _)| a.id == b.id && a.info.name == b.info.name);
    let several = counters.filter(|cores| cores.len() > 1);
    several.map(CounterTotals::of).collect()
}
