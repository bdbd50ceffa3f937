//! The distribution of one thing's durations, in memory that does not grow with their number.

use hdrhistogram::Histogram;

/// Up to this many durations are kept as they are, so small captures have exact quantiles.
const EXACT: usize = 256;
/// Beyond that, quantiles are right to this many significant figures.
const FIGURES: u8 = 2;

#[derive(Clone, Debug, Default)]
pub(crate) struct Timings {
    runs: u64,
    first: u64,
    min: u64,
    total: u64,
    worst: u64,
    exact: Vec<u64>,
    histogram: Option<Histogram<u32>>,
}

/// A summary of durations. All are 0 if there are no runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Timing {
    /// How many durations there were.
    pub runs: u64,
    /// The sum of the durations.
    pub total_ns: u64,
    /// The duration that came first.
    pub first_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The mean, rounded down.
    pub mean_ns: u64,
    /// The median: halfway between the middle two, if the count is even.
    pub median_ns: u64,
    /// The 99th percentile, by nearest rank.
    pub p99_ns: u64,
    /// The longest.
    pub worst_ns: u64,
}

impl Timings {
    #[inline]
    pub(crate) fn add(&mut self, nanos: u64) {
        if self.runs == 0 {
            self.first = nanos;
            self.min = nanos;
        }
        self.min = self.min.min(nanos);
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

    /// Takes in the durations of `other`, as if they had come after these.
    pub(crate) fn merge(&mut self, other: &Self) {
        let Some(theirs) = &other.histogram else {
            for nanos in &other.exact {
                self.add(*nanos);
            }
            return;
        };
        let mut histogram = theirs.clone();
        for nanos in std::mem::take(&mut self.exact) {
            record(&mut histogram, nanos);
        }
        if let Some(ours) = &self.histogram {
            histogram.add(ours).expect("the histogram resizes itself");
        }
        self.histogram = Some(histogram);

        if self.runs == 0 {
            self.first = other.first;
            self.min = other.min;
        }
        self.runs += other.runs;
        self.total = self.total.saturating_add(other.total);
        self.min = self.min.min(other.min);
        self.worst = self.worst.max(other.worst);
    }

    pub(crate) fn runs(&self) -> u64 {
        self.runs
    }

    /// The durations at these ranks, where 1 is the shortest. Without any runs they are 0.
    pub(crate) fn ranked<const N: usize>(&self, ranks: [u64; N]) -> [u64; N] {
        let mut sorted = self.exact.clone();
        sorted.sort_unstable();
        ranks.map(|rank| match &self.histogram {
            Some(all) => {
                let share = (rank as f64 - 0.5) / self.runs as f64;
                all.median_equivalent(all.value_at_quantile(share))
                    .clamp(self.min, self.worst)
            }
            None => sorted
                .get((rank as usize).wrapping_sub(1))
                .copied()
                .unwrap_or(0),
        })
    }

    pub(crate) fn summary(&self) -> Timing {
        let runs = self.runs;
        let [lower, upper, p99] = self.ranked([runs.div_ceil(2), runs / 2 + 1, runs - runs / 100]);
        Timing {
            median_ns: lower.midpoint(upper),
            p99_ns: p99,
            ..self.totals()
        }
    }

    /// The summary without its quantiles, which are the slow part to compute.
    pub(crate) fn totals(&self) -> Timing {
        Timing {
            runs: self.runs,
            total_ns: self.total,
            first_ns: self.first,
            min_ns: self.min,
            mean_ns: self.total.checked_div(self.runs).unwrap_or(0),
            worst_ns: self.worst,
            ..Timing::default()
        }
    }

    /// Each duration with its count. Past `EXACT` runs, the durations are rounded to the histogram's buckets.
    pub(crate) fn counts(&self) -> Vec<(u64, u64)> {
        let Some(all) = &self.histogram else {
            return self.exact.iter().map(|nanos| (*nanos, 1)).collect();
        };
        all.iter_recorded()
            .map(|step| {
                (
                    all.median_equivalent(step.value_iterated_to()),
                    step.count_at_value().into(),
                )
            })
            .collect()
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
    fn merging_gives_what_adding_would() {
        for (ours, theirs) in [(0, 300), (10, 20), (10, 300), (300, 10), (300, 400)] {
            let durations = |count: u64, from: u64| (0..count).map(move |nth| from + 37 * nth);
            let [mut merged, mut other] = [Timings::default(), Timings::default()];
            for nanos in durations(ours, 5000) {
                merged.add(nanos);
            }
            for nanos in durations(theirs, 900) {
                other.add(nanos);
            }
            merged.merge(&other);
            assert_eq!(
                merged.summary(),
                summary(durations(ours, 5000).chain(durations(theirs, 900)))
            );
        }
    }

    #[test]
    fn the_99th_percentile_is_the_nearest_rank() {
        assert_eq!(
            [1, 99, 100, 101, 200].map(|runs| summary(1..=runs).p99_ns),
            [1, 99, 99, 100, 198]
        );
    }
}
