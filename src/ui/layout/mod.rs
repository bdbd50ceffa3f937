//! Where each screen puts its panes.
//!
//! ```text
//!  header
//! ╭ Target ────╮╭ Counters ────────╮   Charts:  one pane
//! ╰────────────╯│                  │   Layers:  table, over latency and waterfall
//! ╭ Versions ──╮│                  │   Traffic: packets, over fields and bytes
//! ╰────────────╯╰──────────────────╯   Log:     findings, over the log
//! ╭ Hex echo ──────────────────────╮
//! ╰────────────────────────────────╯
//!  footer
//! ```

use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};

use super::App;
use super::panes::{findings, target};
use super::table::Pane;

/// From here on, sixteen bytes a line fit beside the field tree.
const WIDE: u16 = 130;

pub(super) fn console(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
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

pub(super) fn charts(_: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    vec![(Pane::Charts, body)]
}

pub(super) fn layers(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let width = body.width.saturating_sub(2).into();
    let rows = app.view_mut().and_then(|(view, _, data)| {
        view.layers.hold_network(data);
        view.layers.line_count(width, data)
    });
    let Some(rows) = rows else {
        return vec![(Pane::Layers, body)];
    };

    let table_height = (rows.min(999) as u16 + 3).min(body.height / 2);
    let [table, below] = Layout::vertical([Length(table_height), Fill(1)]).areas(body);
    let [latency, waterfall] = Layout::horizontal([Percentage(40), Fill(1)]).areas(below);

    vec![
        (Pane::Layers, table),
        (Pane::Waterfall, waterfall),
        (Pane::Latency, latency),
    ]
}

pub(super) fn traffic(_: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let [list, below] = Layout::vertical([Percentage(40), Fill(1)]).areas(body);
    let [fields, bytes] = if body.width >= WIDE {
        Layout::horizontal([Fill(1), Length(76)]).areas(below)
    } else {
        Layout::vertical([Fill(3), Fill(2)]).areas(below)
    };

    vec![
        (Pane::Packets, list),
        (Pane::Fields, fields),
        (Pane::Bytes, bytes),
    ]
}

pub(super) fn log(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let findings_height = findings::height(&app.data).min(body.height / 2);
    let [findings, log] = Layout::vertical([Length(findings_height), Fill(1)]).areas(body);

    vec![(Pane::Findings, findings), (Pane::Log, log)]
}
