//! The flame graph. Callers are above their callees, and each box is as wide as its share of the cost.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::flame_graph::{Flame, Placed, ROOT};
use super::listing::FunctionListing;
use super::state::FunctionsState;
use super::{function_table, lead};
use crate::model::units;
use crate::query::Way;
use crate::query::functions::{Digest, FlameLabel, Origin};
use crate::ui::action::Action;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{self, ACCENT, DIM, PENDING, STRONG};
use crate::ui::widgets::canvas::{Canvas, note};

/// The left edge and the style of a box that stands for several narrow ones.
const MERGED: (char, Style) = ('…', DIM.reversed());
/// The same for the root and for threads.
const THREAD: (char, Style) = ('▏', STRONG);

/// The left edge and the colour of a function's box. The edge tells the kinds apart where there is no colour.
fn look(origin: Origin) -> (char, Style) {
    match origin {
        Origin::Application => ('●', theme::APPLICATION_CODE.reversed()),
        Origin::Library => ('▏', theme::LIBRARY_CODE.reversed()),
        Origin::Kernel => ('#', theme::KERNEL_CODE.reversed()),
    }
}

fn legend() -> Line<'static> {
    let kinds = Origin::ALL.map(|origin| (look(origin), origin.name()));
    let mut line = Line::default();
    for ((edge, style), name) in kinds.into_iter().chain([(MERGED, "too narrow")]) {
        line.push_span(Span::styled(format!("{edge}{name} "), style));
        line.push_span(" ");
    }
    line
}

fn name_of(digest: &Digest, node: usize) -> String {
    match &digest.flame[node].label {
        FlameLabel::All => "all".into(),
        FlameLabel::Threads(process, name) if digest.processes.len() > 1 => {
            format!("{name} (thread of {})", digest.process_name(*process))
        }
        FlameLabel::Threads(_, name) => format!("{name} (thread)"),
        FlameLabel::Function(id) => digest.function(*id).short_name.to_string(),
    }
}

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
        && let Some(id) = digest.flame[state.flame.selected].function()
    {
        state.choose(id);
    }
    Ok(vec![])
}

pub(crate) fn prepare(state: &mut FunctionsState, cx: &TargetContext<'_>, area: Rect) {
    let below = 2 + extra_lines(state, cx, area).len();
    let height = usize::from(area.height).saturating_sub(below);
    if let Some(listing) = &state.listing {
        state.flame.fit(&listing.digest, area.width.into(), height);
    }
}

/// The choices and the caveats, unless the table is on screen and shows them.
fn extra_lines(state: &FunctionsState, cx: &TargetContext<'_>, area: Rect) -> Vec<Line<'static>> {
    if cx.console.areas.len() > 1 {
        return Vec::new();
    }
    let mut lines = vec![lead::choices(state, cx)];
    lines.extend(lead::caveats(
        state,
        cx,
        area.width.into(),
        usize::from(area.height) / 3,
    ));
    lines
}

pub(crate) fn draw(state: &FunctionsState, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let Some(listing) = state.listing.as_ref().filter(|all| all.digest.cost() > 0) else {
        return function_table::draw(state, cx, canvas);
    };
    let flame = &state.flame;
    let digest = &listing.digest;
    let share = |cost| units::percent(digest.share(cost));

    let is_searching = !listing.arrangement.filter.is_empty();
    let matches = format!("{} match", share(listing.found_cost));
    let zoomed = format!("zoomed to {}", name_of(digest, flame.zoom));
    let mut notes = lead::notes(state, &state.arrangement.filter, cx);
    notes.push(note(is_searching, matches, ACCENT));
    notes.push(note(flame.zoom != ROOT, zoomed, PENDING));
    let mut inside = canvas.framed(Pane::Flame.title(), notes);

    inside.scrollbar(&flame.depths);
    for (row, level) in flame.levels[flame.depths.shown()].iter().enumerate() {
        for group in level.chunk_by(|left, right| left.cells == right.cells) {
            draw_box(&mut inside, row, group, flame.selected, listing);
        }
    }

    let height = inside.height();
    let node = &digest.flame[flame.selected];
    let (total, own) = (digest.amount(node.total), digest.amount(node.own));
    let costs = format!("{total} ({}), self {own}: ", share(node.total));
    let whole_name = match digest.function_at(flame.selected) {
        Some(function) => function.name.to_string(),
        None => name_of(digest, flame.selected),
    };
    let mut below = vec![
        Span::raw(costs) + Span::styled(whole_name, STRONG),
        legend(),
    ];
    below.extend(extra_lines(state, cx, inside.area));
    inside
        .rows(height.saturating_sub(below.len())..height)
        .lines(below);
}

/// Draws one box, for one node or for a group of narrow ones.
fn draw_box(
    canvas: &mut Canvas<'_>,
    row: usize,
    group: &[Placed],
    selected: usize,
    listing: &FunctionListing,
) {
    let Placed {
        node,
        cells,
        is_merged,
        ..
    } = &group[0];
    let digest = &listing.digest;
    let (mut name, (edge, style), is_found) = if *is_merged {
        let is_found = group.iter().any(|one| listing.leads_to_match(one.node));
        (format!("{} (narrow)", group.len()), MERGED, is_found)
    } else {
        let origin = digest.function_at(*node).map(|function| function.origin);
        (
            name_of(digest, *node),
            origin.map_or(THREAD, look),
            listing.is_found(*node),
        )
    };
    // The part in brackets, which matters least, goes first if the name does not fit.
    if name.width() >= cells.len()
        && let Some(bracket) = name.find(" (")
    {
        name.truncate(bracket);
    }
    let style = match (listing.arrangement.filter.is_empty(), is_found) {
        (false, false) => DIM,
        (false, true) => style.not_dim(),
        (true, _) => style,
    };

    let is_selected = canvas.has_focus && group.iter().any(|one| one.node == selected);
    canvas.block(row, cells.clone(), &name, style, is_selected);
    if !is_selected {
        let first_cell = canvas.cells(row, cells.start..cells.start + 1);
        for position in first_cell.positions() {
            canvas.buffer[position].set_char(edge);
        }
    }
}
