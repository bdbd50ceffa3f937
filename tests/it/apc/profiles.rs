//! Layers, spans, threads and functions of real captures.

use serde_json::Value;

use crate::support::*;

fn profile(name: &str) -> String {
    project(&format!("../shared/captures/profiles/{name}"))
}

fn pairs(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, field: &str) -> u64 {
    rows.into_iter()
        .map(|row| row[field].as_u64().unwrap())
        .sum()
}

fn check(name: &str, ours: &Value, expected: &Value) {
    for field in ["inferences", "samples"] {
        if let Some(count) = expected.get(field) {
            assert_eq!(&ours[field], count, "{name}: {field}");
        }
    }
    for (values, table, field) in [
        ("layer_total_ns", "layers", "total_ns"),
        ("samples_by_layer", "layers", "samples"),
        ("self_by_function", "functions", "self"),
        ("total_by_function", "functions", "total"),
        ("samples_by_thread", "threads", "samples"),
        ("spans", "spans", "count"),
    ] {
        for (row, value) in pairs(&expected[values]) {
            let found = match row.as_str() {
                "(none)" => ours["samples"].as_u64().unwrap() - sum(items(&ours[table]), field),
                _ => sum([item_with(&ours[table], "name", row)], field),
            };
            assert_eq!(found, *value, "{name}: {values} of {row}");
        }
    }
    for (module, own) in pairs(&expected["self_by_module"]) {
        let functions = items(&ours["functions"])
            .iter()
            .filter(|row| row["module"] == **module);
        assert_eq!(sum(functions, "self"), *own, "{name}: {module}");
    }
    for (thread, millis) in pairs(&expected["on_cpu_ms_by_thread"]) {
        let found = sum([item_with(&ours["threads"], "name", thread)], "cpu_ns") as f64 / 1e6;
        assert!(
            (found - millis.as_f64().unwrap()).abs() < 0.11,
            "{name}: {thread} has {found}"
        );
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML, and Debian's Arm NN"]
fn every_profile_and_its_recording_give_the_expected_values() {
    let scratch = Scratch::new();
    for (name, expected) in pairs(&json(profile("expected.json"))) {
        let recording = scratch.path(&format!("{name}.pcapng"));
        succeed(&["export", &profile(name), "-o", &recording]);
        for file in [profile(name), recording] {
            let [ours] = &report(&[&file, "--symbols", &profile("bin")])[..] else {
                panic!()
            };
            check(name, ours, expected);
            assert_ne!(ours["process"], "unknown");
        }
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML, and Debian's Arm NN"]
fn a_layer_has_its_own_functions_and_parts_cut_them() {
    let capture = profile("cnn-sampled-9.7.2.apc");
    let whole = report(&[&capture]).remove(0);
    let layer = item_with(&whole["layers"], "name", "conv_wide");
    assert_eq!(layer["functions"][0]["short_name"], "armnn::Convolve");

    let samples = |options: [&str; 2]| {
        report(&[&capture, options[0], options[1]])[0]["samples"]
            .as_u64()
            .unwrap()
    };
    assert_eq!(
        samples(["--to", "300ms"]) + samples(["--from", "300ms"]),
        whole["samples"]
    );
    // A third of the inferences is left.
    assert!((130..190).contains(&samples(["--skip", "10"])));
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn captures_of_two_gatords_are_compared_layer_by_layer() {
    let out = succeed(&[
        "compare",
        &profile("cnn-9.7.2.apc"),
        &profile("cnn-7.8.0.apc"),
        "--json",
    ]);
    let comparison: Value = serde_json::from_str(&out).unwrap();
    let [network] = items(&comparison["networks"]) else {
        panic!("{out}")
    };
    assert_eq!(items(&network["layers"]).len(), 8);
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn a_count_without_the_main_thread_is_not_compared_with_an_estimate() {
    let [before, after] = ["cnn-sampled-9.7.2.apc", "cnn-sampled-7.8.0.apc"].map(profile);
    let compare = |form| succeed(&["compare", &before, &after, form]);
    let comparison: Value = serde_json::from_str(&compare("--json")).unwrap();
    let row = item_with(&comparison["counters"], "name", "Clock: Task Clock [all]");
    let note = "before: without the main thread; after: estimate";
    assert!(row["change"].is_null() && row["note"] == note, "{row}");
    for form in ["--full", "--markdown"] {
        assert!(compare(form).contains("without the main thread"));
    }
}

#[test]
#[ignore = "needs the captures that hold gator's XML"]
fn totals_that_come_only_as_threads_end_are_shown() {
    let ours = report(&[profile("hot-9.7.2.apc")]).remove(0);
    let sums = items(&ours["counters_across_cores"]);
    let nanos = |id: i64| {
        sums.iter().find(|row| row["id"] == id).unwrap()["raw_sum"]
            .as_f64()
            .unwrap()
    };
    // The task clock, and the cores' use by the switch records.
    assert!((nanos(0x20) / nanos(-1) - 1.0).abs() < 0.01, "{sums:?}");
}
