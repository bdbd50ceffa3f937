//! Taking in records: routing connections to targets, and runs of packets to their hosts.

use std::fmt;
use std::hash::Hash;

use super::script_runner::ScriptRunner;
use super::store_writer::StoreWriter;
use super::{Affinity, Engine, Link, Record, Session};
use crate::host::{self, Facts, Host};
use crate::model::{
    Channel, Closer, ConnId, Connection, Direction, Fact, FindingKind, PacketNo, Phase, Protocol,
    TargetId, units,
};
use crate::store::{Entry, StoredConnection, Target, TargetData, Topic};
use crate::wire::{ByteOrder, Framing, Oversized, Piece, Reader, Run, Splitter, annotate};

/// What the unfinished packets of all connections may hold: two of the largest size, and a bit.
const MAX_PARTIAL: usize = 34 << 20;

impl Engine {
    pub fn apply(&mut self, record: &Record<'_>) {
        if let Some(at) = record.at() {
            self.store.epoch.get_or_insert(at);
            self.wake(at);
        }
        let touched = match *record {
            Record::Open {
                conn, connection, ..
            } => self.open(record, conn, connection),
            Record::Data {
                conn,
                direction,
                bytes,
                ..
            } => self.feed(conn, direction, bytes),
            Record::Close { conn, by, .. } => self.close(conn, by),
            Record::Missing { packets, .. } => self.skip(record, packets),
            Record::Flaw { kind, message } => self.flaw(kind, message),
        };
        touched.into_iter().for_each(|target| self.pump(target));
        self.keep_up(record);
        self.taps.iter_mut().for_each(|tap| tap.flush());
    }

    fn tell_taps(&mut self, record: &Record<'_>) {
        self.taps.iter_mut().for_each(|tap| tap.record(record));
    }

    /// Lets a target's host speak its facts. Also returns the packets that it wants kept.
    #[inline]
    fn with_books<T>(
        &mut self,
        id: TargetId,
        act: impl FnOnce(&mut dyn Host, &mut Facts<'_>) -> T,
    ) -> Option<(T, Vec<PacketNo>)> {
        let (depths, keeps_history) = (
            self.store.depths(self.now < self.flooded_until),
            self.store.memory().is_some(),
        );
        let mut books = StoreWriter {
            target_data: self.store.by_target.get_mut(&id)?,
            journal: keeps_history.then_some(&mut self.store.journal),
            taps: &mut self.taps,
            depths,
            columns: &mut self.columns,
            now: self.now,
            pinned: Vec::new(),
        };
        let outcome = act(
            self.sessions.get_mut(&id)?.host.as_mut(),
            &mut Facts::new(&mut books, &mut self.batch, self.now),
        );
        Some((outcome, books.pinned))
    }

    pub(super) fn with_host<T>(
        &mut self,
        id: TargetId,
        act: impl FnOnce(&mut dyn Host, &mut Facts<'_>) -> T,
    ) -> Option<T> {
        self.with_books(id, act).map(|(outcome, _)| outcome)
    }

    fn find(
        &mut self,
        id: TargetId,
        packet: Option<PacketNo>,
        kind: FindingKind,
        cause: impl Hash,
        message: fmt::Arguments<'_>,
    ) {
        self.with_host(id, |_, facts| facts.report_at(packet, kind, cause, message));
    }

    pub(super) fn add_target(
        &mut self,
        protocol: Protocol,
        connection: Connection,
        affinity: Option<Affinity>,
    ) -> TargetId {
        self.last_target.0 += 1;
        let id = self.last_target;
        let mut host = host::for_protocol(
            protocol,
            self.live
                .as_ref()
                .map(|live| live.welcome)
                .unwrap_or_default(),
        );
        let abilities = host
            .controller()
            .filter(|_| self.live.is_some())
            .map(|controller| controller.abilities());
        let script_runner = self
            .live
            .as_ref()
            .filter(|_| abilities.is_some())
            .map(ScriptRunner::new)
            .unwrap_or_default();
        if let Some(affinity) = affinity {
            self.shared.insert((connection.recording, affinity), id);
        }
        self.store.by_target.insert(
            id,
            TargetData::new(Target::new(
                id,
                protocol,
                connection,
                abilities.unwrap_or_default(),
            )),
        );
        self.sessions.insert(
            id,
            Session {
                host,
                script_runner,
                open_links: 0,
                standing: false,
                missing: 0,
            },
        );
        id
    }

    fn open(
        &mut self,
        record: &Record<'_>,
        conn: ConnId,
        connection: &Connection,
    ) -> Option<TargetId> {
        self.tell_taps(record);
        let splitters = [Direction::In, Direction::Out]
            .map(|way| Splitter::new(Framing::at_start(connection.channel, way)));
        self.links.insert(
            conn,
            Link {
                target: None,
                splitters,
            },
        );
        let opened = (self.store.packets.extent().end, self.now);
        self.store.connections.insert(
            conn,
            StoredConnection {
                connection: connection.clone(),
                target: None,
                opened,
                closed: None,
            },
        );
        match connection.channel {
            Channel::Armnn => self.join(conn, Protocol::Armnn, None),
            Channel::DriverSetup | Channel::DriverKnock => {
                self.join(conn, Protocol::Driver, Some(Affinity::Driver))
            }
            Channel::Gatord | Channel::ApcDocuments | Channel::ApcData => {
                self.join(conn, Protocol::Apc, Some(Affinity::Gator))
            }
            Channel::Annotate => None,
        }
    }

    /// An annotate connection belongs to its process or, if it uses our keys, to our driver.
    fn join_by_greeting(&mut self, conn: ConnId, first_packet: Option<&[u8]>) -> Option<TargetId> {
        let Connection {
            credentials,
            recording,
            ..
        } = self.store.connections.get(&conn)?.connection;
        match first_packet
            .and_then(|bytes| annotate::greeting(&mut Reader::quiet(bytes, ByteOrder::Little)).ok())
        {
            Some(greeting)
                if greeting.global_keys
                    && self.shared.contains_key(&(recording, Affinity::Driver)) =>
            {
                self.join(conn, Protocol::Driver, Some(Affinity::Driver))
            }
            greeting => {
                let peer = credentials.map(|peer| peer.pid);
                self.join(
                    conn,
                    Protocol::Annotate,
                    greeting.map(|greeting| Affinity::Process(greeting.pid, peer)),
                )
            }
        }
    }

    fn join(
        &mut self,
        conn: ConnId,
        protocol: Protocol,
        affinity: Option<Affinity>,
    ) -> Option<TargetId> {
        let connection = self.store.connections.get(&conn)?.connection.clone();
        let known = affinity
            .and_then(|affinity| self.shared.get(&(connection.recording, affinity)))
            .copied();
        let id = known.unwrap_or_else(|| self.add_target(protocol, connection.clone(), affinity));
        self.store.connections.get_mut(&conn)?.target = Some(id);
        self.links.get_mut(&conn)?.target = Some(id);
        let session = self.sessions.get_mut(&id)?;
        session.open_links += 1;
        if session.open_links == 1 {
            let peer = connection
                .credentials
                .map(|peer| format!(", from pid {} of uid {}", peer.pid, peer.uid));
            self.log_for(
                id,
                Topic::Connected,
                format!("{}{}", connection.address, peer.unwrap_or_default()),
            );
        }
        self.with_host(id, |host, facts| {
            host.opened(conn, connection.channel, facts)
        });
        Some(id)
    }

    pub(super) fn log_for(&mut self, target: TargetId, topic: Topic, text: String) {
        self.log(Entry {
            at: self.now,
            target: Some(target),
            packet: None,
            topic,
            text,
        });
    }

    #[inline]
    pub(super) fn feed(
        &mut self,
        conn: ConnId,
        direction: Direction,
        bytes: &[u8],
    ) -> Option<TargetId> {
        let slot = &mut self.links.get_mut(&conn)?.splitters[direction as usize];
        let mut splitter = std::mem::replace(slot, Splitter::new(Framing::Raw));
        let (was_undecided, held) = (
            splitter.framing() == Framing::ArmnnStart,
            splitter.partial().len(),
        );
        let mut is_big_endian = false;
        splitter.feed(bytes, |piece| match piece {
            Piece::Packets {
                framing,
                bytes,
                count,
                is_uniform,
            } => {
                is_big_endian |= framing == Framing::ArmnnBig;
                self.take_run(
                    self.next_run(conn, direction, framing, bytes, count),
                    is_uniform,
                );
            }
            Piece::Skipped { bytes, start } => {
                self.take_skipped(
                    self.next_run(conn, direction, Framing::Raw, bytes, 1),
                    start,
                );
            }
            Piece::Lost(why) => {
                let message =
                    format_args!("framing is lost, so the rest is shown as raw bytes: {why}");
                self.find_at_next_packet(conn, FindingKind::Malformed, ("framing", why), message);
            }
        });
        self.partial = self.partial - held + splitter.partial().len();
        let link = self.links.get_mut(&conn)?;
        // The target's byte order holds for what we send too.
        if was_undecided && (is_big_endian || splitter.framing() == Framing::ArmnnBig) {
            self.partial -= link.splitters[Direction::Out as usize].partial().len();
            link.splitters[Direction::Out as usize] = Splitter::new(Framing::ArmnnBig);
        }
        link.splitters[direction as usize] = splitter;
        let target = link.target;
        if self.partial > MAX_PARTIAL {
            self.drop_largest_partial();
        }
        target
    }

    fn find_at_next_packet(
        &mut self,
        conn: ConnId,
        kind: FindingKind,
        cause: impl Hash,
        message: fmt::Arguments<'_>,
    ) {
        if let Some(id) = self
            .links
            .get(&conn)
            .and_then(|link| link.target)
            .or_else(|| self.join_by_greeting(conn, None))
        {
            self.find(
                id,
                Some(self.store.packets.extent().end),
                kind,
                cause,
                message,
            );
        }
    }

    fn drop_largest_partial(&mut self) {
        let sizes = self.links.iter().flat_map(|(conn, link)| {
            [Direction::In, Direction::Out]
                .map(|way| (link.splitters[way as usize].partial().len(), *conn, way))
        });
        if let Some((size, conn, direction)) = sizes.max_by_key(|(size, conn, _)| (*size, *conn)) {
            let message = format_args!(
                "unfinished packets exceed 34 MiB, so this one of {size} bytes and the rest are shown as raw bytes"
            );
            self.find_at_next_packet(conn, FindingKind::Limit, "unfinished packets", message);
            self.flush_partial(conn, direction);
        }
    }

    fn flush_partial(&mut self, conn: ConnId, direction: Direction) {
        let partial = self
            .links
            .get_mut(&conn)
            .map(|link| link.splitters[direction as usize].abandon());
        if let Some(bytes) = partial.filter(|bytes| !bytes.is_empty()) {
            self.partial -= bytes.len();
            self.take_run(
                self.next_run(conn, direction, Framing::Raw, &bytes, 1),
                true,
            );
        }
    }

    fn next_run<'a>(
        &self,
        conn: ConnId,
        direction: Direction,
        framing: Framing,
        bytes: &'a [u8],
        count: u32,
    ) -> Run<'a> {
        Run {
            first: self.store.packets.extent().end,
            count,
            at: self.now,
            conn,
            direction,
            framing,
            bytes,
        }
    }

    #[inline]
    fn take_run(&mut self, run: Run<'_>, is_uniform: bool) {
        self.store_run(run, is_uniform, |host, facts| host.observe(&run, facts));
    }

    /// A part of a packet that is too large to read. It is stored and recorded, but no host sees it.
    #[cold]
    fn take_skipped(&mut self, run: Run<'_>, start: Option<Oversized>) {
        self.store_run(run, true, |host, facts| {
            let Some(Oversized { kind, len, interrupts }) = start else { return };
            facts.packet = Some(run.first);
            // Without its header, a replay would take the other parts for packets.
            facts.tell(Fact::Pin);
            if interrupts {
                host.interrupted(facts);
            }
            let (name, size) = (kind.name, units::bytes(len));
            let message = format_args!(
                "{name}: {size} is over the limit of 16 MiB, so it is shown as raw bytes; what follows is read"
            );
            facts.report(FindingKind::Limit, ("packet size", name), message);
        });
    }

    /// Stores a run and passes it to the taps, with what `read` learns from it.
    #[inline]
    fn store_run(
        &mut self,
        run: Run<'_>,
        is_uniform: bool,
        read: impl FnOnce(&mut dyn Host, &mut Facts<'_>),
    ) {
        let Run {
            conn,
            direction,
            framing,
            bytes,
            count,
            ..
        } = run;
        let greeting = (framing == Framing::AnnotateGreeting).then_some(bytes);
        let known = self.links.get(&conn).and_then(|link| link.target);
        let Some(id) = known.or_else(|| self.join_by_greeting(conn, greeting)) else {
            return;
        };
        self.store.packets.push(id, &run);
        self.tell_taps(&Record::Data {
            conn,
            at: run.at,
            direction,
            bytes,
            packets: count,
        });
        let Some(((), pinned)) = self.with_books(id, read) else {
            return;
        };
        let (Some(target_data), Some(session)) =
            (self.store.by_target.get_mut(&id), self.sessions.get(&id))
        else {
            return;
        };
        target_data.target.count(&run, is_uniform);
        let mut is_pinned = true;
        if !pinned.is_empty() {
            for (first, packet) in run
                .packets()
                .filter(|(number, _)| pinned.binary_search(number).is_ok())
            {
                is_pinned &= target_data.pinned.push(
                    id,
                    &Run {
                        first,
                        count: 1,
                        bytes: packet.bytes,
                        ..run
                    },
                );
            }
        }
        if !self.taps.is_empty() {
            let dissector = session.host.dissector();
            self.taps
                .iter_mut()
                .for_each(|tap| tap.packets(&target_data.target, &run, dissector.as_ref()));
        }
        if !is_pinned {
            let message = format_args!(
                "a target may have 64 MiB of descriptions kept; what is saved after more are evicted may lack names"
            );
            self.find(
                id,
                Some(run.first),
                FindingKind::Limit,
                "kept descriptions",
                message,
            );
        }
    }

    pub(super) fn close(&mut self, conn: ConnId, by: Closer) -> Option<TargetId> {
        for direction in [Direction::In, Direction::Out] {
            let splitter = &self.links.get(&conn)?.splitters[direction as usize];
            if let (Closer::Peer, Some((have, need))) = (by, splitter.shortfall()) {
                let message = format_args!(
                    "the stream ends inside a packet, after {have} of at least {need} bytes"
                );
                self.find_at_next_packet(
                    conn,
                    FindingKind::CutOff,
                    ("stream", conn, direction as u8),
                    message,
                );
            }
            self.flush_partial(conn, direction);
        }
        self.tell_taps(&Record::Close {
            conn,
            at: self.now,
            by,
        });
        let target = self.links.remove(&conn)?.target;
        let closed = Some((self.store.packets.extent().end, self.now, by));
        self.store
            .connections
            .entry(conn)
            .and_modify(|stored| stored.closed = closed);
        let id = target?;
        self.with_host(id, |host, facts| host.closed(conn, facts));
        let session = self.sessions.get_mut(&id)?;
        session.open_links -= 1;
        if session.open_links == 0 {
            if !session.standing {
                session.script_runner = ScriptRunner::default();
                self.with_host(id, |_, facts| facts.tell(Fact::Phase(Phase::Closed)));
            }
            let Target {
                packets_in,
                packets_out,
                ..
            } = *self.store.target(id)?;
            let who = if by == Closer::Peer {
                "by the target"
            } else {
                "by us"
            };
            self.log_for(
                id,
                Topic::Closed,
                format!(
                    "{who}; {} in, {packets_out} out",
                    units::count(packets_in, "packet")
                ),
            );
        }
        Some(id)
    }

    fn skip(&mut self, record: &Record<'_>, packets: u64) -> Option<TargetId> {
        self.tell_taps(record);
        // No capture comes near this, and it keeps packet numbers far from overflowing.
        self.store.packets.skip(
            packets
                .min(1 << 48)
                .min((1_u64 << 62).saturating_sub(self.store.packets.extent().end.0)),
        );
        for link in self.links.values_mut() {
            link.splitters[Direction::In as usize].miss(packets);
        }

        let mut totals = Vec::new();
        for (id, session) in &mut self.sessions {
            if session.open_links > 0 {
                session.missing = session.missing.saturating_add(packets);
                totals.push((*id, session.missing));
            }
        }
        let next = Some(self.store.packets.extent().end);
        for (id, total) in totals {
            self.with_host(id, |host, facts| {
                host.interrupted(facts);
                let lacks = units::count(total, "packet");
                let message =
                    format_args!("this recording lacks {lacks}, so totals cover only the rest");
                facts.report_total(next, FindingKind::Missing, "packets", message);
            });
        }
        None
    }

    /// A flaw in the file touches every target that it leaves unfinished, or else the newest.
    fn flaw(&mut self, kind: FindingKind, message: &str) -> Option<TargetId> {
        self.tell_taps(&Record::Flaw { kind, message });
        let open = self
            .sessions
            .iter()
            .filter(|(_, session)| session.open_links > 0);
        let mut touched: Vec<_> = open.map(|(id, _)| *id).collect();
        if touched.is_empty() {
            touched.extend(self.sessions.keys().next_back());
        }
        if touched.is_empty() {
            self.note(self.now, Topic::Warning, message);
        }
        for id in touched {
            // Each flaw is news, however many of its kind there were.
            self.with_host(id, |_, facts| {
                facts.report_at(None, kind, message, format_args!("{message}"))
            });
        }
        None
    }
}
