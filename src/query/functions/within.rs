//! The choices that say what to count: which cost, of which samples, and charged to which code.

use std::sync::Arc;

use crate::model::{LayerId, ProcessId, ThreadId};
use crate::store::{Costs, RunPhase};

/// What functions are ranked by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Metric {
    /// Samples of running threads, which are usually of CPU time.
    #[default]
    Samples,
    /// Page faults, estimated from a sample of them.
    PageFaults,
    /// Nanoseconds that threads slept.
    Waits,
}

impl Metric {
    pub(super) fn of(self, costs: Costs) -> u64 {
        match self {
            Self::Samples => costs.samples,
            Self::PageFaults => costs.page_faults,
            Self::Waits => costs.wait_ns,
        }
    }
}

/// Which code a cost can be charged to. The cost of other code goes to its nearest caller that can be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Code {
    /// The function that the thread was in.
    #[default]
    All,
    /// Not the kernel. Stacks that are wholly in the kernel are left out.
    User,
    /// Not libraries either, unless a stack has nothing of the application's.
    Application,
}

/// Whose samples are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tasks {
    /// Every thread's.
    #[default]
    All,
    /// The threads that have run an inference.
    InferenceThreads,
    /// Every thread of one process.
    Process(ProcessId),
    /// One thread.
    Thread(ThreadId),
}

/// What to count. The default is all the samples of running threads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Within {
    /// The cost that is added up.
    pub metric: Metric,
    /// The code that it is charged to.
    pub code: Code,
    /// Only these threads' samples.
    pub tasks: Tasks,
    /// Only those in this part of the run.
    pub phase: Option<RunPhase>,
    /// Only those in this layer's runs.
    pub layer: Option<LayerId>,
    /// Only those in spans of this name.
    pub span: Option<Arc<str>>,
}

impl Within {
    pub(crate) fn layer(id: LayerId) -> Self {
        Self {
            layer: Some(id),
            ..Self::default()
        }
    }

    pub(crate) fn span(name: Arc<str>) -> Self {
        Self {
            span: Some(name),
            ..Self::default()
        }
    }
}
