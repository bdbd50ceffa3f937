//! One row of a comparison.

use std::cmp::Reverse;

use super::counters::share_of;
use super::doubt::{Cause, Doubt, Weight};
use super::figure::{Figure, typical};
use super::judge::{Judge, Scale, Verdict};
use crate::model::{text, units};

/// The most characters of a name that a sentence quotes.
const NAME_WIDTH: usize = 40;

/// What a row is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Topic {
    Layer,
    Kind,
    Network,
    Inference,
    /// Another time of the whole program.
    Program,
    Gap,
    Memory,
    Span,
    Function,
}

/// A time, or the peak memory, before and after.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The name in the later capture, or else in the earlier one.
    pub name: String,
    /// What became of it.
    pub verdict: Verdict,
    /// The name in the earlier capture, if that is another.
    pub(crate) before_name: Option<String>,
    /// The median of each side's processes, in nanoseconds or in bytes.
    pub(crate) before: Option<u64>,
    pub(crate) after: Option<u64>,
    pub(crate) doubt: Option<Doubt>,
    /// The change is past the threshold, and too small to matter.
    is_negligible: bool,
    pub(super) topic: Topic,
}

impl Judge {
    pub(super) fn row(
        self,
        topic: Topic,
        name: &str,
        [before, after]: [&[Figure]; 2],
        scale: Scale,
    ) -> Change {
        let (verdict, doubt) = self.judge(before, after, scale);
        let side = |figures: &[Figure]| (!figures.is_empty()).then(|| typical(figures) as u64);
        let (old, new) = (typical(before), typical(after));
        Change {
            name: name.into(),
            verdict,
            before_name: None,
            before: side(before),
            after: side(after),
            doubt,
            is_negligible: verdict == Verdict::Same
                && old.max(new) > old.min(new) * (1.0 + self.threshold),
            topic,
        }
    }
}

impl Change {
    /// As a share of the earlier figure.
    pub(crate) fn change(&self) -> Option<f64> {
        let [before, after] = [self.before, self.after].map(|side| side.map(|value| value as f64));
        share_of(before, after)
    }

    /// How much more it takes; negative if it takes less.
    pub(crate) fn difference(&self) -> f64 {
        self.after.unwrap_or(0) as f64 - self.before.unwrap_or(0) as f64
    }

    /// The verdict, in the word that suits the row.
    pub(crate) fn label(&self) -> &'static str {
        match self.verdict {
            Verdict::Same if self.is_negligible && self.topic == Topic::Function => "noise",
            Verdict::Same if self.is_negligible => "negligible",
            Verdict::Slower if self.is_bytes() => "larger",
            Verdict::Faster if self.is_bytes() => "smaller",
            verdict => verdict.name(),
        }
    }

    /// One of its figures, with its unit.
    pub(crate) fn amount(&self, value: u64) -> String {
        match self.is_bytes() {
            true => units::bytes(value),
            false => units::time(value as f64),
        }
    }

    pub(crate) fn is_paired(&self) -> bool {
        self.before.is_some() && self.after.is_some()
    }

    /// The reason for the doubt, if there is one.
    pub fn why(&self) -> Option<&'static str> {
        Some(self.doubt?.cause.reason())
    }

    pub(crate) fn has_large_doubt(&self) -> bool {
        self.weight() == Some(Weight::Large)
    }

    pub(super) fn weight(&self) -> Option<Weight> {
        Some(self.doubt?.weight)
    }

    pub(crate) fn is_bytes(&self) -> bool {
        self.topic == Topic::Memory
    }

    /// How a sentence refers to the row.
    pub(super) fn mention(&self) -> String {
        let name = text::shorten(&self.name, NAME_WIDTH, "..");
        match self.topic {
            Topic::Layer => name.into(),
            Topic::Kind => format!("the kind {name}"),
            Topic::Network => format!("the network ({name})"),
            Topic::Span => format!("the span {name}"),
            Topic::Function => format!("the function {name}"),
            Topic::Inference | Topic::Program | Topic::Gap | Topic::Memory => format!("the {name}"),
        }
    }

    /// As in `Conv2D:0:1 is slower by 25.0%`.
    pub(super) fn statement(&self) -> String {
        let [less, more] = match self.topic {
            Topic::Memory => ["smaller", "larger"],
            Topic::Program | Topic::Gap => ["shorter", "longer"],
            _ => ["faster", "slower"],
        };
        let way = if self.difference() > 0.0 { more } else { less };
        match self
            .change()
            .filter(|change| units::multiple(*change).is_none())
        {
            Some(change) => format!(
                "{} is {way} by {}",
                self.mention(),
                units::percent(change.abs())
            ),
            None => {
                let [before, after] =
                    [self.before, self.after].map(|it| self.amount(it.unwrap_or(0)));
                format!("{} went from {before} to {after}", self.mention())
            }
        }
    }

    pub(super) fn cast_doubt(&mut self, doubt: Doubt) {
        if self.is_paired() {
            (self.verdict, self.doubt) = (Verdict::Unsure, Some(doubt));
        }
    }

    /// Takes back the verdict of a part whose change the `whole` does not show. Renaming, fusing and inlining
    /// move time between rows without making anything slower.
    pub(super) fn unless_moved(&mut self, whole_difference: f64) {
        let has_changed = self.verdict != Verdict::Same && self.difference() != 0.0;
        if has_changed && whole_difference / self.difference() < 0.5 {
            self.cast_doubt(Doubt::small(Cause::Moved));
        }
    }

    /// Slower rows first, then large doubts, then other changes; in each, the largest first.
    pub(super) fn order(&self) -> (u8, Reverse<u64>) {
        let rank = match self.verdict {
            Verdict::Slower => 0,
            _ if self.has_large_doubt() => 1,
            Verdict::Faster | Verdict::Added | Verdict::Removed | Verdict::Unsure => 2,
            Verdict::Same => 3,
        };
        (rank, Reverse(self.difference().abs() as u64))
    }
}
