//! Fast path: adding up a strip of a [`SampleTable`](crate::model::SampleTable), eight series at a time, with SIMD.
//!
//! Without it, `report` takes 2.4 times as long on 5 counters and 3.6 times on 600. It handles only running series
//! whose charts, if any, keep summaries. [`Stats::add_values`] takes the rest, and must give the same results.

use multiversion::multiversion;

use super::Stats;
use crate::model::{LANES, Lanes, Timestamp};
use crate::store::history::{History, Point};

/// What turns a table's deltas into rates: for each row, one over the seconds since the row before.
#[derive(Debug, Default)]
pub(in crate::store) struct Frequencies {
    /// The first row has no row before it, so its frequency is NaN.
    rows: Vec<f32>,
    /// The time between the last two rows. Absent if `rows` was not worked out.
    last_ns: Option<f64>,
}

impl Frequencies {
    /// Works out the frequencies if they `are_wanted`, and if each row is later than the last by at most 2 s.
    pub(in crate::store) fn update(&mut self, times: &[Timestamp], are_wanted: bool) {
        self.rows.resize(times.len(), f32::NAN);
        self.last_ns = match times {
            [.., before, last] if are_wanted && fill_frequencies(times, &mut self.rows[1..]) => {
                Some(last.since(*before) as f64)
            }
            _ => None,
        };
    }
}

/// False unless every interval is positive and fits in an `i32`, which SIMD can convert to a float.
#[multiversion(targets("x86_64+avx2"))]
fn fill_frequencies(times: &[Timestamp], frequencies: &mut [f32]) -> bool {
    // The check is gathered in bits, because a branch would stop the loop from being vectorised.
    let mut bits = 0;
    for ((earlier, later), frequency) in times.iter().zip(&times[1..]).zip(frequencies) {
        let nanos = later.0.wrapping_sub(earlier.0);
        bits |= nanos | nanos.wrapping_sub(1);
        *frequency = 1e9 / nanos as i32 as f32;
    }
    bits >> 31 == 0
}

/// Eight columns of a table, and their totals.
pub(in crate::store) struct Strip<'a> {
    times: &'a [Timestamp],
    rows: &'a [Lanes],
    last_ns: Option<f64>,
    totals: Totals,
}

struct Totals {
    sum: [u64; LANES],
    min: Lanes,
    max: Lanes,
    /// The extremes of the rates of all rows but the first. Seven significant figures are enough for a chart.
    lowest_rate: [f32; LANES],
    highest_rate: [f32; LANES],
}

impl<'a> Strip<'a> {
    /// There must be at least one row.
    pub(in crate::store) fn new(
        times: &'a [Timestamp],
        rows: &'a [Lanes],
        frequencies: &Frequencies,
    ) -> Self {
        Self {
            times,
            rows,
            last_ns: frequencies.last_ns,
            totals: add_up(rows, &frequencies.rows),
        }
    }

    /// One column's times and raw values.
    pub(in crate::store) fn values(
        &self,
        lane: usize,
    ) -> impl Iterator<Item = (Timestamp, i64)> + Clone {
        let raws = self.rows.iter().map(move |row| row[lane].into());
        self.times.iter().copied().zip(raws)
    }
}

/// AVX2 is chosen at run time, as baseline x86-64 lacks unsigned minimum and maximum instructions.
/// Without AVX2 here and in reading the captures, `report` takes 35 to 70% longer.
#[multiversion(targets("x86_64+avx2"))]
fn add_up(rows: &[Lanes], frequencies: &[f32]) -> Totals {
    let mut sum = [0; LANES];
    let mut min = [u32::MAX; LANES];
    let mut max = [0; LANES];
    let mut low = [f32::INFINITY; LANES];
    let mut high = [0.0; LANES];
    for (row, frequency) in rows.iter().zip(frequencies) {
        for lane in 0..LANES {
            sum[lane] += u64::from(row[lane]);
            min[lane] = min[lane].min(row[lane]);
            max[lane] = max[lane].max(row[lane]);
            // These comparisons skip the first row's NaN as `f32::min` would, and are much cheaper.
            let rate = row[lane] as f32 * frequency;
            low[lane] = if rate < low[lane] { rate } else { low[lane] };
            high[lane] = if rate > high[lane] { rate } else { high[lane] };
        }
    }
    Totals {
        sum,
        min,
        max,
        lowest_rate: low,
        highest_rate: high,
    }
}

impl Stats {
    /// Adds one column of a strip to the totals, and to the chart as one summary.
    /// Returns false, having changed nothing, if the values must be added one at a time.
    #[inline]
    pub(in crate::store) fn add_lane(
        &mut self,
        strip: &Strip<'_>,
        lane: usize,
        history: Option<&mut History>,
        depth: usize,
    ) -> bool {
        if self.restarted {
            return false;
        }
        let Strip { totals, rows, .. } = strip;
        let count = rows.len();
        let time = strip.times[count - 1];
        let last = rows[count - 1][lane];

        if let Some(history) = history {
            let Some(last_ns) = strip.last_ns else {
                return false;
            };
            let first_ns = strip.times[0].since(Timestamp(history.newest()));
            if self.observed.is_some() || self.carried != 0 || first_ns <= 0 {
                return false;
            }

            let mut extremes = (totals.min[lane].into(), totals.max[lane].into());
            self.shown = last.into();
            if history.is_rate() {
                let first_rate = f64::from(rows[0][lane]) * 1e9 / first_ns as f64;
                extremes = (
                    first_rate.min(totals.lowest_rate[lane].into()),
                    first_rate.max(totals.highest_rate[lane].into()),
                );
                self.shown = f64::from(last) * 1e9 / last_ns;
            }
            let newest = Point {
                time: time.0,
                value: self.shown,
            };
            let sum = totals.sum[lane] as i64 as f64;
            history.push_summary(newest, extremes, (sum, count), depth);
        }

        self.count += count as u64;
        self.sum += i128::from(totals.sum[lane]);
        self.min = self.min.min(totals.min[lane].into());
        self.max = self.max.max(totals.max[lane].into());
        self.last = (time, last.into());
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::{Class, CounterInfo};
    use crate::store::{Depths, Window};

    #[test]
    fn rates_need_intervals_that_are_positive_and_fit_in_32_bits() {
        let has_rates = |interval: i64| {
            let mut frequencies = Frequencies::default();
            frequencies.update(&[0, 1, 1 + interval].map(Timestamp), true);
            frequencies.last_ns.is_some()
        };
        assert_eq!(
            [1, i32::MAX.into(), 0, -1, 1 << 31].map(has_rates),
            [true, true, false, false, false]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_lane_gives_what_its_values_would(rows in prop::collection::vec((1..5_000_000_i64, any::<u32>()), 2..99), is_delta: bool) {
            let class = if is_delta { Class::Delta } else { Class::Absolute };
            let depths = Depths { points: 64, is_flooded: true, ..Depths::default() };
            let mut stats = Stats::default();
            let mut history = History::of(&CounterInfo { class, ..CounterInfo::named("", String::new()) });
            let mut now = Timestamp(0);
            stats.add_values([(now, 7)].into_iter(), Some(&mut history), depths, &mut Vec::new());

            let mut times = Vec::new();
            let mut lanes = Vec::new();
            for (interval, raw) in rows {
                now = now.plus(interval);
                times.push(now);
                lanes.push([1, 2, raw, 0, 5, 6, 7, u32::MAX]);
            }
            let mut frequencies = Frequencies::default();
            frequencies.update(&times, true);
            let strip = Strip::new(&times, &lanes, &frequencies);

            let (mut expected, mut expected_history) = (stats, history.clone());
            expected.add_values(strip.values(2), Some(&mut expected_history), depths, &mut Vec::new());
            prop_assert!(stats.add_lane(&strip, 2, Some(&mut history), depths.points));

            prop_assert_eq!(stats, expected);
            let window = Window { start: Timestamp(0), end: now };
            let [ours, theirs] = [history, expected_history].map(|history| history.plot(window, 1).columns[0].unwrap());
            for (ours, theirs) in [(ours.min, theirs.min), (ours.max, theirs.max), (ours.mean, theirs.mean)] {
                prop_assert!((ours - theirs).abs() <= 1e-6 * theirs, "{ours} {theirs}");
            }
        }
    }
}
