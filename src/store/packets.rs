//! The packet log: the raw bytes of all targets, in order of arrival, in chunks that are evicted oldest first.
//!
//! Each run of packets has a small header. There is no other index: a packet is found by walking its chunk.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use super::buffers::Buffers;
use super::spill::{Overflow, Spill, Spilled};
use crate::model::{Arrival, ConnId, Direction, PacketNo, TargetId};
use crate::wire::{Framing, Packet, Run};

const RUN_HEADER: usize = 32;

/// Appends a run, behind a header of four words: the first packet's number; the arrival time; the connection and
/// target; and the size (32 bits), count (24), framing (7) and direction (1).
pub(super) fn append(bytes: &mut Vec<u8>, target: TargetId, run: &Run<'_>) {
    let words = [
        run.first.0,
        run.at.0,
        u64::from(run.conn.0) << 32 | u64::from(target.0),
        (run.bytes.len() as u64) << 32
            | u64::from(run.count) << 8
            | (run.framing as u64) << 1
            | run.direction as u64,
    ];
    bytes.extend_from_slice(words.map(u64::to_ne_bytes).as_flattened());
    bytes.extend_from_slice(run.bytes);
}

/// Reads back what [`append`] wrote.
pub(super) fn runs(mut bytes: &[u8]) -> impl Iterator<Item = (TargetId, Run<'_>)> {
    std::iter::from_fn(move || {
        let (header, _) = bytes.split_off(..RUN_HEADER)?.as_chunks();
        let [first, at, ids, sizes] = std::array::from_fn(|word| u64::from_ne_bytes(header[word]));
        let run = Run {
            first: PacketNo(first),
            count: sizes as u32 >> 8,
            at: Arrival(at),
            conn: ConnId((ids >> 32) as u32),
            direction: if sizes & 1 == Direction::In as u64 {
                Direction::In
            } else {
                Direction::Out
            },
            framing: Framing::ALL[usize::from(sizes as u8 >> 1)],
            bytes: bytes.split_off(..(sizes >> 32) as usize)?,
        };
        Some((TargetId(ids as u32), run))
    })
}

/// A packet with its place in the capture.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stored<'a> {
    pub(crate) at: Arrival,
    pub(crate) target: TargetId,
    pub(crate) packet: Packet<'a>,
}

/// Runs of packets with consecutive numbers. A chunk shares its bytes, so it can be read without holding any lock.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub numbers: Range<PacketNo>,
    bytes: Arc<Vec<u8>>,
}

impl Chunk {
    pub fn runs(&self) -> impl Iterator<Item = (TargetId, Run<'_>)> {
        runs(&self.bytes)
    }

    pub(crate) fn get(&self, number: PacketNo) -> Option<Stored<'_>> {
        let (target, run) = self.runs().find(|(_, run)| number < run.end())?;
        let (_, packet) = run
            .packets()
            .nth(number.0.checked_sub(run.first.0)? as usize)?;
        Some(Stored {
            at: run.at,
            target,
            packet,
        })
    }
}

/// A chunk that may have to be read from disk first.
#[derive(Clone, Debug)]
pub struct ChunkHandle {
    pub(crate) numbers: Range<PacketNo>,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    Memory(Arc<Vec<u8>>),
    Disk(Spilled),
}

impl ChunkHandle {
    pub fn load(self) -> io::Result<Chunk> {
        let bytes = match self.place {
            Place::Memory(bytes) => bytes,
            Place::Disk(spilled) => Arc::new(spilled.read()?),
        };
        Ok(Chunk {
            numbers: self.numbers,
            bytes,
        })
    }
}

/// Which packet numbers exist.
#[derive(Clone, Debug, PartialEq, Eq, smart_default::SmartDefault)]
pub struct Extent {
    /// Earlier packets were evicted.
    #[default(PacketNo::FIRST)]
    pub first: PacketNo,
    #[default(PacketNo::FIRST)]
    pub end: PacketNo,
    /// The numbers of the packets that a recording lacks, in order.
    holes: Arc<Vec<Range<PacketNo>>>,
}

impl Extent {
    fn hole(&self, number: PacketNo) -> Option<&Range<PacketNo>> {
        self.holes
            .get(self.holes.partition_point(|hole| hole.end <= number))
            .filter(|hole| hole.contains(&number))
    }

    /// The first packet at or after `number`.
    pub(crate) fn at_or_after(&self, number: PacketNo) -> Option<PacketNo> {
        let number = number.max(self.first);
        Some(self.hole(number).map_or(number, |hole| hole.end)).filter(|number| *number < self.end)
    }

    /// The last packet before `number`.
    pub(crate) fn before(&self, number: PacketNo) -> Option<PacketNo> {
        let previous = |number: PacketNo| PacketNo(number.0.saturating_sub(1));
        let number = previous(number.min(self.end));
        Some(
            self.hole(number)
                .map_or(number, |hole| previous(hole.start)),
        )
        .filter(|number| *number >= self.first)
    }
}

#[derive(Debug, smart_default::SmartDefault)]
pub struct PacketLog {
    extent: Extent,
    /// The full chunks, oldest first. The first `on_disk` of them are in the spill.
    sealed: VecDeque<ChunkHandle>,
    on_disk: usize,
    /// The chunk that is being filled.
    tail: Vec<u8>,
    #[default(PacketNo::FIRST)]
    tail_first: PacketNo,
    /// The bytes that the sealed chunks hold in memory, and the most that they may. A budget of 0 keeps nothing.
    held: usize,
    budget: usize,
    buffers: Buffers,
    /// If there is a spill, no chunk is evicted. Each stays in memory until [`set_aside`](Self::set_aside) says that
    /// it is on disk.
    spill: Option<Spill>,
    /// Why evicted packets are no longer being spilled.
    pub(crate) spill_error: Option<io::Error>,
    /// The size of all packets so far, evicted ones included.
    pub bytes: u64,
    /// The numbers of our sampler's packets that are still kept, in order. No two ranges touch.
    of_sampler: VecDeque<Range<PacketNo>>,
    /// How many packets our sampler has had so far, and their size.
    pub(crate) sampler_totals: (u64, u64),
}

impl PacketLog {
    pub(super) fn new(spill: Option<Spill>) -> Self {
        Self {
            spill,
            ..Self::default()
        }
    }

    pub fn extent(&self) -> &Extent {
        &self.extent
    }

    pub(super) fn set_budget(&mut self, bytes: usize) {
        self.budget = bytes.max(1);
        self.evict();
    }

    /// `run` must start at the extent's end.
    #[inline]
    pub(crate) fn push(&mut self, target: TargetId, run: &Run<'_>) {
        if self.budget > 0 {
            let size = RUN_HEADER + run.bytes.len();
            if self.tail.len() + size > self.tail.capacity() {
                self.seal(size);
            }
            append(&mut self.tail, target, run);
            if run.framing == Framing::Process {
                self.add_of_sampler(run);
            }
        }
        self.bytes += run.bytes.len() as u64;
        self.extent.end = run.end();
    }

    fn add_of_sampler(&mut self, run: &Run<'_>) {
        self.sampler_totals.0 += u64::from(run.count);
        self.sampler_totals.1 += run.bytes.len() as u64;
        let is_evicted = |range: &mut Range<PacketNo>| range.end <= self.extent.first;
        while self.of_sampler.pop_front_if(is_evicted).is_some() {}
        match self.of_sampler.back_mut() {
            Some(last) if last.end == run.first => last.end = run.end(),
            _ => self.of_sampler.push_back(run.first..run.end()),
        }
    }

    /// If packet `number` is one of our sampler's: it and its neighbours that are too.
    pub(crate) fn of_sampler_around(&self, number: PacketNo) -> Option<Range<PacketNo>> {
        let index = self.of_sampler.partition_point(|range| range.end <= number);
        let range = self.of_sampler.get(index)?;
        range.contains(&number).then(|| range.clone())
    }

    /// Leaves numbers free for packets that a recording does not have.
    pub(crate) fn skip(&mut self, packets: u64) {
        // No capture comes near this, and it keeps packet numbers far from overflowing.
        let room = (1_u64 << 62).saturating_sub(self.extent.end.0);
        let packets = packets.min(1 << 48).min(room);

        // A chunk never spans a hole, so that its packets have consecutive numbers.
        if !self.tail.is_empty() {
            self.seal(0);
        }
        let hole = self.extent.end..self.extent.end.plus(packets);
        self.extent.end = hole.end;
        self.tail_first = hole.end;
        let holes = Arc::make_mut(&mut self.extent.holes);
        match holes.last_mut() {
            Some(last) if last.end == hole.start => last.end = hole.end,
            _ if self.budget > 0 => holes.push(hole),
            _ => {}
        }
    }

    /// Closes the current chunk, and starts one with room for `len` bytes.
    fn seal(&mut self, len: usize) {
        let mut full = std::mem::take(&mut self.tail);
        if full.len() < full.capacity() / 2 {
            full.shrink_to_fit();
        }
        if !full.is_empty() {
            self.held += full.capacity();
            let numbers = std::mem::replace(&mut self.tail_first, self.extent.end)..self.extent.end;
            self.sealed.push_back(ChunkHandle {
                numbers,
                place: Place::Memory(Arc::new(full)),
            });
        }
        self.evict();

        self.tail = self.buffers.take(len);
    }

    /// Without a spill, drops the oldest chunks until the rest are within budget.
    fn evict(&mut self) {
        while self.spill.is_none()
            && self.held > self.budget
            && let Some(oldest) = self.sealed.pop_front()
        {
            self.extent.first = oldest.numbers.end;
            self.release(oldest.place);
        }
    }

    fn release(&mut self, place: Place) {
        match place {
            Place::Memory(bytes) => {
                self.held -= bytes.capacity();
                if let Some(buffer) = Arc::into_inner(bytes) {
                    self.buffers.give_back(buffer);
                }
            }
            Place::Disk(_) => self.on_disk -= 1,
        }
    }

    /// The chunk that must go to the spill, if memory is over budget.
    pub(crate) fn overflow(&self) -> Option<Overflow> {
        match (&self.spill, &self.sealed.get(self.on_disk)?.place) {
            (Some(spill), Place::Memory(bytes)) if self.held > self.budget => Some(Overflow {
                spill: spill.clone(),
                bytes: Arc::clone(bytes),
            }),
            _ => None,
        }
    }

    /// Takes the result of writing the last [`overflow`](Self::overflow). After an error, chunks are evicted instead.
    pub(crate) fn set_aside(&mut self, written: io::Result<Spilled>) {
        match written {
            Ok(spilled) => {
                if let Some(spill) = &mut self.spill {
                    spill.advance(&spilled);
                }
                let place =
                    std::mem::replace(&mut self.sealed[self.on_disk].place, Place::Disk(spilled));
                self.on_disk += 1;
                self.release(place);
            }
            Err(error) => {
                self.spill = None;
                self.spill_error = Some(error);
                self.evict();
            }
        }
    }

    /// The chunk that holds `number` or, if it was evicted, the oldest there is.
    pub fn chunk(&self, number: PacketNo) -> Option<ChunkHandle> {
        let sealed = self.sealed.get(
            self.sealed
                .partition_point(|chunk| chunk.numbers.end <= number),
        );
        sealed.cloned().or_else(|| {
            let numbers = self.tail_first..self.extent.end;
            let has_it = !self.tail.is_empty() && number < self.extent.end;
            has_it.then(|| ChunkHandle {
                numbers,
                place: Place::Memory(Arc::new(self.tail.clone())),
            })
        })
    }
}
