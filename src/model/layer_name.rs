//! Reading a layer's kind and operator from its name. Arm NN's timeline does not send a layer's type.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// The name of Arm NN's unoptimised backend, which runs any layer.
pub(crate) const REFERENCE_BACKEND: &str = "CpuRef";

/// The TfLite parser's name for a kind, and its other names: in Arm NN's layer types, which the
/// delegates and the workloads use, and in ONNX.
const SYNONYMS: [(&str, &[&str]); 26] = [
    ("Add", &["Addition"]),
    ("AveragePool2D", &["AveragePool", "GlobalAveragePool"]),
    ("BatchToSpaceND", &["BatchToSpaceNd"]),
    ("Concatenation", &["Concat"]),
    (
        "Constant",
        &["ConstantFilter", "ConstantWeights", "ConstantBias"],
    ),
    ("Conv2D", &["Convolution2d", "Conv"]),
    ("Conv3D", &["Convolution3d"]),
    (
        "DepthwiseConv2D",
        &["DepthwiseConvolution2d", "DepthwiseConvolution"],
    ),
    ("Div", &["Division"]),
    ("ELU", &["Elu"]),
    ("FullyConnected", &["Gemm", "MatMul"]),
    ("HARDSWISH", &["HardSwish"]),
    ("LEAKYRELU", &["LeakyReLu", "LeakyRelu"]),
    ("MaxPool2D", &["MaxPool"]),
    ("Mul", &["Multiplication"]),
    ("Pack", &["Stack"]),
    ("RELU", &["ReLu", "Relu"]),
    ("RELU6", &["BoundedReLu"]),
    ("SIGMOID", &["Sigmoid"]),
    ("SpaceToBatchND", &["SpaceToBatchNd"]),
    ("Split", &["Splitter"]),
    ("Sub", &["Subtraction"]),
    ("TANH", &["TanH", "Tanh"]),
    ("TransposeConv", &["TransposeConvolution2d"]),
    (
        "UnidirectionalSequenceLSTM",
        &["UnidirectionalSequenceLstm"],
    ),
    ("Unpack", &["SplitterUnpack"]),
];
/// The activations that a model can hold inside another operator.
const FUSED_ACTIVATIONS: [&str; 4] = ["RELU", "RELU6", "SIGMOID", "TANH"];
/// What a layer without a name is called, before its position.
const BY_POSITION: &str = "unnamed #";

/// A sort of operator, such as `Conv2D`, by which layers are added up. It always has the TfLite
/// parser's name, so that totals agree however a model was loaded.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Default)]
pub struct LayerKind(Arc<str>);

impl LayerKind {
    pub(crate) const CONSTANT: &str = "Constant";
    pub(crate) const INPUT: &str = "Input";
    pub(crate) const OUTPUT: &str = "Output";
    pub(crate) const COPY: &str = "MemCopy";
    pub(crate) const UNNAMED: &str = "(unnamed)";

    pub(crate) fn new(name: &str) -> Self {
        Self(parser_kind(name).into())
    }

    /// The kind that a layer's name gives, or else the name's stem: `dense` for `/block1/dense_12`.
    pub(crate) fn of_layer(name: &str) -> Self {
        if is_unnamed(name) {
            return Self::new(Self::UNNAMED);
        }
        let last = unfused(name).rsplit('/').next().unwrap_or(name);
        let stem = last.trim_end_matches(|c: char| c.is_ascii_digit() || "_-.:# ".contains(c));
        let stated = stated_kind(name).or_else(|| Some(OperatorName::parse(name)?.kind));
        Self::new(stated.unwrap_or(if stem.is_empty() { name } else { stem }))
    }

    /// The kind's name.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.as_str() == Self::CONSTANT
    }

    /// False for the layers that only hold or move tensors.
    pub(crate) fn computes(&self) -> bool {
        ![Self::CONSTANT, Self::INPUT, Self::OUTPUT, Self::COPY].contains(&self.as_str())
    }
}

impl fmt::Display for LayerKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// The TfLite parser's name for a kind that may go by another.
fn parser_kind(kind: &str) -> &str {
    let known = SYNONYMS.iter().find(|(_, others)| others.contains(&kind));
    known.map_or(kind, |(name, _)| name)
}

/// A layer name that points at an operator of a `.tflite` model. The parser writes `Conv2D:0:10`,
/// `Conv2D:0:10:RELU` and `Activation:RELU:0:4`. The delegates write `Convolution2d:10` and `ReLu:10`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OperatorName<'a> {
    pub(crate) kind: &'a str,
    /// Absent in a delegate's names.
    pub(crate) subgraph: Option<usize>,
    pub(crate) operator: usize,
    /// The layer only applies an activation to that operator's output.
    pub(crate) is_activation: bool,
}

impl<'a> OperatorName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let parts: Vec<_> = unfused(name).splitn(6, ':').collect();
        let (kind, subgraph, operator, is_activation) = match parts[..] {
            [kind, operator] if kind.starts_with(char::is_uppercase) && !kind.contains('/') => {
                let is_activation = FUSED_ACTIVATIONS.contains(&parser_kind(kind));
                (kind, None, operator, is_activation)
            }
            ["Activation", kind, subgraph, operator] | [kind, subgraph, operator] => {
                (kind, Some(subgraph), operator, false)
            }
            // A helper layer, as in `Reshape_for:FullyConnected:0:11`.
            [kind, owner, subgraph, operator] if owner.parse::<usize>().is_err() => {
                (kind, Some(subgraph), operator, false)
            }
            [_, subgraph, operator, activation] => (activation, Some(subgraph), operator, true),
            _ => return None,
        };
        Some(Self {
            kind: parser_kind(kind),
            subgraph: subgraph.map(str::parse).transpose().ok()?,
            operator: operator.parse().ok()?,
            is_activation,
        })
    }
}

/// A layer's name, or its position (from 1) if Arm NN sent a placeholder. Fusing two unnamed layers
/// gives the placeholder `fused--into-`.
pub(crate) fn or_position(name: &Arc<str>, position: usize) -> Arc<str> {
    match name.strip_suffix("<Unnamed>") {
        Some(start) => format!("{start}{BY_POSITION}{position}").into(),
        None if unfused(name).is_empty() => format!("{name}{BY_POSITION}{position}").into(),
        None => Arc::clone(name),
    }
}

/// Whether [`or_position`] made this name.
pub(crate) fn is_unnamed(name: &str) -> bool {
    unfused(name).starts_with(BY_POSITION)
}

/// The name of the layer that an optimiser folded others into: `B` for `fused-A-into-B`.
pub(crate) fn unfused(name: &str) -> &str {
    let starts = ["-into-", "-with-"].map(|word| name.rfind(word).map_or(0, |at| at + word.len()));
    &name[starts[0].max(starts[1])..]
}

/// The kind of a layer that Arm NN or its TfLite parser has named. A delegate's names do not count,
/// since an output tensor may be called `Softmax:0` too.
pub(crate) fn stated_kind(name: &str) -> Option<&str> {
    if name.starts_with("Constant:") {
        Some(LayerKind::CONSTANT)
    } else if name.starts_with("[ ") && name.contains(" -> ") {
        Some(LayerKind::COPY)
    } else {
        let name = OperatorName::parse(name)?;
        name.subgraph.and(Some(name.kind))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_comes_from_each_form_of_name() {
        for (name, kind) in [
            ("Conv2D:0:10", "Conv2D"),
            ("Conv2D:0:10:RELU", "RELU"),
            ("Activation:SIGMOID:0:4", "SIGMOID"),
            ("Reshape_for:FullyConnected:0:11", "Reshape_for"),
            ("fused-Conv2D:0:3:RELU-into-Conv2D:0:3", "Conv2D"),
            ("Constant:model/dense/MatMul;model/add", "Constant"),
            ("[ Conv2D:0:1 (0) -> Pad:0:2 (0) ]", "MemCopy"),
            ("Convolution2d:6", "Conv2D"),
            ("ReverseV2:6", "ReverseV2"),
            ("ConstantFilter:6", "Constant"),
            (
                "fused-ReLu:6-into-DepthwiseConvolution2d:6",
                "DepthwiseConv2D",
            ),
            ("/layer1/Conv_12", "Conv2D"),
            ("fused-Relu_13-into-Conv_12", "Conv2D"),
            ("Relu_13", "RELU"),
            ("fused--into-unnamed #3", "(unnamed)"),
            ("/block1/dense_12", "dense"),
            ("serving_default_input:0", "serving_default_input"),
            ("42", "42"),
        ] {
            assert_eq!(LayerKind::of_layer(name).as_str(), kind, "{name}");
        }
    }
}
