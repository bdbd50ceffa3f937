//! The Arm NN packets that external frames carry, one to a frame.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Visitor;
use crate::wire::{ByteOrder, Dissector, FieldRole, Framing, Packet, Sink, Value, armnn};

/// Whether an external source is an Arm NN application.
pub(crate) fn is_application(source: i64) -> bool {
    source <= -2
}

/// The framing under which `bytes` are exactly one Arm NN packet. Absent for anything else, such as gatord's opening
/// `ARMNN_V1` line.
pub(crate) fn application_framing(bytes: &[u8], known: Option<Framing>) -> Option<Framing> {
    let framing = Framing::ArmnnStart
        .revealed_by(bytes)
        .or(known)
        .unwrap_or(Framing::armnn(ByteOrder::Little));
    let first = framing.packets(bytes).next()?;
    (first.len() == bytes.len()).then_some(framing)
}

/// Each application's framing and dissector, by its external source number.
#[derive(Clone, Default)]
pub(crate) struct Dissectors(pub(crate) FxHashMap<i64, (Framing, Arc<dyn Dissector>)>);

impl std::fmt::Debug for Dissectors {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

impl Dissectors {
    /// The Arm NN packet in an external source's bytes, with the dissector that can read it.
    pub(super) fn packet<'a>(
        &self,
        source: i64,
        bytes: &'a [u8],
    ) -> Option<(Packet<'a>, Arc<dyn Dissector>)> {
        if !is_application(source) {
            return None;
        }
        let known = self.0.get(&source);
        let framing = application_framing(bytes, known.map(|(framing, _)| *framing))?;
        let dissector = match known {
            Some((_, dissector)) => Arc::clone(dissector),
            None => Arc::new(armnn::Dialect::default()),
        };
        Some((Packet::inbound(framing, bytes), dissector))
    }
}

/// Finds the source of an external frame, and how many bytes at its end are that source's.
#[derive(Default)]
pub(super) struct Carried(pub(super) Option<(i64, usize)>);

impl Visitor for Carried {
    fn external(&mut self, source: i64, bytes: Option<&[u8]>) {
        self.0 = bytes.map(|bytes| (source, bytes.len()));
    }
}

/// Passes on the fields of a packet that starts `offset` bytes into its frame.
pub(super) struct Shifted<'a> {
    pub(super) sink: &'a mut dyn Sink,
    pub(super) offset: usize,
}

impl Sink for Shifted<'_> {
    fn field(&mut self, name: &'static str, range: Range<usize>, value: Value<'_>) {
        self.sink.field(
            name,
            range.start + self.offset..range.end + self.offset,
            value,
        );
    }

    fn open(&mut self, name: &'static str, role: FieldRole) {
        self.sink.open(name, role);
    }

    fn close(&mut self) {
        self.sink.close();
    }
}
