//! The splitters of many streams, with one budget for their unfinished packets.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Framing, Piece, Splitter};
use crate::model::{Channel, ConnId, Direction};

/// The most bytes that all unfinished packets may hold together: two of the largest size, and 2 MiB for the rest.
pub(crate) const MAX_UNFINISHED: usize = 34 << 20;

/// A [`Splitter`] for each stream. `unfinished` is always the sum of what they hold.
#[derive(smart_default::SmartDefault)]
pub(crate) struct Splitters<Stream> {
    by_stream: FxHashMap<Stream, Splitter>,
    unfinished: usize,
}

impl<Stream: Copy + Hash + Ord> Splitters<Stream> {
    pub(crate) fn len(&self) -> usize {
        self.by_stream.len()
    }

    /// The bytes that all unfinished packets hold.
    pub(crate) fn unfinished(&self) -> usize {
        self.unfinished
    }

    pub(crate) fn get(&self, stream: Stream) -> Option<&Splitter> {
        self.by_stream.get(&stream)
    }

    /// Starts a stream, or starts it afresh.
    pub(crate) fn open(&mut self, stream: Stream, framing: Framing) {
        self.remove(stream);
        self.by_stream.insert(stream, Splitter::new(framing));
    }

    pub(crate) fn remove(&mut self, stream: Stream) {
        if let Some(splitter) = self.by_stream.remove(&stream) {
            self.unfinished -= splitter.partial().len();
        }
    }

    /// Does nothing if the stream is not open.
    #[inline]
    pub(crate) fn feed(&mut self, stream: Stream, bytes: &[u8], found: impl FnMut(Piece<'_>)) {
        if let Some(splitter) = self.by_stream.get_mut(&stream) {
            self.unfinished -= splitter.partial().len();
            splitter.feed(bytes, found);
            self.unfinished += splitter.partial().len();
        }
    }

    /// If the budget is exceeded: the stream to [abandon](Self::abandon), and the size of its unfinished packet. We
    /// pick the largest, so that a stream never suffers for another's excess.
    #[inline]
    pub(crate) fn over_budget(&self) -> Option<(Stream, usize)> {
        if self.unfinished <= MAX_UNFINISHED {
            return None;
        }
        let sizes = self
            .by_stream
            .iter()
            .map(|(stream, splitter)| (splitter.partial().len(), *stream));
        sizes.max().map(|(size, stream)| (stream, size))
    }

    /// Gives up on a stream's framing, and returns its unfinished packet.
    pub(crate) fn abandon(&mut self, stream: Stream) -> Vec<u8> {
        let bytes = self
            .by_stream
            .get_mut(&stream)
            .map(Splitter::abandon)
            .unwrap_or_default();
        self.unfinished -= bytes.len();
        bytes
    }

    /// Forgets every unfinished packet: each stream's next bytes start a new one.
    pub(crate) fn restart_all(&mut self) {
        for splitter in self.by_stream.values_mut() {
            *splitter = Splitter::new(splitter.framing());
        }
        self.unfinished = 0;
    }
}

/// For sockets, which have a stream in each direction.
impl Splitters<(ConnId, Direction)> {
    pub(crate) fn open_connection(&mut self, conn: ConnId, channel: Channel) {
        for direction in Direction::BOTH {
            self.open((conn, direction), Framing::at_start(channel, direction));
        }
    }

    /// As [`feed`](Self::feed). The byte order that a target reveals holds for what we send too.
    #[inline]
    pub(crate) fn feed_connection(
        &mut self,
        stream: (ConnId, Direction),
        bytes: &[u8],
        mut found: impl FnMut(Piece<'_>),
    ) {
        let framing_of = |splitters: &Self| splitters.get(stream).map(Splitter::framing);
        let was_undecided = framing_of(self) == Some(Framing::ArmnnStart);
        let mut is_big_endian = false;
        self.feed(stream, bytes, |piece| {
            is_big_endian |= matches!(
                piece,
                Piece::Packets {
                    framing: Framing::ArmnnBig,
                    ..
                }
            );
            found(piece);
        });

        if was_undecided && (is_big_endian || framing_of(self) == Some(Framing::ArmnnBig)) {
            self.open((stream.0, Direction::Out), Framing::ArmnnBig);
        }
    }

    /// Notes that a recording lacks this many of the targets' packets here.
    pub(crate) fn miss(&mut self, packets: u64) {
        for ((_, direction), splitter) in &mut self.by_stream {
            if *direction == Direction::In {
                splitter.miss(packets);
            }
        }
    }
}
