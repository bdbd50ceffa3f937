//! The same data without a screen: reports, plain mode's lines, and files for other tools.

mod apc;
mod csv;
mod lines;
mod packets;
mod perfetto;
mod plain;
mod report;
mod sink;

use std::io;
use std::ops::ControlFlow;
use std::path::Path;

pub use lines::{Style, printable};
pub use plain::Plain;
pub use report::Reporter;

use crate::capture::{Draft, OutputError, Receiver};
use crate::engine::{Engine, Record};
use crate::store::Retention;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// A row per sample
    Csv,
    /// A JSON line per packet
    Jsonl,
    /// A trace for ui.perfetto.dev
    Perfetto,
    /// A recording
    Pcapng,
    /// A folder laid out as gatord's captures are
    Apc,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(
        "cannot tell a format from the name {0:?}: end it in .csv, .jsonl, .pftrace, .pcapng or .apc, or give --format"
    )]
    UnknownFormat(String),
    #[error("an .apc capture is a folder, so it cannot go to the standard output")]
    FolderToStdout,
    #[error(transparent)]
    Output(#[from] OutputError),
    #[error("cannot read the capture: {0}")]
    Input(io::Error),
    #[error("interrupted, so nothing was written")]
    Interrupted,
}

impl Format {
    /// The format that a name's extension stands for. The standard output takes CSV.
    pub fn of(path: &Path) -> Result<Self, ExportError> {
        let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase());
        Ok(match extension.as_deref() {
            None if path == Path::new("-") => Self::Csv,
            Some("csv") => Self::Csv,
            Some("jsonl" | "ndjson" | "json") => Self::Jsonl,
            Some("pftrace" | "perfetto" | "perfetto-trace" | "pb" | "trace") => Self::Perfetto,
            Some("pcapng") => Self::Pcapng,
            Some("apc") => Self::Apc,
            _ => return Err(ExportError::UnknownFormat(path.display().to_string())),
        })
    }
}

/// An export whose output is open, and that only waits for its records.
pub struct Export {
    engine: Engine,
    draft: Draft,
}

/// What an export found in its input.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exported {
    pub packets: u64,
    /// Packets that the input says it lacks.
    pub missing: u64,
    /// What is wrong with the input, where that leaves the output short.
    pub flaws: Vec<String>,
}

impl Export {
    pub fn create(path: &Path, format: Format, force: bool) -> Result<Self, ExportError> {
        let draft = match format {
            Format::Apc if path == Path::new("-") => return Err(ExportError::FolderToStdout),
            Format::Apc => Draft::folder(path, force)?,
            _ => Draft::file(path, force)?,
        };
        let mut engine = Engine::new(Retention::Totals, None);
        let file = || draft.open("").map(sink::Sink::new);
        let attached = match format {
            Format::Csv => file().map(|sink| engine.add_tap(csv::Csv::new(sink))),
            Format::Jsonl => file().map(|sink| engine.add_tap(packets::JsonLines::new(sink))),
            Format::Perfetto => file().map(|sink| engine.add_tap(perfetto::Perfetto::new(sink))),
            Format::Pcapng => file().and_then(packets::Pcapng::new).map(|tap| engine.add_tap(tap)),
            Format::Apc => apc::Folder::new(&draft).map(|tap| engine.add_tap(tap)),
        };
        attached.map_err(|why| draft.error(why))?;
        Ok(Self { engine, draft })
    }

    pub fn needs_cleanup(&self) -> bool {
        self.draft.is_temporary()
    }

    /// `replay` plays the capture; `go_on` is asked after each record.
    pub fn run(
        mut self,
        replay: impl FnOnce(Receiver<'_>) -> io::Result<()>,
        mut go_on: impl FnMut() -> bool,
    ) -> Result<Exported, ExportError> {
        let (mut missing, mut is_wanted) = (0, true);
        let replayed = replay(&mut |record| {
            if let Record::Missing { packets, .. } = record {
                missing = packets.saturating_add(missing);
            }
            is_wanted = go_on();
            if is_wanted { self.engine.replay(record) } else { ControlFlow::Break(()) }
        });
        replayed.map_err(ExportError::Input)?;
        is_wanted.then_some(()).ok_or(ExportError::Interrupted)?;
        self.engine.finish().map_err(|why| self.draft.error(why))?;
        self.draft.publish()?;
        let findings = self.engine.store.targets().flat_map(|target| &target.findings);
        let flaws = findings
            .filter(|finding| finding.kind.loses_data())
            .map(|finding| finding.message.clone())
            .take(10)
            .collect();
        Ok(Exported {
            packets: (self.engine.store.packets.extent().end.0 - 1).saturating_sub(missing),
            missing,
            flaws,
        })
    }
}
