//! Compares the counters of two captures. More is not always worse, so a counter has no verdict.

use rustc_hash::FxHashMap;

use super::pairing::Pair;
use crate::model::{Class, CounterInfo, Quantity, units};
use crate::store::{Stats, Target};

/// Totals are compared only if the captures' lengths are within this share of each other.
const SAME_LENGTH: f64 = 0.02;

/// One counter of one capture, with the multiplier applied.
#[derive(Debug)]
pub(super) struct Counter {
    pub(super) category: String,
    pub(super) name: String,
    units: Option<String>,
    is_delta: bool,
    /// Why the values are not an exact count, if they are not.
    note: Option<&'static str>,
    sum: f64,
    samples: u64,
    /// The mean rate per second. Absent if there is none, or if it leaves out most of the total.
    rate: Option<f64>,
    /// The length of the capture: the longest time that any of the target's counters was sampled.
    nanos: f64,
}

/// The change from `before` to `after`, as a share of `before`.
pub(super) fn share_of(before: Option<f64>, after: Option<f64>) -> Option<f64> {
    Some((after? - before?) / before?.abs()).filter(|change| change.is_finite())
}

fn nanos_counted(stats: &Stats) -> i64 {
    match stats.observed_window() {
        Some(window) => window.end.since(window.start),
        None => stats.last.0.since(stats.first.0),
    }
}

impl Counter {
    fn new(name: String, info: &CounterInfo, stats: &Stats, nanos: i64) -> Self {
        let is_delta = info.class == Class::Delta;
        let rate = stats
            .mean_rate()
            .filter(|_| is_delta && !stats.is_mostly_backlog());
        Self {
            category: info.category.to_string(),
            name,
            units: info.units.clone(),
            is_delta,
            note: match (info.is_told_at_exit, info.estimate) {
                (true, _) => Some("without the main thread"),
                (false, true) => Some("estimate"),
                (false, false) => info.lacks_last_period.then_some("without the last period"),
            },
            sum: units::scale(stats.sum as f64, info.multiplier),
            samples: stats.count,
            rate: rate.map(|rate| units::scale(rate, info.multiplier)),
            nanos: nanos.max(1) as f64,
        }
    }

    /// The target's counters that have values. A per-core delta also gets a sum over its cores,
    /// because the scheduler spreads the same work differently in each run.
    pub(super) fn all_of(target: &Target) -> Vec<Self> {
        let sampled = Vec::from_iter(target.in_order().filter(|(.., stats)| stats.count > 0));
        let nanos = sampled
            .iter()
            .map(|(.., stats)| nanos_counted(stats))
            .max()
            .unwrap_or(0);

        let mut counters: Vec<Self> = Vec::new();
        let mut sums = FxHashMap::default();
        for (_, counter, stats) in sampled {
            let info = &counter.info;
            if counter.core.is_some() && info.class == Class::Delta {
                let core = Self::new(format!("{} [all]", info.name), info, stats, nanos);
                let place = *sums
                    .entry((&info.category, &info.name))
                    .or_insert(counters.len());
                match counters.get_mut(place) {
                    Some(all) => {
                        all.sum += core.sum;
                        all.rate = all.rate.zip(core.rate).map(|(ours, theirs)| ours + theirs);
                    }
                    None => counters.push(core),
                }
            }
            counters.push(Self::new(counter.label(), info, stats, nanos));
        }
        counters
    }

    /// Adds another run of the same application. Rates are weighted by the lengths of the runs.
    pub(super) fn pool(&mut self, other: &Self) {
        let nanos = self.nanos + other.nanos;
        let rates = self.rate.zip(other.rate);
        self.rate = rates.map(|(ours, theirs)| (ours * self.nanos + theirs * other.nanos) / nanos);
        self.nanos = nanos;
        self.sum += other.sum;
        self.samples += other.samples;
        self.note = self.note.or(other.note);
    }
}

/// A counter on both sides.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct CounterChange {
    pub(crate) category: String,
    pub(crate) name: String,
    pub(crate) units: Option<String>,
    /// What `before` and `after` are: `total`, `rate` per second, or the `mean` of a level.
    pub(crate) figure: &'static str,
    pub(crate) before: Option<f64>,
    pub(crate) after: Option<f64>,
    /// Absent if the two sides were not counted in the same way.
    pub(crate) change: Option<f64>,
    pub(crate) before_total: Option<f64>,
    pub(crate) after_total: Option<f64>,
    /// Why the values are not exact counts, if they are not.
    pub(crate) note: Option<String>,
}

impl CounterChange {
    pub(super) fn of(pair: &Pair<'_, Counter>) -> Self {
        let (counter, [old, new]) = (pair.latest(), pair.sides());
        let both = old.zip(new);
        let is_by_rate = both.is_some_and(|(old, new)| {
            old.rate.is_some()
                && new.rate.is_some()
                && (new.nanos / old.nanos - 1.0).abs() > SAME_LENGTH
        });
        let (figure, value): (_, fn(&Counter) -> Option<f64>) = match (counter.is_delta, is_by_rate)
        {
            (true, true) => ("rate", |side| side.rate),
            (true, false) => ("total", |side| Some(side.sum)),
            (false, _) => ("mean", |side| Some(side.sum / side.samples as f64)),
        };
        let (before, after) = (old.and_then(value), new.and_then(value));

        let (change, note) = match both {
            Some((old, new)) if old.note != new.note => {
                let [old, new] = [old, new].map(|side| side.note.unwrap_or("exact"));
                (None, Some(format!("before: {old}; after: {new}")))
            }
            _ if before == after => (Some(0.0), counter.note.map(Into::into)),
            _ => (share_of(before, after), counter.note.map(Into::into)),
        };
        let total = |side: &Counter| side.is_delta.then_some(side.sum);
        Self {
            category: counter.category.clone(),
            name: counter.name.clone(),
            units: counter.units.clone(),
            figure,
            before,
            after,
            change,
            before_total: old.and_then(total),
            after_total: new.and_then(total),
            note,
        }
    }

    /// A change from a negative value is always a percentage, since "x20" would make no sense for it.
    pub(crate) fn change_text(&self) -> String {
        match self.change {
            Some(share) if self.before < Some(0.0) => units::signed_percent(share),
            Some(share) => units::change(share),
            None => "-".into(),
        }
    }

    /// The figure for a narrow column, with `≈` if there is a note.
    pub(crate) fn figure_text(&self) -> String {
        let figure = if self.figure == "rate" {
            "per s"
        } else {
            self.figure
        };
        format!("{figure}{}", if self.note.is_some() { " ≈" } else { "" })
    }

    /// Says what the row's numbers are.
    pub(crate) fn explanation(&self) -> String {
        let mut text = format!("{}: its {}", self.category, self.figure);
        if let Some(units) = &self.units {
            text += &format!(", in {units}");
        }
        if self.figure == "rate" {
            text += " per second, as the captures differ in length";
        }
        if let Some(note) = &self.note {
            text += &format!(" ({note})");
        }
        text + ". More is not always worse, so it has no verdict."
    }

    pub(crate) fn quantity(&self) -> Quantity<'_> {
        Quantity::new(self.units.as_deref().unwrap_or_default(), 1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_counter_above_zero_grows_by_a_multiple() {
        let text = |before, after| {
            let counter = CounterChange {
                before: Some(before),
                change: share_of(Some(before), Some(after)),
                ..CounterChange::default()
            };
            counter.change_text()
        };
        assert_eq!([text(2.0, 40.0), text(-2.0, 40.0)], ["x20", "+2100.0%"]);
    }
}
