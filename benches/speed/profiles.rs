//! Arm NN's JSON profile against Python's `json.load`, and `compare` against two reports.

use std::fmt::Write as _;

use crate::files::{peak_memory, seconds};
use crate::inputs::{Input, Kind, MB};
use crate::process::BINARY;
use crate::{heading, row};

const REAL_PROFILE: &str = include_str!("../../tests/data/armnn-models/kws-23.08.json");

/// A real profile as it would be after this many inferences.
fn profile(inferences: usize) -> String {
    let (head, body) = REAL_PROFILE.split_once("\"inference_measurements").unwrap();
    let mut text = format!("{head}\"inference_measurements");
    let mut pieces = body.split("\"raw\": [");
    text += pieces.next().unwrap();
    for piece in pieces {
        let (array, rest) = piece.split_once(']').unwrap();
        let first = array.split(',').next().unwrap();
        let (indent, first) = first.split_at(first.find(|c: char| c.is_ascii_digit()).unwrap());
        let first: f64 = first.parse().unwrap();

        text += "\"raw\": [";
        for nth in 0..inferences {
            let jitter = (nth * 7919 % 1009) as f64 / 1e4;
            let is_moment = first > 1e9;
            let micros = if is_moment {
                first + (nth as f64 + jitter) * 36e3
            } else {
                first * (1.0 + jitter)
            };
            write!(
                text,
                "{}{indent}{micros:.3}000",
                if nth == 0 { "" } else { "," }
            )
            .unwrap();
        }
        text += "]";
        text += rest;
    }
    text
}

pub fn json() {
    heading(&[
        "JSON profile",
        "`json.load`",
        "`report`",
        "Times as fast",
        "Peak memory, MiB",
    ]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("profile.json");
    let path = path.to_str().unwrap();
    for inferences in [300, 55_000] {
        let text = profile(inferences);
        std::fs::write(path, &text).unwrap();
        let python = seconds(
            "python3",
            &["-c", "import json, sys; json.load(open(sys.argv[1]))", path],
        );
        let ours = seconds(BINARY, &["report", path]);
        row(&[
            &format!("{} MB", text.len() as u64 / MB),
            &format!("{python:.3} s"),
            &format!("{ours:.3} s"),
            &format!("{:.1}", python / ours),
            &format!("{:.0}", peak_memory(&["report", path])),
        ]);
    }
}

pub fn compare() {
    heading(&[
        "Two recordings of",
        "`report` on both",
        "`compare`",
        "Peak memory, MiB",
    ]);
    for size in [MB, 1000 * MB] {
        let [before, after] =
            [115, 116].map(|layers| Input::of(Kind::Timeline(layers), size).recorded());
        let reports = seconds(BINARY, &["report", before.path()])
            + seconds(BINARY, &["report", after.path()]);
        let arguments = ["compare", before.path(), after.path()];
        row(&[
            &before.name,
            &format!("{reports:.3} s"),
            &format!("{:.3} s", seconds(BINARY, &arguments)),
            &format!("{:.0}", peak_memory(&arguments)),
        ]);
    }
}
