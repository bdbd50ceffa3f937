//! Output without a screen: reports, plain mode's lines, and files for other tools.

mod apc;
pub(crate) mod comparison;
mod contents;
mod csv;
mod document;
mod folded;
mod format;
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

pub(crate) use format::{ExportError, Format};
pub use lines::Style;
pub(crate) use lines::printable;
pub(crate) use plain::{Echo, Plain};
pub use report::{Detail, Form, Reporter, answer};

use self::contents::{Contents, Tally};
use crate::capture::{Draft, Inputs, Receiver, is_stdout};
use crate::engine::{Engine, Settings};
use crate::store::Retention;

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

/// Adds the tap that writes `format` to `draft`.
fn attach(
    engine: &mut Engine,
    format: Format,
    draft: &Draft,
    contents: &Arc<Mutex<Contents>>,
) -> io::Result<()> {
    let sink = || draft.open("").map(sink::Sink::new);
    match format {
        Format::Csv => engine.add_tap(csv::Csv::new(sink()?)),
        Format::Layers => engine.add_tap(layers::LayerRows::new(sink()?)),
        Format::Spans => engine.add_tap(spans::SpanRows::new(sink()?)),
        Format::Folded => engine.add_tap(folded::Folded {
            sink: sink()?,
            contents: Arc::clone(contents),
        }),
        Format::Jsonl => engine.add_tap(packets::JsonLines::new(sink()?)),
        Format::Perfetto => engine.add_tap(perfetto::Perfetto::new(sink()?, Arc::clone(contents))),
        Format::Pcapng => engine.add_tap(packets::Pcapng::new(sink()?)?),
        Format::Apc => engine.add_tap(apc::Folder::new(draft)?),
    }
    Ok(())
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
        attach(&mut engine, format, &draft, &contents).map_err(|why| draft.error(why))?;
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

    /// Whether the output is a pipe, a device or the standard output, where nothing can be taken back.
    pub(crate) fn is_stream(&self) -> bool {
        self.draft.is_stream()
    }

    /// Exports the records that `replay` plays. An export that would be empty is an error.
    pub(crate) fn run(
        self,
        replay: impl FnOnce(Receiver<'_>) -> io::Result<()>,
    ) -> Result<Written, ExportError> {
        let (mut engine, mut draft, contents) = (self.engine, self.draft, self.contents);
        let format = self.format;
        engine.add_tap(Tally(Arc::clone(&contents)));

        replay(&mut |record| engine.replay(record)).map_err(ExportError::Input)?;
        engine.close_all(engine.now());
        // An empty export must fail before the taps finish, or a stream would get its header.
        match self.copy.map(apc::SessionCopy::finish).transpose()? {
            Some(apc::Verdict::Whole(copy)) => draft = copy,
            Some(apc::Verdict::Counters(loss)) => {
                let mut contents = contents.lock();
                contents.left_out = loss;
                contents.check_rows(format, &engine.settings.part)?;
            }
            None => contents.lock().check_rows(format, &engine.settings.part)?,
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
