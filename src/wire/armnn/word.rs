//! The timeline's vocabulary.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::timeline::Guid;

/// A timeline label's text.
pub(super) type Label = Arc<str>;
/// The labels and event classes that a connection has declared.
pub(super) type Labels = FxHashMap<Guid, Label>;

/// The labels that carry meaning. Their guids differ between builds, so they are known by text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Word {
    Name,
    Type,
    #[strum(serialize = "backendId")]
    BackendId,
    Child,
    ExecutionOf,
    Connection,
    Network,
    Layer,
    Inference,
    WorkloadExecution,
    #[strum(serialize = "start_of_life")]
    Start,
    #[strum(serialize = "end_of_life")]
    End,
}

impl Word {
    /// What the label or event class with this guid means, if anything.
    pub(super) fn of_guid(labels: &Labels, guid: Guid) -> Option<Self> {
        labels.get(&guid)?.parse().ok()
    }
}
