//! One window of a series in full detail, gathered by reading its packets again.

use super::columns::Values;
use super::history::Point;
use super::{History, Stats, Window};
use crate::model::{CounterInfo, Observation, Sample};

/// Many points to each column of the widest chart.
const DEPTH: usize = 1 << 14;

#[derive(Clone, Debug)]
pub struct Excerpt {
    window: Window,
    stats: Stats,
    pub history: History,
    /// The last sample before the window, which the first one inside is measured from.
    before: Option<Sample>,
    points: Vec<Point>,
    is_complete: bool,
}

impl Excerpt {
    pub fn new(window: Window, info: &CounterInfo) -> Self {
        Self {
            window,
            stats: Stats::default(),
            history: History::of(info),
            before: None,
            points: Vec::new(),
            is_complete: false,
        }
    }

    pub fn add(&mut self, sample: Sample) {
        if sample.time.plus(self.stats.spread_ns()) < self.window.start {
            self.before = Some(sample);
        } else if !self.is_complete {
            self.plot(Some(sample));
            self.is_complete = sample.time > self.window.end && !self.stats.owes_rate_at(self.window.end);
        }
    }

    /// Charts the sample before the window, if that has yet to be done, and then `next`.
    fn plot(&mut self, next: Option<Sample>) {
        for sample in self.before.take().into_iter().chain(next) {
            let values = Values::of(std::slice::from_ref(&sample));
            self.stats.plot(values, &mut self.history, DEPTH, &mut self.points);
            self.stats.add(values);
        }
    }

    /// Takes what the host says of the time that the series' rate is over.
    pub fn observe(&mut self, observation: Observation) {
        if self.is_complete {
            return;
        }
        if let Observation::Ended(_) = observation {
            self.plot(None);
        }
        self.stats.observe(observation, Some(&mut self.history), DEPTH);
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
