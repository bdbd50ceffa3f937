//! A target's series: their ids, the limits on their number and text, and which can be selected together.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Facts;
use crate::model::{
    Counter, CounterId, CounterInfo, Fact, FindingKind, Refusal, Selection, SeriesId,
};

/// The most text that one target's counters may hold between them.
const MAX_TEXT: usize = 8 << 20;

#[derive(Debug, smart_default::SmartDefault)]
pub(crate) struct SeriesTable {
    counters: Vec<Counter>,
    #[default(SeriesTable::USUAL_LIMIT)]
    limit: usize,
    text: usize,
}

fn text_len(info: &CounterInfo) -> usize {
    info.name.len() + info.description.len() + info.units.as_ref().map_or(0, String::len)
}

impl SeriesTable {
    /// The most series that a target may have, unless its protocol sets another limit.
    pub(crate) const USUAL_LIMIT: usize = 8192;

    pub(crate) fn with_limit(limit: usize) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    pub(crate) fn get(&self, series: SeriesId) -> &Counter {
        &self.counters[series.index()]
    }

    /// Roughly the bytes that it holds.
    pub(crate) fn weight(&self) -> usize {
        // The dissector has a second copy of the names.
        2 * self.text + self.counters.len() * (size_of::<Counter>() + size_of::<CounterInfo>())
    }

    /// Whether another counter may be added. If not, reports a finding.
    pub(crate) fn has_room(&self, facts: &mut Facts<'_>) -> bool {
        let has_room = self.counters.len() < self.limit && self.text < MAX_TEXT;
        if !has_room {
            let message = format_args!(
                "a target may have {} counters with 8 MiB of text; more are ignored",
                self.limit
            );
            facts.report(FindingKind::Limit, "counters", message);
        }
        has_room
    }

    pub(crate) fn add(&mut self, counter: Counter, facts: &mut Facts<'_>) -> Option<SeriesId> {
        if !self.has_room(facts) {
            return None;
        }

        let series = SeriesId(self.counters.len() as u32);
        self.text += text_len(&counter.info);
        facts.tell(Fact::Counter(series, &counter));
        self.counters.push(counter);
        Some(series)
    }

    pub(crate) fn replace(&mut self, series: SeriesId, counter: Counter, facts: &mut Facts<'_>) {
        let old = &mut self.counters[series.index()];
        let text = self.text - text_len(&old.info) + text_len(&counter.info);
        if *old == counter {
            return;
        }

        if text <= self.text || self.text < MAX_TEXT {
            self.text = text;
            facts.tell(Fact::Counter(series, &counter));
            *old = counter;
        } else {
            let message = format_args!(
                "a target's counters may have 8 MiB of text; longer descriptions are ignored"
            );
            facts.report(FindingKind::Limit, "counter text", message);
        }
    }

    /// Restarts every series, so that no rate is computed across a hole in the data.
    pub(crate) fn restart_all(&self, facts: &mut Facts<'_>) {
        for series in 0..self.counters.len() as u32 {
            facts.tell(Fact::Restart(SeriesId(series)));
        }
    }

    /// Refuses a selection that picks more counters from a counter set than the set has hardware slots. A per-core
    /// counter takes one slot for all its cores.
    pub(crate) fn check_sets(&self, selection: &Selection) -> Result<(), Refusal> {
        let ids: FxHashSet<CounterId> = selection.ids().collect();
        let mut members: FxHashMap<_, FxHashSet<_>> = FxHashMap::default();
        let picked = || {
            self.counters
                .iter()
                .filter(|c| c.info.selectable && ids.contains(&c.id))
        };

        for Counter { info, .. } in picked() {
            if let Some(set) = &info.set {
                members
                    .entry(&set.name)
                    .or_default()
                    .insert(Arc::as_ptr(info));
            }
        }

        let sets = picked().filter_map(|counter| counter.info.set.as_ref());
        match sets
            .map(|set| (set, members[&set.name].len()))
            .find(|(set, picked)| *picked > set.slots)
        {
            Some((set, picked)) => Err(Refusal::SetFull {
                name: set.name.to_string(),
                slots: set.slots,
                picked,
            }),
            None => Ok(()),
        }
    }
}
