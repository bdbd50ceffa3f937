//! One function: its whole name, its callers and its callees.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{FunctionsView, RowsOf, copy};
use crate::model::units;
use crate::query::functions::FunctionId;
use crate::ui::app::ActionResult;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::wrap;
use crate::ui::panes::grid::{Shape, Sheet};
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    copy,
    back,
    ..Handlers::drawing(draw)
};

/// The name gives way until the list has this many lines, with its headings.
const LEAST_LIST: usize = 4;

impl FunctionsView {
    /// The callers and then the callees, each with the word for which it is.
    fn neighbours(&self) -> Vec<(&'static str, FunctionId, u64)> {
        let (Some(digest), Some(current)) = (self.digest(), self.current) else {
            return Vec::new();
        };
        let mut neighbours = Vec::new();
        for (word, all) in [("from", &digest.callers), ("to", &digest.callees)] {
            let calls = all.get(&current.id).into_iter().flatten();
            neighbours.extend(calls.map(|(id, samples)| (word, *id, *samples)));
        }
        neighbours
    }

    fn whole_name(&self, width: usize, height: usize, theme: Theme) -> Vec<Line<'static>> {
        let (Some(digest), Some(current)) = (self.digest(), self.current) else {
            return Vec::new();
        };
        let mut lines = wrap(&digest.function(current.id).name, "", width, theme.strong());
        let room = height.saturating_sub(LEAST_LIST).max(2);
        if lines.len() > room {
            lines.truncate(room - 1);
            lines.push(Line::styled(
                "… z shows more of the name, and y copies it",
                theme.dim(),
            ));
        }
        lines
    }
}

fn step(app: &mut App, way: Move) {
    if let Some((view, ..)) = app.view_mut() {
        let functions = &mut view.functions;
        // New samples must not put another function under the cursor.
        if let (None, Some(current)) = (&functions.chosen, functions.current) {
            functions.choose(current.id);
        }
        let len = functions.neighbours().len();
        functions.calls.step(way, len);
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    if let Some((view, ..)) = app.view_mut()
        && let Some(row) = y.checked_sub(view.functions.first_call)
    {
        view.functions.calls.click(row, usize::MAX);
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (PaneAction::Open, Some((view, ..))) = (action, app.view_mut()) else {
        return super::act(app, action);
    };
    let functions = &mut view.functions;
    if let Some((_, id, _)) = functions.neighbours().get(functions.calls.index) {
        functions.list(RowsOf::Functions);
        functions.set_filter("");
        functions.choose(*id);
    }
    Ok(())
}

fn back(app: &mut App) -> bool {
    app.go_to(app.screen, Pane::Functions);
    false
}

fn prepare(app: &mut App, area: Rect) {
    let theme = app.theme;
    if let Some((view, ..)) = app.view_mut() {
        let functions = &mut view.functions;
        let height = usize::from(area.height);
        functions.first_call = functions.whole_name(area.width.into(), height, theme).len() + 1;
        let len = functions.neighbours().len();
        functions
            .calls
            .scroll_to_cursor(len, height.saturating_sub(functions.first_call));
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let theme = canvas.theme;
    let functions = app.view().map(|(view, _)| &view.functions);
    let Some((functions, digest, current)) =
        functions.and_then(|functions| Some((functions, functions.digest()?, functions.current?)))
    else {
        return canvas
            .framed(Pane::Calls.title(), [])
            .explain("No function is selected.");
    };
    let module = Span::raw(&*digest.function(current.id).module);
    let counts = Span::raw(format!("self {}, total {}", current.own, current.total));
    let mut inside = canvas.framed(Pane::Calls.title(), [counts, module]);
    let (width, height) = (inside.width(), inside.height());
    inside.lines(functions.whole_name(width, height, theme));

    let neighbours = functions.neighbours();
    let mut list = inside.rows(functions.first_call.saturating_sub(1)..height);
    if neighbours.is_empty() {
        return list.explain("No sample shows it calling or being called.");
    }
    let rows = Vec::from_iter(neighbours[functions.calls.shown()].iter().map(
        |&(word, id, samples)| {
            let share = samples as f64 / current.total.max(1) as f64;
            let name = format!("{word:<4} {}", digest.function(id).short_name);
            (
                name,
                vec![samples.to_string(), units::percent(share)],
                share,
            )
        },
    ));
    let sheet = Sheet {
        heading: "call",
        widest_name: rows
            .iter()
            .map(|(name, ..)| name.width())
            .max()
            .unwrap_or(0),
        columns: vec![
            ("samples", Shape::Number, 8, 0),
            ("of total", Shape::Number, 8, 1),
        ],
        rows,
    };
    list.lines(sheet.lines(width, theme));
    list.rows(1..height)
        .mark_cursor(&functions.calls, neighbours.len());
}
