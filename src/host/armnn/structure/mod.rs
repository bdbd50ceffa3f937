//! The networks and their layers, as the timeline describes them.
//!
//! A layer is the pair of a network and a guid, since networks that were optimised from one graph
//! share their layers' guids.

mod backends;
mod reloads;
mod workloads;

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::reloads::Reloads;
use self::workloads::Workload;
use super::pairing::{Mode, Pairing};
use crate::host::Facts;
use crate::host::fallback::Fallbacks;
use crate::model::layer_name::{or_position, stated_kind};
use crate::model::{Fact, FindingKind, LayerId, LayerInfo, LayerKind, Measure, NetworkId};
use crate::wire::armnn::Learnt;
use crate::wire::armnn::timeline::{Guid, Relationship};

const MAX_NETWORKS: usize = 16_384;
const MAX_LAYERS: usize = 131_072;
/// How many names are remembered until a network adopts their entities as layers. That link follows the
/// name closely, and an NPU's backend names many entities that never become layers.
const RECENT_NAMES: usize = 1024;

/// What the timeline has said of a connection's networks.
#[derive(Default)]
pub(crate) struct Structure {
    networks: Vec<Network>,
    network_ids: FxHashMap<Option<Guid>, NetworkId>,
    /// By id. A workload whose layer is unknown has a row here too.
    layers: Vec<Layer>,
    /// The layer that was last described with each guid.
    latest: FxHashMap<Guid, LayerId>,
    workloads: FxHashMap<Guid, Workload>,
    recent_workloads: VecDeque<Guid>,
    recent_names: VecDeque<(Guid, Arc<str>)>,
    last_typed_as_layer: Option<Guid>,
    last_described: Option<NetworkId>,
    reloads: Reloads,
    has_changed: bool,
    /// What guids have been found to stand for. The timeline passes it on, for describing packets.
    pub(crate) learnt: Vec<Learnt>,
}

/// One loaded network, or several loads of it that are pooled.
#[derive(smart_default::SmartDefault)]
pub(crate) struct Network {
    /// Of its latest load. Absent for the catch-all network, which takes those that are unknown or past the limit.
    pub(crate) guid: Option<Guid>,
    pub(crate) name: String,
    #[default(Description::Absent)]
    pub(crate) description: Description,
    /// Goes up each time that it is described anew.
    pub(crate) edition: u32,
    #[default(Mode::Blocking)]
    mode: Mode,
    /// The layers that run in every blocking inference: all but the inputs and outputs.
    pub(crate) inner_layers: Vec<LayerId>,
    /// The inner layers that are not constants, and so run in every asynchronous inference too.
    pub(crate) computing_layers: Vec<LayerId>,
    layers: FxHashMap<Guid, LayerId>,
    /// The layer that is being described.
    current: Option<LayerId>,
    fallbacks: Fallbacks,
}

/// How a network was last described.
pub(crate) enum Description {
    Absent,
    /// As it loaded. Each layer then claims only its own workload.
    AtLoad {
        last_workload: Option<Guid>,
    },
    /// After it had loaded. Its workloads have lower guids than `since`, which the description began with.
    Late {
        since: Guid,
        pairing: Pairing,
    },
}

/// One row of a network's table.
#[derive(Default)]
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
        // 256 bytes is a rough figure for a row, its name and its entries in the maps.
        256 * (self.layers.len() + self.networks.len())
            + self.workloads.len() * size_of::<(Guid, Workload)>()
            + pairings
    }

    /// Whether a description has grown since the last call. Later packets cannot be decoded without it.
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

    /// A network's id, even if it was never described or its guid was lost.
    pub(crate) fn network_id(&mut self, guid: Option<Guid>, facts: &mut Facts<'_>) -> NetworkId {
        if let Some(guid) = guid {
            self.release_load(guid, facts);
        }
        if let Some(id) = self.network_ids.get(&guid) {
            return *id;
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
            ..Network::default()
        });
        id
    }

    /// The link that gives a network its type, with which each description of it begins.
    pub(crate) fn declare_network(&mut self, link: Relationship, facts: &mut Facts<'_>) {
        if self.hold_load(link) {
            self.has_changed = true;
        } else {
            self.begin_description(link, facts);
        }
    }

    fn begin_description(&mut self, link: Relationship, facts: &mut Facts<'_>) -> NetworkId {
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
        id
    }

    /// Only a network that is described as it loads has a start event.
    pub(crate) fn started(&mut self, guid: Guid) {
        self.reloads.started(guid);
        if let Some(id) = self.network_ids.get(&Some(guid)) {
            self.networks[id.index()].description = Description::AtLoad {
                last_workload: None,
            };
        }
    }

    /// Packets may have been lost just now, so the rest of a late description cannot be paired by position.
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

    /// A `child` link: from a network to a layer, or from a layer to a workload.
    pub(crate) fn adopt(&mut self, link: Relationship, facts: &mut Facts<'_>) {
        let Relationship {
            head: parent,
            tail: child,
            ..
        } = link;
        let backend = || self.workloads.get(&child)?.backend.clone();
        if self.reloads.hold_workload(parent, child, backend) {
            // The workload may yet be that of a running network, whose layers have the same guids.
            self.claim_later(parent, child);
            self.has_changed = true;
        } else if let Some(layer) = self.latest.get(&parent) {
            self.claim(*layer, parent, child);
        } else if self.network_ids.contains_key(&Some(parent))
            || self.last_typed_as_layer == Some(child)
        {
            let mut names = self.recent_names.iter();
            let name = names.find_map(|(entity, name)| (*entity == child).then(|| name.clone()));
            match &name {
                Some(name) if self.reloads.hold_layer(link, name) => {
                    self.learnt.push(Learnt::Layer(child, Arc::clone(name)));
                    self.has_changed = true;
                }
                _ => _ = self.describe_layer(link, name.as_ref(), None, facts),
            }
        } else if self.workloads.contains_key(&child) {
            // The layer may yet be described.
            self.claim_later(parent, child);
        }
    }

    /// Returns the layer's row, which is `old_row` if an earlier load has left one.
    fn describe_layer(
        &mut self,
        link: Relationship,
        name: Option<&Arc<str>>,
        old_row: Option<LayerId>,
        facts: &mut Facts<'_>,
    ) -> Option<LayerId> {
        let id = self.network_id(Some(link.head), facts);
        let network = &mut self.networks[id.index()];
        network.guid?;
        if matches!(network.description, Description::Absent) {
            network.description = Description::Late {
                since: link.guid,
                pairing: Pairing::without_start(),
            };
        }

        let known = old_row.or(network.layers.get(&link.tail).copied());
        let layer = known.or_else(|| {
            let info = LayerInfo {
                network: id,
                name: Arc::clone(name?),
                is_named: true,
            };
            self.add_row(info, facts)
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
        layer
    }

    /// Adds a row to a network's table, unless there are too many.
    pub(crate) fn add_row(
        &mut self,
        mut info: LayerInfo,
        facts: &mut Facts<'_>,
    ) -> Option<LayerId> {
        if self.layers.len() >= MAX_LAYERS {
            let message = format_args!(
                "a connection may have {MAX_LAYERS} layers; the time of more is unattributed"
            );
            facts.report(FindingKind::Limit, "layers", message);
            return None;
        }
        let id = LayerId(self.layers.len() as u32);
        info.name = or_position(&info.name, self.network(info.network).layer_count() + 1);
        facts.tell(Fact::Layer(id, &info));
        let LayerInfo { network, name, .. } = info;
        self.layers.push(Layer {
            name,
            network,
            ..Layer::default()
        });
        Some(id)
    }

    /// A `connection` link, which comes as the consumer is described.
    pub(crate) fn connect(&mut self, producer: Guid, consumer: Guid, facts: &mut Facts<'_>) {
        if self.reloads.hold_edge(producer, consumer) {
            self.has_changed = true;
        } else if let Some(&consumer) = self.latest.get(&consumer) {
            self.add_edge(producer, consumer, facts);
        }
    }

    fn add_edge(&mut self, producer: Guid, consumer: LayerId, facts: &mut Facts<'_>) {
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
}

#[cfg(test)]
mod tests;
