//! The stretch of a target's clock that the user has chosen. Every screen that totals things follows it.

use std::sync::Arc;

use super::data::Data;
use super::panes::plot::moment;
use crate::model::TargetId;
use crate::query::{Portion, Recall, RecallKind};
use crate::store::Window;

/// One target's range, and what a second reading has found in it.
#[derive(Debug, Default)]
pub(crate) struct ChosenRange {
    /// Absent for the whole capture.
    window: Option<Window>,
    reading: Reading,
}

/// How far the second reading of a range has come.
#[derive(Clone, Debug, Default)]
pub(crate) enum Reading {
    /// No range is chosen.
    #[default]
    Whole,
    /// This is yet to be read.
    Wanted(Recall),
    Done(Arc<Portion>),
    /// None of the target's packets could be read.
    Gone,
}

impl ChosenRange {
    pub(crate) fn window(&self) -> Option<Window> {
        self.window
    }

    pub(crate) fn reading(&self) -> &Reading {
        &self.reading
    }

    /// What must be read before the range can be shown.
    pub(crate) fn wanted(&self) -> Option<Recall> {
        match &self.reading {
            Reading::Wanted(recall) => Some(recall.clone()),
            _ => None,
        }
    }

    /// Its ends as the charts' time axis has them, for a pane's title.
    pub(crate) fn label(&self, data: &Data) -> Option<String> {
        let window = self.window?;
        let origin = data
            .snapshot
            .window
            .map_or(window.start, |whole| whole.start);
        let [start, end] =
            [window.start, window.end].map(|time| moment(time, origin, window.nanos() / 100));
        Some(format!("range {start} to {end}"))
    }

    /// Chooses a window of the current target's clock, or else all of it.
    pub(crate) fn choose(&mut self, window: Option<Window>, data: &Data) {
        if window == self.window {
            return;
        }
        self.window = window;
        self.reading = match (window, data.target()) {
            (Some(window), Some(target)) => Reading::Wanted(recall(target.id, window)),
            _ => Reading::Whole,
        };
    }

    /// Takes in a second reading, unless another range has been chosen meanwhile.
    pub(super) fn finish(&mut self, done: &Recall, portion: Option<Box<Portion>>) {
        if matches!(&self.reading, Reading::Wanted(wanted) if wanted == done) {
            self.reading = portion.map_or(Reading::Gone, |portion| Reading::Done(portion.into()));
        }
    }
}

fn recall(target: TargetId, window: Window) -> Recall {
    Recall {
        target,
        what: RecallKind::Portion(window),
    }
}
