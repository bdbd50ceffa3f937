//! Who is connected: every field of its introduction, its credentials, and the handshake's state.

use ratatui::text::{Line, Span};

use super::canvas::note;
use super::{Canvas, waiting};
use crate::model::Phase;
use crate::store::Target;
use crate::ui::keymap::Move;
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme};
use ratatui::layout::Rect;

const GAP: &str = "  ";

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    ..Handlers::drawing(draw)
};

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
    if let Some(span) = lines[0].spans.first_mut() {
        span.style = name;
    }
    lines
}

fn line_count(target: &Target, width: u16) -> usize {
    let any_theme = Theme {
        colour: false,
        ascii: false,
        blocks: false,
    };
    lines(target, width.into(), any_theme).len()
}

/// The height that shows every field in a pane of this width.
pub(crate) fn height(target: &Target, width: u16) -> u16 {
    line_count(target, width.saturating_sub(2)).min(999) as u16 + 2
}

fn step(app: &mut App, way: Move) {
    if let Some((view, ..)) = app.view_mut() {
        view.properties.step(way, usize::MAX);
    }
}

fn prepare(app: &mut App, area: Rect) {
    if let Some((view, target, _)) = app.view_mut() {
        view.properties
            .scroll_to_top(line_count(target, area.width), area.height.into());
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let nth = app.data.snapshot.place;
    let count = app.data.snapshot.targets;

    let style = match target.phase {
        Phase::Active => theme.good(),
        Phase::Closed => theme.dim(),
        Phase::Connected | Phase::WaitingForAck | Phase::Away => theme.pending(),
    };
    let name = Pane::Target.title();
    let title = match (count, target.id.0 as usize == nth) {
        (1, true) => name.into(),
        (_, true) => format!("{name} {nth}/{count}"),
        (_, false) => format!("{name} {}", target.id),
    };
    let has_timeline = target.timeline && target.phase == Phase::Active;
    let notes = [
        Span::styled(target.phase.name(), style),
        note(count > 1, "[ ] switch", theme.dim()),
        note(has_timeline, "timeline", theme.good()),
    ];

    let mut inside = canvas.framed(&title, notes);
    let lines = lines(target, inside.width(), theme);
    inside.scrolled(lines, &view.properties);
}
