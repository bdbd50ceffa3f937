//! The Layers screen's state: which network, which of its layers, and which inference.

pub(crate) mod detail;
mod field;
mod inference;
pub(crate) mod latency;
mod lead;
mod listing;
mod overviews;
mod rows;
mod spread;
pub(crate) mod table;
pub(crate) mod waterfall;

use std::rc::Rc;
use std::sync::Arc;

use self::detail::OpenLayer;
use self::latency::Latency;
use self::listing::{Arrangement, BACKEND, KIND, Listing};
use self::overviews::Overviews;
use self::waterfall::Waterfall;
use super::functions;
use crate::model::{Inference, NetworkId, Refusal};
use crate::query::breakdown::{Group, Grouping};
use crate::query::functions::{LayerChoice, Scope};
use crate::query::{Overview, Recall, Subject, Way};
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::prompt::Question;
use crate::ui::range::{ChosenRange, Reading};
use crate::ui::table::{Pane, Screen};

#[derive(Debug, Default)]
pub(crate) struct Layers {
    /// Absent until the user chooses: then it is the one that ran last.
    network: Option<NetworkId>,
    /// How often the statistics have been started afresh; absent if they cover everything.
    restarts: Option<u64>,
    pub(crate) overviews: Overviews,
    /// What this frame shows of the network.
    listing: Option<Listing>,
    /// That is not yet what the user has asked for.
    is_pending: bool,
    arrangement: Arrangement,
    /// Totals take the place of the layers.
    grouping: Option<Grouping>,
    /// The filter of the totals, while the table lists those.
    group_filter: String,
    rows: Cursor,
    groups: Cursor,
    /// The line of the pane on which the table's rows begin.
    first_row: usize,
    /// A number, and on which side of it to look if it is another network's. Absent follows the newest.
    inference: Option<(u64, Way)>,
    /// Inferences that the store no longer has, read again.
    pub(crate) recalled: Option<(Recall, Vec<Inference>)>,
    /// What the waterfall shows.
    shown: Option<Inference>,
    waterfall: Waterfall,
    latency: Latency,
    open: Option<OpenLayer>,
}

/// Brings what all of the screen's panes show up to date.
pub(crate) fn refresh(app: &mut App) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    view.layers.refresh(&view.range, data);
    app.wanted = view.range.wanted();
}

impl Layers {
    fn network(&self, data: &Data) -> Option<NetworkId> {
        if self.network.is_some() {
            return self.network;
        }
        if data.frozen.is_some()
            && let Some(overview) = self.overview()
        {
            return Some(overview.subject.network);
        }

        let last_run =
            data.with_target(|target_data| Some(target_data.profile.recent().back()?.network));
        let newest = (data.snapshot.networks as u32)
            .checked_sub(1)
            .map(NetworkId);
        last_run.or(newest)
    }

    fn overview(&self) -> Option<&Rc<Overview>> {
        Some(&self.listing.as_ref()?.overview)
    }

    /// Stays with one network once they take turns, or the screen would flicker between them.
    fn hold_network(&mut self, data: &Data) {
        if self.network.is_none()
            && let Some(shown) = &self.shown
            && self.network(data).is_some_and(|now| shown.network > now)
        {
            self.network = Some(shown.network);
        }
    }

    pub(crate) fn refresh(&mut self, range: &ChosenRange, data: &Data) {
        self.hold_network(data);
        let (Some(target), Some(network)) = (data.target(), self.network(data)) else {
            return;
        };

        let subject = |portion, restarts| Subject {
            target: target.id,
            network,
            portion,
            restarts,
        };
        let is_current = match range.reading() {
            Reading::Whole => self.overviews.refresh(subject(None, self.restarts), data),
            Reading::Done(portion) => self
                .overviews
                .refresh(subject(Some(Arc::clone(portion)), None), data),
            Reading::Wanted(_) => false,
            Reading::Gone => {
                self.overviews.newest = None;
                true
            }
        };
        self.is_pending = !is_current;

        let Some(newest) = &self.overviews.newest else {
            self.listing = None;
            return;
        };
        let is_listed = self.listing.as_ref().is_some_and(|listing| {
            Rc::ptr_eq(&listing.overview, newest) && listing.arrangement == self.arrangement
        });
        if !is_listed {
            self.listing = Some(Listing::of(Rc::clone(newest), self.arrangement.clone()));
        }
    }

    /// The filter of whatever the table lists.
    fn filter(&self) -> &str {
        match self.grouping {
            Some(_) => &self.group_filter,
            None => &self.arrangement.filter,
        }
    }

    /// The totals that match their filter. Empty while the table lists layers.
    fn listed_groups(&self) -> Vec<&Group> {
        let (Some(overview), Some(grouping)) = (self.overview(), self.grouping) else {
            return Vec::new();
        };
        let filter = self.group_filter.to_lowercase();
        let name = filter.trim_start_matches(KIND).trim_start_matches(BACKEND);
        let groups = overview.groups(grouping).iter();
        Vec::from_iter(groups.filter(|group| group.name.to_lowercase().contains(name)))
    }

    pub(crate) fn set_filter(&mut self, text: &str) {
        if self.grouping.is_some() {
            self.group_filter = text.into();
        } else if self.arrangement.filter != text {
            self.arrangement.filter = text.into();
            self.rows = Cursor::default();
        }
    }

    /// Any of the network's inferences, whichever the table covers.
    pub(crate) fn show_inference(&mut self, number: u64, data: &Data) -> Result<(), String> {
        let network = self.network(data);
        let (first, last) = data
            .with_target(|target_data| target_data.profile.numbers(network?))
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
    fn step_inference(&mut self, way: Move, data: &Data) {
        if way == Move::End {
            self.inference = None;
        }
        let Some((first, last)) = self.overview().and_then(|overview| overview.table.numbers)
        else {
            return;
        };

        let number = self.inference.map_or(last, |(number, _)| number);
        match way {
            Move::Left => {
                let previous = number.saturating_sub(1).clamp(first, last);
                self.pin(Some((previous, Way::Back)), data);
            }
            Move::Right if self.inference.is_some() => {
                let next = (number + 1).clamp(first, last);
                self.pin(Some((next, Way::Forth)), data);
            }
            _ => {}
        }
    }

    /// Counts only the inferences from now on or, if not `is_afresh`, all of them again.
    fn count_from_now(&mut self, is_afresh: bool, data: &Data) {
        data.with_engine(|engine, id| {
            let Some(stored) = engine
                .targets
                .iter_mut()
                .find(|stored| stored.target.id == id)
            else {
                return;
            };
            if is_afresh {
                stored.profile.start_afresh();
            } else {
                stored.profile.count_all();
            }
        });
        self.restarts = is_afresh.then(|| self.restarts.unwrap_or(0) + 1);
        self.inference = None;
    }
}

/// The keys that the screen's panes share.
fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (view, _, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    let layers = &mut view.layers;
    layers.refresh(&view.range, data);
    let Some(network) = layers.network(data) else {
        return Ok(());
    };

    match action {
        PaneAction::Sort => {
            let has_macs = layers
                .listing
                .as_ref()
                .is_some_and(|listing| listing.has_macs);
            layers.arrangement.sort = layers.arrangement.sort.next(has_macs);
            layers.arrangement.is_reversed = false;
            layers.grouping = None;
        }
        PaneAction::Reverse => {
            layers.arrangement.is_reversed = !layers.arrangement.is_reversed;
            layers.grouping = None;
        }
        PaneAction::Group(grouping) => {
            layers.grouping = (layers.grouping != Some(grouping)).then_some(grouping);
            layers.groups = Cursor::default();
            layers.group_filter.clear();
            app.go_to(Screen::Layers, Pane::Layers);
        }
        PaneAction::Filter => {
            let filter = layers.filter().into();
            app.go_to(Screen::Layers, Pane::Layers);
            app.ask(Question::LayerFilter, filter);
        }
        PaneAction::Slowest => {
            let slowest = layers.overview().and_then(|overview| overview.slowest);
            layers.pin(slowest.map(|number| (number, Way::Forth)), data);
        }
        PaneAction::Network(way) => {
            let next = way.cycle(network.0 as usize, data.snapshot.networks);
            layers.network = Some(NetworkId(next as u32));
            layers.inference = None;
            layers.shown = None;
            if app.pane() == Pane::Layer {
                app.go_to(Screen::Layers, Pane::Layers);
            }
        }
        PaneAction::Functions => return show_functions(app),
        PaneAction::Afresh if !data.is_live => {
            return Err("a file has no statistics to start afresh; m chooses a range of it".into());
        }
        PaneAction::Afresh | PaneAction::FitAll => {
            layers.count_from_now(action == PaneAction::Afresh, data);
            latency::choose(view, None, data);
        }
        _ => latency::act(app, action),
    }
    Ok(())
}

/// Goes to the functions of the layer that is open, or under the cursor.
fn show_functions(app: &mut App) -> ActionResult {
    let (view, _) = app.view().ok_or(Refusal::NoTarget)?;
    let layers = &view.layers;
    let listing = layers.listing.as_ref().ok_or("there is no layer yet")?;
    let id = match app.pane() {
        Pane::Layer => layers.open.as_ref().map(|open| open.id),
        Pane::Waterfall => layers.waterfall.current_layer(),
        _ if layers.grouping.is_some() => None,
        _ => listing
            .items
            .get(layers.rows.index)
            .and_then(|item| listing.row(*item)?.id),
    };

    let layer = id.and_then(|id| LayerChoice::of(id, &listing.overview.subject, &app.data.engine));
    let layer = layer.ok_or("put the cursor on one layer to see its functions")?;
    functions::show(
        app,
        Scope {
            layer: Some(layer),
            ..Scope::default()
        },
    );
    Ok(())
}

/// Undoes one thing: a mark, the totals, the filter, and last the range.
fn back(app: &mut App) -> bool {
    let Some((view, _, data)) = app.view_mut() else {
        return false;
    };
    let layers = &mut view.layers;
    if layers.latency.cancel() {
        return true;
    }

    if !layers.filter().is_empty() {
        layers.set_filter("");
    } else if layers.grouping.is_some() {
        layers.grouping = None;
    } else if view.range.window().is_some() {
        latency::choose(view, None, data);
    } else {
        return false;
    }
    true
}
