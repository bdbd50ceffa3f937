//! Layer timings as CSV: a row for each execution.

use std::io;

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::csv::{inert, quoted_columns};
use super::sink::Sink;
use crate::engine::Tap;
use crate::model::{Fact, Inference, KernelRun, LayerId, LayerKind, PacketNo, TargetId};
use crate::store::TargetData;

const HEADER: &str = "target,network,inference,layer,kind,backend,measures,macs,thread,start_ns,duration_ns,kernels\n";

pub(super) struct LayerRows {
    sink: Sink,
    /// The columns that are the same in each of a layer's rows, quoted once.
    middles: FxHashMap<TargetId, FxHashMap<Option<LayerId>, Vec<u8>>>,
}

impl LayerRows {
    pub(super) fn new(mut sink: Sink) -> Self {
        sink.bytes.extend_from_slice(HEADER.as_bytes());
        Self {
            sink,
            middles: FxHashMap::default(),
        }
    }

    fn add(&mut self, data: &TargetData, inference: &Inference) {
        let middles = self.middles.entry(data.target.id).or_default();
        // An inference whose start was lost has no number.
        let number = if inference.number > 0 {
            inference.number.to_string()
        } else {
            String::new()
        };
        let network = data.profile.network_name(inference.network);
        // Quoting is slow, so plain names skip it. Only a network in a gator capture has a program's name in its own.
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b' ';
        let start = match network.bytes().all(is_plain) {
            true => format!("{},{network},{number},", data.target.id).into_bytes(),
            false => quoted_columns([data.target.id.to_string(), inert(network), number]),
        };
        let thread = format!("{},", inference.thread);

        let out = &mut self.sink.bytes;
        let mut digits = itoa::Buffer::new();
        for (run, kernels) in inference.runs_with_kernels() {
            out.extend_from_slice(&start);
            let columns = middles.entry(run.layer);
            out.extend_from_slice(columns.or_insert_with(|| middle(data, run.layer)));
            out.extend_from_slice(thread.as_bytes());
            out.extend_from_slice(digits.format(run.start.0).as_bytes());
            out.push(b',');
            out.extend_from_slice(digits.format(run.nanos).as_bytes());
            out.push(b',');
            if !kernels.is_empty() {
                out.extend(kernels_column(data, kernels));
            }
            out.push(b'\n');
        }
        self.sink.write_if_full();
    }
}

fn middle(data: &TargetData, id: Option<LayerId>) -> Vec<u8> {
    let layer = id.and_then(|id| data.profile.layer(id));
    let operator = layer.and_then(|layer| layer.operator.as_ref());
    let backend = layer.and_then(|layer| layer.backend.as_deref());
    quoted_columns([
        inert(data.profile.layer_name(id)),
        inert(layer.map_or(LayerKind::UNNAMED, |layer| layer.kind.as_str())),
        inert(backend.unwrap_or_default()),
        data.profile.measure(id).name().into(),
        operator.map_or(String::new(), |operator| operator.macs.to_string()),
    ])
}

/// A run's kernels as a JSON array. As rows of their own, they would be counted twice in a sum of `duration_ns`.
fn kernels_column(data: &TargetData, kernels: &[KernelRun]) -> Vec<u8> {
    let kernels = kernels
        .iter()
        .map(|run| json!({ "name": data.profile.kernel_name(run), "duration_ns": run.nanos }));
    let mut column = quoted_columns([Value::from_iter(kernels).to_string()]);
    column.pop();
    column
}

impl Tap for LayerRows {
    fn fact(&mut self, data: &TargetData, _: Option<PacketNo>, fact: &Fact<'_>) {
        match *fact {
            Fact::Inference(inference) => self.add(data, inference),
            Fact::Backend(layer, ..) | Fact::LayerKind(layer, _) => {
                if let Some(middles) = self.middles.get_mut(&data.target.id) {
                    middles.remove(&Some(layer));
                }
            }
            _ => {}
        }
    }

    fn retire(&mut self, data: &TargetData) {
        self.middles.remove(&data.target.id);
    }

    fn is_done(&self) -> bool {
        self.sink.has_failed()
    }

    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.sink.finish()
    }
}
