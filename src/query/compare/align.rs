//! Pairs the layers of two networks by kind and order, as a diff pairs lines.
//!
//! Names are weak evidence: the TfLite parser numbers layers, so one inserted operator renames all that follow.
//! We therefore find the alignment with the best score, by the Needleman-Wunsch algorithm. Each pair of one kind
//! scores 1, and a like name, shape or time only decides between alignments that are otherwise as good.

use rustc_hash::FxHashMap;

use super::figure::typical;
use super::network::{Layer, Network};
use super::pairing::{Pair, by_key};
use crate::model::LayerKind;
use crate::model::layer_name::OperatorName;

/// The size of the table of scores. In a network too large for it, a layer may move by only a part of the length.
const MAX_CELLS: usize = 1 << 24;
/// Backends and precisions add, drop and fuse layers of these kinds, so they do not tell one model from another.
const LIGHT_KINDS: [&str; 7] = [
    "RELU",
    "Reshape",
    "Quantize",
    "Dequantize",
    "Convert",
    "Activation",
    "Debug",
];

/// A layer, with what its score is made from.
#[derive(Clone, Copy)]
struct Item<'a> {
    layer: &'a Layer,
    /// Equal numbers stand for equal kinds, and for equal names. The kind is absent if it is not known.
    kind: Option<usize>,
    name: usize,
    /// The name holds the layer's position, so it can match by chance.
    is_numbered: bool,
    /// Its operator's place in the model, or else that of the layer before.
    operator: usize,
    nanos: f32,
    share: f32,
}

fn items<'a>(
    network: &'a Network,
    family: Family,
    numbers: &mut FxHashMap<&'a str, usize>,
) -> Vec<Item<'a>> {
    let mut number = |text| {
        let next = numbers.len();
        *numbers.entry(text).or_insert(next)
    };
    let size_ns = network.size_ns().max(1.0);
    let mut operator = 0;
    let mut items = Vec::new();
    for layer in network.layers.iter().filter(|it| it.kind.computes()) {
        let parsed = OperatorName::parse(&layer.name);
        operator = parsed.map_or(operator, |name| name.operator);
        let nanos = typical(&layer.fastest).max(1.0);
        items.push(Item {
            layer,
            kind: has_kind(layer).then(|| number(family(layer))),
            name: number(layer.key()),
            is_numbered: parsed.is_some() || layer.name.contains('#'),
            operator,
            nanos: nanos as f32,
            share: (nanos / size_ns) as f32,
        });
    }
    items
}

/// Gives the kinds that can be paired one name.
type Family = fn(&Layer) -> &str;

/// LiteRT's XNNPACK runs a 1x1 convolution as a fully connected layer, and has one kind for RELU and RELU6.
fn family(sides: [&Network; 2]) -> Family {
    match sides.iter().any(|side| side.is_averaged) {
        true => |layer| match layer.kind.as_str() {
            "FullyConnected" => "Conv2D",
            "RELU6" => "RELU",
            kind => kind,
        },
        false => |layer| layer.kind.as_str(),
    }
}

fn has_kind(layer: &Layer) -> bool {
    layer.kind.as_str() != LayerKind::UNNAMED
}

/// `None` if the two cannot be the same layer.
fn score(old: &Item<'_>, new: &Item<'_>) -> Option<f32> {
    let name = match old.name == new.name {
        true if new.is_numbered => 0.1,
        true => 1.0,
        false if old.kind.zip(new.kind).is_some_and(|(old, new)| old != new) => return None,
        false => 0.0,
    };
    let shape = match (&old.layer.operator, &new.layer.operator) {
        (Some(old), Some(new)) if old.output_shape == new.output_shape => 0.3,
        _ => 0.0,
    };
    // Another backend scales every time, and a heavy new layer shrinks every share, so either may be the one to agree.
    let ratio = |a: f32, b: f32| a.min(b) / a.max(b);
    let time = ratio(old.nanos, new.nanos).max(ratio(old.share, new.share));
    Some(1.0 + name + shape + 0.5 * time * time)
}

#[derive(Clone, Copy)]
enum Step {
    Both,
    Remove,
    Add,
}

/// The best alignment of two lists, and its score.
fn best<'a>(before: &[Item<'a>], after: &[Item<'a>]) -> (f32, Vec<Pair<'a, Layer>>) {
    // Each row of the table has only the columns near the diagonal. They must reach those of the row before.
    let rows = before.len() + 1;
    let reach = (MAX_CELLS / rows / 2).max(after.len() / before.len().max(1) + 1);
    let columns = |row: usize| {
        let diagonal = row * after.len() / before.len().max(1);
        diagonal.saturating_sub(reach)..=(diagonal + reach).min(after.len())
    };

    let mut steps: Vec<Vec<Step>> = Vec::with_capacity(rows);
    let mut above = vec![f32::NEG_INFINITY; after.len() + 1];
    let mut scores = above.clone();
    for row in 0..rows {
        let mut left = f32::NEG_INFINITY;
        let cell = |column: usize| {
            let mut best = match (row, column) {
                (0, 0) => (0.0, Step::Both),
                _ if left >= above[column] => (left, Step::Add),
                _ => (above[column], Step::Remove),
            };
            if row > 0
                && column > *columns(row - 1).start()
                && let Some(score) = score(&before[row - 1], &after[column - 1])
                && above[column - 1] + score > best.0
            {
                best = (above[column - 1] + score, Step::Both);
            }
            (left, scores[column]) = (best.0, best.0);
            best.1
        };
        steps.push(columns(row).map(cell).collect());
        std::mem::swap(&mut above, &mut scores);
    }

    let mut pairs = Vec::new();
    let (mut row, mut column) = (before.len(), after.len());
    while (row, column) != (0, 0) {
        let step = steps[row][column - columns(row).start()];
        row -= usize::from(!matches!(step, Step::Add));
        column -= usize::from(!matches!(step, Step::Remove));
        pairs.push(match step {
            Step::Both => Pair::Both(before[row].layer, after[column].layer),
            Step::Remove => Pair::Removed(before[row].layer),
            Step::Add => Pair::Added(after[column].layer),
        });
    }
    pairs.reverse();
    (above[after.len()], pairs)
}

/// Every layer of the two networks, in pairs where it can be.
pub(super) fn layers<'a>(before: &'a Network, after: &'a Network) -> Vec<Pair<'a, Layer>> {
    let by_name = by_key(&before.layers, &after.layers, Layer::key);
    if by_name.iter().all(|pair| matches!(pair, Pair::Both(..))) {
        return by_name;
    }

    let mut numbers = FxHashMap::default();
    let family = family([before, after]);
    let mut sides = [before, after].map(|network| items(network, family, &mut numbers));
    let as_run = best(&sides[0], &sides[1]);
    // Arm NN runs a model's branches in an order of its own, and LiteRT in the model's.
    for items in &mut sides {
        items.sort_by_key(|item| item.operator);
    }
    let as_in_model = best(&sides[0], &sides[1]);
    let (_, mut pairs) = match as_in_model.0 > as_run.0 {
        true => as_in_model,
        false => as_run,
    };

    let others = |network: &'a Network| network.layers.iter().filter(|it| !it.kind.computes());
    pairs.extend(by_key(others(before), others(after), |layer| &layer.kind));
    pairs
}

/// How much two networks have in common, from 0 to 1: the share of their layers that have a match in kind or in name.
pub(super) fn likeness(before: &Network, after: &Network) -> f64 {
    let sides = [before, after];
    let has_kinds = sides.iter().all(|side| side.layers.iter().all(has_kind));
    let [before, after] = sides.map(|network| {
        let is_light = |layer: &Layer| {
            LIGHT_KINDS
                .iter()
                .any(|it| layer.kind.as_str().starts_with(it))
        };
        let is_telling = |layer: &&Layer| layer.kind.computes() && !(has_kinds && is_light(layer));
        Vec::from_iter(network.layers.iter().filter(is_telling))
    });
    let matches = |key: fn(&Layer) -> &str| {
        let pairs = by_key(before.iter().copied(), after.iter().copied(), key);
        before.len() + after.len() - pairs.len()
    };
    let matched = match has_kinds {
        true => matches(family(sides)).max(matches(Layer::key)),
        false => before.len().min(after.len()),
    };
    match before.len() + after.len() {
        0 => 1.0,
        all => 2.0 * matched as f64 / all as f64,
    }
}
