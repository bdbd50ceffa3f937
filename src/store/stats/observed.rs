//! The rate of a delta whose samples come as events happen: over the time that it was observed.

use crate::model::{Spread, Timestamp};
use crate::store::history::Point;

/// The stretches in which a series was being counted. Only the last can be open.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Observed {
    /// When the first stretch began.
    pub(crate) start: Timestamp,
    /// The length of all but the last.
    earlier_ns: i64,
    from: Timestamp,
    pub(crate) until: Timestamp,
    pub(crate) spread: Spread,
    pub(crate) is_open: bool,
}

impl Observed {
    /// Opens a stretch, after those that `before` has.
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
    /// What has been counted and is in no rate yet.
    pub(crate) carried: i64,
}

impl Rates {
    /// Takes what was counted up to `time`.
    #[inline]
    pub(crate) fn add(
        &mut self,
        Timestamp(time): Timestamp,
        raw: i64,
        mut give: impl FnMut(Point),
    ) {
        let shortest = i64::from(self.spread.shortest_ns).max(1);

        // A burst stays where it happened, however long the next sample takes to come.
        let settled = self.newest.saturating_add(shortest);
        // A clock's amount says itself how far back it reaches.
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
