//! Between the sockets and the engine: bytes go in as records, and actions come out as writes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;
use parking_lot::MutexGuard;
use socket2::Socket;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::clock::DriftWatch;
use super::connection::{Conn, Read};
use super::keeper::Awaited;
use super::link::Links;
use super::samplers::Samplers;
use super::{Notice, ServiceConfig, now, peer};
use crate::engine::{Engine, Record, Shared};
use crate::host::{Action, Progress};
use crate::model::{Arrival, Channel, Closer, ConnId, Connection, Direction, RunNo};
use crate::net::Address;
use crate::preload::SOCKET_CAPACITY;
use crate::store::Topic;

/// One read empties a socket of the default size.
const READ_SIZE: usize = 256 << 10;
/// At exit, each socket is read at least this many times, which covers twice the size of its buffer.
const LEAST_LAST_READS: usize = 2 * SOCKET_CAPACITY / READ_SIZE;
/// The time limit on those last reads, for a target that never stops sending.
const LAST_READS: Duration = Duration::from_millis(150);

pub(super) struct Dispatcher {
    pub(super) engine: Shared,
    pub(super) conns: RefCell<BTreeMap<ConnId, Rc<Conn>>>,
    /// How many connections' tasks still hold their sockets.
    pub(super) serving: Cell<usize>,
    /// All connections read into this one buffer, so that a thousand need no more memory than one.
    buffer: RefCell<Vec<u8>>,
    next_conn: Cell<u32>,
    /// Absent until a local process connects. Our clocks say nothing about a remote one.
    drift: RefCell<Option<DriftWatch>>,
    dial: Option<(Connection, Address)>,
    pub(super) links: Links,
    /// The programs of `exec` that a keeper was listening for. Another keeper listens for them when we leave.
    pub(super) awaited: RefCell<Awaited>,
    /// The latest run of the launched program.
    pub(super) run: Cell<Option<RunNo>>,
    /// The engine's next wake and progress as last seen; `changed` fires when either moves.
    wake: Cell<Option<Arrival>>,
    progress: RefCell<Progress>,
    changed: Notify,
    pub(crate) crashed: Notify,
    pub(super) samplers: Samplers,
    /// Fires when a sampler has sent its last packet.
    sampler_closed: Notify,
    notify: Box<dyn Fn(Notice)>,
}

struct Alarm(Rc<Dispatcher>);

impl Drop for Alarm {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.crashed.notify_one();
        }
    }
}

/// Takes one off a count when its task ends, even by a panic.
struct Counted<'a>(&'a Cell<usize>);

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.set(self.0.get() - 1);
    }
}

/// Connects on another thread, because looking up a name blocks.
pub(super) async fn connect(address: Address) -> io::Result<Socket> {
    tokio::task::spawn_blocking(move || address.connect()).await?
}

/// Whether a connection comes from a process that we started. A local process that has exited by now counts as
/// one, because a brief program's connection is accepted only after its end. It must be our user's, unless we are
/// root, whose program may have dropped its privileges.
fn is_from_our_program(connection: &Connection) -> bool {
    match connection.process {
        Some(process) => peer::descends(process.pid, std::process::id() as i32),
        None => connection.credentials.is_some_and(|peer| {
            peer.pid > 0 && (peer.uid == geteuid().as_raw() || geteuid().is_root())
        }),
    }
}

impl Dispatcher {
    pub(crate) fn new(
        engine: Shared,
        config: &ServiceConfig,
        notify: Box<dyn Fn(Notice)>,
    ) -> Rc<Self> {
        Rc::new(Self {
            engine,
            conns: RefCell::default(),
            serving: Cell::new(0),
            buffer: RefCell::new(vec![0; READ_SIZE]),
            next_conn: Cell::new(0),
            drift: RefCell::default(),
            dial: config.dial.clone(),
            links: Links::new(config.forward_to.clone()),
            awaited: RefCell::default(),
            run: Cell::new(None),
            samplers: Samplers::new(config.sampling.clone()),
            sampler_closed: Notify::new(),
            wake: Cell::new(None),
            progress: RefCell::new(Progress::Steady),
            changed: Notify::new(),
            crashed: Notify::new(),
            notify,
        })
    }

    pub(crate) fn notify(&self, notice: Notice) {
        (self.notify)(notice);
    }

    /// Starts a task whose panic ends the service. tokio alone would swallow the panic, and leave a socket unread.
    pub(crate) fn spawn(
        self: &Rc<Self>,
        task: impl Future<Output = ()> + 'static,
    ) -> JoinHandle<()> {
        let alarm = Alarm(Rc::clone(self));
        tokio::task::spawn_local(async move {
            let _alarm = alarm;
            task.await;
        })
    }

    /// How many peers are connected. Our own samplers are not counted.
    pub(crate) fn open_count(&self) -> usize {
        self.conns
            .borrow()
            .len()
            .saturating_sub(self.samplers.count())
    }

    /// Waits until `is_done` accepts the samplers that are left.
    pub(super) async fn until_samplers(&self, is_done: impl Fn(&Samplers) -> bool) {
        while !is_done(&self.samplers) {
            self.sampler_closed.notified().await;
        }
    }

    /// Runs `act` on the locked engine, and then performs the actions that the engine has queued.
    pub(crate) fn with_engine<T>(self: &Rc<Self>, act: impl FnOnce(&mut Engine) -> T) -> T {
        let mut engine = self.engine.lock();
        let outcome = act(&mut engine);
        let actions: Vec<_> = std::iter::from_fn(|| engine.next_action()).collect();
        let wake = engine.next_wake();
        let progress = self
            .dial
            .as_ref()
            .map_or(Progress::Steady, |_| engine.progress());
        // A fair unlock hands the lock to a waiting screen. Under a flood we would otherwise take it again first.
        MutexGuard::unlock_fair(engine);
        for action in actions {
            self.perform(action);
        }
        if (self.wake.replace(wake) != wake) | (self.progress.replace(progress.clone()) != progress)
        {
            self.changed.notify_one();
        }
        self.notify(Notice::Changed);
        outcome
    }

    fn perform(self: &Rc<Self>, action: Action) {
        match action {
            Action::Send(id, bytes) => {
                if let Some(conn) = self.conns.borrow().get(&id) {
                    conn.send(&bytes);
                }
            }
            Action::Close(id) => {
                if let Some(conn) = self.conns.borrow_mut().remove(&id) {
                    conn.close();
                }
            }
            Action::Dial(_) => _ = self.spawn(Rc::clone(self).dial()),
        }
    }

    async fn dial(self: Rc<Self>) {
        let Some((connection, address)) = self.dial.clone() else {
            return;
        };
        let dialled = connect(address).await;
        if let Err(why) = dialled.and_then(|socket| self.adopt(socket, connection.clone())) {
            self.with_engine(|engine| {
                engine.dial_failed(
                    &format!("cannot connect to {}: {why}", connection.address),
                    now(),
                )
            });
        }
    }

    /// Wakes the engine whenever it has asked to be, until `wanted` accepts the dialled target's progress.
    pub(crate) async fn until(self: &Rc<Self>, wanted: impl Fn(&Progress) -> bool) {
        /// tokio's timers reach about two years.
        const LONGEST: Duration = Duration::from_secs(86_400);
        while !wanted(&self.progress.borrow()) {
            let wait = self.wake.get().map(|wake| wake.since(now()).min(LONGEST));
            tokio::select! {
                () = self.changed.notified() => {}
                () = tokio::time::sleep(wait.unwrap_or(LONGEST)), if wait.is_some() => self.with_engine(|engine| engine.wake(now())),
            }
        }
    }

    /// Opens a connection in the engine, and serves its socket until it closes.
    /// Unless `connection` names its process already, that is the one at the other end of the socket.
    pub(crate) fn adopt(
        self: &Rc<Self>,
        socket: Socket,
        mut connection: Connection,
    ) -> io::Result<ConnId> {
        if connection.process.is_none() {
            connection.credentials = peer::credentials(&socket);
            connection.process = connection
                .credentials
                .and_then(|peer| peer::process(peer.pid));
        }
        if connection.process.is_some() {
            self.drift.borrow_mut().get_or_insert_default();
        }
        connection.run = self.run.get().filter(|_| is_from_our_program(&connection));
        connection.forwarded_to = self.links.host.as_ref().map(Address::to_string);
        if let (Channel::Armnn, Some(process)) = (connection.channel, connection.process) {
            self.awaited.borrow_mut().note_connection(process.pid);
        }

        let id = ConnId(self.next_conn.replace(self.next_conn.get().wrapping_add(1)));
        socket.set_nonblocking(true)?;
        self.samplers.admit(id, &mut connection);
        let conn = Conn::new(id, socket, &connection);
        self.conns.borrow_mut().insert(id, Rc::clone(&conn));
        self.with_engine(|engine| {
            engine.apply(&Record::Open {
                conn: id,
                at: now(),
                connection: &connection,
            })
        });
        let link = self.open_link(&conn);
        let dispatcher = Rc::clone(self);
        self.serving.set(self.serving.get() + 1);
        let is_sampler = connection.channel == Channel::Process;
        self.spawn(async move {
            let _counted = Counted(&dispatcher.serving);
            let read = || {
                if is_sampler {
                    dispatcher.read_resting_beside(&conn);
                }
                let read = dispatcher.read(&conn);
                dispatcher.sample_peer(id);
                read
            };
            let has_timeline = || dispatcher.engine.lock().has_timeline(id);
            let serve = || conn.serve(&read, &has_timeline);
            match link {
                Some(link) => link.fill(serve).await,
                None => serve().await,
            }
            dispatcher.samplers.closed(id);
            dispatcher.sampler_closed.notify_waiters();
        });
        Ok(id)
    }

    /// Adds a line of our own to the log.
    pub(crate) fn note(self: &Rc<Self>, topic: Topic, text: impl Into<String>) {
        self.with_engine(|engine| engine.note(now(), topic, text));
    }

    /// Reads once, outside the engine's lock, and gives the engine the bytes or the end of the connection.
    fn read(self: &Rc<Self>, conn: &Conn) -> Read {
        let buffer = &mut *self.buffer.borrow_mut();
        let read = conn.read(buffer);
        match read {
            Read::Some(len) => self.take_in(conn.id, &buffer[..len]),
            Read::Nothing => {}
            Read::End => {
                if self.conns.borrow_mut().remove(&conn.id).is_some() {
                    self.with_engine(|engine| {
                        engine.apply(&Record::Close {
                            conn: conn.id,
                            at: now(),
                            by: Closer::Peer,
                        })
                    });
                }
            }
        }
        read
    }

    /// Reads the resting connections of a sampler's process. The store expects an inference before the sampler's
    /// news of the time after it.
    fn read_resting_beside(self: &Rc<Self>, sampler: &Conn) {
        let is_due = |conn: &&Rc<Conn>| conn.is_resting() && conn.sampled_as == sampler.sampled_as;
        let due = Vec::from_iter(self.conns.borrow().values().filter(is_due).cloned());
        for conn in due {
            Conn::read_batch(|| self.read(&conn));
        }
    }

    /// Has every resting connection read at once, because an application has found its socket full.
    pub(super) fn end_rests(&self) {
        for conn in self.conns.borrow().values() {
            if conn.is_resting() {
                conn.end_rest();
            }
        }
    }

    /// Reads a connection once, ahead of its turn.
    pub(super) fn read_now(self: &Rc<Self>, id: ConnId) {
        let conn = self.conns.borrow().get(&id).cloned();
        if let Some(conn) = conn {
            self.read(&conn);
        }
    }

    pub(super) fn take_in(self: &Rc<Self>, conn: ConnId, bytes: &[u8]) {
        self.links.push(conn, bytes);

        let at = now();
        let reading = self
            .drift
            .borrow_mut()
            .as_mut()
            .and_then(|drift| drift.poll(at));
        if let Some(reading) = reading {
            self.with_engine(|engine| engine.apply(&Record::Clocks { at, reading }));
        }
        let record = Record::data(conn, at, Direction::In, bytes);
        self.with_engine(|engine| engine.apply(&record));
    }

    /// Takes in what has already been sent, so that the totals are whole.
    pub(crate) fn read_what_is_left(self: &Rc<Self>) {
        let start = Instant::now();
        let mut unread = Vec::from_iter(self.conns.borrow().values().cloned());
        for round in 1.. {
            unread.retain(|conn| matches!(self.read(conn), Read::Some(_)));
            if unread.is_empty() || round >= LEAST_LAST_READS && start.elapsed() > LAST_READS {
                break;
            }
        }
    }
}
