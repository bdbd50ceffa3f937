//! Where the Console puts its panes. The echo gets what the others do not need.
//!
//! ```text
//! ╭ Target ────╮╭ Counters ────────╮
//! ╰────────────╯│                  │
//! ╭ Versions ──╮│                  │
//! ╰────────────╯╰──────────────────╯
//! ╭ Hex echo ──────────────────────╮
//! ╰────────────────────────────────╯
//! ```
//!
//! On a wide screen the upper three stand side by side.

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use crate::ui::App;
use crate::ui::panes::target;
use crate::ui::table::Pane;

/// From here on, the version table has a column of its own.
const WIDE: u16 = 160;
const VERSIONS_WIDTH: u16 = 40;
/// The busiest two kinds, in their border.
const LOWEST_VERSIONS: u16 = 4;

pub(in crate::ui) fn console(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let left_width = (body.width * 2 / 5 + 2).min(50);
    let [target_height, versions_height, picker_height] = match app.view_mut() {
        Some((view, shown, _)) => [
            target::height(shown, left_width),
            shown.kinds.len().min(999) as u16 + 2,
            view.picker.height(),
        ],
        None => [0; 3],
    };

    // The version table is the first to scroll, and the echo keeps a third whatever the others need.
    let is_wide = body.width >= WIDE;
    let (least, whole) = if is_wide {
        (target_height, versions_height)
    } else {
        (
            target_height + LOWEST_VERSIONS,
            target_height + versions_height,
        )
    };
    let wanted = picker_height.max(least).max(whole.min(body.height * 2 / 5));
    let most = body.height - (body.height * 2 / 5 - 1).max(5);
    let [top, echo] = Layout::vertical([Length(wanted.min(most)), Fill(1)]).areas(body);

    let [target, versions, picker] = if is_wide {
        Layout::horizontal([Length(left_width), Length(VERSIONS_WIDTH), Fill(1)]).areas(top)
    } else {
        let [left, picker] = Layout::horizontal([Length(left_width), Fill(1)]).areas(top);
        let height = target_height.min(top.height.saturating_sub(LOWEST_VERSIONS));
        let [target, versions] = Layout::vertical([Length(height), Fill(1)]).areas(left);
        [target, versions, picker]
    };

    vec![
        (Pane::Target, target),
        (Pane::Versions, versions),
        (Pane::Picker, picker),
        (Pane::Echo, echo),
    ]
}
