//! What every pane draws with: borders with titles, lines that show where they are cut, and lists with a cursor.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span, Text};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};
use unicode_truncate::{Alignment, UnicodeTruncateStr};
use unicode_width::UnicodeWidthStr;

use crate::ui::cursor::Cursor;
use crate::ui::keymap::Keymap;
use crate::ui::theme::{self, ACCENT, CURSOR, DIM, FOCUSED_TITLE, GOOD, PENDING, STRONG};

/// A note that does not fit in a title is cut only if this many cells of it remain. Otherwise it is left out.
const SHORTEST_NOTE: usize = 16;

/// A part of the frame. Rows and columns are counted from its own top left, and drawing is clipped to it.
pub(crate) struct Canvas<'a> {
    pub(crate) buffer: &'a mut Buffer,
    pub(crate) area: Rect,
    pub(crate) keys: &'a Keymap,
    pub(crate) has_focus: bool,
}

/// The part of a pane within its border.
pub(crate) fn inside(area: Rect) -> Rect {
    area.inner(Margin::new(1, 1))
}

/// The height of a pane that has this many lines within its border. It is capped so that sums of heights fit a `u16`.
pub(crate) fn framed_height(lines: usize) -> u16 {
    lines.min(999) as u16 + 2
}

/// The width of the widest of `texts`, in cells.
pub(crate) fn widest(texts: impl IntoIterator<Item = impl AsRef<str>>) -> usize {
    let widths = texts.into_iter().map(|text| text.as_ref().width());
    widths.max().unwrap_or(0)
}

/// `text` in exactly `width` cells, cut with an ellipsis if need be.
pub(crate) fn fit(text: &str, width: usize) -> String {
    if text.width() > width && width > 0 {
        format!("{}…", text.unicode_pad(width - 1, Alignment::Left, true))
    } else {
        text.unicode_pad(width, Alignment::Left, true).into_owned()
    }
}

/// Wraps `text` to `width` cells. The first line starts with `mark`, and the others are indented to match.
pub(crate) fn wrap(text: &str, mark: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    let indent = " ".repeat(mark.width());
    let options = textwrap::Options::new(width)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .initial_indent(mark)
        .subsequent_indent(&indent);
    let text = with_units_attached(text);
    let lines = textwrap::wrap(&text, options).into_iter();
    lines
        .map(|line| Span::styled(line.replace(NO_BREAK_SPACE, " "), style).into())
        .collect()
}

const NO_BREAK_SPACE: char = '\u{a0}';

/// Joins each number to the unit after it, so that no line breaks between the two.
fn with_units_attached(text: &str) -> String {
    const UNITS: [&str; 7] = ["s", "ms", "us", "ns", "kB", "MB", "GB"];
    let mut words = text.split(' ');
    let mut joined = words.next().unwrap_or_default().to_owned();
    for word in words {
        let is_unit = UNITS.contains(&word.trim_end_matches(['.', ',', ':', ')']));
        let follows_number = joined.ends_with(|c: char| c.is_ascii_digit());
        joined.push(if is_unit && follows_number {
            NO_BREAK_SPACE
        } else {
            ' '
        });
        joined += word;
    }
    joined
}

/// As [`wrap`], but it breaks only after a comma or a full stop, so that no figure loses its unit.
pub(crate) fn wrap_figures(text: &str, width: usize) -> Vec<Line<'static>> {
    let mut lines: Vec<String> = Vec::new();
    for clause in text
        .split_inclusive(", ")
        .flat_map(|part| part.split_inclusive(". "))
    {
        match lines.last_mut() {
            Some(line) if line.width() + clause.trim_end().width() <= width => *line += clause,
            _ => lines.push(clause.into()),
        }
    }
    lines
        .iter()
        .flat_map(|line| wrap(line, "", width, Style::new()))
        .collect()
}

/// A note for a pane's title, which is left out unless it `applies`.
pub(crate) fn note<'a>(applies: bool, text: impl Into<Cow<'a, str>>, style: Style) -> Span<'a> {
    if applies {
        Span::styled(text, style)
    } else {
        Span::default()
    }
}

/// The note that shows a list's filter, if it has one.
pub(crate) fn filter_note(filter: &str) -> Span<'static> {
    note(!filter.is_empty(), format!("/{filter}"), ACCENT)
}

/// The note that says whether a live pane follows the newest data, and if not, how to make it.
pub(crate) fn follow_note(is_following: bool, keys: &Keymap) -> Span<'static> {
    if is_following {
        Span::styled("following", GOOD)
    } else {
        Span::styled(keys.say("<end> follows"), PENDING)
    }
}

/// A bar over `share` of `width` cells, to an eighth of a cell. Any share above zero gets at least an eighth.
pub(crate) fn bar(share: f64, width: usize) -> String {
    let eighths = ((share.clamp(0.0, 1.0) * 8.0 * width as f64).round() as usize)
        .max(usize::from(share > 0.0));
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

impl<'a> Canvas<'a> {
    pub(crate) fn new(buffer: &'a mut Buffer, keys: &'a Keymap) -> Self {
        Self {
            area: buffer.area,
            buffer,
            keys,
            has_focus: false,
        }
    }

    /// A canvas over another area of the same frame.
    pub(crate) fn part(&mut self, area: Rect) -> Canvas<'_> {
        Canvas {
            area,
            buffer: self.buffer,
            ..*self
        }
    }

    pub(crate) fn width(&self) -> usize {
        self.area.width.into()
    }

    pub(crate) fn height(&self) -> usize {
        self.area.height.into()
    }

    /// Draws the border with its title and as many notes as fit, and returns the inside.
    pub(crate) fn framed<'n>(
        &mut self,
        title: &str,
        notes: impl IntoIterator<Item = Span<'n>>,
    ) -> Canvas<'_> {
        let (border, name) = if self.has_focus {
            (ACCENT, FOCUSED_TITLE)
        } else {
            (DIM, STRONG)
        };
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(border)
            .render(self.area, self.buffer);

        let mut line = Line::from(Span::styled(format!(" {title} "), name));
        for note in notes.into_iter().filter(|note| !note.content.is_empty()) {
            // Five cells go to the two corners, the dash before the note, and the spaces around it.
            let room = self.width().saturating_sub(line.width() + 5);
            if note.width() <= room || room >= SHORTEST_NOTE {
                let text = fit(&note.content, note.width().min(room));
                line.push_span(Span::styled("─", border));
                line.push_span(Span::styled(format!(" {text} "), note.style));
            }
        }
        let end = (1 + line.width()).min(self.width().saturating_sub(1));
        let top = self.cells(0, 1..end);
        self.buffer.set_style(top, Style::reset());
        line.render(top, self.buffer);
        self.part(inside(self.area))
    }

    /// Some rows of the canvas; fewer if it is too small.
    pub(crate) fn rows(&mut self, rows: Range<usize>) -> Canvas<'_> {
        let (y, height) = clip(rows, self.area.y, self.area.height);
        self.part(Rect {
            y,
            height,
            ..self.area
        })
    }

    /// Some columns of the canvas; fewer if it is too small.
    pub(crate) fn columns(&mut self, columns: Range<usize>) -> Canvas<'_> {
        let (x, width) = clip(columns, self.area.x, self.area.width);
        self.part(Rect {
            x,
            width,
            ..self.area
        })
    }

    /// Where some cells of one row are in the frame.
    pub(crate) fn cells(&mut self, row: usize, columns: Range<usize>) -> Rect {
        self.rows(row..row + 1).columns(columns).area
    }

    /// Draws a line, with an ellipsis if it is cut.
    pub(crate) fn line<'l>(&mut self, row: usize, line: impl Into<Line<'l>>) {
        let line = line.into();
        let area = self.rows(row..row + 1).area;
        let is_cut = line.width() > area.width.into();
        line.render(area, self.buffer);
        if is_cut && !area.is_empty() {
            self.buffer[(area.right() - 1, area.y)].set_char('…');
        }
    }

    /// Draws a line on each row, from the top.
    pub(crate) fn lines<'l>(&mut self, lines: impl IntoIterator<Item = Line<'l>>) {
        for (row, line) in lines.into_iter().enumerate() {
            self.line(row, line);
        }
    }

    /// The part of `lines` that `cursor` has scrolled to, with a scrollbar.
    pub(crate) fn scrolled(&mut self, mut lines: Vec<Line<'_>>, cursor: &Cursor) {
        self.scrollbar(cursor);
        self.lines(lines.drain(cursor.shown()));
    }

    /// Draws a line of a list, and highlights it if it is under the cursor.
    pub(crate) fn item<'l>(&mut self, row: usize, line: impl Into<Line<'l>>, is_current: bool) {
        self.line(row, line);
        if is_current {
            self.highlight(row, self.width());
        }
    }

    /// Adds the cursor's highlight and a scrollbar to a list that has been drawn from the top row.
    pub(crate) fn mark_cursor(&mut self, cursor: &Cursor) {
        self.scrollbar(cursor);
        if let Some(row) = cursor.shown().position(|index| index == cursor.index) {
            // A bar in reverse video would show the opposite share, so the highlight stops before any bar.
            let cells = self.cells(row, 0..usize::MAX).positions();
            let is_bar = |glyph| ('█'..='▏').contains(&glyph);
            let text = cells.take_while(|at| !self.buffer[*at].symbol().starts_with(is_bar));
            self.highlight(row, text.count());
        }
    }

    /// Draws a box over some cells of a row: an edge to part it from the box before, and as much of its name as fits.
    pub(crate) fn block(
        &mut self,
        row: usize,
        cells: Range<usize>,
        name: &str,
        style: Style,
        is_current: bool,
    ) {
        let (edge, style) = if is_current {
            ('▸', CURSOR.bold())
        } else {
            ('▏', style)
        };
        let room = cells.len().saturating_sub(1);
        // If a qualified name does not fit, keep its last part, which says the most.
        let name = match name.rsplit_once("::") {
            _ if room < 3 => "",
            Some((_, last)) if name.width() > room => last,
            _ => name,
        };

        let area = self.cells(row, cells);
        // Without the reset, the box would keep the colour of whatever was drawn under it.
        let style = Style::reset().patch(style);
        Span::styled(format!("{edge}{}", fit(name, room)), style).render(area, self.buffer);
    }

    /// Puts the cursor's highlight on the first `width` cells of a row.
    pub(crate) fn highlight(&mut self, row: usize, width: usize) {
        let area = self.cells(row, 0..width);
        if self.has_focus {
            self.buffer.set_style(area, Style::reset());
        }
        self.buffer.set_style(area, theme::cursor(self.has_focus));
    }

    pub(crate) fn wrapped<'l>(&mut self, text: impl Into<Text<'l>>) {
        Paragraph::new(text)
            .wrap(Wrap { trim: false })
            .render(self.area, self.buffer);
    }

    /// Draws wrapped text, with a margin if there is room for one.
    pub(crate) fn paragraph(&mut self, text: &str) {
        let margin = Margin::new(u16::from(self.width() > 20), u16::from(self.height() > 8));
        self.part(self.area.inner(margin)).wrapped(text);
    }

    /// Says what an empty pane is waiting for, and what to try. The text may name keys, as in [`Keymap::say`].
    pub(crate) fn explain(&mut self, text: &str) {
        self.paragraph(&self.keys.say(text));
    }

    /// Draws a whole pane that has only an explanation in it.
    pub(crate) fn empty(&mut self, title: &str, text: &str) {
        self.framed(title, []).explain(text);
    }

    /// Marks on the right border which part of a list is shown, unless all of it is.
    pub(crate) fn scrollbar(&mut self, cursor: &Cursor) {
        let (shown, len, height) = (cursor.shown(), cursor.len(), self.height());
        if shown.len() < len && height > 0 {
            let size = (shown.len() * height / len).max(1);
            let start = (shown.start * (height - size)).div_ceil(len - shown.len());
            for row in start..start + size {
                let at = (self.area.right(), self.area.y + row as u16);
                if let Some(cell) = self.buffer.cell_mut(at) {
                    cell.set_char('┃');
                }
            }
        }
    }
}

/// The start and the length of `range`, within a stretch of the frame that has this `origin` and `length`.
fn clip(range: Range<usize>, origin: u16, length: u16) -> (u16, u16) {
    let [start, end] = [range.start, range.end].map(|at| at.min(length.into()) as u16);
    (origin + start, end.saturating_sub(start))
}
