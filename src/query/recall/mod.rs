//! Recovers detail that the store keeps only summaries of, by replaying a target's packets into a second engine.

mod inferences;
mod replay;
mod samples;
mod target_excerpt;

use std::io;
use std::sync::atomic::AtomicBool;

pub(crate) use target_excerpt::TargetExcerpt;

use self::replay::Replay;
use crate::engine::Shared;
use crate::model::{Counter, Inference, NetworkId, SeriesId, TargetId};
use crate::store::{SeriesExcerpt, Window};

/// A request to read something again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Recall {
    pub(crate) target: TargetId,
    pub(crate) what: RecallKind,
}

/// What to read again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RecallKind {
    Samples(Window, Vec<(SeriesId, Counter)>),
    /// The inferences of a network around this number.
    Inferences(NetworkId, u64),
    /// All that is known of the target, counting only what starts in this window.
    TargetExcerpt(Window),
}

/// What could be read again.
#[derive(Debug, Default)]
pub(crate) struct Recalled {
    /// In the order of the series that were asked for.
    pub(crate) excerpts: Vec<SeriesExcerpt>,
    /// Sorted by number. The numbers are the store's, not the replay's.
    pub(crate) inferences: Vec<Inference>,
    pub(crate) excerpt: Option<Box<TargetExcerpt>>,
}

impl Recall {
    /// Reads what is asked for, unless `cancel` is raised first.
    pub(crate) fn run(&self, engine: &Shared, cancel: &AtomicBool) -> io::Result<Recalled> {
        let replay = Replay {
            engine,
            target: self.target,
            cancel,
        };
        let mut found = Recalled::default();
        match &self.what {
            RecallKind::Samples(window, counters) => {
                found.excerpts = samples::read(&replay, *window, counters)?
            }
            RecallKind::Inferences(network, number) => {
                found.inferences = inferences::read(&replay, *network, *number)?;
            }
            RecallKind::TargetExcerpt(window) => {
                found.excerpt = target_excerpt::read(&replay, *window)?.map(Box::new)
            }
        }
        Ok(found)
    }
}
