//! The program started with `gatorscope -- PROGRAM`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::rc::Rc;
use std::time::Duration;

use nix::fcntl::{FcntlArg, FdFlag, OFlag, fcntl};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::connection::watch;
use super::hub::Hub;
use super::{ServiceError, keeper, now};
use crate::model::text::{self, MAX_TEXT};
use crate::store::Topic;

/// How long it has to end by itself before it is killed.
const GRACE: Duration = Duration::from_millis(400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgramOutput {
    /// Into the log, so that it cannot write over the screen.
    Log,
    Ours,
    /// All to our standard error, so that our JSON stays JSON.
    OurErrors,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: OsString,
    pub arguments: Vec<OsString>,
    pub output: ProgramOutput,
}

pub(super) struct Running {
    child: tokio::process::Child,
    /// Its process group if it leads one, as a negative pid, or else itself.
    signalled: Pid,
}

impl Program {
    pub(super) fn start(self, hub: &Rc<Hub>) -> Result<Running, ServiceError> {
        self.spawn(hub).map_err(|why| ServiceError::Program { name: self.name.display().to_string(), why })
    }

    fn spawn(&self, hub: &Rc<Hub>) -> io::Result<Running> {
        let mut command = Command::new(&self.name);
        command.args(&self.arguments);
        // Outside the terminal's foreground group, reading the keyboard would stop it.
        let leads_group = self.output == ProgramOutput::Log || !io::stdin().is_terminal();
        match self.output {
            ProgramOutput::Log => {
                // On a terminal, C programs flush each line; on a pipe, only when they exit.
                let pty = nix::pty::openpty(None, None)?;
                for end in [&pty.master, &pty.slave] {
                    fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))?;
                }
                fcntl(&pty.master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
                command.stdin(Stdio::null()).stdout(pty.slave.try_clone()?).stderr(pty.slave);
                keeper::in_new_session(&mut command);
                hub.spawn(log_lines(watch(File::from(pty.master))?, Rc::clone(hub)));
            }
            ProgramOutput::OurErrors => _ = command.stdout(io::stderr().as_fd().try_clone_to_owned()?),
            ProgramOutput::Ours => {}
        }
        if leads_group && self.output != ProgramOutput::Log {
            command.process_group(0);
        }
        let child = tokio::process::Command::from(command).kill_on_drop(true).spawn()?;
        let pid = child.id().and_then(|pid| i32::try_from(pid).ok()).ok_or(io::ErrorKind::NotFound)?;
        Ok(Running { child, signalled: Pid::from_raw(if leads_group { -pid } else { pid }) })
    }
}

async fn log_lines(pty: AsyncFd<File>, hub: Rc<Hub>) {
    let (mut buffer, mut unfinished) = ([0; 4096], Vec::new());
    loop {
        // The end of a pseudo-terminal is an error, not a read of nothing.
        let len = pty.async_io(Interest::READABLE, |mut pty| pty.read(&mut buffer)).await.unwrap_or(0);
        unfinished.extend_from_slice(&buffer[..len]);
        let whole = memchr::memrchr2(b'\n', b'\r', &unfinished).map_or(0, |last| last + 1);
        let whole =
            if len == 0 || unfinished.len() - whole > 4 * MAX_TEXT { unfinished.len() } else { whole };
        hub.with_engine(|engine| {
            for line in
                unfinished[..whole].split(|byte| b"\r\n".contains(byte)).filter(|line| !line.is_empty())
            {
                let line = strip_ansi_escapes::strip_str(String::from_utf8_lossy(line).replace('\t', "    "));
                engine.note(now(), Topic::Output, text::clean(line.as_bytes()));
            }
        });
        unfinished.drain(..whole);
        if len == 0 {
            return;
        }
        tokio::task::yield_now().await;
    }
}

impl Running {
    /// Waits for the program and takes it away. Without one, it waits for ever.
    pub async fn exit_of(program: &mut Option<Self>) -> ExitStatus {
        let Some(running) = program else { return std::future::pending().await };
        let status = running.child.wait().await.unwrap_or_default();
        *program = None;
        status
    }

    fn signal(&self, signal: Signal) {
        // It fails only if there is nothing left to signal.
        kill(self.signalled, signal).unwrap_or_default();
    }

    /// Ctrl-Z reaches it too, and no shell knows that it has stopped.
    pub fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    pub async fn end(mut self) {
        self.signal(Signal::SIGTERM);
        self.resume();
        let has_ended = tokio::time::timeout(GRACE, self.child.wait()).await.is_ok();
        // A shell script may be gone while what it started is not.
        if !has_ended || self.signalled.as_raw() < 0 {
            self.signal(Signal::SIGKILL);
        }
        self.child.wait().await.unwrap_or_default();
    }
}
