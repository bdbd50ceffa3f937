//! Matches samples and turns on a core with the layers and spans of their time, and keeps a preview for live screens.
//!
//! Events can arrive very late, so a [`Matcher`] keeps a long backlog, which each query must settle in a copy.
//! That takes up to 50 ms, which is too much for a screen that asks again and again. So while a screen is asking,
//! a second matcher gets the same events and keeps only the last moments waiting. If an event comes too late for
//! that preview, the preview is made again from the first matcher, and waits longer.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::memory_maps::MemoryMaps;
use super::tally::Tally;
use crate::model::Timestamp;
use crate::store::Limited;
use crate::store::stretches::Stretches;

/// How long the preview waits for late events at first. Our own sampler sends its turns within 150 ms.
const FIRST_LAG_NS: i64 = 400_000_000;
/// A preview that had to wait longer would save nothing.
const LONGEST_LAG_NS: i64 = 60_000_000_000;
/// With more events than this between two queries, as in a flood, a preview costs more than it saves.
const MOST_UNASKED: usize = 1 << 17;

#[derive(Clone, Debug, Default)]
pub(super) struct Matcher {
    pub(super) tally: Tally,
    pub(super) stretches: Stretches,
}

impl Matcher {
    #[inline]
    fn make_room(&mut self, maps: &MemoryMaps) -> Limited {
        let mut result = Ok(());
        self.stretches
            .make_room(|slice| result = result.and(self.tally.settle(slice, maps)));
        result
    }

    fn weight(&self) -> usize {
        self.tally.weight() + self.stretches.weight()
    }
}

/// The matcher that reports use, and its preview. The preview has had every event in time, or is absent.
#[derive(Debug, Default)]
pub(super) struct Matchers {
    pub(super) main: Matcher,
    preview: Option<Matcher>,
    /// How long the preview waits, beyond [`FIRST_LAG_NS`].
    extra_lag_ns: i64,
    /// How many events have come since a screen last asked. This and the next are atomic because asking only reads.
    unasked: AtomicUsize,
    is_preview_wanted: AtomicBool,
}

impl Matchers {
    /// The matcher that is quickest to settle.
    pub(super) fn quickest(&self) -> &Matcher {
        self.preview.as_ref().unwrap_or(&self.main)
    }

    /// As [`quickest`](Self::quickest), for a screen that will soon ask again.
    pub(super) fn ask(&self) -> &Matcher {
        let is_worthwhile = self.unasked.swap(0, Relaxed) <= MOST_UNASKED;
        self.is_preview_wanted.store(is_worthwhile, Relaxed);
        self.quickest()
    }

    /// Makes a change that concerns no time before `start`.
    #[inline]
    pub(super) fn add<T>(&mut self, start: Timestamp, change: impl Fn(&mut Matcher) -> T) -> T {
        *self.unasked.get_mut() += 1;
        let is_late = |preview: &mut Matcher| preview.stretches.is_settled(start);
        if self.preview.take_if(is_late).is_some() {
            let newest = self.main.stretches.schedule.newest().unwrap_or(start);
            self.extra_lag_ns = newest.since(start).saturating_mul(2);
        }
        self.change(change)
    }

    /// Makes a change that concerns no particular time.
    #[inline]
    pub(super) fn change<T>(&mut self, change: impl Fn(&mut Matcher) -> T) -> T {
        if let Some(preview) = &mut self.preview {
            change(preview);
        }
        change(&mut self.main)
    }

    /// Settles what need not wait any longer.
    #[inline]
    pub(super) fn make_room(&mut self, maps: &MemoryMaps) -> Limited {
        if *self.is_preview_wanted.get_mut() || self.preview.is_some() {
            self.advance_preview(maps);
        }
        self.main.make_room(maps)
    }

    /// A new preview catches up by one slice at a time, so that ingest never stalls.
    fn advance_preview(&mut self, maps: &MemoryMaps) {
        let lag_ns = self.extra_lag_ns.saturating_add(FIRST_LAG_NS);
        let is_wanted = self.is_preview_wanted.get_mut();
        *is_wanted &= *self.unasked.get_mut() <= MOST_UNASKED && lag_ns <= LONGEST_LAG_NS;
        let newest = self.main.stretches.schedule.newest();
        let Some(newest) = newest.filter(|_| *is_wanted) else {
            self.preview = None;
            return;
        };

        // The main matcher meets the same limits, and reports them.
        let preview = self.preview.get_or_insert_with(|| self.main.clone());
        // What a thread does after the latest inference counts towards whether it is a worker only if another follows.
        let last_end = preview.stretches.inferences().map_or(newest, |all| all.end);
        preview
            .stretches
            .settle_slice_before(newest.plus(-lag_ns).min(last_end), |slice| {
                _ = preview.tally.settle(slice, maps);
            });
        _ = preview.make_room(maps);
    }

    pub(super) fn weight(&self) -> usize {
        self.main.weight() + self.preview.as_ref().map_or(0, Matcher::weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Departure, LayerId, ProcessId, Task, ThreadId};
    use crate::store::Window;
    use crate::store::stretches::{Kind, Part, Stretch, Turn};

    const MS: i64 = 1_000_000;

    /// Adds a run of the layer that has the same number as its thread.
    fn run(matchers: &mut Matchers, thread: u32, start_ms: i64, end_ms: i64) {
        let stretch = Stretch {
            thread: ThreadId(thread),
            during: window(start_ms, end_ms),
            kind: Kind::Layer(LayerId(thread)),
            part: Part::Counted,
        };
        matchers.add(stretch.during.start, |it| it.stretches.add(stretch.clone()));
    }

    fn window(start_ms: i64, end_ms: i64) -> Window {
        Window {
            start: Timestamp(start_ms * MS),
            end: Timestamp(end_ms * MS),
        }
    }

    fn turn(matchers: &mut Matchers, thread: u32, ms: i64) {
        let task = Task {
            process: ProcessId(1),
            thread: ThreadId(thread),
        };
        let turn = Turn {
            during: window(ms, ms + 1),
            departure: Departure::Stayed,
        };
        matchers.add(turn.during.start, |it| {
            it.stretches.add_turn(task, turn, turn.during)
        });
        matchers.make_room(&MemoryMaps::default()).unwrap();
    }

    #[test]
    fn a_preview_has_little_to_settle_and_misses_no_layer_that_comes_late() {
        let mut matchers = Matchers::default();
        let cpu_ms = |matcher: &Matcher| {
            let layers = matcher.stretches.clone().into_times(false).layers;
            [1, 2].map(|id| layers.get(&LayerId(id)).map_or(0, |it| it.cpu_ns) as i64 / MS)
        };

        // Thread 1 runs a layer each millisecond, and thread 2 one that takes three seconds.
        for ms in 0..30_000 {
            run(&mut matchers, 1, ms, ms + 1);
            if ms % 3000 == 2999 {
                run(&mut matchers, 2, ms - 2999, ms + 1);
            }
            turn(&mut matchers, 1, ms);
            turn(&mut matchers, 2, ms);
            if ms % 1000 == 999 {
                assert_eq!(cpu_ms(matchers.ask()), [ms + 1, (ms + 1) / 3000 * 3000]);
            }
        }
        assert_eq!(cpu_ms(&matchers.main), [30_000, 30_000]);
        assert!(matchers.ask().stretches.backlog() < matchers.main.stretches.backlog() / 4);

        // Nobody asks any more.
        for ms in 30_000..=30_000 + MOST_UNASKED as i64 {
            turn(&mut matchers, 1, ms);
        }
        assert!(matchers.preview.is_none());
    }
}
