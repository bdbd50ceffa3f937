//! The connection to the host that an application's stream is forwarded to, for `proxy` and `relay`.
//!
//! The application's bytes go on as they come. The host's go on only as whole packets, because half a packet aborts
//! Arm NN 20.08. No byte is changed in either direction.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::io::{self, Read};
use std::net::Shutdown;
use std::rc::Rc;
use std::time::Duration;

use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::model::ConnId;
use crate::net::Address;
use crate::wire::{Framing, Piece, Splitter};

/// The most bytes that may wait for the host. Beyond this we stop reading, and the application's socket fills up.
const QUEUE: usize = 64 << 20;
/// How long the host has to close its side after our last byte. Closing TCP first could discard bytes on their way.
const LAST_WORDS: Duration = Duration::from_secs(30);
/// How often we check whether an application whose socket is full has read its commands.
const FULL_SOCKET_CHECK: Duration = Duration::from_millis(10);

/// Every application's link to the host. A link may outlast its application's connection.
pub(super) struct Links {
    /// Absent if we are the host, and so forward nothing.
    pub(super) host: Option<Address>,
    open: RefCell<BTreeMap<ConnId, Rc<Link>>>,
    /// How many bytes the links that have ended had to drop.
    lost: Cell<usize>,
}

impl Links {
    pub(super) fn new(host: Option<Address>) -> Self {
        Self {
            host,
            open: RefCell::default(),
            lost: Cell::new(0),
        }
    }

    pub(super) fn add(&self, conn: ConnId) -> Rc<Link> {
        Rc::clone(self.open.borrow_mut().entry(conn).or_default())
    }

    /// Ends a link, and counts what was still queued as lost.
    pub(super) fn remove(&self, conn: ConnId) {
        if let Some(link) = self.open.borrow_mut().remove(&conn) {
            link.break_off();
            self.lost.update(|lost| lost + link.dropped.get());
        }
    }

    /// Queues an application's next bytes, if it is forwarded.
    pub(super) fn push(&self, conn: ConnId, bytes: &[u8]) {
        if let Some(link) = self.open.borrow().get(&conn) {
            link.push(bytes);
        }
    }

    /// Ends every application's stream.
    pub(super) fn finish(&self) {
        for link in self.open.borrow().values() {
            link.finish();
        }
    }

    /// Waits until the host has taken all that is queued for it, or has gone.
    pub(super) async fn until_empty(&self) {
        let links = Vec::from_iter(self.open.borrow().values().cloned());
        for link in links {
            link.until(|link| link.queued() == 0).await;
        }
    }

    /// How many bytes were queued for the host, and are still waiting or have been dropped.
    pub(super) fn undelivered(&self) -> usize {
        let open = self.open.borrow();
        let of_open = open.values().map(|link| link.queued() + link.dropped.get());
        self.lost.get() + of_open.sum::<usize>()
    }
}

/// The bytes on their way from one application to its host.
#[derive(Default)]
pub(super) struct Link {
    queue: RefCell<VecDeque<u8>>,
    /// How many bytes were still queued when the host went.
    dropped: Cell<usize>,
    state: Cell<State>,
    changed: Notify,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Open,
    /// No more will come from the application. What is queued still goes to the host.
    Finished,
    /// The host has gone, so the application's bytes are discarded.
    Broken,
}

impl Link {
    /// Queues the application's next bytes.
    fn push(&self, bytes: &[u8]) {
        if self.state.get() == State::Open {
            self.queue.borrow_mut().extend(bytes);
            self.changed.notify_waiters();
        }
    }

    /// Ends the application's stream.
    fn finish(&self) {
        if self.state.get() == State::Open {
            self.state.set(State::Finished);
            self.changed.notify_waiters();
        }
    }

    /// Gives up on the host.
    fn break_off(&self) {
        self.state.set(State::Broken);
        self.dropped
            .update(|dropped| dropped + self.queue.take().len());
        self.changed.notify_waiters();
    }

    /// How many bytes the host has yet to take.
    fn queued(&self) -> usize {
        self.queue.borrow().len()
    }

    fn is_full(&self) -> bool {
        self.state.get() == State::Open && self.queued() >= QUEUE
    }

    async fn until(&self, is_wanted: impl Fn(&Self) -> bool) {
        while !is_wanted(self) {
            self.changed.notified().await;
        }
    }

    /// Runs `serve`, which reads the application until its connection closes, and pauses it while the queue is full.
    pub(super) async fn fill<F: Future<Output = ()>>(&self, serve: impl Fn() -> F) {
        loop {
            tokio::select! {
                biased;
                () = self.until(Self::is_full) => self.until(|link| !link.is_full()).await,
                () = serve() => return self.finish(),
            }
        }
    }

    /// Carries both directions until the conversation is over. Fails if the host goes before the application does.
    ///
    /// `framing` says how to cut the host's bytes into packets, and `forward` gives those to the application.
    /// The host is not read while the application `is_behind` with reading them.
    pub(super) async fn carry(
        &self,
        host: &AsyncFd<Socket>,
        is_behind: impl Fn() -> bool,
        framing: impl Fn() -> Framing,
        forward: impl Fn(&[u8]),
    ) -> io::Result<()> {
        let send = async {
            // After a failed write, the host's last commands may still wait to be read.
            let sent = self.send(host).await.inspect_err(|_| self.break_off());
            sleep(LAST_WORDS).await;
            sent
        };
        let outcome = tokio::select! {
            sent = send => sent,
            why = receive(host, is_behind, framing, forward) => Err(why),
        };
        match self.state.get() {
            State::Finished if self.queued() == 0 => Ok(()),
            _ => outcome,
        }
    }

    async fn send(&self, host: &AsyncFd<Socket>) -> io::Result<()> {
        loop {
            self.until(|link| link.queued() > 0 || link.state.get() != State::Open)
                .await;
            if self.queued() == 0 {
                // This fails only if the host has gone, with all of the stream.
                _ = host.get_ref().shutdown(Shutdown::Write);
                return Ok(());
            }

            let write = |socket: &Socket| socket.send(self.queue.borrow().as_slices().0);
            let len = host.async_io(Interest::WRITABLE, write).await?;
            self.queue.borrow_mut().drain(..len);
            self.changed.notify_waiters();
        }
    }
}

/// Forwards the host's packets, and returns the reason why no more will come.
async fn receive(
    host: &AsyncFd<Socket>,
    is_behind: impl Fn() -> bool,
    framing: impl Fn() -> Framing,
    forward: impl Fn(&[u8]),
) -> io::Error {
    let (mut buffer, mut splitter) = (vec![0; 16 << 10], Splitter::new(framing()));
    loop {
        while is_behind() {
            sleep(FULL_SOCKET_CHECK).await;
        }
        let read = host.async_io(Interest::READABLE, |mut socket| socket.read(&mut buffer));
        let len = match (read.await, splitter.partial().len()) {
            (Ok(0), 0) => return io::Error::other("it has closed the connection"),
            (Ok(0), cut) => {
                return io::Error::other(format!(
                    "it has closed the connection inside a packet, whose {cut} bytes were not passed on"
                ));
            }
            (Ok(len), _) => len,
            (Err(why), _) => return why,
        };

        // The application's metadata may have revealed the byte order since the last packet.
        if splitter.partial().is_empty() {
            splitter = Splitter::new(framing());
        }
        let mut lost = None;
        splitter.feed(&buffer[..len], |piece| match piece {
            Piece::Packets { bytes, .. } if lost.is_none() => forward(bytes),
            Piece::Lost(why) => lost = Some(why),
            _ => {}
        });
        if let Some(why) = lost {
            return io::Error::other(format!("it does not send Arm NN packets ({why})"));
        }
        tokio::task::yield_now().await;
    }
}
