//! The process's own counters in recordings: opened, exported, compared, evicted and zoomed into.

use std::ops::ControlFlow;

use gatorscope::capture::pcapng::Writer;
use gatorscope::capture::replay_history;
use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction, LocalProcess};
use gatorscope::store::Retention;
use gatorscope::wire::packed;
use serde_json::{Value, json};

use crate::support::packets::{capture, hello};
use crate::support::*;

fn recording() -> String {
    data("format-2.pcapng")
}

/// The bytes that the sampler sent in the recording of format 2.
pub fn sampler_stream() -> Vec<u8> {
    let lines = succeed(&["export", &recording(), "--format", "jsonl", "-o", "-"]);
    let bytes = |line: &Value| hex::decode(line["hex"].as_str().unwrap()).unwrap();
    json_lines(&lines).iter().flat_map(bytes).collect()
}

#[test]
fn format_2_opens_with_what_was_printed_as_it_was_made() {
    let ours = Value::from(report(&[recording()]));
    assert!(has(&ours, &json(data("format-2.json"))), "{ours}");
    // The program is not here, so the name is the recording's.
    assert_eq!(
        item_with(&ours[0]["functions"], "name", "spin")["self"],
        296
    );
}

#[test]
fn the_counters_are_exported_like_any_others() {
    let scratch = Scratch::new();
    let export = |name| {
        succeed(&["export", &recording(), "-o", &scratch.path(name)]);
        scratch.path(name)
    };
    let original = report(&[recording()]).remove(0);
    let faults = counter(&original, "Page faults");

    let rows = String::from_utf8(read(export("a.csv"))).unwrap();
    let raw = rows
        .lines()
        .next()
        .unwrap()
        .split(',')
        .position(|name| name == "raw");
    let value = |row: &str| {
        row.split(',')
            .nth(raw.unwrap())
            .unwrap()
            .parse::<i64>()
            .unwrap()
    };
    let sum: i64 = rows
        .lines()
        .filter(|row| row.contains("Page faults"))
        .map(value)
        .sum();
    assert!(sum > 1000 && sum == faults["raw_sum"]);

    let from_apc = report(&[export("a.apc")]).remove(0);
    for (name, field) in [
        ("CPU time", "total"),
        ("Page faults", "total"),
        ("Resident memory", "mean"),
    ] {
        assert_eq!(
            counter(&from_apc, name)[field],
            counter(&original, name)[field],
            "{name}"
        );
    }
    assert_eq!(report(&[export("a.pcapng")]), [original]);
    assert!(memchr::memmem::find(&read(export("a.pftrace")), b"Resident memory").is_some());
}

#[test]
fn the_counters_are_compared_like_any_others() {
    let (scratch, name) = (Scratch::new(), unique_name());
    let [before, after] = ["2", "6"].map(|inferences| {
        let path = scratch.path(inferences);
        let application = [BINARY, "target", "-n", &name, "--inferences", inferences];
        succeed(
            &[
                &["-n", &name, "--timeline", "-w", &path, "--"],
                &application[..],
            ]
            .concat(),
        );
        path
    });
    let comparison: Value =
        serde_json::from_str(&succeed(&["compare", &before, &after, "--json"])).unwrap();
    let row = item_with(&comparison["counters"], "name", "CPU time");
    let total = |path: &str| counter(&report(&[path])[0], "CPU time")["total"].clone();
    assert_eq!(
        json!([row["before_total"], row["after_total"]]),
        json!([total(&before), total(&after)])
    );
}

#[test]
fn a_program_without_arm_nn_has_its_usage_on_the_console() {
    let engine = load(&[recording()], HISTORY).into_shared();
    Console::new(&engine, 80, 24)
        .shows("ended with      status 0")
        .shows("This program never connected")
        .lacks("Waiting")
        .press("\ta")
        .shows("the command is ./hungry");
}

fn envelope(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind], &(body.len() as u32).to_le_bytes()[..], body].concat()
}

/// The recording's sampler, then Arm NN, and then `ticks` values of each, 10 ms apart. The process has as many page
/// faults in a tick as the tick's number.
fn long_run(ticks: i64, memory: usize) -> Engine {
    let spill = None;
    let mut engine = Engine::new(Retention::History { memory, spill }, None);
    let at = Arrival(1);
    let feed = |engine: &mut Engine, conn, bytes: &[u8]| {
        engine.apply(&Record::data(ConnId(conn), at, Direction::In, bytes));
    };
    let process = Some(LocalProcess {
        pid: 7,
        own_pid: 7,
        started: 1,
    });
    let mut start = Vec::new();
    let stream = sampler_stream();
    for packet in gatorscope::wire::Framing::Process.packets(&stream) {
        if ![2, 4].contains(&packet[0]) {
            start.extend(packet);
        }
    }
    for (conn, channel, bytes) in [(0, Channel::Process, start), (1, Channel::Armnn, hello())] {
        let connection = &Connection {
            process,
            ..Connection::new(channel, "test")
        };
        let open = Record::Open {
            conn: ConnId(conn),
            at,
            connection,
        };
        engine.apply(&open);
        feed(&mut engine, conn, &bytes);
    }
    for tick in 1..=ticks {
        feed(&mut engine, 1, &capture(10 * tick, &[(4, 1)]));
        let mut body = Vec::new();
        packed::encode_all(&mut body, [10_000_000 * tick, 3, tick]);
        feed(&mut engine, 0, &envelope(2, &body));
    }
    engine
}

#[test]
fn lost_perf_records_do_not_fail_the_gate_on_layer_times() {
    let (scratch, mut writer) = (Scratch::new(), Writer::new(Vec::new()).unwrap());
    let lost = br#"{"lost":{"at_ns":1,"records":9,"of":"threads' CPU time"}}"#;
    let streams = [
        (Channel::Armnn, read(&dumps("timeline-23.08")[0])),
        (Channel::Process, envelope(1, lost)),
    ];
    for (conn, (channel, bytes)) in (0..).map(ConnId).zip(streams) {
        let (at, connection) = (Arrival(1), &Connection::new(channel, "test"));
        writer
            .write(&Record::Open {
                conn,
                at,
                connection,
            })
            .unwrap();
        writer
            .write(&Record::data(conn, at, Direction::In, &bytes))
            .unwrap();
    }
    let file = scratch.write("run.pcapng", writer.get_mut());
    assert_eq!(finding_kinds(&report(&[&file])[1]), ["lost-records"]);
    succeed(&["compare", &file, &file, "--fail-over", "10%"]);
}

#[test]
fn the_echo_passes_over_the_samplers_packets_until_it_is_asked_for_them() {
    let engine = long_run(3, 64 << 20).into_shared();
    let mut console = Console::new(&engine, 120, 50);
    console
        .shows("5 packets")
        .shows("Inferences run=1")
        .lacks("process counters");
    console
        .press("\tGkkkkkkg")
        .lacks("process note")
        .lacks("process counters");
    console.press("aG").shows("Page faults=3");
    console.press("a").lacks("process counters");
    console
        .press("/counter:200003\r")
        .shows("3 match")
        .shows("Page faults=3");
    console.press("\x1b:filter counter:3\r").shows("0 match");
    console.press(":filter\r4G").shows("Page faults=3");
}

#[test]
fn what_is_saved_after_eviction_still_has_the_command_and_the_names() {
    let engine = long_run(40_000, 2 << 20).into_shared();
    assert!(engine.lock().store.packets.extent().first.0 > 1000);
    let mut writer = Writer::new(Vec::new()).unwrap();
    replay_history(&engine, &[], &mut |record| {
        writer.write(record).unwrap();
        ControlFlow::Continue(())
    })
    .unwrap();

    let scratch = Scratch::new();
    let saved = scratch.write("saved.pcapng", writer.get_mut());
    let [target] = &report(&[&saved])[..] else {
        panic!("not one target")
    };
    assert_eq!(counter(target, "Page faults")["last"][1], 40_000);
    let kinds = finding_kinds(target);
    assert_eq!(kinds.iter().filter(|kind| **kind == "missing").count(), 1);
    let packets = succeed(&["open", &saved, "--echo-all", "--json"]);
    for kept in [
        "the command is",
        "thread names",
        "function names",
        "ended with status 0",
    ] {
        assert!(packets.contains(kept), "{kept}");
    }
}

#[test]
fn a_part_has_only_its_own_values() {
    let samples = |part: &[&str]| {
        let target = report(&[&[&*recording()], part].concat()).remove(0);
        counter(&target, "CPU time")["samples"].as_u64().unwrap()
    };
    let (early, late) = (samples(&["--to", "150ms"]), samples(&["--from", "150ms"]));
    assert!(
        early > 0 && late > 0 && early + late == samples(&[]),
        "{early} {late}"
    );
}

#[test]
fn zooming_in_reads_the_samplers_values_again() {
    let engine = long_run(15_000, 4 << 20).into_shared();
    // Only the page faults are picked. Eleven halvings leave 73 ms, whose middle is in the fifth tick.
    Console::new(&engine, 80, 24)
        .press("/Page faults\r 2+++++++++++gl")
        .shows("Page faults  500");
}
