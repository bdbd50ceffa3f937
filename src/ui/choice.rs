//! What the user has picked for one target, and how that compares with what the target granted.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Counter, CounterId, Pick, Selection, SeriesId};
use crate::script::Pattern;
use crate::store::{Stats, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum PickKey {
    /// A counter that the target samples only when asked.
    Id(CounterId),
    /// A series that the target sends unasked. Picking it only charts it.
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
    /// The states that the help explains, in the order in which a counter goes through them.
    pub(crate) const LEGEND: [Self; 7] = [
        Self::Offered,
        Self::Picked,
        Self::Sent,
        Self::Confirmed,
        Self::Receiving,
        Self::Dropped,
        Self::Unpicked,
    ];

    pub(crate) fn mark(self) -> &'static str {
        ["[ ]", "[+]", "[-]", "[~]", "[=]", "[x]", "[!]", "[x]"][self as usize]
    }

    pub(crate) fn words(self) -> &'static str {
        [
            "not picked",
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
    /// The picked counters, each with its event number if it was given one.
    picks: BTreeMap<PickKey, Option<u32>>,
    pub(crate) period: Duration,
    /// The user has unsent changes, which a script's selection must not overwrite.
    is_edited: bool,
    /// How many of the target's selections `follow` has seen.
    seen_selections: u64,
    /// How many series `--select` has been tried on.
    seen_series: usize,
}

impl Choice {
    pub(crate) fn new(period: Duration) -> Self {
        Self {
            period,
            ..Self::default()
        }
    }

    /// Copies into the picks whatever scripts and options have selected. A target that takes no selection gets the
    /// series that match `charted`, which is `--select`.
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
        // gatord is stopped by hanging up, so `asked` still holds the selection before the stop. That is not a new one.
        let has_stopped = target.answered && is_stopped(target);
        let is_news = seen != target.selections && (seen == 0 || !has_stopped);
        if is_news
            && !self.is_edited
            // The process's own counters start without being asked.
            && let Some(asked) = target.asked.as_ref().or(target.granted.as_ref())
            && asked.is_sampling()
        {
            self.picks
                .retain(|key, _| matches!(key, PickKey::Series(_)));
            for pick in &asked.picks {
                self.picks.insert(PickKey::Id(pick.id), pick.event);
            }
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

    /// Picks all of `keys`, or unpicks them if they are all picked already.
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

    /// The selection to send. With nothing picked, it stops the sampling.
    pub(crate) fn selection(&self) -> Selection {
        let selection = Selection::new(self.period, self.picks());
        if selection.picks.is_empty() {
            Selection::default()
        } else {
            selection
        }
    }

    /// Records that the picks have been sent, so that they may follow the target's selections again.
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
        match (self.has(key), holds(&target.asked), holds(&target.granted)) {
            (false, _, false) => PickState::Offered,
            (false, _, true) => PickState::Unpicked,
            (true, true, _) if !target.answered => PickState::Sent,
            (true, _, true) if stats.is_some_and(|stats| stats.count > stats.count_at_grant) => {
                PickState::Receiving
            }
            (true, _, true) => PickState::Confirmed,
            (true, true, false) if !is_stopped(target) => PickState::Dropped,
            (true, _, false) => PickState::Picked,
        }
    }

    /// The series to chart: the picked ones that have values or, where nothing is picked, all that have.
    pub(crate) fn charted(&self, target: &Target) -> Vec<SeriesId> {
        let any_asked = self.picks().next().is_some();
        let any_charted = matches!(self.picks.last_key_value(), Some((PickKey::Series(_), _)));
        let is_charted = |key| match key {
            PickKey::Id(_) => self.has(key) || !any_asked,
            PickKey::Series(_) => self.has(key) || !any_charted,
        };
        let sampled = target.series().filter(|(series, counter, stats)| {
            stats.count > 0 && is_charted(PickKey::of(target, *series, counter))
        });
        let mut sampled: Vec<_> = sampled.collect();
        // Our own counters come last, so that they never push the target's off the screen.
        sampled.sort_by_key(|(_, counter, _)| {
            (
                counter.is_our_own(),
                !counter.info.selectable,
                counter.id,
                counter.core,
            )
        });
        sampled.into_iter().map(|(series, ..)| series).collect()
    }
}

/// Whether the target's last answer was to stop sampling.
fn is_stopped(target: &Target) -> bool {
    matches!(&target.granted, Some(granted) if granted.period.is_zero())
}
