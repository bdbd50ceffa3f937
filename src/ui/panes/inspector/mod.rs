//! One packet's field tree and hex dump, linked both ways by one cursor.

mod draw;

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::hex::Grid;
use crate::model::PacketNo;
use crate::ui::cursor::Cursor;
use crate::ui::data::Detail;
use crate::ui::keymap::Move;
use crate::wire::FieldTree;

/// A packet with more fields than this starts with its groups folded.
const FEW_FIELDS: usize = 48;

#[derive(Debug, Default)]
pub(crate) struct Inspector {
    packet: Option<PacketNo>,
    /// An index into the tree's fields; one past them is the line that says what is wrong.
    field: usize,
    byte: usize,
    /// The groups that the user has folded or unfolded.
    toggled: FxHashSet<usize>,
    rows: Cursor,
    lines: Cursor,
    grid: Grid,
}

impl Inspector {
    /// Starts afresh if `detail` is another packet than the last; on a malformed one, at its fault.
    pub(crate) fn follow(&mut self, detail: &Detail) {
        if self.packet != Some(detail.number) {
            *self = Self {
                packet: Some(detail.number),
                grid: self.grid,
                ..Self::default()
            };
            if detail.tree().error.is_some() {
                self.select(detail.tree().fields.len(), detail);
            }
        }
    }

    fn is_folded(&self, index: usize, tree: &FieldTree) -> bool {
        let field = &tree.fields[index];
        let has_groups = tree
            .fields
            .get(index + 1..)
            .into_iter()
            .flatten()
            .take_while(|next| next.depth > field.depth)
            .any(|next| next.is_group);
        // A group's own line has a digest of its fields, which is often all that is wanted.
        let starts_folded = !has_groups
            && (tree.fields.len() > FEW_FIELDS || field.name == "header" || field.name == "sample");
        field.is_group && starts_folded != self.toggled.contains(&index)
    }

    fn visible(&self, tree: &FieldTree) -> Vec<usize> {
        let mut hidden_below = usize::MAX;
        let mut visible: Vec<_> = (0..tree.fields.len()).collect();
        visible.retain(|index| {
            let depth = tree.fields[*index].depth;
            depth <= hidden_below && {
                hidden_below = if self.is_folded(*index, tree) {
                    depth
                } else {
                    usize::MAX
                };
                true
            }
        });
        visible.extend((tree.error.is_some() || tree.omitted > 0).then_some(tree.fields.len()));
        visible
    }

    /// The bytes of the selected field.
    fn lit(&self, detail: &Detail) -> Range<usize> {
        let tree = detail.tree();
        let fault = || {
            tree.error.map_or(0..0, |error| {
                error.offset..detail.bytes.len().min(error.offset + 4)
            })
        };
        tree.fields
            .get(self.field)
            .map_or_else(fault, |field| field.range.clone())
    }

    fn select(&mut self, field: usize, detail: &Detail) {
        self.field = field;
        self.byte = self
            .lit(detail)
            .start
            .min(detail.bytes.len().saturating_sub(1));
    }

    fn toggle(&mut self, index: usize) {
        if !self.toggled.remove(&index) {
            self.toggled.insert(index);
        }
    }

    pub(crate) fn fold(&mut self, detail: &Detail) {
        if detail
            .tree()
            .fields
            .get(self.field)
            .is_some_and(|field| field.is_group)
        {
            self.toggle(self.field);
        }
    }

    pub(crate) fn step_field(&mut self, way: Move, detail: &Detail) {
        let (tree, visible) = (detail.tree(), self.visible(detail.tree()));
        let is_folded = tree
            .fields
            .get(self.field)
            .filter(|field| field.is_group)
            .map(|_| self.is_folded(self.field, tree));
        match (way, is_folded) {
            (Move::Left, Some(false)) | (Move::Right, Some(true)) => self.toggle(self.field),
            (Move::Left, _) => ancestors(tree, self.field)
                .take(1)
                .for_each(|parent| self.select(parent, detail)),
            _ => {
                self.rows.index = visible.partition_point(|index| *index < self.field);
                self.rows.step(
                    if way == Move::Right { Move::Down } else { way },
                    visible.len(),
                );
                visible
                    .get(self.rows.index)
                    .into_iter()
                    .for_each(|field| self.select(*field, detail));
            }
        }
    }

    pub(crate) fn click_field(&mut self, row: usize, detail: &Detail) {
        let visible = self.visible(detail.tree());
        self.rows.click(row, visible.len());
        match visible.get(self.rows.index) {
            Some(field) if *field == self.field => self.fold(detail),
            Some(field) => self.select(*field, detail),
            None => {}
        }
    }

    pub(crate) fn step_byte(&mut self, way: Move, detail: &Detail) {
        let per_line = self.grid.per_line;
        self.lines.index = self.byte / per_line;
        self.lines.step(way, detail.bytes.len().div_ceil(per_line));
        let byte = match way {
            Move::Left => self.byte.saturating_sub(1),
            Move::Right => self.byte + 1,
            Move::Home => 0,
            Move::End => usize::MAX,
            _ => self.lines.index * per_line + self.byte % per_line,
        };
        self.go_to_byte(byte, detail);
    }

    pub(crate) fn click_byte(&mut self, x: usize, y: usize, detail: &Detail) {
        self.lines
            .click(y, detail.bytes.len().div_ceil(self.grid.per_line));
        self.go_to_byte(
            self.lines.index * self.grid.per_line + self.grid.column_at(x),
            detail,
        );
    }

    /// Puts the cursor on a byte, and selects and uncovers its field.
    pub(crate) fn go_to_byte(&mut self, byte: usize, detail: &Detail) {
        let tree = detail.tree();
        self.byte = byte.min(detail.bytes.len().saturating_sub(1));
        let is_faulty = tree.error.is_some_and(|error| self.byte >= error.offset);
        self.field = tree
            .field_at(self.byte)
            .or(is_faulty.then_some(tree.fields.len()))
            .unwrap_or(self.field);
        for parent in ancestors(tree, self.field) {
            if self.is_folded(parent, tree) {
                self.toggle(parent);
            }
        }
    }
}

/// The groups that hold a field, innermost first.
fn ancestors(tree: &FieldTree, index: usize) -> impl Iterator<Item = usize> {
    let parent = |index: &usize| {
        let depth = tree.fields.get(*index)?.depth.checked_sub(1)?;
        tree.fields[..*index]
            .iter()
            .rposition(|field| field.depth == depth)
    };
    std::iter::successors(parent(&index), parent)
}
