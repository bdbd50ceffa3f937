//! The line over a chart: its counter's value, now or at the cursor, and its totals.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use crate::model::{Class, Counter, CounterInfo, units};
use crate::store::{Column, Stats};
use crate::ui::Theme;
use crate::ui::panes::plot::reading;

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

pub(super) fn title(
    counter: &Counter,
    stats: &Stats,
    at_cursor: Option<&[Option<Column>]>,
    style: Style,
    theme: Theme,
) -> Line<'static> {
    let info = &counter.info;
    let value = match at_cursor {
        Some(columns) => Span::styled(value_in(columns, info), theme.accent().bold()),
        None => {
            let latest = stats.shown().map(|value| with_units(value, info));
            Span::styled(latest.unwrap_or_default(), theme.strong())
        }
    };

    Line::from(vec![
        Span::styled(format!("{}  ", counter.label()), style.bold()),
        value,
        Span::styled(summary(stats, info), theme.dim()),
    ])
}

fn value_in(columns: &[Option<Column>], info: &CounterInfo) -> String {
    let extremes = columns
        .iter()
        .flatten()
        .map(|column| (column.min, column.max));
    let Some((min, max)) = extremes.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
        return "no value here".into();
    };
    if reading(min, info) == reading(max, info) {
        return with_units(max, info);
    }

    let (low, high) = units::extremes(min, max, info.multiplier);
    format!(
        "{} to {}",
        units::scaled_amount(low, info.multiplier),
        with_units(high, info)
    )
}

fn summary(stats: &Stats, info: &CounterInfo) -> String {
    let mut summary = String::new();
    if info.class == Class::Delta {
        let unit = info.units.as_deref().unwrap_or_default();
        let total = units::exact(stats.sum, info.multiplier);
        summary += format!(" · total {total} {unit}").trim_end();
        if let Some(rate) = stats.mean_rate() {
            summary += &format!(" · mean {}", reading(rate, info));
        }
    } else {
        let (low, high) = units::extremes(stats.min, stats.max, info.multiplier);
        summary += &format!(" · min {}", reading(low as f64, info));
        summary += &format!(" · max {}", reading(high as f64, info));
    }

    if info.estimate {
        summary += " · an estimate";
    }
    summary
}
