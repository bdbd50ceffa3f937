//! From the number on the wire to a series: one per counter, core and thread.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Facts;
use super::series_table::SeriesTable;
use crate::model::{Class, Counter, CounterId, CounterInfo, SeriesId};

/// Which of a counter's series a value belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lane {
    pub(crate) core: u32,
    /// 0 for the whole system.
    pub(crate) thread: u32,
}

/// A number's series. Small numbers, which are nearly all, are found without hashing.
#[derive(Debug, Default)]
pub(crate) struct Slots {
    dense: Vec<Option<SeriesId>>,
    sparse: FxHashMap<(i64, Lane), SeriesId>,
}

impl Slots {
    #[inline(always)]
    fn dense_index(key: i64, lane: Lane) -> Option<usize> {
        ((0..4096).contains(&key) && lane == Lane::default()).then_some(key as usize)
    }

    #[inline(always)]
    pub(crate) fn get(&self, key: i64, lane: Lane) -> Option<SeriesId> {
        match Self::dense_index(key, lane) {
            Some(index) => self.dense.get(index).copied().flatten(),
            None => self.sparse.get(&(key, lane)).copied(),
        }
    }

    fn remove(&mut self, key: i64, lane: Lane) {
        self.sparse.remove(&(key, lane));
        Self::dense_index(key, lane).and_then(|index| self.dense.get_mut(index)?.take());
    }

    pub(crate) fn insert(&mut self, key: i64, lane: Lane, series: SeriesId) {
        match Self::dense_index(key, lane) {
            Some(index) => {
                self.dense.resize(self.dense.len().max(index + 1), None);
                self.dense[index] = Some(series);
            }
            None => _ = self.sparse.insert((key, lane), series),
        }
    }
}

/// One key space of gator's. A counter starts with one row, which its first lane takes over.
#[derive(Debug, Default)]
pub(crate) struct Keys {
    slots: Slots,
    first_rows: FxHashMap<i64, SeriesId>,
    /// By first row, so that a counter keeps its series when a new capture gives it a new key.
    lanes: FxHashMap<SeriesId, Lanes>,
}

#[derive(Debug)]
struct Lanes {
    info: Arc<CounterInfo>,
    rows: Vec<(Lane, SeriesId)>,
}

impl Keys {
    /// A counter that only its key is known of. A level claims nothing that may be untrue.
    pub(crate) fn unnamed(key: i64) -> CounterInfo {
        CounterInfo {
            description: "Nothing says what this key counts, so its values are shown as they came."
                .into(),
            class: Class::Absolute,
            is_named: false,
            selectable: false,
            ..CounterInfo::named("Unnamed", format!("key {key}"))
        }
    }

    #[inline(always)]
    pub(crate) fn series(&self, key: i64, lane: Lane) -> Option<SeriesId> {
        self.slots.get(key, lane)
    }

    pub(crate) fn info(&self, key: i64) -> Option<&CounterInfo> {
        Some(&self.lanes.get(self.first_rows.get(&key)?)?.info)
    }

    /// Forgets which key is which, as a new capture numbers them afresh.
    pub(crate) fn unbind_all(&mut self) {
        self.slots = Slots::default();
        self.first_rows.clear();
    }

    /// Makes `key` stand for a counter that is in the roster already.
    pub(crate) fn bind(&mut self, key: i64, first_row: SeriesId, series_table: &SeriesTable) {
        // Values that came before this opened rows of their own, which must get no more.
        let before = self
            .first_rows
            .insert(key, first_row)
            .and_then(|row| self.lanes.get(&row));
        before
            .iter()
            .flat_map(|lanes| &lanes.rows)
            .for_each(|(lane, _)| self.slots.remove(key, *lane));
        let info = Arc::clone(&series_table.get(first_row).info);
        for (lane, series) in &self
            .lanes
            .entry(first_row)
            .or_insert(Lanes {
                info,
                rows: Vec::new(),
            })
            .rows
        {
            self.slots.insert(key, *lane, *series);
        }
    }

    /// Describes `key`, anew if need be, and returns its first row.
    pub(crate) fn define(
        &mut self,
        key: i64,
        info: CounterInfo,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        let Some(&first) = self.first_rows.get(&key) else {
            let first = series_table.add(Counter::new(CounterId(key), info), facts)?;
            self.bind(key, first, series_table);
            return Some(first);
        };
        let lanes = self
            .lanes
            .get_mut(&first)
            .filter(|lanes| *lanes.info != info);
        if let Some(lanes) = lanes {
            lanes.info = Arc::new(info);
            let unclaimed = lanes.rows.is_empty().then_some((None, first));
            for (lane, series) in lanes
                .rows
                .iter()
                .map(|(lane, series)| (Some(*lane), *series))
                .chain(unclaimed)
            {
                series_table.replace(series, lanes.row(series_table.get(first).id, lane), facts);
            }
        }
        Some(first)
    }

    /// The series for a lane that has had no value yet. An unknown key is given a row too.
    #[cold]
    pub(crate) fn open_lane(
        &mut self,
        key: i64,
        lane: Lane,
        series_table: &mut SeriesTable,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        let first = match self.first_rows.get(&key) {
            Some(first) => *first,
            None if series_table.has_room(facts) => {
                self.define(key, Self::unnamed(key), series_table, facts)?
            }
            None => return None,
        };
        let lanes = self.lanes.get_mut(&first)?;
        let row = lanes.row(series_table.get(first).id, Some(lane));
        let series = if lanes.rows.is_empty() {
            series_table.replace(first, row, facts);
            first
        } else {
            series_table.add(row, facts)?
        };
        lanes.rows.push((lane, series));
        self.slots.insert(key, lane, series);
        Some(series)
    }
}

impl Lanes {
    fn row(&self, id: CounterId, lane: Option<Lane>) -> Counter {
        let core = lane
            .map(|lane| lane.core)
            .filter(|core| self.info.per_core || *core != 0);
        let info = match lane {
            Some(Lane {
                thread: thread @ 1..,
                ..
            }) => {
                let name = format!("{} (thread {thread})", self.info.name);
                Arc::new(CounterInfo {
                    name,
                    selectable: false,
                    ..(*self.info).clone()
                })
            }
            _ => Arc::clone(&self.info),
        };
        Counter { id, core, info }
    }
}
