//! Inlined functions and source lines, from the DWARF of a small program that is built here.

use std::process::Command;

use gatorscope::model::MappedFile;
use gatorscope::symbols::Symbols;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::frames::{perf_data, summary};
use super::functions::{BASE, IDS, attributes, sample, sideband, text};
use crate::support::*;

/// Each `MARK` leaves bytes in the code that are easy to find. `both` is inlined once, and also has a copy of its own.
const PROGRAM: &str = r#"#define MARK asm volatile(".ascii \"MARKHERE\"")
namespace {
struct Filter {
    __attribute__((always_inline)) static void blend() { MARK; }
};
struct Mixer {
    __attribute__((always_inline)) static void blend() { MARK; }
};
__attribute__((always_inline, used)) inline void both(int) { MARK; }
}
void resize() {
    Filter::blend();
    Mixer::blend();
    both(1);
    MARK;
}
"#;

fn build(scratch: &Scratch) -> String {
    let (source, path) = (scratch.write("p.cpp", PROGRAM), scratch.path("prog"));
    output(Command::new("g++").args(["-O2", "-g", "-shared", "-fPIC", &source, "-o", &path]));
    path
}

fn marks(path: &str) -> Vec<usize> {
    let marks = Vec::from_iter(memchr::memmem::find_iter(&read(path), b"MARKHERE"));
    assert_eq!(marks.len(), 5);
    marks
}

/// A gator capture with one sample at each mark.
fn capture(scratch: &Scratch, path: &str) -> String {
    let mapping = [&[IDS, BASE, 1 << 20, 0][..], &text(path)].concat();
    let mut records = sideband(1, 0, &mapping, 0);
    for (millis, offset) in (1..).zip(marks(path)) {
        records.extend(sample(millis, &[-512, BASE + offset as i64]));
    }
    scratch.write(
        "capture",
        [summary(), attributes(), perf_data(records)].concat(),
    )
}

fn rows(capture: &str, folder: &Scratch) -> Value {
    let ours = report(&[capture, "--symbols", &folder.path("")]).remove(0);
    let fields = ["name", "self", "total", "inlined", "file", "line"];
    let row = |function: &Value| Value::from_iter(fields.map(|field| function[field].clone()));
    items(&ours["functions"]).iter().map(row).collect()
}

#[test]
#[ignore = "needs g++"]
fn inlined_functions_have_their_own_samples_wherever_the_dwarf_is_kept() {
    let (scratch, folder) = (Scratch::new(), Scratch::new());
    let path = build(&scratch);
    let capture = capture(&scratch, &path);
    let objcopy = |arguments: &[&str]| output(Command::new("objcopy").args(arguments));
    let with_dwarf = json!([
        ["(anonymous namespace)::both(int)", 2, 2, true, "p.cpp", 9],
        ["resize()", 1, 4, false, "p.cpp", 15],
        ["Filter::blend", 1, 1, true, "p.cpp", 4],
        ["Mixer::blend", 1, 1, true, "p.cpp", 7],
    ]);
    assert_eq!(rows(&capture, &folder), with_dwarf);
    assert_eq!(
        succeed(&["export", &capture, "--format", "folded", "-o", "-"]).replace("thread 8;", ""),
        "both 1\nresize 1\nresize;Filter::blend 1\nresize;Mixer::blend 1\nresize;both 1\n"
    );

    objcopy(&["--compress-debug-sections=zlib", &path]);
    assert_eq!(rows(&capture, &folder), with_dwarf);

    let debug = scratch.path("kept.dbg");
    objcopy(&[
        "--only-keep-debug",
        "--compress-debug-sections=zlib",
        &path,
        &debug,
    ]);
    objcopy(&["--strip-debug", &path]);
    let without_dwarf = json!([
        ["resize()", 4, 4, false, null, null],
        ["(anonymous namespace)::both(int)", 1, 1, false, null, null],
    ]);
    assert_eq!(rows(&capture, &folder), without_dwarf);

    objcopy(&["--add-gnu-debuglink", &debug, &path]);
    assert_eq!(rows(&capture, &folder), with_dwarf);

    std::fs::rename(&debug, folder.path("prog.debug")).unwrap();
    assert_eq!(rows(&capture, &folder), with_dwarf);
}

fn module(path: &str) -> std::sync::Arc<gatorscope::symbols::Module> {
    let file = MappedFile {
        path: std::path::Path::new(path).into(),
        build_id: None,
    };
    Symbols::default().module(&file, &Default::default())
}

#[test]
#[ignore = "needs g++"]
fn a_file_that_is_overwritten_after_it_was_opened_keeps_its_names() {
    let scratch = Scratch::new();
    let path = build(&scratch);
    let marks = marks(&path);
    let [read_early, read_late] = [module(&path), module(&path)];
    read_early.frames(marks[0] as u64, &(0..0));
    std::fs::write(&path, "cut short").unwrap();

    for (module, frames) in [(read_early, 8), (read_late, 5)] {
        let counts = marks
            .iter()
            .map(|at| module.frames(*at as u64, &(0..0)).len());
        assert_eq!(counts.sum::<usize>(), frames);
    }
}

#[test]
#[ignore = "needs g++"]
fn damaged_dwarf_never_costs_an_address_its_symbol() {
    use object::{Object, ObjectSection};
    let scratch = Scratch::new();
    let path = build(&scratch);
    let (elf, marks) = (read(&path), marks(&path));
    let file = object::File::parse(&elf[..]).unwrap();
    let dwarf = file
        .sections()
        .filter(|section| section.name().unwrap().starts_with(".debug_"));
    let ranges = dwarf.map(|section| section.file_range().unwrap());
    let offsets = Vec::from_iter(ranges.flat_map(|(start, len)| start..start + len));

    let damage = prop::collection::vec((prop::sample::select(offsets), any::<u8>()), 1..6);
    proptest!(seeded(500), |(damage in damage)| {
        let mut damaged = elf.clone();
        for (offset, byte) in damage {
            damaged[offset as usize] = byte;
        }
        let module = module(&scratch.write("damaged", damaged));
        for offset in &marks {
            let host = module.frames(*offset as u64, &(0..0)).pop().unwrap().function;
            prop_assert!(&*host == "resize()" || host.ends_with("both(int)"), "{}", host);
        }
    });
}
