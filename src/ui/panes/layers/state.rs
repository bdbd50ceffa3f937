//! The state that the Layers screen's panes share: which network, which of its layers, and which inference.

use std::sync::Arc;
use std::time::Duration;

use super::inference::{RunBar, ShownInference};
use super::latency_chart::Latency;
use super::listing::{Arrangement, BACKEND, KERNEL, KIND, LayerListing};
use super::open_layer::{LayerDetail, OpenLayer};
use crate::model::{LayerId, LayerKind, NetworkId};
use crate::query::breakdown::{Group, Grouping};
use crate::query::functions::{LayerChoice, Scope};
use crate::query::{Overview, Subject, Way};
use crate::store::{LayerRow, Window};
use crate::ui::action::{Action, Move};
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::latest::Latest;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::range::Reading;
use crate::ui::screen::Pane;
use crate::ui::widgets::plot;

/// A network of up to this many layers is added up again for every frame, and a larger one once an [`INTERVAL`].
const CHEAP: usize = 64;
/// A network of more layers than this is added up on another thread, so that keys never wait for it.
const AFFORDABLE: usize = 512;
/// Matching this many switch records with layers takes about as long as adding up one layer.
const EVENTS_LIKE_A_LAYER: usize = 32;
/// A large table that changed more often than this could not be read, and would fill a slow link.
const INTERVAL: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Layers {
    /// The network that the user has chosen. Until there is one, the network that ran last is shown.
    network: Option<NetworkId>,
    /// How often the statistics have been started afresh; `None` if they cover everything.
    restarts: Option<u64>,
    pub(crate) overviews: Latest<Overview, Subject>,
    /// What this frame shows of the network.
    pub(super) listing: Option<LayerListing>,
    /// The listing is still that of the previous network or range.
    pub(super) is_pending: bool,
    pub(super) arrangement: Arrangement,
    /// What the table shows totals by, in place of the layers.
    pub(super) grouping: Option<Grouping>,
    /// The filter of the totals, while the table lists those.
    group_filter: String,
    /// The table's cursor among the layers.
    pub(super) rows: Cursor,
    /// The table's cursor among the totals.
    pub(super) groups: Cursor,
    /// The line of the pane on which the table's rows begin.
    pub(super) first_row: usize,
    pub(crate) inference: ShownInference,
    pub(super) latency: Latency,
    pub(super) open: Option<OpenLayer>,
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
        let newest = (data.snapshot.networks as u32).checked_sub(1);
        last_run.or(newest.map(NetworkId))
    }

    pub(super) fn overview(&self) -> Option<&Arc<Overview>> {
        Some(&self.listing.as_ref()?.overview)
    }

    /// Brings the overview up to date, or asks for a job that will. Returns whether the newest one is of `subject`.
    fn refresh_overview(&mut self, subject: Subject, data: &Data) -> bool {
        let overviews = &mut self.overviews;
        let state = subject.look_at_target(&data.engine, |stored, network| {
            let backlog = stored.stacks.backlog() / EVENTS_LIKE_A_LAYER;
            Some((
                stored.tables_edition(),
                stored.profile.layer_count(network) + backlog,
            ))
        });
        let Some((edition, layers)) = state else {
            overviews.newest = None;
            return true;
        };

        let same = overviews
            .newest
            .as_ref()
            .filter(|old| old.subject == subject);
        if let Some(same) = same
            && (same.edition == edition
                || data.frozen.is_some()
                || layers > CHEAP && overviews.must_wait(INTERVAL, data))
        {
            return true;
        }

        let is_same = same.is_some();
        if layers > AFFORDABLE || overviews.is_running() {
            overviews.request(subject);
            return is_same;
        }
        // The console counts this work as part of the frame.
        overviews.finish(
            Overview::read(&data.engine, subject).map(Arc::new),
            Duration::ZERO,
        );
        true
    }

    /// Brings the listing up to date with the capture, the network, the range and the arrangement.
    pub(crate) fn refresh(&mut self, cx: &TargetContext<'_>) {
        let data = cx.data;
        self.inference.wanted = None;
        // If an older network runs again, the networks are taking turns. Stay with one, or the screen would flicker.
        if self.network.is_none()
            && let Some(shown) = &self.inference.shown
            && self.network(data).is_some_and(|now| shown.network > now)
        {
            self.network = Some(shown.network);
        }
        let Some(network) = self.network(data) else {
            return;
        };

        let subject = |excerpt, restarts| Subject {
            target: cx.target.id,
            network,
            excerpt,
            restarts,
        };
        self.is_pending = match &cx.range.reading {
            Reading::Whole => !self.refresh_overview(subject(None, self.restarts), data),
            Reading::Done(excerpt) => {
                !self.refresh_overview(subject(Some(Arc::clone(excerpt)), None), data)
            }
            Reading::Wanted(_) => true,
            Reading::Gone => {
                self.overviews.newest = None;
                false
            }
        };

        let Some(newest) = &self.overviews.newest else {
            self.listing = None;
            return;
        };
        let is_listed = self.listing.as_ref().is_some_and(|listing| {
            Arc::ptr_eq(&listing.overview, newest) && listing.arrangement == self.arrangement
        });
        if !is_listed {
            self.listing = Some(LayerListing::of(
                Arc::clone(newest),
                self.arrangement.clone(),
            ));
        }
    }

    /// The filter of whatever the table lists.
    pub(super) fn filter(&self) -> &str {
        match self.grouping {
            Some(_) => &self.group_filter,
            None => &self.arrangement.filter,
        }
    }

    /// The totals that match their filter. Empty while the table lists layers.
    pub(super) fn listed_groups(&self) -> Vec<&Group> {
        let (Some(overview), Some(grouping)) = (self.overview(), self.grouping) else {
            return Vec::new();
        };
        let filter = self.group_filter.to_lowercase();
        let name = [KIND, BACKEND, KERNEL]
            .iter()
            .find_map(|prefix| filter.strip_prefix(prefix));
        let name = name.unwrap_or(&filter);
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

    /// Puts any of the network's inferences in the waterfall, even one outside the chosen range.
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
        self.inference.pinned = inference;
    }

    /// Left and Right go through the inferences, and End follows the newest.
    pub(super) fn step_inference(&mut self, way: Move, data: &Data) {
        if way == Move::End {
            self.inference.pinned = None;
        }
        let Some((first, last)) = self.overview().and_then(|overview| overview.table.numbers)
        else {
            return;
        };

        let number = self.inference.pinned.map_or(last, |(number, _)| number);
        match way {
            Move::Left => {
                let previous = number.saturating_sub(1).clamp(first, last);
                self.pin(Some((previous, Way::Back)), data);
            }
            Move::Right if self.inference.pinned.is_some() => {
                let next = (number + 1).clamp(first, last);
                self.pin(Some((next, Way::Forth)), data);
            }
            _ => {}
        }
    }

    /// Opens a layer. `None` stands for the row of time that no layer accounts for, which cannot be opened.
    pub(super) fn open(&mut self, id: Option<LayerId>, data: &Data) -> Reply {
        let id = id.ok_or("that time belongs to no known layer")?;
        self.network = self.network(data);
        self.open = Some(OpenLayer {
            id,
            cursor: Cursor::default(),
            detail: self
                .overview()
                .and_then(|overview| LayerDetail::read(id, overview, data)),
            first_row: 0,
        });
        Request::Focus(Pane::Layer).reply()
    }

    /// Lists the layers that match `filter`, in place of any totals.
    pub(super) fn list_layers(&mut self, filter: &str) -> Reply {
        self.grouping = None;
        self.set_filter(filter);
        Request::Focus(Pane::Layers).reply()
    }

    /// Unfolds the row of all constants.
    pub(super) fn list_constants(&mut self) -> Reply {
        self.list_layers(&format!("{KIND}{}", LayerKind::CONSTANT))
    }

    /// Brings the latency chart up to date, for a pane of this width.
    pub(super) fn plot(&mut self, width: usize, cx: &TargetContext<'_>) {
        let overview = self.listing.as_ref().map(|listing| &listing.overview);
        self.latency.plot(overview, plot::columns(width), cx);
    }

    /// Adapts to a range that has just been chosen, on this screen or another.
    pub(crate) fn follow_range(&mut self, window: Option<Window>, data: &Data) {
        self.latency.cancel();
        self.inference.pinned = None;
        if window.is_some() {
            self.network = self.network(data);
            self.latency.window = window;
        }
    }

    /// The inputs that mean the same in all of the screen's panes.
    pub(super) fn handle(&mut self, cx: &TargetContext<'_>, input: Input) -> Reply {
        self.refresh(cx);
        match (input, self.network(cx.data)) {
            (Input::Filter(text), _) => self.set_filter(&text),
            (Input::Key(Action::Back), _) => return self.back(cx),
            (Input::Key(action), Some(network)) => return self.act(action, network, cx),
            _ => return Request::PassOn.reply(),
        }
        Ok(vec![])
    }

    fn act(&mut self, action: Action, network: NetworkId, cx: &TargetContext<'_>) -> Reply {
        match action {
            Action::Sort | Action::Reverse if self.grouping.is_some() => {
                return Err(cx
                    .keys
                    .say("totals cannot be sorted; <back> goes back to the layers")
                    .into());
            }
            Action::Sort => {
                if let Some(listing) = &self.listing {
                    self.arrangement.sort = listing.next_sort();
                }
                self.arrangement.is_reversed = false;
            }
            Action::Reverse => self.arrangement.is_reversed = !self.arrangement.is_reversed,
            Action::Group(Grouping::Kernel)
                if self.grouping != Some(Grouping::Kernel)
                    && self.overview().is_none_or(|it| it.kernels.is_empty()) =>
            {
                return Err("only Arm NN's own profile of CpuAcc or GpuAcc has kernels".into());
            }
            Action::Group(grouping) => {
                self.grouping = (self.grouping != Some(grouping)).then_some(grouping);
                self.groups = Cursor::default();
                self.group_filter.clear();
                return Request::Focus(Pane::Layers).reply();
            }
            Action::Filter => {
                let ask = Request::filter(Pane::Layers, self.filter());
                return Ok(vec![Request::Focus(Pane::Layers), ask]);
            }
            Action::Slowest => {
                let slowest = self.overview().and_then(|overview| overview.slowest);
                self.pin(slowest.map(|number| (number, Way::Forth)), cx.data);
            }
            Action::Network(way) => {
                let next = way.cycle(network.0 as usize, cx.data.snapshot.networks);
                self.network = Some(NetworkId(next as u32));
                self.inference.pinned = None;
                self.inference.forget();
                if cx.console.focus == Pane::Layer {
                    return Request::Focus(Pane::Layers).reply();
                }
            }
            Action::Functions => return self.show_functions(cx),
            Action::Afresh if !cx.data.is_live => {
                let why =
                    "only live statistics can be reset; <mark-range> chooses a range of a file";
                return Err(cx.keys.say(why).into());
            }
            Action::Afresh | Action::FitAll => {
                let is_afresh = action == Action::Afresh;
                self.restarts = is_afresh.then(|| self.restarts.unwrap_or(0) + 1);
                return Ok(vec![
                    Request::CountAfresh(is_afresh),
                    Request::ChooseRange(None),
                ]);
            }
            Action::Zoom(_) | Action::Pan(_) | Action::Mark => {
                return self.change_range(action, cx);
            }
            _ => return Request::PassOn.reply(),
        }
        Ok(vec![])
    }

    fn change_range(&mut self, action: Action, cx: &TargetContext<'_>) -> Reply {
        // The chart is not read while another pane is maximised, so read it at a nominal width.
        if self.latency.window.is_none() {
            self.plot(80, cx);
        }
        let latency = &mut self.latency;
        let hint = match (action, latency.marked()) {
            _ if latency.window.is_none() => return Ok(vec![]),
            (Action::Zoom(way), _) => return Request::ChooseRange(latency.zoomed(way)).reply(),
            (Action::Pan(way), _) => return Request::ChooseRange(latency.panned(way)).reply(),
            (_, marked @ Some(_)) => {
                latency.cursor = None;
                return Ok(vec![
                    Request::ChooseRange(marked),
                    Request::Focus(Pane::Layers),
                ]);
            }
            // The first press only brings up the cursor, so that a range can start anywhere.
            _ if latency.cursor.is_none() => {
                latency.cursor = Some(0);
                "<left> and <right> move the cursor, and <mark-range> marks one end of the range"
            }
            _ => {
                latency.mark_cursor();
                "<left> and <right> move the cursor, and <mark-range> marks the other end of the range"
            }
        };
        Ok(vec![Request::Focus(Pane::Latency), Request::Say(hint)])
    }

    /// The layer under the table's cursor; `None` while the table lists totals.
    pub(super) fn current_row(&self) -> Option<&LayerRow> {
        let listing = self.listing.as_ref().filter(|_| self.grouping.is_none())?;
        listing.row(*listing.items.get(self.rows.index)?)
    }

    /// Asks for the functions of the layer that is open, or under the cursor.
    fn show_functions(&self, cx: &TargetContext<'_>) -> Reply {
        let overview = self.overview().ok_or("there is no layer yet")?;
        let id = match (cx.console.focus, self.inference.current_bar()) {
            (Pane::Layer, _) => self.open.as_ref().map(|open| open.id),
            (Pane::Waterfall, Some(RunBar { fold: None, run })) => run.layer,
            (Pane::Waterfall, _) => None,
            _ => self.current_row().and_then(|row| row.id),
        };

        let layer = id.and_then(|id| LayerChoice::of(id, &overview.subject, &cx.data.engine));
        let scope = Scope {
            layer: Some(layer.ok_or("put the cursor on one layer to see its functions")?),
            ..Scope::default()
        };
        Request::ShowFunctions(scope).reply()
    }

    /// Undoes one thing: a half-marked range, the filter, the totals, and last the range.
    fn back(&mut self, cx: &TargetContext<'_>) -> Reply {
        if self.latency.cancel() {
            return Ok(vec![]);
        }
        if !self.filter().is_empty() {
            self.set_filter("");
        } else if self.grouping.is_some() {
            self.grouping = None;
        } else if cx.range.window.is_some() {
            return Request::ChooseRange(None).reply();
        } else {
            return Request::PassOn.reply();
        }
        Ok(vec![])
    }
}
