//! Replays a target to fetch old inferences, under the numbers that the store gave them.
//!
//! A replay numbers inferences from 1, and cannot count those whose packets were evicted. After the last evicted
//! stretch, its numbers are therefore too low by a constant. We find that constant from the newest inference,
//! whose true number the store still has.

use std::collections::VecDeque;
use std::io;
use std::ops::ControlFlow;
use std::sync::mpsc;

use rustc_hash::FxHashMap;

use super::replay::Replay;
use crate::engine::Tap;
use crate::model::{Fact, Inference, NetworkId, PacketNo, Timestamp};
use crate::store::TargetData;

/// How many inferences are fetched on each side of the wanted one.
const NEIGHBOURS: usize = 64;

/// The whole inferences of `network` around `number`, as far as their packets are still there.
pub(super) fn read(
    replay: &Replay<'_>,
    network: NetworkId,
    number: u64,
) -> io::Result<Vec<Inference>> {
    let (mut found, met_eviction) = before_eviction(replay, network, number)?;
    if met_eviction && found.iter().all(|inference| inference.number < number) {
        found = after_eviction(replay, network, number)?;
    }
    found.sort_by_key(|inference| inference.number);
    Ok(found)
}

/// Searches up to the first evicted stretch, before which the replay's numbers are right.
/// Also returns whether it met one.
fn before_eviction(
    replay: &Replay<'_>,
    network: NetworkId,
    number: u64,
) -> io::Result<(Vec<Inference>, bool)> {
    let mut found = VecDeque::new();
    let mut later = 0;
    let mut met_eviction = false;

    replay_events(replay, |event| {
        match event {
            Event::Eviction => met_eviction = true,
            Event::Finished(_, inference) if inference.network == network => {
                if found.len() > 2 * NEIGHBOURS {
                    found.pop_front();
                }
                later += usize::from(inference.number > number);
                found.push_back(inference);
            }
            Event::Finished(..) => {}
        }
        stop_if(met_eviction || later >= NEIGHBOURS)
    })?;
    Ok((found.into(), met_eviction))
}

fn after_eviction(
    replay: &Replay<'_>,
    network: NetworkId,
    number: u64,
) -> io::Result<Vec<Inference>> {
    let mut numbered = number_survivors(replay)?;
    numbered.retain(|survivor| survivor.network == network);
    numbered.sort_by_key(|survivor| survivor.number);
    let place = numbered.partition_point(|survivor| survivor.number < number);
    let near = numbered
        .iter()
        .skip(place.saturating_sub(NEIGHBOURS))
        .take(2 * NEIGHBOURS + 1);
    let mut wanted: FxHashMap<_, _> = near
        .map(|survivor| (survivor.identity, survivor.number))
        .collect();

    // More may have been evicted by now, so this replay's numbers can differ yet again.
    let mut found = Vec::new();
    replay_events(replay, |event| {
        if let Event::Finished(packet, inference) = event
            && let Some(number) = wanted.remove(&(packet, outline(&inference)))
        {
            found.push(Inference {
                number,
                network,
                ..inference
            });
        }
        stop_if(wanted.is_empty())
    })?;
    Ok(found)
}

/// An inference whose packets all came after the last eviction.
struct Survivor {
    number: u64,
    network: NetworkId,
    identity: (PacketNo, Outline),
}

/// The start, duration and thread that identify an inference when its number cannot be trusted.
type Outline = (Option<(Timestamp, u64)>, u64);

fn outline(inference: &Inference) -> Outline {
    (inference.whole, inference.thread)
}

/// When each inference since the last eviction began, and its number in the store.
pub(super) fn surviving_starts(replay: &Replay<'_>) -> io::Result<Vec<(Timestamp, u64)>> {
    let survivors = number_survivors(replay)?.into_iter();
    Ok(survivors
        .filter_map(|survivor| Some((survivor.identity.1.0?.0, survivor.number)))
        .collect())
}

/// The survivors with the store's numbers; none if even the newest inference is evicted.
fn number_survivors(replay: &Replay<'_>) -> io::Result<Vec<Survivor>> {
    let newest = {
        let targets = &replay.engine.lock().targets;
        let newest = targets
            .get(replay.target)
            .and_then(|target_data| target_data.profile.recent().back());
        newest.map(|newest| (newest.number, outline(newest)))
    };
    let Some((newest_number, newest)) = newest else {
        return Ok(Vec::new());
    };

    let mut survivors = Vec::new();
    let mut first_end = None;
    replay_events(replay, |event| {
        match event {
            Event::Eviction => {
                survivors.clear();
                first_end = None;
            }
            Event::Finished(packet, inference) => {
                // Skip inferences that began before the first one after the hole had ended. Their start may be in
                // a pinned packet from before the hole, which would give them a wrong number.
                if let Some((start, nanos)) = inference.whole
                    && start >= *first_end.get_or_insert(start.plus(nanos.max(1) as i64))
                {
                    survivors.push(Survivor {
                        number: inference.number,
                        network: inference.network,
                        identity: (packet, outline(&inference)),
                    });
                }
            }
        }
        ControlFlow::Continue(())
    })?;

    let replayed = survivors
        .iter()
        .rfind(|survivor| survivor.identity.1 == newest);
    let Some(evicted) = replayed.and_then(|replayed| newest_number.checked_sub(replayed.number))
    else {
        return Ok(Vec::new());
    };
    for survivor in &mut survivors {
        survivor.number += evicted;
    }
    Ok(survivors)
}

enum Event {
    /// Packets that the store had read are missing here.
    Eviction,
    /// A whole inference, with the first packet of the run that ended it. Its network id is the store's.
    Finished(PacketNo, Inference),
}

fn replay_events(
    replay: &Replay<'_>,
    mut take: impl FnMut(Event) -> ControlFlow<()>,
) -> io::Result<()> {
    let unmatched = {
        let targets = &replay.engine.lock().targets;
        let Some(TargetData { profile, .. }) = targets.get(replay.target) else {
            return Ok(());
        };
        let ids = (0..profile.network_count() as u32).map(NetworkId);
        ids.map(|id| (id, profile.network_name(id).to_owned()))
            .collect()
    };
    let (sender, finished) = mpsc::channel();

    let collector = Collector {
        unmatched,
        networks: FxHashMap::default(),
        sender,
    };
    replay.run(collector, |record, packet| {
        if replay.is_eviction(record, packet) {
            return take(Event::Eviction);
        }
        for inference in finished.try_iter() {
            take(Event::Finished(packet, inference))?;
        }
        ControlFlow::Continue(())
    })
}

fn stop_if(is_done: bool) -> ControlFlow<()> {
    if is_done {
        ControlFlow::Break(())
    } else {
        ControlFlow::Continue(())
    }
}

struct Collector {
    /// The store's networks, with their names, that have no counterpart in the replay yet.
    unmatched: Vec<(NetworkId, String)>,
    /// The store's id for each of the replay's. They can differ: a partly evicted
    /// inference shows up as an extra network.
    networks: FxHashMap<NetworkId, NetworkId>,
    sender: mpsc::Sender<Inference>,
}

impl Tap for Collector {
    fn fact(&mut self, _: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        match *fact {
            Fact::Network(id, name) => {
                if let Some(place) = self.unmatched.iter().position(|(_, known)| known == name) {
                    self.networks.insert(id, self.unmatched.remove(place).0);
                }
            }
            Fact::Inference(inference) if inference.whole.is_some() => {
                if let Some(&network) = self.networks.get(&inference.network) {
                    let inference = Inference {
                        network,
                        ..inference.clone()
                    };
                    self.sender
                        .send(inference)
                        .expect("the receiver outlives the replay");
                }
            }
            _ => {}
        }
    }
}
