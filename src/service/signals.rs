//! Handling the signals that would end or stop us, and so disconnect a target. They are blocked, and read as events.

use std::cell::Cell;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::libc;
use nix::sys::signal::{SigHandler, SigSet, Signal, signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::unix::AsyncFd;
use tokio::time::Instant;

use super::connection::watch;

/// Signals this close together count as one request. `timeout`, for example, signals us and then our process group.
const SAME_REQUEST: Duration = Duration::from_millis(50);

/// The signals that we do not block: those that are harmless, that job control needs, or that report our own crash.
const LEFT_ALONE: [Signal; 13] = [
    Signal::SIGCONT,
    Signal::SIGURG,
    Signal::SIGWINCH,
    Signal::SIGPIPE,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGABRT,
    Signal::SIGBUS,
    Signal::SIGFPE,
    Signal::SIGILL,
    Signal::SIGSEGV,
    Signal::SIGSYS,
    Signal::SIGTRAP,
];

/// What a signal asks of us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SignalEvent {
    Terminate(Termination),
    Suspend,
    ChildChanged,
}

/// A signal whose default is to end the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Termination {
    /// The signal that passes the request on to a program.
    pub(crate) signal: Signal,
    /// It came from the keyboard, so the terminal's whole foreground group has had it.
    pub(crate) is_typed: bool,
}

impl Termination {
    /// The request to end that we make ourselves.
    pub(crate) const PLAIN: Self = Self {
        signal: Signal::SIGTERM,
        is_typed: false,
    };

    /// Whether this signal is a second request to exit, after a first at the time `asked`. SIGHUP never is, because a
    /// closing terminal can send it several times.
    pub(crate) fn insists(self, asked: Instant) -> bool {
        self.signal != Signal::SIGHUP && asked.elapsed() > SAME_REQUEST
    }
}

pub(super) struct Signals {
    fd: AsyncFd<SignalFd>,
    /// A signal has asked us to end, whoever read it.
    pub(super) has_terminated: Cell<bool>,
}

impl Signals {
    /// Must come before any other thread starts, since threads inherit the mask.
    pub(crate) fn new() -> io::Result<Self> {
        let mut caught = SigSet::all();
        for signal in LEFT_ALONE {
            caught.remove(signal);
        }
        caught.thread_block()?;
        // While it is ignored, the kernel discards a child's exit status.
        // SAFETY: the default disposition runs no code of ours.
        unsafe { signal(Signal::SIGCHLD, SigHandler::SigDfl) }?;
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        Ok(Self {
            fd: watch(SignalFd::with_flags(&caught, flags)?)?,
            has_terminated: Cell::new(false),
        })
    }

    pub(crate) async fn next(&self) -> SignalEvent {
        loop {
            let Ok(mut ready) = self.fd.readable().await else {
                return std::future::pending().await;
            };
            let Ok(Some(info)) = self.fd.get_ref().read_signal() else {
                ready.clear_ready();
                continue;
            };

            let number = info.ssi_signo as i32;
            let signal = match Signal::try_from(number) {
                // Respect a signal that was ignored when we started, as SIGHUP is under `nohup`.
                _ if is_ignored(number) => continue,
                // The write that exceeded the file size limit also returns an error, which is reported there.
                Ok(Signal::SIGXFSZ) => continue,
                Ok(Signal::SIGCHLD) => return SignalEvent::ChildChanged,
                Ok(Signal::SIGTSTP) => return SignalEvent::Suspend,
                Ok(usual @ (Signal::SIGINT | Signal::SIGHUP | Signal::SIGQUIT)) => usual,
                _ => Signal::SIGTERM,
            };
            let is_typed =
                info.ssi_code == libc::SI_KERNEL && [libc::SIGINT, libc::SIGQUIT].contains(&number);
            self.has_terminated.set(true);
            return SignalEvent::Terminate(Termination { signal, is_typed });
        }
    }

    /// Waits for a second request to exit, which means that the user does not want to wait.
    pub(crate) async fn until_insisted(&self) {
        let asked = Instant::now();
        while !matches!(self.next().await, SignalEvent::Terminate(again) if again.insists(asked)) {}
    }
}

/// Whether SIGPIPE was ignored when we started. Rust's runtime changes that before `main`, so a constructor records it
/// first.
static WAS_SIGPIPE_IGNORED: AtomicBool = AtomicBool::new(false);

// SAFETY: the function only asks the kernel and sets a flag, which needs nothing to be set up.
#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        WAS_SIGPIPE_IGNORED.store(is_ignored(libc::SIGPIPE), Ordering::Relaxed);
    }
    note
};

/// Whether a signal is set to be ignored, as SIGHUP is under `nohup`.
pub(crate) fn is_ignored(number: i32) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: with no new action it only reports the old one, and all zeros are a valid action.
    unsafe {
        libc::sigaction(number, std::ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

/// Ctrl-C, `kill` and a terminal that closes.
pub(crate) const USUAL_ENDINGS: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// Lets the next SIGINT, SIGTERM or hang-up end us, once nothing is left that it could harm.
/// That holds for as long as this thread lives.
pub(crate) fn allow_termination() {
    SigSet::from_iter(USUAL_ENDINGS)
        .thread_unblock()
        .expect("the set is valid");
}

/// Discards any pending SIGINT, SIGTERM or SIGHUP, because one request to exit often arrives twice.
pub(crate) fn forget_terminations() -> io::Result<()> {
    let pending = SignalFd::with_flags(&SigSet::from_iter(USUAL_ENDINGS), SfdFlags::SFD_NONBLOCK)?;
    while pending.read_signal()?.is_some() {}
    Ok(())
}

/// If we were started with SIGPIPE ignored, makes the child ignore it too. Rust would reset it to the default.
pub(crate) fn pass_on_sigpipe(command: &mut Command) -> &mut Command {
    if !WAS_SIGPIPE_IGNORED.load(Ordering::Relaxed) {
        return command;
    }
    // SAFETY: ignoring a signal is async-signal-safe, and runs no code of ours.
    unsafe { command.pre_exec(|| Ok(signal(Signal::SIGPIPE, SigHandler::SigIgn).map(drop)?)) }
}

/// A child must not inherit our mask.
pub(super) fn unblock_in_child(command: &mut Command) -> &mut Command {
    // SAFETY: setting the mask is async-signal-safe, and the closure touches no shared memory.
    unsafe { command.pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) }
}
