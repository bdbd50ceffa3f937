//! The packet-version table, with a live count of each kind.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Canvas;
use super::canvas::fit;
use crate::model::units;
use crate::store::{KindRow, Target};
use crate::ui::cursor::Cursor;

pub(crate) fn draw(canvas: &mut Canvas<'_>, cursor: &mut Cursor, target: &Target) {
    let theme = canvas.theme;
    let declared = target
        .kinds
        .iter()
        .filter(|row| row.version.is_some())
        .count();
    let note = Span::styled(
        if declared > 0 {
            format!("{declared} listed")
        } else {
            String::new()
        },
        theme.dim(),
    );
    let mut inside = canvas.framed(
        if declared > 0 || target.kinds.is_empty() {
            "Packet versions"
        } else {
            "Packets"
        },
        [note],
    );
    if target.kinds.is_empty() {
        return inside.explain("Waiting for its first packet.");
    }
    let count = |row: &KindRow| row.count_in + row.count_out;
    let mut rows: Vec<_> = target.kinds.iter().collect();
    // Where the table does not fit, the busiest rows matter most. Magnitudes keep them from jumping about.
    if rows.len() > inside.height() {
        rows.sort_by_key(|row| std::cmp::Reverse(count(row).checked_ilog10()));
    }
    let widest =
        |width: &dyn Fn(&KindRow) -> usize| rows.iter().map(|row| width(row)).max().unwrap_or(0);
    let code = widest(&|row| row.kind.code().len());
    let version = widest(&|row| row.version.as_ref().map_or(0, |version| version.len() + 1));
    let number = widest(&|row| units::amount(count(row) as f64).len()).max(3);
    let shown = cursor.scrolled(rows.len(), inside.height());
    inside.scrollbar(&shown, rows.len());
    for (line, row) in rows[shown].iter().enumerate() {
        let is_usual = declared == 0
            || row.kind.id.is_none()
            || row
                .version
                .as_ref()
                .is_some_and(|version| version.starts_with("1."));
        let spans = vec![
            Span::styled(format!("{:code$} ", row.kind.code()), theme.dim()),
            Span::raw(fit(
                row.kind.name,
                inside.width().saturating_sub(code + version + number + 2),
            )),
            Span::styled(
                format!(
                    "{:>version$}",
                    row.version
                        .as_deref()
                        .unwrap_or(if declared > 0 { "-" } else { "" })
                ),
                theme.dim(),
            ),
            Span::raw(format!(" {:>number$}", units::amount(count(row) as f64))),
        ];
        let style = if !is_usual {
            theme.bad()
        } else if count(row) == 0 {
            theme.dim()
        } else {
            Style::new()
        };
        inside.line(line, Line::from(spans).style(style));
    }
}
