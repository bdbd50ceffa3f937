//! The lanes of spans, above the counters' charts.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ratatui::text::{Line, Span};

use crate::model::{self, Timestamp};
use crate::store::Window;
use crate::ui::panes::Canvas;
use crate::ui::panes::grid::time;
use crate::ui::panes::plot::GUTTER;

/// Spans that overlap more deeply are counted in the lane's title.
const MAX_ROWS: usize = 4;

/// One lane's spans in a window.
#[derive(Debug)]
pub(super) struct Lane {
    name: String,
    /// Never empty.
    rows: Vec<Row>,
    count: usize,
    hidden: usize,
    /// Those in the cursor's cell, one for each row.
    at_cursor: Vec<Option<model::Span>>,
}

/// Spans that do not overlap. It is filled from the right.
#[derive(Debug)]
struct Row {
    blocks: Vec<(Range<usize>, Arc<str>)>,
    /// The start of its earliest span, and of that span's first cell.
    free_until: Timestamp,
    blank_until: Timestamp,
}

impl Row {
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
            self.blocks.push((start..end, Arc::clone(&span.name)));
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
            rows: vec![Row::EMPTY],
            count: 0,
            hidden: 0,
            at_cursor: vec![None; MAX_ROWS],
        };
        let reach = window.nanos() / cells.max(1) as i64 / 2;
        let distance =
            |span: &model::Span, time: Timestamp| span.start.since(time).max(time.since(span.end));

        // Spans are told as they end, so from the back an outer one comes before those inside it.
        for span in spans.iter().rev() {
            if span.end < window.start || span.start > window.end {
                continue;
            }
            lane.count += 1;
            let free = lane.rows.iter().position(|row| span.end <= row.free_until);
            let row = free.unwrap_or(lane.rows.len());
            if row == MAX_ROWS {
                lane.hidden += 1;
                continue;
            }
            if free.is_none() {
                lane.rows.push(Row::EMPTY);
            }
            lane.rows[row].add(span, window, cells);

            if let Some(cursor) = cursor {
                let nearest = &mut lane.at_cursor[row];
                if distance(span, cursor)
                    <= nearest
                        .as_ref()
                        .map_or(reach, |nearest| distance(nearest, cursor))
                {
                    *nearest = Some(span.clone());
                }
            }
        }
        lane
    }

    /// With its title.
    pub(super) fn height(&self) -> usize {
        1 + self.rows.len()
    }

    /// The outermost first.
    pub(super) fn at_cursor(&self) -> impl DoubleEndedIterator<Item = &model::Span> {
        self.at_cursor.iter().flatten()
    }

    /// Spans of another name than `chosen` are dimmed.
    pub(super) fn draw(
        &self,
        canvas: &mut Canvas<'_>,
        cursor: Option<usize>,
        chosen: Option<&str>,
    ) {
        let theme = canvas.theme;
        let named = self
            .at_cursor()
            .map(|span| format!("{} {}", span.name, time(span.nanos())));
        let mut summary = format!(" · {}", model::units::count(self.count, "span"));
        if self.hidden > 0 {
            summary += &format!(" · {} overlap too deeply to show", self.hidden);
        }
        canvas.line(
            0,
            Line::from(vec![
                Span::styled(&self.name, theme.strong()),
                Span::styled(
                    String::from_iter(named.map(|text| format!("  {text}"))),
                    theme.accent().bold(),
                ),
                Span::styled(summary, theme.dim()),
            ]),
        );

        for (nth, row) in self.rows.iter().enumerate() {
            if let Some(cell) = cursor {
                canvas.line(
                    1 + nth,
                    Span::styled(" ".repeat(GUTTER + cell) + "┊", theme.accent()),
                );
            }
            for (cells, name) in &row.blocks {
                let is_chosen = chosen.is_none_or(|chosen| chosen == &**name);
                let style = if is_chosen {
                    theme.block(name)
                } else {
                    theme.dim()
                };
                let is_current = cursor.is_some_and(|cell| cells.contains(&cell));
                canvas.block(
                    1 + nth,
                    &(GUTTER + cells.start..GUTTER + cells.end),
                    name,
                    style,
                    is_current,
                );
            }
        }
    }
}
