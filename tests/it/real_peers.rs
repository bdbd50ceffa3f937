//! Against the real Arm NN, tshark and Perfetto's schema. `.ci/run` installs them.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use gatorscope::wire::Framing;
use serde_json::{Value, json};

use crate::support::*;

/// Arm NN dials only its usual name, so each test has a network namespace of its own.
const ISOLATED: [&str; 4] = ["unshare", "--map-root-user", "--net", BINARY];

static EXAMPLE: LazyLock<String> = LazyLock::new(|| {
    let path = format!("{}/armnn-example", env!("CARGO_TARGET_TMPDIR"));
    output(Command::new("g++").args([
        "-std=c++17",
        "-O1",
        &project("examples/armnn_app.cpp"),
        "-o",
        &path,
        "-larmnn",
        "-pthread",
    ]));
    path
});

/// Starts the example beside a console. It stays until its standard input is closed.
fn start_beside(console: u32, arguments: &[&str]) -> Child {
    let mut command = Command::new("nsenter");
    command
        .args([
            "--user",
            "--net",
            "--preserve-credentials",
            "--target",
            &console.to_string(),
            &EXAMPLE,
            "--wait",
            "--profiling",
        ])
        .args(arguments);
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn await_last_inference(application: &mut Child) {
    assert!(
        BufReader::new(application.stdout.as_mut().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap()
            .starts_with("ran ")
    );
}

#[test]
#[ignore = "needs Arm NN"]
fn keys_select_a_counter_whose_total_is_right_and_a_restart_gets_it_back() {
    let mut terminal = Terminal::run(&ISOLATED, 80, 24);
    let mut application = start_beside(
        terminal.shows("Listening").pid(),
        &["--inferences", "37", "--pause-ms", "20"],
    );
    terminal
        .shows("armnn-example")
        .shows(&format!("pid {}", application.id()))
        .shows("Inferences run");
    terminal
        .press("/infer\r p1ms\r")
        .shows("10ms (asked 1ms)")
        .shows("total 37 inferences");
    assert!(application.wait().unwrap().success());

    let mut restarted = start_beside(
        terminal.shows("closed").pid(),
        &["--inferences", "12", "--pause-ms", "1"],
    );
    terminal
        .shows("Target 2/2")
        .shows("[x]  4 Inferences run")
        .press("jjjj")
        .shows("total 12 inferences");
    assert!(restarted.wait().unwrap().success());
}

#[test]
#[ignore = "needs Arm NN"]
fn the_application_exits_0_when_the_console_quits_first() {
    let mut terminal = Terminal::run(
        &[
            &ISOLATED[..],
            &["--timeline", "--select", "all", "--period", "10ms"],
        ]
        .concat(),
        80,
        24,
    );
    let mut application = start_beside(
        terminal.shows("Listening").pid(),
        &["--inferences", "300", "--pause-ms", "10"],
    );
    assert_eq!(
        terminal
            .shows("receiving")
            .press("3")
            .shows("blur")
            .press("q")
            .exit_code(),
        0
    );
    await_last_inference(&mut application);
    assert_eq!(application.wait().unwrap().code(), Some(0));
}

#[test]
#[ignore = "needs Arm NN"]
fn every_packet_of_a_busy_timeline_arrives_while_it_is_echoed_and_recorded() {
    let scratch = Scratch::new();
    let (dump, recording) = (scratch.path("dump"), scratch.path("run.pcapng"));
    let mut command = Command::new(ISOLATED[0]);
    command.args(&ISOLATED[1..]).args([
        "--json",
        "-e",
        "--timeline",
        "--select",
        "all",
        "--period",
        "10ms",
        "-w",
        &recording,
    ]);
    let lines = json_lines(&output(command.args([
        "--",
        &EXAMPLE,
        "--inferences",
        "1000",
        "--pause-ms",
        "2",
        "--dump",
        &dump,
    ])));
    // A counter's packet can overtake an inference's, but each kind keeps its order.
    let by_kind = |bytes: &[u8]| {
        let mut packets = Vec::from_iter(Framing::ArmnnLittle.packets(bytes).map(<[u8]>::to_vec));
        packets.sort_by_key(|packet| packet[..4].to_vec());
        packets
    };
    let received: String = lines
        .iter()
        .filter(|line| line["direction"] == "in")
        .map(|line| line["hex"].as_str().unwrap())
        .collect();
    let (received, sent) = (hex::decode(received).unwrap(), read(&dump));
    assert!(received.len() == sent.len() && sent.len() > 1_500_000);
    assert!(by_kind(&received) == by_kind(&sent));
    let summary = lines.last().unwrap();
    assert_eq!(
        (
            &summary["layers"][0]["name"],
            &report(&[recording])[0]["layers"]
        ),
        (&"blur".into(), &summary["layers"])
    );
}

#[test]
#[ignore = "needs tshark"]
fn tshark_opens_recordings_without_complaint() {
    let scratch = Scratch::new();
    let large = packets::encoder()
        .raw(
            gatorscope::wire::armnn::Header { family: 9, id: 9 },
            &[7; 600_000],
        )
        .take();
    let (target, host) = (
        scratch.write(
            "target",
            [read(&dumps("counters-20.08")[0]), large].concat(),
        ),
        &dumps("counters-20.08")[1],
    );
    succeed(&["export", &target, host, "-o", &scratch.path("run.pcapng")]);
    let tshark = |file: &str, arguments: &str| {
        output(
            Command::new("tshark")
                .args(["-r", file])
                .args(arguments.split(' ')),
        )
    };
    for (direction, file) in [(1, &target), (2, host)] {
        let data = tshark(
            &scratch.path("run.pcapng"),
            &format!("-Y frame.packet_flags_direction=={direction} -T fields -e data.data"),
        );
        assert_eq!(hex::decode(data.replace('\n', "")).unwrap(), read(file));
    }
    let sections = scratch.write("sections.pcapng", crate::recordings::of_many_connections());
    for file in [
        scratch.path("run.pcapng"),
        data("format-1.pcapng"),
        sections,
    ] {
        assert_eq!(tshark(&file, "-Y _ws.malformed||_ws.expert"), "");
    }
}

#[test]
#[ignore = "needs Python's perfetto package"]
fn traces_follow_perfettos_published_schema() {
    let scratch = Scratch::new();
    let read_back = |input: &str| -> Value {
        succeed(&[
            "export",
            input,
            "-o",
            &scratch.path("out.pftrace"),
            "--force",
        ]);
        let python = std::env::var("PERFETTO_PYTHON").unwrap_or("python3".into());
        serde_json::from_str(&output(Command::new(python).args([
            &project("tests/read_trace.py"),
            &scratch.path("out.pftrace"),
        ])))
        .unwrap()
    };
    let timeline = read_back(&dumps("timeline-20.08")[0]);
    assert_eq!(
        (
            &timeline["processes"],
            &timeline["counters"]["Inferences run"]
        ),
        (&json!({"armnn-app": 31317}), &json!(10))
    );
    assert_eq!(
        timeline["slices"]["inference of network 0x10/conv_wide"],
        json!([10, 203_625_029])
    );
    assert_eq!(
        timeline["annotations"]["conv_wide"],
        json!({"kind": "conv_wide", "backend": "CpuRef", "inference": 10})
    );
    assert_eq!(
        read_back(&dumps("backend-counters-23.08")[0])["counters"]["Bytes read"],
        json!(70450.0 * 64.0)
    );

    let annotated = read_back(&data("gator/v5.annotate.bin"));
    assert_eq!(annotated["counters"]["Frames: Drawn"], 136);
    assert_eq!(
        annotated["slices"],
        json!({"café": [1, 100], "load": [1, 1000], "draw": [1, 2000], "flush": [1, 240]})
    );
    assert_eq!(
        annotated["instants"],
        json!(["begin", "pixel", "end", "hot"])
    );
}
