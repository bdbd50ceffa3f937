//! Who is connected: every field of its introduction, its credentials, and the handshake's state.

use ratatui::text::{Line, Span};

use super::Canvas;
use crate::model::Phase;
use crate::store::Target;
use crate::ui::Theme;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;

const GAP: &str = "  ";

/// The fields flow like words, since a line each would not fit beside the other panes at 80x24.
fn lines(target: &Target, width: usize, theme: Theme) -> Vec<Line<'static>> {
    let pid = target.pid().map(|pid| {
        [
            Span::styled("pid ", theme.dim()),
            Span::raw(pid.to_string()),
        ]
    });
    let mut lines = vec![Line::styled(target.name().to_owned(), theme.strong())];
    let named = target
        .properties()
        .map(|(name, value)| [Span::styled(name + " ", theme.dim()), Span::raw(value)]);
    for (nth, field) in pid.into_iter().chain(named).enumerate() {
        let needed = GAP.len() + field.iter().map(Span::width).sum::<usize>();
        // The name's line takes only the pid.
        let first = if nth == 0 && target.pid().is_some() {
            0
        } else {
            1
        };
        match lines[first..]
            .iter_mut()
            .rev()
            .take(3)
            .rfind(|line| line.width() + needed <= width)
        {
            Some(line) => line.extend([GAP.into()].into_iter().chain(field)),
            None => lines.push(Line::from_iter(field)),
        }
    }
    let name = std::mem::take(&mut lines[0].style);
    lines[0]
        .spans
        .iter_mut()
        .take(1)
        .for_each(|span| span.style = name);
    lines
}

/// The height that shows every field in a pane of this width.
pub(crate) fn height(target: &Target, width: u16) -> u16 {
    lines(
        target,
        width.saturating_sub(2).into(),
        Theme {
            colour: false,
            ascii: false,
        },
    )
    .len()
    .min(999) as u16
        + 2
}

pub(crate) fn draw(canvas: &mut Canvas<'_>, cursor: &mut Cursor, target: &Target, data: &Data) {
    let (theme, (nth, count)) = (canvas.theme, data.scene.position);
    let style = match target.phase {
        Phase::Active => theme.good(),
        Phase::Closed => theme.dim(),
        Phase::Connected | Phase::WaitingForAck | Phase::Away => theme.pending(),
    };
    let title = match (count, target.id.0 as usize == nth) {
        (1, true) => "Target".into(),
        (_, true) => format!("Target {nth}/{count}"),
        (_, false) => format!("Target {}", target.id),
    };
    let switch = if count > 1 { "[ ] switch" } else { "" };
    let timeline = if target.timeline && target.phase == Phase::Active {
        "timeline"
    } else {
        ""
    };
    let notes = [
        Span::styled(target.phase.name(), style),
        Span::styled(switch, theme.dim()),
        Span::styled(timeline, theme.good()),
    ];
    let mut inside = canvas.framed(&title, notes);
    let mut lines = lines(target, inside.width(), theme);
    let shown = cursor.scrolled(lines.len(), inside.height());
    inside.scrollbar(&shown, lines.len());
    lines
        .drain(shown)
        .enumerate()
        .for_each(|(row, line)| inside.line(row, line));
}
