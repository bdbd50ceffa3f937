//! Which layers and networks are set against each other.

use proptest::prelude::*;

use super::*;

/// Each layer's name, with its earlier name if that differs, and how many layers have no partner.
fn pairs(comparison: &Value) -> (Vec<(String, String)>, usize) {
    let layers = items(&comparison["networks"][0]["layers"]).iter();
    let (paired, lone): (Vec<_>, Vec<_>) =
        layers.partition(|it| it["before_ns"].is_u64() && it["after_ns"].is_u64());
    let names = |layer: &Value| {
        let name = layer["name"].as_str().unwrap();
        (
            layer["before_name"].as_str().unwrap_or(name).into(),
            name.into(),
        )
    };
    (paired.into_iter().map(names).collect(), lone.len())
}

fn compared_timelines(
    before: (&[impl AsRef<str>], Vec<u64>),
    after: (&[impl AsRef<str>], Vec<u64>),
) -> Value {
    let [before, after] = [
        side(before.0, &vec![before.1; 6]),
        side(after.0, &vec![after.1; 6]),
    ];
    json!(Comparison::of(&before, &after, 0.1))
}

#[test]
fn a_layer_keeps_its_partner_whatever_was_added_removed_or_fused() {
    let fused = "fused-Conv2D:0:1:RELU-into-Conv2D:0:1";
    let later = ["in", "Quantize:0:0", fused, "Conv2D:0:2", "out"];
    let comparison = compared_timelines(
        (&LAYERS, steady(1).remove(0)),
        (&later, vec![1000, 900_000, 1_000_000, 2_000_000, 1000]),
    );
    assert_eq!(
        verdicts(&comparison["networks"][0]["layers"]),
        json!([
            [fused, "faster"],
            ["Quantize:0:0", "added"],
            ["Softmax:0:2", "removed"],
            ["Conv2D:0:2", "same"],
            ["in", "same"],
            ["out", "same"]
        ])
    );
}

proptest! {
    #![proptest_config(seeded(48))]

    /// The parser renames every layer after the new one, which may be of the same kind as its neighbours.
    #[test]
    fn an_inserted_operator_leaves_every_other_layer_the_same(
        mut layers in prop::collection::vec((0..3_usize, 1..4000_u64), 4..40),
        new in (0..3_usize, 1..4000_u64),
        place: prop::sample::Index,
    ) {
        let timeline = |layers: &[(usize, u64)]| {
            let name = |(nth, (kind, _)): (usize, &(usize, u64))| format!("{}:0:{nth}", ["Conv2D", "Add", "Pad"][*kind]);
            let nanos = layers.iter().map(|(_, micros)| micros * 1000);
            (Vec::from_iter(layers.iter().enumerate().map(name)), Vec::from_iter(nanos))
        };
        let before = timeline(&layers);
        layers.insert(place.index(layers.len()), new);
        let after = timeline(&layers);

        let comparison = compared_timelines((&before.0, before.1), (&after.0, after.1));
        let rows = items(&comparison["networks"][0]["layers"]);
        let changed = Vec::from_iter(rows.iter().filter(|row| row["verdict"] != "same").map(|row| &row["verdict"]));
        prop_assert_eq!(changed, ["added"]);
    }
}

#[test]
fn another_backend_is_paired_by_kind_and_position() {
    let [before, after] = case("cpu-to-gpu");
    let layers = &compared(&before, &after)["networks"][0]["layers"];
    let change = |name| item_with(layers, "name", name)["change"].as_f64().unwrap();
    assert_eq!(change("ClConvolution2dWorkload #1"), 1.0);
    assert_eq!(
        (100.0 * change("ClConvolution2dWorkload #2")).round(),
        -67.0
    );
}

#[test]
fn real_captures_of_one_model_are_paired_across_releases_backends_and_formats() {
    let timeline = model_capture("async-kws-23.08.target.bin");
    for other in [
        "kws-23.08.json",
        "kws-20.08.json",
        "kws-cpuacc-20.08.pcapng.gz",
    ] {
        let (paired, _) = pairs(&compared(&model_capture(other), &timeline));
        let mut convolutions = Vec::from_iter(
            paired
                .iter()
                .filter(|(_, name)| name.contains("Conv2D") && !name.ends_with("RELU")),
        );
        convolutions.sort_by_key(|(_, name)| name.rsplit(':').next());
        assert_eq!(convolutions.len(), 9, "{other}: {paired:?}");
        for (old, new) in convolutions {
            assert!(
                !old.contains(':') || old.ends_with(new),
                "{other}: {old} and {new}"
            );
            assert_eq!(old.contains("Depthwise"), new.contains("Depthwise"));
        }
    }
}

#[test]
fn the_delegates_names_and_no_names_are_paired_with_the_parsers() {
    let parser = ["in", "Conv2D:0:0", "Conv2D:0:0:RELU", "Conv2D:0:1", "out"];
    let nanos = vec![1000, 400_000, 9000, 200_000, 1000];
    let delegate = ["x", "Convolution2d:0", "ReLu:0", "Convolution2d:1", "y"];
    for other in [delegate, ["<Unnamed>"; 5]] {
        let comparison = compared_timelines((&other, nanos.clone()), (&parser, nanos.clone()));
        assert_eq!(
            (pairs(&comparison).0.len(), &comparison["verdict"]),
            (5, &json!("same"))
        );
    }

    let [delegate, unnamed] =
        ["delegate-names", "unnamed"].map(|name| data(&format!("cases/{name}.pcapng")));
    let (paired, _) = pairs(&compared(&unnamed, &delegate));
    let is_convolution = |(old, new): &&(String, String)| {
        old.starts_with("unnamed") && new.starts_with("Convolution2d")
    };
    assert_eq!(
        paired.iter().filter(is_convolution).count(),
        2,
        "{paired:?}"
    );
}

#[test]
fn branches_that_run_in_another_order_are_paired_by_the_models_order() {
    let armnn = ["in", "Conv2D:0:0", "Conv2D:0:2", "Conv2D:0:1", "out"];
    let delegate = [
        "x",
        "Convolution2d:0",
        "Convolution2d:1",
        "Convolution2d:2",
        "y",
    ];
    let comparison = compared_timelines(
        (&armnn, vec![1000, 900_000, 100_000, 500_000, 1000]),
        (&delegate, vec![1000, 900_000, 500_000, 100_000, 1000]),
    );
    assert_eq!(comparison["verdict"], "same");
}

#[test]
fn different_models_are_compared_by_their_totals_and_kinds() {
    let small = ["in", "Conv2D:0:0", "Mean:0:1", "out"];
    let large = ["in", "Conv2D:0:0", "Add:0:1", "Pad:0:2", "Mul:0:3", "out"];
    let comparison = compared_timelines(
        (&large, vec![1_000_000; 6]),
        (&small, vec![1000, 3_000_000, 1000, 1000]),
    );
    let network = &comparison["networks"][0];
    assert_eq!(
        json!([
            comparison["status"],
            network["different_models"],
            network["verdict"],
            network["layers"]
        ]),
        json!([0, true, "faster", []])
    );
    assert_eq!(
        item_with(&network["kinds"], "name", "Conv2D")["change"],
        2.0
    );

    let [kws, vww] = ["kws-23.08.json", "vww-23.08.target.bin"].map(model_capture);
    assert_eq!(
        compared(&kws, &vww)["networks"][0]["different_models"],
        true
    );
}

#[test]
fn a_renamed_layer_does_not_fail_the_gate_and_unrelated_captures_do_not_pass_it() {
    let names = ["in", "Conv2D:0:0", "Conv2D:0:1", "Conv2D:0:2", "out"];
    let renamed = ["in", "Conv2D:0:0", "mine", "Conv2D:0:2", "out"];
    let comparison = Comparison::of(&side(&renamed, &steady(9)), &side(&names, &steady(9)), 0.1);
    assert_eq!(
        (comparison.gate(), comparison.networks[0].whole.verdict),
        (Gate::Passed, Verdict::Same)
    );

    let [vww, spans] = [
        model_capture("vww-23.08.target.bin"),
        data("cases/text-span.annotate.bin"),
    ];
    assert!(
        fail(
            &[
                "compare",
                &spans,
                &data("format-2.pcapng"),
                "--fail-over",
                "10%"
            ],
            4
        )
        .contains("nothing in common")
    );
    assert!(
        fail(&["compare", &vww, &vww, "--skip", "9"], 1).contains("without the first 9 inferences")
    );
}

#[test]
fn networks_are_paired_by_their_layers_and_processes_are_pooled() {
    let short = packets::timeline(&LAYERS, &steady(3));
    let other = packets::timeline(&["x", "Pad:0:0", "y"], &vec![vec![10, 5000, 10]; 9]);
    let lone = packets::timeline(&["p", "q"], &vec![vec![10, 10]; 9]);
    let before = side_of(&[short.clone(), other.clone(), short.clone()]);
    let after = side_of(&[other, lone, short.clone(), short]);
    let comparison = Comparison::of(&before, &after, 0.1);
    let verdicts = comparison
        .networks
        .iter()
        .map(|network| network.whole.verdict);
    assert_eq!(
        Vec::from_iter(verdicts),
        [Verdict::Added, Verdict::Same, Verdict::Same]
    );
}

#[test]
fn of_two_networks_with_the_same_names_the_one_that_is_left_keeps_its_partner() {
    let [both, _] = case("load-order-swapped");
    let [small, _] = case("four-runs");
    let networks = &compared(&both, &small)["networks"];
    assert_eq!(
        json!([networks[0]["verdict"], networks[1]["verdict"]]),
        json!(["removed", "same"])
    );
}

#[test]
fn litert_is_compared_with_arm_nn_by_means() {
    let scratch = Scratch::new();
    let mut rows = vec![vec![0, 4_000_000, 1_000_000, 0]; 10];
    rows[0][1] = 14_000_000;
    let armnn = scratch.write(
        "armnn",
        packets::timeline(&["in", "Conv2D:0:0", "Softmax:0:1", "out"], &rows),
    );
    let network = &compared(&armnn, &data("cases/litert-operators.txt"))["networks"][0];
    let figures = items(&network["layers"])
        .iter()
        .filter(|row| row["after_ns"].is_u64())
        .map(|row| json!([row["before_name"], row["before_ns"], row["after_ns"]]));
    assert_eq!(
        json!([network["averages_only"], Vec::from_iter(figures)]),
        json!([
            true,
            [
                ["Conv2D:0:0", 5_000_000, 3_000_000],
                ["Softmax:0:1", 1_000_000, 1_000_000]
            ]
        ])
    );
}
