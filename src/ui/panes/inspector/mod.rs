//! One packet's field tree and hex dump, linked both ways by one cursor.

pub(crate) mod bytes;
pub(crate) mod fields;

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashSet;

use super::packets;
use crate::model::PacketNo;
use crate::ui::action::Action;
use crate::ui::cursor::{Cursor, PacketCursor};
use crate::ui::data::{Data, Detail};
use crate::ui::pane::{Context, Input, Reply};
use crate::ui::widgets::hex::HexLayout;
use crate::wire::{FieldRole, FieldTree};

/// A packet with more fields than this starts with its groups folded.
const FEW_FIELDS: usize = 48;

#[derive(Debug, Default)]
pub(crate) struct Inspector {
    packet: Option<PacketNo>,
    /// The selected field's index in the tree. The index after the last field is the line that describes a fault.
    field: usize,
    byte: usize,
    /// The groups that the user has folded or unfolded.
    toggled: FxHashSet<usize>,
    rows: Cursor,
    lines: Cursor,
    grid: HexLayout,
}

/// The state of the Traffic screen.
#[derive(Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) list: PacketCursor,
    pub(crate) inspector: Inspector,
}

impl Traffic {
    /// The packet under the list's cursor.
    fn selected(&self, data: &Data) -> Option<Rc<Detail>> {
        data.packet(self.list.current(data)?)
    }

    /// The inspector, moved to the selected packet.
    fn inspect(&mut self, data: &Data) -> Option<(&mut Inspector, Rc<Detail>)> {
        let detail = self.selected(data)?;
        self.inspector.follow(&detail);
        Some((&mut self.inspector, detail))
    }

    /// Gives `apply` the inputs that act on the selected packet, and leaves the others to the list.
    fn handle(
        &mut self,
        cx: &Context,
        input: Input,
        apply: fn(&mut Inspector, &Detail, Input),
    ) -> Reply {
        if !matches!(
            input,
            Input::Move(_) | Input::Click { .. } | Input::Key(Action::Fold)
        ) {
            return packets::handle(&mut self.list, cx, input);
        }
        // Stop following the newest packet, or the next to arrive would replace the one being inspected.
        self.list.at = self.list.current(&cx.data);
        if let Some((inspector, detail)) = self.inspect(&cx.data) {
            apply(inspector, &detail, input);
        }
        Ok(vec![])
    }
}

impl Inspector {
    /// Resets the cursor if `detail` is not the packet last shown. On a malformed packet it starts at the fault.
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
        let later = tree.fields[index + 1..].iter();
        let mut members = later.take_while(|next| next.depth > field.depth);
        let has_groups = members.any(|next| next.is_group);
        // Innermost groups may start folded, because a group's own line summarises its fields.
        let starts_folded =
            !has_groups && (tree.fields.len() > FEW_FIELDS || field.role != FieldRole::Plain);
        field.is_group && starts_folded != self.toggled.contains(&index)
    }

    /// The indexes of the lines that are not inside a folded group.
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
        match (tree.fields.get(self.field), tree.error) {
            (Some(field), _) => field.range.clone(),
            // A fault has no length of its own, so mark one word.
            (None, Some(error)) => error.offset..detail.bytes.len().min(error.offset + 4),
            (None, None) => 0..0,
        }
    }

    fn select(&mut self, field: usize, detail: &Detail) {
        self.field = field;
        let start = self.selected_bytes(detail).start;
        self.byte = start.min(detail.bytes.len().saturating_sub(1));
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
