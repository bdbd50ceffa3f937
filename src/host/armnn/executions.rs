//! Inferences and workload executions that are under way. Finished ones are reported and forgotten.

use rustc_hash::FxHashMap;

use super::structure::Structure;
use crate::host::Facts;
use crate::model::{Fact, FindingKind, Inference, Span, Timestamp};
use crate::wire::armnn::timeline::Guid;

/// More than run at once on any device: beyond these, the ends must have been lost.
const MAX_INFERENCES: usize = 256;
const MAX_EXECUTIONS: usize = 16_384;
const MAX_SPANS: usize = 1 << 17;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub time: Timestamp,
    pub thread: u64,
}

#[derive(Default)]
struct Running {
    number: u64,
    network: Option<Guid>,
    start: Option<Moment>,
    spans: Vec<Span>,
}

#[derive(Clone, Copy, Default)]
struct Execution {
    inference: Option<Guid>,
    workload: Option<Guid>,
    start: Option<Moment>,
}

#[derive(Default)]
pub struct Executions {
    inferences: FxHashMap<Guid, Running>,
    /// One execution nearly always ends before the next is declared, so most never reach the map.
    latest: Option<(Guid, Execution)>,
    executions: FxHashMap<Guid, Execution>,
    declared: u64,
    spans: usize,
    /// The last finished inference's buffer, for the next to use.
    spare: Vec<Span>,
}

impl Executions {
    pub fn weight(&self) -> usize {
        self.spans * size_of::<Span>() + self.executions.len() * size_of::<(Guid, Execution)>()
    }

    pub fn declare_inference(&mut self, guid: Guid, structure: &mut Structure, facts: &mut Facts<'_>) {
        if let Some(unfinished) = self.inferences.remove(&guid) {
            self.report(unfinished, None, structure, facts);
        } else if self.inferences.len() >= MAX_INFERENCES {
            self.abandon_oldest(structure, facts);
        }
        self.declared += 1;
        let spans = std::mem::take(&mut self.spare);
        self.inferences.insert(guid, Running { number: self.declared, spans, ..Running::default() });
    }

    #[inline]
    pub fn declare_execution(&mut self, guid: Guid) {
        if let Some((guid, execution)) = self.latest.replace((guid, Execution::default())) {
            if self.executions.len() >= MAX_EXECUTIONS {
                self.executions.clear();
            }
            self.executions.insert(guid, execution);
        }
    }

    #[inline]
    fn execution(&mut self, guid: Guid) -> Option<&mut Execution> {
        match &mut self.latest {
            Some((latest, execution)) if *latest == guid => Some(execution),
            _ => self.executions.get_mut(&guid),
        }
    }

    /// False if `child` is not an execution.
    #[inline]
    pub fn adopt(&mut self, inference: Guid, child: Guid) -> bool {
        self.execution(child).map(|execution| execution.inference = Some(inference)).is_some()
    }

    /// Says which workload or network `guid` is an execution of.
    #[inline]
    pub fn set_subject(&mut self, guid: Guid, subject: Guid) {
        if let Some(execution) = self.execution(guid) {
            execution.workload = Some(subject);
        } else if let Some(inference) = self.inferences.get_mut(&guid) {
            inference.network = Some(subject);
        }
    }

    /// False if `guid` is neither an execution nor an inference.
    #[inline]
    pub fn start(&mut self, guid: Guid, moment: Moment) -> bool {
        if let Some(execution) = self.execution(guid) {
            execution.start = Some(moment);
            return true;
        }
        self.inferences.get_mut(&guid).map(|inference| inference.start = Some(moment)).is_some()
    }

    #[inline]
    pub fn end(&mut self, guid: Guid, end: Timestamp, structure: &mut Structure, facts: &mut Facts<'_>) {
        let latest = self.latest.take_if(|(latest, _)| *latest == guid).map(|(_, execution)| execution);
        if let Some(execution) = latest.or_else(|| self.executions.remove(&guid)) {
            self.end_execution(execution, end, structure, facts);
        } else if let Some(inference) = self.inferences.remove(&guid) {
            self.report(inference, Some(end), structure, facts);
        }
    }

    #[inline]
    fn end_execution(
        &mut self,
        execution: Execution,
        end: Timestamp,
        structure: &mut Structure,
        facts: &mut Facts<'_>,
    ) {
        let Some((start, nanos)) = duration(execution.start, Some(end), facts) else { return };
        let layer = execution.workload.and_then(|workload| structure.ran(workload, facts));
        let span = Span { layer, start, nanos };
        self.spans += 1;
        match execution.inference.and_then(|guid| self.inferences.get_mut(&guid)) {
            Some(inference) => inference.spans.push(span),
            None => {
                let network = layer.and_then(|layer| structure.network_of(layer));
                let orphan = Running { number: 0, network, start: execution.start, spans: vec![span] };
                self.report(orphan, None, structure, facts);
            }
        }
        if self.spans > MAX_SPANS {
            self.abandon_oldest(structure, facts);
        }
    }

    fn abandon_oldest(&mut self, structure: &mut Structure, facts: &mut Facts<'_>) {
        let oldest = self.inferences.iter().min_by_key(|(_, running)| running.number).map(|(guid, _)| *guid);
        if let Some(unfinished) = oldest.and_then(|guid| self.inferences.remove(&guid)) {
            self.report(unfinished, None, structure, facts);
        }
    }

    /// Reports the layers that finished in inferences that never will.
    pub fn abandon_all(&mut self, structure: &mut Structure, facts: &mut Facts<'_>) {
        while !self.inferences.is_empty() {
            self.abandon_oldest(structure, facts);
        }
    }

    fn report(
        &mut self,
        running: Running,
        end: Option<Timestamp>,
        structure: &mut Structure,
        facts: &mut Facts<'_>,
    ) {
        self.spans -= running.spans.len();
        let Some(network) = structure.network(running.network, facts) else { return };
        let inference = Inference {
            number: running.number,
            network,
            thread: running.start.map_or(0, |start| start.thread),
            whole: duration(running.start, end, facts),
            spans: running.spans,
        };
        facts.tell(Fact::Inference(&inference));
        self.spare = inference.spans;
        self.spare.clear();
    }
}

#[inline]
fn duration(
    start: Option<Moment>,
    end: Option<Timestamp>,
    facts: &mut Facts<'_>,
) -> Option<(Timestamp, u64)> {
    let (start, end) = (start?.time, end?);
    let nanos = u64::try_from(end.since(start)).ok();
    if nanos.is_none() {
        facts.report_at(
            facts.packet,
            FindingKind::TimeBackwards,
            1,
            format_args!("an execution ends before it starts, so it is not counted"),
        );
    }
    Some((start, nanos?))
}
