//! Compares two captures layer by layer, to say whether the later one is slower.

mod counters;
mod judge;
mod pairing;
mod side;

use std::collections::BTreeMap;

pub(crate) use counters::CounterChange;
pub use judge::Verdict;
pub use side::Side;

use self::counters::share_of;
use self::judge::{Change, Judge, Judgement, Runs, sum};
use self::pairing::Pair;
use self::side::{Layer, Network};
use crate::model::{LayerKind, Measure, text, units};

/// The least relative change that gets a verdict of slower or faster, unless `--threshold` is given.
pub(crate) const DEFAULT_THRESHOLD: f64 = 0.1;

/// The time of a layer, a kind or a network, before and after.
#[derive(Clone, Debug, PartialEq)]
pub struct TimeChange {
    /// The name in the later capture, or else in the earlier one.
    pub name: String,
    /// What became of it.
    pub verdict: Verdict,
    /// A layer's fastest run, or the sum of those of several layers.
    pub(crate) before_ns: Option<u64>,
    pub(crate) after_ns: Option<u64>,
    /// As a share of `before_ns`.
    pub(crate) change: Option<f64>,
    /// The reason for `unsure`.
    pub why: Option<String>,
}

/// A network, with its kinds and layers. Each list has slower rows first, and then the largest changes.
#[derive(Clone, Debug, PartialEq)]
pub struct NetworkChange {
    /// All of its layers together.
    pub whole: TimeChange,
    pub(crate) kinds: Vec<TimeChange>,
    /// All of its constant layers share one row.
    pub layers: Vec<TimeChange>,
}

/// Two captures, compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// `slower` if anything is; `same` only if everything is, and nothing is missing.
    pub verdict: Verdict,
    pub(crate) threshold: f64,
    /// What either capture lacks.
    pub(crate) warnings: Vec<String>,
    /// The network that has the largest slowdown comes first.
    pub networks: Vec<NetworkChange>,
    pub(crate) counters: Vec<CounterChange>,
}

impl TimeChange {
    fn of(name: &str, changes: &[Change], (verdict, why): Judgement) -> Self {
        let before =
            (verdict != Verdict::Added).then(|| sum(changes, |change| change.before.fastest));
        let after =
            (verdict != Verdict::Removed).then(|| sum(changes, |change| change.after.fastest));
        Self {
            name: name.into(),
            verdict,
            before_ns: before.map(|nanos| nanos as u64),
            after_ns: after.map(|nanos| nanos as u64),
            change: share_of(before, after),
            why,
        }
    }

    /// How much longer it takes; negative if it is shorter.
    pub(crate) fn difference_ns(&self) -> f64 {
        self.after_ns.unwrap_or(0) as f64 - self.before_ns.unwrap_or(0) as f64
    }

    /// Slower things first, then other changes and doubts; in each, the largest first.
    fn order(&self) -> (u8, std::cmp::Reverse<u64>) {
        let rank = match self.verdict {
            Verdict::Slower => 0,
            Verdict::Faster | Verdict::Added | Verdict::Removed | Verdict::Unsure => 1,
            Verdict::Same => 2,
        };
        (rank, std::cmp::Reverse(self.difference_ns().abs() as u64))
    }
}

impl NetworkChange {
    fn of(pair: &Pair<'_, Network>, threshold: f64, has_holes: bool) -> Self {
        let (title, before, after): (_, &[Layer], &[Layer]) = match *pair {
            Pair::Both(old, new) => (&new.title, &old.layers, &new.layers),
            Pair::Removed(old) => (&old.title, &old.layers, &[]),
            Pair::Added(new) => (&new.title, &[], &new.layers),
        };
        // Time spent waiting for a GPU is the time of its kernels, so it is dropped if those are listed.
        let counted = |layers: &[Layer]| {
            let has_kernels = layers.iter().any(|layer| layer.measure == Measure::Kernels);
            let is_counted = |layer: &&Layer| !(has_kernels && layer.measure == Measure::Wait);
            Vec::from_iter(layers.iter().filter(is_counted).cloned())
        };
        let (before, after) = (counted(before), counted(after));

        let mut layers = Vec::new();
        let mut changes = Vec::new();
        for pair in pairing::by_key(&before, &after, |layer| &layer.key) {
            let (layer, before, after) = match pair {
                Pair::Both(old, new) => (new, Runs::of(old), Runs::of(new)),
                Pair::Removed(old) => (old, Runs::of(old), Runs::default()),
                Pair::Added(new) => (new, Runs::default(), Runs::of(new)),
            };
            layers.push(layer);
            changes.push(Change { before, after });
        }

        let judge = Judge::new(&changes, threshold);
        let row = |name: &str, changes: &[Change], mismatch: Option<String>| {
            let judgement = match (judge.judge(changes), mismatch) {
                (_, Some(why)) => (Verdict::Unsure, Some(why)),
                ((Verdict::Same, _), _) if has_holes => {
                    (Verdict::Unsure, Some("a capture has holes".into()))
                }
                (judgement, _) => judgement,
            };
            TimeChange::of(name, changes, judgement)
        };

        let mut by_kind: BTreeMap<&LayerKind, Vec<Change>> = BTreeMap::new();
        let mut layer_rows = Vec::new();
        for (layer, change) in layers.iter().zip(&changes) {
            by_kind.entry(&layer.kind).or_default().push(*change);
            let name = format!("{}{}", layer.name, layer.measure.suffix());
            layer_rows.push(row(&name, &[*change], Judge::mismatch(&[*change])));
        }
        layer_rows.sort_by_key(TimeChange::order);

        let mut whole = row(title, &changes, None);
        let mut kinds = Vec::new();
        for (kind, changes) in &by_kind {
            let mut kind = row(kind.as_str(), changes, Judge::mismatch(changes));
            let paired: Vec<_> = changes.iter().copied().filter(Change::is_paired).collect();
            // A layer that is renamed can move its time from one kind to another.
            let has_changed = matches!(kind.verdict, Verdict::Slower | Verdict::Faster);
            if has_changed
                && whole.verdict != kind.verdict
                && judge.judge(&paired).0 != kind.verdict
            {
                kind.verdict = Verdict::Unsure;
                kind.why = Some("the change is only in layers that were added or removed".into());
            }
            kinds.push(kind);
        }
        kinds.sort_by_key(TimeChange::order);

        // Missing layer runs change a network's sum, so a hole can fake either verdict.
        if has_holes && matches!(whole.verdict, Verdict::Slower | Verdict::Faster) {
            whole.verdict = Verdict::Unsure;
            whole.why = Some("a capture has holes".into());
        }
        Self {
            whole,
            kinds,
            layers: layer_rows,
        }
    }

    /// A warning that the two sides may be different models, if under half of their layers have the same name.
    pub(crate) fn unlikeness(&self) -> Option<String> {
        let count =
            |has: fn(&TimeChange) -> bool| self.layers.iter().filter(|row| has(row)).count();
        let before = count(|row| row.before_ns.is_some());
        let after = count(|row| row.after_ns.is_some());
        let shared = before + after - self.layers.len();
        (before > 0 && after > 0 && 2 * shared < before.max(after)).then(|| {
            format!("These may be different models: of {before} rows before and {after} after, {shared} have the same name.")
        })
    }

    pub(crate) fn rows(&self) -> impl Iterator<Item = &TimeChange> {
        [&self.whole]
            .into_iter()
            .chain(&self.kinds)
            .chain(&self.layers)
    }
}

impl Comparison {
    /// `threshold` is the change that counts, as a share: 0.1 for 10%.
    pub fn of(before: &Side, after: &Side, threshold: f64) -> Self {
        let mut warnings = Vec::new();
        for (name, side) in [("before", before), ("after", after)] {
            if side.is_empty() {
                warnings.push(format!("{name}: no layer has run in what was counted"));
            }
            warnings.extend(side.holes.iter().map(|hole| format!("{name}: {hole}")));
        }

        let has_holes = before.has_holes() || after.has_holes();
        let pairs = pairing::by_likeness(&before.networks, &after.networks, Network::keys);
        let is_paired = |pair: &Pair<'_, Network>| matches!(pair, Pair::Both(..));
        if !before.is_empty() && !after.is_empty() && !pairs.iter().any(is_paired) {
            warnings
                .push("no network of one capture shares a layer name with one of the other".into());
        }
        let mut networks: Vec<_> = pairs
            .iter()
            .map(|pair| NetworkChange::of(pair, threshold, has_holes))
            .collect();
        networks.sort_by_cached_key(|network| network.rows().map(TimeChange::order).min());

        let pairs = pairing::by_key(&before.counters, &after.counters, |counter| {
            (&counter.category, &counter.name)
        });
        let mut counters: Vec<_> = pairs.iter().map(CounterChange::of).collect();
        let size = |counter: &CounterChange| counter.change.map_or(f64::INFINITY, f64::abs);
        counters.sort_by(|a, b| size(b).total_cmp(&size(a)));

        let rows = || networks.iter().flat_map(NetworkChange::rows);
        let any = |verdict: &Verdict| rows().any(|row| row.verdict == *verdict);
        let any_network =
            |verdict: &Verdict| networks.iter().any(|it| it.whole.verdict == *verdict);
        let verdict = if warnings.is_empty() {
            let changed = [Verdict::Slower, Verdict::Unsure, Verdict::Faster];
            let regrouped = [Verdict::Added, Verdict::Removed];
            let changed = changed.into_iter().find(any);
            let regrouped = regrouped.into_iter().find(any_network);
            changed.or(regrouped).unwrap_or(Verdict::Same)
        } else {
            Verdict::Unsure
        };
        Self {
            verdict,
            threshold,
            warnings,
            networks,
            counters,
        }
    }

    /// Whether any network is on both sides.
    pub(crate) fn has_pairs(&self) -> bool {
        self.networks
            .iter()
            .any(|network| network.whole.before_ns.is_some() && network.whole.after_ns.is_some())
    }

    /// The answer, in a sentence.
    pub(crate) fn answer(&self) -> String {
        let threshold = units::amount((self.threshold * 1e4).round() / 100.0);
        if let Some(warning) = self.warnings.first() {
            let reason = if self.has_pairs() {
                "a capture has holes"
            } else {
                warning
            };
            return format!("Unsure: {reason}.");
        }

        // The sentence is about the first row that has the overall verdict. A doubt about a whole network
        // matters more than one about a layer.
        let networks = || self.networks.iter();
        let layers = || networks().flat_map(|network| &network.layers);
        let wholes = networks().map(|network| &network.whole);
        let first = wholes
            .filter(|whole| whole.verdict == Verdict::Unsure)
            .chain(layers())
            .chain(networks().flat_map(NetworkChange::rows))
            .find(|row| row.verdict == self.verdict);
        let Some(row) = first.filter(|row| row.verdict != Verdict::Same) else {
            return format!("Same: nothing has changed by more than {threshold}%.");
        };

        let is_whole = self.networks.iter().any(|network| network.whole == *row);
        let name = text::shorten(&row.name, 48, "..");
        let name = match (is_whole, self.networks.len()) {
            (true, 1) => "the network".into(),
            (true, _) => format!("the network of {name}"),
            (false, _) => name.into_owned(),
        };
        let way = self.verdict.name();
        let others = match layers().filter(|row| row.verdict == self.verdict).count() {
            0 | 1 => String::new(),
            2 => format!(", and 1 more layer is {way}"),
            count => format!(", and {} more layers are {way}", count - 1),
        };
        let change = 100.0 * row.change.unwrap_or(0.0).abs();
        let difference = row.change.map_or(String::new(), |change| {
            format!(" ({})", units::change(change))
        });
        if self.verdict == Verdict::Slower
            && let Some(times) = row.change.and_then(units::multiple)
        {
            return format!("Slower: {name} takes {times} times as long{others}.");
        }
        match (self.verdict, &row.why) {
            (Verdict::Slower, _) => format!("Slower: {name} is slower by {change:.1}%{others}."),
            (Verdict::Faster, _) => format!("Faster: {name} is faster by {change:.1}%{others}."),
            (_, Some(why)) => format!(
                "Unsure about {name}{difference}: {why}. Nothing is surely slower by more than {threshold}%."
            ),
            (verdict, None) => format!(
                "Nothing has changed by more than {threshold}%, but a network was {}.",
                verdict.name()
            ),
        }
    }
}
