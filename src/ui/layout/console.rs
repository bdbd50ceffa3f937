//! Where the Console puts its panes.
//!
//! ```text
//! ╭ Target ────╮╭ Counters ────────╮
//! ╰────────────╯│                  │
//! ╭ Versions ──╮│                  │
//! ╰────────────╯╰──────────────────╯
//! ╭ Hex echo ──────────────────────╮
//! ╰────────────────────────────────╯
//! ```

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use crate::ui::App;
use crate::ui::panes::target;
use crate::ui::table::Pane;

pub(in crate::ui) fn console(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let echo_height = (body.height * 2 / 5 - 1).max(5);
    let [top, echo] = Layout::vertical([Fill(1), Length(echo_height)]).areas(body);

    let left_width = (body.width * 2 / 5 + 2).min(50);
    let [left, picker] = Layout::horizontal([Length(left_width), Fill(1)]).areas(top);

    let wanted = app
        .data
        .target()
        .map_or(0, |shown| target::height(shown, left.width));
    let target_height = wanted.min(top.height * 3 / 5);
    let [target, versions] = Layout::vertical([Length(target_height), Fill(1)]).areas(left);

    vec![
        (Pane::Target, target),
        (Pane::Versions, versions),
        (Pane::Picker, picker),
        (Pane::Echo, echo),
    ]
}
