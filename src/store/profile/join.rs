//! Joining a network's layers to the operators of the model that it was parsed from.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Layer, Profile};
use crate::model::layer_name::ParserName;
use crate::model::{LayerKind, NetworkId, Operator, Shape};
use crate::wire::tflite::{self, Model, Node};

/// Why a network was not made from a model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Mismatch {
    #[error(
        "none of its layers is named after an operator, as the TfLite parser names them (Conv2D:0:3)"
    )]
    NoParserNames,
    #[error("layer {0} is of an operator that the model does not have")]
    NoSuchOperator(Arc<str>),
    #[error("layer {0} is of an operator that is {1} in the model")]
    OtherKind(Arc<str>, &'static str),
    #[error("the model's operator {0}, a {1}, has no layer")]
    NoLayer(usize, &'static str),
    #[error("its input {0} is not one of the model's")]
    OtherInput(Arc<str>),
    #[error("layer {0} gives {1}, and the model's operator {2}")]
    OtherShape(Arc<str>, Shape, Shape),
}

fn node<'a>(model: &'a Model, name: ParserName<'_>) -> Option<&'a Node> {
    model.subgraphs.get(name.subgraph)?.nodes.get(name.operator)
}

/// What the model says of a layer, once the two are known to match.
pub(super) fn operator_of(layer: &Layer, model: &Model) -> Option<Arc<Operator>> {
    let moving = |shape: &Shape, data_type: &str| Operator {
        input_shape: shape.clone(),
        output_shape: shape.clone(),
        data_type: data_type.into(),
        ..Operator::default()
    };
    let operator = match ParserName::parse(&layer.name) {
        Some(name) => {
            let Node { kind, operator } = node(model, name)?;
            match kind {
                _ if name.is_fused_activation => {
                    moving(&operator.output_shape, &operator.data_type)
                }
                // The parser has added this layer beside the operator's own.
                Some(kind) if *kind != name.kind => return None,
                _ => operator.clone(),
            }
        }
        None => {
            let mut ends = model
                .subgraphs
                .iter()
                .flat_map(|graph| graph.inputs.iter().chain(&graph.outputs));
            let tensor = ends.find(|tensor| tensor.name == *layer.name)?;
            moving(&tensor.shape, tensor.data_type)
        }
    };
    Some(Arc::new(operator))
}

impl Profile {
    /// Gives a network's layers their operators, if it was made from this model.
    pub(crate) fn join(&mut self, id: NetworkId, model: &Arc<Model>) -> Result<(), Mismatch> {
        self.check(id, model)?;

        let network = &mut self.networks[id.index()];
        network.model = Some(Arc::clone(model));
        for layer in &network.layers {
            let layer = &mut self.layers[layer.index()];
            if let Some(operator) = operator_of(layer, model) {
                layer.operator = Some(operator);
            }
        }

        self.edition += 1;
        if let Some(fresh) = &mut self.fresh {
            fresh.join(id, model)?;
        }
        Ok(())
    }

    fn check(&self, id: NetworkId, model: &Model) -> Result<(), Mismatch> {
        let mut seen = FxHashSet::default();
        for (_, layer) in self.layers_of(id) {
            if let Some(name) = ParserName::parse(&layer.name)
                && !layer.kind.is_constant()
            {
                check_layer(layer, name, model)?;
                seen.insert((name.subgraph, name.operator));
            }
        }
        if seen.is_empty() {
            return Err(Mismatch::NoParserNames);
        }

        // A description with holes lacks layers and links, so nothing follows from their absence.
        let has_output = self
            .layers_of(id)
            .any(|(_, layer)| layer.kind.as_str() == LayerKind::OUTPUT);
        if !has_output || self.layers_of(id).any(|(_, layer)| !layer.is_named) {
            return Ok(());
        }
        for (index, node) in model
            .subgraphs
            .iter()
            .take(1)
            .flat_map(|graph| &graph.nodes)
            .enumerate()
        {
            if let (Some(kind), 1.., false) =
                (node.kind, node.operator.macs, seen.contains(&(0, index)))
            {
                return Err(Mismatch::NoLayer(index, kind));
            }
        }
        for (_, layer) in self.layers_of(id) {
            if layer.kind.as_str() == LayerKind::INPUT && operator_of(layer, model).is_none() {
                return Err(Mismatch::OtherInput(Arc::clone(&layer.name)));
            }
        }
        Ok(())
    }
}

fn check_layer(layer: &Layer, name: ParserName<'_>, model: &Model) -> Result<(), Mismatch> {
    let layer_name = || Arc::clone(&layer.name);
    let node = node(model, name).ok_or_else(|| Mismatch::NoSuchOperator(layer_name()))?;
    if name.is_fused_activation || !tflite::is_certain_kind(name.kind) {
        return Ok(());
    }
    if node.kind != Some(name.kind) {
        return Err(Mismatch::OtherKind(
            layer_name(),
            node.kind.unwrap_or("of another kind"),
        ));
    }
    match &layer.operator {
        Some(told) if told.output_shape != node.operator.output_shape => Err(Mismatch::OtherShape(
            layer_name(),
            told.output_shape.clone(),
            node.operator.output_shape.clone(),
        )),
        _ => Ok(()),
    }
}
