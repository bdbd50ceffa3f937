//! The answer, and under it the table of a network's layers or of their totals.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::field::Field;
use super::lead::{self, Lead};
use super::listing::{BACKEND, KIND, Listing};
use super::{Layers, back, detail, rows};
use crate::model::{LayerKind, Measure, Phase};
use crate::query::breakdown::Grouping;
use crate::store::Target;
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::canvas::note;
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    back,
    ..Handlers::drawing(draw)
};

/// The answer gives way until the table has this many lines, with its headings.
const LEAST_TABLE: usize = 4;

fn why_empty(target: &Target) -> &'static str {
    match (
        target.abilities.timeline && target.phase != Phase::Closed,
        target.timeline,
    ) {
        (true, true) => "The timeline is on. Waiting for the application to load or run a network.",
        (true, false) => {
            "No timeline yet. Press t to switch it on.\n\n\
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

/// The words of the current network, for a pane of this width.
fn lead(app: &App, width: u16) -> Option<Lead> {
    let (view, target) = app.view()?;
    let room = Rect { width, ..app.body };
    Some(Lead::of(app, target, view.layers.overview()?, room))
}

/// The same, cut down to leave room for the table. The caveats get up to half of the pane.
fn fitted_lead(app: &App, area: Rect) -> Option<Lead> {
    let mut lead = lead(app, area.width)?;
    let height = usize::from(area.height);
    lead.caveats.truncate(height / 2);
    lead.answers
        .truncate((height - lead.caveats.len()).saturating_sub(LEAST_TABLE));
    Some(lead)
}

/// How many lines the pane would like. No filter or total changes that, so the panes stay put.
pub(crate) fn line_count(app: &App, room: Rect) -> Option<usize> {
    let lead = lead(app, room.width)?;
    let listing = app.view()?.0.layers.listing.as_ref()?;
    let rows = listing.overview.table.layers.len().max(listing.items.len());
    Some(lead.answers.len() + 1 + rows + lead.caveats.len())
}

fn step(app: &mut App, way: Move) {
    if let Some((view, _, data)) = app.view_mut() {
        let layers = &mut view.layers;
        layers.refresh(&view.range, data);
        let len = layers.row_count();
        layers.cursor().step(way, len);
        layers.step_inference(way, data);
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    if let Some((view, ..)) = app.view_mut()
        && let Some(row) = y.checked_sub(view.layers.first_row)
    {
        view.layers.cursor().click(row, usize::MAX);
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    if action != PaneAction::OpenLayer {
        return super::act(app, action);
    }
    let Some((view, _, data)) = app.view_mut() else {
        return Ok(());
    };
    let layers = &mut view.layers;
    layers.refresh(&view.range, data);
    let Some(listing) = &layers.listing else {
        return Ok(());
    };

    if let Some(grouping) = layers.grouping {
        if let Some(group) = layers.listed_groups().get(layers.groups.index) {
            let prefix = if grouping == Grouping::Kind {
                KIND
            } else {
                BACKEND
            };
            let name = group.name.trim_end_matches(Measure::Wait.suffix());
            let filter = format!("{prefix}{name}");
            layers.grouping = None;
            layers.set_filter(&filter);
        }
        return Ok(());
    }

    let item = listing.items.get(layers.rows.index);
    let Some(row) = item.and_then(|item| listing.row(*item)) else {
        return Ok(());
    };
    match row.id {
        Some(id) => detail::open(app, id),
        None if row.kind.is_constant() => layers.list_constants(),
        None => return Err(detail::NO_LAYER.into()),
    }
    Ok(())
}

impl Layers {
    /// Unfolds the row of all constants.
    pub(super) fn list_constants(&mut self) {
        self.grouping = None;
        self.set_filter(&format!("{KIND}{}", LayerKind::CONSTANT));
    }
}

fn prepare(app: &mut App, area: Rect) {
    let (Some(lead), Some((view, ..))) = (fitted_lead(app, area), app.view_mut()) else {
        return;
    };
    let layers = &mut view.layers;

    layers.first_row = lead.answers.len() + 1;
    let height = usize::from(area.height).saturating_sub(layers.first_row + lead.caveats.len());
    let len = layers.row_count();
    layers.cursor().scroll_to_cursor(len, height);
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let layers = &view.layers;
    let Some(listing) = &layers.listing else {
        let why = if layers.is_pending {
            "Adding up the layers…"
        } else if view.range.window().is_some() {
            "Nothing of this network is left in that range. 0 counts the whole capture again."
        } else {
            why_empty(target)
        };
        return canvas.framed(Pane::Layers.title(), []).explain(why);
    };

    let title = match layers.grouping {
        Some(grouping) => format!("By {}", rows::noun(grouping)),
        None => Pane::Layers.title().into(),
    };
    let mut pane = canvas.framed(&title, notes(app, layers, listing, target));
    let Some(Lead { answers, caveats }) = fitted_lead(app, pane.area) else {
        return;
    };
    let table = answers.len()..pane.height() - caveats.len();
    pane.lines(answers);
    pane.rows(table.end..usize::MAX).lines(caveats);

    let mut inside = pane.rows(table);
    let width = inside.width();
    let (cursor, mut lines) = match layers.grouping {
        Some(grouping) => (
            layers.groups,
            rows::of_groups(
                listing,
                grouping,
                &layers.listed_groups()[layers.groups.shown()],
                width,
                theme,
            ),
        ),
        None => (
            layers.rows,
            rows::of_layers(listing, layers.rows.shown(), width, theme),
        ),
    };
    // A reversed bar would read as its opposite, so the cursor marks only the name.
    if let Some(line) = lines.get_mut(1 + cursor.index - cursor.shown().start) {
        line.spans[0].style = theme.cursor(inside.has_focus);
    }
    if layers.row_count() == 0 && !layers.filter().is_empty() {
        let noun = layers.grouping.map_or("layer", rows::noun);
        lines.push(format!("No {noun} matches. Esc clears the filter.").into());
    }
    inside.lines(lines);
    inside
        .rows(1..usize::MAX)
        .scrollbar(&cursor.shown(), layers.row_count());
}

/// What changes the meaning of the numbers comes first, since the last notes go when room is short.
fn notes(app: &App, layers: &Layers, listing: &Listing, target: &Target) -> Vec<Span<'static>> {
    let theme = app.theme;
    let table = &listing.overview.table;
    let networks = app.data.snapshot.networks;
    let filter = layers.filter();
    let is_listed = layers.grouping.is_none();
    let can_fetch_names =
        listing.has_unnamed && target.abilities.timeline && target.phase != Phase::Closed;

    let mut notes = Vec::from(lead::coverage(app, layers, &listing.overview));
    notes.extend([
        note(!filter.is_empty(), format!("/{filter}"), theme.accent()),
        note(
            networks > 1,
            format!("{}/{networks}", table.id.0 + 1),
            theme.strong(),
        ),
        note(
            table.incomplete > 0,
            format!("{} incomplete", table.incomplete),
            theme.bad(),
        ),
        note(
            can_fetch_names,
            "t twice fetches the names",
            theme.pending(),
        ),
        note(
            is_listed && listing.arrangement.sort == Field::Order,
            "in network order",
            theme.accent(),
        ),
        Span::raw(table.title.clone()),
        Span::styled(table.name.clone(), theme.dim()),
    ]);
    notes
}
