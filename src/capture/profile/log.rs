//! The text around Arm NN's profiles, read a line at a time. It has load times, or is the output of LiteRT's benchmark.

use std::collections::VecDeque;

use super::litert::Benchmarks;
use crate::model::Preparation;
use crate::wire::profile::MAX_NETWORKS;

/// The rest of a longer line is ignored. Only a list of tensors' names gets near this.
const MAX_LINE: usize = 4096;

#[derive(Default)]
pub(super) struct Log {
    /// The start of a line whose end has yet to come.
    unfinished: Vec<u8>,
    /// Times that no network has taken yet, oldest first. An application may load several before it runs any.
    optimise_ns: VecDeque<u64>,
    load_ns: VecDeque<u64>,
    benchmarks: Benchmarks,
}

impl Log {
    /// Takes the next piece of text, which may end in the middle of a line.
    pub(super) fn add(&mut self, text: &[u8]) {
        for piece in text.split_inclusive(|byte| *byte == b'\n') {
            let room = MAX_LINE - self.unfinished.len();
            self.unfinished.extend(&piece[..piece.len().min(room)]);
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(&self.unfinished);
        self.benchmarks.read(line.trim_end());

        // Each runtime announces itself, so the times before this line are those of another run.
        if line.contains("ArmNN v") {
            self.optimise_ns.clear();
            self.load_ns.clear();
        }
        // The first label is that of ExecuteNetwork and the sample programs, and the second the TfLite delegate's.
        for (times, labels) in [
            (
                &mut self.optimise_ns,
                ["Optimization time:", "Optimize ArmnnSubgraph time:"],
            ),
            (
                &mut self.load_ns,
                ["Network loading time:", "Load ArmnnSubgraph time:"],
            ),
        ] {
            if times.len() < MAX_NETWORKS {
                times.extend(labels.iter().find_map(|label| milliseconds(&line, label)));
            }
        }
        self.unfinished.clear();
    }

    /// What the log has said of the next network.
    pub(super) fn take_preparation(&mut self) -> Preparation {
        Preparation {
            optimise_ns: self.optimise_ns.pop_front(),
            load_ns: self.load_ns.pop_front(),
        }
    }

    /// Call this at the end of the file.
    pub(super) fn into_benchmarks(mut self) -> Benchmarks {
        self.end_line();
        self.benchmarks.finish();
        self.benchmarks
    }
}

/// Reads `LABEL 38.33 ms` as nanoseconds. Arm NN prints two decimals, in the application's locale.
fn milliseconds(line: &str, label: &str) -> Option<u64> {
    let (_, rest) = line.split_once(label)?;
    let (number, _) = rest.split_once(" ms")?;
    let (whole, decimals) = number.rsplit_once(['.', ',']).unwrap_or((number, "0"));
    let whole = whole.replace([',', '.', ' ', '\'', '\u{a0}', '\u{202f}'], "");
    let milliseconds: f64 = format!("{whole}.{decimals}").parse().ok()?;
    (milliseconds >= 0.0).then(|| (milliseconds * 1e6).round() as u64)
}
