//! Correcting points whose timestamps are far in the future.
//!
//! A chart only grows forwards: an older value is drawn at the newest time. So after one such outlier, all later
//! values would pile up at its time until the real clock caught up.

use super::{FAN, History, Level, Point, Summary};
use crate::model::Timestamp;

impl History {
    /// A point must be this far ahead to be an outlier. Smaller differences are normal when threads report late.
    pub(in crate::store) const OUTLIER_NS: i64 = 1_000_000_000;
    /// With more such points in a row, we assume that the clock really has jumped.
    pub(in crate::store) const MAX_OUTLIERS: usize = 16;

    /// `time` is that of the next value. If it shows that the newest points are outliers, moves them back to `time`
    /// and returns true.
    #[cold]
    pub(in crate::store) fn remove_outliers(&mut self, Timestamp(time): Timestamp) -> bool {
        let newest = self.points.iter().rev().take(Self::MAX_OUTLIERS + 1);
        let sound = self.points.len() - newest.take_while(|point| point.time > time).count();
        if !self.are_outliers(sound, time) {
            return false;
        }

        // A level stays valid when it is moved. A rate does not, because it was divided by the wrong interval.
        let is_rate = self.is_rate();
        let wrong_rate = match self.points.get(sound) {
            Some(first) if is_rate => first.value,
            None if is_rate => self.last.value,
            _ => f64::NAN,
        };
        let recent = self.points.range(sound.saturating_sub(FAN.into())..sound);
        let lowest_sound = recent.map(|point| point.value).fold(f64::NAN, f64::min);
        for point in self.points.range_mut(sound..) {
            *point = Point {
                time,
                value: if is_rate { f64::NAN } else { point.value },
            };
        }
        self.last = Point {
            time,
            value: if is_rate { f64::NAN } else { self.last.value },
        };
        self.oldest = self.oldest.map(|oldest| oldest.min(time));

        for Level { closed, open, .. } in [&mut self.first].into_iter().chain(&mut self.coarser) {
            let ahead = closed
                .iter_mut()
                .rev()
                .take_while(|summary| summary.end > time);
            for summary in ahead.chain([open]) {
                if summary.end > time {
                    summary.end_at(time, is_rate);
                    summary.replace_min(wrong_rate, lowest_sound);
                }
            }
        }
        true
    }

    /// Whether the points from index `sound` on have the wrong time, rather than the value that comes at `time`. They
    /// do if `time` is closer to the point before them.
    fn are_outliers(&self, sound: usize, time: i64) -> bool {
        let first = self
            .points
            .get(sound)
            .map_or(self.last.time, |point| point.time);
        let lead = first.saturating_sub(time);
        let spread = self.last.time.saturating_sub(first);
        if lead <= Self::OUTLIER_NS.max(spread) || self.points.len() - sound > Self::MAX_OUTLIERS {
            return false;
        }

        let before = match sound.checked_sub(1) {
            Some(index) => self.points[index].time,
            // A flood keeps no points, so the summaries must tell the time before the outliers.
            None if self.has_evicted => {
                let closed = self.first.closed.iter().rev().take(2);
                let mut starts = [&self.first.open]
                    .into_iter()
                    .chain(closed)
                    .map(|summary| summary.start);
                let Some(start) = starts.find(|start| *start <= time) else {
                    return false;
                };
                start
            }
            // No earlier point can decide which time is right. Dropping a single time loses the least.
            None => return spread == 0,
        };
        time.saturating_sub(before) < lead
    }
}

impl Summary {
    fn end_at(&mut self, time: i64, is_rate: bool) {
        self.start = self.start.min(time);
        self.end = time;

        // The area under a rate is a count of events, which must not change. A level keeps its mean instead.
        let covered = self.covered.min(time.saturating_sub(self.start) as f64);
        if !is_rate && covered < self.covered {
            self.area *= covered / self.covered;
        }
        self.covered = covered;
    }

    /// Replaces a minimum that came from an outlier's rate. The true minimum was not kept, so we use `sound`, the
    /// lowest of the points just before, or else the mean.
    fn replace_min(&mut self, wrong: f64, sound: f64) {
        if self.min != wrong {
            return;
        }
        let stand_in = if sound.is_nan() {
            self.area / self.covered
        } else {
            sound
        };
        if self.max == wrong && stand_in.is_finite() {
            self.max = stand_in;
        }
        self.min = self.max.min(stand_in);
    }
}
