//! The distribution of one thing's durations, in memory that does not grow with their number.

use hdrhistogram::Histogram;

/// Up to this many durations are kept as they are, so small captures have exact quantiles.
const EXACT: usize = 256;
/// Beyond that, quantiles are right to this many significant figures.
const FIGURES: u8 = 2;

#[derive(Clone, Debug, Default)]
pub(super) struct Timings {
    runs: u64,
    total: u64,
    worst: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram<u32>>,
}

/// All in nanoseconds, but for `runs`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Timing {
    pub runs: u64,
    pub total_ns: u64,
    pub mean_ns: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub worst_ns: u64,
}

impl Timings {
    #[inline]
    pub fn add(&mut self, nanos: u64) {
        self.runs += 1;
        self.total = self.total.saturating_add(nanos);
        self.worst = self.worst.max(nanos);
        match &mut self.histogram {
            Some(histogram) => record(histogram, nanos),
            None if self.exact.len() < EXACT => self.exact.push(nanos),
            None => {
                let mut histogram = Histogram::new(FIGURES).expect("hdrhistogram allows up to five figures");
                std::mem::take(&mut self.exact)
                    .into_iter()
                    .chain([nanos])
                    .for_each(|nanos| record(&mut histogram, nanos));
                self.histogram = Some(histogram);
            }
        }
    }

    pub fn weight(&self) -> usize {
        size_of_val(self.exact.as_slice())
            + self.histogram.as_ref().map_or(0, |all| 4 * all.distinct_values())
    }

    pub fn summary(&self) -> Timing {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        let quantile = |share: f64| match &self.histogram {
            Some(all) => all.median_equivalent(all.value_at_quantile(share)).min(self.worst),
            None => sorted
                .get(((share * sorted.len() as f64).ceil() as usize).wrapping_sub(1))
                .copied()
                .unwrap_or(0),
        };
        Timing {
            runs: self.runs,
            total_ns: self.total,
            mean_ns: self.total.checked_div(self.runs).unwrap_or(0),
            median_ns: quantile(0.5),
            p99_ns: quantile(0.99),
            worst_ns: self.worst,
        }
    }
}

#[inline]
fn record(histogram: &mut Histogram<u32>, nanos: u64) {
    /// About three days. It bounds how far the histogram grows.
    const LONGEST: u64 = 1 << 48;
    histogram.record(nanos.min(LONGEST)).expect("the histogram resizes itself up to 2^62");
}
