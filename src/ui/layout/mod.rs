//! Where each screen puts its panes, between the header and the footer.

mod console;

use ratatui::layout::Constraint::{Fill, Length, Percentage};
use ratatui::layout::{Layout, Rect};

pub(super) use console::console;

use super::App;
use super::draw::inside;
use super::panes::{findings, layers};
use super::table::{Pane, Screen};

/// From here on, sixteen bytes a line fit beside the field tree.
const WIDE: u16 = 130;

/// From here on, the flame graph fits under the other panes.
const TALL: u16 = 32;

pub(super) fn charts(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let names = app.view().map_or(0, |(view, _)| view.charts.spans.len());
    if names == 0 {
        app.go_to(Screen::Charts, Pane::Charts);
        return vec![(Pane::Charts, body)];
    }

    let table_height = (names.min(999) as u16 + 3).min(body.height / 3);
    let [charts, table] = Layout::vertical([Fill(1), Length(table_height)]).areas(body);
    vec![(Pane::Charts, charts), (Pane::Spans, table)]
}

pub(super) fn functions(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    let functions = app.view().map(|(view, _)| &view.functions);
    let Some(functions) = functions.filter(|functions| functions.has_samples()) else {
        app.go_to(Screen::Functions, Pane::Functions);
        return vec![(Pane::Functions, body)];
    };
    if functions.lists_groups() && app.pane() == Pane::Functions {
        return vec![(Pane::Functions, body)];
    }
    if body.height < TALL && app.pane() == Pane::Flame {
        return vec![(Pane::Flame, body)];
    }

    // With its border, and the line about the selected box.
    let flame_height = if body.height < TALL {
        0
    } else {
        (functions.flame_height().min(999) as u16 + 4).min(body.height / 2)
    };
    let [above, flame] = Layout::vertical([Fill(1), Length(flame_height)]).areas(body);
    let [table, calls] = if body.width >= WIDE {
        Layout::horizontal([Fill(5), Fill(3)]).areas(above)
    } else {
        Layout::vertical([Fill(2), Fill(1)]).areas(above)
    };

    let mut panes = vec![
        (Pane::Functions, table),
        (Pane::Calls, calls),
        (Pane::Flame, flame),
    ];
    panes.retain(|(_, area)| !area.is_empty());
    panes
}

pub(super) fn layers(app: &mut App, body: Rect) -> Vec<(Pane, Rect)> {
    if app.pane() == Pane::Layer {
        return vec![(Pane::Layer, body)];
    }
    let Some(lines) = layers::table::line_count(app, inside(body)) else {
        return vec![(Pane::Layers, body)];
    };

    let table_height = (lines.min(999) as u16 + 2).min(body.height - body.height / 3);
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
