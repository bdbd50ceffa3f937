//! The export formats, how one is chosen for a file name, and the errors of an export.

use std::io;
use std::path::Path;

use crate::capture::{OutputError, is_stdout};
use crate::engine::UnusedModel;

/// The extensions of formats and compressions that we never write.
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

    /// The format's name for `--format`.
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

    /// What the format holds, for the help.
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

    /// Whether the format holds raw packets, which `--skip`, `--from` and `--to` cannot cut.
    pub(crate) fn holds_packets(self) -> bool {
        matches!(self, Self::Jsonl | Self::Pcapng)
    }

    /// The format of this name, in any letter case.
    pub(crate) fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|format| format.name().eq_ignore_ascii_case(name))
    }

    /// The format's usual file extension.
    fn extension(self) -> &'static str {
        match self {
            Self::Layers | Self::Spans => "csv",
            Self::Perfetto => "pftrace",
            _ => self.name(),
        }
    }

    /// The format to write to `path`: the one that was asked for, or else its extension's, or else CSV for the
    /// standard output. The extension of a different format is refused, because programs that trust it would fail.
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
