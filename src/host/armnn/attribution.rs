//! From finished inferences to facts: each workload's time goes to its layer, or to a row of its own.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::executions::{End, RawInference, WorkloadRun, duration};
use super::holes::Holes;
use super::structure::{Description, Structure};
use crate::host::Facts;
use crate::model::{Arrival, Fact, Inference, LayerId, LayerInfo, LayerRun, NetworkId};
use crate::wire::armnn::timeline::Guid;

/// If the timeline is switched on late, a network is described while its inferences already run.
/// They are held back for the layers' names, until the description has paused for this long.
const PATIENCE: Duration = Duration::from_secs(2);
/// Held inferences are also released once they have this many runs in all, to bound memory.
const MAX_HELD_RUNS: usize = 1 << 20;

/// Turns inferences into facts, in the order in which they finished.
#[derive(Default)]
pub(crate) struct Attribution {
    held: VecDeque<RawInference>,
    held_runs: usize,
    /// How many runs of the oldest held inference are known to have a layer.
    checked: usize,
    due: Option<Arrival>,
    /// For each network, the edition of its description that we have stopped waiting for.
    given_up: FxHashMap<NetworkId, u32>,
    unnamed: FxHashMap<NetworkId, UnnamedRows>,
    pub(crate) holes: Holes,
    layer_runs: Vec<LayerRun>,
}

/// The rows of one network's workloads that have no layer.
#[derive(Default)]
struct UnnamedRows {
    by_workload: FxHashMap<Guid, LayerId>,
    /// Rows by position and number of runs, with the inference that made the row. Inputs and outputs
    /// get a new workload in every inference, so a workload newer than that inference reuses the row.
    by_place: FxHashMap<(usize, usize), (LayerId, Guid)>,
}

impl Attribution {
    pub(crate) fn weight(&self) -> usize {
        self.held_runs * size_of::<WorkloadRun>()
    }

    /// When [`release`](Self::release) should stop waiting.
    pub(crate) fn deadline(&self) -> Option<Arrival> {
        self.due
    }

    pub(crate) fn push(&mut self, inference: RawInference) {
        self.held_runs += inference.runs.len() + 1;
        self.held.push_back(inference);
    }

    /// More of a description has come, so the wait starts again.
    pub(crate) fn keep_waiting(&mut self) {
        self.due = None;
    }

    /// Reports the inferences that have nothing more to wait for or, if `is_final`, all.
    /// Returns the last inference's emptied buffer of runs, for reuse.
    pub(crate) fn release(
        &mut self,
        is_final: bool,
        structure: &mut Structure,
        facts: &mut Facts<'_>,
    ) -> Option<Vec<WorkloadRun>> {
        let mut spare = None;
        while let Some(mut inference) = self.held.pop_front() {
            let network = network_of(&inference, structure, facts);
            if matches!(inference.end, End::Early(_)) && !inference.runs.is_empty() {
                structure.note_asynchronous(network);
            }
            if self.awaits_names(&inference, network, structure) {
                let is_overdue = facts.now.is_known()
                    && facts.now >= *self.due.get_or_insert(facts.now.plus(PATIENCE));
                if !is_final && !is_overdue && self.held_runs <= MAX_HELD_RUNS {
                    self.held.push_front(inference);
                    break;
                }
                self.given_up
                    .insert(network, structure.network(network).edition);
            }

            self.held_runs -= inference.runs.len() + 1;
            self.checked = 0;
            self.due = None;
            self.report(&inference, network, structure, facts);
            inference.runs.clear();
            spare = Some(inference.runs);
        }
        spare
    }

    fn awaits_names(
        &mut self,
        inference: &RawInference,
        id: NetworkId,
        structure: &Structure,
    ) -> bool {
        let network = structure.network(id);
        if matches!(network.description, Description::AtLoad { .. })
            || network.guid.is_none()
            || self.given_up.get(&id) == Some(&network.edition)
        {
            return false;
        }
        let is_known = |run: &&WorkloadRun| {
            run.workload
                .is_none_or(|guid| structure.owner(network, guid).is_some())
        };
        self.checked += inference.runs[self.checked..]
            .iter()
            .take_while(is_known)
            .count();
        self.checked < inference.runs.len()
    }

    fn report(
        &mut self,
        raw: &RawInference,
        network: NetworkId,
        structure: &mut Structure,
        facts: &mut Facts<'_>,
    ) {
        let mut layer_runs = std::mem::take(&mut self.layer_runs);
        for (position, run) in raw.runs.iter().enumerate() {
            let layer = match run
                .workload
                .map(|workload| (workload, structure.ran(network, workload, facts)))
            {
                Some((_, Some(layer))) => Some(layer),
                // The workload of an input or an output, whose declaration fell in the recording's hole.
                Some((workload, None))
                    if raw.is_excused
                        && self.is_new_to_known_network(workload, network, structure) =>
                {
                    continue;
                }
                Some((workload, None)) => {
                    let before = layer_runs.last().and_then(|run: &LayerRun| run.layer);
                    self.unnamed_row(raw, (position, workload), before, network, structure, facts)
                }
                None => None,
            };
            layer_runs.push(LayerRun {
                layer,
                start: run.start,
                nanos: run.nanos,
            });
        }

        let has_all_layers = self
            .holes
            .check(raw, network, &layer_runs, structure, facts);
        let end = match raw.end {
            End::At(end) => Some(end),
            // An asynchronous inference ends with its last workload, so its length needs all of them.
            End::Early(end) if has_all_layers => raw
                .runs
                .iter()
                .map(|run| run.start.plus(run.nanos as i64))
                .chain([end])
                .max(),
            End::Early(_) | End::Unheard | End::Lost | End::Threw(_) => None,
        };
        let whole = raw
            .start
            .zip(end)
            .and_then(|(start, end)| Some((start, duration(start, end, facts)?)));
        let inference = Inference {
            number: raw.number,
            network,
            thread: raw.thread,
            whole,
            runs: layer_runs,
            kernels: Vec::new(),
        };
        facts.tell(Fact::Inference(&inference));
        self.layer_runs = inference.runs;
        self.layer_runs.clear();
    }

    /// Whether a network that was described has never shown this workload before.
    fn is_new_to_known_network(
        &self,
        workload: Guid,
        network: NetworkId,
        structure: &Structure,
    ) -> bool {
        match self.unnamed.get(&network) {
            Some(rows) if rows.by_workload.contains_key(&workload) => false,
            _ => structure.network(network).layer_count() > 0,
        }
    }

    /// The row of a workload without a layer. Absent if the workload's position is not known either.
    fn unnamed_row(
        &mut self,
        inference: &RawInference,
        (position, workload): (usize, Guid),
        before: Option<LayerId>,
        network: NetworkId,
        structure: &mut Structure,
        facts: &mut Facts<'_>,
    ) -> Option<LayerId> {
        structure.network(network).guid?;
        let rows = self.unnamed.entry(network).or_default();
        if let Some(row) = rows.by_workload.get(&workload) {
            return Some(*row);
        }
        inference.start?;
        let count = inference.runs.len();
        if let Some((row, made_in)) = rows.by_place.get(&(position, count))
            && workload > *made_in
        {
            return Some(*row);
        }

        let name = format!("workload {} of {count}", position + 1).into();
        let row = structure.add_row(
            LayerInfo {
                network,
                name,
                is_named: false,
            },
            facts,
        )?;
        rows.by_workload.insert(workload, row);
        rows.by_place
            .insert((position, count), (row, inference.guid));
        let is_after_gpu = before.is_some_and(|before| structure.is_enqueued(before));
        structure.tell_backend(row, workload, is_after_gpu, position + 1 == count, facts);
        Holes::report_unnamed(rows.by_workload.len(), network, structure, facts);
        Some(row)
    }
}

fn network_of(
    inference: &RawInference,
    structure: &mut Structure,
    facts: &mut Facts<'_>,
) -> NetworkId {
    if inference.network.is_none()
        && let Some(network) = inference
            .runs
            .iter()
            .find_map(|run| structure.network_of(run.workload?))
    {
        return network;
    }
    structure.network_id(inference.network, facts)
}
