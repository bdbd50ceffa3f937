//! Which layer each workload belongs to. Inputs and outputs get a new workload in every inference.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use super::{Description, MAX_LAYERS, Network, Structure};
use crate::host::Facts;
use crate::host::armnn::pairing::Mode;
use crate::model::{Fact, LayerId, NetworkId};
use crate::wire::armnn::Learnt;
use crate::wire::armnn::timeline::Guid;

/// A workload that is not part of a network's description is forgotten once this many newer ones have come.
const RECENT_WORKLOADS: usize = 65_536;

#[derive(Default)]
pub(super) struct Workload {
    claimer: Claimer,
    /// Found when it first runs.
    layer: Option<LayerId>,
    pub(super) backend: Option<Arc<str>>,
    /// It is part of a network's description, unlike an input's or output's, which lives for one inference.
    is_lasting: bool,
}

/// The layer that has a `child` link to a workload, by its guid.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Claimer {
    #[default]
    Nobody,
    /// The layer claimed it as it was being described.
    Own(Guid),
    /// The layer claimed it after its description, as inputs and outputs do for each inference.
    Later(Guid),
    Several,
}

impl Structure {
    pub(crate) fn set_backend(&mut self, workload: Guid, backend: &Arc<str>) {
        self.workload(workload).backend = Some(Arc::clone(backend));
    }

    pub(super) fn workload(&mut self, guid: Guid) -> &mut Workload {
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

    /// Takes a `child` link from the layer in row `id` to a workload.
    pub(super) fn claim(&mut self, id: LayerId, layer_guid: Guid, workload: Guid) {
        let layer = &mut self.layers[id.index()];
        let network = &mut self.networks[layer.network.index()];
        if network.current != Some(id) {
            return self.claim_later(layer_guid, workload);
        }

        let claimer = match &mut network.description {
            Description::Late { since, pairing } if workload < *since => {
                // Once every layer has claimed every workload, a new one is an input's or an output's.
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

    pub(super) fn claim_later(&mut self, layer: Guid, workload: Guid) {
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

    /// A workload of this network has run after its inference's end event, as only asynchronous ones do.
    pub(crate) fn note_asynchronous(&mut self, network: NetworkId) {
        self.networks[network.index()].mode = Mode::Asynchronous;
    }

    /// Whether nothing runs after this workload in an asynchronous inference. False if that is not known.
    pub(crate) fn runs_last(&self, network: Option<Guid>, workload: Guid) -> bool {
        let Some(network) = self.network_ids.get(&network).map(|id| self.network(*id)) else {
            return false;
        };
        let last = match &network.description {
            Description::Absent => None,
            Description::AtLoad { last_workload } => *last_workload,
            Description::Late { pairing, .. } => pairing
                .last_pair(Mode::Asynchronous)
                .map(|(_, workload)| workload),
        };
        // If the last layer feeds nothing, the description was cut short, and more layers may follow.
        last == Some(workload)
            && self
                .owner_in(Mode::Asynchronous, network, workload)
                .is_some_and(|layer| self.layer(layer).has_consumer)
    }

    /// A workload's layer, if that is certain.
    pub(crate) fn owner(&self, network: &Network, guid: Guid) -> Option<LayerId> {
        self.owner_in(network.mode, network, guid)
    }

    fn owner_in(&self, mode: Mode, network: &Network, guid: Guid) -> Option<LayerId> {
        let workload = self.workloads.get(&guid)?;
        let by_guid = |layer| network.layers.get(&layer).copied();
        match (workload.layer, workload.claimer, network.pairing()) {
            (Some(layer), ..) => Some(layer),
            (_, Claimer::Own(layer), _) => by_guid(layer),
            (_, _, Some(pairing)) if pairing.has(guid) => pairing.owner(guid, mode),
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
                .is_some_and(|before| self.is_enqueued(before));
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

    /// Notes the number of layers. A description at load is complete by the time that the network runs.
    fn note_size(&mut self, id: NetworkId) {
        let network = &self.networks[id.index()];
        if let (Some(guid), Description::AtLoad { .. }) = (network.guid, &network.description) {
            self.learnt
                .push(Learnt::Network(guid, Some(network.layer_count())));
        }
    }
}
