//! The tables of a comparison. The screen shows both in one list, so their columns there have the same widths.

use serde::{Serialize, Serializer};
use serde_json::json;

use super::schema::CellKind::{Bar, Name, Number, Prose, Word};
use super::schema::{Schema, blank, cell, data, or_dash, plain, text};
use crate::model::units;
use crate::query::compare::{Change, Comparison, CounterChange, Verdict};

/// A table of rows that have verdicts. `noun` says what they are.
pub(crate) fn times(noun: &'static str) -> Schema<'static, Change> {
    type Figure = fn(&Change) -> Option<u64>;
    let sides: [(_, _, _, Figure); 2] = [
        ("before", "before_ns", "before_bytes", |row| row.before),
        ("after", "after_ns", "after_bytes", |row| row.after),
    ];
    let mut all = Schema::<Change>::new();
    all.add(Name, noun, "name", |row| plain(&row.name));
    for (title, in_nanos, in_bytes, of) in sides {
        all.add(Number, title, None, move |row| {
            or_dash(of(row), |value| row.amount(value))
        })
        .screen(8, 2);
        for (field, is_bytes) in [(in_nanos, false), (in_bytes, true)] {
            all.field(field, move |row| match row.is_bytes() == is_bytes {
                true => data(of(row)),
                false => blank(),
            });
        }
    }
    all.add(Number, "difference", None, |row| {
        let difference = row.difference();
        let sign = match difference {
            ..0.0 => "-",
            0.0 => "",
            _ => "+",
        };
        text(sign.to_owned() + &row.amount(difference.abs() as u64))
    })
    .screen(10, 4);
    all.add(Number, "change", "change", |row| {
        or_dash(row.change(), units::change)
    })
    .screen(8, 1);
    // A negligible change gets no bar, or a microsecond that has doubled would look like a regression.
    all.add(Bar, "", None, |row| {
        data(row.change().filter(|_| row.verdict != Verdict::Same))
    })
    .screen(11, 3);
    all.add(Word, "verdict", "verdict", |row| {
        cell(row.label(), row.verdict.name())
    })
    .screen(10, 0);
    all.add(Name, "was", "before_name", |row| {
        row.before_name.as_ref().map_or_else(blank, plain)
    });
    all.field("why", |row| data(row.why()));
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
    .screen(8, 2);
    all.add(Number, "after", "after", move |row| amount(row, row.after))
        .screen(8, 2);
    all.add(Number, "", None, |_| blank()).screen_only(10, 4);
    all.add(Number, "change", "change", |row| {
        cell(row.change_text(), row.change)
    })
    .screen(8, 1);
    all.add(Bar, "", None, |row| data(row.change)).screen(11, 3);
    all.add(Word, "figure", None, |row| text(row.figure_text()))
        .screen_only(10, 0);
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
        let rows = |rows| json!(times.json_rows(rows, usize::MAX));
        let networks = self.networks.iter().map(|network| {
            let mut object = json!(times.json(&network.whole));
            for (side, latency) in ["before", "after"].into_iter().zip(network.latencies) {
                object[format!("{side}_median_ns")] = json!(latency.map(|it| it.median_ns));
                object[format!("{side}_p99_ns")] = json!(latency.map(|it| it.p99_ns));
            }
            object["different_models"] = json!(network.is_other_model);
            object["averages_only"] = json!(network.is_averaged);
            object["inferences"] = rows(&network.inferences);
            object["kinds"] = rows(&network.kinds);
            object["layers"] = rows(&network.layers);
            object
        });
        let object = json!({
            "verdict": self.verdict.name(),
            "status": self.gate() as u8,
            "answer": self.answer(),
            "threshold": self.threshold,
            "before": self.subjects[0],
            "after": self.subjects[1],
            "warnings": Vec::from_iter(self.warnings.iter().map(ToString::to_string)),
            "doubts": self.doubts(),
            "networks": Vec::from_iter(networks),
            "program": rows(&self.program),
            "spans": rows(&self.spans),
            "functions_per": self.functions_per.map(<&str>::from),
            "functions": rows(&self.functions),
            "counters": counters().json_rows(&self.counters, usize::MAX),
        });
        object.serialize(serializer)
    }
}
