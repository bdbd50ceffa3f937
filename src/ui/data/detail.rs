//! The packets that are on screen, decoded once and kept only while they stay there.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::Shared;
use crate::model::{Arrival, Direction, Kind, PacketNo, TargetId};
use crate::store::Chunk;
use crate::wire::{self, Coverage, Dissector, Extents, FieldTree, Framing, Packet};

/// One packet, with its summary and its field tree decoded on first use.
pub(crate) struct Detail {
    pub(crate) number: PacketNo,
    pub(crate) at: Arrival,
    pub(crate) target: TargetId,
    pub(crate) direction: Direction,
    pub(crate) bytes: Vec<u8>,
    /// The previous packet of this kind from the same sender, if one was found nearby. Changed bytes are marked against
    /// it.
    before: Option<Vec<u8>>,
    framing: Framing,
    dissector: Arc<dyn Dissector>,
    summary: OnceCell<(String, Coverage)>,
    tree: OnceCell<FieldTree>,
}

impl Detail {
    fn packet(&self) -> Packet<'_> {
        Packet {
            framing: self.framing,
            direction: self.direction,
            bytes: &self.bytes,
        }
    }

    pub(crate) fn kind(&self) -> Kind {
        self.packet().kind()
    }

    pub(crate) fn summary(&self) -> &str {
        &self.described().0
    }

    fn described(&self) -> &(String, Coverage) {
        /// A summary is cut to this many characters, which is more than any screen is wide.
        const LONGEST: usize = 1024;
        self.summary.get_or_init(|| {
            let mut summary = String::new();
            let packet = self.packet();
            let coverage = wire::describe(self.dissector.as_ref(), packet, &mut summary);
            let before = self.before.as_ref().map(|bytes| Packet { bytes, ..packet });
            if let Some(before) = before
                && let Some(change) = self.dissector.summarise_change(packet, before)
            {
                summary = change;
            }
            (summary.chars().take(LONGEST).collect(), coverage)
        })
    }

    pub(crate) fn is_malformed(&self) -> bool {
        self.framing == Framing::Raw || self.described().1 == Coverage::Malformed
    }

    /// Whether a byte differs from the previous packet of this kind. Packets of different lengths are not compared.
    pub(crate) fn has_changed(&self, offset: usize) -> bool {
        self.before.as_ref().is_some_and(|before| {
            before.len() == self.bytes.len() && before.get(offset) != self.bytes.get(offset)
        })
    }

    pub(crate) fn extents(&self, wanted: Range<usize>) -> Extents {
        Extents::of(self.dissector.as_ref(), self.packet(), wanted)
    }

    pub(crate) fn tree(&self) -> &FieldTree {
        self.tree
            .get_or_init(|| FieldTree::of(self.dissector.as_ref(), self.packet()))
    }
}

#[derive(Default)]
pub(super) struct Details {
    this_frame: FxHashMap<PacketNo, Rc<Detail>>,
    last_frame: FxHashMap<PacketNo, Rc<Detail>>,
    /// The last chunk that was loaded. Neighbouring rows are nearly always in the same one.
    chunk: Option<Chunk>,
    /// The last dissector that was fetched. It is dropped after each frame, since the target may have named more
    /// counters.
    dissector: Option<((TargetId, Framing), Arc<dyn Dissector>)>,
}

impl Details {
    pub(crate) fn next_frame(&mut self) {
        if !self.this_frame.is_empty() {
            self.last_frame = std::mem::take(&mut self.this_frame);
        }
        self.chunk = None;
        self.dissector = None;
    }

    pub(crate) fn get(&mut self, engine: &Shared, number: PacketNo) -> Option<Rc<Detail>> {
        let known = self
            .this_frame
            .get(&number)
            .or_else(|| self.last_frame.get(&number))
            .cloned();
        let detail = known.or_else(|| self.read(engine, number))?;
        self.this_frame.insert(number, Rc::clone(&detail));
        Some(detail)
    }

    fn read(&mut self, engine: &Shared, number: PacketNo) -> Option<Rc<Detail>> {
        if !matches!(&self.chunk, Some(chunk) if chunk.numbers.contains(&number)) {
            let handle = engine.lock().store.packets.chunk(number);
            self.chunk = handle?.load().ok();
        }
        let chunk = self.chunk.as_ref()?;
        let stored = chunk.get(number)?;
        let framing = stored.packet.framing;
        let dissector = match &self.dissector {
            Some((of, dissector)) if *of == (stored.target, framing) => Arc::clone(dissector),
            _ => engine.lock().dissector(stored.target, framing),
        };
        self.dissector = Some(((stored.target, framing), Arc::clone(&dissector)));

        let last_in = |chunk: &Chunk| last_like(chunk, number, stored.target, stored.packet);
        let before = last_in(chunk).or_else(|| {
            let earlier = PacketNo(chunk.numbers.start.0.checked_sub(1)?);
            let handle = engine.lock().store.packets.chunk(earlier);
            last_in(&handle?.load().ok()?)
        });

        Some(Rc::new(Detail {
            number,
            at: stored.at,
            target: stored.target,
            direction: stored.packet.direction,
            bytes: stored.packet.bytes.into(),
            before,
            framing,
            dissector,
            summary: OnceCell::new(),
            tree: OnceCell::new(),
        }))
    }
}

/// The bytes of the chunk's last packet before `number` that has the sender and the kind of `like`.
fn last_like(
    chunk: &Chunk,
    number: PacketNo,
    target: TargetId,
    like: Packet<'_>,
) -> Option<Vec<u8>> {
    /// How many packets back to look. Without a limit, a rare kind would cost a scan of the whole chunk.
    const REACH: usize = 1024;
    let runs: Vec<_> = chunk
        .runs()
        .take_while(|(_, run)| run.first < number)
        .collect();
    let own = runs
        .iter()
        .rev()
        .filter(|(of, run)| *of == target && run.direction == like.direction);
    let packets = own.flat_map(|(_, run)| {
        let earlier: Vec<_> = run
            .packets()
            .take_while(|(other, _)| *other < number)
            .collect();
        earlier.into_iter().rev()
    });

    let kind = like.kind();
    let (_, found) = packets
        .take(REACH)
        .find(|(_, packet)| packet.kind() == kind)?;
    Some(found.bytes.into())
}
