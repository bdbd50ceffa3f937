//! How often `bench` is right on a busy machine: on unchanged programs, and with one layer made 25% slower.

use std::process::Command;

use serde_json::Value;

use crate::apps::{camera_app, model, releases, slow_app};
use crate::process::{BINARY, without_perf};
use crate::{heading, row};

/// So many trials run at once that each has four other busy processes beside it. With `ALONE=1`, one runs at a time.
const AT_ONCE: usize = 5;

/// A model, how many inferences a process runs, and the layers that take turns at being slowed, by place and name.
type Case = (&'static str, u32, [(u32, &'static str); 3]);

const RESNET: [(u32, &str); 3] = [(1, "Conv2D:0:0"), (2, "Conv2D:0:1"), (3, "Conv2D:0:2")];
const CASES: [Case; 6] = [
    (
        "ad01_int8",
        30,
        [
            (1, "FullyConnected:0:0"),
            (2, "FullyConnected:0:1"),
            (10, "FullyConnected:0:9"),
        ],
    ),
    (
        "kws_ref_model",
        5,
        [(1, "Conv2D:0:0"), (2, "Conv2D:0:2"), (5, "Conv2D:0:8")],
    ),
    ("pretrainedResnet", 3, RESNET),
    ("pretrainedResnet_quant", 3, RESNET),
    (
        "vww_96_int8",
        3,
        [(1, "Conv2D:0:0"), (2, "Conv2D:0:2"), (4, "Conv2D:0:6")],
    ),
    (WORKERS, 6, [(0, "DebugLayer"); 3]),
];
/// camera_app, in which two threads do the work of one layer.
const WORKERS: &str = "workers";

/// `TRIALS` sets how many there are of each sort, `PERF=yes` or `no` runs only one half, and `MODEL` only one model.
pub fn run() {
    let setting = |name| std::env::var(name).ok();
    let trials = setting("TRIALS").map_or(100, |text| text.parse().unwrap());
    heading(&[
        "perf",
        "Program",
        "Trials",
        "False alarms",
        "Cannot judge",
        "Slowed layer named, and no other",
        "Runs of each",
        "Wait for a core",
    ]);
    for perf in ["yes", "no"]
        .into_iter()
        .filter(|it| setting("PERF").is_none_or(|only| only == *it))
    {
        for case in CASES
            .iter()
            .filter(|it| setting("MODEL").is_none_or(|only| only == it.0))
        {
            let [unchanged, slowed] = [0, 25].map(|percent| {
                in_parallel(trials, |nth| {
                    bench(perf == "yes", commands(case, nth, percent))
                })
            });
            let with_status = |status| unchanged.iter().filter(|it| it["status"] == status).count();
            let is_named = |(nth, result): &(usize, &Value)| {
                let layers = result["networks"][0]["layers"].as_array().unwrap().iter();
                let slower = Vec::from_iter(layers.filter(|layer| layer["verdict"] == "slower"));
                matches!(slower[..], [only] if only["name"].as_str().unwrap().starts_with(case.2[nth % 3].1))
            };
            for (nth, result) in unchanged.iter().chain(&slowed).enumerate() {
                let is_right = nth
                    .checked_sub(trials)
                    .map_or(result["status"] == 0, |nth| is_named(&(nth, result)));
                if !is_right {
                    eprintln!("{} {nth}: {}", case.0, result["answer"]);
                }
            }
            let mean = |of: fn(&Value) -> f64| {
                unchanged.iter().chain(&slowed).map(of).sum::<f64>() / (2 * trials) as f64
            };
            row(&[
                perf,
                case.0,
                &trials.to_string(),
                &with_status(3).to_string(),
                &with_status(4).to_string(),
                &slowed
                    .iter()
                    .enumerate()
                    .filter(is_named)
                    .count()
                    .to_string(),
                &format!(
                    "{:.1}",
                    mean(|result| result["after"]["processes"].as_f64().unwrap())
                ),
                &format!("{:.1} times its CPU time", mean(wait_per_work)),
            ]);
        }
    }
}

fn commands((name, inferences, layers): &Case, trial: usize, percent: u32) -> [String; 2] {
    let release = releases().pop().unwrap();
    [0, percent].map(|percent| match *name {
        WORKERS => format!(
            "{} --frames {inferences} --width 100 --pool-ms {}",
            camera_app(release),
            4 + percent / 25
        ),
        _ => format!(
            "SLOW_LAYER={} SLOW_PERCENT={percent} {} -n {inferences} --pause-ms 0 {}",
            layers[trial % 3].0,
            slow_app(release),
            model(name)
        ),
    })
}

fn bench(has_perf: bool, [before, after]: [String; 2]) -> Value {
    let mut command = if has_perf {
        Command::new(BINARY)
    } else {
        without_perf()
    };
    command.args([
        "bench",
        &before,
        &after,
        "--no-config",
        "--fail-over",
        "10%",
        "--json",
    ]);
    let finished = command.output().unwrap();
    assert_ne!(finished.status.code(), Some(1), "{finished:?}");
    serde_json::from_slice(&finished.stdout).unwrap()
}

fn wait_per_work(result: &Value) -> f64 {
    let counters = result["counters"].as_array().unwrap();
    let total = |name: &str| {
        counters.iter().find(|it| it["name"] == name).unwrap()["after_total"]
            .as_f64()
            .unwrap()
    };
    total("Wait for a core") / total("CPU time")
}

/// The results of the trials, in order.
fn in_parallel(trials: usize, trial: impl Fn(usize) -> Value + Sync) -> Vec<Value> {
    let (numbers, results) = (
        parking_lot::Mutex::new(0..trials),
        parking_lot::Mutex::new(vec![Value::Null; trials]),
    );
    let next = || numbers.lock().next();
    std::thread::scope(|threads| {
        for _ in 0..std::env::var("ALONE").map_or(AT_ONCE, |_| 1) {
            threads.spawn(|| {
                while let Some(nth) = next() {
                    let result = trial(nth);
                    results.lock()[nth] = result;
                }
            });
        }
    });
    results.into_inner()
}
