//! `gatorscope bench`, on real processes.

use std::process::Command;

use nix::sys::signal::Signal;

use super::*;
use crate::process::hungry;
use crate::support::apps::{Load, camera_app, model, releases, slow_app};

fn json_of(finished: &Finished) -> Value {
    serde_json::from_str(&finished.out).unwrap_or_else(|_| panic!("{}", finished.errors))
}

#[test]
fn commands_take_turns_and_the_kept_recordings_give_the_same_answer() {
    let scratch = Scratch::new();
    let (order, kept) = (scratch.path("order"), scratch.path("kept"));
    let [before, after] = [("a", 0), ("b", 64)]
        .map(|(mark, mib)| format!("printf {mark} >>{order}; {} 120 {mib} 0", hungry()));
    let arguments = [
        "bench",
        &before,
        &after,
        "--runs",
        "3",
        "--keep",
        &kept,
        "--json",
        "--fail-over",
        "500%",
    ];
    let finished = run(&arguments);
    assert_eq!(
        (finished.status.code(), read(&order)),
        (Some(3), b"abbaab".to_vec())
    );

    let comparison = json_of(&finished);
    assert_eq!(
        item_with(&comparison["program"], "name", "peak memory")["verdict"],
        "slower"
    );
    assert_eq!(
        item_with(&comparison["program"], "name", "CPU time")["verdict"],
        "same"
    );
    assert_eq!(
        json!([
            comparison["after"]["command"],
            comparison["after"]["processes"]
        ]),
        json!([after, 3])
    );

    let files = ["before", "after"].map(|side| format!("{kept}/{side}.pcapng"));
    let again = run(&[
        "compare",
        &files[0],
        &files[1],
        "--json",
        "--fail-over",
        "500%",
    ]);
    assert_eq!(json_of(&again), comparison);
    assert!(fail(&arguments, 1).contains("before.pcapng exists; --force replaces it"));
    assert_eq!(read(&order).len(), 6);
}

#[test]
fn a_command_that_fails_ends_the_benchmark_with_its_last_words() {
    let finished = run(&["bench", "true", "(echo 'no such model' >&2; exit 7) | cat"]);
    assert_eq!(finished.status.code(), Some(1));
    assert!(
        finished.errors.contains("run 1 of (echo") && finished.errors.contains("\n  no such model"),
        "{}",
        finished.errors
    );
    assert!(
        finished
            .out
            .starts_with("Cannot judge: the later program failed."),
        "{}",
        finished.out
    );
}

#[test]
fn a_signal_ends_the_program_and_leaves_no_files() {
    let (scratch, temporary) = (Scratch::new(), Scratch::new());
    let pid = scratch.path("pid");
    let mut command = Command::new(BINARY);
    command.env("TMPDIR", temporary.path(""));
    let bench =
        Piped::spawn(command.args(["bench", &format!("echo $$ >{pid}; exec sleep 600"), "true"]));
    let pid: u32 = eventually("the program runs", || {
        std::fs::read_to_string(&pid).ok()?.trim().parse().ok()
    });
    send_signal(bench.child.id(), Signal::SIGTERM);

    let finished = bench.finish();
    assert!(
        finished.status.code() == Some(1) && finished.errors.contains("interrupted"),
        "{}",
        finished.errors
    );
    assert!(!std::path::Path::new(&format!("/proc/{pid}")).exists());
    assert_eq!(temporary.files(), [] as [std::path::PathBuf; 0]);
}

#[test]
fn a_terminal_shows_progress_and_then_the_comparison() {
    let scratch = Scratch::new();
    let go = scratch.path("go");
    let waiting = format!("until [ -e {go} ]; do sleep 0.01; done");
    let mut terminal = Terminal::start(&["bench", "true", &waiting, "--runs", "2"]);
    terminal.shows("1/4 runs");
    scratch.write("go", "");
    terminal.shows("run time").shows("q quit").press("q");
    assert_eq!(terminal.exit_code(), 0);
}

#[test]
#[ignore = "needs g++ and perf"]
fn a_function_keeps_its_row_when_a_namesake_begins_to_run() {
    let scratch = Scratch::new();
    let source = "volatile long sum;
        template <class T> [[gnu::noipa]] void work(T) { for (long i = 0; i < 100'000'000; ++i) sum = i; }
        int main(int count, char**) { work(1); if (count > 1) work(1.0); }";
    let (source, program) = (scratch.write("work.cpp", source), scratch.path("work"));
    output(Command::new("g++").args(["-O1", &source, "-o", &program]));

    let after = format!("{program} both");
    let options = ["--stacks", "--runs", "2", "--json", "--full"];
    let comparison = json_of(&run(&[&["bench", &program, &after], &options[..]].concat()));
    let rows = items(&comparison["functions"]).iter();
    let rows = rows.filter(|row| row["name"].as_str().unwrap().contains("work"));
    let mut sides = Vec::from_iter(
        rows.map(|row| ["before_ns", "after_ns"].map(|it| row[it].as_f64() > Some(0.0))),
    );
    sides.sort_unstable();
    assert_eq!(sides, [[false, true], [true, true]], "{comparison}");
}

#[test]
#[ignore = "needs perf"]
fn a_program_without_layers_is_answered_by_its_functions() {
    let [before, after] = [100, 400].map(|millis| format!("{} {millis} 0 0", hungry()));
    let finished = run(&[
        "bench",
        &before,
        &after,
        "--stacks",
        "--runs",
        "3",
        "--json",
        "--fail-over",
        "10%",
    ]);
    let comparison = json_of(&finished);
    assert_eq!(finished.status.code(), Some(3));
    assert_eq!(
        json!([
            comparison["functions"][0]["verdict"],
            comparison["functions_per"]
        ]),
        json!(["slower", "run"])
    );
    assert_eq!(
        item_with(&comparison["program"], "name", "CPU time")["verdict"],
        "slower"
    );
}

/// The names of the slower layers, when `bench` has run beside two busy processes.
/// The manual allows `bench` to miss one slowdown in twenty, so it gets a second trial if it names nothing.
fn slower_in_bench([before, after]: [String; 2]) -> Vec<String> {
    let _load = Load::start();
    let trial = || {
        let comparison = json_of(&run(&[
            "bench",
            &before,
            &after,
            "--json",
            "--fail-over",
            "10%",
        ]));
        let layers = items(&comparison["networks"][0]["layers"]).iter();
        let slower = layers.filter(|layer| layer["verdict"] == "slower");
        Vec::from_iter(slower.map(|layer| layer["name"].as_str().unwrap().to_owned()))
    };
    match trial() {
        names if names.is_empty() => trial(),
        names => names,
    }
}

#[test]
#[ignore = "needs Arm NN, perf and the shared models"]
fn a_real_layer_that_is_a_quarter_slower_is_named_on_a_busy_machine() {
    for release in releases() {
        let program = slow_app(release);
        let model = model("kws_ref_model");
        let commands = [0, 25].map(|percent| {
            format!("SLOW_LAYER=2 SLOW_PERCENT={percent} {program} -n 4 --pause-ms 0 {model}")
        });
        assert_eq!(slower_in_bench(commands), ["Conv2D:0:2"], "{release}");
    }
}

#[test]
#[ignore = "needs Arm NN and perf"]
fn a_layer_whose_workers_are_a_quarter_slower_is_named_on_a_busy_machine() {
    let program = camera_app("20.08");
    let commands =
        [4, 5].map(|millis| format!("{program} --frames 8 --width 100 --pool-ms {millis}"));
    let slower = slower_in_bench(commands);
    assert!(
        matches!(&slower[..], [name] if name.starts_with("DebugLayer")),
        "{slower:?}"
    );
}
