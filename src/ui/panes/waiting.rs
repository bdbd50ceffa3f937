//! What the Console screen shows until there is a target.

use ratatui::layout::Constraint;
use ratatui::text::{Line, Text};

use super::Canvas;
use crate::ui::{App, Source};

pub(crate) fn draw(canvas: &mut Canvas<'_>, source: &Source) {
    let theme = canvas.theme;
    let lines = source
        .waiting
        .iter()
        .enumerate()
        .map(|(nth, line)| match nth {
            0 => Line::styled(line, theme.strong()),
            _ if line.starts_with(' ') => Line::styled(line, theme.accent()),
            _ => Line::raw(line),
        });
    let text = Text::from_iter(lines);
    let mut inside = canvas.framed("Waiting", []);
    if text.width() <= inside.width() {
        inside.area = inside.area.centered(
            Constraint::Length(text.width() as u16),
            Constraint::Length(text.height() as u16),
        );
    }
    inside.wrapped(text);
}

/// What a pane that needs a target shows until there is one.
pub(super) fn draw_no_target(app: &App, canvas: &mut Canvas<'_>) {
    canvas
        .framed(app.screen.name(), [])
        .explain("Waiting for a target. Screen 1 says how to connect one.");
}
