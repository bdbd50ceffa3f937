//! Where each layer runs, and so what its times measure.

use super::Structure;
use crate::host::Facts;
use crate::model::{Fact, FindingKind, LayerId, LayerKind, Measure};
use crate::wire::armnn::timeline::Guid;

impl Structure {
    /// Says where a row's workload runs, and what its times therefore measure. A GPU's workloads only enqueue
    /// kernels, and the first step that needs their result waits for them.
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
