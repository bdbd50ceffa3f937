//! How a table is defined: a list of columns, each with a function that turns a row of type `R` into a cell.
//!
//! For a column that only some captures have, return a [`blank`] cell where there is no data. The JSON omits that
//! field. Reports, and the screen's table of layers, leave out a column whose cells are all blank.

use std::cmp::Ordering;
use std::fmt::Display;

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use crate::model::units;

/// What a column holds, which decides how its cells are aligned and shortened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CellKind {
    /// Aligned to the right.
    Number,
    /// One of our own short words.
    Word,
    /// A peer's text, which loses its middle if it is too long.
    Name,
    /// Sentences, which wrap if they are too long.
    Prose,
    /// A command, which wraps too, and is never shortened.
    Code,
    /// A share that the screen draws as a bar.
    Bar,
}

/// One figure of one row, as text for people and as a value for scripts.
pub(crate) struct Cell {
    pub(crate) text: String,
    /// `None` omits the field from the JSON, which is not the same as `null`.
    pub(crate) value: Option<Value>,
}

pub(super) fn cell(text: impl Into<String>, value: impl Serialize) -> Cell {
    Cell {
        text: text.into(),
        value: Some(json!(value)),
    }
}

/// A cell that has no JSON value.
pub(crate) fn text(text: impl Display) -> Cell {
    Cell {
        text: text.to_string(),
        value: None,
    }
}

pub(super) fn blank() -> Cell {
    text("")
}

/// A cell that has no text.
pub(super) fn data(value: impl Serialize) -> Cell {
    cell("", value)
}

/// A name or a count, as it is.
pub(super) fn plain(value: impl Display + Serialize) -> Cell {
    cell(value.to_string(), value)
}

/// A value that is a dash, and `null` in JSON, if it is unknown.
pub(super) fn or_dash<V: Serialize + Copy>(value: Option<V>, text: impl Fn(V) -> String) -> Cell {
    cell(value.map_or("-".into(), text), value)
}

/// A duration in nanoseconds.
pub(super) fn time(nanos: impl Into<Option<u64>>) -> Cell {
    or_dash(nanos.into(), |nanos| units::time(nanos as f64))
}

/// `part` as a percentage of `whole`.
pub(super) fn share(part: u64, whole: u64) -> Cell {
    text(units::percent(part as f64 / whole.max(1) as f64))
}

/// How the screen sorts by a column.
pub(crate) struct Sort<'a, R> {
    /// The column's place in the cycle that the sort key steps through.
    pub(crate) turn: u8,
    /// Whether `compare` puts the smallest first, which decides the arrow in the heading.
    pub(crate) is_ascending: bool,
    pub(crate) compare: Box<Comparator<'a, R>>,
}

type Comparator<'a, R> = dyn Fn(&R, &R) -> Ordering + 'a;

/// One column, for every form of output.
pub(crate) struct TableColumn<'a, R> {
    pub(crate) title: &'static str,
    pub(crate) kind: CellKind,
    /// The name of its JSON field, on which scripts rely.
    pub(crate) json: Option<&'static str>,
    pub(crate) cell: Box<dyn Fn(&R) -> Cell + 'a>,
    pub(crate) is_in_report: bool,
    pub(crate) is_on_screen: bool,
    /// Its width on the screen, without the space before it.
    pub(crate) width: usize,
    /// When the screen is too narrow, the columns of the highest rank are dropped first.
    pub(crate) rank: u8,
    pub(crate) sort: Option<Sort<'a, R>>,
}

impl<'a, R> TableColumn<'a, R> {
    /// The row's value as a number, for a bar.
    pub(crate) fn number(&self, row: &R) -> Option<f64> {
        (self.cell)(row).value?.as_f64()
    }

    /// Shows the column on the screen as well.
    pub(crate) fn screen(&mut self, width: usize, rank: u8) -> &mut Self {
        (self.is_on_screen, self.width, self.rank) = (true, width, rank);
        self
    }

    /// Shows the column on the screen, and not in reports.
    pub(super) fn screen_only(&mut self, width: usize, rank: u8) -> &mut Self {
        self.report_if(false).screen(width, rank)
    }

    pub(super) fn report_if(&mut self, is_wanted: bool) -> &mut Self {
        self.is_in_report &= is_wanted;
        self
    }

    pub(super) fn sort(
        &mut self,
        turn: u8,
        is_ascending: bool,
        compare: impl Fn(&R, &R) -> Ordering + 'a,
    ) -> &mut Self {
        self.sort = Some(Sort {
            turn,
            is_ascending,
            compare: Box::new(compare),
        });
        self
    }
}

/// A table's columns, from left to right. On the screen, the first one must be the row's name.
pub(crate) struct Schema<'a, R>(pub(crate) Vec<TableColumn<'a, R>>);

impl<'a, R> Schema<'a, R> {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds a column to the reports, and to the JSON if it has a `json` name.
    pub(crate) fn add(
        &mut self,
        kind: CellKind,
        title: &'static str,
        json: impl Into<Option<&'static str>>,
        cell: impl Fn(&R) -> Cell + 'a,
    ) -> &mut TableColumn<'a, R> {
        self.0.push(TableColumn {
            title,
            kind,
            json: json.into(),
            cell: Box::new(cell),
            is_in_report: kind != CellKind::Bar,
            is_on_screen: false,
            width: 0,
            rank: 0,
            sort: None,
        });
        self.0.last_mut().expect("a column was just added")
    }

    /// Adds a field that only the JSON has.
    pub(super) fn field(&mut self, name: &'static str, cell: impl Fn(&R) -> Cell + 'a) {
        self.add(CellKind::Word, name, name, cell).report_if(false);
    }

    /// The first column that has this title, which must exist.
    pub(crate) fn titled(&mut self, title: &str) -> &mut TableColumn<'a, R> {
        let column = self.0.iter_mut().find(|column| column.title == title);
        column.expect("a table is asked only for its own columns")
    }

    /// Keeps only the columns that have these titles.
    pub(crate) fn only(mut self, titles: &[&str]) -> Self {
        self.0.retain(|column| titles.contains(&column.title));
        self
    }

    pub(crate) fn json(&self, row: &R) -> JsonRow {
        let field = |column: &TableColumn<'a, R>| Some((column.json?, (column.cell)(row).value?));
        JsonRow(self.0.iter().filter_map(field).collect())
    }

    /// The first `top` rows as JSON.
    pub(crate) fn json_rows(&self, rows: &[R], top: usize) -> Vec<JsonRow> {
        rows.iter().take(top).map(|row| self.json(row)).collect()
    }
}

/// One row's fields, which serialise as a JSON object.
pub(crate) struct JsonRow(Vec<(&'static str, Value)>);

impl Serialize for JsonRow {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
    }
}
