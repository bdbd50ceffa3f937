//! The totals of the counters that were sampled.

use crate::export::document::Column::{Name, Number};
use crate::export::document::{Document, Table};
use crate::model::{Class, Counter, Namesakes, Quantity, units};
use crate::store::{Stats, Target};

pub(super) fn add(document: &mut Document, target: &Target) {
    let names = Namesakes::among(target.counters.iter());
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
        .map(|(_, counter, stats)| delta_row(counter, stats, &names));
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
        .map(|(_, counter, stats)| level_row(counter, stats, &names));
    document.section("Levels", Table::new(columns, rows));
}

fn name(counter: &Counter, names: &Namesakes) -> String {
    names.label(counter)
        + if counter.info.estimate {
            " (estimate)"
        } else {
            ""
        }
}

fn delta_row(counter: &Counter, stats: &Stats, names: &Namesakes) -> [String; 6] {
    let quantity = Quantity::of(&counter.info);
    let number = quantity.without_word();
    [
        counter.id.to_string(),
        name(counter, names),
        stats.count.to_string(),
        number.full(stats.sum),
        stats
            .mean_rate()
            .map_or("-".into(), |rate| number.rounded(rate)),
        quantity.word().into(),
    ]
}

fn level_row(counter: &Counter, stats: &Stats, names: &Namesakes) -> [String; 8] {
    let quantity = Quantity::of(&counter.info);
    let number = quantity.without_word();
    let full = |raw: i64| number.full(raw.into());
    let mean = match stats.mean() {
        // A large mean is written out like its neighbours.
        Some(mean) if mean.abs() >= 1e3 => full(mean.round() as i64),
        Some(mean) => number.rounded(mean),
        None => "-".into(),
    };
    let (low, high) = units::extremes(stats.min, stats.max, counter.info.multiplier);
    [
        counter.id.to_string(),
        name(counter, names),
        stats.count.to_string(),
        full(stats.last.1),
        full(low),
        mean,
        full(high),
        quantity.word().into(),
    ]
}
