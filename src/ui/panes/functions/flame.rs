//! The flame graph. Callers are above their callees, and each box is as wide as its share of the samples.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use super::flame_graph::{Flame, Placed, ROOT};
use super::state::FunctionsState;
use super::{function_table, lead};
use crate::model::units;
use crate::query::Way;
use crate::ui::action::Action;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{self, ACCENT, DIM, PENDING, STRONG};
use crate::ui::widgets::canvas::{Canvas, note};

/// The name of the top box, which holds every sample.
const ROOT_NAME: &str = "all";

pub(crate) fn handle(state: &mut FunctionsState, cx: &TargetContext<'_>, input: Input) -> Reply {
    state.refresh(cx);
    let flame = &mut state.flame;
    match (input, &state.listing) {
        // Going back undoes the zoom, then the search, and then leaves the pane.
        (Input::Key(Action::Back), _) => {
            if flame.zoom != ROOT {
                *flame = Flame::default();
            } else if !state.arrangement.filter.is_empty() {
                state.list_functions("");
            } else {
                return Ok(vec![Request::Focus(Pane::Functions), Request::PassOn]);
            }
            return Ok(vec![]);
        }
        (Input::Move(way), Some(listing)) => flame.step(way, &listing.digest),
        (Input::Click { x, y }, _) => flame.click(x, y),
        (Input::Key(Action::Open | Action::Zoom(Way::Forth)), _) => flame.zoom = flame.selected,
        (Input::Key(Action::Zoom(Way::Back)), Some(listing)) => {
            flame.selected = flame.zoom;
            flame.zoom = listing.digest.flame[flame.zoom].parent;
        }
        (Input::Key(Action::Match(way)), Some(listing)) => flame.find_again(way, &listing.found),
        (other, _) => return state.handle(cx, other),
    }

    // The other panes follow the selected box.
    if let Some(digest) = state.digest()
        && let Some(id) = digest.flame[state.flame.selected].function
    {
        state.choose(id);
    }
    Ok(vec![])
}

pub(crate) fn prepare(state: &mut FunctionsState, cx: &TargetContext<'_>, area: Rect) {
    let below = 1 + caveats(state, cx, area).len();
    let height = usize::from(area.height).saturating_sub(below);
    if let Some(listing) = &state.listing {
        state.flame.fit(&listing.digest, area.width.into(), height);
    }
}

/// The caveats, unless the table is on screen and shows them.
fn caveats(state: &FunctionsState, cx: &TargetContext<'_>, area: Rect) -> Vec<Line<'static>> {
    if cx.console.areas.len() > 1 {
        return Vec::new();
    }
    lead::caveats(state, cx, area.width.into(), usize::from(area.height) / 3)
}

pub(crate) fn draw(state: &FunctionsState, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let Some(listing) = &state.listing else {
        return function_table::draw(state, cx, canvas);
    };
    let flame = &state.flame;
    let digest = &listing.digest;
    let share = |samples| units::percent(digest.share(samples));
    let name = |node| {
        digest
            .function_at(node)
            .map_or(ROOT_NAME, |f| &f.short_name)
    };

    let is_searching = !listing.arrangement.filter.is_empty();
    let matches = format!("{} match", share(listing.found_samples));
    let zoomed = format!("zoomed to {}", name(flame.zoom));
    let mut notes = lead::notes(state, &state.arrangement.filter, cx);
    notes.push(note(is_searching, matches, ACCENT));
    notes.push(note(flame.zoom != ROOT, zoomed, PENDING));
    let mut inside = canvas.framed(Pane::Flame.title(), notes);

    inside.scrollbar(&flame.depths);
    for (row, level) in flame.levels[flame.depths.shown()].iter().enumerate() {
        for Placed { node, cells, .. } in level {
            let is_selected = *node == flame.selected && inside.has_focus;
            let style = if is_searching && !listing.is_found(*node) {
                DIM
            } else {
                theme::block(name(*node))
            };
            inside.block(row, cells.clone(), name(*node), style, is_selected);
        }
    }

    let height = inside.height();
    let node = &digest.flame[flame.selected];
    let samples = units::count(node.total, "sample");
    let counts = format!("{samples} ({}), self {}: ", share(node.total), node.own);
    let function = digest.function_at(flame.selected);
    let whole_name = function.map_or(ROOT_NAME, |function| &function.name);
    let mut below = vec![Span::raw(counts) + Span::styled(whole_name, STRONG)];
    below.extend(caveats(state, cx, inside.area));
    inside
        .rows(height.saturating_sub(below.len())..height)
        .lines(below);
}
