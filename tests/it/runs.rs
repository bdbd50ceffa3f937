//! Running the launched program again, comparing its runs, and what quitting prints.

use crate::support::*;

/// Starts a console on a shell script, in which `$0` is gatorscope.
fn launch(options: &[&str], script: &str) -> Terminal {
    let name = unique_name();
    let mut terminal =
        Terminal::start(&[&["-n", &name], options, &["--", "sh", "-c", script, BINARY]].concat());
    // A key that is pressed any earlier is echoed.
    terminal.shows("1 Console");
    terminal
}

const TARGET: &str = r#"exec "$0" target -n "$GATORSCOPE_SOCKET""#;

/// Quits, and returns what is left in the terminal as one line.
fn quit(mut terminal: Terminal, last_words: &str) -> String {
    assert_eq!(terminal.press("q").exit_code(), 0);
    eventually("the last words are printed", || {
        let text = terminal
            .inspect(|screen, _| (!screen.alternate_screen()).then(|| screen.contents()))?;
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        text.contains(last_words).then_some(text)
    })
}

#[test]
fn each_screen_names_its_run_and_two_runs_are_compared_live_and_in_the_recording() {
    let scratch = Scratch::new();
    let recording = scratch.path("runs.pcapng");
    let script = format!("{TARGET} --inferences 20");
    let mut terminal = launch(&["--timeline", "-w", &recording], &script);
    let has_ended =
        |times| move |screen: &str| screen.matches("the program has ended").count() == times;

    terminal.press("5").until(has_ended(1));
    terminal.press("C").shows("there is only one run so far");
    terminal
        .press("R")
        .shows("run 2 of the program has started");
    terminal.shows("runs 1 to 2");
    for (key, tab) in [
        ("1", "Console"),
        ("2", "Charts"),
        ("3", "Layers"),
        ("6", "Functions"),
    ] {
        let shows = |run| {
            move |screen: &str| {
                let header = screen.lines().next().unwrap();
                header.contains(tab) && header.contains(run)
            }
        };
        terminal.press(key).until(shows("run 2 of 2"));
        terminal.press("[").until(shows("run 1 of 2"));
        terminal.press("]").until(shows("run 2 of 2"));
    }
    terminal.press("3").shows("20 inferences");
    terminal
        .press("C")
        .shows("run 1 → run 2")
        .shows("median inference");

    let summary = quit(terminal, "CPU time");
    assert!(
        summary.starts_with("Run 2, the last: Target 2: toy-network"),
        "{summary}"
    );
    assert!(
        summary.contains("20 inferences") && summary.contains("The slowest layer"),
        "{summary}"
    );

    let engine = load(&[recording], HISTORY).into_shared();
    let mut console = Console::new(&engine, 100, 30);
    console.press("3").shows("run 1 of 2");
    console.press("R").shows("this is a recording");
    console.press("C").shows("run 1 → run 2");
}

#[test]
fn a_program_that_still_runs_is_ended_first_and_keeps_its_selection_and_timeline() {
    let script = format!(r#"echo "pid $$, timeline ${{GATORSCOPE_TIMELINE:-0}}."; {TARGET}"#);
    let mut terminal = launch(&[], &script);
    terminal.shows("Inferences run").press("/infer\r \r");
    terminal
        .shows("[x]  4 Inferences run")
        .press("t")
        .shows("timeline on");
    let log = terminal
        .press("5g")
        .until(|screen| screen.contains("timeline 0."));
    let (_, rest) = log.split_once("output    pid ").unwrap();
    let first = format!("/proc/{}", rest.split_once(',').unwrap().0);

    terminal.press("GR").shows("timeline 1.");
    assert!(!std::path::Path::new(&first).exists());
    terminal
        .press("1")
        .shows("run 2 of 2")
        .shows("[x]  4 Inferences run");
}

#[test]
fn a_program_that_cannot_be_started_again_is_reported_and_can_be_tried_once_more() {
    let scratch = Scratch::new();
    let program = scratch.script("program", "#!/bin/sh\necho first build");
    let mut terminal = Terminal::start(&["-n", &unique_name(), "--", &program]);
    terminal.press("5").shows("the program has ended");
    std::fs::remove_file(&program).unwrap();
    terminal.press("R").shows("cannot start");

    scratch.script("program", "#!/bin/sh\necho second build");
    terminal
        .press("R")
        .shows("second build")
        .shows("runs 1 to 2");
    terminal.press("C").shows("run 1 → run 2");
}

#[test]
fn runs_of_an_application_without_a_timeline_are_not_compared() {
    let mut terminal = launch(&[], TARGET);
    terminal.shows("Inferences run").press("R");
    terminal.shows("run 2 of 2").press("C");
    terminal.shows("run 1 has no layer timings to compare; t or --timeline");
}

#[test]
fn without_a_program_the_key_says_how_to_give_one() {
    let mut terminal = Terminal::start(&["-n", &unique_name()]);
    terminal.shows("Listening").press("R");
    terminal.shows("there is no program to run again");
}

#[test]
fn quitting_repeats_the_last_lines_of_a_program_that_failed() {
    for (ending, how) in [
        ("exit 3", "failed with status 3"),
        ("kill -ABRT $$", "crashed with SIGABRT"),
    ] {
        let mut terminal = launch(
            &[],
            &format!("ulimit -c 0; seq 101 130; echo no model >&2; {ending}"),
        );
        terminal.shows(" the program ended without");
        let text = quit(terminal, "no model");
        let expected = format!(
            "the program {how}. Its last output was: 122 123 124 125 126 127 128 129 130 no model"
        );
        assert!(text.ends_with(&expected), "{text}");
    }
}

#[test]
fn a_program_that_succeeds_or_that_we_end_is_not_called_failed() {
    for script in ["echo ready", "echo ready; exec sleep 600"] {
        let mut terminal = launch(&[], script);
        terminal.press("5").shows("output    ready");
        let text = quit(terminal, "CPU time");
        assert!(
            !text.contains("program") && !text.contains("ready"),
            "{text}"
        );
    }
}

#[test]
fn without_layer_timings_the_summary_has_the_counters_and_fits_the_terminal() {
    let mut terminal = launch(&["--select", "4"], &format!("{TARGET} --inferences 5"));
    terminal.press("5").shows("the program has ended");
    assert_eq!(terminal.press("q").exit_code(), 0);

    let text = terminal.until(|screen| screen.contains("stops."));
    let row = text.lines().find(|line| line.contains("Inferences run"));
    let cells = Vec::from_iter(row.unwrap().split_whitespace());
    assert_eq!(cells[4], "5", "{text}");
    terminal.inspect(|screen, _| assert!((0..24).all(|row| !screen.row_wrapped(row)), "{text}"));
}
