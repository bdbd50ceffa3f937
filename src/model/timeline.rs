//! Things that take time: inferences, their layers, and annotations.

use std::sync::Arc;

use serde::Serialize;

use super::{LayerId, NetworkId, ThreadId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LayerInfo {
    pub(crate) network: NetworkId,
    pub(crate) name: Arc<str>,
    /// False for a workload whose layer is not known, which is named by its position.
    pub(crate) is_named: bool,
}

/// What a layer's reported time measures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Measure {
    /// The layer's own work.
    #[default]
    Work,
    /// Its kernels on a GPU, by the GPU's own timers.
    Kernels,
    /// Only the time to enqueue the layer's kernels. The GPU runs them later.
    Enqueue,
    /// Mostly waiting for a GPU to finish the layers before it.
    Wait,
}

impl Measure {
    pub(crate) fn name(self) -> &'static str {
        self.into()
    }

    /// What to put after the layer's name, so that its time is not misread.
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Work | Self::Kernels => "",
            Self::Enqueue => " (enqueue)",
            Self::Wait => " (waits for GPU)",
        }
    }
}

/// One execution of one workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LayerRun {
    /// Absent if the stream identifies neither the workload's layer nor its position in the inference.
    pub layer: Option<LayerId>,
    /// When it began, on the target's clock.
    pub start: Timestamp,
    /// How long it took.
    pub nanos: u64,
}

/// One run of a network, or what arrived of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Inference {
    /// From 1, in the order in which the target's inferences began; 0 if its start was lost.
    pub number: u64,
    pub(crate) network: NetworkId,
    pub(crate) thread: u64,
    /// Start and duration; absent if either end was lost.
    pub whole: Option<(Timestamp, u64)>,
    pub runs: Vec<LayerRun>,
    /// Only Arm NN's own profile has these. They are in the order of `runs`.
    pub(crate) kernels: Vec<KernelRun>,
}

/// One run of a kernel that an accelerated backend ran for a layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct KernelRun {
    pub(crate) layer: LayerId,
    /// Its place among the layer's kernels.
    pub(crate) kernel: usize,
    pub(crate) nanos: u64,
}

/// How long a network took to get ready, where that is known.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Preparation {
    pub(crate) optimise_ns: Option<u64>,
    pub(crate) load_ns: Option<u64>,
}

/// What is known of the whole inferences of a network whose layers have only average times, as in LiteRT's benchmark.
/// Such a network has one [`Inference`], the average one. All but `first_ns` leave out the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Averages {
    /// How many inferences the averages are of. Never 0.
    pub(crate) runs: Option<u64>,
    pub(crate) mean_ns: u64,
    /// The first inference of the warm-up.
    pub(crate) first_ns: Option<u64>,
    pub(crate) min_ns: Option<u64>,
    pub(crate) median_ns: Option<u64>,
    pub(crate) worst_ns: Option<u64>,
    /// The standard deviation.
    pub(crate) std_ns: Option<u64>,
    pub(crate) peak_memory_bytes: Option<u64>,
    /// How much the benchmark's memory grew from before it loaded the model to its end.
    pub(crate) memory_growth_bytes: Option<u64>,
}

impl Inference {
    /// The thread as the kernel numbers it. Arm NN's field is wider than any such number.
    pub(crate) fn thread_id(&self) -> ThreadId {
        ThreadId(self.thread as u32)
    }

    /// Each run of a layer, with the kernels that it ran.
    pub(crate) fn runs_with_kernels(&self) -> impl Iterator<Item = (&LayerRun, &[KernelRun])> {
        let mut rest = self.kernels.as_slice();
        self.runs.iter().map(move |run| {
            let own = rest
                .iter()
                .take_while(|kernel| Some(kernel.layer) == run.layer);
            let (kernels, later) = rest.split_at(own.count());
            rest = later;
            (run, kernels)
        })
    }

    /// The inference's start or, if that was lost, the start of its first known run.
    pub(crate) fn start(&self) -> Option<Timestamp> {
        match self.whole {
            Some((start, _)) => Some(start),
            None => self.runs.first().map(|run| run.start),
        }
    }
}

/// A moment that a program noted on its timeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    pub(crate) time: Timestamp,
    pub(crate) track: Arc<str>,
    pub(crate) text: String,
}

/// A named stretch of time: text on a channel, a job, or an NPU's event. It never ends before it starts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    /// The name, safe to print. Spans with the same name are added up.
    pub name: Arc<str>,
    /// The row that it is drawn on. Spans of one lane may overlap.
    pub lane: Arc<str>,
    /// On the target's clock.
    pub start: Timestamp,
    /// On the target's clock.
    pub end: Timestamp,
    /// The thread whose work it covers, if that is known.
    pub thread: Option<ThreadId>,
}

impl Span {
    /// How long it lasted.
    pub fn nanos(&self) -> u64 {
        self.end.since(self.start).max(0) as u64
    }
}
