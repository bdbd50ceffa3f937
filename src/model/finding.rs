//! The things that can be wrong with a conversation.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

use super::{NetworkId, PacketNo};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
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
    /// The protocol is newer than we know. Any packet that cannot be read has a finding of its own.
    NewerVersion,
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
    /// Workloads ran whose layers were never described.
    UnnamedWorkloads,
    /// An inference has no run of some layers.
    MissingRuns,
    /// The application dropped packets, and with them inferences or their ends.
    LostPackets,
    /// A network was described as it loaded, and never ran.
    NeverRan,
    /// A layer's exception ended some inferences.
    LayerThrew,
    /// One more load of a network has been added to the figures of its earlier loads.
    PooledLoads,
    /// A GPU's layers are timed only as they are enqueued.
    EnqueueTimes,
    /// A network's layers have only average times.
    Averages,
    /// A backend's captures do not say when they were taken.
    NoTimestamps,
    /// Some layers of an accelerated network run on the reference backend.
    Fallback,
    /// `--model` names a model that a network was not made from.
    WrongModel,
    /// An application's clock cannot be tied to the capture's.
    UnalignedClock,
    /// The kernel does not let us have some perf records.
    PerfRefused,
    /// The kernel had no room for some perf records.
    LostRecords,
}

impl FindingKind {
    /// Whether some of what the peer sent is absent from totals and exports.
    pub(crate) fn loses_data(self) -> bool {
        matches!(
            self,
            Self::Malformed
                | Self::CutOff
                | Self::Limit
                | Self::Missing
                | Self::UnknownVersion
                | Self::UnnamedWorkloads
                | Self::MissingRuns
                | Self::LostPackets
                | Self::LostRecords
        )
    }

    /// Whether the finding changes how the numbers should be read. Such a finding is shown wherever the numbers are.
    pub(crate) fn qualifies_numbers(self) -> bool {
        self.loses_data()
            || matches!(
                self,
                Self::NeverRan
                    | Self::LayerThrew
                    | Self::PooledLoads
                    | Self::EnqueueTimes
                    | Self::Averages
                    | Self::NoTimestamps
            )
    }

    /// The name that reports and recordings use: the variant's name in kebab case, such as `cut-off`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A hash that distinguishes findings of one kind. A finding with the same kind and cause as an earlier one is only
/// counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cause(u64);

impl Cause {
    /// `what` names the check and the thing that it is about, as in `("dropped", uid)`.
    pub(crate) fn of(what: impl Hash) -> Self {
        Self(FxBuildHasher.hash_one(what))
    }
}

/// One occurrence of a finding. The message is formatted only if it is not a repeat.
#[derive(Clone, Copy, Debug)]
pub struct Report<'a> {
    pub(crate) kind: FindingKind,
    pub(crate) cause: Cause,
    /// The network whose numbers it is about, if it is about one.
    pub(crate) network: Option<NetworkId>,
    pub(crate) packet: Option<PacketNo>,
    pub(crate) message: fmt::Arguments<'a>,
    /// The message sums up every occurrence so far, so it replaces the one before.
    pub(crate) is_running_total: bool,
}

impl<'a> Report<'a> {
    /// A single occurrence that is about no network. See [`Cause::of`] for `cause`.
    pub(crate) fn new(
        kind: FindingKind,
        cause: impl Hash,
        packet: Option<PacketNo>,
        message: fmt::Arguments<'a>,
    ) -> Self {
        Self {
            kind,
            cause: Cause::of(cause),
            network: None,
            packet,
            message,
            is_running_total: false,
        }
    }
}
