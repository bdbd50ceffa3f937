//! The small documents: counters.xml, configuration.xml, session.xml and captured.xml.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Omissions, Tag};
use crate::model::units;
use crate::wire::apc::Revision;

/// Far above the 256 counters that gatord captures at once, and the few thousand it may list.
const MOST_COUNTERS: usize = 65_536;

/// counters.xml: the counters and slots that this target really has.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Available {
    pub(super) names: FxHashSet<String>,
    /// The slots of each counter set, in order.
    pub(crate) slots: FxHashMap<String, Vec<String>>,
    /// Whether gatord supports event-based sampling on several counters at once.
    pub(crate) many_counted: bool,
    pub(crate) omissions: Omissions,
}

impl Available {
    /// Each name as the target spells it, by its lower case. gatord takes a name in any case.
    pub(crate) fn spellings(&self) -> FxHashMap<String, &str> {
        self.names
            .iter()
            .map(|name| (name.to_ascii_lowercase(), name.as_str()))
            .collect()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether an Arm NN application has given gatord its counters.
    pub(crate) fn has_armnn(&self) -> bool {
        self.names.iter().any(|name| name.starts_with("ArmNN"))
    }

    pub(super) fn from_root(root: &Tag<'_>) -> Self {
        Self {
            many_counted: root.flag("supports-multiple-ebs").unwrap_or(false),
            ..Self::default()
        }
    }

    pub(super) fn add(&mut self, tag: &Tag<'_>) {
        if tag.name != "counter" {
            return;
        }
        let Some(name) = tag.text("name") else {
            return;
        };

        if self.names.len() >= MOST_COUNTERS {
            self.omissions.limit = Some(MOST_COUNTERS);
        } else if self.names.insert(name.clone()) && set_of(&name) != name {
            let slots = self.slots.entry(set_of(&name).into()).or_default();
            let place = slots.partition_point(|slot| (slot.len(), slot) < (name.len(), &name));
            slots.insert(place, name);
        }
    }
}

/// One counter of a configuration or a capture.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    pub(crate) symbol: String,
    pub(crate) event: Option<u64>,
    /// Take a sample every so many events.
    pub(crate) count: Option<u64>,
}

impl Choice {
    pub(super) fn from_tag(tag: &Tag<'_>) -> Option<Self> {
        let (symbol, event) = match tag.name {
            // gatord reads this event in hex, with or without "0x".
            "configuration" => {
                let hex = |text: &str| u64::from_str_radix(text.trim_start_matches("0x"), 16).ok();
                (tag.text("counter")?, tag.parsed("event", hex).flatten())
            }
            _ => (
                tag.text("type").or_else(|| tag.text("counter"))?,
                tag.number("event"),
            ),
        };
        Some(Self {
            symbol,
            event,
            count: tag.number("count"),
        })
    }

    /// Whether the counter is sampled every `count` events. A count of 0 means that it is not.
    pub(crate) fn is_counted(&self) -> bool {
        self.count.is_some_and(|count| count > 0)
    }

    /// The counter set, if this is a slot.
    pub(crate) fn set(&self) -> &str {
        set_of(&self.symbol)
    }
}

/// The sample rates that gatord offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// About 100 Hz.
    Low,
    /// About 1 kHz.
    Normal,
    /// About 10 kHz.
    High,
}

impl Rate {
    const ALL: [Self; 3] = [Self::Low, Self::Normal, Self::High];

    pub(crate) fn name(self) -> &'static str {
        ["low", "normal", "high"][self as usize]
    }

    /// Samples a second. They are primes, so they do not keep step with periodic work.
    pub fn hertz(self) -> u32 {
        [101, 1009, 10007][self as usize]
    }

    pub(crate) fn period(self) -> Duration {
        Duration::from_secs(1) / self.hertz()
    }

    /// The rate whose period is closest to `period`, by ratio.
    pub fn nearest(period: Duration) -> Self {
        let distance = |rate: &Self| period.div_duration_f64(rate.period()).ln().abs();
        Self::ALL
            .into_iter()
            .min_by(|a, b| distance(a).total_cmp(&distance(b)))
            .unwrap_or(Self::Low)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Session {
    pub(crate) rate: Option<Rate>,
    /// The period that the user asked for, before rounding to a rate. gatord ignores this attribute; we send it so that
    /// recordings keep it.
    pub(crate) asked: Option<Duration>,
}

impl Session {
    pub(super) fn from_root(root: &Tag<'_>) -> Self {
        Self {
            rate: Rate::ALL
                .into_iter()
                .find(|rate| root.is("sample_rate", rate.name())),
            asked: root
                .get("asked_period")
                .and_then(|period| units::parse_time(period).ok()),
        }
    }
}

/// captured.xml: what a capture holds, and under which keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Captured {
    pub(crate) revision: Option<Revision>,
    /// Made with perf, not with the kernel module.
    pub(crate) perf: bool,
    pub(crate) target: String,
    pub(crate) cores: Option<u32>,
    pub(crate) hertz: u32,
    pub(crate) counters: Vec<(i64, Choice)>,
    /// Keys of values that are sent once, with their names.
    pub(crate) constants: Vec<(i64, String)>,
    pub(crate) omissions: Omissions,
}

impl Captured {
    pub(super) fn from_root(root: &Tag<'_>) -> Self {
        let revision = root.number("protocol").map(Revision);
        let mut captured = Self {
            revision,
            perf: root.is("type", "Perf"),
            ..Self::default()
        };
        captured.omissions.note(root);
        captured
    }

    pub(super) fn add(&mut self, tag: &Tag<'_>) {
        let has_room = self.counters.len() + self.constants.len() < MOST_COUNTERS;
        match (tag.name, tag.number("key")) {
            ("target", _) => {
                self.target = tag.text("name").unwrap_or_default();
                self.cores = tag.number("cores");
                self.hertz = tag.number("sample_rate").unwrap_or(0);
            }
            ("counter", Some(_)) if !has_room => self.omissions.limit = Some(MOST_COUNTERS),
            ("counter", Some(key)) if tag.is("class", "constant") => {
                let name = [tag.text("title"), tag.text("name")].into_iter().flatten();
                self.constants
                    .push((key, name.collect::<Vec<_>>().join(": ")));
            }
            ("counter", Some(key)) => {
                self.counters
                    .extend(Choice::from_tag(tag).map(|choice| (key, choice)));
            }
            _ => {}
        }
        self.omissions.note(tag);
    }
}

/// The counter set of a slot. A slot's name is its set's name followed by a number, as in `ARMv8_Cortex_A53_cnt0`.
pub(super) fn set_of(slot: &str) -> &str {
    slot.trim_end_matches(|c: char| c.is_ascii_digit())
}
