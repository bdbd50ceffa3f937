//! From gatord's documents to counters: what is on offer, and what each key of a capture means.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::Facts;
use crate::host::keys::{Keys, Lane};
use crate::host::roster::Roster;
use crate::model::{
    Class, Counter, CounterId, CounterInfo, Fact, Listing, Pick, Refusal, Selection, SeriesId,
};
use crate::wire::CounterNames;
use crate::wire::apc::xml::{Available, Captured, Choice, Events, Rate};

const MAX_COUNTERS: usize = 32_768;
/// gatord numbers the keys of its own perf events down from the top.
const OWN_KEYS_FROM: i64 = 1 << 30;
/// gatord 5.19 uses these instead.
const OLD_OWN_KEYS: [i64; 2] = [99, 100];

/// How a value travelled, which says something about a counter that nothing else describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Carrier {
    Plain,
    PerfTotal,
    PerfPeriod,
}

pub struct Catalog {
    pub roster: Roster,
    pub keys: Keys,
    events: Events,
    available: Option<Available>,
    /// What the user can pick, by `CounterId`, with its event number.
    offers: Vec<(SeriesId, Option<u32>)>,
    /// Offers by counter name, or by set name and event number.
    offered: FxHashMap<(String, Option<u32>), CounterId>,
    /// Whether captured.xml was there, and its keys that events.xml describes.
    pub has_captured: bool,
    described: FxHashSet<i64>,
    /// These get a row only if a value comes.
    constants: FxHashMap<i64, String>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self {
            roster: Roster::with_limit(MAX_COUNTERS),
            keys: Keys::default(),
            events: Events::default(),
            available: None,
            offers: Vec::new(),
            offered: FxHashMap::default(),
            has_captured: false,
            described: FxHashSet::default(),
            constants: FxHashMap::default(),
        }
    }
}

impl Catalog {
    pub fn weight(&self) -> usize {
        self.roster.weight() + self.events.weight()
    }

    pub fn is_offering(&self) -> bool {
        !self.offers.is_empty()
    }

    pub fn set_events(&mut self, events: Events, facts: &mut Facts<'_>) {
        self.events = events;
        self.offer(facts);
    }

    pub fn set_available(&mut self, available: Available, facts: &mut Facts<'_>) {
        self.available = Some(available);
        self.offer(facts);
    }

    fn offer(&mut self, facts: &mut Facts<'_>) {
        let Some(available) = self.available.as_ref().filter(|_| self.events.weight() > 0) else { return };
        for offer in self.events.offers(available) {
            let name = match (&offer.info.symbol, &offer.info.set) {
                (Some(symbol), _) => (symbol.clone(), None),
                (None, set) => {
                    (set.as_ref().map(|set| set.name.to_string()).unwrap_or_default(), offer.event)
                }
            };
            if !self.offered.contains_key(&name) {
                let id = CounterId(self.offers.len() as i64);
                let Some(series) = self.roster.add(Counter::new(id, offer.info), facts) else { break };
                self.offers.push((series, offer.event));
                self.offered.insert(name, id);
            }
        }
        facts.tell(Fact::Listed(Listing::Complete));
    }

    fn id_of(&self, choice: &Choice) -> Option<CounterId> {
        let fixed = self.offered.get(&(choice.symbol.clone(), None));
        fixed.or_else(|| self.offered.get(&(choice.set().into(), choice.event))).copied()
    }

    fn offer_of(&self, id: CounterId) -> Option<(SeriesId, Option<u32>)> {
        self.offers.get(usize::try_from(id.0).ok()?).copied()
    }

    pub fn name_of(&self, id: CounterId) -> Option<&str> {
        Some(&self.roster.get(self.offer_of(id)?.0).info.name)
    }

    pub fn picks_of(&self, choices: &[Choice]) -> Vec<Pick> {
        choices.iter().filter_map(|choice| self.id_of(choice)).map(Pick::from).collect()
    }

    /// A configuration for the selection, in which each event of a set has a slot of its own.
    pub fn choices(&self, selection: &Selection) -> Result<Vec<Choice>, Refusal> {
        let available = self.available.as_ref().ok_or(Refusal::NotReady)?;
        let mut free: FxHashMap<&str, _> = FxHashMap::default();
        let choice = |id| {
            let (series, event) = self.offer_of(id).ok_or(Refusal::NoSuchCounter(id))?;
            let info = &self.roster.get(series).info;
            let slot = info.set.as_ref().and_then(|set| available.slots.get_key_value(&*set.name));
            let slot = slot.and_then(|(set, slots)| free.entry(set).or_insert_with(|| slots.iter()).next());
            let symbol = info.symbol.as_ref().or(slot).ok_or(Refusal::NoSuchCounter(id))?.clone();
            let count = sample_every(&symbol, Rate::nearest(selection.period).period())
                .filter(|_| available.many_counted);
            Ok(Choice { symbol, event, count })
        };
        self.roster.check_sets(selection)?;
        selection.ids().map(choice).collect()
    }

    /// Gives the keys of a new capture their meanings, and returns the counters that it has.
    pub fn bind(
        &mut self,
        captured: &Captured,
        names: &mut CounterNames,
        facts: &mut Facts<'_>,
    ) -> Vec<Pick> {
        self.has_captured = true;
        self.keys.unbind_all();
        self.described.clear();
        self.roster.restart_all(facts);
        let mut picks = Vec::new();
        for (key, choice) in captured.counters.iter().filter(|(key, _)| *key != 0) {
            let offered = self.id_of(choice).and_then(|id| self.offer_of(id)).map(|(series, _)| series);
            let description = self.events.describe(&choice.symbol, choice.event);
            self.described.extend(description.as_ref().map(|_| *key));
            let info = description.unwrap_or_else(|| {
                let (name, symbol) = (choice.symbol.clone(), Some(choice.symbol.clone()));
                Some(CounterInfo { name, symbol, ..Keys::unnamed(*key) })
            });
            let series = match (offered, info) {
                (Some(series), _) => {
                    Some(series).inspect(|series| self.keys.bind(*key, *series, &self.roster))
                }
                (None, Some(info)) => {
                    self.keys.define(*key, CounterInfo { selectable: false, ..info }, &mut self.roster, facts)
                }
                (None, None) => None,
            };
            if let Some(counter) = series.map(|series| self.roster.get(series)) {
                names.insert(*key, &counter.info.name);
                picks.extend((offered.is_some() || !self.is_offering()).then(|| Pick::from(counter.id)));
            }
        }
        captured.constants.iter().for_each(|(key, name)| names.insert(*key, name));
        self.constants = captured.constants.iter().cloned().collect();
        picks
    }

    /// Whether perf's counts for `key` are the values of a counter that the user chose.
    pub fn is_counted(&self, key: i64) -> bool {
        match self.keys.info(key) {
            // A level such as the CPU's frequency is in a tracepoint's data; perf counts only how often it fired.
            Some(info) => info.class == Class::Delta || !self.described.contains(&key),
            None => !self.has_captured && key < OWN_KEYS_FROM && !OLD_OWN_KEYS.contains(&key),
        }
    }

    #[inline(always)]
    pub fn series(
        &mut self,
        key: i64,
        lane: Lane,
        carrier: Carrier,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        self.keys.series(key, lane).or_else(|| self.open_lane(key, lane, carrier, facts))
    }

    #[cold]
    fn open_lane(
        &mut self,
        key: i64,
        lane: Lane,
        carrier: Carrier,
        facts: &mut Facts<'_>,
    ) -> Option<SeriesId> {
        if carrier != Carrier::Plain && !self.is_counted(key) || !self.roster.has_room(facts) {
            return None;
        }
        let mut info = self.keys.info(key).cloned().unwrap_or_else(|| Keys::unnamed(key));
        if let Some(name) = self.constants.get(&key) {
            info = CounterInfo {
                class: Class::Absolute,
                selectable: false,
                ..CounterInfo::named("Constants", name)
            };
        } else if carrier != Carrier::Plain {
            (info.class, info.per_core, info.estimate) = (Class::Delta, true, carrier == Carrier::PerfPeriod);
        }
        self.keys.define(key, info, &mut self.roster, facts);
        self.keys.open_lane(key, lane, &mut self.roster, facts)
    }
}

/// gatord 9 samples a software counter only by its own count. Frequent events are taken in batches.
fn sample_every(symbol: &str, period: Duration) -> Option<u64> {
    Some(match symbol.strip_prefix("PERF_COUNT_SW_")? {
        "CPU_CLOCK" | "TASK_CLOCK" => period.as_nanos() as u64,
        "PAGE_FAULTS" | "PAGE_FAULTS_MIN" | "CONTEXT_SWITCHES" => 16,
        _ => 1,
    })
}
