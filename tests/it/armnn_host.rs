//! What we send to an Arm NN target, what we refuse to, and what we make of its answers.

use std::path::Path;
use std::time::Duration;

use gatorscope::emulator::armnn::{Options, Reporter};
use gatorscope::engine::Live;
use gatorscope::host::Handshake;
use gatorscope::model::{
    Channel, Command, CounterId, Listing, Phase, Refusal, Selection, Timestamp,
};
use gatorscope::script::Script;
use gatorscope::wire::armnn::timeline::{Guid, LinkKind, Message, Relationship, ThreadIdSize};
use gatorscope::wire::armnn::{Header, Layout, Version, directory};
use gatorscope::wire::{ByteOrder, Reader};

use crate::support::packets::{self, capture, encoder, hello};
use crate::support::{Console, Rig, dumps, read};

fn select(millis: u64, ids: impl IntoIterator<Item = i64>) -> Command {
    Command::Select(Selection::new(
        Duration::from_millis(millis),
        ids.into_iter().map(|id| CounterId(id).into()),
    ))
}

fn bare(layout: Layout) -> Vec<u8> {
    encoder().bare(layout).take()
}

fn selection(micros: u32, uids: &[u16]) -> Vec<u8> {
    encoder().periodic_selection(micros, uids).take()
}

/// A target has sent `bytes`, and what we answered is taken away.
fn connected(bytes: &[u8]) -> Rig {
    let mut rig = Rig::new(Live::default());
    rig.connect(bytes);
    rig.writes();
    rig
}

fn scripted(text: &str, handshake: Handshake) -> Rig {
    Rig::new(Live {
        handshake,
        script: Some(Script::parse(Path::new("test"), text).unwrap().steps.into()),
        ..Live::default()
    })
}

const CONN: gatorscope::model::ConnId = gatorscope::model::ConnId(0);

#[test]
fn the_ack_waits_for_the_metadata_and_goes_once() {
    let (mut rig, metadata) = (Rig::new(Live::default()), &packets::of("counters-20.08")[0]);
    let conn = rig.connect(&metadata[..100]);
    assert_eq!(
        (rig.writes().len(), rig.command(&Command::List)),
        (0, Err(Refusal::NotReady))
    );
    rig.feed(conn, &[&metadata[100..], metadata].concat());
    rig.feed(conn, metadata);
    assert_eq!(
        (rig.writes(), rig.target().phase),
        (vec![bare(Layout::Ack)], Phase::Active)
    );
}

#[test]
fn a_big_endian_target_is_answered_in_its_own_order() {
    let mut rig = Rig::new(Live::default());
    rig.connect(&read(&dumps("synthetic-big-endian-timeline")[0])[..184]);
    rig.command(&select(100, [4])).unwrap();
    assert_eq!(
        rig.writes().concat(),
        read(&dumps("synthetic-big-endian-timeline")[1])
    );
}

#[test]
fn the_timeline_goes_on_with_the_ack_in_one_write_and_off_when_we_leave() {
    let mut rig = Rig::new(Live {
        handshake: Handshake {
            timeline: true,
            hold_ack: false,
        },
        ..Live::default()
    });
    rig.connect(&hello());
    assert_eq!(
        rig.writes(),
        [[bare(Layout::Ack), bare(Layout::ActivateTimeline)].concat()]
    );
    rig.command(&select(10, [4])).unwrap();
    rig.engine.lock().leave(Rig::now());
    assert_eq!(
        rig.writes(),
        [
            selection(10_000, &[4]),
            bare(Layout::DeactivateTimeline),
            bare(Layout::PeriodicSelection)
        ]
    );
}

#[test]
fn leaving_does_not_undo_what_the_application_switched_on() {
    let rig = connected(&packets::of("timeline-20.08")[..8].concat());
    rig.engine.lock().leave(Rig::now());
    assert_eq!((rig.target().timeline, rig.writes().len()), (true, 0));
}

#[test]
fn a_selection_that_would_abort_the_application_is_refused() {
    let rig = connected(&hello());
    assert_eq!(
        rig.command(&select(10, 0..681)),
        Err(Refusal::TooMany {
            picked: 681,
            bytes: 4102,
            limit: 4096
        })
    );
    rig.command(&select(10, 0..680)).unwrap();
    rig.feed(CONN, &selection(10_000, &Vec::from_iter(0..680)));
    rig.command(&select(10, [4, 0, 4, 0])).unwrap();
    assert_eq!(rig.writes()[1..], [selection(10_000, &[4, 0])]);
}

#[test]
fn a_full_set_is_refused_and_a_counters_cores_take_one_place() {
    let real = packets::of("backend-counters-23.08");
    connected(&real[..2].concat())
        .command(&select(50, 4..=12))
        .unwrap();

    let mut reader = Reader::quiet(&real[1][8..], ByteOrder::Little);
    let mut tight = directory::read(&mut reader).unwrap();
    for set in &mut tight.sets {
        set.size = 1;
    }
    let rig = connected(&[real[0].clone(), encoder().directory(&tight).take()].concat());
    assert_eq!(
        rig.command(&select(50, [5, 6, 10])),
        Err(Refusal::SetFull {
            name: "npu_pmu".into(),
            slots: 1,
            picked: 2
        })
    );
    rig.command(&select(50, 5..=9)).unwrap();
}

#[test]
fn a_restarted_application_gets_its_counters_back_by_name() {
    let (mut rig, real) = (connected(&hello()), packets::of("counters-20.08"));
    rig.command(&select(20, [1, 4])).unwrap();
    rig.hang_up(CONN);
    let mut reader = Reader::quiet(&real[1][8..], ByteOrder::Little);
    let mut renumbered = directory::read(&mut reader).unwrap();
    for record in &mut renumbered.categories[0].counters {
        record.uid += 10;
        record.max_uid = record.uid;
    }
    rig.writes();
    rig.connect(&[real[0].clone(), encoder().directory(&renumbered).take()].concat());
    assert_eq!(
        rig.writes(),
        [bare(Layout::Ack), selection(20_000, &[11, 14])]
    );

    rig.connect(
        &[
            encoder().metadata(&packets::metadata(b"another")).take(),
            real[1].clone(),
        ]
        .concat(),
    );
    assert_eq!(rig.writes(), [bare(Layout::Ack)]);
}

#[test]
fn missing_answers_become_findings_once_they_are_overdue() {
    let rig = connected(&packets::of("counters-20.08")[0]);
    rig.command(&select(10, [4])).unwrap();
    rig.pass(1900);
    assert_eq!(rig.findings(), [""; 0]);
    rig.pass(200);
    assert_eq!(
        (rig.findings(), rig.target().listing),
        (vec!["no-directory", "no-echo"], Listing::Overdue)
    );
    assert_eq!(rig.engine.lock().next_wake(), None, "idle from here on");
}

#[test]
fn a_target_that_sleeps_out_its_old_period_is_not_overdue() {
    let rig = connected(&hello());
    rig.command(&select(10_000, [4])).unwrap();
    rig.command(&Command::stop()).unwrap();
    rig.feed(CONN, &selection(10_000_000, &[4]));
    rig.feed(CONN, &selection(0, &[]));
    rig.command(&select(10, [4])).unwrap();
    rig.pass(9000);
    assert_eq!(rig.findings(), [""; 0]);
}

#[test]
fn odd_captures_become_findings_and_repeats_are_counted() {
    let rig = connected(&[hello(), selection(10_000, &[4])].concat());
    let many: Vec<_> = std::iter::repeat_n((4, 0), 700).collect();
    let captures = [
        capture(0, &[(4, 1)]),
        capture(10, &[(4, 1)]),
        capture(900, &[(4, 1)]),
        capture(1900, &[(4, 1)]),
        capture(5, &[(4, 1), (77, 1)]),
        capture(15, &many),
    ];
    rig.feed(CONN, &captures.concat());
    let findings = rig
        .target()
        .findings
        .iter()
        .map(|f| (f.kind.name(), f.packet.unwrap().0, f.count))
        .collect::<Vec<_>>();
    assert_eq!(
        findings,
        [
            ("gap", 7, 2),
            ("time-backwards", 9, 1),
            ("unknown-counter", 9, 1),
            ("oversized", 10, 1)
        ]
    );
}

#[test]
fn decoders_follow_the_targets_version_table() {
    let mut metadata = packets::metadata(b"future");
    metadata
        .packet_versions
        .retain(|(header, _)| *header != Layout::Directory.header());
    let mut declare = |layout: Layout, version| {
        metadata
            .packet_versions
            .iter_mut()
            .find(|(header, _)| *header == layout.header())
            .unwrap()
            .1 = version
    };
    declare(Layout::PeriodicCapture, Version::new(2, 0, 0));
    declare(Layout::PeriodicSelection, Version::new(1, 7, 0));
    declare(Layout::ActivateTimeline, Version::new(3, 0, 0));
    let start = encoder()
        .metadata(&metadata)
        .raw(Header { family: 9, id: 9 }, b"what")
        .take();
    let rig = connected(
        &[
            start,
            packets::of("counters-20.08")[1].clone(),
            capture(1, &[(4, 1)]),
            selection(10_000, &[4]),
        ]
        .concat(),
    );
    let target = rig.target();
    assert_eq!(
        rig.findings(),
        ["unlisted-packet", "unlisted-packet", "unknown-version"]
    );
    assert_eq!(
        (
            target.packets_in,
            target.counters.len(),
            target.stats[4].count,
            target.granted.is_some()
        ),
        (5, 5, 0, true)
    );
    assert!(matches!(
        rig.command(&Command::Timeline(true)),
        Err(Refusal::Version { .. })
    ));
}

#[test]
fn a_script_runs_on_time_and_stops_sampling_at_its_end() {
    let mut rig = scripted(
        "SET 1ms \"inferences *\" 0\nWAIT 95000\nLIST",
        Handshake::default(),
    );
    let (conn, mut emulator) = (
        rig.open(Channel::Armnn),
        Options::default().emulator(Vec::new()),
    );
    emulator.connected().unwrap();
    rig.converse(conn, &mut emulator, 300, |_, _| 3);
    let target = rig.target();
    assert_eq!(
        (
            target.stats[4].count,
            target.stats[0].sum,
            target.stats[1].count
        ),
        (10, 30, 0)
    );
    assert_eq!(
        (target.granted, target.phase, rig.findings()),
        (
            Some(Selection::default()),
            Phase::Active,
            vec!["period-raised"]
        )
    );
}

#[test]
fn without_the_ack_a_script_decides_when_to_send_it() {
    let mut rig = scripted(
        "SET 10ms 4\nWAIT 1s\nACK\nSEND 5/17 de ad\nJOB 0x10 4\nSET 0 0",
        Handshake {
            hold_ack: true,
            timeline: false,
        },
    );
    let conn = rig.connect(&packets::of("counters-20.08")[0]);
    assert_eq!(
        (rig.writes(), rig.target().phase),
        (vec![selection(10_000, &[4])], Phase::WaitingForAck)
    );
    rig.pass(1000);
    rig.feed(conn, &packets::of("counters-20.08")[1]);
    let raw = hex::decode("0000111402000000dead").unwrap();
    assert_eq!(
        rig.writes(),
        [
            bare(Layout::Ack),
            raw,
            encoder().job_selection(16, &[4]).take(),
            selection(0, &[0])
        ]
    );
    assert_eq!(rig.findings(), ["no-echo", "unlisted-packet"]);
}

#[test]
fn a_target_is_acknowledged_once_whatever_versions_it_declares() {
    for major in [0, 1, 2] {
        let mut metadata = packets::metadata(b"odd");
        for (_, version) in &mut metadata.packet_versions {
            *version = Version::new(major, 0, 1);
        }
        let mut rig = Rig::new(Live::default());
        rig.connect(&encoder().metadata(&metadata).take());
        assert_eq!(
            (rig.writes(), rig.target().phase),
            (vec![encoder().bare(Layout::Ack).take()], Phase::Active)
        );
    }
}

fn messages(rig: &Rig) -> Vec<String> {
    rig.target()
        .findings
        .into_iter()
        .map(|finding| finding.message)
        .collect()
}

#[test]
fn each_request_waits_for_the_answer_to_the_last() {
    let mut rig = scripted(
        &"SET 10ms 4\nLIST\nDISABLE\nENABLE\n".repeat(100),
        Handshake::default(),
    );
    rig.connect(&hello());
    assert_eq!(rig.writes(), [bare(Layout::Ack), selection(10_000, &[4])]);
    rig.feed(CONN, &selection(10_000, &[4]));
    assert_eq!(rig.writes(), [bare(Layout::RequestDirectory)]);
    rig.feed(CONN, &packets::of("counters-20.08")[1]);
    assert_eq!(
        rig.writes(),
        [
            bare(Layout::DeactivateTimeline),
            bare(Layout::ActivateTimeline)
        ]
    );
    rig.feed(CONN, &packets::of("timeline-20.08")[2]);
    assert_eq!(rig.writes(), [selection(10_000, &[4])]);
    rig.pass(2001);
    assert_eq!(
        rig.writes(),
        [bare(Layout::RequestDirectory)],
        "an answer that never comes is not waited for"
    );
}

#[test]
fn an_echo_after_the_time_out_still_answers_its_own_request() {
    let rig = connected(&hello());
    rig.command(&select(50, [0])).unwrap();
    rig.pass(2500);
    rig.command(&select(10, [4])).unwrap();
    rig.feed(CONN, &selection(50_000, &[0]));
    assert!(!rig.target().answered);
    rig.feed(CONN, &selection(10_000, &[4]));
    rig.pass(2500);
    assert_eq!(
        (rig.findings(), rig.target().answered),
        (vec!["no-echo"], true)
    );
}

#[test]
fn a_request_that_was_never_answered_does_not_take_the_next_ones_echo() {
    let rig = connected(&hello());
    rig.command(&select(10, [0, 4])).unwrap();
    rig.pass(2500);
    rig.command(&select(10, [4])).unwrap();
    rig.feed(CONN, &selection(10_000, &[4]));
    rig.pass(2500);
    assert_eq!(rig.findings(), ["no-echo"]);
}

#[test]
fn each_dropped_counter_is_named() {
    let rig = connected(&hello());
    for uid in [99, 77, 99] {
        rig.command(&select(10, [4, uid])).unwrap();
        rig.feed(CONN, &selection(10_000, &[4]));
    }
    assert!(
        matches!(&messages(&rig)[..], [a, b] if a.contains("counter 99") && b.contains("counter 77"))
    );
}

#[test]
fn each_limit_of_the_timeline_says_what_it_drops() {
    let well_known = Reporter::well_known();
    let guid_of = |word: &str| {
        let is_it = |message: &Message<'_>| match *message {
            Message::Label { guid, text } if text == word.as_bytes() => Some(guid),
            _ => None,
        };
        well_known.iter().find_map(is_it).unwrap()
    };
    let typed = |word| {
        let (tail, attribute) = (guid_of(word), guid_of("type"));
        move |head| {
            Message::Relationship(Relationship {
                link: LinkKind::Label,
                guid: head,
                head,
                tail,
                attribute,
            })
        }
    };
    let event = |guid| Message::Event {
        time: Timestamp(1),
        thread: 1,
        guid,
    };
    let label = |guid| Message::Label {
        guid,
        text: b"child",
    };
    let floods: [(&dyn Fn(Guid) -> Message<'static>, &str); 4] = [
        (
            &typed("workload_execution"),
            "workloads were running at once",
        ),
        (&typed("inference"), "the oldest counts as incomplete"),
        (&event, "events were waiting for their links"),
        (&label, "labels have a meaning"),
    ];
    for (message, words) in floods {
        let all: Vec<_> = well_known
            .iter()
            .copied()
            .chain((0..17_000).map(Guid).map(message))
            .collect();
        let rig = connected(
            &[
                hello(),
                encoder()
                    .timeline_messages(&all, ThreadIdSize::Four, 4096)
                    .take(),
            ]
            .concat(),
        );
        assert!(
            messages(&rig).iter().any(|message| message.contains(words)),
            "{words}"
        );
    }
}

#[test]
fn a_long_period_is_priced_while_it_is_typed_and_before_enter_sends_it() {
    let rig = connected(&hello());
    let mut console = Console::new(&rig.engine, 80, 24);
    console
        .press("p1s")
        .lacks("sleeps between samples")
        .press("\x1bp60s")
        .shows("exiting or a new period may take 60s");
    console
        .press("\r")
        .lacks("sleeps between samples")
        .press(" ")
        .shows("Arm NN sleeps between samples");
    assert_eq!(rig.writes().len(), 0);
}
