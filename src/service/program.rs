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
use nix::unistd::{Pid, getsid, setsid};
use tokio::time::{Instant, sleep};

use super::connection::watch;
use super::descendants::{self, Process};
use super::descriptors::FileLimit;
use super::dispatcher::Dispatcher;
use super::program_output::{LastLines, log_lines};
use super::signals::{self, SignalEvent, Signals, Termination};
use super::{Preload, ServiceError, launch_gate};
use crate::model::{Attachment, ProgramExit, Protocol};
use crate::query::program::Outcome;
use crate::sampler::{Plan, Reaped, Sampler};
use crate::store::Topic;

/// How long the program gets to exit before it is killed. After Ctrl-C there is no limit.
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

/// A launched program that went wrong.
#[derive(Debug)]
pub(crate) struct FailedProgram {
    /// A few words, as in `crashed with SIGABRT`.
    pub(crate) how: String,
    pub(crate) last_lines: Vec<String>,
}

/// A program that was started. What it has started in turn may outlast its `status`.
pub(super) struct Running {
    pub(crate) program: Program,
    pid: Pid,
    /// A descendant in any other session has made itself a daemon, and is left alone.
    session: Pid,
    /// Children that are not the program's. We inherit them if a shell with background jobs `exec`s us.
    strangers: Vec<Process>,
    /// Whether the program is in our process group, so that Ctrl-C and Ctrl-Z at the terminal reach it too.
    shares_terminal: bool,
    /// Absent once the program has ended.
    sampler: Option<Sampler>,
    /// We have asked the program to end.
    is_ending: bool,
    pub(crate) status: Option<ExitStatus>,
    exit: Option<ProgramExit>,
    last_lines: LastLines,
    pub(super) started: std::time::Instant,
}

impl Program {
    /// Starts the next run of the program. `plan` says what to measure of its process.
    pub(super) fn start(
        self,
        dispatcher: &Rc<Dispatcher>,
        plan: Option<Plan>,
        limit: FileLimit,
    ) -> Result<Running, ServiceError> {
        let name = self.name.display().to_string();
        let last_run = dispatcher.run.get();
        dispatcher
            .run
            .set(Some(last_run.unwrap_or_default().next()));
        self.spawn(dispatcher, plan, limit)
            .inspect_err(|_| dispatcher.run.set(last_run))
            .map_err(|why| ServiceError::Program { name, why })
    }

    fn spawn(
        self,
        dispatcher: &Rc<Dispatcher>,
        plan: Option<Plan>,
        limit: FileLimit,
    ) -> io::Result<Running> {
        let mut command = Command::new(&self.name);
        signals::unblock_in_child(command.args(&self.arguments));
        signals::pass_on_sigpipe(&mut command);
        limit.restore_in_child(&mut command);
        if let Some(preload) = &self.preload {
            preload.apply(&mut command);
        }

        // The program must share our process group to read the keyboard. In another group, it would be stopped by
        // SIGTTIN.
        let shares_terminal = self.output != ProgramOutput::Log && io::stdin().is_terminal();
        let last_lines = LastLines::default();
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
            // A session of its own cuts the program off from our terminal, and from the signals of our process group.
            // SAFETY: setsid is async-signal-safe, and the closure touches no memory.
            unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
            dispatcher.spawn(log_lines(
                watch(File::from(pty.master))?,
                Rc::clone(dispatcher),
                Rc::clone(&last_lines),
            ));
        } else if !shares_terminal {
            command.process_group(0);
        }
        if self.output == ProgramOutput::OurErrors {
            command.stdout(io::stderr().as_fd().try_clone_to_owned()?);
        }

        // Adopt the program's orphans, so that we can still find and end them. This fails under QEMU's user mode.
        _ = nix::sys::prctl::set_child_subreaper(true);
        let strangers = descendants::list(&[]);
        let words = [&self.name].into_iter().chain(&self.arguments);
        let words = words.map(|word| word.to_string_lossy().into()).collect();
        let (pid, prepared) = launch_gate::spawn(command, |pid| {
            plan.map(|plan| Sampler::prepare(pid, Attachment::Launched, Some(words), plan))
        })?;
        let pid = Pid::from_raw(pid.0 as i32);
        let sampler = prepared.flatten().and_then(|prepared| {
            let started =
                prepared.and_then(|prepared| dispatcher.sample_launched(prepared, pid.as_raw()));
            let warn = |why| {
                dispatcher.note(
                    Topic::Warning,
                    format!("the program's process is not measured: {why}"),
                )
            };
            started.map_err(warn).ok()
        });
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
            sampler,
            is_ending: false,
            status: None,
            exit: None,
            last_lines,
            started: std::time::Instant::now(),
        })
    }
}

impl Running {
    /// Collects every child that has ended. Returns the program's status if it is among them.
    pub(crate) fn reap(&mut self) -> Option<ExitStatus> {
        let mut ended = None;
        while let Some(pid) = next_zombie() {
            let sampler = self.sampler.take_if(|_| pid == self.pid);
            if let Some(sampler) = &sampler {
                sampler.look_at_zombie();
            }
            let (status, usage) = reap(pid);
            if pid != self.pid {
                continue;
            }
            ended = Some(status);
            let exit = describe_exit(status, self.is_ending);
            self.exit = Some(exit.clone());
            if let Some(sampler) = sampler {
                sampler.finish_with(Reaped { exit, usage });
            }
        }
        self.status = self.status.or(ended);
        ended
    }

    /// Absent unless the program has failed, and its output went to the log rather than to the terminal.
    pub(super) fn failure(&self) -> Option<FailedProgram> {
        let is_logged = self.program.output == ProgramOutput::Log;
        let exit = self.exit.as_ref().filter(|_| is_logged)?;
        Some(FailedProgram {
            how: Outcome::of_exit(exit).failure()?,
            last_lines: self.last_lines.borrow().clone().into(),
        })
    }

    /// For a program that would not die.
    pub(super) fn stop_sampling(&mut self) {
        self.sampler = None;
    }

    fn members(&self) -> Vec<Pid> {
        let all = descendants::list(&self.strangers).into_iter();
        all.filter(|process| process.session == self.session || process.pid == self.pid)
            .map(|process| process.pid)
            .collect()
    }

    fn signal(&self, signal: Signal) {
        for pid in self.members() {
            // This fails only for a process that has just ended or has changed user, and nothing can be done about
            // either.
            kill(pid, signal).unwrap_or_default();
        }
    }

    /// Continues the program after Ctrl-Z. The shell does not know about the program, so it would stay stopped.
    pub(crate) fn resume(&self) {
        self.signal(Signal::SIGCONT);
    }

    /// Asks the program and its children to exit, and waits. They are killed on a second signal from the user, or after
    /// [`GRACE`]. After SIGINT, the program itself may take as long as it needs to save its work.
    pub(crate) async fn end(&mut self, request: Termination, signals: &Signals) {
        // A program that has just ended by itself was not asked to. Ctrl-C reaches it before us, and does ask.
        if !request.is_typed {
            self.reap();
        }
        self.is_ending = true;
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
        // Repeat, because a process may fork while we list them. The loop is bounded, because we may lack permission to
        // kill one.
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

/// A child that has ended. It is left unreaped, so that its figures can still be read.
///
/// This and [`reap`] call the C library, because nix's wrappers fail for a child that a real-time signal ended.
fn next_zombie() -> Option<Pid> {
    // SAFETY: zeros are a valid `siginfo_t`, and `waitid` writes only there. It leaves the pid 0 if no child has ended.
    let pid = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(
            libc::P_ALL,
            0,
            &mut info,
            libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
        );
        info.si_pid()
    };
    (pid > 0).then(|| Pid::from_raw(pid))
}

fn reap(zombie: Pid) -> (ExitStatus, libc::rusage) {
    let mut status = 0;
    // SAFETY: zeros are a valid `rusage`, and `wait4` writes only to the two.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::wait4(zombie.as_raw(), &mut status, 0, &mut usage);
        usage
    };
    (ExitStatus::from_raw(status), usage)
}

/// The status as a shell reports it: death by a signal is 128 plus the signal's number.
pub(crate) fn shell_status(status: ExitStatus) -> i32 {
    let of_signal = status.signal().map(|number| 128 + number);
    status.code().or(of_signal).unwrap_or(1)
}

fn describe_exit(status: ExitStatus, was_asked: bool) -> ProgramExit {
    let name = |number| {
        Signal::try_from(number).map_or(format!("signal {number}"), |signal| signal.to_string())
    };
    ProgramExit {
        status: shell_status(status),
        signal: status.signal().map(name),
        was_asked,
    }
}
