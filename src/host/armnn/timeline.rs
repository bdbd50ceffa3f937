//! Timeline messages, sorted by what their labels say into structure and executions.

use std::sync::Arc;

use super::attribution::Attribution;
use super::executions::{Executions, Moment};
use super::guid_map::{Pending, Words};
use super::named_events::NamedEvents;
use super::structure::Structure;
use crate::host::Facts;
use crate::model::{Arrival, Fact, FindingKind, text};
use crate::preload::DROPPED_LABEL;
use crate::wire::armnn::timeline::{self, Guid, LinkKind, Message, Relationship};
use crate::wire::armnn::{Dialect, Learnt, Word};
use crate::wire::{Reader, Result};

/// Past this many bytes of labels, all but the protocol's own words are forgotten. Layers keep their names.
const MAX_LABEL_BYTES: usize = 4 << 20;
/// What a label costs besides its text.
const LABEL_OVERHEAD: usize = 64;
/// The most protocol words, events that wait for their link, and unloads that wait. Arm NN needs a few dozen.
const MAX_PENDING: usize = 4096;

/// Stands for the guid of a description that has yet to come. It is above every real guid.
const UNDESCRIBED: Guid = Guid(u64::MAX);

/// One connection's timeline.
#[derive(Default)]
pub(crate) struct Timeline {
    words: Words,
    label_bytes: usize,
    entity_bytes: usize,
    /// Events that wait for the link that says whose start or end they are.
    events: Pending<Moment>,
    last_relationship: Option<Guid>,
    links: u64,
    structure: Structure,
    executions: Executions,
    attribution: Attribution,
    named_events: NamedEvents,
    /// Networks that have been unloaded, until their last inferences have been reported.
    unloads: Vec<Guid>,
    /// Later packets cannot be decoded without this one, so it must outlive eviction.
    must_pin: bool,
    /// Inferences with a lower guid are dropped. They began under an earlier host, so we have only their ends.
    first_counted: Guid,
    /// A timeline directory has come. Descriptions before that are copies of those that an earlier host was sent.
    has_directory: bool,
    /// The latest description is of a network that is loading, and not of one that had loaded before.
    is_loading: bool,
    /// The last packet had the protocol's words, or part of a description at load.
    has_described_load: bool,
}

impl Timeline {
    /// Whether the target has said anything on its timeline.
    pub(crate) fn is_touched(&self) -> bool {
        self.label_bytes > 0 || self.links > 0
    }

    pub(crate) fn weight(&self) -> usize {
        self.label_bytes
            + self.entity_bytes
            + self.structure.weight()
            + self.executions.weight()
            + self.attribution.weight()
    }

    /// When [`tick`](Self::tick) has something to do.
    pub(crate) fn deadline(&self) -> Option<Arrival> {
        self.attribution.deadline()
    }

    pub(crate) fn tick(&mut self, facts: &mut Facts<'_>) {
        self.report_finished(false, facts);
    }

    /// We have switched the timeline on or off.
    pub(crate) fn switched(&mut self) {
        self.attribution.holes.pause();
    }

    /// We have taken the connection over, perhaps during an inference. Counting starts with the next description.
    pub(crate) fn join_midway(&mut self) {
        self.first_counted = UNDESCRIBED;
        self.attribution.holes.interrupt();
    }

    pub(crate) fn directory_came(&mut self) {
        self.has_directory = true;
    }

    /// Whether a later host would need the last packet in order to name the layers. It answers once for each packet.
    pub(crate) fn take_described_load(&mut self) -> bool {
        std::mem::take(&mut self.has_described_load)
    }

    /// The recording lacks packets here.
    pub(crate) fn interrupt(&mut self, facts: &mut Facts<'_>) {
        self.executions.interrupt();
        self.report_finished(true, facts);
        self.attribution.holes.interrupt();
        facts.tell(Fact::UnseenInferences);
    }

    /// The connection is over.
    pub(crate) fn finish(&mut self, facts: &mut Facts<'_>) {
        self.executions.finish_all();
        self.report_finished(true, facts);
        self.structure.release_loads(true, facts);
        self.attribution.holes.finish(&self.structure, facts);
    }

    pub(crate) fn read(
        &mut self,
        r: &mut Reader<'_, ()>,
        dialect: &mut Arc<Dialect>,
        facts: &mut Facts<'_>,
    ) -> Result<()> {
        // Fast path: all that a message needs is inlined into one loop, by `inline(always)` here and in the
        // functions that it calls. Without that, `report` takes 35% longer, and a flood falls below the floor.
        let result = r.with_constant_order(
            #[inline(always)]
            |r| self.read_messages(r, dialect, facts),
        );
        self.executions.end_packet(r.position());
        let is_description = self.structure.take_changed();
        if is_description {
            self.attribution.keep_waiting();
            self.has_described_load |= self.is_loading;
        }
        if std::mem::take(&mut self.must_pin) || is_description {
            facts.tell(Fact::Pin);
        }
        self.structure.release_loads(false, facts);
        self.report_finished(false, facts);
        self.publish(dialect);
        result
    }

    /// Passes on what is known of guids, for describing packets. Most packets teach nothing, and take no lock.
    pub(crate) fn publish(&mut self, dialect: &Dialect) {
        if !self.structure.learnt.is_empty() {
            let mut entities = dialect.entities.write();
            for learnt in self.structure.learnt.drain(..) {
                entities.learn(learnt);
            }
            self.entity_bytes = entities.weight();
        }
    }

    fn report_finished(&mut self, is_final: bool, facts: &mut Facts<'_>) {
        for inference in self.executions.finished.drain(..) {
            if inference.guid >= self.first_counted {
                self.attribution.push(inference);
            }
        }
        if let Some(spare) = self
            .attribution
            .release(is_final, &mut self.structure, facts)
        {
            self.executions.spare = spare;
        }
        // An inference that is still held back needs the guids that the next load would replace.
        if self.attribution.weight() == 0 {
            for network in self.unloads.drain(..) {
                self.structure.unloaded(network, facts);
            }
        }
    }

    #[inline(always)]
    fn read_messages(
        &mut self,
        r: &mut Reader<'_, ()>,
        dialect: &mut Arc<Dialect>,
        facts: &mut Facts<'_>,
    ) -> Result<()> {
        let mut before = self.last_relationship;
        while !r.is_empty() {
            match timeline::message(r, dialect.thread_id)? {
                Message::Entity(_) => {}
                Message::Label {
                    text: DROPPED_LABEL,
                    ..
                } => {
                    let message = format_args!(
                        "the host read nothing for 3 s, so the preloaded library dropped packets from here until it did"
                    );
                    facts.report(FindingKind::LostPackets, "library", message);
                    facts.tell(Fact::UnseenInferences);
                }
                Message::Label { guid, text } => self.label(guid, text, dialect, facts),
                Message::EventClass { guid, name } => {
                    if let Some(text) = dialect.labels.get(&name).cloned() {
                        self.label(guid, text.as_bytes(), dialect, facts);
                    }
                }
                Message::Event { time, thread, guid } => {
                    if self.events.len() >= MAX_PENDING {
                        let message = format_args!(
                            "{MAX_PENDING} events were waiting for their links, and are not counted"
                        );
                        facts.report(FindingKind::Limit, "events", message);
                        self.events = Pending::default();
                    }
                    self.events.insert(guid, Moment { time, thread });
                }
                Message::Relationship(link) => {
                    // Guids are handed out in order, so a jump between packets means one was lost.
                    if before
                        .take()
                        .is_some_and(|before| before.0.wrapping_add(1) != link.guid.0)
                    {
                        self.structure.interrupt();
                    }
                    self.last_relationship = Some(link.guid);
                    self.links += 1;
                    self.relate(link, dialect, facts);
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn label(
        &mut self,
        guid: Guid,
        text: &[u8],
        dialect: &mut Arc<Dialect>,
        facts: &mut Facts<'_>,
    ) {
        if dialect
            .labels
            .get(&guid)
            .is_some_and(|known| known.as_bytes() == text)
        {
            return;
        }
        let labels = &mut Arc::make_mut(dialect).labels;
        if self.label_bytes > MAX_LABEL_BYTES {
            labels.retain(|guid, _| self.words.get(*guid).is_some());
            self.label_bytes = 0;
        }
        let clean = text::clean(text);
        self.label_bytes += clean.len() + LABEL_OVERHEAD;
        let word = clean.parse::<Word>();
        labels.insert(guid, clean.into());

        let Ok(word) = word else { return };
        if self.words.len() < MAX_PENDING {
            self.words.insert(guid, word);
            self.has_described_load = true;
            self.must_pin = true;
        } else {
            let message = format_args!(
                "{MAX_PENDING} labels have a meaning on this timeline; more are ignored"
            );
            facts.report(FindingKind::Limit, "labels", message);
        }
    }

    #[inline(always)]
    fn relate(&mut self, link: Relationship, dialect: &Dialect, facts: &mut Facts<'_>) {
        let Relationship { head, tail, .. } = link;
        let Some(attribute) = self.words.get(link.attribute) else {
            return;
        };
        let structure = &mut self.structure;
        let executions = &mut self.executions;
        match (link.link, attribute) {
            (LinkKind::Label, Word::Type) => match self.words.get(tail) {
                Some(Word::WorkloadExecution) => executions.declare_execution(head, facts),
                Some(Word::Inference) => {
                    let number = executions.declare_inference(head, self.links, facts);
                    structure.learnt.push(Learnt::Inference(head, number));
                }
                word => {
                    self.named_events.forget(head);
                    match word {
                        Some(Word::Network) => {
                            if self.has_directory {
                                self.first_counted = self.first_counted.min(link.guid);
                            }
                            self.is_loading = false;
                            structure.declare_network(link, facts);
                        }
                        Some(Word::Layer) => structure.declare_layer(head),
                        _ => {}
                    }
                }
            },
            (LinkKind::Label, Word::Name) => {
                if let Some(name) = dialect.labels.get(&tail) {
                    structure.set_name(head, name);
                    self.named_events.name(head, name, facts);
                }
            }
            (LinkKind::Label, Word::BackendId) => {
                if let Some(backend) = dialect.labels.get(&tail) {
                    structure.set_backend(head, backend);
                }
            }
            (LinkKind::Retention, Word::Child) if !executions.adopt(head, tail) => {
                structure.adopt(link, facts)
            }
            (LinkKind::Retention, Word::Connection) => structure.connect(head, tail, facts),
            (LinkKind::Retention, Word::ExecutionOf) => {
                structure.release_load(head, facts);
                executions.set_executed(tail, head);
            }
            (LinkKind::Execution, word @ (Word::Start | Word::End)) => {
                let Some(moment) = self.events.remove(tail) else {
                    return;
                };
                let is_end = word == Word::End;
                let is_execution = if is_end {
                    executions.end(head, moment.time, structure, facts)
                } else {
                    executions.start(head, moment)
                };
                if is_execution || self.named_events.take(head, is_end, moment.time, facts) {
                    return;
                }
                if !is_end {
                    self.is_loading |= structure.is_network(head);
                    structure.started(head);
                } else if structure.is_network(head) && self.unloads.len() < MAX_PENDING {
                    executions.finish_network(head);
                    self.unloads.push(head);
                    self.must_pin = true;
                }
            }
            _ => {}
        }
    }
}
