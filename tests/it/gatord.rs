//! Driving a gatord: the emulated one over TCP, and recorded conversations of real ones.

mod exporting;
mod starting;

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use gatorscope::emulator::gatord::{self, Configuration};
use gatorscope::engine::Live;
use gatorscope::host::{Action, Progress};
use gatorscope::model::{Channel, Command, ConnId, Connection, RawPacket, Refusal};
use gatorscope::net::Address;
use gatorscope::script::{Step, parse_patterns};
use gatorscope::wire::apc::live;
use gatorscope::wire::apc::xml::{Document, Rate, write};
use gatorscope::wire::{Framing, Piece, Splitter};

use crate::support::*;

fn emulated() -> (String, Configuration) {
    let (listener, configuration) = (
        Address::loopback(0).listen().unwrap(),
        gatord::default_configuration(),
    );
    let (address, shared) = (
        listener
            .local_addr()
            .unwrap()
            .as_socket()
            .unwrap()
            .to_string(),
        Arc::clone(&configuration),
    );
    std::thread::spawn(move || gatord::serve(&listener, &shared));
    (address, configuration)
}

#[test]
fn periods_snap_to_the_nearest_rate() {
    let rates = [1_000_000, 4000, 3000, 400, 300, 1]
        .map(|micros| Rate::nearest(Duration::from_micros(micros)).hertz());
    assert_eq!(rates, [101, 101, 1009, 1009, 10007, 10007]);
}

#[test]
fn a_choice_is_applied_charted_changed_and_put_back() {
    let ((address, configuration), scratch) = (emulated(), Scratch::new());
    let original = configuration.lock().clone();
    let mut terminal = Terminal::run(
        &[
            BINARY,
            "connect",
            &address,
            "-w",
            &scratch.path("run.pcapng"),
        ],
        120,
        30,
    );
    terminal
        .shows("Process: Page faults")
        // Listed with the first switch records; between the two presses of `a`, it would make the second pick all.
        .shows("Core use")
        .press("a")
        .shows("set Process_cnt allows 2 counters at once, not 3");
    terminal
        .press("a/switches\r p20ms\r")
        .shows("period 9.9ms (asked 20ms)")
        .shows("receiving");
    terminal
        .press("/resident\r \r")
        .shows("[x]  0 Process: Resident memory")
        .press("2")
        // Only charts have these; the names are on the screen already.
        .shows(" · mean ")
        .shows(" · min ")
        .shows("Process: Context switches")
        .shows("Process: Resident memory");
    assert_eq!(terminal.press("q").exit_code(), 0);
    assert_eq!(*configuration.lock(), original);

    let [recorded] = &report(&[scratch.path("run.pcapng")])[..] else {
        panic!()
    };
    assert!(
        counter(recorded, "Process: Resident memory")["samples"] != 0
            && finding_kinds(recorded).is_empty(),
        "{recorded}"
    );
    assert!(
        items(&recorded["packet_kinds"])
            .iter()
            .all(|kind| kind["name"] != "exit")
    );
}

#[test]
fn a_busy_gatord_is_quoted_and_can_be_tried_again() {
    let (address, configuration) = emulated();
    let other_client = configuration.lock();
    assert!(
        fail(&["connect", &address], 1).contains("gatord gave up: \"Session already in progress\"")
    );
    let mut terminal = Terminal::run(&[BINARY, "connect", &address], 200, 30);
    terminal.shows("Session already in progress\". To try again, press r");
    drop(other_client);
    terminal.press("r").shows("Process: CPU time");
}

#[test]
fn being_turned_away_is_not_listed_as_a_fatal_error() {
    let kind = |words: &[u8]| {
        let stream = [&b"GATOR 950\n"[..], &live::message(0xff, words)].concat();
        let ours = report(&[Scratch::new().write("stream", stream)]).remove(0);
        assert_eq!(finding_kinds(&ours), ["peer-error"]);
        ours["packet_kinds"][1]["name"].clone()
    };
    assert_eq!(kind(b"Session already in progress"), "busy");
    assert_eq!(kind(b"Invalid sample rate"), "fatal error");
}

#[test]
fn a_port_that_is_closed_or_is_something_else_is_an_error() {
    let listener = Address::loopback(0).listen().unwrap();
    let address = listener
        .local_addr()
        .unwrap()
        .as_socket()
        .unwrap()
        .to_string();
    let client = Piped::start(&["connect", &address]);
    let (mut socket, _) = listener.accept().unwrap();
    socket.write_all(b"SSH-2.0-OpenSSH\r\n").unwrap();
    let finished = client.finish();
    assert!(finished.errors.contains("not gatord's protocol: \"SSH-2.0"));
    assert_eq!(finished.status.code(), Some(1));
    listener.shutdown(std::net::Shutdown::Both).unwrap();
    assert!(fail(&["connect", &address], 1).contains("Connection refused"));
}

#[test]
fn the_demo_is_sampled_from_the_start() {
    Terminal::start(&["connect", "--demo"])
        .shows("emulated board")
        .shows("receiving");
}

#[test]
fn plain_mode_ends_if_a_selection_is_refused_and_puts_the_configuration_back() {
    let ((address, configuration), scratch) = (emulated(), Scratch::new());
    let original = configuration.lock().clone();
    let script = scratch.write(
        "script",
        "SET 10ms *memory\nSET 10ms nonesuch\nWAIT 1000s\n",
    );
    let cases = [
        (["--select", "nonesuch"], "no counter matches \"nonesuch\""),
        (["--select", "all"], "allows 2 counters at once"),
        (["-f", &script], "no counter matches \"nonesuch\""),
    ];
    for ([option, value], words) in cases {
        assert!(fail(&["connect", &address, "--plain", option, value], 1).contains(words));
        assert_eq!(*configuration.lock(), original);
    }
}

#[test]
fn the_console_stays_if_its_selection_is_refused() {
    let (address, _) = emulated();
    let mut terminal = Terminal::run(
        &[BINARY, "connect", &address, "--select", "nonesuch"],
        120,
        30,
    );
    assert_eq!(
        terminal
            .shows("Process: Page faults")
            .press("5")
            .shows("no counter matches")
            .press("q")
            .exit_code(),
        0
    );
}

/// A host that has asked a gatord of this protocol for its counters, and has had these events for an answer.
fn surveyed(protocol: u32, events: &str, select: &str) -> Rig {
    let names: Vec<_> = (0..300).map(|nth| format!("c{nth}x")).collect();
    let counters = write::available(names.iter().map(String::as_str));
    let mut rig = dialled(select);
    let conn = rig.open(Channel::Gatord);
    rig.feed(conn, format!("GATOR {protocol}\n").as_bytes());
    for document in [ORIGINAL, counters.as_bytes(), events.as_bytes()] {
        rig.feed(conn, &live::message(live::XML, document));
    }
    rig.hang_up(conn);
    rig
}

fn refusal_in(rig: &Rig) -> Option<String> {
    match rig.engine.lock().progress() {
        Progress::Failed(why) => Some(why),
        _ => None,
    }
}

#[test]
fn a_gatord_with_no_events_does_not_leave_a_selection_waiting() {
    let rig = surveyed(950, "", "all");
    assert!(refusal_in(&rig).unwrap().contains("no counter matches"));
    assert_eq!(rig.findings(), ["malformed"]);
}

#[test]
fn as_many_counters_can_be_picked_as_each_gatord_takes() {
    for (protocol, most) in [(640, 50), (650, 100), (910, 100), (930, 256), (950, 256)] {
        let refusal = |count| {
            let events: String = (0..count)
                .map(|nth| format!("<event counter='c{nth}x'/>"))
                .collect();
            refusal_in(&surveyed(
                protocol,
                &format!("<events><category>{events}</category></events>"),
                "all",
            ))
        };
        assert_eq!(refusal(most), None, "{protocol}");
        assert!(
            refusal(most + 1)
                .unwrap()
                .contains(&format!("at most {most}")),
            "{protocol}"
        );
    }
}

#[test]
fn a_metric_is_not_offered() {
    let events = "<events><category><event counter='c0x' metric='yes'/><event counter='c1x'/></category></events>";
    let labels: Vec<_> = surveyed(950, events, "all")
        .target()
        .counters
        .iter()
        .map(|c| c.label())
        .collect();
    assert_eq!(labels, ["c1x"]);
}

#[test]
fn refusals_of_one_length_are_both_told() {
    let replies = [
        b"GATOR 950\n".to_vec(),
        live::message(live::NAK, b"one"),
        live::message(live::NAK, b"two"),
    ];
    assert_eq!(
        findings(only(&receive(
            Channel::Gatord,
            [&replies.concat()[..]],
            HISTORY
        ))),
        ["peer-error"; 2]
    );
}

fn messages(name: &str) -> Vec<Vec<u8>> {
    let mut all = Vec::new();
    Splitter::new(Framing::GatorGreeting).feed(&read(shared(name)), |piece| {
        if let Piece::Packets { framing, bytes, .. } = piece {
            all.extend(framing.packets(bytes).map(Vec::from));
        }
    });
    all
}

const ORIGINAL: &[u8] = b"<?xml version=\"1.0\"?><configurations revision=\"3\"><configuration counter=\"theirs\"/></configurations>";

/// Plays a real gatord's recorded answers until the host rests. Returns the documents that it was delivered.
fn serve(rig: &mut Rig, recording: &str) -> Vec<Vec<u8>> {
    let [configure, capture] = ["configure", "capture"]
        .map(|connection| messages(&format!("{recording}.{connection}.from-gatord.bin")));
    let (mut delivered, mut actions) = (Vec::new(), rig.actions());
    while !actions.is_empty() {
        for action in actions {
            let (conn, bytes) = match action {
                Action::Send(conn, bytes) => (conn, bytes),
                Action::Dial(channel) => (rig.open(channel), vec![b'-'; 5]),
                Action::Close(_) => continue,
            };
            let reply = match (bytes[0], Document::parse(&bytes[5..]).0) {
                (b'-', _) => continue,
                (b'S', _) => configure[0].clone(),
                (live::REQUEST, Document::Request(name)) => match name.as_str() {
                    "counters" => configure[1].clone(),
                    "events" => configure[2].clone(),
                    "captured" => capture[2].clone(),
                    _ => live::message(live::XML, ORIGINAL),
                },
                (live::DELIVER, _) => {
                    delivered.push(bytes[5..].to_vec());
                    configure[3].clone()
                }
                (live::START, _) => capture[3..capture.len() - 1].concat(),
                (live::STOP, _) => capture[capture.len() - 1].clone(),
                (live::DISCONNECT, _) => {
                    rig.hang_up(conn);
                    continue;
                }
                other => panic!("{other:?}"),
            };
            rig.feed(conn, &reply);
        }
        actions = rig.actions();
    }
    delivered
}

fn dialled(select: &str) -> Rig {
    let opening = Step::Set {
        period: Duration::from_millis(10),
        counters: parse_patterns(&[select]).unwrap(),
    };
    let rig = Rig::new(Live {
        opening: Some(opening),
        ..Live::default()
    });
    rig.engine
        .lock()
        .add_dialled_target(Connection::new(Channel::Gatord, "board:8080"), Rig::now());
    rig
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn recorded_conversations_replay_to_their_values() {
    let cases = [
        ("live-5.19", "Linux_sched_switch", 242),
        ("live-5.23", "Mali-4xx VP: Active cycles", 40450),
        ("live-7.8.0-app", "Linux_net_rx", 68057),
        ("live-9.7.2-app", "PERF_COUNT_SW_PAGE_FAULTS", 1280),
    ];
    for (recording, name, total) in cases {
        let mut rig = dialled(name);
        let configuration = String::from_utf8(serve(&mut rig, recording).remove(0)).unwrap();
        let (target, pattern) = (rig.target(), &parse_patterns(&[name]).unwrap()[0]);
        assert_eq!(
            target
                .series()
                .filter(|(_, counter, _)| pattern.matches(counter))
                .map(|(.., stats)| stats.sum)
                .sum::<i128>(),
            total,
            "{recording}"
        );
        assert!(
            rig.findings().is_empty()
                && target
                    .counters
                    .iter()
                    .all(|counter| !counter.info.name.contains("CPU Activity")),
            "derived counters are not offered"
        );
        assert_eq!(
            configuration.contains(r#"counter="ARM_Mali-4xx_VP_0_cnt0" event="0x1""#),
            recording == "live-5.23"
        );
        assert_eq!(
            configuration.contains("count="),
            recording == "live-9.7.2-app"
        );

        let exit = Command::Send(RawPacket {
            family: None,
            id: live::EXIT.into(),
            body: Vec::new(),
        });
        assert!(matches!(rig.command(&exit), Err(Refusal::Unsendable(_))));
        rig.engine.lock().leave(Rig::now());
        assert_eq!(serve(&mut rig, recording), [ORIGINAL]);
        assert_eq!(rig.engine.lock().progress(), Progress::Steady);
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn a_dropped_counter_and_a_lost_connection_are_told() {
    let mut rig = dialled("Linux_net_rx,Linux_block_rq_rd");
    serve(&mut rig, "live-9.7.2-app");
    assert!(
        rig.target().findings[0]
            .message
            .contains("gatord left out \"Disk I/O: Total Read\"")
    );
    rig.hang_up(ConnId(2));
    Console::new(&rig.engine, 200, 40)
        .shows("the connection to gatord was lost. To try again")
        .press("\r");
    assert_eq!(serve(&mut rig, "live-9.7.2-app").len(), 2);
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn refusals_and_fatal_errors_are_in_gatords_own_words() {
    let serde_json::Value::Object(all) = json(shared("expected.json")) else {
        panic!()
    };
    for (name, expected) in all
        .iter()
        .filter(|(_, expected)| expected.get("error").is_some())
    {
        let ours = report(&[shared(name), shared(&name.replace("from-", "to-"))]).remove(0);
        let words: Vec<_> = items(&expected["nak"])
            .iter()
            .chain(items(&expected["error"]))
            .map(ToString::to_string)
            .collect();
        let said: Vec<_> = items(&ours["findings"])
            .iter()
            .map(|finding| {
                finding["message"]
                    .as_str()
                    .unwrap()
                    .split_once(": ")
                    .unwrap()
                    .1
            })
            .collect();
        assert_eq!(said, words, "{name}");
    }
}
