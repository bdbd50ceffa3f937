//! One window of a series in full detail, gathered by reading its packets again.

use super::history::Point;
use super::{Depths, History, Stats, Window};
use crate::model::{CounterInfo, Observation, Sample};

/// How many points an excerpt keeps: enough to give each column of the widest chart many of them.
const DEPTH: usize = 1 << 14;

/// One series' samples in a window, and one on each side of it. `TargetExcerpt` is the same for a whole target.
#[derive(Clone, Debug)]
pub struct SeriesExcerpt {
    window: Window,
    stats: Stats,
    /// The points in the window.
    pub history: History,
    /// The last sample before the window, which the first one inside is measured from.
    before: Option<Sample>,
    /// The first sample beyond the window, and how many in a row have been beyond it. A short streak may
    /// be outliers with wrong timestamps, after which the series returns to the window.
    beyond: Option<(Sample, usize)>,
    points: Vec<Point>,
}

impl SeriesExcerpt {
    /// An empty excerpt of the counter that `info` describes.
    pub fn new(window: Window, info: &CounterInfo) -> Self {
        Self {
            window,
            stats: Stats::default(),
            history: History::of(info),
            before: None,
            beyond: None,
            points: Vec::new(),
        }
    }

    /// Takes the series' next sample, wherever it lies.
    pub fn add(&mut self, sample: Sample) {
        if self.is_complete() {
            return;
        }
        // A sample's amount can be charted up to `spread` away from its timestamp.
        let spread = self.stats.spread_ns();
        if sample.time > self.window.end.plus(spread) {
            self.beyond.get_or_insert((sample, 0)).1 += 1;
            return;
        }

        // Any samples beyond the window were outliers. Their counts are left out, so no rate spans them.
        if self.beyond.take().is_some() {
            self.restart();
        }
        if sample.time.plus(spread) < self.window.start {
            self.before = Some(sample);
        } else {
            self.chart(Some(sample));
        }
    }

    /// Charts the sample before the window, if that has yet to be done, and then `next`.
    fn chart(&mut self, next: Option<Sample>) {
        let depths = Depths {
            points: DEPTH,
            ..Depths::default()
        };
        for sample in self.before.take().into_iter().chain(next) {
            let value = std::iter::once((sample.time, sample.raw));
            self.stats
                .add_values(value, Some(&mut self.history), depths, &mut self.points);
        }
    }

    /// Takes the start or the end of the time during which the series was being counted.
    pub fn observe(&mut self, observation: Observation) {
        if self.beyond.is_some() {
            return;
        }
        if let Observation::Ended(_) = observation {
            self.chart(None);
        }
        self.stats
            .observe(observation, Some(&mut self.history), DEPTH);
    }

    /// The next sample does not follow on from the last.
    pub(crate) fn restart(&mut self) {
        if self.beyond.is_none() {
            self.before = None;
            self.stats.restart();
        }
    }

    /// The series has left the window for good.
    pub(crate) fn is_complete(&self) -> bool {
        self.beyond
            .is_some_and(|(_, count)| count > History::MAX_OUTLIERS)
    }

    /// No more samples will come, so the chart can be drawn up to the window's end.
    pub(crate) fn finish(&mut self) {
        if let Some((sample, _)) = self.beyond.take() {
            self.chart(Some(sample));
        }
    }
}
