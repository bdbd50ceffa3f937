//! The figures of a network and its layers, from all of its loads in all of a side's processes.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::doubt::FEWEST_RUNS;
use super::figure::{Figure, Waiting, typical};
use crate::model::layer_name::unfused;
use crate::model::{Averages, LayerKind, Measure, NetworkId, Operator};
use crate::store::{CpuTime, OwnTime, OwnTimes, TargetData, Timing, Timings};

/// The name of the one row that stands for all of a network's constant layers.
const CONSTANTS: &str = "(constants)";
/// Two loads with the same layer names are different networks if one takes this many times as long.
const OTHER_SIZE: f64 = 1.5;
/// A fastest run is repeated if the third fastest is within this share of it.
const AGREEMENT: f64 = 0.05;
/// Brief loads are left out as a warm-up if the long loads have over this many times as many inferences.
const WARM_UP_PART: u64 = 10;

/// A network that has run. Each list of figures has one for each process.
#[derive(Debug, Default)]
pub(super) struct Network {
    pub(super) title: String,
    pub(super) layers: Vec<Layer>,
    pub(super) runs: u64,
    /// The capture has only the mean of each layer and of the inferences.
    pub(super) is_averaged: bool,
    pub(super) median: Vec<Figure>,
    pub(super) mean: Vec<Figure>,
    pub(super) tail: Vec<Figure>,
    pub(super) first: Vec<Figure>,
    /// Every process's inferences after the first, by the clock.
    pub(super) latencies: Timings,
}

#[derive(Debug)]
pub(super) struct Layer {
    pub(super) name: Arc<str>,
    pub(super) kind: LayerKind,
    pub(super) measure: Measure,
    pub(super) operator: Option<Arc<Operator>>,
    pub(super) fastest: Vec<Figure>,
    pub(super) mean: Vec<Figure>,
}

impl Layer {
    /// The name without the layers that a backend has fused into this one.
    pub(super) fn key(&self) -> &str {
        unfused(&self.name)
    }
}

impl Network {
    /// Takes in another process's figures for the same layers.
    pub(super) fn pool(&mut self, other: Self) {
        for (layer, other) in self.layers.iter_mut().zip(other.layers) {
            layer.fastest.extend(other.fastest);
            layer.mean.extend(other.mean);
        }
        self.runs = self.runs.saturating_add(other.runs);
        self.is_averaged |= other.is_averaged;
        self.median.extend(other.median);
        self.mean.extend(other.mean);
        self.tail.extend(other.tail);
        self.first.extend(other.first);
        self.latencies.merge(&other.latencies);
    }

    /// The sum of its layers' fastest runs.
    pub(super) fn size_ns(&self) -> f64 {
        self.layers.iter().map(|it| typical(&it.fastest)).sum()
    }
}

/// A layer of one load.
struct Timed {
    name: Arc<str>,
    kind: LayerKind,
    measure: Measure,
    operator: Option<Arc<Operator>>,
    timing: Timing,
    /// 0 if it has fewer runs.
    third_fastest_ns: u64,
    /// Absent unless switch records cover most of its runs.
    cpu: Option<CpuTime>,
}

/// One load of a network in one process.
pub(super) struct Load {
    id: NetworkId,
    /// The layers that have run, with the constants as one.
    layers: Vec<Timed>,
    runs: u64,
    size_ns: f64,
    averages: Option<Averages>,
}

impl Load {
    pub(super) fn all_of(data: &TargetData, own: &OwnTimes) -> Vec<Self> {
        let ids = (0..data.profile.network_count() as u32).map(NetworkId);
        ids.filter_map(|id| Self::new(data, own, id)).collect()
    }

    fn new(data: &TargetData, own: &OwnTimes, id: NetworkId) -> Option<Self> {
        // An averaged layer has one run, which stands for many. A file that does not say how many is trusted.
        let averages = data.profile.averages(id);
        let repeats = averages.map_or(1, |it| it.runs.unwrap_or(FEWEST_RUNS));
        let mut layers = Vec::new();
        let mut constants = data.profile.constants(id);
        for (layer_id, layer) in data.profile.layers_of(id) {
            let (name, timings, cpu) = match layer.kind.is_constant() {
                _ if layer.timings.runs() == 0 => continue,
                false => (
                    Arc::clone(&layer.name),
                    &layer.timings,
                    own.layers.get(&layer_id),
                ),
                true => match constants.take() {
                    Some(timings) => (CONSTANTS.into(), timings, None),
                    None => continue,
                },
            };
            let mut timing = timings.totals();
            timing.runs = timing.runs.saturating_mul(repeats);
            timing.total_ns = timing.total_ns.saturating_mul(repeats);
            layers.push(Timed {
                name,
                kind: layer.kind.clone(),
                measure: layer.measure,
                operator: layer.operator.clone(),
                timing,
                third_fastest_ns: timings.ranked([3])[0],
                cpu: cpu.copied().filter(|cpu| cpu.runs > timings.runs() / 2),
            });
        }

        // Time spent waiting for a GPU is the time of its kernels, so it is dropped if those are listed.
        if layers.iter().any(|it| it.measure == Measure::Kernels) {
            layers.retain(|layer| layer.measure != Measure::Wait);
        }
        let fastest = |it: &Timed| it.cpu.map_or(it.timing.min_ns, |cpu| cpu.least.own_ns) as f64;
        // LiteRT's benchmark may have timed only whole inferences.
        let runs = layers.iter().map(|layer| layer.timing.runs).max();
        Some(Self {
            id,
            runs: runs.or(averages.map(|_| repeats))?,
            size_ns: layers.iter().map(fastest).sum(),
            layers,
            averages,
        })
    }

    /// The time that the inferences after the first took, and the time if every part of each had been at its fastest.
    pub(super) fn spread(&self, data: &TargetData) -> (f64, f64) {
        if let Some(Averages {
            mean_ns, min_ns, ..
        }) = self.averages
        {
            let runs = self.runs as f64;
            return (
                mean_ns as f64 * runs,
                min_ns.unwrap_or(mean_ns) as f64 * runs,
            );
        }
        let [_, later, outside] = data.profile.inference_timings(self.id).map(Timings::totals);
        // A GPU's kernels overlap, so they do not add up to an inference.
        let fastest_ns = match self.layers.iter().any(|it| it.measure == Measure::Kernels) {
            true => later.min_ns as f64,
            false => self.size_ns + outside.min_ns as f64,
        };
        let least_ns = fastest_ns * later.runs as f64;
        (later.total_ns as f64, least_ns.min(later.total_ns as f64))
    }

    fn is_brief(&self) -> bool {
        self.runs < FEWEST_RUNS
    }
}

/// One process's networks, each with a key that another process of the same program would give it too.
pub(super) fn networks_of(
    loads: Vec<Load>,
    data: &TargetData,
    own: &OwnTimes,
    waiting: Waiting,
) -> Vec<(NetworkKey, Network)> {
    let mut places = FxHashMap::default();
    let mut namesakes: Vec<(Vec<_>, Vec<Load>)> = Vec::new();
    for load in loads {
        let macs = |layer: &Timed| layer.operator.as_ref().map(|operator| operator.macs);
        let layers = load.layers.iter();
        let names = Vec::from_iter(layers.map(|layer| (Arc::clone(&layer.name), macs(layer))));
        let place = *places.entry(names.clone()).or_insert(namesakes.len());
        match namesakes.get_mut(place) {
            Some((_, loads)) => loads.push(load),
            None => namesakes.push((names, vec![load])),
        }
    }

    let mut networks = Vec::new();
    for (names, loads) in namesakes {
        for (nth, pool) in pools_by_size(loads).iter().enumerate() {
            let key = NetworkKey(names.clone(), nth);
            networks.push((key, network_of(pool, data, own, waiting)));
        }
    }
    networks
}

/// A network's layer names with their multiply-accumulates, and how many smaller networks have the same.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct NetworkKey(Vec<(Arc<str>, Option<u64>)>, usize);

/// Sorts loads that have the same layer names into networks, the smallest first.
fn pools_by_size(mut loads: Vec<Load>) -> Vec<Vec<Load>> {
    loads.sort_by(|a, b| a.size_ns.total_cmp(&b.size_ns));
    // The time of a brief load says too little about its size, so it joins the network that is nearest.
    let (brief, long): (Vec<_>, Vec<_>) = loads.into_iter().partition(Load::is_brief);
    let mut pools: Vec<Vec<Load>> = Vec::new();
    for load in long {
        match pools.last_mut() {
            Some(pool) if load.size_ns <= OTHER_SIZE * pool[0].size_ns => pool.push(load),
            _ => pools.push(vec![load]),
        }
    }
    for load in brief {
        let distance = |pool: &[Load]| (pool[0].size_ns - load.size_ns).abs();
        let nearest = pools
            .iter_mut()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)));
        match nearest {
            Some(pool) => pool.push(load),
            None => pools.push(vec![load]),
        }
    }
    for pool in &mut pools {
        pool.sort_by_key(|load| load.id);
    }
    pools
}

/// `pool` is in the order of loading, and not empty.
fn network_of(pool: &[Load], data: &TargetData, own: &OwnTimes, waiting: Waiting) -> Network {
    let runs_of = |loads: &[&Load]| loads.iter().fold(0, |sum, it| it.runs.saturating_add(sum));
    let (brief, mut loads): (Vec<_>, Vec<_>) = pool.iter().partition(|load| load.is_brief());
    if runs_of(&brief) >= runs_of(&loads) / WARM_UP_PART {
        loads.extend(brief);
    }

    let layer = |nth| {
        layer_of(
            &Vec::from_iter(loads.iter().map(|it| &it.layers[nth])),
            waiting,
        )
    };
    let mut network = Network {
        title: data.profile.title(pool[0].id),
        layers: (0..pool[0].layers.len()).map(layer).collect(),
        runs: runs_of(&loads),
        ..Network::default()
    };
    if let Some(Averages {
        mean_ns, first_ns, ..
    }) = pool[0].averages
    {
        network.is_averaged = true;
        network.mean = vec![waiting.figure(mean_ns, None, network.runs)];
        network
            .first
            .extend(first_ns.map(|nanos| waiting.figure(nanos, None, 1)));
        return network;
    }
    add_inferences(&mut network, &loads, data, own, waiting);

    let [all, ..] = data.profile.inference_timings(pool[0].id);
    if all.runs() > 0 {
        let own = own.inferences.networks.get(&pool[0].id);
        let first = waiting.figure(all.totals().first_ns, own.and_then(|own| own.first), 1);
        network.first.push(first);
    }
    network
}

/// One layer's figures, from each load of its network.
fn layer_of(loads: &[&Timed], waiting: Waiting) -> Layer {
    let (mut runs, mut total_ns, mut fastest_ns) = (0_u64, 0_u64, u64::MAX);
    for Timed { timing, .. } in loads {
        runs = runs.saturating_add(timing.runs);
        total_ns = total_ns.saturating_add(timing.total_ns);
        fastest_ns = fastest_ns.min(timing.min_ns);
    }
    let own = || loads.iter().filter_map(|load| load.cpu);
    let least = own()
        .map(|cpu| cpu.least)
        .reduce(|a, b| a.combine(b, u64::min));
    let mean = own().max_by_key(|cpu| cpu.runs).map(|cpu| cpu.mean);
    let near = 1..=(fastest_ns as f64 * (1.0 + AGREEMENT)) as u64;
    let fastest = Figure {
        is_repeated: loads.iter().any(|it| near.contains(&it.third_fastest_ns)),
        ..waiting.figure(fastest_ns, least, runs)
    };
    Layer {
        name: Arc::clone(&loads[0].name),
        kind: loads[0].kind.clone(),
        measure: loads[0].measure,
        operator: loads[0].operator.clone(),
        fastest: vec![fastest],
        mean: vec![waiting.figure(total_ns / runs.max(1), mean, runs)],
    }
}

/// Adds the figures of the inferences after each load's first or, if there are none, of those first ones.
fn add_inferences(
    network: &mut Network,
    loads: &[&Load],
    data: &TargetData,
    own: &OwnTimes,
    waiting: Waiting,
) {
    let timings = |load: &Load| data.profile.inference_timings(load.id);
    let has_later = loads.iter().any(|load| timings(load)[1].runs() > 0);
    let [mut wall, mut unpreempted, mut cpu] = <[Timings; 3]>::default();
    for load in loads {
        wall.merge(timings(load)[usize::from(has_later)]);
        let Some(times) = own.inferences.networks.get(&load.id) else {
            continue;
        };
        unpreempted.merge(&times.own);
        cpu.merge(&times.cpu);
        if let Some(first) = times.first.filter(|_| !has_later) {
            unpreempted.add(first.own_ns);
            cpu.add(first.cpu_ns);
        }
    }

    let runs = wall.runs();
    if runs == 0 {
        return;
    }
    let figure = |of: fn(&Timings) -> u64, runs_hit| {
        let own = (unpreempted.runs() > runs / 2).then(|| OwnTime {
            own_ns: of(&unpreempted),
            cpu_ns: of(&cpu),
        });
        vec![waiting.figure(of(&wall), own, runs_hit)]
    };
    network.median = figure(|all| all.summary().median_ns, runs / 2);
    network.mean = figure(|all| all.totals().mean_ns, runs);
    network.tail = figure(tail_ns, 1);
    network.latencies = wall;
}

/// The 99th percentile, but never the one slowest run, which a hiccup of the machine can make.
fn tail_ns(all: &Timings) -> u64 {
    let slower = (all.runs() / 100).max(1);
    let [nanos] = all.ranked([all.runs().saturating_sub(slower).max(1)]);
    // Of two runs, the second slowest is the fastest.
    nanos.max(all.summary().median_ns)
}
