//! Did it get worse: verdicts, exit statuses, and what is printed.

mod bench;
mod noise;
mod pairing;

use std::io;

use gatorscope::engine::{Engine, Record};
use gatorscope::model::{Arrival, Channel, ConnId, Connection, Direction};
use gatorscope::query::compare::{Comparison, Gate, Side, Verdict};
use gatorscope::store::Retention;
use serde_json::{Value, json};

use crate::support::*;

type Rows = Vec<Vec<u64>>;

fn side(names: &[impl AsRef<str>], rows: &Rows) -> Side {
    side_of(&[packets::timeline(names, rows)])
}

/// A side with a process for each stream.
fn side_of(streams: &[Vec<u8>]) -> Side {
    let at = Arrival::UNKNOWN;
    let side = Side::read(Engine::new(Retention::Totals, None), |engine| {
        for (conn, stream) in (0..).map(ConnId).zip(streams) {
            engine.apply(&Record::Open {
                conn,
                at,
                connection: &Connection::new(Channel::Armnn, "peer"),
            });
            engine.apply(&Record::data(conn, at, Direction::In, stream));
        }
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
        (succeed(&["compare", &before, &after])
            + &succeed(&["compare", &before, &after, "--markdown"]))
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
fn each_case_gets_its_status() {
    for (name, statuses, answer) in [
        ("operator-inserted", &[0][..], "Same"),
        ("load-order-swapped", &[0], "Same"),
        (
            "time-between-layers",
            &[3],
            "Slower: the median inference is slower by 99.5%, though no single layer is",
        ),
        ("gpu-wait", &[3], "Slower: the median inference"),
        ("loaded-for-each-request", &[3], "Slower: Conv2D:0:1"),
        ("warm-up-load", &[3], "Slower: Conv2D:0:1"),
        (
            "time-between-inferences",
            &[3],
            "Slower: the time between inferences went from 0 ns to 18.7 ms",
        ),
        (
            "two-in-five-slow",
            &[4],
            "Cannot judge: the slow inference went from",
        ),
        ("slower-every-run", &[3, 4], "the median inference"),
        (
            "first-run",
            &[4],
            "Cannot judge: the first inference went from 9.39 ms to 9.42 s",
        ),
        (
            "four-runs",
            &[4],
            "Cannot judge: a side has fewer than 5 inferences",
        ),
        ("network-missing", &[4], "Cannot judge: a network is gone"),
        ("network-renamed", &[4], "Cannot judge: a network is gone"),
        (
            "cpu-to-gpu",
            &[3],
            "Slower: ClConvolution2dWorkload #1 is slower by 100.0%",
        ),
    ] {
        let [before, after] = case(name);
        let gate = run(&["compare", &before, &after, "--fail-over", "10%"]);
        let status = gate.status.code().unwrap();
        let first_line = gate.out.lines().next().unwrap();
        assert!(
            statuses.contains(&status) && first_line.contains(answer),
            "{name}: {status}\n{}",
            gate.out
        );
        // A gate that cannot judge says what to do, and says it once.
        assert_eq!(
            gate.out.matches("Record ").count(),
            usize::from(status == 4),
            "{name}: {}",
            gate.out
        );
        assert_eq!(compared(&before, &after)["status"], status, "{name}");
    }
}

/// The two files of a pair in `tests/data/compare`.
fn case(name: &str) -> [String; 2] {
    let is_json = name.contains("gpu");
    let ending = if is_json { "json" } else { "bin.gz" };
    ["before", "after"].map(|side| data(&format!("compare/{name}.{side}.{ending}")))
}

#[test]
fn the_slow_inference_is_never_faster_than_the_median() {
    let rows = [steady(2), scaled(&steady(1), 1, 200)].concat();
    let comparison = json!(Comparison::of(
        &side(&LAYERS, &rows),
        &side(&LAYERS, &rows),
        0.1
    ));
    let inferences = &comparison["networks"][0]["inferences"];
    let [median, slow] = ["median inference", "slow inference"]
        .map(|name| &item_with(inferences, "name", name)["after_ns"]);
    assert_eq!(slow, median);
}

#[test]
fn the_real_median_and_p99_are_given() {
    let [before, after] = case("two-in-five-slow");
    let network = &compared(&before, &after)["networks"][0];
    let steady = &report(&[&after])[0]["networks"][0]["steady"];
    assert_eq!(
        json!([network["after_median_ns"], network["after_p99_ns"]]),
        json!([steady["median_ns"], steady["p99_ns"]])
    );
    assert!(
        succeed(&["compare", &before, &after])
            .contains("(p99 9.42 ms) before, 9.41 ms (p99 188 ms) after")
    );
}

#[test]
fn a_slowdown_within_one_processs_luck_is_noted_unless_the_threshold_is_far_below_it() {
    let [before, after] =
        [100, 113].map(|percent| packets::timeline(&LAYERS, &scaled(&steady(20), 1, percent)));
    let gate = |processes: usize, threshold| {
        let [before, after] = [&before, &after].map(|it| side_of(&vec![it.clone(); processes]));
        let comparison = Comparison::of(&before, &after, threshold);
        (comparison.verdict, comparison.gate())
    };
    assert_eq!(gate(1, 0.1), (Verdict::Unsure, Gate::Passed));
    assert_eq!(gate(1, 0.02), (Verdict::Unsure, Gate::CannotJudge));
    assert_eq!(gate(5, 0.1), (Verdict::Slower, Gate::Slower));
}

#[test]
fn a_machine_whose_speed_wavers_hides_no_slower_layer_and_makes_none() {
    let names = [
        "in",
        "Conv2D:0:0",
        "Conv2D:0:1",
        "Conv2D:0:2",
        "Conv2D:0:3",
        "out",
    ];
    let side = |speeds: [u64; 9], percents: [u64; 4]| {
        side_of(&speeds.map(|speed| {
            let layers = percents.map(|percent| percent * speed * 100);
            packets::timeline(&names, &vec![[&[1000], &layers[..], &[1000]].concat(); 6])
        }))
    };
    let slower = |speeds, percents| {
        let before = side([100, 170, 100, 120, 160, 100, 180, 100, 150], [100; 4]);
        slower_layers(&Comparison::of(&before, &side(speeds, percents), 0.1)).join(" ")
    };
    let wavering = [160, 100, 175, 140, 100, 180, 150, 110, 170];
    assert_eq!(slower(wavering, [100, 125, 100, 100]), "Conv2D:0:1");
    assert_eq!(slower(wavering, [100; 4]), "");
    assert_eq!(slower(wavering, [70, 100, 70, 70]), "");
    assert_eq!(slower([160; 9], [100; 4]), "");
}

#[test]
fn a_program_that_crashed_never_passes() {
    let (scratch, name) = (Scratch::new(), unique_name());
    let [healthy, crashed] =
        [("healthy", ""), ("crashed", "kill -ABRT $$")].map(|(file, ending)| {
            let path = scratch.path(file);
            let script = format!("{BINARY} target -n {name} --inferences 6; {ending}");
            run(&[
                "-n",
                &name,
                "--timeline",
                "-w",
                &path,
                "--",
                "sh",
                "-c",
                &script,
            ]);
            path
        });
    for (before, after, side) in [
        (&healthy, &crashed, "later"),
        (&crashed, &healthy, "earlier"),
    ] {
        let gate = run(&["compare", before, after, "--fail-over", "900%"]);
        assert_eq!(gate.status.code(), Some(1));
        assert!(
            gate.out
                .starts_with(&format!("Cannot judge: the {side} program failed.")),
            "{}",
            gate.out
        );
        assert!(gate.out.contains("crashed with SIGABRT"), "{}", gate.out);
    }
}

/// An annotate stream with 40 numbered spans of this length, each followed by a span of 1 ms.
fn frames(millis: i64) -> Vec<u8> {
    let mut stream = crate::annotate::greeting(9, 9);
    let mut now = 1_000_000;
    for frame in 0..40 {
        for (text, nanos) in [
            (format!("frame {frame}"), millis * 1_000_000),
            ("upload".into(), 1_000_000),
            (String::new(), 1000),
        ] {
            let mut body = Vec::new();
            gatorscope::wire::packed::encode(&mut body, now);
            body.push(0);
            body.extend(text.as_bytes());
            stream.push(1);
            stream.extend((body.len() as u32).to_le_bytes());
            stream.extend(body);
            now += nanos;
        }
    }
    stream
}

#[test]
fn spans_that_differ_only_in_a_number_are_one_row_and_can_fail_the_gate() {
    let scratch = Scratch::new();
    let [before, after] =
        [("before", 20), ("after", 30)].map(|(name, millis)| scratch.write(name, frames(millis)));
    assert_eq!(
        verdicts(&compared(&before, &after)["spans"]),
        json!([["frame N", "slower"], ["upload", "same"]])
    );
    let complaint = fail(&["compare", &before, &after, "--fail-over", "10%"], 3);
    assert!(
        complaint.contains("the span frame N is slower by 50.0%"),
        "{complaint}"
    );
    succeed(&["compare", &before, &before, "--fail-over", "10%"]);
}

#[test]
fn a_busier_machine_is_only_noted_when_the_wait_for_a_core_explains_it() {
    let [root, user] =
        ["root", "user"].map(|name| data(&format!("sampler/camera-{name}.pcapng.gz")));
    let comparison = compared(&user, &root);
    let network = &comparison["networks"][0];
    let [before, after] =
        ["before", "after"].map(|side| network[format!("{side}_median_ns")].as_f64().unwrap());
    assert!(
        after > 2.0 * before && comparison["status"] == 0,
        "{comparison}"
    );
    assert_eq!(
        item_with(&network["layers"], "name", "DebugLayerAfterframe")["verdict"],
        "same"
    );
    assert!(
        matches!(items(&comparison["doubts"]), [only] if only.as_str().unwrap().contains("waited for a core"))
    );
    assert_eq!(comparison["functions_per"], "inference");
    assert_eq!(
        item_with(&comparison["functions"], "name", "blend")["verdict"],
        "same"
    );
    assert_eq!(
        verdicts(&comparison["program"]),
        json!([
            ["time between inferences", "same"],
            ["start-up", "unsure"],
            ["shutdown", "same"],
            ["peak memory", "same"]
        ])
    );
    let peak = &item_with(&comparison["program"], "name", "peak memory")["after_bytes"];
    assert_eq!(*peak, report(&[&root])[0]["usage"]["peak_resident_bytes"]);
}

#[test]
fn markdown_has_one_line_for_its_verdict_and_folds_the_rest_away() {
    let vww = model_capture("vww-23.08.target.bin");
    let text = succeed(&["compare", &vww, &vww, "--markdown"]);
    let (shown, folded) = text.split_once("<details>").unwrap();
    assert!(
        shown.lines().next().unwrap().len() < 80 && shown.lines().count() < 28,
        "{shown}"
    );
    assert!(
        shown.contains("Armnn 33.0") && !shown.contains("Conv2D:0:2"),
        "{shown}"
    );
    assert!(folded.contains("`Conv2D:0:2`") && folded.ends_with("</details>\n"));
}
