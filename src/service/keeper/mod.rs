//! The keeper: a small background process that holds Arm NN's connections while no console runs.
//!
//! Arm NN connects only once, 20.08 aborts when its host closes the socket, and any release can die of SIGPIPE. So
//! the keeper reads and discards until a new console takes the connection, or until the application exits.
//!
//! This file starts a keeper, `process.rs` is its main loop, and `answers.rs` is what it does for a console.

mod answers;
mod awaited;
mod control;
mod process;
mod stream;

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::{fork, setsid};
use serde::{Deserialize, Serialize};
use socket2::Socket;

pub(super) use awaited::Awaited;
pub(super) use control::{Takeover, share_listener, take_over};
pub(crate) use process::keep;

use self::awaited::Expected;
use super::descriptors::SpareDescriptors;
use super::signals;
use crate::engine::Conversation;
use crate::net::{self, Address};

/// The hidden subcommand that runs [`keep`].
pub(crate) const SUBCOMMAND: &str = "keep-connections";

/// A socket for the keeper to hold. Without its conversation, no console can take it back.
pub(super) type Kept<'a> = (BorrowedFd<'a>, Option<Conversation>);

/// Says what each of a keeper's inherited descriptors is. The keeper reads it as JSON from its standard input.
#[derive(Default, Serialize, Deserialize)]
struct Manifest {
    /// The socket name that Arm NN dials.
    name: String,
    conversations: BTreeMap<RawFd, Conversation>,
    /// The socket on which consoles reach the keeper.
    control: Option<RawFd>,
    /// The socket that listens on `name`, and the programs that are expected to connect.
    listener: Option<(RawFd, Vec<Expected>)>,
}

/// What keepers were given.
#[derive(Debug, Default)]
pub(crate) struct HandedOver {
    pub(crate) connections: usize,
    /// How many of the connections a console can take back.
    pub(crate) attachable: usize,
    /// How many programs of `exec` a keeper listens for.
    pub(crate) awaited: usize,
}

impl HandedOver {
    pub(super) fn add(&mut self, more: Self) {
        self.connections += more.connections;
        self.attachable += more.attachable;
        self.awaited += more.awaited;
    }
}

/// Starts a keeper for these sockets. Consoles on the socket `name` can take them back.
pub(super) fn hand_over(name: Option<&str>, sockets: Vec<Kept<'_>>) -> io::Result<HandedOver> {
    let mut handed_over = HandedOver {
        connections: sockets.len(),
        ..HandedOver::default()
    };
    if !sockets.is_empty() {
        let control = name.and_then(control::listen);
        if control.is_some() {
            handed_over.attachable = sockets
                .iter()
                .flat_map(|(_, conversation)| conversation)
                .count();
        }
        start(name, control, sockets, None)?;
    }
    Ok(handed_over)
}

/// Starts a keeper that listens on `name` until these programs have connected or exited.
pub(super) fn hand_over_listener(
    name: &str,
    listener: &Socket,
    programs: Vec<Expected>,
) -> io::Result<()> {
    // A keeper that no console can reach would never give the name up to one.
    let Some(control) = control::listen(name) else {
        return Err(io::Error::other(
            "this socket name has too many background processes",
        ));
    };
    start(
        Some(name),
        Some(control),
        Vec::new(),
        Some((listener, programs)),
    )
}

/// Gives keepers the connections that still wait in the listener's backlog, in batches that fit our free descriptors.
/// Closing the listener would reset those connections.
pub(super) fn hand_over_waiting(
    name: Option<&str>,
    listener: &Socket,
    address: &Address,
) -> io::Result<HandedOver> {
    const BATCH: usize = 1024;
    let mut all = HandedOver::default();
    // Bound the loop, because new TCP connections may keep arriving.
    while all.connections <= 2 * net::BACKLOG {
        let spare = SpareDescriptors::take();
        let waiting: Vec<_> = (0..BATCH).map_while(|_| listener.accept().ok()).collect();
        drop(spare);

        let unread = || Some(Conversation::new(address.to_string()));
        let sockets = waiting.iter().map(|(socket, _)| (socket.as_fd(), unread()));
        match hand_over(name, sockets.collect())? {
            HandedOver { connections: 0, .. } => break,
            more => all.add(more),
        }
    }
    Ok(all)
}

/// Has a keeper listen on `name` for the program that this process is about to become.
/// Returns false if a host listens there already.
pub(crate) fn stand_in_for_host(name: &str) -> io::Result<bool> {
    // Try twice, because a keeper may stop listening between our two steps.
    for _ in 0..2 {
        match Address::Padded(name.into()).listen() {
            Ok(listener) => {
                let program = Expected::new(std::process::id() as i32);
                return hand_over_listener(name, &listener, vec![program]).map(|()| true);
            }
            Err(why) if why.kind() != io::ErrorKind::AddrInUse => return Err(why),
            Err(_) if control::announce_program(name) => return Ok(true),
            Err(_) => {}
        }
    }
    Ok(false)
}

/// The caller binds the `control` socket, so that a console finds the keeper even before that has started.
fn start(
    name: Option<&str>,
    control: Option<Socket>,
    sockets: Vec<Kept<'_>>,
    listener: Option<(&Socket, Vec<Expected>)>,
) -> io::Result<()> {
    // This path still works after an upgrade has replaced our file.
    let mut command = Command::new("/proc/self/exe");
    command
        .arg0(env!("CARGO_PKG_NAME"))
        .arg(SUBCOMMAND)
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut pass_on = |socket: BorrowedFd<'_>| -> io::Result<RawFd> {
        fcntl(socket, FcntlArg::F_SETFD(FdFlag::empty()))?;
        command.arg(socket.as_raw_fd().to_string());
        Ok(socket.as_raw_fd())
    };

    let mut manifest = Manifest {
        name: name.unwrap_or_default().into(),
        ..Manifest::default()
    };
    for (socket, conversation) in sockets {
        let fd = pass_on(socket)?;
        manifest
            .conversations
            .extend(conversation.map(|it| (fd, it)));
    }
    if let Some(control) = &control {
        manifest.control = Some(pass_on(control.as_fd())?);
    }
    if let Some((listener, programs)) = listener {
        manifest.listener = Some((pass_on(listener.as_fd())?, programs));
    }

    let mut child = as_daemon(signals::unblock_in_child(&mut command)).spawn()?;
    if let Some(mut input) = child.stdin.take() {
        // A keeper that gets no manifest still holds the connections open.
        _ = input.write_all(&serde_json::to_vec(&manifest)?);
    }
    // This fails only if SIGCHLD is ignored, and then the kernel has reaped the child.
    _ = child.wait();
    Ok(())
}

/// Runs the command in a grandchild with a session of its own. The terminal's signals do not reach it there, and a
/// program that we `exec` does not find a child that it never started.
fn as_daemon(command: &mut Command) -> &mut Command {
    // SAFETY: the closure runs in a child with one thread, and calls only fork, _exit and setsid.
    unsafe {
        command.pre_exec(|| {
            setsid()?;
            if fork()?.is_parent() {
                nix::libc::_exit(0);
            }
            Ok(())
        })
    }
}
