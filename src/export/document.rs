//! Headings, sentences and tables, written as aligned text or as Markdown.

use comfy_table::{CellAlignment, presets};
use unicode_width::UnicodeWidthStr;

use crate::append;
use crate::model::text::shorten;

/// No line of text is wider.
const WIDTH: usize = 120;
/// A column is not narrowed below this.
const NARROWEST: usize = 8;
const GAP: usize = 2;
const INDENT: &str = "  ";

/// A column, by its heading and what it holds.
#[derive(Clone, Copy)]
pub(super) enum Column {
    Number(&'static str),
    /// Our own short words.
    Word(&'static str),
    /// A peer's text, which loses its middle if it is too long.
    Name(&'static str),
    /// Wraps if it is too long.
    Prose(&'static str),
}

impl Column {
    fn heading(self) -> &'static str {
        match self {
            Self::Number(heading)
            | Self::Word(heading)
            | Self::Name(heading)
            | Self::Prose(heading) => heading,
        }
    }
}

/// Every row has a cell for each column. Columns with nothing in them are left out.
pub(super) struct Table {
    columns: Vec<Column>,
    rows: Vec<Vec<String>>,
}

enum Block {
    Title(String),
    Heading(String),
    Sentence(String),
    /// A warning about the numbers beside it.
    Caveat(String),
    Table(Table),
}

/// A report, before its form is chosen. Any of its text may be a peer's.
#[derive(Default)]
pub(super) struct Document {
    blocks: Vec<Block>,
}

impl Table {
    pub(super) fn new<const N: usize>(
        columns: [Column; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        let rows: Vec<_> = rows.into_iter().collect();
        let is_used: [bool; N] =
            std::array::from_fn(|nth| rows.iter().any(|row| !row[nth].is_empty()));
        fn used<T, const N: usize>(items: [T; N], is_used: [bool; N]) -> Vec<T> {
            items
                .into_iter()
                .zip(is_used)
                .filter_map(|(item, is_used)| is_used.then_some(item))
                .collect()
        }
        Self {
            columns: used(columns, is_used),
            rows: rows.into_iter().map(|row| used(row, is_used)).collect(),
        }
    }

    fn has_headings(&self) -> bool {
        self.columns
            .iter()
            .any(|column| !column.heading().is_empty())
    }

    /// The columns' widths. To fit in `room`, the widest column of names or prose is narrowed first.
    fn widths(&self, room: usize) -> Vec<usize> {
        let mut widths: Vec<_> = self
            .columns
            .iter()
            .map(|column| column.heading().len())
            .collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, room.max(*width));
            }
        }
        while widths.iter().sum::<usize>() + GAP * widths.len() > room + GAP {
            let flexible = widths
                .iter_mut()
                .zip(&self.columns)
                .filter(|(width, column)| {
                    **width > NARROWEST && matches!(column, Column::Name(_) | Column::Prose(_))
                });
            let Some((widest, _)) = flexible.max_by_key(|(width, _)| **width) else {
                break;
            };
            *widest -= 1;
        }
        widths
    }

    /// Aligned, with each line indented by `indent` columns.
    pub(super) fn text(&self, indent: usize) -> String {
        if self.rows.is_empty() {
            return String::new();
        }
        let widths = self.widths(WIDTH - indent);
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        if self.has_headings() {
            table.set_header(self.columns.iter().map(|column| column.heading()));
        }
        for row in &self.rows {
            table.add_row(row.iter().zip(&self.columns).zip(&widths).map(
                |((cell, column), width)| match column {
                    Column::Name(_) => shorten(cell, *width, "..").into_owned(),
                    Column::Prose(_) => textwrap::fill(cell, *width),
                    Column::Number(_) | Column::Word(_) => cell.clone(),
                },
            ));
        }
        for (shown, column) in table.column_iter_mut().zip(&self.columns) {
            shown.set_padding((0, GAP as u16));
            if let Column::Number(_) = column {
                shown.set_cell_alignment(CellAlignment::Right);
            }
        }
        textwrap::indent(&(table.trim_fmt() + "\n"), &" ".repeat(indent))
    }

    fn markdown(&self) -> String {
        /// A longer name would make the table wider than a pull request's page.
        const LONGEST_NAME: usize = 60;
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = |column: &Column| {
            if let Column::Number(_) = column {
                "---:"
            } else {
                "---"
            }
        };

        let mut out = line(
            self.columns
                .iter()
                .map(|column| column.heading().into())
                .collect(),
        );
        out += &line(
            self.columns
                .iter()
                .map(|column| rule(column).into())
                .collect(),
        );
        for row in &self.rows {
            let cells = row
                .iter()
                .zip(&self.columns)
                .map(|(cell, column)| match column {
                    Column::Name(_) if !cell.is_empty() => {
                        code(&shorten(cell, LONGEST_NAME, "..")).replace('|', "\\|")
                    }
                    _ => escape(cell).replace('|', "\\|"),
                });
            out += &line(cells.collect());
        }
        out
    }
}

/// Keeps the first `top` rows, and adds a row that says how many were left out.
pub(super) fn at_most<const N: usize>(
    top: usize,
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> Vec<[String; N]> {
    let left_out = rows.len().saturating_sub(top);
    let mut kept: Vec<_> = rows.take(top).collect();
    if left_out > 0 {
        let mut last = [const { String::new() }; N];
        last[0] = format!("({left_out} more)");
        kept.push(last);
    }
    kept
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    format!("`{}`", text.replace('`', "'"))
}

/// Puts a word into a code span if Markdown or GitHub could take it for markup, a link, a mention or an emoji.
fn escape(sentence: &str) -> String {
    let words = sentence.split(' ').map(|word| {
        let bare = word.trim_end_matches([',', '.', ':', ';']);
        let is_risky = |c| "\\`*_[]<>&#@~$!:".contains(c);
        match bare.contains(is_risky) || bare.contains("www.") {
            true => code(bare) + &word[bare.len()..],
            false => word.into(),
        }
    });
    words.collect::<Vec<_>>().join(" ")
}

impl Document {
    /// Starts a part that has sections of its own.
    pub(super) fn title(&mut self, text: String) {
        self.blocks.push(Block::Title(text));
    }

    pub(super) fn heading(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Heading(text.into()));
    }

    pub(super) fn sentence(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Sentence(text.into()));
    }

    pub(super) fn caveat(&mut self, text: impl Into<String>) {
        self.blocks.push(Block::Caveat(text.into()));
    }

    /// A table without rows is left out.
    pub(super) fn table(&mut self, table: Table) {
        if !table.rows.is_empty() {
            self.blocks.push(Block::Table(table));
        }
    }

    /// A table under a heading of its own. If it has no rows, both are left out.
    pub(super) fn section(&mut self, heading: &str, table: Table) {
        if !table.rows.is_empty() {
            self.heading(heading);
            self.table(table);
        }
    }

    pub(super) fn text(&self) -> String {
        let wrap = |text, first, others| {
            textwrap::fill(
                text,
                textwrap::Options::new(WIDTH)
                    .initial_indent(first)
                    .subsequent_indent(others),
            ) + "\n"
        };
        let mut out = String::new();
        let mut follows_heading = false;
        for block in &self.blocks {
            out += &match block {
                Block::Title(text) => wrap(text, "", INDENT),
                Block::Heading(text) => format!("\n{}", wrap(text, "", INDENT)),
                Block::Sentence(text) => wrap(text, INDENT, INDENT),
                Block::Caveat(text) => wrap(text, "  ! ", "    "),
                Block::Table(table) if follows_heading => table.text(INDENT.len()),
                Block::Table(table) => format!("\n{}", table.text(INDENT.len())),
            };
            follows_heading = matches!(block, Block::Heading(_));
        }
        out
    }

    pub(super) fn markdown(&self) -> String {
        let mut out = String::new();
        for block in &self.blocks {
            match block {
                Block::Title(text) => append!(out, "## {}\n", escape(text)),
                Block::Heading(text) => append!(out, "### {}\n", escape(text)),
                Block::Sentence(text) => append!(out, "{}\n", escape(text)),
                Block::Caveat(text) => append!(out, "> **Note:** {}\n", escape(text)),
                Block::Table(table) => out += &table.markdown(),
            }
            out.push('\n');
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn document(name: &str) -> Document {
        let mut document = Document::default();
        document.sentence(format!("The slowest is {name}."));
        let columns = [
            Column::Name("layer"),
            Column::Word("unused"),
            Column::Prose("why"),
            Column::Number("runs"),
        ];
        document.table(Table::new(
            columns,
            [[name.into(), String::new(), name.into(), "7".into()]],
        ));
        document
    }

    #[test]
    fn no_line_is_too_wide_and_both_ends_of_a_name_stay() {
        let text = document(&format!("start{}end", "宽x".repeat(200))).text();
        assert_eq!(text.lines().map(UnicodeWidthStr::width).max(), Some(WIDTH));
        assert!(
            text.lines()
                .any(|line| line.starts_with("  start") && line.contains("end  start")),
            "{text}"
        );
        assert!(!text.contains("unused"));
    }

    #[test]
    fn a_peers_text_is_never_markup() {
        let markdown = document("a|b <img> @all `x`").markdown();
        assert_eq!(
            markdown.lines().next(),
            Some("The slowest is a|b `<img>` `@all` `'x'`.")
        );
        assert_eq!(
            markdown.lines().nth(4),
            Some("| `a\\|b <img> @all 'x'` | a\\|b `<img>` `@all` `'x'` | 7 |")
        );
    }
}
