//! Lines of a hex dump, coloured by field.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::export::printable;
use crate::ui::Theme;
use crate::ui::data::Detail;

/// The shape of a dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Grid {
    pub(crate) per_line: usize,
    digits: usize,
}

impl Default for Grid {
    fn default() -> Self {
        Self {
            per_line: 16,
            digits: 4,
        }
    }
}

impl Grid {
    /// The most bytes a line, up to `most`, that fit in `width`.
    pub(crate) fn within(width: usize, len: usize, most: usize) -> Self {
        let digits = if len > 0x1_0000 { 6 } else { 4 };
        let mut grids = [32, 16, 8]
            .into_iter()
            .filter(|per_line| *per_line <= most)
            .map(|per_line| Self { per_line, digits });
        grids
            .find(|grid| grid.text_at() + grid.per_line <= width)
            .unwrap_or(Self {
                per_line: 4,
                digits,
            })
    }

    fn hex_at(self, column: usize) -> usize {
        self.digits + 2 + 3 * column + column / 8
    }

    fn text_at(self) -> usize {
        self.hex_at(self.per_line - 1) + 4
    }

    /// Which byte of a line is at `x`, on either side.
    pub(crate) fn column_at(self, x: usize) -> usize {
        let in_hex = || {
            (0..self.per_line)
                .rfind(|column| self.hex_at(*column) <= x)
                .unwrap_or(0)
        };
        x.checked_sub(self.text_at())
            .unwrap_or_else(in_hex)
            .min(self.per_line - 1)
    }

    /// The given lines of a packet. `mark` may add to the style of any byte.
    pub(crate) fn lines(
        self,
        detail: &Detail,
        lines: Range<usize>,
        theme: Theme,
        mark: impl Fn(usize) -> Style,
    ) -> Vec<Line<'static>> {
        let end = detail.bytes.len().min(lines.end * self.per_line);
        let shown = end.min(lines.start * self.per_line)..end;
        let styles = colours(detail, shown.clone(), theme);

        let mut lines = Vec::new();
        for start in shown.clone().step_by(self.per_line) {
            let end = shown.end.min(start + self.per_line);
            let styles = &styles[start - shown.start..end - shown.start];
            lines.push(self.line(start, &detail.bytes[start..end], styles, theme, &mark));
        }
        lines
    }

    /// The offset, the hex and the text of `bytes`, which are at `start` in their packet.
    fn line(
        self,
        start: usize,
        bytes: &[u8],
        styles: &[Style],
        theme: Theme,
        mark: &impl Fn(usize) -> Style,
    ) -> Line<'static> {
        let offset = format!("{start:0digits$x}  ", digits = self.digits);
        let mut line = Line::from(Span::styled(offset, theme.dim()));

        let style_at = |column: usize| Some(styles.get(column)?.patch(mark(start + column)));
        for column in 0..self.per_line {
            let mut digits = *b"  ";
            if let Some(byte) = bytes.get(column) {
                hex::encode_to_slice([*byte], &mut digits).expect("a byte has two digits");
            }
            let style = style_at(column).unwrap_or_default();
            push(&mut line, &digits, style);

            // A field's highlight runs through the gaps inside it.
            let ends_block = column % 8 == 7 || column + 1 == self.per_line;
            let gap = if ends_block { "  " } else { " " };
            let is_joined = style_at(column + 1) == Some(style);
            push(
                &mut line,
                gap.as_bytes(),
                if is_joined { style } else { Style::new() },
            );
        }

        for (column, byte) in bytes.iter().enumerate() {
            let glyph = printable(*byte);
            let style = if glyph == b'.' {
                theme.dim()
            } else {
                Style::new()
            };
            push(&mut line, &[glyph], style.patch(mark(start + column)));
        }
        line
    }
}

fn colours(detail: &Detail, shown: Range<usize>, theme: Theme) -> Vec<Style> {
    let extents = detail.extents(shown.clone());
    let mut styles = vec![theme.dim(); shown.len()];
    let mut paint = |range: Range<usize>, style| {
        let [start, end] = [range.start, range.end]
            .map(|offset| offset.clamp(shown.start, shown.end) - shown.start);
        styles[start..end.max(start)].fill(style);
    };

    if let Some(fault) = extents.fault {
        paint(fault..detail.bytes.len(), theme.bad());
    }
    for (nth, range) in extents.fields {
        paint(range, theme.field_bytes(nth));
    }
    paint(extents.header, theme.header_bytes());

    for (offset, style) in shown.zip(&mut styles) {
        if detail.has_changed(offset) {
            *style = style.patch(theme.changed_bytes());
        }
    }
    styles
}

/// Adds text to a line, in its last span if that has the same style: each span costs an allocation.
fn push(line: &mut Line<'static>, text: &[u8], style: Style) {
    let text = text.iter().copied().map(char::from);
    match line.spans.last_mut() {
        Some(last) if last.style == style => last.content.to_mut().extend(text),
        _ => line.push_span(Span::styled(text.collect::<String>(), style)),
    }
}
