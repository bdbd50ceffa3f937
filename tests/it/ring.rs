//! The frame ring: gator's frames, without gator's faults.

use std::time::Duration;

use gatorscope::model::Timestamp;
use gatorscope::wire::apc::ring::{Config, Consumer, Destination, Producer, ring};
use gatorscope::wire::apc::{
    Attribute, Block, FrameType, PerfTables, Revision, Summary, Visitor, read_frame,
};
use gatorscope::wire::{ByteOrder, Framing, Reader};
use proptest::prelude::*;

use crate::support::{data, items, json_lines, read, seeded};

fn config(size: usize, live_rate_ns: u64) -> Config {
    let (frame, revision) = (FrameType::BLOCK_COUNTER, Revision::WRITTEN);
    Config {
        size,
        frame,
        core: 0,
        revision,
        destination: Destination::Local,
        live_rate: Duration::from_nanos(live_rate_ns),
    }
}

fn drained(consumer: &mut Consumer) -> Vec<u8> {
    let mut bytes = Vec::new();
    consumer.drain(&mut bytes);
    bytes
}

/// Replays a trace of the real ring, a block to each check. Returns our bytes, its bytes, and our drops.
fn replay(name: &str) -> (Vec<u8>, Vec<u8>, u64) {
    let trace = json_lines(&String::from_utf8(read(data(&format!("gator/{name}.jsonl")))).unwrap());
    let argument = |op: &serde_json::Value, nth: usize| op["args"][nth].as_i64().unwrap();
    let [size, frame, core, local, rate] = std::array::from_fn(|nth| argument(&trace[0], nth));
    let destination = if local == 1 {
        Destination::Local
    } else {
        Destination::Live
    };
    let settings = Config {
        frame: FrameType(frame as u8),
        core: core as i32,
        revision: Revision::OLDEST,
        destination,
        ..config(size as usize, rate as u64)
    };
    let ((mut producer, mut consumer), mut block, mut ours, mut theirs) = (
        ring(settings).unwrap(),
        Block::default(),
        Vec::new(),
        String::new(),
    );
    for op in &trace[1..] {
        match op["op"].as_str().unwrap() {
            "time" => _ = block.time(Timestamp(argument(op, 0))),
            "tid" => _ = block.thread(argument(op, 0) as i32),
            "value32" => _ = block.value(argument(op, 0) as i32, argument(op, 1) as i32),
            "value64" => _ = block.value(argument(op, 0) as i32, argument(op, 1)),
            ending => {
                if !block.bytes().is_empty() {
                    producer.push(&block);
                    block.clear();
                }
                match ending {
                    "check" => _ = producer.check(Timestamp(argument(op, 0))),
                    "commit" => _ = producer.commit(Timestamp(argument(op, 0))),
                    "done" => _ = producer.commit(Timestamp(0)),
                    _ => consumer.drain(&mut ours),
                }
            }
        }
        theirs.extend(
            items(&op["out"])
                .iter()
                .map(|piece| piece.as_str().unwrap()),
        );
    }
    (ours, hex::decode(theirs).unwrap(), producer.dropped())
}

#[test]
fn local_frames_equal_the_real_rings_through_a_wrap_an_overflow_and_recovery() {
    let (ours, theirs, dropped) = replay("ring-local");
    assert_eq!(ours, theirs);
    assert!(dropped > 0);
}

#[test]
fn live_frames_equal_the_real_rings_but_for_its_empty_ones_and_its_torn_block() {
    let (ours, theirs, _) = replay("ring-live");
    let frames = |bytes| {
        Framing::Gator
            .packets(bytes)
            .filter(|frame: &&[u8]| frame.len() > 7)
            .collect::<Vec<_>>()
    };
    let (our_frames, their_frames) = (frames(&ours), frames(&theirs));
    assert_eq!(
        (our_frames.len(), our_frames.concat()),
        (their_frames.len(), ours.clone())
    );
    let differing: Vec<_> = our_frames
        .iter()
        .zip(&their_frames)
        .filter(|(ours, theirs)| ours != theirs)
        .collect();
    assert!(
        matches!(differing[..], [(ours, theirs)] if ours[5..].starts_with(&theirs[5..]) || theirs[5..].starts_with(&ours[5..])),
        "{differing:02x?}"
    );
}

#[derive(Default)]
struct Heard(Vec<String>, Vec<(i64, i64)>);

impl Visitor for Heard {
    fn summary(&mut self, summary: &Summary<'_>) {
        self.0.push(format!(
            "summary {} {}",
            summary.origin_ns,
            summary.attributes.len()
        ));
    }

    fn core_name(&mut self, core: i64, _: i64, name: &[u8]) {
        self.0.push(format!("core {core} {}", name.len()));
    }

    fn attribute(&mut self, key: i64, attribute: Attribute) {
        self.0
            .push(format!("attribute {key} {}", attribute.sample_type));
    }

    fn perf_id(&mut self, id: u64, key: i64) {
        self.0.push(format!("id {id} {key}"));
    }

    fn value(&mut self, time: Timestamp, _: i64, _: i64, _: i64, value: i64) {
        self.1.push((time.0, value));
    }
}

fn hear(bytes: &[u8]) -> Heard {
    let mut heard = Heard::default();
    for frame in Framing::ApcFile.packets(bytes) {
        read_frame(
            &mut Reader::quiet(&frame[4..], ByteOrder::Little),
            Revision::WRITTEN,
            Some(&PerfTables::default()),
            &mut heard,
        )
        .unwrap();
    }
    heard
}

#[test]
fn every_message_reads_back() {
    let attribute = [96_u64 << 32, 0, 0, 7, 0, 0, 0, 0, 0, 0, 0, 0]
        .map(u64::to_le_bytes)
        .concat();
    let (mut summary, mut attrs) = (Block::default(), Block::default());
    summary
        .summary(&Summary {
            origin_ns: 5,
            attributes: vec![(b"uname", b"x")],
            ..Summary::default()
        })
        .core_name(1, 0xd03, &[b'x'; 300]);
    attrs
        .format(b"name: x")
        .maps(1, 2, b"maps")
        .comm(1, 2, b"image", b"name")
        .attribute(&attribute, 4)
        .keys(&[(1 << 40, 4)]);
    attrs.old_keys(&[6], &[1_u64, 0, 99].map(u64::to_le_bytes).concat());
    let bytes = [
        (FrameType::SUMMARY, summary),
        (FrameType::PERF_ATTRS, attrs),
    ]
    .map(|(frame, block)| {
        let (mut producer, mut consumer) = ring(Config {
            frame,
            ..config(1024, 0)
        })
        .unwrap();
        assert!(producer.push(&block) && !consumer.is_done());
        producer.finish();
        let bytes = drained(&mut consumer);
        assert!(consumer.is_done());
        bytes
    });
    assert_eq!(
        hear(&bytes.concat()).0,
        [
            "summary 5 1",
            "core 1 300",
            "attribute 4 7",
            "id 1099511627776 4",
            "id 99 6"
        ]
    );
}

fn push(producer: &mut Producer, tick: i64, values: usize) -> bool {
    let mut block = Block::default();
    block.time(Timestamp(tick));
    for _ in 0..values {
        block.value(4, tick);
    }
    producer.push(&block)
}

#[test]
fn sizes_are_checked_and_small_rings_and_late_deadlines_recover() {
    assert!(
        [0, 32, 1000, 1 << 31]
            .into_iter()
            .all(|size| ring(config(size, 0)).is_err())
    );
    let (mut producer, mut consumer) = ring(config(1024, 1)).unwrap();
    assert!(push(&mut producer, 1, 1) && !push(&mut producer, 2, 600));
    // With a stalled consumer, the original's empty frames overwrite what is unread.
    assert_eq!(
        (0..5000)
            .filter(|tick| producer.check(Timestamp(i64::MAX / 2 + tick)))
            .count(),
        1
    );
    assert_eq!(
        (hear(&drained(&mut consumer)).1, producer.dropped()),
        (vec![(1, 1)], 1)
    );
    assert!(push(&mut producer, 3, 1));
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn another_thread_gets_exactly_the_admitted_blocks(power in 6_u32..13, sizes in prop::collection::vec(1_usize..30, 1..1500)) {
        let (mut producer, mut consumer) = ring(config(1_usize << power, 3)).unwrap();
        let reader = std::thread::spawn(move || std::iter::from_fn(|| (!consumer.is_done()).then(|| drained(&mut consumer))).flatten().collect::<Vec<_>>());
        let (mut admitted, mut refused) = (Vec::new(), 0);
        for (tick, values) in (0..).zip(sizes) {
            if push(&mut producer, tick, values) { admitted.extend(vec![(tick, tick); values]) } else { refused += 1 }
            producer.check(Timestamp(tick));
        }
        prop_assert_eq!(producer.dropped(), refused);
        producer.finish();
        prop_assert_eq!(hear(&reader.join().unwrap()).1, admitted);
    }
}
