//! The targets, each with its sources and all else that belongs to it.

use std::collections::BTreeMap;

use super::mapping::Mapping;
use super::script_runner::ScriptRunner;
use super::selections::share_of;
use crate::host::{Affinity, Controller, Host, Progress, Route};
use crate::model::{Abilities, Arrival, Command, Protocol, Refusal, Selection, TargetId};
use crate::store::TargetData;
use crate::wire::Framing;

/// Every target that is connected, and the newest of those that were. Ids go up, and are never used again.
#[derive(Default)]
pub struct Targets {
    peers: BTreeMap<TargetId, Peer>,
    last_id: u32,
    /// How many closed targets were dropped to save memory.
    retired: u64,
}

/// One target: what is known of it, and our side of its conversations.
pub(super) struct Peer {
    pub(super) data: TargetData,
    /// At least one, and at most one for each protocol. None is ever removed.
    pub(super) sources: Vec<Source>,
    pub(super) mapping: Mapping,
    /// What a new connection must have in common with the target to join it.
    pub(super) affinity: Option<Affinity>,
    pub(super) role: Role,
    pub(super) script: ScriptRunner,
    /// Whether the timeline was on when the sampler was last told of it.
    pub(super) sampler_knows_of_timeline: bool,
    /// When a connection of the target last closed.
    pub(super) last_close: Arrival,
    /// How many packets a recording lacks from the time when the target was connected.
    pub(super) missing: u64,
}

/// One conversation with a target, over one connection or several.
pub(super) struct Source {
    pub(super) route: Route,
    pub(super) host: Box<dyn Host>,
    pub(super) open_connections: usize,
    /// The framings that its packets have had. A stored packet finds its source's dissector by its framing.
    pub(super) framings: Vec<Framing>,
}

/// Names a source by its target and its index in [`Peer::sources`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SourceId {
    pub(super) target: TargetId,
    pub(super) index: usize,
}

/// Whether we may speak to a target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Its packets come from a file, so we may not.
    Recorded,
    /// We forward its connection to another host, so we may not.
    Watched,
    /// It connected to us, and we may until it disconnects.
    Served,
    /// We dial it, and dial again when needed, so it outlives its connections.
    Dialled,
}

impl Role {
    pub(super) fn may_speak(self) -> bool {
        matches!(self, Self::Served | Self::Dialled)
    }
}

impl Source {
    pub(super) fn is_sampler(&self) -> bool {
        self.route.protocol == Protocol::Process
    }
}

impl Peer {
    pub(super) fn is_connected(&self) -> bool {
        self.sources
            .iter()
            .any(|source| source.open_connections > 0)
    }

    /// Whether the target itself has a connection open. Our sampler's does not count.
    pub(super) fn has_own_connection(&self) -> bool {
        let mut sources = self.sources.iter();
        sources.any(|source| source.open_connections > 0 && !source.is_sampler())
    }

    /// Whether our sampler measures the target's process, in which Arm NN may yet connect.
    pub(super) fn awaits_armnn(&self) -> bool {
        self.source_of(Protocol::Process).is_some() && self.source_of(Protocol::Armnn).is_none()
    }

    /// Leaves the target with what its other sources can do, once one has closed.
    pub(super) fn drop_closed_abilities(&mut self) {
        // The user's picks go by whether the target takes selections, so that must not change.
        let mut abilities = Abilities {
            select: self.data.target.abilities.select,
            ..Abilities::default()
        };
        for index in 0..self.sources.len() {
            if let Some(controller) = self.controller(index) {
                abilities.add(controller.abilities());
            }
        }
        self.data.target.abilities = abilities;
    }

    /// Whether more packets can come from the target.
    pub(super) fn is_reachable(&self) -> bool {
        self.role == Role::Dialled || self.is_connected()
    }

    /// Whether more packets can come from the source at `index`.
    pub(super) fn can_reach(&self, index: usize) -> bool {
        self.role == Role::Dialled || self.sources[index].open_connections > 0
    }

    pub(super) fn source_of(&self, protocol: Protocol) -> Option<usize> {
        self.sources
            .iter()
            .position(|source| source.route.protocol == protocol)
    }

    /// The controller of the source at `index`, if that source can be sent a command now.
    pub(super) fn controller(&mut self, index: usize) -> Option<&mut dyn Controller> {
        if !self.role.may_speak() || !self.can_reach(index) {
            return None;
        }
        self.sources[index].host.controller()
    }

    /// The index of the first source that can be sent a command now, trying the main one before the others.
    pub(super) fn first_controlled(&mut self) -> Result<usize, Refusal> {
        let mut indices = self.mapping.main_first();
        match indices.find(|index| self.controller(*index).is_some()) {
            Some(index) => Ok(index),
            None if self.role == Role::Recorded => Err(Refusal::Recording),
            None if self.role == Role::Watched => Err(Refusal::Watching),
            None if !self.is_reachable() => Err(Refusal::Closed),
            None if self.controller_count() > 0 => Err(Refusal::SourceClosed),
            None => Err(Refusal::Unsupported("commands: it only reports")),
        }
    }

    /// How many sources take commands, or did until they closed.
    fn controller_count(&mut self) -> usize {
        let hosts = self.sources.iter_mut().map(|source| &mut source.host);
        hosts.filter_map(|host| host.controller()).count()
    }

    /// The index of each source that can be sent a command now, with its share of `selection`.
    fn split(&mut self, selection: &Selection) -> Result<Vec<(usize, Selection)>, Refusal> {
        self.first_controlled()?;
        let is_only = self.controller_count() == 1;
        let mut shares = Vec::new();
        for index in self.mapping.main_first() {
            if self.controller(index).is_some() {
                let block = self.mapping.sources[index].share.block;
                // While the sampler is alone, no source would refuse an id that is not one of its own.
                if is_only
                    && self.sources[index].is_sampler()
                    && let Some(id) = selection.ids().find(|id| block.to_source(*id).is_none())
                {
                    return Err(Refusal::NoSuchCounter(id));
                }
                shares.push((index, share_of(selection, block, is_only)));
            }
        }
        Ok(shares)
    }

    /// The bytes that `selection` would send to the first source, or why any source would refuse its share.
    pub(super) fn preview(&mut self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        let mut first = None;
        for (index, share) in self.split(selection)? {
            let controller = self.controller(index).ok_or(Refusal::Closed)?;
            first.get_or_insert(controller.preview(&share)?);
        }
        first.ok_or(Refusal::Closed)
    }

    /// A selection is split among the sources. Any other command goes to the first source that takes commands.
    pub(super) fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        let commands = match command {
            Command::Select(selection) => {
                let shares = self.split(selection)?;
                // No source may get its share if another is going to refuse.
                if shares.len() > 1 {
                    self.preview(selection)?;
                }
                let select = |(index, share)| (index, Command::Select(share));
                shares.into_iter().map(select).collect()
            }
            Command::Stacks(_) => {
                self.first_controlled()?;
                let sampler = self.source_of(Protocol::Process);
                vec![(sampler.ok_or(Refusal::NO_SAMPLER)?, command.clone())]
            }
            _ => match self.first_controlled()? {
                index if self.sources[index].is_sampler() => return Err(Refusal::NO_RUNTIME),
                index => vec![(index, command.clone())],
            },
        };
        for (index, command) in commands {
            self.controller(index)
                .ok_or(Refusal::Closed)?
                .command(&command)?;
        }
        Ok(())
    }

    /// Has the sampler follow threads on and off the cores whenever the timeline is on, whoever switched that on.
    pub(super) fn tell_sampler_of_timeline(&mut self) {
        let is_on = self.data.target.timeline;
        if is_on != self.sampler_knows_of_timeline
            && let Some(index) = self.source_of(Protocol::Process)
            && let Some(sampler) = self.controller(index)
        {
            _ = sampler.command(&Command::Timeline(is_on));
            self.sampler_knows_of_timeline = is_on;
        }
    }

    /// The progress of the first source that is anything but steady.
    pub(super) fn progress(&mut self) -> Progress {
        (0..self.sources.len())
            .filter_map(|index| Some(self.controller(index)?.progress()))
            .find(|progress| *progress != Progress::Steady)
            .unwrap_or(Progress::Steady)
    }

    /// When the target next has something to do without any packet arriving.
    pub(super) fn wake_at(&mut self, now: Arrival) -> Option<Arrival> {
        let of_source = |peer: &mut Self, index: usize| {
            let answer = peer.sources[index].host.deadline();
            let redial = peer.controller(index).and_then(|c| c.wake_at());
            [answer, redial].map(|time| time.filter(|_| peer.can_reach(index)))
        };
        let script = self.script.wake_at(now);
        (0..self.sources.len())
            .flat_map(|index| of_source(self, index))
            .chain([script])
            .flatten()
            .min()
    }

    /// Roughly the bytes that the target holds, other than its chart history.
    pub(super) fn weight(&self) -> usize {
        let hosts: usize = self.sources.iter().map(|source| source.host.weight()).sum();
        hosts + self.mapping.weight() + self.data.weight()
    }
}

impl Targets {
    /// Absent once it has been dropped to save memory.
    pub fn get(&self, id: TargetId) -> Option<&TargetData> {
        self.peer(id).map(|peer| &peer.data)
    }

    /// Oldest first.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &TargetData> + ExactSizeIterator {
        self.peers.values().map(|peer| &peer.data)
    }

    /// Oldest first.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut TargetData> {
        self.peers.values_mut().map(|peer| &mut peer.data)
    }

    /// How many closed targets were dropped to save memory.
    pub(crate) fn retired(&self) -> u64 {
        self.retired
    }

    pub(super) fn peer(&self, id: TargetId) -> Option<&Peer> {
        self.peers.get(&id)
    }

    pub(super) fn peer_mut(&mut self, id: TargetId) -> Option<&mut Peer> {
        self.peers.get_mut(&id)
    }

    /// Oldest first.
    pub(super) fn peers(&self) -> impl DoubleEndedIterator<Item = (TargetId, &Peer)> {
        self.peers.iter().map(|(id, peer)| (*id, peer))
    }

    pub(super) fn ids_where(&self, is_wanted: impl Fn(&Peer) -> bool) -> Vec<TargetId> {
        self.peers()
            .filter(|(_, peer)| is_wanted(peer))
            .map(|(id, _)| id)
            .collect()
    }

    pub(super) fn add(&mut self, peer: impl FnOnce(TargetId) -> Peer) -> TargetId {
        self.last_id += 1;
        let id = TargetId(self.last_id);
        self.peers.insert(id, peer(id));
        id
    }

    pub(super) fn retire(&mut self, id: TargetId) -> Option<TargetData> {
        let peer = self.peers.remove(&id)?;
        self.retired += 1;
        Some(peer.data)
    }
}
