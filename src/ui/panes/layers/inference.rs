//! The inference that the waterfall shows. It comes from the store's newest or slowest, or from a replay.

use crate::model::{Inference, LayerRun, Measure, NetworkId};
use crate::query::{Recall, RecallKind, Way, breakdown};
use crate::store::{LayerRow, NetworkTable, TargetData};
use crate::ui::cursor::Cursor;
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
    /// The user has asked for a row for each short run.
    pub(super) is_unfolded: bool,
    pub(super) cursor: Cursor,
}

/// A row of the waterfall: one layer's run, or several runs added up.
#[derive(Debug)]
pub(super) struct RunBar {
    pub(super) run: LayerRun,
    /// Why runs are added up in it, and how many. `None` for a single run.
    pub(super) fold: Option<(Fold, usize)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fold {
    Constants,
    /// Runs too short to see on the waterfall's scale.
    Short,
}

/// A run is too short to see if an inference takes this many times as long. That is the thinnest bar in a narrow pane.
const SHORT_OF_INFERENCE: u64 = 200;
/// The longest layer must also take this many times as long, so that a network of many equal layers keeps them all.
const SHORT_OF_LONGEST: u64 = 10;
/// The short layers together take at most one part in this many of an inference.
const ALL_SHORT: u64 = 20;
/// A run of a short layer gets a row after all if it is this many times the limit, so that a spike shows.
const SPIKE: u64 = 4;

/// The time below which a layer of this network is too short to see. It comes from medians, so that rows do not come
/// and go from one inference to the next.
fn shortest_visible_ns(table: &NetworkTable) -> u64 {
    let mut rows = breakdown::folded(table);
    rows.retain(|row| row.measure != Measure::Wait && !row.is_outside());
    let mut medians = Vec::from_iter(rows.iter().map(|row| row.timing.median_ns));
    medians.sort_unstable();
    let longest_ns = medians.last().copied().unwrap_or(0);

    let inference_ns = table.inferences.median_ns;
    let mut sum_ns = 0_u64;
    let first_beyond = medians.into_iter().find(|nanos| {
        sum_ns = sum_ns.saturating_add(*nanos);
        sum_ns > inference_ns / ALL_SHORT
    });
    let limit_ns = (longest_ns / SHORT_OF_LONGEST).min(inference_ns / SHORT_OF_INFERENCE);
    limit_ns.min(first_beyond.unwrap_or(limit_ns))
}

impl RunBar {
    fn single(run: &LayerRun) -> Self {
        Self {
            run: run.clone(),
            fold: None,
        }
    }

    /// One row for all of `runs`, which starts with the first. Absent if there are none.
    fn folded(fold: Fold, runs: &[&LayerRun]) -> Option<Self> {
        let mut bar = Self::single(runs.first()?);
        if runs.len() > 1 {
            bar.run.nanos = runs
                .iter()
                .map(|run| run.nanos)
                .fold(0, u64::saturating_add);
            bar.fold = Some((fold, runs.len()));
        }
        Some(bar)
    }
}

impl ShownInference {
    /// Finds the inference to show, or else asks for the replay that would.
    pub(super) fn look_up(&mut self, table: &NetworkTable, cx: &TargetContext<'_>) {
        let newest = table.numbers.map(|(_, last)| (last, Way::Back));
        let Some((number, way)) = self.pinned.or(newest) else {
            return self.show(None, table);
        };
        if matches!(&self.shown, Some(shown) if (shown.network, shown.number) == (table.id, number))
        {
            return;
        }

        let recalled = self.recalled.iter().flat_map(|(_, inferences)| inferences);
        let found = nearest(recalled, table.id, (number, way)).cloned();
        let in_store =
            |target_data: &TargetData| stored(target_data, table.id, number, way).cloned();
        self.show(found.or_else(|| cx.data.with_target(in_store)), table);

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

    /// Makes the next frame look the inference up again.
    pub(super) fn forget(&mut self) {
        self.shown = None;
        self.bars.clear();
    }

    /// Makes the waterfall's rows. Short runs share the last row. Constants share the row of the first constant,
    /// unless they are short even together.
    fn show(&mut self, inference: Option<Inference>, table: &NetworkTable) {
        self.bars.clear();
        self.is_enqueued = false;
        let limit_ns = if self.is_unfolded {
            0
        } else {
            shortest_visible_ns(table)
        };
        let is_short = |row: &LayerRow| row.timing.median_ns < limit_ns;

        let (mut constants, mut short) = (Vec::new(), Vec::new());
        let mut place_of_constants = None;
        for run in inference.iter().flat_map(|inference| &inference.runs) {
            let row = run.layer.and_then(|id| table.place_of(id));
            let row = row.map(|place| &table.layers[place]);
            self.is_enqueued |= row.is_some_and(|row| row.measure == Measure::Enqueue);
            let is_constant = row.is_some_and(|row| row.kind.is_constant());
            let folded_row = table.constants.as_ref().filter(|_| is_constant).or(row);

            if folded_row.is_some_and(is_short) && run.nanos / SPIKE < limit_ns {
                short.push(run);
            } else if is_constant {
                place_of_constants.get_or_insert(self.bars.len());
                constants.push(run);
            } else {
                self.bars.push(RunBar::single(run));
            }
        }
        if let Some((place, bar)) =
            place_of_constants.zip(RunBar::folded(Fold::Constants, &constants))
        {
            self.bars.insert(place, bar);
        }
        match short[..] {
            // Folding one run would save no row, so it keeps its place in time.
            [run] => {
                let place = self.bars.partition_point(|bar| bar.run.start <= run.start);
                self.bars.insert(place, RunBar::single(run));
            }
            _ => self.bars.extend(RunBar::folded(Fold::Short, &short)),
        }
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
