//! A table whose first column is a name, and whose other columns come and go with the room.

use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::canvas::{bar, fit};
use crate::model::{text, units};
use crate::ui::Theme;

/// Names get this much before any column does: enough for `DepthwiseConv2D:0:13`.
const LEAST_NAME: usize = 21;
/// Beyond this, a name would be too far from its numbers to read across.
const MOST_NAME: usize = 64;
const MOST_BAR: usize = 33;

/// How a column's cells are placed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Shape {
    Number,
    Word,
    /// As a word, but it takes the room that is left over.
    Bar,
}

/// A column, known to its table by a key of type `K`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Column<K> {
    pub(crate) key: K,
    pub(crate) shape: Shape,
    /// Without the space before it.
    pub(crate) width: usize,
    /// The higher, the sooner it goes.
    pub(crate) rank: u8,
}

/// The columns that fit.
pub(crate) struct Grid<K> {
    pub(crate) name_width: usize,
    columns: Vec<Column<K>>,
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
    /// Keeps columns by rank; what is left over goes to the name, and then to the bar.
    pub(crate) fn within(width: usize, widest_name: usize, mut columns: Vec<Column<K>>) -> Self {
        let widest_name = widest_name.clamp(8, MOST_NAME);
        let least_name = widest_name.min(LEAST_NAME.max(width / 5)).min(width);
        let used =
            |columns: &[Column<K>]| columns.iter().map(|column| column.width + 1).sum::<usize>();
        while used(&columns) + least_name > width
            && let Some(last) = (0..columns.len()).max_by_key(|place| columns[*place].rank)
        {
            columns.remove(last);
        }

        let room = width - used(&columns);
        let name_width = widest_name.min(room);
        let mut spare = room - name_width;
        for column in columns
            .iter_mut()
            .filter(|column| column.shape == Shape::Bar)
        {
            let growth = spare.min(MOST_BAR.saturating_sub(column.width));
            column.width += growth;
            spare -= growth;
        }
        let spacing = (spare / columns.len().max(1)).min(2);
        for column in columns
            .iter_mut()
            .filter(|column| column.shape == Shape::Number)
        {
            column.width += spacing;
        }
        Self {
            name_width,
            columns,
        }
    }

    /// A row. `cell` is given each column's key and width.
    pub(crate) fn line(
        &self,
        name: &str,
        style: Style,
        cell: impl Fn(K, usize) -> Span<'static>,
    ) -> Line<'static> {
        let mut line = Line::from(Span::styled(fit_name(name, self.name_width), style));
        for &Column {
            key, shape, width, ..
        } in &self.columns
        {
            let Span { content, style } = cell(key, width);
            let text = match shape {
                Shape::Number => format!("{content:>0$}", width + 1),
                Shape::Word | Shape::Bar => format!(" {}", fit(&content, width)),
            };
            line.push_span(Span::styled(text, style));
        }
        line
    }
}

/// A table's text, before it is fitted to a width.
pub(crate) struct Sheet {
    pub(crate) heading: &'static str,
    pub(crate) widest_name: usize,
    /// Each one's heading, shape, width and rank.
    pub(crate) columns: Vec<(&'static str, Shape, usize, u8)>,
    /// A name, a cell for each column, and the share that a last column shows as a bar.
    pub(crate) rows: Vec<(String, Vec<String>, f64)>,
}

impl Sheet {
    pub(crate) fn lines(&self, width: usize, theme: Theme) -> Vec<Line<'static>> {
        let described = self.columns.iter().chain([&("", Shape::Bar, 6, u8::MAX)]);
        let columns = described
            .enumerate()
            .map(|(key, &(_, shape, width, rank))| Column {
                key,
                shape,
                width,
                rank,
            });
        let grid = Grid::within(width, self.widest_name, columns.collect());

        let mut lines = vec![grid.line(self.heading, theme.dim(), |key, _| {
            Span::styled(
                self.columns.get(key).map_or("", |column| column.0),
                theme.dim(),
            )
        })];
        for (name, cells, share) in &self.rows {
            lines.push(grid.line(
                &without_outer_scopes(name, grid.name_width),
                Style::new(),
                |key, width| match self.columns.get(key) {
                    Some((_, Shape::Word, ..)) => {
                        Span::styled(fit_name(&cells[key], width), theme.dim())
                    }
                    Some(_) => Span::raw(cells[key].clone()),
                    None => Span::styled(bar(*share, width), theme.accent()),
                },
            ));
        }
        lines
    }
}

/// A function that does not fit loses its namespaces first: its own name is at the end.
fn without_outer_scopes(name: &str, width: usize) -> String {
    // A word before the path, as the list of calls has, stays.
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
