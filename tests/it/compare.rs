//! Did it get worse: pairing, verdicts, and a gate that does not flap.

use std::io;

use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction};
use gatorscope::query::compare::{Comparison, Side, Verdict};
use gatorscope::store::Retention;
use serde_json::{Value, json};

use crate::support::*;

type Rows = Vec<Vec<u64>>;

/// The layers' names, and the rows of each run.
fn noise(name: &str) -> (Vec<String>, Vec<Rows>) {
    let mut reader = csv::Reader::from_path(data(&format!("noise/{name}.csv"))).unwrap();
    let names = reader
        .headers()
        .unwrap()
        .iter()
        .skip(2)
        .map(Into::into)
        .collect();
    let mut runs: Vec<Rows> = Vec::new();
    for record in reader.records().map(Result::unwrap) {
        runs.resize_with(record[0].parse::<usize>().unwrap() + 1, Vec::new);
        let row = record.iter().skip(2).map(|nanos| nanos.parse().unwrap());
        runs.last_mut().unwrap().push(row.collect());
    }
    (names, runs)
}

fn side(names: &[impl AsRef<str>], rows: &Rows) -> Side {
    let (conn, at) = (ConnId(0), Arrival::UNKNOWN);
    let side = Side::read(Engine::new(Retention::Totals, None), |engine| {
        engine.apply(&Record::Open {
            conn,
            at,
            connection: &Connection::new(Channel::Armnn, "peer"),
        });
        engine.apply(&Record::data(
            conn,
            at,
            Direction::In,
            &packets::timeline(names, rows),
        ));
        io::Result::Ok(())
    });
    side.unwrap()
}

fn scaled(rows: &Rows, layer: usize, percent: u64) -> Rows {
    let mut rows = rows.clone();
    for row in &mut rows {
        row[layer] = row[layer] * percent / 100;
    }
    rows
}

fn slower_layers(comparison: &Comparison) -> Vec<&str> {
    let layers = comparison.networks[0].layers.iter();
    layers
        .filter(|layer| layer.verdict == Verdict::Slower)
        .map(|layer| layer.name.as_str())
        .collect()
}

/// How the gate fares over all ordered pairs of one model's runs.
#[derive(Debug, Default)]
struct Score {
    false_alarms: usize,
    /// With one layer made 25% slower: it is named and nothing else is, or it passes as the same or faster.
    trials: usize,
    named: usize,
    missed: usize,
}

fn score(name: &str, slowed: &[&str]) -> Score {
    let (names, runs) = noise(name);
    let sides = |change: &dyn Fn(&Rows) -> Rows| {
        Vec::from_iter(runs.iter().map(|rows| side(&names, &change(rows))))
    };
    let unchanged = sides(&Rows::clone);
    let pairs = || {
        (0..runs.len())
            .flat_map(|a| (0..runs.len()).map(move |b| (a, b)))
            .filter(|(a, b)| a != b)
    };

    let mut score = Score::default();
    for (a, b) in pairs() {
        let comparison = Comparison::of(&unchanged[a], &unchanged[b], 0.1);
        score.false_alarms += usize::from(comparison.verdict == Verdict::Slower);
    }
    for layer in slowed {
        let place = names.iter().position(|name| name == layer).unwrap();
        let slower = sides(&|rows| scaled(rows, place, 125));
        for (a, b) in pairs() {
            let comparison = Comparison::of(&unchanged[a], &slower[b], 0.1);
            score.trials += 1;
            score.named += usize::from(slower_layers(&comparison) == [*layer]);
            score.missed += usize::from(matches!(
                comparison.verdict,
                Verdict::Same | Verdict::Faster
            ));
        }
    }
    println!("{name}, {slowed:?}: {} pairs, {score:?}", pairs().count());
    score
}

#[test]
fn the_gate_does_not_flap_and_names_a_slowdown() {
    for (name, percent, slowed) in [
        (
            "kws-23.08",
            95,
            &["Conv2D:0:0", "Conv2D:0:2", "DepthwiseConv2D:0:3"][..],
        ),
        (
            "kws-20.08",
            95,
            &["DepthwiseConv2D:0:1", "DepthwiseConv2D:0:5"],
        ),
        ("vww-23.08", 95, &["Conv2D:0:0", "Conv2D:0:6"]),
        ("resnet-23.08", 90, &["Conv2D:0:0", "Conv2D:0:4"]),
    ] {
        let score = score(name, slowed);
        assert!(
            score.false_alarms == 0
                && score.missed == 0
                && 100 * score.named >= percent * score.trials,
            "{name}: {score:?}"
        );
    }
}

/// In many of these runs such a layer was interrupted every time, so its true time is not in them.
#[test]
fn a_layer_longer_than_a_time_slice_raises_no_false_alarm() {
    for (name, slowed) in [
        ("kws-20.08", "Conv2D:0:2"),
        ("resnet-23.08", "Conv2D:0:1"),
        ("resnet-20.08", "Conv2D:0:1"),
        ("iris-23.08", "Conv2D:0:17"),
    ] {
        let score = score(name, &[slowed]);
        assert!(
            score.false_alarms == 0 && score.missed <= 2 && score.named > 0,
            "{name}: {score:?}"
        );
    }
}

const LAYERS: [&str; 5] = ["in", "Conv2D:0:0", "Conv2D:0:1", "Softmax:0:2", "out"];

fn steady(count: usize) -> Rows {
    vec![vec![1000, 4_000_000, 2_000_000, 300_000, 1000]; count]
}

fn compared(before: &str, after: &str) -> Value {
    serde_json::from_str(&succeed(&["compare", before, after, "--json"])).unwrap()
}

fn verdicts(rows: &Value) -> Value {
    items(rows)
        .iter()
        .map(|row| json!([row["name"], row["verdict"]]))
        .collect()
}

#[test]
fn the_gate_exits_3_on_a_regression_and_0_otherwise() {
    let scratch = Scratch::new();
    let file = |name, rows: Rows| scratch.write(name, packets::timeline(&LAYERS, &rows));
    let before = file("before", steady(20));
    let after = file("after", scaled(&steady(20), 2, 125));
    assert!(
        fail(&["compare", &before, &after, "--fail-over", "10%"], 3)
            .contains("Conv2D:0:1 is slower by 25.0%")
    );
    succeed(&["compare", &before, &after, "--fail-over", "30%"]);
    assert!(succeed(&["compare", &after, &before, "--fail-over", "10%"]).starts_with("Faster"));
    assert!(succeed(&["compare", &before, &before, "--fail-over", "10%"]).starts_with("Same"));
    assert!(fail(&["compare", &before, &after, "--fail-over", "0.1"], 2).contains("10%"));

    let first = &compared(&before, &after)["networks"][0]["layers"][0];
    assert_eq!(
        json!([
            first["name"],
            first["before_ns"],
            first["after_ns"],
            first["change"]
        ]),
        json!(["Conv2D:0:1", 2_000_000, 2_500_000, 0.25])
    );
    insta::assert_snapshot!(
        succeed(&["compare", &before, &after])
            + &succeed(&["compare", &before, &after, "--markdown", "--top", "2"])
    );
}

#[test]
fn everything_being_slower_is_a_regression() {
    let slower = (0..5).fold(steady(20), |rows, layer| scaled(&rows, layer, 120));
    let comparison = Comparison::of(&side(&LAYERS, &steady(20)), &side(&LAYERS, &slower), 0.1);
    assert_eq!(comparison.networks[0].whole.verdict, Verdict::Slower);
    assert_eq!(slower_layers(&comparison), LAYERS[1..4]);
}

#[test]
fn a_large_regression_is_never_put_down_to_a_busy_machine() {
    let (names, runs) = noise("resnet-20.08");
    let convolutions = || (0..names.len()).filter(|layer| names[*layer].starts_with("Conv2D"));
    for (nth, rows) in runs.iter().enumerate() {
        let slower = convolutions().fold(rows.clone(), |rows, layer| scaled(&rows, layer, 1000));
        let comparison = Comparison::of(&side(&names, &runs[0]), &side(&names, &slower), 0.1);
        assert_eq!(
            comparison.networks[0].whole.verdict,
            Verdict::Slower,
            "run {nth}"
        );
    }

    // The only layers that have not changed are too short to say how busy it was.
    let mut jittery = (1..4).fold(steady(20), |rows, layer| scaled(&rows, layer, 150));
    jittery[7][0] = 90_000;
    assert_eq!(
        slower_layers(&Comparison::of(
            &side(&LAYERS, &steady(20)),
            &side(&LAYERS, &jittery),
            0.1
        )),
        LAYERS[1..4]
    );
}

#[test]
fn few_runs_and_a_slower_typical_run_are_unsure_and_say_why() {
    let often_slow = [steady(5), scaled(&steady(15), 1, 200)].concat();
    for (after, why) in [
        (scaled(&steady(3), 1, 200), "only 3 runs"),
        (often_slow, "the typical one takes 2.0 times as long"),
    ] {
        let comparison = Comparison::of(&side(&LAYERS, &steady(20)), &side(&LAYERS, &after), 0.1);
        let layer = comparison.networks[0]
            .layers
            .iter()
            .find(|layer| layer.name == LAYERS[1])
            .unwrap();
        assert_eq!([comparison.verdict, layer.verdict], [Verdict::Unsure; 2]);
        assert!(layer.why.as_ref().unwrap().contains(why), "{layer:?}");
    }
}

#[test]
fn layers_are_paired_by_name_whatever_was_added_removed_or_fused() {
    let scratch = Scratch::new();
    let before = scratch.write("before", packets::timeline(&LAYERS, &steady(9)));
    let fused = "fused-Conv2D:0:0:RELU-into-Conv2D:0:0";
    let rows = vec![vec![1000, 900_000, 1_000_000, 2_000_000, 1000]; 9];
    let after = scratch.write(
        "after",
        packets::timeline(&["in", "Quantize:0:9", fused, "Conv2D:0:1", "out"], &rows),
    );
    assert_eq!(
        verdicts(&compared(&before, &after)["networks"][0]["layers"]),
        json!([
            [fused, "faster"],
            ["Quantize:0:9", "added"],
            ["Softmax:0:2", "removed"],
            ["in", "same"],
            ["Conv2D:0:1", "same"],
            ["out", "same"]
        ])
    );
}

#[test]
fn a_profile_and_a_timeline_of_one_model_are_paired() {
    let comparison = compared(
        &model_capture("async-kws-23.08.target.bin"),
        &model_capture("kws-23.08.json"),
    );
    let layer = item_with(&comparison["networks"][0]["layers"], "name", "Conv2D:0:2");
    assert!(
        layer["before_ns"].is_u64() && layer["after_ns"].is_u64() && layer["verdict"] == "unsure",
        "{layer}"
    );
}

#[test]
fn networks_are_paired_by_their_layers_and_repeated_runs_are_pooled() {
    let scratch = Scratch::new();
    let recording = |name: &str, layers: &[&str], rows: Rows| {
        let saved = scratch.path(&format!("{name}.pcapng"));
        succeed(&[
            "export",
            &scratch.write(name, packets::timeline(layers, &rows)),
            "-o",
            &saved,
        ]);
        read(saved)
    };
    let short = recording("short", &LAYERS, steady(3));
    let other = recording("other", &["x", "Pad:0:0", "y"], vec![vec![10, 5000, 10]; 9]);
    let lone = recording("lone", &["p", "q"], vec![vec![10, 10]; 9]);
    let before = scratch.write("before", [&short[..], &other, &short].concat());
    let after = scratch.write("after", [&other[..], &lone, &short, &short].concat());
    let networks = &compared(&before, &after)["networks"];
    assert_eq!(
        json!([
            networks[0]["verdict"],
            networks[1]["verdict"],
            networks[2]["verdict"],
            networks[3]
        ]),
        json!(["added", "same", "same", null])
    );
}

#[test]
fn an_empty_or_holed_capture_never_passes() {
    let healthy = model_capture("async-kws-23.08.target.bin");
    for name in [
        "async-cut-kws-23.08.target.bin",
        "lost-race-kws-20.08.pcapng",
        "failed-load-23.08.pcapng",
    ] {
        let holed = model_capture(name);
        for pair in [[&healthy, &holed], [&holed, &healthy], [&holed, &holed]] {
            let gate = run(&["compare", pair[0], pair[1], "--fail-over", "10%", "--json"]);
            assert!(
                gate.status.code() == Some(1)
                    && gate.errors.contains(name)
                    && !gate.out.contains("\"same\""),
                "{name}: {}",
                gate.errors
            );
        }
    }
}

#[test]
fn counters_are_compared_by_name() {
    let [before, after] = ["timeline-20.08", "timeline-23.08"].map(|name| dumps(name)[0].clone());
    let comparison = compared(&before, &after);
    let row = item_with(&comparison["counters"], "name", "Inferences run");
    let totals =
        [before, after].map(|file| counter(&report(&[file])[0], "Inferences run")["total"].clone());
    assert_eq!(
        json!([row["before_total"], row["after_total"]]),
        json!(totals)
    );
}

#[test]
fn a_renamed_layer_does_not_fail_the_gate_and_unrelated_captures_do_not_pass_it() {
    let names = ["in", "Conv2D:0:0", "Conv2D:0:1", "Conv2D:0:2", "out"];
    let renamed = ["in", "Conv2D:0:0", "mine", "Conv2D:0:2", "out"];
    let comparison = Comparison::of(&side(&renamed, &steady(9)), &side(&names, &steady(9)), 0.1);
    assert_eq!(
        [comparison.verdict, comparison.networks[0].whole.verdict],
        [Verdict::Unsure, Verdict::Same]
    );

    let [twice, vww] = ["twice.pcapng", "vww-23.08.target.bin"].map(model_capture);
    assert!(
        fail(&["compare", &twice, &vww, "--fail-over", "10%"], 1).contains("nothing was compared")
    );
    assert!(
        fail(&["compare", &vww, &vww, "--skip", "9"], 1).contains("without the first 9 inferences")
    );
}
