//! Bytes to host to store: the one path for sockets, files and tests. It has no I/O and no clock.

mod ingest;
mod live;
mod memory;
mod record;
mod script_runner;
mod store_writer;
mod tap;

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use rustc_hash::FxHashMap;

pub use live::Live;
pub use record::Record;
pub use tap::Tap;

use self::script_runner::ScriptRunner;
use crate::host::{Action, Batch, Host};
use crate::model::{Arrival, Closer, ConnId, TargetId};
use crate::script::Step;
use crate::store::{Columns, Entry, Retention, Store, Topic};
use crate::wire::{Dissector, Framing, Splitter, annotate, apc, armnn};

/// The engine as the service and the screen share it. Neither holds the lock across any I/O.
pub type Shared = Arc<parking_lot::Mutex<Engine>>;

pub struct Engine {
    pub store: Store,
    /// Absent when replaying: then nothing is ever sent.
    live: Option<Live>,
    links: FxHashMap<ConnId, Link>,
    sessions: BTreeMap<TargetId, Session>,
    /// The targets that several connections share, by their recording. A live capture is recording 0.
    shared: FxHashMap<(u32, Affinity), TargetId>,
    last_target: TargetId,
    taps: Vec<Box<dyn Tap>>,
    actions: VecDeque<Action>,
    /// Each application's last selection, by process name, for when it starts again.
    remembered: FxHashMap<String, Step>,
    /// No host or script has anything to do before this.
    next_wake: Option<Arrival>,
    now: Arrival,
    /// What all unfinished packets hold.
    partial: usize,
    /// Bytes to go until memory is looked at again.
    until_upkeep: usize,
    last_upkeep: Arrival,
    /// Until then, data is coming too fast for charts to keep each point.
    flooded_until: Arrival,
    /// Scratch space.
    batch: Batch,
    columns: Columns,
}

struct Link {
    /// An annotate connection has none until it has said which process it is from.
    target: Option<TargetId>,
    /// By direction.
    splitters: [Splitter; 2],
}

struct Session {
    host: Box<dyn Host>,
    script_runner: ScriptRunner,
    open_links: usize,
    /// We dial it, so it outlives its connections.
    standing: bool,
    /// The packets that a recording lacks from while it was connected.
    missing: u64,
}

impl Session {
    fn is_reachable(&self) -> bool {
        self.standing || self.open_links > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Affinity {
    Driver,
    Gator,
    /// The pid that it gives, and the kernel's: in a container the first is the same on every run.
    Process(u32, Option<i32>),
}

impl Engine {
    pub fn new(retention: Retention, live: Option<Live>) -> Self {
        Self {
            store: Store::new(retention),
            live,
            links: FxHashMap::default(),
            sessions: BTreeMap::new(),
            shared: FxHashMap::default(),
            last_target: TargetId(0),
            taps: Vec::new(),
            actions: VecDeque::new(),
            remembered: FxHashMap::default(),
            next_wake: None,
            now: Arrival::UNKNOWN,
            partial: 0,
            until_upkeep: 0,
            last_upkeep: Arrival::UNKNOWN,
            flooded_until: Arrival::UNKNOWN,
            batch: Batch::default(),
            columns: Columns::default(),
        }
    }

    /// The time of the last thing that happened.
    pub fn now(&self) -> Arrival {
        self.now
    }

    pub fn into_shared(self) -> Shared {
        Arc::new(parking_lot::Mutex::new(self))
    }

    pub fn add_tap(&mut self, tap: impl Tap + 'static) {
        self.taps.push(Box::new(tap));
    }

    /// Takes a record from a file, and calls a halt once a tap has failed or has all it wants.
    pub fn replay(&mut self, record: &Record<'_>) -> ControlFlow<()> {
        self.apply(record);
        if self.taps.iter().any(|tap| tap.is_done()) {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// Adds a line of our own to the log.
    pub(crate) fn note(&mut self, at: Arrival, topic: Topic, text: impl Into<String>) {
        self.log(Entry {
            at,
            target: None,
            packet: None,
            topic,
            text: text.into(),
        });
        self.taps.iter_mut().for_each(|tap| tap.flush());
    }

    fn log(&mut self, entry: Entry) {
        self.store.epoch.get_or_insert(entry.at);
        let target = entry.target.and_then(|id| self.store.target(id));
        self.taps
            .iter_mut()
            .for_each(|tap| tap.entry(target, &entry));
        if self.store.memory().is_some() {
            self.store.journal.push(entry);
        }
    }

    /// What reads a target's packets. For a target that is gone, one that knows no names.
    pub fn dissector(&self, target: TargetId, framing: Framing) -> Arc<dyn Dissector> {
        match (self.sessions.get(&target), framing) {
            (Some(session), _) => session.host.dissector(),
            (None, Framing::GatorGreeting | Framing::Gator | Framing::ApcFile) => {
                Arc::new(apc::Dialect::default())
            }
            (None, Framing::ArmnnStart | Framing::ArmnnLittle | Framing::ArmnnBig) => {
                Arc::new(armnn::Dialect::default())
            }
            (None, _) => Arc::new(annotate::Dialect::default()),
        }
    }

    /// Stops following every connection that is still open.
    pub(crate) fn close_all(&mut self, at: Arrival) {
        let mut open: Vec<_> = self.links.keys().copied().collect();
        open.sort_unstable();
        open.into_iter().for_each(|conn| {
            self.apply(&Record::Close {
                conn,
                at,
                by: Closer::Us,
            })
        });
    }

    /// Closes everything, gives each tap the final state of each target, and lets the taps go.
    pub fn finish(&mut self) -> io::Result<()> {
        self.close_all(self.now);
        let finished = self.taps.drain(..).map(|mut tap| {
            self.store
                .by_target
                .values()
                .for_each(|target_data| tap.retire(target_data));
            tap.finish()
        });
        // Every tap must finish, even after one has failed.
        finished.collect::<Vec<_>>().into_iter().collect()
    }
}
