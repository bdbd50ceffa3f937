//! The report on each target, written once the target has ended. Plain mode's summary is the same text.

pub(super) mod activity;
mod counters;
mod detail;
pub(super) mod json;
mod networks;
mod results;
mod short;
pub(super) mod target;
mod whole_run;

use std::io::{self, Write};

pub use self::detail::Detail;
pub(super) use self::results::ReferenceNote;
use self::results::Results;
use super::document::Document;
use super::sink::Sink;
use crate::engine::Tap;
use crate::query::functions::Functions;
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
    detail: Detail,
    reference_note: ReferenceNote,
    targets: usize,
    /// Warnings about the file itself, which belong to no target.
    warnings: Vec<String>,
}

impl Reporter {
    /// A reporter that writes to `out`.
    pub fn new(out: impl Write + Send + 'static, form: Form, detail: Detail) -> Self {
        let mut sink = Sink::new(out);
        if form == Form::Json {
            sink.bytes.extend_from_slice(b"{\"connections\": [");
        }
        Self {
            sink,
            form,
            detail,
            reference_note: ReferenceNote::default(),
            targets: 0,
            warnings: Vec::new(),
        }
    }
}

/// A target's results, with the answer first.
pub(super) fn document(data: &TargetData, detail: Detail, note: &mut ReferenceNote) -> Document {
    let results = Results::of(data, Functions::of(data));
    if !detail.is_full {
        return short::document(&results, detail, note);
    }

    let mut document = results.document();
    whole_run::add(&mut document, &results, true);
    networks::add(&mut document, &results, detail.most_rows(), note);
    activity::add(&mut document, &results, detail.most_rows());
    counters::add(&mut document, data);
    document.section("Findings", target::findings(&data.target.findings));
    document
}

/// The few lines that say where a target's time went, wrapped to fit `columns`. It reads no file, so it is quick.
pub fn answer(data: &TargetData, columns: usize) -> String {
    // Only our own sampler names functions as it runs. A gator capture's names would have to be read from files.
    let functions = match data.target.invocation {
        Some(_) => Functions::of(data),
        None => Functions::default(),
    };
    short::answer(&Results::of(data, functions)).text_within(columns)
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
                let mut document = document(data, self.detail, &mut self.reference_note);
                if self.detail.is_full {
                    document.section("Metadata", target::properties(&data.target));
                    document.section("Packets", target::packets(&data.target));
                }
                ("\n", document.text())
            }
            Form::Markdown => {
                let document = document(data, self.detail, &mut self.reference_note);
                ("", document.markdown())
            }
            Form::Json => {
                let connection = json::Connection::of(data, self.detail.most_rows());
                let json = serde_json::to_string_pretty(&connection);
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
