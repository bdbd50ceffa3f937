//! All that is kept of one target.

use std::collections::VecDeque;
use std::path::PathBuf;

use super::stats::Strip;
use super::{
    Columns, Depths, History, Limited, PinnedPackets, Profile, Spans, Stacks, Stats, Target,
    Threads, Window,
};
use crate::model::{Activity, CountedPart, Fact, LANES, Mark, Sample, SampleTable, Timestamp};

/// The newest marks that a target keeps for its charts.
const MAX_MARKS: usize = 4096;

/// A target together with its bulky history, which a screen reads under the lock and does not copy.
#[derive(Debug)]
pub struct TargetData {
    /// The part that is copied for each frame.
    pub target: Target,
    /// By series; empty under [`Retention::Totals`](super::Retention::Totals).
    pub histories: Vec<History>,
    /// Its layer timings.
    pub profile: Profile,
    /// Its named stretches of time.
    pub spans: Spans,
    /// Its threads' names and CPU times.
    pub threads: Threads,
    /// Where its threads were when sampled.
    pub stacks: Stacks,
    /// Where the user says that its programs and libraries are.
    pub(crate) symbol_folders: Vec<PathBuf>,
    pub(crate) marks: VecDeque<Mark>,
    pub(crate) pinned: PinnedPackets,
    /// Its first timestamp, from which a part of the capture is measured.
    pub(crate) origin: Option<Timestamp>,
    /// The part of the capture that is counted, as set by `--skip`, `--from` and `--to`.
    pub(crate) part: CountedPart,
}

impl TargetData {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            histories: Vec::new(),
            profile: Profile::default(),
            spans: Spans::default(),
            threads: Threads::default(),
            stacks: Stacks::default(),
            symbol_folders: Vec::new(),
            marks: VecDeque::new(),
            pinned: PinnedPackets::default(),
            origin: None,
            part: CountedPart::default(),
        }
    }

    /// Adds to the totals and the charts. `columns` is scratch space.
    pub fn add_samples(&mut self, samples: &[Sample], depths: Depths, columns: &mut Columns) {
        let stats = &mut self.target.stats;
        let histories = &mut self.histories;
        columns.split(samples, stats.len(), |series, values, points| {
            let history = histories.get_mut(series.index());
            stats[series.index()].add_values(values, history, depths, points);
        });
    }

    /// As [`add_samples`](Self::add_samples), but a whole column at a time wherever no chart needs each point.
    /// The table must not be empty.
    pub(crate) fn add_table(&mut self, table: &SampleTable, depths: Depths, columns: &mut Columns) {
        let keeps_summaries = depths.is_flooded && !self.histories.is_empty();
        columns.frequencies.update(table.times(), keeps_summaries);

        for (series, rows) in table.strips() {
            let strip = Strip::new(table.times(), rows, &columns.frequencies);
            for (lane, series) in (0..LANES).zip(series) {
                let stats = &mut self.target.stats[series.index()];
                let mut history = self.histories.get_mut(series.index());
                if !stats.add_lane(&strip, lane, history.as_deref_mut(), depths.points) {
                    stats.add_values(strip.values(lane), history, depths, &mut columns.points);
                }
            }
        }
    }

    /// Takes in any fact but a finding.
    pub(crate) fn apply(&mut self, fact: &Fact<'_>, depths: Depths) -> Limited {
        let keeps_history = depths.points > 0;
        match fact {
            Fact::Activity(task, time, activity @ Activity::Sampled(..)) => {
                return self.stacks.apply(*task, *time, *activity);
            }
            Fact::Activity(task, time, activity) => {
                let in_stacks = self.stacks.apply(*task, *time, *activity);
                return self.threads.apply(*task, *time, *activity).and(in_stacks);
            }
            Fact::SamplesStacks(sampling) => self.stacks.expect_samples(sampling),
            Fact::Place(address, place) => return self.stacks.add_place(*address, place),
            Fact::Machine(machine) => self.stacks.set_machine(*machine),
            Fact::KernelSymbols(text) => return self.stacks.add_kernel_symbols(text),
            Fact::Span(span) => return self.spans.add(span, keeps_history),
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
            Fact::Mark(mark) if keeps_history => {
                self.marks
                    .drain(..(self.marks.len() + 1).saturating_sub(MAX_MARKS));
                self.marks.push_back((*mark).clone());
            }
            Fact::Inference(inference) => {
                self.profile.apply(fact, depths);
                if let Some(reading) = self.target.resident_memory() {
                    self.profile.note_memory(inference, reading);
                }
            }
            _ => self.profile.apply(fact, depths),
        }
        self.target.apply(fact);
        Ok(())
    }

    /// The stretch of the target's clock that its charts, marks, spans and threads cover, without stray timestamps.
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
            .chain(self.spans.window())
            .chain(self.threads.window())
            .chain(observed)
            .reduce(Window::union)
    }

    /// How many charts it has: one for each series with samples, and one for each network's latency.
    pub(super) fn chart_count(&self) -> usize {
        let sampled = self.target.stats.iter().filter(|stats| stats.count > 0);
        sampled.count() + self.profile.network_count()
    }

    pub(super) fn shrink(&mut self, depths: Depths) {
        for history in &mut self.histories {
            history.shrink(depths.points);
        }
        self.profile.shrink(depths);
    }

    /// Roughly the bytes that it holds, other than its chart history.
    pub fn weight(&self) -> usize {
        let marks: usize = self
            .marks
            .iter()
            .map(|mark| size_of::<Mark>() + mark.text.len())
            .sum();
        let histories = self.histories.len() * size_of::<History>();
        let activity = self.spans.weight() + self.threads.weight() + self.stacks.weight();
        self.target.weight()
            + activity
            + self.profile.weight()
            + self.pinned.weight()
            + marks
            + histories
    }
}
