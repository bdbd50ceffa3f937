//! Compares two networks: their inferences, their kinds of layer, and their layers.

use std::collections::BTreeMap;

use super::align;
use super::change::{Change, Topic};
use super::doubt::{Cause, Doubt, FEWEST_RUNS, Weight};
use super::figure::{Figure, typical};
use super::judge::{Basis, Judge, Scale, Verdict};
use super::network::{Layer, Network};
use super::network_pairs::SAME_MODEL;
use super::pairing::Pair;
use super::speeds::Speeds;
use crate::model::{LayerKind, Measure, units};
use crate::store::Timing;

/// A layer's change of less than this share of an inference is too small to matter.
const NEGLIGIBLE: f64 = 0.005;
/// Nobody feels a smaller change in something that happens once, or in the slowest of many inferences.
pub(super) const NEGLIGIBLE_ONCE_NS: f64 = 10e6;
const NEGLIGIBLE_TAIL_NS: f64 = 1e6;

/// A network, before and after. Its kinds and its layers have slower rows first, and then the largest changes.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkChange {
    /// All of its layers together, under the network's title.
    pub whole: Change,
    /// The typical inference, the tail, and the first.
    pub inferences: Vec<Change>,
    pub(crate) kinds: Vec<Change>,
    /// All of its constant layers share one row. Empty if the two sides are different models.
    pub layers: Vec<Change>,
    /// Each side's inferences after the first, by the clock. Absent if a side has none, or only their mean.
    pub(crate) latencies: [Option<Timing>; 2],
    pub(crate) is_other_model: bool,
    /// One side has only means, so means are compared.
    pub(crate) is_averaged: bool,
}

/// The figures of a layer that are compared.
type Pick = fn(&Layer) -> &[Figure];

/// For each side, each process's sum over the layers.
fn sums<'a>(pairs: impl Iterator<Item = &'a Pair<'a, Layer>>, pick: Pick) -> [Vec<Figure>; 2] {
    let mut sides = <[Vec<Figure>; 2]>::default();
    for pair in pairs {
        for (sums, layer) in sides.iter_mut().zip(pair.sides()) {
            let figures = layer.map_or(&[][..], pick);
            if sums.is_empty() {
                sums.extend(figures);
                continue;
            }
            for (sum, figure) in sums.iter_mut().zip(figures) {
                *sum = *sum + *figure;
            }
        }
    }
    sides
}

/// Whether only one side's time is that of enqueueing for a GPU, which says nothing about the work.
fn is_mismatched(pair: &Pair<'_, Layer>) -> bool {
    let is_enqueued = |layer: &Layer| layer.measure == Measure::Enqueue;
    matches!(pair, Pair::Both(old, new) if is_enqueued(old) != is_enqueued(new))
}

impl NetworkChange {
    pub(super) fn of(pair: &Pair<'_, Network>, judge: Judge) -> Self {
        let nothing = Network::default();
        let [before, after] = pair.sides().map(|side| side.unwrap_or(&nothing));
        let is_averaged = before.is_averaged || after.is_averaged;
        let (pick, basis): (Pick, _) = match is_averaged {
            true => (|layer| &layer.mean, Basis::Typical),
            false => (|layer| &layer.fastest, Basis::Fastest),
        };
        let has_layers = !before.layers.is_empty() && !after.layers.is_empty();
        let is_other_model = has_layers && align::likeness(before, after) < SAME_MODEL;
        let pairs = match is_other_model {
            true => {
                let removed = before.layers.iter().map(Pair::Removed);
                removed
                    .chain(after.layers.iter().map(Pair::Added))
                    .collect()
            }
            false => align::layers(before, after),
        };

        let totals = sums(pairs.iter(), pick);
        let floor = NEGLIGIBLE * typical(&totals[0]).min(typical(&totals[1]));
        let paired = pairs.iter().filter_map(|pair| match pair {
            Pair::Both(old, new) if typical(pick(old)) >= floor => Some([pick(old), pick(new)]),
            _ => None,
        });
        let speeds = Speeds::of(&Vec::from_iter(paired));
        let scale = Scale {
            shift: speeds.shift,
            ..Scale::new(basis, floor)
        };
        let row = |topic, name: &str, pairs: &[&Pair<'_, Layer>]| {
            let [before, after] = speeds.mark(sums(pairs.iter().copied(), pick));
            let mut row = judge.row(topic, name, [&before, &after], scale);
            if pairs.iter().copied().any(is_mismatched) {
                row.cast_doubt(Doubt::small(Cause::Enqueued));
            }
            row
        };
        let mut whole = row(
            Topic::Network,
            &pair.latest().title,
            &Vec::from_iter(&pairs),
        );
        // LiteRT's benchmark may have timed only whole inferences.
        if is_averaged && !has_layers {
            let scale = Scale::new(Basis::Typical, 0.0);
            whole = judge.row(
                Topic::Network,
                &whole.name,
                [&before.mean, &after.mean],
                scale,
            );
        }

        let mut by_kind: BTreeMap<&LayerKind, Vec<_>> = BTreeMap::new();
        let mut layers = Vec::new();
        for pair in &pairs {
            let layer = pair.latest();
            by_kind.entry(&layer.kind).or_default().push(pair);
            if !is_other_model {
                let mut change = row(
                    Topic::Layer,
                    &format!("{}{}", layer.name, layer.measure.suffix()),
                    &[pair],
                );
                let old = pair.sides()[0].filter(|old| old.name != layer.name);
                change.before_name = old.map(|old| old.name.to_string());
                layers.push(change);
            }
        }
        layers.sort_by_key(Change::order);

        let mut kinds = Vec::new();
        for (kind, pairs) in &by_kind {
            let mut kind = row(Topic::Kind, kind.as_str(), pairs);
            if is_other_model {
                // The whole decides: another model may well spend more on one kind and less in all.
                if kind.verdict != Verdict::Same && kind.verdict != whole.verdict {
                    kind.cast_doubt(Doubt::small(Cause::Moved));
                }
            } else if !pairs.iter().all(|pair| matches!(pair, Pair::Both(..))) {
                kind.unless_moved(whole.difference());
            }
            kinds.push(kind);
        }
        kinds.sort_by_key(Change::order);

        let latency = |side: &Network| {
            (side.latencies.runs() > 0 && !side.is_averaged).then(|| side.latencies.summary())
        };
        let mut change = Self {
            whole,
            inferences: inference_rows([before, after], is_averaged, judge),
            kinds,
            layers,
            latencies: [before, after].map(latency),
            is_other_model,
            is_averaged,
        };
        match pair {
            Pair::Removed(_) => change.whole.doubt = Some(Doubt::large(Cause::Gone)),
            Pair::Both(..) if before.runs.min(after.runs) < FEWEST_RUNS => {
                let weight = match change.whole.verdict {
                    Verdict::Same => Weight::Small,
                    _ => Weight::Large,
                };
                for row in change.rows_mut() {
                    row.cast_doubt(Doubt::small(Cause::FewRuns));
                }
                change.whole.cast_doubt(Doubt {
                    cause: Cause::FewRuns,
                    weight,
                });
            }
            _ => {}
        }
        change
    }

    /// Layers come first, since they say most exactly what changed.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Change> {
        let rows = self.layers.iter().chain(&self.inferences);
        rows.chain([&self.whole]).chain(&self.kinds)
    }

    pub(super) fn rows_mut(&mut self) -> impl Iterator<Item = &mut Change> {
        let rows = self.layers.iter_mut().chain(&mut self.inferences);
        rows.chain([&mut self.whole]).chain(&mut self.kinds)
    }

    /// False if each kind has only one layer, so that the kinds would repeat the layers.
    pub(crate) fn has_kinds_to_show(&self) -> bool {
        self.kinds.len() != self.layers.len()
    }

    /// The real median and 99th percentile of each side, as a sentence.
    pub(crate) fn latencies_text(&self) -> Option<String> {
        let (before, after) = (self.latencies[0]?, self.latencies[1]?);
        let [before, after] = [before, after]
            .map(|it| [it.median_ns, it.p99_ns].map(|nanos| units::time(nanos as f64)));
        Some(format!(
            "Median inference by the clock: {} (p99 {}) before, {} (p99 {}) after.",
            before[0], before[1], after[0], after[1]
        ))
    }

    /// What a reader must know to read the rows rightly.
    pub(crate) fn caveats(&self) -> impl Iterator<Item = &'static str> {
        let other_model = "These are different models, so only their totals and their kinds of layer are compared.";
        let averaged = "LiteRT gives only the mean time of each layer, so means are compared.";
        let caveats = [
            (self.is_other_model, other_model),
            (self.is_averaged, averaged),
        ];
        caveats
            .into_iter()
            .filter_map(|(applies, text)| applies.then_some(text))
    }
}

fn inference_rows(sides: [&Network; 2], is_averaged: bool, judge: Judge) -> Vec<Change> {
    let row = |name, of: fn(&Network) -> &[Figure], basis, floor| {
        judge.row(
            Topic::Inference,
            name,
            sides.map(of),
            Scale::new(basis, floor),
        )
    };
    let mut rows = match is_averaged {
        true => vec![row("mean inference", |it| &it.mean, Basis::Typical, 0.0)],
        false => vec![
            row("median inference", |it| &it.median, Basis::Typical, 0.0),
            row(
                "slow inference",
                |it| &it.tail,
                Basis::Rare,
                NEGLIGIBLE_TAIL_NS,
            ),
        ],
    };
    rows.push(row(
        "first inference",
        |it| &it.first,
        Basis::Rare,
        NEGLIGIBLE_ONCE_NS,
    ));
    rows.retain(Change::is_paired);
    rows
}
