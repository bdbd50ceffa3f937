//! What every pane draws with: a frame, lines that are cut visibly, and columns of fixed width.

use std::borrow::Cow;
use std::ops::Range;

use ratatui::buffer::Buffer;
use ratatui::layout::{Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Block, BorderType, Paragraph, Widget, Wrap};
use unicode_truncate::{Alignment, UnicodeTruncateStr};
use unicode_width::UnicodeWidthStr;

use crate::ui::Theme;
use crate::ui::cursor::Cursor;

pub(crate) struct Canvas<'a> {
    pub(crate) buffer: &'a mut Buffer,
    pub(crate) area: Rect,
    pub(crate) theme: Theme,
    pub(crate) has_focus: bool,
}

/// `text` in exactly `width` cells, cut with an ellipsis if need be.
pub(crate) fn fit(text: &str, width: usize) -> String {
    if text.width() > width && width > 0 {
        format!("{}…", text.unicode_pad(width - 1, Alignment::Left, true))
    } else {
        text.unicode_pad(width, Alignment::Left, true).into_owned()
    }
}

/// `text` in lines of at most `width` cells, hanging from `mark`.
pub(crate) fn wrap(text: &str, mark: &str, width: usize, style: Style) -> Vec<Line<'static>> {
    let indent = " ".repeat(mark.width());
    let options = textwrap::Options::new(width)
        .initial_indent(mark)
        .subsequent_indent(&indent);
    let lines = textwrap::wrap(text, options).into_iter();
    lines
        .map(|line| Span::styled(line.into_owned(), style).into())
        .collect()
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

/// A bar of `share` of `width` cells, to an eighth of a cell. Anything at all shows.
pub(crate) fn bar(share: f64, width: usize) -> String {
    let eighths = ((share.clamp(0.0, 1.0) * 8.0 * width as f64).round() as usize)
        .max(usize::from(share > 0.0));
    "█".repeat(eighths / 8) + ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"][eighths % 8]
}

impl Canvas<'_> {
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
        let theme = self.theme;
        let has_focus = self.has_focus;
        let border = if has_focus {
            theme.accent()
        } else {
            theme.dim()
        };
        Block::bordered()
            .border_type(BorderType::Rounded)
            .border_style(border)
            .render(self.area, self.buffer);
        let name = if has_focus && !theme.colour {
            theme.cursor(true)
        } else if has_focus {
            theme.accent().bold()
        } else {
            theme.strong()
        };
        let mut line = Line::from(Span::styled(format!(" {title} "), name));
        for note in notes.into_iter().filter(|note| !note.content.is_empty()) {
            let room = self.width().saturating_sub(line.width() + 5);
            if note.width() <= room || room >= 16 {
                line.extend([
                    Span::styled("─", border),
                    Span::styled(
                        format!(" {} ", fit(&note.content, note.width().min(room))),
                        note.style,
                    ),
                ]);
            }
        }
        let top = self
            .area
            .inner(Margin::new(1, 0))
            .rows()
            .next()
            .unwrap_or_default();
        self.buffer.set_style(
            Rect {
                width: top.width.min(line.width() as u16),
                ..top
            },
            Style::reset(),
        );
        line.render(top, self.buffer);
        Canvas {
            area: self.area.inner(Margin::new(1, 1)),
            buffer: self.buffer,
            theme,
            has_focus,
        }
    }

    /// Some rows of it; fewer if it is too small.
    pub(crate) fn rows(&mut self, rows: Range<usize>) -> Canvas<'_> {
        let start = rows.start.min(self.height());
        let end = rows.end.min(self.height());
        let area = Rect {
            y: self.area.y + start as u16,
            height: end.saturating_sub(start) as u16,
            ..self.area
        };
        Canvas {
            area,
            buffer: self.buffer,
            ..*self
        }
    }

    pub(crate) fn line<'l>(&mut self, row: usize, line: impl Into<Line<'l>>) {
        let line = line.into();
        let area = self.rows(row..row + 1).area;
        let is_cut = line.width() > area.width.into();
        line.render(area, self.buffer);
        if is_cut && !area.is_empty() {
            self.buffer[(area.right() - 1, area.y)].set_char('…');
        }
    }

    /// A line to each row, from the top.
    pub(crate) fn lines<'l>(&mut self, lines: impl IntoIterator<Item = Line<'l>>) {
        for (row, line) in lines.into_iter().enumerate() {
            self.line(row, line);
        }
    }

    /// The part of `lines` that `cursor` has scrolled to, with a scrollbar.
    pub(crate) fn scrolled(&mut self, mut lines: Vec<Line<'_>>, cursor: &Cursor) {
        self.scrollbar(&cursor.shown(), lines.len());
        self.lines(lines.drain(cursor.shown()));
    }

    /// A line of a list. The one under the cursor is in one style, so that it reads as a bar.
    pub(crate) fn item<'l>(&mut self, row: usize, line: impl Into<Line<'l>>, is_current: bool) {
        self.line(row, line);
        if is_current {
            self.highlight(row, self.width());
        }
    }

    /// Puts the cursor's bar and a scrollbar on a list of `len` rows, drawn from the top.
    pub(crate) fn mark_cursor(&mut self, cursor: &Cursor, len: usize) {
        let shown = cursor.shown();
        self.scrollbar(&shown, len);
        if shown.contains(&cursor.index) {
            // A share's bar would show inverted, so the highlight stops before it.
            let row = cursor.index - shown.start;
            let cells = self
                .rows(row..row + 1)
                .area
                .intersection(self.buffer.area)
                .positions();
            let is_bar = |at| {
                self.buffer[at]
                    .symbol()
                    .starts_with(|glyph| ('█'..='▏').contains(&glyph))
            };
            let width = cells.take_while(|at| !is_bar(*at)).count();
            self.highlight(row, width);
        }
    }

    /// A box over some cells of a row, with an edge to part it from the last, and as much of its name as fits.
    pub(crate) fn block(
        &mut self,
        row: usize,
        cells: &Range<usize>,
        name: &str,
        style: Style,
        is_current: bool,
    ) {
        let (edge, style) = if is_current {
            ('▸', self.theme.cursor(true).bold())
        } else {
            ('▏', style)
        };
        let room = cells.len().saturating_sub(1);
        // The last part of a path says the most.
        let name = match name.rsplit_once("::") {
            _ if room < 3 => "",
            Some((_, last)) if name.width() > room => last,
            _ => name,
        };

        let line = self.rows(row..row + 1).area;
        let area = Rect {
            x: line.x + cells.start as u16,
            width: cells.len() as u16,
            ..line
        };
        // Without the reset, the box would keep the colour of whatever was drawn under it.
        Span::styled(
            format!("{edge}{}", fit(name, room)),
            Style::reset().patch(style),
        )
        .render(area.intersection(line), self.buffer);
    }

    /// Puts the cursor's bar over the start of a row.
    pub(crate) fn highlight(&mut self, row: usize, width: usize) {
        let area = self.rows(row..row + 1).area;
        let style = self.theme.cursor(self.has_focus);
        let area = Rect {
            width: area.width.min(width as u16),
            ..area
        };
        self.buffer.set_style(
            area,
            if self.has_focus {
                Style::reset().patch(style)
            } else {
                style
            },
        );
    }

    pub(crate) fn wrapped<'l>(&mut self, text: impl Into<ratatui::text::Text<'l>>) {
        Paragraph::new(text)
            .wrap(Wrap { trim: false })
            .render(self.area, self.buffer);
    }

    /// What an empty pane is waiting for, and what to try.
    pub(crate) fn explain(&mut self, text: &str) {
        let margin = Margin::new(u16::from(self.width() > 20), u16::from(self.height() > 8));
        Canvas {
            area: self.area.inner(margin),
            buffer: self.buffer,
            ..*self
        }
        .wrapped(text);
    }

    /// Marks the right border with where `shown` lies in `0..len`, if that is not all of it.
    pub(crate) fn scrollbar(&mut self, shown: &Range<usize>, len: usize) {
        let height = self.height();
        if shown.len() < len && height > 0 {
            let size = (shown.len() * height / len).max(1);
            let start = (shown.start * (height - size)).div_ceil(len - shown.len());
            for row in start..start + size {
                if let Some(cell) = self
                    .buffer
                    .cell_mut((self.area.right(), self.area.y + row as u16))
                {
                    cell.set_char('┃');
                }
            }
        }
    }
}
