//! The keeper's main loop. It drains the connections, answers consoles, and ends when it has nothing left to hold.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, RawFd};
use std::thread;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::geteuid;
use rustc_hash::FxHashSet;
use socket2::Socket;

use super::stream::Stream;
use super::{Awaited, Manifest};
use crate::engine::Conversation;
use crate::net::{self, Address};
use crate::service::descriptors::FileLimit;
use crate::service::{MAX_CONNECTIONS, peer};

/// The most bytes of greetings and unfinished packets that a keeper holds. A real application needs about 1 kB.
const MAX_HELD_BYTES: usize = 32 << 20;
/// How often the keeper checks whether it still has to listen for Arm NN, in milliseconds.
const LISTENING_CHECK_MS: u16 = 1000;
/// How long a keeper leaves new connections in the backlog, for a host that was started together with `exec`. That
/// host then sees the networks load. A network that is loading as its timeline is switched on is never described.
const HEAD_START: Duration = Duration::from_millis(300);
/// How often the keeper checks whether that time is over, in milliseconds.
const HEAD_START_CHECK_MS: u16 = 50;
/// The pause after a console could not be accepted. The console waits in the backlog meanwhile.
const RETRY: Duration = Duration::from_millis(10);
/// How many connections of other users are drained. A listener cannot refuse one, and closing it can abort its
/// application. More are closed all the same, so that another user cannot fill the keeper.
const MAX_STRANGERS: usize = 64;

pub(super) struct Keeper {
    /// Where Arm NN connects, as the log shows it.
    address: String,
    pub(super) held: Vec<Held>,
    pub(super) stand_in: Option<StandIn>,
    buffer: Vec<u8>,
}

/// The socket that listens for Arm NN in place of a host, and the programs that it listens for.
pub(super) struct StandIn {
    pub(super) listener: Socket,
    pub(super) awaited: Awaited,
    /// A console has a copy of the listener.
    pub(super) is_shared: bool,
    is_backlog_empty: bool,
    /// When we began to listen. Absent after [`HEAD_START`].
    new_since: Option<Instant>,
}

/// An application's connection.
pub(super) struct Held {
    pub(super) socket: Socket,
    /// Absent if we do not know where its packets begin. It is then only drained.
    pub(super) stream: Option<Stream>,
    /// False if another user's application has dialled our listener. No console is offered such a connection.
    pub(super) is_ours: bool,
}

/// The keeper's main function. It must be called before anything else in the process opens a file.
pub(crate) fn keep(descriptors: &[RawFd]) -> io::Result<()> {
    let mut sockets = inherited(descriptors)?;
    // Neither is essential, and an exit here would close the applications' connections.
    _ = nix::sys::prctl::set_name(c"gatorscope-keep");
    _ = FileLimit::raise(4 * MAX_CONNECTIONS + net::BACKLOG);

    let mut manifest: Manifest = serde_json::from_reader(io::stdin().lock()).unwrap_or_default();
    let control = manifest.control.and_then(|fd| sockets.remove(&fd));
    let stand_in = manifest.listener.and_then(|(fd, programs)| {
        let mut awaited = Awaited::default();
        awaited.extend(programs);
        Some(StandIn {
            listener: sockets.remove(&fd)?,
            awaited,
            is_shared: false,
            is_backlog_empty: false,
            new_since: Some(Instant::now()),
        })
    });
    let held = sockets
        .into_iter()
        .map(|(fd, socket)| Held::new(socket, manifest.conversations.remove(&fd)));
    let keeper = Keeper {
        held: held.collect(),
        address: Address::Padded(manifest.name).to_string(),
        stand_in,
        buffer: vec![0; 64 << 10],
    };
    keeper.run(control)
}

/// Takes ownership of the `wanted` descriptors, and closes every other one that we have inherited. Those may be pipes
/// whose reader, such as a shell, waits for them to close.
fn inherited(wanted: &[RawFd]) -> io::Result<BTreeMap<RawFd, Socket>> {
    let listed = std::fs::read_dir("/proc/self/fd")?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut open: Vec<RawFd> = listed.collect();
    // The list includes the descriptor that was used to read it, which is closed by now.
    open.retain(|fd| *fd > 2 && std::fs::read_link(format!("/proc/self/fd/{fd}")).is_ok());

    let mut sockets = BTreeMap::new();
    for fd in open {
        // SAFETY: it is open, is listed once, and was inherited, so nothing else here owns it.
        let socket = unsafe { Socket::from_raw_fd(fd) };
        if wanted.contains(&fd) {
            socket.set_nonblocking(true)?;
            sockets.insert(fd, socket);
        }
    }
    Ok(sockets)
}

impl Held {
    fn new(socket: Socket, conversation: Option<Conversation>) -> Self {
        let mut held = Self {
            socket,
            stream: conversation.map(Stream::new),
            is_ours: true,
        };
        held.follow(&[]);
        held
    }

    /// Reads once. Returns false if the application has gone.
    fn read(&mut self, buffer: &mut [u8]) -> bool {
        match self.socket.read(buffer) {
            Ok(len) => {
                self.follow(&buffer[..len]);
                len > 0
            }
            Err(why) => why.kind() == io::ErrorKind::WouldBlock,
        }
    }

    fn follow(&mut self, bytes: &[u8]) {
        if let Some(stream) = &mut self.stream {
            stream.feed(bytes);
            if let Some(ack) = stream.take_ack() {
                // If the application has gone, the next read says so.
                _ = self.socket.send(&ack);
            }
        }
        self.stream.take_if(|stream| stream.is_lost());
    }

    fn weight(&self) -> usize {
        self.stream.as_ref().map_or(0, Stream::weight)
    }
}

impl Keeper {
    fn run(mut self, control: Option<Socket>) -> io::Result<()> {
        while !self.held.is_empty() || self.stand_in.is_some() {
            if self.step(control.as_ref().map(AsFd::as_fd))?
                && let Some(control) = &control
            {
                match control.accept() {
                    // A console that fails leaves everything with us, and reports the error itself.
                    Ok((caller, _)) => _ = self.answer(caller),
                    Err(_) => thread::sleep(RETRY),
                }
            }
        }
        Ok(())
    }

    /// Runs `work`, which may block, on another thread. Meanwhile this thread serves the applications, because one
    /// whose socket fills up loses packets, or dies.
    pub(super) fn while_serving<T: Send>(
        &mut self,
        work: impl FnOnce() -> io::Result<T> + Send,
    ) -> io::Result<T> {
        let (done, working) = io::pipe()?;
        thread::scope(|scope| {
            let worker = thread::Builder::new().spawn_scoped(scope, || {
                let _working = working;
                work()
            })?;
            while let Ok(false) = self.step(Some(done.as_fd())) {}
            worker.join().unwrap_or(Err(io::ErrorKind::Other.into()))
        })
    }

    /// Waits for something to do, and serves the applications once. Returns whether `other` is ready.
    fn step(&mut self, other: Option<BorrowedFd<'_>>) -> io::Result<bool> {
        let ready = self.wait(other)?;
        let is_ready = |fd: BorrowedFd<'_>| ready.contains(&fd.as_raw_fd());

        self.held
            .retain_mut(|held| !is_ready(held.socket.as_fd()) || held.read(&mut self.buffer));
        self.limit_memory();
        self.accept_applications();
        Ok(other.is_some_and(is_ready))
    }

    /// Waits until there may be something to do, and returns the descriptors that are ready.
    fn wait(&self, other: Option<BorrowedFd<'_>>) -> io::Result<FxHashSet<RawFd>> {
        let mut watched = Vec::from_iter(self.held.iter().map(|held| held.socket.as_fd()));
        watched.extend(other);
        if let Some(stand_in) = &self.stand_in {
            watched.extend(stand_in.awaited.exits());
            // A caller that we have no room for would wake us again at once.
            watched.extend(stand_in.is_backlog_empty.then(|| stand_in.listener.as_fd()));
        }
        let mut waits =
            Vec::from_iter(watched.iter().map(|fd| PollFd::new(*fd, PollFlags::POLLIN)));
        let timeout = self.stand_in.as_ref().map(|it| match it.new_since {
            Some(_) => HEAD_START_CHECK_MS,
            None => LISTENING_CHECK_MS,
        });
        match poll(&mut waits, PollTimeout::from(timeout)) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(why) => return Err(why.into()),
        }

        let ready = waits.iter().filter(|wait| wait.any() != Some(false));
        Ok(ready.map(|wait| wait.as_fd().as_raw_fd()).collect())
    }

    /// Stops following the largest streams until the rest fit, so that no stream suffers for another's excess.
    fn limit_memory(&mut self) {
        while self.held.iter().map(Held::weight).sum::<usize>() > MAX_HELD_BYTES
            && let Some(largest) = self.held.iter_mut().max_by_key(|held| held.weight())
        {
            largest.stream = None;
        }
    }

    fn accept_applications(&mut self) {
        let Some(stand_in) = &mut self.stand_in else {
            return;
        };
        let is_over = stand_in.awaited.is_over();
        // This refuses new callers, and leaves those that wait. It would end a console's copy too.
        if is_over && !stand_in.is_shared {
            _ = stand_in.listener.shutdown(Shutdown::Read);
        }

        stand_in.new_since.take_if(|at| at.elapsed() > HEAD_START);
        // Closing the listener would reset the connections that wait, so in the end they are accepted beyond the limit.
        stand_in.is_backlog_empty = loop {
            let must_wait = stand_in.new_since.is_some() || self.held.len() >= MAX_CONNECTIONS;
            if must_wait && !is_over {
                break false;
            }
            let socket = match stand_in.listener.accept() {
                Ok((socket, _)) => socket,
                Err(why) => break why.kind() == io::ErrorKind::WouldBlock,
            };
            let is_ours = peer::credentials(&socket).is_some_and(|caller| {
                stand_in.awaited.note_connection(caller.pid) || caller.uid == geteuid().as_raw()
            });
            let strangers = self.held.iter().filter(|held| !held.is_ours);
            if (is_ours || strangers.count() < MAX_STRANGERS)
                && socket.set_nonblocking(true).is_ok()
            {
                let conversation = Conversation::new(self.address.clone());
                self.held.push(Held {
                    is_ours,
                    ..Held::new(socket, Some(conversation))
                });
            }
        };
        if is_over {
            self.stand_in = None;
        }
    }
}
