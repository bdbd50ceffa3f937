//! Samples of a small program that is built here, in frames that are made here.

use std::process::Command;

use gatorscope::model::{MappedFile, ProcessId, ThreadId};
use gatorscope::query::functions::{Functions, Tasks, Within};
use gatorscope::symbols::Symbols;
use gatorscope::wire::apc::{Block, FrameType};
use gatorscope::wire::packed;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::frames::{MS, frame, messages, perf_data, read_frames, summary};
use crate::support::*;

pub(super) const BASE: i64 = 0x7000_0000;
pub(super) const IDS: i64 = 8 << 32 | 7;
const ID: i64 = 500;
const BUILD_ID: [u8; 20] = [0xab; 20];
const KERNEL: i64 = 0xffff_ffff_8100_0000_u64 as i64;

struct Program {
    scratch: Scratch,
    outer: i64,
    inner: i64,
}

impl Program {
    fn build() -> Self {
        let scratch = Scratch::new();
        let source = scratch.write(
            "p.c",
            "int inner(int n) { return n + 1; } int outer(int n) { return inner(n); }",
        );
        let build_id = format!("-Wl,--build-id=0x{}", hex::encode(BUILD_ID));
        output(Command::new("cc").args([
            "-shared",
            "-fPIC",
            &build_id,
            &source,
            "-o",
            &scratch.path("prog"),
        ]));
        let module = Symbols::default().module(&file(&scratch.path("prog")), &Default::default());
        let place = |name: &str| {
            (0..1 << 17).find(|offset| {
                let frames = module.frames(*offset, &(0..0));
                frames.iter().any(|frame| &*frame.function == name)
            })
        };
        let [outer, inner] = ["outer", "inner"].map(|name| BASE + place(name).unwrap() as i64 + 2);
        Self {
            scratch,
            outer,
            inner,
        }
    }

    /// Three samples, the first of them before its mapping is told, while the thread runs for 4 ms.
    fn frames(&self, path: &str, build_id: [u8; 20]) -> Vec<Vec<u8>> {
        let Self { outer, inner, .. } = *self;
        let code = (inner - BASE) & !0xfff;
        let identity = words(&[&[20, 0, 0, 0][..], &build_id].concat());
        let mapping = [
            &[IDS, BASE + code, 1 << 17, code][..],
            &identity,
            &[5],
            &text(path),
        ]
        .concat();
        let records = [
            sideband(14, 0, &[], 10),
            sample(11, &[-512, inner, outer]),
            sample(12, &[-512, inner, outer, outer, outer]),
            sample(13, &[-128, KERNEL + 4, -512, outer]),
            sideband(14, 0x2000, &[], 14),
            sideband(10, 0x4000, &mapping, 2),
            sideband(3, 0x2000, &[&[IDS][..], &text("worker")].concat(), 1),
        ];
        let kallsyms = b"\0\x09ffffffff81000000 T do_it\nffffffff81000100 T next\n\0";
        vec![
            summary(),
            attributes(),
            frame(FrameType::PERF_ATTRS, kallsyms),
            perf_data(records.concat()),
        ]
    }

    fn report(&self, frames: &[Vec<u8>], options: &[&str]) -> Value {
        let capture = self.scratch.write("capture", frames.concat());
        report(&[&[capture.as_str()], options].concat()).remove(0)
    }
}

fn file(path: &str) -> MappedFile {
    MappedFile {
        path: std::path::Path::new(path).into(),
        build_id: None,
    }
}

fn words(bytes: &[u8]) -> Vec<i64> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|word| i64::from_le_bytes(*word))
        .collect()
}

pub(super) fn text(text: &str) -> Vec<i64> {
    words(&[text.as_bytes(), &[0; 8]].concat())
}

/// A CPU clock with call chains and switch records.
pub(super) fn attributes() -> Vec<u8> {
    let flags = 1 << 26 | 1 << 18 | 2;
    let attribute = [48 << 32 | 1, 0, 1_000_000, 0x1_0027, 0, flags]
        .map(u64::to_le_bytes)
        .concat();
    let mut block = Block::default();
    block
        .attribute(&attribute, i32::MAX)
        .keys(&[(ID as u64, i32::MAX)]);
    frame(FrameType::PERF_ATTRS, &[&[0], block.bytes()].concat())
}

pub(super) fn record(kind: i64, misc: i64, body: &[i64]) -> Vec<i64> {
    [
        &[(8 * (body.len() as i64 + 1)) << 48 | misc << 32 | kind],
        body,
    ]
    .concat()
}

pub(super) fn sideband(kind: i64, misc: i64, body: &[i64], millis: i64) -> Vec<i64> {
    record(kind, misc, &[body, &[IDS, millis * MS, ID]].concat())
}

pub(super) fn sample(millis: i64, chain: &[i64]) -> Vec<i64> {
    record(
        9,
        2,
        &[&[ID, chain[1], IDS, millis * MS, chain.len() as i64], chain].concat(),
    )
}

pub(super) fn rows(connection: &Value) -> Value {
    items(&connection["functions"])
        .iter()
        .map(|row| json!([row["name"], row["self"], row["total"]]))
        .collect()
}

#[test]
fn functions_are_named_and_recursion_counts_once() {
    let program = Program::build();
    let frames = program.frames(&program.scratch.path("prog"), BUILD_ID);
    let ours = program.report(&frames, &[]);
    assert_eq!(
        rows(&ours),
        json!([["inner", 2, 2], ["do_it", 1, 1], ["outer", 0, 3]])
    );
    assert_eq!(
        ours["threads"],
        json!([{"name": "worker", "tid": 8, "pid": 7, "cpu_ns": 4 * MS, "preempted_ns": 0, "samples": 3}])
    );
    assert_eq!(ours["process"], "worker");
    assert_eq!(counter(&ours, "Core use")["raw_sum"], 4 * MS);

    let folded = succeed(&[
        "export",
        &program.scratch.path("capture"),
        "--format",
        "folded",
        "-o",
        "-",
    ]);
    assert_eq!(
        folded,
        "worker;outer;do_it 1\nworker;outer;inner 1\nworker;outer;outer;outer;inner 1\n"
    );

    let part = program.report(&frames, &["--from", "12.5ms"]);
    assert_eq!(
        json!([part["samples"], part["threads"][0]["cpu_ns"]]),
        json!([1, 1_500_000])
    );
}

#[test]
fn a_span_has_the_samples_of_its_own_thread() {
    let program = Program::build();
    let mut frames = program.frames(&program.scratch.path("prog"), BUILD_ID);
    for (tid, name) in [(8, "ours"), (9, "theirs")] {
        let mut stream = [&[tid][..], b"ANNOTATE 5\n", &[tid, 0, 0, 0, 7, 0, 0, 0, 0]].concat();
        for (micros, text) in [(11_500, name), (13_500, "")] {
            packed::envelope(&mut stream, 1, |body| {
                packed::encode_all(body, [micros * 1000, 1]);
                body.extend(text.bytes());
            });
        }
        frames.push(frame(FrameType::EXTERNAL, &stream));
    }

    let functions = Functions::of(only(&read_frames(&frames)));
    assert_eq!(functions.by_span(), [("ours".into(), 2)]);
    let within = Within {
        span: Some("ours".into()),
        tasks: Tasks::Thread(ThreadId(8)),
        ..Within::default()
    };
    let flame = functions.flame(&within, &Default::default());
    let [outer] = flame[flame[0].children[0]].children[..] else {
        panic!()
    };
    assert_eq!([flame[outer].total, flame[outer].own], [2, 0]);

    let calls =
        functions
            .calls(&Within::default())
            .into_iter()
            .map(|((caller, callee), samples)| {
                let [caller, callee] = [caller, callee].map(|id| &functions.function(id).name);
                format!("{caller}>{callee} {samples}")
            });
    assert_eq!(
        Vec::from_iter(calls),
        ["outer>inner 2", "outer>outer 1", "outer>do_it 1"]
    );
}

#[test]
fn a_process_has_the_samples_of_all_its_threads_and_no_others() {
    let records = [(7, 7), (7, 8), (9, 9)]
        .into_iter()
        .flat_map(|(pid, tid)| record(9, 2, &[ID, BASE, tid << 32 | pid, MS, 2, -512, BASE]));
    let frames = [summary(), attributes(), perf_data(records)];
    let functions = Functions::of(only(&read_frames(&frames)));
    let samples = [7, 8, 9].map(|pid| {
        functions.samples(&Within {
            tasks: Tasks::Process(ProcessId(pid)),
            ..Within::default()
        })
    });
    assert_eq!(samples, [2, 0, 1]);
}

#[test]
fn symbols_come_only_from_a_regular_file_of_the_same_build() {
    let program = Program::build();
    let scratch = &program.scratch;
    output(Command::new("mkfifo").arg(scratch.path("pipe")));
    let unnamed = |path: &str, build_id, words: &str| {
        let ours = program.report(&program.frames(path, build_id), &[]);
        assert!(
            ours["functions"][0]["name"]
                .as_str()
                .unwrap()
                .contains("+0x"),
            "{ours}"
        );
        assert!(
            ours["function_caveats"][0]
                .as_str()
                .unwrap()
                .contains(words),
            "{ours}"
        );
    };
    unnamed(&scratch.path("prog"), [1; 20], "another build");
    unnamed(&scratch.path("pipe"), BUILD_ID, "--symbols");
    unnamed("/elsewhere/prog", BUILD_ID, "--symbols");

    let folder = scratch.path("");
    let first_name = |path| {
        program.report(&program.frames(path, BUILD_ID), &["--symbols", &folder])["functions"][0]["name"].clone()
    };
    assert_eq!(first_name("/elsewhere/prog"), "inner");
    std::fs::create_dir_all(scratch.path(".build-id/ab")).unwrap();
    let debug = scratch.path(&format!(".build-id/ab/{}.debug", "ab".repeat(19)));
    output(Command::new("objcopy").args(["--only-keep-debug", &scratch.path("prog"), &debug]));
    assert_eq!(first_name("/elsewhere/renamed"), "inner");
}

#[test]
fn memory_follows_distinct_stacks_and_no_sample_is_lost() {
    let mut frames = vec![summary(), attributes()];
    frames.extend((0..600).map(|nth| {
        perf_data((0..1000).flat_map(|tick| sample(1000 * nth + tick, &[-512, BASE + tick % 7])))
    }));
    let engine = read_frames(&frames);
    assert_eq!(
        Functions::of(only(&engine)).samples(&Within::default()),
        600_000
    );
    assert!(only(&engine).weight() < 7 << 20);
}

#[test]
fn a_counter_that_perf_refused_is_a_finding() {
    let scratch = Scratch::new();
    let captured = r#"<captured type="Perf" protocol="900"><counters><counter key="0x4" type="Cycles"/></counters></captured>"#;
    scratch.write("captured.xml", captured);
    let attribute = [48 << 32, 0, 0, 0x1_0007, 0, 0]
        .map(u64::to_le_bytes)
        .concat();
    let refused = frame(
        FrameType::PERF_ATTRS,
        &[&[0], Block::default().attribute(&attribute, 4).bytes()].concat(),
    );
    scratch.write(
        "0000000000",
        [
            summary(),
            attributes(),
            refused,
            perf_data(sideband(14, 0, &[], 5)),
        ]
        .concat(),
    );

    let ours = report(&[scratch.path("")]).remove(0);
    assert!(
        messages(&ours)
            .iter()
            .any(|said| said.starts_with("gatord could not open \"Cycles\"")),
        "{ours}"
    );
}

#[test]
fn damaged_records_and_files_never_panic() {
    let program = Program::build();
    let path = program.scratch.path("damaged");
    let elf = read(program.scratch.path("prog"));
    let damage = || prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 0..12);
    proptest!(seeded(300), |(in_records in damage(), in_headers in damage(), in_tables in damage())| {
        let mut damaged = elf.clone();
        let tables = elf.len() - 3000;
        for (place, byte) in in_headers {
            damaged[place.index(700)] = byte;
        }
        for (place, byte) in in_tables {
            damaged[tables + place.index(3000)] = byte;
        }
        std::fs::write(&path, damaged).unwrap();

        let mut frames = program.frames(&path, BUILD_ID);
        let records = &mut frames[3][10..];
        for (place, byte) in in_records.into_iter().take(2) {
            records[place.index(records.len())] = byte;
        }
        let functions = Functions::of(only(&read_frames(&frames)));
        let all = Within::default();
        prop_assert_eq!(functions.flame(&all, &Default::default())[0].total, functions.rows(&all).iter().map(|row| row.own).sum::<u64>());
    });
}
