//! Why a row could not be judged, and what to record instead.

/// The fewest inferences that each side needs. With fewer, the fastest run is a matter of luck.
pub(super) const FEWEST_RUNS: u64 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Doubt {
    pub(crate) cause: Cause,
    /// A large doubt keeps the gate from passing. A small one is only noted.
    pub(crate) is_large: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Cause {
    FewRuns,
    Gone,
    UnknownWaiting,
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
            is_large: false,
        }
    }

    pub(super) fn large(cause: Cause) -> Self {
        Self {
            cause,
            is_large: true,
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
            Self::Chance => "processes differ by chance, and too few were run to rule that out",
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
                Some("Record both sides with gatorscope bench, which measures the wait for a core.")
            }
            Self::Chance => {
                Some("Record more processes on each side, with gatorscope bench --runs 30.")
            }
            Self::Waiting | Self::Moved | Self::Enqueued | Self::Missing => None,
        }
    }
}
