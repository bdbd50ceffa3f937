//! The inference that the waterfall shows. It comes from the store's newest or slowest, or from a replay.

use crate::model::{Inference, LayerRun, Measure, NetworkId};
use crate::query::{Recall, RecallKind, Way};
use crate::store::{NetworkTable, TargetData};
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::pane::TargetContext;

#[derive(Debug, Default)]
pub(crate) struct ShownInference {
    /// The number that the user has gone to, and on which side of it to look if that inference is another network's.
    /// `None` follows the newest.
    pub(super) pinned: Option<(u64, Way)>,
    pub(super) shown: Option<Inference>,
    /// The replay that would find the inference, if the store no longer has it.
    pub(crate) wanted: Option<Recall>,
    /// The last such replay, with the inferences that it found.
    pub(crate) recalled: Option<(Recall, Vec<Inference>)>,
    /// The waterfall's rows.
    pub(super) bars: Vec<RunBar>,
    /// Some of the times measure only how long a layer took to enqueue.
    pub(super) is_enqueued: bool,
    pub(super) cursor: Cursor,
}

/// A row of the waterfall: one layer's run, or the runs of all constants added up.
#[derive(Debug)]
pub(super) struct RunBar {
    pub(super) run: LayerRun,
    /// How many runs are added up in it.
    pub(super) count: usize,
}

impl ShownInference {
    /// Finds the inference to show, or else asks for the replay that would.
    pub(super) fn look_up(&mut self, table: &NetworkTable, cx: &TargetContext<'_>) {
        let newest = table.numbers.map(|(_, last)| (last, Way::Back));
        let Some((number, way)) = self.pinned.or(newest) else {
            return self.show(None, cx.data);
        };
        if matches!(&self.shown, Some(shown) if (shown.network, shown.number) == (table.id, number))
        {
            return;
        }

        let recalled = self.recalled.iter().flat_map(|(_, inferences)| inferences);
        let found = nearest(recalled, table.id, (number, way)).cloned();
        let in_store =
            |target_data: &TargetData| stored(target_data, table.id, number, way).cloned();
        self.show(found.or_else(|| cx.data.with_target(in_store)), cx.data);

        let recall = Recall {
            target: cx.target.id,
            what: RecallKind::Inferences(table.id, number),
        };
        match (&self.shown, &self.recalled) {
            (Some(shown), _) => self.pinned = self.pinned.map(|(_, way)| (shown.number, way)),
            (None, Some((done, _))) if *done == recall => {}
            (None, _) => self.wanted = Some(recall),
        }
    }

    /// Makes the waterfall's rows, with all constants folded into the row of the first.
    pub(super) fn show(&mut self, inference: Option<Inference>, data: &Data) {
        self.bars.clear();
        self.is_enqueued = false;
        data.with_target(|stored| {
            let mut constants: Option<usize> = None;
            for run in &inference.as_ref()?.runs {
                let layer = run.layer.and_then(|id| stored.profile.layer(id));
                self.is_enqueued |= layer.is_some_and(|layer| layer.measure == Measure::Enqueue);
                if layer.is_some_and(|layer| layer.kind.is_constant()) {
                    if let Some(place) = constants {
                        let bar = &mut self.bars[place];
                        bar.run.nanos = bar.run.nanos.saturating_add(run.nanos);
                        bar.count += 1;
                        continue;
                    }
                    constants = Some(self.bars.len());
                }
                let run = run.clone();
                self.bars.push(RunBar { run, count: 1 });
            }
            Some(())
        });
        self.shown = inference;
    }

    pub(super) fn current_bar(&self) -> Option<&RunBar> {
        self.bars.get(self.cursor.index)
    }
}

/// As [`nearest`], among the inferences that the store still has: the recent ones, and the slowest.
fn stored(
    target_data: &TargetData,
    network: NetworkId,
    number: u64,
    way: Way,
) -> Option<&Inference> {
    for profile in [&target_data.profile, target_data.profile.counted()] {
        if let Some(slowest) = profile.slowest(network)
            && slowest.number == number
        {
            return Some(slowest);
        }
    }

    let recent = target_data.profile.recent();
    let place = recent.partition_point(|inference| inference.number < number);
    let near = match way {
        Way::Forth => recent.range(place.saturating_sub(1)..),
        Way::Back => recent.range(..recent.len().min(place + 1)),
    };
    nearest(near, network, (number, way))
}

/// The network's inference that has this number, or else the nearest in the direction `way`. `None` if the number is
/// outside the run of inferences in `all`, since a nearer one might be missing.
fn nearest<'a>(
    all: impl DoubleEndedIterator<Item = &'a Inference> + Clone,
    network: NetworkId,
    (number, way): (u64, Way),
) -> Option<&'a Inference> {
    let reaches = all.clone().next()?.number <= number && number <= all.clone().next_back()?.number;
    if !reaches {
        return None;
    }

    let mut own = all.filter(|inference| inference.network == network);
    if way == Way::Forth {
        own.find(|inference| inference.number >= number)
    } else {
        own.rfind(|inference| inference.number <= number)
    }
}
