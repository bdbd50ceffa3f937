//! Values that come before their counter's definition, which travels on another thread's connection.

use crate::host::Facts;
use crate::host::keys::{Keys, Scope};
use crate::host::series_table::SeriesTable;
use crate::model::FindingKind;
use crate::wire::annotate::Reading;

/// After this long we stop waiting for a definition, and count the values under an unnamed counter.
const LONGEST_NS: i64 = 1_000_000_000;

#[derive(Default)]
pub(crate) struct EarlyValues {
    held: Vec<Reading>,
}

impl EarlyValues {
    pub(crate) fn weight(&self) -> usize {
        self.held.capacity() * size_of::<Reading>()
    }

    /// Passes a value on or, if it has no series yet, holds it. At most `room` are held.
    pub(crate) fn take(
        &mut self,
        early: Reading,
        room: usize,
        keys: &mut Keys,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        if keys.series(early.key, Scope::of_core(early.core)).is_some()
            || keys.info(early.key).is_some()
        {
            return deliver(early, keys, series_table, facts);
        }
        self.held.push(early);
        if self.held.len() > room || early.time.since(self.held[0].time) > LONGEST_NS {
            self.release(None, keys, series_table, facts);
        }
    }

    /// Delivers the held values of a `key` that has just been defined or, with `None`, of all keys.
    pub(crate) fn release(
        &mut self,
        key: Option<i64>,
        keys: &mut Keys,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        let is_due = |early: &mut Reading| key.is_none_or(|key| key == early.key);
        for early in self.held.extract_if(.., is_due) {
            deliver(early, keys, series_table, facts);
        }
        if key.is_none() {
            self.held = Vec::new();
        }
    }
}

fn deliver(early: Reading, keys: &mut Keys, table: &mut SeriesTable, facts: &mut Facts<'_>) {
    let (key, scope) = (early.key, Scope::of_core(early.core));
    let series = keys.series(key, scope).or_else(|| {
        if keys.info(key).is_none() {
            let message = format_args!("values came for key {key}, which nothing has defined");
            facts.report(FindingKind::UnknownCounter, ("undefined key", key), message);
        }
        keys.open_scope(key, scope, table, facts)
    });
    if let Some(series) = series {
        facts.sample(series, early.time, early.value);
    }
}
