//! What is wrong, each thing once, with how often and at which packet.

use std::ops::Range;

use ratatui::text::{Line, Span};

use super::Canvas;
use crate::model::{TargetId, units};
use crate::store::Finding;
use crate::ui::app::ActionResult;
use crate::ui::data::Data;
use crate::ui::keymap::PaneAction;
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, clipboard};
use ratatui::layout::Rect;

/// Under the list, the selected finding is given in full.
const DETAIL: usize = 3;

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step: |app, way| app.capture.findings.step(way, app.data.snapshot.findings),
    click: |app, _, y| app.capture.findings.click(y, app.data.snapshot.findings),
    act,
    copy: |app| clipboard::copy_line(app, current(app).map(|(_, finding)| finding.message)),
    ..Handlers::drawing(draw)
};

fn within(data: &Data, range: Range<usize>) -> Vec<(TargetId, Finding)> {
    data.read_engine(|engine| {
        let all = engine
            .each_target()
            .flat_map(|target| target.findings.iter().map(|finding| (target.id, finding)));
        all.skip(range.start)
            .take(range.len())
            .map(|(target, finding)| (target, finding.clone()))
            .collect()
    })
}

fn current(app: &App) -> Option<(TargetId, Finding)> {
    let index = app.capture.findings.index;
    within(&app.data, index..index + 1).pop()
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    if action != PaneAction::OpenPacket {
        return Ok(());
    }
    match current(app) {
        Some((target, finding)) => app.open_line(finding.packet, Some(target)),
        None => app.open_line(None, None),
    }
}

/// The height that shows every finding.
pub(crate) fn height(data: &Data) -> u16 {
    if data.snapshot.findings == 0 {
        3
    } else {
        (data.snapshot.findings.min(999) + DETAIL + 2) as u16
    }
}

fn list_height(area: Rect) -> usize {
    usize::from(area.height).saturating_sub(DETAIL).max(1)
}

fn prepare(app: &mut App, area: Rect) {
    app.capture
        .findings
        .scroll_to_cursor(app.data.snapshot.findings, list_height(area));
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let App { data, theme, .. } = app;
    let cursor = &app.capture.findings;
    let len = data.snapshot.findings;
    let hint = match (len, canvas.has_focus) {
        (0, _) => "",
        (_, true) => "Enter opens the packet",
        (_, false) => "Tab comes here",
    };
    let mut inside = canvas.framed(Pane::Findings.title(), [Span::styled(hint, theme.dim())]);
    if len == 0 {
        return inside.explain("None: nothing on the wire has looked wrong.");
    }

    let height = list_height(inside.area);
    let shown = cursor.shown();
    inside.rows(0..height).scrollbar(&shown, len);
    for (index, (target, finding)) in shown.clone().zip(within(data, shown.clone())) {
        let packet = finding
            .packet
            .map(|packet| format!("#{packet}"))
            .unwrap_or_default();
        let repeats = if finding.count > 1 {
            format!("×{}", units::amount(finding.count as f64))
        } else {
            String::new()
        };
        let line = Line::from(vec![
            Span::styled(format!("{:<4}", format!("[{target}]")), theme.dim()),
            Span::styled(format!("{:<17}", finding.kind.name()), theme.bad()),
            Span::styled(format!("{packet:<5} {repeats:<5} "), theme.dim()),
            Span::raw(finding.message.clone()),
        ]);
        inside.item(index - shown.start, line, index == cursor.index);
        if index == cursor.index {
            inside.line(
                height,
                Line::styled("─".repeat(inside.width()), theme.dim()),
            );
            inside.rows(height + 1..usize::MAX).wrapped(finding.message);
        }
    }
}
