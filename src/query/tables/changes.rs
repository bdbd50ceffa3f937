//! The tables of a comparison. The screen shows both in one list, so their columns there have the same widths.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::schema::CellKind::{Bar, Name, Number, Prose, Word};
use super::schema::{Schema, blank, cell, data, or_dash, plain, text, time};
use crate::model::units;
use crate::query::compare::{Comparison, CounterChange, TimeChange, Verdict};

/// The table of networks, kinds or layers. `noun` says which.
pub(crate) fn times(noun: &'static str) -> Schema<'static, TimeChange> {
    let mut all = Schema::<TimeChange>::new();
    all.add(Name, noun, "name", |row| plain(&row.name));
    all.add(Number, "before", "before_ns", |row| time(row.before_ns))
        .screen(7, 2);
    all.add(Number, "after", "after_ns", |row| time(row.after_ns))
        .screen(7, 2);
    all.add(Number, "difference", None, |row| {
        text(units::difference(row.difference_ns()))
    })
    .screen(10, 4);
    all.add(Number, "change", "change", |row| {
        or_dash(row.change, units::change)
    })
    .screen(8, 1);
    // A negligible change gets no bar, or a microsecond that has doubled would look like a regression.
    all.add(Bar, "", None, |row| {
        data(row.change.filter(|_| row.verdict != Verdict::Same))
    })
    .screen(11, 3);
    all.add(Word, "verdict", "verdict", |row| plain(row.verdict.name()))
        .screen(7, 0);
    all.field("why", |row| data(&row.why));
    all
}

pub(crate) fn counters() -> Schema<'static, CounterChange> {
    let amount = |row: &CounterChange, value| {
        or_dash(value, |value| row.quantity().without_word().rounded(value))
    };
    let mut all = Schema::<CounterChange>::new();
    all.add(Name, "name", "name", |row| plain(&row.name));
    all.add(Name, "category", "category", |row| plain(&row.category));
    all.add(Word, "figure", "figure", |row| plain(row.figure));
    all.add(Number, "before", "before", move |row| {
        amount(row, row.before)
    })
    .screen(7, 2);
    all.add(Number, "after", "after", move |row| amount(row, row.after))
        .screen(7, 2);
    all.add(Number, "", None, |_| blank()).screen_only(10, 4);
    all.add(Number, "change", "change", |row| {
        cell(row.change_text(), row.change)
    })
    .screen(8, 1);
    all.add(Bar, "", None, |row| data(row.change)).screen(11, 3);
    all.add(Word, "figure", None, |row| text(row.figure_text()))
        .screen_only(7, 0);
    all.add(Name, "units", "units", |row| {
        cell(row.quantity().word(), &row.units)
    });
    all.add(Prose, "note", "note", |row| {
        cell(row.note.clone().unwrap_or_default(), &row.note)
    });
    all.field("before_total", |row| data(row.before_total));
    all.field("after_total", |row| data(row.after_total));
    all
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let times = times("");
        let networks = self.networks.iter().map(|network| {
            let mut object = json!(times.json(&network.whole));
            object["kinds"] = json!(times.json_rows(&network.kinds, usize::MAX));
            object["layers"] = json!(times.json_rows(&network.layers, usize::MAX));
            object
        });
        let object = json!({
            "verdict": self.verdict.name(),
            "threshold": self.threshold,
            "warnings": self.warnings,
            "networks": Vec::from_iter(networks),
            "counters": counters().json_rows(&self.counters, usize::MAX),
        });
        object.serialize(serializer)
    }
}
