//! The waterfall: one inference, with a bar for each layer's run.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::inference::{Fold, RunBar, ShownInference};
use super::state::Layers;
use crate::model::Measure;
use crate::store::Profile;
use crate::ui::action::Action;
use crate::ui::pane::{Input, Reply, Request, TargetContext};
use crate::ui::screen::Pane;
use crate::ui::theme::{ACCENT, BAD, CURSOR, DIM, PENDING};
use crate::ui::widgets::canvas::{Canvas, bar, note, widest};
use crate::ui::widgets::grid::{fit_name, time};

/// The width of the column of durations, with the space after it.
const TIME_WIDTH: usize = 9;

pub(crate) fn handle(layers: &mut Layers, cx: &TargetContext<'_>, input: Input) -> Reply {
    match (input, layers.inference.current_bar()) {
        (Input::Move(way), _) => {
            layers.inference.cursor.step(way, usize::MAX);
            layers.step_inference(way, cx.data);
        }
        (Input::Click { y, .. }, _) => layers.inference.cursor.click(y, 0),
        (Input::Key(Action::Open), Some(bar)) => match bar.fold {
            None => return layers.open(bar.run.layer, cx.data),
            Some((Fold::Constants, _)) => return layers.list_constants(),
            Some((Fold::Short, _)) => {
                set_unfolded(&mut layers.inference, true);
                return Request::Say(
                    "every layer has a row now; <back> folds the short ones again",
                )
                .reply();
            }
        },
        (Input::Key(Action::Back), _) if layers.inference.is_unfolded => {
            set_unfolded(&mut layers.inference, false);
        }
        (other, _) => return layers.handle(cx, other),
    }
    Ok(vec![])
}

fn set_unfolded(inference: &mut ShownInference, is_unfolded: bool) {
    inference.is_unfolded = is_unfolded;
    inference.cursor.index = 0;
    inference.forget();
}

pub(crate) fn prepare(layers: &mut Layers, cx: &TargetContext<'_>, area: Rect) {
    if let Some(overview) = layers.overview().cloned() {
        layers.inference.look_up(&overview.table, cx);
    }
    let ShownInference { bars, cursor, .. } = &mut layers.inference;
    if !bars.is_empty() {
        cursor.scroll_to_cursor(bars.len(), area.height.into());
    }
}

fn name(bar: &RunBar, profile: &Profile) -> String {
    let name = profile.layer_name(bar.run.layer);
    match (bar.fold, profile.measure(bar.run.layer)) {
        (Some((Fold::Constants, count)), _) => format!("({count} constants)"),
        (Some((Fold::Short, count)), _) => format!("({count} short layers)"),
        (None, Measure::Wait) => format!("wait: {name}"),
        (None, Measure::Work | Measure::Kernels | Measure::Enqueue) => name.to_owned(),
    }
}

pub(crate) fn draw(layers: &Layers, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let ShownInference {
        shown,
        bars,
        cursor,
        ..
    } = &layers.inference;
    let timed = shown.as_ref().and_then(|it| Some((it.number, it.whole?)));
    let Some((number, (start, nanos))) = timed else {
        return canvas.empty(Pane::Waterfall.title(), why_empty(layers, cx));
    };

    let mut inside = match layers.has_only_averages() {
        true => canvas.framed("Average inference", [Span::raw(time(nanos))]),
        false => canvas.framed(&format!("Inference {number}"), notes(layers, nanos, cx)),
    };
    let Some(bars) = bars.get(cursor.shown()) else {
        return;
    };
    inside.scrollbar(cursor);
    let names = cx.data.with_target(|stored| {
        Some(Vec::from_iter(
            bars.iter().map(|bar| name(bar, &stored.profile)),
        ))
    });
    let names = names.unwrap_or_default();

    // Allow for the table's widest name too, so that the bars do not shift as the rows scroll.
    let listed = layers.listing.as_ref().map_or(0, |all| all.widest_name);
    let name_width = widest(&names)
        .max(listed)
        .min((inside.width() / 3).max(20))
        .min(inside.width() / 2);
    let track = inside.width().saturating_sub(name_width + TIME_WIDTH);
    let whole = nanos.max(1) as f64;

    for (nth, (RunBar { run, fold }, name)) in bars.iter().zip(&names).enumerate() {
        let offset = (run.start.since(start) as f64 / whole * track as f64).round() as usize;
        let offset = offset.min(track.saturating_sub(1));
        let share_left = (track - offset) as f64 / track.max(1) as f64;
        let share = (run.nanos.max(1) as f64 / whole).min(share_left);

        let is_current = inside.has_focus && cursor.shown().start + nth == cursor.index;
        let name_style = if is_current { CURSOR } else { Style::new() };
        let bar_style = if run.layer.is_some() { ACCENT } else { PENDING };
        let mut line = Line::from(vec![
            Span::styled(fit_name(name, name_width), name_style),
            Span::raw(format!("{:>8} ", time(run.nanos))),
        ]);
        // Short runs are spread over the whole inference, so no one bar could show them.
        if let Some((Fold::Short, _)) = fold {
            line.push_span(Span::styled(cx.keys.say("<open> lists them"), DIM));
        } else {
            line.push_span(Span::styled("·".repeat(offset), DIM));
            line.push_span(Span::styled(bar(share, track), bar_style));
        }
        inside.line(nth, line);
    }
}

fn is_of_range(layers: &Layers) -> bool {
    matches!(layers.overview(), Some(overview) if overview.subject.excerpt.is_some())
}

fn why_empty(layers: &Layers, cx: &TargetContext<'_>) -> &'static str {
    if layers.inference.wanted.is_some() || cx.range.wanted().is_some() {
        "Reading that inference again…"
    } else if layers.inference.pinned.is_some() {
        "That inference has been evicted. <end> shows the newest, and <show-slowest> the slowest."
    } else if is_of_range(layers) {
        "This range has no inference to show. <zoom-out> widens it."
    } else {
        "Waiting for an inference to finish."
    }
}

fn notes(layers: &Layers, nanos: u64, cx: &TargetContext<'_>) -> [Span<'static>; 4] {
    let overview = layers.overview();
    let is_slowest = overview.is_some_and(|overview| overview.table.inferences.worst_ns == nanos);
    let place = match layers.inference.pinned {
        Some(_) => "<end> newest",
        None if is_of_range(layers) => "last in range",
        None => "newest",
    };

    [
        Span::raw(time(nanos)),
        note(layers.inference.is_enqueued, "enqueue times", BAD),
        note(is_slowest, "slowest", BAD),
        Span::styled(cx.keys.say(place), DIM),
    ]
}
