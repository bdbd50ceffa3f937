//! Whether a process's resident memory grew steadily while its inferences ran, as it does with a leak.

use crate::model::Timestamp;
use crate::store::Window;

/// With this many readings, every second one is dropped.
const MAX_READINGS: usize = 128;
/// The readings are judged in this many parts of equal count.
const PARTS: usize = 4;
/// Growth of fewer bytes than this, after the first part, is ordinary allocator noise.
const LEAST_GROWTH: i64 = 1 << 20;
/// Growth is steady if no part's rate is under this share of the mean rate.
const STEADY: f64 = 0.4;

/// Evenly spaced readings of resident memory, from the end of the first inference to the end of the last.
#[derive(Debug, Default)]
pub(crate) struct MemoryGrowth {
    readings: Vec<(Timestamp, i64)>,
    /// The time of the newest reading, kept or not. It starts as the end of the first inference, which warms up.
    newest: Option<Timestamp>,
    seen: u64,
    /// One reading in 2 to the power of this is kept.
    halvings: u32,
}

impl MemoryGrowth {
    /// Takes the latest reading, as an inference that ran `during` this time arrives.
    pub(super) fn add(&mut self, during: Window, (time, bytes): (Timestamp, i64)) {
        if time <= *self.newest.get_or_insert(during.end) || time > during.end {
            return;
        }
        self.newest = Some(time);
        if self.seen.trailing_zeros() >= self.halvings {
            self.readings.push((time, bytes));
        }
        self.seen += 1;
        if self.readings.len() == MAX_READINGS {
            self.readings = self.readings.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// Bytes a second, if memory grew steadily. The first part is left out, because caches and pools fill then.
    pub(crate) fn steady_rate(&self) -> Option<f64> {
        let last = self.readings.len().checked_sub(1)?;
        if last < PARTS {
            return None;
        }
        // Memory that was given back later was not leaked, so each level is the lowest from its time on.
        let level = |part: usize| {
            let later = &self.readings[part * last / PARTS..];
            let lowest = later.iter().map(|(_, bytes)| *bytes).min();
            (later[0].0, lowest.unwrap_or(0))
        };
        let growth = |from: usize, to: usize| {
            let ((start, before), (end, after)) = (level(from), level(to));
            let bytes = after.saturating_sub(before);
            (bytes, bytes as f64 * 1e9 / end.since(start) as f64)
        };

        let (bytes, rate) = growth(1, PARTS);
        let is_steady = (1..PARTS).all(|part| growth(part, part + 1).1 >= STEADY * rate);
        (bytes >= LEAST_GROWTH && is_steady).then_some(rate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MB: i64 = 1_000_000;

    /// The rate, given a reading at each of `count` seconds.
    fn rate(count: i64, bytes: impl Fn(i64) -> i64) -> Option<f64> {
        let mut growth = MemoryGrowth::default();
        for second in 0..count {
            let start = Timestamp(second * 1_000_000_000);
            let end = start.plus(1000);
            growth.add(Window { start, end }, (start, bytes(second)));
        }
        assert!(growth.readings.len() < MAX_READINGS);
        growth.steady_rate()
    }

    #[test]
    fn a_leak_has_its_rate_however_long_the_run() {
        for count in [6, 40, 100_000] {
            assert_eq!(rate(count, |second| (50 + 2 * second) * MB), Some(2e6));
        }
        let after_warming_up = |second: i64| (30 * second.min(5) + second) * MB;
        assert_eq!(rate(100, after_warming_up), Some(1e6));
    }

    #[test]
    fn other_shapes_are_no_leak() {
        type Shape = fn(i64) -> i64;
        let shapes: [(&str, Shape); 6] = [
            ("flat", |_| 50 * MB),
            ("warming up", |second| second.min(60) * MB),
            ("levelling off", |second| {
                900 * MB - 900 * MB / (1 + second / 9)
            }),
            ("one step", |second| (second / 80) * 50 * MB),
            ("given back", |second| (second % 50) * MB),
            ("tiny", |second| second * 4096),
        ];
        for (shape, bytes) in shapes {
            assert_eq!(rate(100, bytes), None, "{shape}");
        }
        assert_eq!(rate(4, |second| second * 9 * MB), None);
    }
}
