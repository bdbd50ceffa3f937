//! What the user has picked for one target, and how that compares with what the target granted.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Counter, CounterId, Pick, Selection, SeriesId};
use crate::script::Pattern;
use crate::store::{Stats, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PickKey {
    /// Something to ask the target for.
    Id(CounterId),
    /// Something that comes anyway: picking it only charts it.
    Series(SeriesId),
}

impl PickKey {
    pub(crate) fn of(target: &Target, series: SeriesId, counter: &Counter) -> Self {
        if target.abilities.select && counter.info.selectable {
            Self::Id(counter.id)
        } else {
            Self::Series(series)
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PickState {
    Offered,
    Picked,
    /// Granted, but no longer picked.
    Unpicked,
    Sent,
    Confirmed,
    Receiving,
    Dropped,
    Charted,
}

impl PickState {
    pub(crate) fn mark(self) -> &'static str {
        ["[ ]", "[+]", "[-]", "[~]", "[=]", "[x]", "[!]", "[x]"][self as usize]
    }

    pub(crate) fn words(self) -> &'static str {
        [
            "offered",
            "picked, not sent yet",
            "unpicked, not sent yet",
            "sent, no answer yet",
            "confirmed, no value yet",
            "receiving",
            "dropped by the target",
            "charted",
        ][self as usize]
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Choice {
    /// Each with its event number, if it was given one.
    picks: BTreeMap<PickKey, Option<u32>>,
    pub(crate) period: Duration,
    /// The user has changes that are not sent, which nothing may overwrite.
    is_edited: bool,
    seen_selections: u64,
    /// How many series `--select` has been tried on.
    seen_series: usize,
}

impl Choice {
    pub(crate) fn new(period: Duration) -> Self {
        Self {
            picks: BTreeMap::new(),
            period,
            is_edited: false,
            seen_selections: 0,
            seen_series: 0,
        }
    }

    /// Follows what scripts and options have selected. `charted` is `--select`, for what cannot be asked for.
    pub(crate) fn follow(&mut self, target: &Target, charted: &[Pattern]) {
        if !target.abilities.select {
            for (series, counter, _) in target.series().skip(self.seen_series) {
                if charted.iter().any(|pattern| pattern.matches(counter)) {
                    self.picks.insert(PickKey::Series(series), None);
                }
            }
            self.seen_series = target.stats.len();
            return;
        }

        let seen = std::mem::replace(&mut self.seen_selections, target.selections);
        // Where stopping is a hang-up, what was last asked for is the selection before it.
        let has_stopped = target.answered
            && target
                .granted
                .as_ref()
                .is_some_and(|granted| granted.period.is_zero());
        let is_news = seen != target.selections && (seen == 0 || !has_stopped);
        if is_news
            && !self.is_edited
            && let Some(asked) = &target.asked
            && asked.is_sampling()
        {
            self.picks
                .retain(|key, _| matches!(key, PickKey::Series(_)));
            self.picks.extend(
                asked
                    .picks
                    .iter()
                    .map(|pick| (PickKey::Id(pick.id), pick.event)),
            );
            self.period = asked.period;
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.picks.is_empty()
    }

    pub(crate) fn has(&self, key: PickKey) -> bool {
        self.picks.contains_key(&key)
    }

    pub(crate) fn event(&self, key: PickKey) -> Option<u32> {
        self.picks.get(&key).copied().flatten()
    }

    pub(crate) fn set(&mut self, key: PickKey, event: Option<u32>) {
        self.picks.insert(key, event);
        self.is_edited = true;
    }

    /// Picks them all or, if they all are, none.
    pub(crate) fn toggle(&mut self, keys: &[PickKey]) {
        if keys.iter().all(|key| self.has(*key)) {
            for key in keys {
                self.picks.remove(key);
            }
        } else {
            for key in keys {
                self.picks.entry(*key).or_default();
            }
        }
        self.is_edited = true;
    }

    pub(crate) fn picks(&self) -> impl Iterator<Item = Pick> + '_ {
        self.picks.iter().filter_map(|(key, event)| match key {
            PickKey::Id(id) => Some(Pick {
                id: *id,
                event: *event,
            }),
            PickKey::Series(_) => None,
        })
    }

    /// What Enter sends. With nothing picked, that is a stop.
    pub(crate) fn selection(&self) -> Selection {
        let selection = Selection::new(self.period, self.picks());
        if selection.picks.is_empty() {
            Selection::default()
        } else {
            selection
        }
    }

    pub(crate) fn sent(&mut self) {
        self.is_edited = false;
    }

    pub(crate) fn state(&self, target: &Target, key: PickKey, stats: Option<&Stats>) -> PickState {
        let PickKey::Id(id) = key else {
            return if self.has(key) {
                PickState::Charted
            } else {
                PickState::Offered
            };
        };
        let holds = |selection: &Option<Selection>| {
            selection
                .as_ref()
                .is_some_and(|s| !s.period.is_zero() && s.ids().any(|other| other == id))
        };
        let was_stopped = target
            .granted
            .as_ref()
            .is_some_and(|granted| granted.period.is_zero());
        match (self.has(key), holds(&target.asked), holds(&target.granted)) {
            (false, _, false) => PickState::Offered,
            (false, _, true) => PickState::Unpicked,
            (true, true, _) if !target.answered => PickState::Sent,
            (true, _, true) if stats.is_some_and(|stats| stats.count > stats.count_at_grant) => {
                PickState::Receiving
            }
            (true, _, true) => PickState::Confirmed,
            (true, true, false) if !was_stopped => PickState::Dropped,
            (true, _, false) => PickState::Picked,
        }
    }

    /// The series to chart: the picked ones that have values or, where nothing is picked, all that have.
    pub(crate) fn charted(&self, target: &Target) -> Vec<SeriesId> {
        let any_asked = self.picks().next().is_some();
        let any_charted = self
            .picks
            .keys()
            .next_back()
            .is_some_and(|key| matches!(key, PickKey::Series(_)));
        let is_charted = |key| match key {
            PickKey::Id(_) => self.has(key) || !any_asked,
            PickKey::Series(_) => self.has(key) || !any_charted,
        };
        let sampled = target.series().filter(|(series, counter, stats)| {
            stats.count > 0 && is_charted(PickKey::of(target, *series, counter))
        });
        let mut sampled: Vec<_> = sampled.collect();
        sampled.sort_by_key(|(_, counter, _)| (!counter.info.selectable, counter.id, counter.core));
        sampled.into_iter().map(|(series, ..)| series).collect()
    }
}
