//! One direction of a stream: bytes in however they arrive, whole packets out.

use super::{Cut, Framing, FramingError};

/// Runs stay under this size, unless one packet is larger, so finding a packet in one is quick.
const MAX_RUN: usize = 32 << 10;

/// What a [`Splitter`] found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece<'a> {
    /// `count` whole packets, back to back, which may be all of one kind.
    Packets { framing: Framing, bytes: &'a [u8], count: u32, is_uniform: bool },
    /// From here on, everything comes as [`Framing::Raw`].
    Lost(FramingError),
}

#[derive(Clone, Debug)]
pub struct Splitter {
    framing: Framing,
    /// The start of a packet whose end has not arrived. Whole packets are never copied.
    partial: Vec<u8>,
}

impl Splitter {
    pub fn new(framing: Framing) -> Self {
        Self { framing, partial: Vec::new() }
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    /// The bytes of an unfinished packet.
    pub fn partial(&self) -> &[u8] {
        &self.partial
    }

    /// Gives up on framing, and returns the unfinished packet.
    pub fn abandon(&mut self) -> Vec<u8> {
        self.framing = Framing::Raw;
        std::mem::take(&mut self.partial)
    }

    #[inline]
    pub fn feed(&mut self, mut bytes: &[u8], mut found: impl FnMut(Piece<'_>)) {
        while !self.partial.is_empty() && !bytes.is_empty() {
            let mut partial = std::mem::take(&mut self.partial);
            let need = match self.framing.cut(&partial) {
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

    /// Hands over the whole packets at the start of `bytes`, and returns their size.
    #[inline]
    fn scan(&mut self, bytes: &[u8], found: &mut impl FnMut(Piece<'_>)) -> usize {
        let mut start = 0;
        while start < bytes.len() {
            let rest = &bytes[start..];
            let framing = self.framing.revealed_by(rest).unwrap_or(self.framing);
            self.framing = framing;
            let (mut len, mut count) = match framing.cut(rest) {
                Cut::Whole(len) => (len, 1),
                Cut::Need(_) => break,
                Cut::Lost(error) => {
                    self.framing = Framing::Raw;
                    found(Piece::Lost(error));
                    continue;
                }
            };
            self.framing = framing.after(rest);
            let mut is_uniform = true;
            if self.framing == framing && !matches!(framing, Framing::Raw | Framing::GatorGreeting) {
                let window = &rest[..rest.len().min(MAX_RUN).max(len)];
                let tag = framing.tag(&rest[..len]);
                for packet in framing.packets(&window[len..]) {
                    (len, count) = (len + packet.len(), count + 1);
                    is_uniform &= framing.tag(packet) == tag;
                }
            }
            found(Piece::Packets { framing, bytes: &rest[..len], count, is_uniform });
            start += len;
        }
        start
    }
}
