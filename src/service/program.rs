//! The program started with `gatorscope -- PROGRAM`, from its start to the end of its last child.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getsid};
use tokio::time::{Instant, sleep};

use super::connection::watch;
use super::descendants::{self, Process};
use super::descriptors::FileLimit;
use super::dispatcher::Dispatcher;
use super::program_output::log_lines;
use super::signals::{self, SignalEvent, Signals, Termination};
use super::{Preload, ServiceError, keeper};
use crate::model::Protocol;

/// How long it has to end by itself before it is killed, unless Ctrl-C asked it to.
const GRACE: Duration = Duration::from_secs(5);

/// Where a program's output goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ProgramOutput {
    /// Into the log, so that it cannot write over the screen.
    Log,
    /// To our own standard output and error.
    Ours,
    /// All to our standard error, so that our JSON stays JSON.
    OurErrors,
}

/// A program to start once we are listening.
#[derive(Clone, Debug)]
pub struct Program {
    /// A path, or a name to look for in `PATH`.
    pub(crate) name: OsString,
    /// Its arguments, without its name.
    pub(crate) arguments: Vec<OsString>,
    /// Where its output goes.
    pub(crate) output: ProgramOutput,
    /// The protocol in which it is expected to connect.
    pub(crate) speaks: Protocol,
    /// The library to load into it.
    pub(crate) preload: Option<Preload>,
}

/// A program that was started. What it has started in turn may outlast its `status`.
pub(super) struct Running {
    pub(crate) program: Program,
    pid: Pid,
    /// A descendant in any other session has made itself a daemon, and is left alone.
    session: Pid,
    /// Children that we had before, from a shell that replaced itself with us.
    strangers: Vec<Process>,
    /// It is in our process group, so what is typed at the terminal reaches it too.
    shares_terminal: bool,
    pub(crate) status: Option<ExitStatus>,
}

impl Program {
    pub(super) fn start(
        self,
        dispatcher: &Rc<Dispatcher>,
        limit: FileLimit,
    ) -> Result<Running, ServiceError> {
        let name = self.name.display().to_string();
        self.spawn(dispatcher, limit)
            .map_err(|why| ServiceError::Program { name, why })
    }

    fn spawn(self, dispatcher: &Rc<Dispatcher>, limit: FileLimit) -> io::Result<Running> {
        let mut command = Command::new(&self.name);
        signals::unblock_in_child(command.args(&self.arguments));
        signals::pass_on_sigpipe(&mut command);
        limit.restore_in_child(&mut command);
        if let Some(preload) = &self.preload {
            preload.apply(&mut command);
        }

        // Outside the terminal's foreground group, reading the keyboard would stop it.
        let shares_terminal = self.output != ProgramOutput::Log && io::stdin().is_terminal();
        if self.output == ProgramOutput::Log {
            // On a terminal, C programs flush each line; on a pipe, only when they exit.
            let pty = nix::pty::openpty(None, None)?;
            for end in [&pty.master, &pty.slave] {
                fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
            }
            fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            command
                .stdin(Stdio::null())
                .stdout(pty.slave.try_clone()?)
                .stderr(pty.slave);
            keeper::in_new_session(&mut command);
            dispatcher.spawn(log_lines(
                watch(File::from(pty.master))?,
                Rc::clone(dispatcher),
            ));
        } else if !shares_terminal {
            command.process_group(0);
        }
        if self.output == ProgramOutput::OurErrors {
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
        }

        // Its orphans become our children, so that they can still be found. QEMU's user mode refuses that.
        _ = nix::sys::prctl::set_child_subreaper(true);
        let strangers = descendants::list(&[]);
        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        let session = if self.output == ProgramOutput::Log {
            pid
        } else {
            getsid(None)?
        };
        Ok(Running {
            program: self,
            pid,
            session,
            strangers,
            shares_terminal,
            status: None,
        })
    }
}

impl Running {
    /// Collects every child that has ended. Returns the program's status if it is among them.
    pub(crate) fn reap(&mut self) -> Option<ExitStatus> {
        let (mut raw, mut ended) = (0, None);
        // SAFETY: it writes only to `raw`. nix's wrapper loses the status after a real-time signal.
        while let pid @ 1.. = unsafe { libc::waitpid(-1, &mut raw, libc::WNOHANG) } {
            if pid == self.pid.as_raw() {
                ended = Some(ExitStatus::from_raw(raw));
            }
        }
        self.status = self.status.or(ended);
        ended
    }

    fn members(&self) -> Vec<Pid> {
        let all = descendants::list(&self.strangers).into_iter();
        all.filter(|process| process.session == self.session || process.pid == self.pid)
            .map(|process| process.pid)
            .collect()
    }

    fn signal(&self, signal: Signal) {
        for pid in self.members() {
            // It fails only for one that has just ended, or has become another user.
            kill(pid, signal).unwrap_or_default();
        }
    }

    /// Ctrl-Z reaches it too, and no shell knows that it has stopped.
    pub(crate) fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Asks it and its children to end, and waits. They are killed if the user insists, or after
    /// [`GRACE`]; but after SIGINT the program itself takes as long as it needs to save its work.
    pub(crate) async fn end(&mut self, request: Termination, signals: &Signals) {
        if !(request.is_typed && self.shares_terminal) {
            self.signal(request.signal);
        }
        self.resume();

        let mut is_patient = request.signal == Signal::SIGINT;
        let asked = Instant::now();
        let mut deadline = asked + GRACE;
        loop {
            self.reap();
            if self.status.is_some() {
                // A shell's background jobs ignore SIGINT.
                if std::mem::take(&mut is_patient) {
                    self.signal(Signal::SIGTERM);
                    deadline = Instant::now() + GRACE;
                }
                if self.members().is_empty() {
                    // The last of them may have ended just now.
                    self.reap();
                    return;
                }
            }
            tokio::select! {
                event = signals.next() => match event {
                    SignalEvent::Terminate(again) if again.insists(asked) => break,
                    _ => {}
                },
                () = tokio::time::sleep_until(deadline), if !is_patient => break,
            }
        }
        self.kill().await;
    }

    async fn kill(&mut self) {
        // Again and again, since one may fork as the list is made; but one may also be beyond our reach.
        for _ in 0..100 {
            self.signal(Signal::SIGKILL);
            sleep(Duration::from_millis(10)).await;
            self.reap();
            if self.status.is_some() && self.members().is_empty() {
                self.reap();
                return;
            }
        }
    }
}
