//! What sampling costs the application and ourselves, beside `perf record --call-graph dwarf` and `perf report`.

use std::path::Path;
use std::process::{Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::apps::{camera_app, releases};
use crate::process::{BINARY, unique_name};
use crate::{heading, row};

/// The machine's speed drifts by more than the cost, so each run is set against the bare one of its round.
const ROUNDS: usize = 21;

#[derive(Clone, Copy, Default)]
struct Costs {
    /// The application's loop, by its own clock.
    loop_ns: f64,
    /// The CPU time of the profiler while it records and while it reports.
    own_cpu_ns: f64,
    bytes: f64,
}

pub fn run() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("recording");
    let (path, name) = (file.to_str().unwrap(), unique_name());
    let ours =
        |options: &[&'static str]| [&[BINARY, "-n", &name, "-w", path], options, &["--"]].concat();
    let our_report = vec![BINARY, "report", path];
    let mut profilers = vec![
        ("none", vec!["env"], vec![]),
        ("`gatorscope`", ours(&[]), our_report.clone()),
        ("`--timeline`", ours(&["--timeline"]), our_report.clone()),
        ("`--stacks`", ours(&["--stacks"]), our_report.clone()),
        (
            "`--timeline --stacks`",
            ours(&["--timeline", "--stacks"]),
            our_report,
        ),
    ];
    if which::which("perf").is_ok() {
        let record =
            "perf record -q -e cpu-clock -F 1000 --call-graph dwarf,32768 --switch-events -o";
        let record = record.split(' ').chain([path, "--"]).collect();
        profilers.push((
            "`perf`",
            record,
            vec!["perf", "report", "--stdio", "-i", path],
        ));
    }

    heading(&[
        "Arm NN",
        "Profiler",
        "Slowdown",
        "Its CPU time, ms",
        "Recording, kB",
    ]);
    for release in releases() {
        // camera_app's planted problems run for a fixed CPU time, which would hide a slowdown.
        // So it only runs inferences, for about a second.
        let frames = if release == "20.08" { "100" } else { "300" };
        let app = camera_app(release);
        let program = [&app, "--frames", frames];
        let mut rounds = vec![vec![Costs::default(); profilers.len()]; ROUNDS];
        for (round, costs) in rounds.iter_mut().enumerate() {
            // Each takes its turn at going first.
            for nth in (0..profilers.len()).map(|nth| (nth + round) % profilers.len()) {
                let (_, record, report) = &profilers[nth];
                costs[nth] = measure(record, &program, report, &file);
            }
        }

        for (nth, (title, ..)) in profilers.iter().enumerate().skip(1) {
            let median = |figure: &dyn Fn(Costs, Costs) -> f64| {
                let mut figures =
                    Vec::from_iter(rounds.iter().map(|costs| figure(costs[nth], costs[0])));
                figures.sort_by(f64::total_cmp);
                figures[ROUNDS / 2]
            };
            row(&[
                release,
                title,
                &format!(
                    "{:+.1}%",
                    median(&|with, bare| 100.0 * (with.loop_ns / bare.loop_ns - 1.0))
                ),
                &format!("{:.0}", median(&|with, _| with.own_cpu_ns / 1e6)),
                &format!("{:.0}", median(&|with, _| with.bytes / 1e3)),
            ]);
        }
    }
}

fn children_cpu_ns() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_nanoseconds() as f64
}

fn measure(record: &[&str], program: &[&str], report: &[&str], file: &Path) -> Costs {
    _ = std::fs::remove_file(file);
    let before = children_cpu_ns();
    let mut command = Command::new(record[0]);
    let finished = command.args(&record[1..]).args(program).output().unwrap();
    let errors = String::from_utf8_lossy(&finished.stderr);
    assert!(finished.status.success(), "{errors}");
    if let [reporter, arguments @ ..] = report {
        let mut command = Command::new(reporter);
        assert!(
            command
                .args(arguments)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
    }

    let truth = errors
        .lines()
        .find(|line| line.contains("loop_ns"))
        .unwrap();
    let truth: serde_json::Value = serde_json::from_str(truth).unwrap();
    Costs {
        loop_ns: truth["loop_ns"].as_f64().unwrap(),
        own_cpu_ns: children_cpu_ns() - before - truth["process_cpu_ns"].as_f64().unwrap(),
        bytes: file
            .metadata()
            .map_or(0.0, |metadata| metadata.len() as f64),
    }
}
