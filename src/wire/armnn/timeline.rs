//! The timeline directory (1/0) and timeline messages (1/1).

use super::swtrace;
use crate::model::Timestamp;
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError};

/// The id of a timeline entity, event or label. 0 is a valid id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Guid(pub u64);

/// The width of a thread id in event messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ThreadIdSize {
    /// 32 bits, assumed until a timeline directory says otherwise.
    #[default]
    Four = 4,
    /// 64 bits.
    Eight = 8,
}

/// A timeline directory: the sizes of ids, and the kinds of message to come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory<'a> {
    pub(crate) stream_version: u8,
    pub(crate) thread_id: ThreadIdSize,
    /// One for each kind of message.
    pub declarations: Vec<Declaration<'a>>,
}

/// How a timeline directory describes one kind of message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Declaration<'a> {
    /// The word that such messages start with.
    pub id: u32,
    /// Its name for programs, such as `declareLabel`.
    pub name: &'a [u8],
    /// Its name for people.
    pub display_name: &'a [u8],
    /// A character for each argument's type.
    pub argument_types: &'a [u8],
    /// The arguments' names, between commas.
    pub argument_names: &'a [u8],
}

/// What a relationship means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub enum LinkKind {
    /// The head holds the tail, as a network holds a layer.
    Retention,
    /// The tail is an event in the head's life.
    Execution,
    /// Data flows between them.
    Data,
    /// The tail is a label of the head.
    Label,
}

/// An edge of the timeline's graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relationship {
    /// The kind of relationship.
    pub link: LinkKind,
    /// The edge's own guid.
    pub guid: Guid,
    /// The guid that the edge starts at.
    pub head: Guid,
    /// The guid that the edge ends at.
    pub tail: Guid,
    /// A label or event class that refines it, such as `child`.
    pub attribute: Guid,
}

/// One timeline message. Each declares a guid that others may refer to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Message<'a> {
    /// A piece of text.
    Label {
        /// The id by which later messages refer to the class.
        guid: Guid,
        /// The raw text, without its NUL.
        text: &'a [u8],
    },
    /// A network, layer, workload or run. Relationships say which.
    Entity(Guid),
    /// A kind of event, such as the start of life.
    EventClass {
        /// The id by which later messages refer to the label.
        guid: Guid,
        /// The label that names it.
        name: Guid,
    },
    /// An edge between two guids.
    Relationship(Relationship),
    /// A point in time. A later relationship links it to its entity.
    Event {
        /// When it happened.
        time: Timestamp,
        /// The thread that it happened on.
        thread: u64,
        /// The id by which that relationship refers to the event.
        guid: Guid,
    },
}

/// What each message is called, by id.
pub const MESSAGE_NAMES: [&str; 5] = ["label", "entity", "event class", "relationship", "event"];

impl Message<'_> {
    /// The word that it starts with, which indexes [`MESSAGE_NAMES`].
    pub fn id(&self) -> u32 {
        match self {
            Self::Label { .. } => 0,
            Self::Entity(_) => 1,
            Self::EventClass { .. } => 2,
            Self::Relationship(_) => 3,
            Self::Event { .. } => 4,
        }
    }
}

/// No timeline has a use for more kinds of message than this.
const MAX_DECLARATIONS: u32 = 1024;

/// Reads a timeline directory's body. It accepts one that is a word too short, because Arm NN sends it that way.
pub fn directory<'a, S: Sink>(r: &mut Reader<'a, S>) -> Result<Directory<'a>> {
    let start = r.position();
    let out_of_range =
        |at, field, value| WireError::new(start + at, field, Problem::OutOfRange(value));
    let stream_version = r.u8("stream version")?;
    let guid_size = r.u8("guid size")?;
    if guid_size != 8 {
        return Err(out_of_range(1, "guid size", guid_size.into()));
    }

    let thread_id = match r.u8("thread id size")? {
        4 => ThreadIdSize::Four,
        8 => ThreadIdSize::Eight,
        size => return Err(out_of_range(2, "thread id size", size.into())),
    };
    let count = r.u32("declaration count")?;
    if count > MAX_DECLARATIONS {
        return Err(out_of_range(3, "declaration count", count.into()));
    }

    let declaration = |r: &mut Reader<'a, S>, is_last| {
        Ok(Declaration {
            id: r.u32("id")?,
            name: swtrace(r, "name")?,
            display_name: swtrace(r, "display name")?,
            argument_types: swtrace(r, "argument types")?,
            argument_names: argument_names(r, is_last)?,
        })
    };

    let declarations =
        (1..=count).map(|nth| r.group("declaration", |r| declaration(r, nth == count)));
    Ok(Directory {
        stream_version,
        thread_id,
        declarations: declarations.collect::<Result<_>>()?,
    })
}

/// Arm NN sends its directory one word short, which cuts the end off the last string.
fn argument_names<'a, S: Sink>(r: &mut Reader<'a, S>, is_last: bool) -> Result<&'a [u8]> {
    let padded = r
        .order()
        .word_at(r.peek(), 0)
        .and_then(|len| len.checked_next_multiple_of(4));
    if is_last && padded.is_some_and(|padded| padded as usize == r.peek().len()) {
        r.u32("string length")?;
        return r.rest_text("argument names");
    }
    swtrace(r, "argument names")
}

/// The next message. Messages have no lengths, so an unknown one ends the packet.
#[inline(always)]
pub fn message<'a, S: Sink>(r: &mut Reader<'a, S>, thread_id: ThreadIdSize) -> Result<Message<'a>> {
    let start = r.position();
    let id = r.order().word_at(r.peek(), 0).unwrap_or(u32::MAX);
    let name = MESSAGE_NAMES.get(id as usize).unwrap_or(&"unknown message");
    r.group(
        name,
        #[inline(always)]
        |r| {
            Ok(match r.u32("id")? {
                0 => Message::Label {
                    guid: guid(r, "guid")?,
                    text: swtrace(r, "text")?,
                },
                1 => Message::Entity(guid(r, "guid")?),
                2 => Message::EventClass {
                    guid: guid(r, "guid")?,
                    name: guid(r, "name")?,
                },
                3 => Message::Relationship(relationship(r)?),
                4 => Message::Event {
                    time: Timestamp(r.u64_as("timestamp", |time| Value::Time(time as i64))? as i64),
                    thread: match thread_id {
                        ThreadIdSize::Four => r.u32("thread")?.into(),
                        ThreadIdSize::Eight => r.u64("thread")?,
                    },
                    guid: guid(r, "guid")?,
                },
                id => {
                    return Err(WireError::new(
                        start,
                        "message id",
                        Problem::Unknown(id.into()),
                    ));
                }
            })
        },
    )
}

#[inline(always)]
fn relationship<S: Sink>(r: &mut Reader<'_, S>) -> Result<Relationship> {
    let start = r.position();
    let known = |link: u32| LinkKind::from_repr(link as usize);
    let link = r.u32_as("link", |link| {
        Value::Named(link.into(), known(link).map_or("unknown", Into::into))
    })?;
    let unknown = || WireError::new(start, "link", Problem::Unknown(link.into()));
    Ok(Relationship {
        link: known(link).ok_or_else(unknown)?,
        guid: guid(r, "guid")?,
        head: guid(r, "head")?,
        tail: guid(r, "tail")?,
        attribute: guid(r, "attribute")?,
    })
}

#[inline(always)]
fn guid<S: Sink>(r: &mut Reader<'_, S>, name: &'static str) -> Result<Guid> {
    r.u64_as(name, Value::Guid).map(Guid)
}
