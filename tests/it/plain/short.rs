//! The short form of plain mode and the report: the answer and the top rows, with every warning kept.

use crate::support::*;

fn camera(who: &str) -> String {
    data(&format!("sampler/camera-{who}.pcapng.gz"))
}

fn vww() -> String {
    model_capture("vww-23.08.target.bin")
}

/// The text on one line, so that a search does not depend on where it wraps.
fn unwrapped(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}

fn conv_rows(text: &str) -> usize {
    let is_row = |line: &&str| line.starts_with("  Conv2D:0:") && line.ends_with('s');
    text.lines().filter(is_row).count()
}

#[test]
fn plain_mode_prints_its_answer_in_one_screen() {
    let text = succeed(&["open", &vww()]);
    assert!(text.lines().count() <= 30, "{text}");
    insta::assert_snapshot!(text);
}

#[test]
fn the_planted_problems_of_a_camera_are_all_in_the_short_report() {
    let text = succeed(&["report", &camera("root")]);
    assert!(text.lines().count() <= 40, "{text}");
    insta::assert_snapshot!(text);
}

#[test]
fn a_wait_that_is_tiny_beside_the_cpu_time_is_no_main_cause() {
    let until = |end| succeed(&["report", &camera("root"), "--from", "100ms", "--to", end]);
    let has_waits = |text: String| text.lines().any(|line| line.starts_with("  waits "));
    // These ranges have 11 ms of CPU time, and the first 0.05 ms or 1.15 ms of a wait.
    assert!(!has_waits(until("136900us")));
    assert!(has_waits(until("138ms")));
}

#[test]
fn a_counters_only_capture_keeps_its_counters_and_findings() {
    let [target, host] = dumps("odd-selections-23.08");
    insta::assert_snapshot!(succeed(&["report", &target, &host]));
}

#[test]
fn full_has_what_the_last_line_says_is_left_out() {
    let short = succeed(&["report", &camera("root")]);
    let (_, left_out) = short.split_once("Not shown: ").unwrap();
    let (before, _) = left_out.split_once(" functions").unwrap();
    let unlisted: usize = before.rsplit(' ').next().unwrap().parse().unwrap();
    let rows = |text: &str| {
        let (_, section) = text.split_once("\nFunctions\n").unwrap();
        section.split("\n\n").nth(1).unwrap().lines().count()
    };

    let full = succeed(&["report", &camera("root"), "--full"]);
    assert_eq!(rows(&full), rows(&short) + unlisted);
    for heading in ["Threads", "Counters", "Levels", "Metadata", "Packets"] {
        let heading = format!("\n{heading}\n");
        assert!(full.contains(&heading) && !short.contains(&heading));
    }
    assert!(!full.contains("Not shown: "));
}

#[test]
fn json_is_whole_without_full() {
    for command in ["report", "open"] {
        assert_eq!(
            succeed(&[command, &vww(), "--json"]),
            succeed(&[command, &vww(), "--json", "--full"])
        );
    }
    assert_eq!(items(&report(&[vww()])[0]["layers"]).len(), 115);
}

#[test]
fn every_finding_is_in_the_short_report_once() {
    let scratch = Scratch::new();
    let counters = read(&dumps("counters-23.08")[0]);
    let cut = scratch.write("cut.bin", &counters[..counters.len() - 3]);
    let holed = [
        "lost-packets-23.08.pcapng",
        "lost-race-kws-20.08.pcapng",
        "fallback-20.08.pcapng.gz",
        "reloads-23.08.pcapng.gz",
    ];
    for file in holed.map(model_capture).into_iter().chain([cut.clone()]) {
        let text = unwrapped(&succeed(&["report", &file]));
        let findings = report(&[&file]).remove(0)["findings"].take();
        assert!(!items(&findings).is_empty(), "{file}");
        for finding in items(&findings) {
            let message = unwrapped(finding["message"].as_str().unwrap());
            assert_eq!(text.matches(&message).count(), 1, "{message} in {text}");
        }
    }

    // With no network to stand beside, missing data is said before the counters.
    let text = succeed(&["report", &cut]);
    assert!(text.lines().nth(1).unwrap().starts_with("  ! "), "{text}");
    assert!(succeed(&["report", &camera("user")]).contains("! Waits were not sampled"));
}

#[test]
fn the_reference_backend_is_called_slow_once() {
    let said = |name, form| {
        let text = succeed(&["report", &model_capture(name), form]);
        text.matches("slow reference backend").count()
    };
    for form in ["--full", "--markdown"] {
        assert_eq!(said("reloads-23.08.pcapng.gz", form), 1);
        assert_eq!(said("kws-cpuacc-20.08.pcapng.gz", form), 0);
        assert_eq!(said("fallback-20.08.pcapng.gz", form), 0);
    }
}

#[test]
fn a_layers_shapes_and_rate_stand_beside_its_time() {
    let capture = data("cases/delegate-names.pcapng");
    let model = data("cases/two-convs.tflite");
    let text = succeed(&["report", &capture, "--model", &model, "--top", "9"]);
    assert!(text.contains(" MAC/s\n") && text.contains(" elem/s\n"));
    insta::assert_snapshot!(text);
}

#[test]
fn top_sets_how_many_rows_there_are() {
    let rows = |options: &[&str]| conv_rows(&succeed(&[&["open", &vww()], options].concat()));
    assert_eq!(
        [rows(&[]), rows(&["--top", "2"]), rows(&["--top", "7"])],
        [5, 2, 7]
    );
}

#[test]
fn a_live_run_takes_top_and_skip_and_its_recording_keeps_everything() {
    let (name, scratch) = (unique_name(), Scratch::new());
    let recording = scratch.path("run.pcapng");
    let live = |options: &[&str]| {
        let host = ["-n", &name, "--timeline", "-w", &recording, "--force"];
        let target = ["--", BINARY, "target", "-n", &name, "--inferences", "5"];
        succeed(&[&host, options, &target].concat())
    };

    let summary = summaries(&live(&["--json", "--skip", "2", "--top", "4"])).remove(0);
    assert_eq!(summary["networks"][0]["runs"], 3);
    assert_eq!(items(&summary["layers"]).len(), 4);
    assert_eq!(report(&[&recording])[0]["networks"][0]["runs"], 5);

    let text = live(&["--skip", "2"]);
    assert!(text.contains("without the first 2 inferences"), "{text}");
    assert!(!text.contains("byte order") && text.contains("Not shown: "));
    let script = scratch.write("script", "WAIT 1\n");
    for options in [&["--full"][..], &["-e"], &["-f", &script]] {
        let text = live(options);
        assert!(text.contains("byte order") && !text.contains("Not shown: "));
    }
}

#[test]
fn counters_that_were_asked_for_are_listed_and_our_own_are_not() {
    let name = unique_name();
    let live = |options: &[&str]| {
        let target = ["--", BINARY, "target", "-n", &name, "--inferences", "5"];
        succeed(&[&["-n", &name, "--period", "10ms"], options, &target].concat())
    };
    assert!(!live(&["--timeline"]).contains("Page faults"));
    assert!(live(&["--timeline", "--select", "Page faults"]).contains("Page faults"));
    // With nothing else to show, our own counters are the answer.
    let bare = live(&[]);
    assert!(
        bare.contains("Page faults") && bare.contains("run with --timeline"),
        "{bare}"
    );
}

#[test]
fn the_bare_answer_is_a_few_sentences() {
    let answer = |file: String| gatorscope::export::answer(only(&load(&[file], HISTORY)), 120);
    let files = [camera("root"), model_capture("lost-packets-23.08.pcapng")];
    insta::assert_snapshot!(files.map(answer).join("\n"));
}
