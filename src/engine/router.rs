//! Which target each open connection belongs to.

use rustc_hash::FxHashMap;

use super::Engine;
use super::targets::Peer;
use crate::host::{Affinity, Route};
use crate::model::{ConnId, Connection, TargetId};
use crate::store::{Target, TargetData, Topic};
use crate::wire::Run;

#[derive(Default)]
pub(super) struct Router {
    /// Every open connection. Some have no target until their first packet.
    open: FxHashMap<ConnId, Option<TargetId>>,
    /// The targets that several connections share, by their recording. A live capture is recording 0.
    shared: FxHashMap<(u32, Affinity), TargetId>,
    /// The target that we dial.
    pub(super) dialled: Option<TargetId>,
}

impl Router {
    pub(super) fn open(&mut self, conn: ConnId) {
        self.open.insert(conn, None);
    }

    /// Returns the target that it belonged to.
    pub(super) fn close(&mut self, conn: ConnId) -> Option<TargetId> {
        self.open.remove(&conn)?
    }

    pub(super) fn is_open(&self, conn: ConnId) -> bool {
        self.open.contains_key(&conn)
    }

    pub(super) fn open_count(&self) -> usize {
        self.open.len()
    }

    /// Oldest first.
    pub(super) fn open_connections(&self) -> Vec<ConnId> {
        let mut open: Vec<_> = self.open.keys().copied().collect();
        open.sort_unstable();
        open
    }

    #[inline]
    pub(super) fn target(&self, conn: ConnId) -> Option<TargetId> {
        *self.open.get(&conn)?
    }

    /// No later connection joins this target.
    pub(super) fn forget(&mut self, id: TargetId) {
        self.shared.retain(|_, target| *target != id);
    }

    fn sharing(&self, connection: &Connection, affinity: Affinity) -> Option<TargetId> {
        self.shared.get(&(connection.recording, affinity)).copied()
    }
}

impl Engine {
    /// The target of an open connection. If it has none yet, `first` is all that there is to go by.
    #[inline]
    pub(super) fn target_of(&mut self, conn: ConnId, first: Option<&Run<'_>>) -> Option<TargetId> {
        if let Some(id) = self.router.target(conn) {
            return Some(id);
        }
        let connection = &self.store.connections.get(&conn)?.connection;
        let is_known = |affinity| self.router.sharing(connection, affinity).is_some();
        self.join(conn, Route::by_first_packet(connection, first, is_known))
    }

    /// Gives an open connection to the target that `route` leads to, which is new unless it is shared.
    pub(super) fn join(&mut self, conn: ConnId, route: Route) -> Option<TargetId> {
        let connection = self.store.connections.get(&conn)?.connection.clone();
        let id = match route
            .affinity
            .and_then(|affinity| self.router.sharing(&connection, affinity))
        {
            Some(id) => id,
            None => self.add_target(route, connection.clone(), false),
        };
        self.store.connections.get_mut(&conn)?.target = Some(id);
        *self.router.open.get_mut(&conn)? = Some(id);

        let peer = self.targets.peer_mut(id)?;
        peer.open_connections += 1;
        if peer.open_connections == 1 {
            let text = match connection.credentials {
                Some(peer) => format!(
                    "{}, from pid {} of uid {}",
                    connection.address, peer.pid, peer.uid
                ),
                None => connection.address,
            };
            self.log_for(id, Topic::Connected, text);
        }
        self.with_host(id, |host, facts| {
            host.opened(conn, connection.channel, facts)
        });
        Some(id)
    }

    pub(super) fn add_target(
        &mut self,
        route: Route,
        connection: Connection,
        is_dialled: bool,
    ) -> TargetId {
        let mut host = route.host(self.scripts.handshake(), self.scripts.gatord_options());
        let (role, abilities) = self.scripts.role_for(host.as_mut(), is_dialled);
        let recording = connection.recording;
        let id = self.targets.add(|id| Peer {
            data: TargetData {
                origin: host.origin(),
                part: self.settings.part,
                symbol_folders: self.settings.symbols.clone(),
                ..TargetData::new(Target::new(id, route.protocol, connection, abilities))
            },
            host,
            role,
            open_connections: 0,
            missing: 0,
        });

        if let Some(affinity) = route.affinity {
            self.router.shared.insert((recording, affinity), id);
        }
        if is_dialled {
            self.router.dialled = Some(id);
        }
        id
    }
}
