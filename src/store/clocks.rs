//! The recorded readings of our two kernel clocks, by which a time on one is converted to the other.

use crate::model::{Arrival, ClockReading, KernelClock, PacketNo, Timestamp};

/// Past this many, every second reading is dropped. Interpolation hides that, as the drift changes slowly.
const MAX_READINGS: usize = 16384;

/// The readings in the order of their arrival. They are never evicted with the packets.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClockReadings(Vec<StoredReading>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct StoredReading {
    /// The number of the next packet, and the time, when the reading arrived.
    pub(crate) arrived: (PacketNo, Arrival),
    pub(crate) reading: ClockReading,
    /// Goes up when the clocks go back, as between recordings joined with `cat`. It keeps the list sorted.
    boot: u32,
}

impl ClockReadings {
    pub(crate) fn push(&mut self, arrived: (PacketNo, Arrival), reading: ClockReading) {
        let boot = self.0.last().map_or(0, |last| {
            let went_back = reading.raw_ns < last.reading.raw_ns
                || reading.monotonic_ns < last.reading.monotonic_ns;
            last.boot.wrapping_add(went_back.into())
        });
        if self.0.len() >= MAX_READINGS {
            self.0 = self.0.iter().step_by(2).copied().collect();
        }
        self.0.push(StoredReading {
            arrived,
            reading,
            boot,
        });
    }

    pub(crate) fn all(&self) -> &[StoredReading] {
        &self.0
    }

    /// The time on the other clock when `clock` showed `time`. Without any reading, `time` itself.
    pub(crate) fn convert(&self, clock: KernelClock, time: Timestamp) -> Timestamp {
        let lead_ns = self.lead_at(clock, time).unwrap_or(0);
        match clock {
            KernelClock::Raw => time.plus(lead_ns),
            KernelClock::Monotonic => time.plus(lead_ns.saturating_neg()),
        }
    }

    /// Interpolates between the readings on either side of `time`. Beyond the first or the last, that one holds.
    fn lead_at(&self, clock: KernelClock, time: Timestamp) -> Option<i64> {
        let boot = self.0.last()?.boot;
        let next = self
            .0
            .partition_point(|stored| (stored.boot, stored.reading.on(clock)) <= (boot, time));
        let before = self.0[..next].last().filter(|stored| stored.boot == boot);
        let (Some(before), Some(after)) = (before, self.0.get(next)) else {
            return Some(before.or(self.0.get(next))?.reading.lead_ns());
        };

        let (before, after) = (before.reading, after.reading);
        let start = before.on(clock);
        let share = time.since(start) as f64 / after.on(clock).since(start) as f64;
        let drift = after.lead_ns().saturating_sub(before.lead_ns());
        Some(
            before
                .lead_ns()
                .saturating_add((drift as f64 * share) as i64),
        )
    }
}
