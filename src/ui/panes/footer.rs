//! The bottom line: a prompt, a message, or the keys that are of most use now.

use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget};

use super::Canvas;
use crate::ui::app::Overlay;
use crate::ui::keymap::{self, Action, Binding, PaneAction};
use crate::ui::prompt::Prompt;
use crate::ui::table::{Pane, Screen};
use crate::ui::{App, Theme};

/// What the footer says while the help is open.
pub(crate) const IN_HELP: &str = " Up and Down scroll, Esc closes, q quits";

/// Returns where the terminal's cursor belongs, if anything is being typed.
pub(crate) fn draw(app: &App, area: Rect, buffer: &mut Buffer) -> Option<Position> {
    let theme = app.theme;
    let message = app.message.as_ref().map(|message| {
        Span::styled(
            &message.text,
            if message.is_error {
                theme.bad()
            } else {
                theme.good()
            },
        )
    });
    let searching = app
        .searching
        .as_ref()
        .map(|_| Span::styled("searching… Esc cancels", theme.pending()));
    let mut canvas = Canvas {
        buffer,
        area,
        theme,
        has_focus: false,
    };
    match (&app.overlay, message.or(searching)) {
        (Overlay::Prompt(prompt), message) => {
            let cost = prompt
                .period()
                .and_then(|period| app.data.target()?.abilities.cost_of(period));
            return draw_prompt(
                &mut canvas,
                prompt,
                message.or(cost.map(|cost| Span::styled(cost, theme.pending()))),
            );
        }
        (_, Some(message)) => draw_message(&mut canvas, area.bottom(), message),
        (Overlay::Help(_), None) => canvas.line(0, Span::styled(IN_HELP, theme.dim())),
        (Overlay::None, None) => canvas.line(0, hints(app, area.width.into())),
    }
    None
}

/// A long message grows upwards from `bottom`, over the panes, so that none of it is lost.
fn draw_message(canvas: &mut Canvas<'_>, bottom: u16, message: Span<'_>) {
    let width = canvas.area.width.saturating_sub(1);
    let lines = if message.width() <= width.into() {
        1
    } else {
        (message.width() * 9 / 8)
            .div_ceil(width.max(1).into())
            .min(4) as u16
    };
    let area = Rect {
        y: bottom.saturating_sub(lines),
        height: lines.min(bottom),
        ..canvas.area
    };
    Clear.render(area, canvas.buffer);
    Canvas {
        area: Rect {
            x: area.x + area.width.min(1),
            width,
            ..area
        },
        buffer: canvas.buffer,
        ..*canvas
    }
    .wrapped(message);
}

pub(crate) fn draw_prompt(
    canvas: &mut Canvas<'_>,
    prompt: &Prompt,
    error: Option<Span<'_>>,
) -> Option<Position> {
    let theme = canvas.theme;
    let area = canvas.area;
    let label = Span::styled(
        format!(" {}", prompt.question.label()),
        theme.accent().bold(),
    );
    let value = Span::styled(
        prompt.input.value(),
        if prompt.is_suggestion {
            Style::new().reversed()
        } else {
            Style::new()
        },
    );
    let indent = (label.width() as u16).min(area.width);
    let field = Rect {
        x: area.x + indent,
        width: area.width - indent,
        ..area
    };
    let hint = Line::styled(prompt.hint() + " ", theme.dim());
    match error {
        Some(error) => draw_message(canvas, area.y, error),
        None if value.width() + hint.width() + 2 <= field.width.into() => {
            hint.right_aligned().render(field, canvas.buffer)
        }
        None => draw_message(canvas, area.y, Span::styled(prompt.hint(), theme.dim())),
    }
    let scroll = prompt
        .input
        .visual_scroll(field.width.saturating_sub(1).into());
    label.render(area, canvas.buffer);
    Paragraph::new(value)
        .scroll((0, scroll as u16))
        .render(field, canvas.buffer);

    if field.is_empty() {
        return None;
    }
    let column = prompt.input.visual_cursor().saturating_sub(scroll);
    Some(Position::new(field.x + column as u16, field.y))
}

fn hints(app: &App, width: usize) -> Line<'static> {
    let abilities = app
        .data
        .target()
        .map(|target| target.abilities)
        .unwrap_or_default();
    let is_useful = |binding: &&Binding| match binding.keys[0].1 {
        Action::Send | Action::EditPeriod => abilities.select && app.screen == Screen::Console,
        Action::Timeline => {
            abilities.timeline && matches!(app.screen, Screen::Console | Screen::Layers)
        }
        Action::Freeze => app.data.is_live && app.data.target().is_some(),
        Action::InPane(_) if app.screen == Screen::Functions && !app.data.snapshot.has_stacks => {
            false
        }
        Action::InPane(PaneAction::Sort) if app.pane() == Pane::Flame => false,
        Action::InPane(PaneAction::Network(_)) => app.data.snapshot.networks > 1,
        Action::InPane(PaneAction::Afresh) => app.data.is_live && app.data.snapshot.networks > 0,
        Action::InPane(PaneAction::Functions) => app.data.snapshot.has_stacks,
        Action::FindAgain(_) => app.search.is_some(),
        Action::Command | Action::Help | Action::Quit => true,
        _ => app.data.target().is_some(),
    };
    hint_line(
        keymap::bindings(app.pane()).filter(is_useful),
        app.theme,
        width,
    )
}

/// The hints of as many of `bindings` as fit.
pub(crate) fn hint_line<'a>(
    bindings: impl Iterator<Item = &'a Binding>,
    theme: Theme,
    width: usize,
) -> Line<'static> {
    let hint = |binding: &Binding| {
        let is_pair = binding
            .keys
            .get(1)
            .is_some_and(|(_, action)| *action != binding.keys[0].1);
        let keys = binding.key_names()[..if is_pair { 2 } else { 1 }].join(" ");
        [
            Span::styled(format!(" {keys}"), theme.accent().bold()),
            Span::raw(format!(" {} ", binding.hint)),
        ]
    };
    let mut hints: Vec<_> = bindings
        .filter(|binding| !binding.hint.is_empty())
        .map(hint)
        .collect();
    // Help and quit come last, and stay.
    while hints.len() > 2 && hints.iter().flatten().map(Span::width).sum::<usize>() > width {
        hints.remove(hints.len() - 3);
    }
    hints.into_iter().flatten().collect()
}
