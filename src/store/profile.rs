//! Layer and inference timings. Finished inferences are folded in; only the newest are kept whole.

use std::collections::VecDeque;
use std::sync::Arc;

use super::timings::{Timing, Timings};
use super::{Depths, History, Window};
use crate::model::{Inference, LayerId, LayerInfo, LayerRun, Measure, NetworkId, units};

/// One target's networks and layers. Ids index its tables, and are given out in order by the host.
#[derive(Debug, Default)]
pub struct Profile {
    networks: Vec<Network>,
    layers: Vec<Layer>,
    /// In order of number, and what they cost, counted in spans.
    recent: VecDeque<Inference>,
    recent_spans: usize,
}

#[derive(Debug, Default)]
struct Network {
    name: String,
    layers: Vec<LayerId>,
    inferences: Timings,
    /// Inferences whose start or end was lost.
    incomplete: u64,
    unattributed: Timings,
    latency: History,
    window: Option<Window>,
    slowest: Option<Inference>,
    /// The numbers of its first and last inference.
    numbers: Option<(u64, u64)>,
}

#[derive(Debug)]
struct Layer {
    name: Arc<str>,
    is_named: bool,
    backend: Option<Arc<str>>,
    measure: Measure,
    timings: Timings,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NetworkTable {
    pub(crate) id: NetworkId,
    pub(crate) name: String,
    pub inferences: Timing,
    pub(crate) incomplete: u64,
    pub(crate) window: Option<Window>,
    pub(crate) numbers: Option<(u64, u64)>,
    /// In the network's own order, then the unattributed time if there is any.
    pub layers: Vec<LayerRow>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LayerRow {
    /// Absent for the time that could not be attributed.
    pub(crate) id: Option<LayerId>,
    pub name: Arc<str>,
    /// False for a workload that goes by its position, and for the time that has no row.
    pub is_named: bool,
    pub(crate) backend: Option<Arc<str>>,
    pub(crate) measure: Measure,
    pub timing: Timing,
    /// Of the time of the network's layers, from 0 to 1. Waiting for a GPU has none.
    pub(crate) share: f64,
}

impl LayerRow {
    /// What "slowest first" sorts a time by. Waiting for a GPU is other layers' time, so it comes last.
    pub(crate) fn rank(&self, nanos: u64) -> std::cmp::Reverse<(bool, u64)> {
        std::cmp::Reverse((self.measure != Measure::Wait, nanos))
    }
}

impl NetworkTable {
    /// Its name, and how its inferences went.
    pub(crate) fn headline(&self) -> String {
        let Timing {
            runs,
            mean_ns,
            median_ns,
            p99_ns,
            worst_ns,
            ..
        } = self.inferences;
        let [mean, median, p99, worst] =
            [mean_ns, median_ns, p99_ns, worst_ns].map(|nanos| units::time(nanos as f64));
        let times =
            (runs > 0).then(|| format!(", mean {mean}, median {median}, p99 {p99}, worst {worst}"));
        let incomplete =
            (self.incomplete > 0).then(|| format!(" and {} incomplete", self.incomplete));
        format!(
            "{}: {}{}{}",
            self.name,
            units::count(runs, "inference"),
            incomplete.unwrap_or_default(),
            times.unwrap_or_default()
        )
    }
}

/// An inference costs as much as this many spans besides its own.
const OVERHEAD: usize = 2 * size_of::<Inference>() / size_of::<LayerRun>();

impl Profile {
    const UNATTRIBUTED: &str = "(unattributed)";

    pub(super) fn spans_within(bytes: usize) -> usize {
        (bytes / size_of::<LayerRun>()).max(1)
    }

    pub(crate) fn network_count(&self) -> usize {
        self.networks.len()
    }

    pub(super) fn weight(&self) -> usize {
        let layers = self
            .layers
            .iter()
            .map(|layer| size_of::<Layer>() + layer.name.len() + layer.timings.weight());
        let networks = self.networks.iter().map(|network| {
            let slowest = network
                .slowest
                .as_ref()
                .map_or(0, |slowest| size_of_val(slowest.spans.as_slice()));
            size_of::<Network>()
                + network.inferences.weight()
                + network.unattributed.weight()
                + slowest
        });
        layers.chain(networks).sum()
    }

    pub(super) fn add_network(&mut self, name: &str) {
        self.networks.push(Network {
            name: name.into(),
            ..Network::default()
        });
    }

    pub(super) fn add_layer(&mut self, layer: &LayerInfo) {
        self.networks[layer.network.0 as usize]
            .layers
            .push(LayerId(self.layers.len() as u32));
        let (name, is_named) = (Arc::clone(&layer.name), layer.is_named);
        self.layers.push(Layer {
            name,
            is_named,
            backend: None,
            measure: Measure::Work,
            timings: Timings::default(),
        });
    }

    pub(super) fn set_backend(&mut self, layer: LayerId, backend: &Arc<str>, measure: Measure) {
        let layer = &mut self.layers[layer.index()];
        layer.backend = Some(Arc::clone(backend));
        layer.measure = measure;
    }

    pub(super) fn add_inference(&mut self, inference: &Inference, depths: Depths) {
        let network = &mut self.networks[inference.network.0 as usize];
        for span in &inference.spans {
            match span.layer {
                Some(layer) => self.layers[layer.0 as usize].timings.add(span.nanos),
                None => network.unattributed.add(span.nanos),
            }
        }
        let Some((start, nanos)) = inference.whole else {
            network.incomplete += 1;
            return;
        };
        network.inferences.add(nanos);
        let number = inference.number;
        let during = Window {
            start,
            end: start.plus(nanos as i64),
        };
        network.window = Some(network.window.map_or(during, |window| window.union(during)));
        network.numbers = Some(network.numbers.map_or((number, number), |(first, last)| {
            (first.min(number), last.max(number))
        }));
        if network
            .slowest
            .as_ref()
            .and_then(|slowest| slowest.whole)
            .is_none_or(|(_, worst)| nanos > worst)
        {
            network.slowest = Some(inference.clone());
        }
        if depths.points > 0 {
            network.latency.push(start, nanos as f64, depths.points);
            self.recent_spans += inference.spans.len() + OVERHEAD;
            let newer = self
                .recent
                .iter()
                .rev()
                .take_while(|other| other.number > number)
                .count();
            self.recent
                .insert(self.recent.len() - newer, inference.clone());
            self.evict(depths.spans);
        }
    }

    fn evict(&mut self, spans: usize) {
        while self.recent_spans > spans && self.recent.len() > 1 {
            self.recent_spans -= self
                .recent
                .pop_front()
                .map_or(0, |old| old.spans.len() + OVERHEAD);
        }
    }

    pub(super) fn shrink(&mut self, depths: Depths) {
        self.evict(depths.spans);
        self.recent.shrink_to_fit();
        for network in &mut self.networks {
            network.latency.shrink(depths.points);
        }
    }

    /// For `None`, the name of the time that belongs to no layer.
    pub fn layer_name(&self, layer: Option<LayerId>) -> &str {
        layer
            .and_then(|layer| self.layers.get(layer.0 as usize))
            .map_or(Self::UNATTRIBUTED, |layer| &layer.name)
    }

    /// What a layer's time is the time of.
    pub(crate) fn measure(&self, layer: Option<LayerId>) -> Measure {
        layer
            .and_then(|layer| self.layers.get(layer.index()))
            .map_or(Measure::Work, |layer| layer.measure)
    }

    /// Empty if there is no such network.
    pub fn network_name(&self, network: NetworkId) -> &str {
        self.networks
            .get(network.0 as usize)
            .map_or("", |network| &network.name)
    }

    pub(crate) fn latency(&self, network: NetworkId) -> Option<&History> {
        Some(&self.networks.get(network.0 as usize)?.latency)
    }

    pub(crate) fn slowest(&self, network: NetworkId) -> Option<&Inference> {
        self.networks.get(network.0 as usize)?.slowest.as_ref()
    }

    /// The inferences that are still kept whole, in order of number.
    pub fn recent(&self) -> &VecDeque<Inference> {
        &self.recent
    }

    /// Each network's table, in the order of loading.
    pub fn tables(&self) -> impl Iterator<Item = NetworkTable> + '_ {
        (0..self.networks.len() as u32).filter_map(|id| self.table(NetworkId(id)))
    }

    /// One network's totals so far.
    pub fn table(&self, id: NetworkId) -> Option<NetworkTable> {
        let network = self.networks.get(id.0 as usize)?;
        let row = |id: Option<LayerId>, backend, timings: &Timings| LayerRow {
            id,
            name: self.layer_name(id).into(),
            is_named: id.is_some_and(|id| self.layers[id.index()].is_named),
            backend,
            measure: self.measure(id),
            timing: timings.summary(),
            share: 0.0,
        };
        let named = network
            .layers
            .iter()
            .map(|id| (*id, &self.layers[id.0 as usize]));
        let mut layers: Vec<_> = named
            .map(|(id, layer)| row(Some(id), layer.backend.clone(), &layer.timings))
            .collect();
        layers
            .extend(Some(row(None, None, &network.unattributed)).filter(|row| row.timing.runs > 0));
        let own_time = |row: &LayerRow| {
            if row.measure == Measure::Wait {
                0.0
            } else {
                row.timing.total_ns as f64
            }
        };
        let total: f64 = layers.iter().map(own_time).sum();
        for row in &mut layers {
            row.share = own_time(row) / total.max(1.0);
        }
        let Network {
            incomplete,
            window,
            numbers,
            ..
        } = *network;
        Some(NetworkTable {
            id,
            name: network.name.clone(),
            inferences: network.inferences.summary(),
            incomplete,
            window,
            numbers,
            layers,
        })
    }
}
