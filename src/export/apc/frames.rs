//! The data file of an `.apc` folder: a summary, and then values in block counter frames.

use std::io;
use std::time::Duration;

use crate::export::sink::Sink;
use crate::model::{Arrival, Timestamp};
use crate::wire::apc::ring::{Config, Consumer, Destination, Producer, ring};
use crate::wire::apc::{Block, FrameType, Revision, Summary};

/// The size in bytes of the ring buffer that packs blocks into frames. It must be a power of two.
const RING: usize = 256 << 10;
/// A block is ended once it has this many bytes, so that it always fits the ring.
const LARGEST_BLOCK: usize = 4096;
/// Cores and threads report out of order, so this many values are seen before the origin is chosen.
const LOOKAHEAD: usize = 1 << 19;

/// One value, on its target's clock.
#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub(crate) time: Timestamp,
    pub(crate) core: u32,
    pub(crate) key: i32,
    pub(crate) value: i64,
}

/// Where the file's times count from.
enum Origin {
    /// Nothing is written yet. These are the values so far, and the earliest time.
    Undecided(Vec<Entry>, Option<Timestamp>),
    Fixed(Timestamp),
}

/// Writes values in the order in which they come.
pub(super) struct Frames {
    /// When the capture began by the wall clock, if that is known.
    pub(crate) started: Arrival,
    data: Sink,
    origin: Origin,
    producer: Producer,
    consumer: Consumer,
    /// The block being built, whose values all have the timestamp `time`. That is `None` before the first value.
    block: Block,
    time: Option<Timestamp>,
    /// The core that the next value would land on, if all readers agree on that.
    core: Option<u32>,
}

fn local_ring(frame: FrameType) -> (Producer, Consumer) {
    let config = Config {
        size: RING,
        frame,
        core: 0,
        revision: Revision::WRITTEN,
        destination: Destination::Local,
        live_rate: Duration::ZERO,
    };
    ring(config).expect("the size is a power of two")
}

impl Frames {
    pub(crate) fn new(data: Sink) -> Self {
        let (producer, consumer) = local_ring(FrameType::BLOCK_COUNTER);
        Self {
            started: Arrival::UNKNOWN,
            data,
            origin: Origin::Undecided(Vec::new(), None),
            producer,
            consumer,
            block: Block::default(),
            time: None,
            core: Some(0),
        }
    }

    /// Registers a target whose timestamps begin at `start`, and returns the offset to add to them.
    pub(crate) fn admit(&mut self, start: Timestamp) -> i64 {
        match &mut self.origin {
            Origin::Undecided(_, earliest) => {
                *earliest = Some(earliest.map_or(start, |earliest| earliest.min(start)));
                0
            }
            // A target that begins before the origin must use another clock, so it is shifted to start there.
            Origin::Fixed(origin) => origin.since(start).max(0),
        }
    }

    #[inline]
    pub(crate) fn push(&mut self, entry: Entry) {
        match &mut self.origin {
            Origin::Fixed(origin) => {
                let time = Timestamp(entry.time.since(*origin));
                self.write(Entry { time, ..entry });
            }
            Origin::Undecided(held, _) => {
                held.push(entry);
                if held.len() >= LOOKAHEAD {
                    self.fix_origin();
                }
            }
        }
    }

    /// Writes the summary and the values that were held, unless that has been done.
    #[cold]
    fn fix_origin(&mut self) {
        let Origin::Undecided(held, earliest) = &mut self.origin else {
            return;
        };
        let held = std::mem::take(held);
        let times = held.iter().map(|entry| entry.time);
        let origin = times.chain(*earliest).min().unwrap_or_default();
        self.origin = Origin::Fixed(origin);

        let summary = Summary {
            wall_ns: self.started.0 as i64,
            uptime_ns: origin.0,
            origin_ns: origin.0,
            monotonic_ns: None,
            attributes: vec![(b"uname", b"exported by gatorscope"), (b"nosync", b"")],
        };
        let (mut producer, mut consumer) = local_ring(FrameType::SUMMARY);
        producer.push(Block::default().summary(&summary));
        producer.finish();
        consumer.drain(&mut self.data.bytes);

        for entry in held {
            self.push(entry);
        }
    }

    #[inline]
    fn write(&mut self, entry: Entry) {
        let Entry { time, core, .. } = entry;
        if self.time != Some(time) || self.block.bytes().len() >= LARGEST_BLOCK {
            self.end_block();
            self.block.time(time);
            self.time = Some(time);
        }
        if self.core.replace(core) != Some(core) {
            self.block.core(core);
        }
        self.block.value(entry.key, entry.value);
    }

    fn end_block(&mut self) {
        // The ring is emptied at three quarters, so it has room and nothing is ever dropped.
        self.producer.push(&self.block);
        if self.producer.check(Timestamp(0)) {
            self.consumer.drain(&mut self.data.bytes);
            self.data.write_if_full();
        }
        self.block.clear();

        // Readers disagree on whether a timestamp resets the current core to 0, and a new frame always does.
        // So any other core is stated again in the next block.
        if self.core != Some(0) {
            self.core = None;
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.data.has_failed()
    }

    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.fix_origin();
        self.end_block();
        self.producer.commit(Timestamp(0));
        self.consumer.drain(&mut self.data.bytes);
        self.data.finish()
    }
}
