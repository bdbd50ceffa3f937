//! What a comparison comes to: whether it passes, and the sentences that say why.

use std::collections::BTreeMap;

use super::change::Topic;
use super::doubt::{Cause, Weight};
use super::{Change, Comparison, Flaw, Per, Verdict};
use crate::model::units;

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
        let is_open = |row: &Change| row.weight() >= Some(Weight::Open) && row.is_paired();
        // Once a layer is slower, the sums that hold it need no more proof.
        let mut layers = self.networks.iter().flat_map(|network| &network.layers);
        match self.gate() {
            Gate::Flawed => false,
            Gate::Slower => layers.any(Change::has_large_doubt),
            Gate::Passed | Gate::CannotJudge => self.rows().any(is_open),
        }
    }

    /// The answer, in one line.
    pub(crate) fn answer(&self) -> String {
        let threshold = units::amount((self.threshold * 1e4).round() / 100.0);
        if let Some(warning) = self.warnings.first() {
            let side = ["earlier", "later"][warning.side];
            return match warning.flaw {
                Flaw::Failed => format!("Cannot judge: the {side} program failed."),
                Flaw::Empty => format!("Cannot judge: the {side} capture has no layer timings."),
                Flaw::Holes => format!("Cannot judge: the {side} capture is missing data."),
            };
        }

        let is_added = |row: &Change| row.topic == Topic::Network && row.verdict == Verdict::Added;
        let worrying = self.rows().filter(|row| row.weight() == Some(Weight::Open));
        if let Some(row) = self.leading(Verdict::Slower) {
            format!("Slower: {}{}.", row.statement(), self.others_like(row))
        } else if let Some(row) = self.rows().find(|row| row.has_large_doubt()) {
            format!("Cannot judge: {}.", large_doubt(row))
        } else if !self.has_pairs() {
            "Cannot judge: the captures have nothing in common.".into()
        } else if self.rows().any(is_added) {
            "No slower, but a network was added, whose time is not judged.".into()
        } else if let Some(row) = self.leading(Verdict::Faster) {
            format!("Faster: {}{}.", row.statement(), self.others_like(row))
        } else if let Some(row) = worrying.min_by_key(|row| row.order()) {
            format!("Unsure: {}, but that may be noise.", row.statement())
        } else if self.verdict == Verdict::Same {
            format!("Same: nothing has changed by more than {threshold}%.")
        } else {
            format!("Same, within noise: nothing has surely changed by more than {threshold}%.")
        }
    }

    /// The row that the answer is about. A layer says most exactly what changed, unless it is only a small part of that.
    pub(crate) fn leading(&self, verdict: Verdict) -> Option<&Change> {
        let rows = || self.rows().filter(move |row| row.verdict == verdict);
        let sums = rows().filter(|row| matches!(row.topic, Topic::Network | Topic::Gap));
        let most = sums.map(|row| row.difference().abs()).fold(0.0, f64::max);
        rows().find(|row| row.difference().abs() >= most / 5.0)
    }

    /// Says how many more layers have the row's verdict.
    fn others_like(&self, row: &Change) -> String {
        let layers = || self.networks.iter().flat_map(|network| &network.layers);
        match layers().filter(|it| it.verdict == row.verdict).count() {
            0 if row.topic == Topic::Inference && layers().count() > 0 => {
                ", though no single layer is".into()
            }
            _ if row.topic != Topic::Layer => String::new(),
            0 | 1 => String::new(),
            2 => ", and so is 1 more layer".into(),
            count => format!(", and so are {} more layers", count - 1),
        }
    }

    /// One sentence for each cause of doubt, the large ones first. If they keep the gate from judging,
    /// each of those says what to record instead.
    pub(crate) fn doubts(&self) -> Vec<String> {
        let mut causes = BTreeMap::<Cause, (bool, Vec<&Change>)>::new();
        // A kind's doubt is nearly always one of its layers' too.
        for row in self
            .rows()
            .filter(|row| row.topic != Topic::Kind || row.has_large_doubt())
        {
            // A warning outweighs every doubt, and a row that may be faster worries nobody.
            let is_left_out = |cause| match cause {
                _ if !self.warnings.is_empty() => true,
                Cause::Chance | Cause::Waiting | Cause::UnknownWaiting | Cause::Moved => {
                    row.difference() < 0.0
                }
                _ => false,
            };
            if let Some(doubt) = row.doubt.filter(|doubt| !is_left_out(doubt.cause)) {
                let (is_large, rows) = causes.entry(doubt.cause).or_default();
                *is_large |= row.has_large_doubt();
                rows.push(row);
            }
        }
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|(_, (is_large, _))| !is_large);

        let sentence = |(cause, (is_large, mut rows)): (Cause, (bool, Vec<&Change>))| {
            rows.sort_by_key(|row| !row.has_large_doubt());
            let names = rows.iter().map(|row| row.mention());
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
            text += " A layer's time is its fastest run, or a mean if it has worker threads.";
        }
        if self.subjects.iter().any(|it| it.processes > 1) {
            text += " Each figure is the median of the processes.";
        }
        text
    }
}

fn large_doubt(row: &Change) -> String {
    match row.doubt.map(|doubt| doubt.cause) {
        Some(cause @ Cause::FewRuns) => cause.reason().into(),
        Some(Cause::Gone) => "a network is gone from the later capture".into(),
        Some(Cause::Outliers) => format!("{} is much slower in some processes", row.mention()),
        _ => format!("{}, but that may be noise", row.statement()),
    }
}
