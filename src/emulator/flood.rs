//! Sending as fast as a host will read. Packets are made beforehand, so the sender is no bottleneck.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::Range;

use super::Packets;
use super::armnn::{Emulator, Options, State};
use crate::model::Timestamp;
use crate::wire::Framing;
use crate::wire::annotate::{self, Definition};
use crate::wire::armnn::HEADER_LEN;
use crate::wire::armnn::encode::Encoder;

/// The bytes of packets that are built in advance and then repeated. It is large, so that the receiver cannot benefit
/// from caching a short cycle.
const BLOCK: usize = 2 << 20;
const SPACING_NS: i64 = 10_000_000;
/// The first timestamp. It is large, so that every timestamp for days packs into the same number of bytes and can be
/// patched in place.
const START: Timestamp = Timestamp(1 << 42);

/// How much to send, and in what pieces.
#[derive(Clone, Copy, Debug)]
pub struct Flood {
    /// Captures, inferences or annotate values.
    pub count: u64,
    /// The most bytes in a write. A write holds whole packets, and always at least one.
    pub write_size: usize,
    /// The layers in each inference, for a flood of timeline messages.
    pub layers: usize,
}

/// What was sent after the handshake.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Sent {
    pub(crate) packets: u64,
    pub(crate) bytes: u64,
    /// The sum of each counter's values.
    pub(crate) sums: Vec<u64>,
}

/// A repeatable pseudo-random value, by Fibonacci hashing. Its magnitude depends on the counter, as real values do.
fn value(item: u64, counter: u64) -> u32 {
    ((item * 31 + counter * 7919).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (50 + counter % 12)) as u32
}

/// Items that are sent over and over, each made of whole packets.
struct Block {
    bytes: Vec<u8>,
    item_ends: Vec<usize>,
    framing: Framing,
}

impl Block {
    fn of(framing: Framing, count: u64, mut item: impl FnMut(u64) -> Vec<u8>) -> Self {
        let mut block = Self {
            bytes: Vec::new(),
            item_ends: Vec::new(),
            framing,
        };
        while block.bytes.len() < BLOCK && (block.item_ends.len() as u64) < count {
            block.bytes.extend(item(block.item_ends.len() as u64));
            block.item_ends.push(block.bytes.len());
        }
        block
    }

    /// Sends the block repeatedly. `stamp` patches an item's timestamp, given the item's index in the whole flood.
    fn send(
        &mut self,
        mut out: impl Write,
        flood: Flood,
        stamp: impl Fn(&mut [u8], u64),
    ) -> io::Result<Sent> {
        let mut sent = Sent::default();
        let mut done = 0;
        // Every round but the last has the same length, so its writes are worked out once.
        let mut cut_len = 0;
        let mut writes = Vec::new();
        let mut packets = 0;

        while done < flood.count {
            let items =
                &self.item_ends[..(flood.count - done).min(self.item_ends.len() as u64) as usize];
            let mut start = 0;
            for (item, end) in (done..).zip(items) {
                stamp(&mut self.bytes[start..*end], item);
                start = *end;
            }

            if cut_len != start {
                cut_len = start;
                (writes, packets) = self.cut(start, flood.write_size);
            }
            for range in &writes {
                out.write_all(&self.bytes[range.clone()])?;
            }

            sent.packets += packets;
            sent.bytes += start as u64;
            done += items.len() as u64;
        }
        Ok(sent)
    }

    /// The writes that cover the first `len` bytes, and how many packets they hold.
    fn cut(&self, len: usize, write_size: usize) -> (Vec<Range<usize>>, u64) {
        let mut writes = Vec::<Range<usize>>::new();
        let mut packets = 0;
        for packet in self.framing.packets(&self.bytes[..len]) {
            let end = writes.last().map_or(0, |last| last.end);
            match writes
                .last_mut()
                .filter(|last| last.len() + packet.len() <= write_size)
            {
                Some(last) => last.end += packet.len(),
                None => writes.push(end..end + packet.len()),
            }
            packets += 1;
        }
        (writes, packets)
    }

    /// The sum of `of(item)` over the first `count` items of the flood, in which the block's items repeat.
    fn sum(&self, count: u64, of: impl Fn(u64) -> u64) -> u64 {
        let len = (self.item_ends.len() as u64).max(1);
        (0..len)
            .map(|item| of(item) * (count / len + u64::from(item < count % len)))
            .sum()
    }
}

/// Plays an Arm NN target: the handshake, and then captures of every counter, or inferences.
pub(crate) fn armnn(
    mut socket: &socket2::Socket,
    options: &Options,
    flood: Flood,
) -> io::Result<Sent> {
    let mut requests = Packets::new(socket, Framing::armnn(options.order));
    armnn_into(&mut socket, options, flood, || {
        requests
            .next()?
            .map(|(_, packet)| packet)
            .ok_or(io::ErrorKind::UnexpectedEof.into())
    })
}

/// Floods any writer as an Arm NN target. `request` gives the host's next packet.
pub fn armnn_into(
    mut out: impl Write,
    options: &Options,
    flood: Flood,
    mut request: impl FnMut() -> io::Result<Vec<u8>>,
) -> io::Result<Sent> {
    let mut emulator = options.emulator(
        (0..flood.layers.max(2))
            .map(|layer| format!("layer_{layer}"))
            .collect(),
    );
    emulator.connected().map_err(io::Error::other)?;
    emulator.poll(START, |_| 0);
    out.write_all(&emulator.take())?;
    while emulator.state() != State::Active {
        emulator.receive(&request()?).map_err(io::Error::other)?;
    }

    out.write_all(&emulator.take())?;
    let framing = Framing::armnn(options.order);
    if options.timeline {
        return timeline(out, &mut emulator, options, flood);
    }

    let values = |item| (0..options.counters).map(move |uid| (uid, value(item, uid.into())));
    let mut block = Block::of(framing, flood.count, |item| {
        Encoder::new(options.order)
            .capture(START, None, values(item))
            .take()
    });
    let sent = block.send(out, flood, |capture, item| {
        let time = START.0.wrapping_add(item as i64 * SPACING_NS);
        capture[HEADER_LEN..][..8].copy_from_slice(&options.order.arrange(time.to_le_bytes()));
    })?;
    let sums = (0..options.counters)
        .map(|uid| block.sum(flood.count, |item| value(item, uid.into()).into()));
    Ok(Sent {
        sums: sums.collect(),
        ..sent
    })
}

/// Sends inferences whose times keep rising, as real ones do.
fn timeline(
    out: impl Write,
    emulator: &mut Emulator,
    options: &Options,
    flood: Flood,
) -> io::Result<Sent> {
    let read = |bytes: &[u8]| {
        let bytes = *bytes.first_chunk().expect("a timestamp has eight bytes");
        Timestamp(i64::from_le_bytes(options.order.arrange(bytes)))
    };
    let mut time = START;
    // Every inference has its timestamps at the same offsets.
    let mut offsets = Vec::new();
    let mut block = Block::of(Framing::armnn(options.order), flood.count, |item| {
        let spans = Vec::from_iter((0..flood.layers.max(2) as u64).map(|layer| {
            let start = time.plus(500);
            time = start.plus(1000 + 40 * i64::from(value(item, layer)));
            (start, time)
        }));
        emulator.inference(&spans);
        let bytes = emulator.take();
        if item == 0 {
            let times = BTreeSet::from_iter(spans.iter().flat_map(|(start, end)| [*start, *end]));
            let windows = bytes.windows(8).enumerate();
            offsets.extend(
                windows.filter_map(|(at, bytes)| times.contains(&read(bytes)).then_some(at)),
            );
        }
        bytes
    });

    let (per_block, block_ns) = (block.item_ends.len() as u64, time.since(START));
    block.send(out, flood, |inference, item| {
        for &at in offsets.iter().filter(|_| item >= per_block) {
            let later = read(&inference[at..]).plus(block_ns);
            inference[at..][..8].copy_from_slice(&options.order.arrange(later.0.to_le_bytes()));
        }
    })
}

/// Plays one thread of an annotated program, whose counters take turns.
pub fn annotate(mut out: impl Write, counters: u16, flood: Flood) -> io::Result<Sent> {
    let counters = u64::from(counters.max(1));
    let key = |item| 0xa0 + (item % counters) as i64;
    let mut start = super::greeting(5, false);

    for counter in 0..counters {
        let name = format!("Counter {counter}");
        let definition = Definition {
            key: key(counter),
            modifier: 1,
            title: b"Flood",
            name: name.as_bytes(),
            ..Definition::default()
        };
        annotate::encode::definition(&mut start, &definition);
    }

    out.write_all(&start)?;
    let mut block = Block::of(Framing::Annotate, flood.count, |item| {
        let mut bytes = Vec::new();
        annotate::encode::value(
            &mut bytes,
            START.plus(item as i64 * 1024),
            0,
            key(item),
            value(item, item % counters).into(),
        );
        bytes
    });

    let per_block = block.item_ends.len() as u64;
    // A packed time holds its low 28 bits in four bytes, and a block spans less than that. So each repeat only has to
    // change the next two bytes.
    let sent = block.send(out, flood, |message, item| {
        let round = (item / per_block) as u16;
        message[9..11].copy_from_slice(&[round as u8 | 0x80, (round >> 7) as u8 | 0x80]);
    })?;
    let sum = |counter| {
        block.sum(flood.count, |item| {
            if item % counters == counter {
                value(item, counter).into()
            } else {
                0
            }
        })
    };

    Ok(Sent {
        sums: (0..counters).map(sum).collect(),
        ..sent
    })
}
