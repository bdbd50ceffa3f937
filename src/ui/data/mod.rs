//! The console's view of the engine. Small state is copied for each frame; bulky state is read under a brief lock.

mod detail;

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use self::detail::Details;
use crate::engine::{Engine, Shared};
use crate::model::{
    Arrival, CountedPart, Namesakes, PacketNo, Refusal, RunNo, Selection, TargetId,
};
use crate::query::{FilterIndex, Rows, Way};
use crate::store::{Extent, Target, TargetData, Window};

pub(crate) use detail::Detail;

/// What a frame shows, as of one moment.
#[derive(Clone, Debug)]
pub(crate) struct Snapshot {
    pub(crate) target: Option<Target>,
    /// The target's position among all targets, counting from 1.
    pub(crate) place: usize,
    /// How many targets there are.
    pub(crate) targets: usize,
    /// The span of the target's clock that has anything to chart.
    pub(crate) window: Option<Window>,
    pub(crate) extent: Extent,
    pub(crate) bytes: u64,
    /// How many of the packets and of their bytes are our own sampler's.
    pub(crate) sampler_totals: (u64, u64),
    pub(crate) journal: Range<u64>,
    pub(crate) epoch: Arrival,
    pub(crate) findings: usize,
    pub(crate) networks: usize,
    pub(crate) has_stacks: bool,
    pub(crate) retired: u64,
    /// The latest run of the launched program.
    pub(crate) last_run: Option<RunNo>,
}

impl Snapshot {
    fn of(engine: &Engine, id: Option<TargetId>) -> Self {
        let target_data = id.and_then(|id| engine.targets.get(id));
        Self {
            target: target_data.map(|target_data| target_data.target.clone()),
            place: engine
                .each_target()
                .take_while(|target| Some(target.id) <= id)
                .count(),
            targets: engine.targets.iter().len(),
            window: target_data.and_then(TargetData::window),
            extent: engine.store.packets.extent().clone(),
            bytes: engine.store.packets.bytes,
            sampler_totals: engine.store.packets.sampler_totals,
            journal: engine.store.journal.range(),
            epoch: engine.store.epoch.unwrap_or_default(),
            findings: engine
                .each_target()
                .map(|target| target.findings.len())
                .sum(),
            networks: target_data.map_or(0, |target_data| target_data.profile.network_count()),
            has_stacks: target_data.is_some_and(|target_data| !target_data.stacks.is_empty()),
            retired: engine.targets.retired(),
            last_run: engine.last_run(),
        }
    }
}

pub(crate) struct Data {
    pub(crate) engine: Shared,
    pub(crate) snapshot: Snapshot,
    pub(crate) is_live: bool,
    /// The part of the capture that `--skip`, `--from` and `--to` have selected.
    pub(crate) part: CountedPart,
    /// While frozen: how many packets have come since.
    pub(crate) frozen: Option<u64>,
    pub(crate) filter: Option<FilterIndex>,
    /// Tells apart the current target's counters that have the same name.
    pub(crate) names: Namesakes,
    current: Option<TargetId>,
    newest_seen: Option<TargetId>,
    details: RefCell<Details>,

    /// The last frame showed a table that is waiting to be refreshed, so another frame is due.
    pub(crate) is_behind: Cell<bool>,
}

impl Data {
    pub(crate) fn new(engine: Shared) -> Self {
        let locked = engine.lock();
        let snapshot = Snapshot::of(&locked, None);
        let (is_live, part) = (locked.is_live(), locked.settings.part);
        drop(locked);
        Self {
            engine,
            names: Namesakes::default(),
            snapshot,
            is_live,
            part,
            frozen: None,
            filter: None,
            current: None,
            newest_seen: None,
            details: RefCell::default(),

            is_behind: Cell::new(false),
        }
    }

    pub(crate) fn target(&self) -> Option<&Target> {
        self.snapshot.target.as_ref()
    }

    pub(crate) fn refresh(&mut self) {
        self.is_behind.set(false);
        self.details.get_mut().next_frame();

        let edition = |data: &Self| data.target().map(|target| (target.id, target.edition));
        let old = edition(self);
        self.take_snapshot();
        if edition(self) != old
            && let Some(target) = self.target()
        {
            self.names = Namesakes::among(target.counters.iter());
            // Packets are described with counter names, which have just changed.
            *self.details.get_mut() = Details::default();
        }
    }

    fn take_snapshot(&mut self) {
        let engine = self.engine.lock();

        if let Some(since) = &mut self.frozen {
            *since = engine.store.packets.extent().end.0 - self.snapshot.extent.end.0;
            if self.current != self.snapshot.target.as_ref().map(|target| target.id) {
                let new = Snapshot::of(&engine, self.current);
                self.snapshot.target = new.target;
                self.snapshot.place = new.place;
                self.snapshot.targets = new.targets;
                self.snapshot.last_run = new.last_run;
                self.snapshot.window = new.window;
                self.snapshot.networks = new.networks;
                self.snapshot.has_stacks = new.has_stacks;
            }
            return;
        }

        // Switch to a new target only if the one on screen has hung up, has never connected, or has sent nothing.
        let shown = self.current.and_then(|id| engine.target(id));
        let newcomer = engine
            .each_target()
            .rev()
            .take_while(|target| Some(target.id) > self.newest_seen)
            .find(|target| target.packets_in > 0);
        let is_idle = |shown: &Target| {
            !shown.has_connected()
                || self.is_live && (shown.phase.has_hung_up() || shown.packets_in == 0)
        };
        self.current = match (shown, newcomer) {
            (Some(shown), Some(newcomer)) if is_idle(shown) => Some(newcomer.id),
            (Some(shown), _) => Some(shown.id),
            (None, _) if self.is_live => engine.each_target().next_back().map(|target| target.id),
            (None, _) => {
                let first = engine
                    .each_target()
                    .min_by_key(|target| !target.has_connected());
                first.map(|target| target.id)
            }
        };
        self.newest_seen = newcomer.map(|target| target.id).or(self.newest_seen);

        self.snapshot = Snapshot::of(&engine, self.current);
        if let Some(index) = &mut self.filter {
            index.forget_before(self.snapshot.extent.first);
        }
    }

    pub(crate) fn show(&mut self, id: TargetId) {
        self.current = Some(id);
        self.refresh();
    }

    pub(crate) fn switch(&mut self, way: Way) {
        let ids = Vec::from_iter(self.engine.lock().each_target().map(|target| target.id));
        let index = ids.iter().position(|id| Some(*id) == self.current);
        if let Some(id) = ids.get(way.cycle(index.unwrap_or(0), ids.len())) {
            self.show(*id);
        }
    }

    /// Reads the engine under its lock. That holds up the ingest, so `look` must be brief.
    pub(crate) fn read_engine<T>(&self, look: impl FnOnce(&Engine) -> T) -> T {
        look(&self.engine.lock())
    }

    /// As [`read_engine`](Self::read_engine), at the current target.
    pub(crate) fn with_target<T>(&self, look: impl FnOnce(&TargetData) -> Option<T>) -> Option<T> {
        self.read_engine(|engine| look(engine.targets.get(self.target()?.id)?))
    }

    /// Locks the engine to change it, and gives `act` the current target's id.
    pub(crate) fn with_engine<T>(&self, act: impl FnOnce(&mut Engine, TargetId) -> T) -> T {
        act(&mut self.engine.lock(), self.current.unwrap_or_default())
    }

    /// Makes the current target's layer statistics count only the inferences from now on, or all of them again.
    pub(crate) fn count_afresh(&self, is_afresh: bool) {
        self.with_engine(|engine, id| {
            let mut targets = engine.targets.iter_mut();
            if let Some(stored) = targets.find(|stored| stored.target.id == id) {
                stored.count_afresh(is_afresh);
            }
        });
    }

    /// The bytes that would ask the current target for `selection`.
    pub(crate) fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        self.with_engine(|engine, target| engine.preview(target, selection))
    }

    /// The error for a feature, named by `what`, that the current target does not offer.
    pub(crate) fn lacks(&self, what: &'static str) -> Refusal {
        if self.is_live {
            Refusal::Unsupported(what)
        } else {
            Refusal::Recording
        }
    }

    pub(crate) fn rows(&self) -> Rows<'_> {
        Rows {
            extent: &self.snapshot.extent,
            filter: self.filter.as_ref(),
        }
    }

    /// If packet `number` is one of our sampler's: it and its neighbours that are too.
    pub(crate) fn of_sampler_around(&self, number: PacketNo) -> Option<Range<PacketNo>> {
        if self.snapshot.sampler_totals.0 == 0 {
            return None;
        }
        self.read_engine(|engine| engine.store.packets.of_sampler_around(number))
    }

    /// A decoded packet; `None` if it has been evicted since the snapshot was taken.
    pub(crate) fn packet(&self, number: PacketNo) -> Option<Rc<Detail>> {
        self.details.borrow_mut().get(&self.engine, number)
    }

    /// An arrival time in seconds since the capture began; empty for a file that has no arrival times.
    pub(crate) fn seconds(&self, at: Arrival) -> String {
        if at.is_known() {
            format!("{:.3}", at.since(self.snapshot.epoch).as_secs_f64())
        } else {
            String::new()
        }
    }

    /// Freezes the view, or lets it go on. A frozen snapshot holds no packets, so eviction continues.
    pub(crate) fn toggle_freeze(&mut self) {
        self.frozen = match self.frozen {
            Some(_) => None,
            None => Some(0),
        };
    }
}
