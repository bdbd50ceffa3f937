//! A recording at the floor's steady rate, with the screen live. It must be whole.

use std::io::{self, Write};
use std::net::Shutdown;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use gatorscope::emulator::armnn::Options;
use gatorscope::emulator::flood::{self, Flood};
use gatorscope::net::Address;
use gatorscope::wire::armnn::Layout;
use gatorscope::wire::armnn::encode::Encoder;
use serde_json::Value;

use crate::process::{BINARY, Terminal, unique_name};
use crate::{RUNS, heading, row};

const BYTES_PER_SECOND: f64 = 300e6;
/// Captures of five counters take 46 bytes each, so this is 1.5 GB, or five seconds.
const CAPTURES: u64 = 32_600_000;

/// A writer that sleeps whenever it is ahead of [`BYTES_PER_SECOND`].
struct Paced<W> {
    out: W,
    start: Instant,
    written: usize,
}

impl<W: Write> Write for Paced<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let due = Duration::from_secs_f64(self.written as f64 / BYTES_PER_SECOND);
        std::thread::sleep(due.saturating_sub(self.start.elapsed()));
        let len = self.out.write(bytes)?;
        self.written += len;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn run() {
    heading(&["Recorded with the screen, MB", "MB/s", "Sums"]);
    for _ in 0..RUNS {
        let name = unique_name();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("paced.pcapng");
        let mut terminal = Terminal::run(
            &[BINARY, "-n", &name, "-w", path.to_str().unwrap()],
            120,
            40,
        );
        terminal.shows("Listening");

        let (sent, seconds) = send(name);
        assert_eq!(
            terminal.press("q").exit_code(),
            0,
            "the recording lost packets"
        );
        assert_eq!(recorded_sums(&path), sent["sums"]);

        let bytes = sent["bytes"].as_f64().unwrap();
        let rate = bytes / seconds;
        row(&[
            &format!("{:.0}", bytes / 1e6),
            &format!("{:.0}", rate / 1e6),
            "whole",
        ]);
        // A host that held the sender back would have recorded a lower rate than the floor's.
        assert!(
            rate > 0.98 * BYTES_PER_SECOND,
            "the sender could not keep its pace"
        );
    }
}

/// Returns the sender's totals, and how many seconds it took.
fn send(name: String) -> (Value, f64) {
    let socket = Address::Padded(name).connect().unwrap();
    let options = Options {
        counters: 5,
        ..Options::default()
    };
    let flood = Flood {
        count: CAPTURES,
        write_size: 4096,
        layers: 0,
    };
    let start = Instant::now();
    let paced = Paced {
        out: &socket,
        start,
        written: 0,
    };
    let ack = || Ok(Encoder::default().bare(Layout::Ack).take());
    let sent = flood::armnn_into(paced, &options, flood, ack).unwrap();
    let seconds = start.elapsed().as_secs_f64();

    // The host closes its end once it has read everything.
    socket.shutdown(Shutdown::Write).unwrap();
    io::copy(&mut &socket, &mut io::sink()).unwrap();
    (serde_json::to_value(sent).unwrap(), seconds)
}

/// Each counter's total, as `report` finds it.
pub fn recorded_sums(recording: &Path) -> Value {
    let report = Command::new(BINARY)
        .args(["report", "--json"])
        .arg(recording)
        .output()
        .unwrap();
    let report: Value = serde_json::from_slice(&report.stdout).unwrap();
    sent_sums(&report["connections"][0])
}

/// The sums in a target's summary, without those of the counters that the sampler adds.
pub fn sent_sums(summary: &Value) -> Value {
    let counters = summary["counters"].as_array().unwrap().iter();
    counters
        .filter(|counter| counter["category"] != "Process")
        .map(|counter| counter["raw_sum"].clone())
        .collect()
}
