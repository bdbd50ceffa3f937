//! The frame buffer: a lock-free ring with one producer, which adds blocks, and one consumer, which reads whole frames.
//!
//! Positions only grow, and read <= commit <= write. The producer owns the bytes from commit to
//! read + size, the consumer those from read to commit, so unread data cannot be overwritten.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};
use std::time::Duration;

use super::{Block, FrameType, Revision, live};
use crate::model::Timestamp;
use crate::wire::packed;

/// Where frames go, which decides the header that is written before each frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A data file: a length before each frame.
    Local,
    /// A live client: a response type and a length before each frame.
    Live,
}

/// A ring's size, and the header and pace of its frames.
#[derive(Clone, Copy, Debug)]
pub struct Config {
    /// In bytes: a power of two from 64 to 1 GiB.
    pub size: usize,
    /// The type of every frame.
    pub frame: FrameType,
    /// For the header, where frames of this type have a core.
    pub core: i32,
    /// The protocol whose header to write.
    pub revision: Revision,
    /// Whether frames are for a file or a client.
    pub destination: Destination,
    /// How often to commit, however little there is; zero for only when nearly full.
    pub live_rate: Duration,
}

/// The error for an invalid ring size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a ring's size must be a power of two from 64 bytes to 1 GiB, not {0}")]
pub struct BadSize(pub usize);

#[derive(Default)]
struct Shared {
    bytes: Box<[AtomicU8]>,
    read: AtomicU64,
    commit: AtomicU64,
    finished: AtomicBool,
}

impl Shared {
    /// The one or two pieces of the ring that hold `range`.
    #[inline]
    fn pieces(&self, range: Range<u64>) -> [&[AtomicU8]; 2] {
        let start = range.start as usize & (self.bytes.len() - 1);
        let len = (range.end - range.start) as usize;
        let first = len.min(self.bytes.len() - start);
        [
            &self.bytes[start..start + first],
            &self.bytes[..len - first],
        ]
    }

    #[inline]
    fn store(&self, at: u64, bytes: &[u8]) {
        let [first, second] = self.pieces(at..at + bytes.len() as u64);
        for (cells, bytes) in [(first, bytes), (second, &bytes[first.len()..])] {
            for (cell, byte) in cells.iter().zip(bytes) {
                cell.store(*byte, Relaxed);
            }
        }
    }
}

/// Makes an empty ring, whose two ends may go to different threads.
pub fn ring(config: Config) -> Result<(Producer, Consumer), BadSize> {
    if !config.size.is_power_of_two() || !(64..=1 << 30).contains(&config.size) {
        return Err(BadSize(config.size));
    }
    let shared = Arc::new(Shared {
        bytes: std::iter::repeat_with(AtomicU8::default)
            .take(config.size)
            .collect(),
        ..Shared::default()
    });
    let mut header = match config.destination {
        Destination::Live => vec![live::FRAME],
        Destination::Local => Vec::new(),
    };
    let length_at = header.len() as u64;
    header.extend([0, 0, 0, 0, config.frame.0]);
    if config.frame.has_core(config.revision) {
        packed::encode(&mut header, config.core.into());
    }

    let live_rate = i64::try_from(config.live_rate.as_nanos()).unwrap_or(i64::MAX);
    let producer = Producer {
        shared: Arc::clone(&shared),
        header,
        length_at,
        commit: 0,
        write: 0,
        accepting: true,
        live_rate,
        deadline: Timestamp(live_rate),
        dropped: 0,
    };
    Ok((producer, Consumer { shared }))
}

/// The writing end. It never blocks: a block that does not fit is dropped and counted.
pub struct Producer {
    shared: Arc<Shared>,
    /// The frame header. It is written together with a frame's first block, so a frame is never empty.
    header: Vec<u8>,
    length_at: u64,
    commit: u64,
    write: u64,
    accepting: bool,
    live_rate: i64,
    deadline: Timestamp,
    dropped: u64,
}

impl Producer {
    /// Whether `block` would be accepted now. After a drop, much more space must be free, so that the data resumes as
    /// one continuous stretch and not as scattered blocks.
    #[inline]
    pub(crate) fn has_room(&self, block: &Block) -> bool {
        let size = self.shared.bytes.len();
        let margin = if self.accepting {
            200.min(size / 16)
        } else {
            2000.min(size / 2)
        };
        let header = if self.write == self.commit {
            self.header.len()
        } else {
            0
        };
        let used = (self.write - self.shared.read.load(Acquire)) as usize;
        used + header + block.bytes().len() + margin <= size
    }

    /// Adds the whole block, or drops and counts it.
    #[inline]
    pub fn push(&mut self, block: &Block) -> bool {
        self.accepting = self.has_room(block);
        if !self.accepting {
            self.dropped += 1;
        } else if !block.bytes().is_empty() {
            if self.write == self.commit {
                self.shared.store(self.write, &self.header);
                self.write += self.header.len() as u64;
            }
            self.shared.store(self.write, block.bytes());
            self.write += block.bytes().len() as u64;
        }
        self.accepting
    }

    /// Commits if the open frame fills three quarters of the ring or the live rate is due.
    /// True if the consumer has something new.
    #[inline]
    pub fn check(&mut self, now: Timestamp) -> bool {
        let is_large = (self.write - self.commit) as usize >= self.shared.bytes.len() / 4 * 3;
        (is_large || self.live_rate > 0 && now >= self.deadline) && self.commit(now)
    }

    /// Closes the open frame, if there is one. True if the consumer has something new.
    pub fn commit(&mut self, now: Timestamp) -> bool {
        if self.live_rate > 0 && now > self.deadline {
            let periods = (now.since(self.deadline) - 1) / self.live_rate + 1;
            self.deadline = self.deadline.plus(periods.saturating_mul(self.live_rate));
        }
        if self.write == self.commit {
            return false;
        }
        let length_at = self.commit + self.length_at;
        self.shared.store(
            length_at,
            &((self.write - length_at - 4) as u32).to_le_bytes(),
        );
        self.commit = self.write;
        self.shared.commit.store(self.commit, Release);
        true
    }

    /// How many blocks did not fit.
    pub fn dropped(&self) -> u64 {
        self.dropped
    }

    /// Commits what is left, and tells the consumer that no more will come.
    pub fn finish(mut self) {
        self.commit(self.deadline);
        self.shared.finished.store(true, Release);
    }
}

/// The reading end. It sees only whole frames, in order.
pub struct Consumer {
    shared: Arc<Shared>,
}

impl Consumer {
    /// Appends every committed frame to `out`, and frees its room.
    pub fn drain(&mut self, out: &mut Vec<u8>) {
        let committed = self.shared.read.load(Relaxed)..self.shared.commit.load(Acquire);
        for piece in self.shared.pieces(committed.clone()) {
            out.extend(piece.iter().map(|cell| cell.load(Relaxed)));
        }
        self.shared.read.store(committed.end, Release);
    }

    /// The producer has finished, and everything has been drained.
    pub fn is_done(&self) -> bool {
        self.shared.finished.load(Acquire)
            && self.shared.read.load(Relaxed) == self.shared.commit.load(Acquire)
    }
}
