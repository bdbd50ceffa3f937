//! Finding the next packet that matches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::chunks::chunks;
use super::{Bitmap, PacketFilter, Way};
use crate::engine::Shared;
use crate::model::PacketNo;

/// A search from one packet, which goes round at the ends.
pub(crate) struct Search {
    pub(crate) wanted: Arc<PacketFilter>,
    /// Only packets that pass this are found.
    pub(crate) within: Option<Arc<PacketFilter>>,
    pub(crate) from: PacketNo,
    /// Packets from here on are left out.
    pub(crate) end: PacketNo,
    pub(crate) way: Way,
}

impl Search {
    /// The first match, unless `cancel` is raised before it is found.
    pub(crate) fn run(&self, engine: &Shared, cancel: &AtomicBool) -> Option<PacketNo> {
        let Self { from, end, way, .. } = *self;
        let stretches = match way {
            Way::Forth => [from.plus(1)..end, PacketNo::FIRST..from.plus(1).min(end)],
            Way::Back => [PacketNo::FIRST..from, from..end],
        };

        for stretch in stretches {
            for chunk in chunks(engine, stretch.clone(), way) {
                if cancel.load(Ordering::Relaxed) {
                    return None;
                }

                let mut hits = Bitmap::of(&self.wanted, engine, &chunk);
                if let Some(within) = &self.within
                    && !hits.is_empty()
                {
                    hits.intersect(&Bitmap::of(within, engine, &chunk));
                }

                let mut hits = hits.within(stretch.clone());
                let found = match way {
                    Way::Forth => hits.next(),
                    Way::Back => hits.next_back(),
                };
                if found.is_some() {
                    return found;
                }
            }
        }
        None
    }
}
