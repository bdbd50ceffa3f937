//! Values that come before their counter's definition, which travels on another thread's connection.

use crate::host::Facts;
use crate::host::keys::{Keys, Scope};
use crate::host::series_table::SeriesTable;
use crate::model::{FindingKind, Timestamp};

/// After this long we stop waiting for a definition, and count the values under an unnamed counter.
const LONGEST_NS: i64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub(crate) struct EarlyValue {
    pub(crate) key: i64,
    pub(crate) scope: Scope,
    pub(crate) time: Timestamp,
    pub(crate) value: i64,
}

#[derive(Default)]
pub(crate) struct EarlyValues {
    held: Vec<EarlyValue>,
}

impl EarlyValues {
    pub(crate) fn weight(&self) -> usize {
        self.held.capacity() * size_of::<EarlyValue>()
    }

    /// Passes a value on or, if it has no series yet, holds it. At most `room` are held.
    pub(crate) fn take(
        &mut self,
        early: EarlyValue,
        room: usize,
        keys: &mut Keys,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        if let Some(series) = keys.series(early.key, early.scope) {
            return facts.sample(series, early.time, early.value);
        }
        if keys.info(early.key).is_some() {
            return early.deliver(keys, series_table, facts);
        }
        self.held.push(early);
        if self.held.len() > room || early.time.since(self.held[0].time) > LONGEST_NS {
            self.give_up(keys, series_table, facts);
        }
    }

    /// Delivers the held values of a key that has just been defined.
    pub(crate) fn defined(
        &mut self,
        key: i64,
        keys: &mut Keys,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        for early in self.held.extract_if(.., |early| early.key == key) {
            early.deliver(keys, series_table, facts);
        }
    }

    /// Delivers all held values, whether or not their keys are defined.
    pub(crate) fn give_up(
        &mut self,
        keys: &mut Keys,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) {
        for early in std::mem::take(&mut self.held) {
            early.deliver(keys, series_table, facts);
        }
    }
}

impl EarlyValue {
    fn deliver(self, keys: &mut Keys, series_table: &mut SeriesTable, facts: &mut Facts<'_>) {
        if keys.info(self.key).is_none() {
            facts.report(
                FindingKind::UnknownCounter,
                ("undefined key", self.key),
                format_args!(
                    "values came for key {}, which nothing has defined",
                    self.key
                ),
            );
        }
        let series = keys
            .series(self.key, self.scope)
            .or_else(|| keys.open_scope(self.key, self.scope, series_table, facts));
        if let Some(series) = series {
            facts.sample(series, self.time, self.value);
        }
    }
}
