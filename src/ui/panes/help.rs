//! The keys and the commands, those of the current pane first.

use ratatui::layout::{Constraint, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::Canvas;
use crate::ui::Theme;
use crate::ui::choice::PickState;
use crate::ui::cursor::Cursor;
use crate::ui::draw::inside;
use crate::ui::keymap::SECTIONS;
use crate::ui::table::Pane;
use crate::ui::verbs::all_verbs;

const WIDTH: u16 = 84;

/// Scrolls a help of `len` lines.
pub(crate) fn prepare(cursor: &mut Cursor, len: usize, body: Rect) {
    cursor.scroll_to_top(len, inside(area(body, len)).height.into());
}

pub(crate) fn draw(canvas: &mut Canvas<'_>, lines: Vec<Line<'_>>, cursor: &Cursor) {
    canvas.area = area(canvas.area, lines.len());

    Clear.render(canvas.area, canvas.buffer);
    canvas.framed("Keys", []).scrolled(lines, cursor);
}

fn area(body: Rect, lines: usize) -> Rect {
    body.centered(Constraint::Max(WIDTH), Constraint::Max(lines as u16 + 2))
}

/// A key or a word, and what it means.
pub(crate) fn entry(left: &str, right: &'static str, theme: Theme) -> Line<'static> {
    Line::from(vec![
        Span::styled(format!("  {left:<14} "), theme.accent()),
        right.into(),
    ])
}

/// The console's help.
pub(crate) fn lines(pane: Pane, theme: Theme) -> Vec<Line<'static>> {
    let row = |left: String, right| entry(&left, right, theme);
    let heading = |title: &str| {
        [
            Line::default(),
            Line::styled(format!(" {title}"), theme.strong()),
        ]
    };
    let mut sections = SECTIONS.to_vec();
    sections.sort_by_key(|section| (!section.panes.contains(&pane), !section.panes.is_empty()));
    let mut lines = Vec::new();
    for section in sections {
        lines.extend(heading(section.title));
        lines.extend(
            section
                .bindings
                .iter()
                .map(|binding| row(binding.key_names().join(" "), binding.help)),
        );
    }
    lines.extend(heading("Marks in the counter list"));
    let marks = [
        PickState::Offered,
        PickState::Picked,
        PickState::Sent,
        PickState::Confirmed,
        PickState::Receiving,
        PickState::Dropped,
        PickState::Unpicked,
    ];
    lines.extend(marks.map(|state| row(state.mark().into(), state.words())));
    lines.extend(heading("Commands, after :"));
    lines.extend(all_verbs().map(|syntax| {
        row(
            format!("{:<34}", format!("{} {}", syntax.verb, syntax.arguments)),
            syntax.meaning,
        )
    }));

    lines.remove(0);
    lines
}
