//! Joining a network's layers to the operators of the model that it was parsed from.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Layer, Profile};
use crate::model::layer_name::{OperatorName, is_unnamed};
use crate::model::{LayerId, LayerKind, NetworkId, Operator, TensorShape};
use crate::wire::tflite::{self, Model, Node};

/// Why a network was not made from a model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error(
        "none of its layers is named after an operator, as the TfLite parser and delegates name them (Conv2D:0:3, Convolution2d:3)"
    )]
    NoOperatorNames,
    #[error("its layers have no names, and their graph is not the model's")]
    OtherGraph,
    #[error("layer {0} is of an operator that the model does not have")]
    NoSuchOperator(Arc<str>),
    #[error("layer {0} is of an operator that is {1} in the model")]
    OtherKind(Arc<str>, &'static str),
    #[error("the model's operator {0}, a {1}, has no layer")]
    NoLayer(usize, &'static str),
    #[error("its input {0} is not one of the model's")]
    OtherInput(Arc<str>),
    #[error("layer {0} gives {1}, and the model's operator {2}")]
    OtherShape(Arc<str>, TensorShape, TensorShape),
}

/// The operator that a name points at. A delegate's names are taken to be of the main subgraph.
fn node<'a>(model: &'a Model, name: OperatorName<'_>) -> Option<&'a Node> {
    let subgraph = model.subgraphs.get(name.subgraph.unwrap_or(0))?;
    subgraph.nodes.get(name.operator)
}

/// Absent for inputs, outputs and constants, whose names may only look like an operator's.
fn operator_name(layer: &Layer) -> Option<OperatorName<'_>> {
    OperatorName::parse(&layer.name).filter(|_| layer.kind.computes())
}

/// An operator without multiply-accumulates, whose output has the shape of its input.
fn elementwise(shape: &TensorShape, data_type: &str, dynamic_axes: &[usize]) -> Operator {
    Operator {
        input_shape: shape.clone(),
        output_shape: shape.clone(),
        data_type: data_type.into(),
        dynamic_axes: dynamic_axes.into(),
        ..Operator::default()
    }
}

fn activation_of(Node { operator, .. }: &Node) -> Operator {
    elementwise(
        &operator.output_shape,
        &operator.data_type,
        &operator.dynamic_axes,
    )
}

/// The node's kind, if a layer of `kind` is the node's own and not a helper that Arm NN added beside it.
fn own_kind<'a>(node: &Node, kind: &'a str) -> Option<&'a str> {
    match node.kind {
        None => Some(kind),
        // Arm NN has one type for every sort of pooling.
        Some(own) if own == kind || kind == "Pooling2d" && own.ends_with("Pool2D") => Some(own),
        Some(_) => None,
    }
}

/// What the model says of a named layer, once the two are known to match.
pub(super) fn operator_of(layer: &Layer, model: &Model) -> Option<Arc<Operator>> {
    let graphs = model.subgraphs.iter();
    let mut ends = graphs.flat_map(|graph| graph.inputs.iter().chain(&graph.outputs));
    if let Some(tensor) = ends.find(|tensor| tensor.name == *layer.name) {
        return Some(elementwise(&tensor.shape, tensor.data_type, &tensor.dynamic_axes).into());
    }
    let name = operator_name(layer)?;
    let node = node(model, name)?;
    if name.is_activation {
        return Some(activation_of(node).into());
    }
    own_kind(node, name.kind).map(|_| node.operator.clone().into())
}

/// One of the layers that a node becomes: its place in the main subgraph, and whether this is its activation.
type Step = (usize, bool);

impl Profile {
    /// Gives a network's layers their operators, if it was made from this model.
    pub(crate) fn join(&mut self, id: NetworkId, model: &Arc<Model>) -> Result<(), Mismatch> {
        // Each of a network's pooled loads asks again.
        let joined = &self.networks[id.index()].model;
        if joined
            .as_ref()
            .is_some_and(|joined| Arc::ptr_eq(joined, model))
        {
            return Ok(());
        }
        let steps = [true, false]
            .into_iter()
            .find_map(|has_reshapes| self.match_unnamed(id, model, has_reshapes));
        match self.check(id, model) {
            Err(Mismatch::OtherGraph) if steps.is_some() => {}
            checked => checked?,
        }

        let network = &mut self.networks[id.index()];
        network.model = Some(Arc::clone(model));
        for layer in &network.layers {
            // Arm NN 20.08 puts a reshape before a fully connected layer, and gives both the same name.
            let Layer {
                name, consumers, ..
            } = &self.layers[layer.index()];
            let is_reshape = name.starts_with("FullyConnected:")
                && consumers
                    .iter()
                    .any(|next| self.layers[next.index()].name == *name);
            let layer = &mut self.layers[layer.index()];
            if is_reshape {
                layer.kind = LayerKind::new("Reshape");
                continue;
            }
            // A profile's own shapes are those that ran, so a model's defaults do not replace them.
            if let Some(operator) = operator_of(layer, model)
                && layer
                    .operator
                    .as_ref()
                    .is_none_or(|ran| ran.output_shape == operator.output_shape)
            {
                layer.operator = Some(operator);
            }
            if let Some(name) = operator_name(layer)
                && let Some(kind) = node(model, name).and_then(|node| own_kind(node, name.kind))
            {
                layer.kind = LayerKind::new(kind);
            }
        }
        for (layer, (place, is_activation)) in steps.unwrap_or_default() {
            let layer = &mut self.layers[layer.index()];
            let node = &model.subgraphs[0].nodes[place];
            let (kind, operator) = match is_activation {
                true => (node.activation, activation_of(node)),
                false => (node.kind, node.operator.clone()),
            };
            layer.name =
                format!("{} ({}:0:{place})", layer.name, kind.unwrap_or("operator")).into();
            layer.kind = LayerKind::new(kind.unwrap_or(LayerKind::UNNAMED));
            layer.operator = Some(operator.into());
        }

        self.edition += 1;
        if let Some(fresh) = &mut self.fresh {
            fresh.join(id, model)?;
        }
        Ok(())
    }

    /// Finds the operators of unnamed layers by their position in the graph, since Arm NN runs branches
    /// in an order of its own. Absent if the two graphs differ. Layers in parallel branches of equal
    /// length cannot be told apart, and are left out.
    fn match_unnamed(
        &self,
        id: NetworkId,
        model: &Model,
        has_reshapes: bool,
    ) -> Option<Vec<(LayerId, Step)>> {
        let nodes = &model.subgraphs.first()?.nodes;
        let lengths = nodes.iter().map(|node| {
            usize::from(has_reshapes || !node.is_reshape) + usize::from(node.activation.is_some())
        });
        let graph = Vec::from_iter(lengths.zip(nodes.iter().map(|node| node.producers.clone())));
        let mut steps: FxHashMap<_, Vec<Step>> = FxHashMap::default();
        for (place, (before, after)) in positions(&graph).into_iter().enumerate() {
            for nth in 0..graph[place].0 {
                let position = (before + nth, after - nth);
                steps.entry(position).or_default().push((place, nth == 1));
            }
        }

        let layers = Vec::from_iter(self.layers_of(id));
        let place = |id: &LayerId| layers.binary_search_by_key(id, |(id, _)| *id).ok();
        let graph = Vec::from_iter(layers.iter().map(|(_, layer)| {
            (
                steps_in(layer),
                layer.producers.iter().filter_map(place).collect(),
            )
        }));
        let step_count: usize = graph.iter().map(|(length, _)| length).sum();
        if step_count != steps.values().map(Vec::len).sum::<usize>() {
            return None;
        }

        let mut matched = Vec::new();
        for ((id, layer), position) in layers.iter().zip(positions(&graph)) {
            if steps_in(layer) > 0
                && let [step] = steps.get(&position)?[..]
                && is_unnamed(&layer.name)
            {
                matched.push((*id, step));
            }
        }
        Some(matched)
    }

    /// Checks the layers' names against the model.
    fn check(&self, id: NetworkId, model: &Model) -> Result<(), Mismatch> {
        let layers = || self.layers_of(id).map(|(_, layer)| layer);
        let has_unnamed = layers().any(|layer| is_unnamed(&layer.name) && steps_in(layer) > 0);
        let mut seen = FxHashSet::default();
        let mut is_from_delegate = false;
        for layer in layers() {
            let Some(name) = operator_name(layer) else {
                continue;
            };
            // Any application may call a layer `Block:3`, so only a known kind marks a delegate.
            if name.subgraph.is_some() || name.is_activation || tflite::is_certain_kind(name.kind) {
                check_layer(layer, name, model)?;
                seen.insert((name.subgraph, name.operator));
                is_from_delegate |= name.subgraph.is_none();
            }
        }
        match (seen.is_empty(), has_unnamed) {
            (true, true) => return Err(Mismatch::OtherGraph),
            (true, false) => return Err(Mismatch::NoOperatorNames),
            (false, _) => {}
        }

        // A missing layer proves nothing if the description has holes, or if a delegate took only a part.
        let has_output = layers().any(|layer| layer.kind.as_str() == LayerKind::OUTPUT);
        if is_from_delegate || has_unnamed || !has_output || layers().any(|layer| !layer.is_named) {
            return Ok(());
        }
        let nodes = model
            .subgraphs
            .iter()
            .take(1)
            .flat_map(|graph| &graph.nodes);
        for (index, node) in nodes.enumerate() {
            if let Some(kind) = node.kind
                && node.operator.macs > 0
                && !seen.contains(&(Some(0), index))
            {
                return Err(Mismatch::NoLayer(index, kind));
            }
        }
        for layer in layers() {
            if layer.kind.as_str() == LayerKind::INPUT && operator_of(layer, model).is_none() {
                return Err(Mismatch::OtherInput(Arc::clone(&layer.name)));
            }
        }
        Ok(())
    }
}

/// How many of the model's steps a layer runs: 2 with a fused activation, and 0 if it only holds or moves data.
fn steps_in(layer: &Layer) -> usize {
    let is_end = layer.producers.is_empty() || layer.consumers.is_empty();
    if is_end || !layer.kind.computes() || layer.name.starts_with("Reshape_for:") {
        return 0;
    }
    1 + usize::from(layer.name.starts_with("fused-"))
}

/// For each vertex, the longest path that leads to it, and the longest from its start to an output.
/// A vertex is given as its length and the places of its producers, which come before it.
fn positions(graph: &[(usize, Vec<usize>)]) -> Vec<(usize, usize)> {
    let mut positions = vec![(0, 0); graph.len()];
    for (place, (_, producers)) in graph.iter().enumerate() {
        let paths = producers
            .iter()
            .map(|from| positions[*from].0 + graph[*from].0);
        positions[place].0 = paths.max().unwrap_or(0);
    }
    for (place, (length, producers)) in graph.iter().enumerate().rev() {
        positions[place].1 += length;
        for from in producers {
            positions[*from].1 = positions[*from].1.max(positions[place].1);
        }
    }
    positions
}

fn check_layer(layer: &Layer, name: OperatorName<'_>, model: &Model) -> Result<(), Mismatch> {
    let layer_name = || Arc::clone(&layer.name);
    let node = node(model, name).ok_or_else(|| Mismatch::NoSuchOperator(layer_name()))?;
    if name.is_activation || !tflite::is_certain_kind(name.kind) {
        return Ok(());
    }
    if node.kind != Some(name.kind) {
        let kind = node.kind.unwrap_or("of another kind");
        return Err(Mismatch::OtherKind(layer_name(), kind));
    }
    let stored = &node.operator;
    let fixed_sizes = |operator: &Operator| {
        let sizes = operator.output_shape.0.iter().copied().enumerate();
        Vec::from_iter(sizes.filter(|(axis, _)| !stored.dynamic_axes.contains(axis)))
    };
    match &layer.operator {
        Some(ran) if fixed_sizes(ran) != fixed_sizes(stored) => {
            let [ran, stored] = [&**ran, stored].map(|operator| operator.output_shape.clone());
            Err(Mismatch::OtherShape(layer_name(), ran, stored))
        }
        _ => Ok(()),
    }
}
