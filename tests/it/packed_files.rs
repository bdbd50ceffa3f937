//! Captures as they travel: gzipped, zipped, and through a pipe.

use std::io::{Cursor, Write};
use std::process::Command;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::Value;
use zip::write::SimpleFileOptions;

use crate::support::*;

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// A zip that has the files of `folder` under each of the prefixes.
fn zipped(folder: &str, prefixes: &[&str]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for prefix in prefixes {
        for file in std::fs::read_dir(folder).unwrap().map(Result::unwrap) {
            zip.start_file(
                format!("{prefix}{}", file.file_name().display()),
                SimpleFileOptions::default(),
            )
            .unwrap();
            zip.write_all(&read(file.path())).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

fn piped(file: &str) -> Value {
    let script = r#"cat "$1" | "$0" report - --json"#;
    let text = output(Command::new("sh").args(["-c", script, BINARY, file]));
    serde_json::from_str::<Value>(&text).unwrap()["connections"][0].clone()
}

#[test]
fn gzip_and_the_standard_input_change_nothing() {
    let scratch = Scratch::new();
    for name in ["twice.pcapng", "vww-23.08.target.bin", "kws-23.08.json"] {
        let plain = model_capture(name);
        let packed = scratch.write("packed.gz", gzipped(&read(&plain)));
        let expected = &report(&[&plain])[0]["layers"];
        assert!(!items(expected).is_empty());
        for connection in [report(&[&packed]).remove(0), piped(&plain), piped(&packed)] {
            assert_eq!(connection["layers"], *expected, "{name}");
        }
    }
}

#[test]
fn a_gzip_that_is_cut_short_keeps_what_it_has_and_says_so() {
    let scratch = Scratch::new();
    let packed = gzipped(&read(model_capture("vww-23.08.target.bin")));
    let cut = &report(&[scratch.write("cut.gz", &packed[..packed.len() * 3 / 4])])[0];
    assert!((1..6).contains(&cut["inferences"].as_u64().unwrap()));
    assert!(
        cut["findings"]
            .to_string()
            .contains("the gzip file is damaged or cut short")
    );
    assert!(
        fail(&["report", &scratch.write("start.gz", &packed[..12])], 1)
            .contains("cannot be unpacked")
    );
}

#[test]
fn a_zipped_capture_opens_with_its_documents() {
    let scratch = Scratch::new();
    let folder = scratch.path("made.apc");
    succeed(&["export", &dumps("counters-20.08")[0], "-o", &folder]);
    let expected = &report(&[&folder])[0]["counters"];
    assert!(expected.to_string().contains("Inferences run"));

    for prefix in ["", "runs/made.apc/"] {
        let zip = scratch.write("made.apc.zip", zipped(&folder, &[prefix]));
        assert_eq!(report(&[&zip])[0]["counters"], *expected);
        assert_eq!(piped(&zip)["counters"], *expected);
    }
    let refusal = |prefixes| {
        fail(
            &[
                "report",
                &scratch.write("other.zip", zipped(&folder, prefixes)),
            ],
            1,
        )
    };
    assert!(refusal(&["a.apc/", "b.apc/"]).contains("has 2 captures"));
    assert!(refusal(&["x"]).contains("has no capture"));
}

#[test]
fn an_export_never_replaces_its_standard_input() {
    let scratch = Scratch::new();
    let bytes = read(model_capture("twice.pcapng"));
    let file = scratch.write("in.pcapng", &bytes);
    let script = r#"! "$0" export - -o "$1" --force <"$1""#;
    output(Command::new("sh").args(["-c", script, BINARY, &file]));
    assert_eq!(read(&file), bytes);
}
