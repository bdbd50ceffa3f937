//! A lane for each thread, on the charts' time axis: running, preempted or asleep.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::state::Charts;
use super::thread_lanes::{State, ThreadLane};
use crate::model::{ThreadId, units};
use crate::query::functions::{Scope, Tasks};
use crate::ui::action::{Action, Move};
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{self, ACCENT, DIM};
use crate::ui::widgets::canvas::{Canvas, fit, note};
use crate::ui::widgets::plot::GUTTER;

/// The line above the lanes, which describes the thread under the cursor.
pub(crate) const HEADING_LINES: usize = 1;

pub(crate) fn handle(charts: &mut Charts, cx: &TargetContext<'_>, input: Input) -> Reply {
    let threads = &mut charts.threads;
    match input {
        Input::Move(Move::Left | Move::Right) => return super::handle(charts, cx, input),
        Input::Move(way) => threads.cursor.step(way, threads.order.len()),
        Input::Click { y, .. } => threads.cursor.click(y, HEADING_LINES),
        Input::Key(Action::Functions) => {
            let scope = Scope {
                tasks: threads.current().map_or(Tasks::All, Tasks::Thread),
                ..Scope::default()
            };
            return Request::ShowFunctions(scope).reply();
        }
        _ => return super::handle(charts, cx, input),
    }
    Ok(vec![])
}

pub(crate) fn prepare(charts: &mut Charts, cx: &TargetContext<'_>, area: Rect) {
    let threads = &mut charts.threads;
    let height = usize::from(area.height).saturating_sub(HEADING_LINES);
    threads.cursor.scroll_to_cursor(threads.order.len(), height);

    let cells = usize::from(area.width).saturating_sub(threads.indent + GUTTER);
    threads.cells = cells;
    charts.viewport.is_live = cx.data.is_live;
    let window = cx
        .data
        .snapshot
        .window
        .map(|whole| charts.viewport.window(whole));
    let lanes = cx.data.with_target(|data| {
        let window = window?;
        let cell_ns = window.nanos() as u64 / cells.max(1) as u64;
        let lane = |&(thread, _): &(ThreadId, u64)| {
            let times = data.stacks.stretches().schedule.lane(thread, window, cells);
            ThreadLane {
                name: data.threads.name(thread).cloned(),
                preempted_ns: data.threads.preempted_ns(thread).unwrap_or(0),
                cells: Vec::from_iter(
                    times
                        .into_iter()
                        .map(|time| Some(State::of(time?, cell_ns))),
                ),
            }
        };
        Some(Vec::from_iter(
            threads.order[threads.cursor.shown()].iter().map(lane),
        ))
    });
    threads.shown = lanes.unwrap_or_default();
}

pub(crate) fn draw(charts: &Charts, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let threads = &charts.threads;
    let shown = threads.cursor.shown();
    let legend = State::ALL.map(|state| {
        let (glyph, word, _) = state.look();
        format!("{glyph} {word}")
    });
    let part = format!("{}-{} of {}", shown.start + 1, shown.end, threads.len());
    let notes = [
        Span::raw(legend.join("  ")),
        note(shown.len() < threads.len(), part, DIM),
    ];
    let mut inside = canvas.framed(Pane::Threads.title(), notes);
    inside.scrollbar(&threads.cursor);

    let window = cx
        .data
        .snapshot
        .window
        .map(|whole| charts.viewport.window(whole));
    let cursor = charts.viewport.cursor.zip(window);
    let cursor = cursor.filter(|(time, window)| window.contains(*time));
    for (row, (index, lane)) in shown.zip(&threads.shown).enumerate() {
        let (thread, cpu_ns) = threads.order[index];
        let name = lane
            .name
            .as_deref()
            .map_or(thread.to_string(), String::from);
        let mut style = Style::new();
        if index == threads.cursor.index {
            style = theme::cursor(cx.console.focus == Pane::Threads);
            let [cpu, preempted] =
                [cpu_ns, lane.preempted_ns].map(|nanos| units::time(nanos as f64));
            let totals = format!(" · tid {thread} · in all, CPU time {cpu}, preempted {preempted}");
            inside.line(
                0,
                Line::from(vec![
                    Span::styled(name.clone(), ACCENT),
                    Span::styled(totals, DIM),
                ]),
            );
        }

        let at_cursor = cursor.map(|(time, window)| window.column_of(time, lane.cells.len()));
        let cells = lane.cells.iter().enumerate().map(|(cell, state)| {
            let (glyph, _, style) = state.map_or((" ", "", DIM), State::look);
            Span::styled(
                if Some(cell) == at_cursor {
                    "┊"
                } else {
                    glyph
                },
                style,
            )
        });
        let row = HEADING_LINES + row;
        // Threads often share a name, so the label has the id too.
        let gutter = threads.indent + GUTTER;
        let id = format!(" {thread}");
        let name = fit(
            lane.name.as_deref().unwrap_or_default(),
            gutter.saturating_sub(id.len() + 1),
        );
        inside.line(
            row,
            Span::styled(name, style) + Span::styled(id, DIM.patch(style)),
        );
        inside
            .columns(gutter..usize::MAX)
            .line(row, Line::from_iter(cells));
    }
}
