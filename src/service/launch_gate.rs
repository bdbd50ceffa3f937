//! Holds a launched program between `fork` and `exec` while its perf events are opened, so that its first instruction is measured.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::model::ProcessId;

/// Starts `command`, and runs `meanwhile` before the program's `exec`. Returns the pid, and what `meanwhile` gave.
pub(super) fn spawn<T: Send>(
    mut command: Command,
    meanwhile: impl FnOnce(ProcessId) -> T + Send,
) -> io::Result<(ProcessId, Option<T>)> {
    let (mut ours, theirs) = UnixStream::pair()?;
    // SAFETY: the closure makes three bare system calls, and allocates nothing.
    unsafe {
        command.pre_exec(move || {
            (&theirs).write_all(&std::process::id().to_ne_bytes())?;
            (&theirs).read_exact(&mut [0])
        })
    };

    // `spawn` returns only after the `exec`, so another thread must do the work.
    std::thread::scope(|scope| {
        let helper = std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut pid = [0; 4];
            ours.read_exact(&mut pid).ok()?;
            let work =
                std::panic::AssertUnwindSafe(|| meanwhile(ProcessId(u32::from_ne_bytes(pid))));
            let outcome = std::panic::catch_unwind(work);
            ours.write_all(&[0]).ok().and(outcome.ok())
        })?;
        let child = command.spawn();
        // If there is no child, this closes the helper's socket.
        drop(command);
        let outcome = helper.join().ok().flatten();
        Ok((ProcessId(child?.id()), outcome))
    })
}
