//! What is wrong, each thing once, with how often and at which packet.

use std::ops::Range;

use ratatui::text::{Line, Span};

use super::Canvas;
use crate::model::{TargetId, units};
use crate::store::Finding;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;

/// Under the list, the selected finding is given in full.
const DETAIL: usize = 3;

fn within(data: &Data, range: Range<usize>) -> Vec<(TargetId, Finding)> {
    data.look(|engine| {
        let all = engine
            .each_target()
            .flat_map(|target| target.findings.iter().map(|finding| (target.id, finding)));
        all.skip(range.start)
            .take(range.len())
            .map(|(target, finding)| (target, finding.clone()))
            .collect()
    })
}

pub(crate) fn at(data: &Data, index: usize) -> Option<(TargetId, Finding)> {
    within(data, index..index + 1).pop()
}

pub(crate) fn height(data: &Data) -> u16 {
    if data.scene.findings == 0 {
        3
    } else {
        (data.scene.findings.min(999) + DETAIL + 2) as u16
    }
}

pub(crate) fn draw(canvas: &mut Canvas<'_>, cursor: &mut Cursor, data: &Data) {
    let (theme, len) = (canvas.theme, data.scene.findings);
    let hint = match (len, canvas.has_focus) {
        (0, _) => "",
        (_, true) => "Enter opens the packet",
        (_, false) => "Tab comes here",
    };
    let mut inside = canvas.framed("Findings", [Span::styled(hint, theme.dim())]);
    if len == 0 {
        return inside.explain("None: nothing on the wire has looked wrong.");
    }
    let height = inside.height().saturating_sub(DETAIL).max(1);
    let shown = cursor.window(len, height);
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
