//! The selected packet's hex dump.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::{Inspector, Traffic, ancestors};
use crate::ui::action::Move;
use crate::ui::data::Detail;
use crate::ui::pane::{Context, Input, Reply};
use crate::ui::screen::Pane;
use crate::ui::theme::{ACCENT, DIM};
use crate::ui::widgets::canvas::Canvas;
use crate::ui::widgets::hex::HexLayout;

pub(crate) fn handle(traffic: &mut Traffic, cx: &Context, input: Input) -> Reply {
    traffic.handle(cx, input, |inspector, detail, input| {
        let Inspector { byte, grid, .. } = *inspector;
        inspector.lines.index = byte / grid.per_line;
        let byte = match input {
            Input::Move(Move::Left) => byte.saturating_sub(1),
            Input::Move(Move::Right) => byte + 1,
            Input::Move(Move::Home) => 0,
            Input::Move(Move::End) => usize::MAX,
            Input::Move(way) => {
                inspector.lines.step(way, inspector.line_count(detail));
                inspector.lines.index * grid.per_line + byte % grid.per_line
            }
            Input::Click { x, y } => {
                inspector.lines.click(y, 0);
                inspector.lines.index * grid.per_line + grid.column_at(x)
            }
            _ => return,
        };
        inspector.go_to_byte(byte, detail);
    })
}

pub(crate) fn prepare(traffic: &mut Traffic, cx: &Context, area: Rect) {
    if let Some((inspector, detail)) = traffic.inspect(&cx.data) {
        inspector.grid = HexLayout::within(area.width.into(), detail.bytes.len(), 16);
        inspector.lines.index = inspector.byte / inspector.grid.per_line;
        let len = inspector.line_count(&detail);
        inspector.lines.scroll_to_cursor(len, area.height.into());
    }
}

pub(crate) fn draw(traffic: &Traffic, cx: &Context, canvas: &mut Canvas<'_>) {
    let title = Pane::Bytes.title();
    let Some(detail) = traffic.selected(&cx.data) else {
        return canvas.empty(title, "The selected packet's bytes show here.");
    };

    let inspector = &traffic.inspector;
    let place = format!("byte {} of {}", inspector.byte, detail.bytes.len());
    let notes = [
        Span::styled(place, DIM),
        Span::styled(inspector.name_at_cursor(&detail), ACCENT),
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
    inside.scrollbar(&inspector.lines);
    inside.lines(inspector.grid.lines(&detail, shown, mark));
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
