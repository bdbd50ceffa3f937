//! Values that come before their counter's definition, which travels on another thread's connection.

use crate::host::Facts;
use crate::host::keys::{Keys, Lane};
use crate::host::roster::Roster;
use crate::model::{FindingKind, Timestamp};

/// A definition that has not come within this long is not coming.
const LONGEST_NS: i64 = 1_000_000_000;

#[derive(Clone, Copy)]
pub struct Stray {
    pub key: i64,
    pub lane: Lane,
    pub time: Timestamp,
    pub value: i64,
}

#[derive(Default)]
pub struct Strays {
    held: Vec<Stray>,
}

impl Strays {
    pub fn weight(&self) -> usize {
        self.held.capacity() * size_of::<Stray>()
    }

    /// Passes a value on or, if it has no series yet, holds it. At most `room` are held.
    pub fn take(
        &mut self,
        stray: Stray,
        room: usize,
        keys: &mut Keys,
        roster: &mut Roster,
        facts: &mut Facts<'_>,
    ) {
        if let Some(series) = keys.series(stray.key, stray.lane) {
            return facts.sample(series, stray.time, stray.value);
        }
        if keys.info(stray.key).is_some() {
            return stray.deliver(keys, roster, facts);
        }
        self.held.push(stray);
        if self.held.len() > room || stray.time.since(self.held[0].time) > LONGEST_NS {
            self.give_up(keys, roster, facts);
        }
    }

    pub fn defined(&mut self, key: i64, keys: &mut Keys, roster: &mut Roster, facts: &mut Facts<'_>) {
        self.held
            .extract_if(.., |stray| stray.key == key)
            .for_each(|stray| stray.deliver(keys, roster, facts));
    }

    pub fn give_up(&mut self, keys: &mut Keys, roster: &mut Roster, facts: &mut Facts<'_>) {
        std::mem::take(&mut self.held).into_iter().for_each(|stray| stray.deliver(keys, roster, facts));
    }
}

impl Stray {
    fn deliver(self, keys: &mut Keys, roster: &mut Roster, facts: &mut Facts<'_>) {
        if keys.info(self.key).is_none() {
            facts.report(
                FindingKind::UnknownCounter,
                ("undefined key", self.key),
                format_args!("values came for key {}, which nothing has defined", self.key),
            );
        }
        let series =
            keys.series(self.key, self.lane).or_else(|| keys.open_lane(self.key, self.lane, roster, facts));
        series.into_iter().for_each(|series| facts.sample(series, self.time, self.value));
    }
}
