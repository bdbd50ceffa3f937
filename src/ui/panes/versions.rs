//! The packet-version table, with a live count of each kind.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::model::units;
use crate::store::KindRow;
use crate::ui::cursor::Cursor;
use crate::ui::pane::TargetContext;
use crate::ui::screen::Pane;
use crate::ui::theme::{BAD, DIM};
use crate::ui::widgets::canvas::{Canvas, fit, note, widest};

pub(crate) use super::target::handle;

pub(crate) fn prepare(cursor: &mut Cursor, cx: &TargetContext<'_>, area: Rect) {
    cursor.scroll_to_top(cx.target.kinds.len(), area.height.into());
}

pub(crate) fn draw(cursor: &Cursor, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let mut rows = Vec::from_iter(cx.target.kinds.iter());
    let declared = rows.iter().filter(|row| row.version.is_some()).count();
    let title = if declared > 0 || rows.is_empty() {
        Pane::Versions.title()
    } else {
        "Packets"
    };
    let listed = note(declared > 0, format!("{declared} listed"), DIM);
    let mut inside = canvas.framed(title, [listed]);
    if rows.is_empty() {
        return inside.explain("Waiting for its first packet.");
    }
    let count = |row: &KindRow| row.count_in + row.count_out;

    // If the table does not fit, put the busiest rows first. Sorting by order of magnitude keeps them from jumping
    // about.
    if rows.len() > inside.height() {
        rows.sort_by_key(|row| std::cmp::Reverse(count(row).checked_ilog10()));
    }
    let code = widest(rows.iter().map(|row| row.kind.code()));
    let versions = rows.iter().filter_map(|row| row.version.as_deref());
    let version = widest(versions) + usize::from(declared > 0);
    let number = widest(rows.iter().map(|row| units::amount(count(row) as f64))).max(3);
    let name = inside.width().saturating_sub(code + version + number + 2);
    let undeclared = if declared > 0 { "-" } else { "" };

    inside.scrollbar(cursor);
    for (line, row) in rows[cursor.shown()].iter().enumerate() {
        let is_usual = declared == 0 || row.kind.id.is_none() || row.is_supported;
        let own_version = row.version.as_deref().unwrap_or(undeclared);
        let spans = vec![
            Span::styled(format!("{:code$} ", row.kind.code()), DIM),
            Span::raw(fit(row.kind.name, name)),
            Span::styled(format!("{own_version:>version$}"), DIM),
            Span::raw(format!(" {:>number$}", units::amount(count(row) as f64))),
        ];
        let style = if !is_usual {
            BAD
        } else if count(row) == 0 {
            DIM
        } else {
            Style::new()
        };
        inside.line(line, Line::from(spans).style(style));
    }
}
