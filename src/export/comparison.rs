//! A comparison as text, Markdown or JSON.

use super::Form;
use super::document::Column::{Name, Number, Prose, Word};
use super::document::{Document, Table, at_most};
use crate::model::units;
use crate::query::compare::{Comparison, CounterChange, NetworkChange, TimeChange, Verdict};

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
    document.section("Counters", counter_table(&comparison.counters, top));
    if comparison
        .counters
        .iter()
        .any(|counter| counter.figure == "rate")
    {
        document.sentence("The captures differ in length, so rates per second are compared.");
    }
    document
}

fn time(nanos: Option<u64>) -> String {
    nanos.map_or("-".into(), |nanos| units::time(nanos as f64))
}

fn heading(row: &TimeChange) -> String {
    let times = match (row.before_ns, row.after_ns, row.change) {
        (before, after, Some(change)) => format!(
            "{} to {}, {}",
            time(before),
            time(after),
            units::change(change)
        ),
        (before, after, None) => time(before.or(after)),
    };
    format!("{}: {}, {times}", row.name, row.verdict.name())
}

fn table(heading: &'static str, rows: &[TimeChange], top: Option<usize>) -> Table {
    let changed = rows
        .iter()
        .filter(|row| row.verdict != Verdict::Same)
        .count();
    let lines = rows.iter().map(|row| {
        [
            row.name.clone(),
            time(row.before_ns),
            time(row.after_ns),
            units::difference(row.difference_ns()),
            row.change.map_or("-".into(), units::change),
            row.verdict.name().into(),
        ]
    });
    let columns = [
        Name(heading),
        Number("before"),
        Number("after"),
        Number("difference"),
        Number("change"),
        Word("verdict"),
    ];
    Table::new(columns, at_most(top.unwrap_or(changed + UNCHANGED), lines))
}

/// One sentence for each reason for an `unsure`, naming the rows that it applies to.
fn doubts(network: &NetworkChange) -> Vec<String> {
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

fn counter_table(counters: &[CounterChange], top: Option<usize>) -> Table {
    let lines = counters.iter().map(|counter| {
        let amount = |value: Option<f64>| value.map_or("-".into(), |value| counter.text(value));
        [
            counter.name.clone(),
            counter.category.clone(),
            counter.figure.into(),
            amount(counter.before),
            amount(counter.after),
            counter.change_text(),
            counter.quantity().word().into(),
            counter.note.clone().unwrap_or_default(),
        ]
    });
    let columns = [
        Name("name"),
        Name("category"),
        Word("figure"),
        Number("before"),
        Number("after"),
        Number("change"),
        Name("units"),
        Prose("note"),
    ];
    Table::new(columns, at_most(top.unwrap_or(usize::MAX), lines))
}
