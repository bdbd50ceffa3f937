//! Smoothing the rate of rare events: those that happen about once a sample, or less often.
//!
//! Eight events a second, sampled every 10 ms, give samples whose rates are 0 and 100 a second. Neither is the real
//! rate, so the chart shows a moving average instead.

use super::{Column, Plot, Point, Window};
use crate::store::Stats;

/// A series is smoothed only if its median peak is at most this many events in a sample. The limit lies between 4 and
/// 5, so that jitter in the period does not switch smoothing on and off.
const SMALL_COUNT: f64 = 4.5;
/// The moving average covers about this many events on each side.
const REACH: f64 = 6.0;
/// A window with fewer events or samples than these is zoomed in far enough to show the samples themselves.
const FEWEST_EVENTS: f64 = 12.0;
const FEWEST_SAMPLES: f64 = 64.0;
/// A sample over this many times the median peak is a spike, which keeps its height.
const SPIKE: f64 = 2.5;
/// Steady events leave at most one gap empty before the oldest and one after the newest. That makes two gaps,
/// and a tenth is added for jitter. A longer empty time means that the events have just started or stopped.
const UNSEEN_GAPS: f64 = 2.2;

/// Counts the recent samples that hold an event, to find the rate between the oldest and the newest of them. A plain
/// mean over a fixed time would jump whenever an event entered or left that time.
#[derive(Default)]
pub(super) struct Events {
    count: u32,
    has_empty: bool,
    /// Each is the time of an event, and the area under the chart between that time and now.
    newest: (i64, f64),
    oldest: (i64, f64),
}

impl Events {
    /// Takes points from the newest to the oldest.
    #[inline]
    pub(super) fn add(&mut self, point: Point, area_after: f64) {
        if point.value == 0.0 {
            self.has_empty = true;
            return;
        }
        self.oldest = (point.time, area_after);
        if self.count == 0 {
            self.newest = self.oldest;
        }
        self.count += 1;
    }

    /// The mean rate from the oldest event to the newest. Absent unless some samples were empty, and the events came
    /// steadily all through the last `nanos`.
    pub(super) fn rate(&self, nanos: i64) -> Option<f64> {
        let span = self.newest.0.saturating_sub(self.oldest.0) as f64;
        let gap = span / f64::from(self.count.checked_sub(1)?);
        let is_steady = self.has_empty && span > 0.0 && span + UNSEEN_GAPS * gap >= nanos as f64;
        is_steady.then(|| (self.oldest.1 - self.newest.1) / span)
    }
}

impl Plot {
    /// If the series counts rare events, replaces each column with a moving average, and returns the width of that
    /// average in nanoseconds. Any other series is left as it is.
    pub(crate) fn smooth(&mut self, window: Window, stats: &Stats) -> Option<f64> {
        let seconds = window.nanos() as f64 / 1e9;
        let column_seconds = seconds / self.columns.len() as f64;
        let period = stats.period_ns()? / 1e9;
        let peaks = self.columns.iter().flatten().map(|column| column.max);
        let usual_peak = median(peaks.filter(|peak| *peak > 0.0).collect())?;
        let events: Vec<_> = self
            .columns
            .iter()
            .map(|column| column.map_or(0.0, |column| column.mean * column_seconds))
            .collect();
        if stats.min < 0
            || usual_peak * period > SMALL_COUNT
            || seconds / period < FEWEST_SAMPLES
            || events.iter().sum::<f64>() < FEWEST_EVENTS
        {
            return None;
        }

        let reach = usual_reach(&events)?.max(REACH * period / column_seconds);
        let samples = self.columns.clone();
        for (index, column) in self.columns.iter_mut().enumerate() {
            if let Some(column) = column {
                let mean = average(&samples, index, reach).unwrap_or(column.mean);
                let is_spike = column.max > SPIKE * usual_peak;
                *column = Column {
                    min: mean,
                    max: if is_spike { column.max.max(mean) } else { mean },
                    mean,
                };
            }
        }
        Some(2.0 * reach.max(0.5) * column_seconds * 1e9)
    }
}

fn median(mut values: Vec<f64>) -> Option<f64> {
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// The median number of columns that [`REACH`] events take. The median leaves out idle stretches.
fn usual_reach(events: &[f64]) -> Option<f64> {
    let mut reaches = Vec::new();
    let mut sum = 0.0;
    let mut columns = 0.0;
    for count in events {
        sum += count;
        columns += 1.0;
        if sum >= REACH {
            // A column of a few dozen events still has one more or less than its neighbour, which shows as a ripple.
            // So the average reaches over 3 columns until a column holds eight times `REACH`.
            reaches.push(f64::max(
                columns * REACH / sum,
                if sum < 8.0 * REACH { 3.0 } else { 1.0 },
            ));
            sum = 0.0;
            columns = 0.0;
        }
    }
    median(reaches)
}

/// The triangular moving average around a column. Near an edge the triangle moves inwards, so that it stays whole.
fn average(columns: &[Option<Column>], index: usize, reach: f64) -> Option<f64> {
    let side = (reach.ceil() as usize)
        .saturating_sub(1)
        .min((columns.len() - 1) / 2);
    let centre = index.clamp(side, columns.len() - 1 - side);
    let mut sum = 0.0;
    let mut weights = 0.0;
    for (nth, column) in columns[centre - side..=centre + side].iter().enumerate() {
        if let Some(column) = column {
            let weight = reach - nth.abs_diff(side) as f64;
            sum += weight * column.mean;
            weights += weight;
        }
    }
    (weights > 0.0).then(|| sum / weights)
}
