//! The packets of Arm NN's own profile or of LiteRT's benchmark, as the facts that a timeline would give.

use std::sync::Arc;

use super::fallback::Fallbacks;
use super::{Facts, Host};
use crate::model::{
    Channel, ConnId, Fact, FindingKind, Inference, KernelRun, LayerId, LayerInfo, LayerKind,
    LayerRun, Listing, Measure, NetworkId, Phase, Preparation, Timestamp, units,
};
use crate::wire::profile::{self, Benchmark, Dialect, Layer, MAX_NETWORKS, MAX_ROWS, Message};
use crate::wire::{ByteOrder, Dissector, Framing, Reader, Result, Run};

#[derive(Default)]
pub(super) struct ProfileHost {
    networks: Vec<Network>,
    /// The index of the network that packets are about. It is out of range for one past the limit.
    current: usize,
    layers: u32,
    rows: usize,
    /// The last inference, kept so that its buffers are reused.
    inference: Inference,
}

#[derive(Default)]
struct Network {
    /// Each layer, with how many kernels it has.
    layers: Vec<(LayerId, usize)>,
    fallbacks: Fallbacks,
}

impl ProfileHost {
    fn read(&mut self, bytes: &[u8], facts: &mut Facts<'_>) -> Result<()> {
        let r = &mut Reader::quiet(bytes, ByteOrder::Little);
        match profile::read(r)? {
            Message::Network(_) | Message::Benchmark(_) if self.networks.len() == MAX_NETWORKS => {
                self.current = MAX_NETWORKS;
                let message =
                    format_args!("a profile may have {MAX_NETWORKS} networks; more are left out");
                facts.report(FindingKind::Limit, "networks", message);
            }
            Message::Network(preparation) => _ = self.add_network("", preparation, facts),
            Message::Benchmark(benchmark) => self.add_benchmark(&benchmark, facts),
            Message::Resume(network) => {
                self.current = network;
                facts.tell(Fact::Pin);
            }
            Message::Layer(layer) => self.add_layer(&layer, facts),
            Message::Inference { start, nanos } => self.add_inference(r, start, nanos, facts)?,
        }
        Ok(())
    }

    fn add_network(
        &mut self,
        model: &str,
        preparation: Preparation,
        facts: &mut Facts<'_>,
    ) -> NetworkId {
        let id = NetworkId(self.networks.len() as u32);
        self.current = id.index();
        self.networks.push(Network::default());
        let mut name = format!("network {}", self.networks.len());
        if !model.is_empty() {
            name += &format!(", {model}");
        }
        facts.tell(Fact::Network(id, &name));
        facts.tell(Fact::Prepared(id, preparation));
        facts.tell(Fact::Pin);
        id
    }

    fn add_benchmark(&mut self, benchmark: &Benchmark, facts: &mut Facts<'_>) {
        let id = self.add_network(&benchmark.model, benchmark.preparation, facts);
        facts.tell(Fact::Averaged(id, &benchmark.averages));

        let runs = match benchmark.averages.runs {
            Some(runs) => units::count(runs, "run"),
            None => "an unknown number of runs".into(),
        };
        let mut message = format!("LiteRT gives only each layer's average, over {runs}");
        if !benchmark.notes.is_empty() {
            message += &format!(". {}", benchmark.notes);
        }
        facts.report_on_network(id, FindingKind::Averages, format_args!("{message}"));
    }

    fn add_layer(&mut self, layer: &Layer, facts: &mut Facts<'_>) {
        let network_id = NetworkId(self.current as u32);
        let Some(network) = self.networks.get_mut(self.current) else {
            return;
        };
        self.rows += 1 + layer.kernels.len();
        if self.rows > MAX_ROWS {
            let message = format_args!(
                "a profile may have {MAX_ROWS} layers and kernels; the time of more is unattributed"
            );
            return facts.report(FindingKind::Limit, "layers", message);
        }
        let id = LayerId(self.layers);
        self.layers += 1;
        network.layers.push((id, layer.kernels.len()));

        let kind = LayerKind::new(&layer.kind);
        let backend = Arc::from(layer.backend.as_str());
        facts.tell(Fact::Pin);
        facts.tell(Fact::Layer(
            id,
            &LayerInfo {
                network: network_id,
                name: layer.name.as_str().into(),
                is_named: true,
            },
        ));
        facts.tell(Fact::LayerKind(id, &kind));
        facts.tell(Fact::Backend(id, &backend, layer.measure));
        for kernel in &layer.kernels {
            facts.tell(Fact::Kernel(id, kernel));
        }
        if let Some(operator) = &layer.operator {
            facts.tell(Fact::Operator(id, operator));
        }

        if !backend.is_empty() {
            network
                .fallbacks
                .note(network_id, (&layer.name, &kind), &backend, facts);
        }
        if layer.measure == Measure::Enqueue {
            let message = format_args!(
                "this profile has no times from the GPU's own timers, so a layer's time is only that of enqueueing its \
                 kernels. The GPU's time lands on the step that waits for it, which is not ranked"
            );
            facts.report_on_network(network_id, FindingKind::EnqueueTimes, message);
        }
    }

    fn add_inference(
        &mut self,
        r: &mut Reader<'_, ()>,
        start: Timestamp,
        nanos: Option<u64>,
        facts: &mut Facts<'_>,
    ) -> Result<()> {
        let Some(network) = self.networks.get(self.current) else {
            return Ok(());
        };
        let Inference { runs, kernels, .. } = &mut self.inference;
        runs.clear();
        kernels.clear();
        while !r.is_empty() {
            let run = profile::run(r, |layer, kernel, nanos| {
                if let Some(&(layer, count)) = network.layers.get(layer)
                    && kernel < count
                {
                    kernels.push(KernelRun {
                        layer,
                        kernel,
                        nanos,
                    });
                }
            })?;
            let layer = network.layers.get(run.layer).map(|(id, _)| *id);
            runs.push(LayerRun {
                layer,
                start: start.plus(run.offset_ns),
                nanos: run.nanos,
            });
        }

        self.inference.number += 1;
        self.inference.network = NetworkId(self.current as u32);
        self.inference.whole = nanos.map(|nanos| (start, nanos));
        facts.tell(Fact::Inference(&self.inference));
        Ok(())
    }
}

impl Host for ProfileHost {
    fn opened(&mut self, _: ConnId, _: Channel, facts: &mut Facts<'_>) {
        facts.tell(Fact::Phase(Phase::Active));
        facts.tell(Fact::Listed(Listing::Complete));
    }

    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        if run.framing != Framing::Profile {
            return;
        }
        for (number, packet) in run.packets() {
            facts.packet = Some(number);
            if let Err(error) = self.read(packet.bytes, facts) {
                facts.malformed(packet, error);
            }
        }
    }

    fn closed(&mut self, _: ConnId, _: &mut Facts<'_>) {}

    fn dissector(&self) -> Arc<dyn Dissector> {
        Arc::new(Dialect)
    }

    fn weight(&self) -> usize {
        self.rows * size_of::<(LayerId, usize)>()
    }
}
