//! `report` against `perf report`, on the very same samples.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::process::{Command, Stdio};

use gatorscope::wire::apc::{Block, FrameType, Summary};
use gatorscope::wire::packed;

use crate::files::{peak_memory, seconds};
use crate::inputs::frame;
use crate::process::BINARY;
use crate::{heading, row};

const SAMPLES: usize = 1_000_000;
const RECORD_SAMPLE: u32 = 9;
/// Records of this type and above are perf's own, not the kernel's.
const FIRST_OF_PERF: u32 = 64;

/// Four functions that call each other five deep, for as many seconds of CPU time as it is told.
const PROGRAM: &str = r#"
#include <stdlib.h>
#include <time.h>
typedef unsigned long Step(unsigned long, int);
extern Step *const steps[4];
#define STEP(name) unsigned long name(unsigned long x, int depth) { \
    for (int i = 0; i < 2000; i++) x = x * 6364136223846793005UL + 1; \
    return depth ? steps[x >> 62](x, depth - 1) + 1 : x; }
STEP(parse) STEP(plan) STEP(fetch) STEP(store)
Step *const steps[4] = {parse, plan, fetch, store};
int main(int count, char **arguments) {
    unsigned long x = 1;
    while (clock() < atol(arguments[1]) * CLOCKS_PER_SEC)
        for (int i = 0; i < 100; i++) x = parse(x, 5);
    return x == 0;
}
"#;

fn succeeds(command: &mut Command) -> bool {
    command
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

/// Writes the records of a `perf.data` as an APC data file, so many times over. Returns its samples.
fn convert(perf: &[u8], times: usize, path: &str) -> usize {
    let word = |at: usize| u64::from_le_bytes(*perf[at..].first_chunk().unwrap()) as usize;
    let attribute = &perf[word(24)..][..word(word(24)) >> 32];
    let end = word(40) + word(48);

    let out = &mut BufWriter::new(File::create(path).unwrap());
    frame(
        out,
        FrameType::SUMMARY,
        &[],
        Block::default().summary(&Summary::default()).bytes(),
    );
    frame(
        out,
        FrameType::PERF_ATTRS,
        &[0],
        Block::default().attribute(attribute, i32::MAX).bytes(),
    );

    let mut samples = 0;
    let mut words = Vec::new();
    for _ in 0..times {
        let mut at = word(40);
        while at < end {
            let kind = word(at) as u32;
            let next = at + (word(at) >> 48);
            if kind < FIRST_OF_PERF {
                packed::encode_all(&mut words, (at..next).step_by(8).map(|at| word(at) as i64));
            }
            samples += usize::from(kind == RECORD_SAMPLE);
            at = next;
            if words.len() > 32 << 10 || at >= end {
                let chunk = [&[0][..], &(words.len() as u32).to_le_bytes()].concat();
                frame(out, FrameType::PERF_DATA, &chunk, &words);
                words.clear();
            }
        }
    }
    out.flush().unwrap();
    samples
}

pub fn run() {
    let folder = tempfile::tempdir().unwrap();
    let [source, program, data, capture] = ["steps.c", "steps", "perf.data", "capture"]
        .map(|name| folder.path().join(name).to_str().unwrap().to_owned());
    fs::write(&source, PROGRAM).unwrap();
    assert!(succeeds(Command::new("cc").args([
        "-O1",
        "-fno-omit-frame-pointer",
        &source,
        "-o",
        &program
    ])));

    // A sample every 25 us.
    let cpu_seconds = (SAMPLES / 40_000).to_string();
    let record = [
        "record",
        "-N",
        "-g",
        "-e",
        "cpu-clock:u",
        "-c",
        "25000",
        "-o",
        &data,
        &program,
        &cpu_seconds,
    ];
    if !succeeds(Command::new("perf").args(record)) {
        return println!("\nfunctions: skipped, since `perf record` does not work here");
    }
    let perf = fs::read(&data).unwrap();

    heading(&[
        "Samples",
        "`perf report`, s",
        "`report`, s",
        "Times as fast",
        "Peak memory, MiB",
    ]);
    for times in [1, 4] {
        let samples = convert(&perf, times, &capture);
        let report = Command::new(BINARY)
            .args(["report", "--json", &capture])
            .output()
            .unwrap();
        let report: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
        assert_eq!(report["connections"][0]["samples"], samples);
        assert_eq!(report["connections"][0]["functions"][0]["named"], true);

        let ours = seconds(BINARY, &["report", &capture]);
        let theirs = (times == 1).then(|| seconds("perf", &["report", "--stdio", "-i", &data]));
        row(&[
            &samples.to_string(),
            &theirs.map_or("-".into(), |theirs| format!("{theirs:.2}")),
            &format!("{ours:.2}"),
            &theirs.map_or("-".into(), |theirs| format!("{:.1}", theirs / ours)),
            &format!("{:.0}", peak_memory(&["report", &capture])),
        ]);
    }
}
