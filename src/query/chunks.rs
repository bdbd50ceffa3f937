//! Walking the stored packets.

use std::ops::Range;

use super::Way;
use crate::engine::Shared;
use crate::model::PacketNo;
use crate::store::Chunk;

/// The chunks that hold `range`, loaded one at a time, because the store cannot reuse a chunk's memory while we hold it.
pub(super) fn chunks(
    engine: &Shared,
    mut range: Range<PacketNo>,
    way: Way,
) -> impl Iterator<Item = Chunk> {
    std::iter::from_fn(move || {
        let handle = {
            let packets = &engine.lock().store.packets;
            let next = match way {
                Way::Forth => packets.extent().at_or_after(range.start)?,
                Way::Back => packets.extent().before(range.end)?,
            };
            if !range.contains(&next) {
                return None;
            }
            packets.chunk(next)?
        };

        match way {
            Way::Forth => range.start = handle.numbers.end,
            Way::Back => range.end = handle.numbers.start,
        }
        handle.load().ok()
    })
}
