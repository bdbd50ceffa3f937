//! The same data without a screen: reports, plain mode's lines, and files for other tools.

mod apc;
pub(crate) mod comparison;
mod contents;
mod csv;
mod document;
mod folded;
mod layers;
mod lines;
mod packets;
mod perfetto;
mod plain;
mod report;
mod sink;
mod spans;

use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

pub use lines::Style;
pub(crate) use lines::printable;
pub(crate) use plain::Plain;
pub use report::{Form, Reporter};

use self::contents::{Contents, Tally};
use crate::capture::{Draft, Inputs, OutputError, Receiver};
use crate::engine::{Engine, Settings, UnusedModel};
use crate::store::Retention;

/// What a capture can be exported as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Csv,
    Layers,
    Spans,
    Folded,
    Jsonl,
    Perfetto,
    Pcapng,
    Apc,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ExportError {
    #[error(
        "cannot tell a format from the name {0:?}: end it in .csv, .jsonl, .pftrace, .folded, .pcapng or .apc, or give --format"
    )]
    UnknownFormat(String),
    #[error("an .apc capture is a folder, so it cannot go to the standard output")]
    FolderToStdout,
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error("cannot read the capture: {0}")]
    Input(io::Error),
    #[error("nothing was written: {0}")]
    NoRows(String),
    #[error(transparent)]
    Model(#[from] UnusedModel),
}

impl Format {
    pub(crate) const ALL: [Self; 8] = [
        Self::Csv,
        Self::Layers,
        Self::Spans,
        Self::Folded,
        Self::Jsonl,
        Self::Perfetto,
        Self::Pcapng,
        Self::Apc,
    ];

    /// What the user calls it after `--format`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Csv => "csv",
            Self::Layers => "layers",
            Self::Spans => "spans",
            Self::Folded => "folded",
            Self::Jsonl => "jsonl",
            Self::Perfetto => "perfetto",
            Self::Pcapng => "pcapng",
            Self::Apc => "apc",
        }
    }

    /// What it holds, for help.
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Csv => "A row per sample",
            Self::Layers => "CSV with a row for each execution of a layer",
            Self::Spans => "CSV with a row for each span",
            Self::Folded => "Call stacks, for flame-graph tools",
            Self::Jsonl => "A JSON line per packet",
            Self::Perfetto => "A trace for ui.perfetto.dev",
            Self::Pcapng => "A recording",
            Self::Apc => "A folder laid out as gatord's captures are",
        }
    }

    pub(crate) fn is_binary(self) -> bool {
        match self {
            Self::Perfetto | Self::Pcapng => true,
            Self::Apc | Self::Csv | Self::Layers | Self::Spans | Self::Folded | Self::Jsonl => {
                false
            }
        }
    }

    /// Whether it holds packets, of which no part can be left out.
    pub(crate) fn holds_packets(self) -> bool {
        matches!(self, Self::Jsonl | Self::Pcapng)
    }

    /// The format of this name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The format that a name's extension stands for. The standard output takes CSV.
    pub(crate) fn of(path: &Path) -> Result<Self, ExportError> {
        let extension = path
            .extension()
            .map(|extension| extension.to_string_lossy().to_lowercase());
        Ok(match extension.as_deref() {
            None if path == Path::new("-") => Self::Csv,
            Some("csv") => Self::Csv,
            Some("folded") => Self::Folded,
            Some("jsonl" | "ndjson" | "json") => Self::Jsonl,
            Some("pftrace" | "perfetto" | "perfetto-trace" | "pb" | "trace") => Self::Perfetto,
            Some("pcapng") => Self::Pcapng,
            Some("apc") => Self::Apc,
            _ => return Err(ExportError::UnknownFormat(path.display().to_string())),
        })
    }
}

/// An export whose output is open, and that only waits for its records.
pub(crate) struct Export {
    engine: Engine,
    format: Format,
    draft: Draft,
    /// For an `.apc` folder.
    copy: Option<apc::SessionCopy>,
    contents: Arc<Mutex<Contents>>,
}

/// An export that is whole, and that only waits for its name.
#[must_use]
pub(crate) struct Written {
    draft: Draft,
    exported: Exported,
}

/// What an export found in its input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exported {
    pub(crate) packets: u64,
    /// What the input lacks, and what else is wrong with it that leaves the output short.
    pub(crate) warnings: Vec<String>,
}

impl Export {
    /// Opens the output, which must not be one of `inputs`.
    pub(crate) fn create(
        path: &Path,
        format: Format,
        force: bool,
        inputs: &Inputs,
        settings: Settings,
    ) -> Result<Self, ExportError> {
        let draft = match format {
            Format::Apc if path == Path::new("-") => return Err(ExportError::FolderToStdout),
            Format::Apc => Draft::folder(path, force, inputs)?,
            _ => Draft::file(path, force, inputs)?,
        };
        let mut engine = Engine::new(Retention::Totals, None);
        engine.settings = settings;
        let contents = Arc::new(Mutex::new(Contents::default()));
        let file = || draft.open("").map(sink::Sink::new);
        let attached = match format {
            Format::Csv => file().map(|sink| engine.add_tap(csv::Csv::new(sink))),
            Format::Layers => file().map(|sink| engine.add_tap(layers::LayerRows::new(sink))),
            Format::Spans => file().map(|sink| engine.add_tap(spans::SpanRows::new(sink))),
            Format::Folded => file().map(|sink| {
                engine.add_tap(folded::Folded {
                    sink,
                    contents: Arc::clone(&contents),
                })
            }),
            Format::Jsonl => file().map(|sink| engine.add_tap(packets::JsonLines::new(sink))),
            Format::Perfetto => file().map(|sink| engine.add_tap(perfetto::Perfetto::new(sink))),
            Format::Pcapng => file()
                .and_then(packets::Pcapng::new)
                .map(|tap| engine.add_tap(tap)),
            Format::Apc => apc::Folder::new(&draft).map(|tap| engine.add_tap(tap)),
        };

        attached.map_err(|why| draft.error(why))?;
        let mut copy = None;
        if format == Format::Apc {
            let draft = Draft::folder(path, force, inputs)?;
            copy = Some(apc::SessionCopy::attach(&mut engine, draft, inputs)?);
        }
        Ok(Self {
            engine,
            format,
            draft,
            copy,
            contents,
        })
    }

    /// Makes an `.apc` folder hold this one of the input's gator captures, counting from 1.
    pub(crate) fn choose_capture(&self, capture: NonZeroUsize) {
        if let Some(copy) = &self.copy {
            copy.choose(capture);
        }
    }

    /// Whether its reader gets it as it is written.
    pub(crate) fn is_stream(&self) -> bool {
        self.draft.is_stream()
    }

    /// Writes what `replay` plays. It fails rather than give an output with nothing in it.
    pub(crate) fn run(
        self,
        replay: impl FnOnce(Receiver<'_>) -> io::Result<()>,
    ) -> Result<Written, ExportError> {
        let Self {
            mut engine,
            format,
            mut draft,
            copy,
            contents,
        } = self;
        engine.add_tap(Tally::new(Arc::clone(&contents)));

        replay(&mut |record| engine.replay(record)).map_err(ExportError::Input)?;
        engine.close_all(engine.now());
        // Before the taps finish, so that not even a header goes to a stream.
        match copy.map(apc::SessionCopy::finish).transpose()? {
            Some(apc::Verdict::Whole(copy)) => draft = copy,
            Some(apc::Verdict::Counters(Some(loss))) => {
                let mut contents = contents.lock();
                contents.left_out = Some(loss);
                contents.check_rows(format, &engine.settings.part)?;
            }
            _ => contents.lock().check_rows(format, &engine.settings.part)?,
        }
        engine.check_models()?;
        engine.finish().map_err(|why| draft.error(why))?;

        let contents = contents.lock();
        Ok(Written {
            draft,
            exported: Exported {
                packets: contents.packets,
                warnings: contents.warnings(),
            },
        })
    }
}

impl Written {
    /// Gives the output its name, in place of any old one.
    pub(crate) fn publish(self) -> Result<Exported, ExportError> {
        self.draft.publish()?;
        Ok(self.exported)
    }
}
