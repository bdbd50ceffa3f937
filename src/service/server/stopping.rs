//! Stopping the service without harm to the program, the targets or a host that we forward to.

use std::io;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::Server;
use crate::host::Progress;
use crate::model::units;
use crate::net::Address;
use crate::service::descriptors::SpareDescriptors;
use crate::service::keeper::{self, HandedOver};
use crate::service::listener::Serving;
use crate::service::program::Running;
use crate::service::signals::Termination;
use crate::service::{Ending, Exit, Leaving, now};

/// How long leaving waits for a gatord to stop and take its configuration back.
const TIDY_UP: Duration = Duration::from_secs(15);
/// How long leaving waits for a host to take the last bytes that we forward to it.
const LAST_BYTES: Duration = Duration::from_secs(15);
/// A wait that is longer than this is explained.
const NOTICEABLE: Duration = Duration::from_millis(400);

impl Server {
    /// Stops the capture, unless `--duration` has already.
    pub(crate) async fn leave(mut self, ending: Ending, request: Option<Termination>) -> Exit {
        (self.on_leaving)(Leaving::Begun);
        match self.stopped.take() {
            Some(exit) => Exit { ending, ..exit },
            None => self.stop(ending, request).await,
        }
    }

    /// Ends the program, undoes what we switched on, and hands the connections to the keeper.
    pub(super) async fn stop(&mut self, ending: Ending, request: Option<Termination>) -> Exit {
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
        let unforwarded = self.finish_forwarding().await;
        Exit {
            ending,
            status,
            failure: fatal.or(self.failure()).or(unforwarded),
            handed_over,
            armnn_name: self.armnn_name.clone(),
            failed_program: self.program.as_ref().and_then(Running::failure),
        }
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

    /// Waits until the host has taken all that we forward to it. Returns a message if it has not.
    async fn finish_forwarding(&self) -> Option<String> {
        let waiting = "waiting up to 15 s for the host to take the last bytes; Ctrl-C leaves now";
        tokio::select! {
            biased;
            _ = timeout(LAST_BYTES, self.dispatcher.links.until_empty()) => {}
            () = self.signals.until_insisted() => {}
            () = explain(&self.on_leaving, waiting) => {}
        }
        let lost = self.dispatcher.links.undelivered() as u64;
        (lost > 0).then(|| {
            format!(
                "at least {} that should have been forwarded did not reach the host",
                units::bytes(lost)
            )
        })
    }

    pub(super) async fn end_program(&mut self, request: Option<Termination>) {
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

    async fn hand_over(&mut self) -> io::Result<HandedOver> {
        let spare = SpareDescriptors::take();
        for listener in &self.listeners {
            listener.accept_waiting();
        }
        let for_keeper = self.listener_for_keeper();
        for listener in &self.listeners {
            listener.refuse_more();
        }
        self.take_in_waiting();
        drop(spare);
        let name = self.armnn_name.as_deref();
        let mut handed_over = self
            .dispatcher
            .release(|sockets| keeper::hand_over(name, sockets))?;

        self.dispatcher.until_released().await;
        for listener in self
            .listeners
            .iter()
            .filter(|listener| listener.is_fragile())
        {
            handed_over.add(keeper::hand_over_waiting(
                name,
                listener.socket(),
                listener.address(),
            )?);
        }
        handed_over.awaited = self.hand_over_listener(for_keeper)?;
        Ok(handed_over)
    }

    /// Gives up the listener for Arm NN, if a program of `exec` may still connect to it.
    fn listener_for_keeper(&mut self) -> Option<Serving> {
        if self.dispatcher.awaited.borrow_mut().is_over() {
            return None;
        }
        let address = Address::Padded(self.armnn_name.clone()?);
        let index = self
            .listeners
            .iter()
            .position(|it| *it.address() == address)?;
        Some(self.listeners.remove(index))
    }

    /// Has a keeper listen for those programs, and returns how many there are.
    fn hand_over_listener(&self, listener: Option<Serving>) -> io::Result<usize> {
        let (Some(listener), Some(name)) = (listener, &self.armnn_name) else {
            return Ok(0);
        };
        let programs = self.dispatcher.awaited.take().list();
        let count = programs.len();
        keeper::hand_over_listener(name, listener.socket(), programs).map(|()| count)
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
        // Errors are dropped: after an orderly end no connection is left, and in a panic there is nobody to tell.
        self.dispatcher
            .release(|sockets| keeper::hand_over(self.armnn_name.as_deref(), sockets))
            .unwrap_or_default();
        let listener = self.listener_for_keeper();
        _ = self.hand_over_listener(listener);
    }
}

/// After a noticeable time, says what we are waiting for. It never returns, so it never wins a `select!`.
async fn explain(on_leaving: &dyn Fn(Leaving), what: &'static str) {
    sleep(NOTICEABLE).await;
    on_leaving(Leaving::Waiting(what));
    std::future::pending().await
}
