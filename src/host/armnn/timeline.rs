//! Timeline messages, sorted by what their labels say into structure and executions.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::executions::{Executions, Moment};
use super::structure::Structure;
use crate::host::Facts;
use crate::model::{Fact, text};
use crate::wire::armnn::Dialect;
use crate::wire::armnn::timeline::{self, Guid, Link, Message, Relationship};
use crate::wire::{Reader, Result};

/// Past this, the labels that are only names are forgotten. Layers keep their own.
const MAX_LABEL_BYTES: usize = 4 << 20;
/// What a label costs besides its text.
const LABEL_OVERHEAD: usize = 64;
/// Of labels with a meaning, and of events that wait for their link. Arm NN needs a few dozen.
const MAX_PENDING: usize = 4096;

/// The labels that carry meaning. Their guids differ between builds, so they are known by text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Word {
    Name,
    Type,
    BackendId,
    Child,
    ExecutionOf,
    Network,
    Inference,
    WorkloadExecution,
    Start,
    End,
}

impl Word {
    fn of(text: &[u8]) -> Option<Self> {
        Some(match text {
            b"name" => Self::Name,
            b"type" => Self::Type,
            b"backendId" => Self::BackendId,
            b"child" => Self::Child,
            b"execution_of" => Self::ExecutionOf,
            b"network" => Self::Network,
            b"inference" => Self::Inference,
            b"workload_execution" => Self::WorkloadExecution,
            b"start_of_life" => Self::Start,
            b"end_of_life" => Self::End,
            _ => return None,
        })
    }
}

#[derive(Default)]
pub struct Timeline {
    words: FxHashMap<Guid, Word>,
    label_bytes: usize,
    /// An event's link nearly always comes next, so most events never reach the map.
    last_event: Option<(Guid, Moment)>,
    events: FxHashMap<Guid, Moment>,
    last_relationship: Option<Guid>,
    structure: Structure,
    executions: Executions,
    /// This packet taught something that later ones depend on.
    keep: bool,
}

impl Timeline {
    pub fn is_untouched(&self) -> bool {
        self.label_bytes == 0 && self.last_relationship.is_none()
    }

    pub fn weight(&self) -> usize {
        self.label_bytes + self.structure.weight() + self.executions.weight()
    }

    pub fn finish(&mut self, facts: &mut Facts<'_>) {
        self.executions.abandon_all(&mut self.structure, facts);
    }

    pub fn read(
        &mut self,
        r: &mut Reader<'_, ()>,
        dialect: &mut Arc<Dialect>,
        facts: &mut Facts<'_>,
    ) -> Result<()> {
        let result = self.read_messages(r, dialect, facts);
        if std::mem::take(&mut self.keep) | self.structure.take_changed() {
            facts.tell(Fact::Keep);
        }
        result
    }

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
                Message::Label { guid, text } => self.label(guid, text, dialect),
                Message::EventClass { guid, name } => {
                    if let Some(text) = dialect.labels.get(&name).cloned() {
                        self.label(guid, text.as_bytes(), dialect);
                    }
                }
                Message::Event { time, thread, guid } => {
                    if let Some((guid, moment)) = self.last_event.replace((guid, Moment { time, thread })) {
                        if self.events.len() >= MAX_PENDING {
                            self.events.clear();
                        }
                        self.events.insert(guid, moment);
                    }
                }
                Message::Relationship(link) => {
                    // Guids are handed out in order, so a jump between packets means one was lost.
                    if before.take().is_some_and(|before| before.0.wrapping_add(1) != link.guid.0) {
                        self.structure.interrupted();
                    }
                    self.last_relationship = Some(link.guid);
                    self.relate(link, dialect, facts);
                }
            }
        }
        Ok(())
    }

    fn label(&mut self, guid: Guid, text: &[u8], dialect: &mut Arc<Dialect>) {
        if dialect.labels.get(&guid).is_some_and(|known| known.as_bytes() == text) {
            return;
        }
        let labels = &mut Arc::make_mut(dialect).labels;
        if self.label_bytes > MAX_LABEL_BYTES {
            labels.retain(|guid, _| self.words.contains_key(guid));
            self.label_bytes = 0;
        }
        let clean = text::clean(text);
        self.label_bytes += clean.len() + LABEL_OVERHEAD;
        self.keep |= labels.insert(guid, clean.into()).is_none();
        if let Some(word) = Word::of(text).filter(|_| self.words.len() < MAX_PENDING) {
            self.words.insert(guid, word);
        }
    }

    #[inline(always)]
    fn relate(&mut self, link: Relationship, dialect: &Dialect, facts: &mut Facts<'_>) {
        let Relationship { head, tail, .. } = link;
        let Some(attribute) = self.words.get(&link.attribute) else { return };
        let (structure, executions) = (&mut self.structure, &mut self.executions);
        match (link.link, attribute) {
            (Link::Label, Word::Type) => match self.words.get(&tail) {
                Some(Word::WorkloadExecution) => executions.declare_execution(head),
                Some(Word::Inference) => executions.declare_inference(head, structure, facts),
                Some(Word::Network) => structure.declare_network(head, facts),
                _ => {}
            },
            (Link::Label, Word::Name) => {
                dialect.labels.get(&tail).into_iter().for_each(|name| structure.name(head, name, facts));
            }
            (Link::Label, Word::BackendId) => {
                dialect
                    .labels
                    .get(&tail)
                    .into_iter()
                    .for_each(|name| structure.set_backend(head, name, facts));
            }
            (Link::Retention, Word::Child) if !executions.adopt(head, tail) => {
                structure.adopt(head, tail, facts)
            }
            (Link::Retention, Word::ExecutionOf) => executions.set_subject(tail, head),
            (Link::Execution, word @ (Word::Start | Word::End)) => {
                let latest = self.last_event.take_if(|(guid, _)| *guid == tail).map(|(_, moment)| moment);
                let Some(moment) = latest.or_else(|| self.events.remove(&tail)) else { return };
                if *word == Word::End {
                    executions.end(head, moment.time, structure, facts);
                } else if !executions.start(head, moment) {
                    structure.started(head);
                }
            }
            _ => {}
        }
    }
}
