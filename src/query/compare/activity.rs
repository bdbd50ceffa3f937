//! The figures of spans and of functions, which give a capture without layers an answer.

use std::collections::BTreeMap;

use super::change::{Change, Topic};
use super::doubt::{Cause, Doubt, FEWEST_RUNS};
use super::figure::{Figure, Waiting, typical};
use super::judge::{Basis, Judge, Scale};
use super::pairing::by_key;
use super::program::seconds_watched;
use crate::model::FindingKind;
use crate::query::functions::{Functions, Within};
use crate::store::{OwnTime, RunPhase, SpanTotal, TargetData};

/// A change of less than this share of all spans' or all functions' time is too small to matter.
const NEGLIGIBLE: f64 = 0.01;
/// A count of samples varies by its square root. Two counts must differ by this many of those.
const SAMPLING_DEVIATIONS: f64 = 4.5;

/// The spans of one name, or one function.
#[derive(Debug, Default)]
struct Row {
    name: String,
    /// One for each process that has the row.
    figures: Vec<Figure>,
    /// How many spans or samples there were, in all processes.
    count: u64,
}

/// One side's spans, by their names without numbers.
#[derive(Debug, Default)]
pub(super) struct Spans(BTreeMap<String, Row>);

/// As in `frame N` for `frame 39`.
fn without_numbers(name: &str) -> String {
    let mut key = String::new();
    let mut is_in_number = false;
    for letter in name.chars() {
        let was_in_number = std::mem::replace(&mut is_in_number, letter.is_ascii_digit());
        if !(is_in_number && was_in_number) {
            key.push(if is_in_number { 'N' } else { letter });
        }
    }
    key
}

/// One process's spans, in groups whose names differ only in numbers.
pub(super) struct SpanGroups(BTreeMap<String, Vec<SpanTotal>>);

impl SpanGroups {
    pub(super) fn of(data: &TargetData) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for total in data.span_totals() {
            groups
                .entry(without_numbers(&total.name))
                .or_default()
                .push(total);
        }
        Self(groups)
    }

    /// The time that the spans took, and the time if each had been as short as the shortest of its group.
    pub(super) fn spread(&self) -> (f64, f64) {
        let (mut taken_ns, mut least_ns) = (0.0, 0.0);
        for group in self.0.values() {
            let shortest_ns = group.iter().map(|it| it.least_ns).min().unwrap_or(0);
            taken_ns += sum(group, |it| it.total_ns as f64);
            least_ns += sum(group, |it| it.count as f64) * shortest_ns as f64;
        }
        (taken_ns, least_ns)
    }
}

fn sum(group: &[SpanTotal], of: impl Fn(&SpanTotal) -> f64) -> f64 {
    group.iter().map(of).sum()
}

impl Spans {
    /// Adds one process's mean span of each group, and returns how many there are.
    pub(super) fn add(&mut self, groups: SpanGroups, waiting: Waiting) -> usize {
        let added = groups.0.len();
        for (key, group) in groups.0 {
            let count = sum(&group, |it| it.count as f64);
            let cpu = |it: &SpanTotal| it.cpu.unwrap_or_default();
            let covered = sum(&group, |it| cpu(it).runs as f64);
            let mean = |of: fn(OwnTime) -> u64| {
                (sum(&group, |it| of(cpu(it).mean) as f64 * cpu(it).runs as f64) / covered) as u64
            };
            let own = (covered > count / 2.0).then(|| OwnTime {
                own_ns: mean(|time| time.own_ns),
                cpu_ns: mean(|time| time.cpu_ns),
            });
            let wall_ns = sum(&group, |it| it.total_ns as f64) / count;

            let row = self.0.entry(key.clone()).or_default();
            row.name = match &group[..] {
                [only] if row.count == 0 || *row.name == *only.name => only.name.to_string(),
                _ => key,
            };
            row.figures
                .push(waiting.figure(wall_ns as u64, own, count as u64));
            row.count = row.count.saturating_add(count as u64);
        }
        added
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn rows([before, after]: [&Self; 2], judge: Judge) -> Vec<Change> {
        let total_ns = |row: &Row| typical(&row.figures) * row.count as f64;
        let all_ns: f64 = after.0.values().map(total_ns).sum();
        let [before, after] = [before, after].map(|side| Vec::from_iter(&side.0));

        let mut rows = Vec::new();
        for pair in by_key(&before, &after, |(key, _)| key) {
            let (_, row) = pair.latest();
            let basis = match row.count / row.figures.len() as u64 {
                ..FEWEST_RUNS => Basis::Rare,
                _ => Basis::Typical,
            };
            let figures = pair
                .sides()
                .map(|side| side.map_or(&[][..], |it| &it.1.figures));
            let scale = Scale::new(basis, NEGLIGIBLE * all_ns / row.count as f64);
            rows.push(judge.row(Topic::Span, &row.name, figures, scale));
        }
        rows.sort_by_key(Change::order);
        rows
    }
}

/// What a function's CPU time is given for, so that runs of different lengths can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Per {
    Inference,
    Second,
    Run,
}

/// One side's functions, by whole name. A short name depends on which namesakes were sampled, and the file
/// does not count because a new build often has another name.
#[derive(Debug, Default)]
pub(super) struct FunctionTimes {
    rows: BTreeMap<String, Row>,
    /// Each process's sum.
    totals: Vec<Figure>,
    pub(super) per: Option<Per>,
    has_lost_samples: bool,
}

impl FunctionTimes {
    /// Adds the CPU time of each function's own code in one process. Returns their sum, and how many there are.
    pub(super) fn add(&mut self, data: &TargetData) -> Option<(f64, usize)> {
        let functions = Functions::of(data);
        let period_ns = functions.period_ns()? as f64;
        let inferences = data.profile.phases.totals().inferences;
        let (per, divisor) = match seconds_watched(data) {
            _ if inferences > 0 => (Per::Inference, inferences as f64),
            Some(seconds) => (Per::Second, seconds),
            None => (Per::Run, 1.0),
        };
        if *self.per.get_or_insert(per) != per {
            return None;
        }

        // Start-up does not grow with the number of inferences, and has a row of its own.
        let phases = match per {
            Per::Inference => vec![Some(RunPhase::Inference), Some(RunPhase::Between)],
            Per::Second | Per::Run => vec![None],
        };
        let mut counts = BTreeMap::<String, (String, u64)>::new();
        for phase in phases {
            let within = Within {
                phase,
                ..Within::default()
            };
            for row in functions.rows(&within).iter().filter(|row| row.own > 0) {
                let function = functions.function(row.id);
                let [key, name] =
                    [&function.name, &function.short_name].map(|name| match function.is_named {
                        true => name.to_string(),
                        false => format!("(unnamed code in {})", function.module),
                    });
                counts.entry(key).or_insert((name, 0)).1 += row.own;
            }
        }

        let figure = |samples: u64| Figure::exact(samples as f64 * period_ns / divisor);
        let (total, added) = (
            figure(counts.values().map(|(_, samples)| samples).sum()),
            counts.len(),
        );
        for (key, (name, samples)) in counts {
            let row = self.rows.entry(key).or_default();
            row.name = name;
            row.figures.push(figure(samples));
            row.count += samples;
        }
        self.totals.push(total);
        self.has_lost_samples |= data.target.has_finding(FindingKind::LostRecords);
        Some((total.value, added))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.rows.is_empty()
    }

    /// A function that a process was never seen in took no time there.
    fn figures(&self, row: Option<&Row>) -> Vec<Figure> {
        let mut figures = row.map_or(Vec::new(), |row| row.figures.clone());
        figures.resize(self.totals.len(), Figure::default());
        figures
    }

    pub(super) fn rows(sides: [&Self; 2], judge: Judge) -> Vec<Change> {
        if sides[0].per != sides[1].per {
            return Vec::new();
        }
        let [before_ns, after_ns] = sides.map(|side| typical(&side.totals));
        let least_ns = NEGLIGIBLE * before_ns.max(after_ns);
        let [before, after] = sides.map(|side| Vec::from_iter(&side.rows));

        let mut rows = Vec::new();
        for pair in by_key(&before, &after, |(key, _)| key) {
            let pair_rows = pair.sides().map(|side| side.map(|(_, row)| *row));
            let figures = [0, 1].map(|side| sides[side].figures(pair_rows[side]));
            let error_ns = |side: usize| match pair_rows[side] {
                Some(row) => typical(&figures[side]) / (row.count as f64).sqrt(),
                None => 0.0,
            };
            let floor = least_ns.max(SAMPLING_DEVIATIONS * error_ns(0).max(error_ns(1)));
            let scale = Scale::new(Basis::Typical, floor);
            let mut row = judge.row(
                Topic::Function,
                &pair.latest().1.name,
                [&figures[0], &figures[1]],
                scale,
            );
            row.unless_moved(after_ns - before_ns);
            // A function on only one side may just have been renamed or inlined, so the total must have changed too.
            let is_total_same = (after_ns - before_ns).abs() <= judge.threshold * before_ns;
            if pair_rows.iter().any(Option::is_none) && is_total_same {
                row.unless_moved(0.0);
            }
            if sides.iter().any(|side| side.has_lost_samples) {
                row.cast_doubt(Doubt::small(Cause::Missing));
            }
            // Rarely sampled functions are many, and say nothing.
            if row.before.max(row.after) >= Some((least_ns / 10.0) as u64) {
                rows.push(row);
            }
        }
        rows.sort_by_key(Change::order);
        rows
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_in_a_name_becomes_one_letter() {
        let keys = ["frame 39", "tile 3 of 12", "decode", "7"].map(without_numbers);
        assert_eq!(keys, ["frame N", "tile N of N", "decode", "N"]);
    }
}
