//! Building small captures, and what single frames must be read as.

use gatorscope::engine::Engine;
use gatorscope::model::{Channel, Timestamp};
use gatorscope::wire::apc::{Block, FrameType, Summary};
use gatorscope::wire::{Framing, packed};
use serde_json::{Value, json};

use crate::support::*;

pub const MS: i64 = 1_000_000;

/// A frame of a data file. `body` has the core, for the types that have one.
pub fn frame(kind: FrameType, body: &[u8]) -> Vec<u8> {
    [&(1 + body.len() as u32).to_le_bytes(), &[kind.0][..], body].concat()
}

/// With all clocks at zero, so that perf's times are the capture's.
pub fn summary() -> Vec<u8> {
    frame(
        FrameType::SUMMARY,
        Block::default().summary(&Summary::default()).bytes(),
    )
}

/// One value of key 4.
pub fn polled(millis: i64, value: i64) -> Vec<u8> {
    let mut block = Block::default();
    block.time(Timestamp(millis * MS)).value(4, value);
    frame(FrameType::BLOCK_COUNTER, &[&[0], block.bytes()].concat())
}

/// Perf records on core 0, as 8-byte words.
pub fn perf_data(words: impl IntoIterator<Item = i64>) -> Vec<u8> {
    let mut records = Vec::new();
    packed::encode_all(&mut records, words);
    frame(
        FrameType::PERF_DATA,
        &[&[0][..], &(records.len() as u32).to_le_bytes(), &records].concat(),
    )
}

pub fn read_frames(frames: &[Vec<u8>]) -> Engine {
    receive(Channel::ApcData, [&frames.concat()[..]], HISTORY)
}

pub fn messages(connection: &Value) -> Vec<&str> {
    items(&connection["findings"])
        .iter()
        .map(|finding| finding["message"].as_str().unwrap())
        .collect()
}

/// What is found in a data file, besides that its two documents are missing.
fn found_in(frames: &[Vec<u8>]) -> Vec<String> {
    let engine = read_frames(frames);
    only(&engine).target.findings[2..]
        .iter()
        .map(|finding| finding.message.clone())
        .collect()
}

fn rows(connection: &Value, fields: [&str; 3]) -> Value {
    items(&connection["counters"])
        .iter()
        .map(|row| json!(fields.map(|field| &row[field])))
        .collect()
}

#[test]
fn a_core_holds_past_a_new_time() {
    let ours = report(&[data("cases/core-holds.apc")]).remove(0);
    assert_eq!(
        rows(&ours, ["core", "samples", "raw_sum"]),
        json!([[3, 3, 33]])
    );
}

#[test]
fn our_folders_say_when_values_return_to_core_0() {
    let (scratch, mut block) = (Scratch::new(), Block::default());
    // More than a frame of ours holds, so that one starts in the middle of core 3's values.
    for tick in 0..80_000 {
        let core = if tick % 20_000 == 1 { 0 } else { 3 };
        block.time(Timestamp(tick)).core(core).value(4, 1);
    }
    let counters = frame(FrameType::BLOCK_COUNTER, &[&[0], block.bytes()].concat());
    let out = scratch.path("out.apc");
    // With a part, the counters are written anew, and not copied.
    succeed(&[
        "export",
        "--skip=1",
        &scratch.write("data", [summary(), counters].concat()),
        "-o",
        &out,
    ]);

    assert!(
        Framing::ApcFile
            .packets(&read(format!("{out}/0000000000")))
            .count()
            > 2
    );
    let back = report(&[out]).remove(0);
    assert_eq!(
        rows(&back, ["core", "samples", "raw_sum"]),
        json!([[3, 79_996, 79_996], [null, 4, 4]])
    );
}

#[test]
fn event_codes_have_64_bits() {
    let ours = report(&[data("cases/wide-event.apc")]).remove(0);
    assert_eq!(
        rows(&ours, ["name", "samples", "raw_sum"]),
        json!([
            ["Mesh: Misses (node 1)", 1, 7],
            ["Mesh: Misses (node 2)", 1, 8]
        ])
    );
}

#[test]
fn a_metric_says_why_it_has_no_values() {
    let ours = report(&[data("cases/metric.apc")]).remove(0);
    assert!(
        matches!(messages(&ours)[..], [said] if said.starts_with("\"General: IPC\" has no values")),
        "{ours}"
    );
}

#[test]
fn an_arm_nn_source_does_not_close_an_annotate_source() {
    let stream = read(data("gator/v5.annotate.bin"));
    let external =
        |source: u8, bytes: &[u8]| frame(FrameType::EXTERNAL, &[&[source], bytes].concat());
    let samples = |between: Vec<u8>| {
        let engine = read_frames(&[
            summary(),
            external(5, &stream[..20]),
            between,
            external(5, &stream[20..]),
        ]);
        only(&engine)
            .target
            .stats
            .iter()
            .map(|stats| stats.count)
            .sum::<u64>()
    };
    // Sources -2 and -1, each followed by the number 5.
    assert_eq!(
        (samples(external(0x7e, &[5])), samples(external(0x7f, &[5]))),
        (samples(Vec::new()), 0)
    );
    assert!(samples(Vec::new()) > 0);
}

#[test]
fn records_that_are_lost_or_cannot_be_read_are_findings() {
    let lost = |records| [24 << 48 | 2, 1, records];
    let unknown = |id| [16 << 48 | 9, id];
    let words = [
        &lost(5)[..],
        &unknown(77),
        &lost(7),
        &unknown(99),
        &unknown(77),
    ]
    .concat();
    let found = found_in(&[summary(), perf_data(words)]);
    assert_eq!(found.len(), 3);
    for (message, words) in found
        .iter()
        .zip(["lost 12 perf records", "perf id 77", "perf id 99"])
    {
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn each_limit_that_is_reached_has_a_finding_of_its_own() {
    let mut block = Block::default();
    block.summary(&Summary {
        attributes: vec![(b"key", b"value"); 257],
        ..Summary::default()
    });
    for core in 0..1025 {
        block.core_name(core, 0, b"core");
    }
    let mut frames = vec![frame(FrameType::SUMMARY, block.bytes())];
    for source in 0..1025 {
        let mut body = Vec::new();
        packed::encode(&mut body, source);
        frames.push(frame(FrameType::EXTERNAL, &body));
    }

    let found = found_in(&frames);
    assert_eq!(found.len(), 3, "{found:?}");
    for (message, words) in
        found
            .iter()
            .zip(["256 attributes", "1024 cores", "1024 external sources"])
    {
        assert!(message.contains(words), "{message}");
    }
}
