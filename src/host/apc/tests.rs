//! Frames give the same facts and errors by the fast paths as field by field.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::*;
use crate::host::{Batch, FactSink};
use crate::model::{PacketNo, Sample, SampleTable};
use crate::wire::apc::Block;
use crate::wire::packed;

/// Identifier, ip, ids, time, a call chain, and either a read block or a period.
const WITH_TOTALS: u64 = 0x1_0037;
const WITH_PERIOD: u64 = 0x1_0127;
const GROUP_WITH_IDS: u64 = 12;
const HAS_TRAILER: u64 = 1 << 18;
const INHERITS: u64 = 1 << 1;

#[derive(Default)]
struct Heard(Vec<String>);

impl FactSink for Heard {
    fn samples(&mut self, samples: &[Sample]) {
        self.0
            .extend(samples.iter().map(|sample| format!("{sample:?}")));
    }

    fn table(&mut self, _: &mut SampleTable) {
        unreachable!("only Arm NN's captures come as tables");
    }

    fn fact(&mut self, _: Option<PacketNo>, fact: &Fact<'_>) {
        self.0.push(format!("{fact:?}"));
    }
}

/// Each frame is its type, its core if it has one, and its body.
fn hear(frames: &[Vec<u8>], mut numbers: Option<&mut Numbers>) -> Vec<String> {
    let mut heard = Heard::default();
    let mut batch = Batch::default();
    let mut facts = Facts::new(&mut heard, &mut batch, Arrival::UNKNOWN);
    let mut dialect = Dialect::default();
    let mut catalog = Catalog::default();
    let mut values = Values::default();

    for frame in frames {
        let packet = Packet {
            framing: Framing::ApcFile,
            direction: Direction::In,
            bytes: &[&(frame.len() as u32).to_le_bytes(), &frame[..]].concat(),
        };
        let visitor = &mut values.visitor(&mut catalog, &mut facts);
        if let Err(error) = dialect.read(packet, (), numbers.as_deref_mut(), visitor) {
            facts.malformed(packet, error);
        }
        values.apply_declarations(&mut dialect, &mut facts);
        values.stretch.publish(&mut facts);
    }
    values.end_capture(&mut catalog.series_table, &mut facts);
    drop(facts);
    heard.0
}

/// Ids 100 to 103, of which the first samples stacks, the second counts per thread, and the last has a period.
fn declarations() -> Vec<u8> {
    let mut block = Block::default();
    let kinds = [
        (WITH_TOTALS, 0),
        (WITH_TOTALS, INHERITS),
        (WITH_TOTALS, 0),
        (WITH_PERIOD, 0),
    ];
    for (nth, (sample_type, flags)) in (0..).zip(kinds) {
        let words = [
            96 << 32 | 1,
            nth,
            1000,
            sample_type,
            GROUP_WITH_IDS,
            flags | HAS_TRAILER,
            0,
            0,
            0,
            0,
            0,
            0,
        ];
        let key = 4 + 2 * nth as i32;
        block
            .attribute(words.map(u64::to_le_bytes).as_flattened(), key)
            .keys(&[(100 + nth, key)]);
    }
    [&[FrameType::PERF_ATTRS.0, 0], block.bytes()].concat()
}

fn number() -> impl Strategy<Value = i64> {
    (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
}

fn block_frame() -> impl Strategy<Value = Vec<u8>> {
    let key = prop_oneof![8 => 3..8_i64, 2 => 0..1_i64, 1 => -2..3_i64, 1 => 8190..8194_i64];
    prop::collection::vec((key, number()), 0..900).prop_map(|pairs| {
        let mut frame = vec![FrameType::BLOCK_COUNTER.0, 0];
        for (key, value) in pairs {
            let is_scope = key == 1 || key == 2;
            packed::encode_all(&mut frame, [key, if is_scope { value & 1 } else { value }]);
        }
        frame
    })
}

/// A record's type, and the words after its header.
fn record() -> impl Strategy<Value = (i64, Vec<i64>)> {
    let ids =
        prop_oneof![3 => Just(vec![100, 101, 102]), 1 => prop::collection::vec(100..105_i64, 0..4)];
    let numbers = || prop::collection::vec(number(), 5..9);
    let sample = (100..105_i64, 1..3_i64, ids, numbers()).prop_map(|(id, thread, ids, numbers)| {
        let mut words = vec![
            id,
            numbers[0],
            thread << 32 | 1,
            numbers[1],
            ids.len() as i64,
        ];
        for (id, total) in ids.into_iter().zip(&numbers[2..]) {
            words.extend([*total, id]);
        }
        words.push(numbers.len() as i64);
        words.extend(numbers);
        (9, words)
    });
    let other = (1..16_i64, numbers(), 0..9_usize).prop_map(|(kind, mut words, cut)| {
        words.push(100);
        (kind, words.split_off(cut.min(words.len())))
    });
    prop_oneof![60 => sample, 20 => other, 1 => Just((9, vec![100; 3000]))]
}

fn perf_frame() -> impl Strategy<Value = Vec<u8>> {
    (0..2_u8, prop::collection::vec(record(), 0..80)).prop_map(|(cpu, records)| {
        let mut bytes = Vec::new();
        for (kind, words) in records {
            packed::encode(&mut bytes, (8 * (words.len() as i64 + 1)) << 48 | kind);
            packed::encode_all(&mut bytes, words);
        }
        let len = (bytes.len() as u32).to_le_bytes();
        [&[FrameType::PERF_DATA.0, cpu][..], &len, &bytes].concat()
    })
}

/// Sometimes with a few bytes overwritten, which can also make a number too long.
fn frame() -> impl Strategy<Value = Vec<u8>> {
    let damage = prop::option::weighted(0.3, (any::<Index>(), 1..12_usize, any::<u8>()));
    (prop_oneof![block_frame(), perf_frame()], damage).prop_map(|(mut frame, damage)| {
        if let Some((at, len, byte)) = damage {
            let at = at.index(frame.len());
            let end = frame.len().min(at + len);
            frame[at..end].fill(byte);
        }
        frame
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn the_fast_paths_agree_with_the_layouts(mut frames in prop::collection::vec(frame(), 1..5)) {
        frames.insert(0, declarations());
        prop_assert_eq!(hear(&frames, Some(&mut Numbers::default())), hear(&frames, None));
    }
}

#[test]
fn a_window_full_of_numbers_of_one_byte_loses_none() {
    let pairs = (0..20_000).flat_map(|nth| [4, (nth % 61) as u8]);
    let frames = [Vec::from_iter(
        [FrameType::BLOCK_COUNTER.0, 0].into_iter().chain(pairs),
    )];
    let heard = hear(&frames, Some(&mut Numbers::default()));
    assert!(heard.len() > 20_000);
    assert_eq!(heard, hear(&frames, None));
}
