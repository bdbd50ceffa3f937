//! The totals of the counters that were sampled.

use crate::export::document::Column::{Name, Number};
use crate::export::document::{Document, Table};
use crate::model::{Class, Counter, CounterInfo, Namesakes, Quantity, units};
use crate::query::cores::{AcrossCores, across_cores};
use crate::store::{Stats, Target};

impl AcrossCores<'_> {
    fn row(&self) -> [String; 6] {
        let info = &self.counter.info;
        let quantity = Quantity::of(info);
        let number = quantity.without_word();
        [
            self.counter.id.to_string(),
            format!("{} [all]{}", info.name, estimate(self.counter)),
            self.samples.to_string(),
            number.full(self.sum),
            self.rate.map_or("-".into(), |rate| number.rounded(rate)),
            quantity.word().into(),
        ]
    }
}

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
    let mut sums = across_cores(target).into_iter().peekable();
    let mut rows = Vec::new();
    for (_, counter, stats) in &deltas {
        if let Some(sum) = sums.next_if(|sum| std::ptr::eq(sum.counter, *counter)) {
            rows.push(sum.row());
        }
        rows.push(delta_row(counter, stats, &names));
    }
    document.section("Counters", Table::new(columns, rows));
    let at_exit = deltas
        .iter()
        .map(|(_, counter, _)| &counter.info)
        .filter(|info| info.description == CounterInfo::AT_EXIT);
    let mut partial = Vec::from_iter(at_exit.map(|info| info.name.as_str()));
    partial.dedup();
    if !partial.is_empty() {
        document.caveat(format!("{}: {}.", CounterInfo::AT_EXIT, partial.join(", ")));
    }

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

fn estimate(counter: &Counter) -> &'static str {
    if counter.info.estimate {
        " (estimate)"
    } else {
        ""
    }
}

fn name(counter: &Counter, names: &Namesakes) -> String {
    names.label(counter) + estimate(counter)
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
