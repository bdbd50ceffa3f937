//! Finding the next packet that matches.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::chunks::chunks;
use super::{PacketFilter, Way};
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

                let matches = |filter: &PacketFilter| {
                    let mut numbers = Vec::new();
                    let first = chunk.numbers.start;
                    filter.scan(engine, &chunk, |nth| numbers.push(first.plus(nth as u64)));
                    numbers
                };
                let mut hits = matches(&self.wanted);
                hits.retain(|hit| stretch.contains(hit));
                if let Some(within) = &self.within
                    && !hits.is_empty()
                {
                    let listed = matches(within);
                    hits.retain(|hit| listed.binary_search(hit).is_ok());
                }

                let found = match way {
                    Way::Forth => hits.first(),
                    Way::Back => hits.last(),
                };
                if found.is_some() {
                    return found.copied();
                }
            }
        }
        None
    }
}
