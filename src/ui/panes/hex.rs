//! Lines of a hex dump, coloured by field.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::export::printable;
use crate::ui::Theme;
use crate::ui::data::Detail;
use crate::wire::Role;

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
        let line = |(nth, (bytes, styles)): (usize, (&[u8], &[Style]))| {
            let start = shown.start + nth * self.per_line;
            let mut line = Line::from(Span::styled(
                format!("{start:0digits$x}  ", digits = self.digits),
                theme.dim(),
            ));
            let style = |column: usize| {
                styles
                    .get(column)
                    .map(|style| style.patch(mark(start + column)))
            };
            for column in 0..self.per_line {
                let digits = bytes
                    .get(column)
                    .map_or("  ".into(), |byte| format!("{byte:02x}"));
                let gap = if column % 8 == 7 || column + 1 == self.per_line {
                    "  "
                } else {
                    " "
                };
                // A field's highlight runs through the gaps inside it.
                let joint = style(column)
                    .filter(|this| Some(*this) == style(column + 1))
                    .unwrap_or_default();
                line.extend([
                    Span::styled(digits, style(column).unwrap_or_default()),
                    Span::styled(gap, joint),
                ]);
            }
            let text = bytes.iter().enumerate().map(|(column, byte)| {
                let glyph = char::from(printable(*byte));
                Span::styled(
                    glyph.to_string(),
                    if glyph == '.' {
                        theme.dim()
                    } else {
                        Style::new()
                    }
                    .patch(mark(start + column)),
                )
            });
            line.extend(text);
            line
        };
        detail.bytes[shown.clone()]
            .chunks(self.per_line)
            .zip(styles.chunks(self.per_line))
            .enumerate()
            .map(line)
            .collect()
    }
}

fn colours(detail: &Detail, shown: Range<usize>, theme: Theme) -> Vec<Style> {
    let tree = detail.tree();
    let mut styles = vec![theme.dim(); shown.len()];
    let mut paint = |range: Range<usize>, style| {
        let [start, end] = [range.start, range.end]
            .map(|offset| offset.clamp(shown.start, shown.end) - shown.start);
        styles[start..end.max(start)].fill(style);
    };

    if let Some(error) = tree.error {
        paint(error.offset..detail.bytes.len(), theme.bad());
    }
    let fields = tree
        .fields
        .iter()
        .filter(|field| !field.is_group && !field.range.is_empty());
    for (nth, field) in fields.enumerate() {
        paint(field.range.clone(), theme.field_bytes(nth));
    }
    if let Some(first) = tree.fields.first()
        && first.role == Role::Header
    {
        paint(first.range.clone(), theme.header_bytes());
    }
    styles
}
