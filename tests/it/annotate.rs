//! Packed integers, and programs that use Arm's annotate library.

use std::io::{Read, Write};

use gatorscope::engine::Live;
use gatorscope::model::{Channel, Class, Timestamp};
use gatorscope::net::AnnotateSockets;
use gatorscope::wire::annotate::{Definition, Greeting, encode};
use gatorscope::wire::{Problem, packed};
use proptest::prelude::*;
use serde_json::Value;

use crate::support::*;

fn packed(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    packed::encode(&mut bytes, value);
    bytes
}

#[test]
fn packed_integers_have_the_references_bytes() {
    let vectors = [
        (0, "00"),
        (63, "3f"),
        (64, "c000"),
        (-1, "7f"),
        (-64, "40"),
        (-65, "bf7f"),
        (100_000_000, "80c2d72f"),
        (i32::MAX.into(), "ffffffff07"),
        (i32::MIN.into(), "8080808078"),
        (i64::MAX, "ffffffffffffffffff00"),
        (i64::MIN, "8080808080808080807f"),
    ];
    for (value, bytes) in vectors {
        assert_eq!(
            (
                hex::encode(packed(value)),
                packed::decode(&hex::decode(bytes).unwrap())
            ),
            (bytes.into(), Ok((value, bytes.len() / 2)))
        );
    }
    assert!(matches!(
        packed::decode(&[[0x80; 10], [0; 10]].concat()),
        Err(Problem::Invalid(_))
    ));
    assert!(matches!(
        packed::decode(&[0x80; 9]),
        Err(Problem::Short { .. })
    ));
}

proptest! {
    #![proptest_config(seeded(4000))]

    #[test]
    fn packed_integers_agree_with_the_leb128_crate(bits: i64, shift in 0..64, after in prop::collection::vec(any::<u8>(), 0..12)) {
        let (value, mut theirs) = (bits >> shift, Vec::new());
        leb128::write::signed(&mut theirs, value).unwrap();
        prop_assert_eq!(&packed(value), &theirs);
        let followed = [&theirs[..], &after].concat();
        prop_assert_eq!(packed::decode(&followed), Ok((value, theirs.len())));
        prop_assert_eq!(packed::span(&[&theirs[..], &theirs, &followed].concat(), 3), Some(3 * theirs.len()));
    }
}

#[test]
fn real_streams_give_their_expected_values() {
    let expected = json(data("gator/expected.json"));
    for name in [3, 4, 5].map(|version| format!("v{version}.annotate.bin")) {
        let connection = report(&[data(&format!("gator/{name}"))]).remove(0);
        for series in items(&expected[&name]["series"]) {
            let ours = counter(&connection, series["name"].as_str().unwrap());
            let fields = [
                ("id", "key"),
                ("class", "class"),
                ("samples", "samples"),
                ("raw_sum", "sum"),
                ("first", "first"),
                ("last", "last"),
            ];
            for (field, theirs) in &fields {
                assert_eq!(ours[field], series[theirs], "{name} {field}");
            }
        }
        let stated: u64 = expected[&name]["messages"]
            .as_object()
            .unwrap()
            .values()
            .filter_map(Value::as_u64)
            .sum();
        assert_eq!(
            (
                connection["packets_in"].as_u64(),
                finding_kinds(&connection).len()
            ),
            (Some(stated), 0)
        );
        assert_eq!(counter(&connection, "Sensor: Offset")["multiplier"], 0.001);
    }
}

pub fn greeting(pid: u32, tid: u32) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode::greeting(
        &mut bytes,
        Greeting {
            version: 5,
            tid,
            pid,
            global_keys: false,
        },
    );
    bytes
}

pub fn value(millis: i64, core: i64, value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode::value(&mut bytes, Timestamp(millis * 1_000_000), core, 160, value);
    bytes
}

pub fn definition(name: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    let (title, name) = (b"Test", name.as_bytes());
    encode::definition(
        &mut bytes,
        &Definition {
            key: 160,
            per_cpu: true,
            class: Class::Delta,
            modifier: 1,
            title,
            name,
            units: b"",
            description: b"",
        },
    );
    bytes
}

#[test]
fn threads_share_their_processs_counters_even_if_a_value_overtakes_its_definition() {
    let mut rig = Rig::new(Live::default());
    let [worker, main, other] = [(); 3].map(|()| rig.open(Channel::Annotate));
    rig.feed(
        worker,
        &[
            greeting(1, 2),
            value(1, 0, 5),
            vec![0x7e, 2, 0, 0, 0, 9, 9],
            value(2, 1, 7),
        ]
        .concat(),
    );
    rig.feed(
        other,
        &[greeting(9, 9), definition("other"), value(1, 0, 100)].concat(),
    );
    rig.feed(
        main,
        &[greeting(1, 1), definition("shared"), value(3, 0, 1)].concat(),
    );
    let engine = rig.engine.lock();
    let totals = engine.each_target().map(|target| {
        target
            .series()
            .map(|(_, counter, stats)| (counter.label(), stats.sum))
            .collect::<Vec<_>>()
    });
    let expected = [
        vec![
            ("Test: shared [0]".into(), 6),
            ("Test: shared [1]".into(), 7),
        ],
        vec![("Test: other [0]".into(), 100)],
    ];
    assert_eq!(totals.collect::<Vec<_>>(), expected);
    assert!(
        engine
            .each_target()
            .all(|target| target.findings.is_empty())
    );
}

#[test]
fn what_is_wrong_with_a_stream_is_a_finding_and_loses_no_value() {
    let undefined = receive(
        Channel::Annotate,
        [&[
            greeting(1, 1),
            value(1, 0, 5),
            vec![9, 1, 0, 0, 0, 0x80],
            value(2, 0, 6),
        ]
        .concat()[..]],
        HISTORY,
    );
    assert_eq!(
        (
            findings(only(&undefined)),
            only(&undefined).target.stats[0].sum
        ),
        (vec!["malformed", "unknown-counter"], 11)
    );
    let old = receive(
        Channel::Annotate,
        [&b"ANNOTATE 2\nwhatever follows"[..]],
        HISTORY,
    );
    assert!(
        only(&old).target.findings[0]
            .message
            .contains("ANNOTATE 3, 4 or 5")
    );
}

#[test]
fn picking_chooses_what_is_charted_and_marks_show_on_the_charts_and_in_the_log() {
    let mut console = Console::new(
        &load(&[data("gator/v5.annotate.bin")], HISTORY).into_shared(),
        100,
        30,
    );
    console
        .press("2")
        .shows("Queue: Depth")
        .shows("Frames: Drawn")
        .shows("▲");
    insta::assert_snapshot!(
        console.press("1j 2").lacks("Queue: Depth").text() + &console.press("5").text()
    );
}

#[test]
fn the_real_binary_wakes_the_parent_socket_and_takes_a_real_stream() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let host = Piped::start(&[
        "annotate",
        "-n",
        &name,
        "--json",
        "-w",
        &scratch.path("run.pcapng"),
    ]);
    host.prints("Listening");
    let (sockets, mut wake) = (AnnotateSockets::named(&name), [1]);
    sockets
        .parent
        .connect()
        .unwrap()
        .read_exact(&mut wake)
        .unwrap();
    sockets
        .data
        .connect()
        .unwrap()
        .write_all(&read(data("gator/v4.annotate.bin")))
        .unwrap();
    let sent: Value = serde_json::from_str(&succeed(&[
        "target",
        "--annotate",
        "-n",
        &name,
        "--flood",
        "300000",
    ]))
    .unwrap();
    host.until(|out| out.matches(r#""event":"closed""#).count() == 2);
    let live = summaries(&host.interrupt().out);
    assert_eq!(
        (wake, &counter(&live[0], "Frames: Drawn")["raw_sum"]),
        ([0], &136.into())
    );
    assert_eq!(
        counter(&live[1], "Flood: Counter 3")["raw_sum"],
        sent["sums"][3]
    );
    assert_eq!(report(&[scratch.path("run.pcapng")]), live);
}

#[test]
fn the_demo_has_counters_and_marks() {
    Terminal::start(&["annotate", "--demo"])
        .shows("Toy: Inferences")
        .press("5")
        .shows("markers: batch 1");
}

#[test]
fn a_job_that_never_stops_is_still_shown() {
    let (mut rig, mut job) = (Rig::new(Live::default()), Vec::new());
    packed::envelope(&mut job, 0x0e, |body| {
        // View, job, track, start and colour.
        packed::encode_all(body, [1, 7, 2, 1000]);
        body.extend(b"\x1b\0\0\0upload");
    });
    let conn = rig.open(Channel::Annotate);
    rig.feed(conn, &[greeting(1, 1), job].concat());
    rig.hang_up(conn);
    Console::new(&rig.engine, 120, 24)
        .press("5")
        .shows("upload (never finished)");
}

#[test]
fn long_names_give_way_to_whole_values_at_80_columns() {
    let long = definition("a name that is far too long for the pane");
    let engine = receive(
        Channel::Annotate,
        [
            &greeting(1, 1)[..],
            &long,
            &value(0, 0, 1),
            &value(1000, 0, 283),
        ],
        HISTORY,
    );
    Console::new(&engine.into_shared(), 80, 24).shows("284    283/s");
}

#[test]
fn each_undefined_key_and_each_limit_is_named() {
    let mut stream = greeting(1, 1);
    for key in [99, 77] {
        encode::value(&mut stream, Timestamp(0), 0, key, 1);
    }
    for number in 0..4097 {
        // A view's name, and then the start of a job in it.
        packed::envelope(&mut stream, 0x0d, |body| packed::encode(body, number));
        packed::envelope(&mut stream, 0x0e, |body| {
            packed::encode_all(body, [number, 0, 0, 0, 0, 0, 0, 0])
        });
    }
    let engine = receive(Channel::Annotate, [&stream[..]], HISTORY);
    let found = &only(&engine).target.findings;
    assert_eq!(found.len(), 4, "{found:?}");
    for (finding, words) in found
        .iter()
        .zip(["track names", "unfinished jobs", "key 99", "key 77"])
    {
        assert!(finding.message.contains(words), "{finding:?}");
    }
}
