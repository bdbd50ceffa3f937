//! Spans, and Arm NN's timeline inside external frames.

use gatorscope::model::Timestamp;
use gatorscope::wire::apc::FrameType;
use gatorscope::wire::armnn::timeline::{Guid, LinkKind, Message, Relationship, ThreadIdSize};
use gatorscope::wire::{Framing, packed};
use serde_json::json;

use super::frames::{frame, summary};
use crate::support::*;

#[test]
fn text_on_a_channel_is_a_span_with_its_own_time() {
    let file = data("cases/text-span.annotate.bin");
    let ours = report(&[&file]).remove(0);
    let span = item_with(&ours["spans"], "name", "decode");
    assert_eq!(
        json!([span["count"], span["total_ns"]]),
        json!([1, 40_000_000])
    );

    let events = json!(json_lines(&succeed(&["open", "--json", &file])));
    let mark = item_with(&events, "event", "mark");
    assert_eq!(mark["time_ns"], span["worst_start_ns"]);
    assert_eq!(mark["duration_ns"], 40_000_000);
}

#[test]
fn jobs_that_overlap_keep_their_lengths() {
    let file = data("cases/overlapping-jobs.annotate.bin");
    let rows = succeed(&["export", &file, "--format", "spans", "-o", "-"]);
    let durations = Vec::from_iter(rows.lines().filter_map(|row| row.rsplit(',').next()));
    assert_eq!(durations, ["duration_ns", "10000000", "10000000"]);

    // The lane is declared twice, so each job has a track to itself.
    let scratch = Scratch::new();
    succeed(&["export", &file, "-o", &scratch.path("out.pftrace")]);
    let lane = rows.lines().nth(1).unwrap().split(',').nth(1).unwrap();
    assert_eq!(
        memchr::memmem::find_iter(&read(scratch.path("out.pftrace")), lane).count(),
        2
    );
}

#[test]
fn an_application_and_an_annotate_stream_share_a_capture() {
    let file = data("cases/armnn-then-annotate-fd49.apc");
    let ours = report(&[&file]).remove(0);
    assert_eq!(ours["inferences"], 10);
    let depth = items(&ours["counters"])
        .iter()
        .find(|row| row["name"].as_str().unwrap().contains("Depth"));
    assert_eq!(depth.unwrap()["samples"], 20);

    let echo = succeed(&["open", "--echo", &file]);
    assert!(echo.contains("Arm NN source -2, timeline"), "{echo}");
    assert!(echo.contains("Arm NN packet: "), "{echo}");
}

#[test]
fn two_applications_at_once_have_the_timings_of_a_direct_connection() {
    let scratch = Scratch::new();
    let file = data("cases/armnn-then-annotate-fd49.apc/0000000000");
    let mut stream = Vec::new();
    let mut frames = vec![summary()];
    for packet in Framing::ApcFile.packets(&read(file)) {
        let [10, 0x7e, body @ ..] = &packet[4..] else {
            continue;
        };
        if !body.starts_with(b"ARMNN") {
            stream.extend_from_slice(body);
        }
        for source in [-2, -3] {
            let mut id = Vec::new();
            packed::encode(&mut id, source);
            frames.push(frame(FrameType::EXTERNAL, &[&id, body].concat()));
        }
    }

    let direct = report(&[scratch.write("direct", stream)]).remove(0);
    let both = scratch.write("both", frames.concat());
    let ours = report(&[&both]).remove(0);
    let [first, second] = items(&ours["networks"]) else {
        panic!("{ours}")
    };
    assert_ne!(first["name"], second["name"]);
    assert_eq!(ours["inferences"], 20);
    for layer in items(&ours["layers"]) {
        let alone = item_with(&direct["layers"], "name", layer["name"].as_str().unwrap());
        assert_eq!(layer["total_ns"], alone["total_ns"]);
    }

    let rows = succeed(&["export", &both, "--format", "layers", "-o", "-"]);
    assert_eq!(
        rows.lines().count(),
        1 + 20 * items(&direct["layers"]).len()
    );
}

#[test]
fn a_named_entity_without_a_type_is_a_span() {
    let words = ["name", "start_of_life", "end_of_life", "DMA"];
    let mut messages = Vec::from_iter((1..).zip(words).map(|(guid, text)| Message::Label {
        guid: Guid(guid),
        text: text.as_bytes(),
    }));
    let entity = Guid(100);
    let link = |link, guid, tail, attribute| {
        Message::Relationship(Relationship {
            link,
            guid: Guid(guid),
            head: entity,
            tail: Guid(tail),
            attribute: Guid(attribute),
        })
    };
    let event = |guid, nanos| Message::Event {
        time: Timestamp(nanos),
        thread: 1,
        guid: Guid(guid),
    };
    messages.extend([
        Message::Entity(entity),
        link(LinkKind::Label, 101, 4, 1),
        event(102, 1000),
        link(LinkKind::Execution, 103, 102, 2),
        event(104, 1750),
        link(LinkKind::Execution, 105, 104, 3),
    ]);
    let timeline = packets::encoder()
        .timeline_messages(&messages, ThreadIdSize::Four, 4096)
        .take();

    let scratch = Scratch::new();
    let ours = report(&[scratch.write("npu", [packets::hello(), timeline].concat())]).remove(0);
    let [span] = items(&ours["spans"]) else {
        panic!("{ours}")
    };
    assert_eq!(
        json!([span["name"], span["lane"], span["total_ns"]]),
        json!(["DMA", "NPU", 750])
    );
}
