//! The Layers screen's state: which network, how its table is sorted, and which inference is shown.

mod inference;
pub(crate) mod latency;
mod sort;
pub(crate) mod table;
pub(crate) mod waterfall;

use std::rc::Rc;

use self::sort::Sort;
use crate::model::{Inference, NetworkId, Refusal};
use crate::query::{Recall, Way};
use crate::store::NetworkTable;
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::{Move, PaneAction};

#[derive(Debug, Default)]
pub(crate) struct Layers {
    /// Absent until the user chooses: then it is the one that ran last.
    network: Option<NetworkId>,
    sort: Sort,
    is_reversed: bool,
    rows: Cursor,
    /// A number, and on which side of it to look if it is another network's. Absent follows the newest.
    inference: Option<(u64, Way)>,
    spans: Cursor,
    /// What this frame shows of the network.
    table: Option<Rc<NetworkTable>>,
    /// Inferences that the store no longer has, read again.
    pub(crate) recalled: Option<(Recall, Vec<Inference>)>,
    /// What the waterfall shows.
    shown: Option<Inference>,
}

impl Layers {
    pub(crate) fn network(&self, data: &Data) -> Option<NetworkId> {
        if self.network.is_some() {
            return self.network;
        }
        if data.frozen.is_some()
            && let Some(shown) = &self.shown
        {
            return Some(shown.network);
        }

        let last_run =
            data.with_target(|target_data| Some(target_data.profile.recent().back()?.network));
        let newest = (data.snapshot.networks as u32)
            .checked_sub(1)
            .map(NetworkId);
        last_run.or(newest)
    }

    fn newest_table(&self, data: &Data) -> Option<Rc<NetworkTable>> {
        data.table(self.network(data)?)
    }

    /// Stays with one network once they take turns, or the screen would flicker between them.
    pub(crate) fn hold_network(&mut self, data: &Data) {
        if self.network.is_none()
            && let Some(shown) = &self.shown
            && self.network(data).is_some_and(|now| shown.network > now)
        {
            self.network = Some(shown.network);
        }
    }

    /// How many lines the table would like at this width.
    pub(crate) fn line_count(&self, width: usize, data: &Data) -> Option<usize> {
        let table = self.newest_table(data)?;
        Some(table.layers.len() + table::caveat_lines(data.target()?, table.id, width).len())
    }

    pub(crate) fn show_inference(&mut self, number: u64, data: &Data) -> Result<(), String> {
        let (first, last) = self
            .newest_table(data)
            .and_then(|table| table.numbers)
            .ok_or("there are no inferences to show")?;
        if !(first..=last).contains(&number) {
            return Err(format!(
                "this network's inferences are numbered {first} to {last}"
            ));
        }
        self.pin(Some((number, Way::Forth)), data);
        Ok(())
    }

    fn pin(&mut self, inference: Option<(u64, Way)>, data: &Data) {
        self.network = self.network(data);
        self.inference = inference;
    }

    /// Left and Right go through the inferences, and End follows the newest.
    fn step_inference(&mut self, way: Move, table: &NetworkTable, data: &Data) {
        let (first, last) = table.numbers.unwrap_or_default();
        let number = self.inference.map_or(last, |(number, _)| number);
        match way {
            Move::Left => {
                let previous = number.saturating_sub(1).max(first);
                self.pin(Some((previous, Way::Back)), data);
            }
            Move::Right if self.inference.is_some() => {
                let next = (number + 1).min(last);
                self.pin(Some((next, Way::Forth)), data);
            }
            Move::End => self.inference = None,
            _ => {}
        }
    }
}

/// The keys that the table and the waterfall share.
fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (view, _, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    let layers = &mut view.layers;
    let Some(network) = layers.network(data) else {
        return Ok(());
    };

    match action {
        PaneAction::Sort => {
            layers.sort = layers.sort.next();
            layers.is_reversed = false;
        }
        PaneAction::Reverse => layers.is_reversed = !layers.is_reversed,
        PaneAction::Slowest => {
            let slowest =
                data.with_target(|target_data| Some(target_data.profile.slowest(network)?.number));
            layers.pin(slowest.map(|number| (number, Way::Forth)), data);
        }
        PaneAction::Network(way) => {
            let next = way.cycle(network.0 as usize, data.snapshot.networks);
            layers.network = Some(NetworkId(next as u32));
            layers.inference = None;
            layers.shown = None;
        }
        _ => {}
    }
    Ok(())
}
