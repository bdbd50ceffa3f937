//! What was seen: packets, counter series, layer timings, findings and the log.

mod columns;
mod excerpt;
mod history;
mod journal;
mod packets;
mod pinned;
mod profile;
mod spill;
mod stats;
mod target;
mod timings;

use std::collections::{BTreeMap, VecDeque};

pub use columns::Columns;
pub use excerpt::Excerpt;
pub use history::{Column, Window};
pub(crate) use history::{History, Plot};
pub(crate) use journal::{Entry, Journal, Topic};
pub(crate) use packets::{Chunk, Extent, PacketLog};
pub(crate) use pinned::PinnedPackets;
pub use profile::Profile;
pub(crate) use profile::{LayerRow, NetworkTable};
pub use spill::Spill;
pub(crate) use stats::Stats;
pub use target::Target;
pub(crate) use target::{Finding, KindRow};
pub(crate) use timings::Timing;

use crate::model::{Arrival, Closer, ConnId, Connection, Fact, Mark, PacketNo, Sample, TargetId};

/// The newest marks that a target keeps for its charts.
const MAX_MARKS: usize = 4096;

/// How much is kept besides totals.
#[derive(Debug)]
pub enum Retention {
    /// Nothing: for reports, exports and plain mode.
    Totals,
    /// Packets and chart history, within this many bytes. Evicted packets go to the spill, if any.
    History { memory: usize, spill: Option<Spill> },
}

/// A target with the bulky parts that a screen only looks into.
#[derive(Debug)]
pub struct TargetData {
    pub target: Target,
    /// By series; empty under [`Retention::Totals`].
    pub histories: Vec<History>,
    pub profile: Profile,
    pub(crate) marks: VecDeque<Mark>,
    pub(crate) pinned: PinnedPackets,
}

/// A connection's life, in the order of the packets around it.
#[derive(Clone, Debug)]
pub(crate) struct StoredConnection {
    pub(crate) connection: Connection,
    pub(crate) target: Option<TargetId>,
    pub(crate) opened: (PacketNo, Arrival),
    pub(crate) closed: Option<(PacketNo, Arrival, Closer)>,
}

#[derive(Debug)]
pub struct Store {
    pub by_target: BTreeMap<TargetId, TargetData>,
    pub(crate) connections: BTreeMap<ConnId, StoredConnection>,
    pub packets: PacketLog,
    pub(crate) journal: Journal,
    /// When the first thing happened.
    pub(crate) epoch: Option<Arrival>,
    /// How many closed targets were dropped to save memory.
    pub(crate) retired: u64,
    memory: Option<usize>,
    depths: Depths,
}

/// How much history each series and each profile may have, given how many there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depths {
    points: usize,
    spans: usize,
    /// Keep only summaries. Zooming in reads the packets again.
    is_flooded: bool,
}

impl TargetData {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            histories: Vec::new(),
            profile: Profile::default(),
            marks: VecDeque::new(),
            pinned: PinnedPackets::default(),
        }
    }

    pub fn add_samples(&mut self, samples: &[Sample], depths: Depths, columns: &mut Columns) {
        let (stats, histories) = (&mut self.target.stats, &mut self.histories);
        columns.split(samples, stats.len(), |series, column, points| {
            let stats = &mut stats[series.index()];
            match histories.get_mut(series.index()) {
                Some(history) if depths.is_flooded && stats.is_running() => {
                    return stats.add_and_skim(column, history, depths.points);
                }
                Some(history) => stats.plot(column, history, depths.points, points),
                None => {}
            }
            stats.add(column);
        });
    }

    /// Takes in any fact but a finding.
    pub(crate) fn apply(&mut self, fact: &Fact<'_>, depths: Depths) {
        let keeps_history = depths.points > 0;
        match fact {
            Fact::Counter(series, counter) if keeps_history => {
                match self.histories.get_mut(series.index()) {
                    Some(history) => history.redefine(&counter.info),
                    None => self.histories.push(History::of(&counter.info)),
                }
            }
            Fact::Observed(series, observation) => {
                let history = self.histories.get_mut(series.index());
                self.target.stats[series.index()].observe(*observation, history, depths.points);
            }
            Fact::Network(_, name) => self.profile.add_network(name),
            Fact::Layer(_, layer) => self.profile.add_layer(layer),
            Fact::Backend(layer, backend, measure) => {
                self.profile.set_backend(*layer, backend, *measure)
            }
            Fact::Inference(inference) => self.profile.add_inference(inference, depths),
            Fact::Mark(mark) if keeps_history => {
                self.marks
                    .drain(..(self.marks.len() + 1).saturating_sub(MAX_MARKS));
                self.marks.push_back((*mark).clone());
            }
            _ => {}
        }
        self.target.apply(fact);
    }

    /// The stretch of the target's clock that its charts and marks cover, without stray timestamps.
    pub fn window(&self) -> Option<Window> {
        let marks = self.marks.iter().map(|mark| Window {
            start: mark.time,
            end: mark.time,
        });
        let observed = self
            .target
            .stats
            .iter()
            .filter(|stats| stats.count > 0)
            .filter_map(Stats::observed_window);
        self.histories
            .iter()
            .filter_map(History::window)
            .chain(marks)
            .chain(observed)
            .reduce(Window::union)
    }

    /// Roughly the bytes that it holds, other than its chart history.
    pub fn weight(&self) -> usize {
        let marks: usize = self
            .marks
            .iter()
            .map(|mark| size_of::<Mark>() + mark.text.len())
            .sum();
        let histories = self.histories.len() * size_of::<History>();
        self.target.weight() + self.profile.weight() + self.pinned.weight() + marks + histories
    }
}

impl Store {
    pub(crate) fn new(retention: Retention) -> Self {
        let (memory, spill) = match retention {
            Retention::Totals => (None, None),
            Retention::History { memory, spill } => (Some(memory), spill),
        };
        let mut store = Self {
            by_target: BTreeMap::new(),
            connections: BTreeMap::new(),
            packets: PacketLog::new(spill),
            journal: Journal::default(),
            epoch: None,
            retired: 0,
            memory,
            depths: Depths::default(),
        };
        store.share_memory(0);
        store
    }

    /// The budget for history; absent if none is kept.
    pub(crate) fn memory(&self) -> Option<usize> {
        self.memory
    }

    pub fn depths(&self, is_flooded: bool) -> Depths {
        Depths {
            is_flooded,
            ..self.depths
        }
    }

    pub(crate) fn target(&self, id: TargetId) -> Option<&Target> {
        self.by_target
            .get(&id)
            .map(|target_data| &target_data.target)
    }

    pub fn targets(&self) -> impl DoubleEndedIterator<Item = &Target> {
        self.by_target
            .values()
            .map(|target_data| &target_data.target)
    }

    /// Gives charts a quarter of the budget, recent inferences a sixteenth, and packets what
    /// those and `state` bytes of everything else leave.
    pub fn share_memory(&mut self, state: usize) {
        let Some(memory) = self.memory else { return };
        let by_target = || self.by_target.values();
        let charted = by_target().map(|s| {
            s.target
                .stats
                .iter()
                .filter(|stats| stats.count > 0)
                .count()
                + s.profile.network_count()
        });
        let profiles = by_target()
            .filter(|target_data| target_data.profile.network_count() > 0)
            .count();
        let depths = Depths {
            points: History::depth_within(memory / 4 / charted.sum::<usize>().max(8)),
            spans: Profile::spans_within(memory / 16 / profiles.max(1)),
            is_flooded: false,
        };
        if depths.points < self.depths.points || depths.spans < self.depths.spans {
            for target_data in self.by_target.values_mut() {
                target_data
                    .histories
                    .iter_mut()
                    .for_each(|history| history.shrink(depths.points));
                target_data.profile.shrink(depths);
            }
        }
        self.depths = depths;
        let inferences = if profiles > 0 { memory / 16 } else { 0 };
        self.packets.set_budget(
            (memory - memory / 4 - inferences)
                .saturating_sub(state)
                .max(memory / 16),
        );
    }
}
