//! Where moments and waits lie among a target's inferences.

use crate::model::Timestamp;
use crate::store::Window;

/// Where a moment lies among the inferences of all of a target's threads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RunPhase {
    /// Before the first inference.
    Startup,
    /// While some thread is in an inference.
    Inference,
    /// After one inference and before the next.
    Between,
    /// After the last inference so far.
    After,
}

/// The phases of one slice of time.
pub(super) struct RunPhases {
    /// When some inference was running, in order and without overlaps. Each has the sum of the lengths before it.
    busy: Vec<(Window, u64)>,
    /// From the start of the target's first inference to the end of its last so far.
    all: Window,
}

impl RunPhases {
    /// `inferences` are those that overlap the slice.
    pub(super) fn new(mut inferences: Vec<Window>, all: Window) -> Self {
        inferences.sort_unstable_by_key(|window| window.start);
        let mut busy: Vec<(Window, u64)> = Vec::new();
        for window in inferences {
            match busy.last_mut() {
                Some((last, _)) if window.start <= last.end => *last = last.union(window),
                Some(&mut (last, before_ns)) => {
                    busy.push((window, before_ns.saturating_add(last.length_ns())))
                }
                None => busy.push((window, 0)),
            }
        }
        Self { busy, all }
    }

    fn last_begun(&self, time: Timestamp) -> Option<(Window, u64)> {
        let begun = self
            .busy
            .partition_point(|(window, _)| window.start <= time);
        self.busy[..begun].last().copied()
    }

    pub(super) fn at(&self, time: Timestamp) -> RunPhase {
        match self.last_begun(time) {
            Some((window, _)) if time < window.end => RunPhase::Inference,
            _ if time < self.all.start => RunPhase::Startup,
            _ if time < self.all.end => RunPhase::Between,
            _ => RunPhase::After,
        }
    }

    /// How much of a window is in each phase. This takes no longer for a window that spans many inferences.
    pub(super) fn split(&self, during: Window) -> [(RunPhase, u64); 4] {
        let busy_until = |time: Timestamp| {
            self.last_begun(time).map_or(0, |(window, before_ns)| {
                let end = window.end.min(time);
                before_ns.saturating_add(Window { end, ..window }.length_ns())
            })
        };
        let busy_ns = busy_until(during.end).saturating_sub(busy_until(during.start));
        let end = during.end.min(self.all.start);
        let start = during.start.max(self.all.end);
        [
            (RunPhase::Startup, Window { end, ..during }.length_ns()),
            (RunPhase::Inference, busy_ns),
            (
                RunPhase::Between,
                during.overlap_ns(self.all).saturating_sub(busy_ns),
            ),
            (RunPhase::After, Window { start, ..during }.length_ns()),
        ]
    }
}
