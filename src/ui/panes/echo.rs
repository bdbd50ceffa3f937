//! The hex echo: both directions as they pass, each packet with its meaning.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::hex::Grid;
use super::{Canvas, packets};
use crate::ui::cursor::PacketCursor;
use crate::ui::data::Data;

const INDENT: &str = "   ";

pub(crate) fn draw(canvas: &mut Canvas<'_>, cursor: &mut PacketCursor, data: &Data) {
    let theme = canvas.theme;
    let mut inside = canvas.framed("Hex echo", packets::notes(cursor, data, theme));
    let grid = Grid::within(inside.width().saturating_sub(INDENT.len()), 0, 32);
    // One long packet must not push everything else out; Traffic has all of it.
    let most = (inside.height() / 3)
        .clamp(3, 16)
        .min(inside.height().saturating_sub(1));
    let hex_lines = |len: usize| len.div_ceil(grid.per_line).min(most);
    let rows = data.rows();
    let (numbers, skip) = cursor.window(&rows, inside.height(), |number| {
        1 + data
            .packet(number)
            .map_or(0, |detail| hex_lines(detail.bytes.len()))
    });
    if numbers.is_empty() {
        return inside.explain(packets::why_empty(data));
    }
    let current = cursor.at.and_then(|_| cursor.current(&rows));
    let lines = numbers.into_iter().flat_map(|number| {
        let Some(detail) = data.packet(number) else {
            return vec![(packets::evicted(number, theme), false)];
        };
        let (len, count) = (detail.bytes.len(), hex_lines(detail.bytes.len()));
        let target = (data.scene.position.1 > 1).then(|| format!("[{}] ", detail.target));
        let cut = (count * grid.per_line < len)
            .then(|| format!("({} of {len} bytes) ", count * grid.per_line));
        let heading = Line::from(vec![
            Span::styled(
                format!(
                    "#{number} {} {}",
                    data.seconds(detail.at),
                    target.unwrap_or_default()
                )
                .replace("  ", " "),
                theme.dim(),
            ),
            packets::arrow(&detail, theme),
            Span::styled(format!(" {} ", detail.kind().name), theme.strong()),
            Span::styled(cut.unwrap_or_default(), theme.dim()),
            Span::raw(" "),
            packets::summary(&detail, theme),
        ]);
        let dump = grid
            .lines(&detail, 0..count, theme, |_| Style::new())
            .into_iter()
            .map(|mut line| {
                line.spans.insert(0, INDENT.into());
                (line, false)
            });
        [(heading, Some(number) == current)]
            .into_iter()
            .chain(dump)
            .collect()
    });
    lines
        .skip(skip)
        .enumerate()
        .for_each(|(row, (line, is_current))| inside.item(row, line, is_current));
}
