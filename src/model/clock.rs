//! The kernel's clocks, and how a source's timestamps relate to them.

use serde::{Deserialize, Serialize};

use super::Timestamp;

/// A clock of the Linux kernel. Both count from boot, but NTP steers only `CLOCK_MONOTONIC`, so they drift apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum KernelClock {
    /// `CLOCK_MONOTONIC_RAW`.
    Raw,
    /// `CLOCK_MONOTONIC`.
    Monotonic,
}

/// What a source's timestamps are: the time on `clock`, plus `shift_ns`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TimeBase {
    pub(crate) clock: KernelClock,
    pub(crate) shift_ns: i64,
    /// How far `CLOCK_MONOTONIC` is ahead of the raw clock, if the source says. gatord does from 9.1 on.
    pub(crate) monotonic_lead_ns: Option<i64>,
}

impl TimeBase {
    /// For timestamps that are plain readings of `clock`.
    pub(crate) fn of(clock: KernelClock) -> Self {
        Self {
            clock,
            shift_ns: 0,
            monotonic_lead_ns: None,
        }
    }
}

/// Both clocks of the machine that we run on, read at one moment. Recordings keep it as JSON.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClockReading {
    /// `CLOCK_MONOTONIC_RAW`.
    pub raw_ns: Timestamp,
    /// `CLOCK_MONOTONIC`.
    pub monotonic_ns: Timestamp,
}

impl ClockReading {
    pub(crate) fn on(self, clock: KernelClock) -> Timestamp {
        match clock {
            KernelClock::Raw => self.raw_ns,
            KernelClock::Monotonic => self.monotonic_ns,
        }
    }

    /// How far `CLOCK_MONOTONIC` is ahead of the raw clock.
    pub(crate) fn lead_ns(self) -> i64 {
        self.monotonic_ns.since(self.raw_ns)
    }
}
