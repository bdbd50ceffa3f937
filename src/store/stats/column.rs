//! Adding a whole column of a table to a running series, eight columns at a time.
//!
//! Each function declines anything unusual, and leaves it to the path that takes a sample at a time.

use multiversion::multiversion;

use super::Stats;
use crate::model::{LANES, Lanes, Timestamp};
use crate::store::history::{History, Point};

/// For each row of a table, one over the seconds since the row before. The first is NaN.
#[derive(Debug, Default)]
pub(in crate::store) struct Frequencies {
    rows: Vec<f32>,
    /// The time between the last two rows. Absent unless all but the first have a frequency.
    last_ns: Option<f64>,
}

impl Frequencies {
    /// Rates are worked out only if `are_wanted` and the times all go up, by under 2 s.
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

#[multiversion(targets("x86_64+avx2"))]
fn fill_frequencies(times: &[Timestamp], frequencies: &mut [f32]) -> bool {
    let mut high_bits = 0;
    for ((earlier, later), frequency) in times.iter().zip(&times[1..]).zip(frequencies) {
        let nanos = later.0.wrapping_sub(earlier.0);
        high_bits |= nanos | nanos.wrapping_sub(1);
        *frequency = 1e9 / nanos as i32 as f32;
    }
    high_bits >> 31 == 0
}

/// A strip of a table, added up.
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
    /// The extremes of the rates of all rows but the first, to seven figures.
    low: [f32; LANES],
    high: [f32; LANES],
}

impl<'a> Strip<'a> {
    #[inline(always)]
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
}

/// Without AVX2, x86-64 has no instructions for the extremes of unsigned numbers.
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
            // These pass over NaN as `f32::min` does, and are much cheaper.
            let rate = row[lane] as f32 * frequency;
            low[lane] = if rate < low[lane] { rate } else { low[lane] };
            high[lane] = if rate > high[lane] { rate } else { high[lane] };
        }
    }
    Totals {
        sum,
        min,
        max,
        low,
        high,
    }
}

impl Stats {
    /// False if it has taken nothing.
    #[inline(always)]
    pub(in crate::store) fn add_column(&mut self, strip: &Strip<'_>, lane: usize) -> bool {
        let ([.., time], [.., last], false) = (strip.times, strip.rows, self.restarted) else {
            return false;
        };
        let Totals { sum, min, max, .. } = &strip.totals;
        self.count += strip.rows.len() as u64;
        self.sum += i128::from(sum[lane]);
        self.min = self.min.min(min[lane].into());
        self.max = self.max.max(max[lane].into());
        self.last = (*time, last[lane].into());
        true
    }

    /// The same, and charts the column as one stretch.
    #[inline(always)]
    pub(in crate::store) fn add_and_skim_column(
        &mut self,
        strip: &Strip<'_>,
        lane: usize,
        history: &mut History,
        depth: usize,
    ) -> bool {
        let ([first_time, ..], [first, ..], Some(last_ns)) =
            (strip.times, strip.rows, strip.last_ns)
        else {
            return false;
        };
        let lead = first_time.since(Timestamp(history.newest()));
        if self.observed.is_some()
            || self.carried != 0
            || lead <= 0
            || !self.add_column(strip, lane)
        {
            return false;
        }

        let Totals {
            sum,
            min,
            max,
            low,
            high,
        } = &strip.totals;
        let (Timestamp(time), last) = self.last;
        let mut extremes = (min[lane].into(), max[lane].into());
        self.shown = last as f64;
        if history.is_rate() {
            let first = f64::from(first[lane]) * 1e9 / lead as f64;
            extremes = (first.min(low[lane].into()), first.max(high[lane].into()));
            self.shown = last as f64 * 1e9 / last_ns;
        }

        let last = Point {
            time,
            value: self.shown,
        };
        history.skim(
            last,
            extremes,
            (sum[lane] as i64 as f64, strip.rows.len()),
            depth,
        );
        true
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::{Class, CounterInfo, Sample, SeriesId};
    use crate::store::Window;
    use crate::store::columns::Values;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_column_gives_what_its_samples_would(rows in prop::collection::vec((1..5_000_000_i64, any::<u32>()), 3..60), is_delta: bool) {
            let class = if is_delta { Class::Delta } else { Class::Absolute };
            let mut now = Timestamp(0);
            let mut samples = Vec::new();
            for &(spacing, raw) in &rows {
                now = now.plus(spacing);
                samples.push(Sample { series: SeriesId(0), time: now, raw: raw.into() });
            }
            let (opening, samples) = samples.split_at(1);
            let mut stats = Stats::default();
            let mut history = History::of(&CounterInfo { class, ..CounterInfo::named("", String::new()) });
            stats.plot(Values::of(opening), &mut history, 64, &mut Vec::new());
            stats.add(Values::of(opening));

            let (mut expected, mut expected_history) = (stats, history.clone());
            expected.add_and_skim(Values::of(samples), &mut expected_history, 64);
            let times: Vec<_> = samples.iter().map(|sample| sample.time).collect();
            let lanes: Vec<_> = samples.iter().map(|sample| [1, 2, sample.raw as u32, 0, 5, 6, 7, u32::MAX]).collect();
            let mut frequencies = Frequencies::default();
            frequencies.update(&times, true);
            prop_assert!(stats.add_and_skim_column(&Strip::new(&times, &lanes, &frequencies), 2, &mut history, 64));

            prop_assert_eq!(stats, expected);
            let window = Window { start: Timestamp(0), end: now };
            let [ours, theirs] = [history, expected_history].map(|history| history.plot(window, 1).columns[0].unwrap());
            for (ours, theirs) in [(ours.min, theirs.min), (ours.max, theirs.max), (ours.mean, theirs.mean)] {
                prop_assert!((ours - theirs).abs() <= 1e-6 * theirs, "{ours} {theirs}");
            }
        }
    }
}
