//! Listening in place of a host, for programs that `gatorscope exec` has started while there was none.
//!
//! A gatord cannot start while the name is taken. So the keeper gives the name up as soon as each of its programs has
//! connected or exited.

use std::io;
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use socket2::Socket;

use crate::service::peer;

/// How long we go on listening after a program has connected. Each of its runtimes makes a connection of its own.
const LINGER: Duration = Duration::from_secs(10);

/// The socket that listens for Arm NN, and the programs that it listens for.
pub(super) struct StandIn {
    listener: Socket,
    programs: Vec<Awaited>,
    /// A console has a copy of the listener.
    is_shared: bool,
}

struct Awaited {
    pid: i32,
    /// A pidfd, which becomes readable when the program exits. Linux has them from 5.3.
    exit: Option<OwnedFd>,
    last_connected: Option<Instant>,
}

impl Awaited {
    fn is_over(&self) -> bool {
        let has_exited = match &self.exit {
            Some(exit) => {
                let mut wait = [PollFd::new(exit.as_fd(), PollFlags::POLLIN)];
                poll(&mut wait, PollTimeout::ZERO) == Ok(1)
            }
            None => kill(Pid::from_raw(self.pid), None) == Err(Errno::ESRCH),
        };
        has_exited || self.last_connected.is_some_and(|at| at.elapsed() > LINGER)
    }
}

impl StandIn {
    pub(super) fn new(listener: Socket, pid: i32) -> Self {
        let mut stand_in = Self {
            listener,
            programs: Vec::new(),
            is_shared: false,
        };
        stand_in.await_program(pid);
        stand_in
    }

    pub(super) fn await_program(&mut self, pid: i32) {
        // SAFETY: the call takes two integers. A result that is not negative is a new descriptor, which we own.
        let exit = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as RawFd;
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
        };
        self.programs.push(Awaited {
            pid,
            exit,
            last_connected: None,
        });
    }

    /// The descriptors whose readiness means that there is something to do.
    pub(super) fn watched(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let exits = self.programs.iter().flat_map(|program| &program.exit);
        exits.map(AsFd::as_fd).chain([self.listener.as_fd()])
    }

    /// The listener, for a console to copy.
    pub(super) fn share(&mut self) -> &Socket {
        self.is_shared = true;
        &self.listener
    }

    pub(super) fn accept(&mut self) -> io::Result<Socket> {
        let (socket, _) = self.listener.accept()?;
        if let Some(caller) = peer::credentials(&socket) {
            for program in &mut self.programs {
                if peer::descends(caller.pid, program.pid) {
                    program.last_connected = Some(Instant::now());
                }
            }
        }
        Ok(socket)
    }

    /// Whether no program is expected any more. New callers are then refused, but those that wait can still be
    /// accepted. Closing the listener would reset their connections.
    pub(super) fn has_finished(&mut self) -> bool {
        self.programs.retain(|program| !program.is_over());
        // A shutdown would end the console's copy too.
        if self.programs.is_empty() && !self.is_shared {
            _ = self.listener.shutdown(Shutdown::Read);
        }
        self.programs.is_empty()
    }
}
