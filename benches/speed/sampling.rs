//! What profiling costs the application and ourselves, beside `perf record --call-graph dwarf` and `perf report`.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStderr, Command, Stdio};

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use serde_json::Value;

use crate::apps::{camera_app, releases};
use crate::process::{BINARY, unique_name};
use crate::{heading, median, row, run_quietly};

/// Two processes of one program differ by more than the cost, so a slowdown is the median of many rounds.
const ROUNDS: usize = 101;
/// The true median is within this many ranks of the measured one, nine times in ten.
const DOUBTFUL_RANKS: usize = 8;
/// The machine's speed drifts within a second, so the processes of a round take this many short turns each.
const TURNS: usize = 25;

struct Profiler<'a> {
    title: &'a str,
    file: String,
    record: String,
    report: &'a [&'a str],
}

impl Profiler<'_> {
    /// The words that go before a program's, to record it in a new file.
    fn words(&self) -> Vec<&str> {
        _ = std::fs::remove_file(&self.file);
        Vec::from_iter(self.record.split_whitespace().chain([&self.file, "--"]))
    }
}

pub fn run() {
    let scratch = tempfile::tempdir().unwrap();
    let file = |title: &str| format!("{}/{}", scratch.path().display(), title.replace(' ', ""));
    let ours = |title: &'static str| {
        let options = title.trim_start_matches("gatorscope");
        Profiler {
            title,
            file: file(title),
            record: format!("{BINARY} {options} -n {} -w", unique_name()),
            report: &[BINARY, "report"],
        }
    };
    let titles = [
        "gatorscope",
        "--timeline",
        "--stacks",
        "--timeline --stacks",
    ];
    let mut profilers = Vec::from(titles.map(ours));
    if which::which("perf").is_ok() {
        // The two options after `-q` spare perf work that has nothing to do with the program.
        let record = "perf record -q -N --no-bpf-event -e cpu-clock -F 1000 --call-graph dwarf,32768 --switch-events -o";
        profilers.push(Profiler {
            title: "perf",
            file: file("perf"),
            record: record.into(),
            report: &["perf", "report", "--stdio", "-i"],
        });
    }

    heading(&[
        "Arm NN",
        "An inference",
        "Profiler",
        "Slowdown",
        "Its CPU time, ms",
        "Recording, kB",
    ]);
    // camera_app's planted problems run for a fixed CPU time, which would hide a slowdown, so it only runs inferences.
    // Part of the cost is the same for every inference, so the cases differ in an inference's length.
    let cases = [
        ("20.08", "2000", 1),
        ("20.08", "1000", 2),
        ("23.08", "1000", 12),
    ];
    for (release, width, frames_a_turn) in cases {
        if !releases().contains(&release) {
            continue;
        }
        let app = camera_app(release);
        let program = [&app, "--width", width];
        let (slowdowns, turn_ns) = slowdowns(&profilers, &program, frames_a_turn);
        let frames = (2 * TURNS * frames_a_turn).to_string();
        for (profiler, slowdown) in profilers.iter().zip(slowdowns) {
            let own_cpu_ns = median(|| {
                let before = children_cpu_ns();
                let words = [&profiler.words(), &program[..], &["--frames", &frames]].concat();
                let programs_ns = figures_of(&words)("process_cpu_ns");
                run_quietly(&[profiler.report, &[&profiler.file]].concat());
                children_cpu_ns() - before - programs_ns
            });
            let bytes = std::fs::metadata(&profiler.file).unwrap().len();
            row(&[
                release,
                &format!("{:.1} ms", turn_ns / frames_a_turn as f64 / 1e6),
                &format!("`{}`", profiler.title),
                &slowdown,
                &format!("{:.0}", own_cpu_ns / 1e6),
                &format!("{:.0}", bytes as f64 / 1e3),
            ]);
        }
    }
}

/// A camera_app that runs a few frames whenever it is told to.
struct TakingTurns {
    child: Child,
    lines: Lines<BufReader<ChildStderr>>,
}

impl TakingTurns {
    fn start(words: &[&str], frames_a_turn: usize) -> Self {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]);
        command.args(["--frames", "1000000", "--turn", &frames_a_turn.to_string()]);
        command.stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.stdout(Stdio::null()).spawn().unwrap();
        let lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut started = Self { child, lines };
        started.await_turn();
        started
    }

    /// How long all its frames have taken so far.
    fn await_turn(&mut self) -> f64 {
        let time = |line: String| line.strip_prefix("turn ")?.parse().ok();
        self.lines
            .by_ref()
            .map(Result::unwrap)
            .find_map(time)
            .unwrap()
    }

    fn take_turn(&mut self) -> f64 {
        self.child.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
        self.await_turn()
    }

    fn finish(mut self) {
        assert!(self.child.wait().unwrap().success());
    }
}

/// Each profiler's median slowdown with its 90% confidence interval, and the median time of a bare turn.
/// Each process's time for all its turns is set against the bare one of its round.
fn slowdowns(
    profilers: &[Profiler<'_>],
    program: &[&str],
    frames_a_turn: usize,
) -> (Vec<String>, f64) {
    let mut percents = vec![Vec::new(); profilers.len()];
    let mut bare_times = Vec::new();
    for round in 0..ROUNDS {
        // The process that starts last runs about 0.5% faster, so the processes start in a changing order.
        let count = profilers.len() + 1;
        let mut processes = BTreeMap::new();
        for nth in shuffled(count, (round, TURNS)) {
            let prefix = profilers.get(nth).map_or(Vec::new(), Profiler::words);
            let words = [&prefix, program].concat();
            processes.insert(nth, TakingTurns::start(&words, frames_a_turn));
        }

        // The turns' order changes too, so that no process always pays for the profiler of the one before it.
        let mut times = vec![0.0; count];
        for turn in 0..TURNS {
            for nth in shuffled(count, (round, turn)) {
                times[nth] = processes.get_mut(&nth).unwrap().take_turn();
            }
        }
        for process in processes.into_values() {
            process.finish();
        }

        let bare_ns = times[profilers.len()];
        bare_times.push(bare_ns / TURNS as f64);
        for (all, time) in percents.iter_mut().zip(&times) {
            all.push(100.0 * (time / bare_ns - 1.0));
        }
    }

    let middle = ROUNDS / 2;
    let describe = |mut all: Vec<f64>| {
        all.sort_by(f64::total_cmp);
        let [low, high] = [middle - DOUBTFUL_RANKS, middle + DOUBTFUL_RANKS].map(|rank| all[rank]);
        format!("{:+.1}% ({low:+.1} to {high:+.1})", all[middle])
    };
    bare_times.sort_by(f64::total_cmp);
    (
        percents.into_iter().map(describe).collect(),
        bare_times[middle],
    )
}

/// The numbers below `count`, in an order that depends only on `seed`.
fn shuffled(count: usize, seed: (usize, usize)) -> Vec<usize> {
    let mut order = Vec::from_iter(0..count);
    order.sort_by_key(|nth| BuildHasherDefault::<DefaultHasher>::new().hash_one((nth, seed)));
    order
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
