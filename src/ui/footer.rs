//! The bottom line: a prompt, a message, or the keys that are of most use now.

use ratatui::layout::Position;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Paragraph, Widget};
use unicode_width::UnicodeWidthStr;

use super::action::Action;
use super::app::{App, Overlay};
use super::pane::Context;
use super::prompt::Prompt;
use super::screen::{Pane, Screen};
use super::theme::{ACCENT, CURSOR, DIM, PENDING};
use super::verbs::all_verbs;
use super::widgets::canvas::Canvas;
use crate::model::RunNo;

/// The most lines that a message may cover.
const MESSAGE_LINES: usize = 4;

/// Returns where the terminal's cursor belongs, if anything is being typed.
pub(super) fn draw(app: &App, canvas: &mut Canvas<'_>) -> Option<Position> {
    let keys = &app.cx.keys;
    let searching = app.searching.as_ref();
    let searching = searching.map(|_| Span::styled(keys.say("searching… <back> cancels"), PENDING));
    match (&app.overlay, app.message.clone().or(searching)) {
        (Overlay::Prompt(prompt), message) => {
            let cost_of = |period| app.cx.data.target()?.abilities.cost_of(period);
            let cost = prompt.period().and_then(cost_of);
            let warning = message.or(cost.map(|cost| Span::styled(cost, PENDING)));
            return draw_prompt(canvas, prompt, warning);
        }
        (_, Some(message)) => draw_message(canvas, canvas.area.bottom(), message),
        (Overlay::Help(_), None) => {
            let hint = keys.say(" <up> and <down> scroll, <back> closes, <quit> quits");
            canvas.line(0, Span::styled(hint, DIM));
        }
        (Overlay::None, None) => canvas.line(0, hints(app, canvas.width())),
    }
    None
}

/// Draws a message above the row `bottom`. A long one grows upwards over the panes, so that none of it is lost.
fn draw_message(canvas: &mut Canvas<'_>, bottom: u16, message: Span<'_>) {
    let width = canvas.width().saturating_sub(1).max(1);
    // Wrapping at spaces wastes some of each line, so allow an eighth more.
    let lines = match message.width() {
        length if length <= width => 1,
        length => (length * 9 / 8).div_ceil(width).min(MESSAGE_LINES) as u16,
    };
    canvas.area.y = bottom.saturating_sub(lines);
    canvas.area.height = lines.min(bottom);
    Clear.render(canvas.area, canvas.buffer);
    canvas.columns(1..usize::MAX).wrapped(message);
}

/// Draws the line being typed. Above it goes the warning or, if it does not fit beside the text, the hint.
fn draw_prompt(
    canvas: &mut Canvas<'_>,
    prompt: &Prompt,
    warning: Option<Span<'_>>,
) -> Option<Position> {
    let area = canvas.area;
    let label = Span::styled(format!(" {}", prompt.question.label()), ACCENT.bold());
    let mut value = Span::raw(prompt.input.value());
    if prompt.is_suggestion {
        value.style = CURSOR;
    }
    let field = canvas.columns(label.width()..usize::MAX).area;
    let hint = prompt.hint(canvas.keys, &all_verbs());
    if warning.is_none() && value.width() + hint.width() + 3 <= field.width.into() {
        let hint = Line::styled(hint + " ", DIM).right_aligned();
        hint.render(field, canvas.buffer);
    } else {
        draw_message(canvas, area.y, warning.unwrap_or(Span::styled(hint, DIM)));
    }

    let room = field.width.saturating_sub(1).into();
    let scroll = prompt.input.visual_scroll(room);
    label.render(area, canvas.buffer);
    let value = Paragraph::new(value).scroll((0, scroll as u16));
    value.render(field, canvas.buffer);

    let column = prompt.input.visual_cursor().saturating_sub(scroll);
    (!field.is_empty()).then(|| Position::new(field.x + column as u16, field.y))
}

/// Whether an action would do anything now, and so is worth a hint.
fn is_useful(app: &App, action: Action) -> bool {
    let Context { data, focus, .. } = &app.cx;
    let abilities = data.target().map(|target| target.abilities);
    let abilities = abilities.unwrap_or_default();
    let panes = app.panes.current(&app.cx);
    let lists_totals = panes.is_some_and(|(panes, _)| panes.functions.lists_groups());
    match (action, app.screen()) {
        (Action::Command | Action::Help | Action::Quit, _) => true,
        (Action::Send | Action::EditPeriod, screen) => {
            abilities.select && screen == Screen::Console
        }
        (Action::Timeline, Screen::Console | Screen::Layers) => abilities.timeline,
        (Action::Timeline, _) => false,
        (Action::Stacks, _) => abilities.stacks,
        (Action::SamplerPackets, _) => data.snapshot.sampler_totals.0 > 0,
        (Action::Restart, _) => data.is_live && data.snapshot.last_run.is_some(),
        (Action::CompareRuns, _) => data.snapshot.last_run > Some(RunNo::FIRST),
        (Action::Freeze, _) => data.is_live && data.target().is_some(),
        (_, Screen::Compare) => true,
        (Action::Sort, _) if *focus == Pane::Flame || lists_totals => false,
        (Action::Phase, _) => data.snapshot.has_stacks && data.snapshot.networks > 0,
        (_, Screen::Functions) | (Action::Functions, _) => data.snapshot.has_stacks,
        (Action::Network(_), _) => data.snapshot.networks > 1,
        (Action::Afresh, _) => data.is_live && data.snapshot.networks > 0,
        (Action::Match(_), _) => app.search.is_some(),
        _ => data.target().is_some(),
    }
}

/// As many of the useful keys as fit.
fn hints(app: &App, width: usize) -> Line<'static> {
    let mut hints = Vec::new();
    for binding in app.bindings() {
        let (_, action) = binding.keys[0];
        if binding.hint.is_empty() || !is_useful(app, action) {
            continue;
        }
        // Show both keys of a pair such as zoom in and out, but not a second key for the same action.
        let is_pair = binding.keys.get(1).is_some_and(|(_, next)| *next != action);
        let keys = binding.key_names()[..1 + usize::from(is_pair)].join(" ");
        hints.push([
            Span::styled(format!(" {keys}"), ACCENT.bold()),
            Span::raw(format!(" {} ", binding.hint)),
        ]);
    }
    // The last two hints are help and quit, which always stay.
    while hints.len() > 2 && hints.iter().flatten().map(Span::width).sum::<usize>() > width {
        hints.remove(hints.len() - 3);
    }
    hints.into_iter().flatten().collect()
}
