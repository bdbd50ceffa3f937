//! Our clocks: the arrival time of records, and readings of the two kernel clocks that local targets stamp with.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use nix::time::{ClockId, clock_gettime};

use crate::model::{Arrival, ClockReading, Timestamp};

/// A new reading is recorded once the two clocks have drifted this far since the last one.
const DRIFT_NS: u64 = 10_000;
/// The clocks are compared at most this often. NTP steers by up to 500 ppm, which is 5 us in this time.
const INTERVAL: Duration = Duration::from_millis(10);

static START: LazyLock<(Instant, Arrival)> = LazyLock::new(|| {
    // A board without a battery may think that it is 1970; 0 would mean "no time at all".
    (
        Instant::now(),
        Arrival(1).plus(
            SystemTime::now()
                .duration_since(UNIX_EPOCH)
                .unwrap_or_default(),
        ),
    )
});

/// The wall clock at our start plus the monotonic time since, so that it never jumps.
pub(crate) fn now() -> Arrival {
    START.1.plus(START.0.elapsed())
}

/// Decides when `CLOCK_MONOTONIC` and `CLOCK_MONOTONIC_RAW` have drifted enough to be recorded again.
#[derive(Default)]
pub(super) struct DriftWatch {
    next_look: Arrival,
    recorded: Option<ClockReading>,
}

impl DriftWatch {
    /// A reading that must be recorded, if one is due.
    pub(super) fn poll(&mut self, now: Arrival) -> Option<ClockReading> {
        if now < self.next_look {
            return None;
        }
        self.next_look = now.plus(INTERVAL);

        // Being preempted between the clocks would look like drift, so the quickest of three tries counts.
        let (_, reading) = (0..3)
            .filter_map(|_| read_clocks())
            .min_by_key(|(took_ns, _)| *took_ns)?;
        let is_known = |last: ClockReading| last.lead_ns().abs_diff(reading.lead_ns()) < DRIFT_NS;
        if self.recorded.is_some_and(is_known) {
            return None;
        }
        self.recorded = Some(reading);
        self.recorded
    }
}

/// Reads the raw clock on both sides of the other one, and returns how long that took, with the reading.
fn read_clocks() -> Option<(i64, ClockReading)> {
    let read = |clock| {
        let time = Duration::from(clock_gettime(clock).ok()?);
        Some(Timestamp(time.as_nanos() as i64))
    };
    let before = read(ClockId::CLOCK_MONOTONIC_RAW)?;
    let monotonic_ns = read(ClockId::CLOCK_MONOTONIC)?;
    let took_ns = read(ClockId::CLOCK_MONOTONIC_RAW)?.since(before);
    let reading = ClockReading {
        raw_ns: before.plus(took_ns / 2),
        monotonic_ns,
    };
    Some((took_ns, reading))
}
