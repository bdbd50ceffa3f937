//! The state of the threads' lanes: their order, and what each cell shows.

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::style::Style;
use unicode_width::UnicodeWidthStr;

use crate::model::ThreadId;
use crate::store::{CoreTime, TargetData};
use crate::ui::cursor::Cursor;
use crate::ui::theme::{BAD, DIM, GOOD};
use crate::ui::widgets::plot::GUTTER;

/// Only this many of the busiest threads decide how wide the labels are, which bounds the work for each frame.
const MOST_MEASURED: usize = 64;
/// A name takes at most one part in this many of the screen's width.
const WIDTHS_PER_NAME: usize = 10;

/// What a thread did for the time of one cell.
#[derive(Clone, Copy, Debug)]
pub(super) enum State {
    Running,
    Partly,
    Preempted,
    Asleep,
}

impl State {
    pub(super) const ALL: [Self; 4] = [Self::Running, Self::Partly, Self::Preempted, Self::Asleep];

    /// A cell can cover many turns. Preemption is what the user looks for, so a third of the cell is enough to show it.
    pub(super) fn of(time: CoreTime, cell_ns: u64) -> Self {
        if time.preempted_ns > cell_ns / 3 {
            Self::Preempted
        } else if time.cpu_ns > cell_ns / 2 {
            Self::Running
        } else if time.cpu_ns > cell_ns / 100 {
            Self::Partly
        } else {
            Self::Asleep
        }
    }

    /// The glyph, its word in the legend, and its style. The glyphs differ in ASCII too.
    pub(super) fn look(self) -> (&'static str, &'static str, Style) {
        match self {
            Self::Running => ("█", "running", GOOD),
            Self::Partly => ("▄", "partly", GOOD),
            Self::Preempted => ("×", "preempted", BAD),
            Self::Asleep => ("·", "asleep", DIM),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct ThreadLanes {
    /// The threads that have been on a core, with their CPU times, busiest first.
    pub(super) order: Vec<(ThreadId, u64)>,
    pub(super) cursor: Cursor,
    /// The lanes that are in sight.
    pub(super) shown: Vec<ThreadLane>,
    /// The width of a lane.
    pub(super) cells: usize,
    /// How much wider a lane's label is than a chart's gutter. The charts move right by this, to share the time axis.
    pub(super) indent: usize,
}

#[derive(Debug)]
pub(super) struct ThreadLane {
    pub(super) name: Option<Arc<str>>,
    pub(super) preempted_ns: u64,
    /// `None` before the thread's first turn, after its last, and where records are missing.
    pub(super) cells: Vec<Option<State>>,
}

impl ThreadLanes {
    pub(crate) fn len(&self) -> usize {
        self.order.len()
    }

    pub(super) fn current(&self) -> Option<ThreadId> {
        Some(self.order.get(self.cursor.index)?.0)
    }

    /// Takes the newest order of the threads. Once the user has moved the cursor, it stays on its thread.
    pub(super) fn refresh(&mut self, data: &TargetData, screen_width: usize) {
        let chosen = self.current().filter(|_| self.cursor.index > 0);
        let times = data.threads.cpu_times();
        self.order = Vec::from_iter(times.map(|(task, nanos)| (task.thread, nanos)));
        self.order
            .sort_unstable_by_key(|(thread, nanos)| (Reverse(*nanos), *thread));
        let mut threads = self.order.iter();
        self.cursor.index = threads
            .position(|(thread, _)| Some(*thread) == chosen)
            .unwrap_or(0);

        // A label is a name and a thread id, each followed by a space.
        let label_width = |(thread, _): &(ThreadId, u64)| {
            let name = data.threads.name(*thread).map_or(0, |name| name.width());
            name.min(screen_width / WIDTHS_PER_NAME) + thread.to_string().len() + 2
        };
        let widest = self.order.iter().take(MOST_MEASURED).map(label_width).max();
        self.indent = widest.unwrap_or(0).saturating_sub(GUTTER);
    }
}
