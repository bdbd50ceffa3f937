//! A comparison as text, Markdown or JSON.

use super::Form;
use super::document::{Document, Table};
use crate::model::units;
use crate::query::compare::{Comparison, NetworkChange, TimeChange, Verdict};
use crate::query::tables::changes;

/// Without `--top`, a table has every changed row and this many unchanged ones.
const UNCHANGED: usize = 5;

/// `names` are those of the two captures.
pub(crate) fn write(
    comparison: &Comparison,
    names: [&str; 2],
    form: Form,
    top: Option<usize>,
) -> String {
    match form {
        Form::Json => {
            serde_json::to_string_pretty(comparison).expect("it has only string keys") + "\n"
        }
        Form::Text => document(comparison, names, top).text(),
        Form::Markdown => document(comparison, names, top).markdown(),
    }
}

fn document(comparison: &Comparison, [before, after]: [&str; 2], top: Option<usize>) -> Document {
    let mut document = Document::default();
    document.title(comparison.answer());
    document.sentence(format!(
        "Before: {before}. After: {after}. Times are of each layer's fastest run. \
         A change of under 0.5% of an inference counts as the same."
    ));
    for warning in &comparison.warnings {
        document.caveat(warning);
    }

    for network in &comparison.networks {
        document.heading(heading(&network.whole));
        if matches!(network.whole.verdict, Verdict::Added | Verdict::Removed) {
            continue;
        }
        if let Some(warning) = network.unlikeness() {
            document.caveat(warning);
        }
        if network.kinds.len() < network.layers.len() {
            document.table(table("kind", &network.kinds, top));
        }
        document.table(table("layer", &network.layers, top));
        for doubt in doubts(network) {
            document.caveat(doubt);
        }
    }
    let counters = &comparison.counters;
    let table = Table::top(&changes::counters(), counters, top.unwrap_or(usize::MAX));
    document.section("Counters", table);
    if counters.iter().any(|counter| counter.figure == "rate") {
        document.sentence("The captures differ in length, so rates per second are compared.");
    }
    document
}

fn heading(row: &TimeChange) -> String {
    let time = |nanos: Option<u64>| nanos.map_or("-".into(), |nanos| units::time(nanos as f64));
    let (before, after) = (time(row.before_ns), time(row.after_ns));
    let times = match row.change {
        Some(change) => format!("{before} to {after}, {}", units::change(change)),
        None => time(row.before_ns.or(row.after_ns)),
    };
    format!("{}: {}, {times}", row.name, row.verdict.name())
}

fn table(heading: &'static str, rows: &[TimeChange], top: Option<usize>) -> Table {
    let changed = rows.iter().filter(|row| row.verdict != Verdict::Same);
    let top = top.unwrap_or(changed.count() + UNCHANGED);
    Table::top(&changes::times(heading), rows, top)
}

/// One sentence for each reason for an `unsure`, naming the rows that it applies to.
fn doubts(network: &NetworkChange) -> Vec<String> {
    /// How many rows a sentence names, and how many sentences there may be.
    const NAMED: usize = 3;
    const MOST: usize = 10;
    let mut doubts: Vec<(&str, Vec<&str>)> = Vec::new();
    for row in network.rows() {
        let Some(why) = &row.why else { continue };
        let name = if std::ptr::eq(row, &network.whole) {
            "the network"
        } else {
            &row.name
        };
        match doubts.iter().position(|(known, _)| known == why) {
            Some(place) => doubts[place].1.push(name),
            None if doubts.len() < MOST => doubts.push((why, vec![name])),
            None => {}
        }
    }

    let sentences = doubts.into_iter().map(|(why, names)| {
        let names = units::first_of(&names, NAMED, names.len());
        format!("Unsure of {names}: {why}.")
    });
    sentences.collect()
}
