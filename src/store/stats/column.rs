//! Adding a whole column of a table to a running series, in loops that the compiler can vectorise.
//!
//! Each function declines anything unusual, and leaves it to the path that takes a sample at a time.

use super::Stats;
use crate::model::Timestamp;
use crate::store::history::{History, Point};

struct Totals {
    sum: u64,
    min: u32,
    max: u32,
}

impl Totals {
    #[inline(always)]
    fn of(values: &[u32]) -> Self {
        let mut totals = Self {
            sum: 0,
            min: u32::MAX,
            max: 0,
        };
        for &value in values {
            totals.sum += u64::from(value);
            totals.min = totals.min.min(value);
            totals.max = totals.max.max(value);
        }
        totals
    }
}

/// The lowest and the highest rate, to seven figures. There must be one.
#[inline(always)]
fn rate_extremes(values: &[u32], frequencies: &[f32]) -> (f64, f64) {
    let mut low = i32::MAX;
    let mut high = 0;
    for (&value, frequency) in values.iter().zip(frequencies) {
        // Floats that are not negative sort as their bits do, and only integers' extremes are vectorised.
        let bits = (value as f32 * frequency).to_bits() as i32;
        low = low.min(bits);
        high = high.max(bits);
    }
    (
        f32::from_bits(low as u32).into(),
        f32::from_bits(high as u32).into(),
    )
}

impl Stats {
    /// False if it has taken nothing.
    #[inline]
    pub(in crate::store) fn add_column(&mut self, times: &[Timestamp], values: &[u32]) -> bool {
        let ([.., time], [.., value], false) = (times, values, self.restarted) else {
            return false;
        };
        self.add_totals(&Totals::of(values), values.len(), (*time, (*value).into()));
        true
    }

    /// The same, and charts the column as one stretch. Its times must go up.
    #[inline]
    pub(in crate::store) fn add_and_skim_column(
        &mut self,
        times: &[Timestamp],
        values: &[u32],
        frequencies: &[f32],
        history: &mut History,
        depth: usize,
    ) -> bool {
        let ([first_time, ..], [first, later @ ..], [.., time_before, time], [.., last]) =
            (times, values, times, values)
        else {
            return false;
        };
        if self.restarted
            || self.observed.is_some()
            || self.carried != 0
            || first_time.0 <= history.newest()
        {
            return false;
        }

        let totals = Totals::of(values);
        self.add_totals(&totals, values.len(), (*time, (*last).into()));
        let mut extremes = (totals.min.into(), totals.max.into());
        self.shown = (*last).into();
        if history.is_rate() {
            let rate = |value: u32, nanos: i64| f64::from(value) * 1e9 / nanos as f64;
            let first = rate(*first, first_time.since(Timestamp(history.newest())));
            let (low, high) = rate_extremes(later, frequencies);
            extremes = (low.min(first), high.max(first));
            self.shown = rate(*last, time.since(*time_before));
        }

        let last = Point {
            time: time.0,
            value: self.shown,
        };
        history.skim(last, extremes, (totals.sum as f64, values.len()), depth);
        true
    }

    #[inline(always)]
    fn add_totals(&mut self, totals: &Totals, count: usize, last: (Timestamp, i64)) {
        self.count += count as u64;
        self.sum += i128::from(totals.sum);
        self.min = self.min.min(totals.min.into());
        self.max = self.max.max(totals.max.into());
        self.last = last;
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
            let values: Vec<_> = samples.iter().map(|sample| sample.raw as u32).collect();
            let frequencies: Vec<_> = rows[2..].iter().map(|(spacing, _)| 1e9 / *spacing as f32).collect();
            prop_assert!(stats.add_and_skim_column(&times, &values, &frequencies, &mut history, 64));

            prop_assert_eq!(stats, expected);
            let window = Window { start: Timestamp(0), end: now };
            let [ours, theirs] = [history, expected_history].map(|history| history.plot(window, 1).columns[0].unwrap());
            for (ours, theirs) in [(ours.min, theirs.min), (ours.max, theirs.max), (ours.mean, theirs.mean)] {
                prop_assert!((ours - theirs).abs() <= 1e-6 * theirs, "{ours} {theirs}");
            }
        }
    }
}
