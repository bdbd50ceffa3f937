//! Which source of which target each open connection belongs to.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::Engine;
use super::mapping::Mapping;
use super::script_runner::ScriptRunner;
use super::selections::CounterBlock;
use super::targets::{Peer, Role, Source, SourceId};
use crate::host::{Affinity, Route};
use crate::model::{
    Arrival, ConnId, Connection, Fact, Listing, Phase, Protocol, SeriesId, TargetId,
};
use crate::store::{Target, TargetData, Topic};
use crate::wire::Run;

/// A process that has exited before we accept its connection is known only by its pid. The connection then adds
/// a source only to a target that was connected this recently, in which time the pid is not going to be reused.
const RECENTLY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Router {
    /// Every open connection. An annotate connection has no source until its first packet.
    pub(super) open: FxHashMap<ConnId, Option<SourceId>>,
    /// The target that we dial.
    pub(super) dialled: Option<TargetId>,
}

impl Router {
    #[inline]
    pub(super) fn source(&self, conn: ConnId) -> Option<SourceId> {
        *self.open.get(&conn)?
    }
}

impl Engine {
    /// The source of an open connection. If the connection has none yet, its `first` packets decide.
    #[inline]
    pub(super) fn source_of(&mut self, conn: ConnId, first: Option<&Run<'_>>) -> Option<SourceId> {
        if let Some(source) = self.router.source(conn) {
            return Some(source);
        }
        let connection = &self.store.connections.get(&conn)?.connection;
        let has_driver = || {
            let mut drivers = self.targets_with(Affinity::Driver, connection);
            drivers.next().is_some()
        };
        self.join(conn, Route::by_first_packet(connection, first, has_driver))
    }

    /// The targets that admit a connection of this affinity, newest first.
    fn targets_with(
        &self,
        affinity: Affinity,
        connection: &Connection,
    ) -> impl Iterator<Item = (TargetId, &Peer)> {
        let recording = connection.recording;
        self.targets.peers().rev().filter(move |(_, peer)| {
            peer.affinity.is_some_and(|own| own.admits(affinity))
                && peer.data.target.connection.recording == recording
        })
    }

    /// The target that a connection on `route` joins: one whose source it can share, or else
    /// the newest that has no source of its protocol. A process has a target for each Arm NN runtime.
    fn target_for(&self, route: Route, connection: &Connection) -> Option<TargetId> {
        let affinity = route.affinity?;
        let mut admitting = self.targets_with(affinity, connection).peekable();
        // Older targets may be of an earlier process that had the same pid.
        let newest_affinity = admitting.peek()?.1.affinity;

        let mut without_source = None;
        for (id, peer) in admitting.take_while(|(_, peer)| peer.affinity == newest_affinity) {
            let is_same_process = affinity.has_start_time()
                || peer.is_connected()
                || self.timer.now.since(peer.last_close) <= RECENTLY;
            match peer.source_of(route.protocol) {
                Some(_) if route.shares_source() => return Some(id),
                None if is_same_process => _ = without_source.get_or_insert(id),
                _ => {}
            }
        }
        without_source
    }

    /// Gives an open connection to the source that `route` leads to. The source and its target may be new.
    pub(super) fn join(&mut self, conn: ConnId, route: Route) -> Option<SourceId> {
        let connection = self.store.connections.get(&conn)?.connection.clone();
        let role = match (self.is_live(), &connection.forwarded_to) {
            (false, _) => Role::Recorded,
            (true, Some(_)) => Role::Watched,
            (true, None) => Role::Served,
        };
        let id = match self.target_for(route, &connection) {
            Some(id) => id,
            None => self.add_target(route, &connection, role),
        };
        let index = match self.targets.peer(id)?.source_of(route.protocol) {
            Some(index) => index,
            None => self.add_later_source(id, route, &connection)?,
        };
        let source = SourceId { target: id, index };
        self.store.connections.get_mut(&conn)?.target = Some(id);
        *self.router.open.get_mut(&conn)? = Some(source);

        let peer = self.targets.peer_mut(id)?;
        let (had_own, is_main) = (peer.has_own_connection(), index == peer.mapping.main);
        let joined = &mut peer.sources[index];
        joined.open_connections += 1;
        let is_own = !joined.is_sampler();
        if joined.open_connections == 1 && is_own {
            let mut text = connection.address;
            if let Some(peer) = connection.credentials {
                text += &format!(", from pid {} of uid {}", peer.pid, peer.uid);
            }
            if let Some(host) = &connection.forwarded_to {
                text += &format!(", forwarded to {host}");
            }
            if connection.taken_over.is_some() {
                text += ", taken over from the background process";
            }
            if had_own {
                let name = route.protocol.name();
                self.log_for(id, Topic::Note, format!("{name} joins on {text}"));
            } else {
                self.log_for(id, Topic::Connected, text);
            }
        }
        if is_own && !had_own && !is_main {
            self.tell(id, Fact::Phase(Phase::Active));
        }
        self.with_host(source, |host, facts| {
            host.opened(conn, connection.channel, facts);
            if let Some(taken_over) = connection.taken_over {
                host.take_over(taken_over);
            }
        });
        Some(source)
    }

    /// Adds a target with its first source.
    pub(super) fn add_target(
        &mut self,
        route: Route,
        connection: &Connection,
        role: Role,
    ) -> TargetId {
        let id = self.targets.add(|id| Peer {
            data: TargetData {
                part: self.settings.part,
                symbol_folders: self.settings.symbols.clone(),
                ..TargetData::new(Target::new(id, route.protocol, connection.clone()))
            },
            sources: Vec::new(),
            mapping: Mapping::default(),
            affinity: route.affinity,
            role,
            script: ScriptRunner::default(),
            sampler_knows_of_timeline: false,
            last_close: Arrival::UNKNOWN,
            missing: 0,
        });
        self.add_source(id, route);
        id
    }

    /// Returns the index of the new source. One that takes commands starts the target's script afresh.
    fn add_source(&mut self, id: TargetId, route: Route) -> Option<usize> {
        let peer = self.targets.peer_mut(id)?;
        let index = peer.sources.len();
        let mut host = route.host(self.scripts.handshake(), self.scripts.gatord_options());
        if index == 0 {
            peer.data.origin = host.origin();
        }

        // A selection waits for the counters of every source that takes one.
        let mut listing = Listing::Complete;
        if let Some(controller) = host.controller() {
            // A sampler that comes after Arm NN's directory is too late for the first selection.
            let is_beside_armnn = peer.source_of(Protocol::Armnn).is_some();
            if !is_beside_armnn || peer.data.target.listing == Listing::Awaited {
                listing = Listing::Awaited;
            }
            if peer.role.may_speak() {
                peer.data.target.abilities.add(controller.abilities());
                match route.protocol {
                    // A command file is for Arm NN, so the sampler neither starts it nor starts it again.
                    Protocol::Process if is_beside_armnn => {}
                    Protocol::Process => peer.script = ScriptRunner::new(None),
                    _ => peer.script = self.scripts.runner(),
                }
            }
        }
        let block = CounterBlock(route.counter_block(index == 0));
        peer.mapping.add_source(block, listing);
        peer.sources.push(Source {
            route,
            host,
            open_connections: 0,
            framings: Vec::new(),
        });
        Some(index)
    }

    /// Adds a source to a target that has one already, and returns its index.
    fn add_later_source(
        &mut self,
        id: TargetId,
        route: Route,
        connection: &Connection,
    ) -> Option<usize> {
        self.settle();
        let index = self.add_source(id, route)?;
        let peer = self.targets.peer_mut(id)?;
        let target = &mut peer.data.target;
        // Arm NN is the main source even if it comes last, and our sampler gives way to any other,
        // so that the order of connecting changes no result.
        if route.protocol == Protocol::Armnn || !target.has_connected() {
            peer.mapping.main = index;
            target.replace_main_source(route.protocol, connection.clone());
        } else {
            target.add_other_source(route.protocol, connection);
        }
        target.listing = peer.mapping.listing();

        // While the first source was alone it may have kept its own counter ids. Telling the counters again moves them.
        let block = CounterBlock(peer.sources[0].route.counter_block(false));
        if std::mem::replace(&mut peer.mapping.sources[0].share.block, block) != block {
            let counters = target.counters.clone();
            let first = SourceId {
                target: id,
                index: 0,
            };
            self.with_host(first, |_, facts| {
                for (series, counter) in (0..).zip(counters.iter()) {
                    facts.tell(Fact::Counter(SeriesId(series), counter));
                }
            });
        }
        Some(index)
    }
}
