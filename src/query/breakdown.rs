//! Where a network's time goes: by layer, by kind of operator and by backend, and what stands out.

use rustc_hash::FxHashMap;

use crate::model::{LayerId, Measure, Preparation, text, units};
use crate::store::{LayerRow, NetworkTable};

/// A layer is slow for its size at under this share of its kind's usual rate,
const SLOW_RATE: f64 = 0.5;
/// if its kind has this many layers to tell what is usual,
const FEWEST_PEERS: usize = 3;
/// and it takes this much of the network's time.
const WORTH_NAMING: f64 = 0.01;
/// A first inference of this many times the steady median distorts the totals.
const SLOW_START: f64 = 1.5;
/// How much of a layer's name a sentence gives.
const NAME_WIDTH: usize = 48;

/// What layers are added up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    Kind,
    Backend,
}

/// The layers of one kind, or on one backend.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) layers: usize,
    pub(crate) total_ns: u64,
    /// Of the network's time; and the same with the groups before it.
    pub(crate) share: f64,
    pub(crate) cumulative: f64,
    /// All of its time is waiting for a GPU, so it has no share.
    pub(crate) is_waiting: bool,
    /// Of one inference, and the median time of the layers that do them.
    pub(crate) macs: u64,
    pub(crate) macs_ns: u64,
}

impl Group {
    /// Multiply-accumulates a second.
    pub(crate) fn rate(&self) -> Option<f64> {
        (self.macs > 0).then(|| self.macs as f64 * 1e9 / self.macs_ns as f64)
    }

    fn add(&mut self, row: &LayerRow) {
        self.layers += usize::from(row.id.is_some());
        self.total_ns = self.total_ns.saturating_add(row.timing.total_ns);
        self.share += row.share;
        if let Some(macs) = row.timed_macs() {
            self.macs = self.macs.saturating_add(macs);
            self.macs_ns = self.macs_ns.saturating_add(row.timing.median_ns);
        }
    }
}

/// What a layer's backend goes by in totals.
pub(crate) fn backend_name(row: &LayerRow) -> &str {
    row.backend.as_deref().unwrap_or("(unknown)")
}

/// The layers that have run, added up, largest share first. Waiting for a GPU is a group of its own.
pub(crate) fn groups(table: &NetworkTable, grouping: Grouping) -> Vec<Group> {
    let mut groups: FxHashMap<(&str, bool), Group> = FxHashMap::default();
    for row in table.layers.iter().filter(|row| row.timing.runs > 0) {
        let name = match grouping {
            Grouping::Kind => row.kind.as_str(),
            Grouping::Backend => backend_name(row),
        };
        groups
            .entry((name, row.measure == Measure::Wait))
            .or_default()
            .add(row);
    }

    let mut groups: Vec<_> = groups
        .into_iter()
        .map(|((name, is_waiting), group)| {
            let suffix = if is_waiting {
                Measure::Wait.suffix()
            } else {
                ""
            };
            Group {
                name: format!("{name}{suffix}"),
                is_waiting,
                ..group
            }
        })
        .collect();
    groups.sort_by(|a, b| {
        b.share
            .total_cmp(&a.share)
            .then_with(|| a.name.cmp(&b.name))
    });
    let mut cumulative = 0.0;
    for group in &mut groups {
        cumulative += group.share;
        group.cumulative = cumulative;
    }
    groups
}

/// The rows in the network's order, with its constants as one row in the place of the first.
pub(crate) fn folded(table: &NetworkTable) -> Vec<&LayerRow> {
    let mut constants = table.constants.as_ref();
    let mut rows = Vec::new();
    for row in &table.layers {
        if table.constants.is_some() && row.kind.is_constant() {
            rows.extend(constants.take());
        } else {
            rows.push(row);
        }
    }
    rows
}

/// The [`folded`] rows that have run, largest total first.
pub(crate) fn ranked(table: &NetworkTable) -> Vec<&LayerRow> {
    let mut rows = folded(table);
    rows.retain(|row| row.timing.runs > 0);
    rows.sort_by_key(|row| row.rank(row.timing.total_ns));
    rows
}

/// Each layer's rate against the median rate of its kind.
#[derive(Debug)]
pub(crate) struct RelativeRates {
    typical: FxHashMap<LayerId, f64>,
    /// By fastest runs, which a busy machine does not slow down.
    fastest: FxHashMap<LayerId, f64>,
}

impl RelativeRates {
    pub(crate) fn of(table: &NetworkTable) -> Self {
        let fastest =
            |row: &LayerRow| Some(row.timed_macs()? as f64 / row.timing.min_ns.max(1) as f64);
        Self {
            typical: Self::relative(table, LayerRow::rate),
            fastest: Self::relative(table, fastest),
        }
    }

    fn relative(
        table: &NetworkTable,
        rate: fn(&LayerRow) -> Option<f64>,
    ) -> FxHashMap<LayerId, f64> {
        let mut by_kind: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for row in &table.layers {
            if let (Some(id), Some(rate)) = (row.id, rate(row)) {
                by_kind.entry(&row.kind).or_default().push((id, rate));
            }
        }

        let mut relative = FxHashMap::default();
        for mut rates in by_kind
            .into_values()
            .filter(|rates| rates.len() >= FEWEST_PEERS)
        {
            rates.sort_by(|a, b| a.1.total_cmp(&b.1));
            let usual = rates[rates.len() / 2].1;
            relative.extend(rates.iter().map(|(id, rate)| (*id, rate / usual)));
        }
        relative
    }

    /// 1 for a layer that is as fast as is usual for its kind. Absent if there are too few to tell.
    pub(crate) fn get(&self, row: &LayerRow) -> Option<f64> {
        self.typical.get(&row.id?).copied()
    }

    pub(crate) fn is_slow_for_its_size(&self, row: &LayerRow) -> bool {
        let is_slow = |rates: &FxHashMap<LayerId, f64>| {
            row.id
                .and_then(|id| rates.get(&id))
                .is_some_and(|relative| *relative < SLOW_RATE)
        };
        row.share >= WORTH_NAMING && is_slow(&self.typical) && is_slow(&self.fastest)
    }
}

/// Multiply-accumulates a second, as `250M/s`.
pub(crate) fn rate_text(rate: f64) -> String {
    format!("{}/s", units::amount(rate.round()))
}

/// How long a network took to get ready, in a sentence.
pub(crate) fn preparation(preparation: Preparation) -> Option<String> {
    let time = |nanos: u64| units::time(nanos as f64);
    Some(
        match (
            preparation.optimise_ns.map(time),
            preparation.load_ns.map(time),
        ) {
            (Some(optimise), Some(load)) => {
                format!("Optimised in {optimise}, and loaded in {load}.")
            }
            (Some(optimise), None) => format!("Optimised in {optimise}."),
            (None, Some(load)) => format!("Loaded in {load}."),
            (None, None) => return None,
        },
    )
}

/// What a reader should know first, in a sentence each. Empty if nothing has run.
pub(crate) fn answers(table: &NetworkTable) -> Vec<String> {
    answers_with_remedy(table, "--skip 1")
}

/// As [`answers`], where `remedy` is what leaves out a slow first inference.
pub(super) fn answers_with_remedy(table: &NetworkTable, remedy: &str) -> Vec<String> {
    let rows = ranked(table);
    let Some(slowest) = rows.first().filter(|row| row.share > 0.0) else {
        return Vec::new();
    };
    let name = |row: &LayerRow| text::shorten(&row.name, NAME_WIDTH, "..").into_owned();
    let time = match slowest.measure {
        Measure::Enqueue => "enqueue time",
        Measure::Kernels => "kernel time",
        Measure::Work | Measure::Wait => "time",
    };

    let mut answers = Vec::new();
    let kinds = groups(table, Grouping::Kind);
    if let Some(kind) = kinds.first().filter(|kind| kind.layers > 1) {
        let kind_name = text::shorten(&kind.name, NAME_WIDTH, "..");
        answers.push(format!(
            "{kind_name} takes {} of the {time}, in {} layers.",
            units::percent(kind.share),
            kind.layers
        ));
    }
    answers.push(format!(
        "The slowest layer is {}, with {} of the {time}: {} a run.",
        name(slowest),
        units::percent(slowest.share),
        units::time(slowest.timing.median_ns as f64)
    ));

    let rates = RelativeRates::of(table);
    for row in rows
        .iter()
        .filter(|row| rates.is_slow_for_its_size(row))
        .take(3)
    {
        if let (Some(rate), Some(relative)) = (row.rate(), rates.get(row)) {
            answers.push(format!(
                "{} is slow for its size: {} MACs a second, {:.0}% of what is usual for {} here.",
                name(row),
                units::amount(rate.round()),
                100.0 * relative,
                row.kind
            ));
        }
    }

    let times = table.inferences.first_ns as f64 / table.steady.median_ns.max(1) as f64;
    if table.steady.runs > 0 && times >= SLOW_START {
        answers.push(format!(
            "The first inference took {times:.1} times as long as the rest, and is in the totals; {remedy} leaves it out."
        ));
    }
    answers
}
