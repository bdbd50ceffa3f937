//! The timeline messages of one network, in the order and the packets that Arm NN gives them.

use std::hash::BuildHasher;

use crate::model::{LayerKind, Timestamp};
use crate::wire::armnn::timeline::{Guid, LinkKind, Message, Relationship};

const LABELS: [&str; 15] = [
    "name",
    "type",
    "index",
    "backendId",
    "child",
    "execution_of",
    "processId",
    "layer",
    "workload",
    "network",
    "connection",
    "inference",
    "workload_execution",
    START,
    END,
];
const START: &str = "start_of_life";
const END: &str = "end_of_life";
const BACKEND: &str = "Toy";

/// Describes one network and its inferences, and never gives out an entity's guid twice.
pub struct Reporter {
    layers: Vec<String>,
    pid: (u32, String),
    next_guid: u64,
}

fn label_guid(text: &str) -> Guid {
    Guid(rustc_hash::FxBuildHasher.hash_one(text) | 1 << 63)
}

fn class_guid(text: &str) -> Guid {
    Guid(label_guid(text).0 ^ 1)
}

/// A list of messages under construction, and the allocator of their guids.
struct Batch<'a, 'g> {
    messages: Vec<Message<'a>>,
    next_guid: &'g mut u64,
    thread: u64,
}

impl<'a> Batch<'a, '_> {
    fn fresh(&mut self) -> Guid {
        *self.next_guid += 1;
        Guid(*self.next_guid - 1)
    }

    fn link(&mut self, link: LinkKind, head: Guid, tail: Guid, attribute: Guid) {
        let guid = self.fresh();
        self.messages.push(Message::Relationship(Relationship {
            link,
            guid,
            head,
            tail,
            attribute,
        }));
    }

    fn retain(&mut self, head: Guid, tail: Guid, attribute: &str) {
        self.link(LinkKind::Retention, head, tail, label_guid(attribute));
    }

    fn label(&mut self, entity: Guid, attribute: &str, text: &'a str) {
        self.messages.push(Message::Label {
            guid: label_guid(text),
            text: text.as_bytes(),
        });
        self.link(
            LinkKind::Label,
            entity,
            label_guid(text),
            label_guid(attribute),
        );
    }

    fn entity(&mut self, guid: Option<Guid>, kind: &str) -> Guid {
        let guid = guid.unwrap_or_else(|| self.fresh());
        self.messages.push(Message::Entity(guid));
        self.link(LinkKind::Label, guid, label_guid(kind), label_guid("type"));
        guid
    }

    fn workload(&mut self, guid: Option<Guid>, layer: Guid) -> Guid {
        let workload = self.entity(guid, "workload");
        self.label(workload, "backendId", BACKEND);
        self.retain(layer, workload, "child");
        workload
    }

    fn event(&mut self, entity: Guid, class: &str, time: Timestamp) {
        let guid = self.fresh();
        self.messages.push(Message::Event {
            time,
            thread: self.thread,
            guid,
        });
        self.link(LinkKind::Execution, entity, guid, class_guid(class));
    }
}

impl Reporter {
    /// With N layers, guids 0 to N - 1 are the layers, the next N are their workloads, and 2N is the network.
    pub fn new(layers: Vec<String>, pid: u32) -> Self {
        Self {
            next_guid: 2 * layers.len() as u64 + 1,
            layers,
            pid: (pid, pid.to_string()),
        }
    }

    /// The labels and event classes that other messages refer to, so they go first.
    pub fn well_known() -> Vec<Message<'static>> {
        let labels = LABELS.map(|text| Message::Label {
            guid: label_guid(text),
            text: text.as_bytes(),
        });
        let classes = [START, END].map(|text| Message::EventClass {
            guid: class_guid(text),
            name: label_guid(text),
        });
        [&labels[..], &classes].concat()
    }

    /// The network, its layers and their workloads, as sent when it is loaded.
    pub fn structure(&mut self) -> Vec<Message<'_>> {
        let count = self.layers.len() as u64;
        let mut batch = Batch {
            messages: Vec::new(),
            next_guid: &mut self.next_guid,
            thread: self.pid.0.into(),
        };
        let network = batch.entity(Some(Guid(2 * count)), "network");
        batch.event(network, START, Timestamp(0));
        batch.label(network, "processId", &self.pid.1);

        // A constant layer has no input. Both it and the layer before it are inputs of the next layer.
        let mut producers = Vec::new();
        for (index, name) in (0..).zip(&self.layers) {
            let layer = batch.entity(Some(Guid(index)), "layer");
            batch.label(layer, "name", name);
            batch.retain(network, layer, "child");
            if !LayerKind::of_layer(name).is_constant() {
                for producer in producers.drain(..) {
                    batch.retain(producer, layer, "connection");
                }
            }
            producers.push(layer);
            if (1..count - 1).contains(&index) {
                batch.workload(Some(Guid(count + index)), layer);
            }
        }
        batch.messages
    }

    /// One inference's messages, as three packets: the input's new workload, the output's, and the inference itself.
    pub fn inference(&mut self, times: &[(Timestamp, Timestamp)]) -> Vec<Vec<Message<'static>>> {
        let count = self.layers.len() as u64;
        if count < 2 || times.is_empty() {
            return Vec::new();
        }
        let (start, _) = &times[0];
        let (_, end) = &times[times.len() - 1];

        let mut batch = Batch {
            messages: Vec::new(),
            next_guid: &mut self.next_guid,
            thread: self.pid.0.into(),
        };
        let mut packets = Vec::new();
        let [input, output] = [0, count - 1].map(|layer| {
            let workload = batch.workload(None, Guid(layer));
            packets.push(std::mem::take(&mut batch.messages));
            workload
        });
        let inference = batch.entity(None, "inference");
        batch.retain(Guid(2 * count), inference, "execution_of");
        batch.event(inference, START, *start);
        let workloads = [input]
            .into_iter()
            .chain((1..count - 1).map(|layer| Guid(count + layer)))
            .chain([output]);
        for (workload, (start, end)) in workloads.zip(times) {
            let execution = batch.entity(None, "workload_execution");
            batch.retain(inference, execution, "child");
            batch.retain(workload, execution, "execution_of");
            batch.event(execution, START, *start);
            batch.event(execution, END, *end);
        }
        batch.event(inference, END, *end);
        packets.push(batch.messages);
        packets
    }
}
