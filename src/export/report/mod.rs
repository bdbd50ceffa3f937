//! The report: everything that is known about each target, once the target has ended.

pub(super) mod activity;
mod counters;
pub(super) mod json;
mod networks;
pub(super) mod target;
mod whole_run;

use std::io::{self, Write};

use super::document::Document;
use super::sink::Sink;
use crate::engine::Tap;
use crate::model::units;
use crate::query::program;
use crate::query::whole_run::WholeRun;
use crate::store::{Entry, Target, TargetData, Topic};

/// The most warnings about the file that are kept, since a damaged file can have any number.
const MAX_WARNINGS: usize = 100;

/// How a report or a comparison is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Aligned, and at most 120 columns wide.
    Text,
    /// For a pull request. It leaves out the target's metadata and packet counts.
    Markdown,
    /// For scripts.
    Json,
}

/// Writes each target's report as soon as the engine has finished with the target, so that memory does not grow
/// with the number of targets.
pub struct Reporter {
    sink: Sink,
    form: Form,
    top: usize,
    targets: usize,
    /// Warnings about the file itself, which belong to no target.
    warnings: Vec<String>,
}

impl Reporter {
    /// With `top`, each ranking has no more rows than that.
    pub fn new(out: impl Write + Send + 'static, form: Form, top: Option<usize>) -> Self {
        let mut sink = Sink::new(out);
        if form == Form::Json {
            sink.bytes.extend_from_slice(b"{\"connections\": [");
        }
        Self {
            sink,
            form,
            top: top.unwrap_or(usize::MAX),
            targets: 0,
            warnings: Vec::new(),
        }
    }
}

/// A target's results, with the answer first. It is also plain mode's summary.
pub(super) fn results(data: &TargetData, top: usize) -> Document {
    let target = &data.target;
    let mut document = Document::default();
    if let Some(failure) = program::failure(target) {
        document.alert(failure);
    }
    document.title(format!(
        "Target {}: {}; {} in, {} out, {}",
        target.id,
        target.title(),
        units::count(target.packets_in, "packet"),
        target.packets_out,
        units::bytes(target.bytes)
    ));
    if !data.part.is_whole() {
        document.sentence(format!("Counted {}.", data.part));
    }

    let run = WholeRun::of(data, true);
    whole_run::add(&mut document, data, run.as_ref());
    networks::add(&mut document, data, run.as_ref(), top);
    activity::add(&mut document, data, top);
    counters::add(&mut document, target, &data.part);
    document.section("Findings", target::findings(target));
    document
}

impl Tap for Reporter {
    fn entry(&mut self, _: Option<&Target>, entry: &Entry) {
        if entry.topic == Topic::Warning && self.warnings.len() < MAX_WARNINGS {
            self.warnings.push(entry.text.clone());
        }
    }

    fn retire(&mut self, data: &TargetData) {
        let (separator, body) = match self.form {
            Form::Text => {
                let mut document = results(data, self.top);
                document.section("Metadata", target::properties(&data.target));
                document.section("Packets", target::packets(&data.target));
                ("\n", document.text())
            }
            Form::Markdown => ("", results(data, self.top).markdown()),
            Form::Json => {
                let json = serde_json::to_string_pretty(&json::Connection::of(data, self.top));
                (", ", json.expect("reports have only string keys"))
            }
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
        let mut document = Document::default();
        for warning in &self.warnings {
            document.caveat(warning);
        }
        if self.targets == 0 {
            document.title("No target is in this capture.".into());
        }

        let end = match self.form {
            Form::Json => format!(
                "], \"warnings\": {}}}\n",
                serde_json::to_string(&self.warnings)?
            ),
            Form::Text => document.text(),
            Form::Markdown => document.markdown(),
        };
        self.sink.write_all(end.as_bytes())?;
        self.sink.finish()
    }
}
