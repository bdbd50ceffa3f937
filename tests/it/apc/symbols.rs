//! A file gives names only if it is the one that ran. The captures here have no build ids.

use std::fs::File;
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use gatorscope::query::functions::{Functions, Within};
use gatorscope::symbols::Symbols;
use gatorscope::wire::apc::{Block, FrameType, Summary};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol};

use super::frames::{frame, perf_data, read_frames};
use super::functions::{BASE, IDS, attributes, sample, sideband, text};
use crate::support::*;

/// When the captures begin, in seconds since 1970.
const START: u64 = 1_000_000_000;
/// `outer` is four calls of five bytes each, on x86-64.
const PROGRAM: &str = ".type inner,@function; inner: .fill 64,1,0x90; .size inner,64
    .type outer,@function; outer: .rept 4; .byte 0xe8,0,0,0,0; .endr; .size outer,20\n";
const ADDED: &str = ".type added,@function; added: .fill 32,1,0x90; .size added,32\n";

fn set_date(path: &str, seconds: u64) {
    let date = UNIX_EPOCH + Duration::from_secs(seconds);
    File::open(path).unwrap().set_modified(date).unwrap();
}

/// Links `prog`, dated a second before the capture.
fn build(scratch: &Scratch, source: &str, options: &[&str]) -> String {
    let path = scratch.path("prog");
    let source = scratch.write("p.s", source);
    output(
        Command::new("cc")
            .args(["-shared", "-nostdlib", &source, "-o", &path])
            .args(options),
    );
    set_date(&path, START - 1);
    path
}

/// The records of a run at `millis`, mapped as the kernel would, with a sample in `inner` for each of `calls` call sites.
fn run_of(built: &str, on_target: &str, millis: i64, calls: i64) -> Vec<u8> {
    let bytes = read(built);
    let elf = object::File::parse(&bytes[..]).unwrap();
    let [inner, outer] =
        ["inner", "outer"].map(|name| BASE + elf.symbol_by_name(name).unwrap().address() as i64);
    let code = elf.section_by_name(".text").unwrap().address();
    let segment = elf
        .segments()
        .filter(|segment| segment.address() <= code)
        .last()
        .unwrap();
    let [start, offset] =
        [segment.address(), segment.file_range().0].map(|place| place as i64 & !0xfff);

    let mapping = [&[IDS, BASE + start, 0x1000, offset][..], &text(on_target)].concat();
    let mut records = sideband(1, 0, &mapping, millis);
    for nth in 1..=calls {
        records.extend(sample(millis + nth, &[-512, inner + 2, outer + 5 * nth]));
    }
    perf_data(records)
}

/// The functions that have samples of their own, the busiest first, and the caveats.
fn name(machine: &str, runs: &[Vec<u8>], symbols: &mut Symbols) -> (String, String) {
    let uname = format!("Linux board 6.1.0 #1 SMP {machine} GNU/Linux");
    let mut block = Block::default();
    block.summary(&Summary {
        wall_ns: START as i64 * 1_000_000_000,
        attributes: vec![(b"uname", uname.as_bytes())],
        ..Summary::default()
    });
    let frames = [
        &[frame(FrameType::SUMMARY, block.bytes()), attributes()],
        runs,
    ]
    .concat();
    let functions = Functions::name(only(&read_frames(&frames)).stacks.copy(), symbols);

    let rows = functions.rows(&Within::default());
    let names = rows
        .iter()
        .filter(|row| row.own > 0)
        .map(|row| match functions.function(row.id) {
            function if function.is_named => &*function.name,
            _ => "offset",
        });
    (
        Vec::from_iter(names).join(" "),
        functions.caveats().join(" "),
    )
}

#[track_caller]
fn check(run: &[u8], folder: Option<&Scratch>, names: &str, caveat: &str) {
    let mut symbols = Symbols::new(Vec::from_iter(folder.map(|folder| folder.path("").into())));
    let (found, caveats) = name("x86_64", &[run.into()], &mut symbols);
    assert_eq!(found, names, "{caveats}");
    assert!(
        caveats.contains(caveat) && caveats.is_empty() == caveat.is_empty(),
        "{caveats}"
    );
}

#[test]
fn a_file_that_changed_after_it_ran_or_is_for_another_processor_gives_offsets() {
    let scratch = Scratch::new();
    let path = build(&scratch, PROGRAM, &[]);
    let ran = run_of(&path, &path, 0, 4);
    check(&ran, None, "inner", "");

    let (names, caveats) = name(
        "aarch64",
        std::slice::from_ref(&ran),
        &mut Symbols::default(),
    );
    assert!(names == "offset" && caveats.contains("another build or processor"));

    set_date(&path, START + 1);
    check(&ran, None, "offset", "has changed since it ran");
}

#[test]
fn call_sites_tell_a_copy_from_another_build() {
    let scratch = Scratch::new();
    let path = build(&scratch, PROGRAM, &[]);
    let [ran, briefly] = [4, 1].map(|calls| run_of(&path, "/board/prog", 0, calls));
    set_date(&path, START + 1);
    check(&ran, Some(&scratch), "inner", "assumed to be a copy");
    check(
        &briefly,
        Some(&scratch),
        "offset",
        "has changed since it ran",
    );

    build(&scratch, &[ADDED, PROGRAM].concat(), &[]);
    check(&ran, Some(&scratch), "offset", "another build");
    set_date(&path, START + 1);
    check(&ran, Some(&scratch), "offset", "another build");
}

#[test]
fn call_sites_are_recognised_on_64_bit_arm() {
    let (bl, blr, ret) = ("0,0,0,0x94", "0x20,0,0x3f,0xd6", "0xc0,3,0x5f,0xd6");
    for (instruction, expected) in [(bl, "inner"), (blr, "inner"), (ret, "offset")] {
        let scratch = Scratch::new();
        let source = PROGRAM.replace("0xe8,0,0,0,0", &format!("0,{instruction}"));
        let path = build(&scratch, &source, &[]);
        let mut bytes = read(&path);
        // The header's `e_machine` becomes `EM_AARCH64`.
        bytes[18] = 183;
        std::fs::write(&path, bytes).unwrap();

        let runs = [run_of(&path, "/board/prog", 0, 4)];
        let mut symbols = Symbols::new(vec![scratch.path("").into()]);
        assert_eq!(name("aarch64", &runs, &mut symbols).0, expected);
    }
}

#[test]
fn a_rebuild_during_a_session_does_not_lend_one_program_the_names_of_the_other() {
    let scratch = Scratch::new();
    let path = build(&scratch, PROGRAM, &[]);
    let mut symbols = Symbols::default();
    let mut runs = vec![run_of(&path, &path, 0, 1)];
    assert_eq!(name("x86_64", &runs, &mut symbols).0, "inner");

    build(
        &scratch,
        &[ADDED, ADDED.replace("added", "more").as_str(), PROGRAM].concat(),
        &[],
    );
    set_date(&path, START + 5);
    runs.push(run_of(&path, &path, 9000, 2));
    assert_eq!(name("x86_64", &runs, &mut symbols).0, "inner offset");
}

#[test]
fn a_debug_file_alone_gives_the_right_names_whichever_linker_made_it() {
    let libraries = output(Command::new("rustc").args(["--print", "target-libdir"]));
    let lld = format!("-B{}/../bin/gcc-ld", libraries.trim());
    for (options, is_lld) in [(&[][..], false), (&[&lld, "-fuse-ld=lld"], true)] {
        let (built, folder) = (Scratch::new(), Scratch::new());
        let path = build(&built, PROGRAM, options);
        assert_eq!(
            memchr::memmem::find(&read(&path), b"Linker: LLD").is_some(),
            is_lld
        );
        let debug = folder.path("prog.debug");
        output(Command::new("objcopy").args(["--only-keep-debug", &path, &debug]));
        set_date(&debug, START - 1);
        check(
            &run_of(&path, "/board/prog", 0, 4),
            Some(&folder),
            "inner",
            "",
        );
    }
}

#[test]
fn a_debug_link_is_followed_if_its_checksum_matches() {
    let scratch = Scratch::new();
    let path = build(&scratch, PROGRAM, &["-Wl,--build-id=none"]);
    let ran = run_of(&path, &path, 0, 4);
    std::fs::create_dir(scratch.path(".debug")).unwrap();
    let debug = scratch.path(".debug/names.dbg");
    output(Command::new("objcopy").args(["--only-keep-debug", &path, &debug]));
    output(Command::new("objcopy").args(["--strip-all", "--add-gnu-debuglink", &debug, &path]));
    set_date(&path, START - 1);
    check(&ran, None, "inner", "");

    std::fs::write(&debug, [read(&debug), vec![0]].concat()).unwrap();
    check(&ran, None, "offset", "Symbols are missing");
}
