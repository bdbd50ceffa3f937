//! Why a row could not be judged, and what to record instead.

/// The fewest inferences that each side needs. With fewer, the fastest run is a matter of luck.
pub(super) const FEWEST_RUNS: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Doubt {
    pub(crate) cause: Cause,
    pub(crate) weight: Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    /// It is only noted.
    Small,
    /// It is only noted too, but more processes may well show a slowdown.
    Open,
    /// It keeps the gate from passing.
    Large,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    FewRuns,
    Gone,
    UnknownWaiting,
    Outliers,
    Chance,
    Waiting,
    Moved,
    Enqueued,
    Missing,
}

impl Doubt {
    pub(super) fn small(cause: Cause) -> Self {
        Self {
            cause,
            weight: Weight::Small,
        }
    }

    pub(super) fn large(cause: Cause) -> Self {
        Self {
            cause,
            weight: Weight::Large,
        }
    }
}

impl Cause {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::FewRuns => "a side has fewer than 5 inferences",
            Self::Gone => "the later capture does not run this network",
            Self::UnknownWaiting => {
                "the runs vary as they would on a busy machine, and the capture does not say how busy it was"
            }
            Self::Outliers => {
                "the typical process is no slower, but several took over twice as long"
            }
            Self::Chance => "the change could be chance, because too few processes were run",
            Self::Waiting => "the program waited for a core long enough to explain the change",
            Self::Moved => "the time has only moved here from other rows",
            Self::Enqueued => "one side has only the time to enqueue the work for a GPU",
            Self::Missing => "a capture is missing data",
        }
    }

    /// What to do about a large doubt.
    pub(crate) fn advice(self) -> Option<&'static str> {
        match self {
            Self::FewRuns => Some("Record more inferences: 30 on each side is a good number."),
            Self::Gone => Some("Record the same networks on both sides."),
            Self::UnknownWaiting => {
                Some("Record both sides again on a quiet machine, or with gatorscope bench.")
            }
            Self::Outliers | Self::Chance => {
                Some("Record more processes on each side, with gatorscope bench --runs 30.")
            }
            Self::Waiting | Self::Moved | Self::Enqueued | Self::Missing => None,
        }
    }
}
