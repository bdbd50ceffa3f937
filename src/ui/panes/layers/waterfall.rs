//! One inference, layer by layer.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{Layers, act};
use crate::model::{Inference, Measure, units};
use crate::store::LayerRow;
use crate::ui::data::Data;
use crate::ui::keymap::Move;
use crate::ui::panes::canvas::{bar, fit, note};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, Theme};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    ..Handlers::drawing(draw)
};

fn step(app: &mut App, way: Move) {
    if let Some((view, _, data)) = app.view_mut()
        && let Some(table) = view.layers.newest_table(data)
    {
        view.layers.spans.step(way, usize::MAX);
        view.layers.step_inference(way, &table, data);
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    if let Some((view, ..)) = app.view_mut() {
        view.layers.spans.click(y, usize::MAX);
    }
}

fn prepare(app: &mut App, area: Rect) {
    // The table's pane comes first, and its cursor must keep the table that it was scrolled in.
    let has_table = app.areas.iter().any(|(pane, _)| *pane == Pane::Layers);
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let layers = &mut view.layers;
    if !has_table {
        layers.table = layers.newest_table(data);
    }

    let wanted = match layers.table.clone() {
        Some(table) => layers.look_up(&table, data),
        None => None,
    };
    if let Some(shown) = &layers.shown
        && shown.whole.is_some()
    {
        layers
            .spans
            .scroll_to_cursor(shown.runs.len(), area.height.into());
    }
    app.wanted = wanted;
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, _)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let layers = &view.layers;
    let Some(
        inference @ &Inference {
            whole: Some((start, nanos)),
            ..
        },
    ) = layers.shown.as_ref()
    else {
        return canvas
            .framed(Pane::Waterfall.title(), [])
            .explain(why_empty(app, layers));
    };

    let title = format!("Inference {}", inference.number);
    let mut inside = canvas.framed(&title, notes(layers, nanos, theme));
    let shown = layers.spans.shown();
    inside.scrollbar(&shown, inference.runs.len());

    let widest = rows(layers).iter().map(|row| row.name.width()).max();
    let name_width = widest.unwrap_or(0).min(inside.width() / 3);
    let track = inside.width().saturating_sub(name_width + 9);
    let whole = nanos.max(1) as f64;

    let names = span_names(inference, layers, &app.data);
    for (nth, (span, name)) in inference.runs[shown.clone()].iter().zip(names).enumerate() {
        let offset = (span.start.since(start) as f64 / whole * track as f64).round() as usize;
        let offset = offset.min(track.saturating_sub(1));
        let share_left = (track - offset) as f64 / track.max(1) as f64;
        let share = (span.nanos.max(1) as f64 / whole).min(share_left);

        let is_current = inside.has_focus && shown.start + nth == layers.spans.index;
        let name_style = if is_current {
            theme.cursor(true)
        } else {
            Style::new()
        };
        let bar_style = if span.layer.is_some() {
            theme.accent()
        } else {
            theme.pending()
        };
        let line = Line::from(vec![
            Span::styled(fit(&name, name_width), name_style),
            Span::raw(format!("{:>8} ", units::time(span.nanos as f64))),
            Span::styled("·".repeat(offset), theme.dim()),
            Span::styled(bar(share, track), bar_style),
        ]);
        inside.line(nth, line);
    }
}

fn why_empty(app: &App, layers: &Layers) -> &'static str {
    if app.wanted.is_some() {
        "Reading that inference again…"
    } else if layers.inference.is_some() {
        "That inference has been evicted. G shows the newest, and w the slowest."
    } else {
        "Waiting for an inference to finish."
    }
}

fn rows(layers: &Layers) -> &[LayerRow] {
    match &layers.table {
        Some(table) => &table.layers,
        None => &[],
    }
}

fn notes(layers: &Layers, nanos: u64, theme: Theme) -> [Span<'static>; 4] {
    let is_slowest = layers
        .table
        .as_ref()
        .is_some_and(|table| table.inferences.worst_ns == nanos);
    let is_enqueued = rows(layers)
        .iter()
        .any(|row| row.measure == Measure::Enqueue);
    let place = if layers.inference.is_some() {
        "G newest"
    } else {
        "newest"
    };

    [
        Span::raw(units::time(nanos as f64)),
        note(is_enqueued, "enqueue times", theme.bad()),
        note(is_slowest, "slowest", theme.bad()),
        Span::styled(place, theme.dim()),
    ]
}

/// The names of the spans that are on screen.
fn span_names(inference: &Inference, layers: &Layers, data: &Data) -> Vec<String> {
    let names = data.with_target(|target_data| {
        let mut names = Vec::new();
        for span in &inference.runs[layers.spans.shown()] {
            let name = target_data.profile.layer_name(span.layer);
            names.push(match target_data.profile.measure(span.layer) {
                Measure::Wait => format!("wait: {name}"),
                Measure::Work | Measure::Kernels | Measure::Enqueue => name.to_owned(),
            });
        }
        Some(names)
    });
    names.unwrap_or_default()
}
