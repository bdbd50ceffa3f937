//! The things that can be wrong with a conversation.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::PacketNo;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FindingKind {
    PeriodRaised,
    CountersDropped,
    NoEcho,
    NoDirectory,
    Gap,
    UnknownCounter,
    TimeBackwards,
    UnlistedPacket,
    UnknownVersion,
    Oversized,
    Malformed,
    CutOff,
    /// The peer answered with an error of its own.
    PeerError,
    Timeout,
    /// One of our stated limits was reached.
    Limit,
    /// A recording lacks some packets, or a folder some files.
    Missing,
}

impl FindingKind {
    /// Whether some of what the peer sent is absent from totals and exports.
    pub fn loses_data(self) -> bool {
        matches!(self, Self::Malformed | Self::CutOff | Self::Limit | Self::Missing | Self::UnknownVersion)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PeriodRaised => "period-raised",
            Self::CountersDropped => "counters-dropped",
            Self::NoEcho => "no-echo",
            Self::NoDirectory => "no-directory",
            Self::Gap => "gap",
            Self::UnknownCounter => "unknown-counter",
            Self::TimeBackwards => "time-backwards",
            Self::UnlistedPacket => "unlisted-packet",
            Self::UnknownVersion => "unknown-version",
            Self::Oversized => "oversized",
            Self::Malformed => "malformed",
            Self::CutOff => "cut-off",
            Self::PeerError => "peer-error",
            Self::Timeout => "timeout",
            Self::Limit => "limit",
            Self::Missing => "missing",
        }
    }
}

/// What tells findings of one kind apart. Those with the same cause are repeats, and are only counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cause(u64);

impl Cause {
    /// `what` names the check and the thing that it is about, as in `("dropped", uid)`.
    pub fn of(what: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(what))
    }
}

/// One occurrence of a finding. The message is formatted only if it is not a repeat.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    pub kind: FindingKind,
    pub cause: Cause,
    pub packet: Option<PacketNo>,
    pub message: fmt::Arguments<'a>,
    /// The message sums up every occurrence so far, so it replaces the one before.
    pub is_running_total: bool,
}
