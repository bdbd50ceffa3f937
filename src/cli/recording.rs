//! The file of `-w`, from opening it to its last byte.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Failure;
use super::leaving::explain_if_slow;
use crate::capture::{Recording, create_new, is_open_as, is_special, is_stdout, is_terminal};
use crate::engine::Engine;
use crate::export::Format;
use crate::service::{Ending, Exit, Handle};

/// A recording that has been asked for, and has not replaced anything yet.
pub(super) struct Wanted<'a> {
    pub(super) path: &'a Path,
    force: bool,
    pipe: Option<File>,
}

/// A recording under way.
pub(super) struct Started<'a> {
    pub(super) recording: Recording,
    /// Set if the recording stops or loses packets.
    pub(super) has_failed: Arc<AtomicBool>,
    /// The recording's path, if we created the file.
    new_file: Option<&'a Path>,
}

impl<'a> Wanted<'a> {
    /// Opening a pipe blocks until it has a reader, so this must be called before Ctrl-C is intercepted.
    pub(super) fn new(path: &'a Path, force: bool) -> Result<Self, Failure> {
        // Our own lines and messages go to these, and so do the launched program's.
        if is_stdout(path) || is_open_as(path, io::stderr()) || is_terminal(path) {
            return Err(Failure::Usage(format!(
                "-w cannot record to {}, where text is printed too; give it a file or a pipe of its own, as in -w >(COMMAND)",
                path.display()
            )));
        }
        Format::for_output(path, Some(Format::Pcapng))
            .map_err(|why| Failure::Usage(why.to_string()))?;
        let pipe = if is_special(path) {
            Some(create_new(path, false)?)
        } else {
            None
        };
        Ok(Self { path, force, pipe })
    }

    pub(super) fn start(self, engine: &mut Engine, handle: Handle) -> Result<Started<'a>, Failure> {
        let new_file = self.path.symlink_metadata().is_err().then_some(self.path);
        let file = match self.pipe {
            Some(pipe) => pipe,
            None => create_new(self.path, self.force)?,
        };

        let has_failed = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&has_failed);
        let (recorder, recording) = Recording::start(file, move |trouble| {
            flag.store(true, Ordering::Relaxed);
            handle.warn(trouble);
        })?;
        engine.add_tap(recorder);
        Ok(Started {
            recording,
            has_failed,
            new_file,
        })
    }
}

impl Started<'_> {
    /// Without an `exit` the run never began. An old file is then left as it was, and a new one is removed.
    pub(super) fn finish(self, exit: Option<&Exit>) -> Result<(), Failure> {
        let recording = self.recording;
        // Only a failed run keeps the old file. After a successful run with no connection, a script would mistake it
        // for the new recording.
        if exit.is_none_or(Exit::has_failed) {
            recording.keep_old_unless_replaced();
        }
        let finish = || match exit.map(|exit| exit.ending) {
            None => recording
                .finish()
                .and_then(|()| self.new_file.map_or(Ok(()), std::fs::remove_file)),
            Some(Ending::Signalled) => recording.finish_within(Duration::from_secs(1)),
            Some(_) => recording.finish(),
        };
        let finished = explain_if_slow("waiting for the recording's disk; Ctrl-C gives up", finish);
        finished.map_err(|why| Failure::Failed(format!("the recording is incomplete: {why}")))
    }
}
