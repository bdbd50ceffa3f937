//! What a layer's name says of it. Arm NN's timeline has no other word on what a layer does.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;

/// A sort of operator, such as `Conv2D`, by which layers are added up.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct LayerKind(Arc<str>);

impl LayerKind {
    pub(crate) const CONSTANT: &str = "Constant";
    pub(crate) const INPUT: &str = "Input";
    pub(crate) const OUTPUT: &str = "Output";
    pub(crate) const COPY: &str = "MemCopy";
    pub(crate) const UNNAMED: &str = "(unnamed)";

    pub(crate) fn new(name: &str) -> Self {
        Self(name.into())
    }

    /// The kind that the name [states](stated_kind), or else its stem: `Conv` for `/block1/Conv_12`.
    pub(crate) fn of_layer(name: &str) -> Self {
        let last = name.rsplit('/').next().unwrap_or(name);
        let stem = last.trim_end_matches(|c: char| c.is_ascii_digit() || "_-.:# ".contains(c));
        Self::new(stated_kind(name).unwrap_or(if stem.is_empty() { name } else { stem }))
    }

    /// Its name.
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

/// A name that the TfLite parser made: `Conv2D:0:10`, `Conv2D:0:10:RELU` or `Activation:RELU:0:4`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ParserName<'a> {
    pub(crate) kind: &'a str,
    pub(crate) subgraph: usize,
    pub(crate) operator: usize,
    /// It is the activation that the model has inside that operator.
    pub(crate) is_fused_activation: bool,
}

impl<'a> ParserName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let parts: Vec<_> = unfused(name).splitn(6, ':').collect();
        let (kind, subgraph, operator, is_fused_activation) = match parts[..] {
            ["Activation", kind, subgraph, operator] => (kind, subgraph, operator, false),
            [kind, subgraph, operator] => (kind, subgraph, operator, false),
            // A helper layer, as in `Reshape_for:FullyConnected:0:11`.
            [kind, owner, subgraph, operator] if owner.parse::<usize>().is_err() => {
                (kind, subgraph, operator, false)
            }
            [_, subgraph, operator, activation] => (activation, subgraph, operator, true),
            _ => return None,
        };
        Some(Self {
            kind,
            subgraph: subgraph.parse().ok()?,
            operator: operator.parse().ok()?,
            is_fused_activation,
        })
    }
}

/// The name of the layer that an optimiser folded others into: `B` for `fused-A-into-B`.
pub(crate) fn unfused(name: &str) -> &str {
    let starts = ["-into-", "-with-"].map(|word| name.rfind(word).map_or(0, |at| at + word.len()));
    &name[starts[0].max(starts[1])..]
}

/// The kind of a layer that Arm NN or its TfLite parser has named.
pub(crate) fn stated_kind(name: &str) -> Option<&str> {
    if name.starts_with("Constant:") {
        Some(LayerKind::CONSTANT)
    } else if name.starts_with("[ ") && name.contains(" -> ") {
        Some(LayerKind::COPY)
    } else {
        ParserName::parse(name).map(|name| name.kind)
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
            ("/layer1/Conv_12", "Conv"),
            ("serving_default_input:0", "serving_default_input"),
            ("42", "42"),
        ] {
            assert_eq!(LayerKind::of_layer(name).as_str(), kind, "{name}");
        }
    }
}
