//! The console's thread, from starting it to getting the terminal back.

use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::args::ViewArgs;
use super::{Failure, config, leaving};
use crate::engine::Shared;
use crate::service::{Ending, Handle, Service, ServiceConfig, now};
use crate::ui::{App, Console, Remote, Source, Theme};

pub(crate) struct Screen {
    remote: Remote,
    thread: JoinHandle<io::Result<()>>,
}

impl Screen {
    pub(crate) fn start(args: &ViewArgs, engine: &Shared, source: Source, handle: &Handle) -> Self {
        let engine = Arc::clone(engine);
        let theme = Theme::from_environment(args.ascii, args.blocks);
        Self::show(handle, !args.no_mouse, move || {
            App::new(engine, source, theme, now)
        })
    }

    /// Runs the console on a thread of its own. `make` builds it there, because an `App` cannot move between threads.
    pub(crate) fn show(
        handle: &Handle,
        mouse: bool,
        make: impl FnOnce() -> App + Send + 'static,
    ) -> Self {
        let console = Console::new(handle.clone(), mouse);
        Self {
            remote: console.remote(),
            thread: thread::spawn(move || {
                let mut app = make();
                app.set_keymap(config::keymap());
                console.run(app)
            }),
        }
    }

    /// Waits until the user or a signal ends the console. The service has no sockets here; it runs only to handle
    /// signals.
    pub(crate) fn run_to_end(self, service: Service, engine: Shared) -> Result<(), Failure> {
        let remote = self.remote();
        let outcome = service.run(engine, ServiceConfig::default(), move |notice| {
            remote.notify(notice)
        });
        let was_signalled = outcome
            .as_ref()
            .is_ok_and(|outcome| outcome.ending == Ending::Signalled);

        leaving::limit_exit_time(was_signalled);
        self.close(was_signalled)?;
        outcome?;
        Ok(())
    }

    pub(crate) fn remote(&self) -> Remote {
        self.remote.clone()
    }

    /// Ends the console's thread. An error from the terminal is ignored after a signal or a hang-up, when it is
    /// expected.
    pub(crate) fn close(self, was_signalled: bool) -> io::Result<()> {
        self.remote.close();
        match self
            .thread
            .join()
            .unwrap_or_else(|_| Err(io::Error::other("the console has crashed")))
        {
            Err(_) if was_signalled || has_hung_up(PollTimeout::ZERO) => Ok(()),
            other => {
                other.map_err(|why| io::Error::other(format!("cannot use the terminal: {why}")))
            }
        }
    }
}

/// Tells the service as soon as the other end of the standard output closes.
///
/// A terminal that is not our controlling one sends no SIGHUP when it closes, and crossterm then spins on it.
/// Without this, a closed pipe would be noticed only when the next line is printed.
pub(crate) fn watch_for_hang_up(handle: Handle) {
    thread::spawn(move || {
        has_hung_up(PollTimeout::NONE);
        handle.hang_up();
    });
}

/// Whether the standard output's other end has gone, or goes within `timeout`.
fn has_hung_up(timeout: PollTimeout) -> bool {
    let stdout = io::stdout();
    loop {
        match poll(
            &mut [PollFd::new(stdout.as_fd(), PollFlags::empty())],
            timeout,
        ) {
            Err(Errno::EINTR) => {}
            ready => return ready != Ok(0),
        }
    }
}
