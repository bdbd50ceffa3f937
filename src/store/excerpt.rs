//! One window of a series in full detail, gathered by reading its packets again.

use super::{History, Stats, Window};
use crate::model::{CounterInfo, Timestamp};

/// Many points to each column of the widest chart.
const DEPTH: usize = 1 << 14;

#[derive(Clone, Debug)]
pub struct Excerpt {
    window: Window,
    stats: Stats,
    pub history: History,
    /// The last sample before the window, which the first one inside is measured from.
    before: Option<(Timestamp, i64)>,
    is_complete: bool,
}

impl Excerpt {
    pub fn new(window: Window, info: &CounterInfo) -> Self {
        Self { window, stats: Stats::default(), history: History::of(info), before: None, is_complete: false }
    }

    pub fn add(&mut self, time: Timestamp, raw: i64) {
        if time < self.window.start {
            self.before = Some((time, raw));
        } else if !self.is_complete {
            for (time, raw) in self.before.take().into_iter().chain([(time, raw)]) {
                self.stats.add_and_plot(time, raw, &mut self.history, DEPTH);
            }
            self.is_complete = time > self.window.end;
        }
    }

    pub fn restart(&mut self) {
        self.before = None;
        self.stats.restart();
    }

    /// A sample beyond the window has come.
    pub fn is_complete(&self) -> bool {
        self.is_complete
    }
}
