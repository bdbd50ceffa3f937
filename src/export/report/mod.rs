//! The report: everything known of each target, once it is over.

pub(super) mod data;
pub(super) mod text;

use std::io::{self, Write};

use super::Style;
use super::sink::Sink;
use crate::engine::Tap;
use crate::store::{Entry, Target, TargetData, Topic};

/// Writes each target as it is retired, so a file of many needs no more memory than a file of few.
pub struct Reporter {
    sink: Sink,
    style: Style,
    targets: usize,
    /// What is wrong with a file that has no target to say it of.
    warnings: Vec<String>,
}

impl Reporter {
    /// A tap that writes to `out`. An error in writing is returned when the tap finishes.
    pub fn new(out: impl Write + Send + 'static, style: Style) -> Self {
        let mut sink = Sink::new(out);
        if style == Style::Json {
            sink.bytes.extend_from_slice(b"{\"connections\": [");
        }
        Self {
            sink,
            style,
            targets: 0,
            warnings: Vec::new(),
        }
    }
}

impl Tap for Reporter {
    fn entry(&mut self, _: Option<&Target>, entry: &Entry) {
        if entry.topic == Topic::Warning && self.warnings.len() < 100 {
            self.warnings.push(entry.text.clone());
        }
    }

    fn retire(&mut self, target_data: &TargetData) {
        let (separator, body) = match self.style {
            Style::Text => ("\n", text::report(target_data)),
            Style::Json => (
                ", ",
                serde_json::to_string_pretty(&data::Connection::of(target_data))
                    .expect("reports have only string keys"),
            ),
        };

        if self.targets > 0 {
            self.sink.bytes.extend_from_slice(separator.as_bytes());
        }
        self.sink.bytes.extend_from_slice(body.as_bytes());
        self.sink.write_if_full();
        self.targets += 1;
    }

    fn is_done(&self) -> bool {
        self.sink.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        match self.style {
            Style::Json => writeln!(
                self.sink,
                "], \"warnings\": {}}}",
                serde_json::to_string(&self.warnings)?
            )?,
            Style::Text => {
                if self.targets == 0 {
                    self.warnings.push("No target is in this capture.".into());
                }
                for warning in &self.warnings {
                    writeln!(self.sink, "{warning}")?;
                }
            }
        }
        self.sink.finish()
    }
}
