//! The targets, each with all that belongs to it.

use std::collections::BTreeMap;

use super::script_runner::ScriptRunner;
use crate::host::{Controller, Host};
use crate::model::{Arrival, Refusal, TargetId};
use crate::store::TargetData;

/// Every target that is connected, and the newest of those that were. Ids go up, and are never used again.
#[derive(Default)]
pub struct Targets {
    peers: BTreeMap<TargetId, Peer>,
    last_id: u32,
    /// How many closed targets were dropped to save memory.
    retired: u64,
}

/// One target: what is known of it, and our side of its conversation.
pub(super) struct Peer {
    pub(super) data: TargetData,
    pub(super) host: Box<dyn Host>,
    pub(super) role: Role,
    pub(super) open_connections: usize,
    /// The packets that a recording lacks from while it was connected.
    pub(super) missing: u64,
}

/// Whether we may speak to a target.
pub(super) enum Role {
    /// Its packets come from a file.
    Recorded,
    /// It is there now, but takes no commands.
    Observed,
    /// It came to us, and we drive it until it goes.
    Served(ScriptRunner),
    /// We dial it and drive it, so it outlives its connections.
    Dialled(ScriptRunner),
}

impl Role {
    pub(super) fn script(&mut self) -> Option<&mut ScriptRunner> {
        match self {
            Self::Served(script) | Self::Dialled(script) => Some(script),
            Self::Recorded | Self::Observed => None,
        }
    }

    pub(super) fn is_dialled(&self) -> bool {
        matches!(self, Self::Dialled(_))
    }

    /// Drops the steps that have yet to run.
    pub(super) fn end_script(&mut self) {
        if let Some(script) = self.script() {
            *script = ScriptRunner::default();
        }
    }
}

impl Peer {
    pub(super) fn is_connected(&self) -> bool {
        self.open_connections > 0
    }

    /// Whether more can come from it.
    pub(super) fn is_reachable(&self) -> bool {
        self.role.is_dialled() || self.is_connected()
    }

    pub(super) fn controller(&mut self) -> Result<&mut dyn Controller, Refusal> {
        match self.role {
            Role::Recorded => Err(Refusal::Recording),
            _ if !self.is_reachable() => Err(Refusal::Closed),
            Role::Observed => Err(Self::ONLY_REPORTS),
            Role::Served(_) | Role::Dialled(_) => self.host.controller().ok_or(Self::ONLY_REPORTS),
        }
    }

    const ONLY_REPORTS: Refusal = Refusal::Unsupported("commands: it only reports");

    /// When it next has something to do without any packet arriving.
    pub(super) fn wake_at(&mut self, now: Arrival) -> Option<Arrival> {
        if !self.is_reachable() {
            return None;
        }
        let answer = self.host.deadline();
        let redial = self
            .controller()
            .ok()
            .and_then(|controller| controller.wake_at());
        let script = self.role.script().and_then(|script| script.wake_at(now));
        [answer, redial, script].into_iter().flatten().min()
    }

    /// Roughly the bytes that it holds, other than its chart history.
    pub(super) fn weight(&self) -> usize {
        self.host.weight() + self.data.weight()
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
