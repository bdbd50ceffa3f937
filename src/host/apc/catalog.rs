//! Builds the list of counters from gatord's XML: which ones the user can pick, and which one each key of a capture stands for.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::Facts;
use crate::host::keys::{Keys, Scope};
use crate::host::series_table::SeriesTable;
use crate::model::{
    Class, Counter, CounterId, CounterInfo, Fact, FindingKind, Listing, Pick, Refusal, Selection,
    SeriesId,
};
use crate::wire::CounterNames;
use crate::wire::apc::xml::{Available, Captured, Choice, Description, Events, Rate};
use crate::wire::apc::{Note, OWN_KEYS_FROM};

const MAX_COUNTERS: usize = 32_768;
/// The keys of gatord 5.19's own perf events.
const OLD_OWN_KEYS: [i64; 2] = [99, 100];

/// How a value was measured. This decides whether its counter is a per-core delta, and whether it is an estimate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueKind {
    /// Polled by gatord, or sent by a driver.
    Plain,
    /// A running total in a perf sample.
    PerfTotal,
    /// The period of a perf sample, which only estimates the count.
    PerfPeriod,
    /// A thread's total, sent only when the thread exits.
    PerfAtExit,
}

#[derive(smart_default::SmartDefault)]
pub(crate) struct Catalog {
    #[default(SeriesTable::with_limit(MAX_COUNTERS))]
    pub(crate) series_table: SeriesTable,
    pub(crate) keys: Keys,
    events: Events,
    available: Option<Available>,
    /// What the user can pick, by `CounterId`, with its event number.
    offers: Vec<(SeriesId, Option<u64>)>,
    /// Offers by counter name, or by set name and event number.
    offered: FxHashMap<(String, Option<u64>), CounterId>,
    pub(crate) has_captured: bool,
    /// The keys that events.xml describes.
    described: FxHashSet<i64>,
    /// In an `.apc` that gatorscope exported, the key whose values encode [`Note`]s and are not samples.
    pub(crate) note_key: Option<i64>,
    /// The names of captured.xml's constants, by key. A constant is listed only once it has a value.
    constants: FxHashMap<i64, String>,
}

impl Catalog {
    pub(crate) fn weight(&self) -> usize {
        self.series_table.weight() + self.events.weight()
    }

    pub(crate) fn has_events(&self) -> bool {
        self.events.weight() > 0
    }

    pub(crate) fn available(&self) -> Option<&Available> {
        self.available.as_ref()
    }

    pub(crate) fn is_offering(&self) -> bool {
        !self.offers.is_empty()
    }

    pub(crate) fn set_events(&mut self, events: Events, facts: &mut Facts<'_>) {
        self.events = events;
        self.offer(facts);
    }

    pub(crate) fn set_available(&mut self, available: Available, facts: &mut Facts<'_>) {
        self.available = Some(available);
        self.offer(facts);
    }

    fn offer(&mut self, facts: &mut Facts<'_>) {
        let Some(available) = &self.available else {
            return;
        };
        if !self.has_events() {
            return;
        }

        for offer in self.events.offers(available) {
            let name = match (&offer.info.symbol, &offer.info.set) {
                (Some(symbol), _) => (symbol.clone(), None),
                (None, set) => (
                    set.as_ref()
                        .map(|set| set.name.to_string())
                        .unwrap_or_default(),
                    offer.event,
                ),
            };
            if !self.offered.contains_key(&name) {
                let id = CounterId(self.offers.len() as i64);
                let Some(series) = self.series_table.add(Counter::new(id, offer.info), facts)
                else {
                    break;
                };
                self.offers.push((series, offer.event));
                self.offered.insert(name, id);
            }
        }
        facts.tell(Fact::Listed(Listing::Complete));
    }

    fn id_of(&self, choice: &Choice) -> Option<CounterId> {
        let fixed = self.offered.get(&(choice.symbol.clone(), None));
        fixed
            .or_else(|| self.offered.get(&(choice.set().into(), choice.event)))
            .copied()
    }

    fn offer_of(&self, id: CounterId) -> Option<(SeriesId, Option<u64>)> {
        self.offers.get(usize::try_from(id.0).ok()?).copied()
    }

    pub(crate) fn name_of(&self, id: CounterId) -> Option<&str> {
        Some(&self.series_table.get(self.offer_of(id)?.0).info.name)
    }

    pub(crate) fn picks_of(&self, choices: &[Choice]) -> Vec<Pick> {
        choices
            .iter()
            .filter_map(|choice| self.id_of(choice))
            .map(Pick::from)
            .collect()
    }

    /// A configuration for the selection, in which each event of a set has a slot of its own.
    pub(crate) fn choices(&self, selection: &Selection) -> Result<Vec<Choice>, Refusal> {
        let available = self.available.as_ref().ok_or(Refusal::NotReady)?;
        let mut free: FxHashMap<&str, _> = FxHashMap::default();
        let choice = |id| {
            let (series, event) = self.offer_of(id).ok_or(Refusal::NoSuchCounter(id))?;
            let info = &self.series_table.get(series).info;
            let slot = info
                .set
                .as_ref()
                .and_then(|set| available.slots.get_key_value(&*set.name));
            let slot = slot
                .and_then(|(set, slots)| free.entry(set).or_insert_with(|| slots.iter()).next());
            let symbol = info
                .symbol
                .as_ref()
                .or(slot)
                .ok_or(Refusal::NoSuchCounter(id))?
                .clone();
            let count = if available.many_counted {
                sample_every(&symbol, Rate::nearest(selection.period).period())
            } else {
                None
            };
            Ok(Choice {
                symbol,
                event,
                count,
            })
        };
        self.series_table.check_sets(selection)?;
        selection.ids().map(choice).collect()
    }

    /// Maps the keys of a new capture to counters, and returns the counters that the capture has.
    pub(crate) fn bind(
        &mut self,
        captured: &Captured,
        names: &mut CounterNames,
        facts: &mut Facts<'_>,
    ) -> Vec<Pick> {
        self.has_captured = true;
        self.keys.unbind_all();
        self.described.clear();
        self.note_key = None;
        self.series_table.restart_all(facts);
        let mut picks = Vec::new();

        for (key, choice) in captured.counters.iter().filter(|(key, _)| *key != 0) {
            if choice.symbol == Note::SYMBOL {
                self.note_key = Some(*key);
                names.insert(*key, Note::SYMBOL);
                continue;
            }
            let offered = self
                .id_of(choice)
                .and_then(|id| self.offer_of(id))
                .map(|(series, _)| series);
            let info = self.describe(*key, choice, facts);
            let series = match (offered, info) {
                (Some(series), _) => {
                    self.keys.bind(*key, series, &self.series_table);
                    Some(series)
                }
                (None, Some(info)) => self.keys.define(
                    *key,
                    CounterInfo {
                        selectable: false,
                        ..info
                    },
                    &mut self.series_table,
                    facts,
                ),
                (None, None) => None,
            };
            if let Some(counter) = series.map(|series| self.series_table.get(series)) {
                names.insert(*key, &counter.info.name);
                if offered.is_some() || !self.is_offering() {
                    picks.push(Pick::from(counter.id));
                }
            }
        }

        for (key, name) in &captured.constants {
            names.insert(*key, name);
        }
        self.constants = captured.constants.iter().cloned().collect();
        picks
    }

    /// Looks up a captured counter in events.xml. Absent for a derived counter or a metric, which never has values.
    fn describe(
        &mut self,
        key: i64,
        choice: &Choice,
        facts: &mut Facts<'_>,
    ) -> Option<CounterInfo> {
        let Some(description) = self.events.describe(&choice.symbol, choice.event) else {
            let name = choice.symbol.clone();
            let symbol = Some(choice.symbol.clone());
            return Some(CounterInfo {
                name,
                symbol,
                ..Keys::unnamed(key)
            });
        };
        self.described.insert(key);

        match description {
            Description::Counted(info, unreadable) => {
                for attribute in unreadable {
                    let name = &info.name;
                    let message = format_args!(
                        "events.xml: {attribute} of \"{name}\" cannot be read, so its values are shown as they came"
                    );
                    facts.report(FindingKind::Malformed, ("event", name, attribute), message);
                }
                Some(info)
            }
            Description::Derived => None,
            Description::Metric(name) => {
                let message = format_args!(
                    "\"{name}\" has no values: it is a metric, and the formula that gives it is not in the capture"
                );
                facts.report(FindingKind::CountersDropped, ("metric", name), message);
                None
            }
        }
    }

    /// Reports a key that the capture's XML does not describe. Missing XML has a finding of its own.
    fn report_undescribed(&self, key: i64, facts: &mut Facts<'_>) {
        if !self.has_captured || self.described.contains(&key) || self.constants.contains_key(&key)
        {
            return;
        }
        let lack = match self.keys.info(key).and_then(|info| info.symbol.as_ref()) {
            Some(_) if !self.has_events() => return,
            Some(symbol) => format!("events.xml does not describe {symbol}"),
            None => format!("captured.xml does not name key {key}"),
        };
        let message = format_args!("{lack}, so its values are shown as they came");
        facts.report(FindingKind::UnknownCounter, ("undescribed", key), message);
    }

    /// Whether perf's counts for `key` are the values of a counter that the user chose.
    pub(crate) fn is_counted(&self, key: i64) -> bool {
        match self.keys.info(key) {
            // A level such as the CPU's frequency is in a tracepoint's data; perf counts only how often it fired.
            Some(info) => info.class == Class::Delta || !self.described.contains(&key),
            None => !self.has_captured && key < OWN_KEYS_FROM && !OLD_OWN_KEYS.contains(&key),
        }
    }

    #[inline]
    pub(crate) fn series(
        &mut self,
        key: i64,
        scope: Scope,
        kind: ValueKind,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        self.keys
            .series(key, scope)
            .or_else(|| self.open_scope(key, scope, kind, facts))
    }

    /// Creates the series for a counter's first value on a core or thread.
    #[cold]
    pub(crate) fn open_scope(
        &mut self,
        key: i64,
        scope: Scope,
        kind: ValueKind,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        if kind != ValueKind::Plain && !self.is_counted(key) || !self.series_table.has_room(facts) {
            return None;
        }
        self.report_undescribed(key, facts);

        let mut info = self
            .keys
            .info(key)
            .cloned()
            .unwrap_or_else(|| Keys::unnamed(key));
        if let Some(name) = self.constants.get(&key) {
            info = CounterInfo {
                class: Class::Absolute,
                selectable: false,
                ..CounterInfo::named("Constants", name)
            };
        } else if kind != ValueKind::Plain {
            info.class = Class::Delta;
            info.per_core = true;
            info.estimate = kind != ValueKind::PerfTotal;
            info.is_told_at_exit = kind == ValueKind::PerfAtExit;
            if info.is_told_at_exit {
                info.description = CounterInfo::AT_EXIT.into();
            }
        }
        self.keys.define(key, info, &mut self.series_table, facts);
        self.keys
            .open_scope(key, scope, &mut self.series_table, facts)
    }
}

/// The `count` to configure for a software counter, without which gatord 9 never samples it.
/// Frequent events are sampled once in 16, to limit the overhead.
fn sample_every(symbol: &str, period: Duration) -> Option<u64> {
    Some(match symbol.strip_prefix("PERF_COUNT_SW_")? {
        "CPU_CLOCK" | "TASK_CLOCK" => period.as_nanos() as u64,
        "PAGE_FAULTS" | "PAGE_FAULTS_MIN" | "CONTEXT_SWITCHES" => 16,
        _ => 1,
    })
}
