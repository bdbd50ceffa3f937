//! The data of the latency chart, and the range that the user is marking on it.

use std::ops::Range;
use std::sync::Arc;

use crate::model::Timestamp;
use crate::query::{Overview, Way};
use crate::store::{Column, Window};
use crate::ui::action::Move;
use crate::ui::data::Data;
use crate::ui::pane::TargetContext;
use crate::ui::widgets::plot::GUTTER;

/// A page up or down moves the cursor by an eighth of the chart.
const PAGES: usize = 8;

#[derive(Debug, Default)]
pub(super) struct Latency {
    /// The overview, the range and the number of columns that the chart was last read for.
    plotted: Option<(Arc<Overview>, Option<Window>, usize)>,
    /// The time that all of the network's inferences cover. The axis counts from its start.
    whole: Option<Window>,
    pub(super) window: Option<Window>,
    pub(super) columns: Vec<Option<Column>>,
    /// The cell that the cursor is in.
    pub(super) cursor: Option<usize>,
    /// The cell at one end of the range being marked, and the window then, which is held until the other end is marked.
    mark: Option<(usize, Window)>,
    /// The mouse's button went down on the chart, and has not come up.
    is_dragging: bool,
}

impl Latency {
    pub(super) fn origin(&self) -> Option<Timestamp> {
        self.whole.map(|whole| whole.start)
    }

    /// Gives up a range that is half chosen. False if there is none.
    pub(super) fn cancel(&mut self) -> bool {
        self.is_dragging = false;
        self.mark.take().is_some()
    }

    pub(super) fn cells(&self) -> usize {
        (self.columns.len() / 2).max(1)
    }

    fn cell_at(&self, x: usize) -> usize {
        x.saturating_sub(GUTTER).min(self.cells() - 1)
    }

    pub(super) fn step(&mut self, way: Move) {
        let last = self.cells() - 1;
        let page = self.cells().div_ceil(PAGES);
        let cell = self.cursor.unwrap_or(0);
        let cell = match way {
            Move::Left => cell.saturating_sub(1),
            Move::Right => cell + 1,
            Move::Up | Move::PageUp => cell.saturating_sub(page),
            Move::Down | Move::PageDown => cell + page,
            Move::Home => 0,
            Move::End => last,
        };
        self.cursor = Some(cell.min(last));
    }

    /// Starts a drag.
    pub(super) fn press(&mut self, x: usize) {
        self.cursor = Some(self.cell_at(x));
        self.mark_cursor();
        self.is_dragging = true;
    }

    /// Ends a drag, and returns the range that it covered. A click without a drag only places the cursor.
    pub(super) fn release(&mut self, x: usize) -> Option<Window> {
        if !self.is_dragging {
            return None;
        }
        let cell = self.cell_at(x);
        if self.cursor.replace(cell) == Some(cell) {
            self.cancel();
            return None;
        }
        let marked = self.marked();
        self.cursor = None;
        marked
    }

    /// Marks one end of a range at the cursor.
    pub(super) fn mark_cursor(&mut self) {
        self.mark = self.cursor.zip(self.window);
    }

    /// The cells from the mark to the cursor.
    pub(super) fn marked_cells(&self) -> Option<Range<usize>> {
        let (mark, cursor) = (self.mark?.0, self.cursor?);
        Some(mark.min(cursor)..mark.max(cursor) + 1)
    }

    pub(super) fn marked(&self) -> Option<Window> {
        let (cells, (_, window)) = (self.marked_cells()?, self.mark?);
        Some(Window {
            start: window.time_of(cells.start, self.cells()),
            end: window.time_of(cells.end, self.cells()),
        })
    }

    /// A window of this length that has `anchor` at `share` of its width, moved if need be to stay within the capture.
    /// `None` if it would cover the whole capture.
    fn around(&self, anchor: Timestamp, share: f64, nanos: i64) -> Option<Window> {
        let whole = self.whole.filter(|whole| nanos < whole.nanos())?;
        let start = anchor.plus(-(nanos as f64 * share) as i64);
        let start = start.min(whole.end.plus(-nanos)).max(whole.start);
        Some(Window {
            start,
            end: start.plus(nanos),
        })
    }

    pub(super) fn zoomed(&self, way: Way) -> Option<Window> {
        let window = self.window?;
        let cell = self.cursor.unwrap_or(self.cells() / 2);
        let nanos = match way {
            Way::Forth => (window.nanos() / 2).max(1),
            Way::Back => window.nanos().saturating_mul(2).saturating_add(1),
        };
        let anchor = window.time_of(cell, self.cells());
        self.around(anchor, cell as f64 / self.cells() as f64, nanos)
    }

    pub(super) fn panned(&self, way: Way) -> Option<Window> {
        let window = self.window?;
        let share = if way == Way::Back { 0.5 } else { -0.5 };
        self.around(window.start, share, window.nanos())
    }

    /// Reads the chart again if the overview, the range or the width has changed.
    pub(super) fn plot(
        &mut self,
        overview: Option<&Arc<Overview>>,
        columns: usize,
        cx: &TargetContext<'_>,
    ) {
        let Some(overview) = overview else {
            return *self = Self::default();
        };
        let chosen = self.mark.map(|(_, window)| window).or(cx.range.window);
        let is_plotted = self.plotted.as_ref().is_some_and(|(of, window, width)| {
            Arc::ptr_eq(of, overview) && (*window, *width) == (chosen, columns)
        });
        if !is_plotted {
            self.read(overview, chosen, columns, cx.data);
        }
        self.cursor = self.cursor.map(|cell| cell.min(self.cells() - 1));
    }

    fn read(
        &mut self,
        overview: &Arc<Overview>,
        chosen: Option<Window>,
        columns: usize,
        data: &Data,
    ) {
        let table = &overview.table;
        self.plotted = Some((Arc::clone(overview), chosen, columns));
        // End at the last charted inference. The table's own window would stretch to one with a wrong, far later
        // timestamp.
        self.whole = data.with_target(|target_data| {
            let profile = &target_data.profile;
            let charted = profile.latency(table.id)?.window()?;
            let whole = profile.window(table.id)?;
            Some(Window {
                end: whole.end.min(charted.end),
                ..whole
            })
        });

        let counted = match overview.subject.excerpt {
            Some(_) => self.whole,
            None => table.window.zip(self.whole).map(|(counted, whole)| Window {
                end: counted.end.min(whole.end),
                ..counted
            }),
        };
        self.window = chosen.or(counted);
        let Some(window) = self.window else {
            return self.columns.clear();
        };

        // Chart a range from its replay, which has detail that the store has summarised away, unless packets were
        // evicted.
        let mut subject = overview.subject.clone();
        subject
            .excerpt
            .take_if(|excerpt| Some(excerpt.window) != chosen || excerpt.is_short);
        let plot = subject.look(&data.engine, |profile, network| {
            // A summary of brief inferences is plotted only at its two ends. Plotting at twice the width keeps
            // summaries narrower than a column, so that they leave no false gaps.
            Some(profile.latency(network)?.plot(window, 2 * columns))
        });
        let halves = plot.unwrap_or_default().columns;
        self.columns = halves.chunks(2).map(joined).collect();
        self.columns.resize(columns, None);
    }
}

fn joined(halves: &[Option<Column>]) -> Option<Column> {
    halves
        .iter()
        .flatten()
        .copied()
        .reduce(|left, right| Column {
            min: left.min.min(right.min),
            max: left.max.max(right.max),
            mean: left.mean.midpoint(right.mean),
        })
}
