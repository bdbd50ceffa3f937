//! Replaying raw dumps of a socket. The two directions are separate files without times, so we interleave them by
//! playing each request just before its answer.

use rustc_hash::FxHashSet;

use super::{Halt, Out, Source, for_each_block};
use crate::engine::Record;
use crate::model::{Arrival, Closer, ConnId, Connection, Direction};
use crate::wire::apc::live;
use crate::wire::armnn::{Header, Layout};
use crate::wire::{Framing, Piece, Splitter};

const CONN: ConnId = ConnId(0);

fn data(direction: Direction, bytes: &[u8]) -> Record<'_> {
    Record::data(CONN, Arrival::UNKNOWN, direction, bytes)
}

/// Plays the target's `replies` and the host's `requests`. `framing` is given for Arm NN, whose byte order has been
/// detected.
pub(super) fn replay(
    connection: &Connection,
    replies: impl Source,
    framing: Option<Framing>,
    requests: &[u8],
    out: &mut Out<'_>,
) -> Result<(), Halt> {
    out.open(CONN, Arrival::UNKNOWN, connection)?;

    if requests.is_empty() {
        for_each_block(replies, |bytes| out.give(data(Direction::In, bytes)))?;
    } else {
        let start = |direction| framing.unwrap_or(Framing::at_start(connection.channel, direction));
        let mut requests = Requests {
            bytes: requests,
            framing: start(Direction::Out),
            unanswerable: FxHashSet::default(),
        };
        let mut splitter = Splitter::new(start(Direction::In));
        for_each_block(replies, |bytes| {
            let mut outcome = Ok(());
            splitter.feed(bytes, |piece| {
                if outcome.is_ok() {
                    outcome = match piece {
                        Piece::Packets { framing, bytes, .. } => {
                            requests.interleave(framing, bytes, out)
                        }
                        // The header of an oversized frame is enough to find its request by.
                        Piece::Skipped { bytes, start } => {
                            let request = start
                                .and_then(|_| requests.through_request_for(Framing::Gator, bytes));
                            requests
                                .give(request.unwrap_or(0), out)
                                .and_then(|()| out.give(data(Direction::In, bytes)))
                        }
                        Piece::Lost(_) => Ok(()),
                    };
                }
            });
            outcome
        })?;
        out.give(data(Direction::In, splitter.partial()))?;
        out.give(data(Direction::Out, requests.bytes))?;
    }

    out.close(CONN, Arrival::UNKNOWN, Closer::Peer)
}

/// The host's packets that have not been played yet.
struct Requests<'a> {
    bytes: &'a [u8],
    framing: Framing,
    /// The tags of the replies that no remaining request asks for. Remembering them avoids repeating the search.
    unanswerable: FxHashSet<u32>,
}

impl Requests<'_> {
    fn interleave(
        &mut self,
        framing: Framing,
        replies: &[u8],
        out: &mut Out<'_>,
    ) -> Result<(), Halt> {
        let mut given = 0;
        let mut offset = 0;
        for reply in framing.packets(replies) {
            let tag = framing.tag(reply);
            if !self.unanswerable.contains(&tag) {
                match self.through_request_for(framing, reply) {
                    Some(0) => {}
                    Some(len) => {
                        out.give(data(Direction::In, &replies[given..offset]))?;
                        self.give(len, out)?;
                        given = offset;
                    }
                    None => _ = self.unanswerable.insert(tag),
                }
            }
            offset += reply.len();
        }
        out.give(data(Direction::In, &replies[given..]))
    }

    /// Plays the next `len` bytes of the requests.
    fn give(&mut self, len: usize, out: &mut Out<'_>) -> Result<(), Halt> {
        match self.bytes.split_off(..len) {
            None | Some([]) => Ok(()),
            Some(requests) => out.give(data(Direction::Out, requests)),
        }
    }

    /// The length of the requests up to and including the one that `reply` answers. `None` if no such request is left.
    fn through_request_for(&mut self, reply_framing: Framing, reply: &[u8]) -> Option<usize> {
        let mut framing = self.framing;
        let mut len = 0;
        loop {
            let request = framing.packets(&self.bytes[len..]).next()?;
            let next = framing.after(request);
            len += request.len();
            let layout = |bytes| Layout::of(Header::from_word(framing.order().word_at(bytes, 0)?));
            let is_answered = match reply_framing {
                Framing::GatorGreeting => next == Framing::Gator,
                Framing::Gator => matches!(
                    (reply[0], request[0]),
                    (live::XML | live::NAK, live::REQUEST)
                        | (live::ACK | live::FATAL, live::DELIVER)
                        | (live::FRAME, live::START)
                ),
                Framing::Raw => return None,
                _ => match (layout(reply)?, layout(request)) {
                    (Layout::Directory, Some(Layout::Ack | Layout::RequestDirectory))
                    | (Layout::PeriodicSelection, Some(Layout::PeriodicSelection))
                    | (Layout::TimelineDirectory, Some(Layout::ActivateTimeline)) => true,
                    // The target also sends a timeline directory unasked. Do not search past a request that has another
                    // answer to come.
                    (
                        Layout::TimelineDirectory,
                        Some(Layout::PeriodicSelection | Layout::RequestDirectory),
                    ) => return Some(0),
                    _ => false,
                },
            };
            framing = next;
            if is_answered {
                self.framing = framing;
                return Some(len);
            }
        }
    }
}
