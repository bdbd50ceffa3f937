//! Noticing what a timeline lacks, and saying so with the remedy.

use super::executions::{End, RawInference};
use super::structure::{Description, Network, Structure};
use crate::host::Facts;
use crate::model::{Fact, FindingKind, LayerRun, NetworkId, units};
use crate::wire::armnn::timeline::Guid;

const REMEDY: &str = "`gatorscope --timeline -- PROGRAM` prevents this";

/// What is missing from each network of a connection.
#[derive(Default)]
pub(crate) struct Holes {
    /// Indexed by network.
    tallies: Vec<Tally>,
    /// Indexed by layer: the number of the last check in which the layer had a run.
    seen_in: Vec<u64>,
    checks: u64,
    cadence: Cadence,
    /// The recording itself has a hole, in which any network may have run.
    is_interrupted: bool,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    has_run: bool,
    /// Inferences that lack layers, and the most that one lacked.
    partial: u64,
    most_missing: usize,
    /// Inferences that lack their start, their end, or everything.
    lost: u64,
    /// Inferences that a layer's exception ended.
    threw: u64,
}

impl Holes {
    /// Reports what an inference lacks. False if some layer has no run in it.
    pub(crate) fn check(
        &mut self,
        inference: &RawInference,
        id: NetworkId,
        spans: &[LayerRun],
        structure: &Structure,
        facts: &mut Facts<'_>,
    ) -> bool {
        // A network that loaded before the timeline was on may also have run before that.
        let is_late = |(_, network): (_, &Network)| {
            !matches!(network.description, Description::AtLoad { .. })
        };
        if self.tallies.is_empty() && structure.networks().any(is_late) {
            facts.tell(Fact::UnseenInferences);
        }

        let network = structure.network(id);
        self.tallies
            .resize(self.tallies.len().max(id.index() + 1), Tally::default());
        let tally = &mut self.tallies[id.index()];
        tally.has_run = true;

        let is_broken = inference.start.is_none() || inference.end == End::Lost;
        let lost = self.cadence.skipped(inference) + u64::from(is_broken && !inference.is_excused);
        if lost > 0 {
            facts.tell(Fact::UnseenInferences);
            tally.lost = tally.lost.saturating_add(lost);
            let lost = units::count(tally.lost, "inference");
            let message = format_args!(
                "packets of {lost} of {} never came, so its totals are too low: Arm NN drops what it has no room for. {REMEDY}",
                network.name
            );
            facts.report_on_network(id, FindingKind::LostPackets, message);
        }

        let expected = match inference.end {
            _ if is_broken => return false,
            End::At(_) => &network.inner_layers,
            End::Early(_) => &network.computing_layers,
            End::Threw(workload) => {
                tally.threw += 1;
                let layer = workload.and_then(|workload| structure.owner(network, workload));
                let message = format_args!(
                    "{} of {} stopped in a layer that threw an exception, {}{:.40}. No packet was lost: the layers after it did not run",
                    units::count(tally.threw, "inference"),
                    network.name,
                    if tally.threw > 1 { "the last in " } else { "" },
                    layer.map_or("an unknown layer", |layer| &structure.layer(layer).name),
                );
                facts.report_on_network(id, FindingKind::LayerThrew, message);
                return false;
            }
            End::Unheard | End::Lost => return false,
        };
        // Bound the work by the inference's size, or a flood of tiny ones would each scan a huge network.
        let looked_at = &expected[..expected.len().min(4 * spans.len() + 1024)];
        self.checks += 1;
        for layer in spans.iter().filter_map(|span| span.layer) {
            self.seen_in
                .resize(self.seen_in.len().max(layer.index() + 1), 0);
            self.seen_in[layer.index()] = self.checks;
        }
        let mut missing = looked_at
            .iter()
            .filter(|layer| self.seen_in.get(layer.index()) != Some(&self.checks));
        let Some(example) = missing.next() else {
            return true;
        };
        if inference.is_excused {
            return false;
        }

        let count = (1 + missing.count()).max(expected.len().saturating_sub(spans.len()));
        tally.partial += 1;
        tally.most_missing = tally.most_missing.max(count);
        let why = match inference.end {
            End::Early(_) => "Arm NN never sends the last workloads of an asynchronous inference",
            _ => "Arm NN drops packets that it has no room for",
        };
        let message = format_args!(
            "{}{} of the {} layers of {}, such as {:.40}, have no run in {}: {why}. {REMEDY}",
            if tally.partial > 1 { "up to " } else { "" },
            tally.most_missing,
            network.layer_count(),
            network.name,
            structure.layer(*example).name,
            units::count(tally.partial, "inference"),
        );
        facts.report_on_network(id, FindingKind::MissingRuns, message);
        false
    }

    /// Reports that `count` workloads of a network have no layer, and so have rows by position.
    pub(crate) fn report_unnamed(
        count: usize,
        id: NetworkId,
        structure: &Structure,
        facts: &mut Facts<'_>,
    ) {
        let network = structure.network(id);
        let why = match &network.description {
            Description::Absent => {
                "the network loaded before the timeline was on, and was never described"
            }
            Description::Late { pairing, .. } if !pairing.is_empty() => {
                "the network loaded before the timeline was on, and its late description was cut short"
            }
            Description::Late { .. } | Description::AtLoad { .. } => {
                "part of the network's description was lost"
            }
        };
        let message = format_args!(
            "{} has {} with no layer name, listed by position: {why}. {REMEDY}",
            network.name,
            units::count(count, "workload"),
        );
        facts.report_on_network(id, FindingKind::UnnamedWorkloads, message);
    }

    /// The next gap between inferences is no loss: the timeline was switched, or our recording has a hole.
    pub(crate) fn pause(&mut self) {
        self.cadence = Cadence::default();
    }

    /// The recording lacks packets here.
    pub(crate) fn interrupt(&mut self) {
        self.pause();
        self.is_interrupted = true;
    }

    /// At the connection's end, reports the networks that never ran.
    pub(crate) fn finish(&self, structure: &Structure, facts: &mut Facts<'_>) {
        if self.is_interrupted {
            return;
        }
        for (id, network) in structure.networks() {
            let has_run = self
                .tallies
                .get(id.index())
                .is_some_and(|tally| tally.has_run);
            if !has_run && matches!(network.description, Description::AtLoad { .. }) {
                let message = format_args!(
                    "{} was described, with {}, and never ran. If its load failed with \"No free buffers left\", {REMEDY}",
                    network.name,
                    units::count(network.layer_count(), "layer"),
                );
                facts.report_on_network(id, FindingKind::NeverRan, message);
            }
        }
    }
}

/// Finds inferences that were lost whole. Arm NN hands out guids in order, and each inference of a
/// network uses the same number. On one thread, a stride of N times that number means N - 1 were lost.
#[derive(Default)]
struct Cadence {
    last: Option<Beat>,
    /// How many guids and links lay between the last two inferences, and whether the step before was the same.
    usual: Option<((u64, u64), bool)>,
    has_other_threads: bool,
}

#[derive(Clone, Copy)]
struct Beat {
    guid: Guid,
    links_before: u64,
    network: Option<Guid>,
    thread: u64,
}

impl Cadence {
    fn skipped(&mut self, inference: &RawInference) -> u64 {
        let beat = inference.start.map(|_| Beat {
            guid: inference.guid,
            links_before: inference.links_before,
            network: inference.network,
            thread: inference.thread,
        });
        let (Some(last), Some(beat)) = (std::mem::replace(&mut self.last, beat), beat) else {
            return 0;
        };
        self.has_other_threads |= last.thread != beat.thread;
        if self.has_other_threads || last.network != beat.network {
            self.usual = None;
            return 0;
        }

        let step = (
            beat.guid.0.wrapping_sub(last.guid.0),
            beat.links_before.wrapping_sub(last.links_before),
        );
        // If twice the usual links arrived, the guids went to something else, such as a network's load.
        match self.usual {
            Some(((stride @ 1.., links), true))
                if beat.guid > last.guid
                    && step.0 > stride
                    && step.0.is_multiple_of(stride)
                    && step.1 / 2 < links =>
            {
                step.0 / stride - 1
            }
            before => {
                self.usual = Some((step, before.is_some_and(|(usual, _)| usual == step)));
                0
            }
        }
    }
}
