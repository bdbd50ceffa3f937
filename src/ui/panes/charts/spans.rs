//! The table of spans: each name's count, total, mean and worst, and its CPU time.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::state::Charts;
use crate::query::functions::Scope;
use crate::query::tables::{activity, cpu};
use crate::ui::action::Action;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{BAD, PENDING};
use crate::ui::widgets::canvas::{Canvas, note, widest};
use crate::ui::widgets::grid::draw_table;

/// Asks for the functions that ran in spans of this name.
pub(super) fn show_functions(name: &Arc<str>) -> Reply {
    let scope = Scope {
        span: Some(Arc::clone(name)),
        ..Scope::default()
    };
    Request::ShowFunctions(scope).reply()
}

pub(crate) fn handle(charts: &mut Charts, cx: &TargetContext<'_>, input: Input) -> Reply {
    let total = charts.current_total().ok_or("there are no spans");
    match input {
        Input::Move(way) => charts.table.step(way, charts.totals.len()),
        Input::Click { y, .. } => charts.table.click(y, 1),
        Input::Key(Action::Functions) => return show_functions(&total?.name),
        Input::Key(Action::Slowest) => {
            charts.point_at(total?.worst(), cx.data);
            return Request::Focus(Pane::Charts).reply();
        }
        _ => return Request::PassOn.reply(),
    }
    Ok(vec![])
}

pub(crate) fn prepare(charts: &mut Charts, _: &TargetContext<'_>, area: Rect) {
    let height = area.height.saturating_sub(1).into();
    charts.table.scroll_to_cursor(charts.totals.len(), height);
}

pub(crate) fn draw(charts: &Charts, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let range = cx.range.label(cx.data).unwrap_or_default();
    let range = note(charts.is_of_range, range, PENDING);
    let totals = &charts.totals;
    let caveat = cpu::caveat("spans", totals.iter().map(|total| (total.cpu, total.count)));
    let caveat = note(caveat.is_some(), "some spans' CPU times are unknown", BAD);
    let mut inside = canvas.framed(Pane::Spans.title(), [range, caveat]);

    let lanes = widest(totals.iter().map(|total| &total.lane));
    let mut schema = activity::spans(None);
    schema.titled("lane").width = lanes.min(inside.width() / 4).max(4);
    if totals.iter().all(|total| total.cpu.is_none()) {
        for title in [cpu::CPU, cpu::PREEMPTED] {
            schema.titled(title).is_on_screen = false;
        }
    }
    let names = widest(totals.iter().map(|total| &total.name));
    let rows = totals[charts.table.shown()].iter();
    let rows = rows.map(|row| (row, row.total_ns as f64 / totals[0].total_ns.max(1) as f64));
    draw_table(&mut inside, schema, names, rows, &charts.table);
}
