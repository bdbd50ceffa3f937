//! Real models on real Arm NN 20.08 and 23.08, in applications that have profiling off, on a busy machine.
//!
//! `.ci/run` fetches 23.08 and the largest model. `RUNS=20` repeats each whole run that often.

use std::process::Command;

use serde_json::Value;

use crate::support::apps::{ARMNN_APP, Load, RELEASES, TFLITE_APP, app, model};
use crate::support::*;

fn command(source: &str, release: &str, arguments: &str) -> Vec<String> {
    app(source, release)
        .into_iter()
        .chain(arguments.split(' ').map(Into::into))
        .collect()
}

fn runs() -> usize {
    std::env::var("RUNS").map_or(1, |runs| runs.parse().unwrap())
}

fn profile(options: &[&str], program: &[String]) -> Finished {
    let name = unique_name();
    let program = program.iter().map(String::as_str);
    run(&["-n", &name, "--json"]
        .iter()
        .chain(options)
        .copied()
        .chain(["--"])
        .chain(program)
        .collect::<Vec<_>>())
}

#[track_caller]
fn assert_no_holes(summary: &Value) {
    assert_eq!(
        (&summary["findings"], &summary["unattributed_ns"]),
        (&Value::Array(Vec::new()), &0.into())
    );
    assert!(
        items(&summary["networks"])
            .iter()
            .all(|network| network["incomplete"] == 0),
        "{}",
        summary["networks"]
    );
}

/// Every run has status 0, all its inferences, and no hole. Returns the last one's summary.
#[track_caller]
fn whole(program: &[String], inferences: u64) -> Value {
    let _load = Load::start();
    let mut last = Value::Null;
    for run in 1..=runs() {
        let finished = profile(&["--timeline"], program);
        assert!(
            finished.status.success(),
            "run {run} of {program:?}: {} {}",
            finished.status,
            finished.errors
        );
        last = summaries(&finished.out)
            .pop()
            .unwrap_or_else(|| panic!("{}", finished.out));
        assert_eq!(last["inferences"], inferences, "run {run} of {program:?}");
        assert_no_holes(&last);
    }
    last
}

fn layers_with_runs(summary: &Value, runs: u64) -> usize {
    items(&summary["layers"])
        .iter()
        .filter(|layer| layer["runs"] == runs)
        .count()
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn each_model_is_profiled_whole() {
    for release in RELEASES {
        for (name, layers) in [
            ("kws_ref_model", 43),
            ("pretrainedResnet", 44),
            ("vww_96_int8", 115),
        ] {
            let summary = whole(
                &command(
                    TFLITE_APP,
                    release,
                    &format!("-n 3 --pause-ms 0 {}", model(name)),
                ),
                3,
            );
            let layers = if release == "23.08" {
                layers
            } else {
                items(&summary["layers"]).len()
            };
            assert_eq!(layers_with_runs(&summary, 3), layers);
        }
    }
    let iris = command(
        TFLITE_APP,
        "23.08",
        &format!(
            "-n 2 --pause-ms 0 {}",
            project("target/iris_landmark.tflite")
        ),
    );
    assert_eq!(layers_with_runs(&whole(&iris, 2), 2), 387);
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn a_model_is_profiled_whole_from_python() {
    let program = [
        "/usr/bin/python3".into(),
        project("tests/programs/run_model.py"),
        model("kws_ref_model"),
    ];
    assert_eq!(layers_with_runs(&whole(&program, 5), 5), 24);
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn tiny_inferences_back_to_back_and_many_loads_are_all_counted() {
    for release in RELEASES {
        whole(
            &command(
                ARMNN_APP,
                release,
                "--no-profiling --net mlp --size 1 --pause-ms 0 --inferences 20000",
            ),
            20_000,
        );
        let loads = command(
            ARMNN_APP,
            release,
            "--no-profiling --size 4 --pause-ms 0 --inferences 1 --loads 100 --extra-layers 100",
        );
        assert_eq!(items(&whole(&loads, 100)["networks"]).len(), 100);
    }
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn asynchronous_inferences_and_two_threads_are_all_counted() {
    let kws = model("kws_ref_model");
    let summary = whole(
        &command(
            TFLITE_APP,
            "23.08",
            &format!("--async -n 100 --pause-ms 0 {kws}"),
        ),
        100,
    );
    let layers: u64 = items(&summary["layers"])
        .iter()
        .map(|layer| layer["total_ns"].as_u64().unwrap())
        .sum();
    assert!(summary["networks"][0]["total_ns"].as_u64() >= Some(layers));

    for release in RELEASES {
        let both = command(
            TFLITE_APP,
            release,
            &format!(
                "--threads -n 10 --pause-ms 0 {kws} {}",
                model("vww_96_int8")
            ),
        );
        let summary = whole(&both, 20);
        assert_eq!(
            layers_with_runs(&summary, 10),
            items(&summary["layers"]).len()
        );
    }
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn t_after_a_large_network_has_loaded_gives_whole_inferences() {
    let _load = Load::start();
    for release in RELEASES.repeat(runs()) {
        let scratch = Scratch::new();
        let (name, recording) = (unique_name(), scratch.path("run.pcapng"));
        let program = command(
            ARMNN_APP,
            release,
            "--no-profiling --verbose --size 4 --extra-layers 379 --pause-ms 20 --inferences 120",
        );
        let program = program.iter().map(String::as_str);
        let mut terminal = Terminal::start(
            &["-n", &name, "-w", &recording, "--"]
                .into_iter()
                .chain(program)
                .collect::<Vec<_>>(),
        );
        terminal
            .shows("Hex echo")
            .press("5")
            .shows("inference ")
            .press("t");
        terminal
            .shows("the program has ended (exit status: 0)")
            .shows("None: nothing on the wire");
        assert_eq!(terminal.press("q").exit_code(), 0);

        let summary = &report(&[recording])[0];
        assert_no_holes(summary);
        let inferences = summary["inferences"].as_u64().unwrap();
        assert!(
            inferences > 0 && layers_with_runs(summary, inferences) >= 387,
            "{inferences}"
        );
    }
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn t_after_an_asynchronous_network_has_loaded_names_the_right_layers() {
    let scratch = Scratch::new();
    let (name, recording) = (unique_name(), scratch.path("run.pcapng"));
    let program = command(
        TFLITE_APP,
        "23.08",
        &format!("--async -n 100 {}", model("kws_ref_model")),
    );
    let mut arguments = vec!["-n", &name, "-w", &recording, "--select", "all", "--"];
    arguments.extend(program.iter().map(String::as_str));
    let mut terminal = Terminal::start(&arguments);
    terminal
        .shows("total 1 network")
        .press("t5")
        .shows("the program has ended (exit status: 0)");
    assert_eq!(terminal.press("q").exit_code(), 0);

    let summary = &report(&[recording])[0];
    assert_no_holes(summary);
    assert_eq!(
        layers_with_runs(summary, summary["inferences"].as_u64().unwrap()),
        21
    );
    assert_eq!(summary["kinds"][0]["kind"], "Conv2D");
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn the_applications_own_capture_file_is_kept_and_without_a_host_nothing_is_switched_on() {
    for release in RELEASES {
        let scratch = Scratch::new();
        let dump = scratch.path("dump");
        let program = command(
            TFLITE_APP,
            release,
            &format!("-n 2 --dump {dump} {}", model("kws_ref_model")),
        );
        assert!(
            profile(&["--timeline"], &program)
                .out
                .contains("sets m_FileOnly")
        );
        assert_eq!(report(&[dump])[0]["inferences"], 2);

        // With profiling on and no host, Arm NN would wait for one and then log that it timed out.
        let mut alone = Command::new(BINARY);
        alone.args(["exec", "--timeline", "-n", &unique_name(), "--"]);
        let out = output(alone.args(command(
            ARMNN_APP,
            release,
            "--no-profiling --log --inferences 1",
        )));
        assert!(
            !out.contains("Timed out") && out.contains("done: 1 inferences"),
            "{out}"
        );
    }
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn hundreds_of_selections_do_not_abort_an_application_without_the_library() {
    let scratch = Scratch::new();
    let script = scratch.write("script", "SET 10ms all\nLIST\n".repeat(500));
    let mut isolated = Command::new("unshare");
    isolated.args([
        "--map-root-user",
        "--net",
        BINARY,
        "--json",
        "--no-preload",
        "-f",
        &script,
        "--",
    ]);
    let out = output(isolated.args(command(ARMNN_APP, "20.08", "--inferences 60")));
    assert!(out.matches(r#""event":"selection""#).count() > 100);
    assert_eq!(finding_kinds(&summaries(&out)[0]), [""; 0]);
}
