//! Pooling the loads of a network that is loaded again and again, so that memory does not grow with them.
//!
//! Each load has new guids, and can be recognised only by its whole description. So the description is
//! held back until the load first runs. It then takes over the rows of an identical network that was
//! unloaded before it began to load, if there is one. Networks that are loaded at the same time stay apart.
//!
//! Arm NN reports an unload only under the preloaded library. Without that, its 16th load fails.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{MAX_LAYERS, Structure};
use crate::host::Facts;
use crate::model::{FindingKind, LayerId, NetworkId, units};
use crate::wire::armnn::Learnt;
use crate::wire::armnn::timeline::{Guid, Relationship};

/// A connection's first networks are never pooled. The timeline has no tensor sizes, so a benchmark
/// that tries one model at several sizes looks just like a service that reloads it.
const NEVER_POOLED: usize = 16;
/// How many descriptions may be held back at once. More become networks of their own.
const MAX_HELD: usize = 256;
/// Old packets can still name this many networks, layers and workloads of pooled loads that are over.
const MAX_RETIRED: usize = 32_768;

#[derive(Default)]
pub(super) struct Reloads {
    /// How many networks have been unloaded so far.
    unloads: u64,
    held: Vec<HeldLoad>,
    /// The layers and edges in `held`, which `MAX_LAYERS` bounds.
    held_size: usize,
    pools: Vec<Pool>,
    /// The guids of pooled loads that are over, oldest first.
    retired: VecDeque<Guid>,
}

/// The description of a load that has not run yet.
struct HeldLoad {
    declaration: Relationship,
    /// `Reloads::unloads` as it began to load.
    unloads_before: u64,
    /// Its start event has come, which a late description lacks.
    has_started: bool,
    layers: Vec<HeldLayer>,
}

struct HeldLayer {
    /// From the network to the layer.
    link: Relationship,
    name: Arc<str>,
    producers: Vec<Guid>,
    /// With its backend.
    workload: Option<(Guid, Option<Arc<str>>)>,
}

/// A network that later loads may be added to.
struct Pool {
    fingerprint: u64,
    network: NetworkId,
    /// In the order of description; `None` for a layer past the limit.
    rows: Vec<Option<LayerId>>,
    loads: u64,
    /// The latest load, whose guids are forgotten when the next takes over.
    latest: HeldLoad,
    /// `Reloads::unloads` just after the latest load was unloaded; absent while that is loaded.
    unloaded_at: Option<u64>,
}

impl HeldLoad {
    fn network(&self) -> Guid {
        self.declaration.head
    }

    /// A hash of the layers' names, edges and backends, which is the same for each load of a model.
    fn fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let mut places = FxHashMap::default();
        for (place, layer) in self.layers.iter().enumerate() {
            places.insert(layer.link.tail, place);
            let producers = Vec::from_iter(layer.producers.iter().map(|guid| places.get(guid)));
            // The last layer is an output, which has a workload only if an inference has begun.
            let workload = layer.workload.as_ref();
            let workload = workload.filter(|_| place + 1 < self.layers.len());
            (&layer.name, producers, workload.map(|(_, backend)| backend)).hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl Reloads {
    fn held(&mut self, network: Guid) -> Option<&mut HeldLoad> {
        self.held.iter_mut().find(|load| load.network() == network)
    }

    pub(super) fn started(&mut self, network: Guid) {
        if let Some(load) = self.held(network) {
            load.has_started = true;
        }
    }

    /// False if the layer's network is not held back, or is being described long after it loaded.
    pub(super) fn hold_layer(&mut self, link: Relationship, name: &Arc<str>) -> bool {
        let Some(load) = self.held(link.head).filter(|load| load.has_started) else {
            return false;
        };
        load.layers.push(HeldLayer {
            link,
            name: Arc::clone(name),
            producers: Vec::new(),
            workload: None,
        });
        self.held_size += 1;
        true
    }

    /// False if `consumer` is not being described in a load that is held back.
    pub(super) fn hold_edge(&mut self, producer: Guid, consumer: Guid) -> bool {
        let Some(layer) = self.being_described(consumer) else {
            return false;
        };
        layer.producers.push(producer);
        self.held_size += 1;
        true
    }

    /// False if `layer` is not being described in a load that is held back.
    pub(super) fn hold_workload(
        &mut self,
        layer: Guid,
        workload: Guid,
        backend: impl FnOnce() -> Option<Arc<str>>,
    ) -> bool {
        let Some(layer) = self.being_described(layer) else {
            return false;
        };
        layer.workload.get_or_insert((workload, backend()));
        true
    }

    fn being_described(&mut self, guid: Guid) -> Option<&mut HeldLayer> {
        let loads = self.held.iter_mut().rev();
        loads
            .filter_map(|load| load.layers.last_mut())
            .find(|layer| layer.link.tail == guid)
    }
}

impl Structure {
    /// Starts to hold back the description that `declaration` begins, if it could be a reload.
    pub(super) fn hold_load(&mut self, declaration: Relationship) -> bool {
        let could_be_reload = self.reloads.unloads > 0
            && self.networks.len() >= NEVER_POOLED
            && self.reloads.held.len() < MAX_HELD
            && !self.network_ids.contains_key(&Some(declaration.head))
            && self.reloads.held(declaration.head).is_none();
        if could_be_reload {
            self.learnt.push(Learnt::Network(declaration.head, None));
            self.reloads.held.push(HeldLoad {
                declaration,
                unloads_before: self.reloads.unloads,
                has_started: false,
                layers: Vec::new(),
            });
        }
        could_be_reload
    }

    pub(crate) fn is_network(&mut self, guid: Guid) -> bool {
        self.network_ids.contains_key(&Some(guid)) || self.reloads.held(guid).is_some()
    }

    /// The network's end event has come, and all its inferences have been reported.
    pub(crate) fn unloaded(&mut self, network: Guid, facts: &mut Facts<'_>) {
        self.release_load(network, facts);
        self.reloads.unloads += 1;
        let mut pools = self.reloads.pools.iter_mut();
        if let Some(pool) = pools.find(|pool| pool.latest.network() == network) {
            pool.unloaded_at = Some(self.reloads.unloads);
        }
    }

    /// Takes in descriptions that are held back: all of them, or enough to keep within the limit.
    pub(crate) fn release_loads(&mut self, all: bool, facts: &mut Facts<'_>) {
        while let Some(oldest) = self.reloads.held.first()
            && (all || self.reloads.held_size > MAX_LAYERS)
        {
            self.release_load(oldest.network(), facts);
        }
    }

    /// Takes in this network's description, if it is held back.
    #[inline]
    pub(crate) fn release_load(&mut self, network: Guid, facts: &mut Facts<'_>) {
        let held = &mut self.reloads.held;
        if let Some(place) = held.iter().position(|load| load.network() == network) {
            let load = held.remove(place);
            self.take_in(load, facts);
        }
    }

    #[cold]
    fn take_in(&mut self, load: HeldLoad, facts: &mut Facts<'_>) {
        if !load.has_started {
            self.begin_description(load.declaration, facts);
            return;
        }
        let fingerprint = load.fingerprint();
        let is_match = |pool: &Pool| {
            pool.fingerprint == fingerprint
                && pool.unloaded_at.is_some_and(|at| at <= load.unloads_before)
        };
        let pool = self.reloads.pools.iter().position(is_match);
        let pool = pool.map(|place| self.reloads.pools.remove(place));
        if let Some(pool) = &pool {
            self.hand_over(pool, load.network(), facts);
        }

        let network = self.begin_description(load.declaration, facts);
        self.started(load.network());
        let mut rows = Vec::new();
        for (place, layer) in load.layers.iter().enumerate() {
            let guid = layer.link.tail;
            let old_row = pool.as_ref().and_then(|pool| *pool.rows.get(place)?);
            let row = self.describe_layer(layer.link, Some(&layer.name), old_row, facts);
            rows.push(row);
            self.reloads.held_size -= 1 + layer.producers.len();

            let Some(row) = row else { continue };
            for producer in &layer.producers {
                self.add_edge(*producer, row, facts);
            }
            if let Some((workload, backend)) = &layer.workload {
                self.workload(*workload).backend.clone_from(backend);
                self.claim(row, guid, *workload);
            }
        }

        if self.network(network).guid.is_some() {
            self.reloads.pools.push(Pool {
                fingerprint,
                network,
                rows,
                loads: pool.map_or(1, |pool| pool.loads + 1),
                latest: load,
                unloaded_at: None,
            });
        }
    }

    /// Gives a pool's network to the load `guid`, and forgets the load before.
    fn hand_over(&mut self, pool: &Pool, guid: Guid, facts: &mut Facts<'_>) {
        let retired = &mut self.reloads.retired;
        retired.push_back(pool.latest.network());
        self.network_ids.remove(&Some(pool.latest.network()));
        self.network_ids.insert(Some(guid), pool.network);

        let network = &mut self.networks[pool.network.index()];
        network.guid = Some(guid);
        for (layer, row) in network.layers.drain() {
            self.layers[row.index()].has_workload = false;
            if self.latest.get(&layer) == Some(&row) {
                self.latest.remove(&layer);
            }
        }
        for layer in &pool.latest.layers {
            retired.push_back(layer.link.tail);
            if let Some((workload, _)) = layer.workload {
                self.workloads.remove(&workload);
                retired.push_back(workload);
            }
        }
        let oldest = retired.drain(..retired.len().saturating_sub(MAX_RETIRED));
        let unused = oldest.filter(|guid| !self.latest.contains_key(guid));
        self.learnt.extend(unused.map(Learnt::Forgotten));

        let message = format_args!(
            "{} adds up {} with the same layers and backends, and so mixes them if their tensor sizes differ",
            network.name,
            units::count(pool.loads + 1, "load"),
        );
        facts.report_on_network(pool.network, FindingKind::PooledLoads, message);
    }
}
