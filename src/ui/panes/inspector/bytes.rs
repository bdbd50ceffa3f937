//! The selected packet's hex dump.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::{Inspector, ancestors};
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::data::Detail;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::hex::Grid;
use crate::ui::panes::{Canvas, packets};
use crate::ui::table::{Handlers, Pane};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    copy: packets::copy,
    back: App::clear_filter,
    ..Handlers::drawing(draw)
};

fn step(app: &mut App, way: Move) {
    let Some((inspector, detail)) = app.inspected() else {
        return;
    };

    let per_line = inspector.grid.per_line;
    inspector.lines.index = inspector.byte / per_line;
    inspector.lines.step(way, inspector.line_count(&detail));

    let byte = match way {
        Move::Left => inspector.byte.saturating_sub(1),
        Move::Right => inspector.byte + 1,
        Move::Home => 0,
        Move::End => usize::MAX,
        _ => inspector.lines.index * per_line + inspector.byte % per_line,
    };
    inspector.go_to_byte(byte, &detail);
}

fn click(app: &mut App, x: usize, y: usize) {
    let Some((inspector, detail)) = app.inspected() else {
        return;
    };

    inspector.lines.click(y, inspector.line_count(&detail));
    let byte = inspector.lines.index * inspector.grid.per_line + inspector.grid.column_at(x);
    inspector.go_to_byte(byte, &detail);
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    if action == PaneAction::Filter {
        app.ask_for_filter();
    }
    Ok(())
}

fn prepare(app: &mut App, area: Rect) {
    let Some((inspector, detail)) = app.inspector() else {
        return;
    };

    inspector.grid = Grid::within(area.width.into(), detail.bytes.len(), 16);
    inspector.lines.index = inspector.byte / inspector.grid.per_line;
    inspector
        .lines
        .scroll_to_cursor(inspector.line_count(&detail), area.height.into());
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let theme = canvas.theme;
    let title = Pane::Bytes.title();
    let Some(detail) = app.selected_packet() else {
        return canvas
            .framed(title, [])
            .explain("The selected packet's bytes show here.");
    };

    let inspector = &app.capture.inspector;
    let place = format!("byte {} of {}", inspector.byte, detail.bytes.len());
    let notes = [
        Span::styled(place, theme.dim()),
        Span::styled(inspector.name_at_cursor(&detail), theme.accent()),
    ];
    let mut inside = canvas.framed(title, notes);

    let has_focus = inside.has_focus;
    let selected = inspector.selected_bytes(&detail);
    let mark = |offset| {
        if has_focus && offset == inspector.byte {
            Style::reset().bold().underlined()
        } else if selected.contains(&offset) {
            Style::new().not_dim().reversed()
        } else {
            Style::new()
        }
    };
    let shown = inspector.lines.shown();
    inside.scrollbar(&shown, inspector.line_count(&detail));
    inside.lines(inspector.grid.lines(&detail, shown, theme, mark));
}

impl Inspector {
    fn line_count(&self, detail: &Detail) -> usize {
        detail.bytes.len().div_ceil(self.grid.per_line)
    }

    /// What the byte under the cursor belongs to.
    fn name_at_cursor(&self, detail: &Detail) -> String {
        let tree = detail.tree();
        if let Some(field) = tree.fields.get(self.field)
            && field.range.contains(&self.byte)
        {
            return match ancestors(tree, self.field).next() {
                Some(parent) => format!("{} ▸ {}", tree.fields[parent].name, field.name),
                None => field.name.into(),
            };
        }

        if tree.error.is_some_and(|error| self.byte >= error.offset) {
            "not readable".into()
        } else {
            "in no field".into()
        }
    }
}
