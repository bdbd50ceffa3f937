//! What profiling costs the application and ourselves, beside `perf record --call-graph dwarf` and `perf report`.

use std::process::Command;

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;

use crate::apps::{camera_app, releases};
use crate::process::{BINARY, unique_name};
use crate::{heading, median, row, run_quietly};

/// Two processes of one program differ by more than the cost, so a slowdown takes many short rounds.
const ROUNDS: usize = 101;
/// The true median is within this many ranks of the measured one, nine times in ten.
const DOUBTFUL_RANKS: usize = 8;

struct Profiler<'a> {
    title: &'a str,
    record: Vec<&'a str>,
    report: Vec<&'a str>,
}

pub fn run() {
    let scratch = tempfile::tempdir().unwrap();
    let file = scratch.path().join("recording");
    let (path, name) = (file.to_str().unwrap(), unique_name());
    let ours = |title: &'static str, options: &[&'static str]| Profiler {
        title,
        record: [&[BINARY, "-n", &name, "-w", path], options, &["--"]].concat(),
        report: vec![BINARY, "report", path],
    };
    let mut profilers = vec![
        ours("`gatorscope`", &[]),
        ours("`--timeline`", &["--timeline"]),
        ours("`--stacks`", &["--stacks"]),
        ours("`--timeline --stacks`", &["--timeline", "--stacks"]),
    ];
    if which::which("perf").is_ok() {
        // The two options after `-q` spare perf work that has nothing to do with the program.
        let record = "perf record -q -N --no-bpf-event -e cpu-clock -F 1000 --call-graph dwarf,32768 --switch-events -o";
        profilers.push(Profiler {
            title: "`perf`",
            record: record.split(' ').chain([path, "--"]).collect(),
            report: vec!["perf", "report", "--stdio", "-i", path],
        });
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
        // So it only runs inferences: for a tenth of a second, or for a second.
        let (few, many) = match release {
            "20.08" => ("10", "100"),
            _ => ("30", "300"),
        };
        let app = camera_app(release);
        let truth = |record: &[&str], frames| {
            _ = std::fs::remove_file(path);
            figures_of(&[record, &[&app, "--frames", frames]].concat())
        };

        let slowdowns = slowdowns(&profilers, |record| truth(record, few)("loop_ns"));
        for (profiler, slowdown) in profilers.iter().zip(slowdowns) {
            let own_cpu_ns = median(|| {
                let before = children_cpu_ns();
                let programs_ns = truth(&profiler.record, many)("process_cpu_ns");
                run_quietly(&profiler.report);
                children_cpu_ns() - before - programs_ns
            });
            row(&[
                release,
                profiler.title,
                &slowdown,
                &format!("{:.0}", own_cpu_ns / 1e6),
                &format!("{:.0}", file.metadata().unwrap().len() as f64 / 1e3),
            ]);
        }
    }
}

/// Each profiler's median slowdown, with its 90% confidence interval. Each run is set against the bare one of its round.
fn slowdowns(profilers: &[Profiler<'_>], loop_ns: impl Fn(&[&str]) -> f64) -> Vec<String> {
    let mut records = Vec::from_iter(profilers.iter().map(|profiler| &profiler.record[..]));
    records.push(&["env"]);
    let mut percents = vec![Vec::new(); profilers.len()];
    for round in 0..ROUNDS {
        let mut times = vec![0.0; records.len()];
        // Each takes its turn at going first.
        for nth in (0..records.len()).map(|nth| (nth + round) % records.len()) {
            times[nth] = loop_ns(records[nth]);
        }
        for (all, time) in percents.iter_mut().zip(&times) {
            all.push(100.0 * (time / times[profilers.len()] - 1.0));
        }
    }

    let describe = |mut all: Vec<f64>| {
        all.sort_by(f64::total_cmp);
        let middle = ROUNDS / 2;
        let [low, high] = [middle - DOUBTFUL_RANKS, middle + DOUBTFUL_RANKS].map(|rank| all[rank]);
        format!("{:+.1}% ({low:+.1} to {high:+.1})", all[middle])
    };
    percents.into_iter().map(describe).collect()
}

pub fn children_cpu_ns() -> f64 {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).unwrap();
    (usage.user_time() + usage.system_time()).num_nanoseconds() as f64
}

/// Runs camera_app, and gives by name the figures that it measured itself.
pub fn figures_of(words: &[&str]) -> impl Fn(&str) -> f64 + use<> {
    let finished = Command::new(words[0]).args(&words[1..]).output().unwrap();
    let errors = String::from_utf8_lossy(&finished.stderr);
    assert!(finished.status.success(), "{errors}");
    let line = errors.lines().find(|line| line.contains("loop_ns"));
    let figures: Value = serde_json::from_str(line.unwrap()).unwrap();
    move |name| figures[name].as_f64().unwrap()
}
