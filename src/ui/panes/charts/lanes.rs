//! The lanes of spans, above the counters' charts.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use rustc_hash::FxHashMap;

use crate::model::{self, Timestamp};
use crate::store::{SpanTotal, Window};
use crate::ui::theme::{self, ACCENT, DIM, STRONG};
use crate::ui::widgets::canvas::Canvas;
use crate::ui::widgets::grid::time;
use crate::ui::widgets::plot::{GUTTER, LEVELS};

/// A lane has at most this many rows. Spans that overlap more deeply are only counted, in the lane's title.
const MAX_ROWS: usize = 4;

/// A span is short if it lasts less than this many cells. Its box would be only a fleck of colour.
const SHORT_CELLS: f64 = 2.5;
/// A row is crowded once it has a short span for each this many cells, from its first span to its last.
const CROWDED_CELLS: usize = 5;
/// Fewer short spans than this are never a crowd.
const FEWEST_IN_CROWD: usize = 12;
/// The most names in a lane's legend, which is how many colours there are.
const MOST_IN_LEGEND: usize = 4;

/// The colour of each name of span. The names of one lane are numbered in a row, so they differ in colour as far as
/// the colours go round.
#[derive(Debug, Default)]
pub(super) struct Colours(FxHashMap<Arc<str>, usize>);

impl Colours {
    pub(super) fn of(totals: &[SpanTotal]) -> Self {
        let mut names = Vec::from_iter(totals.iter().map(|total| (&total.lane, &total.name)));
        names.sort_unstable();
        Self(
            names
                .into_iter()
                .map(|(_, name)| Arc::clone(name))
                .zip(0..)
                .collect(),
        )
    }

    fn style(&self, name: &str) -> Style {
        theme::series(self.0.get(name).copied().unwrap_or(0))
    }
}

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
    /// The name that is chosen in the table. Other spans' boxes are dimmed, and their time is not in the bars.
    chosen: Option<Arc<str>>,
}

/// A row of spans that do not overlap. It is filled from the right.
#[derive(Debug)]
struct LaneRow {
    blocks: Vec<(Range<usize>, model::Span)>,
    /// The start of the earliest span so far. Another fits in this row if it ends by then.
    free_until: Timestamp,
    /// The start of the leftmost cell that has a block. A span that starts later has no cell left to be drawn in.
    blank_until: Timestamp,
    /// For each cell, the share of its time that the spans cover.
    covered: Vec<f64>,
    cell_ns: f64,
    short_count: usize,
    /// The name of the first short span, and whether all the others have it too.
    short_name: Option<(Arc<str>, bool)>,
}

impl LaneRow {
    fn new(window: Window, cells: usize) -> Self {
        Self {
            blocks: Vec::new(),
            free_until: Timestamp(i64::MAX),
            blank_until: Timestamp(i64::MAX),
            covered: vec![0.0; cells],
            cell_ns: window.nanos() as f64 / cells.max(1) as f64,
            short_count: 0,
            short_name: None,
        }
    }

    fn is_short(&self, span: &model::Span) -> bool {
        (span.nanos() as f64) < SHORT_CELLS * self.cell_ns
    }

    /// Adds a span's time to the cells that it covers, if it `is_chosen`.
    fn cover(&mut self, span: &model::Span, window: Window, is_chosen: bool) {
        let [start, end] =
            [span.start, span.end].map(|time| time.since(window.start) as f64 / self.cell_ns);
        let is_short = self.is_short(span);
        self.short_count += usize::from(is_short);
        if !is_chosen {
            return;
        }
        if is_short {
            match &mut self.short_name {
                Some((name, is_only)) => *is_only &= *name == span.name,
                None => self.short_name = Some((Arc::clone(&span.name), true)),
            }
        }

        let cells = self.covered.iter_mut().enumerate();
        for (cell, covered) in cells
            .take((end as usize).saturating_add(1))
            .skip(start as usize)
        {
            let overlap = end.min(cell as f64 + 1.0) - start.max(cell as f64);
            // Even a span with no length leaves a trace.
            *covered += overlap.max(f64::MIN_POSITIVE);
        }
    }

    /// A crowded row shows how much of each cell its spans cover, in place of a box for each short one.
    fn is_crowded(&self) -> bool {
        let ends = self.blocks.first().zip(self.blocks.last());
        let cells = ends.map_or(0, |((right, _), (left, _))| right.end - left.start);
        self.short_count >= FEWEST_IN_CROWD.max(cells / CROWDED_CELLS)
    }

    /// The spans that are drawn as boxes.
    fn boxes(&self) -> impl Iterator<Item = &(Range<usize>, model::Span)> {
        let blocks = self.blocks.iter();
        blocks.filter(|(_, span)| !(self.is_crowded() && self.is_short(span)))
    }

    /// The name that a crowded row's bars stand for, if they stand for only one.
    fn name_of_bars(&self) -> Option<&str> {
        let (name, is_only) = self.short_name.as_ref()?;
        (self.is_crowded() && *is_only).then_some(name)
    }

    fn bars(&self) -> String {
        let glyph = |share: &f64| match (share * 8.0).round() as usize {
            _ if *share == 0.0 => ' ',
            eighths => LEVELS[eighths.clamp(1, 8) - 1],
        };
        self.covered.iter().map(glyph).collect()
    }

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
        chosen: Option<Arc<str>>,
    ) -> Self {
        let mut lane = Self {
            name: name.into(),
            rows: vec![LaneRow::new(window, cells)],
            count: 0,
            hidden: 0,
            at_cursor: vec![None; MAX_ROWS],
            chosen,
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
                lane.rows.push(LaneRow::new(window, cells));
            }
            let is_chosen = lane.is_chosen(&span.name);
            lane.rows[row].add(span, window, cells);
            lane.rows[row].cover(span, window, is_chosen);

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

    fn is_chosen(&self, name: &str) -> bool {
        self.chosen.as_deref().is_none_or(|chosen| chosen == name)
    }

    /// The lane's name, the spans under the cursor, and a legend of what is drawn.
    fn title(&self, colours: &Colours) -> Line<'_> {
        let named = |span: &model::Span| format!("  {} {}", span.name, time(span.nanos()));
        let named = String::from_iter(self.at_cursor().map(named));
        let mut summary = format!(" · {}", model::units::count(self.count, "span"));
        if self.hidden > 0 {
            summary += &format!(" · {} overlap too deeply to show", self.hidden);
        }
        let mut title = Line::from_iter([
            Span::styled(&self.name, STRONG),
            Span::styled(named, ACCENT.bold()),
            Span::styled(summary, DIM),
        ]);

        let boxes = self.rows.iter().flat_map(LaneRow::boxes);
        let names = boxes.map(|(_, span)| &*span.name);
        let mut names =
            Vec::from_iter(names.chain(self.rows.iter().filter_map(LaneRow::name_of_bars)));
        names.retain(|name| self.is_chosen(name));
        names.sort_unstable();
        names.dedup();
        for name in names.iter().take(MOST_IN_LEGEND) {
            title.push_span(Span::styled("  █ ", colours.style(name)));
            title.push_span(Span::styled(*name, DIM));
        }
        if let more @ 1.. = names.len().saturating_sub(MOST_IN_LEGEND) {
            title.push_span(Span::styled(format!(" and {more} more"), DIM));
        }
        if self.rows.iter().any(LaneRow::is_crowded) {
            title.push_span(Span::styled("  ▂▅█ time in short spans", DIM));
        }
        title
    }

    /// Draws the lane, with its rows `indent` cells further right than a chart's gutter alone would put them.
    pub(super) fn draw(
        &self,
        canvas: &mut Canvas<'_>,
        indent: usize,
        cursor: Option<usize>,
        colours: &Colours,
    ) {
        canvas.line(0, self.title(colours));

        let mut canvas = canvas.columns(indent + GUTTER..usize::MAX);
        for (nth, row) in self.rows.iter().enumerate() {
            if row.is_crowded() {
                let style = row.name_of_bars().map(|name| colours.style(name));
                canvas.line(1 + nth, Span::styled(row.bars(), style.unwrap_or(DIM)));
            }
            if let Some(cell) = cursor {
                canvas
                    .columns(cell..cell + 1)
                    .line(1 + nth, Span::styled("┊", ACCENT));
            }
            for (cells, model::Span { name, .. }) in row.boxes() {
                let style = match self.is_chosen(name) {
                    true => colours.style(name).reversed(),
                    false => DIM,
                };
                let is_current = cursor.is_some_and(|cell| cells.contains(&cell));
                canvas.block(1 + nth, cells.clone(), name, style, is_current);
            }
        }
    }
}
