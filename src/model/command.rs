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
    /// The time between samples; zero stops sampling.
    pub period: Duration,
    /// The counters, in the order in which they were asked for.
    pub picks: Vec<Pick>,
}

impl Selection {
    /// Builds a selection, keeping only the first occurrence of each counter.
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

    /// False if it has no period or no counters, either of which means stop.
    pub fn is_sampling(&self) -> bool {
        !self.period.is_zero() && !self.picks.is_empty()
    }

    /// Whether the period is not zero. Unlike `is_sampling`, this allows no counters, as gatord can capture only
    /// stacks.
    pub(crate) fn has_period(&self) -> bool {
        !self.period.is_zero()
    }

    /// The picks' counters, in order.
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
    /// The id within the family, or else the type.
    pub id: u16,
    /// What follows the header, sent as it is.
    pub body: Vec<u8>,
}

/// What a user or a script can ask of a target, in any protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Command {
    /// Acknowledge the target's metadata.
    Ack,
    /// Ask for the counters again.
    List,
    /// Replace what is being sampled.
    Select(Selection),
    /// Ask for captures before and after one job.
    SelectForJob {
        /// The job's object id.
        object: u64,
        /// What to capture.
        counters: Vec<CounterId>,
    },
    /// Switch the timeline on or off.
    Timeline(bool),
    /// Switch the sampling of call stacks on or off.
    Stacks(bool),
    /// Send a packet that the user made up.
    Send(RawPacket),
}

impl Command {
    /// The empty selection, which stops sampling.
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
    /// Call stacks can be switched on and off.
    pub(crate) stacks: bool,
    /// The target's sampler sleeps through each period, and the application cannot exit until it wakes.
    pub(crate) sleeps_out_period: bool,
}

impl Abilities {
    /// A target can do whatever any of its sources can.
    pub(crate) fn add(&mut self, other: Self) {
        self.select |= other.select;
        self.select_by_id |= other.select_by_id;
        self.timeline |= other.timeline;
        self.stacks |= other.stacks;
        self.sleeps_out_period |= other.sleeps_out_period;
    }

    /// A warning for the user if this period is so long that it will noticeably delay the application's exit.
    pub(crate) fn cost_of(self, period: Duration) -> Option<String> {
        if !self.sleeps_out_period || period <= Duration::from_secs(1) {
            return None;
        }

        let period = units::period(period);
        Some(format!(
            "Arm NN sleeps between samples, so exiting or a new period may take {period}"
        ))
    }
}

/// Why a command was not sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// There is nobody to send it to.
    #[error("no target is connected")]
    NoTarget,
    /// The target has left.
    #[error("the target has closed its connection")]
    Closed,
    /// The target is still connected, but only through sources that take no commands.
    #[error("Arm NN has closed its connection, and the program's other sources take no commands")]
    SourceClosed,
    /// The packets come from a file.
    #[error("this is a recording: nothing can be sent")]
    Recording,
    /// We forward the target's connection to another host.
    #[error("another host controls this target, so the proxy sends nothing")]
    Watching,
    /// The target has yet to send what the command depends on.
    #[error("the target has not introduced itself yet")]
    NotReady,
    /// The protocol lacks the feature of this name.
    #[error("this target has no {0}")]
    Unsupported(&'static str),
    /// The target's version table asks for a layout that we cannot write.
    #[error("the target wants version {version} of the {packet} packet; we speak 1.x")]
    Version {
        /// The packet's name.
        packet: &'static str,
        /// The version in the table.
        version: String,
    },
    /// This pattern names no selectable counter.
    #[error("no counter matches {0:?}")]
    NoMatch(String),
    /// The target has not listed this id.
    #[error("counter {0} does not exist here")]
    NoSuchCounter(CounterId),
    /// Too many counters of one set are picked.
    #[error("set {name} allows {slots} counters at once, not {picked}")]
    SetFull {
        /// The set's name.
        name: String,
        /// How many of its counters can be on together.
        slots: usize,
        /// How many of them were picked.
        picked: usize,
    },
    /// More counters are picked than the target can capture together.
    #[error("this target captures at most {most} counters at once, not {picked}")]
    TooManyAtOnce {
        /// How many counters the target can capture together.
        most: usize,
        /// How many were picked.
        picked: usize,
    },
    /// A capture of the picked counters would not fit the target's buffer.
    #[error(
        "{picked} counters make a {bytes}-byte capture; the target's max_data_length is {limit}"
    )]
    TooMany {
        /// How many counters were picked.
        picked: usize,
        /// The size of one capture, header included.
        bytes: usize,
        /// The size of the target's buffer, in bytes.
        limit: usize,
    },
    /// The protocol cannot express the period.
    #[error("the period must be from {} to {}", units::period(*.shortest), units::period(*.longest))]
    Period {
        /// The shortest period that the protocol allows.
        shortest: Duration,
        /// The longest period that the protocol allows.
        longest: Duration,
    },
    /// Any other reason, in words for the user.
    #[error("{0}")]
    Unsendable(&'static str),
}

impl Refusal {
    pub(crate) const NO_RUNTIME: Self =
        Self::Unsendable("that needs Arm NN, and no runtime of this program is connected");
    pub(crate) const NO_SAMPLER: Self =
        Self::Unsupported("local process whose stacks we could sample");
}
