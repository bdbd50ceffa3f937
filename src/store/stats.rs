//! A series' exact totals, which outlive any eviction, and its values as a chart shows them.

use super::History;
use crate::model::Timestamp;

/// All values are raw, before the multiplier.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stats {
    pub count: u64,
    pub sum: i128,
    pub min: i64,
    pub max: i64,
    pub last: (Timestamp, i64),
    /// The next sample does not follow on from the last.
    restarted: bool,
    /// The latest charted value: a rate per second for a delta. NaN if there is none.
    shown: f64,
    /// Deltas that share their time with the one before, to be charted with the next.
    carried: i64,
    pub first: (Timestamp, i64),
    /// The backlogs, and the time before them, which say nothing of the rate.
    unrated_sum: i128,
    unrated_ns: i64,
    /// `count` when a selection was last granted.
    pub count_at_grant: u64,
}

impl Default for Stats {
    fn default() -> Self {
        Self {
            count: 0,
            sum: 0,
            min: i64::MAX,
            max: i64::MIN,
            last: (Timestamp(0), 0),
            restarted: true,
            shown: f64::NAN,
            carried: 0,
            first: (Timestamp(0), 0),
            unrated_sum: 0,
            unrated_ns: 0,
            count_at_grant: 0,
        }
    }
}

impl Stats {
    pub(super) fn restart(&mut self) {
        self.restarted = true;
    }

    #[inline(always)]
    pub(super) fn add(&mut self, time: Timestamp, raw: i64) {
        if self.restarted {
            self.add_backlog(time, raw);
        }
        self.count += 1;
        self.sum += i128::from(raw);
        (self.min, self.max, self.last) = (self.min.min(raw), self.max.max(raw), (time, raw));
    }

    #[cold]
    fn add_backlog(&mut self, time: Timestamp, raw: i64) {
        if self.count == 0 {
            (self.first, self.last) = ((time, raw), (time, raw));
        }
        self.unrated_sum += i128::from(raw);
        self.unrated_ns = self.unrated_ns.saturating_add(time.since(self.last.0));
        self.restarted = false;
    }

    #[inline(always)]
    pub(super) fn add_and_plot(&mut self, time: Timestamp, raw: i64, history: &mut History, depth: usize) {
        if self.restarted {
            (self.shown, self.carried) = (f64::NAN, 0);
            history.push_gap(time, depth);
        }
        if !history.is_rate() {
            self.shown = raw as f64;
            history.push(time, self.shown, depth);
        } else if !self.restarted {
            self.carried = self.carried.saturating_add(raw);
            if let span @ 1.. = history.elapsed(time) {
                self.shown = std::mem::take(&mut self.carried) as f64 * 1e9 / span as f64;
                history.push(time, self.shown, depth);
            }
        }
        self.add(time, raw);
    }

    /// The latest level or, for a delta, rate per second. Known only where history is kept.
    pub fn shown(&self) -> Option<f64> {
        Some(self.shown).filter(|shown| !shown.is_nan())
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    /// A delta's mean rate per second, backlogs and gaps left out.
    pub fn mean_rate(&self) -> Option<f64> {
        let nanos = self.last.0.since(self.first.0).saturating_sub(self.unrated_ns);
        (nanos > 0).then(|| (self.sum - self.unrated_sum) as f64 * 1e9 / nanos as f64)
    }
}
