//! The keeper's main loop. It drains the connections, answers consoles, and ends when it has nothing left to hold.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use rustc_hash::FxHashSet;
use socket2::Socket;

use super::Manifest;
use super::control::{Control, Reply, Request};
use super::stand_in::StandIn;
use super::stream::Stream;
use crate::engine::Conversation;
use crate::net::Address;
use crate::service::MAX_CONNECTIONS;
use crate::service::descriptors::FileLimit;

/// The most bytes of greetings and unfinished packets that a keeper holds. A real application needs about 1 kB.
const MAX_HELD_BYTES: usize = 32 << 20;
/// How often the keeper checks whether it still has to listen for Arm NN, in milliseconds.
const LISTENING_CHECK_MS: u16 = 1000;
/// The pause after a caller could not be accepted. The caller waits in the backlog meanwhile.
const RETRY: Duration = Duration::from_millis(10);

struct Keeper {
    /// Where Arm NN connects, as the log shows it.
    address: String,
    held: Vec<Held>,
    control: Option<Socket>,
    stand_in: Option<StandIn>,
}

/// An application's connection.
struct Held {
    socket: Socket,
    /// Absent if we do not know where its packets begin. It is then only drained.
    stream: Option<Stream>,
}

/// The keeper's main function. It must be called before anything else in the process opens a file.
pub(crate) fn keep(descriptors: &[RawFd]) -> io::Result<()> {
    let mut sockets = inherited(descriptors)?;
    // Neither is essential, and an exit here would close the applications' connections.
    _ = nix::sys::prctl::set_name(c"gatorscope-keep");
    _ = FileLimit::raise(4 * MAX_CONNECTIONS);

    let mut manifest: Manifest = serde_json::from_reader(io::stdin().lock()).unwrap_or_default();
    let control = manifest.control.and_then(|fd| sockets.remove(&fd));
    let stand_in = manifest
        .listener
        .and_then(|(fd, pid)| Some(StandIn::new(sockets.remove(&fd)?, pid)));
    let held = sockets
        .into_iter()
        .map(|(fd, socket)| Held::new(socket, manifest.conversations.remove(&fd)));
    let keeper = Keeper {
        held: held.collect(),
        address: Address::Padded(manifest.name).to_string(),
        control,
        stand_in,
    };
    keeper.run()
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
    fn run(mut self) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        while !self.held.is_empty() || self.stand_in.is_some() {
            let ready = self.wait()?;
            let is_ready = |socket: &Socket| ready.contains(&socket.as_raw_fd());

            self.held
                .retain_mut(|held| !is_ready(&held.socket) || held.read(&mut buffer));
            self.limit_memory();
            self.accept_applications();
            if let Some(control) = self.control.as_ref().filter(|socket| is_ready(socket)) {
                match control.accept() {
                    // A console that fails leaves everything with us, and reports the error itself.
                    Ok((caller, _)) => _ = self.answer(caller),
                    Err(_) => std::thread::sleep(RETRY),
                }
            }
        }
        Ok(())
    }

    /// Waits until there may be something to do, and returns the descriptors that are ready.
    fn wait(&self) -> io::Result<FxHashSet<RawFd>> {
        let sockets = self.held.iter().map(|held| &held.socket);
        let watched = sockets.chain(&self.control).map(AsFd::as_fd);
        let watched = watched.chain(self.stand_in.iter().flat_map(StandIn::watched));
        let mut waits = Vec::from_iter(watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        let timeout = PollTimeout::from(self.stand_in.as_ref().map(|_| LISTENING_CHECK_MS));
        match poll(&mut waits, timeout) {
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
        let has_finished = stand_in.has_finished();
        let is_backlog_empty = loop {
            if self.held.len() >= MAX_CONNECTIONS {
                break false;
            }
            match stand_in.accept() {
                Ok(socket) if socket.set_nonblocking(true).is_ok() => {
                    let conversation = Conversation::new(self.address.clone());
                    self.held.push(Held::new(socket, Some(conversation)));
                }
                Ok(_) => break false,
                Err(why) => break why.kind() == io::ErrorKind::WouldBlock,
            }
        };

        if !is_backlog_empty {
            std::thread::sleep(RETRY);
        } else if has_finished {
            self.stand_in = None;
        }
    }

    fn answer(&mut self, caller: Socket) -> io::Result<()> {
        let (control, request) = Control::accept(caller)?;
        match (request, &mut self.stand_in) {
            // The pid is 0 if the caller is in another pid namespace, where we cannot see it exit.
            (Request::AwaitProgram, Some(stand_in)) if control.peer.pid > 0 => {
                stand_in.await_program(control.peer.pid);
                control.send(&Reply::Done, None)
            }
            (Request::ShareListener, Some(stand_in)) => {
                control.send(&Reply::Done, Some(stand_in.share()))
            }
            (Request::AwaitProgram | Request::ShareListener, _) => {
                control.send(&Reply::NotListening, None)
            }
            (Request::StopListening, _) => {
                self.stand_in = None;
                control.send(&Reply::Done, None)
            }
            (Request::TakeConnections, _) => {
                self.stand_in = None;
                self.offer_all(&control)
            }
        }
    }

    fn offer_all(&mut self, control: &Control) -> io::Result<()> {
        let mut unreadable = 0;
        while let Some(held) = self.held.get(unreadable) {
            match &held.stream {
                Some(stream) => {
                    control.offer(&held.socket, stream.conversation())?;
                    self.held.remove(unreadable);
                }
                None => unreadable += 1,
            }
        }
        control.send(&Reply::NoMore { unreadable }, None)
    }
}
