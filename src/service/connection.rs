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
use crate::model::{Channel, ConnId, Connection, LocalProcess};

/// After reading this many bytes from one connection, we yield to the others.
const TURN: usize = 1 << 20;
/// The bounds of a rest between two reads. Waking us for each inference would cost its application about 25 us,
/// and double our own CPU time. After 100 ms, the preloaded library would take us for stopped.
const SHORTEST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_millis(80);
/// A rest is long enough for about this many bytes to gather. A socket holds three times as many or more.
const BATCH: usize = 64 << 10;

pub(super) struct Conn {
    pub(crate) id: ConnId,
    pub(crate) socket: Socket,
    /// Closing this socket can kill the application at the other end: Arm NN does not survive a failed write.
    pub(crate) is_fragile: bool,
    /// The process whose sampler measures the peer, if the peer is local.
    pub(crate) sampled_as: Option<LocalProcess>,
    /// When the socket is full, the peer tells us and waits, as our preloaded library does. Arm NN alone loses the packet.
    is_patient: bool,
    /// While the socket is read in batches: how many bytes have been read in this one.
    batch: Cell<Option<usize>>,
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
    /// `socket` must not block.
    pub(crate) fn new(id: ConnId, socket: Socket, connection: &Connection) -> Rc<Self> {
        let is_ours = connection
            .credentials
            .is_some_and(|peer| peer.pid as u32 == std::process::id());
        Rc::new(Self {
            id,
            sampled_as: connection.started_by.or(connection.process),
            // A proxy must not delay what it forwards.
            is_patient: connection.forwarded_to.is_none() && peer::has_library(&socket),
            batch: Cell::new(None),
            socket,
            is_fragile: connection.channel == Channel::Armnn && !is_ours,
            unsent: RefCell::default(),
            is_closed: Cell::new(false),
            changed: Notify::new(),
        })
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

    /// Whether packets may be waiting in the socket for the end of a rest.
    pub(crate) fn is_resting(&self) -> bool {
        self.batch.get().is_some()
    }

    /// Ends a rest, because the peer is waiting for room.
    pub(crate) fn end_rest(&self) {
        self.changed.notify_one();
    }

    /// Calls `read` until the socket is empty, or has had its turn.
    pub(crate) fn read_batch(read: impl Fn() -> Read) {
        let mut this_turn = 0;
        while this_turn < TURN
            && let Read::Some(len) = read()
        {
            this_turn += len;
        }
    }

    pub(crate) fn close(&self) {
        self.is_closed.set(true);
        self.changed.notify_one();
    }

    pub(crate) fn read(&self, buffer: &mut [u8]) -> Read {
        match (&self.socket).read(buffer) {
            _ if self.is_closed.get() => Read::End,
            Err(why) if why.kind() == io::ErrorKind::WouldBlock => Read::Nothing,
            Ok(len @ 1..) => {
                self.batch.update(|batch| Some(batch? + len));
                Read::Some(len)
            }
            // A target that exits with a command unread resets the connection; that is an ordinary end.
            Ok(0) | Err(_) => {
                self.close();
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
        let mut rest = SHORTEST_REST;
        while !self.is_closed.get() {
            self.read_at_once(&read, may_rest).await;
            while !self.is_closed.get() {
                self.batch.set(Some(0));
                tokio::select! {
                    () = tokio::time::sleep(rest) => {}
                    // The socket is full, or we have sent a command whose answer should not wait.
                    () = self.changed.notified() => {
                        rest = SHORTEST_REST;
                        break;
                    }
                }
                // Nothing else sends what waits, if the kernel will not watch the socket.
                self.flush();
                Self::read_batch(&read);
                let batch = self.batch.get().unwrap_or(0);
                rest = next_rest(rest, batch);
                // An idle application must leave no timer running.
                if batch == 0 {
                    break;
                }
            }
            self.batch.set(None);
        }
    }

    /// Reads as soon as there is anything, until the connection is closed or a rest is in order.
    async fn read_at_once(&self, read: impl Fn() -> Read, may_rest: impl Fn() -> bool) {
        // If the kernel will watch no more sockets, the caller's rests still get this one read.
        let Ok(socket) = watch(self.socket.as_fd()) else {
            return;
        };
        let mut this_turn = 0;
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
                    Read::Some(len) => this_turn += len,
                    Read::Nothing if may_rest() => break,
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

/// The rest that should gather a [`BATCH`], if the last one gathered this many bytes. It grows by doubling at most.
fn next_rest(rest: Duration, bytes: usize) -> Duration {
    let growth = (BATCH as f64 / bytes.max(1) as f64).min(2.0);
    rest.mul_f64(growth).clamp(SHORTEST_REST, LONGEST_REST)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::unix::net::UnixStream;
    use std::pin::pin;
    use std::task::{Context, Waker};

    use super::*;

    #[tokio::test]
    async fn a_rest_ends_when_another_task_reads_the_end_of_the_connection() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        ours.set_nonblocking(true).unwrap();
        let connection = Connection::new(Channel::Armnn, String::new());
        let mut conn = Conn::new(ConnId(1), ours.into(), &connection);
        Rc::get_mut(&mut conn).unwrap().is_patient = true;
        let read = || conn.read(&mut [0; 16]);
        let mut serve = pin!(conn.serve(read, || true));
        let mut context = Context::from_waker(Waker::noop());

        theirs.write_all(b"bytes").unwrap();
        while !conn.is_resting() {
            tokio::task::yield_now().await;
            assert!(serve.as_mut().poll(&mut context).is_pending());
        }
        drop(theirs);
        assert!(matches!(read(), Read::End));

        // The runtime has had no turn since the rest began, so its timer cannot have fired.
        assert!(serve.poll(&mut context).is_ready());
    }
}
