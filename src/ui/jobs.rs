//! Work that is too long for a keystroke, and so runs on a thread of its own.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::pace::cpu_time;
use crate::capture::{Flaw, Inputs, replay_history};
use crate::engine::Shared;
use crate::export::{Export, ExportError, Format};
use crate::model::{CountedPart, PacketNo, TargetId, units};
use crate::query::functions::{Digest, Request};
use crate::query::{self, Bitmap, Overview, PacketFilter, Recall, Recalled, Search, Subject};

/// Cancels its job when dropped.
#[derive(Debug, Default)]
pub(crate) struct CancelGuard(Arc<AtomicBool>);

impl Drop for CancelGuard {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// A search, a replay, a computation or a write, with all that it needs to run on another thread.
pub struct Job {
    engine: Shared,
    task: Task,
    cancel: Arc<AtomicBool>,
}

pub(crate) enum Task {
    Index(Arc<PacketFilter>, Vec<Range<PacketNo>>),
    Find(Search),
    Write(Output),
    Recall(Recall),
    Overview(Subject),
    Digest(Request),
}

/// A save or an export.
pub(crate) struct Output {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    pub(crate) force: bool,
    /// Set once the open file has loaded. The write waits for that.
    pub(crate) loaded: Arc<OnceLock<Loaded>>,
}

/// The open file's paths, which a write must not replace, and its flaws, which it must repeat. A live capture has none.
#[derive(Debug, Default)]
pub(crate) struct Loaded {
    pub(crate) inputs: Inputs,
    pub(crate) flaws: Vec<Flaw>,
}

/// The result of a [`Job`].
pub struct Done {
    pub(super) result: TaskResult,
    /// The CPU time that the job took.
    pub(super) cost: Duration,
}

pub(super) enum TaskResult {
    Indexed(Arc<PacketFilter>, Vec<Bitmap>),
    Found(Option<PacketNo>),
    Wrote(Result<String, String>),
    Recalled(Recall, Recalled),
    Overview(TargetId, Option<Arc<Overview>>),
    Digest(TargetId, Option<Arc<Digest>>),
    Cancelled,
}

impl Job {
    pub(super) fn new(engine: &Shared, task: Task) -> (Self, CancelGuard) {
        let guard = CancelGuard::default();
        let job = Self {
            engine: Arc::clone(engine),
            task,
            cancel: Arc::clone(&guard.0),
        };
        (job, guard)
    }

    /// Whether the job writes a file, in which case the program must wait for it before it exits.
    pub fn is_writer(&self) -> bool {
        matches!(self.task, Task::Write(_))
    }

    /// Does the work, on the calling thread. Only a search and a replay can be cancelled.
    pub fn run(self) -> Done {
        let Self {
            engine,
            task,
            cancel,
        } = self;
        let unless_cancelled = |result| {
            if cancel.load(Ordering::Relaxed) {
                TaskResult::Cancelled
            } else {
                result
            }
        };

        let before = cpu_time();
        let result = match task {
            Task::Index(filter, gaps) => {
                let bitmaps = query::index(&engine, &filter, gaps);
                TaskResult::Indexed(filter, bitmaps)
            }
            Task::Write(output) => {
                TaskResult::Wrote(write(&engine, &output).map_err(|why| why.to_string()))
            }
            Task::Find(search) => unless_cancelled(TaskResult::Found(search.run(&engine, &cancel))),
            Task::Overview(subject) => TaskResult::Overview(
                subject.target,
                Overview::read(&engine, subject).map(Arc::new),
            ),
            Task::Digest(request) => {
                TaskResult::Digest(request.target, request.run(&engine).map(Arc::new))
            }
            Task::Recall(recall) => {
                let recalled = recall.run(&engine, &cancel).unwrap_or_default();
                unless_cancelled(TaskResult::Recalled(recall, recalled))
            }
        };
        Done {
            result,
            cost: cpu_time().saturating_sub(before),
        }
    }
}

/// Writes a save or an export, and returns the message for the footer.
fn write(engine: &Shared, output: &Output) -> Result<String, ExportError> {
    let Loaded { inputs, flaws } = output.loaded.wait();
    let mut settings = engine.lock().settings.clone();
    if engine.lock().check_models().is_err() {
        // Write without a model that does not match. The screen has already shown that error, and the timings are still
        // useful.
        settings.models.clear();
    }
    if output.format.holds_packets() {
        settings.part = CountedPart::default();
    }
    let part = settings.part;
    let export = Export::create(&output.path, output.format, output.force, inputs, settings)?;
    let exported = export
        .run(|receiver| replay_history(engine, flaws, receiver))?
        .publish()?;

    let mut wrote = format!(
        "wrote {} from {}",
        output.path.display(),
        units::count(exported.packets, "packet")
    );
    if !part.is_whole() {
        wrote += &format!(", {part}");
    }
    Ok([vec![wrote], exported.warnings].concat().join("; "))
}
