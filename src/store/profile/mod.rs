//! Layer and inference timings. Every finished inference is added to the totals, but only the newest are kept in full.

mod fresh;
mod growth;
mod join;
mod network_table;
mod phases;
mod timings;

use std::collections::VecDeque;
use std::sync::Arc;

pub use network_table::{LayerRow, NetworkTable};
pub(crate) use phases::{Pause, PhaseTotals};
pub use timings::Timing;
pub(crate) use timings::Timings;

use self::growth::MemoryGrowth;
use self::phases::Phases;
use super::{Depths, History, Window};
use crate::model::{
    Averages, Fact, FindingKind, Inference, KernelRun, LayerId, LayerInfo, LayerKind, LayerRun,
    Measure, NetworkId, Operator, Preparation, Report, ThreadId, Timestamp,
};
use crate::wire::tflite::Model;

/// The neighbours that are kept on each side of a layer.
const MAX_NEIGHBOURS: usize = 64;
/// The memory of an inference without its runs, counted in runs. A deque can have twice the room that it uses.
const OVERHEAD: usize = 2 * size_of::<Inference>() / size_of::<LayerRun>();

/// One target's networks and layers. Ids index its tables, and are given out in order by the host.
#[derive(Debug, Default)]
pub struct Profile {
    networks: Vec<Network>,
    layers: Vec<Layer>,
    /// The newest inferences, in order of number.
    recent: VecDeque<Inference>,
    /// The memory of `recent`, counted in runs.
    recent_runs: usize,
    pub(crate) phases: Phases,
    pub(crate) memory_growth: MemoryGrowth,
    /// A copy of the networks that counts only the inferences since the user reset the statistics.
    fresh: Option<Box<Profile>>,
    edition: u64,
}

#[derive(Debug, Default)]
struct Network {
    name: String,
    layers: Vec<LayerId>,
    model: Option<Arc<Model>>,
    preparation: Preparation,
    /// Present if the network's one inference is an average.
    averages: Option<Averages>,
    /// How many later loads have been pooled with the first.
    reloads: u64,
    /// How many inferences of the latest load have come, including any that `--skip` leaves out.
    seen: u64,
    /// The latest load has had a whole inference.
    is_warm: bool,
    inferences: Timings,
    /// The inferences but for the first of each load.
    steady: Timings,
    /// Inferences whose start or end was lost.
    incomplete: u64,
    /// The time of the layers that ran in those.
    incomplete_ns: u64,
    /// The time in each whole inference during which no layer was running.
    outside: Timings,
    unattributed: Timings,
    /// The time of all constant layers together, in each inference.
    constants: Timings,
    latency: History,
    window: Option<Window>,
    slowest: Option<Inference>,
    /// The numbers of its first and last inference.
    numbers: Option<(u64, u64)>,
}

/// All that is known of one layer.
#[derive(Debug, Default)]
pub(crate) struct Layer {
    pub(crate) name: Arc<str>,
    pub(crate) is_named: bool,
    pub(crate) kind: LayerKind,
    /// Cached from `kind`, so that no text is compared for each run.
    is_constant: bool,
    pub(crate) backend: Option<Arc<str>>,
    pub(crate) measure: Measure,
    pub(crate) operator: Option<Arc<Operator>>,
    /// The layers that feed it, and those that it feeds.
    pub(crate) producers: Vec<LayerId>,
    pub(crate) consumers: Vec<LayerId>,
    pub(crate) timings: Timings,
    pub(crate) kernels: Vec<(Arc<str>, Timings)>,
}

impl Layer {
    fn new(info: &LayerInfo) -> Self {
        let kind = match info.is_named {
            true => LayerKind::of_layer(&info.name),
            false => LayerKind::new(LayerKind::UNNAMED),
        };
        Self {
            name: Arc::clone(&info.name),
            is_named: info.is_named,
            is_constant: kind.is_constant(),
            kind,
            ..Self::default()
        }
    }

    fn weight(&self) -> usize {
        let kernels: usize = self
            .kernels
            .iter()
            .map(|(name, timings)| size_of::<Timings>() + name.len() + timings.weight())
            .sum();
        size_of::<Self>() + self.name.len() + self.timings.weight() + kernels
    }
}

impl Network {
    fn weight(&self) -> usize {
        let slowest = self.slowest.as_ref().map_or(0, cost) * size_of::<LayerRun>();
        let timings = [
            &self.inferences,
            &self.steady,
            &self.unattributed,
            &self.outside,
            &self.constants,
        ];
        size_of::<Self>() + slowest + timings.map(Timings::weight).iter().sum::<usize>()
    }

    fn add_whole(&mut self, inference: &Inference, during: Window, nanos: u64) {
        if std::mem::replace(&mut self.is_warm, true) {
            self.steady.add(nanos);
        }
        self.inferences.add(nanos);

        self.window = Some(self.window.map_or(during, |window| window.union(during)));
        let (first, last) = self.numbers.unwrap_or((inference.number, inference.number));
        self.numbers = Some((first.min(inference.number), last.max(inference.number)));
        let worst = self.slowest.as_ref().and_then(|slowest| slowest.whole);
        if worst.is_none_or(|(_, worst)| nanos > worst) {
            self.slowest = Some(inference.clone());
        }
    }

    /// Charts an inference for as long as it ran, so that the time between two inferences stays blank.
    fn chart(&mut self, during: Window, nanos: u64, depth: usize) {
        if let Some(Window { end, .. }) = self.latency.window()
            && end < during.start
        {
            self.latency.push_gap(end, depth);
        }
        self.latency.push(during.start, nanos as f64, depth);
        self.latency.push(during.end, nanos as f64, depth);
    }
}

/// When a whole inference ran, and for how long.
fn extent(inference: &Inference) -> Option<(Window, u64)> {
    let (start, nanos) = inference.whole?;
    let end = start.plus(nanos.try_into().unwrap_or(i64::MAX));
    Some((Window { start, end }, nanos))
}

/// How much of an inference no run covers, for runs that overlap.
fn uncovered(runs: &[LayerRun], during: Window) -> u64 {
    let mut runs = runs.to_vec();
    runs.sort_by_key(|run| run.start);
    let mut outside = 0;
    let mut reached = during.start;
    for run in runs {
        outside += run.start.min(during.end).since(reached).max(0) as u64;
        reached = reached.max(run.start).max(run.start.plus(run.nanos as i64));
    }
    outside + during.end.since(reached).max(0) as u64
}

/// What keeping an inference whole costs, counted in runs.
fn cost(inference: &Inference) -> usize {
    inference.runs.len() + inference.kernels.len() + OVERHEAD
}

fn add_neighbour(neighbours: &mut Vec<LayerId>, layer: LayerId) {
    if neighbours.len() < MAX_NEIGHBOURS && !neighbours.contains(&layer) {
        neighbours.push(layer);
    }
}

impl Profile {
    const UNATTRIBUTED: &str = "(unattributed)";

    pub(super) fn runs_within(bytes: usize) -> usize {
        (bytes / size_of::<LayerRun>()).max(1)
    }

    pub(crate) fn network_count(&self) -> usize {
        self.networks.len()
    }

    pub(super) fn weight(&self) -> usize {
        self.layers
            .iter()
            .map(Layer::weight)
            .chain(self.networks.iter().map(Network::weight))
            .chain(self.fresh.as_deref().map(Self::weight))
            .chain([self.phases.weight()])
            .sum()
    }

    /// Takes in a fact about networks or layers, and ignores any other.
    pub(super) fn apply(&mut self, fact: &Fact<'_>, depths: Depths) {
        match *fact {
            Fact::Network(_, name) => self.networks.push(Network {
                name: name.into(),
                ..Network::default()
            }),
            Fact::Finding(Report {
                kind: FindingKind::PooledLoads,
                network: Some(id),
                ..
            }) => {
                let network = &mut self.networks[id.index()];
                network.reloads += 1;
                network.seen = 0;
                network.is_warm = false;
            }
            Fact::Prepared(id, preparation) => self.networks[id.index()].preparation = preparation,
            Fact::Averaged(id, averages) => self.networks[id.index()].averages = Some(*averages),
            Fact::Layer(id, info) => {
                let network = &mut self.networks[info.network.index()];
                let mut layer = Layer::new(info);
                layer.operator = network
                    .model
                    .as_ref()
                    .and_then(|model| join::operator_of(&layer, model));
                network.layers.push(id);
                self.layers.push(layer);
            }
            Fact::LayerKind(id, kind) => {
                let layer = &mut self.layers[id.index()];
                layer.kind = kind.clone();
                layer.is_constant = kind.is_constant();
            }
            Fact::Backend(id, backend, measure) => {
                let layer = &mut self.layers[id.index()];
                layer.backend = (!backend.is_empty()).then(|| Arc::clone(backend));
                layer.measure = measure;
            }
            Fact::Edge(producer, consumer) => {
                add_neighbour(&mut self.layers[producer.index()].consumers, consumer);
                add_neighbour(&mut self.layers[consumer.index()].producers, producer);
            }
            Fact::Operator(id, operator) => {
                self.layers[id.index()].operator = Some(Arc::new(operator.clone()))
            }
            Fact::Kernel(id, name) => self.layers[id.index()]
                .kernels
                .push((name.into(), Timings::default())),
            Fact::Inference(inference) => self.add_inference(inference, depths),
            Fact::UnseenInferences => self.phases.miss(),
            // These tell where the run ends, so a screen must read the profile again.
            Fact::Phase(_) | Fact::Exited(_) => {}
            _ => return,
        }

        self.edition += 1;
        if let Some(fresh) = &mut self.fresh {
            fresh.apply(fact, Depths::default());
        }
    }

    /// Notes that an inference of this network has come, and returns how many of its load came before it.
    pub(crate) fn count_arrival(&mut self, network: NetworkId) -> u64 {
        let seen = &mut self.networks[network.index()].seen;
        *seen += 1;
        *seen - 1
    }

    /// Notes an inference that is outside the counted part, so that its time is not taken for a gap.
    pub(crate) fn leave_out(&mut self, inference: &Inference) {
        match inference.whole {
            Some((start, _)) => self.phases.skip(start),
            None => self.phases.miss(),
        }
    }

    /// Takes a thread's wait for a core, which may belong to the inference that it has just run.
    pub(super) fn note_preemption(&mut self, wait: Window, thread: ThreadId) {
        self.phases.add_preemption(wait, thread);
        if let Some(fresh) = &mut self.fresh {
            fresh.note_preemption(wait, thread);
        }
    }

    /// Takes the latest reading of resident memory as an inference arrives: its time, and its bytes.
    pub(super) fn note_memory(&mut self, inference: &Inference, reading: (Timestamp, i64)) {
        if let Some((during, _)) = extent(inference) {
            self.memory_growth.add(during, reading);
        }
        if let Some(fresh) = &mut self.fresh {
            fresh.note_memory(inference, reading);
        }
    }

    fn add_inference(&mut self, inference: &Inference, depths: Depths) {
        let network = &mut self.networks[inference.network.index()];
        let mut constants = None;
        let mut layers_ns = 0_u64;
        let mut has_kernels = false;
        for run in &inference.runs {
            layers_ns = layers_ns.saturating_add(run.nanos);
            let Some(id) = run.layer else {
                network.unattributed.add(run.nanos);
                continue;
            };
            let layer = &mut self.layers[id.index()];
            layer.timings.add(run.nanos);
            has_kernels |= layer.measure == Measure::Kernels;
            if layer.is_constant {
                constants = Some(run.nanos.saturating_add(constants.unwrap_or(0)));
            }
        }
        if let Some(nanos) = constants {
            network.constants.add(nanos);
        }
        for &KernelRun {
            layer,
            kernel,
            nanos,
        } in &inference.kernels
        {
            self.layers[layer.index()].kernels[kernel].1.add(nanos);
        }

        let Some((during, nanos)) = extent(inference) else {
            network.incomplete_ns = network.incomplete_ns.saturating_add(layers_ns);
            network.incomplete += 1;
            return self.phases.miss();
        };
        network.add_whole(inference, during, nanos);
        // A GPU's kernels overlap the step that waits for them. Other layers run one after another.
        network.outside.add(match has_kernels {
            true => uncovered(&inference.runs, during),
            false => nanos.saturating_sub(layers_ns),
        });
        self.phases.add(during, inference.thread_id());
        if depths.points > 0 {
            if network.averages.is_none() {
                network.chart(during, nanos, depths.points);
            }
            self.recent_runs += cost(inference);
            let newer = self
                .recent
                .iter()
                .rev()
                .take_while(|other| other.number > inference.number)
                .count();
            self.recent
                .insert(self.recent.len() - newer, inference.clone());
            self.evict(depths.runs);
        }
    }

    fn evict(&mut self, runs: usize) {
        while self.recent_runs > runs && self.recent.len() > 1 {
            self.recent_runs -= self.recent.pop_front().as_ref().map_or(0, cost);
        }
    }

    pub(super) fn shrink(&mut self, depths: Depths) {
        self.evict(depths.runs);
        self.recent.shrink_to_fit();
        for network in &mut self.networks {
            network.latency.shrink(depths.points);
        }
    }

    pub(crate) fn layer(&self, id: LayerId) -> Option<&Layer> {
        self.layers.get(id.index())
    }

    /// In the network's own order.
    pub(crate) fn layers_of(&self, network: NetworkId) -> impl Iterator<Item = (LayerId, &Layer)> {
        let ids = self
            .networks
            .get(network.index())
            .into_iter()
            .flat_map(|network| &network.layers);
        ids.map(|id| (*id, &self.layers[id.index()]))
    }

    /// The time of all of a network's constants in each inference.
    pub(crate) fn constants(&self, network: NetworkId) -> Option<&Timings> {
        Some(&self.networks.get(network.index())?.constants)
    }

    /// The times of all of a network's whole inferences, of those after the first of each load, and of
    /// the part of each that was outside every layer.
    pub(crate) fn inference_timings(&self, network: NetworkId) -> [&Timings; 3] {
        let network = &self.networks[network.index()];
        [&network.inferences, &network.steady, &network.outside]
    }

    /// For `None`, the name of the time that belongs to no layer.
    pub fn layer_name(&self, layer: Option<LayerId>) -> &str {
        layer
            .and_then(|id| self.layer(id))
            .map_or(Self::UNATTRIBUTED, |layer| &layer.name)
    }

    /// The run must be from one of this profile's inferences.
    pub(crate) fn kernel_name(&self, run: &KernelRun) -> &str {
        &self.layers[run.layer.index()].kernels[run.kernel].0
    }

    /// What a layer's time is the time of.
    pub(crate) fn measure(&self, layer: Option<LayerId>) -> Measure {
        layer
            .and_then(|id| self.layer(id))
            .map_or(Measure::Work, |layer| layer.measure)
    }

    /// Empty if there is no such network.
    pub fn network_name(&self, network: NetworkId) -> &str {
        self.networks
            .get(network.index())
            .map_or("", |network| &network.name)
    }

    /// Present if the network's times are only averages. It then has one inference, and each layer one run: the mean.
    pub(crate) fn averages(&self, network: NetworkId) -> Option<Averages> {
        self.networks.get(network.index())?.averages
    }

    pub(crate) fn latency(&self, network: NetworkId) -> Option<&History> {
        Some(&self.networks.get(network.index())?.latency)
    }

    /// The numbers of its first and last inference.
    pub(crate) fn numbers(&self, network: NetworkId) -> Option<(u64, u64)> {
        self.networks.get(network.index())?.numbers
    }

    /// From the start of its first inference to the end of its last.
    pub(crate) fn window(&self, network: NetworkId) -> Option<Window> {
        self.networks.get(network.index())?.window
    }

    pub(crate) fn layer_count(&self, network: NetworkId) -> usize {
        self.networks
            .get(network.index())
            .map_or(0, |network| network.layers.len())
    }

    /// How many loads of the network its figures add up.
    pub(crate) fn loads(&self, network: NetworkId) -> u64 {
        self.networks
            .get(network.index())
            .map_or(0, |network| network.reloads + 1)
    }

    /// A number that changes whenever a table could have, so that a screen can cache its tables.
    pub(crate) fn edition(&self) -> u64 {
        self.edition
    }

    pub(crate) fn slowest(&self, network: NetworkId) -> Option<&Inference> {
        self.networks.get(network.index())?.slowest.as_ref()
    }

    /// The inferences that are still kept whole, in order of number.
    pub fn recent(&self) -> &VecDeque<Inference> {
        &self.recent
    }
}
