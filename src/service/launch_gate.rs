//! Holds a launched program between `fork` and `exec` while its perf events are opened, so that its first instruction is measured.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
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
    let our_end = ours.as_raw_fd();
    // SAFETY: the closure makes four bare system calls, and allocates nothing. It closes only the child's copy of `ours`.
    unsafe {
        command.pre_exec(move || {
            // With its copy of our end open, the child would wait for ever if we were killed now.
            nix::libc::close(our_end);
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
