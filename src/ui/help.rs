//! The help: the keys, those of the focused pane first, then what the marks mean, and the commands.

use ratatui::layout::Constraint::Max;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::app::App;
use super::choice::PickState;
use super::cursor::Cursor;
use super::keymap::Place;
use super::panes::compare;
use super::screen::Pane;
use super::theme::{ACCENT, STRONG};
use super::verbs::all_verbs;
use super::widgets::canvas::{Canvas, framed_height, inside};

/// The help's width with its border, which fits its longest line.
const WIDTH: u16 = 84;
/// The width of the column of keys, which fits the default keys.
const KEYS_WIDTH: usize = 14;

/// The help's cursor, scrolled for the next frame.
pub(super) fn scrolled(app: &App, mut cursor: Cursor) -> Cursor {
    let len = lines(app).len();
    cursor.scroll_to_top(len, inside(area(app, len)).height.into());
    cursor
}

pub(super) fn draw(app: &App, canvas: &mut Canvas<'_>, cursor: &Cursor) {
    let lines = lines(app);
    let mut canvas = canvas.part(area(app, lines.len()));
    Clear.render(canvas.area, canvas.buffer);
    canvas.framed("Keys", []).scrolled(lines, cursor);
}

fn area(app: &App, lines: usize) -> Rect {
    app.cx.body.centered(Max(WIDTH), Max(framed_height(lines)))
}

fn lines(app: &App) -> Vec<Line<'static>> {
    let keys = &app.cx.keys;
    let heading = |title: &str| [Line::default(), Line::styled(format!(" {title}"), STRONG)];
    let entry = |left: &str, right: &str| {
        let left = Span::styled(format!("  {left:<KEYS_WIDTH$} "), ACCENT);
        Line::from(vec![left, keys.say(right).into()])
    };

    let mut sections = Vec::from_iter(keys.sections());
    sections.retain(|section| app.has_place(section.place));
    sections.sort_by_key(|section| match section.place {
        Place::Panes(panes) if panes.contains(&app.cx.focus) => 0,
        Place::Capture | Place::Everywhere => 1,
        Place::Panes(_) | Place::Prompt => 2,
    });
    let mut lines = Vec::new();
    for section in sections {
        lines.extend(heading(section.title));
        for binding in &section.bindings {
            let names = binding.key_names().join(" ");
            if names.chars().count() <= KEYS_WIDTH {
                lines.push(entry(&names, binding.help));
            } else {
                lines.extend([entry(&names, ""), entry("", binding.help)]);
            }
        }
        if section.place == Place::Panes(&[Pane::Changes]) {
            lines.extend(heading("Verdicts"));
            lines.extend(compare::legend().map(|(word, meaning)| entry(word, meaning)));
        }
    }

    if app.has_capture {
        lines.extend(heading("Marks in the counter list"));
        lines.extend(PickState::LEGEND.map(|state| entry(state.mark(), state.words())));
        lines.extend(heading(&keys.say("Commands, after <command>")));
        for syntax in all_verbs() {
            let usage = format!("{} {}", syntax.verb, syntax.arguments);
            lines.push(entry(&format!("{usage:<34}"), syntax.meaning));
        }
    }
    // The first heading needs no blank line above it.
    lines.split_off(1)
}
