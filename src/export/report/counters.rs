//! The totals of the counters that were sampled.

use crate::export::document::Column::{Name, Number};
use crate::export::document::{Document, Table};
use crate::model::{Class, Counter, units};
use crate::store::{Stats, Target};

pub(super) fn add(document: &mut Document, target: &Target) {
    let sampled = target.in_order().filter(|(_, _, stats)| stats.count > 0);
    let (deltas, levels): (Vec<_>, Vec<_>) =
        sampled.partition(|(_, counter, _)| counter.info.class == Class::Delta);

    let columns = [
        Number("id"),
        Name("name"),
        Number("samples"),
        Number("total"),
        Number("per second"),
        Name("units"),
    ];
    let rows = deltas
        .iter()
        .map(|(_, counter, stats)| delta_row(counter, stats));
    document.section("Counters", Table::new(columns, rows));

    let columns = [
        Number("id"),
        Name("name"),
        Number("samples"),
        Number("last"),
        Number("min"),
        Number("mean"),
        Number("max"),
        Name("units"),
    ];
    let rows = levels
        .iter()
        .map(|(_, counter, stats)| level_row(counter, stats));
    document.section("Levels", Table::new(columns, rows));
}

fn scaled(counter: &Counter, raw: Option<f64>) -> String {
    raw.map_or("-".into(), |raw| {
        units::scaled_amount(raw, counter.info.multiplier)
    })
}

fn name(counter: &Counter) -> String {
    counter.label()
        + if counter.info.estimate {
            " (estimate)"
        } else {
            ""
        }
}

fn delta_row(counter: &Counter, stats: &Stats) -> [String; 6] {
    [
        counter.id.to_string(),
        name(counter),
        stats.count.to_string(),
        units::exact(stats.sum, counter.info.multiplier),
        scaled(counter, stats.mean_rate()),
        counter.info.units.clone().unwrap_or_default(),
    ]
}

fn level_row(counter: &Counter, stats: &Stats) -> [String; 8] {
    let exact = |raw: i64| units::exact(raw.into(), counter.info.multiplier);
    let mean = match stats.mean() {
        // A large mean is written out like its neighbours.
        Some(mean) if mean.abs() >= 1e3 => exact(mean.round() as i64),
        mean => scaled(counter, mean),
    };
    let (low, high) = units::extremes(stats.min, stats.max, counter.info.multiplier);
    [
        counter.id.to_string(),
        name(counter),
        stats.count.to_string(),
        exact(stats.last.1),
        exact(low),
        mean,
        exact(high),
        counter.info.units.clone().unwrap_or_default(),
    ]
}
