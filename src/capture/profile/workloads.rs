//! From a profile's events to layers: their names, backends and operators, and what their times measure.

use rustc_hash::FxHashMap;

use super::tree::{Details, Event};
use crate::model::layer_name::stated_kind;
use crate::model::{Arithmetic, LayerKind, Measure, Operator};
use crate::wire::profile::Layer;

/// What workloads' names start with, on each backend.
const BACKENDS: [(&str, &str); 5] = [
    ("Ref", "CpuRef"),
    ("Neon", "CpuAcc"),
    ("Cl", "GpuAcc"),
    ("GpuFsa", "GpuFsa"),
    ("EthosN", "EthosNAcc"),
];
const GPU_TIMER: &str = "OpenClKernelTimer/";
const CPU_TIMER: &str = "NeonKernelTimer/";

/// A layer, with the events that hold its times.
pub(super) struct Workload<'a> {
    pub(super) layer: Layer,
    pub(super) event: &'a Event,
    pub(super) kernels: Vec<&'a Event>,
}

/// The layers of an inference, in the order in which they run.
pub(super) fn of<'a>(inference: &'a Event, graph: &[Details]) -> Vec<Workload<'a>> {
    let is_parent =
        |event: &&Event| ["Execute", "layer_measurements"].contains(&event.name.as_str());
    let parent = inference
        .children
        .iter()
        .find(is_parent)
        .unwrap_or(inference);
    let details: FxHashMap<_, _> = graph
        .iter()
        .map(|details| (&details.guid, details))
        .collect();

    let mut workloads: Vec<Workload<'_>> = Vec::new();
    for event in &parent.children {
        if event.name == "Working Memory Allocation" || event.name.starts_with("Prepare") {
            continue;
        }
        let mut layer = named(&event.name);
        if let Some(details) = event.guid.as_ref().and_then(|guid| details.get(guid)) {
            layer.operator = Some(operator(details, &layer.kind));
        }
        let mut kernels = Vec::new();
        find_kernels(event, &mut kernels);
        layer.kernels = kernels
            .iter()
            .map(|timer| {
                timer
                    .name
                    .split_once(": ")
                    .map_or(&*timer.name, |(_, name)| name)
                    .into()
            })
            .collect();
        workloads.push(Workload {
            layer,
            event,
            kernels,
        });
    }

    number_repeats(&mut workloads);
    set_measures(&mut workloads);
    place_copies(&mut workloads);
    workloads
}

/// A copy's name has no backend. A timeline gives it that of the layers beside it.
fn place_copies(workloads: &mut [Workload<'_>]) {
    let first = workloads
        .iter()
        .find(|workload| !workload.layer.backend.is_empty());
    let mut backend = first
        .map(|workload| workload.layer.backend.clone())
        .unwrap_or_default();
    for Workload { layer, .. } in workloads {
        if !layer.backend.is_empty() {
            backend.clone_from(&layer.backend);
        } else if layer.kind == LayerKind::COPY {
            layer.backend.clone_from(&backend);
        }
    }
}

fn is_timer(event: &Event) -> bool {
    event.name.starts_with(GPU_TIMER) || event.name.starts_with(CPU_TIMER)
}

/// An event's own kernel timers. If it has none, those of the events inside it.
fn find_kernels<'a>(event: &'a Event, kernels: &mut Vec<&'a Event>) {
    if event.children.iter().any(is_timer) {
        return kernels.extend(event.children.iter().filter(|child| is_timer(child)));
    }
    for child in &event.children {
        find_kernels(child, kernels);
    }
}

/// Reads `RefSoftmaxWorkload_Execute`, before which newer releases put the layer's name and `_`.
fn named(event: &str) -> Layer {
    let full = event.strip_suffix("_Execute").unwrap_or(event);
    let (own_name, workload) = match full.rsplit_once('_') {
        Some((name, workload))
            if workload.ends_with("Workload") || workload.starts_with("CopyMem") =>
        {
            (name, workload)
        }
        _ => ("", full),
    };
    let backend = BACKENDS
        .iter()
        .find_map(|(prefix, backend)| Some((workload.strip_prefix(prefix)?, *backend)));
    let (class, backend) = backend
        .filter(|(class, _)| class.starts_with(char::is_uppercase))
        .unwrap_or((workload, ""));

    let class = ["Workload", "Float32", "Float16", "Float", "Uint8"]
        .iter()
        .fold(class, |class, end| class.strip_suffix(end).unwrap_or(class));
    let kind = match class {
        "Convolution2d" => "Conv2D",
        "DepthwiseConvolution" | "DepthwiseConvolution2d" => "DepthwiseConv2D",
        _ if class.ends_with("MemGeneric") => LayerKind::COPY,
        _ => class,
    };
    Layer {
        name: if own_name.is_empty() {
            workload
        } else {
            own_name
        }
        .into(),
        kind: stated_kind(own_name).unwrap_or(kind).into(),
        backend: backend.into(),
        ..Layer::default()
    }
}

fn operator(details: &Details, kind: &str) -> Operator {
    let mut operator = Operator {
        input_shape: details.input.clone(),
        output_shape: details.output.clone(),
        data_type: details.data_type.clone(),
        stride: details.stride,
        ..Operator::default()
    };
    let arithmetic = match kind {
        "Conv2D" => Arithmetic::Convolution,
        "DepthwiseConv2D" => Arithmetic::Depthwise,
        "FullyConnected" => Arithmetic::FullyConnected,
        _ => return operator,
    };
    if let Some(weights) = &details.weights {
        operator.count_macs(arithmetic, weights);
        operator.kernel = match weights.0[..] {
            [_, _, height, width]
                if details.is_channels_first && arithmetic == Arithmetic::Convolution =>
            {
                Some([height, width])
            }
            [_, height, width, _] => Some([height, width]),
            _ => None,
        };
    }
    operator
}

/// Older releases name only the sort of workload, so each of a sort gets its place: `#2`.
fn number_repeats(workloads: &mut [Workload<'_>]) {
    let mut counts: FxHashMap<String, (usize, usize)> = FxHashMap::default();
    for workload in &*workloads {
        counts.entry(workload.layer.name.clone()).or_default().0 += 1;
    }
    for Workload { layer, .. } in workloads {
        if let Some((2.., seen)) = counts.get_mut(&layer.name)
            && stated_kind(&layer.name).is_none()
        {
            *seen += 1;
            layer.name += &format!(" #{seen}");
        }
    }
}

/// A GPU's layer is timed by its kernels, unless the GPU's timers all read zero.
fn set_measures(workloads: &mut [Workload<'_>]) {
    let mut timers = workloads.iter().flat_map(|workload| &workload.kernels);
    let has_gpu_times = timers.any(|timer| {
        timer.name.starts_with(GPU_TIMER) && timer.durations.iter().any(|time| *time > 0)
    });

    let mut is_after_gpu = false;
    for Workload { layer, .. } in workloads {
        let is_on_gpu = layer.backend.starts_with("Gpu");
        layer.measure = match (is_on_gpu, has_gpu_times) {
            (true, true) => Measure::Kernels,
            (true, false) => Measure::Enqueue,
            (false, _) if is_after_gpu => Measure::Wait,
            (false, _) => Measure::Work,
        };
        is_after_gpu = is_on_gpu;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_release_names_its_workloads_in_its_own_way() {
        for (event, expected) in [
            (
                "RefConvolution2dFloat32Workload_Execute",
                ["RefConvolution2dFloat32Workload", "Conv2D", "CpuRef"],
            ),
            (
                "NeonPooling2dWorkload_Execute",
                ["NeonPooling2dWorkload", "Pooling2d", "CpuAcc"],
            ),
            (
                "Conv2D:0:0:RELU_RefActivationWorkload_Execute",
                ["Conv2D:0:0:RELU", "RELU", "CpuRef"],
            ),
            (
                "my_conv_ClConvolution2dWorkload_Execute",
                ["my_conv", "Conv2D", "GpuAcc"],
            ),
            ("CopyMemGeneric_Execute", ["CopyMemGeneric", "MemCopy", ""]),
        ] {
            let layer = named(event);
            assert_eq!([layer.name, layer.kind, layer.backend], expected);
        }
    }
}
