//! Models on real Arm NN 20.08 and 23.08, in applications that have profiling off, on a busy machine.
//!
//! Most use a generated model, on each release that is installed. With `../shared`, `.ci/run` fetches 23.08
//! and the largest public model. `RUNS=20` repeats each whole run that often.

use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::apps::{Load, TFLITE_APP, app, model, releases};
use crate::support::*;

/// The paths of three generated models. `TINY` runs in microseconds, and `DEEP` has 100 operators.
static TINY: LazyLock<String> = LazyLock::new(|| generated(1, 0));
static SMALL: LazyLock<String> = LazyLock::new(|| generated(16, 2));
static DEEP: LazyLock<String> = LazyLock::new(|| generated(2, 48));

fn generated(side: u32, blocks: usize) -> String {
    let folder = env!("CARGO_TARGET_TMPDIR");
    let path = format!("{folder}/classifier-{side}-{blocks}.tflite");
    std::fs::write(&path, tflite::classifier(side, blocks)).unwrap();
    path
}

/// How many layers Arm NN makes of a generated model.
fn layer_count(release: &str, blocks: usize) -> usize {
    // Each convolution's ReLU is a layer. The others are the input, the pool, the fully
    // connected layer, the softmax and the output.
    let convolutions = 1 + 2 * blocks;
    let layers = 2 * convolutions + 5;
    match release {
        // A reshape goes before the fully connected layer.
        "20.08" => layers + 1,
        // Weights and biases are constant layers.
        _ => layers + 2 * (convolutions + 1),
    }
}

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
        (faults(summary), &summary["unattributed_ns"]),
        (Vec::new(), &0.into()),
        "{}",
        summary["findings"]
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

/// Runs models without a pause between inferences.
fn back_to_back(release: &str, options: &str, model: &str) -> Vec<String> {
    command(
        TFLITE_APP,
        release,
        &format!("--pause-ms 0 {options} {model}"),
    )
}

#[test]
#[ignore = "needs Arm NN"]
fn a_generated_model_is_profiled_whole_and_joined_to_its_operators() {
    for release in releases() {
        let deep = whole(&back_to_back(release, "-n 3", &DEEP), 3);
        assert_eq!(layers_with_runs(&deep, 3), layer_count(release, 48));

        let program = back_to_back(release, "-n 3", &SMALL);
        let finished = profile(&["--timeline", "--model", &SMALL], &program);
        let summary = &summaries(&finished.out)[0];
        assert_no_holes(summary);
        assert_eq!(layers_with_runs(summary, 3), layer_count(release, 2));
        let macs = ["Conv2D:0:0", "DepthwiseConv2D:0:1", "Conv2D:0:2"].map(|name| {
            item_with(&summary["layers"], "name", name)["macs"]
                .as_u64()
                .unwrap()
        });
        let outputs = 16 * 16 * 8;
        assert_eq!(macs, [outputs * 3 * 3 * 3, outputs * 3 * 3, outputs * 8]);
        // 20.08 gives the reshape the fully connected layer's name, and its MACs must not count twice.
        let all = items(&summary["layers"])
            .iter()
            .filter_map(|layer| layer["macs"].as_u64());
        assert_eq!(all.sum::<u64>(), macs[0] + 2 * (macs[1] + macs[2]) + 8 * 10);
    }
}

#[test]
#[ignore = "needs Arm NN and the shared models"]
fn each_public_model_is_profiled_whole() {
    for release in releases() {
        for (name, layers) in [
            ("kws_ref_model", 43),
            ("pretrainedResnet", 44),
            ("vww_96_int8", 115),
        ] {
            let summary = whole(&back_to_back(release, "-n 3", &model(name)), 3);
            let layers = if release == "23.08" {
                layers
            } else {
                items(&summary["layers"]).len()
            };
            assert_eq!(layers_with_runs(&summary, 3), layers);
        }
    }
    let iris = back_to_back("23.08", "-n 2", &project("target/iris_landmark.tflite"));
    assert_eq!(layers_with_runs(&whole(&iris, 2), 2), 387);
}

#[test]
#[ignore = "needs Arm NN"]
fn a_model_is_profiled_whole_from_python() {
    let program = [
        "/usr/bin/python3".into(),
        project("tests/programs/run_model.py"),
        SMALL.clone(),
    ];
    assert_eq!(
        layers_with_runs(&whole(&program, 5), 5),
        layer_count("20.08", 2)
    );
}

#[test]
#[ignore = "needs Arm NN"]
fn tiny_inferences_back_to_back_and_two_threads_are_all_counted() {
    for release in releases() {
        whole(&back_to_back(release, "-n 20000", &TINY), 20_000);
        let both = back_to_back(release, &format!("--threads -n 10 {}", *DEEP), &SMALL);
        assert_eq!(
            layers_with_runs(&whole(&both, 20), 10),
            layer_count(release, 48) + layer_count(release, 2)
        );
    }
}

/// The loads and the inferences of each network past the first 16, which are never pooled.
fn pooled(release: &str, options: &str, model: &str) -> Value {
    let finished = profile(&["--timeline"], &back_to_back(release, options, model));
    let summary = &summaries(&finished.out)[0];
    assert!(
        faults(summary).iter().all(|kind| *kind == "pooled-loads"),
        "{}",
        summary["findings"]
    );
    for layer in items(&summary["layers"])
        .iter()
        .filter(|layer| layer["runs"] != 0)
    {
        let network = item_with(
            &summary["networks"],
            "name",
            layer["network"].as_str().unwrap(),
        );
        assert_eq!(layer["runs"], network["runs"]);
    }
    let networks = items(&summary["networks"])[16..].iter();
    networks
        .map(|network| json!([network["loads"], network["runs"]]))
        .collect()
}

#[test]
#[ignore = "needs Arm NN"]
fn reloads_are_pooled_unless_they_differ_or_are_loaded_at_the_same_time() {
    for release in releases() {
        assert_eq!(pooled(release, "-n 1 --loads 40", &DEEP), json!([[24, 24]]));
        let overlapping = pooled(release, "-n 3 --loads 40 --overlap", &TINY);
        assert_eq!(overlapping, json!([[12, 36], [12, 36]]));
        let models = format!("-n 2 --loads 24 --threads {0} {0} {1}", *TINY, *SMALL);
        let four = pooled(release, &models, &DEEP);
        assert_eq!(four, json!([[20, 40], [20, 40], [20, 40], [20, 40]]));
    }
}

#[test]
#[ignore = "needs Arm NN 23.08"]
fn asynchronous_inferences_are_all_counted() {
    let summary = whole(&back_to_back("23.08", "--async -n 100", &SMALL), 100);
    let layers: u64 = items(&summary["layers"])
        .iter()
        .map(|layer| layer["total_ns"].as_u64().unwrap())
        .sum();
    assert!(summary["networks"][0]["total_ns"].as_u64() >= Some(layers));
    assert_eq!(
        pooled("23.08", "--async -n 2 --loads 30", &TINY),
        json!([[14, 28]])
    );
}

/// Presses `t` once the program is running its model, and returns the summary of the recording.
fn switch_the_timeline_on_late(release: &str, options: &str) -> Value {
    let scratch = Scratch::new();
    let (name, recording) = (unique_name(), scratch.path("run.pcapng"));
    let program = command(TFLITE_APP, release, &format!("--verbose -n 120 {options}"));
    let mut arguments = vec!["-n", &name, "-w", &recording, "--"];
    arguments.extend(program.iter().map(String::as_str));
    let mut terminal = Terminal::start(&arguments);
    terminal
        .shows("Hex echo")
        .press("5")
        .shows("inference ")
        .press("t");
    terminal.shows("the program has ended (exit status: 0)");
    assert_eq!(terminal.press("q").exit_code(), 0);

    let summary = report(&[recording]).remove(0);
    assert_no_holes(&summary);
    assert_ne!(summary["inferences"], 0);
    summary
}

#[test]
#[ignore = "needs Arm NN"]
fn t_after_a_large_network_has_loaded_gives_whole_inferences() {
    let _load = Load::start();
    for release in releases().repeat(runs()) {
        let summary = switch_the_timeline_on_late(release, &DEEP);
        let inferences = summary["inferences"].as_u64().unwrap();
        assert_eq!(
            layers_with_runs(&summary, inferences),
            layer_count(release, 48)
        );
    }
}

#[test]
#[ignore = "needs Arm NN 23.08"]
fn t_after_an_asynchronous_network_has_loaded_names_the_right_layers() {
    let summary = switch_the_timeline_on_late("23.08", &format!("--async {}", *SMALL));
    // Only the 13 layers that compute have workloads: not the constants, the input or the output.
    assert_eq!(
        layers_with_runs(&summary, summary["inferences"].as_u64().unwrap()),
        13
    );
    assert_eq!(summary["kinds"][0]["kind"], "Conv2D");
}

#[test]
#[ignore = "needs Arm NN"]
fn the_applications_own_capture_file_is_kept_and_without_a_host_nothing_is_switched_on() {
    for release in releases() {
        let scratch = Scratch::new();
        let dump = scratch.path("dump");
        let program = command(
            TFLITE_APP,
            release,
            &format!("-n 2 --dump {dump} {}", *SMALL),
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
        let out = output(alone.args(back_to_back(release, "--verbose -n 1", &TINY)));
        assert!(
            !out.contains("Timed out") && out.contains("done: 1 inferences"),
            "{out}"
        );
    }
}

#[test]
#[ignore = "needs Arm NN"]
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
    let out = output(isolated.args(command(
        TFLITE_APP,
        "20.08",
        &format!("--profiling -n 150 {}", *TINY),
    )));
    assert!(out.matches(r#""event":"selection""#).count() > 100);
    assert_eq!(faults(&summaries(&out)[0]), [""; 0]);
}
