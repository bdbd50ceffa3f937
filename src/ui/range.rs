//! The range of time that the user has chosen. The tables of spans, layers and functions count only what is in it. The
//! store keeps only totals, so a range's figures come from replaying the stored packets.

use std::sync::Arc;

use super::data::Data;
use super::widgets::plot::moment;
use crate::query::{Recall, RecallKind, TargetExcerpt};
use crate::store::Window;

/// One target's range, and the result of replaying it.
#[derive(Debug, Default)]
pub(crate) struct ChosenRange {
    /// `None` for the whole capture.
    pub(crate) window: Option<Window>,
    pub(crate) reading: Reading,
}

/// How far the replay of a range has come.
#[derive(Clone, Debug, Default)]
pub(crate) enum Reading {
    /// No range is chosen.
    #[default]
    Whole,
    /// This replay has yet to finish.
    Wanted(Recall),
    Done(Arc<TargetExcerpt>),
    /// The target's packets have been evicted, so nothing could be replayed.
    Gone,
}

impl ChosenRange {
    /// The replay that must finish before the range can be shown.
    pub(crate) fn wanted(&self) -> Option<Recall> {
        match &self.reading {
            Reading::Wanted(recall) => Some(recall.clone()),
            _ => None,
        }
    }

    /// The range for a pane's title, in the times of the charts' axis.
    pub(crate) fn label(&self, data: &Data) -> Option<String> {
        let window = self.window?;
        let origin = data.snapshot.window.unwrap_or(window).start;
        let [start, end] =
            [window.start, window.end].map(|time| moment(time, origin, window.nanos() / 100));
        Some(format!("range {start} to {end}"))
    }

    /// Chooses a window of the current target's clock or, given `None`, the whole capture.
    pub(crate) fn choose(&mut self, window: Option<Window>, data: &Data) {
        if window == self.window {
            return;
        }
        self.window = window;
        self.reading = match (window, data.target()) {
            (Some(window), Some(target)) => Reading::Wanted(Recall {
                target: target.id,
                what: RecallKind::TargetExcerpt(window),
            }),
            _ => Reading::Whole,
        };
    }

    /// Takes the result of a replay, unless another range has been chosen meanwhile.
    pub(super) fn finish(&mut self, done: &Recall, excerpt: Option<Box<TargetExcerpt>>) {
        if matches!(&self.reading, Reading::Wanted(wanted) if wanted == done) {
            self.reading = excerpt.map_or(Reading::Gone, |excerpt| Reading::Done(excerpt.into()));
        }
    }
}
