//! Resetting the screen's statistics. A second profile counts from the reset, and the whole capture's totals go on.

use std::sync::Arc;

use super::{Layer, Network, Profile, Timings};

impl Profile {
    /// From now on, [`counted`](Self::counted) covers only the inferences that are yet to come.
    pub(crate) fn start_afresh(&mut self) {
        self.edition += 1;
        self.fresh = Some(Box::new(Self {
            networks: self.networks.iter().map(Network::without_runs).collect(),
            layers: self.layers.iter().map(Layer::without_runs).collect(),
            ..Self::default()
        }));
    }

    /// Undoes [`start_afresh`](Self::start_afresh).
    pub(crate) fn count_all(&mut self) {
        self.edition += 1;
        self.fresh = None;
    }

    pub(crate) fn is_afresh(&self) -> bool {
        self.fresh.is_some()
    }

    /// The totals that the screen shows. Those since a reset have no chart and no recent inferences.
    pub(crate) fn counted(&self) -> &Self {
        self.fresh.as_deref().unwrap_or(self)
    }
}

impl Network {
    fn without_runs(&self) -> Self {
        Self {
            name: self.name.clone(),
            layers: self.layers.clone(),
            model: self.model.clone(),
            preparation: self.preparation,
            averages: self.averages,
            ..Self::default()
        }
    }
}

impl Layer {
    fn without_runs(&self) -> Self {
        let kernels = self
            .kernels
            .iter()
            .map(|(name, _)| (Arc::clone(name), Timings::default()));
        Self {
            name: Arc::clone(&self.name),
            kind: self.kind.clone(),
            backend: self.backend.clone(),
            operator: self.operator.clone(),
            producers: self.producers.clone(),
            consumers: self.consumers.clone(),
            timings: Timings::default(),
            kernels: kernels.collect(),
            ..*self
        }
    }
}
