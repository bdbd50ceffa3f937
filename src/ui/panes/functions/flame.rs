//! The flame graph, with callers above their callees, and each as wide as its samples.

use std::ops::Range;

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::listing::Listing;
use super::{RowsOf, copy, lead};
use crate::model::units;
use crate::query::Way;
use crate::query::functions::Digest;
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::note;
use crate::ui::table::{Handlers, Pane};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    copy,
    back,
    ..Handlers::drawing(draw)
};

const ROOT: usize = 0;
const ROOT_NAME: &str = "all";

/// Its nodes are places in the flame graph of the listing's digest.
#[derive(Debug, Default)]
pub(super) struct Flame {
    /// The node that fills the width.
    zoom: usize,
    selected: usize,
    depths: Cursor,
    /// By depth, the nodes that have at least a cell, from the left.
    levels: Vec<Vec<Placed>>,
}

#[derive(Clone, Debug)]
struct Placed {
    node: usize,
    cells: Range<usize>,
    /// The samples to its left, within the zoomed node.
    before: u64,
}

impl Flame {
    /// Stays on the same calls in a newer digest.
    pub(super) fn carry_over(&mut self, old: &Digest, new: &Digest) {
        self.zoom = new.counterpart(old, self.zoom);
        self.selected = new.counterpart(old, self.selected);
        self.levels.clear();
    }

    fn place(&mut self, digest: &Digest, width: usize) {
        let whole = digest.flame[self.zoom].total.max(1);
        let cell = |samples: u64| (samples as f64 * width as f64 / whole as f64).round() as usize;
        let full = |node| {
            vec![Placed {
                node,
                cells: 0..width,
                before: 0,
            }]
        };
        self.levels = digest.path_to(self.zoom).into_iter().map(full).collect();

        loop {
            let mut level = Vec::new();
            for parent in self.levels.last().into_iter().flatten() {
                let mut before = parent.before;
                for &node in &digest.flame[parent.node].children {
                    let after = before + digest.flame[node].total;
                    let cells = cell(before)..cell(after);
                    if !cells.is_empty() {
                        level.push(Placed {
                            node,
                            cells,
                            before,
                        });
                    }
                    before = after;
                }
            }
            if level.is_empty() {
                return;
            }
            self.levels.push(level);
        }
    }

    /// The selected node's depth, and its place in that level. Absent if it is out of sight.
    fn position(&self) -> Option<(usize, usize)> {
        self.levels.iter().enumerate().find_map(|(depth, level)| {
            Some((
                depth,
                level
                    .iter()
                    .position(|placed| placed.node == self.selected)?,
            ))
        })
    }

    fn step(&mut self, way: Move, digest: &Digest) {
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
            Some(
                self.levels[depth]
                    .get(place.checked_add_signed(offset)?)?
                    .node,
            )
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

    fn find_again(&mut self, way: Way, found: &[usize]) {
        let next = match found.iter().position(|node| *node == self.selected) {
            Some(place) => way.cycle(place, found.len()),
            None => 0,
        };
        if let Some(node) = found.get(next) {
            self.selected = *node;
        }
    }
}

/// Changes the graph, and makes its selected function that of the other panes too.
fn change(app: &mut App, how: impl FnOnce(&mut Flame, &Listing)) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let functions = &mut view.functions;
    functions.refresh(&view.range, data);
    let Some(listing) = &functions.listing else {
        return;
    };

    how(&mut functions.flame, listing);
    if let Some(id) = listing.digest.flame[functions.flame.selected].function {
        functions.choose(id);
    }
}

fn step(app: &mut App, way: Move) {
    change(app, |flame, listing| flame.step(way, &listing.digest));
}

/// A click selects a box, and another zooms to it.
fn click(app: &mut App, x: usize, y: usize) {
    change(app, |flame, _| {
        let level = flame
            .depths
            .shown()
            .nth(y)
            .and_then(|depth| flame.levels.get(depth));
        let Some(placed) = level
            .into_iter()
            .flatten()
            .find(|placed| placed.cells.contains(&x))
        else {
            return;
        };
        if flame.selected == placed.node {
            flame.zoom = placed.node;
        }
        flame.selected = placed.node;
    });
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    match action {
        PaneAction::Open | PaneAction::Zoom(Way::Forth) => {
            change(app, |flame, _| flame.zoom = flame.selected)
        }
        PaneAction::Zoom(Way::Back) => change(app, |flame, listing| {
            flame.selected = flame.zoom;
            flame.zoom = listing.digest.flame[flame.zoom].parent;
        }),
        PaneAction::Match(way) => {
            change(app, |flame, listing| flame.find_again(way, &listing.found))
        }
        _ => return super::act(app, action),
    }
    Ok(())
}

/// Undoes the zoom, then the search, and then leaves the pane.
fn back(app: &mut App) -> bool {
    let Some((view, ..)) = app.view_mut() else {
        return false;
    };
    let functions = &mut view.functions;
    if functions.flame.zoom != ROOT {
        functions.flame = Flame::default();
    } else if !functions.arrangement.filter.is_empty() {
        functions.list(RowsOf::Functions);
        functions.set_filter("");
    } else {
        app.go_to(app.screen, Pane::Functions);
        return false;
    }
    true
}

fn prepare(app: &mut App, area: Rect) {
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    let caveats = caveats(app, width, height).len();
    let Some((view, ..)) = app.view_mut() else {
        return;
    };
    let flame = &mut view.functions.flame;
    let Some(Listing { digest, .. }) = &view.functions.listing else {
        return;
    };

    // The zoom gives way, as little as it must, to keep the selected box in sight.
    let parent = digest.flame[flame.selected].parent;
    for zoom in [flame.zoom, ROOT, parent, flame.selected] {
        flame.zoom = zoom;
        flame.place(digest, width);
        if let Some((depth, _)) = flame.position() {
            flame.depths.index = depth;
            break;
        }
    }
    flame
        .depths
        .scroll_to_cursor(flame.levels.len(), height.saturating_sub(1 + caveats));
}

/// They are the table's to show, if it is on the screen.
fn caveats(app: &App, width: usize, height: usize) -> Vec<Line<'static>> {
    if app.areas.len() > 1 {
        Vec::new()
    } else {
        lead::caveats(app, width, height / 3)
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, listing)) = app
        .view()
        .and_then(|(view, _)| Some((view, view.functions.listing.as_ref()?)))
    else {
        return (super::table::HANDLERS.draw)(app, canvas);
    };
    let theme = canvas.theme;
    let flame = &view.functions.flame;
    let digest = &listing.digest;
    let share = |samples| units::percent(digest.share(samples));
    let name = |node| {
        digest
            .function_at(node)
            .map_or(ROOT_NAME, |function| &function.short_name)
    };

    let is_searching = !listing.arrangement.filter.is_empty();
    let mut notes = lead::notes(app, view);
    notes.extend([
        note(
            is_searching,
            format!("{} match", share(listing.found_samples)),
            theme.accent(),
        ),
        note(
            flame.zoom != ROOT,
            format!("zoomed to {}", name(flame.zoom)),
            theme.pending(),
        ),
    ]);
    let mut inside = canvas.framed(Pane::Flame.title(), notes);

    let shown = flame.depths.shown();
    inside.scrollbar(&shown, flame.levels.len());
    for (row, level) in flame.levels[shown].iter().enumerate() {
        for Placed { node, cells, .. } in level {
            let is_selected = *node == flame.selected && inside.has_focus;
            let style = if is_searching && !listing.is_found(*node) {
                theme.dim()
            } else {
                theme.block(name(*node))
            };
            inside.block(row, cells, name(*node), style, is_selected);
        }
    }

    let height = inside.height();
    let node = &digest.flame[flame.selected];
    let mut below = vec![Line::from(vec![
        Span::raw(format!(
            "{} ({}), self {}: ",
            units::count(node.total, "sample"),
            share(node.total),
            node.own
        )),
        Span::styled(
            digest
                .function_at(flame.selected)
                .map_or(ROOT_NAME, |function| &function.name),
            theme.strong(),
        ),
    ])];
    below.extend(caveats(app, inside.width(), height));
    inside
        .rows(height.saturating_sub(below.len())..height)
        .lines(below);
}
