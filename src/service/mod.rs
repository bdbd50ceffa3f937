//! The sockets, the signals and the launched program, on a current-thread tokio runtime.
//!
//! Nothing here waits for the screen, a disk or a pipe: a slow reader loses the target's data.

mod clock;
mod connection;
mod hub;
pub mod keeper;
mod listener;
mod program;
mod signals;

use std::io;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::mpsc;
use tokio::time::timeout;

pub use clock::now;
pub use hub::MAX_CONNECTIONS;
pub use listener::{ListenError, Listener, Role, listen};
pub use program::{Program, ProgramOutput};

use self::hub::Hub;
use self::program::Running;
use self::signals::{Signal, Signals};
use crate::engine::Shared;
use crate::host::Progress;
use crate::model::Connection;
use crate::net::Address;
use crate::store::Topic;

/// How long leaving waits for a gatord to stop and take its configuration back.
const TIDY_UP: Duration = Duration::from_secs(15);

/// What the service is to do.
#[derive(Default)]
pub struct Plan {
    pub listeners: Vec<Listener>,
    /// The one target that we dial, and where.
    pub dial: Option<(Connection, Address)>,
    pub program: Option<Program>,
    /// End when the program does, or when the dialled target is over. A screen stays instead.
    pub is_unattended: bool,
}

#[derive(Debug)]
enum Request {
    Look,
    Warn(String),
    Quit(Ending),
}

/// How other threads reach the service.
#[derive(Clone, Debug)]
pub struct Handle(mpsc::UnboundedSender<Request>);

impl Handle {
    /// The engine was given a command, and may have something to send.
    pub fn look(&self) {
        self.ask(Request::Look);
    }

    /// Adds a warning to the log. Safe to call while the engine is locked.
    pub fn warn(&self, text: String) {
        self.ask(Request::Warn(text));
    }

    pub fn quit(&self) {
        self.ask(Request::Quit(Ending::Asked));
    }

    /// The terminal, or the pipe that we write to, has gone.
    pub fn hang_up(&self) {
        self.ask(Request::Quit(Ending::Signalled));
    }

    fn ask(&self, request: Request) {
        // A service that has ended has nothing left to do for anyone.
        self.0.send(request).unwrap_or_default();
    }
}

/// What the service tells whoever shows its results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    Changed,
    /// SIGTSTP came, and no target would suffer from it.
    Suspend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Asked,
    Signalled,
    ProgramExited(ExitStatus),
    TargetIsOver,
    /// A task panicked, which has been reported.
    Crashed,
}

#[derive(Debug)]
pub struct Outcome {
    pub ending: Ending,
    /// How many connections were left with the keeper, or why they could not be.
    pub kept: io::Result<usize>,
    /// Why the dialled target could not be used, or not be tidied up.
    pub failure: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ServiceError {
    #[error("cannot start {name}: {why}")]
    Program { name: String, why: io::Error },
    #[error("cannot set up the event loop: {0}")]
    Runtime(#[from] io::Error),
}

pub struct Service {
    runtime: tokio::runtime::Runtime,
    signals: Signals,
    requests: mpsc::UnboundedReceiver<Request>,
}

impl Service {
    /// From here on, a signal waits for [`run`](Self::run) instead of ending the process.
    pub fn new() -> Result<(Self, Handle), ServiceError> {
        // The usual soft limit is exactly the number of connections that we allow.
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).map_err(io::Error::from)?;
        setrlimit(
            Resource::RLIMIT_NOFILE,
            soft.max(hard.min(4 * MAX_CONNECTIONS as nix::sys::resource::rlim_t)),
            hard,
        )
        .map_err(io::Error::from)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let signals = runtime.block_on(async { Signals::new() })?;
        let (handle, requests) = mpsc::unbounded_channel();
        Ok((Self { runtime, signals, requests }, Handle(handle)))
    }

    /// Serves until something ends it, and then leaves without harming any target.
    pub fn run(
        self,
        engine: Shared,
        plan: Plan,
        notify: impl Fn(Notice) + 'static,
    ) -> Result<Outcome, ServiceError> {
        let Self { runtime, mut signals, mut requests } = self;
        let Plan { listeners, dial, program, is_unattended } = plan;
        let outcome = tokio::task::LocalSet::new().block_on(&runtime, async {
            let hub = Hub::new(engine, dial.clone(), Box::new(notify));
            // Even a panic must not close the targets' connections.
            let guard = keeper::Guard(Rc::clone(&hub));
            let listeners =
                listeners.into_iter().map(|listener| listener.serve(&hub)).collect::<io::Result<Vec<_>>>()?;
            let mut program = program.map(|program| program.start(&hub)).transpose()?;
            dial.into_iter()
                .for_each(|(connection, _)| hub.with_engine(|engine| engine.stand(connection, now())));

            let ending = serve(&hub, &mut signals, &mut requests, &mut program, is_unattended).await;
            let failure = |hub: &Rc<Hub>| match hub.with_engine(|engine| engine.progress()) {
                Progress::Failed(why) => Some(why),
                Progress::Busy => Some(
                    "gatord did not finish in time; its configuration.xml may still hold our counters".into(),
                ),
                Progress::Steady | Progress::Ended => None,
            };
            let fatal = failure(&hub).filter(|_| ending == Ending::TargetIsOver);
            hub.with_engine(|engine| engine.leave(now()));
            if let Some(program) = program {
                program.end().await;
            }
            tokio::select! {
                _ = timeout(TIDY_UP, hub.until(|progress| *progress != Progress::Busy)) => {}
                () = signals.until_termination() => {}
            }
            for listener in listeners {
                listener.close().await;
            }
            hub.read_what_is_left();
            Ok(Outcome { ending, failure: fatal.or(failure(&hub)), kept: guard.hand_over() })
        });
        // A dial that is stuck in a name lookup must not hold up our exit.
        runtime.shutdown_background();
        outcome
    }
}

async fn serve(
    hub: &Rc<Hub>,
    signals: &mut Signals,
    requests: &mut mpsc::UnboundedReceiver<Request>,
    program: &mut Option<Running>,
    is_unattended: bool,
) -> Ending {
    let note = |topic, text: String| hub.with_engine(|engine| engine.note(now(), topic, text));
    loop {
        tokio::select! {
            Some(request) = requests.recv() => match request {
                Request::Look => hub.with_engine(|_| {}),
                Request::Warn(text) => note(Topic::Warning, text),
                Request::Quit(ending) => return ending,
            },
            signal = signals.next() => match signal {
                Signal::Terminate => return Ending::Signalled,
                Signal::Suspend if hub.is_idle() => hub.notify(Notice::Suspend),
                Signal::Suspend => {
                    note(Topic::Warning, NO_SUSPEND.into());
                    program.iter().for_each(Running::resume);
                }
            },
            () = hub.crashed.notified() => return Ending::Crashed,
            status = Running::exit_of(program) => {
                if is_unattended {
                    return Ending::ProgramExited(status);
                }
                note(if status.success() { Topic::Note } else { Topic::Warning }, format!("the program has ended ({status})"));
            }
            () = hub.until(|progress| is_unattended && matches!(progress, Progress::Ended | Progress::Failed(_))) => {
                return Ending::TargetIsOver;
            }
        }
    }
}

pub const NO_SUSPEND: &str = "not suspended: a target is connected, and loses data whenever we stop reading";
