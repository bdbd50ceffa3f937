//! Verdicts: the preloaded library's status reports on each application. They come by datagram, even if Arm NN never
//! connects.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::rc::Rc;

use socket2::Socket;
use tokio::io::unix::AsyncFd;
use tokio::task::JoinHandle;

use super::connection::watch;
use super::dispatcher::Dispatcher;
use crate::engine::Record;
use crate::model::FindingKind;
use crate::net::Address;
use crate::preload::{SOCKET_FULL, VERDICT_SUFFIX, Verdict};
use crate::store::Topic;

const ALL: [Verdict; 7] = [
    Verdict::Profiled,
    Verdict::FileOnly,
    Verdict::UnknownOptions,
    Verdict::UnknownBuild,
    Verdict::TooManyRuntimes,
    Verdict::Inherited,
    Verdict::SocketClosed,
];

/// The socket that takes the verdicts, and each kind of verdict that has come.
pub(super) struct Verdicts {
    socket: AsyncFd<Socket>,
    heard: RefCell<Vec<Verdict>>,
    dispatcher: Rc<Dispatcher>,
    reading: Cell<Option<JoinHandle<()>>>,
}

impl Verdicts {
    /// `name` is the one that Arm NN dials.
    pub(crate) fn listen(name: &str, dispatcher: &Rc<Dispatcher>) -> io::Result<Rc<Self>> {
        let socket = Address::Padded(format!("{name}{VERDICT_SUFFIX}")).receive_datagrams()?;
        socket.set_nonblocking(true)?;
        let verdicts = Rc::new(Self {
            socket: watch(socket)?,
            heard: RefCell::default(),
            dispatcher: Rc::clone(dispatcher),
            reading: Cell::new(None),
        });

        let reader = Rc::clone(&verdicts);
        let reading = dispatcher.spawn(async move {
            while let Ok(mut ready) = reader.socket.readable().await {
                if reader.read_waiting() {
                    ready.clear_ready();
                }
                tokio::task::yield_now().await;
            }
        });
        verdicts.reading.set(Some(reading));
        Ok(verdicts)
    }

    /// Frees the socket's name, which another console needs.
    pub(crate) fn close(self: Rc<Self>) {
        if let Some(reading) = self.reading.take() {
            reading.abort();
        }
    }

    /// Each kind of verdict that has come, including those that still wait in the socket.
    pub(crate) fn heard(&self) -> Vec<Verdict> {
        self.read_waiting();
        self.heard.borrow().clone()
    }

    /// Returns true if no datagram is left.
    fn read_waiting(&self) -> bool {
        /// The most datagrams that the kernel queues on a socket.
        const MOST_WAITING: usize = 512;
        (0..MOST_WAITING).any(|_| !self.read_one())
    }

    /// Forgets what has come so far, because the program is about to run again.
    pub(crate) fn forget(&self) {
        self.heard.take();
    }

    /// False if no datagram was waiting.
    fn read_one(&self) -> bool {
        let mut datagram = [u8::MAX; 5];
        if self.socket.get_ref().read(&mut datagram).is_err() {
            return false;
        }
        let [code, pid @ ..] = datagram;
        if code == SOCKET_FULL {
            self.dispatcher.end_rests();
        }
        if let Some(verdict) = ALL.into_iter().find(|verdict| *verdict as u8 == code) {
            self.take(verdict, i32::from_ne_bytes(pid));
        }
        true
    }

    fn take(&self, verdict: Verdict, pid: i32) {
        let is_new = !self.heard.borrow().contains(&verdict);
        if is_new {
            self.heard.borrow_mut().push(verdict);
        }
        let Some(message) = explain(verdict, pid) else {
            return;
        };
        if verdict == Verdict::SocketClosed {
            // The stream itself shows no sign of the loss, so add a flaw record, which a recording keeps.
            let hole = Record::Flaw {
                kind: FindingKind::Missing,
                message: &message,
            };
            self.dispatcher.with_engine(|engine| engine.apply(&hole));
        } else if is_new {
            self.dispatcher.note(Topic::Warning, message);
        }
    }
}

fn explain(verdict: Verdict, pid: i32) -> Option<String> {
    let unknown = |why| {
        format!(
            "has an Arm NN that the preloaded library does not recognise ({why}), so nothing in it was changed. \
             To profile it, set m_EnableProfiling in its CreationOptions"
        )
    };
    let what = match verdict {
        Verdict::Profiled => return None,
        Verdict::FileOnly => {
            "sets m_FileOnly, so its profile goes to its own m_OutgoingCaptureFile and not here. \
                              gatorscope can open that file"
                .into()
        }
        Verdict::UnknownOptions => unknown("its options have another layout"),
        Verdict::UnknownBuild => unknown("it is older than 20.08, or linked with -Bsymbolic"),
        Verdict::TooManyRuntimes => {
            "has more than 1,024 runtimes at once, and the rest are not profiled".into()
        }
        Verdict::Inherited => {
            "is a forked child that uses its parent's runtime, so its inferences are not counted. \
                               To profile it, create the runtime after the fork"
                .into()
        }
        Verdict::SocketClosed => {
            "closed Arm NN's profiling socket along with its own descriptors, so that runtime's \
                                  later inferences are missing"
                .into()
        }
    };
    Some(format!("process {pid} {what}"))
}
