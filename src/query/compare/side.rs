//! One side of a comparison: the durations of a capture's layers, and its counters' totals.

use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use super::counters::Counter;
use crate::engine::{Engine, Tap};
use crate::model::layer_name::unfused;
use crate::model::{FindingKind, LayerKind, Measure, NetworkId};
use crate::store::{TargetData, Timings};

/// The most layers and counters, together, that one side keeps.
const MAX_ROWS: usize = 1 << 18;
/// The most warnings about missing data that one side keeps.
const MAX_HOLES: usize = 10;
/// The name of the one row that stands for all of a network's constant layers.
const CONSTANTS: &str = "(constants)";

/// A capture, reduced to what a comparison needs. Its size depends on the number of layers, not of inferences.
#[derive(Debug, Default)]
pub struct Side {
    pub(super) networks: Vec<Network>,
    pub(super) counters: Vec<Counter>,
    /// The messages of the findings that say that data is missing.
    pub(super) holes: Vec<String>,
    /// Indexes into `networks`. The key is a network's layer names, and how many networks with
    /// those names came before it in the same target.
    places: FxHashMap<(Vec<Arc<str>>, usize), usize>,
    counter_places: FxHashMap<(String, String), usize>,
    rows: usize,
}

/// A network that has run. If the capture has several runs of the application, they are pooled.
#[derive(Debug)]
pub(super) struct Network {
    pub(super) title: String,
    pub(super) layers: Vec<Layer>,
}

impl Network {
    pub(super) fn keys(&self) -> Vec<&str> {
        self.layers.iter().map(|layer| &*layer.key).collect()
    }
}

#[derive(Clone, Debug)]
pub(super) struct Layer {
    pub(super) name: Arc<str>,
    /// The key for pairing: the layer's name, without the layers that a backend has fused into it.
    pub(super) key: Arc<str>,
    pub(super) kind: LayerKind,
    pub(super) measure: Measure,
    pub(super) timings: Timings,
}

impl Side {
    /// Builds a side from the capture that `play` feeds to the engine.
    pub fn read<E: From<io::Error>>(
        mut engine: Engine,
        play: impl FnOnce(&mut Engine) -> Result<(), E>,
    ) -> Result<Self, E> {
        let side = Arc::new(Mutex::new(Self::default()));
        engine.add_tap(Collector(Arc::clone(&side)));
        play(&mut engine)?;
        engine.finish()?;
        Ok(std::mem::take(&mut side.lock()))
    }

    /// Adds a target, which may still be running.
    pub(crate) fn add(&mut self, data: &TargetData) {
        self.add_networks(data);
        self.add_counters(data);
        let findings = data.target.findings.iter();
        // Layers are judged by their wall times, which do not come from perf.
        let is_hole = |kind: FindingKind| kind.loses_data() && kind != FindingKind::LostRecords;
        for finding in findings.filter(|finding| is_hole(finding.kind)) {
            self.add_hole(&finding.message);
        }
    }

    /// Whether no layer ran in the capture.
    pub(crate) fn is_empty(&self) -> bool {
        self.networks.is_empty()
    }

    pub(crate) fn has_holes(&self) -> bool {
        !self.holes.is_empty()
    }

    fn add_hole(&mut self, hole: &str) {
        if self.holes.len() < MAX_HOLES && !self.holes.iter().any(|known| known == hole) {
            self.holes.push(hole.into());
        }
    }

    fn has_room(&mut self, rows: usize) -> bool {
        self.rows += rows;
        if self.rows > MAX_ROWS {
            self.add_hole(&format!("a comparison may have {MAX_ROWS} layers and counters on each side; more are left out"));
        }
        self.rows <= MAX_ROWS
    }

    fn add_networks(&mut self, data: &TargetData) {
        let mut alike: FxHashMap<Vec<Arc<str>>, usize> = FxHashMap::default();
        for id in (0..data.profile.network_count() as u32).map(NetworkId) {
            let layers = layers_of(data, id);
            if layers.is_empty() {
                continue;
            }
            let names: Vec<_> = layers.iter().map(|layer| Arc::clone(&layer.name)).collect();
            let nth = alike.entry(names.clone()).or_default();
            let key = (names, *nth);
            *nth += 1;

            if let Some(&place) = self.places.get(&key) {
                for (pooled, layer) in self.networks[place].layers.iter_mut().zip(&layers) {
                    pooled.timings.merge(&layer.timings);
                }
            } else if self.has_room(layers.len()) {
                self.places.insert(key, self.networks.len());
                self.networks.push(Network {
                    title: data.profile.title(id),
                    layers,
                });
            }
        }
    }

    fn add_counters(&mut self, data: &TargetData) {
        for counter in Counter::all_of(&data.target) {
            let key = (counter.category.clone(), counter.name.clone());
            if let Some(&place) = self.counter_places.get(&key) {
                self.counters[place].pool(&counter);
            } else if self.has_room(1) {
                self.counter_places.insert(key, self.counters.len());
                self.counters.push(counter);
            }
        }
    }
}

/// The layers that have run, with the constants as one.
fn layers_of(data: &TargetData, network: NetworkId) -> Vec<Layer> {
    let mut layers = Vec::new();
    let mut constants = data.profile.constants(network);
    let all = data.profile.layers_of(network);
    for (_, layer) in all.filter(|(_, layer)| layer.timings.runs() > 0) {
        let (name, timings) = match layer.kind.is_constant() {
            false => (Arc::clone(&layer.name), &layer.timings),
            true => match constants.take() {
                Some(timings) => (CONSTANTS.into(), timings),
                None => continue,
            },
        };
        layers.push(Layer {
            key: unfused(&name).into(),
            name,
            kind: layer.kind.clone(),
            measure: layer.measure,
            timings: timings.clone(),
        });
    }
    layers
}

struct Collector(Arc<Mutex<Side>>);

impl Tap for Collector {
    fn retire(&mut self, data: &TargetData) {
        self.0.lock().add(data);
    }
}
