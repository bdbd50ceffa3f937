//! A one-line summary of a packet of timeline messages, such as `inference 3: conv to softmax`.

use super::entities::{Entities, Entity};
use super::timeline::{Guid, LinkKind, MESSAGE_NAMES, Message, Relationship};
use super::word::{Label, Labels, Word};
use crate::append;
use crate::model::{LayerKind, text, units};

/// The most networks, and the most inferences, that one line mentions.
const MAX_TOLD: usize = 4;

/// Consecutive layers: how many there are, how many have a known name, and the first and last of those names.
#[derive(Default)]
struct Layers {
    count: usize,
    named: usize,
    ends: Option<(Label, Label)>,
}

impl Layers {
    fn add(&mut self, name: Option<Label>) {
        self.count += 1;
        let Some(name) = name else { return };
        self.named += 1;
        match &mut self.ends {
            Some((_, last)) => *last = name,
            None => self.ends = Some((name.clone(), name)),
        }
    }

    /// `A to B`; absent if the names that are known would leave out most of them.
    fn range(&self) -> Option<String> {
        match &self.ends {
            _ if 2 * self.named < self.count => None,
            Some((only, _)) if self.named == 1 => Some(short(only)),
            Some((first, last)) => Some(format!("{} to {}", short(first), short(last))),
            None => None,
        }
    }
}

/// Cuts a name so that two fit in 80 columns. A constant is named after every tensor that was folded into it.
fn short(name: &str) -> String {
    text::shorten(name, 38, "..").into()
}

/// A network or an inference that the packet mentions, with what the packet says of it.
#[derive(Default)]
struct Subject {
    guid: Guid,
    is_declared: bool,
    starts: bool,
    ends: bool,
    layers: Layers,
    /// An inference's runs of constants, which are not among its `layers`.
    constants: usize,
}

#[derive(Default)]
struct Subjects {
    told: Vec<Subject>,
    has_more: bool,
}

impl Subjects {
    fn has(&self, guid: Guid) -> bool {
        self.told.iter().any(|subject| subject.guid == guid)
    }

    fn change(&mut self, guid: Guid, change: impl FnOnce(&mut Subject)) {
        if self.told.len() < MAX_TOLD && !self.has(guid) {
            self.told.push(Subject {
                guid,
                ..Subject::default()
            });
        }
        match self.told.iter_mut().find(|subject| subject.guid == guid) {
            Some(subject) => change(subject),
            None => self.has_more = true,
        }
    }
}

/// Gathers one packet's messages.
pub(super) struct Story<'a> {
    labels: &'a Labels,
    entities: &'a Entities,
    counts: [usize; MESSAGE_NAMES.len()],
    networks: Subjects,
    inferences: Subjects,
    /// The workload execution that was last declared, and its inference.
    execution: Option<(Guid, Option<Guid>)>,
    /// The layers that this packet gives workloads to.
    owners: Layers,
}

impl<'a> Story<'a> {
    pub(super) fn new(labels: &'a Labels, entities: &'a Entities) -> Self {
        Self {
            labels,
            entities,
            counts: [0; MESSAGE_NAMES.len()],
            networks: Subjects::default(),
            inferences: Subjects::default(),
            execution: None,
            owners: Layers::default(),
        }
    }

    pub(super) fn add(&mut self, message: &Message<'_>) {
        self.counts[message.id() as usize] += 1;
        let Message::Relationship(link) = *message else {
            return;
        };
        let Relationship { head, tail, .. } = link;
        match (link.link, Word::of_guid(self.labels, link.attribute)) {
            (LinkKind::Label, Some(Word::Type)) => match Word::of_guid(self.labels, tail) {
                Some(Word::WorkloadExecution) => self.execution = Some((head, None)),
                Some(Word::Inference) => self
                    .inferences
                    .change(head, |subject| subject.is_declared = true),
                Some(Word::Network) => self
                    .networks
                    .change(head, |subject| subject.is_declared = true),
                _ => {}
            },
            (LinkKind::Retention, Some(Word::Child)) => self.adopt(head, tail),
            (LinkKind::Retention, Some(Word::ExecutionOf)) => {
                if let Some((execution, Some(inference))) = self.execution
                    && execution == tail
                {
                    let name = self.layer_name(head);
                    self.inferences.change(inference, |subject| match name {
                        Some(name) if LayerKind::of_layer(&name).is_constant() => {
                            subject.constants += 1
                        }
                        name => subject.layers.add(name),
                    });
                }
            }
            (LinkKind::Execution, Some(Word::Start)) => {
                self.event(head, |subject| subject.starts = true)
            }
            (LinkKind::Execution, Some(Word::End)) => {
                self.event(head, |subject| subject.ends = true)
            }
            _ => {}
        }
    }

    fn layer_name(&self, guid: Guid) -> Option<Label> {
        match self.entities.get(guid)? {
            Entity::Layer(name) | Entity::Workload(name) => Some(name),
            Entity::Network(_) | Entity::Inference(_) => None,
        }
    }

    fn is_execution(&self, guid: Guid) -> bool {
        self.execution
            .is_some_and(|(execution, _)| execution == guid)
    }

    fn adopt(&mut self, parent: Guid, child: Guid) {
        if self.is_execution(child) {
            self.execution = Some((child, Some(parent)));
            return self.inferences.change(parent, |_| {});
        }
        match self.entities.get(parent) {
            Some(Entity::Inference(_)) => self.execution = Some((child, Some(parent))),
            Some(Entity::Network(_)) => {
                let name = self.layer_name(child);
                self.networks
                    .change(parent, |subject| subject.layers.add(name));
            }
            Some(Entity::Layer(name)) => self.owners.add(Some(name)),
            Some(Entity::Workload(_)) | None => {}
        }
    }

    fn event(&mut self, owner: Guid, note: fn(&mut Subject)) {
        if self.is_execution(owner) {
            return;
        }
        match self.entities.get(owner) {
            Some(Entity::Network(_)) => self.networks.change(owner, note),
            Some(Entity::Inference(_)) => self.inferences.change(owner, note),
            None if self.inferences.has(owner) => self.inferences.change(owner, note),
            _ => {}
        }
    }

    /// Appends the line.
    pub(super) fn tell(&self, out: &mut String) {
        let networks = self
            .networks
            .told
            .iter()
            .map(|subject| self.network(subject));
        let inferences = self
            .inferences
            .told
            .iter()
            .map(|subject| self.inference(subject));
        let mut clauses: Vec<_> = networks.chain(inferences).collect();
        if self.networks.has_more || self.inferences.has_more {
            clauses.push("and more".into());
        }
        if clauses.is_empty() {
            clauses.push(self.remainder());
        }
        out.push_str(&clauses.join("; "));
    }

    fn network(&self, subject: &Subject) -> String {
        let mut clause = String::from(match subject {
            Subject { starts: true, .. } => "network loaded",
            Subject {
                is_declared: true, ..
            } => "network described",
            Subject { ends: true, .. } => return "network unloaded".into(),
            _ => "network, continued",
        });

        // A description takes several packets, so its size is known only afterwards.
        match (self.entities.get(subject.guid), subject.layers.range()) {
            (Some(Entity::Network(Some(all))), range) if subject.starts => {
                append!(clause, ": {}", units::count(all, "layer"));
                if let Some(range) = range {
                    let here = if subject.layers.count < all {
                        "here "
                    } else {
                        ""
                    };
                    append!(clause, ", {here}{range}");
                }
            }
            (_, Some(range)) => append!(
                clause,
                ": {} here, {range}",
                units::count(subject.layers.count, "layer")
            ),
            (_, None) => {}
        }
        clause
    }

    fn inference(&self, subject: &Subject) -> String {
        let mut clause = match self.entities.get(subject.guid) {
            Some(Entity::Inference(number)) => format!("inference {number}"),
            _ => "an inference".into(),
        };
        let constants = units::count(subject.constants, "constant");
        match (subject.layers.range(), subject.layers.count) {
            (Some(range), _) => append!(clause, ": {range}"),
            (None, 0) if subject.constants > 0 => return format!("{clause}: {constants}"),
            (None, 0) if subject.is_declared || subject.starts => clause += " begins",
            (None, 0) if subject.ends => clause += " ends",
            (None, 0) => clause += " goes on",
            (None, count) => append!(clause, ": {}", units::count(count, "workload")),
        }
        if subject.constants > 0 {
            append!(clause, " and {constants}");
        }
        clause
    }

    /// The summary of a packet that mentions neither a network nor an inference.
    fn remainder(&self) -> String {
        let [_, entities, ..] = self.counts;
        match self.owners.range() {
            Some(layer) if self.owners.count == 1 && entities == 1 => {
                return format!("new workload for {layer}");
            }
            Some(_) => {
                return format!(
                    "network, continued: {}",
                    units::count(self.owners.count, "workload")
                );
            }
            None => {}
        }

        let counted = self
            .counts
            .iter()
            .zip(MESSAGE_NAMES)
            .filter(|(count, _)| **count > 0);
        let counts: Vec<_> = counted
            .map(|(count, name)| units::count(*count, name))
            .collect();
        if counts.is_empty() {
            "no messages".into()
        } else {
            counts.join(", ")
        }
    }
}
