//! The state that the Functions screen's panes share: which samples are counted, and which function is selected.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::flame_graph::Flame;
use super::listing::{Arrangement, FunctionListing};
use crate::query::TargetExcerpt;
use crate::query::functions::{
    self, Code, Digest, Function, FunctionId, FunctionRow, Metric, Scope, Tasks, Within,
};
use crate::store::RunPhase;
use crate::symbols::Symbols;
use crate::ui::action::Action;
use crate::ui::cursor::Cursor;
use crate::ui::latest::Latest;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::range::Reading;
use crate::ui::screen::{Pane, Screen};

/// New samples are counted no more often than this, since naming and counting them all is slow.
const INTERVAL: Duration = Duration::from_secs(1);

/// What the table has a row for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum RowsOf {
    #[default]
    Functions,
    Modules,
    Threads,
    Processes,
}

#[derive(Debug, Default)]
pub(crate) struct FunctionsState {
    pub(crate) digests: Latest<Digest, functions::Request>,
    /// Kept from one job to the next, so that each binary is read once.
    symbols: Arc<Mutex<Option<Symbols>>>,
    pub(super) scope: Scope,
    /// The screen on which the scope's layer or span was chosen, and to which going back returns.
    came_from: Option<Screen>,
    /// What this frame shows. `None` until there is a digest of the chosen range and scope.
    pub(super) listing: Option<FunctionListing>,
    pub(super) arrangement: Arrangement,
    pub(super) rows_of: RowsOf,
    /// The function that the user has selected. Until there is one, the table's first row is selected.
    pub(super) chosen: Option<Function>,
    /// The selected function's row in the listing's digest.
    pub(super) current: Option<FunctionRow>,
    /// The line of its pane on which the table's rows begin.
    pub(super) first_row: usize,
    /// The table's cursor among the functions.
    pub(super) rows: Cursor,
    /// The table's cursor among the modules, threads or processes.
    pub(super) groups: Cursor,
    pub(super) calls: Cursor,
    /// The line of its pane on which the list of calls begins.
    pub(super) first_call: usize,
    pub(super) flame: Flame,
}

impl FunctionsState {
    /// Asks for a new digest if the newest is out of date. Returns whether the newest is of this range and scope.
    fn refresh_digest(
        &mut self,
        excerpt: Option<&Arc<TargetExcerpt>>,
        cx: &TargetContext<'_>,
    ) -> bool {
        let edition = cx.data.with_target(|stored| Some(stored.stacks.edition()));
        // A digest of the same samples saves naming them again, whatever its scope.
        let mut earlier = self.digests.newest.clone();
        earlier.take_if(|old| old.excerpt.as_ref().map(Arc::as_ptr) != excerpt.map(Arc::as_ptr));
        let is_current = earlier.as_ref().is_some_and(|old| old.scope == self.scope);

        if excerpt.is_none() && cx.data.frozen.is_none() {
            earlier.take_if(|old| {
                Some(old.named.edition) != edition && !self.digests.must_wait(INTERVAL, cx.data)
            });
        }
        if edition.is_some() && (!is_current || earlier.is_none()) {
            self.digests.request(functions::Request {
                target: cx.target.id,
                excerpt: excerpt.cloned(),
                scope: self.scope.clone(),
                earlier,
                symbols: Arc::clone(&self.symbols),
            });
        }
        is_current
    }

    /// Brings the listing up to date with the samples, the range, the scope and the arrangement.
    pub(crate) fn refresh(&mut self, cx: &TargetContext<'_>) {
        let is_current = match &cx.range.reading {
            Reading::Whole => self.refresh_digest(None, cx),
            Reading::Done(excerpt) => self.refresh_digest(Some(excerpt), cx),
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
        self.listing = Some(FunctionListing::of(
            Arc::clone(newest),
            self.arrangement.clone(),
        ));
        self.find_chosen();
    }

    pub(crate) fn digest(&self) -> Option<&Digest> {
        Some(&self.listing.as_ref()?.digest)
    }

    /// Whether the table lists modules, threads or processes, about which the other panes have nothing to show.
    pub(crate) fn lists_groups(&self) -> bool {
        self.rows_of != RowsOf::Functions
    }

    /// Keeps the cursor on the chosen function, wherever new samples or a new order have moved its row.
    fn find_chosen(&mut self) {
        let Some(FunctionListing { digest, rows, .. }) = &self.listing else {
            return;
        };
        let is_chosen = |row: &FunctionRow| matches!(&self.chosen, Some(chosen) if chosen.is_same(digest.function(row.id)));

        self.rows.index = rows.iter().position(is_chosen).unwrap_or(0);
        let chosen = digest.rows.iter().copied().find(is_chosen);
        self.current = chosen.or(rows.first().copied());
        if self.chosen.is_none() {
            self.calls = Cursor::default();
        }
    }

    pub(super) fn choose(&mut self, id: FunctionId) {
        self.chosen = self.digest().map(|digest| digest.function(id).clone());
        self.calls = Cursor::default();
        self.find_chosen();
    }

    /// Shows the functions of a layer or a span that was chosen on another screen.
    pub(crate) fn enter(&mut self, scope: Scope, came_from: Screen) {
        self.narrow(scope);
        self.came_from = Some(came_from);
    }

    pub(super) fn narrow(&mut self, scope: Scope) {
        self.scope = scope;
        self.list_functions("");
        self.chosen = None;
    }

    fn list(&mut self, rows_of: RowsOf) {
        self.rows_of = rows_of;
        self.groups = Cursor::default();
        self.arrangement.group_filter.clear();
    }

    pub(super) fn list_functions(&mut self, filter: &str) {
        self.list(RowsOf::Functions);
        self.set_filter(filter);
    }

    /// The filter of whatever the table lists.
    pub(super) fn filter(&self) -> &str {
        match self.rows_of {
            RowsOf::Functions => &self.arrangement.filter,
            _ => &self.arrangement.group_filter,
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

    /// The inputs that mean the same in all of the screen's panes.
    pub(super) fn handle(&mut self, cx: &TargetContext<'_>, input: Input) -> Reply {
        let focus = cx.console.focus;
        let request = match input {
            Input::Filter(text) => {
                self.set_filter(&text);
                return Ok(vec![]);
            }
            Input::Key(Action::Sort) if self.lists_groups() => {
                return Err(cx
                    .keys
                    .say("totals cannot be sorted; <back> goes back to the functions")
                    .into());
            }
            Input::Key(Action::Sort) => {
                self.arrangement.is_by_total = !self.arrangement.is_by_total;
                self.chosen = None;
                return Ok(vec![]);
            }
            Input::Key(Action::Metric) => return self.next_metric(),
            Input::Key(Action::Phase) => return self.next_phase(),
            Input::Key(Action::Code) => {
                self.scope.code = match self.scope.code {
                    Code::All => Code::User,
                    Code::User => Code::Application,
                    Code::Application => Code::All,
                };
                self.chosen = None;
                return Ok(vec![]);
            }
            Input::Key(Action::Processes) => self.toggle_list(RowsOf::Processes),
            Input::Key(Action::Modules) => self.toggle_list(RowsOf::Modules),
            Input::Key(Action::Threads) => self.toggle_list(RowsOf::Threads),
            Input::Key(Action::Filter) => {
                if focus != Pane::Functions {
                    self.list(RowsOf::Functions);
                }
                Request::filter(Pane::Functions, self.filter())
            }
            Input::Key(Action::Flame) if focus == Pane::Flame => Request::Focus(Pane::Functions),
            Input::Key(Action::Flame) => Request::Focus(Pane::Flame),
            Input::Key(Action::FitAll) => {
                self.narrow(Scope::default());
                self.came_from = None;
                self.flame = Flame::default();
                Request::ChooseRange(None)
            }
            Input::Key(Action::Copy) => {
                let current = self.digest().zip(self.current);
                Request::CopyLine(
                    current.map(|(digest, row)| digest.function(row.id).name.to_string()),
                )
            }
            Input::Key(Action::Back) => return self.back(cx),
            _ => Request::PassOn,
        };
        request.reply()
    }

    /// The samples with their names, even while the digest of a new scope is being computed.
    pub(super) fn functions(&self) -> Option<&functions::Functions> {
        Some(&self.digests.newest.as_ref()?.named.functions)
    }

    /// Goes to the next metric's first view, but keeps a thread, a process or a phase that the user has chosen.
    fn next_metric(&mut self) -> Reply {
        let metric = match self.scope.metric {
            Metric::Samples => Metric::PageFaults,
            Metric::PageFaults => Metric::Waits,
            Metric::Waits => Metric::Samples,
        };
        let functions = self
            .functions()
            .ok_or("the samples are still being counted")?;
        let old = functions.first_view(self.scope.metric);
        let Within {
            code, tasks, phase, ..
        } = functions.first_view(metric);
        if self.scope.phase == old.phase && self.scope.layer.is_none() && self.scope.span.is_none()
        {
            self.scope.phase = phase;
        }
        (self.scope.metric, self.scope.code) = (metric, code);
        if matches!(self.scope.tasks, Tasks::All | Tasks::InferenceThreads) {
            self.scope.tasks = tasks;
        }
        self.chosen = None;
        Ok(vec![])
    }

    fn next_phase(&mut self) -> Reply {
        let has_phases = self.functions().is_some_and(|all| all.has_inferences());
        self.scope.phase = match self.scope.phase {
            None if !has_phases => {
                return Err(
                    "no inference is among the samples; that needs Arm NN's timeline".into(),
                );
            }
            None => Some(RunPhase::Between),
            Some(RunPhase::Between) => Some(RunPhase::Inference),
            Some(RunPhase::Inference) => Some(RunPhase::Startup),
            Some(RunPhase::Startup | RunPhase::After) => None,
        };
        self.chosen = None;
        Ok(vec![])
    }

    /// Lists the modules, threads or processes, or the functions again if those are listed already.
    fn toggle_list(&mut self, rows_of: RowsOf) -> Request {
        let is_again = self.rows_of == rows_of;
        self.list(if is_again { RowsOf::Functions } else { rows_of });
        Request::Focus(Pane::Functions)
    }

    /// Undoes one thing: the filter, the totals, the threads, the phase, the layer or span, and last the range.
    fn back(&mut self, cx: &TargetContext<'_>) -> Reply {
        if !self.filter().is_empty() {
            self.set_filter("");
        } else if self.lists_groups() {
            self.list(RowsOf::Functions);
        } else if self.scope.tasks != Tasks::All {
            self.scope.tasks = Tasks::All;
        } else if self.scope.phase.is_some() {
            self.scope.phase = None;
        } else if let Some(screen) = self.came_from.take() {
            self.narrow(Scope::default());
            return Request::Show(screen).reply();
        } else if cx.range.window.is_some() {
            return Request::ChooseRange(None).reply();
        } else {
            return Request::PassOn.reply();
        }
        Ok(vec![])
    }
}
