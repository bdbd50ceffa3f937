//! What a comparison comes to: whether it passes, and the sentences that say why.

use std::collections::BTreeMap;

use super::doubt::Cause;
use super::judge::Basis;
use super::{Change, Comparison, Flaw, Per, Verdict};
use crate::model::{text, units};

/// The most characters of a name that a sentence quotes.
const NAME_WIDTH: usize = 40;
/// How many rows a sentence about a doubt names.
const NAMED: usize = 3;

/// The outcome of `--fail-over`. Each has its exit status as its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Nothing is slower.
    Passed = 0,
    /// A capture is empty or has holes, or a program went wrong.
    Flawed = 1,
    /// Something is surely slower.
    Slower = 3,
    /// Something may well be slower, and the captures cannot tell.
    CannotJudge = 4,
}

impl Comparison {
    /// Whether the later capture passes.
    pub fn gate(&self) -> Gate {
        if !self.warnings.is_empty() {
            Gate::Flawed
        } else if self.verdict == Verdict::Slower {
            Gate::Slower
        } else if !self.has_pairs() || self.rows().any(Change::has_large_doubt) {
            Gate::CannotJudge
        } else {
            Gate::Passed
        }
    }

    /// Whether more processes could turn a doubt into a slowdown that matters.
    pub(crate) fn needs_more_processes(&self) -> bool {
        let is_open = |row: &Change| {
            let Some(doubt) = row.doubt else { return false };
            let is_noise = matches!(
                doubt.cause,
                Cause::Chance | Cause::Waiting | Cause::UnknownWaiting
            );
            let has_doubled = row.change().is_none_or(|change| change > 1.0);
            is_noise && row.difference() > 0.0 && (row.basis != Basis::Rare || has_doubled)
        };
        // Once a layer is slower, the sums that hold it need no more proof.
        let mut layers = self.networks.iter().flat_map(|network| &network.layers);
        match self.gate() {
            Gate::Flawed => false,
            Gate::Slower => layers.any(|row| is_open(row) && row.has_large_doubt()),
            Gate::Passed | Gate::CannotJudge => self.rows().any(is_open),
        }
    }

    /// The answer, in one line.
    pub(crate) fn answer(&self) -> String {
        let threshold = units::amount((self.threshold * 1e4).round() / 100.0);
        let first = |verdict| self.rows().find(|row| row.verdict == verdict);
        if let Some(warning) = self.warnings.first() {
            let side = ["earlier", "later"][warning.side];
            return match warning.flaw {
                Flaw::Failed => format!("Cannot judge: the {side} program failed."),
                Flaw::Empty => format!("Cannot judge: the {side} capture has no layer timings."),
                Flaw::Holes => format!("Cannot judge: the {side} capture is missing data."),
            };
        }

        if let Some(row) = first(Verdict::Slower) {
            format!("Slower: {}{}.", self.statement(row), self.others_like(row))
        } else if let Some(row) = self.rows().find(|row| row.has_large_doubt()) {
            format!("Cannot judge: {}.", self.large_doubt(row))
        } else if !self.has_pairs() {
            "Cannot judge: the captures have nothing in common.".into()
        } else if let Some(row) = first(Verdict::Faster) {
            format!("Faster: {}{}.", self.statement(row), self.others_like(row))
        } else if self.verdict == Verdict::Same {
            format!("Same: nothing has changed by more than {threshold}%.")
        } else if self.verdict == Verdict::Added {
            format!("No slower: a network was added, and the others are within {threshold}%.")
        } else {
            format!("No slower: nothing is surely slower by more than {threshold}%.")
        }
    }

    fn large_doubt(&self, row: &Change) -> String {
        match row.doubt.map(|doubt| doubt.cause) {
            Some(cause @ Cause::FewRuns) => cause.reason().into(),
            Some(Cause::Gone) => "a network is gone from the later capture".into(),
            _ => format!("{}, but that may be noise", self.statement(row)),
        }
    }

    /// How a sentence refers to a row.
    fn name_of(&self, row: &Change) -> String {
        let name = text::shorten(&row.name, NAME_WIDTH, "..");
        let is_among = |rows: &[Change]| rows.as_ptr_range().contains(&std::ptr::from_ref(row));
        for network in &self.networks {
            if std::ptr::eq(row, &network.whole) {
                return match self.networks.len() {
                    1 => "the network".into(),
                    _ => format!("the network of {name}"),
                };
            } else if is_among(&network.inferences) {
                return format!("the {name}");
            } else if is_among(&network.kinds) {
                return format!("the kind {name}");
            }
        }
        match () {
            () if is_among(&self.spans) => format!("the span {name}"),
            () if is_among(&self.functions) => format!("the function {name}"),
            () if is_among(&self.program) => format!("the {name}"),
            () => name.into(),
        }
    }

    /// As in `Conv2D:0:1 is slower by 25.0%`.
    fn statement(&self, row: &Change) -> String {
        let name = self.name_of(row);
        let way = match (
            row.is_bytes,
            name.starts_with("the time"),
            row.difference() > 0.0,
        ) {
            (true, _, true) => "larger",
            (true, _, false) => "smaller",
            (_, true, true) => "longer",
            (_, true, false) => "shorter",
            (.., true) => "slower",
            (.., false) => "faster",
        };
        match row
            .change()
            .filter(|change| units::multiple(*change).is_none())
        {
            Some(change) => format!("{name} is {way} by {}", units::percent(change.abs())),
            None => {
                let [before, after] = [row.before, row.after].map(|it| row.amount(it.unwrap_or(0)));
                format!("{name} went from {before} to {after}")
            }
        }
    }

    /// Says how many more layers have the row's verdict.
    fn others_like(&self, row: &Change) -> String {
        let layers = || self.networks.iter().flat_map(|network| &network.layers);
        let is_in_inference = self.networks.iter().any(|it| it.inferences.contains(row));
        match layers().filter(|it| it.verdict == row.verdict).count() {
            0 if is_in_inference && layers().count() > 0 => ", though no single layer is".into(),
            0 | 1 => String::new(),
            2 => ", and so is 1 more layer".into(),
            count => format!(", and so are {} more layers", count - 1),
        }
    }

    /// One sentence for each cause of doubt, the large ones first. If they keep the gate from judging,
    /// each of those says what to record instead.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let mut causes = BTreeMap::<Cause, (bool, Vec<&Change>)>::new();
        for row in self.rows() {
            // The warnings say what is missing, and a row that may be faster worries nobody.
            let is_left_out = |cause| match cause {
                Cause::Missing => !self.warnings.is_empty(),
                Cause::Chance | Cause::Waiting | Cause::UnknownWaiting | Cause::Moved => {
                    row.difference() < 0.0
                }
                Cause::FewRuns | Cause::Gone | Cause::Enqueued => false,
            };
            if let Some(doubt) = row.doubt.filter(|doubt| !is_left_out(doubt.cause)) {
                let (is_large, rows) = causes.entry(doubt.cause).or_default();
                *is_large |= doubt.is_large;
                rows.push(row);
            }
        }
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|(_, (is_large, _))| !is_large);

        let sentence = |(cause, (is_large, mut rows)): (Cause, (bool, Vec<&Change>))| {
            rows.sort_by_key(|row| !row.has_large_doubt());
            let names = rows.iter().map(|row| self.name_of(row));
            let names = units::first_of(names, NAMED, rows.len());
            let is_in_the_way = is_large && self.gate() == Gate::CannotJudge;
            let advice = cause.advice().filter(|_| is_in_the_way).unwrap_or_default();
            let sentence = format!("Unsure of {names}: {}. {advice}", cause.reason());
            sentence.trim_end().to_owned()
        };
        causes.into_iter().map(sentence).collect()
    }

    /// What the rows of functions hold.
    pub(crate) fn functions_heading(&self) -> &'static str {
        match self.functions_per {
            Some(Per::Inference) => "function, per inference",
            Some(Per::Second) => "function, per second",
            Some(Per::Run) | None => "function",
        }
    }

    /// What the times are, in a sentence.
    pub(crate) fn method(&self) -> String {
        let mut text = String::from(match self.subjects.each_ref().map(|it| it.has_own_times) {
            [true, true] => "Times leave out preemption by other threads.",
            [false, false] => "Times are by the clock.",
            [true, false] => "Only the earlier times leave out preemption by other threads.",
            [false, true] => "Only the later times leave out preemption by other threads.",
        });
        if self.networks.iter().any(|it| !it.is_averaged) {
            text += " A layer's time is its fastest run.";
        }
        if self.subjects.iter().any(|it| it.processes > 1) {
            text += " Each figure is the median of the processes.";
        }
        text
    }
}
