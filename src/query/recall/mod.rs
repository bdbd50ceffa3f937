//! Recovers detail that the store keeps only summaries of, by replaying a target's packets into a second engine.

mod inferences;
mod samples;
mod target_excerpt;

use std::io;
use std::ops::ControlFlow;
use std::sync::atomic::{AtomicBool, Ordering};

pub(crate) use target_excerpt::TargetExcerpt;

use crate::capture::replay_history;
use crate::engine::{Engine, Record, Shared, Tap};
use crate::model::{
    ConnId, CountedPart, Counter, Inference, NetworkId, PacketNo, SeriesId, TargetId,
};
use crate::store::{Retention, SeriesExcerpt, Window};

/// A request to read something again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Recall {
    pub(crate) target: TargetId,
    pub(crate) what: RecallKind,
}

/// What to read again.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RecallKind {
    Samples(Window, Vec<(SeriesId, Counter)>),
    /// The inferences of a network around this number.
    Inferences(NetworkId, u64),
    /// All that is known of the target, counting only what starts in this window.
    TargetExcerpt(Window),
}

/// What could be read again.
#[derive(Debug, Default)]
pub(crate) struct Recalled {
    /// In the order of the series that were asked for.
    pub(crate) excerpts: Vec<SeriesExcerpt>,
    /// In order of number, which is the one that each had in the store.
    pub(crate) inferences: Vec<Inference>,
    pub(crate) excerpt: Option<Box<TargetExcerpt>>,
}

impl Recall {
    /// Reads what is asked for, unless `cancel` is raised first.
    pub(crate) fn run(&self, engine: &Shared, cancel: &AtomicBool) -> io::Result<Recalled> {
        let replay = Replay {
            engine,
            target: self.target,
            cancel,
        };
        let mut found = Recalled::default();
        match &self.what {
            RecallKind::Samples(window, counters) => {
                found.excerpts = samples::read(&replay, *window, counters)?
            }
            RecallKind::Inferences(network, number) => {
                found.inferences = inferences::read(&replay, *network, *number)?;
            }
            RecallKind::TargetExcerpt(window) => {
                found.excerpt = target_excerpt::read(&replay, *window)?.map(Box::new)
            }
        }
        Ok(found)
    }
}

/// One target's part of the history.
struct Replay<'a> {
    engine: &'a Shared,
    target: TargetId,
    cancel: &'a AtomicBool,
}

impl Replay<'_> {
    /// The part of the capture that the store counts, on this target's own clock.
    fn part(&self) -> CountedPart {
        match self.engine.lock().targets.get(self.target) {
            Some(data) => CountedPart {
                origin: data.part.origin.or(data.origin),
                ..data.part
            },
            None => CountedPart::default(),
        }
    }

    /// Whether `record` is a hole at `packet` that eviction made, and not one that the original capture had.
    fn is_eviction(&self, record: &Record<'_>, packet: PacketNo) -> bool {
        matches!(record, Record::Missing { .. })
            && packet < self.engine.lock().store.packets.extent().first
    }

    /// Replays the target to `tap`. `after` gets each record that was played, and the number of its first packet.
    fn run(
        &self,
        tap: impl Tap + 'static,
        after: impl FnMut(&Record<'_>, PacketNo) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let mut replayer = Engine::new(Retention::Totals, None);
        replayer.settings.part = self.part();
        replayer.add_tap(tap);
        self.run_into(&mut replayer, after)
    }

    fn run_into(
        &self,
        replayer: &mut Engine,
        mut after: impl FnMut(&Record<'_>, PacketNo) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let conns: Vec<ConnId> = {
            let connections = &self.engine.lock().store.connections;
            connections
                .iter()
                .filter(|(_, stored)| stored.target == Some(self.target))
                .map(|(conn, _)| *conn)
                .collect()
        };

        let mut next = PacketNo::FIRST;
        replay_history(self.engine, &[], &mut |record| {
            if self.cancel.load(Ordering::Relaxed) {
                return ControlFlow::Break(());
            }
            let (conn, packets) = match *record {
                Record::Data { conn, packets, .. } => (Some(conn), packets.into()),
                Record::Open { conn, .. } | Record::Close { conn, .. } => (Some(conn), 0),
                Record::Missing { packets, .. } => (None, packets),
                Record::Clocks { .. } | Record::Flaw { .. } => (None, 0),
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
