//! Gives a target's stretches their facts, and gives the rows of layers and spans their CPU times.

use rustc_hash::{FxHashMap, FxHashSet};

use super::stretches::{InferenceTimes, OwnTime, Part, Turn};
use super::{
    CpuTime, Limited, NetworkTable, Profile, RawStacks, SpanTotal, Stretches, TargetData, Window,
};
use crate::model::{Activity, Fact, LayerId, Phase, ThreadId};

/// A copy of a target's stretches, so that its layers' times can be worked out without the engine's lock.
pub(crate) struct RawLayerTimes {
    stretches: Option<Stretches>,
    is_live: bool,
}

/// The CPU time of each of a target's layers.
pub(crate) struct LayerTimes {
    /// Absent without switch records.
    times: Option<FxHashMap<LayerId, CpuTime>>,
    /// The threads that run layers, and their workers.
    pub(crate) threads: FxHashSet<ThreadId>,
    is_live: bool,
}

/// The times that were a target's own. All are empty without switch records.
#[derive(Default)]
pub(crate) struct OwnTimes {
    pub(crate) layers: FxHashMap<LayerId, CpuTime>,
    pub(crate) inferences: InferenceTimes,
    /// From the start of the program to its first inference.
    pub(crate) startup: Option<OwnTime>,
}

impl RawLayerTimes {
    /// With `is_afresh`, only the runs since the user reset the screen's statistics count, if the user has.
    pub(crate) fn settle(self, is_afresh: bool) -> LayerTimes {
        let times = self.stretches.map(|copy| copy.into_times(is_afresh));
        let (times, threads) = times.map(|times| (times.layers, times.threads)).unzip();
        LayerTimes {
            times,
            threads: threads.unwrap_or_default(),
            is_live: self.is_live,
        }
    }
}

impl LayerTimes {
    /// Each network's table with these times in it, in the order of loading.
    pub(crate) fn tables(&self, profile: &Profile) -> Vec<NetworkTable> {
        let mut tables = Vec::from_iter(profile.tables());
        for table in &mut tables {
            self.add_to(table);
        }
        tables
    }

    pub(crate) fn add_to(&self, table: &mut NetworkTable) {
        let Some(times) = &self.times else { return };
        for row in &mut table.layers {
            let time = |id| times.get(&id).copied().unwrap_or_default();
            row.cpu = row
                .id
                .map(|id| time(id).out_of(row.timing.runs, self.is_live));
        }
        if let Some(all) = &mut table.constants {
            let constants = table.layers.iter().filter(|row| row.kind.is_constant());
            all.cpu = constants.filter_map(|row| row.cpu).reduce(CpuTime::plus);
        }
    }
}

impl TargetData {
    /// Takes every fact, even one outside the counted part: a layer or span that begins on one side of the part's
    /// edge has turns and call stacks on the other. `is_skipped` marks an inference that `--skip` leaves out.
    #[inline]
    pub(crate) fn add_to_stretches(
        &mut self,
        fact: &Fact<'_>,
        is_counted: bool,
        is_skipped: bool,
    ) -> Limited {
        let part = match (is_skipped, is_counted) {
            (true, _) => Part::Skipped,
            (false, true) => Part::Counted,
            (false, false) => Part::Outside,
        };
        match *fact {
            Fact::Inference(inference) => return self.stacks.add_inference(inference, part),
            Fact::Span(span) => return self.stacks.add_span(span, part),
            Fact::Activity(task, since, Activity::Ran(until, departure)) => {
                let during = Window {
                    start: since,
                    end: until.max(since),
                };
                let (start, end) = self.part.bounds(self.origin.unwrap_or(since));
                let turn = Turn { during, departure };
                let preempted_ns = self.threads.preempted_mut(task)?;
                let (change, result) = self.stacks.add_turn(task, turn, Window { start, end });
                *preempted_ns = preempted_ns.saturating_add_signed(change.preempted_ns);
                // Only our own sampler sends turns in order. In a gator capture, a later turn can split a wait.
                if let Some(wait) = change.ended.filter(|_| self.target.invocation.is_some()) {
                    self.profile.note_preemption(wait, task.thread);
                }
                return result;
            }
            Fact::Tracing(time, tracing) => self.stacks.set_tracing(time, tracing.switches),
            Fact::LostRecords(time) => self.stacks.lose_records(time),
            _ => {}
        }
        Ok(())
    }

    /// Makes the screen's layer statistics count only the inferences from now on, or all of them again.
    pub(crate) fn count_afresh(&mut self, is_afresh: bool) {
        match is_afresh {
            true => self.profile.start_afresh(),
            false => self.profile.count_all(),
        }
        self.stacks.set_afresh(is_afresh);
    }

    fn is_live(&self) -> bool {
        self.target.phase != Phase::Closed
    }

    /// A number that changes whenever a network's table, with its CPU times, could have.
    pub(crate) fn tables_edition(&self) -> u64 {
        match self.stacks.stretches().schedule.is_empty() {
            true => self.profile.edition(),
            false => self.profile.edition() + self.stacks.edition() + u64::from(!self.is_live()),
        }
    }

    pub(crate) fn copy_layer_times(&self) -> RawLayerTimes {
        self.copy_of(self.stacks.stretches())
    }

    /// As [`copy_layer_times`](Self::copy_layer_times), for a screen that asks again and again.
    pub(crate) fn preview_layer_times(&self) -> RawLayerTimes {
        match self.is_live() {
            true => self.copy_of(self.stacks.preview_stretches()),
            false => self.copy_layer_times(),
        }
    }

    /// A copy of the samples, for a screen that asks again and again.
    pub(crate) fn preview_stacks(&self) -> RawStacks {
        match self.is_live() {
            true => self.stacks.preview(),
            false => self.stacks.copy(),
        }
    }

    fn copy_of(&self, stretches: &Stretches) -> RawLayerTimes {
        let is_needed = !stretches.schedule.is_empty() && self.profile.network_count() > 0;
        RawLayerTimes {
            stretches: is_needed.then(|| stretches.clone()),
            is_live: self.is_live(),
        }
    }

    /// This can take tens of milliseconds.
    pub(crate) fn own_times(&self) -> OwnTimes {
        let Some(stretches) = self.copy_layer_times().stretches else {
            return OwnTimes::default();
        };
        let started = self.target.invocation.as_ref().map(|it| it.started_ns);
        let startup = started
            .zip(self.profile.phases.first_start)
            .and_then(|(start, end)| stretches.own_time_of_busiest(Window { start, end }));
        let times = stretches.into_times(false);
        OwnTimes {
            layers: times.layers,
            inferences: times.inferences,
            startup,
        }
    }

    /// Each network's table with its layers' CPU times, in the order of loading. This can take tens of milliseconds.
    pub fn network_tables(&self) -> Vec<NetworkTable> {
        self.copy_layer_times().settle(false).tables(&self.profile)
    }

    /// The totals of each name of span with their CPU times, the longest in all first.
    pub fn span_totals(&self) -> Vec<SpanTotal> {
        let mut totals = self.spans.totals();
        let stretches = self.stacks.stretches();
        if totals.is_empty() || stretches.schedule.is_empty() {
            return totals;
        }
        let times = stretches.span_times();
        for total in &mut totals {
            // A name that has no entry never had a thread, as an NPU's events do not. Nothing is missing from it.
            let time = times.get(&total.name);
            let time = time.map(|time| time.out_of(total.count, self.is_live()));
            total.cpu = Some(time.unwrap_or_default());
        }
        totals
    }
}
