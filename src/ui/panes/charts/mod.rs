//! The picked counters over time, one under another, with zoom, pan and a cursor.

mod draw;
mod lanes;
mod marks;
pub(crate) mod spans;
mod title;
mod viewport;

use std::sync::Arc;

use ratatui::layout::Rect;

use self::lanes::Lane;
use self::marks::Marks;
use self::spans::SpanTable;
use self::viewport::Viewport;
use super::layers::latency;
use super::plot::{self, GUTTER};
use crate::model::{self, Class, Phase, Refusal, SeriesId, Timestamp};
use crate::query::{Recall, RecallKind, Way};
use crate::store::{Excerpt, Plot, Target, Window};
use crate::ui::App;
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::table::Handlers;

/// With its title.
const LOWEST_CHART: usize = 4;

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare,
    step,
    wheel: Some(wheel),
    click,
    act,
    back,
    ..Handlers::drawing(draw::draw)
};

#[derive(Debug, Default)]
pub(crate) struct Charts {
    viewport: Viewport,
    /// Among the lanes, and then the series.
    list: Cursor,
    pub(crate) spans: SpanTable,
    /// The span that the user last clicked or zoomed to. The cursor crosses every lane, so it cannot say which is meant.
    pointed: Option<model::Span>,
    /// Absent while there is nothing to chart.
    prepared: Option<Prepared>,
    /// What has been read again, for a window that the store has only coarsely.
    pub(crate) recalled: Option<(Recall, Vec<Excerpt>)>,
}

/// What a frame shows.
#[derive(Debug)]
struct Prepared {
    whole: Window,
    window: Window,
    /// Two to a cell.
    columns: usize,
    /// The cursor, if it is in the window.
    cursor: Option<Timestamp>,
    /// How many lanes and series are charted, on screen or not.
    count: usize,
    lanes: Vec<Lane>,
    plots: Vec<Charted>,
    /// The rows that the lanes and the plots share.
    height: usize,
    marks: Option<Marks>,
}

/// One series on the screen.
#[derive(Debug)]
struct Charted {
    series: SeriesId,
    plot: Plot,
    /// It has never changed, or has counted one event, so its title says all.
    is_flat: bool,
    /// Over how many nanoseconds it is averaged, if it is.
    smoothing: Option<f64>,
}

fn step(app: &mut App, way: Move) {
    let Some((view, _, data)) = app.view_mut() else {
        return;
    };
    let Charts {
        viewport,
        list,
        prepared,
        ..
    } = &mut view.charts;
    let (Some(whole), Some(prepared)) = (data.snapshot.window, prepared) else {
        return;
    };

    let cells = prepared.columns / 2;
    match way {
        Move::Home => {
            viewport.hold(viewport.window(whole, data.is_live), whole.start);
            viewport.cursor = None;
        }
        Move::End => viewport.follow(),
        Move::Left => viewport.step_cursor(Way::Back, cells, whole, data.is_live),
        Move::Right => viewport.step_cursor(Way::Forth, cells, whole, data.is_live),
        Move::Up | Move::Down | Move::PageUp | Move::PageDown => list.step(way, prepared.count),
    }
}

fn wheel(app: &mut App, way: Move) -> ActionResult {
    let way = if way == Move::Up {
        Way::Forth
    } else {
        Way::Back
    };
    act(app, PaneAction::Zoom(way))
}

fn click(app: &mut App, x: usize, y: usize) {
    if let Some((view, ..)) = app.view_mut() {
        view.charts.click(x, y);
    }
}

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    let (view, _, data) = app.view_mut().ok_or(Refusal::NoTarget)?;
    let (Some(whole), Some(_)) = (data.snapshot.window, &view.charts.prepared) else {
        return Ok(());
    };

    let viewport = &mut view.charts.viewport;
    match action {
        PaneAction::Zoom(way) => viewport.zoom(way, whole, data.is_live),
        PaneAction::Pan(way) => viewport.pan(way, whole, data.is_live),
        PaneAction::FitAll => {
            viewport.fit_all();
            latency::choose(view, None, data);
        }
        PaneAction::Mark => {
            let window = viewport.window(whole, data.is_live);
            viewport.hold(window, window.end);
            latency::choose(view, Some(window), data);
            app.show_message(
                "spans, layers (3) and functions (6) now count only this range; 0 drops it",
            );
        }
        PaneAction::Functions => {
            let span = view.charts.selected_span();
            let span =
                span.ok_or("put the cursor on a span with h and l, or choose one with Tab")?;
            let name = Arc::clone(&span.name);
            spans::show_functions(app, name);
        }
        _ => {}
    }
    Ok(())
}

fn back(app: &mut App) -> bool {
    let Some((view, ..)) = app.view_mut() else {
        return false;
    };
    view.charts.viewport.cursor.take().is_some()
}

fn prepare(app: &mut App, area: Rect) {
    let Some((view, target, data)) = app.view_mut() else {
        return;
    };
    let charts = &mut view.charts;
    let charted = view.choice.charted(target);
    charts.prepared = None;
    let Some(whole) = data.snapshot.window else {
        return;
    };

    let window = charts.viewport.window(whole, data.is_live);
    let columns = plot::columns(area.width.into());
    let cursor = charts
        .viewport
        .cursor
        .filter(|cursor| window.contains(*cursor));
    let lanes = data.with_target(|target_data| {
        let all = target_data.spans.lanes();
        Some(Vec::from_iter(all.map(|(name, spans)| {
            Lane::of(name, spans, window, columns / 2, cursor)
        })))
    });
    let mut lanes = lanes.unwrap_or_default();
    let count = lanes.len() + charted.len();
    if count == 0 {
        return;
    }
    let marks = data.with_target(|target_data| Marks::of(target_data, window, columns / 2, cursor));

    // Under the plots go the time axis and the marks.
    let below = 1 + if marks.is_some() { Marks::HEIGHT } else { 0 };
    let height = usize::from(area.height).saturating_sub(below);
    charts.scroll(count, height, |index| {
        match index.checked_sub(lanes.len()) {
            None => lanes[index].height(),
            Some(nth) if is_flat(charted[nth], target, whole, data) => 1,
            Some(_) => LOWEST_CHART,
        }
    });
    let shown = charts.list.shown();
    let shown_series =
        shown.start.saturating_sub(lanes.len())..shown.end.saturating_sub(lanes.len());
    lanes.truncate(shown.end);
    lanes.drain(..shown.start.min(lanes.len()));

    let mut plots = Vec::new();
    for &series in &charted[shown_series] {
        let is_flat = is_flat(series, target, whole, data);
        let plot = data.with_target(|target_data| {
            let is_needed = !is_flat || cursor.is_some();
            is_needed.then(|| target_data.histories[series.index()].plot(window, columns))
        });
        let blank = || Plot {
            columns: vec![None; columns],
            is_coarse: false,
        };
        plots.push(Charted {
            series,
            plot: plot.unwrap_or_else(blank),
            is_flat,
            smoothing: None,
        });
    }

    let mut prepared = Prepared {
        whole,
        window,
        columns,
        cursor,
        count,
        lanes,
        plots,
        height,
        marks,
    };
    let wanted = charts.refine(&mut prepared, target, data);
    for charted in &mut prepared.plots {
        let index = charted.series.index();
        if !charted.is_flat && target.counters[index].info.class == Class::Delta {
            charted.smoothing = charted.plot.smooth(window, &target.stats[index]);
        }
    }
    charts.prepared = Some(prepared);
    app.wanted = wanted;
}

fn is_flat(series: SeriesId, target: &Target, whole: Window, data: &Data) -> bool {
    // One event in all, as when a network is loaded, has no shape either.
    let is_delta = target.counters[series.index()].info.class == Class::Delta;
    if is_delta && target.stats[series.index()].sum == 1 {
        return true;
    }

    let all = data
        .with_target(|target_data| target_data.histories[series.index()].plot(whole, 1).columns[0]);
    all.is_none_or(|all| all.min == all.max)
}

impl Charts {
    /// Puts the cursor on the clicked cell, and on the span that is drawn there.
    fn click(&mut self, x: usize, y: usize) {
        let (Some(prepared), Some(cell)) = (&self.prepared, x.checked_sub(GUTTER)) else {
            return;
        };
        let mut time = prepared.window.time_of(2 * cell + 1, prepared.columns);
        let mut top = 0;
        self.pointed = None;
        for lane in &prepared.lanes {
            if let Some(span) = y.checked_sub(top).and_then(|line| lane.span_at(line, cell)) {
                time = time.clamp(span.start, span.end);
                self.pointed = Some(span.clone());
            }
            top += lane.height();
        }
        self.viewport.hold(prepared.window, prepared.window.end);
        self.viewport.cursor = Some(time);
    }

    /// Zooms to a span, and scrolls its lane into view.
    fn point_at(&mut self, span: model::Span, data: &Data) {
        let lane = data.with_target(|stored| {
            stored
                .spans
                .lanes()
                .position(|(name, _)| name == &*span.lane)
        });
        if let Some(lane) = lane.filter(|lane| !self.list.shown().contains(lane)) {
            self.list.index = lane;
        }
        self.viewport.centre(span.start, span.nanos());
        self.pointed = Some(span);
    }

    /// The span that was pointed at, while the cursor is on it. Otherwise the innermost span under the cursor,
    /// looking first in the lane that was pointed at.
    fn selected_span(&self) -> Option<&model::Span> {
        let cursor = self.viewport.cursor?;
        let mut lanes = Vec::from_iter(&self.prepared.as_ref()?.lanes);
        if let Some(span) = &self.pointed {
            if (span.start..=span.end).contains(&cursor) {
                return Some(span);
            }
            lanes.sort_by_key(|lane| lane.name != *span.lane);
        }
        lanes
            .into_iter()
            .find_map(|lane| lane.at_cursor().next_back())
    }

    /// Scrolls to as many of `count` lanes and series as fit in `height`.
    fn scroll(&mut self, count: usize, height: usize, least_height: impl Fn(usize) -> usize) {
        self.list.scroll_to_top(count, 1);
        let top = self.list.shown().start;

        // At the end of the list, those above fill what room is left.
        let mut used = 0;
        let fitting = (top..count).chain((0..top).rev()).take_while(|index| {
            used += least_height(*index);
            used <= height
        });
        self.list.scroll_to_top(count, fitting.count().max(1));
    }

    /// Fills in coarse plots from a second reading. If there has been none, returns what to read.
    fn refine(&self, prepared: &mut Prepared, target: &Target, data: &Data) -> Option<Recall> {
        let Prepared {
            window,
            columns,
            ref mut plots,
            ..
        } = *prepared;
        let is_moving =
            self.viewport.is_following() && data.frozen.is_none() && target.phase != Phase::Closed;
        if is_moving
            || !plots
                .iter()
                .any(|charted| charted.plot.is_coarse && !charted.is_flat)
        {
            return None;
        }

        let counters = plots
            .iter()
            .map(|Charted { series, .. }| (*series, target.counters[series.index()].clone()))
            .collect();
        let wanted = Recall {
            target: target.id,
            what: RecallKind::Samples(window, counters),
        };
        let excerpts = match &self.recalled {
            Some((recall, excerpts)) if *recall == wanted => excerpts,
            _ => return Some(wanted),
        };

        for (Charted { plot, .. }, excerpt) in plots.iter_mut().zip(excerpts) {
            // Before the oldest packet that is still kept, the summary is all there is.
            let detail = excerpt.history.plot(window, columns).columns;
            let first = detail.iter().position(Option::is_some).unwrap_or(columns);
            plot.columns[first..].copy_from_slice(&detail[first..]);
        }
        None
    }
}
