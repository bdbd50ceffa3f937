//! One socket: read whenever it has anything, and written a packet at a time.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::{self, Read as _};
use std::os::fd::{AsRawFd, OwnedFd};
use std::rc::Rc;

use socket2::Socket;
use tokio::io::Ready;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;

use crate::model::{Channel, ConnId, Connection};

/// After reading this many bytes from one connection, we yield to the others.
const TURN: usize = 1 << 20;

pub(super) struct Conn {
    pub(crate) id: ConnId,
    pub(crate) socket: AsyncFd<Socket>,
    /// Closing this socket can kill the application at the other end: Arm NN does not survive a failed write.
    pub(crate) is_fragile: bool,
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
pub(super) fn watch<T: AsRawFd + Into<OwnedFd>>(owner: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: `owner` owns its descriptor and moves into the `AsyncFd`, and we never replace it there.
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
            socket: watch(socket)?,
            is_fragile: connection.channel == Channel::Armnn && !is_ours,
            unsent: RefCell::default(),
            is_closed: Cell::new(false),
            changed: Notify::new(),
        }))
    }

    pub(crate) fn send(&self, packet: &[u8]) {
        self.unsent.borrow_mut().push_back(packet.into());
        if !self.flush() {
            self.changed.notify_one();
        }
    }

    /// Sends what is waiting, and returns true if nothing is left. A failed write is not reported here, because the
    /// next read sees that the connection has ended.
    fn flush(&self) -> bool {
        let unsent = &mut *self.unsent.borrow_mut();
        while let Some(packet) = unsent.front_mut() {
            match self.socket.get_ref().send(packet) {
                Ok(len) if len < packet.len() => _ = packet.drain(..len),
                Ok(_) => _ = unsent.pop_front(),
                Err(why) if why.kind() == io::ErrorKind::WouldBlock => return false,
                Err(_) => unsent.clear(),
            }
        }
        true
    }

    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.changed.notify_one();
    }

    pub(crate) fn read(&self, buffer: &mut [u8]) -> Read {
        match self.socket.get_ref().read(buffer) {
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

    /// Calls `read` whenever there may be something to read, and sends what waits, until it is closed.
    pub(crate) async fn serve(&self, read: impl Fn() -> Read) {
        let mut this_turn = 0;
        while !self.is_closed.get() {
            let has_unsent = !self.unsent.borrow().is_empty();
            tokio::select! {
                biased;
                Ok(mut ready) = self.socket.writable(), if has_unsent => {
                    if !self.flush() {
                        ready.clear_ready_matching(Ready::WRITABLE);
                    }
                }
                Ok(mut ready) = self.socket.readable() => match read() {
                    Read::Some(len) => this_turn += len,
                    Read::Nothing => ready.clear_ready_matching(Ready::READABLE),
                    Read::End => {}
                },
                () = self.changed.notified() => {}
            }
            if this_turn >= TURN {
                this_turn = 0;
                tokio::task::yield_now().await;
            }
        }
    }
}
