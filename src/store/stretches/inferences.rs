//! The time that was each inference's own, and the same for the gaps between inferences.

use rustc_hash::FxHashMap;

use super::Stretch;
use super::schedule::{CoreTime, Schedule};
use crate::model::{NetworkId, ThreadId, Timestamp};
use crate::store::{Timings, Window};

/// How long something took, without the time for which its thread was preempted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OwnTime {
    pub(crate) own_ns: u64,
    /// The part spent on a core. For the rest the thread slept, or had woken and was waiting for its first turn.
    pub(crate) cpu_ns: u64,
}

impl OwnTime {
    pub(super) fn of(during: Window, time: CoreTime) -> Self {
        Self {
            own_ns: during.length_ns().saturating_sub(time.preempted_ns),
            cpu_ns: time.cpu_ns,
        }
    }

    /// Each figure from those of the two, as `with` says.
    #[must_use]
    pub(crate) fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            own_ns: with(self.own_ns, other.own_ns),
            cpu_ns: with(self.cpu_ns, other.cpu_ns),
        }
    }
}

/// One network's inferences that the switch records cover.
#[derive(Clone, Debug, Default)]
pub(crate) struct NetworkTimes {
    pub(crate) first: Option<OwnTime>,
    /// The own times of the later inferences, and their CPU times.
    pub(crate) own: Timings,
    pub(crate) cpu: Timings,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct InferenceTimes {
    pub(crate) networks: FxHashMap<NetworkId, NetworkTimes>,
    /// The sum of the gaps, and how many there are.
    gaps: (OwnTime, u64),
    /// The thread and the end of the latest inference.
    latest: Option<(ThreadId, Timestamp)>,
    has_several_threads: bool,
}

impl InferenceTimes {
    /// `time` is absent if the records do not cover the inference.
    pub(super) fn add(
        &mut self,
        network: NetworkId,
        &Stretch { thread, during, .. }: &Stretch,
        time: Option<CoreTime>,
        schedule: &Schedule,
    ) {
        if let Some((earlier, start)) = self.latest.replace((thread, during.end)) {
            self.has_several_threads |= earlier != thread;
            let end = during.start.max(start);
            let gap = Window { start, end };
            if time.is_some() && !schedule.has_gap(gap) {
                let (sum, count) = self.gaps;
                let time = OwnTime::of(gap, schedule.time_in(thread, gap));
                self.gaps = (sum.combine(time, u64::saturating_add), count + 1);
            }
        }

        let is_first = !self.networks.contains_key(&network);
        let times = self.networks.entry(network).or_default();
        let time = time.map(|time| OwnTime::of(during, time));
        if is_first {
            times.first = time;
        } else if let Some(time) = time {
            times.own.add(time.own_ns);
            times.cpu.add(time.cpu_ns);
        }
    }

    /// The sum of the gaps. Absent unless the records cover `count` of them, all on one thread.
    pub(crate) fn all_gaps(&self, count: u64) -> Option<OwnTime> {
        let (sum, covered) = self.gaps;
        (count > 0 && covered >= count && !self.has_several_threads).then_some(sum)
    }

    /// The mean gap. Absent if several threads run inferences, since a gap then belongs to none of them.
    pub(crate) fn mean_gap(&self) -> Option<OwnTime> {
        let (sum, count) = Some(self.gaps).filter(|_| !self.has_several_threads)?;
        Some(OwnTime {
            own_ns: sum.own_ns.checked_div(count)?,
            cpu_ns: sum.cpu_ns.checked_div(count)?,
        })
    }

    pub(super) fn weight(&self) -> usize {
        let weight = |times: &NetworkTimes| {
            2 * size_of::<NetworkTimes>() + times.own.weight() + times.cpu.weight()
        };
        self.networks.values().map(weight).sum()
    }
}
