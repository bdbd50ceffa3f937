//! Tables whose first column is a name. The other columns are dropped, the least important first, when room is short.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, bar, fit};
use crate::model::{text, units};
use crate::ui::cursor::Cursor;
use crate::ui::theme::{ACCENT, DIM};

/// Columns are dropped to keep this many cells for names: enough for `DepthwiseConv2D:0:13`.
const LEAST_NAME: usize = 21;
/// The widest column of names. Any wider, and a short name would be too far from its numbers to read across.
const MOST_NAME: usize = 64;
/// The widest column of bars.
const MOST_BAR: usize = 33;

/// What a column holds, which decides how its cells are aligned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    Number,
    Word,
    /// Aligned like a word, and widened with the room that is left over.
    Bar,
}

/// A column. Its table knows it by a key of type `K`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GridColumn<K> {
    key: K,
    kind: CellKind,
    /// Without the space before it.
    width: usize,
    /// Columns of a higher rank are dropped first.
    rank: u8,
}

impl CellKind {
    pub(crate) fn column<K>(self, key: K, width: usize, rank: u8) -> GridColumn<K> {
        GridColumn {
            key,
            kind: self,
            width,
            rank,
        }
    }
}

/// The columns that fit.
pub(crate) struct Grid<K> {
    pub(crate) name_width: usize,
    columns: Vec<GridColumn<K>>,
}

/// A name in exactly `width` cells, without its middle if need be.
pub(crate) fn fit_name(name: &str, width: usize) -> String {
    fit(&text::shorten(name, width, "…"), width)
}

/// A duration, as a cell.
pub(crate) fn time(nanos: u64) -> String {
    units::time(nanos as f64)
}

impl<K: Copy> Grid<K> {
    /// Drops columns by rank until the rest fit. Spare room goes to the name, then to the bar, then between the
    /// numbers.
    pub(crate) fn within(
        width: usize,
        widest_name: usize,
        mut columns: Vec<GridColumn<K>>,
    ) -> Self {
        let widest_name = widest_name.clamp(8, MOST_NAME);
        let least_name = widest_name.min(LEAST_NAME.max(width / 5)).min(width);
        let used = |columns: &[GridColumn<K>]| {
            columns.iter().map(|column| column.width + 1).sum::<usize>()
        };
        while used(&columns) + least_name > width
            && let Some(last) = (0..columns.len()).max_by_key(|place| columns[*place].rank)
        {
            columns.remove(last);
        }

        let room = width - used(&columns);
        let name_width = widest_name.min(room);
        let mut spare = room - name_width;
        if let Some(bar) = columns.iter_mut().find(|c| c.kind == CellKind::Bar) {
            let growth = spare.min(MOST_BAR.saturating_sub(bar.width));
            bar.width += growth;
            spare -= growth;
        }
        let spacing = (spare / columns.len().max(1)).min(2);
        for number in columns.iter_mut().filter(|c| c.kind == CellKind::Number) {
            number.width += spacing;
        }
        Self {
            name_width,
            columns,
        }
    }

    /// Lays out a row. `cell` is given each column's key and width, and returns its text.
    pub(crate) fn line(
        &self,
        name: &str,
        style: Style,
        cell: impl Fn(K, usize) -> Span<'static>,
    ) -> Line<'static> {
        let mut line = Line::from(Span::styled(fit_name(name, self.name_width), style));
        for column in &self.columns {
            let Span { content, style } = cell(column.key, column.width);
            let text = match column.kind {
                CellKind::Number => format!("{content:>0$}", column.width + 1),
                CellKind::Word | CellKind::Bar => format!(" {}", fit(&content, column.width)),
            };
            line.push_span(Span::styled(text, style));
        }
        line
    }

    /// The line of headings: `name` over the names, and `heading` over each column.
    pub(crate) fn headings(
        &self,
        name: &str,
        style: Style,
        heading: impl Fn(K) -> &'static str,
    ) -> Line<'static> {
        self.line(name, style, |key, _| Span::styled(heading(key), style))
    }
}

/// A table of plain text, with a last column that shows each row's share as a bar.
pub(crate) struct Sheet {
    heading: &'static str,
    /// The names' column is at least this wide. Setting it keeps the columns still while the rows scroll.
    widest_name: usize,
    headings: Vec<&'static str>,
    columns: Vec<GridColumn<usize>>,
    rows: Vec<(String, Vec<String>, f64)>,
}

impl Sheet {
    /// Each column is given by its heading, kind, width and rank.
    pub(crate) fn new(
        heading: &'static str,
        widest_name: usize,
        columns: &[(&'static str, CellKind, usize, u8)],
    ) -> Self {
        let all = columns.iter().chain([&("", CellKind::Bar, 6, u8::MAX)]);
        let (headings, columns) = all
            .enumerate()
            .map(|(key, &(heading, kind, width, rank))| (heading, kind.column(key, width, rank)))
            .unzip();
        Self {
            heading,
            widest_name,
            headings,
            columns,
            rows: Vec::new(),
        }
    }

    /// Adds one of the rows that are in sight, with a cell for each column.
    pub(crate) fn push(&mut self, name: &str, cells: Vec<String>, share: f64) {
        self.widest_name = self.widest_name.max(name.width());
        self.rows.push((name.into(), cells, share));
    }

    pub(crate) fn draw(&self, canvas: &mut Canvas<'_>, cursor: &Cursor) {
        let grid = Grid::within(canvas.width(), self.widest_name, self.columns.clone());
        canvas.line(
            0,
            grid.headings(self.heading, DIM, |key| self.headings[key]),
        );

        let mut body = canvas.rows(1..usize::MAX);
        for (row, (name, cells, share)) in self.rows.iter().enumerate() {
            let cell = |key: usize, width| match self.columns[key].kind {
                CellKind::Word => Span::styled(fit_name(&cells[key], width), DIM),
                CellKind::Number => Span::raw(cells[key].clone()),
                CellKind::Bar => Span::styled(bar(*share, width), ACCENT),
            };
            let name = without_outer_scopes(name, grid.name_width);
            body.line(row, grid.line(&name, Style::new(), cell));
        }
        body.mark_cursor(cursor);
    }
}

/// Shortens a function's name by dropping its namespaces, the outermost first.
fn without_outer_scopes(name: &str, width: usize) -> String {
    // Keep a word before the name, such as the `from` or `to` in the list of calls.
    let first = name.split("::").next().unwrap_or(name);
    let word = first.rfind(' ').map_or("", |space| &name[..=space]);
    let mut shown = name.to_owned();
    let mut rest = name;
    while shown.width() > width
        && let Some((scope, inner)) = rest.split_once("::")
        && !scope.contains('(')
    {
        rest = inner;
        shown = format!("{word}…{rest}");
    }
    shown
}
