//! One row of a comparison.

use std::cmp::Reverse;

use super::counters::share_of;
use super::doubt::{Cause, Doubt};
use super::figure::{Figure, typical};
use super::judge::{Basis, Judge, Scale, Verdict};
use crate::model::units;

/// A time, or the peak memory, before and after.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    /// The name in the later capture, or else in the earlier one.
    pub name: String,
    /// What became of it.
    pub verdict: Verdict,
    /// The name in the earlier capture, if that is another.
    pub(crate) before_name: Option<String>,
    /// The median of each side's processes, in nanoseconds unless `is_bytes`.
    pub(crate) before: Option<u64>,
    pub(crate) after: Option<u64>,
    pub(crate) is_bytes: bool,
    pub(crate) doubt: Option<Doubt>,
    /// The change is past the threshold, and too small to matter.
    is_negligible: bool,
    pub(super) basis: Basis,
}

impl Judge {
    pub(super) fn row(self, name: &str, [before, after]: [&[Figure]; 2], scale: Scale) -> Change {
        let (verdict, doubt) = self.judge(before, after, scale);
        let side = |figures: &[Figure]| (!figures.is_empty()).then(|| typical(figures) as u64);
        let (old, new) = (typical(before), typical(after));
        Change {
            name: name.into(),
            verdict,
            before_name: None,
            before: side(before),
            after: side(after),
            is_bytes: false,
            doubt,
            is_negligible: verdict == Verdict::Same
                && old.max(new) > old.min(new) * (1.0 + self.threshold),
            basis: scale.basis,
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
            Verdict::Same if self.is_negligible && self.basis == Basis::Sampled => "noise",
            Verdict::Same if self.is_negligible => "negligible",
            Verdict::Slower if self.is_bytes => "larger",
            Verdict::Faster if self.is_bytes => "smaller",
            verdict => verdict.name(),
        }
    }

    /// One of its figures, with its unit.
    pub(crate) fn amount(&self, value: u64) -> String {
        match self.is_bytes {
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
        self.doubt.is_some_and(|doubt| doubt.is_large)
    }

    pub(super) fn in_bytes(mut self) -> Self {
        self.is_bytes = true;
        self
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
