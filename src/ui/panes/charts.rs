//! The picked counters over time, one under another, with zoom, pan and a cursor.

use ratatui::text::{Line, Span};

use super::Canvas;
use super::plot::{self, Chart, GUTTER, reading};
use crate::model::{Class, Counter, CounterInfo, Phase, SeriesId, Timestamp, units};
use crate::store::{Column, Excerpt, Plot, Stats, Target, Window};
use crate::ui::Theme;
use crate::ui::choice::Choice;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::{Action, Move, Way};
use crate::ui::recall::{Recall, Recalled};

/// A live chart shows everything until there is more than this.
const LIVE_SPAN_NS: i64 = 60_000_000_000;
const SHORTEST_SPAN_NS: i64 = 1000;
/// With its title.
const LOWEST_CHART: usize = 4;

#[derive(Debug, Default)]
pub(crate) struct Charts {
    /// In nanoseconds; absent until the user zooms.
    span: Option<i64>,
    /// Absent while following the newest.
    end: Option<Timestamp>,
    cursor: Option<Timestamp>,
    list: Cursor,
    /// From the last frame: the window, its width in cells, and how many charts there are.
    drawn: Option<(Window, usize, usize)>,
    /// What the last frame could show only coarsely, and what has been read again for it.
    pub(crate) wanted: Option<Recall>,
    pub(crate) recalled: Option<(Recall, Vec<Excerpt>)>,
}

impl Charts {
    fn window(&self, whole: Window, is_live: bool) -> Window {
        let usual = if is_live { LIVE_SPAN_NS } else { i64::MAX };
        let span = self
            .span
            .unwrap_or(usual)
            .min(whole.nanos())
            .max(SHORTEST_SPAN_NS);
        let end = self
            .end
            .unwrap_or(whole.end)
            .min(whole.end)
            .max(whole.start.plus(span));
        Window {
            start: end.plus(-span),
            end,
        }
    }

    pub(crate) fn update(&mut self, action: Action, data: &Data) {
        let (Some(whole), Some((_, cells, count))) = (data.scene.window, self.drawn) else {
            return;
        };
        let window = self.window(whole, data.is_live);
        let (span, sign) = (window.nanos(), |way| if way == Way::Forth { 1 } else { -1 });
        match action {
            Action::Zoom(way) => {
                let new = if way == Way::Forth {
                    span / 2
                } else {
                    span.saturating_mul(2)
                }
                .max(SHORTEST_SPAN_NS);
                let middle =
                    (self.end.is_some() || !data.is_live).then(|| window.start.plus(span / 2));
                let keep_still = |pivot: Timestamp| {
                    pivot.plus((window.end.since(pivot) as f64 * new as f64 / span as f64) as i64)
                };
                (self.span, self.end) = (Some(new), self.cursor.or(middle).map(keep_still));
            }
            Action::Pan(way) => {
                (self.span, self.end) = (Some(span), Some(window.end.plus(sign(way) * (span / 4))));
                let moved = self.window(whole, data.is_live).end.since(window.end);
                self.cursor = self.cursor.map(|cursor| cursor.plus(moved));
            }
            Action::FitAll => (self.span, self.end) = (Some(i64::MAX), None),
            Action::Move(Move::Home) => {
                (self.span, self.end, self.cursor) = (Some(span), Some(whole.start), None)
            }
            Action::Move(Move::End) => (self.end, self.cursor) = (None, None),
            Action::Move(way @ (Move::Left | Move::Right)) => {
                let step =
                    (span / cells.max(1) as i64).max(1) * if way == Move::Left { -1 } else { 1 };
                let cursor = self
                    .cursor
                    .map_or(window.start.plus(span / 2), |cursor| cursor.plus(step))
                    .clamp(whole.start, whole.end);
                // At an edge, the cursor pushes the window along.
                (self.span, self.end, self.cursor) = (
                    Some(span),
                    Some(window.end.clamp(cursor, cursor.plus(span))),
                    Some(cursor),
                );
            }
            Action::Move(way) => self.list.step(way, count),
            _ => {}
        }
    }

    pub(crate) fn click(&mut self, x: usize) {
        if let Some(((window, cells, _), cell)) = self.drawn.zip(x.checked_sub(GUTTER)) {
            (self.span, self.end, self.cursor) = (
                Some(window.nanos()),
                Some(window.end),
                Some(window.time_of(2 * cell + 1, 2 * cells)),
            );
        }
    }

    /// False if there was none.
    pub(crate) fn drop_cursor(&mut self) -> bool {
        self.cursor.take().is_some()
    }

    pub(crate) fn draw(
        &mut self,
        canvas: &mut Canvas<'_>,
        choice: &Choice,
        target: &Target,
        data: &Data,
    ) {
        let (theme, charted) = (canvas.theme, choice.charted(target));
        self.wanted = None;
        let (Some(whole), false) = (data.scene.window, charted.is_empty()) else {
            let asking = "No values to chart yet. On screen 1, pick counters with Space and send the selection with Enter.";
            return canvas
                .framed("Charts", [])
                .explain(if target.abilities.select {
                    asking
                } else {
                    "No counter of this target has values so far."
                });
        };
        let window = self.window(whole, data.is_live);
        let (width, height) = (
            canvas.width().saturating_sub(2),
            canvas.height().saturating_sub(2),
        );
        let columns = plot::columns(width);
        self.drawn = Some((window, columns / 2, charted.len()));
        let cursor = self.cursor.filter(|cursor| window.contains(*cursor));
        let marks = marks(window, columns / 2, cursor, data, theme);
        let room = height.saturating_sub(1 + marks.len());
        let shown = self
            .list
            .scrolled(charted.len(), (room / LOWEST_CHART).max(1));

        let place = match (cursor, self.end) {
            (Some(cursor), _) => Span::styled(
                format!(
                    "cursor {}",
                    plot::moment(cursor, whole.start, window.nanos() / columns.max(1) as i64)
                ),
                theme.accent(),
            ),
            (None, _) if !data.is_live || target.phase == Phase::Closed => Span::default(),
            (None, None) => Span::styled("following", theme.good()),
            (None, Some(_)) => Span::styled("G follows", theme.pending()),
        };
        let span = format!(
            "{} of {}",
            units::time(window.nanos() as f64),
            units::time(whole.nanos().max(window.nanos()) as f64)
        );
        let part = (shown.len() < charted.len())
            .then(|| format!("{}-{} of {}", shown.start + 1, shown.end, charted.len()));
        let notes = [
            Span::raw(target.name()),
            Span::raw(span),
            place,
            Span::styled(part.unwrap_or_default(), theme.dim()),
        ];
        let mut inside = canvas.framed("Charts", notes);
        inside.scrollbar(&shown, charted.len());
        let plots = self.plots(&charted[shown.clone()], window, columns, target, data);
        let cursor = cursor.map(|cursor| window.column_of(cursor, columns));
        for (nth, (series, plot)) in charted[shown.clone()].iter().zip(plots).enumerate() {
            let (counter, stats) = (
                &target.counters[series.index()],
                &target.stats[series.index()],
            );
            let (style, rows) = (
                theme.series(shown.start + nth),
                nth * room / shown.len()..(nth + 1) * room / shown.len(),
            );
            let at_cursor = cursor.map(|column| {
                &plot.columns[(column & !1).min(columns)..(column / 2 * 2 + 2).min(columns)]
            });
            inside.line(rows.start, title(counter, stats, at_cursor, style, theme));
            // Only the labels get the multiplier's size, with which a value might overflow.
            let (sign, size) = (
                counter.info.multiplier.signum(),
                counter.info.multiplier.abs(),
            );
            let scale = |column: &Column| {
                let [a, b, mean] = [column.min, column.max, column.mean].map(|value| value * sign);
                Column {
                    min: a.min(b),
                    max: a.max(b),
                    mean,
                }
            };
            let columns: Vec<_> = plot
                .columns
                .iter()
                .map(|column| column.as_ref().map(scale))
                .collect();
            let chart = Chart {
                columns: &columns,
                from_zero: counter.info.class != Class::Absolute,
                label: &|value| units::scaled_amount(value, size),
                style,
                cursor,
            };
            chart.draw(&mut inside.rows(rows.start + 1..rows.end));
        }
        inside.line(
            room,
            plot::time_axis(window, whole.start, width).style(theme.dim()),
        );
        marks
            .into_iter()
            .enumerate()
            .for_each(|(nth, line)| inside.line(room + 1 + nth, line));
    }

    /// From the store's history or, where that has been summarised too far, from a second reading.
    fn plots(
        &mut self,
        charted: &[SeriesId],
        window: Window,
        columns: usize,
        target: &Target,
        data: &Data,
    ) -> Vec<Plot> {
        let plot = |series: &SeriesId| {
            data.inspect(|target_data| {
                Some(target_data.histories[series.index()].plot(window, columns))
            })
        };
        let blank = || Plot {
            columns: vec![None; columns],
            is_coarse: false,
        };
        let mut plots: Vec<_> = charted
            .iter()
            .map(|series| plot(series).unwrap_or_else(blank))
            .collect();
        let is_moving =
            self.end.is_none() && data.frozen.is_none() && target.phase != Phase::Closed;
        if is_moving || !plots.iter().any(|plot| plot.is_coarse) {
            return plots;
        }
        let counters = charted
            .iter()
            .map(|series| (*series, target.counters[series.index()].clone()))
            .collect();
        let wanted = Recall {
            target: target.id,
            what: Recalled::Samples(window, counters),
        };
        match &self.recalled {
            Some((recall, excerpts)) if *recall == wanted => {
                for (plot, excerpt) in plots.iter_mut().zip(excerpts) {
                    // Before the oldest packet that is still kept, the summary is all there is.
                    let detail = excerpt.history.plot(window, columns).columns;
                    let first = detail.iter().position(Option::is_some).unwrap_or(columns);
                    plot.columns[first..].copy_from_slice(&detail[first..]);
                }
            }
            _ => self.wanted = Some(wanted),
        }
        plots
    }
}

/// As [`reading`], with the units in their place: `21.2 ms/s`, `10.9 MB`.
fn with_units(value: f64, info: &CounterInfo) -> String {
    let Some(unit) = info.units.as_deref() else {
        return reading(value, info);
    };
    let amount = units::scaled_amount(value, info.multiplier);
    let number =
        amount.trim_end_matches(|c: char| c.is_alphabetic() && ["B", "Hz"].contains(&unit));
    let per = if info.class == Class::Delta { "/s" } else { "" };
    format!("{number} {}{unit}{per}", &amount[number.len()..])
}

fn title(
    counter: &Counter,
    stats: &Stats,
    at_cursor: Option<&[Option<Column>]>,
    style: ratatui::style::Style,
    theme: Theme,
) -> Line<'static> {
    let info = &counter.info;
    let value = match at_cursor.map(|columns| {
        columns
            .iter()
            .flatten()
            .map(|c| (c.min, c.max))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }) {
        Some(Some((min, max))) if reading(min, info) != reading(max, info) => {
            let (low, high) = units::extremes(min, max, info.multiplier);
            format!(
                "{} to {}",
                units::scaled_amount(low, info.multiplier),
                with_units(high, info)
            )
        }
        Some(value) => value.map_or("no value here".into(), |(_, max)| with_units(max, info)),
        None => stats
            .shown()
            .map(|value| with_units(value, info))
            .unwrap_or_default(),
    };
    let unit = info.units.as_deref().unwrap_or_default();
    let summary = match info.class {
        Class::Delta => {
            let mean = stats
                .mean_rate()
                .map(|rate| format!(" · mean {}", reading(rate, info)));
            format!(
                " · total {}{}",
                format!("{} {unit}", units::exact(stats.sum, info.multiplier)).trim_end(),
                mean.unwrap_or_default()
            )
        }
        _ => {
            let (low, high) = units::extremes(stats.min, stats.max, info.multiplier);
            format!(
                " · min {} · max {}",
                reading(low as f64, info),
                reading(high as f64, info)
            )
        }
    };
    Line::from(vec![
        Span::styled(format!("{}  ", counter.label()), style.bold()),
        Span::styled(
            value,
            if at_cursor.is_some() {
                theme.accent().bold()
            } else {
                theme.strong()
            },
        ),
        Span::styled(
            summary + if info.estimate { " · an estimate" } else { "" },
            theme.dim(),
        ),
    ])
}

/// If the target has marks: a line that shows where, and one with the text of the nearest to the cursor.
fn marks(
    window: Window,
    cells: usize,
    cursor: Option<Timestamp>,
    data: &Data,
    theme: Theme,
) -> Vec<Line<'static>> {
    let lines = data.inspect(|target_data| {
        let (mut row, inside) = (vec![' '; cells], || {
            target_data
                .marks
                .iter()
                .filter(|mark| window.contains(mark.time))
        });
        inside().for_each(|mark| {
            row.get_mut(window.column_of(mark.time, cells))
                .into_iter()
                .for_each(|cell| *cell = '▲')
        });
        let nearest = inside()
            .min_by_key(|mark| mark.time.since(cursor.unwrap_or(window.end)).unsigned_abs());
        let words = nearest
            .map(|mark| format!("{}: {}", mark.track, mark.text))
            .unwrap_or_default();
        (!target_data.marks.is_empty()).then(|| {
            [
                ("marks", row.into_iter().collect()),
                (if cursor.is_some() { "nearest" } else { "last" }, words),
            ]
        })
    });
    let line = |(label, text): (&str, String)| {
        Line::from(vec![
            Span::styled(format!("{label:>width$} ", width = GUTTER - 1), theme.dim()),
            Span::styled(text, theme.pending()),
        ])
    };
    lines.into_iter().flatten().map(line).collect()
}
