//! The run as a whole: its phases, the time outside layers, what the program used, and how it ended.

use gatorscope::capture::pcapng::Writer;
use gatorscope::emulator::armnn::Reporter;
use gatorscope::engine::Record;
use gatorscope::model::{
    Arrival, Channel, Closer, ConnId, Connection, Direction, LocalProcess, Timestamp,
};
use gatorscope::wire::armnn::Layout;
use gatorscope::wire::armnn::timeline::{Message, ThreadIdSize};
use gatorscope::wire::packed;
use serde_json::{Value, json};

use crate::support::*;

const MS: i64 = 1_000_000;
const SAMPLER: ConnId = ConnId(0);
const ARMNN: ConnId = ConnId(1);
/// When the program starts, on its clock. All other times are milliseconds after this.
const START_NS: i64 = 5000 * MS;

fn at(millis: i64) -> Timestamp {
    Timestamp(START_NS + millis * MS)
}

fn messages(messages: &[Message<'_>]) -> Vec<u8> {
    packets::encoder()
        .timeline_messages(messages, ThreadIdSize::Four, 4096)
        .take()
}

/// A recording of a program and its sampler, with exact times.
struct Program {
    writer: Writer<Vec<u8>>,
    reporter: Reporter,
    scratch: Scratch,
}

impl Program {
    fn start(attachment: &str) -> Self {
        let layers = ["in", "conv", "out"].map(String::from);
        let mut program = Self {
            writer: Writer::new(Vec::new()).unwrap(),
            reporter: Reporter::new(layers.into(), 1),
            scratch: Scratch::new(),
        };
        program.open(SAMPLER, Channel::Process);
        program.note(json!({ "invocation": {
            "command": ["./camera", "--title", "front door"], "pid": 7, "attachment": attachment,
            "started_ns": START_NS, "date": "2026-03-01T09:30:00Z", "host_name": "board",
            "system": "Linux 6.1.0 aarch64", "processor": "Cortex-A76", "cores": 4,
        }}));
        program.note(json!({ "counters": [{
            "id": 2, "name": "Resident memory", "description": "", "units": "B", "multiplier": 1.0, "is_level": true,
        }]}));

        program.open(ARMNN, Channel::Armnn);
        let hello = packets::of("counters-23.08")[..2].concat();
        let structure = messages(&program.reporter.structure());
        let bytes = [hello, messages(&Reporter::well_known()), structure].concat();
        program.send(ARMNN, Direction::In, &bytes);
        program
    }

    /// 200 ms of start-up, and then 20 inferences of 10 ms, 30 ms apart but for one stall of 230 ms.
    fn camera(leak_bytes: i64) -> Self {
        let mut program = Self::start("launched");
        for nth in 0..20 {
            let start = 200 + 40 * nth + if nth >= 10 { 200 } else { 0 };
            program.resident(start, 50_000_000 + leak_bytes * start);
            program.infer(start);
        }
        program.used(1250, 1);
        program
    }

    fn open(&mut self, conn: ConnId, channel: Channel) {
        let process = LocalProcess {
            pid: 7,
            own_pid: 7,
            started: 500,
        };
        let connection = &Connection {
            process: Some(process),
            ..Connection::new(channel, "@test")
        };
        let at = Arrival(1);
        let open = Record::Open {
            conn,
            at,
            connection,
        };
        self.writer.write(&open).unwrap();
    }

    fn send(&mut self, conn: ConnId, direction: Direction, bytes: &[u8]) {
        let data = Record::data(conn, Arrival(1), direction, bytes);
        self.writer.write(&data).unwrap();
    }

    fn note(&mut self, note: Value) {
        let mut bytes = Vec::new();
        packed::envelope(&mut bytes, 1, |out| out.extend(note.to_string().bytes()));
        self.send(SAMPLER, Direction::In, &bytes);
    }

    fn resident(&mut self, millis: i64, resident_bytes: i64) {
        let mut bytes = Vec::new();
        let numbers = [at(millis).0, 2, resident_bytes];
        packed::envelope(&mut bytes, 2, |out| packed::encode_all(out, numbers));
        self.send(SAMPLER, Direction::In, &bytes);
    }

    /// An inference of 10 ms: 7 in `conv`, 1 in each of its ends, and 1 outside them.
    fn inference(&mut self, start: i64) -> Vec<u8> {
        let times = [(0, 1), (2, 9), (9, 10)].map(|(from, to)| (at(start + from), at(start + to)));
        messages(&self.reporter.inference(&times).concat())
    }

    fn infer(&mut self, start: i64) {
        let bytes = self.inference(start);
        self.send(ARMNN, Direction::In, &bytes);
    }

    fn switch(&mut self, layout: Layout) {
        let bytes = packets::encoder().bare(layout).take();
        self.send(ARMNN, Direction::Out, &bytes);
    }

    fn used(&mut self, millis: i64, processes: u32) {
        self.note(json!({ "usage": {
            "wall_ns": millis * MS, "cpu_ns": 1000 * MS, "core_wait_ns": 12 * MS,
            "peak_resident_bytes": 64_000_000, "page_faults": 9000, "processes": processes,
        }}));
    }

    fn exit(mut self, status: i32, signal: Option<&str>, was_asked: bool) -> Self {
        let exit = json!({ "status": status, "signal": signal, "was_asked": was_asked });
        self.note(json!({ "exit": exit }));
        for conn in [ARMNN, SAMPLER] {
            let (at, by) = (Arrival(1), Closer::Peer);
            self.writer.write(&Record::Close { conn, at, by }).unwrap();
        }
        self
    }

    fn file(&mut self) -> String {
        self.scratch.write("run.pcapng", self.writer.get_mut())
    }

    fn text(&mut self, options: &[&str]) -> String {
        succeed(&[&["report", &self.file()], options].concat())
    }

    fn json(&mut self, options: &[&str]) -> Value {
        report(&[&[self.file().as_str()], options].concat()).remove(0)
    }

    fn screen(&mut self, width: u16, height: u16) -> Console {
        Console::new(&load(&[self.file()], HISTORY).into_shared(), width, height)
    }
}

/// Start-up, the time inside inferences, the time between them, the longest gap and the unseen time, in milliseconds.
fn millis(connection: &Value) -> Value {
    let names = ["startup_ns", "inference_ns", "between_ns", "longest_gap_ns"];
    let phases = names.iter().map(|name| &connection["phases"][name]);
    let all = phases.chain([&connection["run"]["unseen_ns"]]);
    all.map(|nanos| nanos.as_i64().map(|nanos| nanos / MS))
        .collect()
}

#[track_caller]
fn assert_says(text: &str, sentence: &str) {
    let unwrapped = Vec::from_iter(text.split_whitespace()).join(" ");
    assert!(
        text.contains(sentence) || unwrapped.contains(sentence),
        "no {sentence:?} in\n{text}"
    );
}

#[test]
fn the_phases_add_up_to_the_programs_life() {
    let run = Program::camera(0).exit(0, None, false).json(&[]);
    assert_eq!(millis(&run), json!([200, 200, 770, 230, 0]));
    let rate = run["phases"]["inferences_per_s"].as_f64().unwrap();
    assert!((rate - 19.0 / 0.960).abs() < 1e-6, "{rate}");
    assert_eq!(
        run["run"],
        json!({
            "total_ns": 1250 * MS, "startup_from": "program", "after_ns": 80 * MS,
            "unseen_ns": 0, "resident_growth_bytes_per_s": null,
        })
    );
    assert_eq!(run["usage"]["page_faults"], 9000);
    assert_eq!(run["exit"]["status"], 0);
    assert_eq!(run["invocation"]["command"][2], "front door");
    assert_eq!(run["networks"][0]["outside_layers_ns"], 20 * MS);
}

#[test]
fn the_report_and_the_screen_begin_with_the_crash_and_the_whole_run() {
    let mut program = Program::camera(10_000).exit(134, Some("SIGABRT"), false);
    let text = program.text(&[]);
    insta::assert_snapshot!("text", text.split("\nLevels").next().unwrap());
    let markdown = program.text(&["--markdown"]);
    insta::assert_snapshot!("markdown", markdown.split("\n| ").next().unwrap());
    for (width, height) in [(80, 24), (150, 40)] {
        let mut console = program.screen(width, height);
        console.shows(" crashed");
        insta::assert_snapshot!(format!("{width}x{height}"), console.press("3").text());
    }
    let run = program.json(&[]);
    assert_eq!(run["exit"]["signal"], "SIGABRT");
    assert_eq!(run["run"]["resident_growth_bytes_per_s"], 1e7);
}

#[test]
fn only_a_program_that_went_wrong_is_a_failure() {
    for (status, signal, was_asked, said) in [
        (0, None, false, "(exit status 0)"),
        (130, Some("SIGINT"), true, "(stopped by gatorscope)"),
        (1, None, true, "(stopped by gatorscope)"),
        (
            139,
            Some("SIGSEGV"),
            true,
            "!! The program crashed with SIGSEGV",
        ),
        (139, None, false, "!! The program crashed with SIGSEGV"),
        (
            137,
            Some("SIGKILL"),
            false,
            "!! The program died of SIGKILL",
        ),
        (3, None, false, "!! The program failed with status 3"),
    ] {
        let text = Program::camera(0).exit(status, signal, was_asked).text(&[]);
        assert_says(&text, said);
        assert_eq!(text.starts_with("!!"), said.starts_with("!!"), "{text}");
        assert!(
            !text.contains("unknown") && !text.contains("leak"),
            "{text}"
        );
    }
    let mut cut_short = Program::camera(0);
    assert_says(&cut_short.text(&[]), "How the program ended is unknown");
    assert_eq!(cut_short.json(&[])["exit"], Value::Null);
}

#[test]
fn plain_modes_summary_begins_with_a_real_crash() {
    let crash = "ulimit -c 0; kill -ABRT $$";
    let finished = run(&["-n", &unique_name(), "--plain", "--", "sh", "-c", crash]);
    assert_says(&finished.out, "\n\n!! The program crashed with SIGABRT");
}

#[test]
fn figures_of_an_attached_process_say_what_they_cover() {
    let mut program = Program::start("attached");
    program.infer(300);
    program.used(2000, 3);
    let text = program.text(&[]);
    assert_says(&text, "300 ms in start-up since we attached");
    assert_says(&text, "(50% of a core)");
    assert_says(&text, "for 3 processes");
    assert_says(&text, "2.00 s since we attached");
    assert!(!text.contains("unknown"), "{text}");
    assert_eq!(program.json(&[])["phases"]["inferences_per_s"], Value::Null);
}

#[test]
fn inferences_that_overlap_count_once() {
    let mut program = Program::start("launched");
    for start in [105, 100, 130, 128] {
        program.infer(start);
    }
    assert_eq!(millis(&program.json(&[])), json!([100, 27, 13, 13, 0]));
    assert!(!program.text(&[]).contains("of the run)"));
}

#[test]
fn time_with_the_timeline_off_is_no_gap() {
    let mut program = Program::start("launched");
    program.infer(100);
    program.switch(Layout::DeactivateTimeline);
    // This one was under way, and is still reported.
    program.infer(115);
    program.switch(Layout::ActivateTimeline);
    program.infer(2125);
    program.infer(2142);
    assert_eq!(millis(&program.json(&[])), json!([100, 40, 12, 7, 2000]));
    assert_says(&program.text(&[]), "The run leaves out 2.00 s");
}

#[test]
fn lost_inferences_are_no_gap() {
    let mut program = Program::start("launched");
    for nth in 0..10 {
        let bytes = program.inference(100 + 20 * nth);
        if !(5..8).contains(&nth) {
            program.send(ARMNN, Direction::In, &bytes);
        }
    }
    assert_eq!(millis(&program.json(&[])), json!([100, 70, 50, 10, 70]));
}

#[test]
fn a_timeline_that_began_late_has_no_start_up() {
    let late = dumps("late-activate-23.08");
    assert_eq!(report(&late)[0]["phases"]["startup_ns"], Value::Null);
    assert_says(
        &succeed(&["report", &late[0], &late[1]]),
        "Start-up is unknown",
    );
}

#[test]
fn a_part_has_only_the_gaps_between_its_own_inferences() {
    let mut program = Program::camera(0).exit(0, None, false);
    let skipped = program.json(&["--skip", "2"]);
    assert_eq!(millis(&skipped), json!([200, 180, 710, 230, 0]));
    // These count from the first timestamp, which is at 200 ms.
    let early = program.json(&["--to", "100ms"]);
    assert_eq!(millis(&early), json!([200, 30, 60, 30, 0]));
    assert_eq!(early["run"]["after_ns"], Value::Null);
    let late = program.json(&["--from", "500ms"]);
    assert_eq!(millis(&late), json!([null, 100, 270, 30, 0]));

    let mut console = program.screen(100, 30);
    console.press("3").shows("The run took 1.25 s");
    console.press("+").shows("This part took").lacks("start-up");
}

#[test]
fn a_stall_is_a_gap_in_the_latency_chart() {
    // With many inferences, the chart is drawn from summaries.
    for count in [100, 300, 400, 3000] {
        let mut program = Program::start("launched");
        for nth in 0..count {
            program.infer(30 * nth + if nth >= count / 2 { 10 * count } else { 0 });
        }
        let text = program.screen(80, 24).press("3").text();
        let line = text.lines().find_map(|line| line.split_once("10.0 ms┤"));
        let (chart, _) = line.unwrap().1.split_once('│').unwrap();
        let pieces = Vec::from_iter(chart.split_whitespace());
        assert_eq!(pieces.len(), 2, "{text}");
        assert!((4..=6).contains(&chart.matches(' ').count()), "{text}");
        assert!(chart.matches('⠉').count() >= 15, "{text}");
    }
}

#[test]
fn time_outside_every_layer_has_a_row_and_a_share() {
    let file = data("cases/time-outside-layers.json");
    let profile = &report(&[&file])[0];
    assert_eq!(profile["networks"][0]["outside_layers_ns"], 900_000);
    for rows in ["layers", "kinds", "backends"] {
        let [row] = items(&profile[rows]) else {
            panic!("{profile}");
        };
        let shares = json!([row["share_of_inference"], row["share"]]);
        assert_eq!(shares, json!([0.25, 1.0]));
    }
    assert_eq!(
        profile["phases"],
        json!({
            "startup_ns": null, "inference_ns": 1_200_000, "between_ns": 2_000_000,
            "longest_gap_ns": 1_000_000, "inferences_per_s": 1e9 / 1.4e6,
        })
    );

    let text = succeed(&["report", &file]);
    assert_says(&text, "with 25.0% of inference time (9.4% of the run)");
    assert_says(
        &text,
        "75.0% of inference time is outside every layer: 300 us",
    );
    let mut console = Console::new(&load(&[file], HISTORY).into_shared(), 80, 24);
    for keys in ["3", "v"] {
        let text = console.press(keys).text();
        let row = text.lines().find(|line| line.contains("(outside layers)"));
        assert_says(row.unwrap(), "900 us   75.0%");
        console.press("\r").shows("belongs to no known layer");
    }
}

#[test]
fn a_profile_without_start_times_has_no_phases() {
    let file = model_capture("synthetic-old.json");
    assert_eq!(report(&[&file])[0]["phases"], Value::Null);
    assert_says(&succeed(&["report", &file]), "has no start times");
}
