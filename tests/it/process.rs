//! The process's own counters: of a launched program, a connected one, and one that `--pid` names. And `--duration`.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::*;

const MIB: f64 = (1 << 20) as f64;

/// The path of `tests/programs/hungry.c`, compiled.
pub fn hungry() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        let path = format!("{}/hungry", env!("CARGO_TARGET_TMPDIR"));
        let source = project("tests/programs/hungry.c");
        output(Command::new("cc").args(["-O1", &source, "-o", &path]));
        path
    });
    &PATH
}

/// Runs plain mode, with JSON lines, on a socket of its own.
fn launch(options: &[&str], program: &[&str]) -> Finished {
    run(&[&["-n", &unique_name(), "--json"], options, &["--"], program].concat())
}

/// As [`launch`], for a script in which `$app` is an Arm NN application.
fn launch_script(options: &[&str], script: &str) -> Finished {
    let name = unique_name();
    let script = format!("app='{BINARY} target -n {name} --inferences 3'; {script}");
    run(&[
        &["-n", &name, "--json"],
        options,
        &["--", "sh", "-c", &script],
    ]
    .concat())
}

#[track_caller]
fn only_summary(finished: &Finished) -> Value {
    let mut all = summaries(&finished.out);
    assert_eq!(all.len(), 1, "{}{}", finished.out, finished.errors);
    all.remove(0)
}

fn figure(summary: &Value, name: &str, field: &str) -> f64 {
    counter(summary, name)[field].as_f64().unwrap()
}

/// The names of the counters that have values.
fn sampled(summary: &Value) -> Vec<&str> {
    let rows = items(&summary["counters"]).iter();
    let rows = rows.filter(|row| row["samples"] != 0);
    rows.map(|row| row["name"].as_str().unwrap()).collect()
}

/// The kinds of event, without notes.
fn events(out: &str) -> Vec<String> {
    let kind = |line: &Value| line["event"].as_str().unwrap().to_owned();
    let mut kinds = Vec::from_iter(json_lines(out).iter().map(kind));
    kinds.retain(|kind| kind != "note");
    kinds
}

#[track_caller]
fn assert_totals_match(summary: &Value, own: &Value, tolerance: f64) {
    for (name, field) in [("CPU time", "cpu_ns"), ("Page faults", "page_faults")] {
        let ratio = figure(summary, name, "raw_sum") / own[field].as_f64().unwrap();
        assert!(
            (ratio - 1.0).abs() < tolerance,
            "{name} is {ratio} of {own}"
        );
    }
}

#[test]
fn a_launched_programs_totals_are_its_own() {
    let finished = launch(&["--period", "10ms"], &[hungry(), "400", "32", "0"]);
    let summary = only_summary(&finished);
    assert_eq!(
        [&summary["protocol"], &summary["process"]],
        ["process", "hungry"]
    );
    assert_totals_match(&summary, &json_lines(&finished.errors)[0], 0.05);

    let peak = figure(&summary, "Resident memory", "raw_max") / MIB;
    assert!((32.0..36.0).contains(&peak), "{peak}");
    assert_eq!(figure(&summary, "Threads", "raw_max"), 1.0);
    assert_eq!(counter(&summary, "CPU time")["id"], 200_000);
    assert_eq!(faults(&summary), [""; 0]);
}

#[test]
fn children_are_added_in_and_counted_once() {
    let finished = launch(&["--period", "10ms"], &[hungry(), "400", "16", "3"]);
    let summary = only_summary(&finished);
    assert_totals_match(&summary, &json_lines(&finished.errors)[0], 0.05);
    assert_eq!(figure(&summary, "Threads", "raw_max"), 4.0);
    assert!(figure(&summary, "Resident memory", "raw_max") > 64.0 * MIB);
}

#[test]
fn children_too_brief_to_be_seen_are_in_the_totals() {
    let script = format!(
        "for run in 1 2 3 4 5 6 7 8 9 10; do {} 10 4 0; done",
        hungry()
    );
    let finished = launch(&[], &["sh", "-c", &script]);
    let runs = json_lines(&finished.errors);
    let faults: f64 = runs
        .iter()
        .map(|run| run["page_faults"].as_f64().unwrap())
        .sum();
    let ratio = figure(&only_summary(&finished), "Page faults", "raw_sum") / faults;
    assert!((1.0..1.1).contains(&ratio), "{ratio}");
}

#[test]
fn a_program_that_ends_at_once_is_one_target_and_gives_its_status() {
    for options in [&[][..], &["--stacks"]] {
        let finished = launch(options, &["false"]);
        assert_eq!(finished.status.code(), Some(1));
        assert!(figure(&only_summary(&finished), "Page faults", "raw_sum") > 0.0);
    }
}

#[test]
fn a_connected_application_has_the_counters_too_and_its_events_are_those_of_its_wire() {
    let name = unique_name();
    let host = Piped::start(&["-n", &name, "--json", "--period", "10ms"]);
    host.prints("Listening");
    succeed(&["target", "-n", &name, "--inferences", "3"]);
    host.prints(r#""event":"closed""#);

    let finished = host.interrupt();
    let summary = only_summary(&finished);
    let mut events = events(&finished.out);
    events.retain(|kind| kind != "finding");
    assert_eq!(
        events,
        ["connected", "metadata", "directory", "closed", "summary"]
    );
    assert_eq!(summary["protocol"], "armnn");
    assert_eq!([&summary["packets_in"], &summary["packets_out"]], [2, 1]);
    assert_eq!(summary.get("other_sources"), None);
    assert!(figure(&summary, "Resident memory", "raw_max") > MIB);
}

#[test]
fn a_script_and_the_application_that_it_starts_are_one_target() {
    let finished = launch_script(&[], &format!("{} 200 1 0; $app; true", hungry()));
    let summary = only_summary(&finished);
    assert_eq!(
        [&summary["protocol"], &summary["process"]],
        ["armnn", "toy-network"]
    );
    assert!(figure(&summary, "CPU time", "total") > 0.2);
}

#[test]
fn the_screen_goes_on_to_a_scripts_second_application() {
    let name = unique_name();
    let app = format!("{BINARY} target -n {name} --name");
    let script = format!("{app} first --inferences 1; {app} second");
    Terminal::start(&["-n", &name, "--", "sh", "-c", &script])
        .shows("second  pid")
        .press("[")
        .shows("first  pid")
        .shows("disconnected")
        .press("t")
        .shows("no runtime of this program is connected")
        .press("q")
        .exit_code();
}

#[test]
fn with_a_selection_only_the_named_counters_start() {
    let select = |list| {
        let finished = launch_script(&["--select", list], "$app");
        let selections = events(&finished.out);
        let selections = selections
            .iter()
            .filter(|kind| *kind == "selection")
            .count();
        (only_summary(&finished), selections)
    };
    // The sampler's own id 4 is another counter.
    let (summary, selections) = select("4");
    assert_eq!((sampled(&summary), selections), (vec!["Inferences run"], 1));
    assert_eq!(summary["granted"]["ids"], json!([4]));

    let (summary, _) = select("Inferences run,CPU time,200002");
    assert_eq!(
        sampled(&summary),
        ["Inferences run", "CPU time", "Resident memory"]
    );
    assert_eq!(summary["granted"]["ids"], json!([4, 200_000, 200_002]));
    let first = |name| counter(&summary, name)["first"][0].as_i64().unwrap();
    assert!(first("CPU time") < first("Inferences run"));
}

#[test]
fn a_name_that_no_source_has_is_a_warning_and_the_rest_are_sampled() {
    let finished = launch(&["--select", "CPU time,CPU tiem"], &["true"]);
    assert!(
        finished.out.contains(r#"no counter matches \"CPU tiem\""#),
        "{}",
        finished.out
    );
    assert_eq!(sampled(&only_summary(&finished)), ["CPU time"]);
}

#[test]
fn a_command_file_starts_with_arm_nn_and_ends_with_it() {
    let scratch = Scratch::new();
    let file = scratch.write("commands", "SET 10000 4\nWAIT 1s\nLIST\n");
    let finished = launch_script(&["-f", &file], "$app; sleep 1");
    assert_eq!(sampled(&only_summary(&finished)), ["Inferences run"]);
    assert!(!finished.out.contains("not sent"), "{}", finished.out);
}

#[test]
fn the_echo_has_only_the_wire_unless_all_is_asked_for() {
    let kinds = |option| {
        let out = launch_script(&[option, "--select", "4,CPU time"], "$app").out;
        let mut packets = json_lines(&out);
        packets.retain(|line| line["event"] == "packet");
        let selection = packets.iter().find(|line| line["code"] == "0/4").unwrap();
        // The header, 100,000 microseconds, and uid 4.
        assert_eq!(selection["hex"], "0000040006000000a08601000400");
        packets
            .iter()
            .any(|line| line["kind"] == "process counters")
    };
    assert_eq!([kinds("-e"), kinds("--echo-all")], [false, true]);
}

#[test]
fn the_picker_shows_what_runs_and_stops_what_is_unpicked() {
    let mut terminal = Terminal::start(&["-n", &unique_name(), "--", "sleep", "1000"]);
    terminal
        .shows("[x] CPU time")
        .shows("peak memory")
        .shows("This program has not connected")
        .press(" ")
        .shows("[-] CPU time")
        .press("\r")
        .shows("[ ] CPU time")
        .shows("[x] Resident memory")
        .press("\ta")
        .shows("process counters");
    assert_eq!(terminal.press("q").exit_code(), 0);
}

#[test]
fn pid_measures_a_running_process_from_then_until_it_ends() {
    // The shell first uses time that must not be counted, and afterwards waits to be let go.
    let script = format!("{0} 300 8 0 >&2; {0} 400 16 1 wait; read line", hungry());
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).stdout(Stdio::piped());
    let mut process = Piped::with_input(&mut shell, Stdio::piped());
    let pid = process.prints("ready").child.id().to_string();
    let options = ["--json", "--echo-all", "--period", "10ms", "--pid", &pid];
    let host = Piped::start(&[&["-n", &unique_name()], &options[..]].concat());
    host.prints("process counters");

    let mut input = process.child.stdin.take().unwrap();
    input.write_all(b"\n").unwrap();
    let printed = process.until(|out| out.ends_with("}\n"));
    let own = json_lines(printed.trim_start_matches("ready\n")).remove(0);
    // The last figures of a process that is not our child vanish with it, so it must live until we have looked again.
    let looks = |out: &str| out.matches("process counters").count();
    let so_far = looks(&host.until(|_| true));
    host.until(|out| looks(out) > so_far + 5);
    drop(input);

    let finished = host.finish();
    let summary = only_summary(&finished);
    assert_eq!(
        (finished.status.code(), summary["pid"].to_string()),
        (Some(0), pid)
    );
    assert_totals_match(&summary, &own, 0.05);
}

#[test]
fn pid_leaves_the_process_running_and_the_screen_outlasts_it() {
    let mut process = Piped::spawn(Command::new("sleep").arg("1000"));
    let pid = process.child.id().to_string();
    succeed(&["-n", &unique_name(), "--pid", &pid, "--duration", "50ms"]);
    assert_eq!(process.child.try_wait().unwrap(), None);

    let mut terminal = Terminal::start(&["-n", &unique_name(), "--pid", &pid]);
    terminal.shows("sleep 1000");
    drop(process);
    terminal
        .shows("closed")
        .press("5")
        .shows("the process has ended");
    assert_eq!(terminal.press("q").exit_code(), 0);
}

#[test]
fn a_pid_that_is_no_process_is_an_error_and_leaves_no_recording() {
    let scratch = Scratch::new();
    let (name, path) = (unique_name(), scratch.path("run.pcapng"));
    let errors = fail(&["-n", &name, "-w", &path, "--pid", "2147483647"], 1);
    assert!(
        errors.contains("process 2147483647: there is no such process"),
        "{errors}"
    );
    assert_eq!(scratch.files().len(), 0);
    fail(&["--pid", "0"], 2);
    fail(&["--pid", "1", "--", "true"], 2);
}

const DEMOS: [&[&str]; 4] = [
    &["--demo"],
    &["annotate", "--demo"],
    &["driver", "--demo"],
    &["connect", "--demo"],
];

#[test]
fn duration_ends_plain_mode_for_every_live_source() {
    let name = unique_name();
    let hosts = DEMOS.map(|demo| Piped::start(&[demo, &["--json", "--duration", "2s"]].concat()));
    for (demo, finished) in DEMOS.iter().zip(hosts.map(Piped::finish)) {
        assert!(finished.status.success(), "{demo:?}: {}", finished.errors);
        assert_ne!(only_summary(&finished)["packets_in"], 0, "{demo:?}");
    }
    succeed(&["-n", &name, "--duration", "10ms"]);
    succeed(&["-n", &name, "--duration", "10ms", "--", "sleep", "1000"]);
    assert!(fail(&["--duration", "10"], 2).contains("as in 10s"));
}

#[test]
fn duration_stops_the_capture_and_keeps_the_screen_for_every_live_source() {
    let name = unique_name();
    let launched = ["-n", &name, "--", "sleep", "1000"];
    let start = |source: &[&str]| {
        let (subcommand, rest) = source.split_at(usize::from(!source[0].starts_with('-')));
        Terminal::start(&[subcommand, &["--duration", "2s"], rest].concat())
    };
    let mut terminals = Vec::from_iter(DEMOS.into_iter().chain([&launched[..]]).map(start));
    for terminal in &mut terminals {
        terminal.shows("--duration has run out").shows(" closed ");
        terminal
            .press("s")
            .shows("the target has closed its connection");
    }
    terminals[4].shows("ended with      SIGTERM");
    for terminal in &mut terminals {
        assert_eq!(terminal.press("q").exit_code(), 0);
    }
}

#[test]
fn duration_leaves_a_connected_application_running() {
    let name = unique_name();
    let mut terminal = Terminal::start(&["-n", &name, "--duration", "3s"]);
    await_listener(&name);
    let mut application = Piped::start(&["target", "-n", &name]);
    terminal
        .shows("toy-network")
        .shows("--duration has run out");
    let status = terminal.press("q").exit_code();
    terminal.shows("1 connection handed to a background process");
    assert_eq!((status, application.child.try_wait().unwrap()), (0, None));
}

#[test]
fn where_perf_is_refused_the_rest_works_and_one_line_says_so() {
    for (options, missing) in [
        (&[][..], None),
        (&["--timeline"], Some("no CPU times")),
        (&["--timeline", "--stacks"], Some("no call stacks")),
    ] {
        let name = unique_name();
        let application = ["--", BINARY, "target", "-n", &name, "--inferences", "3"];
        let arguments = [&["-n", &name, "--json"], options, &application].concat();
        let finished = Piped::spawn(without_perf().args(arguments)).finish();
        let summary = only_summary(&finished);
        assert!(finished.status.success() && figure(&summary, "CPU time", "total") > 0.0);
        assert_eq!(summary["inferences"], if missing.is_some() { 3 } else { 0 });

        let mut lines = json_lines(&finished.out);
        lines.retain(|line| line["event"] == "finding" || line["event"] == "warning");
        assert_eq!(lines.len(), usize::from(missing.is_some()), "{lines:?}");
        if let Some(missing) = missing {
            let message = lines[0]["message"].as_str().unwrap();
            assert!(
                message.contains(missing) && message.contains("--cap-add PERFMON"),
                "{message}"
            );
            assert_eq!(summary["findings"][0]["count"], 1);
        }
    }
}

#[test]
#[ignore = "needs perf"]
fn the_timeline_of_a_connected_application_does_not_switch_its_stacks_off() {
    let name = unique_name();
    let host = Piped::start(&[
        "-n",
        &name,
        "--json",
        "--echo-all",
        "--timeline",
        "--stacks",
    ]);
    host.prints("Listening");
    let target = Piped::start(&["target", "-n", &name]);
    host.prints(r#""switches on, stacks on""#)
        .prints("timeline messages");
    drop(target);
    let out = host.interrupt().out;
    assert!(!out.contains("stacks off"), "{out}");
}

#[test]
fn an_old_recording_gives_way_to_a_failure_only_if_stacks_were_asked_for() {
    let scratch = Scratch::new();
    for (options, is_kept) in [(&[][..], true), (&["--stacks"], false)] {
        let path = scratch.write("run.pcapng", "old");
        launch(&[options, &["-w", &path, "--force"]].concat(), &["false"]);
        assert_eq!(read(&path) == b"old", is_kept);
    }
}
