//! The findings: each problem once, with how often it occurred and at which packet.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::model::{TargetId, units};
use crate::store::Finding;
use crate::ui::action::Action;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::pane::{Context, Input, Reply, Request};
use crate::ui::screen::Pane;
use crate::ui::theme::{BAD, DIM};
use crate::ui::widgets::canvas::Canvas;

/// The lines under the list that give the selected finding in full, with the rule above them.
const DETAIL: usize = 3;

/// Some of the findings, counting through all targets.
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

pub(crate) fn handle(cursor: &mut Cursor, cx: &Context, input: Input) -> Reply {
    let current = within(&cx.data, cursor.index..cursor.index + 1).pop();
    let (target, finding) = current.unzip();
    match input {
        Input::Move(way) => cursor.step(way, cx.data.snapshot.findings),
        Input::Click { y, .. } => cursor.click(y, 0),
        Input::Key(Action::Open) => {
            return Request::OpenPacket(finding.and_then(|finding| finding.packet), target).reply();
        }
        Input::Key(Action::Copy) => {
            return Request::CopyLine(finding.map(|finding| finding.message)).reply();
        }
        _ => return Request::PassOn.reply(),
    }
    Ok(vec![])
}

/// How many lines the pane needs to show every finding.
pub(crate) fn line_count(data: &Data) -> usize {
    match data.snapshot.findings {
        0 => 1,
        findings => findings + DETAIL,
    }
}

fn list_height(area: Rect) -> usize {
    usize::from(area.height).saturating_sub(DETAIL).max(1)
}

pub(crate) fn prepare(cursor: &mut Cursor, cx: &Context, area: Rect) {
    cursor.scroll_to_cursor(cx.data.snapshot.findings, list_height(area));
}

pub(crate) fn draw(cursor: &Cursor, cx: &Context, canvas: &mut Canvas<'_>) {
    let len = cursor.len();
    let hint = match (len, canvas.has_focus) {
        (0, _) => "",
        (_, true) => "<open> opens the packet",
        (_, false) => "<next-pane> comes here",
    };
    let hint = cx.keys.say(hint);
    let mut inside = canvas.framed(Pane::Findings.title(), [Span::styled(hint, DIM)]);
    if len == 0 {
        return inside.explain("No data has been lost, and there has been no protocol error.");
    }

    let height = list_height(inside.area);
    let shown = cursor.shown();
    inside.rows(0..height).scrollbar(cursor);
    for (index, (target, finding)) in shown.clone().zip(within(&cx.data, shown.clone())) {
        let packet = finding.packet.map_or(String::new(), |at| format!("#{at}"));
        let repeats = match finding.count {
            0 | 1 => String::new(),
            count => format!("×{}", units::amount(count as f64)),
        };
        let line = Line::from(vec![
            Span::styled(format!("{:<4}", format!("[{target}]")), DIM),
            Span::styled(format!("{:<17}", finding.kind.name()), BAD),
            Span::styled(format!("{packet:<5} {repeats:<5} "), DIM),
            Span::raw(finding.message.clone()),
        ]);
        inside.item(index - shown.start, line, index == cursor.index);
        if index == cursor.index {
            inside.line(height, Line::styled("─".repeat(inside.width()), DIM));
            inside.rows(height + 1..usize::MAX).wrapped(finding.message);
        }
    }
}
