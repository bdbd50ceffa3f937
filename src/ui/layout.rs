//! Where each screen puts its panes, between the header and the footer. A pane that is left out is not shown.

use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};

use super::data::Data;
use super::pane::{Context, TargetContext};
use super::panes::charts::{Charts, threads};
use super::panes::functions::FunctionsState;
use super::panes::layers::{Layers, layer_table};
use super::panes::picker::{self, Picker};
use super::panes::{findings, target, versions};
use super::registry::Panes;
use super::screen::{Pane, Screen};
use super::widgets::canvas::{framed_height, inside};
use crate::store::Target;

/// From this width on, a hex dump of sixteen bytes a line fits beside the field tree.
const WIDE: u16 = 130;
/// The width of such a dump, with its border.
const DUMP_WIDTH: u16 = 76;
/// From this height on, the flame graph fits under the other panes.
const TALL: u16 = 32;
/// From this width on, the Console's table of packet versions has a column of its own.
const VERY_WIDE: u16 = 160;
const VERSIONS_WIDTH: u16 = 40;
/// Room for the two busiest kinds of packet, their headings and the border.
const LOWEST_VERSIONS: u16 = 5;

pub(super) fn place(panes: &Panes, cx: &Context) -> Vec<(Pane, Rect)> {
    let screen = cx.focus.screen();
    let areas = match (screen, panes.current(cx)) {
        (Screen::Console, Some((panes, own))) => console(&panes.picker, own.target, cx.body),
        (Screen::Charts, Some((panes, _))) => charts(&panes.charts, cx.focus, cx.body),
        (Screen::Layers, _) if cx.focus == Pane::Layer => return vec![(Pane::Layer, cx.body)],
        (Screen::Layers, Some((panes, own))) => layers(&panes.layers, &own, cx.body),
        (Screen::Functions, Some((panes, _))) => functions(&panes.functions, cx.focus, cx.body),
        (Screen::Traffic, _) => traffic(cx.body),
        (Screen::Log, _) => log(&cx.data, cx.body),
        _ => vec![cx.body],
    };
    // Each function above gives its areas in the order of the screen's panes.
    let placed = screen.panes().iter().copied().zip(areas);
    placed.filter(|(_, area)| !area.is_empty()).collect()
}

/// The echo gets the height that the others do not need. On a wide screen the upper three stand side by side.
///
/// ```text
/// ╭ Target ────╮╭ Counters ────────╮
/// ╰────────────╯│                  │
/// ╭ Versions ──╮│                  │
/// ╰────────────╯╰──────────────────╯
/// ╭ Hex echo ──────────────────────╮
/// ╰────────────────────────────────╯
/// ```
fn console(picker: &Picker, target: &Target, body: Rect) -> Vec<Rect> {
    // The left column takes about two fifths, which at 80 columns fits the version table, and never more than 50.
    let left_width = (body.width * 2 / 5 + 2).min(50);
    let target_height = framed_height(target::lines(target, usize::from(left_width) - 2).len());
    let versions_height = framed_height(versions::line_count(target));

    // The version table is the first to scroll, and the echo keeps about a third whatever the others need.
    let is_wide = body.width >= VERY_WIDE;
    let (least, whole) = if is_wide {
        (target_height, versions_height)
    } else {
        (
            target_height + LOWEST_VERSIONS,
            target_height + versions_height,
        )
    };
    let picker_height = framed_height(picker::line_count(picker));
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
    vec![picker, echo, target, versions]
}

fn charts(charts: &Charts, focus: Pane, body: Rect) -> Vec<Rect> {
    let table_height = match charts.totals.len() {
        0 => 0,
        names => framed_height(1 + names).min(body.height / 3),
    };
    // The charts keep about half of the screen, unless the user is looking through the threads.
    let most = match focus {
        Pane::Threads => body.height / 2,
        _ => (body.height / 2 - table_height).min(body.height / 3),
    };
    let threads_height = match charts.threads.len() {
        0 => 0,
        lanes => {
            let height = |lanes| framed_height(threads::HEADING_LINES + lanes);
            height(lanes).min(most.max(height(1)))
        }
    };
    let heights = [Fill(1), Length(threads_height), Length(table_height)];
    let [charts, threads, table] = Layout::vertical(heights).areas(body);
    vec![charts, table, threads]
}

fn functions(functions: &FunctionsState, focus: Pane, body: Rect) -> Vec<Rect> {
    let Some(digest) = functions.digest().filter(|digest| digest.cost() > 0) else {
        return vec![body];
    };
    let flame_height = match focus {
        Pane::Functions if functions.lists_groups() => return vec![body],
        Pane::Flame if body.height < TALL => body.height,
        _ if body.height < TALL => 0,
        // Two more lines have the legend, and say what the selected box is.
        _ => framed_height(digest.flame_height + 2).min(body.height / 2),
    };

    let [above, flame] = Layout::vertical([Fill(1), Length(flame_height)]).areas(body);
    let [table, calls] = if body.width >= WIDE {
        Layout::horizontal([Fill(5), Fill(3)]).areas(above)
    } else {
        Layout::vertical([Fill(2), Fill(1)]).areas(above)
    };
    vec![table, calls, flame]
}

fn layers(layers: &Layers, cx: &TargetContext<'_>, body: Rect) -> Vec<Rect> {
    let Some(lines) = layer_table::line_count(layers, cx, inside(body).width) else {
        return vec![body];
    };

    let table_height = framed_height(lines).min(body.height - body.height / 3);
    let [table, below] = Layout::vertical([Length(table_height), Fill(1)]).areas(body);
    let [latency, waterfall] = Layout::horizontal([Percentage(40), Fill(1)]).areas(below);
    vec![table, waterfall, latency]
}

fn traffic(body: Rect) -> Vec<Rect> {
    let [list, below] = Layout::vertical([Percentage(40), Fill(1)]).areas(body);
    let [fields, bytes] = if body.width >= WIDE {
        Layout::horizontal([Fill(1), Length(DUMP_WIDTH)]).areas(below)
    } else {
        Layout::vertical([Fill(3), Fill(2)]).areas(below)
    };
    vec![list, fields, bytes]
}

fn log(data: &Data, body: Rect) -> Vec<Rect> {
    let findings_height = framed_height(findings::line_count(data)).min(body.height / 2);
    let [findings, log] = Layout::vertical([Length(findings_height), Fill(1)]).areas(body);
    vec![log, findings]
}
