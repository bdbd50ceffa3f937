//! The Traffic screen: fields and bytes linked both ways, filters and searches.

use gatorscope::engine::{Engine, Live, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction};
use gatorscope::store::{Retention, Spill};
use gatorscope::wire::FieldTree;

use crate::support::packets::{self, capture, encoder, hello};
use crate::support::*;

fn traffic(name: &str) -> Console {
    let mut console = Console::new(&load(&dumps(name), HISTORY).into_shared(), 140, 40);
    console.press("4");
    console
}

#[test]
fn a_field_lights_its_bytes_and_a_byte_names_its_field() {
    let mut console = traffic("counters-20.08");
    let lit = console
        .press("\tjjj")
        .shows("byte 16 of 184 ─ max_data_length")
        .highlighted();
    assert!(
        lit.iter().any(|line| line.contains("00 10 00 00....")),
        "{lit:?}"
    );
    let lit = console
        .press("\tjj")
        .shows("byte 48 of 184 ─ string pool ▸ software info")
        .highlighted();
    assert!(
        lit.iter().any(|line| line.contains("72 6d 4e 4e 00")),
        "{lit:?}"
    );
    console
        .press("glll")
        .shows("header ▸ family")
        .shows("family  0  [bits 31..26]");
}

#[test]
fn every_byte_of_every_real_packet_is_in_a_field() {
    let files = captures()
        .into_iter()
        .map(|name| dumps(&name).to_vec())
        .chain([3, 4, 5].map(|n| vec![data(&format!("gator/v{n}.annotate.bin"))]));
    for files in files {
        let engine = load(&files, HISTORY);
        for (target, run) in engine
            .store
            .packets
            .chunk(gatorscope::model::PacketNo::FIRST)
            .unwrap()
            .load()
            .unwrap()
            .runs()
        {
            for (number, packet) in run.packets() {
                let (tree, mut covered) = (
                    FieldTree::of(engine.dissector(target, run.framing).as_ref(), packet),
                    vec![false; packet.bytes.len()],
                );
                for field in tree.fields.iter().filter(|field| !field.is_group) {
                    covered[field.range.clone()].fill(true);
                }
                assert_eq!(
                    (tree.error, covered.iter().position(|covered| !covered)),
                    (None, None),
                    "{files:?} #{number}"
                );
            }
        }
    }
}

#[test]
fn counter_names_and_guid_labels_are_resolved() {
    traffic("counters-20.08")
        .press(":goto 6\r")
        .shows("uid 4 (Inferences run)");
    traffic("timeline-20.08")
        .press("/conv_wide\r")
        .shows("text  \"conv_wide\"")
        .press("\tjjjj")
        .shows("(conv_wide)");
}

#[test]
fn a_malformed_packet_shows_what_did_parse_and_where_it_failed() {
    let engine = receive(
        Channel::Armnn,
        [&packets::patched(&hello(), 36, 5000)[..]],
        HISTORY,
    )
    .into_shared();
    let mut console = Console::new(&engine, 140, 40);
    console
        .press("5\t\r")
        .shows("software info  \"ArmNN\"")
        .shows("! process name offset at byte 36 is 5000");
    assert!(
        console
            .highlighted()
            .iter()
            .any(|line| line.contains("88 13 00 00"))
    );
}

#[test]
fn filters_count_the_right_packets_and_apply_to_the_echo() {
    let mut console = traffic("backend-counters-23.08");
    let cases = [
        ("dir:out", 4),
        ("kind:capture", 25),
        ("kind:0/4 dir:in", 3),
        ("counter:4 kind:capture", 10),
        ("counter:Util* !kind:selection", 15),
        ("len>=64", 12),
        ("len<9", 1),
        ("target:npu len=28", 5),
        ("target:2", 0),
    ];
    for (query, count) in cases {
        console
            .press(&format!("/{query}\r"))
            .shows(&format!("{query}: {count} match"));
    }
    console
        .shows("No packet matches")
        .press("/dir:out\r1")
        .shows("→ connection ack")
        .lacks("←")
        .press("\t\x1b")
        .shows("←");
    console
        .press("/len>many\r")
        .shows("expected a number of bytes");
}

#[test]
fn search_finds_text_and_hex_in_turn_and_a_packet_can_be_copied() {
    let mut console = traffic("counters-20.08");
    console
        .press("/INFERENCES RUN\r")
        .shows("#3 counter directory")
        .press("n")
        .lacks("#3 counter directory")
        .press("N")
        .shows("#3 counter directory");
    console
        .press("/a0 86 01 00\r")
        .shows("#4 periodic selection")
        .press("y/nonesuch\r")
        .shows("no packet has nonesuch");
    assert_eq!(
        console.copied,
        ["00 00 04 00 0e 00 00 00 a0 86 01 00 00 00 01 00 02 00 03 00 04 00"]
    );
    console.press(":9999\r").shows("there is no packet #9999");
}

#[test]
fn the_echo_follows_until_it_is_scrolled_back() {
    let mut rig = Rig::new(Live::default());
    let conn = rig.connect(&hello());
    let feed = |ticks: std::ops::Range<i64>| {
        for tick in ticks {
            rig.feed(conn, &capture(tick, &[(4, tick as u32)]));
        }
    };
    let mut console = Console::new(&rig.engine, 100, 24);
    feed(0..50);
    console
        .shows("following")
        .shows("Inferences run=49")
        .press("\tkkk")
        .shows("Inferences run=46");
    feed(50..100);
    console
        .shows("Inferences run=46")
        .lacks("Inferences run=99")
        .press("G")
        .shows("Inferences run=99")
        .press("g")
        .shows("#1 0.000 ← stream metadata");
}

#[test]
fn all_of_a_file_is_reachable_even_when_it_is_larger_than_memory() {
    let needle = encoder().periodic_selection(0xabcd_ef01, &[4]).take();
    let bytes: Vec<_> = [hello(), needle]
        .into_iter()
        .chain((0..150_000).map(|tick| capture(tick, &[(4, tick as u32)])))
        .flatten()
        .collect();
    let spill = Some(Spill::in_folder(std::env::temp_dir()));
    let engine = Engine::new(
        Retention::History {
            memory: 1 << 20,
            spill,
        },
        None,
    )
    .into_shared();
    let (conn, at, connection) = (
        ConnId(0),
        Arrival::UNKNOWN,
        &Connection::new(Channel::Armnn, "peer"),
    );
    Engine::load(
        &engine,
        &Record::Open {
            conn,
            at,
            connection,
        },
    );
    for piece in bytes.chunks(1 << 16) {
        Engine::load(&engine, &Record::data(conn, at, Direction::In, piece));
    }
    let mut console = Console::new(&engine, 140, 40);
    console
        .lacks("evicted")
        .press("4G")
        .shows("Inferences run=149999")
        .press("/01 ef cd ab\r")
        .shows("#3 periodic selection");
    console
        .press(":70004\r")
        .shows("Inferences run=70000")
        .press("/len<20\r")
        .shows("len<20: 1 match");
}
