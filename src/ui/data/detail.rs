//! The packets that are on screen, decoded once and kept only while they stay there.

use std::cell::OnceCell;
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::engine::Shared;
use crate::model::{Arrival, Direction, Kind, PacketNo, TargetId};
use crate::store::Chunk;
use crate::wire::{self, Coverage, Dissector, FieldTree, Framing, Packet};

pub(crate) struct Detail {
    pub(crate) number: PacketNo,
    pub(crate) at: Arrival,
    pub(crate) target: TargetId,
    pub(crate) direction: Direction,
    pub(crate) bytes: Vec<u8>,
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
        /// More than any screen is wide.
        const LONGEST: usize = 1024;
        self.summary.get_or_init(|| {
            let mut summary = String::new();
            let coverage = wire::describe(self.dissector.as_ref(), self.packet(), &mut summary);
            (summary.chars().take(LONGEST).collect(), coverage)
        })
    }

    pub(crate) fn is_malformed(&self) -> bool {
        self.framing == Framing::Raw || self.described().1 == Coverage::Malformed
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
    /// Neighbouring rows are nearly always in one chunk.
    chunk: Option<Chunk>,
}

impl Details {
    pub(crate) fn next_frame(&mut self) {
        if !self.this_frame.is_empty() {
            self.last_frame = std::mem::take(&mut self.this_frame);
        }
        self.chunk = None;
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
        if !self
            .chunk
            .as_ref()
            .is_some_and(|chunk| chunk.numbers.contains(&number))
        {
            let handle = engine.lock().store.packets.chunk(number);
            self.chunk = handle?.load().ok();
        }
        let stored = self.chunk.as_ref()?.get(number)?;
        let Packet {
            framing,
            direction,
            bytes,
        } = stored.packet;
        let sibling = self
            .this_frame
            .values()
            .find(|other| other.target == stored.target);
        let dissector = sibling.map_or_else(
            || engine.lock().dissector(stored.target, framing),
            |other| Arc::clone(&other.dissector),
        );

        Some(Rc::new(Detail {
            number,
            at: stored.at,
            target: stored.target,
            direction,
            bytes: bytes.into(),
            framing,
            dissector,
            summary: OnceCell::new(),
            tree: OnceCell::new(),
        }))
    }
}
