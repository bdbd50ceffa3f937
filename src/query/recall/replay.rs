//! Plays one target's stored packets into a second engine.

use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::capture::replay_history;
use crate::engine::{Engine, Record, Shared, Tap};
use crate::model::{CountedPart, PacketNo, TargetId};
use crate::store::Retention;

/// A replay of one target's stored packets, which stops early if `cancel` is set.
pub(super) struct Replay<'a> {
    pub(super) engine: &'a Shared,
    pub(super) target: TargetId,
    pub(super) cancel: &'a AtomicBool,
}

impl Replay<'_> {
    /// The part of the capture that the store counts, on this target's own clock.
    pub(super) fn part(&self) -> CountedPart {
        match self.engine.lock().targets.get(self.target) {
            Some(data) => CountedPart {
                origin: data.part.origin.or(data.origin),
                ..data.part
            },
            None => CountedPart::default(),
        }
    }

    /// Whether `record` is a hole at `packet` that eviction made, and not one that the original capture had.
    pub(super) fn is_eviction(&self, record: &Record<'_>, packet: PacketNo) -> bool {
        matches!(record, Record::Missing { .. })
            && packet < self.engine.lock().store.packets.extent().first
    }

    /// Replays the target to `tap`. `after` gets each record that was played, and the number of its first packet.
    pub(super) fn run(
        &self,
        tap: impl Tap + 'static,
        after: impl FnMut(&Record<'_>, PacketNo) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut replayer = Engine::new(Retention::Totals, None);
        replayer.settings.part = self.part();
        replayer.add_tap(tap);
        self.run_into(&mut replayer, after)
    }

    pub(super) fn run_into(
        &self,
        replayer: &mut Engine,
        mut after: impl FnMut(&Record<'_>, PacketNo) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut conns = Vec::new();
        for (conn, stored) in &self.engine.lock().store.connections {
            if stored.target == Some(self.target) {
                conns.push(*conn);
            }
        }

        let mut next = PacketNo::FIRST;
        replay_history(self.engine, &[], &mut |record| {
            if self.cancel.load(Ordering::Relaxed) {
                return ControlFlow::Break(());
            }
            let (conn, packets) = match *record {
                Record::Data { conn, packets, .. } => (Some(conn), packets.into()),
                Record::Open { conn, .. } | Record::Close { conn, .. } => (Some(conn), 0),
                Record::Missing { packets, .. } => (None, packets),
                Record::Clocks { .. } | Record::Model(_) | Record::Flaw { .. } => (None, 0),
            };
            let first = next;
            next = next.plus(packets);
            if conn.is_some_and(|conn| conns.binary_search(&conn).is_err()) {
                return ControlFlow::Continue(());
            }
            replayer.replay(record)?;
            after(record, first)
        })
    }
}
