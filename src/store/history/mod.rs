//! A series over time, in bounded memory: the newest points, and ever coarser summaries of all.
//!
//! Each summary keeps its minimum and maximum, so a spike shows at any zoom, and a plot costs
//! about the same however long the capture is.

mod outliers;
mod plot;
mod smooth;

use std::collections::VecDeque;

pub(crate) use plot::Plot;
pub use plot::{Column, Window};

use self::smooth::Events;
use crate::model::{Class, CounterInfo, Interpolation, Timestamp};

/// How many entries of one level make an entry of the next.
const FAN: u8 = 16;
/// A level keeps a quarter as many summaries as the history keeps points.
const LEVEL_SHARE: usize = 4;

/// How the chart joins a point to the point before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Segment {
    /// The new value held for the whole interval.
    Rate,
    /// The old value held until the new point.
    #[default]
    Step,
    /// A straight line runs from the old value to the new.
    Linear,
}

#[derive(Clone, Copy, Debug, smart_default::SmartDefault)]
pub(super) struct Point {
    #[default(i64::MIN)]
    pub(crate) time: i64,
    /// NaN for a gap.
    #[default(f64::NAN)]
    pub(crate) value: f64,
}

/// What is kept of many points once they are merged.
#[derive(Clone, Copy, Debug, smart_default::SmartDefault)]
struct Summary {
    #[default(i64::MAX)]
    start: i64,
    #[default(i64::MIN)]
    end: i64,
    #[default(f64::INFINITY)]
    min: f64,
    #[default(f64::NEG_INFINITY)]
    max: f64,
    /// The integral of the value over time, in value times nanoseconds. `covered` is the time without gaps.
    area: f64,
    covered: f64,
}

/// The summaries of one coarseness. `open` takes `members` until it has [`FAN`], and then moves to `closed`.
#[derive(Clone, Debug, Default)]
struct Level {
    closed: VecDeque<Summary>,
    open: Summary,
    members: u8,
    has_evicted: bool,
}

/// One series' chart data. The `depth` that its methods take is the most points that it may keep.
#[derive(Clone, Debug, Default)]
pub struct History {
    segment: Segment,
    points: VecDeque<Point>,
    last: Point,
    /// The time of the first point that there ever was.
    oldest: Option<i64>,
    has_evicted: bool,
    /// The finest level is kept apart from the others, because every point updates it.
    first: Level,
    coarser: Vec<Level>,
}

impl Summary {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.start = self.start.min(other.start);
        self.end = other.end;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.area += other.area;
        self.covered += other.covered;
    }

    fn is_empty(&self) -> bool {
        self.min > self.max
    }
}

#[inline]
fn push_within<T>(ring: &mut VecDeque<T>, item: T, depth: usize, has_evicted: &mut bool) {
    if ring.len() >= depth {
        ring.pop_front();
        *has_evicted = true;
    }
    ring.push_back(item);
}

fn shrink_to<T>(ring: &mut VecDeque<T>, depth: usize, has_evicted: &mut bool) {
    *has_evicted |= ring.drain(..ring.len().saturating_sub(depth)).len() > 0;
    ring.shrink_to(depth);
}

impl History {
    pub(crate) fn of(info: &CounterInfo) -> Self {
        let segment = match (info.class, info.interpolation) {
            (Class::Delta, _) => Segment::Rate,
            (Class::Absolute, Interpolation::Linear) => Segment::Linear,
            _ => Segment::Step,
        };
        Self {
            segment,
            ..Self::default()
        }
    }

    /// Applies a new description of the counter. Rates and levels cannot share a chart, so a change from one to the
    /// other clears the history.
    pub(super) fn redefine(&mut self, info: &CounterInfo) {
        match Self::of(info) {
            fresh if fresh.is_rate() == self.is_rate() => self.segment = fresh.segment,
            fresh => {
                *self = Self {
                    last: Point {
                        value: f64::NAN,
                        ..self.last
                    },
                    oldest: self.oldest,
                    ..fresh
                }
            }
        }
    }

    /// The depth that fits in `bytes`: how many points a series may keep, given that its summaries need room too.
    pub(super) fn depth_within(bytes: usize) -> usize {
        /// Enough levels for a billion samples at the default memory budget.
        const LEVELS: usize = 5;
        let per_point = size_of::<Point>() + LEVELS * size_of::<Summary>() / LEVEL_SHARE;
        1 << (bytes / per_point).clamp(LEVEL_SHARE, 1 << 20).ilog2()
    }

    #[inline]
    pub(crate) fn is_rate(&self) -> bool {
        self.segment == Segment::Rate
    }

    /// The time of the newest point.
    #[inline]
    pub(super) fn newest(&self) -> i64 {
        self.last.time
    }

    /// The figure that is shown as current: the newest value of a level, or the mean of a rate over the last half
    /// second. At a short period, the rate of a single sample is often 0.
    pub(super) fn reading(&self) -> f64 {
        const STEADY_NS: i64 = 500_000_000;
        const MOST_POINTS: usize = 64;
        let (mut area, mut after) = (0.0, self.last);
        let mut events = Events::default();
        for before in self.points.iter().rev().skip(1).take(MOST_POINTS) {
            if !self.is_rate()
                || after.value.is_nan()
                || self.last.time.saturating_sub(after.time) >= STEADY_NS
            {
                break;
            }
            events.add(after, area);
            area += after.value * after.time.saturating_sub(before.time) as f64;
            after = *before;
        }
        match self.last.time.saturating_sub(after.time) {
            0 => self.last.value,
            nanos => events.rate(nanos).unwrap_or(area / nanos as f64),
        }
    }

    /// The stretch of the target's clock that is charted.
    pub(crate) fn window(&self) -> Option<Window> {
        Some(Window {
            start: Timestamp(self.oldest?),
            end: Timestamp(self.last.time),
        })
    }

    pub(super) fn push_gap(&mut self, time: Timestamp, depth: usize) {
        self.last = Point {
            time: self.place(time),
            value: f64::NAN,
        };
        push_within(&mut self.points, self.last, depth, &mut self.has_evicted);
    }

    pub(super) fn push(&mut self, time: Timestamp, value: f64, depth: usize) {
        let time = self.place(time);
        self.extend(&[Point { time, value }], depth);
    }

    /// The time at which to chart a new point. One from the past is put at the newest time.
    fn place(&mut self, time: Timestamp) -> i64 {
        if time.0 < self.last.time {
            self.remove_outliers(time);
        }
        self.oldest.get_or_insert(time.0);
        time.0.max(self.last.time)
    }

    /// Adds points. They must be in order, hold no gap, and be no older than the newest point so far.
    #[inline]
    pub(super) fn extend(&mut self, mut points: &[Point], depth: usize) {
        let kept = &points[points.len().saturating_sub(depth)..];
        let excess = (self.points.len() + kept.len()).saturating_sub(depth);
        self.has_evicted |= excess > 0 || kept.len() < points.len();
        self.points.drain(..excess);
        // The depth is a power of two, so growing by powers of two never allocates more than the depth.
        self.points.reserve_exact(
            (self.points.len() + kept.len()).next_power_of_two() - self.points.len(),
        );
        self.points.extend(kept);
        while let Some(group @ [first, others @ ..]) =
            points.split_off(..points.len().min((FAN - self.first.members).into()))
        {
            let mut summary = self.between(self.last, *first);
            let mut last = *first;
            let is_rate = self.is_rate();
            for point in others {
                // No value here is NaN, and plain comparisons are much cheaper than `f64::min`.
                summary.min = if point.value < summary.min {
                    point.value
                } else {
                    summary.min
                };
                summary.max = if point.value > summary.max {
                    point.value
                } else {
                    summary.max
                };
                summary.area += if is_rate { point.value } else { last.value }
                    * point.time.wrapping_sub(last.time) as f64;
                last = *point;
            }
            summary.end = last.time;
            summary.covered = last.time.saturating_sub(summary.start) as f64;
            self.first.open.merge(&summary);
            self.last = last;
            self.first.members += group.len() as u8;
            if self.first.members == FAN {
                self.close_first(depth / LEVEL_SHARE);
            }
        }
    }

    /// Adds `count` values as one summary, and keeps no points for them. They add up to `sum`, and end with `last`.
    #[inline]
    pub(super) fn push_summary(
        &mut self,
        last: Point,
        (min, max): (f64, f64),
        (sum, count): (f64, usize),
        depth: usize,
    ) {
        /// This many summarised values count as one point towards closing a summary, so that a flood does not push the
        /// rest of the capture out of the fine levels at once.
        const WEIGHT: usize = 32;
        if min > max {
            return;
        }
        let covered = last.time.saturating_sub(self.last.time) as f64;
        let area = if self.is_rate() {
            sum * 1e9
        } else {
            sum / count as f64 * covered
        };
        self.first.open.merge(&Summary {
            start: self.last.time,
            end: last.time,
            min,
            max,
            area,
            covered,
        });
        // Plots assume that the points run without a break up to the newest value, so the older ones must go.
        self.points.clear();
        self.last = last;
        self.has_evicted = true;
        self.first.members += (count / WEIGHT).clamp(1, (FAN - self.first.members).into()) as u8;
        if self.first.members == FAN {
            self.close_first(depth / LEVEL_SHARE);
        }
    }

    /// The summary of the interval from `before` to `point`.
    #[inline]
    fn between(&self, before: Point, point: Point) -> Summary {
        let is_joined = before.time != i64::MIN && (self.is_rate() || !before.value.is_nan());
        let start = if is_joined { before.time } else { point.time };
        let held = if self.is_rate() || !is_joined {
            point.value
        } else {
            before.value
        };
        let covered = point.time.saturating_sub(start) as f64;
        Summary {
            start,
            end: point.time,
            min: point.value,
            max: point.value,
            area: held * covered,
            covered,
        }
    }

    /// Closes the finest level's open summary, and carries it into the coarser levels as a counter carries a digit.
    #[inline(never)]
    fn close_first(&mut self, depth: usize) {
        let close = |level: &mut Level| {
            let summary = std::mem::take(&mut level.open);
            level.members = 0;
            push_within(&mut level.closed, summary, depth, &mut level.has_evicted);
            summary
        };
        let mut summary = close(&mut self.first);
        for level in &mut self.coarser {
            level.open.merge(&summary);
            level.members += 1;
            if level.members < FAN {
                return;
            }
            summary = close(level);
        }
        self.coarser.push(Level {
            open: summary,
            members: 1,
            ..Level::default()
        });
    }

    pub(super) fn shrink(&mut self, depth: usize) {
        shrink_to(&mut self.points, depth, &mut self.has_evicted);
        for level in [&mut self.first].into_iter().chain(&mut self.coarser) {
            shrink_to(
                &mut level.closed,
                depth / LEVEL_SHARE,
                &mut level.has_evicted,
            );
        }
    }

    /// The last `count` values up to `end`, oldest first, with `None` for a gap. If no points are kept for that time,
    /// as after a flood, these are the maxima of the finest summaries.
    pub(crate) fn recent(&self, count: usize, end: Timestamp) -> Vec<Option<f64>> {
        let (end, until) = (
            self.points.partition_point(|point| point.time <= end.0),
            end,
        );
        if end == 0 {
            let end = self
                .first
                .closed
                .partition_point(|summary| summary.end <= until.0);
            return self
                .first
                .closed
                .range(end.saturating_sub(count)..end)
                .map(|summary| Some(summary.max))
                .collect();
        }
        let points = self.points.range(end.saturating_sub(count)..end);
        points
            .map(|point| Some(point.value).filter(|value| !value.is_nan()))
            .collect()
    }
}

#[cfg(test)]
mod tests;
