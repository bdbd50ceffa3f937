//! One socket: when it is read, and how it is written a packet at a time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, Read as _};
use std::os::fd::{AsFd, AsRawFd};
use std::rc::Rc;
use std::time::Duration;

use socket2::Socket;
use tokio::io::Ready;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use super::peer;
use crate::model::{Channel, ConnId, Connection};

/// After reading this many bytes from one connection, we yield to the others.
const TURN: usize = 1 << 20;
/// A rest between two reads grows by the step each time, up to the longest. Waking us for each packet of a timeline
/// would cost an application about 25 us more for each inference.
const REST_STEP: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(20);
/// When this many bytes have gathered, the rests start again from none. A socket holds five times as many or more.
const LARGEST_BATCH: usize = 24 << 10;

pub(super) struct Conn {
    pub(crate) id: ConnId,
    pub(crate) socket: Socket,
    /// Closing this socket can kill the application at the other end: Arm NN does not survive a failed write.
    pub(crate) is_fragile: bool,
    /// The peer waits when the socket is full, as our preloaded library does. Arm NN alone loses the packet.
    is_patient: bool,
    /// Packets that did not fit in the socket yet.
    unsent: RefCell<VecDeque<Vec<u8>>>,
    is_closed: Cell<bool>,
    changed: Notify,
}

pub(super) enum Read {
    Some(usize),
    Nothing,
    End,
}

/// Registers a socket or a file with tokio, so that we can wait until it is ready.
pub(super) fn watch<T: AsRawFd + AsFd>(owner: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: `owner` keeps its descriptor open. It moves into the `AsyncFd`, and we never replace it there.
    Ok(unsafe { AsyncFd::register(owner) }?)
}

impl Conn {
    pub(crate) fn new(id: ConnId, socket: Socket, connection: &Connection) -> io::Result<Rc<Self>> {
        socket.set_nonblocking(true)?;
        let is_ours = connection
            .credentials
            .is_some_and(|peer| peer.pid as u32 == std::process::id());
        Ok(Rc::new(Self {
            id,
            is_patient: peer::has_library(&socket),
            socket,
            is_fragile: connection.channel == Channel::Armnn && !is_ours,
            unsent: RefCell::default(),
            is_closed: Cell::new(false),
            changed: Notify::new(),
        }))
    }

    pub(crate) fn send(&self, packet: &[u8]) {
        self.unsent.borrow_mut().push_back(packet.into());
        self.flush();
        self.changed.notify_one();
    }

    /// Sends what is waiting, and returns true if nothing is left. A failed write is not reported here, because the
    /// next read sees that the connection has ended.
    fn flush(&self) -> bool {
        let unsent = &mut *self.unsent.borrow_mut();
        while let Some(packet) = unsent.front_mut() {
            match self.socket.send(packet) {
                Ok(len) if len < packet.len() => _ = packet.drain(..len),
                Ok(_) => _ = unsent.pop_front(),
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => return false,
                Err(_) => unsent.clear(),
            }
        }
        true
    }

    /// Whether packets are waiting for room in the socket.
    pub(crate) fn has_unsent(&self) -> bool {
        !self.unsent.borrow().is_empty()
    }

    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.changed.notify_one();
    }

    pub(crate) fn read(&self, buffer: &mut [u8]) -> Read {
        match (&self.socket).read(buffer) {
            _ if self.is_closed.get() => Read::End,
            Err(why) if why.kind() == io::ErrorKind::WouldBlock => Read::Nothing,
            Ok(len @ 1..) => Read::Some(len),
            // A target that exits with a command unread resets the connection; that is an ordinary end.
            Ok(0) | Err(_) => {
                self.is_closed.set(true);
                Read::End
            }
        }
    }

    /// Calls `read` when there may be something to read, and sends what waits, until the connection is closed.
    ///
    /// While `has_timeline`, a patient peer is read in batches, with a rest between them. The socket is not
    /// watched during a rest, so the peer's writes wake nobody.
    pub(crate) async fn serve(&self, read: impl Fn() -> Read, has_timeline: impl Fn() -> bool) {
        let may_rest = || self.is_patient && !self.has_unsent() && has_timeline();
        let mut rest = REST_STEP;
        while !self.is_closed.get() {
            if self.read_at_once(&read, may_rest).await {
                rest = REST_STEP;
            }
            while !self.is_closed.get() {
                tokio::select! {
                    () = tokio::time::sleep(rest) => {}
                    // We have sent a command, whose answer should not wait.
                    () = self.changed.notified() => break,
                }
                // Nothing else sends what waits, if the kernel will not watch the socket.
                self.flush();
                let mut batch = 0;
                while batch < LARGEST_BATCH
                    && let Read::Some(len) = read()
                {
                    batch += len;
                }
                match batch {
                    0 => break,
                    LARGEST_BATCH.. => {
                        rest = REST_STEP;
                        break;
                    }
                    _ => rest = LONGEST_REST.min(rest + REST_STEP),
                }
            }
        }
    }

    /// Reads as soon as there is anything, until the connection is closed or a rest is in order.
    /// Returns whether a large batch came meanwhile.
    async fn read_at_once(&self, read: impl Fn() -> Read, may_rest: impl Fn() -> bool) -> bool {
        // If the kernel will watch no more sockets, the caller's rests still get this one read.
        let Ok(socket) = watch(self.socket.as_fd()) else {
            return true;
        };
        let (mut this_turn, mut batch, mut was_large) = (0, 0, false);
        while !self.is_closed.get() {
            let has_unsent = self.has_unsent();
            tokio::select! {
                biased;
                Ok(mut ready) = socket.writable(), if has_unsent => {
                    if !self.flush() {
                        ready.clear_ready_matching(Ready::WRITABLE);
                    }
                }
                Ok(mut ready) = socket.readable() => match read() {
                    Read::Some(len) => (this_turn, batch) = (this_turn + len, batch + len),
                    Read::Nothing if batch < LARGEST_BATCH && may_rest() => break,
                    Read::Nothing => {
                        was_large |= std::mem::take(&mut batch) >= LARGEST_BATCH;
                        ready.clear_ready_matching(Ready::READABLE);
                    }
                    Read::End => {}
                },
                () = self.changed.notified() => {}
            }
            if this_turn >= TURN {
                this_turn = 0;
                tokio::task::yield_now().await;
            }
        }
        was_large
    }
}
