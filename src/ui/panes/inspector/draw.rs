//! Drawing the field tree and the hex dump.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{Inspector, ancestors};
use crate::model::units;
use crate::ui::data::Detail;
use crate::ui::panes::Canvas;
use crate::ui::panes::hex::Grid;

impl Inspector {
    pub(crate) fn draw_fields(&mut self, canvas: &mut Canvas<'_>, detail: Option<&Detail>) {
        let theme = canvas.theme;
        let Some(detail) = detail else {
            return canvas
                .framed("Fields", [])
                .explain("The selected packet's fields show here.");
        };
        self.follow(detail);
        let (tree, kind) = (detail.tree(), detail.kind());
        let mut inside = canvas.framed(
            "Fields",
            [Span::raw(
                format!("#{} {} {}", detail.number, kind.name, kind.code())
                    .trim_end()
                    .to_owned(),
            )],
        );
        let visible = self.visible(tree);
        self.rows.index = visible.partition_point(|index| *index < self.field);
        let shown = self.rows.window(visible.len(), inside.height());
        inside.scrollbar(&shown, visible.len());
        for (row, index) in visible[shown].iter().enumerate() {
            let line = match (tree.fields.get(*index), tree.error) {
                // It is the last line, so it may take the room below.
                (None, Some(error)) => {
                    inside
                        .rows(row..usize::MAX)
                        .wrapped(Span::styled(format!("! {error}"), theme.bad()));
                    Line::default()
                }
                (None, None) => Line::styled(
                    format!("  and {} more", units::count(tree.omitted, "field")),
                    theme.dim(),
                ),
                (Some(field), _) => {
                    let is_open = field.is_group && !self.is_folded(*index, tree);
                    let marker = if is_open {
                        "▾"
                    } else if field.is_group {
                        "▸"
                    } else {
                        " "
                    };
                    Line::from(vec![
                        Span::styled(
                            format!("{}{marker} ", "  ".repeat(field.depth)),
                            theme.dim(),
                        ),
                        Span::styled(
                            field.name,
                            if field.is_group {
                                theme.strong()
                            } else {
                                theme.accent()
                            },
                        ),
                        Span::styled(
                            format!("  {}", field.value),
                            if is_open { theme.dim() } else { Style::new() },
                        ),
                    ])
                }
            };
            inside.item(row, line, *index == self.field);
        }
    }

    pub(crate) fn draw_bytes(&mut self, canvas: &mut Canvas<'_>, detail: Option<&Detail>) {
        let theme = canvas.theme;
        let Some(detail) = detail else {
            return canvas
                .framed("Bytes", [])
                .explain("The selected packet's bytes show here.");
        };
        self.follow(detail);
        let (tree, lit) = (detail.tree(), self.lit(detail));
        let name = match tree
            .fields
            .get(self.field)
            .filter(|_| lit.contains(&self.byte))
        {
            Some(field) => {
                let group = ancestors(tree, self.field)
                    .next()
                    .map(|parent| format!("{} ▸ ", tree.fields[parent].name));
                format!("{}{}", group.unwrap_or_default(), field.name)
            }
            None if tree.error.is_some_and(|error| self.byte >= error.offset) => {
                "not readable".into()
            }
            None => "in no field".into(),
        };
        let place = Span::styled(
            format!("byte {} of {}", self.byte, detail.bytes.len()),
            theme.dim(),
        );
        let mut inside = canvas.framed("Bytes", [place, Span::styled(name, theme.accent())]);
        self.grid = Grid::within(inside.width(), detail.bytes.len(), 16);
        let lines = detail.bytes.len().div_ceil(self.grid.per_line);
        self.lines.index = self.byte / self.grid.per_line;
        let shown = self.lines.window(lines, inside.height());
        inside.scrollbar(&shown, lines);
        let has_focus = inside.has_focus;
        let mark = |offset| match offset {
            _ if has_focus && offset == self.byte => Style::reset().bold().underlined(),
            _ if lit.contains(&offset) => Style::new().not_dim().reversed(),
            _ => Style::new(),
        };
        self.grid
            .lines(detail, shown, theme, mark)
            .into_iter()
            .enumerate()
            .for_each(|(row, line)| inside.line(row, line));
    }
}
