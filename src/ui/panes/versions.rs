//! The packet-version table, with a live count of each kind.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::canvas::{fit, note};
use super::{Canvas, waiting};
use crate::model::units;
use crate::store::KindRow;
use crate::ui::App;
use crate::ui::keymap::Move;
use crate::ui::table::{Handlers, Pane};
use ratatui::layout::Rect;

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    ..Handlers::drawing(draw)
};

fn step(app: &mut App, way: Move) {
    if let Some((view, ..)) = app.view_mut() {
        view.versions.step(way, usize::MAX);
    }
}

fn prepare(app: &mut App, area: Rect) {
    if let Some((view, target, _)) = app.view_mut() {
        view.versions
            .scroll_to_top(target.kinds.len(), area.height.into());
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };

    let theme = canvas.theme;
    let declared = target
        .kinds
        .iter()
        .filter(|row| row.version.is_some())
        .count();
    let mut inside = canvas.framed(
        if declared > 0 || target.kinds.is_empty() {
            Pane::Versions.title()
        } else {
            "Packets"
        },
        [note(
            declared > 0,
            format!("{declared} listed"),
            theme.dim(),
        )],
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

    let shown = view.versions.shown();
    inside.scrollbar(&shown, rows.len());
    for (line, row) in rows[shown].iter().enumerate() {
        let is_usual = declared == 0 || row.kind.id.is_none() || row.is_supported;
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
