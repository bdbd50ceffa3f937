//! One function: its whole name, its callers and its callees.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::state::FunctionsState;
use crate::query::functions::FunctionId;
use crate::query::tables::activity;
use crate::ui::action::Action;
use crate::ui::keymap::Keymap;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{DIM, STRONG};
use crate::ui::widgets::canvas::{Canvas, wrap};
use crate::ui::widgets::grid::{draw_table, fit_name};

/// A long name is cut to leave the list at least this many lines, with its headings.
const LEAST_LIST: usize = 4;

impl FunctionsState {
    /// The callers and then the callees, each with the word `from` or `to`, and its cost.
    fn neighbours(&self) -> Vec<(&'static str, FunctionId, u64)> {
        let (Some(digest), Some(current)) = (self.digest(), self.current) else {
            return Vec::new();
        };
        let mut neighbours = Vec::new();
        for (word, all) in [("from", &digest.callers), ("to", &digest.callees)] {
            let calls = all.get(&current.id).into_iter().flatten();
            neighbours.extend(calls.map(|(id, cost)| (word, *id, *cost)));
        }
        neighbours
    }

    fn whole_name(&self, area: Rect, keys: &Keymap) -> Vec<Line<'static>> {
        let (Some(digest), Some(current)) = (self.digest(), self.current) else {
            return Vec::new();
        };
        let name = &digest.function(current.id).name;
        let mut lines = wrap(name, "", area.width.into(), STRONG);
        let room = usize::from(area.height).saturating_sub(LEAST_LIST).max(2);
        if lines.len() > room {
            lines.truncate(room - 1);
            let hint = keys.say("… <maximise> shows more of the name, and <copy> copies it");
            lines.push(Line::styled(hint, DIM));
        }
        if let Some(line) = digest.named.functions.line(current.line) {
            let source = format!("{}:{}", line.path, line.number);
            lines.push(Line::styled(fit_name(&source, area.width.into()), DIM));
        }
        lines
    }
}

pub(crate) fn handle(state: &mut FunctionsState, cx: &TargetContext<'_>, input: Input) -> Reply {
    match input {
        Input::Move(way) => {
            // Choose the function for good, or new samples could put another in the table's first row.
            if let (None, Some(current)) = (&state.chosen, state.current) {
                state.choose(current.id);
            }
            state.calls.step(way, state.neighbours().len());
        }
        Input::Click { y, .. } => state.calls.click(y, state.first_call),
        Input::Key(Action::Open) => {
            if let Some((_, id, _)) = state.neighbours().get(state.calls.index) {
                state.list_functions("");
                state.choose(*id);
            }
        }
        Input::Key(Action::Back) => {
            return Ok(vec![Request::Focus(Pane::Functions), Request::PassOn]);
        }
        _ => return state.handle(cx, input),
    }
    Ok(vec![])
}

pub(crate) fn prepare(state: &mut FunctionsState, cx: &TargetContext<'_>, area: Rect) {
    state.first_call = state.whole_name(area, cx.keys).len() + 1;
    let height = usize::from(area.height).saturating_sub(state.first_call);
    state
        .calls
        .scroll_to_cursor(state.neighbours().len(), height);
}

pub(crate) fn draw(state: &FunctionsState, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let (Some(digest), Some(current)) = (state.digest(), state.current) else {
        return canvas.empty(Pane::Calls.title(), "No function is selected.");
    };
    let module = Span::raw(&*digest.function(current.id).module);
    let counts = Span::raw(format!(
        "self {}, total {}",
        digest.amount(current.own),
        digest.amount(current.total)
    ));
    let mut inside = canvas.framed(Pane::Calls.title(), [counts, module]);
    inside.lines(state.whole_name(inside.area, cx.keys));

    let neighbours = state.neighbours();
    let mut list = inside.rows(state.first_call.saturating_sub(1)..usize::MAX);
    if neighbours.is_empty() {
        return list.explain("No sample shows it calling or being called.");
    }
    let mut rows = Vec::new();
    for &(word, id, cost) in &neighbours[state.calls.shown()] {
        let name = format!("{word:<4} {}", digest.function(id).label());
        rows.push((name.into(), cost));
    }
    let (functions, metric) = (&digest.named.functions, digest.scope.metric);
    let titles = ["call", activity::cost_title(functions, metric), "of total"];
    let schema = activity::costs(titles, functions, metric, current.total);
    let rows = rows
        .iter()
        .map(|row| (row, row.1 as f64 / current.total.max(1) as f64));
    draw_table(&mut list, schema, 0, rows, &state.calls);
}
