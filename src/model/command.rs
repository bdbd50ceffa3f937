//! What can be asked of a target, and why it may be refused.

use std::fmt;
use std::time::Duration;

use super::{CounterId, units};

/// One counter in a selection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Pick {
    pub(crate) id: CounterId,
    /// The event that a slot counter should count.
    pub(crate) event: Option<u32>,
}

impl From<CounterId> for Pick {
    fn from(id: CounterId) -> Self {
        Self { id, event: None }
    }
}

/// Which counters to sample, and how often. The default stops sampling.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    pub period: Duration,
    pub picks: Vec<Pick>,
}

impl Selection {
    /// A selection in which each counter stands once, where it first stood.
    pub fn new(period: Duration, picks: impl IntoIterator<Item = Pick>) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        Self {
            period,
            picks: picks
                .into_iter()
                .filter(|pick| seen.insert(pick.id))
                .collect(),
        }
    }

    pub fn is_sampling(&self) -> bool {
        !self.period.is_zero() && !self.picks.is_empty()
    }

    pub fn ids(&self) -> impl Iterator<Item = CounterId> + '_ {
        self.picks.iter().map(|pick| pick.id)
    }
}

impl fmt::Display for Selection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return f.write_str("stop");
        }
        write!(f, "{}, ", units::short_period(self.period))?;
        match self.picks.len() {
            0 => f.write_str("no counters"),
            1 => write!(f, "counter {}", units::list(self.ids())),
            _ => write!(f, "counters {}", units::list(self.ids())),
        }
    }
}

/// Any packet, for testing a target.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RawPacket {
    /// Absent for protocols whose packets have only a type.
    pub family: Option<u8>,
    pub id: u16,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    Ack,
    /// Ask for the counters again.
    List,
    Select(Selection),
    SelectForJob {
        object: u64,
        counters: Vec<CounterId>,
    },
    Timeline(bool),
    Send(RawPacket),
}

impl Command {
    pub fn stop() -> Self {
        Self::Select(Selection::default())
    }
}

/// What a target can be asked, so that no pane needs to know its protocol.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Abilities {
    pub(crate) select: bool,
    /// Counters can be selected by number without a directory.
    pub(crate) select_by_id: bool,
    pub(crate) timeline: bool,
    /// Nothing wakes it between two samples, not even its own exit.
    pub(crate) sleeps_out_period: bool,
}

impl Abilities {
    /// What sampling at this period will cost the application, if that is worth saying.
    pub(crate) fn cost_of(self, period: Duration) -> Option<String> {
        (self.sleeps_out_period && period > Duration::from_secs(1)).then(|| {
            let period = units::period(period);
            format!("Arm NN sleeps out each period: its exit, or a new period, may take {period}")
        })
    }
}

/// Why a command was not sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("no target is connected")]
    NoTarget,
    #[error("the target has closed its connection")]
    Closed,
    #[error("this is a recording: nothing can be sent")]
    Recording,
    #[error("the target has not introduced itself yet")]
    NotReady,
    #[error("this target has no {0}")]
    Unsupported(&'static str),
    #[error("the target wants version {version} of the {packet} packet; we speak 1.x")]
    Version {
        packet: &'static str,
        version: String,
    },
    #[error("no counter matches {0:?}")]
    NoMatch(String),
    #[error("counter {0} does not exist here")]
    NoSuchCounter(CounterId),
    #[error("set {name} allows {slots} counters at once, not {picked}")]
    SetFull {
        name: String,
        slots: usize,
        picked: usize,
    },
    #[error("this target captures at most {most} counters at once, not {picked}")]
    TooManyAtOnce { most: usize, picked: usize },
    #[error(
        "{picked} counters make a {bytes}-byte capture; the target's max_data_length is {limit}"
    )]
    TooMany {
        picked: usize,
        bytes: usize,
        limit: usize,
    },
    #[error("the period must be from {} to {}", units::period(*.shortest), units::period(*.longest))]
    Period {
        shortest: Duration,
        longest: Duration,
    },
    #[error("{0}")]
    Unsendable(&'static str),
}
