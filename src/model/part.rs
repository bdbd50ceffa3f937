//! The part of a capture that `--skip`, `--from` and `--to` select.

use std::time::Duration;

use super::Timestamp;

/// What to count of each target. The default is all of it. Unlike a `Window`, which is two moments on one
/// target's clock, it applies to every target: its times are offsets, and either end may be open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CountedPart {
    /// How many of each network's first inferences are left out.
    pub skip: u64,
    /// Anything that starts before this time is left out.
    pub from: Option<Duration>,
    /// Anything that starts after this time is left out.
    pub to: Option<Duration>,
    /// What `from` and `to` count from, if not the target's first timestamp.
    pub origin: Option<Timestamp>,
}

impl CountedPart {
    /// A stretch of a target's own clock, both ends included.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self {
            skip: 0,
            from: Some(Duration::ZERO),
            to: Some(Duration::from_nanos(end.since(start).max(0) as u64)),
            origin: Some(start),
        }
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.skip == 0 && !self.has_bounds()
    }

    pub(crate) fn has_bounds(&self) -> bool {
        self.from.is_some() || self.to.is_some()
    }

    /// Its first and last moment, for a target whose first timestamp is `first`.
    pub(crate) fn bounds(&self, first: Timestamp) -> (Timestamp, Timestamp) {
        let origin = self.origin.unwrap_or(first);
        let after = |time: Duration| origin.plus(time.as_nanos().try_into().unwrap_or(i64::MAX));
        (
            self.from.map_or(Timestamp(i64::MIN), after),
            self.to.map_or(Timestamp(i64::MAX), after),
        )
    }
}

/// Says what is left out, as in `without the first 2 inferences, from 1.5s`.
impl std::fmt::Display for CountedPart {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut clauses = Vec::new();
        match self.skip {
            0 => {}
            1 => clauses.push("without the first inference".into()),
            skip => clauses.push(format!("without the first {skip} inferences")),
        }
        for (words, bound) in [("from", self.from), ("up to", self.to)] {
            clauses.extend(bound.map(|time| format!("{words} {}", super::units::period(time))));
        }
        f.write_str(&clauses.join(", "))
    }
}
