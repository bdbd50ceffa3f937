//! What the preloaded library costs a real application.

use std::path::Path;
use std::process::Command;

use crate::apps::{TFLITE_APP, app, model, releases};
use crate::process::{BINARY, unique_name};
use crate::{heading, row};

/// The machine's speed drifts by more than the cost, so each run is set against the one just beside it.
const ROUNDS: usize = 61;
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
    for release in releases() {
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
        let mut rounds = Vec::new();
        for round in 0..ROUNDS {
            let mut millis = [0.0; 3];
            // The order rotates, so that no host always runs first.
            for nth in (0..3).map(|nth| (nth + round) % 3) {
                millis[nth] = mean_millis(hosts[nth], &program);
            }
            rounds.push(millis);
        }

        let median = |figure: &dyn Fn(&[f64; 3]) -> f64| {
            let mut figures: Vec<_> = rounds.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            figures[ROUNDS / 2]
        };
        let [library, timeline] = [1, 2].map(|nth| {
            format!(
                "{:+.2}%",
                100.0 * median(&|millis| millis[nth] / millis[0] - 1.0)
            )
        });
        row(&[
            release,
            &format!("{:.1}", median(&|millis| millis[0])),
            &library,
            &timeline,
        ]);
    }
}

/// The time is measured by the application's own clock.
fn mean_millis(host: &[&str], program: &[String]) -> f64 {
    let finished = Command::new(host[0])
        .args(&host[1..])
        .args(program)
        .output()
        .unwrap();
    let out = String::from_utf8(finished.stdout).unwrap();
    assert!(
        finished.status.success() && (host.len() == 1 || out.contains("packets in")),
        "{out}"
    );
    out.split_once(" inferences, mean ")
        .unwrap()
        .1
        .split_once(' ')
        .unwrap()
        .0
        .parse()
        .unwrap()
}
