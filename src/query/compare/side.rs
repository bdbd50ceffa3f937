//! One side of a comparison: the figures of each process in a capture.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::activity::{FunctionTimes, SpanGroups, Spans};
use super::counters::Counter;
use super::figure::{Waiting, median};
use super::judge::Contention;
use super::network::{Load, Network, NetworkKey, networks_of};
use super::program::Program;
use crate::engine::{Engine, Tap};
use crate::model::{Attachment, FindingKind, NetworkId, Protocol};
use crate::query::program;
use crate::store::{Target, TargetData};

/// The most layers, spans, functions and counters that one side keeps, counted again for each process.
const MAX_FIGURES: usize = 1 << 21;
/// The most warnings that one side keeps.
const MAX_FLAWS: usize = 10;

/// What was measured. Scripts rely on these field names.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub(crate) struct Subject {
    /// These four are of the first process that has them.
    pub(crate) command: Option<String>,
    pub(crate) software: Option<String>,
    pub(crate) machine: Option<String>,
    pub(crate) date: Option<String>,
    pub(crate) processes: u64,
    pub(crate) inferences: u64,
    /// Every process has switch records, so its times leave out preemption.
    pub(crate) has_own_times: bool,
}

/// A capture, reduced to what a comparison needs. Its size depends on the number of layers and of processes,
/// and not on the number of inferences.
#[derive(Debug, Default)]
pub struct Side {
    pub(super) subject: Subject,
    pub(super) networks: Vec<Network>,
    pub(super) spans: Spans,
    pub(super) functions: FunctionTimes,
    /// The messages of the findings that say that data is missing, and of programs that went wrong.
    pub(super) holes: Vec<String>,
    pub(super) failures: Vec<String>,
    /// A launched program's totals include its children. Other processes' totals are therefore used only if none was launched.
    launched: Totals,
    others: Totals,
    /// Each process's waiting.
    waits: Vec<Waiting>,
    has_armnn: bool,
    /// Indexes into `networks`.
    places: FxHashMap<NetworkKey, usize>,
    figures: usize,
}

/// The figures that cover a process together with its children.
#[derive(Debug, Default)]
struct Totals {
    processes: u64,
    program: Program,
    counters: Vec<Counter>,
    /// Indexes into `counters`.
    places: FxHashMap<(String, String), usize>,
}

fn add_flaw(flaws: &mut Vec<String>, flaw: &str) {
    if flaws.len() < MAX_FLAWS && !flaws.iter().any(|known| known == flaw) {
        flaws.push(flaw.into());
    }
}

impl Side {
    /// Builds a side from the capture that `play` feeds to the engine.
    pub fn read<E: From<io::Error>>(
        engine: Engine,
        play: impl FnOnce(&mut Engine) -> Result<(), E>,
    ) -> Result<Self, E> {
        Self::default().read_more(engine, play)
    }

    /// As [`read`](Self::read), but it adds the capture's processes to those that this side has.
    pub(crate) fn read_more<E: From<io::Error>>(
        self,
        mut engine: Engine,
        play: impl FnOnce(&mut Engine) -> Result<(), E>,
    ) -> Result<Self, E> {
        let side = Arc::new(Mutex::new(self));
        engine.add_tap(Collector(Arc::clone(&side)));
        play(&mut engine)?;
        engine.finish()?;
        Ok(std::mem::take(&mut side.lock()))
    }

    /// Takes in one process.
    pub(crate) fn add(&mut self, data: &TargetData) {
        self.add_flaws(&data.target);
        if self.figures > MAX_FIGURES {
            let limit = format!(
                "a side may have {MAX_FIGURES} layers, spans, functions and counters in all its processes; later processes are left out"
            );
            return add_flaw(&mut self.holes, &limit);
        }
        self.describe(data);

        let own = data.own_times();
        let loads = Load::all_of(data, &own);
        let spans = SpanGroups::of(data);
        let waiting = Waiting::measured(data).unwrap_or_else(|| {
            let spreads = loads.iter().map(|load| load.spread(data));
            let sum = spreads.reduce(|a, b| (a.0 + b.0, a.1 + b.1));
            let (taken_ns, least_ns) = sum.unwrap_or_else(|| spans.spread());
            Waiting::guessed(taken_ns, least_ns)
        });
        self.waits.push(waiting);

        for (key, network) in networks_of(loads, data, &own, waiting) {
            self.figures += network.layers.len();
            let place = *self.places.entry(key).or_insert(self.networks.len());
            match self.networks.get_mut(place) {
                Some(known) => known.pool(network),
                None => self.networks.push(network),
            }
        }
        self.figures += self.spans.add(spans, waiting);
        let (sampled_ns, functions) = self.functions.add(data).unzip();
        self.figures += functions.unwrap_or(0);

        let invocation = data.target.invocation.as_ref();
        let totals = match invocation.is_some_and(|it| it.attachment != Attachment::Connected) {
            true => &mut self.launched,
            false => &mut self.others,
        };
        totals.processes += 1;
        totals.program.add(data, &own, waiting, sampled_ns);
        for counter in Counter::all_of(&data.target) {
            let key = (counter.category.clone(), counter.name.clone());
            let place = *totals.places.entry(key).or_insert(totals.counters.len());
            match totals.counters.get_mut(place) {
                Some(known) => known.pool(&counter),
                None => {
                    totals.counters.push(counter);
                    self.figures += 1;
                }
            }
        }
    }

    fn add_flaws(&mut self, target: &Target) {
        if let Some(failure) = program::failure(target) {
            add_flaw(&mut self.failures, failure.trim_end_matches('.'));
        }
        // A time that lost records do not cover is judged by the clock, so those are no hole.
        let is_hole = |kind: FindingKind| kind.loses_data() && kind != FindingKind::LostRecords;
        for finding in target.findings.iter().filter(|it| is_hole(it.kind)) {
            add_flaw(&mut self.holes, &finding.message);
        }
    }

    fn describe(&mut self, data: &TargetData) {
        let (subject, target) = (&mut self.subject, &data.target);
        let has_switches = !data.stacks.stretches().schedule.is_empty();
        subject.has_own_times = has_switches && (subject.has_own_times || subject.processes == 0);
        subject.processes += 1;
        let averages = data.profile.averages(NetworkId(0));
        subject.inferences = subject
            .inferences
            .saturating_add(averages.and_then(|it| it.runs).unwrap_or(target.inferences));
        self.has_armnn |= target.protocol == Protocol::Armnn;

        if subject.software.is_none() {
            let mut properties = target.identity.iter().flat_map(|it| &it.properties);
            let version = properties.find(|(name, _)| name == "software version");
            subject.software = version.map(|(_, version)| version.clone());
        }
        if let Some(invocation) = target
            .invocation
            .as_ref()
            .filter(|_| subject.date.is_none())
        {
            subject.command = Some(program::command_line(invocation));
            subject.machine = Some(program::machine_of(invocation));
            subject.date = Some(invocation.date.clone());
        }
    }

    fn totals(&self) -> &Totals {
        match self.launched.processes {
            0 => &self.others,
            _ => &self.launched,
        }
    }

    pub(super) fn program(&self) -> &Program {
        &self.totals().program
    }

    pub(super) fn counters(&self) -> &[Counter] {
        &self.totals().counters
    }

    pub(super) fn contention(&self) -> Contention {
        Contention {
            wait: median(self.waits.iter().map(|waiting| waiting.load)),
            is_measured: self.waits.iter().all(|waiting| waiting.is_measured),
        }
    }

    /// Whether there is no time to compare. The totals of an Arm NN application do not count: its user meant
    /// to record its layers.
    pub(crate) fn is_empty(&self) -> bool {
        let has_totals = self.program().has_times() && !self.has_armnn;
        self.networks.is_empty()
            && self.spans.is_empty()
            && self.functions.is_empty()
            && !has_totals
    }
}

struct Collector(Arc<Mutex<Side>>);

impl Tap for Collector {
    fn retire(&mut self, data: &TargetData) {
        self.0.lock().add(data);
    }
}
