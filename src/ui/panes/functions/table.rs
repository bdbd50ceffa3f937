//! The answer, and under it the table of functions, modules or threads.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::listing::MODULE;
use super::{FunctionsView, RowsOf, back, copy, lead, rows};
use crate::query::functions::Scope;
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    copy,
    back,
    ..Handlers::drawing(draw)
};

/// Under the answer and the headings.
const FIRST_ROW: usize = 2;

impl FunctionsView {
    fn row_count(&self) -> usize {
        match (&self.listing, self.rows_of) {
            (None, _) => 0,
            (Some(listing), RowsOf::Functions) => listing.rows.len(),
            (Some(listing), RowsOf::Modules) => listing.modules().len(),
            (Some(listing), RowsOf::Threads) => listing.threads().len(),
        }
    }

    fn cursor(&mut self) -> &mut Cursor {
        match self.rows_of {
            RowsOf::Functions => &mut self.rows,
            RowsOf::Modules | RowsOf::Threads => &mut self.groups,
        }
    }
}

fn move_cursor(app: &mut App, how: impl FnOnce(&mut Cursor, usize)) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let functions = &mut view.functions;
    functions.refresh(&view.range, data);
    let len = functions.row_count();
    how(functions.cursor(), len);

    if functions.rows_of == RowsOf::Functions
        && let Some(listing) = &functions.listing
        && let Some(row) = listing.rows.get(functions.rows.index)
    {
        functions.choose(row.id);
    }
}

fn step(app: &mut App, way: Move) {
    move_cursor(app, |cursor, len| cursor.step(way, len));
}

fn click(app: &mut App, _: usize, y: usize) {
    if let Some(row) = y.checked_sub(FIRST_ROW) {
        move_cursor(app, |cursor, len| cursor.click(row, len));
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (PaneAction::Open, Some((view, _, data))) = (action, app.view_mut()) else {
        return super::act(app, action);
    };
    let functions = &mut view.functions;
    functions.refresh(&view.range, data);
    let Some(listing) = &functions.listing else {
        return Ok(());
    };

    let index = functions.groups.index;
    match functions.rows_of {
        RowsOf::Functions => app.go_to(app.screen, Pane::Calls),
        RowsOf::Modules => {
            if let Some((module, _)) = listing.modules().get(index) {
                let filter = format!("{MODULE}{module}");
                functions.list(RowsOf::Functions);
                functions.set_filter(&filter);
            }
        }
        RowsOf::Threads => {
            if let Some(row) = listing.threads().get(index) {
                let thread = Some(row.task.thread);
                functions.narrow(Scope {
                    thread,
                    ..functions.scope.clone()
                });
            }
        }
    }
    Ok(())
}

/// The caveats get up to this many of the pane's lines.
fn caveat_room(height: usize) -> usize {
    height.saturating_sub(FIRST_ROW) / 2
}

fn prepare(app: &mut App, area: Rect) {
    let height = usize::from(area.height);
    let caveats = lead::caveats(app, area.width.into(), caveat_room(height)).len();
    if let Some((view, ..)) = app.view_mut() {
        let len = view.functions.row_count();
        view.functions
            .cursor()
            .scroll_to_cursor(len, height.saturating_sub(FIRST_ROW + caveats));
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let functions = &view.functions;
    let (title, cursor) = match functions.rows_of {
        RowsOf::Functions => (Pane::Functions.title(), &functions.rows),
        RowsOf::Modules => ("Modules", &functions.groups),
        RowsOf::Threads => ("Threads", &functions.groups),
    };
    let mut inside = canvas.framed(title, lead::notes(app, view));
    let len = functions.row_count();
    let (true, Some(listing)) = (
        len > 0 || functions.has_samples() || !functions.arrangement.group_filter.is_empty(),
        &functions.listing,
    ) else {
        return inside.explain(&lead::why_empty(view, target, app.data.is_live));
    };

    let (width, height) = (inside.width(), inside.height());
    let caveats = lead::caveats(app, width, caveat_room(height));
    let end = height.saturating_sub(caveats.len());
    inside.line(
        0,
        Span::styled(lead::answer(&listing.digest), theme.strong()),
    );
    inside.rows(end..height).lines(caveats);

    let shown = cursor.shown();
    inside.rows(1..end).lines(rows::lines(
        listing,
        functions.rows_of,
        shown.clone(),
        width,
        theme,
    ));
    let mut body = inside.rows(FIRST_ROW..end);
    if len == 0 {
        let noun = title.trim_end_matches('s').to_lowercase();
        return body.explain(&format!("No {noun} matches. Esc clears the filter."));
    }
    body.mark_cursor(cursor, len);
}
