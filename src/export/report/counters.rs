//! The totals of the counters that were sampled.

use rustc_hash::FxHashMap;

use crate::export::document::Column::{Name, Number};
use crate::export::document::{Document, Table};
use crate::model::{Class, CountedPart, Counter, CounterInfo, Namesakes, Quantity, units};
use crate::query::cores::{AcrossCores, across_cores};
use crate::store::{Stats, Target};

impl AcrossCores<'_> {
    fn row(&self, target: &Target) -> [String; 6] {
        let info = &self.counter.info;
        // CPU clusters can have counters of one name. The sum is then of one cluster, which its category names.
        let has_namesake = target.series().any(|(_, other, stats)| {
            stats.count > 0 && other.id != self.counter.id && other.info.name == info.name
        });
        let category = if has_namesake {
            format!(" ({})", info.category)
        } else {
            String::new()
        };
        let quantity = Quantity::of(info);
        let number = quantity.without_word();
        [
            self.counter.id.to_string(),
            format!("{} [all]{category}{}", info.name, estimate(self.counter)),
            self.samples.to_string(),
            number.full(self.sum),
            self.rate.map_or("-".into(), |rate| number.rounded(rate)),
            quantity.word().into(),
        ]
    }
}

pub(super) fn add(document: &mut Document, target: &Target, part: &CountedPart) {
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
    // Each sum goes above the row of its first core.
    let sums = across_cores(target);
    let sums = FxHashMap::from_iter(
        sums.iter()
            .map(|sum| (std::ptr::from_ref(sum.counter), sum)),
    );
    let mut rows = Vec::new();
    for (_, counter, stats) in &deltas {
        rows.extend(
            sums.get(&std::ptr::from_ref(*counter))
                .map(|sum| sum.row(target)),
        );
        rows.push(delta_row(counter, stats, &names));
    }
    document.section("Counters", Table::new(columns, rows));
    if deltas
        .iter()
        .any(|(_, counter, _)| counter.info.lacks_last_period)
    {
        document.caveat("Arm NN's totals lack the last period: it sends no sample as it exits, or as sampling stops.");
    }
    let at_exit = names_where(target, |counter, _| counter.info.is_told_at_exit);
    match (at_exit, part.has_bounds()) {
        (Some(names), false) => document.caveat(format!("{}: {names}.", CounterInfo::AT_EXIT)),
        (Some(names), true) => document.caveat(format!(
            "Left out, as gatord tells only each thread's total for its whole life: {names}."
        )),
        (None, _) => {}
    }
    let has_backlog = |counter: &Counter, stats: &Stats| {
        counter.info.class == Class::Delta && stats.is_mostly_backlog()
    };
    if let Some(names) = names_where(target, has_backlog) {
        document.sentence(format!(
            "Counted mostly before the first sample, and so in no rate: {names}."
        ));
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

/// The names of some counters, each once; absent if there are none.
fn names_where(target: &Target, is_wanted: impl Fn(&Counter, &Stats) -> bool) -> Option<String> {
    const MOST: usize = 8;
    let wanted = target
        .in_order()
        .filter(|(_, counter, stats)| is_wanted(counter, stats));
    let mut names = Vec::from_iter(wanted.map(|(_, counter, _)| counter.info.name.as_str()));
    names.dedup();
    (!names.is_empty()).then(|| units::first_of(&names, MOST, names.len()))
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
