//! One layer: what it is, what it computes, how its runs went, and its neighbours in the graph.

use std::rc::Rc;

use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::field::Field;
use super::lead;
use super::spread::Spread;
use crate::model::{LayerId, units};
use crate::query::{Overview, breakdown};
use crate::store::{LayerRow, Timing};
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::draw::inside;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::Canvas;
use crate::ui::panes::canvas::{wrap, wrap_figures};
use crate::ui::panes::grid::{Grid, time};
use crate::ui::table::{Handlers, Pane, Screen};
use crate::ui::{App, Theme};

/// It has the whole screen while it has the focus, which only Enter gives it.
pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    click,
    act,
    back,
    takes_focus: false,
    ..Handlers::drawing(draw)
};

/// Why a row of unattributed time cannot be opened.
pub(super) const NO_LAYER: &str = "that time belongs to no known layer";
/// The charts get this many lines before the list of neighbours gets more than its least.
const LEAST_CHARTS: u16 = 7;
const LEAST_LIST: u16 = 4;

/// The layer that is open.
#[derive(Debug)]
pub(super) struct OpenLayer {
    pub(super) id: LayerId,
    cursor: Cursor,
    found: Option<Found>,
    /// The line of the pane on which the list's rows begin.
    first_row: usize,
}

/// What was read of it, for one overview.
#[derive(Debug)]
struct Found {
    overview: Rc<Overview>,
    row: LayerRow,
    spread: Spread,
    related: Vec<Related>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Relation {
    Producer,
    Consumer,
    Kernel,
}

/// A neighbour or a kernel.
#[derive(Debug)]
struct Related {
    relation: Relation,
    /// Absent for a kernel.
    id: Option<LayerId>,
    name: String,
    timing: Timing,
}

impl Found {
    fn read(id: LayerId, overview: &Rc<Overview>, data: &Data) -> Option<Self> {
        let table = &overview.table;
        let row_of = |id| table.layers.get(table.place_of(id)?);
        let row = row_of(id)?;
        let (spread, producers, consumers) =
            overview.subject.look(&data.engine, |profile, network| {
                let layer = profile.layer(id)?;
                let spread = Spread::of(profile, network, id, table.window);
                Some((spread, layer.producers.clone(), layer.consumers.clone()))
            })?;

        let mut related = Vec::new();
        for (relation, word, ids) in [
            (Relation::Producer, "from", producers),
            (Relation::Consumer, "to", consumers),
        ] {
            let mut rows: Vec<_> = ids.into_iter().filter_map(row_of).collect();
            rows.sort_by_key(|row| row.kind.is_constant());
            related.extend(rows.into_iter().map(|row| Related {
                relation,
                id: row.id,
                name: format!("{word:<6} {}", row.name),
                timing: row.timing,
            }));
        }
        related.extend(row.kernels.iter().map(|(name, timing)| Related {
            relation: Relation::Kernel,
            id: None,
            name: format!("kernel {name}"),
            timing: *timing,
        }));
        Some(Self {
            overview: Rc::clone(overview),
            row: row.clone(),
            spread,
            related,
        })
    }

    /// What is known of the layer, in sentences.
    fn facts(&self, width: usize, theme: Theme) -> Vec<Line<'static>> {
        let row = &self.row;
        let mut lines = wrap(&row.name, "", width, theme.strong());
        let backend = breakdown::backend_name(row);
        let share = units::percent(row.share);
        let what = format!(
            "{} on {backend}{}, with {share} of the time.",
            row.kind,
            row.measure.suffix()
        );
        lines.extend(wrap_figures(&what, width));
        lines.extend(wrap_figures(&runs_sentence(&row.timing), width));

        let mut add = |text: &str, style| lines.extend(wrap(text, "", width, style));
        let Some(operator) = &row.operator else {
            if !self
                .overview
                .table
                .layers
                .iter()
                .any(|row| row.operator.is_some())
            {
                add("--model FILE.tflite says what it computes.", theme.dim());
            }
            return lines;
        };

        let mut shapes = format!(
            "{} to {}, {}",
            operator.input_shape, operator.output_shape, operator.data_type
        );
        for (word, sizes) in [("kernel", operator.kernel), ("stride", operator.stride)] {
            if let Some([height, width]) = sizes {
                shapes += &format!(", {word} {height}x{width}");
            }
        }
        add(&(shapes + "."), Style::new());

        if operator.macs > 0 {
            let rates = &self.overview.rates;
            let mut work = format!("{} MACs", units::rough(operator.macs));
            if let Some(rate) = row.rate() {
                work += &format!(" at {}", breakdown::rate_text(rate));
            }
            if let Some(relative) = rates.get(row) {
                work += &format!(
                    ", {:.0}% of what is usual for {} here",
                    100.0 * relative,
                    row.kind
                );
            }
            if rates.is_slow_for_its_size(row) {
                add(&(work + ": slow for its size."), theme.bad());
            } else {
                add(&(work + "."), Style::new());
            }
        }
        lines
    }
}

fn runs_sentence(timing: &Timing) -> String {
    if timing.runs == 0 {
        return "It has not run.".into();
    }
    let fields = [
        Field::First,
        Field::Min,
        Field::Median,
        Field::Mean,
        Field::P99,
        Field::Worst,
    ];
    let times = fields.map(|field| {
        format!(
            "{} {}",
            field.heading(),
            time(field.nanos(timing).unwrap_or(0))
        )
    });
    format!(
        "{}: {}.",
        units::count(timing.runs, "run"),
        times.join(", ")
    )
}

pub(super) fn open(app: &mut App, id: LayerId) {
    if let Some((view, _, data)) = app.view_mut() {
        let layers = &mut view.layers;
        layers.network = layers.network(data);
        layers.open = Some(OpenLayer {
            id,
            cursor: Cursor::default(),
            found: layers
                .overview()
                .and_then(|overview| Found::read(id, overview, data)),
            first_row: 0,
        });
        app.go_to(Screen::Layers, Pane::Layer);
    }
}

fn opened(app: &mut App) -> Option<(&mut Cursor, &[Related], usize)> {
    let open = app.view_mut()?.0.layers.open.as_mut()?;
    Some((
        &mut open.cursor,
        &open.found.as_ref()?.related,
        open.first_row,
    ))
}

fn step(app: &mut App, way: Move) {
    let Some((cursor, related, _)) = opened(app) else {
        return;
    };
    let (relation, none) = match way {
        Move::Left => (Relation::Producer, "no layer is known to feed this one"),
        Move::Right => (
            Relation::Consumer,
            "this layer is not known to feed another",
        ),
        _ => return cursor.step(way, related.len()),
    };

    let first = related.iter().find(|related| related.relation == relation);
    match first.and_then(|related| related.id) {
        Some(id) => open(app, id),
        None => app.show_message(none),
    }
}

fn click(app: &mut App, _: usize, y: usize) {
    if let Some((cursor, related, first_row)) = opened(app)
        && let Some(row) = y.checked_sub(first_row)
    {
        cursor.click(row, related.len());
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    if action != PaneAction::OpenLayer {
        return super::act(app, action);
    }
    if let Some(id) = opened(app).and_then(|(cursor, related, _)| related.get(cursor.index)?.id) {
        open(app, id);
    }
    Ok(())
}

fn back(app: &mut App) -> bool {
    app.go_to(Screen::Layers, Pane::Layers);
    true
}

/// The sentences with the caveats, and where they, the charts and the list go.
fn arrange(app: &App, area: Rect) -> Option<(Vec<Line<'static>>, [Rect; 3])> {
    let (view, target) = app.view()?;
    let found = view.layers.open.as_ref()?.found.as_ref()?;
    let width = inside(area).width.into();
    let mut facts = found.facts(width, app.theme);
    facts.extend(lead::caveats(app, target, &found.overview, width));

    let facts_height =
        (facts.len().min(999) as u16 + 2).min(area.height.saturating_sub(LEAST_LIST));
    let room = (area.height - facts_height)
        .saturating_sub(LEAST_CHARTS)
        .max(LEAST_LIST);
    let list_height = (found.related.len().clamp(1, 999) as u16 + 3).min(room);
    let areas = Layout::vertical([Length(facts_height), Fill(1), Length(list_height)]).areas(area);
    Some((facts, areas))
}

fn prepare(app: &mut App, area: Rect) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let overview = view.layers.overview().cloned();
    let Some(open) = &mut view.layers.open else {
        return;
    };
    match (&open.found, overview) {
        (Some(found), Some(overview)) if Rc::ptr_eq(&found.overview, &overview) => {}
        (_, overview) => {
            open.found = overview.and_then(|overview| Found::read(open.id, &overview, data))
        }
    }
    let len = open.found.as_ref().map_or(0, |found| found.related.len());

    if let Some((_, [.., list])) = arrange(app, app.body)
        && let Some((view, ..)) = app.view_mut()
        && let Some(open) = &mut view.layers.open
    {
        open.cursor
            .scroll_to_cursor(len, list.height.saturating_sub(3).into());
        open.first_row = (list.y + 2).saturating_sub(area.y).into();
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let title = Pane::Layer.title();
    let layers = app.view().map(|(view, _)| &view.layers);
    let open = layers.and_then(|layers| layers.open.as_ref());
    let found = open.and_then(|open| open.found.as_ref());
    let (Some(layers), Some(open), Some(found), Some((facts, [top, charts, list]))) =
        (layers, open, found, arrange(app, canvas.area))
    else {
        return canvas
            .framed(title, [])
            .explain("No layer is open here. Esc goes back to the table.");
    };

    canvas.area = list;
    draw_related(canvas, &found.related, &open.cursor);

    canvas.has_focus = false;
    canvas.area = top;
    let network = Span::raw(found.overview.table.title.as_str());
    canvas
        .framed(
            title,
            lead::coverage(app, layers, &found.overview)
                .into_iter()
                .chain([network]),
        )
        .lines(facts);

    let [runs, distribution] = Layout::horizontal([Fill(3), Fill(2)]).areas(charts);
    canvas.area = runs;
    found.spread.draw_runs(canvas, &found.row.timing);
    canvas.area = distribution;
    found.spread.draw_distribution(canvas, &found.row.timing);
}

fn draw_related(canvas: &mut Canvas<'_>, related: &[Related], cursor: &Cursor) {
    let theme = canvas.theme;
    let has_kernels = related
        .iter()
        .any(|related| related.relation == Relation::Kernel);
    let mut inside = canvas.framed(
        if has_kernels {
            "Neighbours and kernels"
        } else {
            "Neighbours"
        },
        [],
    );
    if related.is_empty() {
        return inside.explain("The capture does not say what this layer is connected to.");
    }

    let columns = [
        Field::Total.column(2),
        Field::Min.column(1),
        Field::Median.column(0),
    ];
    let widest = related.iter().map(|related| related.name.width()).max();
    let grid = Grid::within(inside.width(), widest.unwrap_or(0), columns.into());
    inside.line(
        0,
        grid.line("", theme.dim(), |field, _| {
            Span::styled(field.heading(), theme.dim())
        }),
    );

    let mut rows = inside.rows(1..usize::MAX);
    let shown = cursor.shown();
    rows.scrollbar(&shown, related.len());
    for (index, related) in related.iter().enumerate().take(shown.end).skip(shown.start) {
        let cell = |field, _| Span::raw(super::rows::timing_cell(field, &related.timing));
        rows.item(
            index - shown.start,
            grid.line(&related.name, Style::new(), cell),
            index == cursor.index,
        );
    }
}
