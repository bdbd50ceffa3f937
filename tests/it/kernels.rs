//! What Arm NN's own profile has beside its layers: kernels, and the load times in the log around it.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

fn file() -> String {
    data("cases/kernel-totals.json")
}

#[test]
fn kernels_have_totals_of_their_own() {
    let connection = report(&[file()]).remove(0);
    let row = |row: &Value| json!([row["kernel"], row["layers"], row["total_ns"]]);
    assert_eq!(
        Value::from_iter(items(&connection["kernels"]).iter().map(row)),
        json!([
            ["ReshapeKernel", 3, 1_700_000],
            ["MatrixKernel", 3, 1_300_000]
        ])
    );
    let share = connection["kernels"][0]["share_of_inference"]
        .as_f64()
        .unwrap();
    assert!((share - 1700.0 / 3050.0).abs() < 1e-9, "{share}");

    let short = succeed(&["report", &file()]);
    assert!(
        short.contains("ReshapeKernel 1.70 ms (55.7%), MatrixKernel 1.30 ms (42.6%)"),
        "{short}"
    );
    let full = succeed(&["report", &file(), "--full"]);
    let row = ["MatrixKernel", "3", "1.30", "ms", "42.6%", "98.4%"];
    assert!(
        full.lines().any(|line| line.split_whitespace().eq(row)),
        "{full}"
    );

    let gpu = report(&[model_capture("synthetic-gpu.txt")]).remove(0);
    assert_eq!(gpu["kernels"][0]["kernel"], "example_gemm");
}

#[test]
fn the_screen_lists_the_totals_and_then_a_kernels_layers() {
    let layers_of = |file: String| {
        let mut console = Console::new(&load(&[file], HISTORY).into_shared(), 80, 24);
        console.press("3K");
        console
    };
    insta::assert_snapshot!(layers_of(file()).text());
    let mut gpu = layers_of(model_capture("synthetic-gpu.txt"));
    gpu.press("\r")
        .shows("/kernel:example_gemm")
        .shows("╰ example_gemm GWS");
    layers_of(model_capture("kws-23.08.json"))
        .shows("has kernels")
        .lacks("By kernel");
}

#[test]
fn each_run_of_a_layer_is_exported_with_its_kernels() {
    let text = succeed(&["export", &file(), "-o", "-", "--format", "layers"]);
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    assert_eq!(&reader.headers().unwrap()[11], "kernels");
    let rows = Vec::from_iter(reader.records().map(Result::unwrap));
    assert_eq!(rows.len(), 3);
    assert_eq!(
        serde_json::from_str::<Value>(&rows[2][11]).unwrap(),
        json!([
            {"name": "MatrixKernel", "duration_ns": 1_100_000},
            {"name": "ReshapeKernel", "duration_ns": 100_000},
        ])
    );
}

#[test]
#[ignore = "needs Python's perfetto package"]
fn a_trace_has_kernels_inside_their_layers() {
    let scratch = Scratch::new();
    let trace = scratch.path("out.pftrace");
    succeed(&["export", &file(), "-o", &trace]);
    let python = std::env::var("PERFETTO_PYTHON").unwrap_or("python3".into());
    let found = output(Command::new(python).args([&project("tests/read_trace.py"), &trace]));
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_eq!(
        found["slices"]["inference of network 1/NeonConvolution2dWorkload #2/ReshapeKernel"],
        json!([1, 700_000])
    );
}

fn preparations(text: String) -> Value {
    let connection = report(&[Scratch::new().write("log", text)]).remove(0);
    let networks = items(&connection["networks"]).iter();
    Value::from_iter(networks.map(|network| json!([network["optimise_ns"], network["load_ns"]])))
}

#[test]
fn load_times_are_read_from_the_log() {
    let path = data("cases/load-time-in-log.txt");
    let text = succeed(&["report", &path]);
    assert!(
        text.contains("Optimised in 5.00 ms, and loaded in 60.0 s."),
        "{text}"
    );

    let log = String::from_utf8(read(path)).unwrap();
    let expected = json!([[5_000_000, 60_000_000_000_u64]]);
    assert_eq!(
        preparations(log.replace("60000.00 ms", "60.000,00 ms.")),
        expected
    );
    let earlier_run = "Info: Network loading time: 1.00 ms.\nInfo: ArmNN v33.1.0\n";
    assert_eq!(preparations(earlier_run.to_owned() + &log), expected);
}

#[test]
fn each_network_takes_its_own_times_and_prefers_those_of_its_profile() {
    let profile = |name| String::from_utf8(read(model_capture(name))).unwrap();
    let loads = [1, 2].map(|ms| {
        format!("Info: Optimize ArmnnSubgraph time: {ms}.00 ms\nInfo: Load ArmnnSubgraph time: {ms}.50 ms\n")
    });
    let times =
        preparations(loads.concat() + &profile("kws-23.08.json") + &profile("kws-20.08.json"));
    assert_eq!(
        json!([times[0][0], times[1]]),
        json!([642_064, [2_000_000, 2_500_000]])
    );
}
