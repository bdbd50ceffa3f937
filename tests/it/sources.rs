//! One target with several sources: which connections join, and how their ids and clocks are mapped.

use std::ops::{ControlFlow, Range};
use std::time::Duration;

use gatorscope::capture::pcapng::Writer;
use gatorscope::capture::replay_history;
use gatorscope::emulator::armnn::Reporter;
use gatorscope::engine::{Engine, Live, Record};
use gatorscope::model::{
    Arrival, Channel, ClockReading, Closer, Command, ConnId, Connection, CounterId, Credentials,
    Direction, LocalProcess, Phase, Refusal, Selection, Timestamp,
};
use gatorscope::script::{Step, parse_patterns};
use gatorscope::store::Retention;
use gatorscope::wire::armnn::timeline::{Message, ThreadIdSize};
use gatorscope::wire::packed;
use serde_json::{Value, json};

use crate::annotate::{definition, greeting, value};
use crate::apc::frames::MS;
use crate::support::apps::{app, releases};
use crate::support::packets::{self, capture, hello};
use crate::support::*;

const PID: u32 = 4242;
const APP: LocalProcess = LocalProcess {
    pid: PID as i32,
    own_pid: PID,
    started: 500,
};

/// A connection from `process` over a Unix socket.
fn local(channel: Channel, process: LocalProcess) -> Connection {
    Connection {
        credentials: Some(Credentials {
            pid: process.pid,
            uid: 1000,
            gid: 1000,
        }),
        process: Some(process),
        ..Connection::new(channel, "@test")
    }
}

/// A recording that a test writes record by record.
struct Recording {
    writer: Writer<Vec<u8>>,
    connections: u32,
    now: Arrival,
}

impl Recording {
    fn new() -> Self {
        Self {
            writer: Writer::new(Vec::new()).unwrap(),
            connections: 0,
            now: Arrival(1),
        }
    }

    fn write(&mut self, record: impl FnOnce(Arrival) -> Record<'static>) {
        self.now.0 += 1000;
        self.writer.write(&record(self.now)).unwrap();
    }

    fn connect(&mut self, connection: &Connection, bytes: &[u8]) -> ConnId {
        let (conn, at) = (ConnId(self.connections), self.now);
        self.connections += 1;
        let open = Record::Open {
            conn,
            at,
            connection,
        };
        self.writer.write(&open).unwrap();
        self.send(conn, bytes);
        conn
    }

    fn send(&mut self, conn: ConnId, bytes: &[u8]) {
        self.now.0 += 1000;
        let data = Record::data(conn, self.now, Direction::In, bytes);
        self.writer.write(&data).unwrap();
    }

    fn close(&mut self, conn: ConnId) {
        let by = Closer::Peer;
        self.write(|at| Record::Close { conn, at, by });
    }

    fn clocks(&mut self, raw_ns: i64, lead_ns: i64) {
        let reading = ClockReading {
            raw_ns: Timestamp(raw_ns),
            monotonic_ns: Timestamp(raw_ns + lead_ns),
        };
        self.write(|at| Record::Clocks { at, reading });
    }

    fn armnn(&mut self, process: LocalProcess) -> ConnId {
        let bytes = [hello(), capture(1, &[(4, 7)])].concat();
        self.connect(&local(Channel::Armnn, process), &bytes)
    }

    /// A stream whose greeting says `pid`.
    fn annotate(&mut self, connection: Connection, pid: u32) -> ConnId {
        let bytes = [greeting(pid, pid), definition("x"), value(1, 0, 5)].concat();
        self.connect(&connection, &bytes)
    }

    fn save(&mut self, scratch: &Scratch) -> String {
        scratch.write("run.pcapng", self.writer.get_mut())
    }

    fn report(&mut self) -> Vec<Value> {
        report(&[self.save(&Scratch::new())])
    }

    /// Each target's sources, as in `armnn+annotate`.
    fn targets(&mut self) -> Vec<String> {
        let sources = |target: &Value| {
            let all = [target].into_iter().chain(items(&target["other_sources"]));
            Vec::from_iter(all.map(|source| source["protocol"].as_str().unwrap())).join("+")
        };
        self.report().iter().map(sources).collect()
    }
}

fn annotate_of(process: LocalProcess) -> Connection {
    local(Channel::Annotate, process)
}

#[test]
fn a_program_is_one_target_with_the_same_report_whichever_source_connects_first() {
    let (mut first, mut last, mut alone) = (Recording::new(), Recording::new(), Recording::new());
    first.annotate(annotate_of(APP), PID);
    first.armnn(APP);
    last.armnn(APP);
    last.annotate(annotate_of(APP), PID);
    alone.armnn(APP);

    let [joined] = &first.report()[..] else {
        panic!("not one target")
    };
    assert_eq!(&last.report()[..], std::slice::from_ref(joined));
    let alone = &alone.report()[0];
    for field in ["protocol", "process", "metadata", "packet_kinds", "bytes"] {
        assert_eq!(joined[field], alone[field], "{field}");
    }
    assert_eq!(joined["packets_in"], 3);
    assert_eq!(joined["other_sources"][0]["packets_in"], 3);

    let id_and_sum = |name| ["id", "raw_sum"].map(|field| &counter(joined, name)[field]);
    assert_eq!(id_and_sum("Inferences run"), [4, 7]);
    assert_eq!(id_and_sum("Test: x"), [100_160, 5]);
}

#[test]
fn a_source_that_is_alone_keeps_its_own_ids() {
    let mut recording = Recording::new();
    recording.annotate(annotate_of(APP), PID);
    let target = recording.report().remove(0);
    assert_eq!(counter(&target, "Test: x")["id"], 160);
    assert_eq!(target.get("other_sources"), None);
}

#[test]
fn only_the_same_process_joins() {
    let with = |pid, own_pid, started| {
        annotate_of(LocalProcess {
            pid,
            own_pid,
            started,
        })
    };
    let from_outside_our_namespace = Connection {
        process: None,
        ..with(0, PID, 500)
    };
    let strangers = [
        ("a reused pid", with(4242, PID, 501), PID),
        ("a forked child", with(4243, 4243, 500), 4243),
        ("the same pid in a container", with(77, PID, 500), PID),
        ("a forwarder of another's stream", annotate_of(APP), 9),
        ("an outer namespace", from_outside_our_namespace, PID),
        ("TCP", Connection::new(Channel::Annotate, "tcp"), PID),
    ];
    for (case, connection, pid) in strangers {
        let (mut before, mut after) = (Recording::new(), Recording::new());
        before.annotate(connection.clone(), pid);
        before.armnn(APP);
        assert_eq!(before.targets(), ["annotate", "armnn"], "{case}");
        after.armnn(APP);
        after.annotate(connection, pid);
        assert_eq!(after.targets(), ["armnn", "annotate"], "{case}");
    }

    let contained = LocalProcess { own_pid: 1, ..APP };
    let mut recording = Recording::new();
    recording.armnn(contained);
    recording.annotate(annotate_of(contained), 1);
    assert_eq!(recording.targets(), ["armnn+annotate"]);
}

#[test]
fn a_second_runtime_is_a_target_of_its_own_and_takes_no_threads_from_the_first() {
    let mut recording = Recording::new();
    recording.armnn(APP);
    recording.annotate(annotate_of(APP), PID);
    recording.armnn(APP);
    recording.annotate(annotate_of(APP), PID);
    assert_eq!(recording.targets(), ["armnn+annotate", "armnn"]);
    assert_eq!(counter(&recording.report()[0], "Test: x")["raw_sum"], 10);
}

#[test]
fn a_source_joins_after_the_other_has_closed_unless_only_its_pid_is_known() {
    let exited = Connection {
        process: None,
        ..annotate_of(APP)
    };
    let cases = [
        (annotate_of(APP), 60, &["armnn+annotate"][..]),
        (exited.clone(), 0, &["armnn+annotate"]),
        (exited, 60, &["armnn", "annotate"]),
    ];
    for (connection, seconds_later, expected) in cases {
        let mut recording = Recording::new();
        let armnn = recording.armnn(APP);
        recording.close(armnn);
        recording.now = recording.now.plus(Duration::from_secs(seconds_later));
        recording.annotate(connection, PID);
        assert_eq!(recording.targets(), expected);
    }
}

/// The annotate message that begins a span, or with empty `text` ends one.
fn text(time_ns: i64, text: &str) -> Vec<u8> {
    let mut body = Vec::new();
    packed::encode_all(&mut body, [time_ns, 1]);
    body.extend(text.as_bytes());
    [&[1], &(body.len() as u32).to_le_bytes()[..], &body].concat()
}

/// Ten minutes of Arm NN 23.08, on a machine whose clocks begin 250 ms apart and drift by 100 ppm.
/// Each minute has an inference of 2 ms in the middle of a span of 4 ms, and one long span covers them all.
fn drifting_run(is_annotate_first: bool) -> Recording {
    let lead_at = |raw_ns: i64| 250 * MS + raw_ns / 10_000;
    let encode = |messages: &[Message<'_>]| {
        let mut encoder = packets::encoder();
        encoder
            .timeline_messages(messages, ThreadIdSize::Four, 4096)
            .take()
    };
    let mut reporter = Reporter::new(["in", "blur", "out"].map(Into::into).into(), PID);
    let description = [
        packets::of("counters-23.08")[..2].concat(),
        encode(&Reporter::well_known()),
        encode(&reporter.structure()),
    ];
    let mut streams = [
        (local(Channel::Armnn, APP), description.concat()),
        (annotate_of(APP), greeting(PID, PID)),
    ];
    streams.rotate_left(is_annotate_first.into());

    let mut recording = Recording::new();
    let mut conns = streams.map(|(connection, bytes)| recording.connect(&connection, &bytes));
    conns.rotate_left(is_annotate_first.into());
    let [armnn, annotate] = conns;
    let other_thread = recording.connect(&annotate_of(APP), &greeting(PID, PID + 1));
    recording.clocks(0, lead_at(0));
    recording.send(other_thread, &text(60_000 * MS, "whole"));

    for minute in 1..=10 {
        let raw = |millis: i64| (minute * 60_000 + millis) * MS;
        let monotonic = |millis| Timestamp(raw(millis) + lead_at(raw(millis)));
        recording.clocks(raw(5), lead_at(raw(5)));
        let times = [(1, 1), (1, 3), (3, 3)];
        let inference =
            reporter.inference(&times.map(|(from, to)| (monotonic(from), monotonic(to))));
        recording.send(armnn, &encode(&inference.concat()));
        let span = [text(raw(0), "frame"), text(raw(4), "")];
        recording.send(annotate, &span.concat());
        // Bulk, so that a small history has to evict the first minutes.
        recording.send(annotate, &text(raw(5), "").repeat(30_000));
    }
    recording.send(other_thread, &text(600_004 * MS, ""));
    recording
}

/// The start and end of each row of an export that has `name` in a column.
fn stretches(file: &str, format: &str, name: &str) -> Vec<Range<i64>> {
    let rows = succeed(&["export", file, "--format", format, "-o", "-"]);
    let mut headings = rows.lines().next().unwrap().split(',');
    let place = headings.position(|name| name == "start_ns").unwrap();
    let stretch = |row: &str| {
        let mut numbers = row
            .split(',')
            .skip(place)
            .map(|cell| cell.parse::<i64>().unwrap());
        let (start, nanos) = (numbers.next().unwrap(), numbers.next().unwrap());
        start..start + nanos
    };
    let named = |row: &&str| row.split(',').any(|cell| cell == name);
    rows.lines().filter(named).map(stretch).collect()
}

#[test]
fn spans_and_layers_stay_aligned_while_the_clocks_drift() {
    for is_annotate_first in [false, true] {
        let scratch = Scratch::new();
        let file = drifting_run(is_annotate_first).save(&scratch);
        let layers = stretches(&file, "layers", "blur");
        let frames = stretches(&file, "spans", "frame");
        let whole = stretches(&file, "spans", "whole").remove(0);
        assert_eq!((layers.len(), frames.len()), (10, 10));

        let mut margins = vec![layers[0].start - whole.start, whole.end - layers[9].end];
        for (layer, frame) in layers.iter().zip(&frames) {
            margins.extend([layer.start - frame.start, frame.end - layer.end]);
        }
        assert!(
            margins.iter().all(|margin| (margin - MS).abs() < 1000),
            "{margins:?}"
        );
    }
}

#[test]
fn what_is_saved_from_memory_has_the_same_times_even_after_eviction() {
    let scratch = Scratch::new();
    let file = drifting_run(false).save(&scratch);
    let frames = stretches(&file, "spans", "frame");
    for (memory, kept) in [(64 << 20, 10..11), (2 << 20, 1..10)] {
        let retention = Retention::History {
            memory,
            spill: None,
        };
        let engine = load(&[&file], retention).into_shared();
        let mut writer = Writer::new(Vec::new()).unwrap();
        replay_history(&engine, &[], &mut |record| {
            writer.write(record).unwrap();
            ControlFlow::Continue(())
        })
        .unwrap();

        let saved = scratch.write("saved.pcapng", writer.get_mut());
        let survivors = stretches(&saved, "spans", "frame");
        assert!(kept.contains(&survivors.len()), "{survivors:?}");
        assert!(frames.ends_with(&survivors), "{survivors:?}");
    }
}

#[test]
fn zooming_in_finds_the_values_from_before_a_counters_id_moved() {
    let scratch = Scratch::new();
    let mut recording = Recording::new();
    let values = (0..60_000).flat_map(|tick| value(10 * tick, 0, tick));
    let stream = [greeting(PID, PID), definition("x"), values.collect()];
    recording.connect(&annotate_of(APP), &stream.concat());
    recording.connect(&local(Channel::Armnn, APP), &hello());
    let retention = Retention::History {
        memory: 4 << 20,
        spill: None,
    };
    let engine = load(&[recording.save(&scratch)], retention).into_shared();
    // Thirteen halvings leave 73 ms, whose middle is in the period that the fourth delta covers.
    Console::new(&engine, 80, 24)
        .press("2+++++++++++++gl")
        .shows("Test: x [0]  400/s");
}

#[test]
fn clocks_that_cannot_be_aligned_are_a_finding() {
    let mut recording = Recording::new();
    let newer = packets::of("counters-23.08")[..2].concat();
    recording.connect(&local(Channel::Armnn, APP), &newer);
    recording.annotate(annotate_of(APP), PID);
    assert_eq!(finding_kinds(&recording.report()[0]), ["unaligned-clock"]);
}

/// A live engine to which the annotate library has connected, and then Arm NN. Returns their connections.
fn live_program(live: Live) -> (Rig, [ConnId; 2]) {
    let rig = Rig::new(live);
    let annotations = [greeting(PID, PID), definition("x"), value(1, 0, 5)];
    let streams = [
        (ConnId(0), Channel::Annotate, annotations.concat()),
        (ConnId(1), Channel::Armnn, hello()),
    ];
    for (conn, channel, bytes) in &streams {
        rig.engine.lock().apply(&Record::Open {
            conn: *conn,
            at: Rig::now(),
            connection: &local(*channel, APP),
        });
        rig.feed(*conn, bytes);
    }
    (rig, streams.map(|(conn, ..)| conn))
}

#[test]
fn arm_nn_gets_the_first_selection_in_its_own_uids_though_it_connects_last() {
    let opening = Step::Set {
        period: Duration::from_millis(10),
        counters: parse_patterns(&["all"]).unwrap(),
    };
    let (rig, _) = live_program(Live {
        opening: Some(opening),
        ..Live::default()
    });
    let expected = packets::encoder()
        .periodic_selection(10_000, &[0, 1, 2, 3, 4])
        .take();
    assert_eq!(rig.writes().last(), Some(&expected));

    let foreign = CounterId(100_160);
    let selection = Selection::new(Duration::from_millis(10), [foreign.into()]);
    assert_eq!(
        rig.command(&Command::Select(selection)),
        Err(Refusal::NoSuchCounter(foreign))
    );
}

#[test]
fn a_target_is_open_until_its_last_source_closes() {
    let (rig, [annotate, armnn]) = live_program(Live::default());
    rig.hang_up(armnn);
    rig.feed(annotate, &value(2, 0, 5));
    assert_eq!(rig.target().phase, Phase::Active);
    assert_eq!(rig.command(&Command::stop()), Err(Refusal::SourceClosed));

    rig.hang_up(annotate);
    assert_eq!(rig.target().phase, Phase::Closed);
    assert_eq!(rig.command(&Command::stop()), Err(Refusal::Closed));
}

#[test]
fn each_packet_is_read_by_its_own_source() {
    let (rig, [_, armnn]) = live_program(Live::default());
    rig.feed(armnn, &capture(1, &[(4, 7)]));
    let mut console = Console::new(&rig.engine, 140, 30);
    console.shows("annotate 3 packets").shows("Test: x");
    console.press("4").shows("Test: x").shows("Inferences run");
}

#[test]
fn a_recording_gives_the_live_engines_ids() {
    let (rig, _) = live_program(Live::default());
    let mut replayer = Engine::new(Retention::Totals, None);
    replay_history(&rig.engine, &[], &mut |record| replayer.replay(record)).unwrap();
    assert_eq!(only(&replayer).target.counters, rig.target().counters);
}

#[test]
#[ignore = "needs Arm NN"]
fn each_span_of_a_real_program_encloses_its_inference() {
    /// The clocks are read again once they have drifted by 10 us.
    const SLACK_NS: i64 = 20_000;
    for release in releases() {
        let program = app("tests/programs/annotated_app.cpp", release).remove(0);
        for order in ["annotate-first", "armnn-first"] {
            let (scratch, name) = (Scratch::new(), unique_name());
            let (file, socket) = (scratch.path("run.pcapng"), format!("{name}-annotate"));
            let options = ["--annotate", "--timeline", "--json", "--select", "all"];
            let rest = ["-n", &name, "-w", &file, "--", &program, &socket, order];
            let live = summaries(&succeed(&[&options[..], &rest].concat()));
            assert_eq!(live, report(&[&file]), "{release} {order}");

            let [target] = &live[..] else {
                panic!("{release} {order}: not one target: {live:?}")
            };
            let granted = Value::from(&items(&target["granted"]["ids"])[..6]);
            assert_eq!(granted, json!([0, 1, 2, 3, 4, 200_000]));
            assert_eq!(counter(target, "Camera: Frames")["id"], 100_004);
            assert_eq!(counter(target, "Camera: Frames")["raw_sum"], 20);

            let layers = stretches(&file, "layers", "squash");
            let frames = stretches(&file, "spans", "frame");
            assert_eq!((layers.len(), frames.len()), (20, 20), "{release} {order}");
            for (layer, frame) in layers.iter().zip(&frames) {
                assert!(
                    frame.start <= layer.start + SLACK_NS && layer.end <= frame.end + SLACK_NS,
                    "{release} {order}: {layer:?} is outside {frame:?}"
                );
            }
        }
    }
}
