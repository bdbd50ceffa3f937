//! Each way to read a recording of a whole application, on recordings of real programs.

use std::time::Instant;

use crate::apps::camera_app;
use crate::files::{peak_memory, seconds};
use crate::process::{BINARY, Terminal, unique_name};
use crate::{heading, median, row, run_quietly};

/// The commands that are timed. `F` stands for the recording.
const COMMANDS: [&str; 8] = [
    "report F",
    "report --full F",
    "report --json F",
    "export F --format perfetto -o -",
    "export F --format folded -o -",
    "compare F F",
    "compare F F --markdown",
    "compare F F --json",
];

pub fn run() {
    let scratch = tempfile::tempdir().unwrap();
    let camera = camera_app("20.08");
    let compile =
        "for level in 1 2 3; do g++ -O$level -g -w -S -o - tests/programs/awkward_app.cpp; done";
    let programs = [
        (
            "60 frames",
            format!("{camera} --resize-ms 8 --leak-kb 512 --stall-ms 40"),
        ),
        (
            "200,000 inferences",
            format!("{camera} --width 60 --frames 200000"),
        ),
        (
            "5,000 threads",
            format!("{camera} --width 60 --frames 50000 --stall-ms 1"),
        ),
        ("g++, three times", compile.into()),
    ];
    let files = programs.each_ref().map(|(title, program)| {
        let file = format!("{}/{title}.pcapng", scratch.path().display());
        let options = ["-n", &unique_name(), "--timeline", "--stacks", "-w", &file];
        run_quietly(&[&[BINARY], &options[..], &["--", "sh", "-c", program]].concat());
        file
    });

    heading(
        &[
            &["Recording of"][..],
            &programs.each_ref().map(|(title, _)| *title),
        ]
        .concat(),
    );
    let line = |title: &str, cell: &dyn Fn(&str) -> String| {
        let cells = files.each_ref().map(|file| cell(file));
        row(&[&[title][..], &cells.each_ref().map(String::as_str)].concat());
    };
    line("Size", &|file| {
        format!(
            "{:.1} MB",
            std::fs::metadata(file).unwrap().len() as f64 / 1e6
        )
    });
    for command in COMMANDS {
        line(&format!("`{}`", command.replace(" F", "")), &|file| {
            let words = command
                .split(' ')
                .map(|word| if word == "F" { file } else { word });
            format!("{:.2} s", seconds(BINARY, &Vec::from_iter(words)))
        });
    }
    line("`open`, until screen 6 has its answer", &|file| {
        format!("{:.2} s", median(|| seconds_to_functions(file)))
    });
    line("Peak memory of `report`", &|file| {
        format!("{:.0} MiB", peak_memory(&["report", file]))
    });
}

fn seconds_to_functions(file: &str) -> f64 {
    let start = Instant::now();
    let mut terminal = Terminal::run(&[BINARY, "open", file], 120, 40);
    // A file goes to the screen that has its answer once it has loaded.
    terminal.until(|screen| screen.contains("╭ Layers") || screen.contains("╭ Functions"));
    terminal.press("6").shows(" samples (");
    start.elapsed().as_secs_f64()
}
