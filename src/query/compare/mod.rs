//! Compares two captures, to say whether the later one is slower.
//!
//! `side.rs` reduces each process of a capture to figures. `network_pairs.rs` and `align.rs` decide which figures belong
//! together, `judge.rs` gives each such row a verdict, and `answer.rs` sums the rows up.

mod activity;
mod align;
mod answer;
mod change;
mod counters;
mod doubt;
mod figure;
mod judge;
mod network;
mod network_change;
mod network_pairs;
mod pairing;
mod program;
mod side;
mod speeds;

pub(crate) use activity::Per;
pub use answer::Gate;
pub use change::Change;
pub(crate) use counters::CounterChange;
pub(crate) use judge::ENOUGH_PROCESSES;
pub use judge::Verdict;
pub use network_change::NetworkChange;
pub use side::Side;
pub(crate) use side::Subject;

use self::activity::{FunctionTimes, Spans};
use self::doubt::{Cause, Doubt};
use self::judge::Judge;
use self::program::Program;

/// The least relative change that gets a verdict of slower or faster, unless `--fail-over` gives another.
pub(crate) const DEFAULT_THRESHOLD: f64 = 0.1;

/// Two captures, compared.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// `slower` if anything is; `same` only if everything is, and nothing is missing.
    pub verdict: Verdict,
    pub(crate) threshold: f64,
    pub(crate) subjects: [Subject; 2],
    /// Why the captures cannot be trusted: a program that went wrong, or missing data.
    pub(crate) warnings: Vec<Warning>,
    /// The network that has the largest slowdown comes first.
    pub networks: Vec<NetworkChange>,
    /// The program as a whole.
    pub program: Vec<Change>,
    /// The mean span of each name.
    pub spans: Vec<Change>,
    /// The CPU time of each function's own code.
    pub functions: Vec<Change>,
    pub(crate) functions_per: Option<Per>,
    pub(crate) counters: Vec<CounterChange>,
}

/// Something wrong with one side.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Warning {
    /// 0 for the earlier capture, and 1 for the later.
    pub(crate) side: usize,
    pub(crate) flaw: Flaw,
    message: String,
}

/// In order of importance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Flaw {
    Failed,
    Empty,
    Holes,
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", ["before", "after"][self.side], self.message)
    }
}

fn warnings_of(sides: [&Side; 2]) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for (side, capture) in sides.into_iter().enumerate() {
        let mut warn = |flaw, message: &str| {
            warnings.push(Warning {
                side,
                flaw,
                message: message.into(),
            });
        };
        let lacks_layers = capture.networks.is_empty() && !sides[1 - side].networks.is_empty();
        // A program that failed explains its own empty capture, and `bench` then does not run the other.
        let has_failed = sides.iter().any(|side| !side.failures.is_empty());
        if (capture.is_empty() || lacks_layers) && !has_failed {
            warn(Flaw::Empty, "no layer has run in what was counted");
        }
        for failure in &capture.failures {
            warn(Flaw::Failed, failure);
        }
        for hole in &capture.holes {
            warn(Flaw::Holes, hole);
        }
    }
    warnings.sort_by_key(|warning| warning.flaw);
    warnings
}

impl Comparison {
    /// `threshold` is the change that counts, as a share: 0.1 for 10%.
    pub fn of(before: &Side, after: &Side, threshold: f64) -> Self {
        let sides = [before, after];
        let contention = sides.map(Side::contention);
        let judge = Judge {
            threshold,
            contention,
        };

        let pairs = network_pairs::networks(&before.networks, &after.networks);
        let mut networks = Vec::from_iter(pairs.iter().map(|pair| NetworkChange::of(pair, judge)));
        networks.sort_by_cached_key(|network| network.rows().map(Change::order).min());

        let pairs = pairing::by_key(before.counters(), after.counters(), |counter| {
            (&counter.category, &counter.name)
        });
        let mut counters: Vec<_> = pairs.iter().map(CounterChange::of).collect();
        let size = |counter: &CounterChange| counter.change.map_or(f64::INFINITY, f64::abs);
        counters.sort_by(|a, b| size(b).total_cmp(&size(a)));

        let mut comparison = Self {
            verdict: Verdict::Unsure,
            threshold,
            subjects: sides.map(|side| side.subject.clone()),
            warnings: warnings_of(sides),
            networks,
            program: Program::rows(sides.map(Side::program), judge),
            spans: Spans::rows(sides.map(|side| &side.spans), judge),
            functions: FunctionTimes::rows(sides.map(|side| &side.functions), judge),
            functions_per: after.functions.per,
            counters,
        };
        comparison.weigh_few_runs();
        if comparison.warnings.is_empty() {
            comparison.verdict = comparison.overall_verdict();
        } else {
            comparison.distrust();
        }
        comparison
    }

    /// A network that hardly ran and has not changed is only noted, unless no other was judged.
    fn weigh_few_runs(&mut self) {
        let has_few =
            |it: &NetworkChange| it.whole.doubt.is_some_and(|it| it.cause == Cause::FewRuns);
        let is_judged = |it: &NetworkChange| it.whole.is_paired() && !has_few(it);
        if !self.networks.iter().any(is_judged) {
            for network in &mut self.networks {
                network.whole.cast_doubt(Doubt::large(Cause::FewRuns));
            }
        }
    }

    /// Missing data puts every row in doubt, except a layer that has changed: the runs that it does have are true.
    fn distrust(&mut self) {
        let missing = Doubt::small(Cause::Missing);
        let others = self.program.iter_mut().chain(&mut self.spans);
        for row in others.chain(&mut self.functions) {
            row.cast_doubt(missing);
        }
        for network in &mut self.networks {
            network.whole.cast_doubt(missing);
            for row in network.rows_mut().filter(|it| it.verdict == Verdict::Same) {
                row.cast_doubt(missing);
            }
        }
    }

    fn overall_verdict(&self) -> Verdict {
        let any = |verdict: &Verdict| self.rows().any(|row| row.verdict == *verdict);
        let any_network =
            |verdict: &Verdict| self.networks.iter().any(|it| it.whole.verdict == *verdict);
        let changed = [Verdict::Slower, Verdict::Unsure, Verdict::Faster];
        let regrouped = [Verdict::Added, Verdict::Removed];
        let verdict = changed
            .into_iter()
            .find(any)
            .or(regrouped.into_iter().find(any_network));
        match self.has_pairs() {
            true => verdict.unwrap_or(Verdict::Same),
            false => Verdict::Unsure,
        }
    }

    /// Every row that has a verdict. Those that say most exactly what changed come first.
    pub(crate) fn rows(&self) -> impl Iterator<Item = &Change> {
        let networks = self.networks.iter().flat_map(NetworkChange::rows);
        networks
            .chain(&self.spans)
            .chain(&self.functions)
            .chain(&self.program)
    }

    /// Whether any time is on both sides.
    fn has_pairs(&self) -> bool {
        self.rows().any(|row| row.is_paired() && !row.is_bytes())
    }
}
