//! The file of `-w`, from opening it to its last byte.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::Failure;
use super::leaving::explain_if_slow;
use crate::capture::{Recording, create_new, is_special};
use crate::engine::Engine;
use crate::service::{Ending, Exit, Handle};

/// A recording that has been asked for, and has not replaced anything yet.
pub(super) struct Wanted<'a> {
    pub(super) path: &'a Path,
    force: bool,
    pipe: Option<File>,
}

/// A recording under way.
pub(super) struct Started<'a> {
    recording: Recording,
    /// Raised if it fails.
    pub(super) has_failed: Arc<AtomicBool>,
    /// Its path, if there was no such file before.
    new_file: Option<&'a Path>,
}

impl<'a> Wanted<'a> {
    /// Opening a pipe waits for its reader, so this must come while a signal can still end us.
    pub(super) fn new(path: &'a Path, force: bool) -> Result<Self, Failure> {
        if path.as_os_str() == "-" {
            return Err(Failure::Usage(
                "-w needs a file name; the standard output has the screen or the lines".into(),
            ));
        }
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
    /// Without an `exit` the run never began: an old file is then left as it was, and no new one.
    pub(super) fn finish(self, exit: Option<&Exit>) -> Result<(), Failure> {
        let Self {
            recording,
            new_file,
            ..
        } = self;
        // After a success the old one must go even so, or a script would take it for the new.
        if exit.is_none_or(Exit::has_failed) {
            recording.keep_old_unless_replaced();
        }
        let finish = || match exit.map(|exit| exit.ending) {
            None => recording
                .finish()
                .and_then(|()| new_file.map_or(Ok(()), std::fs::remove_file)),
            Some(Ending::Signalled) => recording.finish_within(Duration::from_secs(1)),
            Some(_) => recording.finish(),
        };
        let finished = explain_if_slow("waiting for the recording's disk; Ctrl-C gives up", finish);
        finished.map_err(|why| Failure::Failed(format!("the recording is incomplete: {why}")))
    }
}
