//! The table of spans: each name's count, total, mean and worst.

use std::sync::Arc;

use ratatui::layout::Rect;
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::model::Refusal;
use crate::query::functions::Scope;
use crate::store::SpanTotal;
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::grid::{Shape, Sheet, time};
use crate::ui::panes::{Canvas, functions};
use crate::ui::range::Reading;
use crate::ui::table::{Handlers, Pane};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    ..Handlers::drawing(draw)
};

#[derive(Debug, Default)]
pub(crate) struct SpanTable {
    totals: Vec<SpanTotal>,
    /// They are those of the chosen range, which has been read.
    is_of_range: bool,
    cursor: Cursor,
}

impl SpanTable {
    pub(crate) fn len(&self) -> usize {
        self.totals.len()
    }

    pub(super) fn current(&self) -> Option<&SpanTotal> {
        self.totals.get(self.cursor.index)
    }
}

/// Takes the newest totals, and keeps the cursor on its name.
pub(crate) fn refresh(app: &mut App) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let table = &mut view.charts.spans;
    let portion = match view.range.reading() {
        Reading::Done(portion) => Some(portion),
        _ => None,
    };
    if data.frozen.is_some() && table.len() > 0 && table.is_of_range == portion.is_some() {
        return;
    }

    let chosen = table.current().map(|total| Arc::clone(&total.name));
    table.is_of_range = portion.is_some();
    table.totals = match portion {
        Some(portion) => portion.data.spans.totals(),
        None => data
            .with_target(|stored| Some(stored.spans.totals()))
            .unwrap_or_default(),
    };
    table.cursor.index = table
        .totals
        .iter()
        .position(|total| Some(&total.name) == chosen.as_ref())
        .unwrap_or(0);
}

/// Goes to the functions that ran in spans of this name.
pub(super) fn show_functions(app: &mut App, name: Arc<str>) {
    functions::show(
        app,
        Scope {
            span: Some(name),
            ..Scope::default()
        },
    );
}

fn step(app: &mut App, way: Move) {
    if let Some((view, ..)) = app.view_mut() {
        let table = &mut view.charts.spans;
        table.cursor.step(way, table.totals.len());
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    if let (Some((view, ..)), Some(row)) = (app.view_mut(), y.checked_sub(1)) {
        let table = &mut view.charts.spans;
        table.cursor.click(row, table.totals.len());
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (view, _, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    let total = view
        .charts
        .spans
        .current()
        .ok_or("there are no spans")?
        .clone();
    match action {
        PaneAction::Functions => show_functions(app, total.name),
        PaneAction::Slowest => {
            view.charts.point_at(total.worst(), data);
            app.go_to(app.screen, Pane::Charts);
        }
        _ => {}
    }
    Ok(())
}

fn prepare(app: &mut App, area: Rect) {
    if let Some((view, ..)) = app.view_mut() {
        let table = &mut view.charts.spans;
        table.cursor.scroll_to_cursor(
            table.totals.len(),
            usize::from(area.height).saturating_sub(1),
        );
        // The charts' own second reading goes first.
        let wanted = view.range.wanted();
        app.wanted = app.wanted.take().or(wanted);
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, _)) = app.view() else {
        return canvas
            .framed(Pane::Spans.title(), [])
            .explain("No spans yet.");
    };
    let theme = canvas.theme;
    let table = &view.charts.spans;
    let range = if table.is_of_range {
        view.range.label(&app.data)
    } else {
        None
    };
    let mut inside = canvas.framed(
        Pane::Spans.title(),
        range.map(|range| Span::styled(range, theme.pending())),
    );

    let longest = table
        .totals
        .first()
        .map_or(0, |total| total.total_ns)
        .max(1);
    let rows = table.totals[table.cursor.shown()].iter().map(|total| {
        let cells = vec![
            total.lane.to_string(),
            total.count.to_string(),
            time(total.total_ns),
            time(total.mean_ns()),
            time(total.worst_ns),
        ];
        (
            total.name.to_string(),
            cells,
            total.total_ns as f64 / longest as f64,
        )
    });
    let widest = |width: fn(&SpanTotal) -> usize| table.totals.iter().map(width).max().unwrap_or(0);
    let sheet = Sheet {
        heading: "span",
        widest_name: widest(|total| total.name.width()),
        columns: vec![
            (
                "lane",
                Shape::Word,
                widest(|total| total.lane.width())
                    .min(inside.width() / 4)
                    .max(4),
                4,
            ),
            ("count", Shape::Number, 7, 1),
            ("total", Shape::Number, 8, 0),
            ("mean", Shape::Number, 8, 2),
            ("worst", Shape::Number, 8, 3),
        ],
        rows: rows.collect(),
    };
    inside.lines(sheet.lines(inside.width(), theme));
    inside
        .rows(1..usize::MAX)
        .mark_cursor(&table.cursor, table.len());
}
