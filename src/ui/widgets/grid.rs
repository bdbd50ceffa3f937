//! Tables whose first column is a name. The other columns are dropped, the least important first, when room is short.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{Canvas, bar, fit, widest};
use crate::model::{text, units};
use crate::query::tables::{self, CellKind, Schema, TableColumn};
use crate::ui::cursor::Cursor;
use crate::ui::theme::{ACCENT, DIM};

/// Columns are dropped to keep this many cells for names: enough for `DepthwiseConv2D:0:13`.
const LEAST_NAME: usize = 21;
/// The widest column of names. Any wider, and a short name would be too far from its numbers to read across.
const MOST_NAME: usize = 64;
/// The widest column of bars.
const MOST_BAR: usize = 33;

/// The columns of a [`Schema`] that fit the screen, with their final widths.
pub(crate) struct Grid<'a, R> {
    pub(crate) name_width: usize,
    columns: Vec<TableColumn<'a, R>>,
}

/// A name in exactly `width` cells, without its middle if need be.
pub(crate) fn fit_name(name: &str, width: usize) -> String {
    fit(&text::shorten(name, width, "…"), width)
}

/// A duration, as a cell.
pub(crate) fn time(nanos: u64) -> String {
    units::time(nanos as f64)
}

/// A cell in the default style for its kind of column.
pub(crate) fn span<R>(column: &TableColumn<'_, R>, row: &R) -> Span<'static> {
    let text = (column.cell)(row).text;
    match column.kind {
        CellKind::Number => Span::raw(text),
        CellKind::Bar => bar_span(column.number(row).unwrap_or(0.0), column.width),
        _ => Span::styled(fit_name(&text, column.width), DIM),
    }
}

pub(crate) fn bar_span(share: f64, width: usize) -> Span<'static> {
    Span::styled(bar(share, width), ACCENT)
}

impl<'a, R> Grid<'a, R> {
    /// Drops columns by rank until the rest fit. Spare room goes to the name, then to the bar, then between the
    /// numbers.
    pub(crate) fn within(width: usize, widest_name: usize, schema: Schema<'a, R>) -> Self {
        let mut columns = schema.0;
        columns.retain(|column| column.is_on_screen);
        let widest_name = widest_name.clamp(8, MOST_NAME);
        let least_name = widest_name.min(LEAST_NAME.max(width / 5)).min(width);
        let used = |columns: &[TableColumn<'a, R>]| {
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

    /// Lays out a row. `cell` returns the text for each column.
    pub(crate) fn line(
        &self,
        name: &str,
        style: Style,
        cell: impl Fn(&TableColumn<'a, R>) -> Span<'static>,
    ) -> Line<'static> {
        let mut line = Line::from(Span::styled(fit_name(name, self.name_width), style));
        for column in &self.columns {
            let Span { content, style } = cell(column);
            let text = match column.kind {
                CellKind::Number => format!("{content:>0$}", column.width + 1),
                _ => format!(" {}", fit(&content, column.width)),
            };
            line.push_span(Span::styled(text, style));
        }
        line
    }

    /// The line of headings, with `name` over the names.
    pub(crate) fn headings(&self, name: &str, style: Style) -> Line<'static> {
        self.line(name, style, |column| Span::styled(column.title, style))
    }
}

/// Draws the `rows` that are in sight, with a last column that shows each one's `share` as a bar. The column of names
/// is at least `widest_name` wide, which keeps the columns still while the rows scroll.
pub(crate) fn draw_table<'r, R: 'r>(
    canvas: &mut Canvas<'_>,
    mut schema: Schema<'_, R>,
    widest_name: usize,
    rows: impl Iterator<Item = (&'r R, f64)>,
    cursor: &Cursor,
) {
    schema
        .add(CellKind::Bar, "", None, |_| tables::text(""))
        .screen(6, u8::MAX);
    let names = schema.0.remove(0);
    let rows = Vec::from_iter(rows.map(|(row, share)| ((names.cell)(row).text, row, share)));
    let widest_name = widest_name.max(widest(rows.iter().map(|(name, ..)| name)));
    let grid = Grid::within(canvas.width(), widest_name, schema);
    canvas.line(0, grid.headings(names.title, DIM));

    let mut body = canvas.rows(1..usize::MAX);
    body.lines(rows.iter().map(|(name, row, share)| {
        let name = without_outer_scopes(name, grid.name_width);
        grid.line(&name, Style::new(), |column| match column.kind {
            CellKind::Bar => bar_span(*share, column.width),
            _ => span(column, *row),
        })
    }));
    body.mark_cursor(cursor);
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
