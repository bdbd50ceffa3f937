//! gator's APC frames, the live protocol that carries them, and the XML that names their keys.

mod applications;
mod attrs;
mod block;
mod dialect;
mod frame;
pub mod live;
mod note;
mod numbers;
mod perf;
mod perf_tables;
mod record;
pub mod ring;
mod sideband;
mod visitor;
pub mod xml;

pub(crate) use applications::{application_framing, is_application};
pub use block::Block;
pub(crate) use dialect::Dialect;
pub(crate) use frame::{CANARY, Pair, split_pair};
pub use frame::{FrameType, read_frame};
pub(super) use live::frame_kind;
pub(crate) use note::Note;
pub(crate) use numbers::{Numbers, Unpacked};
pub use perf_tables::PerfTables;
pub(crate) use perf_tables::{OWN_KEYS_FROM, SampledEvent};
pub use sideband::Sideband;
pub(crate) use sideband::maps_line;
pub(crate) use visitor::PerfSample;
pub use visitor::{Attribute, Summary, Visitor};

/// gator's protocol number. It only grows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Revision(pub u32);

impl Revision {
    /// The last in which every frame has a core field and perf data is not packed.
    pub const OLDEST: Self = Self(19);
    /// Perf data comes in a chunk per CPU.
    pub(crate) const CHUNKED_PERF: Self = Self(21);
    /// What we write: the last before the summary changed.
    pub const WRITTEN: Self = Self(900);
    /// The summary has a fourth clock.
    pub(crate) const FOUR_CLOCKS: Self = Self(910);
    pub(crate) const NEWEST: Self = Self(950);
}
