//! What a host learns from packets, in words that suit any protocol.

use std::sync::Arc;

use super::{
    Activity, Arrival, Averages, Counter, Inference, Invocation, LayerId, LayerInfo, LayerKind,
    Machine, Mark, Measure, NetworkId, Observation, Operator, Place, Preparation, ProgramExit,
    Report, Sampling, Selection, SeriesId, Span, Task, TimeBase, Timestamp, Tracing, Usage,
};

/// Who a target says it is. All text has been made safe to print.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub(crate) process: String,
    pub(crate) pid: Option<u32>,
    /// The other fields of the target's metadata or greeting, under the protocol's own names.
    pub(crate) properties: Vec<(String, String)>,
}

/// How far a target's handshake has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    /// The target has sent nothing yet.
    #[default]
    Connected,
    /// It has introduced itself, and awaits our acknowledgement.
    WaitingForAck,
    /// It can send data and take commands.
    Active,
    /// We dial this target, and it is not there.
    Away,
    /// Its own connections have ended, and our sampler still measures its process.
    Disconnected,
    /// Its last connection has ended.
    Closed,
}

impl Phase {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Connected => "connected",
            Self::WaitingForAck => "waiting for ack",
            Self::Active => "active",
            Self::Away => "not connected",
            Self::Disconnected => "disconnected",
            Self::Closed => "closed",
        }
    }

    /// Whether the target itself will send nothing more, though its sampler may.
    pub(crate) fn has_hung_up(self) -> bool {
        matches!(self, Self::Disconnected | Self::Closed)
    }
}

/// Whether a target has said which counters it has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Listing {
    /// The list has yet to come.
    #[default]
    Awaited,
    /// The list has come, though it may be empty.
    Complete,
    /// The list has not come within the timeout.
    Overdue,
}

/// A sort of packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Kind {
    /// The outer number, for protocols that number packets at two levels.
    pub(crate) family: Option<u8>,
    pub(crate) id: Option<u16>,
    pub(crate) name: &'static str,
}

impl Kind {
    /// Something that has a name but no number, such as a greeting.
    pub(crate) const fn unnumbered(name: &'static str) -> Self {
        Self {
            family: None,
            id: None,
            name,
        }
    }

    pub(crate) const fn numbered(id: u8, name: &'static str) -> Self {
        Self {
            family: None,
            id: Some(id as u16),
            name,
        }
    }

    /// The number as users type it: `3/0`, `0x84`, or nothing.
    pub(crate) fn code(self) -> String {
        match (self.family, self.id) {
            (Some(family), Some(id)) => format!("{family}/{id}"),
            (None, Some(id)) => format!("{id:#04x}"),
            (_, None) => String::new(),
        }
    }
}

/// A row of a target's packet-version table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredKind {
    pub(crate) kind: Kind,
    pub(crate) version: String,
    /// Whether we know the layout of that version.
    pub(crate) is_supported: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Fact<'a> {
    Declared(&'a [DeclaredKind]),
    Identified(&'a Identity),
    Phase(Phase),
    /// Which clock the source's timestamps are on, from here on. Only the engine's mapping hears this.
    Clock(TimeBase),
    /// The facts that follow are about the application that the source carries under this number or, with
    /// `None`, about the source itself again. Only the engine's mapping hears this.
    Carried(Option<i64>),
    /// What the target is waiting for, in words for the user; empty when nothing.
    Status(&'a str),
    /// Whether the status describes a failure that the user can retry.
    CanRetry(bool),
    /// A series is new, or better described than before.
    Counter(SeriesId, &'a Counter),
    Listed(Listing),
    Asked(&'a Selection),
    Granted(&'a Selection),
    /// The series is starting or resuming. Its next delta is a backlog: it covers an unknown time, and so gives no
    /// rate.
    Restart(SeriesId),
    /// Until then the target may be sleeping out a period, and can neither exit nor take a command.
    AsleepUntil(Arrival),
    /// When a series was being counted. Its rate needs this if it is sampled on events and not periodically.
    Observed(SeriesId, Observation),
    Timeline(bool),
    Network(NetworkId, &'a str),
    Layer(LayerId, &'a LayerInfo),
    Backend(LayerId, &'a Arc<str>, Measure),
    /// A layer's kind, for a layer whose name does not show it.
    LayerKind(LayerId, &'a LayerKind),
    /// The first layer feeds the second.
    Edge(LayerId, LayerId),
    Operator(LayerId, &'a Operator),
    /// A layer's next kernel has this name.
    Kernel(LayerId, &'a str),
    Prepared(NetworkId, Preparation),
    /// The network's one inference, which is yet to come, is an average.
    Averaged(NetworkId, &'a Averages),
    Inference(&'a Inference),
    /// Inferences may have run unseen before the next one: the timeline was off, or packets were lost.
    UnseenInferences,
    Mark(&'a Mark),
    Span(&'a Span),
    /// Call stacks will be sampled in this way.
    SamplesStacks(&'a Sampling),
    Machine(Machine),
    /// In call stacks, this number stands for this place and is not an address. Stacks may use it before it is told of.
    Place(u64, &'a Place),
    /// Which perf records are taken from this time on.
    Tracing(Timestamp, Tracing),
    /// Some perf records are missing just before this time.
    LostRecords(Timestamp),
    Invoked(&'a Invocation),
    /// The totals so far, which replace the earlier ones.
    Used(&'a Usage),
    Exited(&'a ProgramExit),
    Activity(Task, Timestamp, Activity<'a>),
    /// Whole lines of the target's `/proc/kallsyms`, as raw bytes.
    KernelSymbols(&'a [u8]),
    Finding(Report<'a>),
    /// A warning for the user about the command that is about to be sent.
    Warning(&'a str),
    /// Later packets cannot be decoded without this one, so it must outlive eviction.
    Pin,
}
