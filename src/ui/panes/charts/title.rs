//! The line over a chart: its counter's value, now or at the cursor, and its totals.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::state::Charted;
use crate::model::{Class, CounterInfo, Quantity, units};
use crate::store::{Column, Stats};
use crate::ui::theme::{ACCENT, DIM, STRONG};
use crate::ui::widgets::plot::reading;

pub(super) fn title(
    name: Span<'static>,
    info: &CounterInfo,
    stats: &Stats,
    charted: &Charted,
    at_cursor: Option<&[Option<Column>]>,
) -> Line<'static> {
    let value = match at_cursor {
        Some(columns) => Span::styled(value_in(columns, info), ACCENT.bold()),
        None => {
            let latest = stats
                .shown()
                .map(|value| reading(value, Quantity::of(info), info.class));
            Span::styled(latest.unwrap_or_default(), STRONG)
        }
    };
    Line::from(vec![
        name,
        value,
        Span::styled(summary(stats, info, charted), DIM),
    ])
}

fn value_in(columns: &[Option<Column>], info: &CounterInfo) -> String {
    let extremes = columns.iter().flatten().map(|one| (one.min, one.max));
    let Some((min, max)) = extremes.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))) else {
        return "no value here".into();
    };

    let quantity = Quantity::of(info);
    let (low, high) = units::extremes(min, max, info.multiplier);
    let upper = reading(high, quantity, info.class);
    if reading(low, quantity, info.class) == upper {
        upper
    } else if quantity.is_time() {
        format!("{} to {upper}", reading(low, quantity, info.class))
    } else {
        format!("{} to {upper}", quantity.without_word().rounded(low))
    }
}

fn summary(stats: &Stats, info: &CounterInfo, charted: &Charted) -> String {
    let quantity = Quantity::of(info);
    let number = quantity.without_word();
    let mut parts = vec![String::new()];
    if charted.is_flat {
        parts.push("flat".into());
    }

    if info.class == Class::Delta {
        parts.push(format!("total {}", number.full(stats.sum)));
        if !charted.is_flat
            && let Some(rate) = stats.mean_rate()
        {
            parts.push(format!("mean {}", number.per_second(rate)));
        }
    } else if !charted.is_flat {
        let (low, high) = units::extremes(stats.min, stats.max, info.multiplier);
        let [min, max] = [low, high].map(|raw| number.rounded(raw as f64));
        parts.push(match min == max {
            true => format!(
                "varies by {}",
                number.unsigned().rounded(high.abs_diff(low) as f64)
            ),
            false => format!("min {min} · max {max}"),
        });
    }

    if let Some(nanos) = charted.smoothing {
        let period = units::short_period(Duration::from_nanos(nanos as u64));
        parts.push(format!("smoothed over {period}"));
    }
    if info.estimate {
        parts.push("an estimate".into());
    }
    parts.join(" · ")
}
