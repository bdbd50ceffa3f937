//! Taking in records: bytes are cut into runs of packets, which are stored and given to their host.

use std::fmt;
use std::hash::Hash;

use super::targets::{Peer, Role, SourceId};
use super::{Engine, Record};
use crate::host::{Facts, Host, Route};
use crate::model::{
    Closer, ConnId, Connection, Direction, Fact, FindingKind, Phase, Report, TargetId, units,
};
use crate::store::{StoredConnection, Topic};
use crate::wire::{Framing, MAX_UNFINISHED, Oversized, Piece, Run};

impl Engine {
    /// Takes in the next record, and then lets its target's controllers and script react.
    pub fn apply(&mut self, record: &Record<'_>) {
        if let Some(at) = record.at() {
            self.store.epoch.get_or_insert(at);
            self.wake(at);
        }

        let touched = match *record {
            Record::Open {
                conn, connection, ..
            } => {
                self.record_models();
                self.taps.record(record);
                self.open(conn, connection)
            }
            Record::Data {
                conn,
                direction,
                bytes,
                ..
            } => self.feed(conn, direction, bytes),
            Record::Close { conn, by, .. } => self.close(conn, by),
            Record::Clocks { at, reading } => {
                self.taps.record(record);
                let next = self.store.packets.extent().end;
                self.store.clocks.push((next, at), reading);
                None
            }
            Record::Missing { packets, .. } => {
                self.taps.record(record);
                self.skip(packets);
                None
            }
            Record::Model(model) => {
                self.add_recorded_model(model);
                None
            }
            Record::Flaw { kind, message } => {
                self.taps.record(record);
                self.report_flaw(kind, message);
                None
            }
        };
        self.settle();
        if let Some(target) = touched {
            self.drive(target);
        }

        if self.memory.is_due_after(record) {
            self.check_memory();
        }
        self.taps.flush();
    }

    fn open(&mut self, conn: ConnId, connection: &Connection) -> Option<TargetId> {
        self.splitters.open_connection(conn, connection.channel);
        self.router.open.insert(conn, None);
        let stored = StoredConnection {
            connection: connection.clone(),
            target: None,
            opened: (self.store.packets.extent().end, self.timer.now),
            closed: None,
        };
        self.store.connections.insert(conn, stored);
        Some(self.join(conn, Route::of(connection)?)?.target)
    }

    #[inline]
    pub(super) fn feed(
        &mut self,
        conn: ConnId,
        direction: Direction,
        bytes: &[u8],
    ) -> Option<TargetId> {
        // The splitters are moved out of `self`, because the closure needs to borrow the whole engine.
        let mut splitters = std::mem::take(&mut self.splitters);
        splitters.feed_connection((conn, direction), bytes, |piece| match piece {
            Piece::Packets {
                framing,
                bytes,
                count,
                is_uniform,
            } => {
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
                self.report_at_next_packet(conn, FindingKind::Malformed, ("framing", why), message);
            }
        });
        self.splitters = splitters;

        if let Some(((conn, direction), size)) = self.splitters.over_budget() {
            let most = MAX_UNFINISHED >> 20;
            let message = format_args!(
                "unfinished packets exceed {most} MiB, so this one of {size} bytes and the rest are shown as raw bytes"
            );
            self.report_at_next_packet(conn, FindingKind::Limit, "unfinished packets", message);
            self.take_unfinished(conn, direction);
        }
        Some(self.router.source(conn)?.target)
    }

    fn report_at_next_packet(
        &mut self,
        conn: ConnId,
        kind: FindingKind,
        cause: impl Hash,
        message: fmt::Arguments<'_>,
    ) {
        let next = Some(self.store.packets.extent().end);
        if let Some(source) = self.source_of(conn, None) {
            self.with_host(source, |_, facts| {
                facts.report_at(next, kind, cause, message)
            });
        }
    }

    /// Gives up framing on a stream. Its unfinished packet, and all that follows, is stored as raw bytes.
    fn take_unfinished(&mut self, conn: ConnId, direction: Direction) {
        let bytes = self.splitters.abandon((conn, direction));
        if !bytes.is_empty() {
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
            at: self.timer.now,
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

    /// Takes one part of a packet that is too large to decode. The part is stored and recorded, but no host sees it.
    #[cold]
    fn take_skipped(&mut self, run: Run<'_>, start: Option<Oversized>) {
        self.store_run(run, true, |host, facts| {
            let Some(Oversized { kind, len, interrupts }) = start else {
                return;
            };
            facts.packet = Some(run.first);
            // This part has the header. If it were evicted, a replay would mistake the later parts for packets.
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
        let Some(source) = self.source_of(run.conn, Some(&run)) else {
            return;
        };
        let id = source.target;
        self.store.packets.push(id, &run);
        self.taps.record(&Record::Data {
            conn: run.conn,
            at: run.at,
            direction: run.direction,
            bytes: run.bytes,
            packets: run.count,
        });
        self.with_host(source, read);

        let Some(peer) = self.targets.peer_mut(id) else {
            return;
        };
        let sender = &mut peer.sources[source.index];
        if !sender.framings.contains(&run.framing) {
            sender.framings.push(run.framing);
        }
        peer.data
            .target
            .count(sender.route.protocol, &run, is_uniform);
        let has_room = peer.data.pinned.push_some(id, &run, &self.scratch.to_pin);
        if !self.taps.is_empty() {
            let dissector = sender.host.dissector();
            for tap in self.taps.iter_mut() {
                tap.packets(&peer.data.target, &run, dissector.as_ref());
            }
        }

        if !has_room {
            let message = format_args!(
                "a target may have 64 MiB of descriptions kept; what is saved after more are evicted may lack names"
            );
            self.with_host(source, |_, facts| {
                facts.report_at(
                    Some(run.first),
                    FindingKind::Limit,
                    "kept descriptions",
                    message,
                )
            });
        }
    }

    pub(super) fn close(&mut self, conn: ConnId, by: Closer) -> Option<TargetId> {
        if !self.router.open.contains_key(&conn) {
            return None;
        }
        for direction in Direction::BOTH {
            self.end_stream(conn, direction, by);
        }

        let at = self.timer.now;
        self.taps.record(&Record::Close { conn, at, by });
        if let Some(stored) = self.store.connections.get_mut(&conn) {
            stored.closed = Some((self.store.packets.extent().end, at, by));
        }
        let source = self.router.open.remove(&conn)??;
        self.with_host(source, |host, facts| host.closed(conn, facts));

        let id = source.target;
        let peer = self.targets.peer_mut(id)?;
        peer.last_close = at;
        let closed = &mut peer.sources[source.index];
        closed.open_connections -= 1;
        if closed.open_connections > 0 {
            return Some(id);
        }

        self.close_source(source, by);
        Some(id)
    }

    /// Follows the end of a source's last connection.
    fn close_source(&mut self, source: SourceId, by: Closer) -> Option<()> {
        let id = source.target;
        let peer = self.targets.peer_mut(id)?;
        let closed = &peer.sources[source.index];
        let (is_sampler, name) = (closed.is_sampler(), closed.route.protocol.name());
        let (is_main, has_own) = (source.index == peer.mapping.main, peer.has_own_connection());

        let mut unmatched = None;
        if peer.role != Role::Dialled {
            peer.mapping.sources[source.index].share.is_closed = true;
            if peer.is_connected() {
                peer.drop_closed_abilities();
                peer.data.target.listing = peer.mapping.listing();
            }
            if is_main || !peer.is_connected() {
                unmatched = std::mem::take(&mut peer.script).unmatched;
            }
            let phase = match peer.data.target.phase {
                _ if !peer.is_connected() => Phase::Closed,
                _ if !has_own => Phase::Disconnected,
                // A handshake that the main source left unfinished is no longer the target's state.
                _ if is_main => Phase::Active,
                unchanged => unchanged,
            };
            // This also lets out an answer that was waiting for the closed source's.
            self.tell(id, Fact::Phase(phase));
        }
        if let Some(refusal) = unmatched {
            self.log_for(id, Topic::Warning, format!("not sent: {refusal}"));
        }

        // The log tells of the target's own connections, so the sampler comes and goes without a line.
        if is_sampler {
            return Some(());
        }
        let target = self.target(id)?;
        let who = match by {
            Closer::Peer => target.name(),
            Closer::Us => "gatorscope",
        };
        let (topic, text) = if has_own {
            (Topic::Note, format!("{name} closed by {who}"))
        } else {
            let packets_in = units::count(target.packets_in, "packet");
            let text = format!("by {who}; {packets_in} in, {} out", target.packets_out);
            (Topic::Closed, text)
        };
        self.log_for(id, topic, text);
        Some(())
    }

    fn end_stream(&mut self, conn: ConnId, direction: Direction, by: Closer) {
        let shortfall = self
            .splitters
            .get((conn, direction))
            .and_then(|splitter| splitter.shortfall());
        if let (Closer::Peer, Some((have, need))) = (by, shortfall) {
            let message = format_args!(
                "the stream ends inside a packet, after {have} of at least {need} bytes"
            );
            self.report_at_next_packet(
                conn,
                FindingKind::CutOff,
                ("stream", conn, direction),
                message,
            );
        }
        self.take_unfinished(conn, direction);
        self.splitters.remove((conn, direction));
    }

    /// Notes that a recording lacks this many packets here, and tells every connected host of the hole.
    fn skip(&mut self, packets: u64) {
        self.store.packets.skip(packets);
        self.splitters.miss(packets);

        let next = Some(self.store.packets.extent().end);
        for id in self.targets.ids_where(Peer::is_connected) {
            let Some(peer) = self.targets.peer_mut(id) else {
                continue;
            };
            peer.missing = peer.missing.saturating_add(packets);
            let lacks = units::count(peer.missing, "packet");
            self.with_each_host(id, |host, facts| host.interrupted(facts));
            let message =
                format_args!("this recording lacks {lacks}, so totals cover only the rest");
            let report = Report {
                is_running_total: true,
                ..Report::new(FindingKind::Missing, "packets", next, message)
            };
            self.tell(id, Fact::Finding(report));
        }
    }

    /// Reports a flaw in the file on every target that is still connected or, if none is, on the newest.
    fn report_flaw(&mut self, kind: FindingKind, message: &str) {
        let mut touched = self.targets.ids_where(Peer::is_connected);
        if touched.is_empty() {
            touched.extend(self.targets.iter().next_back().map(|data| data.target.id));
        }
        if touched.is_empty() {
            self.note(self.timer.now, Topic::Warning, message);
        }
        for id in touched {
            // The message is the cause, so that each flaw is a finding of its own.
            let text = format_args!("{message}");
            self.tell(id, Fact::Finding(Report::new(kind, message, None, text)));
        }
    }
}
