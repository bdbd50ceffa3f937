//! Work that is too long for a keystroke, and so runs on a thread of its own.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use super::data::{self, Bitmap, Query};
use super::keymap::Way;
use super::recall::{Recall, Recollection};
use crate::capture::{Flaw, Inputs, replay_history};
use crate::engine::Shared;
use crate::export::{Export, ExportError, Format};
use crate::model::{PacketNo, units};

/// Cancels its job when dropped.
#[derive(Debug, Default)]
pub(crate) struct Ticket(Arc<AtomicBool>);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

pub struct Job {
    engine: Shared,
    task: Task,
    cancel: Arc<AtomicBool>,
}

pub(crate) enum Task {
    Index {
        query: Arc<Query>,
        gaps: Vec<Range<PacketNo>>,
    },
    Find {
        query: Arc<Query>,
        filter: Option<Arc<Query>>,
        from: PacketNo,
        end: PacketNo,
        way: Way,
    },
    Write(Output),
    Recall(Recall),
}

/// A save or an export.
pub(crate) struct Output {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    pub(crate) force: bool,
    /// Set once the open file is all in, which the write waits for.
    pub(crate) loaded: Arc<OnceLock<Loaded>>,
}

/// What a write must know of the file that the console has open. A live capture has the default.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    pub(crate) inputs: Inputs,
    pub(crate) flaws: Vec<Flaw>,
}

pub enum Done {
    Indexed(Arc<Query>, Vec<Bitmap>),
    Found(Option<PacketNo>),
    Wrote(Result<String, String>),
    Recalled(Recall, Recollection),
    Cancelled,
}

impl Job {
    pub(super) fn new(engine: &Shared, task: Task) -> (Self, Ticket) {
        let ticket = Ticket::default();
        (
            Self {
                engine: Arc::clone(engine),
                task,
                cancel: Arc::clone(&ticket.0),
            },
            ticket,
        )
    }

    pub fn is_writer(&self) -> bool {
        matches!(self.task, Task::Write(_))
    }

    pub fn run(self) -> Done {
        let Self {
            engine,
            task,
            cancel,
        } = self;
        let done = match task {
            Task::Index { query, gaps } => {
                return Done::Indexed(Arc::clone(&query), data::index(&engine, &query, gaps));
            }
            Task::Write(output) => {
                return Done::Wrote(write(&engine, &output).map_err(|why| why.to_string()));
            }
            Task::Find {
                query,
                filter,
                from,
                end,
                way,
            } => Done::Found(data::find(
                &engine,
                &query,
                filter.as_deref(),
                (from, end),
                way,
                &cancel,
            )),
            Task::Recall(recall) => {
                let recollection = recall.run(&engine, &cancel).unwrap_or_default();
                Done::Recalled(recall, recollection)
            }
        };
        if cancel.load(Ordering::Relaxed) {
            Done::Cancelled
        } else {
            done
        }
    }
}

/// Returns what to tell the user.
fn write(engine: &Shared, output: &Output) -> Result<String, ExportError> {
    let Loaded { inputs, flaws } = output.loaded.wait();
    let export = Export::create(&output.path, output.format, output.force, inputs)?;
    let exported = export
        .run(|receiver| replay_history(engine, flaws, receiver))?
        .publish()?;

    let wrote = format!(
        "wrote {} from {}",
        output.path.display(),
        units::count(exported.packets, "packet")
    );
    Ok([vec![wrote], exported.warnings].concat().join("; "))
}
