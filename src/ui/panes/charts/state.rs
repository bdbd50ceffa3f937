//! The Charts screen's state, and reading from the store what the next frame shows.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::lanes::{Colours, Lane};
use super::marks::Marks;
use super::thread_lanes::ThreadLanes;
use super::viewport::Viewport;
use crate::model::{self, Class, Phase, SeriesId, Timestamp};
use crate::query::{Recall, RecallKind};
use crate::store::{Plot, SeriesExcerpt, SpanTotal, Target, Window};
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::pane::TargetContext;
use crate::ui::range::Reading;
use crate::ui::screen::Pane;
use crate::ui::widgets::plot::{self, GUTTER};

/// The least height of a chart, with its title.
const LOWEST_CHART: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Charts {
    pub(super) viewport: Viewport,
    /// Scrolls through the lanes of spans, and then the series.
    pub(super) list: Cursor,
    /// The rows of the table of spans.
    pub(crate) totals: Vec<SpanTotal>,
    /// Whether `totals` count only the chosen range.
    pub(super) is_of_range: bool,
    pub(super) table: Cursor,
    pub(super) colours: Colours,
    pub(crate) threads: ThreadLanes,
    /// The span that the user last clicked or zoomed to. The cursor crosses every lane, so it cannot say which is meant.
    pointed: Option<model::Span>,
    /// `None` while there is nothing to chart.
    pub(super) prepared: Option<Prepared>,
    /// The replay that would give the detail of a window that the store has only in summary.
    pub(crate) wanted: Option<Recall>,
    /// The last such replay, with the samples that it found.
    pub(crate) recalled: Option<(Recall, Vec<SeriesExcerpt>)>,
}

/// What a frame shows.
#[derive(Debug)]
pub(super) struct Prepared {
    /// All the time that has anything to chart.
    pub(super) whole: Window,
    pub(super) window: Window,
    /// How many columns of data a chart has: two for each cell.
    pub(super) columns: usize,
    /// The cursor, if it is in the window.
    pub(super) cursor: Option<Timestamp>,
    pub(super) lanes: Vec<Lane>,
    pub(super) plots: Vec<Charted>,
    /// The rows that the lanes and the plots share.
    pub(super) height: usize,
    pub(super) marks: Option<Marks>,
}

/// One series on the screen.
#[derive(Debug)]
pub(super) struct Charted {
    pub(super) series: SeriesId,
    pub(super) plot: Plot,
    /// The series has never changed, or has counted only one event, so it gets a title and no chart.
    pub(super) is_flat: bool,
    /// The width of its moving average in nanoseconds, if it has one.
    pub(super) smoothing: Option<f64>,
}

pub(crate) fn prepare(charts: &mut Charts, cx: &TargetContext<'_>, area: Rect) {
    let TargetContext { data, target, .. } = *cx;
    let charted = cx.choice.charted(target);
    charts.prepared = None;
    let Some(whole) = data.snapshot.window else {
        return;
    };

    charts.viewport.is_live = data.is_live;
    let window = charts.viewport.window(whole);
    let columns = plot::columns(usize::from(area.width).saturating_sub(charts.threads.indent));
    let cursor = charts.viewport.cursor.filter(|at| window.contains(*at));
    let chosen = charts
        .current_total()
        .filter(|_| cx.console.focus == Pane::Spans);
    let chosen = || chosen.map(|total| Arc::clone(&total.name));
    let lanes = data.with_target(|target_data| {
        let lane = |(name, spans)| Lane::of(name, spans, window, columns / 2, cursor, chosen());
        Some(Vec::from_iter(target_data.spans.lanes().map(lane)))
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

    charts.wanted = charts.refine(&mut plots, window, columns, cx);
    for charted in &mut plots {
        let index = charted.series.index();
        if !charted.is_flat && target.counters[index].info.class == Class::Delta {
            charted.smoothing = charted.plot.smooth(window, &target.stats[index]);
        }
    }
    charts.prepared = Some(Prepared {
        whole,
        window,
        columns,
        cursor,
        lanes,
        plots,
        height,
        marks,
    });
}

fn is_flat(series: SeriesId, target: &Target, whole: Window, data: &Data) -> bool {
    // A counter that has seen only one event, such as the loading of a network, is not worth a chart either.
    let is_delta = target.counters[series.index()].info.class == Class::Delta;
    if is_delta && target.stats[series.index()].sum == 1 {
        return true;
    }

    let all = data
        .with_target(|target_data| target_data.histories[series.index()].plot(whole, 1).columns[0]);
    all.is_none_or(|all| all.min == all.max)
}

impl Charts {
    /// Takes the newest threads and totals of spans, and keeps the table's cursor on the same name.
    pub(crate) fn refresh(&mut self, cx: &TargetContext<'_>) {
        self.wanted = None;
        if cx.data.frozen.is_none() || self.threads.len() == 0 {
            cx.data.with_target(|stored| {
                self.threads.refresh(stored, cx.console.body.width.into());
                Some(())
            });
        }

        let excerpt = match &cx.range.reading {
            Reading::Done(excerpt) => Some(excerpt),
            _ => None,
        };
        if cx.data.frozen.is_some()
            && !self.totals.is_empty()
            && self.is_of_range == excerpt.is_some()
        {
            return;
        }

        let chosen = self.current_total().map(|total| Arc::clone(&total.name));
        self.is_of_range = excerpt.is_some();
        let totals = match excerpt {
            Some(excerpt) => Some(excerpt.data.span_totals()),
            None => cx.data.with_target(|stored| Some(stored.span_totals())),
        };
        self.totals = totals.unwrap_or_default();
        self.colours = Colours::of(&self.totals);
        let is_chosen = |total: &SpanTotal| Some(&total.name) == chosen.as_ref();
        self.table.index = self.totals.iter().position(is_chosen).unwrap_or(0);
    }

    pub(super) fn current_total(&self) -> Option<&SpanTotal> {
        self.totals.get(self.table.index)
    }

    /// Puts the cursor on the clicked cell, and on the span that is drawn there.
    pub(super) fn click(&mut self, x: usize, y: usize) {
        let (Some(prepared), Some(cell)) =
            (&self.prepared, x.checked_sub(self.threads.indent + GUTTER))
        else {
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
    pub(super) fn point_at(&mut self, span: model::Span, data: &Data) {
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
    pub(super) fn selected_span(&self) -> Option<&model::Span> {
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

    /// Scrolls the list of `count` lanes and series, and shows as many of them as fit in `height` lines.
    fn scroll(&mut self, count: usize, height: usize, least_height: impl Fn(usize) -> usize) {
        self.list.scroll_to_top(count, 1);
        let top = self.list.shown().start;

        // At the end of the list, the entries above the top fill whatever room is left.
        let mut used = 0;
        let fitting = (top..count).chain((0..top).rev()).take_while(|index| {
            used += least_height(*index);
            used <= height
        });
        self.list.scroll_to_top(count, fitting.count().max(1));
    }

    /// Fills in coarse plots from a replay of their window. Returns that replay if it has yet to be run.
    fn refine(
        &self,
        plots: &mut [Charted],
        window: Window,
        columns: usize,
        cx: &TargetContext<'_>,
    ) -> Option<Recall> {
        let TargetContext { data, target, .. } = cx;
        let is_moving =
            self.viewport.is_following() && data.frozen.is_none() && target.phase != Phase::Closed;
        let is_coarse = |charted: &Charted| charted.plot.is_coarse && !charted.is_flat;
        if is_moving || !plots.iter().any(is_coarse) {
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
            // A replay starts at the oldest packet that is still kept. Before that, keep the summary.
            let detail = excerpt.history.plot(window, columns).columns;
            let first = detail.iter().position(Option::is_some).unwrap_or(columns);
            plot.columns[first..].copy_from_slice(&detail[first..]);
        }
        None
    }
}
