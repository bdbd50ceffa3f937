//! Names for the guids of one timeline packet, and a sentence for each of its messages.

use rustc_hash::FxHashMap;

use super::entities::{Entities, Entity};
use super::timeline::{Guid, LinkKind, Message, Relationship};
use super::word::{Labels, Word};
use crate::model::text;
use crate::wire::{Captions, push_seconds};

/// Names one packet's guids. Events and executions are not remembered, so only the packet says what they are.
struct Glossary<'a> {
    labels: &'a Labels,
    entities: &'a Entities,
    types: FxHashMap<Guid, String>,
    /// The workload or network that each execution is of.
    executed: FxHashMap<Guid, Guid>,
}

/// The captions of one packet, whose `messages` come with their offsets in it.
pub(super) fn of(
    labels: &Labels,
    entities: &Entities,
    messages: &[(usize, Message<'_>)],
) -> Captions {
    let mut glossary = Glossary {
        labels,
        entities,
        types: FxHashMap::default(),
        executed: FxHashMap::default(),
    };
    for (_, message) in messages {
        glossary.learn(message);
    }

    let mut captions = Captions::default();
    for (offset, message) in messages {
        let mut name = |guid: Guid| {
            let name = captions
                .guids
                .entry(guid.0)
                .or_insert_with(|| glossary.name(guid));
            name.clone()
        };
        let sentence = match *message {
            Message::Label { guid, text } => {
                name(guid);
                format!("\"{}\"", text::clean(text))
            }
            Message::Entity(guid) => name(guid),
            Message::EventClass { name: label, .. } => name(label),
            Message::Event { time, thread, guid } => {
                let mut sentence = name(guid) + " at ";
                push_seconds(&mut sentence, time.0);
                format!("{sentence} s, on thread {thread}")
            }
            Message::Relationship(link) => {
                let [_, head, tail] = [link.guid, link.head, link.tail].map(name);
                glossary.sentence(link, &head, &tail)
            }
        };
        captions.sentences.insert(*offset, sentence);
    }
    captions
}

impl Glossary<'_> {
    fn learn(&mut self, message: &Message<'_>) {
        match *message {
            Message::Label { guid, text } => _ = self.types.insert(guid, text::clean(text)),
            Message::Event { guid, .. } => self.suggest(guid, "event"),
            Message::Relationship(link) => self.learn_link(link),
            Message::Entity(_) | Message::EventClass { .. } => {}
        }
    }

    /// A link's kind shows what its head and tail are, which helps if an earlier packet declared them.
    fn learn_link(&mut self, link: Relationship) {
        let Relationship { head, tail, .. } = link;
        self.suggest(link.guid, "relationship");
        match (link.link, Word::of_guid(self.labels, link.attribute)) {
            (LinkKind::Label, Some(Word::Type)) => {
                if let Some(label) = self.labels.get(&tail) {
                    self.types.insert(head, label.replace('_', " "));
                }
            }
            (LinkKind::Retention, Some(Word::ExecutionOf)) => {
                self.executed.insert(tail, head);
                self.suggest(tail, "execution");
                if self.types[&tail] == "workload execution" {
                    self.suggest(head, "workload");
                }
            }
            (LinkKind::Execution, Some(word @ (Word::Start | Word::End))) => {
                self.suggest(head, "execution");
                let event = if word == Word::Start {
                    "start event"
                } else {
                    "end event"
                };
                self.types.insert(tail, event.into());
            }
            _ => {}
        }
    }

    /// Gives a guid this type, unless it has one already.
    fn suggest(&mut self, guid: Guid, name: &str) {
        self.types.entry(guid).or_insert_with(|| name.into());
    }

    fn name(&self, guid: Guid) -> String {
        if let Some(label) = self.labels.get(&guid) {
            return label.to_string();
        }
        let executed = self
            .executed
            .get(&guid)
            .and_then(|executed| self.entities.get(*executed));
        match (self.entities.get(guid), executed) {
            (Some(Entity::Network(_)), _) => format!("network {:#x}", guid.0),
            (Some(Entity::Layer(name)), _) => format!("layer {name}"),
            (Some(Entity::Workload(name)), _) => format!("workload of {name}"),
            (Some(Entity::Inference(number)), _) => format!("inference {number}"),
            (None, Some(Entity::Workload(name))) => format!("run of {name}"),
            (None, _) => self
                .types
                .get(&guid)
                .map_or("entity", String::as_str)
                .into(),
        }
    }

    fn sentence(&self, link: Relationship, head: &str, tail: &str) -> String {
        let attribute = self.labels.get(&link.attribute);
        match (
            link.link,
            Word::of_guid(self.labels, link.attribute),
            attribute,
        ) {
            (LinkKind::Label, Some(Word::Name), _) => format!("{head} is named {tail}"),
            (LinkKind::Label, Some(Word::BackendId), _) => format!("{head} runs on {tail}"),
            (LinkKind::Label, _, Some(attribute)) => format!("{head} has the {attribute} {tail}"),
            (LinkKind::Label, _, None) => format!("{head} has the label {tail}"),
            (LinkKind::Retention, Some(Word::ExecutionOf), _) => format!("{tail} executes {head}"),
            (LinkKind::Retention, Some(Word::Connection), _) | (LinkKind::Data, ..) => {
                format!("{head} feeds {tail}")
            }
            (LinkKind::Retention, ..) => format!("{head} holds {tail}"),
            (LinkKind::Execution, Some(Word::Start), _) => format!("{head} starts"),
            (LinkKind::Execution, Some(Word::End), _) => format!("{head} ends"),
            (LinkKind::Execution, _, Some(class)) => {
                format!("{head} has an event of class {class}")
            }
            (LinkKind::Execution, _, None) => format!("{head} has an event"),
        }
    }
}
