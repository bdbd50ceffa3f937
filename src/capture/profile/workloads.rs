//! From a profile's events to layers: their names, backends and operators, and what their times measure.

use rustc_hash::FxHashMap;

use super::tree::{Details, Event, GPU_TIMER};
use crate::model::layer_name::{OperatorName, stated_kind};
use crate::model::{LayerKind, Measure, Operator};
use crate::wire::profile::Layer;

/// The prefixes of workloads' names that are not their backend's own name.
const BACKENDS: [(&str, &str); 4] = [
    ("Ref", "CpuRef"),
    ("Neon", "CpuAcc"),
    ("Cl", "GpuAcc"),
    ("EthosN", "EthosNAcc"),
];
/// The first words of Arm NN's layer types. In a workload's name, the backend's prefix ends at one of them.
const TYPE_WORDS: &str = "Abs Activation Add Addition Arg Batch Broadcast Cast Channel Comparison Concat Constant \
    Convert Convolution2d Convolution3d Debug Depth Depthwise Dequantize Detection Division Elementwise Fill Floor \
    Fully Fused Gather Instance L2 Log Logical Lstm Maximum Mean Minimum Multiplication Normalization Pad Permute \
    Pooling2d Pooling3d Pre Prelu Q Quantize Quantized Rank Reduce Reshape Resize Reverse Shape Slice Softmax Space \
    Splitter Stack Strided Subtraction Tile Transpose Unidirectional";
/// Workloads that serve several kinds of layer, which only the layer's name tells apart.
const GENERIC: [&str; 4] = [
    "Activation",
    "ElementwiseBinary",
    "ElementwiseUnary",
    "Pooling2d",
];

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

/// A copy's name has no backend. Give each copy the backend of its neighbours, as a timeline does.
fn place_copies(workloads: &mut [Workload<'_>]) {
    let mut backends = workloads.iter().map(|workload| &workload.layer.backend);
    let mut backend = backends
        .find(|name| !name.is_empty())
        .cloned()
        .unwrap_or_default();
    for Workload { layer, .. } in workloads {
        if !layer.backend.is_empty() {
            backend.clone_from(&layer.backend);
        } else if layer.kind == LayerKind::COPY {
            layer.backend.clone_from(&backend);
        }
    }
}

/// An event's own kernel timers. If it has none, those of the events inside it.
fn find_kernels<'a>(event: &'a Event, kernels: &mut Vec<&'a Event>) {
    if event.children.iter().any(Event::is_timer) {
        return kernels.extend(event.children.iter().filter(|child| child.is_timer()));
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
    let (backend, class) = split_backend(workload);
    let class = ["Workload", "Float32", "Float16", "Float", "Uint8"]
        .iter()
        .fold(class, |class, end| class.strip_suffix(end).unwrap_or(class));
    let by_name = LayerKind::of_layer(own_name);
    // A delegate's name gives a kind, and so does a name whose stem we know by a synonym.
    let names_kind =
        OperatorName::parse(own_name).is_some() || !own_name.contains(by_name.as_str());
    let kind = match class {
        _ if stated_kind(own_name).is_some() => by_name,
        _ if GENERIC.contains(&class) && names_kind => by_name,
        _ if class.ends_with("MemGeneric") => LayerKind::new(LayerKind::COPY),
        _ => LayerKind::new(class),
    };
    Layer {
        name: if own_name.is_empty() {
            workload
        } else {
            own_name
        }
        .into(),
        kind: kind.to_string(),
        backend: backend.into(),
        ..Layer::default()
    }
}

/// Splits `AcmeSoftmaxWorkload` into its backend and the rest. The backend is empty if the name has none.
fn split_backend(workload: &str) -> (&str, &str) {
    let starts = workload.match_indices(|c: char| c.is_ascii_uppercase());
    let starts = Vec::from_iter(starts.map(|(at, _)| at));
    let backend = |prefix| BACKENDS.iter().find(|(known, _)| *known == prefix);
    let ends_prefix = |word: &&[usize]| {
        let is_type = TYPE_WORDS
            .split(' ')
            .any(|known| known == &workload[word[0]..word[1]]);
        is_type && workload.ends_with("Workload")
    };
    let known = starts
        .iter()
        .find(|at| backend(&workload[..**at]).is_some());
    let vendor = || Some(&starts.windows(2).find(ends_prefix)?[0]);
    // An unknown type on an unknown backend: take the first word for the backend.
    let first_word = starts
        .get(1)
        .filter(|_| starts.len() > 2 && workload.ends_with("Workload"));
    let (prefix, class) = workload.split_at(*known.or_else(vendor).or(first_word).unwrap_or(&0));
    (backend(prefix).map_or(prefix, |(_, name)| name), class)
}

fn operator(details: &Details, kind: &str) -> Operator {
    let mut operator = Operator {
        input_shape: details.input.clone(),
        output_shape: details.output.clone(),
        data_type: details.data_type.clone(),
        stride: details.stride,
        ..Operator::default()
    };
    if let Some(mut weights) = details.weights.clone() {
        // Move the input channels last, where TfLite has them.
        if details.is_channels_first && kind != "DepthwiseConv2D" && weights.0.len() == 4 {
            weights.0[1..].rotate_left(1);
        }
        operator.count_macs(kind, &[weights]);
    }
    operator
}

/// Older releases name only the type of a workload, so layers that share a name are numbered: `#2`.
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
            (
                "ReLu:3_NeonActivationWorkload_Execute",
                ["ReLu:3", "RELU", "CpuAcc"],
            ),
            (
                "Relu_13_RefActivationWorkload_Execute",
                ["Relu_13", "RELU", "CpuRef"],
            ),
            (
                "act_1_RefActivationWorkload_Execute",
                ["act_1", "Activation", "CpuRef"],
            ),
            (
                "a_SampleDynamicAdditionWorkload_Execute",
                ["a", "Add", "SampleDynamic"],
            ),
            (
                "a_EthosNPreCompiledWorkload_Execute",
                ["a", "PreCompiled", "EthosNAcc"],
            ),
            ("a_AcmeMagicWorkload_Execute", ["a", "Magic", "Acme"]),
            ("CopyMemGeneric_Execute", ["CopyMemGeneric", "MemCopy", ""]),
        ] {
            let layer = named(event);
            assert_eq!([layer.name, layer.kind, layer.backend], expected);
        }
    }
}
