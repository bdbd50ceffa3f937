//! One direction of a stream: bytes in however they arrive, whole packets out.

use super::apc::{FrameType, live};
use super::whole::Whole;
use super::{Cut, Framing, FramingError, Packet};
use crate::model::Kind;

/// Runs stay under this size, unless one packet is larger, so finding a packet in one is quick.
const MAX_RUN: usize = 32 << 10;
/// An oversized packet is passed on in parts of this size. A fixed size gives the parts the same packet numbers
/// however the reads divided the stream.
const PART: u64 = 64 << 10;

/// What a [`Splitter`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Whole packets, back to back.
    Packets {
        /// The framing that was used to split the packets.
        framing: Framing,
        /// The packets, with their headers.
        bytes: &'a [u8],
        /// The number of packets: at least 1.
        count: u32,
        /// They are all of one kind.
        is_uniform: bool,
    },
    /// A part of a packet that is too large to hold. The first has its header, and says what it is.
    Skipped {
        /// At most 64 KiB.
        bytes: &'a [u8],
        /// Present in the first part.
        start: Option<Oversized>,
    },
    /// From here on, everything comes as [`Framing::Raw`].
    Lost(FramingError),
}

/// One of gator's frames or annotate messages that is over [`MAX_PACKET`](super::MAX_PACKET).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Oversized {
    pub(crate) kind: Kind,
    /// With its header.
    pub(crate) len: u64,
    /// The packet may hold samples, so rates must restart after it.
    pub(crate) interrupts: bool,
}

/// Cuts one stream into pieces. Every byte is in exactly one piece, and the packets are the same however the reads
/// divided the stream.
#[derive(Clone, Debug)]
pub struct Splitter {
    framing: Framing,
    /// The start of a packet whose end has not arrived. Whole packets are never copied.
    partial: Vec<u8>,
    /// The length of the last oversized packet, and how much of it has yet to be passed on.
    oversized_len: u64,
    to_skip: u64,
}

impl Splitter {
    /// For a stream that starts with this framing.
    pub fn new(framing: Framing) -> Self {
        Self {
            framing,
            partial: Vec::new(),
            oversized_len: 0,
            to_skip: 0,
        }
    }

    pub(crate) fn framing(&self) -> Framing {
        self.framing
    }

    /// The bytes of an unfinished packet.
    pub fn partial(&self) -> &[u8] {
        &self.partial
    }

    /// If a packet is unfinished: how many of its bytes have come, and the least size that it can have.
    pub(crate) fn shortfall(&self) -> Option<(u64, u64)> {
        let have = self.partial.len() as u64;
        if self.to_skip > 0 {
            return Some((self.oversized_len - self.to_skip + have, self.oversized_len));
        }
        match self.cut(&self.partial) {
            Cut::Need(need) if have > 0 => Some((have, need as u64)),
            _ => None,
        }
    }

    /// Notes that a recording lacks this many packets here. Inside an oversized packet, they are its next parts.
    pub(crate) fn miss(&mut self, packets: u64) {
        self.to_skip = self.to_skip.saturating_sub(packets.saturating_mul(PART));
    }

    /// Gives up on framing, and returns the unfinished packet.
    pub(crate) fn abandon(&mut self) -> Vec<u8> {
        self.framing = Framing::Raw;
        self.to_skip = 0;
        std::mem::take(&mut self.partial)
    }

    /// Takes the stream's next bytes, and gives `found` each piece that they complete.
    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(Piece<'_>)) {
        while !self.partial.is_empty() && !bytes.is_empty() {
            let mut partial = std::mem::take(&mut self.partial);
            let need = match self.cut(&partial) {
                Cut::Need(total) => total - partial.len(),
                Cut::Whole(_) | Cut::Lost(_) => 0,
            };
            let (more, rest) = bytes.split_at(need.min(bytes.len()));
            partial.extend_from_slice(more);
            bytes = rest;
            let used = self.scan(&partial, &mut found);
            if used < partial.len() {
                partial.drain(..used);
                self.partial = partial;
            }
        }
        let used = self.scan(bytes, &mut found);
        self.partial.extend_from_slice(&bytes[used..]);
    }

    /// Where the next packet ends, or the next part of an oversized one.
    #[inline]
    fn cut(&self, bytes: &[u8]) -> Cut {
        if self.to_skip > 0 {
            let part = self.to_skip.min(PART) as usize;
            return if bytes.len() < part {
                Cut::Need(part)
            } else {
                Cut::Whole(part)
            };
        }
        match (self.framing.cut(bytes), self.skippable_header(bytes)) {
            (Cut::Lost(FramingError::TooLong(_)), Some(header)) if bytes.len() < header => {
                Cut::Need(header)
            }
            (cut, _) => cut,
        }
    }

    /// The size of the header that gives a packet's length and kind, if real peers send oversized packets of this
    /// protocol. In any other protocol, such a length means that framing is lost.
    #[inline]
    fn skippable_header(&self, bytes: &[u8]) -> Option<usize> {
        match self.framing {
            Framing::ApcFile | Framing::Annotate => Some(5),
            Framing::Gator if bytes.first() == Some(&live::FRAME) => Some(6),
            _ => None,
        }
    }

    #[cold]
    fn start_skipping(&mut self, header: &[u8], len: u64) -> Oversized {
        self.oversized_len = len;
        self.to_skip = len - header.len() as u64;
        let kind = Packet::inbound(self.framing, header).kind();
        let interrupts =
            self.framing != Framing::Annotate && header.last() != Some(&FrameType::PERF_ATTRS.0);
        Oversized {
            kind,
            len,
            interrupts,
        }
    }

    /// Hands over the whole packets at the start of `bytes`, and returns their size.
    #[inline]
    fn scan(&mut self, bytes: &[u8], found: &mut impl FnMut(Piece<'_>)) -> usize {
        let mut start = 0;
        while start < bytes.len() {
            let rest = &bytes[start..];
            let framing = self.framing.revealed_by(rest).unwrap_or(self.framing);
            self.framing = framing;
            let first = match self.cut(rest) {
                Cut::Whole(len) if self.to_skip > 0 => {
                    found(Piece::Skipped {
                        bytes: &rest[..len],
                        start: None,
                    });
                    self.to_skip -= len as u64;
                    start += len;
                    continue;
                }
                Cut::Whole(len) => len,
                Cut::Need(_) => break,
                Cut::Lost(error) => {
                    if let (FramingError::TooLong(len), Some(header)) =
                        (error, self.skippable_header(rest))
                    {
                        let bytes = &rest[..header];
                        found(Piece::Skipped {
                            bytes,
                            start: Some(self.start_skipping(bytes, len)),
                        });
                        start += header;
                    } else {
                        self.framing = Framing::Raw;
                        found(Piece::Lost(error));
                    }
                    continue;
                }
            };
            self.framing = framing.after(rest);
            let is_alone =
                self.framing != framing || matches!(framing, Framing::Raw | Framing::GatorGreeting);
            let most = if is_alone {
                first
            } else {
                rest.len().min(MAX_RUN).max(first)
            };
            let Whole {
                len,
                count,
                is_uniform,
            } = Whole::leading(framing, &rest[..most], first);
            found(Piece::Packets {
                framing,
                bytes: &rest[..len],
                count,
                is_uniform,
            });
            start += len;
        }
        start
    }
}
