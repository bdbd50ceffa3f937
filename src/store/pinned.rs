//! Packets that are never evicted, such as counter directories, because later packets cannot be decoded without them.

use std::sync::Arc;

use super::packets::{append, runs};
use crate::model::{PacketNo, TargetId};
use crate::wire::Run;

/// The most bytes that one target may pin. A network of 387 layers that is described late takes 23 MB.
const MAX_PINNED: usize = 64 << 20;
/// Only gator's XML documents are this large. A repeat of one adds nothing, so it is not kept twice.
const DOCUMENT: usize = 64 << 10;

/// The packets that a target's later packets cannot be decoded without.
#[derive(Clone, Debug, Default)]
pub(crate) struct PinnedPackets {
    bytes: Arc<Vec<u8>>,
}

impl PinnedPackets {
    /// Keeps the packets of `run` that have these numbers, which are in order. False if there was no room.
    #[inline]
    pub(crate) fn push_some(
        &mut self,
        target: TargetId,
        run: &Run<'_>,
        numbers: &[PacketNo],
    ) -> bool {
        if numbers.is_empty() {
            return true;
        }
        let mut has_room = true;
        for (first, packet) in run.packets() {
            if numbers.binary_search(&first).is_ok() {
                has_room &= self.push(
                    target,
                    &Run {
                        first,
                        count: 1,
                        bytes: packet.bytes,
                        ..*run
                    },
                );
            }
        }
        has_room
    }

    fn push(&mut self, target: TargetId, run: &Run<'_>) -> bool {
        if run.bytes.len() >= DOCUMENT && self.runs().any(|pinned| pinned.bytes == run.bytes) {
            return true;
        }
        let has_room = self.bytes.len() + run.bytes.len() <= MAX_PINNED;
        if has_room {
            append(Arc::make_mut(&mut self.bytes), target, run);
        }
        has_room
    }

    pub(crate) fn runs(&self) -> impl Iterator<Item = Run<'_>> {
        runs(&self.bytes).map(|(_, run)| run)
    }

    pub(super) fn weight(&self) -> usize {
        self.bytes.capacity()
    }
}
