//! Counters and their samples, the same for every protocol.

use std::sync::Arc;

use serde::Serialize;

use super::{CounterId, SeriesId, Timestamp};

/// How a counter's values are to be read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Class {
    /// An amount since the previous sample: shown as a rate and a total.
    #[default]
    Delta,
    /// A level.
    Absolute,
    /// A state: 0 is idle.
    Activity,
}

impl Class {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Interpolation {
    #[default]
    Linear,
    Step,
}

/// A group of counters of which only some can be on together.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct CounterSet {
    pub(crate) name: Arc<str>,
    pub(crate) slots: usize,
}

/// What a target says about a counter. All text has been through [`clean`](super::text::clean), so it is safe to print.
#[derive(Clone, Debug, PartialEq, Serialize, smart_default::SmartDefault)]
pub struct CounterInfo {
    /// The name for people, without the core.
    pub name: String,
    /// The category that the counter is listed under.
    pub category: Arc<str>,
    /// What it counts; empty if the target does not say.
    pub description: String,
    /// The units of a value once it is multiplied.
    pub units: Option<String>,
    /// Whether its values are amounts, levels or states.
    pub class: Class,
    /// How the target wants it drawn between samples.
    pub interpolation: Interpolation,
    /// A raw value times this is in `units`.
    #[default = 1.0]
    pub multiplier: f64,
    /// The hardware that it belongs to, if the target names any.
    pub device: Option<Arc<str>>,
    /// The counter set that it belongs to. Only a limited number of a set's counters can be on together.
    pub set: Option<CounterSet>,
    /// The name on the wire, where that is not the name for people.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub symbol: Option<String>,
    /// The values are inferred from sampling, not counted.
    pub estimate: bool,
    /// The target sends no sample as it exits, so the total lacks whatever was counted after the last one.
    pub lacks_last_period: bool,
    /// Each value is a thread's total, sent as the thread ends, so no part of a capture can be given a share of it.
    #[serde(skip)]
    pub is_told_at_exit: bool,
    /// False if the target gave no name, and we made one up from the counter's number.
    #[serde(skip)]
    #[default = true]
    pub is_named: bool,
    /// Each core has values of its own.
    #[serde(skip)]
    pub per_core: bool,
    /// A slot that counts whichever event number it is given.
    #[serde(skip)]
    pub takes_event: bool,
    /// False for a counter that arrives whether or not it is asked for.
    #[serde(skip)]
    #[default = true]
    pub selectable: bool,
}

impl CounterInfo {
    /// The description of a counter whose values come only as threads end.
    pub(crate) const AT_EXIT: &str =
        "Counted only for threads that ended during the capture, without the main thread";

    /// A selectable delta counter of which nothing else is known.
    pub fn named(category: impl Into<Arc<str>>, name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            category: category.into(),
            ..Self::default()
        }
    }
}

/// A counter, or one core of a per-core counter.
#[derive(Clone, Debug, PartialEq)]
pub struct Counter {
    pub(crate) id: CounterId,
    pub(crate) core: Option<u32>,
    pub info: Arc<CounterInfo>,
}

impl Counter {
    /// The id of `Core use`, which is derived from switch records. It cannot clash with gatord's keys, which are positive.
    pub(crate) const CORE_USE: CounterId = CounterId(-1);

    pub(crate) fn new(id: CounterId, info: CounterInfo) -> Self {
        Self {
            id,
            core: None,
            info: Arc::new(info),
        }
    }

    /// Whether gatorscope measures or derives this counter by itself, so that the target knows nothing of it.
    pub(crate) fn is_our_own(&self) -> bool {
        self.id.is_of_process() || self.id == Self::CORE_USE && self.core.is_some()
    }

    /// The name, with the core if it has one.
    pub fn label(&self) -> String {
        match self.core {
            Some(core) => format!("{} [{core}]", self.info.name),
            None => self.info.name.clone(),
        }
    }
}

/// When a delta counter was switched on. It is needed for one that, like perf's, has samples only when events happen.
///
/// A stretch without samples is then one in which little happened, so it must count in the rate's denominator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Observation {
    /// The count was zero at this time, so the next sample holds only events since then, and counts in the rate.
    Began(Timestamp, Spread),
    /// The capture has come this far, though earlier samples may still arrive.
    Reached(Timestamp),
    /// Counting stopped at this time, or at the last sample if that is later.
    Ended(Timestamp),
}

impl Observation {
    /// The same observation at the time that `change` gives.
    pub(crate) fn map(self, change: impl FnOnce(Timestamp) -> Timestamp) -> Self {
        match self {
            Self::Began(time, spread) => Self::Began(change(time), spread),
            Self::Reached(time) => Self::Reached(change(time)),
            Self::Ended(time) => Self::Ended(change(time)),
        }
    }
}

/// How to turn the samples of an event-driven counter into rates without false spikes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spread {
    /// The shortest time that a rate is taken over. A sample may include events from before the previous sample.
    pub shortest_ns: u32,
    /// The counter is one core's CPU time in nanoseconds, so its rate cannot exceed one second a second.
    pub is_clock: bool,
}

/// One value, before the multiplier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The series that the value belongs to, within its target.
    pub series: SeriesId,
    /// When the target took it.
    pub time: Timestamp,
    /// The number on the wire.
    pub raw: i64,
}
