//! The command language, as files have it.

use std::path::Path;
use std::time::Duration;

use gatorscope::model::Command;
use gatorscope::script::{Script, Step, parse_patterns};

use crate::support::{Scratch, data, fail, project, unique_name};

const CLEAN: &str = "LIST\nSET 10000 0 4\nWAIT 2000000\nENABLE\nDISABLE\n";

#[test]
fn gatordmocks_commands_mean_what_they_did() {
    let set = Step::Set {
        period: Duration::from_millis(10),
        counters: parse_patterns(&["0", "4"]).unwrap(),
    };
    let [on, off] = [true, false].map(|on| Step::Do(Command::Timeline(on)));
    let steps = vec![
        Step::Do(Command::List),
        set,
        Step::Wait(Duration::from_secs(2)),
        on,
        off,
    ];
    assert_eq!(
        Script::parse(Path::new("f"), CLEAN).unwrap(),
        Script {
            steps,
            warnings: Vec::new()
        }
    );
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    let scratch = Scratch::new();
    let clean = Script::parse(Path::new("f"), CLEAN).unwrap();
    let utf16: Vec<u8> = format!("\u{feff}{CLEAN}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants = [
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        format!("\u{feff}{}", CLEAN.trim_end()),
        CLEAN.to_lowercase().replace(' ', "\t"),
        CLEAN.replace(' ', "\u{a0}"),
        CLEAN.replace('\n', "  # it's a comment\n\n  \n  "),
        "# heading\nList\nSet 10MS 0,4\nWait 2s\nEnable\nDisable".into(),
    ];
    for variant in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(
            Script::load(scratch.write("f", &variant).as_ref()).unwrap(),
            clean,
            "{}",
            variant.escape_ascii()
        );
    }
}

#[test]
fn what_gatordmock_ignores_is_skipped_with_a_warning() {
    let script = Script::parse(
        Path::new("f"),
        "This isn't a command\nWAIT 1000 that's a millisecond\n",
    )
    .unwrap();
    assert_eq!(script.steps, [Step::Wait(Duration::from_millis(1))]);
    assert_eq!(
        script.warnings,
        [
            "f:1: \"This\": not a command, so the line is skipped",
            "f:2: \"that's\": ignored, with the rest of the line"
        ]
    );
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_word_before_listening() {
    let scratch = Scratch::new();
    let name = unique_name();
    let cases = [
        ("SET abc 1", "abc"),
        ("SET 1000 70000", "70000"),
        ("set 1000 -1", "-1"),
        ("SET 1000", "SET"),
        ("WAIT", "WAIT"),
        ("SEND 64/0", "64/0"),
        ("SEND 0/9 f", "f"),
        ("list counters", "counters"),
    ];
    for (line, word) in cases {
        let path = scratch.write("bad.txt", format!("LIST\r\n\r\n{line}\r\n"));
        assert!(
            fail(&["-n", &name, "-f", &path], 2).contains(&format!("{path}:3: \"{word}\"")),
            "{line}"
        );
    }
    assert!(fail(&["-n", &name, "-f", "no-such-file"], 2).contains("cannot read no-such-file"));
}

#[test]
fn the_example_files_are_clean() {
    let files = std::fs::read_dir(project("assets"))
        .unwrap()
        .map(|file| file.unwrap().path());
    let scripts: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|end| end == "txt"))
        .map(|path| Script::load(&path).unwrap())
        .collect();
    assert_eq!(scripts.len(), 4);
    assert!(
        scripts
            .iter()
            .all(|script| script.warnings.is_empty() && !script.steps.is_empty())
    );
}

#[test]
fn a_file_that_is_not_text_is_refused() {
    let scratch = Scratch::new();
    let unmarked: Vec<_> = "LIST\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for path in [
        data("format-1.pcapng"),
        scratch.write("utf-16.txt", unmarked),
    ] {
        assert!(fail(&["-n", &unique_name(), "-f", &path], 2).contains("is not text"));
    }
}
