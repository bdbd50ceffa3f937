//! The Target pane: what the target says of itself, its credentials, and the state of the handshake.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::model::Phase;
use crate::store::Target;
use crate::ui::cursor::Cursor;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{DIM, GOOD, PENDING, STRONG};
use crate::ui::widgets::canvas::{Canvas, note};

const GAP: &str = "  ";

/// The target's name and fields. They flow like words, since a line each would not fit beside the other panes at 80x24.
pub(crate) fn lines(target: &Target, width: usize) -> Vec<Line<'static>> {
    let pid = target.pid().map(|pid| ("pid".to_owned(), pid.to_string()));
    let mut lines = vec![Line::from(Span::styled(target.name().to_owned(), STRONG))];
    for (nth, (name, value)) in pid.into_iter().chain(target.properties()).enumerate() {
        let field = [Span::styled(name + " ", DIM), Span::raw(value)];
        let needed = GAP.len() + field.iter().map(Span::width).sum::<usize>();
        // Only the pid may share the name's line. A field may fill a gap in the last three lines.
        let is_pid = nth == 0 && target.pid().is_some();
        let first = lines.len().saturating_sub(3).max(usize::from(!is_pid));
        let mut recent = lines[first..].iter_mut();
        match recent.find(|line| line.width() + needed <= width) {
            Some(line) => line.extend([GAP.into()].into_iter().chain(field)),
            None => lines.push(Line::from_iter(field)),
        }
    }
    lines
}

pub(crate) fn handle(cursor: &mut Cursor, _: &TargetContext<'_>, input: Input) -> Reply {
    if let Input::Move(way) = input {
        cursor.step(way, usize::MAX);
    }
    Request::PassOn.reply()
}

pub(crate) fn prepare(cursor: &mut Cursor, cx: &TargetContext<'_>, area: Rect) {
    let len = lines(cx.target, area.width.into()).len();
    cursor.scroll_to_top(len, area.height.into());
}

pub(crate) fn draw(cursor: &Cursor, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let target = cx.target;
    let nth = cx.data.snapshot.place;
    let count = cx.data.snapshot.targets;

    let style = match target.phase {
        Phase::Active => GOOD,
        Phase::Disconnected | Phase::Closed => DIM,
        Phase::Connected | Phase::WaitingForAck | Phase::Away => PENDING,
    };
    let name = Pane::Target.title();
    let title = match (count, target.id.0 as usize == nth) {
        (1, true) => name.into(),
        (_, true) => format!("{name} {nth}/{count}"),
        (_, false) => format!("{name} {}", target.id),
    };
    let has_timeline = target.timeline && target.phase == Phase::Active;
    let switch = cx.keys.say("<previous-target> <next-target> switch");
    let notes = [
        Span::styled(target.phase.name(), style),
        note(count > 1, switch, DIM),
        note(has_timeline, "timeline on", GOOD),
    ];

    let mut inside = canvas.framed(&title, notes);
    let lines = lines(target, inside.width());
    inside.scrolled(lines, cursor);
}
