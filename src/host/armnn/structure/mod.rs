//! The networks, their layers, and which layer each workload belongs to.
//!
//! A layer is the pair of a network and a guid, since networks that were optimised from one graph
//! share their layers' guids. Inputs and outputs get a new workload in every inference.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::pairing::{Mode, Pairing};
use crate::host::Facts;
use crate::host::fallback::Fallbacks;
use crate::model::layer_name::stated_kind;
use crate::model::{Fact, FindingKind, LayerId, LayerInfo, LayerKind, Measure, NetworkId};
use crate::wire::armnn::Learnt;
use crate::wire::armnn::timeline::{Guid, Relationship};

const MAX_NETWORKS: usize = 16_384;
const MAX_LAYERS: usize = 131_072;
/// Workloads that are not known to last are forgotten once this many newer ones have come.
const RECENT_WORKLOADS: usize = 65_536;
/// A layer's name comes just before its link to its network. An NPU names many other things.
const RECENT_NAMES: usize = 1024;

/// What the timeline has said of a connection's networks.
#[derive(Default)]
pub(crate) struct Structure {
    networks: Vec<Network>,
    network_ids: FxHashMap<Option<Guid>, NetworkId>,
    /// By id, with the rows of workloads that have no layer.
    layers: Vec<Layer>,
    /// The layer that was last described with each guid.
    latest: FxHashMap<Guid, LayerId>,
    workloads: FxHashMap<Guid, Workload>,
    recent_workloads: VecDeque<Guid>,
    recent_names: VecDeque<(Guid, Arc<str>)>,
    last_typed_as_layer: Option<Guid>,
    last_described: Option<NetworkId>,
    has_changed: bool,
    /// For the caller to take.
    pub(crate) learnt: Vec<Learnt>,
}

/// One loaded network.
pub(crate) struct Network {
    /// Absent for the one that stands for all that are unknown, or past the limit.
    pub(crate) guid: Option<Guid>,
    pub(crate) name: String,
    pub(crate) description: Description,
    /// Goes up each time that it is described anew.
    pub(crate) edition: u32,
    mode: Mode,
    /// The layers that run in every inference; and of those, the ones that are not constants.
    pub(crate) inner_layers: Vec<LayerId>,
    pub(crate) computing_layers: Vec<LayerId>,
    layers: FxHashMap<Guid, LayerId>,
    /// The layer that is being described.
    current: Option<LayerId>,
    fallbacks: Fallbacks,
}

/// How a network was last described.
pub(crate) enum Description {
    Absent,
    /// Each layer claims its own workload.
    AtLoad {
        last_workload: Option<Guid>,
    },
    /// Its workloads are older than `since`, the guid that the description began with.
    Late {
        since: Guid,
        pairing: Pairing,
    },
}

/// One row of a network's table.
pub(crate) struct Layer {
    pub(crate) name: Arc<str>,
    network: NetworkId,
    /// One of the layers that feed it.
    producer: Option<LayerId>,
    has_consumer: bool,
    has_workload: bool,
    /// Absent until it has run.
    measure: Option<Measure>,
}

#[derive(Default)]
struct Workload {
    claimer: Claimer,
    /// Found when it first runs.
    layer: Option<LayerId>,
    backend: Option<Arc<str>>,
    /// Not one of those that live for a single inference.
    is_lasting: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Claimer {
    #[default]
    Nobody,
    /// The layer claimed it as it was being described.
    Own(Guid),
    /// An input or output, most likely.
    Later(Guid),
    Several,
}

impl Network {
    pub(crate) fn layer_count(&self) -> usize {
        self.layers.len()
    }

    fn pairing(&self) -> Option<&Pairing> {
        match &self.description {
            Description::Late { pairing, .. } => Some(pairing),
            Description::Absent | Description::AtLoad { .. } => None,
        }
    }
}

impl Layer {
    fn is_inner(&self) -> bool {
        self.has_workload && self.has_consumer
    }

    /// What a layer at either end of the graph is, if its name does not say.
    fn kind_by_place(&self) -> Option<LayerKind> {
        let kind = match (self.producer, self.has_consumer) {
            _ if stated_kind(&self.name).is_some() => return None,
            (None, true) if self.has_workload => LayerKind::CONSTANT,
            (None, true) => LayerKind::INPUT,
            (Some(_), false) => LayerKind::OUTPUT,
            _ => return None,
        };
        Some(LayerKind::new(kind))
    }
}

impl Structure {
    pub(crate) fn weight(&self) -> usize {
        let pairings: usize = self
            .networks
            .iter()
            .filter_map(Network::pairing)
            .map(Pairing::weight)
            .sum();
        256 * (self.layers.len() + self.networks.len())
            + self.workloads.len() * size_of::<(Guid, Workload)>()
            + pairings
    }

    /// Whether anything has come since the last call that later packets depend on.
    pub(crate) fn take_changed(&mut self) -> bool {
        std::mem::take(&mut self.has_changed)
    }

    pub(crate) fn network(&self, id: NetworkId) -> &Network {
        &self.networks[id.index()]
    }

    pub(crate) fn networks(&self) -> impl Iterator<Item = (NetworkId, &Network)> {
        (0..).map(NetworkId).zip(&self.networks)
    }

    pub(crate) fn layer(&self, id: LayerId) -> &Layer {
        &self.layers[id.index()]
    }

    pub(crate) fn known_network(&self, guid: Option<Guid>) -> Option<NetworkId> {
        self.network_ids.get(&guid).copied()
    }

    /// A network's id, even if it was never described or its guid was lost.
    pub(crate) fn network_id(&mut self, guid: Option<Guid>, facts: &mut Facts<'_>) -> NetworkId {
        if let Some(id) = self.known_network(guid) {
            return id;
        }
        if guid.is_some() && self.networks.len() >= MAX_NETWORKS {
            let message = format_args!(
                "a connection may have {MAX_NETWORKS} networks; more are added up as one"
            );
            facts.report(FindingKind::Limit, "networks", message);
            return self.network_id(None, facts);
        }

        let id = NetworkId(self.networks.len() as u32);
        let name = guid.map_or("unknown network".into(), |guid| {
            format!("network {:#x}", guid.0)
        });
        facts.tell(Fact::Network(id, &name));
        self.network_ids.insert(guid, id);
        self.learnt
            .extend(guid.map(|guid| Learnt::Network(guid, None)));
        self.networks.push(Network {
            guid,
            name,
            description: Description::Absent,
            edition: 0,
            mode: Mode::Blocking,
            inner_layers: Vec::new(),
            computing_layers: Vec::new(),
            layers: FxHashMap::default(),
            current: None,
            fallbacks: Fallbacks::default(),
        });
        id
    }

    /// The link that gives a network its type, with which each description of it begins.
    pub(crate) fn declare_network(&mut self, link: Relationship, facts: &mut Facts<'_>) {
        let id = self.network_id(Some(link.head), facts);
        let network = &mut self.networks[id.index()];
        if network.guid.is_some() {
            network.description = Description::Late {
                since: link.guid,
                pairing: Pairing::default(),
            };
            network.edition = network.edition.wrapping_add(1);
            network.current = None;
            self.last_described = Some(id);
            self.has_changed = true;
        }
    }

    /// Only a network that is described as it loads has a start event.
    pub(crate) fn started(&mut self, guid: Guid) {
        if let Some(id) = self.network_ids.get(&Some(guid)) {
            self.networks[id.index()].description = Description::AtLoad {
                last_workload: None,
            };
        }
    }

    /// Packets may have been lost just now.
    #[inline]
    pub(crate) fn interrupt(&mut self) {
        if let Some(id) = self.last_described.take()
            && let Description::Late { pairing, .. } = &mut self.networks[id.index()].description
        {
            pairing.interrupt();
        }
    }

    pub(crate) fn set_name(&mut self, entity: Guid, name: &Arc<str>) {
        if self.recent_names.len() == RECENT_NAMES {
            self.recent_names.pop_back();
        }
        self.recent_names.push_front((entity, Arc::clone(name)));
    }

    pub(crate) fn declare_layer(&mut self, entity: Guid) {
        self.last_typed_as_layer = Some(entity);
    }

    pub(crate) fn set_backend(&mut self, workload: Guid, backend: &Arc<str>) {
        self.workload(workload).backend = Some(Arc::clone(backend));
    }

    fn workload(&mut self, guid: Guid) -> &mut Workload {
        if self.recent_workloads.len() > RECENT_WORKLOADS
            && let Some(oldest) = self.recent_workloads.pop_front()
            && let Entry::Occupied(oldest) = self.workloads.entry(oldest)
            && !oldest.get().is_lasting
        {
            oldest.remove();
        }
        self.workloads.entry(guid).or_insert_with(|| {
            self.recent_workloads.push_back(guid);
            Workload::default()
        })
    }

    /// A `child` link: from a network to a layer, or from a layer to a workload.
    pub(crate) fn adopt(&mut self, link: Relationship, facts: &mut Facts<'_>) {
        let Relationship {
            head: parent,
            tail: child,
            ..
        } = link;
        if let Some(layer) = self.latest.get(&parent) {
            self.claim(*layer, parent, child);
        } else if self.network_ids.contains_key(&Some(parent))
            || self.last_typed_as_layer == Some(child)
        {
            self.describe_layer(link, facts);
        } else if self.workloads.contains_key(&child) {
            // The layer may yet be described.
            self.claim_later(parent, child);
        }
    }

    fn describe_layer(&mut self, link: Relationship, facts: &mut Facts<'_>) {
        let id = self.network_id(Some(link.head), facts);
        let network = &mut self.networks[id.index()];
        if network.guid.is_none() {
            return;
        }
        if matches!(network.description, Description::Absent) {
            network.description = Description::Late {
                since: link.guid,
                pairing: Pairing::headless(),
            };
        }

        let layer = network.layers.get(&link.tail).copied().or_else(|| {
            let (_, name) = self
                .recent_names
                .iter()
                .find(|(entity, _)| *entity == link.tail)?;
            self.add_row(
                LayerInfo {
                    network: id,
                    name: Arc::clone(name),
                    is_named: true,
                },
                facts,
            )
        });
        let network = &mut self.networks[id.index()];
        network.current = layer;
        if let Some(layer) = layer {
            network.layers.insert(link.tail, layer);
            self.latest.insert(link.tail, layer);
            let name = Arc::clone(&self.layers[layer.index()].name);
            self.learnt.push(Learnt::Layer(link.tail, name));
        } else if let Description::Late { pairing, .. } = &mut network.description {
            pairing.interrupt();
        }
        self.has_changed = true;
    }

    /// Adds a row to a network's table, unless there are too many.
    pub(crate) fn add_row(&mut self, info: LayerInfo, facts: &mut Facts<'_>) -> Option<LayerId> {
        if self.layers.len() >= MAX_LAYERS {
            let message = format_args!(
                "a connection may have {MAX_LAYERS} layers; the time of more is unattributed"
            );
            facts.report(FindingKind::Limit, "layers", message);
            return None;
        }
        let id = LayerId(self.layers.len() as u32);
        facts.tell(Fact::Layer(id, &info));
        let LayerInfo { network, name, .. } = info;
        self.layers.push(Layer {
            name,
            network,
            producer: None,
            has_consumer: false,
            has_workload: false,
            measure: None,
        });
        Some(id)
    }

    /// A `connection` link, which comes as the consumer is described.
    pub(crate) fn connect(&mut self, producer: Guid, consumer: Guid, facts: &mut Facts<'_>) {
        let Some(&consumer) = self.latest.get(&consumer) else {
            return;
        };
        let network = &mut self.networks[self.layers[consumer.index()].network.index()];
        let Some(&id) = network.layers.get(&producer) else {
            return;
        };
        self.layers[consumer.index()].producer.get_or_insert(id);
        facts.tell(Fact::Edge(id, consumer));

        let producer = &mut self.layers[id.index()];
        if !std::mem::replace(&mut producer.has_consumer, true) && producer.has_workload {
            network.inner_layers.push(id);
            network
                .computing_layers
                .extend(producer.producer.and(Some(id)));
        }
        self.has_changed = true;
    }

    fn claim(&mut self, id: LayerId, layer_guid: Guid, workload: Guid) {
        let layer = &mut self.layers[id.index()];
        let network = &mut self.networks[layer.network.index()];
        if network.current != Some(id) {
            return self.claim_later(layer_guid, workload);
        }

        let claimer = match &mut network.description {
            Description::Late { since, pairing } if workload < *since => {
                let is_over = pairing
                    .last_pair(network.mode)
                    .is_some_and(|(last, _)| last != id)
                    && !pairing.has(workload);
                if is_over || pairing.weight() > MAX_LAYERS * size_of::<(Guid, usize)>() {
                    return self.claim_later(layer_guid, workload);
                }
                pairing.claim(id, layer.producer.is_none(), workload);
                None
            }
            _ if layer.has_workload => return self.claim_later(layer_guid, workload),
            Description::AtLoad { last_workload } => {
                *last_workload = Some(workload);
                Some(Claimer::Own(layer_guid))
            }
            Description::Late { .. } | Description::Absent => Some(Claimer::Own(layer_guid)),
        };
        layer.has_workload = true;
        self.has_changed = true;
        if claimer.is_some() {
            self.learnt
                .push(Learnt::Workload(workload, Arc::clone(&layer.name)));
        }

        let has_room = self.workloads.len() < RECENT_WORKLOADS + 2 * MAX_LAYERS;
        let workload = self.workload(workload);
        workload.is_lasting |= has_room;
        workload.claimer = claimer.unwrap_or(workload.claimer);
    }

    fn claim_later(&mut self, layer: Guid, workload: Guid) {
        let claimer = &mut self.workload(workload).claimer;
        *claimer = match *claimer {
            Claimer::Nobody => Claimer::Later(layer),
            Claimer::Later(other) if other != layer => Claimer::Several,
            settled => settled,
        };
    }

    /// The network that a workload belongs to, for an inference that does not say.
    pub(crate) fn network_of(&self, workload: Guid) -> Option<NetworkId> {
        let workload = self.workloads.get(&workload)?;
        let layer = match workload.claimer {
            Claimer::Own(layer) | Claimer::Later(layer) => {
                workload.layer.or(self.latest.get(&layer).copied())
            }
            Claimer::Nobody | Claimer::Several => workload.layer,
        };
        Some(self.layer(layer?).network)
    }

    /// A workload of this network has run after its inference's end.
    pub(crate) fn note_asynchronous(&mut self, network: NetworkId) {
        self.networks[network.index()].mode = Mode::Asynchronous;
    }

    /// Whether nothing runs after this workload in an asynchronous inference. False if that is not known.
    pub(crate) fn runs_last(&self, network: NetworkId, workload: Guid) -> bool {
        let network = self.network(network);
        let last = match &network.description {
            Description::Absent => None,
            Description::AtLoad { last_workload } => *last_workload,
            Description::Late { pairing, .. } => pairing
                .last_pair(network.mode)
                .map(|(_, workload)| workload),
        };
        // A description that is cut short ends in a layer that feeds nothing.
        last == Some(workload)
            && self
                .owner(network, workload)
                .is_some_and(|layer| self.layer(layer).has_consumer)
    }

    /// A workload's layer, if that is certain.
    pub(crate) fn owner(&self, network: &Network, guid: Guid) -> Option<LayerId> {
        let workload = self.workloads.get(&guid)?;
        let by_guid = |layer| network.layers.get(&layer).copied();
        match (workload.layer, workload.claimer, network.pairing()) {
            (Some(layer), ..) => Some(layer),
            (_, Claimer::Own(layer), _) => by_guid(layer),
            (_, _, Some(pairing)) if pairing.has(guid) => pairing.owner(guid, network.mode),
            (_, Claimer::Later(layer), _) => {
                by_guid(layer).filter(|layer| !self.layer(*layer).is_inner())
            }
            (_, Claimer::Nobody | Claimer::Several, _) => None,
        }
    }

    /// As [`owner`](Self::owner), and notes that the workload has run.
    #[inline]
    pub(crate) fn ran(
        &mut self,
        network: NetworkId,
        guid: Guid,
        facts: &mut Facts<'_>,
    ) -> Option<LayerId> {
        self.workloads
            .get(&guid)?
            .layer
            .or_else(|| self.ran_first(network, guid, facts))
    }

    fn ran_first(
        &mut self,
        network: NetworkId,
        guid: Guid,
        facts: &mut Facts<'_>,
    ) -> Option<LayerId> {
        let id = self.owner(self.network(network), guid)?;
        let layer = self.layer(id);
        let is_edge = layer.producer.is_none() || !layer.has_consumer;
        let name = Arc::clone(&layer.name);
        if layer.measure.is_none() {
            if let Some(kind) = layer.kind_by_place() {
                facts.tell(Fact::LayerKind(id, &kind));
            }
            let is_after_gpu = layer
                .producer
                .is_some_and(|before| self.layer(before).measure == Some(Measure::Enqueue));
            self.tell_backend(id, guid, is_after_gpu, !layer.has_consumer, facts);
            self.note_size(network);
        }

        let Entry::Occupied(mut workload) = self.workloads.entry(guid) else {
            return None;
        };
        workload.get_mut().layer = Some(id);
        if is_edge && !workload.get().is_lasting {
            workload.remove();
            self.learnt.push(Learnt::PassingWorkload(guid, name));
        } else {
            self.learnt.push(Learnt::Workload(guid, name));
        }
        Some(id)
    }

    /// A network that was described as it loaded is all there once it runs.
    fn note_size(&mut self, id: NetworkId) {
        let network = &self.networks[id.index()];
        if let (Some(guid), Description::AtLoad { .. }) = (network.guid, &network.description) {
            self.learnt
                .push(Learnt::Network(guid, Some(network.layer_count())));
        }
    }

    /// Says where a row's workload runs, and what its times therefore measure.
    pub(crate) fn tell_backend(
        &mut self,
        row: LayerId,
        workload: Guid,
        is_after_gpu: bool,
        is_output: bool,
        facts: &mut Facts<'_>,
    ) {
        let Some(backend) = self
            .workloads
            .get(&workload)
            .and_then(|workload| workload.backend.as_ref())
        else {
            return;
        };
        let is_on_gpu = backend.starts_with("Gpu");
        let measure = match (is_after_gpu, is_on_gpu) {
            (true, false) => Measure::Wait,
            (true, true) if is_output => Measure::Wait,
            (_, true) => Measure::Enqueue,
            (false, false) => Measure::Work,
        };
        let layer = &mut self.layers[row.index()];
        layer.measure = Some(measure);
        facts.tell(Fact::Backend(row, backend, measure));

        let kind = layer
            .kind_by_place()
            .unwrap_or_else(|| LayerKind::of_layer(&layer.name));
        let fallbacks = &mut self.networks[layer.network.index()].fallbacks;
        fallbacks.note(layer.network, (&layer.name, &kind), backend, facts);

        if measure == Measure::Enqueue {
            let message = format_args!(
                "on {backend} a layer's time is only that of enqueueing its kernels. The GPU's own time lands on the \
                 step that waits for it, which is not ranked. Arm NN's own profiler (ExecuteNetwork -e) times the kernels"
            );
            facts.report_on_network(layer.network, FindingKind::EnqueueTimes, message);
        }
    }

    /// Whether a row's work is only enqueued for a GPU.
    pub(crate) fn is_enqueued(&self, row: LayerId) -> bool {
        self.layer(row).measure == Some(Measure::Enqueue)
    }
}

#[cfg(test)]
mod tests;
