//! The timeline's vocabulary.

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
