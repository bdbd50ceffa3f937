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
    pub(crate) fn add(&mut self, nanos: u64) {
        self.runs += 1;
        self.total = self.total.saturating_add(nanos);
        self.worst = self.worst.max(nanos);
        match &mut self.histogram {
            Some(histogram) => record(histogram, nanos),
            None if self.exact.len() < EXACT => self.exact.push(nanos),
            None => {
                let mut histogram =
                    Histogram::new(FIGURES).expect("hdrhistogram allows up to five figures");
                for earlier in std::mem::take(&mut self.exact) {
                    record(&mut histogram, earlier);
                }
                record(&mut histogram, nanos);
                self.histogram = Some(histogram);
            }
        }
    }

    pub(crate) fn weight(&self) -> usize {
        size_of_val(self.exact.as_slice())
            + self
                .histogram
                .as_ref()
                .map_or(0, |all| 4 * all.distinct_values())
    }

    pub(crate) fn summary(&self) -> Timing {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        // From 1, shortest first.
        let ranked = |rank: u64| match &self.histogram {
            Some(all) => {
                let share = (rank as f64 - 0.5) / self.runs as f64;
                all.median_equivalent(all.value_at_quantile(share))
                    .min(self.worst)
            }
            None => sorted
                .get((rank as usize).wrapping_sub(1))
                .copied()
                .unwrap_or(0),
        };

        Timing {
            runs: self.runs,
            total_ns: self.total,
            mean_ns: self.total.checked_div(self.runs).unwrap_or(0),
            median_ns: ranked(self.runs.div_ceil(2)).midpoint(ranked(self.runs / 2 + 1)),
            p99_ns: ranked(self.runs - self.runs / 100),
            worst_ns: self.worst,
        }
    }
}

#[inline]
fn record(histogram: &mut Histogram<u32>, nanos: u64) {
    /// About three days. It bounds how far the histogram grows.
    const LONGEST: u64 = 1 << 48;
    histogram
        .record(nanos.min(LONGEST))
        .expect("the histogram resizes itself up to 2^62");
}

#[cfg(test)]
mod tests {
    use super::*;

    fn summary(durations: impl IntoIterator<Item = u64>) -> Timing {
        let mut timings = Timings::default();
        for nanos in durations {
            timings.add(nanos);
        }
        timings.summary()
    }

    #[test]
    fn the_median_of_an_even_count_is_between_the_middle_two() {
        let medians = [&[][..], &[7], &[30, 10], &[1, 50, 2], &[40, 10, 900, 20]]
            .map(|all| summary(all.to_vec()).median_ns);
        assert_eq!(medians, [0, 7, 20, 2, 30]);

        let beyond_exact = summary([1000, 3000].repeat(EXACT));
        assert!(
            beyond_exact.median_ns.abs_diff(2000) <= 20,
            "{beyond_exact:?}"
        );
    }

    #[test]
    fn the_99th_percentile_is_the_nearest_rank() {
        assert_eq!(
            [1, 99, 100, 101, 200].map(|runs| summary(1..=runs).p99_ns),
            [1, 99, 99, 100, 198]
        );
    }
}
