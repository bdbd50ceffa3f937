//! The sockets, the signals and the launched program, on a current-thread tokio runtime.
//!
//! Nothing here waits for the screen, a disk or a pipe: a slow reader loses the target's data.

mod binding;
mod clock;
mod connection;
mod descendants;
mod descriptors;
mod diagnosis;
mod dispatcher;
mod forwarding;
mod handover;
pub(crate) mod keeper;
mod launch_gate;
mod link;
mod listener;
mod peer;
mod preload;
mod program;
mod program_output;
mod samplers;
mod server;
mod signals;
mod verdicts;

use std::io;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use tokio::sync::mpsc;

pub(crate) use binding::{is_listening, listen};
pub(crate) use clock::now;
pub(crate) use listener::MAX_CONNECTIONS;
pub use listener::{Listener, Purpose};
pub(crate) use preload::Preload;
pub(crate) use program::{FailedProgram, Program, ProgramOutput, shell_status};
pub(crate) use signals::{
    USUAL_ENDINGS, allow_termination, forget_terminations, is_ignored, pass_on_sigpipe,
};

use self::descriptors::FileLimit;
use self::dispatcher::Dispatcher;
use self::server::Server;
use self::signals::Signals;
use crate::engine::Shared;
use crate::model::{Connection, ProcessId};
use crate::net::Address;
use crate::sampler::Plan;

/// What the service is to do.
#[derive(Default)]
pub struct ServiceConfig {
    /// The sockets that targets dial.
    pub listeners: Vec<Listener>,
    /// The one target that we dial, and where.
    pub dial: Option<(Connection, Address)>,
    /// The program to start once they are listening.
    pub program: Option<Program>,
    /// The name that Arm NN dials. The sockets of the keepers and of the preloaded library's reports are named after it.
    pub armnn_name: Option<String>,
    /// The host that each Arm NN connection is forwarded to. Absent if we are the host.
    pub forward_to: Option<Address>,
    /// What to measure of local applications. Absent if they are not to be measured.
    pub sampling: Option<Plan>,
    /// A running process to measure.
    pub attach: Option<ProcessId>,
    /// Stop capturing after this long.
    pub duration: Option<Duration>,
    /// Whether to exit when the program or the dialled target ends, as plain mode does. A screen stays open.
    pub is_unattended: bool,
    /// Called as shutting down progresses. It must not block.
    pub on_leaving: Option<Box<dyn Fn(Leaving)>>,
}

#[derive(Debug)]
enum Request {
    Look,
    Warn(String),
    /// The user asked, at this time, for the program to be run again.
    Restart(Instant),
    Quit(Ending),
}

/// How other threads reach the service.
#[derive(Clone, Debug)]
pub struct Handle(mpsc::UnboundedSender<Request>);

impl Handle {
    /// Wakes the service, because the engine was given a command and may have something to send.
    pub(crate) fn look(&self) {
        self.ask(Request::Look);
    }

    /// Adds a warning to the log. Safe to call while the engine is locked.
    pub(crate) fn warn(&self, text: String) {
        self.ask(Request::Warn(text));
    }

    /// Ends the launched program if it is still running, and runs it again.
    pub(crate) fn restart(&self) {
        self.ask(Request::Restart(Instant::now()));
    }

    pub(crate) fn quit(&self) {
        self.ask(Request::Quit(Ending::Asked));
    }

    /// The terminal, or the pipe that we write to, has gone.
    pub(crate) fn hang_up(&self) {
        self.ask(Request::Quit(Ending::Signalled));
    }

    fn ask(&self, request: Request) {
        // Sending fails only if the service has ended, and then the request no longer matters.
        self.0.send(request).unwrap_or_default();
    }
}

/// What the service tells whoever shows its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The engine has something new.
    Changed,
    /// SIGTSTP came, and no target is connected that would lose data while we are stopped.
    Suspend,
}

/// A stage of shutting down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Leaving {
    /// The service has stopped serving.
    Begun,
    /// Shutting down is taking a noticeable time, and this text says what it waits for.
    Waiting(&'static str),
}

/// Why the service stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The user quit, or `--duration` ran out.
    Asked,
    /// A signal came, or the terminal went.
    Signalled,
    /// The launched program ended.
    ProgramExited,
    /// The dialled target finished, or failed.
    TargetIsOver,
    /// A task panicked, which has been reported.
    Crashed,
}

/// How the service left things.
#[derive(Debug)]
pub struct Exit {
    /// Why it stopped.
    pub ending: Ending,
    /// The launched program's exit status, if we are to exit with it too.
    pub(crate) status: Option<ExitStatus>,
    /// What was handed to the keeper, the process that holds connections open after we exit, or why nothing could be.
    pub(crate) handed_over: io::Result<keeper::HandedOver>,
    /// The socket name on which a console can take those connections back.
    pub(crate) armnn_name: Option<String>,
    /// The launched program, if its last run failed and its output went to the log.
    pub(crate) failed_program: Option<FailedProgram>,
    /// Why the dialled target could not be used or restored, or how much of what we forwarded was lost.
    pub(crate) failure: Option<String>,
}

impl Exit {
    /// Whether the target could not be used, or the program has failed.
    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some() || self.status.is_some_and(|status| !status.success())
    }
}

/// Why the service could not start.
#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    /// The program to launch.
    #[error("cannot start {name}: {why}")]
    Program {
        /// As it was typed.
        name: String,
        /// What the system said.
        why: io::Error,
    },
    /// The process of `--pid`.
    #[error("cannot attach to process {}: {why}", pid.0)]
    Attach {
        /// As it was given.
        pid: ProcessId,
        /// What the system said.
        why: io::Error,
    },
    /// tokio or the signals could not be set up.
    #[error("cannot set up the event loop: {0}")]
    Runtime(#[from] io::Error),
}

/// The event loop. It owns every socket, and runs on the thread that made it.
pub struct Service {
    runtime: tokio::runtime::Runtime,
    signals: Signals,
    file_limit: FileLimit,
    requests: mpsc::UnboundedReceiver<Request>,
}

impl Service {
    /// From here on, a signal waits for [`run`](Self::run) instead of ending the process.
    /// Call this before starting any other thread, because threads inherit the signal mask.
    pub fn new() -> Result<(Self, Handle), ServiceError> {
        // The usual soft limit is 1,024. Perf needs up to four descriptors for each thread and core of a process.
        let file_limit = FileLimit::raise(64 * MAX_CONNECTIONS)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let signals = runtime.block_on(async { Signals::new() })?;
        let (handle, requests) = mpsc::unbounded_channel();
        Ok((
            Self {
                runtime,
                signals,
                file_limit,
                requests,
            },
            Handle(handle),
        ))
    }

    /// Serves until something ends it, and then leaves without harming any target.
    pub fn run(
        self,
        engine: Shared,
        config: ServiceConfig,
        notify: impl Fn(Notice) + 'static,
    ) -> Result<Exit, ServiceError> {
        let Self {
            runtime,
            signals,
            file_limit,
            mut requests,
        } = self;
        let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
            let dispatcher = Dispatcher::new(engine, &config, Box::new(notify));
            let mut server = Server::start(dispatcher, signals, config, file_limit)?;
            let (ending, request) = server.serve(&mut requests).await;
            Ok(server.leave(ending, request).await)
        });
        // A dial that is stuck in a name lookup must not hold up our exit.
        runtime.shutdown_background();
        outcome
    }
}

pub(crate) const NO_SUSPEND: &str =
    "not suspended: a target is connected, and loses data whenever we stop reading";
