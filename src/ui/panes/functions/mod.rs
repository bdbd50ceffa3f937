//! The Functions screen's state: which samples, and which of their functions.

pub(crate) mod calls;
mod digests;
pub(crate) mod flame;
mod lead;
mod listing;
mod rows;
pub(crate) mod table;

use std::sync::Arc;

use self::digests::Digests;
use self::flame::Flame;
use self::listing::{Arrangement, Listing};
use super::layers;
use crate::model::Refusal;
use crate::query::functions::{Digest, Function, FunctionId, FunctionRow, Scope};
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::PaneAction;
use crate::ui::prompt::Question;
use crate::ui::range::{ChosenRange, Reading};
use crate::ui::table::{Pane, Screen};
use crate::ui::{App, clipboard};

/// What the table has a row for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RowsOf {
    #[default]
    Functions,
    Modules,
    Threads,
}

#[derive(Debug, Default)]
pub(crate) struct FunctionsView {
    pub(crate) digests: Digests,
    scope: Scope,
    /// The screen that chose the scope's layer or span, to which Esc goes back.
    came_from: Option<Screen>,
    /// What this frame shows. Absent until the chosen range and scope have been worked out.
    listing: Option<Listing>,
    arrangement: Arrangement,
    rows_of: RowsOf,
    /// Absent until the user chooses: then it is the table's first.
    chosen: Option<Function>,
    /// The row of the listing's digest that the other panes are about.
    current: Option<FunctionRow>,
    rows: Cursor,
    /// Among the modules or the threads.
    groups: Cursor,

    calls: Cursor,
    /// The line of its pane on which the list of calls begins.
    first_call: usize,
    flame: Flame,
}

/// Brings what all of the screen's panes show up to date.
pub(crate) fn refresh(app: &mut App) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    view.functions.refresh(&view.range, data);
    app.wanted = view.range.wanted();
}

/// Goes to the functions that ran in a layer or a span.
pub(crate) fn show(app: &mut App, scope: Scope) {
    let came_from = app.screen;
    if let Some((view, ..)) = app.view_mut() {
        let functions = &mut view.functions;
        functions.narrow(scope);
        functions.came_from = Some(came_from);
        app.go_to(Screen::Functions, Pane::Functions);
    }
}

impl FunctionsView {
    fn refresh(&mut self, range: &ChosenRange, data: &Data) {
        let is_current = match range.reading() {
            Reading::Whole => self.digests.refresh(None, &self.scope, data),
            Reading::Done(portion) => self.digests.refresh(Some(portion), &self.scope, data),
            Reading::Wanted(_) | Reading::Gone => false,
        };
        let (true, Some(newest)) = (is_current, &self.digests.newest) else {
            self.listing = None;
            self.current = None;
            self.flame = Flame::default();
            return;
        };

        if let Some(old) = &self.listing {
            if Arc::ptr_eq(&old.digest, newest) && old.arrangement == self.arrangement {
                return;
            }
            self.flame.carry_over(&old.digest, newest);
        }
        self.listing = Some(Listing::of(Arc::clone(newest), self.arrangement.clone()));
        self.find_chosen();
    }

    fn digest(&self) -> Option<&Digest> {
        Some(&self.listing.as_ref()?.digest)
    }

    pub(crate) fn has_samples(&self) -> bool {
        self.digest().is_some_and(|digest| digest.samples() > 0)
    }

    pub(crate) fn flame_height(&self) -> usize {
        self.digest().map_or(0, |digest| digest.flame_height)
    }

    /// Whether the table is of modules or threads, of which the other panes say nothing.
    pub(crate) fn lists_groups(&self) -> bool {
        self.rows_of != RowsOf::Functions
    }

    /// Keeps the cursor on its function, wherever new samples or a new order have moved that.
    fn find_chosen(&mut self) {
        let Some(Listing { digest, rows, .. }) = &self.listing else {
            return;
        };
        let is_chosen = |row: &FunctionRow| {
            self.chosen
                .as_ref()
                .is_some_and(|chosen| chosen.is_same(digest.function(row.id)))
        };

        self.rows.index = rows.iter().position(is_chosen).unwrap_or(0);
        self.current = digest
            .rows
            .iter()
            .copied()
            .find(is_chosen)
            .or(rows.first().copied());
        if self.chosen.is_none() {
            self.calls = Cursor::default();
        }
    }

    fn choose(&mut self, id: FunctionId) {
        self.chosen = self.digest().map(|digest| digest.function(id).clone());
        self.calls = Cursor::default();
        self.find_chosen();
    }

    fn narrow(&mut self, scope: Scope) {
        self.scope = scope;
        self.list(RowsOf::Functions);
        self.arrangement.filter.clear();
        self.chosen = None;
    }

    fn list(&mut self, rows_of: RowsOf) {
        self.rows_of = rows_of;
        self.groups = Cursor::default();
        self.arrangement.group_filter.clear();
    }

    /// The filter of whatever the table lists.
    fn filter(&self) -> &str {
        match self.rows_of {
            RowsOf::Functions => &self.arrangement.filter,
            RowsOf::Modules | RowsOf::Threads => &self.arrangement.group_filter,
        }
    }

    pub(crate) fn set_filter(&mut self, text: &str) {
        if self.lists_groups() {
            self.arrangement.group_filter = text.into();
        } else if self.arrangement.filter != text {
            self.arrangement.filter = text.into();
            self.chosen = None;
        }
    }
}

/// The keys that the screen's panes share.
fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let pane = app.pane();
    let (view, _, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    let functions = &mut view.functions;

    match action {
        PaneAction::Sort => {
            functions.arrangement.is_by_total = !functions.arrangement.is_by_total;
            functions.list(RowsOf::Functions);
            functions.chosen = None;
        }
        PaneAction::List(rows_of) => {
            let is_again = functions.rows_of == rows_of;
            functions.list(if is_again { RowsOf::Functions } else { rows_of });
            app.go_to(Screen::Functions, Pane::Functions);
        }
        PaneAction::Filter => {
            if pane != Pane::Functions {
                functions.list(RowsOf::Functions);
            }
            let filter = functions.filter().into();
            app.ask(Question::FunctionFilter, filter);
        }
        PaneAction::Flame if pane == Pane::Flame => app.go_to(Screen::Functions, Pane::Functions),
        PaneAction::Flame => app.go_to(Screen::Functions, Pane::Flame),
        PaneAction::FitAll => {
            functions.narrow(Scope::default());
            functions.came_from = None;
            functions.flame = Flame::default();
            layers::latency::choose(view, None, data);
        }
        _ => {}
    }
    Ok(())
}

/// Copies the whole name.
fn copy(app: &mut App) -> ActionResult {
    let name = app.view().and_then(|(view, _)| {
        let function = view
            .functions
            .digest()?
            .function(view.functions.current?.id);
        Some(function.name.to_string())
    });
    clipboard::copy_line(app, name)
}

/// Undoes one thing: the filter, the totals, the thread, the layer or span, and last the range.
fn back(app: &mut App) -> bool {
    let Some((view, _, data)) = app.view_mut() else {
        return false;
    };
    let functions = &mut view.functions;

    if !functions.filter().is_empty() {
        functions.set_filter("");
    } else if functions.lists_groups() {
        functions.list(RowsOf::Functions);
    } else if functions.scope.thread.is_some() {
        functions.scope.thread = None;
    } else if let Some(screen) = functions.came_from.take() {
        functions.narrow(Scope::default());
        app.go_to(screen, app.focus[screen as usize]);
    } else if view.range.window().is_some() {
        layers::latency::choose(view, None, data);
    } else {
        return false;
    }
    true
}
