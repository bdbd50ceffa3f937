//! One run of the service: starting, and serving until something ends it.

mod stopping;

use std::io;
use std::process::ExitStatus;
use std::rc::Rc;

use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::{Instant, sleep_until};

use super::descriptors::{FileLimit, SpareDescriptors};
use super::dispatcher::Dispatcher;
use super::listener::Serving;
use super::program::Running;
use super::signals::{SignalEvent, Signals, Termination};
use super::verdicts::Verdicts;
use super::{
    Ending, Exit, Leaving, MAX_CONNECTIONS, NO_SUSPEND, Notice, Request, ServiceConfig,
    ServiceError, diagnosis, keeper, now,
};
use crate::host::Progress;
use crate::model::units;
use crate::store::Topic;

/// The running service. When it is dropped, even in a panic, it hands Arm NN's connections to the keeper process,
/// because closing one can abort its application.
pub(super) struct Server {
    dispatcher: Rc<Dispatcher>,
    signals: Signals,
    listeners: Vec<Serving>,
    armnn_name: Option<String>,
    verdicts: Option<Rc<Verdicts>>,
    program: Option<Running>,
    file_limit: FileLimit,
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
            forward_to: _,
            sampling,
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
            armnn_name,
            verdicts: None,
            program: None,
            file_limit,
            dispatcher,
            signals,
            is_unattended,
            is_attached: attach.is_some(),
            stop_at: None,
            stopped: None,
            on_leaving: on_leaving.unwrap_or(Box::new(|_| {})),
            spare: None,
        };

        // A console that runs a program is for that program, so it leaves other applications with their keepers.
        let takes_connections = program.is_none();
        if let Some(name) = &server.armnn_name {
            server.verdicts = Some(Verdicts::listen(name, &server.dispatcher)?);
            if !takes_connections {
                server.take_over(0);
            }
        }
        if let Some(program) = program {
            server.program = Some(program.start(&server.dispatcher, sampling, file_limit)?);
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
        if takes_connections {
            server.take_over(MAX_CONNECTIONS);
        }
        Ok(server)
    }

    /// Takes the listening over from the keepers of our socket name, and up to `most` of their connections.
    fn take_over(&self, most: usize) {
        let Some(name) = &self.armnn_name else { return };
        let keeper::Takeover {
            connections,
            awaited,
            left,
            mut errors,
        } = keeper::take_over(name, most);
        self.dispatcher.awaited.borrow_mut().extend(awaited);
        if left > 0 {
            let warning = format!(
                "a background process holds {} from earlier, which this run does not show. \
                 To attach, run gatorscope without a program",
                units::count(left, "connection")
            );
            self.dispatcher.note(Topic::Warning, warning);
        }

        for (socket, conversation) in connections {
            errors.extend(self.dispatcher.resume(socket, conversation).err());
        }
        for why in errors {
            let warning = format!("cannot take every connection from a background process: {why}");
            self.dispatcher.note(Topic::Warning, warning);
        }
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
                    Request::Restart(asked) => {
                        self.restart(asked).await;
                        if self.signals.has_terminated.get() {
                            return (Ending::Signalled, None);
                        }
                    }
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
        self.stopped = Some(
            self.quietly(async |server| server.stop(Ending::Asked, None).await)
                .await,
        );

        self.listeners.clear();
        self.program = None;
        if let Some(verdicts) = self.verdicts.take() {
            verdicts.close();
        }
        self.dispatcher
            .with_engine(|engine| engine.end_capture(now()));
        self.dispatcher.note(
            Topic::Warning,
            "--duration has run out, so the capture has stopped",
        );
    }

    /// Runs `work` without explaining its waits. They are explained on the standard error, over the screen.
    async fn quietly<T>(&mut self, work: impl AsyncFnOnce(&mut Self) -> T) -> T {
        let on_leaving = std::mem::replace(&mut self.on_leaving, Box::new(|_| {}));
        let outcome = work(self).await;
        self.on_leaving = on_leaving;
        outcome
    }

    /// Ends the launched program, and runs it again. `asked` is when the user pressed the key.
    async fn restart(&mut self, asked: std::time::Instant) {
        let mut program = match &self.program {
            // The key was pressed again while we waited for the last run to end.
            Some(running) if asked < running.started => return,
            Some(running) => running.program.clone(),
            None => {
                let why = match self.stopped {
                    Some(_) => "--duration has run out, so nothing can be run again",
                    None => {
                        "there is no program to run again: give one after --, as in gatorscope -- ./app"
                    }
                };
                return self.dispatcher.note(Topic::Warning, why);
            }
        };

        // What the user has switched on by key stays on, so that the two runs can be compared.
        let mut plan = self.dispatcher.samplers.plan.clone();
        let run = self.dispatcher.run.get().unwrap_or_default();
        self.dispatcher.with_engine(|engine| {
            for target in engine.each_target() {
                // Behind a proxy, it was the other host that switched things on.
                let connection = &target.connection;
                if connection.run != Some(run) || connection.forwarded_to.is_some() {
                    continue;
                }
                if let Some(preload) = &mut program.preload {
                    preload.timeline |= target.timeline;
                }
                if let Some(plan) = &mut plan {
                    plan.switches |= target.timeline;
                    plan.stacks |= target.tracing.stacks;
                }
            }
        });

        self.quietly(async |server| server.end_program(None).await)
            .await;
        if self.signals.has_terminated.get() {
            return;
        }
        self.take_in_waiting();
        if let Some(verdicts) = &self.verdicts {
            verdicts.forget();
        }
        match program.start(&self.dispatcher, plan, self.file_limit) {
            Ok(running) => {
                self.program = Some(running);
                let note = format!("run {} of the program has started", run.next());
                self.dispatcher.note(Topic::Note, note);
            }
            Err(why) => self.dispatcher.note(Topic::Warning, why.to_string()),
        }
    }

    /// Accepts the connections that wait in the backlogs, and reads all that has been sent so far.
    fn take_in_waiting(&self) {
        for listener in &self.listeners {
            listener.accept_waiting();
        }
        self.dispatcher.read_what_is_left();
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
        self.take_in_waiting();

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
                self.dispatcher.run.get(),
                is_armnn_optional,
            )
        });
        if let Some(warning) = warning {
            self.dispatcher.note(Topic::Warning, warning);
        }
    }
}
