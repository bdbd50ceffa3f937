//! A series' exact totals, which outlive any eviction, and its values as a chart shows them.

mod observed;
mod strip;

use self::observed::{Observed, Rates};
pub(super) use self::strip::{Frequencies, Strip};
use super::Depths;
use super::history::{History, Point, Window};
use crate::model::{Observation, Timestamp};

/// A series that is sampled on events shows 0 once it has had no sample for this long.
const QUIET_NS: i64 = 1_000_000_000;

/// One series' totals. All values are raw: the counter's multiplier has not been applied.
#[derive(Clone, Copy, Debug, PartialEq, smart_default::SmartDefault)]
pub struct Stats {
    pub count: u64,
    pub sum: i128,
    #[default(i64::MAX)]
    pub(crate) min: i64,
    #[default(i64::MIN)]
    pub(crate) max: i64,
    pub last: (Timestamp, i64),
    /// The series has just begun, or resumed after a pause. Its next delta is then a backlog: it covers an unknown
    /// time, and so has no rate.
    #[default = true]
    restarted: bool,
    /// The latest charted value: a rate per second for a delta. NaN if there is none.
    #[default(f64::NAN)]
    shown: f64,
    /// Deltas that share their time with the one before, to be charted with the next.
    carried: i64,
    pub first: (Timestamp, i64),
    /// The sum of the backlogs, and the length of the pauses before them. The mean rate leaves out both.
    unrated_sum: i128,
    unrated_ns: i64,
    /// When the series was being counted. Present only for one that is sampled on events.
    observed: Option<Observed>,
    /// `count` when a selection was last granted.
    pub(crate) count_at_grant: u64,
}

impl Stats {
    pub(super) fn restart(&mut self) {
        self.restarted = true;
    }

    /// Notes that counting has begun, continued or ended. `history` is the series' chart, if it has one.
    pub(super) fn observe(
        &mut self,
        observation: Observation,
        history: Option<&mut History>,
        depth: usize,
    ) {
        let history = history.filter(|history| history.is_rate());
        match (observation, &mut self.observed) {
            (Observation::Began(time, spread), observed) => {
                *observed = Some(Observed::begin(*observed, time, spread));
                self.restarted = true;
                self.shown = f64::NAN;
                self.carried = 0;
                if let Some(history) = history {
                    history.push_gap(time, depth);
                }
            }
            (Observation::Reached(time), Some(observed)) if observed.is_open => {
                observed.reach(time)
            }
            (Observation::Ended(time), Some(observed)) if observed.is_open => {
                observed.reach(time.max(self.last.0));
                observed.is_open = false;
                if let Some(history) = history {
                    let mut rates = Rates {
                        spread: observed.spread,
                        newest: history.newest(),
                        carried: self.carried,
                    };
                    let mut points = Vec::new();
                    rates.finish(observed.until, |point| points.push(point));
                    history.extend(&points, depth);
                    self.shown = history.reading();
                    self.carried = 0;
                }
            }
            (Observation::Reached(_) | Observation::Ended(_), _) => {}
        }
    }

    /// The calculator of rates, for a delta that is sampled on events and is being counted now.
    #[inline]
    fn observed_rates(&self, history: &History) -> Option<Rates> {
        match self.observed {
            Some(Observed {
                spread,
                is_open: true,
                ..
            }) if history.is_rate() => Some(Rates {
                spread,
                newest: history.newest(),
                carried: self.carried,
            }),
            _ => None,
        }
    }

    /// How long after a sample its amount may be charted.
    pub(super) fn spread_ns(&self) -> i64 {
        self.observed
            .map_or(0, |observed| observed.spread.shortest_ns.into())
    }

    /// Adds times and raw values to the totals, and to the series' chart if it has one. `points` is scratch space.
    pub(super) fn add_values(
        &mut self,
        values: impl Iterator<Item = (Timestamp, i64)> + Clone,
        history: Option<&mut History>,
        depths: Depths,
        points: &mut Vec<Point>,
    ) {
        if let Some(history) = history {
            if depths.is_flooded && !self.restarted {
                return self.add_and_summarise(values, history, depths.points);
            }
            self.plot(values.clone(), history, depths.points, points);
        }

        if self.restarted
            && let Some((time, raw)) = values.clone().next()
        {
            self.add_backlog(time, raw);
        }
        self.add_to_totals(values, |_, _| {});
    }

    /// Calls `also` with each value, so that other work can share the loop.
    fn add_to_totals(
        &mut self,
        values: impl Iterator<Item = (Timestamp, i64)>,
        mut also: impl FnMut(Timestamp, i64),
    ) {
        // Local copies stay in registers.
        let Self {
            mut count,
            mut sum,
            mut min,
            mut max,
            mut last,
            ..
        } = *self;
        for (time, raw) in values {
            count += 1;
            sum += i128::from(raw);
            min = min.min(raw);
            max = max.max(raw);
            last = (time, raw);
            also(time, raw);
        }
        self.count = count;
        self.sum = sum;
        self.min = min;
        self.max = max;
        self.last = last;
    }

    /// Fast path for a flood: adds values to a running series, and charts them as one summary instead of as points.
    /// Without it, a flood of annotate values costs 36% more CPU time.
    #[inline(never)]
    fn add_and_summarise(
        &mut self,
        values: impl Iterator<Item = (Timestamp, i64)> + Clone,
        history: &mut History,
        depth: usize,
    ) {
        if let Some((time, _)) = values.clone().next()
            && time.0 < history.newest().saturating_sub(History::OUTLIER_NS)
            && history.remove_outliers(time)
        {
            self.carried = 0;
        }

        let count = self.count;
        let mut sum = self.sum;
        let mut newest = history.newest();
        let mut low = f64::INFINITY;
        let mut high = f64::NEG_INFINITY;
        let mut shown = self.shown;
        let mut carried = self.carried;
        // No value here is NaN, and plain comparisons are much cheaper than `f64::min`.
        let mut show = |value: f64| {
            (low, high, shown) = (
                if value < low { value } else { low },
                if value > high { value } else { high },
                value,
            )
        };
        if let Some(mut rates) = self.observed_rates(history) {
            self.add_to_totals(values, |time, raw| {
                rates.add(time, raw, |point| show(point.value))
            });
            // The summary must hold only the amounts that were charted, so leave out what is still carried.
            sum += i128::from(rates.carried) - i128::from(carried);
            newest = rates.newest;
            carried = rates.carried;
        } else if history.is_rate() {
            self.add_to_totals(values, |time, raw| {
                if let Some(rate) = rate(time, raw, &mut newest, &mut carried) {
                    show(rate);
                }
            });
        } else {
            self.add_to_totals(values, |_, raw| show(raw as f64));
            newest = newest.max(self.last.0.0);
        }
        let count = (self.count - count) as usize;
        let sum = (self.sum - sum) as f64;
        self.shown = shown;
        self.carried = carried;
        history.push_summary(
            Point {
                time: newest,
                value: shown,
            },
            (low, high),
            (sum, count),
            depth,
        );
    }

    #[cold]
    fn add_backlog(&mut self, time: Timestamp, raw: i64) {
        if self.count == 0 {
            self.first = (time, raw);
            self.last = (time, raw);
        }
        self.unrated_sum += i128::from(raw);
        self.unrated_ns = self.unrated_ns.saturating_add(time.since(self.last.0));
        self.restarted = false;
    }

    /// Charts each value as a point. `points` is scratch space.
    ///
    /// A value from the past, which comes when a thread reports late, is put at the newest time.
    #[inline(never)]
    fn plot(
        &mut self,
        mut values: impl Iterator<Item = (Timestamp, i64)> + Clone,
        history: &mut History,
        depth: usize,
        points: &mut Vec<Point>,
    ) {
        if let Some(mut rates) = self.observed_rates(history) {
            points.clear();
            for (time, raw) in values {
                rates.add(time, raw, |point| points.push(point));
            }
            if !points.is_empty() {
                history.extend(points, depth);
                self.shown = history.reading();
            }
            self.carried = rates.carried;
            return;
        }

        let is_rate = history.is_rate();
        if self.restarted {
            self.shown = f64::NAN;
            self.carried = 0;
            if let Some((time, _)) = values.clone().next() {
                history.push_gap(time, depth);
            }
            if is_rate {
                values.next();
            }
        }
        let mut newest = history.newest();
        let mut carried = self.carried;
        let mut gathered = std::mem::take(points);
        gathered.clear();
        for (time, raw) in values {
            if time.0 < newest.saturating_sub(History::OUTLIER_NS) {
                history.extend(&gathered, depth);
                gathered.clear();
                if history.remove_outliers(time) {
                    newest = time.0;
                    carried = 0;
                    if is_rate {
                        continue;
                    }
                }
            }
            let value = if is_rate {
                rate(time, raw, &mut newest, &mut carried)
            } else {
                Some(raw as f64)
            };
            newest = newest.max(time.0);
            gathered.extend(value.map(|value| Point {
                time: newest,
                value,
            }));
        }
        history.extend(&gathered, depth);
        self.shown = gathered.last().map_or(self.shown, |_| history.reading());
        self.carried = carried;
        *points = gathered;
    }

    /// The latest level or, for a delta, recent rate per second. Known only where history is kept.
    pub fn shown(&self) -> Option<f64> {
        if self
            .observed
            .is_some_and(|observed| observed.until.since(self.last.0) > QUIET_NS)
        {
            return Some(0.0);
        }
        Some(self.shown).filter(|shown| !shown.is_nan())
    }

    /// The time over which it was counted, for a series that is sampled on events.
    pub(crate) fn observed_window(&self) -> Option<Window> {
        self.observed.map(|observed| Window {
            start: observed.start,
            end: observed.until,
        })
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    /// A delta's mean rate per second, backlogs and gaps left out.
    pub fn mean_rate(&self) -> Option<f64> {
        if let Some(mut observed) = self.observed {
            observed.reach(self.last.0);
            return (observed.nanos() > 0).then(|| self.sum as f64 * 1e9 / observed.nanos() as f64);
        }
        let nanos = self.rated_ns();
        (nanos > 0).then(|| (self.sum - self.unrated_sum) as f64 * 1e9 / nanos as f64)
    }

    /// Whether most of a delta's total is in samples that its mean rate leaves out.
    pub(crate) fn is_mostly_backlog(&self) -> bool {
        self.observed.is_none() && self.count > 1 && self.unrated_sum.abs() > self.sum.abs() / 2
    }

    /// Whether it is a core's CPU clock, whose samples give the nanoseconds of work that ended at their times.
    pub(crate) fn is_clock(&self) -> bool {
        self.observed
            .is_some_and(|observed| observed.spread.is_clock)
    }

    /// The mean time between samples, for a series that is sampled by the clock.
    pub(super) fn period_ns(&self) -> Option<f64> {
        let is_periodic = self.observed.is_none() && self.count > 1 && self.rated_ns() > 0;
        is_periodic.then(|| self.rated_ns() as f64 / (self.count - 1) as f64)
    }

    fn rated_ns(&self) -> i64 {
        self.last
            .0
            .since(self.first.0)
            .saturating_sub(self.unrated_ns)
    }
}

/// The rate per second of a delta since `newest`, which then moves on. If no time has passed there is no rate, and the
/// delta is `carried` over to the next one.
#[inline]
fn rate(Timestamp(time): Timestamp, raw: i64, newest: &mut i64, carried: &mut i64) -> Option<f64> {
    *carried = carried.wrapping_add(raw);
    (time > *newest).then(|| {
        std::mem::take(carried) as f64 * 1e9
            / time.wrapping_sub(std::mem::replace(newest, time)) as f64
    })
}
