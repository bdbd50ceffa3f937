//! The lanes of spans, above the counters' charts.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;

use ratatui::text::{Line, Span};

use crate::model::{self, Timestamp};
use crate::store::Window;
use crate::ui::theme::{self, ACCENT, DIM, STRONG};
use crate::ui::widgets::canvas::Canvas;
use crate::ui::widgets::grid::time;
use crate::ui::widgets::plot::GUTTER;

/// A lane has at most this many rows. Spans that overlap more deeply are only counted, in the lane's title.
const MAX_ROWS: usize = 4;

/// One lane's spans in a window.
#[derive(Debug)]
pub(super) struct Lane {
    pub(super) name: String,
    /// Never empty.
    rows: Vec<LaneRow>,
    count: usize,
    hidden: usize,
    /// For each row, the span nearest to the cursor, if it is within half a cell of it.
    at_cursor: Vec<Option<model::Span>>,
}

/// A row of spans that do not overlap. It is filled from the right.
#[derive(Debug)]
struct LaneRow {
    blocks: Vec<(Range<usize>, model::Span)>,
    /// The start of the earliest span so far. Another fits in this row if it ends by then.
    free_until: Timestamp,
    /// The start of the leftmost cell that has a block. A span that starts later has no cell left to be drawn in.
    blank_until: Timestamp,
}

impl LaneRow {
    const EMPTY: Self = Self {
        blocks: Vec::new(),
        free_until: Timestamp(i64::MAX),
        blank_until: Timestamp(i64::MAX),
    };

    fn add(&mut self, span: &model::Span, window: Window, cells: usize) {
        self.free_until = span.start;
        if span.start >= self.blank_until {
            return;
        }
        let taken = self.blocks.last().map_or(cells, |(cells, _)| cells.start);
        let start = window.column_of(span.start, cells);
        let end = (window.column_of(span.end, cells) + 1).min(taken);
        if start < end {
            self.blocks.push((start..end, span.clone()));
            self.blank_until = window.time_of(start, cells);
        }
    }
}

impl Lane {
    pub(super) fn of(
        name: &str,
        spans: &VecDeque<model::Span>,
        window: Window,
        cells: usize,
        cursor: Option<Timestamp>,
    ) -> Self {
        let mut lane = Self {
            name: name.into(),
            rows: vec![LaneRow::EMPTY],
            count: 0,
            hidden: 0,
            at_cursor: vec![None; MAX_ROWS],
        };
        let reach = window.nanos() / cells.max(1) as i64 / 2;
        let distance =
            |span: &model::Span, time: Timestamp| span.start.since(time).max(time.since(span.end));

        // First-fit needs no more rows than the spans overlap, but only if it takes them in order of time, and they
        // may arrive in any order. Of spans that end together the outer goes first, after any that have no length.
        let is_in_window =
            |span: &&model::Span| span.end >= window.start && span.start <= window.end;
        let mut spans = Vec::from_iter(spans.iter().rev().filter(is_in_window));
        spans.sort_by_key(|span| (Reverse(span.end), span.start < span.end, span.start));
        lane.count = spans.len();

        for span in spans {
            let free = lane.rows.iter().position(|row| span.end <= row.free_until);
            let row = free.unwrap_or(lane.rows.len());
            if row == MAX_ROWS {
                lane.hidden += 1;
                continue;
            }
            if free.is_none() {
                lane.rows.push(LaneRow::EMPTY);
            }
            lane.rows[row].add(span, window, cells);

            if let Some(cursor) = cursor {
                let nearest = &mut lane.at_cursor[row];
                let best = nearest.as_ref().map_or(reach, |old| distance(old, cursor));
                if distance(span, cursor) <= best {
                    *nearest = Some(span.clone());
                }
            }
        }
        lane
    }

    /// How many lines the lane takes, with its title.
    pub(super) fn height(&self) -> usize {
        1 + self.rows.len()
    }

    /// The spans under the cursor, the outermost first.
    pub(super) fn at_cursor(&self) -> impl DoubleEndedIterator<Item = &model::Span> {
        self.at_cursor.iter().flatten()
    }

    /// The span that is drawn in this cell, on this line of the lane. Line 0 is the title.
    pub(super) fn span_at(&self, line: usize, cell: usize) -> Option<&model::Span> {
        let blocks = &self.rows.get(line.checked_sub(1)?)?.blocks;
        let (_, span) = blocks.iter().find(|(cells, _)| cells.contains(&cell))?;
        Some(span)
    }

    /// Draws the lane. If a name is `chosen` in the table, spans of other names are dimmed.
    pub(super) fn draw(
        &self,
        canvas: &mut Canvas<'_>,
        cursor: Option<usize>,
        chosen: Option<&str>,
    ) {
        let named = |span: &model::Span| format!("  {} {}", span.name, time(span.nanos()));
        let named = String::from_iter(self.at_cursor().map(named));
        let mut summary = format!(" · {}", model::units::count(self.count, "span"));
        if self.hidden > 0 {
            summary += &format!(" · {} overlap too deeply to show", self.hidden);
        }
        let title = [
            Span::styled(&self.name, STRONG),
            Span::styled(named, ACCENT.bold()),
            Span::styled(summary, DIM),
        ];
        canvas.line(0, Line::from_iter(title));

        let mut canvas = canvas.columns(GUTTER..usize::MAX);
        for (nth, row) in self.rows.iter().enumerate() {
            if let Some(cell) = cursor {
                canvas.line(1 + nth, Span::styled(" ".repeat(cell) + "┊", ACCENT));
            }
            for (cells, model::Span { name, .. }) in &row.blocks {
                let is_chosen = chosen.is_none_or(|chosen| chosen == &**name);
                let style = if is_chosen { theme::block(name) } else { DIM };
                let is_current = cursor.is_some_and(|cell| cells.contains(&cell));
                canvas.block(1 + nth, cells.clone(), name, style, is_current);
            }
        }
    }
}
