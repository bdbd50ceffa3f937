//! Headings, sentences and tables, written as aligned text or as Markdown.

use comfy_table::{CellAlignment, presets};
use unicode_width::UnicodeWidthStr;

use crate::append;
use crate::model::text::shorten;
use crate::query::tables::{CellKind, Schema};

/// The most columns that a line of a text report may have.
const WIDTH: usize = 120;
/// A column is not narrowed below this.
const NARROWEST: usize = 8;
/// The spaces between two columns.
const GAP: usize = 2;
const INDENT: &str = "  ";

/// A table's text. Every row has a cell for each column.
pub(super) struct Table {
    /// Each column's kind and title.
    columns: Vec<(CellKind, &'static str)>,
    rows: Vec<Vec<String>>,
}

enum Block {
    /// News that must not be missed. It goes before the title.
    Alert(String),
    Title(String),
    Heading(String),
    Sentence(String),
    /// A warning about the numbers beside it.
    Caveat(String),
    Table(Table),
    /// A remark on the whole document, after its last section.
    Footnote(String),
}

/// A report that can be written as text or as Markdown. Any of its text may come from a peer, so Markdown escapes it all.
#[derive(Default)]
pub(super) struct Document {
    blocks: Vec<Block>,
}

impl Table {
    /// Leaves out the columns that have nothing in them.
    pub(super) fn new(
        mut columns: Vec<(CellKind, &'static str)>,
        mut rows: Vec<Vec<String>>,
    ) -> Self {
        for nth in (0..columns.len()).rev() {
            if rows.iter().all(|row| row[nth].is_empty()) {
                columns.remove(nth);
                for row in &mut rows {
                    row.remove(nth);
                }
            }
        }
        Self { columns, rows }
    }

    pub(super) fn of<'r, R: 'r>(
        schema: &Schema<'_, R>,
        rows: impl IntoIterator<Item = &'r R>,
    ) -> Self {
        let columns = || schema.0.iter().filter(|column| column.is_in_report);
        let cells = |row| Vec::from_iter(columns().map(|column| (column.cell)(row).text));
        let headings = columns().map(|column| (column.kind, column.title));
        Self::new(headings.collect(), rows.into_iter().map(cells).collect())
    }

    /// The first `top` rows, and then a row that says how many were left out.
    pub(super) fn top<R>(schema: &Schema<'_, R>, rows: &[R], top: usize) -> Self {
        let mut table = Self::of(schema, rows.iter().take(top));
        if rows.len() > top {
            if table.columns.is_empty() {
                table.columns.push((schema.0[0].kind, schema.0[0].title));
            }
            let mut last = vec![String::new(); table.columns.len()];
            last[0] = format!("({} more)", rows.len() - top);
            table.rows.push(last);
        }
        table
    }

    fn titles(&self) -> impl Iterator<Item = &'static str> {
        self.columns.iter().map(|(_, title)| *title)
    }

    fn kinds(&self) -> impl Iterator<Item = CellKind> {
        self.columns.iter().map(|(kind, _)| *kind)
    }

    /// The columns' widths. To fit in `room`, the widest column of names or prose is narrowed first.
    fn widths(&self, room: usize) -> Vec<usize> {
        let mut widths = Vec::from_iter(self.titles().map(str::len));
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(row) {
                *width = cell.width().clamp(*width, room.max(*width));
            }
        }
        while widths.iter().sum::<usize>() + GAP * widths.len() > room + GAP {
            let flexible = widths.iter_mut().zip(self.kinds()).filter(|(width, kind)| {
                **width > NARROWEST
                    && matches!(kind, CellKind::Name | CellKind::Prose | CellKind::Code)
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
        if self.titles().any(|title| !title.is_empty()) {
            table.set_header(self.titles());
        }
        for row in &self.rows {
            let cells = row.iter().zip(self.kinds()).zip(&widths);
            table.add_row(cells.map(|((cell, kind), width)| match kind {
                CellKind::Name => shorten(cell, *width, "..").into_owned(),
                CellKind::Prose | CellKind::Code => textwrap::fill(cell, *width),
                _ => cell.clone(),
            }));
        }
        for (shown, kind) in table.column_iter_mut().zip(self.kinds()) {
            shown.set_padding((0, GAP as u16));
            if kind == CellKind::Number {
                shown.set_cell_alignment(CellAlignment::Right);
            }
        }
        textwrap::indent(&(table.trim_fmt() + "\n"), &" ".repeat(indent))
    }

    fn markdown(&self) -> String {
        /// A longer name would make the table wider than a pull request's page.
        const LONGEST_NAME: usize = 60;
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let rule = |kind| match kind {
            CellKind::Number => "---:".into(),
            _ => "---".into(),
        };
        let cell = |(text, kind): (&String, CellKind)| match kind {
            CellKind::Name if !text.is_empty() => code(&shorten(text, LONGEST_NAME, "..")),
            CellKind::Code if !text.is_empty() => code(text),
            _ => escape(text),
        };

        let mut out = line(self.titles().map(String::from).collect());
        out += &line(self.kinds().map(rule).collect());
        for row in &self.rows {
            let cells = row.iter().zip(self.kinds()).map(cell);
            out += &line(cells.map(|text| text.replace('|', "\\|")).collect());
        }
        out
    }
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
    pub(super) fn alert(&mut self, text: String) {
        self.blocks.push(Block::Alert(text));
    }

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

    pub(super) fn footnote(&mut self, text: String) {
        self.blocks.push(Block::Footnote(text));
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
        self.text_within(WIDTH)
    }

    /// As [`text`](Self::text), with sentences wrapped for a terminal of this many columns.
    pub(super) fn text_within(&self, columns: usize) -> String {
        let wrap = |text: &str, first, others| {
            // An option such as `-fno-omit-frame-pointer` must stay whole.
            let options = textwrap::Options::new(WIDTH.min(columns))
                .word_splitter(textwrap::WordSplitter::NoHyphenation)
                .initial_indent(first)
                .subsequent_indent(others);
            textwrap::fill(&with_units_attached(text), options).replace(NO_BREAK, " ") + "\n"
        };
        let mut out = String::new();
        let mut follows_heading = false;
        for block in &self.blocks {
            out += &match block {
                Block::Alert(text) => wrap(text, "!! ", "   "),
                Block::Title(text) => wrap(text, "", INDENT),
                Block::Heading(text) | Block::Footnote(text) => {
                    format!("\n{}", wrap(text, "", INDENT))
                }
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
                Block::Alert(text) => append!(out, "> **{}**\n", escape(text)),
                Block::Title(text) => append!(out, "## {}\n", escape(text)),
                Block::Heading(text) => append!(out, "### {}\n", escape(text)),
                Block::Sentence(text) | Block::Footnote(text) => append!(out, "{}\n", escape(text)),
                Block::Caveat(text) => append!(out, "> **Note:** {}\n", escape(text)),
                Block::Table(table) => out += &table.markdown(),
            }
            out.push('\n');
        }
        out
    }
}

/// The no-break space.
const NO_BREAK: char = '\u{a0}';

/// The text with a no-break space after each number, so that no line ends between a number and its unit.
fn with_units_attached(text: &str) -> String {
    let befores = std::iter::once(' ').chain(text.chars());
    let attach = |(before, c): (char, char)| match c {
        ' ' if before.is_ascii_digit() => NO_BREAK,
        _ => c,
    };
    befores.zip(text.chars()).map(attach).collect()
}

#[cfg(test)]
mod tests {
    use super::CellKind::{Name, Number, Prose, Word};
    use super::*;

    fn document(name: &str) -> Document {
        let mut document = Document::default();
        document.sentence(format!("The slowest is {name}."));
        let columns = vec![
            (Name, "layer"),
            (Word, "unused"),
            (Prose, "why"),
            (Number, "runs"),
        ];
        let row = [name, "", name, "7"].map(String::from);
        document.table(Table::new(columns, vec![row.into()]));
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
