//! The engine's time. It reads no clock: each record, command and wake-up brings the time with it.

use crate::model::Arrival;

pub(super) struct Timer {
    pub(super) now: Arrival,
    /// No host or script has anything to do before this.
    next_wake: Option<Arrival>,
}

impl Default for Timer {
    fn default() -> Self {
        Self {
            now: Arrival::UNKNOWN,
            next_wake: None,
        }
    }
}

impl Timer {
    pub(super) fn next_wake(&self) -> Option<Arrival> {
        self.next_wake
    }

    /// Asks to be woken at `time`, if that is sooner than what was asked before.
    pub(super) fn wake_by(&mut self, time: Arrival) {
        self.next_wake = Some(self.next_wake.map_or(time, |asked| asked.min(time)));
    }

    /// Moves to `now`. True if a wake-up fell due. That clears it, so each later one must be asked for again.
    #[inline]
    pub(super) fn advance(&mut self, now: Arrival) -> bool {
        self.now = now;
        now.is_known() && self.next_wake.take_if(|at| *at <= now).is_some()
    }
}
