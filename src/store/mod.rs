//! What was seen: packets, counter series, layer timings, findings and the log.

mod buffers;
mod clocks;
mod columns;
mod cpu_times;
mod excerpt;
mod history;
mod journal;
mod packets;
mod pinned;
mod profile;
mod spans;
mod spill;
mod stacks;
mod stats;
mod stretches;
mod target;
mod target_data;
mod threads;

use std::collections::BTreeMap;

pub(crate) use clocks::{ClockReadings, StoredReading};
pub use columns::Columns;
pub(crate) use cpu_times::{LayerTimes, OwnTimes};
pub use excerpt::SeriesExcerpt;
pub use history::{Column, Window};
pub(crate) use history::{History, Plot};
pub(crate) use journal::{Entry, Journal, Topic};
pub(crate) use packets::{Chunk, Extent, PacketLog};
pub(crate) use pinned::PinnedPackets;
pub use profile::Profile;
pub use profile::Timing;
pub use profile::{LayerRow, NetworkTable};
pub(crate) use profile::{Pause, PhaseTotals, Timings};
pub use spans::{SpanTotal, Spans};
pub use spill::Spill;
pub(crate) use stacks::{Context, Costs, CountedStacks, SpanSets};
pub use stacks::{RawStacks, RunPhase, Stacks};
pub(crate) use stats::Stats;
pub use stretches::CpuTime;
pub(crate) use stretches::{CoreTime, OwnTime, Stretches};
pub use target::Target;
pub(crate) use target::{Finding, KindRow};
pub use target_data::TargetData;
pub use threads::Threads;

use crate::model::{Arrival, Closer, ConnId, Connection, PacketNo, TargetId};

/// An error, with a message for the user, if a limit kept something out of the store.
pub(crate) type Limited = Result<(), &'static str>;

/// How much is kept besides totals.
#[derive(Debug)]
pub enum Retention {
    /// Nothing: for reports, exports and plain mode.
    Totals,
    /// Packets and chart history, within this many bytes. Evicted packets go to the spill, if any.
    History {
        /// The budget, in bytes.
        memory: usize,
        /// A temporary file for evicted packets. Only `Engine::load` writes to it.
        spill: Option<Spill>,
    },
}

/// A connection, with the number of the next packet and the time at which it opened and closed.
/// A replay uses those to put the two events back between the right packets.
#[derive(Clone, Debug)]
pub(crate) struct StoredConnection {
    pub(crate) connection: Connection,
    pub(crate) target: Option<TargetId>,
    pub(crate) opened: (PacketNo, Arrival),
    pub(crate) closed: Option<(PacketNo, Arrival, Closer)>,
}

/// What all targets share, and the division of memory between them.
///
/// Packets are numbered from 1 in the order of their arrival, and a number is never used again.
/// Eviction takes the oldest packets and the detail of charts; it never changes a total.
#[derive(Debug)]
pub struct Store {
    pub(crate) connections: BTreeMap<ConnId, StoredConnection>,
    /// The bytes of every target, in order of arrival.
    pub packets: PacketLog,
    pub(crate) journal: Journal,
    pub(crate) clocks: ClockReadings,
    /// The time of the first record or log line, from which the log counts.
    pub(crate) epoch: Option<Arrival>,

    memory: Option<usize>,
    depths: Depths,
}

/// How much history each series and each profile may have, given how many there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depths {
    points: usize,
    runs: usize,
    /// Whether charts keep only summaries of new samples. Zooming in then reads the packets again.
    is_flooded: bool,
}

impl Store {
    pub(crate) fn new(retention: Retention) -> Self {
        let (memory, spill) = match retention {
            Retention::Totals => (None, None),
            Retention::History { memory, spill } => (Some(memory), spill),
        };
        let mut store = Self {
            connections: BTreeMap::new(),
            packets: PacketLog::new(spill),
            journal: Journal::default(),
            clocks: ClockReadings::default(),
            epoch: None,

            memory,
            depths: Depths::default(),
        };
        store.share_memory(0, Vec::new());
        store
    }

    /// The budget for history; absent if none is kept.
    pub(crate) fn memory(&self) -> Option<usize> {
        self.memory
    }

    /// How much history may be kept now. In a flood, charts keep only summaries.
    pub fn depths(&self, is_flooded: bool) -> Depths {
        Depths {
            is_flooded,
            ..self.depths
        }
    }

    /// Gives charts a quarter of the budget, recent inferences a sixteenth, and packets what
    /// those and `state` bytes of everything else leave.
    pub(crate) fn share_memory(&mut self, state: usize, targets: Vec<&mut TargetData>) {
        let Some(memory) = self.memory else { return };
        let charts: usize = targets.iter().map(|data| data.chart_count()).sum();
        let profiles = targets
            .iter()
            .filter(|data| data.profile.network_count() > 0)
            .count();
        let depths = Depths {
            points: History::depth_within(memory / 4 / charts.max(8)),
            runs: Profile::runs_within(memory / 16 / profiles.max(1)),
            is_flooded: false,
        };
        if depths.points < self.depths.points || depths.runs < self.depths.runs {
            for data in targets {
                data.shrink(depths);
            }
        }
        self.depths = depths;

        let inferences = if profiles > 0 { memory / 16 } else { 0 };
        let left = (memory - memory / 4 - inferences).saturating_sub(state);
        self.packets.set_budget(left.max(memory / 16));
    }
}
