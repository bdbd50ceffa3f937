//! Bytes to host to store: the one path for sockets, files and tests. It has no clock, and does no I/O.

mod control;
mod forwarding;
mod handover;
mod ingest;
mod mapping;
mod memory;
mod record;
mod router;
mod script_runner;
mod scripts;
mod selections;
mod settings;
mod store_writer;
mod tap;
mod targets;
#[cfg(test)]
mod tests;
mod timer;

use std::collections::VecDeque;
use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub(crate) use handover::Conversation;
pub use record::Record;
pub use scripts::Live;
pub use settings::Settings;
pub(crate) use settings::UnusedModel;
pub use tap::Tap;
pub use targets::Targets;

use self::memory::MemoryPolicy;
use self::router::Router;
use self::scripts::Scripts;
use self::settings::Joins;
use self::store_writer::Scratch;
use self::tap::Taps;
use self::timer::Timer;
use crate::host::{self, Action};
use crate::model::{Arrival, Closer, ConnId, Direction, RunNo, TargetId};
use crate::store::{Entry, Retention, Store, Target, Topic};
use crate::wire::{Dissector, Framing, Splitters};

/// The engine behind the lock that the service and the screen share. Nobody holds the lock across any I/O.
pub type Shared = Arc<Mutex<Engine>>;

/// Turns [`Record`]s into what is known of each target, and commands into [`Action`]s.
///
/// - Every byte that goes in, ours included, is numbered, stored and shown to the taps exactly once,
///   in order, whether or not it can be decoded.
/// - The same records give the same state, however their bytes were split. Time is only an argument.
/// - An action is observed as a packet before it is handed out, so the state never lags what was sent.
/// - Memory stays within the [`Retention`], however long it runs.
pub struct Engine {
    /// The packets and the log, which all targets share.
    pub store: Store,
    /// What is known of each target.
    pub targets: Targets,
    /// To be set before the first record.
    pub settings: Settings,
    joins: Joins,
    splitters: Splitters<(ConnId, Direction)>,
    router: Router,
    scripts: Scripts,
    timer: Timer,
    memory: MemoryPolicy,
    taps: Taps,
    actions: VecDeque<Action>,
    scratch: Scratch,
}

impl Engine {
    /// With `live`, records come as they happen, and each target that takes commands is driven as it says.
    /// Without, they come from a file, and every target is only observed.
    pub fn new(retention: Retention, live: Option<Live>) -> Self {
        Self {
            store: Store::new(retention),
            targets: Targets::default(),
            settings: Settings::default(),
            joins: Joins::default(),
            splitters: Splitters::default(),
            router: Router::default(),
            memory: MemoryPolicy::new(live.is_some()),
            scripts: Scripts::new(live),
            timer: Timer::default(),
            taps: Taps::default(),
            actions: VecDeque::new(),
            scratch: Scratch::default(),
        }
    }

    /// Whether records come as they happen, and not from a file.
    pub(crate) fn is_live(&self) -> bool {
        self.memory.is_live()
    }

    /// The time of the latest record, command or wake-up.
    pub fn now(&self) -> Arrival {
        self.timer.now
    }

    /// A target's state and totals, without its bulky history.
    pub fn target(&self, id: TargetId) -> Option<&Target> {
        Some(&self.targets.get(id)?.target)
    }

    /// As [`target`](Self::target), for all of them, oldest first.
    pub fn each_target(&self) -> impl DoubleEndedIterator<Item = &Target> {
        self.targets.iter().map(|data| &data.target)
    }

    /// The latest run of the launched program that has a target.
    pub(crate) fn last_run(&self) -> Option<RunNo> {
        let runs = self.each_target().map(|target| target.connection.run);
        runs.max().flatten()
    }

    /// Puts the engine behind the lock that the service and the screen share.
    pub fn into_shared(self) -> Shared {
        Arc::new(Mutex::new(self))
    }

    /// From here on, `tap` is given every record, packet, fact and log line.
    pub fn add_tap(&mut self, tap: impl Tap + 'static) {
        self.taps.push(Box::new(tap));
    }

    /// Takes a record from a file. Returns `Break` once a tap has failed or needs no more records.
    pub fn replay(&mut self, record: &Record<'_>) -> ControlFlow<()> {
        self.apply(record);
        if self.taps.is_any_done() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }

    /// Takes a record from a file that a screen is showing. Packets that no longer fit in memory
    /// are written to the spill with the lock released.
    pub fn load(shared: &Shared, record: &Record<'_>) {
        let mut engine = shared.lock();
        engine.apply(record);
        while let Some(overflow) = engine.store.packets.overflow() {
            let written = MutexGuard::unlocked_fair(&mut engine, || overflow.write());
            engine.store.packets.set_aside(written);
        }
        // A fair unlock hands the lock to a waiting screen. Otherwise the loader would take it again first.
        MutexGuard::unlock_fair(engine);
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
        self.taps.flush();
    }

    fn log_for(&mut self, target: TargetId, topic: Topic, text: String) {
        self.log(Entry {
            at: self.timer.now,
            target: Some(target),
            packet: None,
            topic,
            text,
        });
    }

    fn log(&mut self, entry: Entry) {
        self.store.epoch.get_or_insert(entry.at);
        let target = entry.target.and_then(|id| self.targets.get(id));
        for tap in self.taps.iter_mut() {
            tap.entry(target.map(|data| &data.target), &entry);
        }
        if self.store.memory().is_some() {
            self.store.journal.push(entry);
        }
    }

    /// The dissector for a target's packets of this framing. If the target is gone, it is one that knows no names.
    pub fn dissector(&self, target: TargetId, framing: Framing) -> Arc<dyn Dissector> {
        let Some(peer) = self.targets.peer(target) else {
            return host::bare_dissector(framing);
        };
        let mut sources = peer.sources.iter();
        let source = sources.find(|source| source.framings.contains(&framing));
        source.unwrap_or(&peer.sources[0]).host.dissector()
    }

    /// Closes every connection that is still open, oldest first.
    pub fn close_all(&mut self, at: Arrival) {
        let mut open = Vec::from_iter(self.router.open.keys().copied());
        open.sort_unstable();
        for conn in open {
            self.apply(&Record::Close {
                conn,
                at,
                by: Closer::Us,
            });
        }
    }

    /// Closes all connections, gives each tap the final state of each target, and finishes the taps.
    pub fn finish(&mut self) -> io::Result<()> {
        self.close_all(self.timer.now);
        self.taps.finish(&self.targets)
    }
}
