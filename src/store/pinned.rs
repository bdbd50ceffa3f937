//! What outlives eviction, so that the rest can still be decoded.

use std::sync::Arc;

use super::packets::{append, runs};
use crate::model::TargetId;
use crate::wire::Run;

/// What one target may keep past eviction. A late description of 387 layers is 23 MB.
const MAX_PINNED: usize = 64 << 20;
/// Only documents are this large, and one that comes again says nothing new.
const DOCUMENT: usize = 64 << 10;

/// The packets that a target's later packets cannot be decoded without.
#[derive(Clone, Debug, Default)]
pub(crate) struct PinnedPackets {
    bytes: Arc<Vec<u8>>,
}

impl PinnedPackets {
    /// False if there was no room.
    pub(crate) fn push(&mut self, target: TargetId, run: &Run<'_>) -> bool {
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
