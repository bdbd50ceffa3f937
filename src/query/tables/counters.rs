//! The table of counters. A delta has a total and a rate, and a level has its last value, extremes and mean.

use super::schema::CellKind::{Name, Number};
use super::schema::{Cell, Schema, blank, cell, data, plain, text};
use crate::model::{Class, CounterInfo, Quantity, units};
use crate::query::cores::CounterTotals;
use crate::store::Stats;

/// What follows the name of a counter whose values are estimates, in reports and exports.
pub(crate) fn estimate_suffix(info: &CounterInfo) -> &'static str {
    if info.estimate { " (estimate)" } else { "" }
}

impl CounterTotals<'_> {
    fn quantity(&self) -> Quantity<'_> {
        Quantity::of(&self.counter.info).without_word()
    }

    /// A figure that only a counter of this class has. Its JSON value is `raw` times the multiplier.
    fn figure(&self, class: Class, text: String, raw: Option<f64>) -> Cell {
        let info = &self.counter.info;
        let raw = raw.filter(|_| info.class == class);
        let is_shown = (info.class == Class::Delta) == (class == Class::Delta);
        let value = raw.map(|raw| units::scale(raw, info.multiplier));
        cell(if is_shown { text } else { String::new() }, value)
    }

    /// A sample of a level. `pick` returns the raw value that reports show, and the value for the JSON.
    fn sample<V: serde::Serialize>(&self, pick: impl Fn(&Stats) -> (i64, V)) -> Cell {
        let Some(stats) = self.stats else {
            return blank();
        };
        let (raw, value) = pick(stats);
        let value = (stats.count > 0).then_some(value);
        match self.counter.info.class {
            Class::Delta => data(value),
            _ => cell(self.quantity().full(raw.into()), value),
        }
    }

    /// The raw values that are lowest and highest once the multiplier, which may be negative, is applied.
    fn extremes(&self, stats: &Stats) -> (i64, i64) {
        units::extremes(stats.min, stats.max, self.counter.info.multiplier)
    }
}

/// The JSON also has `raw_sum`, which is not here because a `serde_json::Value` cannot hold 128 bits.
pub(crate) fn counters<'a>() -> Schema<'a, CounterTotals<'a>> {
    let mut all = Schema::<CounterTotals<'a>>::new();
    all.add(Number, "id", "id", |row| plain(row.counter.id));
    all.field("core", |row| {
        row.stats.map_or_else(blank, |_| data(row.counter.core))
    });
    all.add(Name, "name", "name", |row| match row.stats {
        None => cell(&row.label, &row.counter.info.name),
        Some(_) => text(&row.label),
    });
    all.field("cores", |row| {
        row.stats.map_or(data(row.cores), |_| blank())
    });
    all.add(Number, "samples", "samples", |row| plain(row.samples));
    all.add(Number, "total", "total", |row| {
        let total = row.quantity().full(row.sum);
        row.figure(Class::Delta, total, Some(row.sum as f64))
    });
    all.add(Number, "per second", "rate_per_s", |row| {
        let rate = row.rate.map(|rate| match row.quantity() {
            time if time.is_time() => time.per_second(rate),
            amount => amount.rounded(rate),
        });
        row.figure(Class::Delta, rate.unwrap_or("-".into()), row.rate)
    });
    all.field("first", |row| {
        row.sample(|stats| (stats.first.1, stats.first))
    });
    all.add(Number, "last", "last", |row| {
        row.sample(|stats| (stats.last.1, stats.last))
    });
    all.add(Number, "min", "raw_min", |row| {
        row.sample(|stats| (row.extremes(stats).0, stats.min))
    });
    all.add(Number, "mean", "mean", |row| {
        let Some(stats) = row.stats else {
            return blank();
        };
        let mean = match stats.mean() {
            // A large mean is written out in full, as the minimum and maximum beside it are.
            Some(mean) if mean.abs() >= 1e3 => row.quantity().full((mean.round() as i64).into()),
            Some(mean) => row.quantity().rounded(mean),
            None => "-".into(),
        };
        row.figure(Class::Absolute, mean, stats.mean())
    });
    all.add(Number, "max", "raw_max", |row| {
        row.sample(|stats| (row.extremes(stats).1, stats.max))
    });
    all.add(Name, "units", None, |row| {
        text(Quantity::of(&row.counter.info).word())
    });
    all
}
