//! One run of the service: starting, serving until something ends it, and leaving without harm.

use std::io;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::descriptors::{FileLimit, SpareDescriptors};
use super::dispatcher::Dispatcher;
use super::listener::Serving;
use super::program::Running;
use super::signals::{SignalEvent, Signals, Termination};
use super::verdicts::Verdicts;
use super::{
    Ending, Exit, Leaving, NO_SUSPEND, Notice, Request, ServiceConfig, ServiceError, diagnosis,
    keeper, now,
};
use crate::host::Progress;
use crate::store::Topic;

/// How long leaving waits for a gatord to stop and take its configuration back.
const TIDY_UP: Duration = Duration::from_secs(15);
/// A wait that is longer than this is explained.
const NOTICEABLE: Duration = Duration::from_millis(400);

/// The running service. When it is dropped, even in a panic, it hands Arm NN's connections to the keeper process,
/// because closing one can abort its application.
pub(super) struct Server {
    dispatcher: Rc<Dispatcher>,
    signals: Signals,
    listeners: Vec<Serving>,
    verdicts: Option<Rc<Verdicts>>,
    program: Option<Running>,
    is_unattended: bool,
    /// We measure the process of `--pid`.
    is_attached: bool,
    /// When `--duration` runs out. Absent without one, and afterwards.
    stop_at: Option<Instant>,
    /// How things were left, if `--duration` has stopped the capture and the screen is still open.
    stopped: Option<Exit>,
    on_leaving: Box<dyn Fn(Leaving)>,
    spare: Option<SpareDescriptors>,
}

impl Server {
    pub(crate) fn start(
        dispatcher: Rc<Dispatcher>,
        signals: Signals,
        config: ServiceConfig,
        file_limit: FileLimit,
    ) -> Result<Self, ServiceError> {
        let ServiceConfig {
            listeners,
            dial,
            program,
            armnn_name,
            sampling: _,
            attach,
            duration,
            is_unattended,
            on_leaving,
        } = config;
        let listeners = listeners
            .into_iter()
            .map(|listener| listener.serve(&dispatcher));
        let mut server = Self {
            listeners: listeners.collect::<io::Result<_>>()?,
            verdicts: None,
            program: None,
            dispatcher,
            signals,
            is_unattended,
            is_attached: attach.is_some(),
            stop_at: None,
            stopped: None,
            on_leaving: on_leaving.unwrap_or(Box::new(|_| {})),
            spare: None,
        };

        if let Some(name) = armnn_name {
            server.verdicts = Some(Verdicts::listen(&name, &server.dispatcher)?);
        }
        if let Some(program) = program {
            server.program = Some(program.start(&server.dispatcher, file_limit)?);
        }
        if let Some(pid) = attach {
            let attached = server.dispatcher.attach(pid);
            attached.map_err(|why| ServiceError::Attach { pid, why })?;
        }
        server.stop_at = duration.and_then(|duration| Instant::now().checked_add(duration));
        if let Some((connection, _)) = dial {
            server
                .dispatcher
                .with_engine(|engine| engine.add_dialled_target(connection, now()));
        }
        server.spare = Some(SpareDescriptors::take());
        Ok(server)
    }

    /// Returns why it stopped, and the signal if that is why.
    pub(crate) async fn serve(
        &mut self,
        requests: &mut UnboundedReceiver<Request>,
    ) -> (Ending, Option<Termination>) {
        let dispatcher = Rc::clone(&self.dispatcher);
        let is_unattended = self.is_unattended;
        let is_over = |progress: &Progress| {
            is_unattended && matches!(progress, Progress::Ended | Progress::Failed(_))
        };
        loop {
            tokio::select! {
                Some(request) = requests.recv() => match request {
                    Request::Look => dispatcher.with_engine(|_| {}),
                    Request::Warn(text) => dispatcher.note(Topic::Warning, text),
                    Request::Quit(ending) => return (ending, None),
                },
                event = self.signals.next() => match event {
                    SignalEvent::Terminate(request) => return (Ending::Signalled, Some(request)),
                    SignalEvent::Suspend => self.suspend(),
                    SignalEvent::ChildChanged => {
                        if let Some(status) = self.program.as_mut().and_then(Running::reap) {
                            self.report_exit(status);
                            if is_unattended {
                                return (Ending::ProgramExited, None);
                            }
                        }
                    }
                },
                () = dispatcher.until_samplers(|all| !all.is_sampling_root()), if self.is_attached => {
                    self.is_attached = false;
                    if is_unattended {
                        return (Ending::ProgramExited, None);
                    }
                    dispatcher.note(Topic::Note, "the process has ended");
                }
                () = sleep_until(self.stop_at.unwrap_or_else(Instant::now)), if self.stop_at.is_some() => {
                    if is_unattended {
                        return (Ending::Asked, None);
                    }
                    self.stop_capturing().await;
                    if self.signals.has_terminated.get() {
                        return (Ending::Signalled, None);
                    }
                }
                () = dispatcher.crashed.notified() => return (Ending::Crashed, None),
                () = dispatcher.until(is_over) => return (Ending::TargetIsOver, None),
            }
        }
    }

    /// Stops everything as leaving would, but keeps the screen, so that the user can look at what was captured.
    async fn stop_capturing(&mut self) {
        (self.stop_at, self.is_attached) = (None, false);
        // What we wait for is told on the standard error, which would write over the screen.
        let on_leaving = std::mem::replace(&mut self.on_leaving, Box::new(|_| {}));
        self.stopped = Some(self.stop(Ending::Asked, None).await);
        self.on_leaving = on_leaving;

        self.listeners.clear();
        (self.program, self.verdicts) = (None, None);
        self.dispatcher
            .with_engine(|engine| engine.end_capture(now()));
        self.dispatcher.note(
            Topic::Warning,
            "--duration has run out, so the capture has stopped",
        );
    }

    /// Waits for the samplers' last packets, which hold the totals and the functions' names.
    async fn finish_samplers(&mut self) {
        self.dispatcher.samplers.finish();
        if let Some(program) = &mut self.program {
            program.stop_sampling();
        }
        tokio::select! {
            () = self.dispatcher.until_samplers(|all| all.count() == 0) => {}
            () = self.signals.until_insisted() => {}
            () = explain(&self.on_leaving, "reading the names of the sampled functions; Ctrl-C leaves without them") => {}
        }
    }

    fn suspend(&self) {
        if self.dispatcher.open_count() == 0 {
            return self.dispatcher.notify(Notice::Suspend);
        }
        self.dispatcher.note(Topic::Warning, NO_SUSPEND);
        if let Some(program) = &self.program {
            program.resume();
        }
    }

    fn report_exit(&self, status: ExitStatus) {
        let Some(running) = &self.program else { return };
        for listener in &self.listeners {
            listener.accept_waiting();
        }
        self.dispatcher.read_what_is_left();

        if !self.is_unattended {
            let topic = if status.success() {
                Topic::Note
            } else {
                Topic::Warning
            };
            self.dispatcher
                .note(topic, format!("the program has ended ({status})"));
        }
        let verdicts = self
            .verdicts
            .as_ref()
            .map(|verdicts| verdicts.heard())
            .unwrap_or_default();
        let plan = self.dispatcher.samplers.plan.as_ref();
        let is_armnn_optional = plan.is_some_and(|plan| plan.stacks && !plan.switches);
        let warning = self.dispatcher.with_engine(|engine| {
            diagnosis::of(
                &running.program,
                status,
                &verdicts,
                &engine.targets,
                is_armnn_optional,
            )
        });
        if let Some(warning) = warning {
            self.dispatcher.note(Topic::Warning, warning);
        }
    }

    /// Stops the capture, unless `--duration` has already.
    pub(crate) async fn leave(mut self, ending: Ending, request: Option<Termination>) -> Exit {
        (self.on_leaving)(Leaving::Begun);
        match self.stopped.take() {
            Some(exit) => Exit { ending, ..exit },
            None => self.stop(ending, request).await,
        }
    }

    /// Ends the program, undoes what we switched on, and hands the connections to the keeper.
    async fn stop(&mut self, ending: Ending, request: Option<Termination>) -> Exit {
        let fatal = if ending == Ending::TargetIsOver {
            self.failure()
        } else {
            None
        };
        for listener in &mut self.listeners {
            listener.pause().await;
        }
        self.spare = None;

        // If the program ended by itself, any children that it left running are not ours to end.
        if ending != Ending::ProgramExited {
            self.end_program(request).await;
        }
        if ending != Ending::Crashed {
            self.finish_samplers().await;
        }
        let has_programs_status =
            self.is_unattended && (ending == Ending::ProgramExited || request.is_some());
        let status = if has_programs_status {
            self.program.as_ref().and_then(|program| program.status)
        } else {
            None
        };

        self.dispatcher.with_engine(|engine| engine.leave(now()));
        let waiting = "waiting up to 15 s for gatord to stop and take its configuration back; Ctrl-C leaves now";
        tokio::select! {
            _ = timeout(TIDY_UP, self.dispatcher.until(|progress| *progress != Progress::Busy)) => {}
            () = self.signals.until_insisted() => {}
            () = explain(&self.on_leaving, waiting) => {}
        }

        let handed_over = self.hand_over().await;
        Exit {
            ending,
            status,
            failure: fatal.or(self.failure()),
            handed_over,
        }
    }

    async fn end_program(&mut self, request: Option<Termination>) {
        let Some(program) = &mut self.program else {
            return;
        };
        let request = match request {
            Some(request) if self.is_unattended => request,
            _ => Termination::PLAIN,
        };
        tokio::select! {
            () = program.end(request, &self.signals) => {}
            () = self.dispatcher.until(|_| false) => {}
            () = explain(&self.on_leaving, "waiting for the program to end; Ctrl-C now kills it") => {}
        }
    }

    async fn hand_over(&mut self) -> io::Result<usize> {
        let spare = SpareDescriptors::take();
        for listener in &self.listeners {
            listener.refuse_more();
            listener.accept_waiting();
        }
        self.dispatcher.read_what_is_left();
        drop(spare);
        let mut handed_over = self.dispatcher.release(keeper::hand_over)?;

        self.dispatcher.until_released().await;
        for listener in self
            .listeners
            .iter()
            .filter(|listener| listener.is_fragile())
        {
            handed_over += keeper::hand_over_waiting(listener.socket())?;
        }
        Ok(handed_over)
    }

    /// Why the target that we dial cannot be used, or was not tidied up.
    fn failure(&self) -> Option<String> {
        match self.dispatcher.with_engine(|engine| engine.progress()) {
            Progress::Failed(why) => Some(why),
            Progress::Busy => Some(
                "gatord did not finish in time; its configuration.xml may still hold our counters"
                    .into(),
            ),
            Progress::Steady | Progress::Ended => None,
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.spare = None;
        // The error is dropped: after an orderly end no connection is left, and in a panic there is nobody to tell.
        self.dispatcher
            .release(keeper::hand_over)
            .unwrap_or_default();
    }
}

/// After a noticeable time, says what we are waiting for. It never returns, so it never wins a `select!`.
async fn explain(on_leaving: &dyn Fn(Leaving), what: &'static str) {
    sleep(NOTICEABLE).await;
    on_leaving(Leaving::Waiting(what));
    std::future::pending().await
}
