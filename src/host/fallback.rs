//! Layers that an accelerated backend could not take, and left to the slow reference one.

use std::sync::Arc;

use super::Facts;
use crate::model::layer_name::REFERENCE_BACKEND;
use crate::model::{FindingKind, LayerKind, NetworkId, text, units};

/// The finding lists at most this many layers by name.
const NAMED: usize = 4;

/// The backends of one network's layers, as they become known.
#[derive(Default)]
pub(super) struct Fallbacks {
    accelerated: Option<Arc<str>>,
    count: usize,
    names: Vec<String>,
}

impl Fallbacks {
    /// Notes where a layer runs, and reports the network if it mixes the reference backend with another.
    pub(super) fn note(
        &mut self,
        network: NetworkId,
        (name, kind): (&str, &LayerKind),
        backend: &Arc<str>,
        facts: &mut Facts<'_>,
    ) {
        if !kind.computes() {
            return;
        }
        if &**backend == REFERENCE_BACKEND {
            self.count += 1;
            if self.names.len() < NAMED {
                self.names.push(text::shorten(name, 40, "..").into());
            }
        } else if self.accelerated.is_none() {
            self.accelerated = Some(Arc::clone(backend));
        } else {
            return;
        }

        let (Some(accelerated), 1..) = (&self.accelerated, self.count) else {
            return;
        };
        let names = units::first_of(&self.names, NAMED, self.count);
        let layers = units::count(self.count, "layer");
        let message = format_args!(
            "{layers} fell back from {accelerated} to {REFERENCE_BACKEND}, which is not optimised: {names}. \
             Arm NN warns of the reason for each as it optimises the network"
        );
        facts.report_on_network(network, FindingKind::Fallback, message);
    }
}
