//! A target's statistics for one window of time, computed by replaying its packets.

use std::io;
use std::ops::ControlFlow;

use super::inferences;
use super::replay::Replay;
use crate::engine::{Engine, Settings};
use crate::model::{CountedPart, NetworkId, Timestamp};
use crate::store::{Profile, Retention, TargetData, Window};

/// The replay's memory budget is the store's budget divided by this.
const MEMORY_DIVISOR: usize = 4;

/// A whole target's statistics for one window, from a replay. `SeriesExcerpt` is the same for one series.
#[derive(Debug)]
pub(crate) struct TargetExcerpt {
    pub(crate) window: Window,
    /// The replayed target. Its network ids and inference numbers may differ from the store's.
    pub(crate) data: TargetData,
    /// Packets from within the window have been evicted, so it covers less than was asked for.
    pub(crate) is_short: bool,
    /// The replay's id for each of the store's networks.
    networks: Vec<Option<NetworkId>>,
    /// How to get the store's inference numbers. Absent if eviction has made that impossible.
    numbering: Option<Numbering>,
}

/// A replay cannot count what was evicted, so its later numbers are too low.
#[derive(Clone, Copy, Debug, Default)]
struct Numbering {
    evicted: u64,
    /// The store's number for the first inference after those.
    first_survivor: u64,
}

impl TargetExcerpt {
    /// The replay's id for one of the store's networks.
    pub(crate) fn network(&self, stored: NetworkId) -> Option<NetworkId> {
        *self.networks.get(stored.index())?
    }

    /// The store's number for the inference that the replay numbered `own`.
    pub(crate) fn number(&self, own: u64) -> Option<u64> {
        let numbering = self.numbering?;
        let stored = own + numbering.evicted;
        // Packets that describe a network are never evicted, and can hold its first inference. That one keeps its number.
        let is_pinned = stored < numbering.first_survivor;
        Some(if is_pinned { own } else { stored })
    }
}

/// Absent if the target, or all of its packets, have gone.
pub(super) fn read(replay: &Replay<'_>, window: Window) -> io::Result<Option<TargetExcerpt>> {
    let mut replayer = replayer(replay, window);
    let mut has_eviction = false;
    replay.run_into(&mut replayer, |record, packet| {
        has_eviction |= replay.is_eviction(record, packet);
        ControlFlow::Continue(())
    })?;
    let Some(replayed) = replayer.targets.iter_mut().next() else {
        return Ok(None);
    };
    let data = std::mem::replace(replayed, TargetData::new(replayed.target.clone()));
    drop(replayer);

    let mut is_short = false;
    let mut numbering = Some(Numbering::default());
    if has_eviction {
        let starts = inferences::surviving_starts(replay)?;
        is_short = starts
            .first()
            .is_none_or(|(start, _)| *start > window.start);
        numbering = find_numbering(&data.profile, &starts);
    }

    let engine = replay.engine.lock();
    Ok(engine
        .targets
        .get(replay.target)
        .map(|stored| TargetExcerpt {
            networks: match_networks(&stored.profile, &data.profile),
            window,
            data,
            is_short,
            numbering,
        }))
}

/// An engine that counts what is both in the window and in the part that the user opened.
fn replayer(replay: &Replay<'_>, window: Window) -> Engine {
    let opened = replay.part();
    let (start, end) = opened.bounds(window.start);
    let part = CountedPart {
        skip: opened.skip,
        ..CountedPart::between(window.start.max(start), window.end.min(end))
    };

    let engine = replay.engine.lock();
    let memory = engine.store.memory().unwrap_or(0) / MEMORY_DIVISOR;
    let spill = None;
    let mut replayer = Engine::new(Retention::History { memory, spill }, None);
    replayer.settings = Settings {
        part,
        ..engine.settings.clone()
    };
    replayer
}

/// Finds how many inferences were evicted, by comparing the newest one's number in the replay with that in the store.
fn find_numbering(profile: &Profile, starts: &[(Timestamp, u64)]) -> Option<Numbering> {
    let newest = profile.recent().back()?;
    let (_, number) = starts
        .iter()
        .find(|(start, _)| Some(*start) == newest.start())?;
    Some(Numbering {
        evicted: number.checked_sub(newest.number)?,
        first_survivor: starts.first()?.1,
    })
}

/// Pairs networks by name and then by order. Their ids can differ: a partly evicted
/// inference shows up as an extra network.
fn match_networks(stored: &Profile, replayed: &Profile) -> Vec<Option<NetworkId>> {
    let ids = |profile: &Profile| (0..profile.network_count() as u32).map(NetworkId);
    let mut unmatched: Vec<_> = ids(replayed).collect();

    let mut matched = Vec::new();
    for id in ids(stored) {
        let name = stored.network_name(id);
        let place = unmatched
            .iter()
            .position(|own| replayed.network_name(*own) == name);
        matched.push(place.map(|place| unmatched.remove(place)));
    }
    matched
}
