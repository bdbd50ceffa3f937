//! The timeline's vocabulary.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::timeline::Guid;

/// A timeline label's text.
pub(super) type Label = Arc<str>;
/// The labels and event classes that a connection has declared.
pub(super) type Labels = FxHashMap<Guid, Label>;

/// The labels that carry meaning. Their guids differ between builds, so they are known by text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Word {
    Name,
    Type,
    BackendId,
    Child,
    ExecutionOf,
    Connection,
    Network,
    Layer,
    Inference,
    WorkloadExecution,
    Start,
    End,
}

impl Word {
    /// What the label or event class with this guid means, if anything.
    pub(super) fn of_guid(labels: &Labels, guid: Guid) -> Option<Self> {
        Self::of(labels.get(&guid)?.as_bytes())
    }

    pub(crate) fn of(text: &[u8]) -> Option<Self> {
        Some(match text {
            b"name" => Self::Name,
            b"type" => Self::Type,
            b"backendId" => Self::BackendId,
            b"child" => Self::Child,
            b"execution_of" => Self::ExecutionOf,
            b"connection" => Self::Connection,
            b"layer" => Self::Layer,
            b"network" => Self::Network,
            b"inference" => Self::Inference,
            b"workload_execution" => Self::WorkloadExecution,
            b"start_of_life" => Self::Start,
            b"end_of_life" => Self::End,
            _ => return None,
        })
    }
}
