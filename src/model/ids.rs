//! Identifiers and clocks, each with a type of its own.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

macro_rules! id {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

id! {
    /// One socket connection or input file.
    ConnId(u32)
}
id! {
    /// A profiled program, machine or driver, numbered from 1. It may have several sources and connections.
    TargetId(u32)
}
id! {
    /// One run of the program that gatorscope launches, numbered from 1.
    RunNo(u32)
}
id! {
    /// A packet's place in the whole capture, from 1.
    PacketNo(u64)
}
id! {
    /// The number by which a counter is selected: Arm NN's uid, or gator's key.
    CounterId(i64)
}
id! {
    /// One sequence of values within a target: a counter, or one core of a counter. Numbered from 0 without gaps.
    SeriesId(u32)
}
id! {
    /// A loaded network within a target. Numbered from 0 without gaps.
    NetworkId(u32)
}
id! {
    /// A layer within a target. Numbered from 0 without gaps.
    LayerId(u32)
}
id! {
    /// A process, by the target's own pid.
    ProcessId(u32)
}
id! {
    /// A thread, by the target's own tid.
    ThreadId(u32)
}
id! {
    /// Nanoseconds on the target's clock. Only differences mean anything.
    Timestamp(i64)
}
id! {
    /// Nanoseconds since 1970 on our clock; 0 in files that keep no arrival times.
    Arrival(u64)
}

impl RunNo {
    pub(crate) const FIRST: Self = Self(1);

    #[must_use]
    pub(crate) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl PacketNo {
    /// The number of a capture's first packet.
    pub const FIRST: Self = Self(1);

    #[must_use]
    pub(crate) fn plus(self, packets: u64) -> Self {
        Self(self.0.saturating_add(packets))
    }
}

macro_rules! index {
    ($($name:ident),*) => {$(
        impl $name {
            /// The id as an index into the target's list of such things.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

index!(SeriesId, NetworkId, LayerId);

impl CounterId {
    /// The ids of the category `Process`. The sampler's own ids count from the first.
    pub(crate) const OF_PROCESS: std::ops::Range<i64> = 200_000..200_256;

    pub(crate) fn is_of_process(self) -> bool {
        Self::OF_PROCESS.contains(&self.0)
    }
}

impl Timestamp {
    /// Nanoseconds from `earlier` to this; negative if time ran backwards.
    pub(crate) fn since(self, earlier: Self) -> i64 {
        self.0.saturating_sub(earlier.0)
    }

    /// So many nanoseconds later, or earlier if negative. It saturates.
    #[must_use]
    pub fn plus(self, nanos: i64) -> Self {
        Self(self.0.saturating_add(nanos))
    }
}

impl Arrival {
    /// No time. It is earlier than any other, so as a deadline it means at once.
    pub const UNKNOWN: Self = Self(0);

    pub(crate) fn is_known(self) -> bool {
        self != Self::UNKNOWN
    }

    /// This time plus `wait`. It saturates.
    #[must_use]
    pub fn plus(self, wait: Duration) -> Self {
        Self(
            self.0
                .saturating_add(u64::try_from(wait.as_nanos()).unwrap_or(u64::MAX)),
        )
    }

    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}
