//! The signals that would end or stop us, and so cut a target off.

use std::io;

use tokio::signal::unix::{self, SignalKind};

pub(super) enum Signal {
    Terminate,
    Suspend,
}

pub(super) struct Signals {
    terminate: [unix::Signal; 4],
    suspend: unix::Signal,
}

impl Signals {
    pub fn new() -> io::Result<Self> {
        let terminate = [
            unix::signal(SignalKind::interrupt())?,
            unix::signal(SignalKind::terminate())?,
            unix::signal(SignalKind::hangup())?,
            unix::signal(SignalKind::quit())?,
        ];
        Ok(Self { terminate, suspend: unix::signal(SignalKind::from_raw(nix::sys::signal::SIGTSTP as i32))? })
    }

    pub async fn next(&mut self) -> Signal {
        let [interrupt, terminate, hangup, quit] = &mut self.terminate;
        tokio::select! {
            _ = interrupt.recv() => Signal::Terminate,
            _ = terminate.recv() => Signal::Terminate,
            _ = hangup.recv() => Signal::Terminate,
            _ = quit.recv() => Signal::Terminate,
            _ = self.suspend.recv() => Signal::Suspend,
        }
    }

    /// The user insists. A hang-up does not count: a closing terminal can send several.
    pub async fn until_termination(&mut self) {
        let [interrupt, terminate, ..] = &mut self.terminate;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}
