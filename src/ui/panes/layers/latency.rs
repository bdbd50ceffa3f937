//! Each inference's time, and the choosing of a range of them.

use std::rc::Rc;

use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;

use super::{Layers, back};
use crate::model::{Timestamp, units};
use crate::query::{Overview, Way};
use crate::store::{Column, Window};
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::data::Data;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::panes::grid::time;
use crate::ui::panes::plot::{self, Chart, GUTTER};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::{Handlers, Pane, Screen, View};

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    wheel: Some(wheel),
    click,
    release,
    act: super::act,
    back,
    ..Handlers::drawing(draw)
};

/// A page of the cursor's steps is this fraction of the chart.
const PAGES: usize = 8;

/// The chart as it was last readied, and what the user is marking on it.
#[derive(Debug, Default)]
pub(super) struct Latency {
    /// What `whole` and `columns` were read for.
    plotted: Option<(Rc<Overview>, Option<Window>, usize)>,
    /// All of the network's inferences. Times are told from its start.
    whole: Option<Window>,
    window: Option<Window>,
    columns: Vec<Option<Column>>,
    /// A cell of the chart.
    cursor: Option<usize>,
    /// The cell that is one end of the range being chosen, and the window then, which holds still meanwhile.
    mark: Option<(usize, Window)>,
    /// The mouse's button went down on the chart, and has not come up.
    is_dragging: bool,
}

impl Latency {
    pub(super) fn origin(&self) -> Option<Timestamp> {
        self.whole.map(|whole| whole.start)
    }

    /// Gives up a range that is half chosen. False if there is none.
    pub(super) fn cancel(&mut self) -> bool {
        self.is_dragging = false;
        self.mark.take().is_some()
    }

    fn cells(&self) -> usize {
        (self.columns.len() / 2).max(1)
    }

    fn cell_at(&self, x: usize) -> usize {
        x.saturating_sub(GUTTER).min(self.cells() - 1)
    }

    fn mark_cursor(&mut self) {
        let cell = *self.cursor.get_or_insert(0);
        self.mark = self.window.map(|window| (cell, window));
    }

    /// The cells from the mark to the cursor.
    fn marked_cells(&self) -> Option<std::ops::Range<usize>> {
        let (mark, cursor) = (self.mark?.0, self.cursor?);
        Some(mark.min(cursor)..mark.max(cursor) + 1)
    }

    fn marked(&self) -> Option<Window> {
        let (cells, (_, window)) = (self.marked_cells()?, self.mark?);
        Some(Window {
            start: window.time_of(cells.start, self.cells()),
            end: window.time_of(cells.end, self.cells()),
        })
    }

    /// A window of this length, with `anchor` at `share` of it as far as the capture allows. Absent if that is all of it.
    fn around(&self, anchor: Timestamp, share: f64, nanos: i64) -> Option<Window> {
        let whole = self.whole.filter(|whole| nanos < whole.nanos())?;
        let start = anchor.plus(-(nanos as f64 * share) as i64);
        let start = start.min(whole.end.plus(-nanos)).max(whole.start);
        Some(Window {
            start,
            end: start.plus(nanos),
        })
    }

    fn zoomed(&self, way: Way) -> Option<Window> {
        let window = self.window?;
        let cell = self.cursor.unwrap_or(self.cells() / 2);
        let nanos = match way {
            Way::Forth => (window.nanos() / 2).max(1),
            Way::Back => window.nanos().saturating_mul(2).saturating_add(1),
        };
        self.around(
            window.time_of(cell, self.cells()),
            cell as f64 / self.cells() as f64,
            nanos,
        )
    }

    fn panned(&self, way: Way) -> Option<Window> {
        let window = self.window?;
        let share = if way == Way::Back { 0.5 } else { -0.5 };
        self.around(window.start, share, window.nanos())
    }

    fn read(
        &mut self,
        overview: &Rc<Overview>,
        chosen: Option<Window>,
        columns: usize,
        data: &Data,
    ) {
        let table = &overview.table;
        self.plotted = Some((Rc::clone(overview), chosen, columns));
        // The table's own window would also cover an inference that was stamped far ahead.
        self.whole = data.with_target(|target_data| {
            let profile = &target_data.profile;
            let (_, worst) = profile.slowest(table.id)?.whole?;
            let charted = profile.latency(table.id)?.window()?;
            let whole = profile.window(table.id)?;
            Some(Window {
                end: whole.end.min(charted.end.plus(worst as i64)),
                ..whole
            })
        });

        let counted = match overview.subject.portion {
            Some(_) => self.whole,
            None => table.window.zip(self.whole).map(|(counted, whole)| Window {
                end: counted.end.min(whole.end),
                ..counted
            }),
        };
        self.window = chosen.or(counted);
        let Some(window) = self.window else {
            return self.columns.clear();
        };

        // A range that has been read again has the detail that the store has summarised away.
        let mut subject = overview.subject.clone();
        subject
            .portion
            .take_if(|portion| Some(portion.window) != chosen || portion.is_short);
        let plot = subject.look(&data.engine, |profile, network| {
            Some(profile.latency(network)?.plot(window, columns))
        });
        self.columns = plot.unwrap_or_default().columns;
        self.columns.resize(columns, None);
    }
}

/// Makes every table cover only `window`, or else everything.
pub(crate) fn choose(view: &mut View, window: Option<Window>, data: &Data) {
    let layers = &mut view.layers;
    layers.latency.cancel();
    layers.inference = None;
    if window.is_some() {
        layers.network = layers.network(data);
        layers.latency.window = window;
    }
    view.range.choose(window, data);
}

/// The keys that choose a range, which work in every pane of the screen.
pub(super) fn act(app: &mut App, action: PaneAction) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    if view.layers.latency.window.is_none() {
        view.layers
            .plot(view.range.window(), plot::columns(80), data);
    }
    let latency = &mut view.layers.latency;
    if latency.window.is_none() {
        return;
    }

    let window = match (action, latency.marked()) {
        (PaneAction::Zoom(way), _) => latency.zoomed(way),
        (PaneAction::Pan(way), _) => latency.panned(way),
        (PaneAction::Mark, Some(marked)) => {
            latency.cursor = None;
            choose(view, Some(marked), data);
            return app.go_to(Screen::Layers, Pane::Layers);
        }
        (PaneAction::Mark, None) => {
            // The first m only brings up the cursor, so that a range can start anywhere.
            let has_cursor = latency.cursor.is_some();
            if has_cursor {
                latency.mark_cursor();
            }
            latency.cursor.get_or_insert(0);
            app.go_to(Screen::Layers, Pane::Latency);
            let end = if has_cursor { "the other" } else { "one" };
            return app.show_message(format!(
                "h and l move the cursor, and m marks {end} end of the range"
            ));
        }
        _ => return,
    };
    choose(view, window, data);
}

fn wheel(app: &mut App, way: Move) -> ActionResult {
    act(
        app,
        PaneAction::Zoom(if way == Move::Up {
            Way::Forth
        } else {
            Way::Back
        }),
    );
    Ok(())
}

fn step(app: &mut App, way: Move) {
    let Some((view, ..)) = app.view_mut() else {
        return;
    };
    let latency = &mut view.layers.latency;
    let last = latency.cells() - 1;
    let page = latency.cells().div_ceil(PAGES);

    let cell = latency.cursor.unwrap_or(0);
    let cell = match way {
        Move::Left => cell.saturating_sub(1),
        Move::Right => cell + 1,
        Move::Up | Move::PageUp => cell.saturating_sub(page),
        Move::Down | Move::PageDown => cell + page,
        Move::Home => 0,
        Move::End => last,
    };
    latency.cursor = Some(cell.min(last));
}

fn click(app: &mut App, x: usize, _: usize) {
    if let Some((view, ..)) = app.view_mut() {
        let latency = &mut view.layers.latency;
        latency.cursor = Some(latency.cell_at(x));
        latency.mark_cursor();
        latency.is_dragging = true;
    }
}

/// A drag chooses a range; a click only places the cursor.
fn release(app: &mut App, x: usize) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let latency = &mut view.layers.latency;
    if !latency.is_dragging {
        return;
    }

    let cell = Some(latency.cell_at(x));
    if latency.cursor == cell {
        latency.cancel();
        return;
    }
    latency.cursor = cell;
    let marked = latency.marked();
    latency.cursor = None;
    choose(view, marked, data);
}

impl Layers {
    /// Reads the chart again, if what it shows has changed.
    fn plot(&mut self, range: Option<Window>, columns: usize, data: &Data) {
        let Some(overview) = self.overview().cloned() else {
            self.latency = Latency::default();
            return;
        };
        let latency = &mut self.latency;
        let chosen = latency.mark.map(|(_, window)| window).or(range);

        let is_plotted = latency.plotted.as_ref().is_some_and(|(of, window, width)| {
            Rc::ptr_eq(of, &overview) && (*window, *width) == (chosen, columns)
        });
        if !is_plotted {
            latency.read(&overview, chosen, columns, data);
        }
        latency.cursor = latency.cursor.map(|cell| cell.min(latency.cells() - 1));
    }
}

fn prepare(app: &mut App, area: Rect) {
    if let Some((view, _, data)) = app.view_mut() {
        view.layers
            .plot(view.range.window(), plot::columns(area.width.into()), data);
    }
}

/// A time on a chart's scale.
pub(super) fn label(nanos: f64) -> String {
    if nanos == 0.0 {
        "0".into()
    } else {
        units::time(nanos)
    }
}

fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, _)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let title = Pane::Latency.title();
    let layers = &view.layers;
    let latency = &layers.latency;
    let (Some(overview), Some(window)) = (layers.overview(), latency.window) else {
        return canvas
            .framed(title, [])
            .explain("Each inference's time shows here.");
    };

    let origin = latency.origin().unwrap_or(window.start);
    let moment = |time| plot::moment(time, origin, window.nanos() / latency.cells() as i64);
    let own_cursor = if canvas.has_focus {
        latency.cursor
    } else {
        None
    };
    let note = match (latency.marked(), own_cursor) {
        (Some(marked), _) => Span::styled(
            format!("{} to {}", moment(marked.start), moment(marked.end)),
            theme.pending(),
        ),
        (None, Some(cell)) => Span::raw(moment(window.time_of(cell, latency.cells()))),
        (None, None) if overview.table.steady.runs == 0 => Span::default(),
        (None, None) => Span::styled(
            format!("median {}", time(overview.table.steady.median_ns)),
            theme.dim(),
        ),
    };
    let mut inside = canvas.framed(title, [note]);

    let shown = layers
        .inference
        .and(layers.shown.as_ref())
        .and_then(|shown| shown.start());
    let shown = shown
        .filter(|start| window.contains(*start))
        .map(|start| window.column_of(start, latency.columns.len()));
    let height = inside.height().saturating_sub(1);
    Chart {
        columns: &latency.columns,
        from_zero: true,
        label: &label,
        style: theme.series(1),
        cursor: own_cursor.map(|cell| 2 * cell).or(shown),
    }
    .draw(&mut inside.rows(0..height));
    inside.line(
        height,
        plot::time_axis(window, origin, inside.width()).style(theme.dim()),
    );

    if let Some(cells) = latency.marked_cells() {
        let axis = inside.rows(height..height + 1).area;
        let marked = Rect {
            x: axis.x + (GUTTER + cells.start) as u16,
            width: cells.len() as u16,
            ..axis
        };
        inside
            .buffer
            .set_style(marked.intersection(axis), Style::new().reversed());
    }
}
