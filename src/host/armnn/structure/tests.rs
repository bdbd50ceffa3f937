//! Structure by itself, on links in the order in which Arm NN sends them.

use super::*;
use crate::host::{Batch, FactSink};
use crate::model::{Arrival, PacketNo, Sample, SampleTable};
use crate::wire::armnn::Entities;
use crate::wire::armnn::timeline::LinkKind;

/// Keeps what each layer's times were said to measure.
#[derive(Default)]
struct Measures(Vec<Measure>);

impl FactSink for Measures {
    fn samples(&mut self, _: &[Sample]) {}

    fn table(&mut self, _: &mut SampleTable) {}

    fn fact(&mut self, _: Option<PacketNo>, fact: &Fact<'_>) {
        if let Fact::Backend(_, _, measure) = fact {
            self.0.push(*measure);
        }
    }
}

/// Runs `act` on a new structure, and returns the measures that it told.
fn with_structure(act: impl FnOnce(&mut Structure, &mut Facts<'_>)) -> Vec<Measure> {
    let mut measures = Measures::default();
    let mut batch = Batch::default();
    act(
        &mut Structure::default(),
        &mut Facts::new(&mut measures, &mut batch, Arrival::UNKNOWN),
    );
    measures.0
}

fn link(head: u64, tail: u64) -> Relationship {
    Relationship {
        link: LinkKind::Retention,
        guid: Guid(u64::MAX),
        head: Guid(head),
        tail: Guid(tail),
        attribute: Guid(0),
    }
}

/// Describes a chain of layers as it loads. Layer `n` has the guid `n`, and the workload `network + 1 + n`.
fn load(
    structure: &mut Structure,
    network: u64,
    backends: &[&str],
    facts: &mut Facts<'_>,
) -> NetworkId {
    structure.declare_network(link(network, 0), facts);
    structure.started(Guid(network));
    for (layer, backend) in (0..).zip(backends) {
        structure.set_name(Guid(layer), &format!("layer {layer}").into());
        structure.declare_layer(Guid(layer));
        structure.adopt(link(network, layer), facts);
        if layer > 0 {
            structure.connect(Guid(layer - 1), Guid(layer), facts);
        }
        structure.set_backend(Guid(network + 1 + layer), &Arc::from(*backend));
        structure.adopt(link(layer, network + 1 + layer), facts);
    }
    structure.network_id(Some(Guid(network)), facts)
}

#[test]
fn two_networks_from_one_graph_keep_their_layers_apart() {
    with_structure(|structure, facts| {
        let [first, second] = [100, 200].map(|guid| load(structure, guid, &["CpuRef"; 3], facts));
        assert_eq!(structure.ran(first, Guid(102), facts), Some(LayerId(1)));
        assert_eq!(structure.ran(second, Guid(202), facts), Some(LayerId(4)));
        assert_eq!(structure.network_of(Guid(102)), Some(first));
        assert_eq!(
            structure.layer(LayerId(1)).name,
            structure.layer(LayerId(4)).name
        );
    });
}

#[test]
fn a_workload_that_no_layer_or_several_claim_has_no_owner() {
    with_structure(|structure, facts| {
        let network = load(structure, 100, &["CpuRef"; 3], facts);
        assert_eq!(structure.ran(network, Guid(500), facts), None);

        structure.adopt(link(0, 501), facts);
        structure.adopt(link(2, 501), facts);
        assert_eq!(structure.ran(network, Guid(501), facts), None);

        structure.adopt(link(2, 502), facts);
        assert_eq!(structure.ran(network, Guid(502), facts), Some(LayerId(2)));
    });
}

#[test]
fn only_layers_that_feed_another_must_run_and_constants_compute_nothing() {
    with_structure(|structure, facts| {
        let network = load(structure, 100, &["CpuRef"; 4], facts);
        let network = structure.network(network);
        assert_eq!(network.inner_layers, [0, 1, 2].map(LayerId));
        assert_eq!(network.computing_layers, [1, 2].map(LayerId));
    });
}

#[test]
fn the_step_after_a_gpu_waits_for_it() {
    let measures = with_structure(|structure, facts| {
        let network = load(
            structure,
            100,
            &["CpuRef", "GpuAcc", "GpuAcc", "CpuRef", "CpuRef"],
            facts,
        );
        for workload in 101..=105 {
            structure.ran(network, Guid(workload), facts);
        }
    });
    use Measure::{Enqueue, Wait, Work};
    assert_eq!(measures, [Work, Enqueue, Enqueue, Wait, Work]);
}

#[test]
fn names_that_no_network_adopts_are_not_layers() {
    with_structure(|structure, facts| {
        for entity in 1000..20_000 {
            structure.set_name(Guid(entity), &"job".into());
            structure.adopt(link(999, entity), facts);
        }
        assert_eq!(
            (structure.layers.len(), structure.recent_names.len()),
            (0, RECENT_NAMES)
        );
    });
}

#[test]
fn reloading_for_ever_takes_no_more_memory() {
    with_structure(|structure, facts| {
        let mut entities = Entities::default();
        let mut sizes = Vec::new();
        for nth in 1..=60_000 {
            let guid = 10 * nth;
            let network = load(structure, guid, &["CpuRef"; 3], facts);
            assert!(structure.ran(network, Guid(guid + 2), facts).is_some());
            structure.unloaded(Guid(guid), facts);
            for learnt in structure.learnt.drain(..) {
                entities.learn(learnt);
            }
            if nth % 30_000 == 0 {
                let maps = structure.network_ids.len() + structure.latest.len();
                sizes.push([structure.weight(), entities.weight(), maps]);
            }
        }
        assert_eq!((sizes[0], structure.networks.len()), (sizes[1], 17));
    });
}

#[test]
fn a_reload_on_another_backend_is_another_network() {
    with_structure(|structure, facts| {
        let mut reload = |guid, backend| {
            let network = load(structure, guid, &[backend; 3], facts);
            structure.unloaded(Guid(guid), facts);
            network.0
        };
        for nth in 1..=16 {
            reload(10 * nth, "CpuRef");
        }
        let later = [
            (200, "CpuRef"),
            (210, "CpuAcc"),
            (220, "CpuRef"),
            (230, "CpuAcc"),
        ];
        assert_eq!(
            later.map(|(guid, backend)| reload(guid, backend)),
            [16, 17, 16, 17]
        );
    });
}
