//! `report` against `md5sum` on the same file, and each export.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::inputs::{Input, Kind, MB};
use crate::process::BINARY;
use crate::{heading, median, row, run_quietly};

pub fn seconds(program: &str, arguments: &[&str]) -> f64 {
    median(|| {
        let start = Instant::now();
        run_quietly(&[&[program], arguments].concat());
        start.elapsed().as_secs_f64()
    })
}

/// The process's peak memory in MiB, as last seen before it exits.
pub fn peak_memory(arguments: &[&str]) -> f64 {
    let mut child = Command::new(BINARY)
        .args(arguments)
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let mut peak = 0.0;
    while child.try_wait().unwrap().is_none() {
        let status =
            std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        peak = line
            .and_then(|line| line.split_whitespace().next()?.parse().ok())
            .unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(1));
    }
    peak / 1024.0
}

pub fn report() {
    heading(&["Input", "`md5sum`, MB/s", "`report`, MB/s", "Times as fast"]);
    let inputs: [fn() -> Input; 11] = [
        || Input::of(Kind::Counters(5), MB),
        || Input::of(Kind::Counters(5), 2000 * MB),
        || Input::of(Kind::Counters(5), 200 * MB).recorded(),
        || Input::of(Kind::Counters(1), 200 * MB),
        || Input::of(Kind::Counters(600), 200 * MB),
        || Input::of(Kind::Timeline(8), 200 * MB),
        || Input::of(Kind::Timeline(8), 200 * MB).recorded(),
        || Input::of(Kind::Timeline(400), 200 * MB),
        || Input::of(Kind::Annotate, 200 * MB),
        || Input::of(Kind::BlockCounters, 200 * MB),
        || Input::of(Kind::PerfData, 200 * MB),
    ];
    for input in inputs.map(std::sync::LazyLock::new) {
        let md5 = seconds("md5sum", &[input.path()]);
        let ours = seconds(BINARY, &["report", input.path()]);
        let rate = |seconds| format!("{:.0}", input.size as f64 / seconds / 1e6);
        row(&[
            &input.name,
            &rate(md5),
            &rate(ours),
            &format!("{:.2}", md5 / ours),
        ]);
    }
}

pub fn export() {
    heading(&["Input", "Format", "Read, MB/s", "Written, MB/s"]);
    let cases = [
        (
            Kind::Counters(5),
            &["csv", "jsonl", "perfetto", "pcapng", "apc"][..],
        ),
        (Kind::Counters(600), &["csv", "jsonl", "perfetto", "apc"]),
        (Kind::Timeline(8), &["jsonl", "perfetto"]),
        (Kind::PerfData, &["csv", "perfetto"]),
    ];
    for (kind, formats) in cases {
        let input = Input::of(kind, 50 * MB);
        for format in formats {
            let out = input.folder.path().join(format!("out.{format}"));
            let took = median(|| {
                std::fs::remove_file(&out)
                    .or_else(|_| std::fs::remove_dir_all(&out))
                    .unwrap_or_default();
                let start = Instant::now();
                run_quietly(&[BINARY, "export", input.path(), "-o", out.to_str().unwrap()]);
                start.elapsed().as_secs_f64()
            });
            let written = out
                .join("0000000000")
                .metadata()
                .or(out.metadata())
                .unwrap()
                .len();
            let rate = |bytes: u64| format!("{:.0}", bytes as f64 / took / 1e6);
            row(&[&input.name, format, &rate(input.size), &rate(written)]);
        }
    }
}

pub fn scaling() {
    heading(&[
        "Input",
        "Command",
        "Time for ten times as much",
        "Peak memory, MiB",
    ]);
    for kind in [Kind::Counters(5), Kind::Timeline(8), Kind::PerfData] {
        let inputs = [Input::of(kind, 40 * MB), Input::of(kind, 400 * MB)];
        for command in [
            &["report"][..],
            &["export", "-o", "/dev/null", "--format", "perfetto"],
        ] {
            let [small, large] = [&inputs[0], &inputs[1]].map(|input| {
                let arguments = [command, &[input.path()]].concat();
                (seconds(BINARY, &arguments), peak_memory(&arguments))
            });
            row(&[
                &inputs[0].name,
                command[0],
                &format!("{:.1} times", large.0 / small.0),
                &format!("{:.0}, then {:.0}", small.1, large.1),
            ]);
        }
    }
}
