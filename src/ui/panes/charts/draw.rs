//! Drawing the charts that have been prepared.

use ratatui::style::Style;
use ratatui::text::Span;

use super::title::title;
use super::{Charted, Charts, Prepared};
use crate::model::{Class, CounterInfo, Phase, Quantity, units};
use crate::store::{Column, Plot, Target};
use crate::ui::App;
use crate::ui::panes::canvas::note;
use crate::ui::panes::plot::{self, Chart};
use crate::ui::panes::{Canvas, waiting};
use crate::ui::table::Pane;

pub(super) fn draw(app: &App, canvas: &mut Canvas<'_>) {
    let Some((view, target)) = app.view() else {
        return waiting::draw_no_target(app, canvas);
    };
    let theme = canvas.theme;
    let charts = &view.charts;
    let Some(prepared) = &charts.prepared else {
        return canvas
            .framed(Pane::Charts.title(), [])
            .explain(why_empty(target));
    };
    let Prepared {
        whole,
        window,
        columns,
        height,
        ..
    } = *prepared;

    let mut inside = canvas.framed(Pane::Charts.title(), notes(app, charts, prepared, target));
    let shown = charts.list.shown();
    inside.scrollbar(&shown, prepared.count);

    let cursor = prepared
        .cursor
        .map(|cursor| window.column_of(cursor, columns));
    let flat = prepared
        .plots
        .iter()
        .filter(|charted| charted.is_flat)
        .count();

    let chosen = match charts.spans.current() {
        Some(total) if app.pane() == Pane::Spans => Some(&*total.name),
        _ => None,
    };
    let mut bottom = 0;
    for lane in &prepared.lanes {
        let mut rows = inside.rows(bottom..height.min(bottom + lane.height()));
        lane.draw(&mut rows, cursor.map(|column| column / 2), chosen);
        bottom += lane.height();
    }

    let mut spare = height.saturating_sub(bottom + flat);
    let mut plots_left = prepared.plots.len() - flat;
    for (nth, charted) in prepared.plots.iter().enumerate() {
        let Charted { series, plot, .. } = charted;
        let counter = &target.counters[series.index()];
        let stats = &target.stats[series.index()];
        let style = theme.series(shown.start + prepared.lanes.len() + nth);
        let top = bottom;
        if charted.is_flat {
            bottom += 1;
        } else {
            bottom += spare / plots_left;
            spare -= spare / plots_left;
            plots_left -= 1;
        }

        // The cursor covers a cell, which is two columns.
        let at_cursor = cursor.map(|column| {
            let first = column / 2 * 2;
            &plot.columns[first.min(columns)..(first + 2).min(columns)]
        });
        let name = Span::styled(view.picker.names.label(counter) + "  ", style.bold());
        let mut title = title(name, &counter.info, stats, charted, at_cursor, theme);
        if let Some(total) = plot::across_cores(counter, target) {
            title.push_span(Span::styled(format!(" · {total}"), theme.dim()));
        }
        inside.line(top, title);
        draw_plot(
            &mut inside.rows(top + 1..bottom),
            plot,
            &counter.info,
            style,
            cursor,
        );
    }

    let axis = plot::time_axis(window, whole.start, inside.width());
    inside.line(height, axis.style(theme.dim()));
    if let Some(marks) = &prepared.marks {
        inside
            .rows(height + 1..usize::MAX)
            .lines(marks.lines(theme));
    }
}

fn draw_plot(
    canvas: &mut Canvas<'_>,
    plot: &Plot,
    info: &CounterInfo,
    style: Style,
    cursor: Option<usize>,
) {
    // Only the labels get the multiplier's size, with which a value might overflow.
    let sign = info.multiplier.signum();
    let signed = |column: Column| {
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
        .map(|column| column.map(signed))
        .collect();

    let chart = Chart {
        columns: &columns,
        from_zero: info.class != Class::Absolute,
        label: &|value| axis_label(value, info),
        style,
        cursor,
    };
    chart.draw(canvas);
}

/// A rate says so, to two figures if three leave no room: `378ms/s`, `7.9ms/s`.
fn axis_label(value: f64, info: &CounterInfo) -> String {
    let amount = Quantity::of(info).unsigned().without_word().rounded(value);
    match info.class {
        Class::Delta if value == 0.0 => return "0".into(),
        Class::Delta => {}
        _ => return amount,
    }

    let mut rate = amount.replace(' ', "") + "/s";
    if rate.len() >= plot::GUTTER
        && let Some((number, unit)) = amount.split_once(' ')
        && let (Some((_, fraction)), Ok(number)) = (number.split_once('.'), number.parse::<f64>())
    {
        rate = format!("{number:.*}{unit}/s", fraction.len() - 1);
    }
    if rate.len() < plot::GUTTER {
        rate
    } else {
        amount
    }
}

fn why_empty(target: &Target) -> &'static str {
    if target.abilities.select {
        "No values to chart yet. On screen 1, pick counters with Space and send the selection with Enter."
    } else {
        "No counter of this target has values so far."
    }
}

fn notes<'t>(app: &App, charts: &Charts, prepared: &Prepared, target: &'t Target) -> [Span<'t>; 5] {
    let theme = app.theme;
    let Prepared {
        whole,
        window,
        columns,
        count,
        ..
    } = *prepared;

    let place = if let Some(cursor) = prepared.cursor {
        let moment = plot::moment(cursor, whole.start, window.nanos() / columns.max(1) as i64);
        Span::styled(format!("cursor {moment}"), theme.accent())
    } else if !app.data.is_live || target.phase == Phase::Closed {
        Span::default()
    } else if charts.viewport.is_following() {
        Span::styled("following", theme.good())
    } else {
        Span::styled("G follows", theme.pending())
    };
    let span = units::time(window.nanos() as f64);
    let all = units::time(whole.nanos().max(window.nanos()) as f64);
    let range = app.view().and_then(|(view, _)| view.range.label(&app.data));
    let shown = charts.list.shown();
    let part = format!("{}-{} of {count}", shown.start + 1, shown.end);

    [
        Span::raw(target.name()),
        Span::raw(format!("{span} of {all}")),
        place,
        Span::styled(range.unwrap_or_default(), theme.pending()),
        note(shown.len() < count, part, theme.dim()),
    ]
}
