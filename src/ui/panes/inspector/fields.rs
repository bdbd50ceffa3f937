//! The selected packet's field tree.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Inspector, Traffic, ancestors};
use crate::model::units;
use crate::ui::action::Move;
use crate::ui::data::Detail;
use crate::ui::pane::{Context, Input, Reply};
use crate::ui::screen::Pane;
use crate::ui::theme::{ACCENT, BAD, DIM, STRONG};
use crate::ui::widgets::canvas::Canvas;
use crate::wire::FieldTree;

pub(crate) fn handle(traffic: &mut Traffic, cx: &Context, input: Input) -> Reply {
    traffic.handle(cx, input, |inspector, detail, input| match input {
        Input::Move(way) => step(inspector, detail, way),
        Input::Click { y, .. } => click(inspector, detail, y),
        _ => inspector.fold(detail),
    })
}

fn step(inspector: &mut Inspector, detail: &Detail, way: Move) {
    let tree = detail.tree();
    let field = inspector.field;

    // Left closes an open group, and Right opens a closed one.
    if matches!(way, Move::Left | Move::Right)
        && inspector.is_on_group(tree)
        && inspector.is_folded(field, tree) == (way == Move::Right)
    {
        return inspector.toggle(field);
    }
    if way == Move::Left {
        if let Some(parent) = ancestors(tree, field).next() {
            inspector.select(parent, detail);
        }
        return;
    }

    let visible = inspector.visible(tree);
    let way = if way == Move::Right { Move::Down } else { way };
    inspector.rows.index = visible.partition_point(|index| *index < field);
    inspector.rows.step(way, visible.len());
    if let Some(field) = visible.get(inspector.rows.index) {
        inspector.select(*field, detail);
    }
}

/// A click selects a field, and a second click folds or unfolds it.
fn click(inspector: &mut Inspector, detail: &Detail, y: usize) {
    inspector.rows.click(y, 0);
    match inspector.visible(detail.tree()).get(inspector.rows.index) {
        Some(field) if *field == inspector.field => inspector.fold(detail),
        Some(field) => inspector.select(*field, detail),
        None => {}
    }
}

pub(crate) fn prepare(traffic: &mut Traffic, cx: &Context, area: Rect) {
    if let Some((inspector, detail)) = traffic.inspect(&cx.data) {
        let visible = inspector.visible(detail.tree());
        let rows = &mut inspector.rows;
        rows.index = visible.partition_point(|index| *index < inspector.field);
        rows.scroll_to_cursor(visible.len(), area.height.into());
    }
}

pub(crate) fn draw(traffic: &Traffic, cx: &Context, canvas: &mut Canvas<'_>) {
    let title = Pane::Fields.title();
    let Some(detail) = traffic.selected(&cx.data) else {
        return canvas.empty(title, "The selected packet's fields show here.");
    };

    let kind = detail.kind();
    let name = format!("#{} {} {}", detail.number, kind.name, kind.code());
    let mut inside = canvas.framed(title, [Span::raw(name.trim_end())]);

    let inspector = &traffic.inspector;
    let tree = detail.tree();
    let visible = inspector.visible(tree);
    inside.scrollbar(&inspector.rows);
    for (row, &index) in visible[inspector.rows.shown()].iter().enumerate() {
        let line = if index < tree.fields.len() {
            inspector.field_line(index, tree)
        } else if let Some(error) = tree.error {
            // The fault is the last line, so its text may wrap into the rows below.
            inside
                .rows(row..usize::MAX)
                .wrapped(Span::styled(format!("! {error}"), BAD));
            Line::default()
        } else {
            let omitted = units::count(tree.omitted, "field");
            Line::styled(format!("  and {omitted} more"), DIM)
        };
        inside.item(row, line, index == inspector.field);
    }
}

impl Inspector {
    fn is_on_group(&self, tree: &FieldTree) -> bool {
        matches!(tree.fields.get(self.field), Some(field) if field.is_group)
    }

    fn fold(&mut self, detail: &Detail) {
        if self.is_on_group(detail.tree()) {
            self.toggle(self.field);
        }
    }

    fn field_line(&self, index: usize, tree: &FieldTree) -> Line<'static> {
        let field = &tree.fields[index];
        let (marker, name_style, value_style) = if !field.is_group {
            (" ", ACCENT, Style::new())
        } else if self.is_folded(index, tree) {
            ("▸", STRONG, Style::new())
        } else {
            ("▾", STRONG, DIM)
        };

        let indent = "  ".repeat(field.depth);
        Line::from(vec![
            Span::styled(format!("{indent}{marker} "), DIM),
            Span::styled(field.name, name_style),
            Span::styled(format!("  {}", field.value), value_style),
        ])
    }
}
