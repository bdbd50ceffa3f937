//! A sentence that sums up the samples, and under it the table of functions, modules, threads or processes.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::lead;
use super::listing::{FunctionListing, MODULE};
use super::state::{FunctionsState, RowsOf};
use crate::query::functions::{Digest, Metric, Tasks, ThreadRow};
use crate::query::tables::{CellKind, activity, text};
use crate::ui::action::Action;
use crate::ui::cursor::Cursor;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::STRONG;
use crate::ui::widgets::canvas::{Canvas, wrap};
use crate::ui::widgets::grid::draw_table;

/// The most cells that the column of modules takes.
const MOST_MODULE: usize = 28;
/// The cells that the columns of numbers and of source lines take together.
const WITH_SOURCE: usize = 54;

impl FunctionsState {
    fn row_count(&self) -> usize {
        match (&self.listing, self.rows_of) {
            (None, _) => 0,
            (Some(listing), RowsOf::Functions) => listing.rows.len(),
            (Some(listing), RowsOf::Modules) => listing.modules().len(),
            (Some(listing), RowsOf::Threads) => listing.threads().len(),
            (Some(listing), RowsOf::Processes) => listing.processes().len(),
        }
    }

    fn narrow_to(&mut self, tasks: Tasks) {
        let mut scope = self.scope.clone();
        scope.tasks = tasks;
        self.narrow(scope);
    }

    fn cursor(&mut self) -> &mut Cursor {
        match self.rows_of {
            RowsOf::Functions => &mut self.rows,
            _ => &mut self.groups,
        }
    }
}

pub(crate) fn handle(state: &mut FunctionsState, cx: &TargetContext<'_>, input: Input) -> Reply {
    state.refresh(cx);
    let (len, first_row) = (state.row_count(), state.first_row);
    match input {
        Input::Move(way) => state.cursor().step(way, len),
        Input::Click { y, .. } if y >= first_row => state.cursor().click(y, first_row),
        Input::Key(Action::Open) => return open(state),
        _ => return state.handle(cx, input),
    }

    if let (RowsOf::Functions, Some(listing)) = (state.rows_of, &state.listing)
        && let Some(row) = listing.rows.get(state.rows.index)
    {
        state.choose(row.id);
    }
    Ok(vec![])
}

/// Goes to the selected function's calls, or lists the functions of the selected module, thread or process.
fn open(state: &mut FunctionsState) -> Reply {
    match (&state.listing, state.rows_of) {
        (None, _) => {}
        (_, RowsOf::Functions) => return Request::Focus(Pane::Calls).reply(),
        (Some(listing), RowsOf::Modules) => {
            if let Some((module, _)) = listing.modules().get(state.groups.index) {
                state.list_functions(&format!("{MODULE}{module}"));
            }
        }
        (Some(listing), RowsOf::Threads) => {
            if let Some(row) = listing.threads().get(state.groups.index) {
                state.narrow_to(Tasks::Thread(row.task.thread));
            }
        }
        (Some(listing), RowsOf::Processes) => {
            if let Some((process, _)) = listing.processes().get(state.groups.index) {
                state.narrow_to(Tasks::Process(*process));
            }
        }
    }
    Ok(vec![])
}

fn answer(state: &FunctionsState, area: Rect) -> Vec<Line<'static>> {
    let sentence = state.digest().map(lead::answer).unwrap_or_default();
    wrap(&sentence, "", area.width.into(), STRONG)
}

/// The caveats, which get up to half of the lines under the headings.
fn caveats(state: &FunctionsState, cx: &TargetContext<'_>, area: Rect) -> Vec<Line<'static>> {
    let room = usize::from(area.height).saturating_sub(state.first_row) / 2;
    lead::caveats(state, cx, area.width.into(), room)
}

pub(crate) fn prepare(state: &mut FunctionsState, cx: &TargetContext<'_>, area: Rect) {
    // The choices stand above the answer, and the headings under it.
    state.first_row = answer(state, area).len() + 2;
    let taken = state.first_row + caveats(state, cx, area).len();
    let height = usize::from(area.height).saturating_sub(taken);
    let len = state.row_count();
    state.cursor().scroll_to_cursor(len, height);
}

pub(crate) fn draw(state: &FunctionsState, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let (title, noun, cursor) = match state.rows_of {
        RowsOf::Functions => (Pane::Functions.title(), "function", &state.rows),
        RowsOf::Modules => ("Modules", "module", &state.groups),
        RowsOf::Threads => ("Threads", "thread", &state.groups),
        RowsOf::Processes => ("Processes", "process", &state.groups),
    };
    let mut inside = canvas.framed(title, lead::notes(state, state.filter(), cx));
    // Threads have CPU times even in a capture that has no samples.
    let has_rows = |digest: &Digest| {
        digest.cost() > 0 || state.rows_of == RowsOf::Threads && !digest.threads.is_empty()
    };
    let Some(listing) = state.listing.as_ref().filter(|all| has_rows(&all.digest)) else {
        if cx.data.snapshot.has_stacks {
            inside.line(0, lead::choices(state, cx));
        }
        let first = usize::from(cx.data.snapshot.has_stacks);
        return inside
            .rows(first..usize::MAX)
            .explain(&lead::why_empty(state, cx));
    };

    let caveats = caveats(state, cx, inside.area);
    let end = inside.height().saturating_sub(caveats.len());
    inside.line(0, lead::choices(state, cx));
    let answer = answer(state, inside.area);
    let headings = 1 + answer.len();
    inside.rows(1..headings).lines(answer);
    inside.rows(end..usize::MAX).lines(caveats);

    let table = &mut inside.rows(headings..end);
    match state.rows_of {
        RowsOf::Functions => draw_functions(table, listing, cursor),
        RowsOf::Modules => draw_modules(table, listing, cursor),
        RowsOf::Threads => draw_threads(table, listing, cursor),
        RowsOf::Processes => draw_processes(table, listing, cursor),
    }
    if state.row_count() == 0 {
        let why = format!("No {noun} matches. <back> clears the filter.");
        inside.rows(headings + 1..end).explain(&why);
    }
}

fn draw_functions(canvas: &mut Canvas<'_>, listing: &FunctionListing, cursor: &Cursor) {
    let digest = &listing.digest;
    let is_by_total = listing.arrangement.is_by_total;
    let mut schema =
        activity::functions(&digest.named.functions, digest.scope.metric, digest.cost());
    let module_width = listing.widest_module.min(canvas.width() / 6);
    schema.titled("module").width = module_width.clamp(8, MOST_MODULE);
    // The pane of calls has the source line too, so that column gives way to names.
    if canvas.width() < listing.widest_name.min(48) + module_width + WITH_SOURCE {
        schema.0.retain(|column| column.title != "source");
    }
    match is_by_total {
        true => schema.titled("total").title = "total▾",
        false => schema.titled("self").title = "self▾",
    }
    let rows = listing.rows[cursor.shown()].iter().map(|row| {
        let sorted_by = if is_by_total { row.total } else { row.own };
        (row, digest.share(sorted_by))
    });
    draw_table(canvas, schema, listing.widest_name, rows, cursor);
}

fn draw_modules(canvas: &mut Canvas<'_>, listing: &FunctionListing, cursor: &Cursor) {
    let (digest, modules) = (&listing.digest, listing.modules());
    let schema = activity::costs(
        ["module", "self", "share"],
        &digest.named.functions,
        digest.scope.metric,
        digest.cost(),
    );
    let rows = modules[cursor.shown()].iter();
    let rows = rows.map(|row| (*row, digest.share(row.1)));
    draw_table(canvas, schema, listing.widest_module, rows, cursor);
}

fn draw_threads(canvas: &mut Canvas<'_>, listing: &FunctionListing, cursor: &Cursor) {
    let (digest, listed) = (&listing.digest, listing.threads());
    let cost = |row: &ThreadRow| {
        digest
            .thread_costs
            .get(&row.task.thread)
            .copied()
            .unwrap_or(0)
    };
    let whole: u64 = digest.thread_costs.values().sum();
    let mut schema = activity::threads(&digest.threads);
    if digest.scope.metric != Metric::Samples {
        let title = activity::cost_title(&digest.named.functions, digest.scope.metric);
        schema = schema.only(&["thread", "tid", "pid"]);
        schema
            .add(CellKind::Number, title, None, |row| {
                text(digest.amount(cost(row)))
            })
            .screen(11, 0);
    }
    let rows = listed[cursor.shown()].iter();
    let rows = rows.map(|row| (*row, cost(row) as f64 / whole.max(1) as f64));
    draw_table(canvas, schema, 0, rows, cursor);
}

fn draw_processes(canvas: &mut Canvas<'_>, listing: &FunctionListing, cursor: &Cursor) {
    let (digest, listed) = (&listing.digest, listing.processes());
    let (functions, metric) = (&digest.named.functions, digest.scope.metric);
    let whole: u64 = digest.processes.iter().map(|(_, cost)| cost).sum();
    let titles = ["process", activity::cost_title(functions, metric), "share"];
    let schema = activity::costs(titles, functions, metric, whole);
    let rows = listed[cursor.shown()].iter();
    let rows = rows.map(|(_, row)| (row, row.1 as f64 / whole.max(1) as f64));
    draw_table(canvas, schema, 0, rows, cursor);
}
