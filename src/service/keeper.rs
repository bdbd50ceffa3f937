//! The keeper: a small detached process that holds the targets' connections open after we exit.
//!
//! Arm NN 20.08 aborts when its host closes the socket, and any release can die of SIGPIPE. The
//! keeper reads and discards until each target leaves, and then goes too.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::Socket;

use super::descriptors::SpareDescriptors;
use super::signals;
use crate::net;

/// The hidden subcommand that runs [`keep`].
pub(crate) const SUBCOMMAND: &str = "keep-connections";

/// Starts a keeper for these sockets, and returns how many there are.
pub(super) fn hand_over(sockets: &[BorrowedFd<'_>]) -> io::Result<usize> {
    if sockets.is_empty() {
        return Ok(0);
    }
    // This name still works after an upgrade has replaced our file.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0(env!("CARGO_PKG_NAME"))
        .arg(SUBCOMMAND)
        .current_dir("/");
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    for socket in sockets {
        fcntl(socket, FcntlArg::F_SETFD(FdFlag::empty()))?;
        command.arg(socket.as_raw_fd().to_string());
    }
    in_new_session(signals::unblock_in_child(&mut command)).spawn()?;
    Ok(sockets.len())
}

/// Gives keepers the connections that still wait in the listener's backlog, in batches that fit our free descriptors.
/// Closing the listener would reset those connections.
pub(super) fn hand_over_waiting(listener: &Socket) -> io::Result<usize> {
    const BATCH: usize = 1024;
    let mut count = 0;
    // Bound the loop, because new TCP connections may keep arriving.
    while count <= 2 * net::BACKLOG {
        let spare = SpareDescriptors::take();
        let waiting: Vec<_> = (0..BATCH).map_while(|_| listener.accept().ok()).collect();
        drop(spare);
        match hand_over(
            &waiting
                .iter()
                .map(|(socket, _)| socket.as_fd())
                .collect::<Vec<_>>(),
        )? {
            0 => break,
            more => count += more,
        }
    }
    Ok(count)
}

/// Cuts a child off from our terminal, and from the signals sent to our process group.
pub(super) fn in_new_session(command: &mut Command) -> &mut Command {
    // SAFETY: setsid is async-signal-safe, and the closure touches no memory.
    unsafe { command.pre_exec(|| Ok(nix::unistd::setsid().map(drop)?)) }
}

/// The keeper's main function. It must be called before anything else in the process opens a file.
pub(crate) fn keep(sockets: &[RawFd]) -> io::Result<()> {
    let listed = std::fs::read_dir("/proc/self/fd")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let listed: Vec<RawFd> = listed.collect();
    // The list includes the descriptor that was used to read it, which is closed by now.
    let inherited = listed
        .into_iter()
        .filter(|fd| *fd > 2 && std::fs::read_link(format!("/proc/self/fd/{fd}")).is_ok());
    // SAFETY: each is open, is listed once, and was inherited, so nothing else here owns it.
    let mut held: Vec<_> = inherited
        .map(|fd| unsafe { File::from_raw_fd(fd) })
        .collect();
    // Close the other inherited descriptors. They may be pipes whose reader, such as a shell, waits for them to close.
    held.retain(|file| sockets.contains(&file.as_raw_fd()));
    nix::sys::prctl::set_name(c"gatorscope-keep")?;

    let mut discarded = vec![0; 64 << 10];
    while !held.is_empty() {
        let mut waits: Vec<_> = held
            .iter()
            .map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN))
            .collect();
        match poll(&mut waits, PollTimeout::NONE) {
            Err(Errno::EINTR) => continue,
            other => other?,
        };
        let ready: Vec<_> = waits.iter().map(|wait| wait.any() != Some(false)).collect();

        let mut still_open = Vec::new();
        for (mut socket, is_ready) in held.into_iter().zip(ready) {
            let has_ended = is_ready
                && match socket.read(&mut discarded) {
                    Ok(len) => len == 0,
                    Err(why) => why.kind() != io::ErrorKind::WouldBlock,
                };
            if !has_ended {
                still_open.push(socket);
            }
        }
        held = still_open;
    }
    Ok(())
}
