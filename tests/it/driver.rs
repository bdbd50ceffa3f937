//! External counter drivers: gatord's own bytes, and every way in which a driver can fail.

use std::time::Duration;

use gatorscope::engine::Live;
use gatorscope::host::Action;
use gatorscope::model::{Channel, Command, ConnId, Connection, Phase, Refusal, Timestamp};
use gatorscope::script::{Step, parse_patterns};
use gatorscope::wire::annotate::{Greeting, encode};
use gatorscope::wire::setup::{self, Enabled, Message, Offer};
use gatorscope::wire::{ByteOrder, Reader};
use serde_json::Value;

use crate::support::*;

const DIAL: Action = Action::Dial(Channel::DriverSetup);

/// The messages of a recorded setup socket that one side sent.
fn recorded(name: &str, from: &str) -> Vec<Vec<u8>> {
    let lines =
        json_lines(&String::from_utf8(read(data(&format!("gator/{name}.setup.jsonl")))).unwrap());
    lines
        .iter()
        .filter(|line| line["from"] == from)
        .filter_map(|line| hex::decode(line["hex"].as_str()?).ok())
        .collect()
}

fn decode(bytes: &[u8]) -> Message<'_> {
    setup::read(&mut Reader::quiet(bytes, ByteOrder::Little)).unwrap()
}

#[test]
fn our_messages_are_gatords_for_the_same_choices_and_keys() {
    let expected = json(data("gator/expected.json"));
    for name in ["utgard-5.23", "utgard-5.23-late", "utgard-7.8.0-late"] {
        let number = |value: &Value| value.as_i64().unwrap() as i32;
        let ours = items(&expected[format!("{name}.setup.jsonl")]["setup"])
            .iter()
            .filter(|message| message["from"] == "gatord")
            .map(|message| {
                let counters = items(&message["counters"]).iter().map(|c| Enabled {
                    name: c["name"].as_str().unwrap().as_bytes(),
                    event: number(&c["event"]),
                    key: number(&c["key"]),
                });
                match message["msg"] == "start" {
                    true => Message::Start {
                        period_ns: number(&message["period_ns"]),
                        flush_ns: number(&message["live_rate_ns"]),
                    }
                    .encode(),
                    false => Message::Enable(counters.collect()).encode(),
                }
            });
        let real = recorded(name, "gatord");
        assert_eq!(
            real[..2],
            [setup::GREETING.to_vec(), Message::RequestCounters.encode()]
        );
        assert_eq!(
            ours.collect::<Vec<_>>(),
            real.iter()
                .filter(|bytes| bytes[0] >= 0x84)
                .cloned()
                .collect::<Vec<_>>()
        );
        for bytes in &recorded(name, "driver") {
            assert_eq!(decode(bytes).encode(), *bytes);
        }
    }
}

/// A host that has dialled a driver and asked for its list.
fn asking(select: &str) -> (Rig, ConnId) {
    let opening = (!select.is_empty()).then(|| Step::Set {
        period: Duration::from_nanos(9_900_990),
        counters: parse_patterns(&[select]).unwrap(),
    });
    let mut rig = Rig::new(Live {
        opening,
        ..Live::default()
    });
    rig.engine
        .lock()
        .add_dialled_target(Connection::new(Channel::DriverSetup, "@driver"), Rig::now());
    assert_eq!(rig.actions(), [DIAL]);
    let conn = rig.open(Channel::DriverSetup);
    assert_eq!(rig.writes(), recorded("utgard-5.23", "gatord")[..2]);
    (rig, conn)
}

/// Answers as a driver with the real list of 77, and returns the enable and the start that came.
fn start(rig: &Rig, conn: ConnId) -> [Vec<u8>; 2] {
    let list = recorded("utgard-5.23", "driver").remove(0);
    let requests = [list, Message::Ack.encode()].map(|reply| {
        rig.feed(conn, &reply);
        rig.writes().concat()
    });
    rig.feed(conn, &Message::Ack.encode());
    requests
}

const CHOICES: &str = "*VP_0_cnt0=1,*FP_0_cnt0=0x41,*_fragment,*Total_alloc_pages";

#[test]
fn the_dialogue_is_gatords_and_values_come_under_their_names() {
    let (mut rig, conn) = asking(CHOICES);
    let ([enable, started], real) = (start(&rig, conn), recorded("utgard-5.23", "gatord"));
    let (Message::Enable(ours), Message::Enable(theirs)) = (decode(&enable), decode(&real[4]))
    else {
        panic!()
    };
    // gatord numbers a driver's counters after its own, so its keys differ from ours.
    assert_eq!(
        ours.iter()
            .map(|ours| Enabled {
                key: ours.key + 110,
                ..*ours
            })
            .collect::<Vec<_>>(),
        theirs
    );
    assert_eq!(started, real[5]);

    let (data, mut bytes) = (rig.open(Channel::Annotate), Vec::new());
    encode::greeting(
        &mut bytes,
        Greeting {
            version: 3,
            tid: 1,
            pid: 1,
            global_keys: true,
        },
    );
    for tick in 0..3 {
        encode::value(&mut bytes, Timestamp(tick), 0, ours[3].key.into(), 1000);
    }
    rig.feed(data, &bytes);
    Console::new(&rig.engine, 120, 30)
        .press("/VP_0_cnt0\r")
        .shows("[x]  6 ARM_Mali-4xx_VP_0_cnt0=0x1")
        .shows("total 3000")
        .shows("period 9.9ms")
        .press("e64\r\r");
    assert!(
        matches!(&decode(&rig.writes()[0]), Message::Enable(counters) if counters[3].event == 64)
    );
}

#[test]
fn a_period_that_the_field_cannot_hold_is_refused() {
    let (rig, conn) = asking(CHOICES);
    start(&rig, conn);
    let with = |nanos| {
        Command::Select(gatorscope::model::Selection {
            period: Duration::from_nanos(nanos),
            ..rig.target().granted.unwrap()
        })
    };
    assert!(matches!(
        rig.command(&with(1 << 31)),
        Err(Refusal::Period { .. })
    ));
    rig.command(&with((1 << 31) - 1)).unwrap();
}

#[test]
fn a_driver_that_knocks_is_listed_and_enabled_again() {
    let (mut rig, conn) = asking(CHOICES);
    let first = start(&rig, conn);
    let knock = rig.open(Channel::DriverKnock);
    assert_eq!(
        rig.actions(),
        [Action::Close(knock), Action::Close(conn), DIAL]
    );
    let again = rig.open(Channel::DriverSetup);
    rig.writes();
    assert_eq!(
        (
            start(&rig, again),
            rig.findings().len(),
            rig.target().counters.len()
        ),
        (first, 0, 77)
    );
    rig.command(&Command::stop()).unwrap();
    assert_eq!(
        (rig.actions(), rig.target().granted.unwrap().is_sampling()),
        (vec![Action::Close(again), DIAL], false)
    );
}

#[test]
fn without_a_driver_it_says_so_and_keeps_trying() {
    let rig = Rig::new(Live::default());
    rig.engine
        .lock()
        .add_dialled_target(Connection::new(Channel::DriverSetup, "@driver"), Rig::now());
    rig.engine.lock().dial_failed("refused", Rig::now());
    Console::new(&rig.engine, 120, 24).shows("No driver is listening yet");
    rig.pass(1000);
    assert_eq!(rig.actions(), [DIAL, DIAL]);
}

#[test]
fn a_silent_driver_times_out_and_is_dialled_again() {
    let (rig, conn) = asking("");
    rig.pass(2000);
    assert_eq!(
        (rig.actions(), rig.findings(), rig.target().phase),
        (vec![Action::Close(conn)], vec!["timeout"], Phase::Away)
    );
    rig.pass(1000);
    assert_eq!(rig.actions(), [DIAL]);
}

#[test]
fn each_bad_reply_is_a_finding_at_its_packet_and_the_console_carries_on() {
    let list = |body: &[u8]| Message::Unknown(0x83, body).encode();
    let cases = [
        (Message::Error(b"no GPU").encode(), "peer-error", "no GPU"),
        (vec![0x83, 4, 0, 0, 0], "malformed", "claims 4 bytes"),
        (
            list(b"a\0\x7f\0\x7f"),
            "malformed",
            "name at byte 8 is empty",
        ),
        (list(b"a\0\x7fb\0"), "malformed", "cores at byte 10"),
        (
            list(b"a\0\xff\xff\xff\xff\x3f"),
            "malformed",
            "out of range",
        ),
        (list(b"a\0\x7fa\0\x7f"), "malformed", "listed twice"),
        (
            Message::Unknown(0x81, b"x").encode(),
            "malformed",
            "follows the last field",
        ),
        (
            Message::Ack.encode(),
            "malformed",
            "not the reply that was due",
        ),
    ];
    for (reply, kind, words) in cases {
        let (mut rig, conn) = asking("");
        rig.feed(conn, &reply);
        let finding = rig.target().findings.remove(0);
        assert!(
            finding.kind.name() == kind
                && finding.message.contains(words)
                && finding.packet.unwrap().0 == 3,
            "{finding:?}"
        );
        rig.open(Channel::DriverKnock);
        let again = rig.open(Channel::DriverSetup);
        rig.feed(again, &recorded("utgard-5.23", "driver")[0]);
        assert!(rig.target().counters.len() >= 77);
    }
}

#[test]
fn lists_whose_size_has_its_top_bit_set_work() {
    for size in [127, 128, 137, 255, 256, 5000] {
        let (rig, conn) = asking("");
        let names: Vec<_> = (0..5)
            .map(|nth| {
                vec![
                    b'a' + nth;
                    if nth == 0 {
                        (size - 15) - 4 * ((size - 15) / 5)
                    } else {
                        (size - 15) / 5
                    }
                ]
            })
            .collect();
        let list = Message::Counters(names.iter().map(|name| Offer { name, cores: -1 }).collect())
            .encode();
        for piece in list.chunks(3) {
            rig.feed(conn, piece);
        }
        assert_eq!(
            (
                list.len(),
                rig.target().counters.len(),
                rig.findings().len()
            ),
            (size, 5, 0)
        );
    }
}

#[test]
fn the_real_binary_finds_a_late_driver_and_its_restart_and_records_both() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let host = Piped::start(&[
        "driver",
        "-n",
        &name,
        "-e",
        "--json",
        "--select",
        "*pages",
        "--period",
        "5ms",
        "-w",
        &scratch.path("run.pcapng"),
    ]);
    host.prints("No driver is listening yet");
    for round in 1..=2 {
        let _driver = Piped::start(&["target", "--driver", "-n", &name]);
        host.until(|out| {
            out.split("granted 5ms")
                .nth(round)
                .is_some_and(|since| since.contains("ARM_Mali-4xx_Total_alloc_pages="))
        });
    }
    let (live, recorded) = (
        summaries(&host.interrupt().out),
        report(&[scratch.path("run.pcapng")]),
    );
    assert_eq!(
        (live.len(), &recorded[0]["counters"]),
        (1, &live[0]["counters"])
    );
    succeed(&[
        "export",
        &scratch.path("run.pcapng"),
        "-o",
        &scratch.path("out.apc"),
    ]);
    assert_eq!(
        crate::exports::values(&report(&[scratch.path("out.apc")])),
        crate::exports::values(&live)
    );
}

#[test]
fn the_demo_is_sampled_from_the_start() {
    Terminal::start(&["driver", "--demo"])
        .shows("receiving")
        .press("2")
        .shows(" · mean ");
}

#[test]
fn values_from_before_we_enabled_anything_do_not_capture_the_key() {
    let (mut rig, conn) = asking("*Total_alloc_pages");
    let (data, mut stale, mut fresh) = (rig.open(Channel::Annotate), Vec::new(), Vec::new());
    encode::greeting(
        &mut stale,
        Greeting {
            version: 3,
            tid: 1,
            pid: 1,
            global_keys: true,
        },
    );
    for key in 0..200 {
        encode::value(&mut stale, Timestamp(1), 0, key, 5);
    }
    rig.feed(data, &stale);
    let [enable, _] = start(&rig, conn);
    let Message::Enable(counters) = decode(&enable) else {
        panic!()
    };
    encode::value(&mut fresh, Timestamp(2), 0, counters[0].key.into(), 77);
    rig.feed(data, &fresh);
    let target = rig.target();
    let (.., stats) = target
        .series()
        .find(|(_, counter, _)| counter.label().ends_with("alloc_pages"))
        .unwrap();
    assert_eq!((stats.count, stats.sum), (1, 77));
}

#[test]
fn unpicking_everything_stops_and_leaves_nothing_picked() {
    let (rig, conn) = asking("*VP_0_cnt0");
    start(&rig, conn);
    let mut console = Console::new(&rig.engine, 120, 30);
    console
        .press("/VP_0_cnt0\r")
        .shows("[=]")
        .press(" ")
        .shows("[-]")
        .press("\r")
        .shows("[ ]")
        .lacks("[+]");
    assert_eq!(rig.actions(), [Action::Close(conn), DIAL]);
}

#[test]
fn different_faults_of_one_kind_are_all_told() {
    let (rig, conn) = asking("");
    rig.feed(
        conn,
        &Message::Counters(
            [b"a", b"a", b"b", b"b"]
                .map(|name| Offer { name, cores: -1 })
                .into(),
        )
        .encode(),
    );
    for reply in [
        Message::Ack,
        Message::Error(b"one"),
        Message::Error(b"two"),
        Message::Error(b"two"),
    ] {
        rig.feed(conn, &reply.encode());
    }
    assert_eq!(
        rig.findings(),
        [
            "malformed",
            "malformed",
            "malformed",
            "peer-error",
            "peer-error"
        ]
    );
}

#[test]
fn plain_mode_ends_if_its_selection_matches_nothing() {
    let name = unique_name();
    let _driver = Piped::start(&["target", "--driver", "-n", &name]);
    assert!(
        fail(&["driver", "-n", &name, "--select", "nonesuch"], 1)
            .contains("no counter matches \"nonesuch\"")
    );
}
