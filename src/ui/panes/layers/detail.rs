//! One layer: what it computes, how long its runs took, and its neighbours in the graph. This pane fills the screen
//! while it has the focus, which it gets only when a layer is opened.

use std::sync::Arc;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::lead;
use super::open_layer::{LayerDetail, OpenLayer, Relation};
use super::state::Layers;
use crate::query::tables::layers::LayerLine;
use crate::ui::action::{Action, Move};
use crate::ui::cursor::Cursor;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::DIM;
use crate::ui::widgets::canvas::{Canvas, framed_height, inside, widest};
use crate::ui::widgets::grid::{Grid, span};

/// The charts get this many lines before the list of neighbours grows beyond `LEAST_LIST`.
const LEAST_CHARTS: u16 = 7;
/// One row of the list, with its headings and its border.
const LEAST_LIST: u16 = 4;

pub(crate) fn handle(layers: &mut Layers, cx: &TargetContext<'_>, input: Input) -> Reply {
    if let Input::Key(Action::Back) = input {
        return Request::Focus(Pane::Layers).reply();
    }
    let Some(OpenLayer {
        cursor,
        detail: Some(LayerDetail { related, .. }),
        first_row,
        ..
    }) = &mut layers.open
    else {
        return layers.handle(cx, input);
    };
    let first = |relation| related.iter().find(|other| other.relation == relation)?.id;

    match input {
        Input::Move(Move::Left) => match first(Relation::Producer) {
            None => return Request::Say("no layer is known to feed this one").reply(),
            id => return layers.open(id, cx.data),
        },
        Input::Move(Move::Right) => match first(Relation::Consumer) {
            None => return Request::Say("this layer is not known to feed another").reply(),
            id => return layers.open(id, cx.data),
        },
        Input::Move(way) => cursor.step(way, related.len()),
        Input::Click { y, .. } => cursor.click(y, *first_row),
        Input::Key(Action::Open) => {
            if let Some(id) = related.get(cursor.index).and_then(|other| other.id) {
                return layers.open(Some(id), cx.data);
            }
        }
        _ => return layers.handle(cx, input),
    }
    Ok(vec![])
}

/// The sentences with the caveats, and where they, the charts and the list go.
fn arrange(found: &LayerDetail, cx: &TargetContext<'_>) -> (Vec<Line<'static>>, [Rect; 3]) {
    let area = cx.console.body;
    let width = inside(area).width.into();
    let mut facts = found.facts(width);
    facts.extend(lead::caveats(cx.target, &found.overview, width));

    let facts_height = framed_height(facts.len()).min(area.height.saturating_sub(LEAST_LIST));
    let room = (area.height - facts_height)
        .saturating_sub(LEAST_CHARTS)
        .max(LEAST_LIST);
    let list_height = framed_height(1 + found.related.len().max(1)).min(room);
    let areas = Layout::vertical([Length(facts_height), Fill(1), Length(list_height)]).areas(area);
    (facts, areas)
}

pub(crate) fn prepare(layers: &mut Layers, cx: &TargetContext<'_>, area: Rect) {
    let overview = layers.overview().cloned();
    let Some(open) = &mut layers.open else {
        return;
    };
    let read_for = open.detail.as_ref().map(|old| Arc::as_ptr(&old.overview));
    if read_for != overview.as_ref().map(Arc::as_ptr) {
        open.detail = overview.and_then(|overview| LayerDetail::read(open.id, &overview, cx.data));
    }

    if let Some(found) = &open.detail {
        let (_, [.., list]) = arrange(found, cx);
        // The list's rows are under its border and its headings.
        let height = list.height.saturating_sub(3).into();
        open.cursor.scroll_to_cursor(found.related.len(), height);
        open.first_row = (list.y + 2).saturating_sub(area.y).into();
    }
}

pub(crate) fn draw(layers: &Layers, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let title = Pane::Layer.title();
    let Some(OpenLayer {
        cursor,
        detail: Some(found),
        ..
    }) = &layers.open
    else {
        return canvas.empty(
            title,
            "No layer is open here. <back> goes back to the table.",
        );
    };
    let (facts, [top, charts, list]) = arrange(found, cx);
    draw_related(&mut canvas.part(list), found, cursor);

    canvas.has_focus = false;
    let mut notes = Vec::from(lead::coverage(layers, &found.overview));
    notes.push(Span::raw(found.overview.table.heading.clone()));
    canvas.part(top).framed(title, notes).lines(facts);

    if layers.has_only_averages() {
        return canvas
            .part(charts)
            .empty("Over time", "This profile has no times of single runs.");
    }
    let LayerDetail { spread, row, .. } = found;
    let [runs, distribution] = Layout::horizontal([Fill(3), Fill(2)]).areas(charts);
    spread.draw_runs(&mut canvas.part(runs), &row.timing);
    spread.draw_distribution(&mut canvas.part(distribution), &row.timing);
}

fn draw_related(canvas: &mut Canvas<'_>, found: &LayerDetail, cursor: &Cursor) {
    let related = &found.related;
    let title = match related.last() {
        Some(last) if last.relation == Relation::Kernel => "Neighbours and kernels",
        _ => "Neighbours",
    };
    let mut inside = canvas.framed(title, []);
    if related.is_empty() {
        return inside.explain("The capture does not say what this layer is connected to.");
    }

    let schema = found.overview.columns.layers();
    let schema = schema.only(&["total", "min", "median"]);
    let names = widest(related.iter().map(|other| &other.name));
    let grid = Grid::within(inside.width(), names, schema);
    inside.line(0, grid.headings("", DIM));

    let mut rows = inside.rows(1..usize::MAX);
    rows.lines(related[cursor.shown()].iter().map(|other| {
        let line = LayerLine::of_times(&other.name, &other.timing);
        grid.line(&other.name, Style::new(), |column| span(column, &line))
    }));
    rows.mark_cursor(cursor);
}
