//! The latency chart: each inference's duration, over the time that it ran. A stall between two is blank.

use ratatui::layout::Rect;
use ratatui::text::Span;

use super::inference::ShownInference;
use super::state::Layers;
use crate::model::Inference;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{CURSOR, DIM, PENDING};
use crate::ui::widgets::canvas::Canvas;
use crate::ui::widgets::grid::time;
use crate::ui::widgets::plot::{self, Chart, GUTTER};

pub(crate) fn handle(layers: &mut Layers, cx: &TargetContext<'_>, input: Input) -> Reply {
    match input {
        Input::Move(way) => layers.latency.step(way),
        Input::Click { x, .. } => layers.latency.press(x),
        Input::Release { x } => {
            if let Some(dragged) = layers.latency.release(x) {
                return Request::ChooseRange(Some(dragged)).reply();
            }
        }
        _ => return layers.handle(cx, input),
    }
    Ok(vec![])
}

pub(crate) fn prepare(layers: &mut Layers, cx: &TargetContext<'_>, area: Rect) {
    layers.plot(area.width.into(), cx);
}

pub(crate) fn draw(layers: &Layers, _: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let title = Pane::Latency.title();
    let latency = &layers.latency;
    if layers.has_only_averages() {
        return canvas.empty(title, "This profile has no times of single inferences.");
    }
    let (Some(overview), Some(window)) = (layers.overview(), latency.window) else {
        return canvas.empty(title, "Each inference's time shows here.");
    };

    let origin = latency.origin().unwrap_or(window.start);
    let moment = |time| plot::moment(time, origin, window.nanos() / latency.cells() as i64);
    let own_cursor = latency.cursor.filter(|_| canvas.has_focus);
    let note = match (latency.marked(), own_cursor) {
        (Some(marked), _) => Span::styled(
            format!("{} to {}", moment(marked.start), moment(marked.end)),
            PENDING,
        ),
        (None, Some(cell)) => Span::raw(moment(window.time_of(cell, latency.cells()))),
        (None, None) if overview.table.steady.runs == 0 => Span::default(),
        (None, None) => Span::styled(
            format!("median {}", time(overview.table.steady.median_ns)),
            DIM,
        ),
    };
    let mut inside = canvas.framed(title, [note]);

    // Without a cursor of its own, the chart points at the inference that the user has put in the waterfall.
    let ShownInference { pinned, shown, .. } = &layers.inference;
    let start = pinned.and(shown.as_ref()).and_then(Inference::start);
    let shown = start
        .filter(|start| window.contains(*start))
        .map(|start| window.column_of(start, latency.columns.len()));
    let cursor = own_cursor.map(|cell| 2 * cell).or(shown);

    let height = inside.height().saturating_sub(1);
    Chart::of_times(&latency.columns, cursor).draw(&mut inside.rows(0..height));
    inside.line(height, plot::time_axis(window, origin, inside.width()));
    if let Some(cells) = latency.marked_cells() {
        let marked = inside.cells(height, GUTTER + cells.start..GUTTER + cells.end);
        inside.buffer.set_style(marked, CURSOR);
    }
}
