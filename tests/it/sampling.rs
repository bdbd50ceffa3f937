//! Sampling real programs. The camera application has planted problems and prints their true sizes; we must find each, on a busy machine.

use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::apps::{Load, camera_app, releases};
use crate::support::*;

/// The weights are smaller than a frame's leak. Arm NN 23.08 copies them in each inference, and `malloc` would
/// otherwise give that touched memory to `keep_frame`, which leaves the page faults to the next copy.
const PROBLEMS: &str =
    "--frames 60 --width 400 --resize-ms 25 --leak-kb 2048 --stall-ms 60 --pool-ms 5";
/// Root without capabilities has an ordinary user's rights to perf, and can still read our files.
const WITHOUT_PRIVILEGE: [&str; 3] = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"];

/// The application's own figures, our live summary, and the report on the recording once the program is deleted.
fn profile(program: &str, launcher: &[&str]) -> [Value; 3] {
    let scratch = Scratch::new();
    let (copy, recording) = (scratch.path("camera"), scratch.path("run.pcapng"));
    output(Command::new("cp").args([program, &copy]));
    let mut command = Command::new("env");
    command
        .args(launcher)
        .args([BINARY, "-n", &unique_name(), "-w", &recording]);
    command.args(["--json", "--timeline", "--stacks", "--", &copy]);
    let finished = Piped::spawn(command.args(PROBLEMS.split(' ')).stdout(Stdio::piped())).finish();
    assert!(finished.status.success(), "{}", finished.errors);

    std::fs::remove_file(&copy).unwrap();
    let truth = json_lines(&finished.errors).remove(0);
    [
        truth,
        summaries(&finished.out).remove(0),
        report(&[recording]).remove(0),
    ]
}

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

#[track_caller]
fn assert_near(what: &str, ours: f64, truth: f64, tolerance: f64) {
    println!("{what}: {:+.1}%", 100.0 * (ours / truth - 1.0));
    assert!(
        (ours / truth - 1.0).abs() <= tolerance,
        "{what} is {ours}, and should be {truth}"
    );
}

fn check_totals(truth: &Value, summary: &Value) {
    let usage = &summary["usage"];
    assert_near(
        "CPU time",
        number(&usage["cpu_ns"]),
        number(&truth["process_cpu_ns"]),
        0.05,
    );
    for name in ["peak_resident_bytes", "page_faults"] {
        assert_near(name, number(&usage[name]), number(&truth[name]), 0.05);
    }
    let between = number(&truth["loop_ns"]) - number(&truth["inference_ns"]);
    assert_near(
        "between inferences",
        number(&summary["phases"]["between_ns"]),
        between,
        0.05,
    );

    // Arm NN 23.08 ends the name with the number of the output.
    let is_pooled = |layer: &&Value| {
        layer["name"]
            .as_str()
            .unwrap()
            .starts_with("DebugLayerAfterframe")
    };
    let layer = items(&summary["layers"]).iter().find(is_pooled).unwrap();
    // The layer's own thread also copies the tensor and prints it, which the workers' clocks leave out.
    let own_thread = number(&truth["inference_cpu_ns"])
        - items(&summary["layers"])
            .iter()
            .filter(|other| *other != layer)
            .map(|other| number(&other["cpu_ns"]))
            .sum::<f64>();
    assert_near(
        "the workers' layer",
        number(&layer["cpu_ns"]),
        number(&truth["pool_cpu_ns"]) + own_thread.max(0.0),
        0.1,
    );
}

fn check_functions(truth: &Value, summary: &Value) {
    const SAMPLE_NS: f64 = 1e6;
    let functions = &summary["functions"];
    let function = |name: &str| {
        let found = items(functions)
            .iter()
            .find(|function| function["name"].as_str().unwrap().contains(name));
        found.unwrap_or_else(|| panic!("no {name} in {functions}"))
    };
    let resize = number(&function("resize_frame")["total"]) * SAMPLE_NS;
    assert_near("resize_frame", resize, number(&truth["resize_cpu_ns"]), 0.1);

    let blend = function("blend");
    assert_eq!(blend["inlined"], true);
    assert!(
        blend["file"].as_str().unwrap().ends_with("camera_app.cpp") && blend["line"].is_u64(),
        "{blend}"
    );

    let faults = |name| number(&function(name)["page_faults"]);
    assert!(faults("keep_frame") > 0.7 * number(&truth["page_faults"]));

    let main = item_with(functions, "name", "main");
    let main_thread = items(&summary["threads"])
        .iter()
        .find(|thread| thread["tid"] == summary["pid"])
        .unwrap();
    let share = number(&main["total"]) / number(&main_thread["samples"]);
    println!("stacks that reach main: {:.1}%", 100.0 * share);
    assert!(share >= 0.95);

    // The field is null where the kernel does not let us sample waits.
    if !main["wait_ns"].is_null() {
        assert_near(
            "the wait in publish",
            number(&function("publish")["wait_ns"]),
            number(&truth["publish_ns"]),
            0.1,
        );
    }
}

#[test]
#[ignore = "needs Arm NN and perf"]
fn every_planted_problem_is_found_at_its_true_size() {
    let is_root = nix::unistd::geteuid().is_root();
    let launchers: &[&[&str]] = if is_root {
        &[&WITHOUT_PRIVILEGE, &[]]
    } else {
        &[&[]]
    };
    for release in releases() {
        let program = camera_app(release);
        let _load = Load::start();
        for launcher in launchers {
            println!("{release} {launcher:?}");
            let [truth, live, recorded] = profile(&program, launcher);
            check_totals(&truth, &recorded);
            check_functions(&truth, &recorded);
            for part in ["usage", "phases", "layers", "functions"] {
                assert_eq!(live[part], recorded[part], "{part}");
            }
        }
    }
}

/// Starts a C++ program under `--stacks`. Its argument is the scratch folder.
fn sample(source: &str, meanwhile: impl FnOnce(&Piped, &Scratch)) -> Value {
    let scratch = Scratch::new();
    let program = scratch.path("program");
    let headers = "#include <cstdio>\n#include <cstring>\n#include <thread>\n#include <sys/mman.h>\n#include <unistd.h>\n";
    output(Command::new("g++").args([
        &scratch.write("program.cpp", [headers, source].concat()),
        "-o",
        &program,
    ]));
    let host = Piped::start(&[
        "-n",
        &unique_name(),
        "--json",
        "--stacks",
        "--",
        &program,
        &scratch.path(""),
    ]);
    meanwhile(&host, &scratch);
    summaries(&host.finish().out).remove(0)
}

#[test]
#[ignore = "needs g++ and perf"]
fn a_thread_that_calls_exec_gets_no_time_afterwards() {
    let source =
        r#"int main() { std::thread([] { execlp("sleep", "sleep", "0.5", nullptr); }).join(); }"#;
    let summary = sample(source, |_, _| {});
    let of_threads: f64 = items(&summary["threads"])
        .iter()
        .map(|thread| number(&thread["cpu_ns"]))
        .sum();
    assert!(
        of_threads > 0.0 && of_threads < 2.0 * number(&summary["usage"]["cpu_ns"]),
        "{summary}"
    );
}

#[test]
#[ignore = "needs g++ and perf"]
fn records_that_are_lost_at_the_very_end_are_a_finding() {
    let source = r#"int main(int, char** argv) {
        chdir(argv[1]);
        fputs("ready\n", stderr);
        while (access("go", F_OK)) usleep(1000);
        for (int i = 0; i < 100; ++i) munmap(memset(mmap(0, 1 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 1 << 20), 1 << 20);
        unlink("go");
    }"#;
    let summary = sample(source, |host, scratch| {
        host.complains("ready");
        send_signal(host.child.id(), Signal::SIGSTOP);
        let go = scratch.write("go", "");
        eventually("the program has made its faults", || {
            (!std::fs::exists(&go).unwrap()).then_some(())
        });
        send_signal(host.child.id(), Signal::SIGCONT);
    });
    let is_of_faults = |finding: &Value| {
        finding["kind"] == "lost-records"
            && finding["message"].as_str().unwrap().contains("page faults")
    };
    assert!(
        items(&summary["findings"]).iter().any(is_of_faults),
        "{}",
        summary["findings"]
    );
}
