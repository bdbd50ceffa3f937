//! The totals of the counters that were sampled.

use std::ptr;

use rustc_hash::FxHashMap;

use crate::export::document::{Document, Table};
use crate::model::{Class, Counter, CounterInfo, Namesakes, units};
use crate::query::cores::{CounterTotals, across_cores};
use crate::query::tables::counters::{counters, estimate_suffix};
use crate::store::{Stats, Target, TargetData};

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

/// Every counter that has samples.
pub(super) fn add(document: &mut Document, data: &TargetData) {
    add_rows(document, data, rows(&data.target));
}

/// At most `most` deltas and `most` levels, of those that `is_wanted` accepts. A sum over cores stands for its cores.
/// Returns how many rows were left out.
pub(super) fn add_some(
    document: &mut Document,
    data: &TargetData,
    is_wanted: impl Fn(&Counter) -> bool,
    most: usize,
) -> usize {
    let mut tables = rows(&data.target);
    let mut left_out = 0;
    for rows in &mut tables {
        left_out += rows.len();
        rows.retain(|row| is_wanted(row.counter));
        rows.dedup_by(|core, sum| {
            sum.cores > 1
                && core.counter.id == sum.counter.id
                && core.counter.info.name == sum.counter.info.name
        });
        rows.truncate(most);
        left_out -= rows.len();
    }
    add_rows(document, data, tables);
    left_out
}

/// The rows of the deltas, and those of the levels.
fn rows(target: &Target) -> [Vec<CounterTotals<'_>>; 2] {
    let names = Namesakes::among(target.counters.iter());
    let sums = across_cores(target).into_iter();
    let mut sums = FxHashMap::from_iter(sums.map(|sum| (ptr::from_ref(sum.counter), sum)));
    let (mut deltas, mut levels) = (Vec::new(), Vec::new());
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
            deltas.push(line);
        } else {
            levels.push(line);
        }
    }
    [deltas, levels]
}

fn add_rows(
    document: &mut Document,
    data: &TargetData,
    [deltas, levels]: [Vec<CounterTotals<'_>>; 2],
) {
    let TargetData { target, part, .. } = data;
    document.section("Counters", Table::of(&counters(), &deltas));
    if deltas.iter().any(|row| row.counter.info.lacks_last_period) {
        document.caveat("Arm NN's totals lack the last period: it sends no sample as it exits, or as sampling stops.");
    }
    let at_exit = names_where(target, |counter, _| counter.info.is_told_at_exit);
    match (at_exit, part.has_bounds()) {
        (Some(names), false) => document.caveat(format!("{}: {names}.", CounterInfo::AT_EXIT)),
        (Some(names), true) => document.caveat(format!(
            "Left out, because gatord gives only one total for each thread: {names}."
        )),
        (None, _) => {}
    }
    let has_backlog = |counter: &Counter, stats: &Stats| {
        stats.is_mostly_backlog() && deltas.iter().any(|row| row.counter.id == counter.id)
    };
    if let Some(names) = names_where(target, has_backlog) {
        document.sentence(format!(
            "Counted mostly before the first sample, which rates leave out: {names}."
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
