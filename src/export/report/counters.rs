//! The totals of the counters that were sampled.

use std::ptr;

use rustc_hash::FxHashMap;

use crate::export::document::{Document, Table};
use crate::model::{Class, CountedPart, Counter, CounterInfo, Namesakes, units};
use crate::query::cores::{CounterTotals, across_cores};
use crate::query::tables::counters::{counters, estimate_suffix};
use crate::store::{Stats, Target};

/// The name of a counter's sum over cores. CPU clusters can have counters of the same name. Each sum is then of
/// one cluster, which its category names.
fn sum_label(counter: &Counter, target: &Target) -> String {
    let info = &counter.info;
    let has_namesake = target.series().any(|(_, other, stats)| {
        stats.count > 0 && other.id != counter.id && other.info.name == info.name
    });
    match has_namesake {
        true => format!("{} [all] ({})", info.name, info.category),
        false => format!("{} [all]", info.name),
    }
}

pub(super) fn add(document: &mut Document, target: &Target, part: &CountedPart) {
    let names = Namesakes::among(target.counters.iter());
    let sums = across_cores(target).into_iter();
    let mut sums = FxHashMap::from_iter(sums.map(|sum| (ptr::from_ref(sum.counter), sum)));
    let (mut deltas, mut levels) = (Vec::new(), Vec::new());
    let mut lacks_last_period = false;
    for series @ (_, counter, _) in target.in_order().filter(|(.., stats)| stats.count > 0) {
        let estimate = estimate_suffix(&counter.info);
        // A sum goes above the row of its first core.
        if let Some(mut sum) = sums.remove(&ptr::from_ref(counter)) {
            sum.label = sum_label(counter, target) + estimate;
            deltas.push(sum);
        }
        let mut line = CounterTotals::of(&[series]);
        line.label = names.label(counter) + estimate;
        if counter.info.class == Class::Delta {
            lacks_last_period |= counter.info.lacks_last_period;
            deltas.push(line);
        } else {
            levels.push(line);
        }
    }

    document.section("Counters", Table::of(&counters(), &deltas));
    if lacks_last_period {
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
    document.section("Levels", Table::of(&counters(), &levels));
}

/// The names of the counters that `is_wanted` accepts, each once. `None` if it accepts none.
fn names_where(target: &Target, is_wanted: impl Fn(&Counter, &Stats) -> bool) -> Option<String> {
    /// A longer list ends with a count of the rest.
    const MOST: usize = 8;
    let wanted = target
        .in_order()
        .filter(|(_, counter, stats)| is_wanted(counter, stats));
    let mut names = Vec::from_iter(wanted.map(|(_, counter, _)| counter.info.name.as_str()));
    names.dedup();
    (!names.is_empty()).then(|| units::first_of(&names, MOST, names.len()))
}
