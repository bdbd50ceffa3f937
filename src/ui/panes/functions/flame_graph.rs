//! Where the flame graph's boxes go, and which one is selected.

use std::cmp::Reverse;
use std::ops::Range;

use crate::query::Way;
use crate::query::functions::Digest;
use crate::ui::action::Move;
use crate::ui::cursor::Cursor;

pub(super) const ROOT: usize = 0;
/// A box needs a cell for its edge and three for a name.
const NARROWEST: usize = 4;

/// Nodes are indexes into the flame graph of the digest that is on screen.
#[derive(Debug, Default)]
pub(super) struct Flame {
    /// The node that fills the width.
    pub(super) zoom: usize,
    pub(super) selected: usize,
    pub(super) depths: Cursor,
    /// For each depth, the nodes that are drawn, from the left.
    pub(super) levels: Vec<Vec<Placed>>,
}

#[derive(Clone, Debug)]
pub(super) struct Placed {
    pub(super) node: usize,
    pub(super) cells: Range<usize>,
    /// The node is too narrow to read. It shares its cells with its narrow siblings, and its callees are not drawn.
    pub(super) is_merged: bool,
    /// How much cost lies to the left of this node, within the zoomed node.
    before: u64,
}

impl Flame {
    /// Keeps the zoom and the selection on the same call paths in a newer digest.
    pub(super) fn carry_over(&mut self, old: &Digest, new: &Digest) {
        self.zoom = new.counterpart(old, self.zoom);
        self.selected = new.counterpart(old, self.selected);
        self.levels.clear();
    }

    /// Places the boxes, changing the zoom as little as is needed to keep the selected box in sight.
    pub(super) fn fit(&mut self, digest: &Digest, width: usize, height: usize) {
        let parent = digest.flame[self.selected].parent;
        for zoom in [self.zoom, ROOT, parent, self.selected] {
            self.zoom = zoom;
            self.place(digest, width);
            if let Some((depth, _)) = self.position() {
                self.depths.index = depth;
                break;
            }
        }
        self.depths.scroll_to_cursor(self.levels.len(), height);
    }

    fn place(&mut self, digest: &Digest, width: usize) {
        let whole = digest.flame[self.zoom].total.max(1);
        let cell = |cost: u64| (cost as f64 * width as f64 / whole as f64).round() as usize;
        // A node covers the cells of its cost. The zoomed node and its callers fill the width.
        let placed = |node, before: u64, cost: u64, is_merged| Placed {
            node,
            cells: cell(before)..cell(before + cost),
            is_merged,
            before,
        };
        let path = digest.path_to(self.zoom).into_iter();
        self.levels = path
            .map(|node| vec![placed(node, 0, whole, false)])
            .collect();

        let total = |node: &usize| digest.flame[*node].total;
        loop {
            let mut level = Vec::new();
            let parents = self.levels.last().into_iter().flatten();
            for parent in parents.filter(|parent| !parent.is_merged) {
                let children = digest.flame[parent.node].children.iter();
                let (wide, mut narrow): (Vec<usize>, Vec<usize>) =
                    children.partition(|child| cell(total(child)) >= NARROWEST);
                let mut before = parent.before;
                for node in wide {
                    level.push(placed(node, before, total(&node), false));
                    before += total(&node);
                }

                let together = narrow.iter().map(total).sum();
                narrow.sort_by_key(|node| Reverse(total(node)));
                level.extend(
                    narrow
                        .into_iter()
                        .map(|node| placed(node, before, together, true)),
                );
            }
            level.retain(|placed| !placed.cells.is_empty());
            if level.is_empty() {
                return;
            }
            self.levels.push(level);
        }
    }

    /// The selected node's depth, and its index in that level. `None` if the node is not drawn.
    fn position(&self) -> Option<(usize, usize)> {
        self.levels.iter().enumerate().find_map(|(depth, level)| {
            let place = level.iter().position(|one| one.node == self.selected)?;
            Some((depth, place))
        })
    }

    /// A click selects a box, and a second click zooms to it.
    pub(super) fn click(&mut self, x: usize, y: usize) {
        let depth = self.depths.shown().nth(y);
        let mut level = depth
            .and_then(|depth| self.levels.get(depth))
            .into_iter()
            .flatten();
        if let Some(placed) = level.find(|placed| placed.cells.contains(&x)) {
            if self.selected == placed.node {
                self.zoom = placed.node;
            }
            self.selected = placed.node;
        }
    }

    /// Up goes to the caller, down to the widest callee, and left and right along the level.
    pub(super) fn step(&mut self, way: Move, digest: &Digest) {
        let widest_child = |node: &usize| {
            let children = digest.flame[*node].children.iter().copied();
            children.max_by_key(|child| digest.flame[*child].total)
        };
        let parent = |node: &usize| (*node != ROOT).then(|| digest.flame[*node].parent);
        let walk = |next: &dyn Fn(&usize) -> Option<usize>, steps: usize| {
            std::iter::successors(Some(self.selected), next)
                .take(steps.saturating_add(1))
                .last()
        };
        let beside = |offset: isize| {
            let (depth, place) = self.position()?;
            let placed = self.levels[depth].get(place.checked_add_signed(offset)?)?;
            Some(placed.node)
        };

        let page = self.depths.shown().len();
        let next = match way {
            Move::Up => walk(&parent, 1),
            Move::PageUp => walk(&parent, page),
            Move::Home => Some(ROOT),
            Move::Down => walk(&widest_child, 1),
            Move::PageDown => walk(&widest_child, page),
            Move::End => walk(&widest_child, usize::MAX),
            Move::Left => beside(-1),
            Move::Right => beside(1),
        };
        self.selected = next.unwrap_or(self.selected);
    }

    pub(super) fn find_again(&mut self, way: Way, found: &[usize]) {
        let next = match found.iter().position(|node| *node == self.selected) {
            Some(place) => way.cycle(place, found.len()),
            None => 0,
        };
        if let Some(node) = found.get(next) {
            self.selected = *node;
        }
    }
}
