//! Adding many values to a running series at once, eight at a time.
//!
//! Each function declines anything unusual, and leaves it to the path that takes a sample at a time.

use multiversion::multiversion;

use super::Stats;
use crate::model::{LANES, Lanes, Timestamp};
use crate::store::columns::Values;
use crate::store::history::{History, Point};

/// Some of a series' values, added up.
#[derive(Clone, Copy)]
pub(in crate::store) struct Subtotal {
    count: usize,
    first: (Timestamp, u32),
    last: (Timestamp, u32),
    /// The time between the last two. Absent unless all but the first have a rate.
    last_ns: Option<f64>,
    sum: u64,
    min: u32,
    max: u32,
    /// The extremes of the rates of all but the first, to seven figures.
    low: f32,
    high: f32,
}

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
    let mut spacing_bits = 0;
    for ((earlier, later), frequency) in times.iter().zip(&times[1..]).zip(frequencies) {
        let nanos = later.0.wrapping_sub(earlier.0);
        spacing_bits |= spacing_bits_of(nanos);
        *frequency = frequency_of(nanos as i32);
    }
    are_usual(spacing_bits)
}

/// What [`are_usual`] needs to know of a time between two values. Those of many can be or-ed together.
#[inline(always)]
fn spacing_bits_of(nanos: i64) -> i64 {
    nanos | nanos.wrapping_sub(1)
}

/// Whether all those times are above 0 and under 2 s.
fn are_usual(spacing_bits: i64) -> bool {
    spacing_bits >> 31 == 0
}

#[inline(always)]
fn frequency_of(nanos: i32) -> f32 {
    1e9 / nanos as f32
}

/// A strip of a table, added up.
pub(in crate::store) struct Strip<'a> {
    times: &'a [Timestamp],
    rows: &'a [Lanes],
    last_ns: Option<f64>,
    totals: Totals,
}

/// What each lane of some rows comes to.
struct Totals {
    sum: [u64; LANES],
    min: Lanes,
    max: Lanes,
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
            totals: add_up_strip(rows, &frequencies.rows),
        }
    }

    /// Absent if it has no rows.
    #[inline(always)]
    pub(in crate::store) fn subtotal(&self, lane: usize) -> Option<Subtotal> {
        Some(Subtotal {
            count: self.rows.len(),
            first: (*self.times.first()?, self.rows.first()?[lane]),
            last: (*self.times.last()?, self.rows.last()?[lane]),
            last_ns: self.last_ns,
            sum: self.totals.sum[lane],
            min: self.totals.min[lane],
            max: self.totals.max[lane],
            low: self.totals.low[lane],
            high: self.totals.high[lane],
        })
    }
}

/// Scratch space for one series' values and the times between them, dealt out over the lanes.
#[derive(Debug, Default)]
pub(in crate::store) struct Dealt {
    raws: Vec<u32>,
    spacings: Vec<i32>,
}

impl Dealt {
    /// For a series whose values have times of their own. Absent unless there are many, and all have a rate.
    #[inline(never)]
    fn subtotal(&mut self, mut values: Values<'_>) -> Option<Subtotal> {
        let (first_time, first) = values.next()?;
        let first = u32::try_from(first).ok()?;
        let others = values.len();
        if others < 4 * LANES {
            return None;
        }

        let len = others.next_multiple_of(LANES);
        self.raws.resize(len.max(self.raws.len()), 0);
        self.spacings.resize(self.raws.len(), 0);
        let (raws, spacings) = (&mut self.raws[..len], &mut self.spacings[..len]);
        let newest = deal(values, first_time, raws, spacings)?;

        // The last value fills up the last row, which changes only the sum.
        let (last, last_ns) = (raws[others - 1], spacings[others - 1]);
        raws[others..].fill(last);
        spacings[others..].fill(last_ns);
        let totals = add_up_dealt(raws.as_chunks().0, spacings.as_chunks().0);
        let filling = (len - others) as u64 * u64::from(last);
        Some(Subtotal {
            count: 1 + others,
            first: (first_time, first),
            last: (newest, last),
            last_ns: Some(last_ns.into()),
            sum: u64::from(first) + totals.sum.iter().sum::<u64>() - filling,
            min: totals.min.into_iter().fold(first, u32::min),
            max: totals.max.into_iter().fold(first, u32::max),
            low: totals.low.into_iter().fold(f32::INFINITY, f32::min),
            high: totals.high.into_iter().fold(0.0, f32::max),
        })
    }
}

/// Returns the last time. A function of its own, so that all its state stays in registers.
#[inline(never)]
fn deal(
    values: Values<'_>,
    start: Timestamp,
    raws: &mut [u32],
    spacings: &mut [i32],
) -> Option<Timestamp> {
    let spacings = &mut spacings[..raws.len()];
    let mut newest = start;
    let (mut spacing_bits, mut raw_bits) = (0, 0);
    for (nth, (time, raw)) in values.enumerate() {
        let nanos = time.0.wrapping_sub(newest.0);
        spacing_bits |= spacing_bits_of(nanos);
        raw_bits |= raw;
        *raws.get_mut(nth)? = raw as u32;
        spacings[nth] = nanos as i32;
        newest = time;
    }
    (are_usual(spacing_bits) && raw_bits >> 32 == 0 && newest > start).then_some(newest)
}

/// Without AVX2, x86-64 has no instructions for the extremes of unsigned numbers.
#[multiversion(targets("x86_64+avx2"))]
fn add_up_strip(rows: &[Lanes], frequencies: &[f32]) -> Totals {
    add_up(rows, frequencies, |frequency, _| *frequency)
}

#[multiversion(targets("x86_64+avx2"))]
fn add_up_dealt(rows: &[Lanes], spacings: &[[i32; LANES]]) -> Totals {
    add_up(rows, spacings, |spacings, lane| {
        frequency_of(spacings[lane])
    })
}

/// `frequency` is given a row's item of `timings`, and a lane.
#[inline(always)]
fn add_up<T>(rows: &[Lanes], timings: &[T], frequency: impl Fn(&T, usize) -> f32) -> Totals {
    let mut sum = [0; LANES];
    let mut min = [u32::MAX; LANES];
    let mut max = [0; LANES];
    let mut low = [f32::INFINITY; LANES];
    let mut high = [0.0; LANES];
    for (row, timing) in rows.iter().zip(timings) {
        for lane in 0..LANES {
            sum[lane] += u64::from(row[lane]);
            min[lane] = min[lane].min(row[lane]);
            max[lane] = max[lane].max(row[lane]);
            // These pass over NaN as `f32::min` does, and are much cheaper.
            let rate = row[lane] as f32 * frequency(timing, lane);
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
    pub(in crate::store) fn add_subtotal(&mut self, subtotal: &Subtotal) -> bool {
        if self.restarted {
            return false;
        }
        self.count += subtotal.count as u64;
        self.sum += i128::from(subtotal.sum);
        self.min = self.min.min(subtotal.min.into());
        self.max = self.max.max(subtotal.max.into());
        self.last = (subtotal.last.0, subtotal.last.1.into());
        true
    }

    /// As [`add_and_skim_subtotal`](Self::add_and_skim_subtotal), for values with times of their own.
    #[inline(always)]
    pub(in crate::store) fn add_and_skim_dealt(
        &mut self,
        values: Values<'_>,
        dealt: &mut Dealt,
        history: &mut History,
        depth: usize,
    ) -> bool {
        if !self.skims_subtotals() {
            return false;
        }
        let Some(subtotal) = dealt.subtotal(values) else {
            return false;
        };
        self.add_and_skim_subtotal(&subtotal, history, depth)
    }

    #[inline(always)]
    fn skims_subtotals(&self) -> bool {
        self.observed.is_none() && self.carried == 0
    }

    /// As [`add_subtotal`](Self::add_subtotal), and charts it as one stretch.
    #[inline(always)]
    pub(in crate::store) fn add_and_skim_subtotal(
        &mut self,
        subtotal: &Subtotal,
        history: &mut History,
        depth: usize,
    ) -> bool {
        let Some(last_ns) = subtotal.last_ns else {
            return false;
        };
        let (first_time, first) = subtotal.first;
        let lead = first_time.since(Timestamp(history.newest()));
        if !self.skims_subtotals() || lead <= 0 || !self.add_subtotal(subtotal) {
            return false;
        }

        let (Timestamp(time), last) = self.last;
        let mut extremes = (subtotal.min.into(), subtotal.max.into());
        self.shown = last as f64;
        if history.is_rate() {
            let first = f64::from(first) * 1e9 / lead as f64;
            extremes = (
                first.min(subtotal.low.into()),
                first.max(subtotal.high.into()),
            );
            self.shown = last as f64 * 1e9 / last_ns;
        }

        let last = Point {
            time,
            value: self.shown,
        };
        history.skim(
            last,
            extremes,
            (subtotal.sum as i64 as f64, subtotal.count),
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

    #[test]
    fn values_without_a_rate_or_beyond_32_bits_are_not_dealt_out() {
        let is_dealt = |spacing: i64, raw| {
            let mut samples = Vec::from_iter((0..50).map(|nth| Sample {
                series: SeriesId(0),
                time: Timestamp(nth),
                raw: 1,
            }));
            samples[49].time = Timestamp(48 + spacing);
            samples[20].raw = raw;
            Dealt::default().subtotal(Values::of(&samples)).is_some()
        };
        assert!(is_dealt(1, 0) && is_dealt(i32::MAX.into(), u32::MAX.into()));
        for (spacing, raw) in [(0, 1), (-1, 1), (1 << 31, 1), (1, -1), (1, 1 << 32)] {
            assert!(!is_dealt(spacing, raw), "{spacing} {raw}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_column_gives_what_its_samples_would(rows in prop::collection::vec((1..5_000_000_i64, any::<u32>()), 3..99), is_delta: bool, is_dealt: bool) {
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
            let subtotal = match is_dealt && samples.len() > 4 * LANES {
                true => Dealt::default().subtotal(Values::of(samples)),
                false => Strip::new(&times, &lanes, &frequencies).subtotal(2),
            };
            prop_assert!(stats.add_and_skim_subtotal(&subtotal.unwrap(), &mut history, 64));

            prop_assert_eq!(stats, expected);
            let window = Window { start: Timestamp(0), end: now };
            let [ours, theirs] = [history, expected_history].map(|history| history.plot(window, 1).columns[0].unwrap());
            for (ours, theirs) in [(ours.min, theirs.min), (ours.max, theirs.max), (ours.mean, theirs.mean)] {
                prop_assert!((ours - theirs).abs() <= 1e-6 * theirs, "{ours} {theirs}");
            }
        }
    }
}
