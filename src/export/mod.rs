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
use crate::capture::{Draft, Inputs, OutputError, Receiver, is_stdout};
use crate::engine::{Engine, Settings, UnusedModel};
use crate::store::Retention;

/// Extensions that promise a format or a compression that we never write.
const FOREIGN_EXTENSIONS: [&str; 9] = [
    "json", "gz", "zip", "xz", "zst", "bz2", "svg", "html", "xlsx",
];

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
    #[error(
        "{0:?} would get JSON lines, which JSON readers do not open: end it in .jsonl, or use `report --json` for one JSON document"
    )]
    NotJson(String),
    #[error("the name {0:?} promises another format than {name}: end it in .{end}", name = .1.name(), end = .1.extension())]
    Misnamed(String, Format),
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
        matches!(self, Self::Perfetto | Self::Pcapng)
    }

    /// Whether it holds raw packets, which `--skip`, `--from` and `--to` cannot cut.
    pub(crate) fn holds_packets(self) -> bool {
        matches!(self, Self::Jsonl | Self::Pcapng)
    }

    /// The format of this name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The extension that the manual gives it.
    fn extension(self) -> &'static str {
        match self {
            Self::Layers | Self::Spans => "csv",
            Self::Perfetto => "pftrace",
            _ => self.name(),
        }
    }

    /// The format to write to `path`: the one that was asked for, or else its extension's, or else CSV for the
    /// standard output. An extension that promises something else is refused, as its readers would fail.
    pub(crate) fn for_output(path: &Path, asked: Option<Self>) -> Result<Self, ExportError> {
        let name = path.display().to_string();
        let extension = path.extension().unwrap_or_default();
        let extension = extension.to_string_lossy().to_lowercase();
        let extension = match &*extension {
            "ndjson" => "jsonl",
            "perfetto" | "perfetto-trace" | "pb" | "trace" => "pftrace",
            other => other,
        };
        let mut formats = Self::ALL.into_iter();
        let named = formats.find(|format| format.extension() == extension);
        let is_promise = named.is_some() || FOREIGN_EXTENSIONS.contains(&extension);

        match asked.or(named) {
            None | Some(Self::Jsonl) if extension == "json" => Err(ExportError::NotJson(name)),
            Some(format) if is_promise && format.extension() != extension => {
                Err(ExportError::Misnamed(name, format))
            }
            Some(format) => Ok(format),
            None if !is_promise && is_stdout(path) => Ok(Self::Csv),
            None => Err(ExportError::UnknownFormat(name)),
        }
    }
}

/// An export whose output is open. [`run`](Self::run) writes it.
pub(crate) struct Export {
    engine: Engine,
    format: Format,
    draft: Draft,
    /// For an `.apc` folder: a copy of the input's gator session, which is preferred to its counters alone.
    copy: Option<apc::SessionCopy>,
    contents: Arc<Mutex<Contents>>,
}

/// An export that has been written to an unnamed file. [`publish`](Self::publish) names it.
#[must_use]
pub(crate) struct Written {
    draft: Draft,
    exported: Exported,
}

/// What an export found in its input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Exported {
    pub(crate) packets: u64,
    /// Each reason why the output is incomplete.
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
            Format::Apc if is_stdout(path) => return Err(ExportError::FolderToStdout),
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

    /// Whether it goes to a pipe, a device or the standard output, where nothing can be taken back.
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
        // An empty export must fail before the taps finish, or a stream would get its header.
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
