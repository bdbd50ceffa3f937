//! Rates of a delta counter that is sampled when events happen, as perf's are, and not by a clock.
//!
//! Such samples do not show when counting began or ended, so the host tells us, and the rate is over that time.

use crate::model::{Spread, Timestamp};
use crate::store::history::Point;

/// The stretches in which a series was being counted. Only the last can be open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Observed {
    /// When the first stretch began.
    pub(crate) start: Timestamp,
    /// The total length of the stretches before the last, which runs from `from` to `until`.
    earlier_ns: i64,
    from: Timestamp,
    pub(crate) until: Timestamp,
    pub(crate) spread: Spread,
    pub(crate) is_open: bool,
}

impl Observed {
    /// Starts a new stretch. `before` holds the earlier ones, if there are any.
    pub(crate) fn begin(before: Option<Self>, from: Timestamp, spread: Spread) -> Self {
        let (start, earlier_ns) =
            before.map_or((from, 0), |before| (before.start.min(from), before.nanos()));
        Self {
            start,
            earlier_ns,
            from,
            until: from,
            spread,
            is_open: true,
        }
    }

    pub(crate) fn reach(&mut self, time: Timestamp) {
        self.until = self.until.max(time);
    }

    pub(crate) fn nanos(&self) -> i64 {
        self.earlier_ns.saturating_add(self.until.since(self.from))
    }
}

/// Turns amounts into a chart's rates. The area under them is the sum of the amounts.
pub(super) struct Rates {
    pub(crate) spread: Spread,
    /// The time of the last rate.
    pub(crate) newest: i64,
    /// The amount that has been counted but not charted yet.
    pub(crate) carried: i64,
}

impl Rates {
    /// Takes the amount `raw`, counted up to `time`, and passes any rates that are now complete to `give`.
    #[inline]
    pub(crate) fn add(
        &mut self,
        Timestamp(time): Timestamp,
        raw: i64,
        mut give: impl FnMut(Point),
    ) {
        let shortest = i64::from(self.spread.shortest_ns).max(1);

        // A carried amount is charted just after the last rate. Otherwise a long wait for the next sample would smear
        // a short burst over that whole wait.
        let settled = self.newest.saturating_add(shortest);
        // A CPU clock counts nanoseconds, so its amount tells when the work began.
        let quiet_until = time.saturating_sub(if self.spread.is_clock { raw } else { 0 });
        if self.carried != 0 && self.spread.shortest_ns > 0 && quiet_until > settled {
            give(self.close(settled));
        }

        self.carried = self.carried.wrapping_add(raw);
        if time >= self.newest.saturating_add(shortest) {
            give(self.close(time));
        }
    }

    /// Gives the last rates of a stretch that ends at `end`.
    pub(crate) fn finish(&mut self, end: Timestamp, mut give: impl FnMut(Point)) {
        self.add(end, 0, &mut give);
        if self.carried != 0 {
            give(
                self.close(
                    self.newest
                        .saturating_add(i64::from(self.spread.shortest_ns).max(1)),
                ),
            );
        }
    }

    /// Charts the carried amount as a rate that ends at `time`. A core cannot be busy for longer than the interval, so
    /// a clock's excess stays carried.
    #[inline]
    fn close(&mut self, time: i64) -> Point {
        let nanos = time
            .saturating_sub(std::mem::replace(&mut self.newest, time))
            .max(1);
        let amount = if self.spread.is_clock {
            self.carried.min(nanos)
        } else {
            self.carried
        };
        self.carried -= amount;
        Point {
            time,
            value: amount as f64 * 1e9 / nanos as f64,
        }
    }
}
