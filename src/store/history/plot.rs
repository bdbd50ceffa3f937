//! Turning a time window of a series' history into the columns of a chart.

use super::{FAN, History, Level, Point, Segment, Summary};
use crate::model::Timestamp;

/// A stretch of the target's clock, both ends included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// Its first moment.
    pub start: Timestamp,
    /// Its last moment.
    pub end: Timestamp,
}

/// The values that one column of a chart covers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Column {
    /// The lowest of them.
    pub min: f64,
    /// The highest of them.
    pub max: f64,
    /// Weighted by how long each held.
    pub mean: f64,
}

/// A chart's columns, from left to right. A column without data is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plot {
    pub columns: Vec<Option<Column>>,
    /// Part of the plot comes from summaries that are wider than a few columns, so it lacks detail.
    pub is_coarse: bool,
}

impl Window {
    /// Its length; at least 1, so that it can be divided by.
    pub fn nanos(self) -> i64 {
        self.end.since(self.start).max(1)
    }

    /// Which of `columns` holds `time`; the nearest if it is outside.
    pub(crate) fn column_of(self, time: Timestamp, columns: usize) -> usize {
        let place = i128::from(time.since(self.start)) * columns as i128 / i128::from(self.nanos());
        place.clamp(0, columns.saturating_sub(1) as i128) as usize
    }

    /// Where a column starts.
    pub(crate) fn time_of(self, column: usize, columns: usize) -> Timestamp {
        self.start
            .plus((i128::from(self.nanos()) * column as i128 / columns.max(1) as i128) as i64)
    }

    pub(crate) fn contains(self, time: Timestamp) -> bool {
        (self.start..=self.end).contains(&time)
    }

    #[must_use]
    pub(crate) fn union(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
        }
    }
}

impl History {
    /// Fills the columns from the newest back to the oldest. Each stretch comes from the finest level that still
    /// covers it with at most [`FAN`] entries a column, which bounds the cost of a plot.
    pub fn plot(&self, window: Window, columns: usize) -> Plot {
        let mut canvas = Canvas {
            window,
            sums: vec![Summary::default(); columns],
            is_coarse: false,
        };
        let affordable = usize::from(FAN) * columns;
        let mut until = window.end.0.saturating_add(1);
        if columns > 0 && !self.paint_points(&mut canvas, affordable, &mut until) {
            for level in [&self.first].into_iter().chain(&self.coarser) {
                if level.paint(&mut canvas, affordable, &mut until) {
                    break;
                }
            }
        }
        let column = |sum: &Summary| {
            let mean = if sum.covered > 0.0 {
                sum.area / sum.covered
            } else {
                sum.min.midpoint(sum.max)
            };
            (!sum.is_empty()).then(|| Column {
                min: sum.min,
                max: sum.max,
                mean: mean.clamp(sum.min, sum.max),
            })
        };
        Plot {
            columns: canvas.sums.iter().map(column).collect(),
            is_coarse: canvas.is_coarse,
        }
    }

    /// Returns true if the points covered the whole window. Otherwise moves `until` back to the oldest time that was
    /// painted, and a coarser level continues from there.
    fn paint_points(&self, canvas: &mut Canvas, affordable: usize, until: &mut i64) -> bool {
        let first = self
            .points
            .partition_point(|point| point.time < canvas.window.start.0);
        let end = self
            .points
            .len()
            .min(self.points.partition_point(|point| point.time < *until) + 1);
        let from = if end.saturating_sub(first) <= affordable {
            first
        } else {
            end - usize::from(FAN).min(end)
        };
        for index in from..end {
            let before = index
                .checked_sub(1)
                .map_or_else(Point::default, |i| self.points[i]);
            let point = self.points[index];
            if !point.value.is_nan() {
                let stretch = self.between(before, point);
                let values = match self.segment {
                    _ if stretch.start == stretch.end => (point.value, point.value),
                    Segment::Rate => (point.value, point.value),
                    Segment::Step => (before.value, before.value),
                    Segment::Linear => (before.value, point.value),
                };
                canvas.line(stretch.start, stretch.end, values);
                canvas.line(point.time, point.time, (point.value, point.value));
            }
        }
        if from < end {
            *until = self.points[from].time.min(*until);
        }
        from == first && (first > 0 || !self.has_evicted)
    }
}

impl Level {
    /// As [`History::paint_points`].
    fn paint(&self, canvas: &mut Canvas, affordable: usize, until: &mut i64) -> bool {
        let first = self
            .closed
            .partition_point(|summary| summary.end < canvas.window.start.0);
        let end = self
            .closed
            .partition_point(|summary| summary.start <= *until)
            .max(first);
        let from = if end - first <= affordable {
            first
        } else {
            end - usize::from(FAN).min(end)
        };
        let limit = *until;
        for summary in self
            .closed
            .range(from..end)
            .chain([&self.open])
            .filter(|summary| !summary.is_empty())
        {
            canvas.block(summary, limit);
            *until = summary.start.min(*until);
        }
        from == first && (first > 0 || !self.has_evicted)
    }
}

/// A plot in progress, with a running summary for each column.
struct Canvas {
    window: Window,
    sums: Vec<Summary>,
    is_coarse: bool,
}

impl Canvas {
    /// Each column that `start..=end` touches, with the part of it that is touched.
    fn columns(&self, start: i64, end: i64) -> impl Iterator<Item = (usize, i64, i64)> + use<> {
        let (window, count) = (self.window, self.sums.len());
        let is_visible = start <= end && end >= window.start.0 && start <= window.end.0;
        let [first, last] = [start, end].map(|time| window.column_of(Timestamp(time), count));
        let touched = if is_visible { first..last + 1 } else { 0..0 };
        touched.map(move |column| {
            let [left, right] = [column, column + 1].map(|edge| window.time_of(edge, count).0);
            (column, start.clamp(left, right), end.clamp(left, right))
        })
    }

    /// Adds a straight line from `from` at `start` to `to` at `end`.
    fn line(&mut self, start: i64, end: i64, (from, to): (f64, f64)) {
        let at = |time: i64| {
            from + (to - from)
                * (time.saturating_sub(start) as f64 / end.saturating_sub(start).max(1) as f64)
        };
        for (column, left, right) in self.columns(start, end) {
            let a = at(left);
            let b = at(right);
            let covered = right.saturating_sub(left) as f64;
            let area = a.midpoint(b) * covered;
            self.sums[column].merge(&Summary {
                start,
                end,
                min: a.min(b),
                max: a.max(b),
                area,
                covered,
            });
        }
    }

    /// Adds the part of a summary that lies before `until`.
    fn block(&mut self, summary: &Summary, until: i64) {
        let (start, end) = (summary.start, summary.end.min(until));
        let mean = if summary.covered > 0.0 {
            summary.area / summary.covered
        } else {
            summary.max
        };
        // A summary that is mostly a pause in sampling must not paint over the pause.
        let is_hollow = summary.covered < summary.end.saturating_sub(start) as f64 / 2.0;
        let parts = if is_hollow && start <= end {
            [(start, start), (end, end)]
        } else {
            [(start, end), (0, -1)]
        };
        for (start, end) in parts {
            for (nth, (column, left, right)) in self.columns(start, end).enumerate() {
                let covered = right.saturating_sub(left) as f64;
                self.sums[column].merge(&Summary {
                    area: mean * covered,
                    covered,
                    ..*summary
                });
                // A summary that spans over four columns shows as a flat step.
                self.is_coarse |= nth > 3 || is_hollow;
            }
        }
    }
}
