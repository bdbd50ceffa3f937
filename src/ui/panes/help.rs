//! The keys and the commands, those of the current pane first.

use ratatui::layout::Constraint;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::Canvas;
use crate::script;
use crate::ui::VERBS;
use crate::ui::choice::PickState;
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Pane, SECTIONS};

const WIDTH: u16 = 84;

pub(crate) fn draw(canvas: &mut Canvas<'_>, pane: Pane, cursor: &mut Cursor) {
    let theme = canvas.theme;
    let row = |left: String, right: &'static str| {
        Line::from(vec![
            Span::styled(format!("  {left:<14} "), theme.accent()),
            right.into(),
        ])
    };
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
    lines.extend(script::VERBS.iter().chain(&VERBS).map(|syntax| {
        row(
            format!("{:<34}", format!("{} {}", syntax.verb, syntax.arguments)),
            syntax.meaning,
        )
    }));
    lines.remove(0);

    canvas.area = canvas.area.centered(
        Constraint::Max(WIDTH),
        Constraint::Max(lines.len() as u16 + 2),
    );
    Clear.render(canvas.area, canvas.buffer);
    let mut inside = canvas.framed("Keys", []);
    let shown = cursor.scrolled(lines.len(), inside.height());
    inside.scrollbar(&shown, lines.len());
    lines
        .drain(shown)
        .enumerate()
        .for_each(|(row, line)| inside.line(row, line));
}
