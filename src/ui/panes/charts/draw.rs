//! Drawing the charts that have been prepared.

use ratatui::style::Style;
use ratatui::text::Span;

use super::state::{Charted, Charts, Prepared};
use super::title::title;
use crate::model::{Class, CounterInfo, Phase, Quantity, units};
use crate::store::{Column, Plot, Target};
use crate::ui::pane::TargetContext;
use crate::ui::screen::Pane;
use crate::ui::theme::{self, ACCENT, DIM, PENDING};
use crate::ui::widgets::canvas::{Canvas, follow_note, note};
use crate::ui::widgets::plot::{self, Chart};

pub(crate) fn draw(charts: &Charts, cx: &TargetContext<'_>, canvas: &mut Canvas<'_>) {
    let target = cx.target;
    let Some(prepared) = &charts.prepared else {
        return canvas.empty(Pane::Charts.title(), why_empty(target));
    };
    let (window, columns, height) = (prepared.window, prepared.columns, prepared.height);

    let mut inside = canvas.framed(Pane::Charts.title(), notes(charts, prepared, cx));
    let shown = charts.list.shown();
    inside.scrollbar(&charts.list);

    let cursor = prepared.cursor.map(|at| window.column_of(at, columns));
    let flat = prepared.plots.iter().filter(|plot| plot.is_flat).count();
    let indent = charts.threads.indent;
    let mut bottom = 0;
    for lane in &prepared.lanes {
        let mut rows = inside.rows(bottom..height.min(bottom + lane.height()));
        lane.draw(
            &mut rows,
            indent,
            cursor.map(|column| column / 2),
            &charts.colours,
        );
        bottom += lane.height();
    }

    let mut spare = height.saturating_sub(bottom + flat);
    let mut plots_left = prepared.plots.len() - flat;
    for (nth, charted) in prepared.plots.iter().enumerate() {
        let Charted { series, plot, .. } = charted;
        let counter = &target.counters[series.index()];
        let stats = &target.stats[series.index()];
        let style = theme::series(shown.start + prepared.lanes.len() + nth);
        let top = bottom;
        if charted.is_flat {
            bottom += 1;
        } else {
            bottom += spare / plots_left;
            spare -= spare / plots_left;
            plots_left -= 1;
        }

        // The cursor covers one cell, which shows two columns of data.
        let at_cursor = cursor.map(|column| {
            let first = column / 2 * 2;
            &plot.columns[first.min(columns)..(first + 2).min(columns)]
        });
        let name = Span::styled(cx.data.names.label(counter) + "  ", style.bold());
        let mut title = title(name, &counter.info, stats, charted, at_cursor);
        if let Some(total) = plot::across_cores(counter, target) {
            title.push_span(Span::styled(format!(" · {total}"), DIM));
        }
        inside.line(top, title);
        let mut rows = inside.rows(top + 1..bottom);
        draw_plot(
            &mut rows.columns(indent..usize::MAX),
            plot,
            &counter.info,
            style,
            cursor,
        );
    }

    let mut inside = inside.columns(indent..usize::MAX);
    let axis = plot::time_axis(window, prepared.whole.start, inside.width());
    inside.line(height, axis);
    if let Some(marks) = &prepared.marks {
        inside.rows(height + 1..usize::MAX).lines(marks.lines());
    }
}

fn draw_plot(
    canvas: &mut Canvas<'_>,
    plot: &Plot,
    info: &CounterInfo,
    style: Style,
    cursor: Option<usize>,
) {
    // Apply only the multiplier's sign to the values. Its size could overflow them, so the labels apply that.
    let sign = info.multiplier.signum();
    let signed = |column: Column| {
        let [a, b, mean] = [column.min, column.max, column.mean].map(|value| value * sign);
        Column {
            min: a.min(b),
            max: a.max(b),
            mean,
        }
    };
    let columns = Vec::from_iter(plot.columns.iter().map(|column| column.map(signed)));

    let chart = Chart {
        columns: &columns,
        from_zero: info.class != Class::Absolute,
        label: &|value| axis_label(value, info),
        style,
        cursor,
    };
    chart.draw(canvas);
}

/// A label for a chart's scale. A rate ends in `/s`, and drops a digit if the label would not fit: `378kB/s`,
/// `7.9kB/s`.
fn axis_label(value: f64, info: &CounterInfo) -> String {
    let quantity = Quantity::of(info).unsigned().without_word();
    let amount = quantity.rounded(value);
    match info.class {
        Class::Delta if value == 0.0 => return "0".into(),
        Class::Delta if quantity.is_time() => return quantity.per_second(value),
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
        "No values to chart yet. On screen <console-screen>, pick counters with <pick> and send the selection with <send>."
    } else {
        "No counter of this target has values so far."
    }
}

fn notes<'t>(charts: &Charts, prepared: &Prepared, cx: &TargetContext<'t>) -> [Span<'t>; 5] {
    let (whole, window, columns) = (prepared.whole, prepared.window, prepared.columns);
    let (target, count) = (cx.target, charts.list.len());
    let place = if let Some(cursor) = prepared.cursor {
        let moment = plot::moment(cursor, whole.start, window.nanos() / columns.max(1) as i64);
        Span::styled(format!("cursor {moment}"), ACCENT)
    } else if !cx.data.is_live || target.phase == Phase::Closed {
        Span::default()
    } else {
        follow_note(charts.viewport.is_following(), cx.keys)
    };
    let span = units::time(window.nanos() as f64);
    let all = units::time(whole.nanos().max(window.nanos()) as f64);
    let range = cx.range.label(cx.data);
    let shown = charts.list.shown();
    let part = format!("{}-{} of {count}", shown.start + 1, shown.end);

    [
        Span::raw(target.name()),
        Span::raw(format!("{span} of {all}")),
        place,
        Span::styled(range.unwrap_or_default(), PENDING),
        note(shown.len() < count, part, DIM),
    ]
}
