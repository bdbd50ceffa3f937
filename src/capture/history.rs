//! Replaying the packets that are in memory, as `:save` does. The capture may still be growing and being evicted
//! meanwhile.

use std::io;

use super::{Halt, Out, Receiver};
use crate::engine::{Record, Shared};
use crate::model::{Arrival, Closer, ConnId, FindingKind, PacketNo};
use crate::store::{PinnedPackets, StoredConnection, StoredReading};
use crate::wire::Run;

/// A defect of the file that the history was loaded from. It is kept apart, because no packet records it.
#[derive(Clone, Debug)]
pub struct Flaw {
    /// The defect was found just before this packet.
    pub(crate) before: PacketNo,
    pub(crate) kind: FindingKind,
    pub(crate) message: String,
}

/// Replays everything captured so far, with `flaws` in their places. Of evicted packets, only the pinned ones are left,
/// with [`Record::Missing`] between them. The engine is locked only briefly, once for each chunk.
pub fn replay_history(engine: &Shared, flaws: &[Flaw], receiver: Receiver<'_>) -> io::Result<()> {
    let (end, connections, clocks) = {
        let store = &engine.lock().store;
        let end = store.packets.extent().end;
        (end, store.connections.clone(), store.clocks.clone())
    };

    let mut moments = Vec::new();
    for (&conn, stored) in &connections {
        let moment = |(number, at), is_close| Moment {
            number,
            at,
            conn,
            is_close,
        };
        moments.push(moment(stored.opened, false));
        moments.extend(
            stored
                .closed
                .map(|(number, at, _)| moment((number, at), true)),
        );
    }
    moments.sort_unstable_by(|a, b| b.cmp(a));
    let mut player = Player {
        connections: &connections,
        moments,
        flaws,
        readings: clocks.all(),
        next: PacketNo::FIRST,
        last: Arrival::UNKNOWN,
    };
    super::replay(receiver, |out| {
        let mut from = PacketNo::FIRST;
        while from < end {
            let (handle, pinned) = {
                let engine = engine.lock();
                let store = &engine.store;
                let mut pinned = Vec::new();
                if from < store.packets.extent().first {
                    pinned.extend(
                        engine
                            .targets
                            .iter()
                            .map(|target_data| target_data.pinned.clone()),
                    );
                }
                (store.packets.chunk(from), pinned)
            };
            let Some(chunk) = handle.map(|handle| handle.load()).transpose()? else {
                break;
            };
            let evicted = from..chunk.numbers.start;
            let mut runs: Vec<_> = pinned
                .iter()
                .flat_map(PinnedPackets::runs)
                .filter(|run| evicted.contains(&run.first))
                .collect();
            runs.sort_unstable_by_key(|run| run.first);
            for run in runs
                .into_iter()
                .chain(chunk.runs().map(|(_, run)| run))
                .filter(|run| (from..end).contains(&run.first))
            {
                player.play(&run, out)?;
            }
            from = chunk.numbers.end;
        }
        player.reach(end, player.last, out)
    })
}

/// A connection opening or closing, just before the packet of this number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    number: PacketNo,
    at: Arrival,
    conn: ConnId,
    is_close: bool,
}

struct Player<'a> {
    connections: &'a std::collections::BTreeMap<ConnId, StoredConnection>,
    /// The openings and closings still to be played, latest first so that they can be popped.
    moments: Vec<Moment>,
    /// The flaws still to be played, earliest first.
    flaws: &'a [Flaw],
    /// The readings of the clocks that are still to come, earliest first.
    readings: &'a [StoredReading],
    next: PacketNo,
    last: Arrival,
}

impl Player<'_> {
    fn play(&mut self, run: &Run<'_>, out: &mut Out<'_>) -> Result<(), Halt> {
        // Without its connection a run cannot be decoded, so it counts as missing.
        if !self.connections.contains_key(&run.conn) {
            return Ok(());
        }
        self.reach(run.first, run.at, out)?;
        self.next = run.end();
        self.last = run.at;
        out.give(Record::Data {
            conn: run.conn,
            at: run.at,
            direction: run.direction,
            bytes: run.bytes,
            packets: run.count,
        })
    }

    fn reach(&mut self, number: PacketNo, at: Arrival, out: &mut Out<'_>) -> Result<(), Halt> {
        while let Some(moment) = self.moments.pop_if(|moment| moment.number <= number) {
            self.advance(moment.number, moment.at, out)?;
            let stored = &self.connections[&moment.conn];
            match stored.closed {
                Some((_, _, by)) if moment.is_close => {
                    // `Closer::Us` means that the file ended with this connection open. Report flaws first, because a
                    // flaw applies only to targets that are still open.
                    if by == Closer::Us {
                        self.give_flaws(moment.number, out)?;
                    }
                    out.close(moment.conn, moment.at, by)?;
                }
                _ => out.open(moment.conn, moment.at, &stored.connection)?,
            }
        }

        self.advance(number, at, out)?;
        self.give_flaws(number, out)
    }

    /// Moves on to this packet and time. Reports any packets skipped on the way, and the clock readings that are due.
    fn advance(&mut self, number: PacketNo, at: Arrival, out: &mut Out<'_>) -> Result<(), Halt> {
        let next = std::mem::replace(&mut self.next, number);
        // A hole gets the time of its start. A later time would make answers that were lost in it look overdue.
        let last = std::mem::replace(&mut self.last, at);
        if next < number {
            let packets = number.0 - next.0;
            out.give(Record::Missing { at: last, packets })?;
        }

        while let [stored, later @ ..] = self.readings
            && stored.arrived <= (number, at)
        {
            out.give(Record::Clocks {
                at: stored.arrived.1,
                reading: stored.reading,
            })?;
            self.readings = later;
        }
        Ok(())
    }

    fn give_flaws(&mut self, number: PacketNo, out: &mut Out<'_>) -> Result<(), Halt> {
        while let [flaw, later @ ..] = self.flaws
            && flaw.before <= number
        {
            out.flaw(flaw.kind, &flaw.message)?;
            self.flaws = later;
        }
        Ok(())
    }
}
