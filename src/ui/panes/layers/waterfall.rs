//! One inference, layer by layer.

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::{Layers, back, detail};
use crate::model::{Inference, LayerId, LayerRun, Measure};
use crate::store::Profile;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::canvas::{bar, note};
use crate::ui::panes::grid::{fit_name, time};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane, Screen};
use crate::ui::{App, Theme};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    back,
    ..Handlers::drawing(draw)
};

/// The rows of the inference that is shown.
#[derive(Debug, Default)]
pub(super) struct Waterfall {
    cursor: Cursor,
    /// The inference that the rows are of.
    number: Option<u64>,
    rows: Vec<Row>,
    is_enqueued: bool,
    /// Those of the rows on screen.
    names: Vec<String>,
}

/// A layer's run, or those of all constants, from the start of the first.
#[derive(Debug)]
struct Row {
    run: LayerRun,
    count: usize,
}

impl Waterfall {
    fn fold(&mut self, inference: &Inference, profile: &Profile) {
        self.number = Some(inference.number);
        self.rows.clear();
        self.is_enqueued = false;

        let mut constants: Option<usize> = None;
        for run in &inference.runs {
            let layer = run.layer.and_then(|id| profile.layer(id));
            self.is_enqueued |= layer.is_some_and(|layer| layer.measure == Measure::Enqueue);
            if layer.is_some_and(|layer| layer.kind.is_constant()) {
                if let Some(place) = constants {
                    let row = &mut self.rows[place];
                    row.run.nanos = row.run.nanos.saturating_add(run.nanos);
                    row.count += 1;
                    continue;
                }
                constants = Some(self.rows.len());
            }
            self.rows.push(Row {
                run: run.clone(),
                count: 1,
            });
        }
    }
}

impl Row {
    fn name(&self, profile: &Profile) -> String {
        let name = profile.layer_name(self.run.layer);
        match profile.measure(self.run.layer) {
            _ if self.count > 1 => format!("({} constants)", self.count),
            Measure::Wait => format!("wait: {name}"),
            Measure::Work | Measure::Kernels | Measure::Enqueue => name.to_owned(),
        }
    }
}

fn step(app: &mut App, way: Move) {
    if let Some((view, _, data)) = app.view_mut() {
        view.layers.waterfall.cursor.step(way, usize::MAX);
        view.layers.step_inference(way, data);
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    if let Some((view, ..)) = app.view_mut() {
        view.layers.waterfall.cursor.click(y, usize::MAX);
    }
}

impl Waterfall {
    /// Absent on a row of several layers, or of none that is known.
    pub(super) fn current_layer(&self) -> Option<LayerId> {
        let row = self.rows.get(self.cursor.index)?;
        if row.count > 1 { None } else { row.run.layer }
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    if action != PaneAction::OpenLayer {
        return super::act(app, action);
    }
    let Some((view, ..)) = app.view_mut() else {
        return Ok(());
    };
    let waterfall = &view.layers.waterfall;
    let Some(row) = waterfall.rows.get(waterfall.cursor.index) else {
        return Ok(());
    };

    if row.count > 1 {
        view.layers.list_constants();
        app.go_to(Screen::Layers, Pane::Layers);
    } else {
        let id = row.run.layer.ok_or(detail::NO_LAYER)?;
        detail::open(app, id);
    }
    Ok(())
}

fn prepare(app: &mut App, area: Rect) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let layers = &mut view.layers;
    let wanted = match layers.overview().cloned() {
        Some(overview) => layers.look_up(&overview.table, data),
        None => None,
    };

    let waterfall = &mut layers.waterfall;
    let names = data.with_target(|target_data| {
        let shown = layers.shown.as_ref()?;
        let profile = &target_data.profile;
        if waterfall.number != Some(shown.number) {
            waterfall.fold(shown, profile);
        }
        waterfall
            .cursor
            .scroll_to_cursor(waterfall.rows.len(), area.height.into());
        let rows = &waterfall.rows[waterfall.cursor.shown()];
        Some(rows.iter().map(|row| row.name(profile)).collect())
    });
    match names {
        Some(names) => waterfall.names = names,
        None => {
            *waterfall = Waterfall {
                cursor: waterfall.cursor,
                ..Waterfall::default()
            }
        }
    }

    // The range is read first.
    if app.wanted.is_none() {
        app.wanted = wanted;
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, _)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let layers = &view.layers;
    let Some(&Inference {
        number,
        whole: Some((start, nanos)),
        ..
    }) = layers.shown.as_ref()
    else {
        return canvas
            .framed(Pane::Waterfall.title(), [])
            .explain(why_empty(app, layers));
    };

    let waterfall = &layers.waterfall;
    let mut inside = canvas.framed(&format!("Inference {number}"), notes(layers, nanos, theme));
    let shown = waterfall.cursor.shown();
    inside.scrollbar(&shown, waterfall.rows.len());

    // The table's names keep the bars from shifting as the rows scroll.
    let listed = layers.listing.as_ref().map(|listing| listing.widest_name);
    let widest = waterfall
        .names
        .iter()
        .map(|name| name.width())
        .chain(listed)
        .max();
    let name_width = widest
        .unwrap_or(0)
        .min((inside.width() / 3).max(20))
        .min(inside.width() / 2);
    let track = inside.width().saturating_sub(name_width + 9);
    let whole = nanos.max(1) as f64;

    let rows = waterfall
        .rows
        .iter()
        .skip(shown.start)
        .zip(&waterfall.names);
    for (nth, (Row { run, .. }, name)) in rows.enumerate() {
        let offset = (run.start.since(start) as f64 / whole * track as f64).round() as usize;
        let offset = offset.min(track.saturating_sub(1));
        let share_left = (track - offset) as f64 / track.max(1) as f64;
        let share = (run.nanos.max(1) as f64 / whole).min(share_left);

        let is_current = inside.has_focus && shown.start + nth == waterfall.cursor.index;
        let name_style = if is_current {
            theme.cursor(true)
        } else {
            Style::new()
        };
        let bar_style = if run.layer.is_some() {
            theme.accent()
        } else {
            theme.pending()
        };
        let line = Line::from(vec![
            Span::styled(fit_name(name, name_width), name_style),
            Span::raw(format!("{:>8} ", time(run.nanos))),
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
    } else if layers
        .overview()
        .is_some_and(|overview| overview.subject.portion.is_some())
    {
        "This range has no inference to show. - widens it."
    } else {
        "Waiting for an inference to finish."
    }
}

fn notes(layers: &Layers, nanos: u64, theme: Theme) -> [Span<'static>; 4] {
    let overview = layers.overview();
    let is_slowest = overview.is_some_and(|overview| overview.table.inferences.worst_ns == nanos);
    let place = match layers.inference {
        Some(_) => "G newest",
        None if overview.is_some_and(|overview| overview.subject.portion.is_some()) => {
            "last in range"
        }
        None => "newest",
    };

    [
        Span::raw(time(nanos)),
        note(layers.waterfall.is_enqueued, "enqueue times", theme.bad()),
        note(is_slowest, "slowest", theme.bad()),
        Span::styled(place, theme.dim()),
    ]
}
