//! Lines of a hex dump, coloured by field.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::export::printable;
use crate::ui::data::Detail;
use crate::ui::theme::{self, BAD, CHANGED_BYTES, DIM, HEADER_BYTES};

/// The columns of a hex dump.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct HexLayout {
    pub(crate) per_line: usize,
    /// How many hex digits an offset has.
    digits: usize,
}

impl Default for HexLayout {
    fn default() -> Self {
        Self {
            per_line: 16,
            digits: 4,
        }
    }
}

impl HexLayout {
    /// The layout with the most bytes a line, up to `most`, that fits in `width`. `len` is the packet's length.
    pub(crate) fn within(width: usize, len: usize, most: usize) -> Self {
        let digits = if len > 0x1_0000 { 6 } else { 4 };
        let layout = |per_line| Self { per_line, digits };
        let fits =
            |layout: &Self| layout.per_line <= most && layout.text_at() + layout.per_line <= width;
        let widest = [32, 16, 8].map(layout).into_iter().find(fits);
        widest.unwrap_or(layout(4))
    }

    /// Where a byte's digits start: after the offset and two spaces, at three cells a byte and one more for each eight.
    fn hex_at(self, column: usize) -> usize {
        self.digits + 2 + 3 * column + column / 8
    }

    fn text_at(self) -> usize {
        self.hex_at(self.per_line - 1) + 4
    }

    /// Which byte of a line is at `x`, in the hex or in the text.
    pub(crate) fn column_at(self, x: usize) -> usize {
        let in_hex = (0..self.per_line).rfind(|column| self.hex_at(*column) <= x);
        let column = x.checked_sub(self.text_at()).or(in_hex);
        column.unwrap_or(0).min(self.per_line - 1)
    }

    /// The given lines of a packet. `mark` may add to the style of any byte.
    pub(crate) fn lines(
        self,
        detail: &Detail,
        lines: Range<usize>,
        mark: impl Fn(usize) -> Style,
    ) -> Vec<Line<'static>> {
        let end = detail.bytes.len().min(lines.end * self.per_line);
        let shown = end.min(lines.start * self.per_line)..end;
        let styles = colours(detail, shown.clone());

        let mut lines = Vec::new();
        for start in shown.clone().step_by(self.per_line) {
            let end = shown.end.min(start + self.per_line);
            let styles = &styles[start - shown.start..end - shown.start];
            lines.push(self.line(start, &detail.bytes[start..end], styles, &mark));
        }
        lines
    }

    /// The offset, the hex and the text of `bytes`, which are at `start` in their packet.
    fn line(
        self,
        start: usize,
        bytes: &[u8],
        styles: &[Style],
        mark: &impl Fn(usize) -> Style,
    ) -> Line<'static> {
        let offset = format!("{start:0digits$x}  ", digits = self.digits);
        let mut line = Line::from(Span::styled(offset, DIM));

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
            let gap_style = if is_joined { style } else { Style::new() };
            push(&mut line, gap.as_bytes(), gap_style);
        }

        for (column, byte) in bytes.iter().enumerate() {
            let glyph = printable(*byte);
            let style = if glyph == b'.' { DIM } else { Style::new() };
            push(&mut line, &[glyph], style.patch(mark(start + column)));
        }
        line
    }
}

fn colours(detail: &Detail, shown: Range<usize>) -> Vec<Style> {
    let extents = detail.extents(shown.clone());
    let mut styles = vec![DIM; shown.len()];
    let mut paint = |range: Range<usize>, style| {
        let [start, end] = [range.start, range.end]
            .map(|offset| offset.clamp(shown.start, shown.end) - shown.start);
        styles[start..end.max(start)].fill(style);
    };

    if let Some(fault) = extents.fault {
        paint(fault..detail.bytes.len(), BAD);
    }
    for (nth, range) in extents.fields {
        paint(range, theme::field_bytes(nth));
    }
    paint(extents.header, HEADER_BYTES);

    for (offset, style) in shown.zip(&mut styles) {
        if detail.has_changed(offset) {
            *style = style.patch(CHANGED_BYTES);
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
