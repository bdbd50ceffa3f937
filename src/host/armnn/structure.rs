//! Which layer each workload belongs to.
//!
//! At load time each layer claims its own workload. After a late activation each layer claims
//! *every* workload of its network. Both lists are in execution order, so the k-th of these greedy
//! layers owns the k-th workload, but only as far as no packet was lost on the way.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host::Facts;
use crate::model::{Fact, FindingKind, LayerId, LayerInfo, NetworkId};
use crate::wire::armnn::timeline::Guid;

const MAX_NETWORKS: usize = 1024;
const MAX_LAYERS: usize = 8192;
const MAX_WORKLOADS: usize = 4 * MAX_LAYERS;
/// Inputs and outputs get a new workload in every inference. This many of the newest are kept.
const RECENT_WORKLOADS: usize = 1024;
/// How many of a layer's claims are remembered in case it turns out to be greedy.
const REMEMBERED_CLAIMS: usize = 512;

#[derive(Default)]
pub struct Structure {
    network_ids: FxHashMap<Option<Guid>, NetworkId>,
    networks: Vec<Network>,
    layer_indexes: FxHashMap<Guid, usize>,
    layers: Vec<Layer>,
    /// The network of each announced layer.
    announced: Vec<NetworkId>,
    workloads: FxHashMap<Guid, Workload>,
    recent: VecDeque<Guid>,
    /// The network whose structure came last, and its layer that is still being described.
    declaring: Option<NetworkId>,
    current: Option<usize>,
    changed: bool,
}

#[derive(Default)]
struct Network {
    guid: Option<Guid>,
    /// Goes up each time the network is declared.
    generation: u32,
    /// This declaration came with a start event, so it was made at load time.
    timely: bool,
    greedy: Vec<usize>,
    /// The workloads that greedy layers claim, and how many claims they made between them.
    pool: Vec<Guid>,
    pool_claims: usize,
    /// How many pairs had arrived when a packet was first missed.
    trusted: Option<usize>,
}

#[derive(Default)]
struct Layer {
    /// Given once the layer has both a name and a network.
    id: Option<LayerId>,
    name: Option<Arc<str>>,
    network: Option<NetworkId>,
    claims: Vec<Guid>,
    is_greedy: bool,
    has_backend: bool,
}

#[derive(Default)]
struct Workload {
    claimer: Option<usize>,
    generation: u32,
    /// The owner that an earlier declaration established; a late one cannot improve on it.
    settled: Option<usize>,
    pooled: Option<(NetworkId, usize)>,
    backend: Option<Arc<str>>,
    has_run: bool,
    /// Not one of the workloads that live for a single inference.
    lasting: bool,
}

impl Network {
    fn owner(&self, place: usize) -> Option<usize> {
        let is_whole = self.greedy.len() == self.pool.len() && self.pool_claims == self.pool.len().pow(2);
        let is_safe = is_whole || self.trusted.is_none_or(|trusted| place < trusted);
        self.greedy.get(place).copied().filter(|_| is_safe)
    }
}

impl Structure {
    pub fn weight(&self) -> usize {
        256 * self.layers.len() + self.workloads.len() * size_of::<(Guid, Workload)>()
    }

    /// Whether anything has come since the last call that later packets depend on.
    pub fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.changed)
    }

    /// A network's id, even if it was never declared or its guid was lost.
    pub fn network(&mut self, guid: Option<Guid>, facts: &mut Facts<'_>) -> Option<NetworkId> {
        if let Some(id) = self.network_ids.get(&guid) {
            return Some(*id);
        }
        let id = NetworkId(below(MAX_NETWORKS, self.networks.len(), "networks", facts)? as u32);
        self.networks.push(Network { guid, trusted: Some(0), ..Network::default() });
        self.network_ids.insert(guid, id);
        let name = guid.map_or("unknown network".into(), |guid| format!("network {:#x}", guid.0));
        facts.tell(Fact::Network(id, &name));
        Some(id)
    }

    pub fn network_of(&self, layer: LayerId) -> Option<Guid> {
        self.networks[self.announced[layer.0 as usize].0 as usize].guid
    }

    pub fn declare_network(&mut self, guid: Guid, facts: &mut Facts<'_>) {
        let Some(id) = self.network(Some(guid), facts) else { return };
        let network = &mut self.networks[id.0 as usize];
        let fresh = Network {
            guid: Some(guid),
            generation: network.generation.wrapping_add(1),
            ..Network::default()
        };
        let old = std::mem::replace(network, fresh);
        for (place, guid) in old.pool.iter().enumerate() {
            if let Some(workload) = self.workloads.get_mut(guid) {
                (workload.claimer, workload.pooled) = (old.owner(place), None);
            }
        }
        old.greedy.iter().for_each(|layer| self.layers[*layer].is_greedy = false);
        (self.declaring, self.current, self.changed) = (Some(id), None, true);
    }

    pub fn started(&mut self, network: Guid) {
        if let Some(id) = self.network_ids.get(&Some(network)) {
            self.networks[id.0 as usize].timely = true;
        }
    }

    /// Packets may have been lost just now.
    #[inline]
    pub fn interrupted(&mut self) {
        if let Some(id) = self.declaring.take() {
            let network = &mut self.networks[id.0 as usize];
            network.trusted.get_or_insert(network.greedy.len().min(network.pool.len()));
        }
    }

    /// Only layers have names, so a name is also what declares one.
    pub fn name(&mut self, guid: Guid, name: &Arc<str>, facts: &mut Facts<'_>) {
        if let Some(index) = self.layer(guid, facts) {
            self.layers[index].name = Some(Arc::clone(name));
            self.announce(index, facts);
        }
    }

    fn layer(&mut self, guid: Guid, facts: &mut Facts<'_>) -> Option<usize> {
        self.changed = true;
        if let Some(index) = self.layer_indexes.get(&guid) {
            return Some(*index);
        }
        let index = below(MAX_LAYERS, self.layers.len(), "layers", facts)?;
        self.layers.push(Layer::default());
        self.layer_indexes.insert(guid, index);
        Some(index)
    }

    fn announce(&mut self, index: usize, facts: &mut Facts<'_>) {
        if let Layer { id: id @ None, name: Some(name), network: Some(network), .. } = &mut self.layers[index]
        {
            let info = LayerInfo { network: *network, name: Arc::clone(name) };
            facts.tell(Fact::Layer(*id.insert(LayerId(self.announced.len() as u32)), &info));
            self.announced.push(*network);
        }
    }

    pub fn set_backend(&mut self, guid: Guid, backend: &Arc<str>, facts: &mut Facts<'_>) {
        if let Some(workload) = self.workload(guid, facts) {
            workload.backend = Some(Arc::clone(backend));
        }
    }

    fn workload(&mut self, guid: Guid, facts: &mut Facts<'_>) -> Option<&mut Workload> {
        if !self.workloads.contains_key(&guid) {
            below(MAX_WORKLOADS, self.workloads.len(), "workloads", facts)?;
            self.recent.push_back(guid);
            let oldest = (self.recent.len() > RECENT_WORKLOADS).then(|| self.recent.pop_front()).flatten();
            if let Some(oldest) = oldest.filter(|old| self.workloads.get(old).is_some_and(|old| !old.lasting))
            {
                self.workloads.remove(&oldest);
            }
        }
        Some(self.workloads.entry(guid).or_default())
    }

    /// A `child` link: from a network to a layer, or from a layer to a workload.
    pub fn adopt(&mut self, parent: Guid, child: Guid, facts: &mut Facts<'_>) {
        if let Some(layer) = self.layer_indexes.get(&parent) {
            self.claim(*layer, child, facts);
        } else if self.layer_indexes.contains_key(&child) || self.network_ids.contains_key(&Some(parent)) {
            let Some(index) = self.layer(child, facts) else { return };
            let network = self.network(Some(parent), facts);
            let layer = &mut self.layers[index];
            layer.network = layer.network.or(network);
            layer.claims.clear();
            self.current = Some(index);
            self.announce(index, facts);
        }
    }

    fn claim(&mut self, index: usize, guid: Guid, facts: &mut Facts<'_>) {
        self.current = self.current.filter(|current| *current == index);
        let Some(id) = self.layers[index].network else { return };
        let Network { generation, timely, .. } = self.networks[id.0 as usize];
        let is_first = self.layers[index].claims.is_empty();
        let Some(workload) = self.workload(guid, facts) else { return };
        if std::mem::replace(&mut workload.generation, generation) != generation {
            workload.settled = workload.settled.or(workload.claimer.take());
        }
        workload.lasting |= is_first;
        let rival = Some(*workload.claimer.get_or_insert(index)).filter(|claimer| *claimer != index);
        let claims_many = !timely && !is_first && self.current.is_some();
        if rival.is_some() || claims_many || self.layers[index].is_greedy {
            rival.into_iter().chain([index]).for_each(|layer| self.make_greedy(id, layer));
            self.pool(id, guid);
        } else if self.layers[index].claims.len() < REMEMBERED_CLAIMS {
            self.layers[index].claims.push(guid);
        }
        self.changed |= self.current.is_some();
    }

    fn make_greedy(&mut self, id: NetworkId, index: usize) {
        let layer = &mut self.layers[index];
        if layer.network == Some(id) && !std::mem::replace(&mut layer.is_greedy, true) {
            self.networks[id.0 as usize].greedy.push(index);
            std::mem::take(&mut layer.claims).into_iter().for_each(|guid| self.pool(id, guid));
        }
    }

    fn pool(&mut self, id: NetworkId, guid: Guid) {
        let network = &mut self.networks[id.0 as usize];
        network.pool_claims += 1;
        self.changed = true;
        if let Some(workload @ Workload { pooled: None, .. }) = self.workloads.get_mut(&guid) {
            (workload.pooled, workload.lasting) = (Some((id, network.pool.len())), true);
            network.pool.push(guid);
        }
    }

    /// Notes that a workload has run, and returns its layer if that is certain.
    #[inline]
    pub fn ran(&mut self, guid: Guid, facts: &mut Facts<'_>) -> Option<LayerId> {
        let workload = self.workloads.get_mut(&guid)?;
        workload.lasting |= std::mem::replace(&mut workload.has_run, true);
        let owner = workload.settled.or_else(|| match workload.pooled {
            Some((network, place)) => self.networks[network.0 as usize].owner(place),
            None => workload.claimer,
        });
        let layer = &mut self.layers[owner?];
        if let (false, Some(id), Some(backend)) = (layer.has_backend, layer.id, &workload.backend) {
            layer.has_backend = true;
            facts.tell(Fact::Backend(id, backend));
        }
        layer.id
    }
}

/// `count`, unless it has reached `limit`.
fn below(limit: usize, count: usize, what: &str, facts: &mut Facts<'_>) -> Option<usize> {
    if count >= limit {
        let message = format_args!("a connection may have {limit} {what}; more are not tracked");
        facts.report_at(facts.packet, FindingKind::Limit, limit as u32, message);
    }
    (count < limit).then_some(count)
}
