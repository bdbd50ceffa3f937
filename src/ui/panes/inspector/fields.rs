//! The selected packet's field tree.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Inspector, ancestors};
use crate::model::units;
use crate::ui::app::ActionResult;
use crate::ui::data::Detail;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::{Canvas, packets};
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme};
use crate::wire::FieldTree;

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
    let tree = detail.tree();
    let field = inspector.field;

    // Left closes an open group, and Right opens a closed one.
    if inspector.is_on_group(tree) {
        let toggling = if inspector.is_folded(field, tree) {
            Move::Right
        } else {
            Move::Left
        };
        if way == toggling {
            return inspector.toggle(field);
        }
    }
    if way == Move::Left {
        if let Some(parent) = ancestors(tree, field).next() {
            inspector.select(parent, &detail);
        }
        return;
    }

    let visible = inspector.visible(tree);
    let way = if way == Move::Right { Move::Down } else { way };
    inspector.rows.index = visible.partition_point(|index| *index < field);
    inspector.rows.step(way, visible.len());
    if let Some(field) = visible.get(inspector.rows.index) {
        inspector.select(*field, &detail);
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    let Some((inspector, detail)) = app.inspected() else {
        return;
    };

    let visible = inspector.visible(detail.tree());
    inspector.rows.click(y, visible.len());
    match visible.get(inspector.rows.index) {
        Some(field) if *field == inspector.field => inspector.fold(&detail),
        Some(field) => inspector.select(*field, &detail),
        None => {}
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    match action {
        PaneAction::Filter => app.ask_for_filter(),
        PaneAction::Fold => {
            if let Some((inspector, detail)) = app.inspected() {
                inspector.fold(&detail);
            }
        }
        _ => {}
    }
    Ok(())
}

fn prepare(app: &mut App, area: Rect) {
    let Some((inspector, detail)) = app.inspector() else {
        return;
    };

    let visible = inspector.visible(detail.tree());
    inspector.rows.index = visible.partition_point(|index| *index < inspector.field);
    inspector
        .rows
        .scroll_to_cursor(visible.len(), area.height.into());
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let theme = canvas.theme;
    let title = Pane::Fields.title();
    let Some(detail) = app.selected_packet() else {
        return canvas
            .framed(title, [])
            .explain("The selected packet's fields show here.");
    };

    let kind = detail.kind();
    let name = format!("#{} {} {}", detail.number, kind.name, kind.code());
    let mut inside = canvas.framed(title, [Span::raw(name.trim_end())]);

    let inspector = &app.capture.inspector;
    let tree = detail.tree();
    let visible = inspector.visible(tree);
    let shown = inspector.rows.shown();
    inside.scrollbar(&shown, visible.len());
    for (row, &index) in visible[shown].iter().enumerate() {
        let line = if index < tree.fields.len() {
            inspector.field_line(index, tree, theme)
        } else if let Some(error) = tree.error {
            // It is the last line, so it may take the room below.
            inside
                .rows(row..usize::MAX)
                .wrapped(Span::styled(format!("! {error}"), theme.bad()));
            Line::default()
        } else {
            let omitted = units::count(tree.omitted, "field");
            Line::styled(format!("  and {omitted} more"), theme.dim())
        };
        inside.item(row, line, index == inspector.field);
    }
}

impl Inspector {
    fn is_on_group(&self, tree: &FieldTree) -> bool {
        tree.fields
            .get(self.field)
            .is_some_and(|field| field.is_group)
    }

    fn fold(&mut self, detail: &Detail) {
        if self.is_on_group(detail.tree()) {
            self.toggle(self.field);
        }
    }

    fn field_line(&self, index: usize, tree: &FieldTree, theme: Theme) -> Line<'static> {
        let field = &tree.fields[index];
        let (marker, name_style, value_style) = if !field.is_group {
            (" ", theme.accent(), Style::new())
        } else if self.is_folded(index, tree) {
            ("▸", theme.strong(), Style::new())
        } else {
            ("▾", theme.strong(), theme.dim())
        };

        let indent = "  ".repeat(field.depth);
        Line::from(vec![
            Span::styled(format!("{indent}{marker} "), theme.dim()),
            Span::styled(field.name, name_style),
            Span::styled(format!("  {}", field.value), value_style),
        ])
    }
}
