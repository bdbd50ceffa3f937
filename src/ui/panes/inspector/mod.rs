//! One packet's field tree and hex dump, linked both ways by one cursor.

pub(crate) mod bytes;
pub(crate) mod fields;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::hex::Grid;
use crate::model::PacketNo;
use crate::ui::App;
use crate::ui::cursor::Cursor;
use crate::ui::data::Detail;
use crate::wire::{FieldRole, FieldTree};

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

impl App {
    /// The packet under the list's cursor.
    fn selected_packet(&self) -> Option<Rc<Detail>> {
        self.data
            .packet(self.capture.packets.current(&self.data.rows())?)
    }

    /// The inspector, on the selected packet.
    fn inspector(&mut self) -> Option<(&mut Inspector, Rc<Detail>)> {
        let detail = self.selected_packet()?;
        self.capture.inspector.follow(&detail);
        Some((&mut self.capture.inspector, detail))
    }

    /// The same, for a key or a click. That stops following, or the next packet would replace this one.
    pub(crate) fn inspected(&mut self) -> Option<(&mut Inspector, Rc<Detail>)> {
        self.capture.packets.at = self.capture.packets.current(&self.data.rows());
        self.inspector()
    }
}

impl Inspector {
    /// Starts afresh if `detail` is another packet than the last; on a malformed one, at its fault.
    fn follow(&mut self, detail: &Detail) {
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
        let starts_folded =
            !has_groups && (tree.fields.len() > FEW_FIELDS || field.role != FieldRole::Plain);
        field.is_group && starts_folded != self.toggled.contains(&index)
    }

    fn visible(&self, tree: &FieldTree) -> Vec<usize> {
        let mut hidden_below = usize::MAX;
        let mut visible = Vec::new();
        for (index, field) in tree.fields.iter().enumerate() {
            if field.depth <= hidden_below {
                visible.push(index);
                hidden_below = if self.is_folded(index, tree) {
                    field.depth
                } else {
                    usize::MAX
                };
            }
        }

        if tree.error.is_some() || tree.omitted > 0 {
            visible.push(tree.fields.len());
        }
        visible
    }

    /// The bytes of the selected field.
    fn selected_bytes(&self, detail: &Detail) -> Range<usize> {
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
            .selected_bytes(detail)
            .start
            .min(detail.bytes.len().saturating_sub(1));
    }

    fn toggle(&mut self, index: usize) {
        if !self.toggled.remove(&index) {
            self.toggled.insert(index);
        }
    }

    /// Puts the cursor on a byte, and selects and uncovers its field.
    pub(crate) fn go_to_byte(&mut self, byte: usize, detail: &Detail) {
        let tree = detail.tree();
        self.byte = byte.min(detail.bytes.len().saturating_sub(1));
        let is_faulty = tree.error.is_some_and(|error| self.byte >= error.offset);
        if let Some(field) = tree.field_at(self.byte) {
            self.field = field;
        } else if is_faulty {
            self.field = tree.fields.len();
        }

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
