//! Questions asked of a capture: which packets match, and what detail a second reading gives.
//!
//! Each may take long, so it locks the engine only briefly, and holds one chunk of packets at a time.

pub(crate) mod breakdown;
pub(crate) mod busy_threads;
mod chunks;
pub mod compare;
pub(crate) mod cores;
mod filter;
pub mod functions;
mod index;
mod overview;
pub(crate) mod program;
mod recall;
mod search;
pub(crate) mod tables;
mod term;
pub(crate) mod whole_run;

pub use filter::PacketFilter;
pub(crate) use index::{Bitmap, FilterIndex, IndexState, Rows, index};
pub(crate) use overview::{Overview, Subject};
pub(crate) use recall::{Recall, RecallKind, Recalled, TargetExcerpt};
pub(crate) use search::Search;

/// Back or forth through a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    Back,
    Forth,
}

impl Way {
    /// The neighbour of `index` among `len`, going round at the ends.
    pub(crate) fn cycle(self, index: usize, len: usize) -> usize {
        let step = match self {
            Self::Forth => 1,
            Self::Back => len.saturating_sub(1),
        };
        (index + step) % len.max(1)
    }
}
