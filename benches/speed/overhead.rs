//! What the preloaded library costs a real application.

use std::path::Path;
use std::process::Command;

use crate::apps::{RELEASES, TFLITE_APP, app, model};
use crate::process::{BINARY, unique_name};
use crate::{heading, row};

/// Noise only ever adds time, so the best of many short runs is compared. The three take turns.
const ROUNDS: usize = 40;
const INFERENCES: &str = "10";

pub fn run() {
    let model = model("kws_ref_model");
    if !Path::new(&model).exists() {
        return println!("\nThe library's cost is left out: it needs the models in ../shared.");
    }
    heading(&[
        "Arm NN",
        "Alone, ms an inference",
        "With the library",
        "With `--timeline`",
    ]);
    for release in RELEASES {
        let program = [
            app(TFLITE_APP, release),
            ["-n", INFERENCES, "--pause-ms", "0", &model]
                .map(Into::into)
                .into(),
        ]
        .concat();
        let name = unique_name();
        let hosts = [
            &["env"][..],
            &[BINARY, "-n", &name, "--"],
            &[BINARY, "-n", &name, "--timeline", "--"],
        ];
        let mut best = [f64::INFINITY; 3];
        for _ in 0..ROUNDS {
            for (host, best) in hosts.iter().zip(&mut best) {
                *best = best.min(mean_millis(host, &program));
            }
        }
        let [library, timeline] =
            [best[1], best[2]].map(|millis| format!("{:+.2}%", 100.0 * (millis / best[0] - 1.0)));
        row(&[release, &format!("{:.3}", best[0]), &library, &timeline]);
    }
}

/// By the application's own clock.
fn mean_millis(host: &[&str], program: &[String]) -> f64 {
    let finished = Command::new(host[0])
        .args(&host[1..])
        .args(program)
        .output()
        .unwrap();
    let out = String::from_utf8(finished.stdout).unwrap();
    assert!(
        finished.status.success() && (host.len() == 1 || out.contains("Inferences run")),
        "{out}"
    );
    out.split_once("0 threw, mean ")
        .unwrap()
        .1
        .split_once(' ')
        .unwrap()
        .0
        .parse()
        .unwrap()
}
