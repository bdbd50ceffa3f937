//! Where a network's time goes: by layer, by kind of operator, by backend and by kernel, and what stands out.

use std::fmt;

use rustc_hash::FxHashMap;

use super::whole_run::WholeRun;
use crate::model::layer_name::{stated_kind, unfused};
use crate::model::{LayerId, Measure, Preparation, text, units};
use crate::store::{LayerRow, NetworkTable};

/// A layer is slow for its size if its MAC rate is under this share of the median for its kind.
const SLOW_RATE: f64 = 0.5;
/// A kind needs this many layers before its median rate means anything.
const FEWEST_PEERS: usize = 3;
/// A layer with less than this share of the time is never called slow for its size.
const WORTH_NAMING: f64 = 0.01;
/// The time outside every layer gets a sentence once it is this share of the inference time.
const MUCH_OUTSIDE: f64 = 0.1;
/// A first inference of this many times the steady median distorts the totals.
const SLOW_START: f64 = 1.5;
/// Two times are about equal if the shorter is this share of the longer. On a busy machine, the fastest
/// runs of identical layers were as far apart as 0.76 (`tests/data/noise/kws-20.08.csv`).
const ABOUT_EQUAL: f64 = 0.75;
/// However noisy the runs, a layer under this share of the slowest's time is not named with it.
const CLEARLY_FASTER: f64 = 0.5;
/// How many layers of about equal time a sentence names.
const MOST_NAMED: usize = 4;
/// How many layers that are slow for their size get a sentence.
const MOST_SLOW: usize = 3;
/// The most characters of a layer's name that a sentence quotes.
const NAME_WIDTH: usize = 48;

/// What layers are added up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    Kind,
    Backend,
    /// Only Arm NN's own profile has kernels. A layer may run several, and they need not cover its time.
    Kernel,
}

impl Grouping {
    pub(crate) fn noun(self) -> &'static str {
        match self {
            Self::Kind => "kind",
            Self::Backend => "backend",
            Self::Kernel => "kernel",
        }
    }
}

/// The layers of one kind or on one backend, or the runs of one kernel in all layers.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Group {
    pub(crate) name: String,
    pub(crate) layers: usize,
    pub(crate) total_ns: u64,
    /// The group's share of the network's inference time.
    pub(crate) share: f64,
    /// The group's share of all layers' time.
    pub(crate) share_of_layers: f64,
    /// This is no group of layers, but the time outside them all.
    pub(crate) is_outside: bool,
    /// The share of this group and the larger ones together.
    pub(crate) cumulative: f64,
    /// All of the group's time is waiting for a GPU, so it has no share.
    pub(crate) is_waiting: bool,
    /// The work of the layers that have multiply-accumulates.
    pub(crate) macs: WorkSum,
    /// The work of the other layers, in elements.
    elements: WorkSum,
}

/// What some layers do in one inference, and the sum of their median times.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct WorkSum {
    pub(crate) amount: u64,
    nanos: u64,
}

impl WorkSum {
    fn add(&mut self, amount: u64, nanos: u64) {
        self.amount = self.amount.saturating_add(amount);
        self.nanos = self.nanos.saturating_add(nanos);
    }

    fn per_second(self) -> Option<f64> {
        (self.amount > 0).then(|| self.amount as f64 * 1e9 / self.nanos as f64)
    }
}

/// How fast a layer works in its median run. Rates in different units cannot be compared, so all MAC rates sort first.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Rate {
    /// Multiply-accumulates a second.
    Macs(f64),
    /// Tensor elements a second, for an operator without multiply-accumulates.
    Elements(f64),
}

impl Rate {
    /// Absent without the layer's shapes, or if its time is only that of enqueueing.
    pub(crate) fn of(row: &LayerRow) -> Option<Self> {
        let mut alone = Group::default();
        alone.add(row);
        alone.rate()
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (rate, unit) = match *self {
            Self::Macs(rate) => (rate, "MAC"),
            Self::Elements(rate) => (rate, "elem"),
        };
        write!(f, "{} {unit}/s", units::rough(rate.round() as u64))
    }
}

impl Group {
    pub(crate) fn rate(&self) -> Option<Rate> {
        let of_elements = || self.elements.per_second().map(Rate::Elements);
        self.macs.per_second().map(Rate::Macs).or_else(of_elements)
    }

    /// Adds the time that a layer spent in this kernel.
    fn add_kernel(&mut self, row: &LayerRow, nanos: u64) {
        let part = nanos as f64 / row.timing.total_ns.max(1) as f64;
        self.layers += 1;
        self.total_ns = self.total_ns.saturating_add(nanos);
        self.share += part * row.share;
        self.share_of_layers += part * row.share_of_layers;
    }

    fn add(&mut self, row: &LayerRow) {
        self.layers += usize::from(row.id.is_some());
        self.total_ns = self.total_ns.saturating_add(row.timing.total_ns);
        self.share += row.share;
        self.share_of_layers += row.share_of_layers;

        let median_ns = row.timing.median_ns;
        let is_timed = matches!(row.measure, Measure::Work | Measure::Kernels) && median_ns > 0;
        match row.operator.as_ref().filter(|_| is_timed) {
            Some(operator) if operator.macs > 0 => self.macs.add(operator.macs, median_ns),
            Some(operator) => self.elements.add(operator.elements(), median_ns),
            None => {}
        }
    }
}

/// The name of a layer's backend, or a placeholder.
pub(crate) fn backend_name(row: &LayerRow) -> &str {
    row.backend.as_deref().unwrap_or("(unknown)")
}

/// A kernel's name without the work sizes that OpenCL adds, as in `gemm GWS[4,4,1]`, which differ between layers.
pub(crate) fn kernel_name(name: &str) -> &str {
    name.split_once(" GWS[").map_or(name, |(name, _)| name)
}

/// The time that a layer spent in each of its kernels. It may run one kernel several times.
fn kernel_times(row: &LayerRow) -> FxHashMap<&str, u64> {
    let mut times = FxHashMap::<_, u64>::default();
    for (name, timing) in row.kernels.iter().filter(|(_, timing)| timing.runs > 0) {
        let nanos = times.entry(kernel_name(name)).or_default();
        *nanos = nanos.saturating_add(timing.total_ns);
    }
    times
}

/// The layers that have run, added up, largest share first. Waiting for a GPU is a group of its own.
pub(crate) fn groups(table: &NetworkTable, grouping: Grouping) -> Vec<Group> {
    add_up(table.layers.iter(), grouping)
}

/// The [`groups`], and among them the time outside every layer, so that the shares cover the whole inference.
pub(crate) fn groups_and_outside(table: &NetworkTable, grouping: Grouping) -> Vec<Group> {
    add_up(table.layers.iter().chain(&table.outside), grouping)
}

fn add_up<'a>(rows: impl Iterator<Item = &'a LayerRow>, grouping: Grouping) -> Vec<Group> {
    let mut groups: FxHashMap<(&str, bool), Group> = FxHashMap::default();
    for row in rows.filter(|row| row.timing.runs > 0) {
        let name = match grouping {
            Grouping::Kernel => {
                for (name, nanos) in kernel_times(row) {
                    let group = groups.entry((name, false)).or_insert_with(|| Group {
                        name: name.into(),
                        ..Group::default()
                    });
                    group.add_kernel(row, nanos);
                }
                continue;
            }
            _ if row.is_outside() => &row.name,
            Grouping::Kind => row.kind.as_str(),
            Grouping::Backend => backend_name(row),
        };
        let is_waiting = row.measure == Measure::Wait;
        let suffix = if is_waiting { row.measure.suffix() } else { "" };
        let group = groups.entry((name, is_waiting)).or_insert_with(|| Group {
            name: format!("{name}{suffix}"),
            is_waiting,
            is_outside: row.is_outside(),
            ..Group::default()
        });
        group.add(row);
    }

    let mut groups = Vec::from_iter(groups.into_values());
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

/// The rows in the network's order, with its constants as one row in the place of the first. The time outside
/// every layer comes last.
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
    rows.extend(&table.outside);
    rows
}

/// The [`folded`] rows that have run, largest total first.
pub(crate) fn ranked(table: &NetworkTable) -> Vec<&LayerRow> {
    let mut rows = folded(table);
    rows.retain(|row| row.timing.runs > 0);
    rows.sort_by_key(|row| row.rank(row.timing.total_ns));
    rows
}

/// The slowest layer and those that are about as slow, in the network's order.
///
/// Layers are ranked by their fastest run, because other processes only ever add time: ranking by totals or
/// medians would pick a different layer in each recording. The next layer counts as about equal if it is close to the one
/// above it, and its median is close to the slowest layer's time, or beyond.
pub(crate) fn slowest(table: &NetworkTable) -> Vec<&LayerRow> {
    let mut rows = folded(table);
    rows.retain(|row| row.share > 0.0 && !row.is_outside());
    let times_of = |row: &&LayerRow| (row.timing.min_ns, row.timing.median_ns);
    let mut times = Vec::from_iter(rows.iter().map(times_of));
    times.sort_unstable_by(|a, b| b.cmp(a));

    let top = times.first().map_or(0, |(min, _)| *min);
    let mut cutoff = top;
    for (min, median) in times {
        let is_faster = (min as f64) < CLEARLY_FASTER * top as f64;
        if is_faster || !is_close(min, cutoff) || !is_close(median, top) {
            break;
        }
        cutoff = min;
    }
    rows.retain(|row| row.timing.min_ns >= cutoff);
    rows
}

fn is_close(nanos: u64, to: u64) -> bool {
    nanos as f64 >= ABOUT_EQUAL * to as f64
}

/// The part of a tensor's name that tells it from its neighbours: `conv_5/Relu6` for `net/block/conv_5/Relu6`.
fn last_scopes(name: &str) -> &str {
    name.rmatch_indices('/')
        .nth(1)
        .map_or(name, |(at, _)| &name[at + 1..])
}

/// Names the [`slowest`] layers, and quotes the figure that ranked them. `share` is theirs together, in words.
fn slowest_sentence(table: &NetworkTable, rows: &[&LayerRow], share: &str) -> String {
    let fastest_runs = || rows.iter().map(|row| row.timing.min_ns);
    let [low, high] = [fastest_runs().min(), fastest_runs().max()].map(Option::unwrap_or_default);
    let names = rows.iter().map(|row| match rows.len() {
        1 => text::shorten(&row.name, NAME_WIDTH, ".."),
        _ => text::shorten(last_scopes(unfused(&row.name)), NAME_WIDTH * 2 / 3, ".."),
    });
    let mut range = Vec::from([low, high].map(|nanos| units::time(nanos as f64)));
    range.dedup();
    let range = range.join(" to ");
    let names = units::first_of(names, MOST_NAMED, rows.len());
    let count = rows.len();
    match (count, table.averages.is_some()) {
        (1, true) => {
            format!("The slowest layer is {names}, with {share}. It takes {range} on average.")
        }
        (1, false) => {
            format!("The slowest layer is {names}, with {share}. Its fastest run took {range}.")
        }
        (_, is_average) => {
            let figure = if is_average {
                "Their average runs"
            } else {
                "Their fastest runs"
            };
            format!("{count} layers tie for slowest, with {share}: {names}. {figure} took {range}.")
        }
    }
}

/// Each layer's rate against the median rate of its kind.
#[derive(Debug)]
pub(crate) struct RelativeRates {
    typical: FxHashMap<LayerId, f64>,
    /// The same for each layer's fastest run, which a busy machine seldom slows down.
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
        by_kind.retain(|_, rates| rates.len() >= FEWEST_PEERS);
        for mut rates in by_kind.into_values() {
            rates.sort_by(|a, b| a.1.total_cmp(&b.1));
            let median = rates[rates.len() / 2].1;
            relative.extend(rates.iter().map(|(id, rate)| (*id, rate / median)));
        }
        relative
    }

    /// The layer's rate divided by the median for its kind. `None` if the kind has too few layers.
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

/// A layer's share in words that say what it is a share of.
pub(crate) fn share_text(share: f64, measure: Measure) -> String {
    let purpose = match measure {
        Measure::Enqueue => " to enqueue",
        Measure::Work | Measure::Kernels | Measure::Wait => "",
    };
    format!("{} of inference time{purpose}", units::percent(share))
}

/// How long a network took to get ready, in a sentence.
pub(crate) fn preparation(preparation: Preparation) -> Option<String> {
    let time = |nanos: u64| units::time(nanos as f64);
    let times = [preparation.optimise_ns, preparation.load_ns];
    Some(match times.map(|nanos| nanos.map(time)) {
        [Some(optimise), Some(load)] => format!("Optimised in {optimise}, and loaded in {load}."),
        [Some(optimise), None] => format!("Optimised in {optimise}."),
        [None, Some(load)] => format!("Loaded in {load}."),
        [None, None] => return None,
    })
}

/// The kernels that take the most time in all layers together, in a sentence.
pub(crate) fn busiest_kernels(table: &NetworkTable) -> Option<String> {
    const MOST: usize = 3;
    let kernels = groups(table, Grouping::Kernel);
    let totals = kernels.iter().map(|kernel| {
        let name = text::shorten(&kernel.name, NAME_WIDTH, "..");
        format!(
            "{name} {} ({})",
            units::time(kernel.total_ns as f64),
            units::percent(kernel.share)
        )
    });
    (!kernels.is_empty()).then(|| {
        format!(
            "Kernels in all: {}.",
            units::first_of(totals, MOST, kernels.len())
        )
    })
}

/// A caveat for a network whose MACs come from shapes that the application may have resized.
pub(crate) fn dynamic_shapes(table: &NetworkTable) -> Option<&'static str> {
    let may_differ = |row: &LayerRow| match &row.operator {
        // Most converted models leave the batch size open, but the TfLite parser runs the stored one.
        Some(operator) if operator.dynamic_axes == [0] && stated_kind(&row.name).is_some() => false,
        Some(operator) => operator.macs > 0 && !operator.dynamic_axes.is_empty(),
        None => false,
    };
    let caveat =
        "The model has dynamic shapes: MACs and rates hold only if it ran at its stored sizes.";
    table.layers.iter().any(may_differ).then_some(caveat)
}

/// What a reader should know first about a network.
#[derive(Debug, Default)]
pub(crate) struct Answers {
    /// Empty if nothing has run.
    pub(crate) sentences: Vec<String>,
    /// The index of the sentence that names the slowest layer.
    pub(crate) slowest: usize,
}

/// `remedy` names the option or key that leaves out a slow first inference.
pub(crate) fn answers(table: &NetworkTable, run: Option<&WholeRun>, remedy: &str) -> Answers {
    let mut rows = ranked(table);
    rows.retain(|row| !row.is_outside());
    let slowest = slowest(table);
    let Some(largest) = rows.first().filter(|row| row.share > 0.0) else {
        return Answers::default();
    };
    let name = |row: &LayerRow| text::shorten(&row.name, NAME_WIDTH, "..").into_owned();
    let of_inference = |share| share_text(share, largest.measure);
    // The first share is also given as a share of the run, so that nobody takes the one for the other.
    let mut run = run;
    let mut of_both = |share, nanos| {
        let aside = run.take().map(|run| run.aside(nanos));
        of_inference(share) + &aside.unwrap_or_default()
    };

    let mut answers = Vec::new();
    let kinds = groups(table, Grouping::Kind);
    if let Some(kind) = kinds.first().filter(|kind| kind.layers > 1) {
        let kind_name = text::shorten(&kind.name, NAME_WIDTH, "..");
        answers.push(format!(
            "{kind_name} takes {}, in {} layers.",
            of_both(kind.share, kind.total_ns),
            kind.layers
        ));
    }
    let share: f64 = slowest.iter().map(|row| row.share).sum();
    let totals = slowest.iter().map(|row| row.timing.total_ns);
    let total_ns = totals.fold(0, u64::saturating_add);
    let place_of_slowest = answers.len();
    answers.push(slowest_sentence(table, &slowest, &of_both(share, total_ns)));
    if let Some(outside) = table.outside.as_ref().filter(|it| it.share >= MUCH_OUTSIDE) {
        answers.push(format!(
            "{} is outside every layer: {} an inference.",
            share_text(outside.share, Measure::Work),
            units::time(outside.timing.mean_ns as f64)
        ));
    }
    // Ranking by fastest runs must not hide a layer whose time depends on its input, or on warming up.
    if largest.share > share {
        answers.push(format!(
            "{} takes more in all, {}, because some of its runs are far slower than others.",
            name(largest),
            of_inference(largest.share)
        ));
    }

    let rates = RelativeRates::of(table);
    let slow = rows.iter().filter(|row| rates.is_slow_for_its_size(row));
    for row in slow.take(MOST_SLOW) {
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
    Answers {
        sentences: answers,
        slowest: place_of_slowest,
    }
}
