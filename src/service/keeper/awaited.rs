//! The programs that `gatorscope exec` has started while there was no host, and that may still connect.
//!
//! Something must listen for them: a keeper, or the console that has taken the name from it. A gatord cannot start
//! while the name is taken, so a program is forgotten soon after it has connected, or when it exits.

use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::libc;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::service::peer;

/// How long we go on listening after a program has connected. Each of its runtimes makes a connection of its own.
const LINGER: Duration = Duration::from_secs(10);

/// An awaited program, as one process describes it to another.
#[derive(Serialize, Deserialize)]
pub(in crate::service) struct Expected {
    pid: i32,
    /// Absent until the program has connected.
    time_left: Option<Duration>,
}

impl Expected {
    pub(super) fn new(pid: i32) -> Self {
        Self {
            pid,
            time_left: None,
        }
    }
}

#[derive(Default)]
pub(in crate::service) struct Awaited(Vec<Program>);

struct Program {
    pid: i32,
    /// A pidfd, which becomes readable when the program exits. Linux has them from 5.3.
    exit: Option<OwnedFd>,
    /// Absent until the program has connected.
    until: Option<Instant>,
}

impl Program {
    fn is_over(&self) -> bool {
        let has_exited = match &self.exit {
            Some(exit) => {
                let mut wait = [PollFd::new(exit.as_fd(), PollFlags::POLLIN)];
                poll(&mut wait, PollTimeout::ZERO) == Ok(1)
            }
            None => kill(Pid::from_raw(self.pid), None) == Err(Errno::ESRCH),
        };
        has_exited || self.until.is_some_and(|until| Instant::now() > until)
    }
}

impl Awaited {
    pub(in crate::service) fn extend(&mut self, programs: Vec<Expected>) {
        for Expected { pid, time_left } in programs {
            // SAFETY: the call takes two integers. A result that is not negative is a new descriptor, which we own.
            let exit = unsafe {
                let fd = libc::syscall(libc::SYS_pidfd_open, pid, 0) as RawFd;
                (fd >= 0).then(|| OwnedFd::from_raw_fd(fd))
            };
            let until = time_left.map(|left| Instant::now() + left.min(LINGER));
            self.0.push(Program { pid, exit, until });
        }
    }

    pub(in crate::service) fn list(&self) -> Vec<Expected> {
        let describe = |program: &Program| Expected {
            pid: program.pid,
            time_left: program
                .until
                .map(|until| until.duration_since(Instant::now())),
        };
        self.0.iter().map(describe).collect()
    }

    /// The descriptors that become readable when a program exits.
    pub(super) fn exits(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.0
            .iter()
            .flat_map(|program| &program.exit)
            .map(AsFd::as_fd)
    }

    /// Notes that process `pid` has connected. Returns whether it is one of the programs, or was started by one.
    pub(in crate::service) fn note_connection(&mut self, pid: i32) -> bool {
        let mut is_awaited = false;
        for program in &mut self.0 {
            if peer::descends(pid, program.pid) {
                program.until = Some(Instant::now() + LINGER);
                is_awaited = true;
            }
        }
        is_awaited
    }

    /// Forgets the programs that are no longer expected, and returns whether none is left.
    pub(in crate::service) fn is_over(&mut self) -> bool {
        self.0.retain(|program| !program.is_over());
        self.0.is_empty()
    }
}
