//! The Layers screen's state: which network, how its table is sorted, and which inference is shown.

mod table;
mod waterfall;

use std::rc::Rc;

use self::table::Sort;
use crate::model::{Inference, NetworkId};
use crate::store::NetworkTable;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::{Action, Move, Pane, Way};
use crate::ui::recall::Recall;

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
    /// The inferences that the last frame needed and the store no longer has, and those read again.
    pub(crate) wanted: Option<Recall>,
    pub(crate) recalled: Option<(Recall, Vec<Inference>)>,
    /// What the waterfall shows.
    shown: Option<Inference>,
}

impl Layers {
    pub(crate) fn network(&self, data: &Data) -> Option<NetworkId> {
        let newest = (data.scene.networks as u32).checked_sub(1).map(NetworkId);
        let is_frozen = data.frozen.is_some();
        let last_run = || {
            data.inspect(|target_data| {
                target_data
                    .profile
                    .recent()
                    .back()
                    .map(|inference| inference.network)
            })
        };
        self.network
            .or(self
                .shown
                .as_ref()
                .map(|shown| shown.network)
                .filter(|_| is_frozen))
            .or_else(last_run)
            .or(newest)
    }

    fn table(&self, data: &Data) -> Option<Rc<NetworkTable>> {
        data.table(self.network(data)?)
    }

    /// How many lines the table would like at this width.
    pub(crate) fn line_count(&mut self, width: usize, data: &Data) -> Option<usize> {
        // Networks that take turns would make the screen flicker between them.
        if self.network.is_none()
            && self
                .shown
                .as_ref()
                .zip(self.network(data))
                .is_some_and(|(shown, now)| shown.network > now)
        {
            self.network = self.shown.as_ref().map(|shown| shown.network);
        }
        let table = self.table(data)?;
        Some(table.layers.len() + table::caveat_lines(data.target()?, table.id, width).len())
    }

    pub(crate) fn show_inference(&mut self, number: u64, data: &Data) -> Result<(), String> {
        let (first, last) = self
            .table(data)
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
        (self.network, self.inference) = (self.network(data), inference);
    }

    pub(crate) fn update(&mut self, action: Action, data: &Data) {
        let Some(network) = self.network(data) else {
            return;
        };
        match action {
            Action::Sort => (self.sort, self.is_reversed) = (self.sort.next(), false),
            Action::Reverse => self.is_reversed ^= true,
            Action::Slowest => self.pin(
                data.inspect(|target_data| {
                    Some((target_data.profile.slowest(network)?.number, Way::Forth))
                }),
                data,
            ),
            Action::Network(way) => {
                self.network = Some(NetworkId(
                    way.cycle(network.0 as usize, data.scene.networks) as u32,
                ));
                (self.inference, self.shown) = (None, None);
            }
            _ => {}
        }
    }

    pub(crate) fn step(&mut self, pane: Pane, way: Move, data: &Data) {
        let Some(table) = self.table(data) else {
            return;
        };
        let (first, last) = table.numbers.unwrap_or_default();
        let number = self.inference.map_or(last, |(number, _)| number);
        match (way, pane) {
            (Move::Left, _) => {
                self.pin(Some((number.saturating_sub(1).max(first), Way::Back)), data)
            }
            (Move::Right, _) if self.inference.is_some() => {
                self.pin(Some(((number + 1).min(last), Way::Forth)), data)
            }
            (_, Pane::Layers) => self.rows.step(way, table.layers.len()),
            _ => self.spans.step(way, usize::MAX),
        }
        if way == Move::End {
            self.inference = None;
        }
    }

    pub(crate) fn click(&mut self, pane: Pane, y: usize) {
        match pane {
            // Its first line is the column headings.
            Pane::Layers => y
                .checked_sub(1)
                .into_iter()
                .for_each(|row| self.rows.click(row, usize::MAX)),
            _ => self.spans.click(y, usize::MAX),
        }
    }
}
