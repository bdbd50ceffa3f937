//! Putting events together into inferences. Which layers ran in them is worked out afterwards.

use rustc_hash::FxHashSet;

use super::guid_map::Pending;
use super::structure::Structure;
use crate::host::Facts;
use crate::model::{FindingKind, Timestamp};
use crate::wire::armnn::timeline::Guid;

/// Limits on what may be under way at once. No device reaches them, unless end events were lost.
const MAX_INFERENCES: usize = 1024;
const MAX_EXECUTIONS: usize = 16_384;
const MAX_RUNS: usize = 1 << 20;
/// Of the inferences declared after a hole in the recording, only this many can have begun inside it.
const NEAR_HOLE: u64 = 16;
/// Arm NN's buffers hold 4096 bytes. A packet of this many may have had no room for an end event.
const FULL_PACKET: usize = 4096 - 64;

/// When an event happened, and on which thread.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment {
    pub(crate) time: Timestamp,
    pub(crate) thread: u64,
}

/// One finished execution of a workload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WorkloadRun {
    pub(crate) workload: Option<Guid>,
    pub(crate) start: Timestamp,
    pub(crate) nanos: u64,
}

/// An inference as the wire has it.
#[derive(Debug, Default)]
pub(crate) struct RawInference {
    pub(crate) guid: Guid,
    /// From 1, in order of declaration; 0 if the declaration was lost.
    pub(crate) number: u64,
    /// How many links the connection had sent before this inference.
    pub(crate) links_before: u64,
    pub(crate) network: Option<Guid>,
    pub(crate) thread: u64,
    pub(crate) start: Option<Timestamp>,
    pub(crate) end: End,
    pub(crate) runs: Vec<WorkloadRun>,
    /// The inference overlaps a hole in our recording, so the target is not blamed for what it lacks.
    pub(crate) is_excused: bool,
    /// The execution that had begun when Arm NN left the inference. If it never ends, its layer threw.
    left_in: Option<Guid>,
}

/// What has been heard of an inference's end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum End {
    /// Nothing yet, or the stream stopped first.
    #[default]
    Unheard,
    At(Timestamp),
    /// The end came before any workload had run, as `IRuntime::Execute` sends it.
    Early(Timestamp),
    /// The thread has begun another inference, and this one's end never came.
    Lost,
    /// This workload threw an exception, so the rest never ran.
    Threw(Option<Guid>),
}

#[derive(Clone, Copy, Default)]
struct Execution {
    inference: Option<Guid>,
    workload: Option<Guid>,
    start: Option<Moment>,
}

/// The inferences and workload executions that are under way.
#[derive(Default)]
pub(crate) struct Executions {
    running: Pending<RawInference>,
    executions: Pending<Execution>,
    declared: u64,
    /// The execution that started last in the packet that is being read.
    last_started: Option<Guid>,
    /// How many runs all the running inferences hold.
    runs: usize,
    /// After a hole in the recording: how many inferences came before it, and the threads that have finished one since.
    last_hole: Option<(u64, FxHashSet<u64>)>,
    /// The finished inferences, which the caller drains.
    pub(crate) finished: Vec<RawInference>,
    /// A finished inference's buffer, for the next to use.
    pub(crate) spare: Vec<WorkloadRun>,
}

impl Executions {
    pub(crate) fn weight(&self) -> usize {
        self.runs * size_of::<WorkloadRun>()
            + self.executions.len() * size_of::<(Guid, Execution)>()
    }

    /// Returns the inference's number.
    pub(crate) fn declare_inference(
        &mut self,
        guid: Guid,
        links_before: u64,
        facts: &mut Facts<'_>,
    ) -> u64 {
        self.finish(guid);
        self.make_room(facts);
        self.declared += 1;
        let runs = std::mem::take(&mut self.spare);
        self.running.insert(
            guid,
            RawInference {
                guid,
                number: self.declared,
                links_before,
                runs,
                ..RawInference::default()
            },
        );
        self.declared
    }

    #[inline(always)]
    pub(crate) fn declare_execution(&mut self, guid: Guid, facts: &mut Facts<'_>) {
        if self.executions.len() >= MAX_EXECUTIONS {
            let message = format_args!(
                "{MAX_EXECUTIONS} workloads were running at once; their time is not counted"
            );
            facts.report(FindingKind::Limit, "executions", message);
            self.executions = Pending::default();
        }
        self.executions.insert(guid, Execution::default());
    }

    /// False if `child` is not an execution.
    #[inline]
    pub(crate) fn adopt(&mut self, inference: Guid, child: Guid) -> bool {
        let Some(execution) = self.executions.get_mut(child) else {
            return false;
        };
        execution.inference = Some(inference);
        true
    }

    /// Says which workload or network `guid` is an execution of.
    #[inline]
    pub(crate) fn set_executed(&mut self, guid: Guid, executed: Guid) {
        if let Some(execution) = self.executions.get_mut(guid) {
            execution.workload = Some(executed);
        } else if let Some(inference) = self.running.get_mut(guid) {
            inference.network = Some(executed);
        }
    }

    /// False if `guid` is neither an execution nor an inference.
    #[inline(always)]
    pub(crate) fn start(&mut self, guid: Guid, moment: Moment) -> bool {
        let Some(execution) = self.executions.get_mut(guid) else {
            return self.start_inference(guid, moment);
        };
        execution.start = Some(moment);
        self.last_started = Some(guid);
        true
    }

    fn start_inference(&mut self, guid: Guid, moment: Moment) -> bool {
        let Some(inference) = self.running.get_mut(guid) else {
            return false;
        };
        inference.start = Some(moment.time);
        inference.thread = moment.thread;

        // A thread runs one inference of a network at a time, so its earlier one is over.
        let network = inference.network;
        let earlier = self.running.values_mut().find(|other| {
            other.guid != guid
                && other.thread == moment.thread
                && (other.network == network || other.number == 0)
        });
        if let Some(earlier) = earlier {
            if earlier.end == End::Unheard {
                earlier.end = End::Lost;
            }
            let guid = earlier.guid;
            self.finish(guid);
        }
        true
    }

    /// False if `guid` is neither an execution nor an inference.
    #[inline(always)]
    pub(crate) fn end(
        &mut self,
        guid: Guid,
        end: Timestamp,
        structure: &Structure,
        facts: &mut Facts<'_>,
    ) -> bool {
        if let Some(execution) = self.executions.remove(guid) {
            self.end_execution(execution, end, structure, facts);
            return true;
        }
        if self.running.get_mut(guid).is_some() {
            // Arm NN catches some exceptions itself, and then ends the inference.
            self.note_left_execution();
        }
        match self.running.get_mut(guid) {
            Some(inference) if inference.runs.is_empty() && inference.left_in.is_none() => {
                inference.end = End::Early(end)
            }
            Some(inference) => {
                inference.end = End::At(end);
                self.finish(guid);
            }
            None => return false,
        }
        true
    }

    /// A packet has ended. Arm NN sends one in mid-inference only when it is full, or when an exception
    /// unwinds the inference. That tells a layer that threw from the loss of the next packet.
    pub(crate) fn end_packet(&mut self, len: usize) {
        if len < FULL_PACKET {
            self.note_left_execution();
        }
        self.last_started = None;
    }

    fn note_left_execution(&mut self) {
        if let Some(guid) = self.last_started.take()
            && let Some(execution) = self.executions.get_mut(guid)
            && let Some(inference) = execution
                .inference
                .and_then(|guid| self.running.get_mut(guid))
        {
            inference.left_in = Some(guid);
        }
    }

    #[inline(always)]
    fn end_execution(
        &mut self,
        execution: Execution,
        end: Timestamp,
        structure: &Structure,
        facts: &mut Facts<'_>,
    ) {
        let Execution {
            inference,
            workload,
            start: Some(start),
        } = execution
        else {
            return;
        };
        let Some(nanos) = duration(start.time, end, facts) else {
            return;
        };
        let guid = inference.unwrap_or(Guid(u64::MAX));
        let inference = match self.running.get_mut(guid) {
            Some(inference) => inference,
            None => self.begin_without_start(guid, start.thread, facts),
        };
        inference.runs.push(WorkloadRun {
            workload,
            start: start.time,
            nanos,
        });

        let is_over = matches!(inference.end, End::Early(_))
            && workload.is_some_and(|workload| structure.runs_last(inference.network, workload));
        self.runs += 1;
        if is_over {
            self.finish(guid);
        } else if self.runs > MAX_RUNS {
            self.make_room(facts);
        }
    }

    #[cold]
    fn begin_without_start(
        &mut self,
        guid: Guid,
        thread: u64,
        facts: &mut Facts<'_>,
    ) -> &mut RawInference {
        self.make_room(facts);
        let inference = RawInference {
            guid,
            thread,
            ..RawInference::default()
        };
        self.running.insert(guid, inference)
    }

    fn make_room(&mut self, facts: &mut Facts<'_>) {
        if self.running.len() < MAX_INFERENCES && self.runs <= MAX_RUNS {
            return;
        }
        let message = format_args!(
            "{MAX_INFERENCES} inferences, or {MAX_RUNS} workloads of theirs, were under way; the oldest counts as incomplete"
        );
        facts.report(FindingKind::Limit, "inferences", message);
        if let Some(oldest) = self
            .running
            .values_mut()
            .min_by_key(|inference| inference.number)
        {
            let guid = oldest.guid;
            self.finish(guid);
        }
    }

    fn finish(&mut self, guid: Guid) {
        if let Some(inference) = self.running.remove(guid) {
            self.runs -= inference.runs.len();
            self.hand_over(inference);
        }
    }

    /// The network has been unloaded, so no more will be heard of its inferences.
    pub(crate) fn finish_network(&mut self, network: Guid) {
        let running = self.running.values_mut();
        let its_own = running.filter(|inference| inference.network == Some(network));
        for guid in Vec::from_iter(its_own.map(|inference| inference.guid)) {
            self.finish(guid);
        }
    }

    fn hand_over(&mut self, mut inference: RawInference) {
        if let Some(execution) = inference
            .left_in
            .and_then(|guid| self.executions.remove(guid))
        {
            inference.end = End::Threw(execution.workload);
        }
        // A thread's packets are in order, so only its first inference after a hole can overlap the hole.
        if let Some((declared, threads)) = &mut self.last_hole
            && inference.number <= *declared + NEAR_HOLE
            && threads.len() < MAX_INFERENCES
        {
            inference.is_excused |= threads.insert(inference.thread);
        }
        self.finished.push(inference);
    }

    /// No more will be heard of the inferences that are under way.
    pub(crate) fn finish_all(&mut self) {
        let mut all: Vec<_> = std::mem::take(&mut self.running).into_values().collect();
        all.sort_unstable_by_key(|inference| (inference.number, inference.guid));
        for inference in all {
            self.hand_over(inference);
        }
        self.runs = 0;
    }

    /// The recording lacks packets here.
    pub(crate) fn interrupt(&mut self) {
        for inference in self.running.values_mut() {
            inference.is_excused = true;
        }
        self.finish_all();
        self.last_hole = Some((self.declared, FxHashSet::default()));
    }
}

/// Absent, with a finding, if it would be negative.
#[inline]
pub(crate) fn duration(start: Timestamp, end: Timestamp, facts: &mut Facts<'_>) -> Option<u64> {
    let nanos = u64::try_from(end.since(start)).ok();
    if nanos.is_none() {
        let message = format_args!("an execution ends before it starts, so it is not counted");
        facts.report(FindingKind::TimeBackwards, "execution", message);
    }
    nanos
}
