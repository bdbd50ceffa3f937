//! A few sentences that sum up a network, and under them the table of its layers or of their totals.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::lead::{self, LEAST_TABLE, Lead};
use super::listing::{BACKEND, KERNEL, KIND, LayerListing};
use super::rows;
use super::state::Layers;
use crate::model::{Measure, Phase};
use crate::query::Overview;
use crate::query::breakdown::Grouping;
use crate::query::tables::layers::NETWORK_ORDER;
use crate::ui::action::Action;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::pane::{Input, Reply, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{self, ACCENT, BAD, DIM, PENDING, STRONG};
use crate::ui::widgets::canvas::{Canvas, filter_note, note};

fn why_empty(layers: &Layers, cx: &TargetContext<'_>) -> &'static str {
    let can_send = cx.target.abilities.timeline && cx.target.phase != Phase::Closed;
    match (can_send, cx.target.timeline) {
        _ if layers.is_pending => "Adding up the layers…",
        _ if cx.range.window.is_some() => {
            "Nothing of this network is left in that range. <show-all> counts the whole capture again."
        }
        (true, true) => "The timeline is on. Waiting for the application to load or run a network.",
        (true, false) => {
            "No timeline yet. Press <toggle-timeline> to switch it on, and time each layer.\n\n\
             That is safe, and names every layer, in an application that gatorscope or `gatorscope exec` started. In any \
             other, Arm NN names only the first 20 layers or so, and can run out of buffers and throw."
        }
        (false, _) => {
            "This target has sent no layer timings.\n\n\
             An Arm NN application sends them under `gatorscope --timeline`, or with m_TimelineEnabled in its profiling options. \
             For gatord to get them, start it with `gatorscope exec`."
        }
    }
}

impl Layers {
    pub(super) fn has_only_averages(&self) -> bool {
        self.overview()
            .is_some_and(|overview| overview.table.averages.is_some())
    }

    fn row_count(&self) -> usize {
        match (&self.listing, self.grouping) {
            (Some(_), Some(_)) => self.listed_groups().len(),
            (Some(listing), None) => listing.items.len(),
            (None, _) => 0,
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        match self.grouping {
            Some(_) => &mut self.groups,
            None => &mut self.rows,
        }
    }
}

fn fitted_lead(overview: &Overview, cx: &TargetContext<'_>, area: Rect) -> Lead {
    Lead::of(overview, cx, area.width.into(), area.height.into())
}

/// How many lines would show everything. Filters and totals do not change this, so the layout keeps still.
pub(crate) fn line_count(layers: &Layers, cx: &TargetContext<'_>, width: u16) -> Option<usize> {
    let listing = layers.listing.as_ref()?;
    let lead = Lead::of(&listing.overview, cx, width.into(), usize::MAX);
    let table = &listing.overview.table;
    let rows = table.layers.len() + usize::from(table.outside.is_some());
    let rows = rows.max(listing.items.len()).max(LEAST_TABLE - 1);
    Some(lead.answers.len() + 1 + rows + lead.caveats.len())
}

pub(crate) fn handle(layers: &mut Layers, cx: &TargetContext<'_>, input: Input) -> Reply {
    layers.refresh(cx);
    let (len, first_row) = (layers.row_count(), layers.first_row);
    match input {
        Input::Move(way) => {
            layers.cursor().step(way, len);
            layers.step_inference(way, cx.data);
        }
        Input::Click { y, .. } => layers.cursor().click(y, first_row),
        Input::Key(Action::Open) => return open(layers, cx.data),
        _ => return layers.handle(cx, input),
    }
    Ok(vec![])
}

/// Opens the selected layer, or lists the layers of the selected total.
fn open(layers: &mut Layers, data: &Data) -> Reply {
    if let Some(group) = layers.listed_groups().get(layers.groups.index) {
        if group.is_outside {
            return layers.open(None, data);
        }
        let prefix = match layers.grouping {
            Some(Grouping::Backend) => BACKEND,
            Some(Grouping::Kernel) => KERNEL,
            Some(Grouping::Kind) | None => KIND,
        };
        let name = group.name.trim_end_matches(Measure::Wait.suffix());
        return layers.list_layers(&format!("{prefix}{name}"));
    }
    match layers.current_row() {
        Some(row) if row.id.is_none() && row.kind.is_constant() => layers.list_constants(),
        Some(row) => layers.open(row.id, data),
        None => Ok(vec![]),
    }
}

pub(crate) fn prepare(layers: &mut Layers, cx: &TargetContext<'_>, area: Rect) {
    let Some(overview) = layers.overview() else {
        return;
    };
    let lead = fitted_lead(overview, cx, area);
    layers.first_row = lead.answers.len() + 1;
    let height = usize::from(area.height).saturating_sub(layers.first_row + lead.caveats.len());
    let len = layers.row_count();
    layers.cursor().scroll_to_cursor(len, height);
}

pub(crate) fn draw(layers: &Layers, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let Some(listing) = &layers.listing else {
        return canvas.empty(Pane::Layers.title(), why_empty(layers, cx));
    };

    let title = match layers.grouping {
        Some(grouping) => format!("By {}", grouping.noun()),
        None => Pane::Layers.title().into(),
    };
    let mut pane = canvas.framed(&title, notes(layers, listing, cx));
    let Lead { answers, caveats } = fitted_lead(&listing.overview, cx, pane.area);
    let table = answers.len()..pane.height() - caveats.len();
    pane.lines(answers);
    pane.rows(table.end..usize::MAX).lines(caveats);

    let mut inside = pane.rows(table);
    let width = inside.width();
    let cursor = layers.grouping.map_or(&layers.rows, |_| &layers.groups);
    let mut lines = match layers.grouping {
        Some(by) => rows::of_groups(listing, by, &layers.listed_groups()[cursor.shown()], width),
        None => rows::of_layers(listing, cursor.shown(), width),
    };
    // A bar in reverse video would show the opposite share, so only the name is highlighted.
    if let Some(line) = lines.get_mut(1 + cursor.index - cursor.shown().start) {
        line.spans[0].style = theme::cursor(inside.has_focus);
    }
    if layers.row_count() == 0 && !layers.filter().is_empty() {
        let noun = layers.grouping.map_or("layer", Grouping::noun);
        let why = format!("No {noun} matches. <back> clears the filter.");
        lines.push(cx.keys.say(&why).into());
    }
    inside.lines(lines);
    inside.rows(1..usize::MAX).scrollbar(cursor);
}

/// The title's notes. Those that change the meaning of the numbers come first, since the last are dropped when room is
/// short.
fn notes(layers: &Layers, listing: &LayerListing, cx: &TargetContext<'_>) -> Vec<Span<'static>> {
    let target = cx.target;
    let table = &listing.overview.table;
    let networks = cx.data.snapshot.networks;
    let place = format!("{}/{networks}", table.id.0 + 1);
    let incomplete = format!("{} incomplete", table.incomplete);
    let can_fetch_names =
        listing.has_unnamed && target.abilities.timeline && target.phase != Phase::Closed;
    let fetch_names = cx
        .keys
        .say("press <toggle-timeline> twice to fetch the names");
    let is_in_order = layers.grouping.is_none() && listing.arrangement.sort == NETWORK_ORDER;

    let mut notes = Vec::from(lead::coverage(layers, &listing.overview));
    notes.extend([
        filter_note(layers.filter()),
        note(networks > 1, place, STRONG),
        note(table.incomplete > 0, incomplete, BAD),
        note(can_fetch_names, fetch_names, PENDING),
        note(is_in_order, "in network order", ACCENT),
        Span::raw(table.heading.clone()),
        Span::styled(table.name.clone(), DIM),
    ]);
    notes
}
