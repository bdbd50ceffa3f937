//! A window of some series, read again.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::Mutex;

use super::replay::Replay;
use crate::engine::Tap;
use crate::model::{Counter, Fact, PacketNo, Sample, SeriesId};
use crate::store::{SeriesExcerpt, Target, TargetData, Window};

/// Replays the target, and returns an excerpt for each series in `wanted`.
pub(super) fn read(
    replay: &Replay<'_>,
    window: Window,
    wanted: &[(SeriesId, Counter)],
) -> io::Result<Vec<SeriesExcerpt>> {
    let excerpts = wanted
        .iter()
        .map(|(_, counter)| SeriesExcerpt::new(window, &counter.info))
        .collect();
    let excerpts = Arc::new(Mutex::new(excerpts));
    let collector = Collector {
        wanted: wanted.to_vec(),
        places: Vec::new(),
        excerpts: Arc::clone(&excerpts),
    };
    replay.run(collector, |_, _| ControlFlow::Continue(()))?;

    let mut excerpts: Vec<_> = std::mem::take(&mut excerpts.lock());
    for excerpt in &mut excerpts {
        excerpt.finish();
    }
    Ok(excerpts)
}

struct Collector {
    wanted: Vec<(SeriesId, Counter)>,
    /// For each of the replay's series, the index of the excerpt that it feeds. Eviction can make
    /// a replay number them differently.
    places: Vec<Option<usize>>,
    excerpts: Arc<Mutex<Vec<SeriesExcerpt>>>,
}

impl Tap for Collector {
    fn wants_samples(&self) -> bool {
        true
    }

    fn samples(&mut self, _: &Target, samples: &[Sample]) {
        let excerpts = &mut self.excerpts.lock();
        for sample in samples {
            if let Some(Some(place)) = self.places.get(sample.series.index()) {
                excerpts[*place].add(*sample);
            }
        }
    }

    fn fact(&mut self, _: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        match fact {
            Fact::Counter(series, counter) => {
                self.places
                    .resize(self.places.len().max(series.index() + 1), None);
                // A counter's id changes when a second source joins, so its series identifies it too.
                let is_it = |(stored, wanted): &(SeriesId, Counter)| {
                    (wanted.id == counter.id || stored == series)
                        && (wanted.core, &wanted.info) == (counter.core, &counter.info)
                };
                self.places[series.index()] = self.wanted.iter().position(is_it);
            }
            Fact::Restart(series) => {
                if let Some(Some(place)) = self.places.get(series.index()) {
                    self.excerpts.lock()[*place].restart();
                }
            }
            Fact::Observed(series, observation) => {
                if let Some(Some(place)) = self.places.get(series.index()) {
                    self.excerpts.lock()[*place].observe(*observation);
                }
            }
            _ => {}
        }
    }

    fn is_done(&self) -> bool {
        self.excerpts.lock().iter().all(SeriesExcerpt::is_complete)
    }
}
