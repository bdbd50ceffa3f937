//! From a counter's key on the wire to its series. A counter has one series for each core and thread.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Facts;
use super::series_table::SeriesTable;
use crate::model::{Class, Counter, CounterId, CounterInfo, SeriesId};

/// Which of a counter's series a value belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) core: u32,
    /// 0 for the whole system.
    pub(crate) thread: u32,
}

impl Scope {
    /// The scope of a value that is of one core, and of no particular thread.
    #[inline]
    pub(crate) fn of_core(core: i64) -> Self {
        let core = core as u32;
        Self { core, thread: 0 }
    }
}

/// A map from key and scope to series. Nearly all keys are small and of the default scope, and those index a vector.
#[derive(Debug, Default)]
pub(crate) struct Slots {
    dense: Vec<Option<SeriesId>>,
    sparse: FxHashMap<(i64, Scope), SeriesId>,
}

impl Slots {
    #[inline]
    fn dense_index(key: i64, scope: Scope) -> Option<usize> {
        ((0..4096).contains(&key) && scope == Scope::default()).then_some(key as usize)
    }

    #[inline]
    pub(crate) fn get(&self, key: i64, scope: Scope) -> Option<SeriesId> {
        if scope == Scope::default()
            && let Ok(index) = usize::try_from(key as u64)
            && let Some(slot) = self.dense.get(index)
        {
            return *slot;
        }
        self.get_sparse(key, scope)
    }

    /// Kept out of line, so that the hashing does not take registers from the loops that call `get`.
    #[cold]
    #[inline(never)]
    fn get_sparse(&self, key: i64, scope: Scope) -> Option<SeriesId> {
        self.sparse.get(&(key, scope)).copied()
    }

    fn remove(&mut self, key: i64, scope: Scope) {
        self.sparse.remove(&(key, scope));
        if let Some(index) = Self::dense_index(key, scope)
            && let Some(slot) = self.dense.get_mut(index)
        {
            *slot = None;
        }
    }

    pub(crate) fn insert(&mut self, key: i64, scope: Scope, series: SeriesId) {
        match Self::dense_index(key, scope) {
            Some(index) => {
                self.dense.resize(self.dense.len().max(index + 1), None);
                self.dense[index] = Some(series);
            }
            None => _ = self.sparse.insert((key, scope), series),
        }
    }
}

/// One of gator's key spaces. A counter is listed as one series, its first row, before it has any value.
/// The first scope that has a value takes that row over, and each later scope adds one.
#[derive(Debug, Default)]
pub(crate) struct Keys {
    slots: Slots,
    first_rows: FxHashMap<i64, SeriesId>,
    /// Indexed by first row and not by key, so that a counter keeps its series when a new capture gives it a new key.
    scopes: FxHashMap<SeriesId, ScopeRows>,
}

#[derive(Debug)]
struct ScopeRows {
    info: Arc<CounterInfo>,
    rows: Vec<(Scope, SeriesId)>,
}

impl Keys {
    /// Describes a counter of which only the key is known. It is shown as a level, since a
    /// total or a rate might be false.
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

    #[inline]
    pub(crate) fn series(&self, key: i64, scope: Scope) -> Option<SeriesId> {
        self.slots.get(key, scope)
    }

    /// As [`series`](Self::series) for small keys of core 0 and no thread, with no hashing.
    #[inline]
    pub(crate) fn plain_series(&self) -> impl Fn(i64) -> Option<SeriesId> {
        let dense = self.slots.dense.as_slice();
        move |key| *dense.get(usize::try_from(key as u64).ok()?)?
    }

    pub(crate) fn info(&self, key: i64) -> Option<&CounterInfo> {
        Some(&self.scopes.get(self.first_rows.get(&key)?)?.info)
    }

    /// Forgets which key is which, as a new capture numbers them afresh.
    pub(crate) fn unbind_all(&mut self) {
        self.slots = Slots::default();
        self.first_rows.clear();
    }

    /// Makes `key` stand for a counter that is in the series table already.
    pub(crate) fn bind(&mut self, key: i64, first_row: SeriesId, series_table: &SeriesTable) {
        // Values that came before the key was bound went to "Unnamed" rows. Later values must not.
        let before = self
            .first_rows
            .insert(key, first_row)
            .and_then(|row| self.scopes.get(&row));
        if let Some(before) = before {
            for (scope, _) in &before.rows {
                self.slots.remove(key, *scope);
            }
        }

        let info = Arc::clone(&series_table.get(first_row).info);
        let scopes = self.scopes.entry(first_row).or_insert(ScopeRows {
            info,
            rows: Vec::new(),
        });
        for (scope, series) in &scopes.rows {
            self.slots.insert(key, *scope, *series);
        }
    }

    /// Adds the counter `key`, or replaces its description, and returns its first row.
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

        if let Some(scopes) = self.scopes.get_mut(&first)
            && *scopes.info != info
        {
            scopes.info = Arc::new(info);
            let id = series_table.get(first).id;
            if scopes.rows.is_empty() {
                series_table.replace(first, scopes.row(id, None), facts);
            }
            for (scope, series) in &scopes.rows {
                series_table.replace(*series, scopes.row(id, Some(*scope)), facts);
            }
        }
        Some(first)
    }

    /// Creates the series for a counter's first value on a core or thread. An unknown key gets an unnamed counter.
    #[cold]
    pub(crate) fn open_scope(
        &mut self,
        key: i64,
        scope: Scope,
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
        let scopes = self.scopes.get_mut(&first)?;
        let row = scopes.row(series_table.get(first).id, Some(scope));
        let series = if scopes.rows.is_empty() {
            series_table.replace(first, row, facts);
            first
        } else {
            series_table.add(row, facts)?
        };
        scopes.rows.push((scope, series));
        self.slots.insert(key, scope, series);
        Some(series)
    }
}

impl ScopeRows {
    fn row(&self, id: CounterId, scope: Option<Scope>) -> Counter {
        let core = scope
            .map(|scope| scope.core)
            .filter(|core| self.info.per_core || *core != 0);
        let info = match scope {
            Some(Scope {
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
