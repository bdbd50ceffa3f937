//! The byte ranges of a packet's fields, for colouring a hex dump. This is much cheaper than the whole field tree.

use std::ops::Range;

use super::{Dissector, FieldRole, Framing, Packet, Sink, Value};

/// The fields that overlap the `wanted` bytes of one packet.
#[derive(Debug, Default)]
pub(crate) struct Extents {
    /// Each field's index among all the packet's fields, and its bytes.
    pub(crate) fields: Vec<(usize, Range<usize>)>,
    /// The bytes of the packet's header.
    pub(crate) header: Range<usize>,
    /// The offset at which decoding failed, if it did.
    pub(crate) fault: Option<usize>,
    wanted: Range<usize>,
    count: usize,
    /// How many groups are open inside the header; 0 outside it.
    header_depth: usize,
}

impl Extents {
    pub(crate) fn of(dissector: &dyn Dissector, packet: Packet<'_>, wanted: Range<usize>) -> Self {
        let mut extents = Self {
            wanted,
            ..Self::default()
        };
        if packet.framing == Framing::Raw {
            extents.fields.push((0, 0..packet.bytes.len()));
        } else {
            let fault = dissector.dissect(packet, &mut extents).err();
            extents.fault = fault.map(|error| error.offset);
        }
        extents
    }
}

impl Sink for Extents {
    fn field(&mut self, _: &'static str, range: Range<usize>, _: Value<'_>) {
        if range.is_empty() {
            return;
        }
        if self.header_depth > 0 {
            self.header.end = self.header.end.max(range.end);
        }
        if range.start < self.wanted.end && range.end > self.wanted.start {
            self.fields.push((self.count, range));
        }
        self.count += 1;
    }

    fn open(&mut self, _: &'static str, role: FieldRole) {
        if self.header_depth > 0 || self.count == 0 && role == FieldRole::Header {
            self.header_depth += 1;
        }
    }

    fn close(&mut self) {
        self.header_depth = self.header_depth.saturating_sub(1);
    }
}
