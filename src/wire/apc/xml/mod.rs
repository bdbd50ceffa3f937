//! gatord's XML documents: what a target can count, what was chosen, and which key is which.

mod configuration;
mod events;
mod session;
pub mod write;

pub use configuration::UserConfiguration;
pub use events::Offer;
pub(crate) use events::{Description, Events};
pub use session::Rate;
pub(crate) use session::{Available, Captured, Choice, Session};

use std::borrow::Cow;
use std::cell::RefCell;

use quick_xml::events::{BytesStart, Event};

use crate::model::text::clean;
use crate::model::units;

/// Where and why reading a document stopped.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("line {line}: {why}")]
pub struct XmlError {
    pub(crate) line: usize,
    why: String,
}

fn at(line: usize, why: impl Into<String>) -> XmlError {
    let why = why.into();
    XmlError { line, why }
}

/// What was left out of a document that is well formed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Omissions {
    /// A description of each attribute whose value could not be parsed.
    pub(crate) unreadable: Vec<String>,
    /// The limit on the document's entries, if the document exceeded it.
    pub(crate) limit: Option<usize>,
}

impl Omissions {
    /// The most unreadable attributes that are kept. Fewer than this are ever shown as findings.
    const MOST: usize = 64;

    fn note(&mut self, tag: &Tag<'_>) {
        self.unreadable.extend(tag.unreadable.take());
        self.unreadable.truncate(Self::MOST);
    }
}

/// One of gatord's documents, told by its root element.
#[derive(Clone, Debug, PartialEq)]
pub enum Document {
    /// events.xml: everything that gatord knows how to count.
    Events(Events),
    /// counters.xml: what this target really has.
    Available(Available),
    /// captured.xml: the keys of one capture.
    Captured(Captured),
    /// configuration.xml: the counters to capture.
    Configurations(Vec<Choice>),
    /// session.xml: how to capture.
    Session(Session),
    /// A request for the document of this name.
    Request(String),
    /// Any other root element, or none.
    Other,
}

impl Document {
    /// Reads as much of a document as is whole, and says what stopped it.
    pub fn parse(bytes: &[u8]) -> (Self, Result<(), XmlError>) {
        let mut document = None;
        let result = walk(bytes, |tag| match &mut document {
            None => document = Some(Self::from_root(&tag)),
            Some(Self::Events(events)) => events.add(&tag),
            Some(Self::Available(available)) => available.add(&tag),
            Some(Self::Captured(captured)) => captured.add(&tag),
            Some(Self::Configurations(choices)) => choices.extend(Choice::from_tag(&tag)),
            Some(_) => {}
        });
        match (document, result) {
            (None, Ok(())) => (Self::Other, Err(at(1, "it has no element"))),
            (document, result) => (document.unwrap_or(Self::Other), result),
        }
    }

    fn from_root(root: &Tag<'_>) -> Self {
        match root.name {
            "events" => Self::Events(Events::default()),
            "counters" => Self::Available(Available::from_root(root)),
            "captured" => Self::Captured(Captured::from_root(root)),
            "configurations" => Self::Configurations(Vec::new()),
            "session" => Self::Session(Session::from_root(root)),
            "request" => Self::Request(root.text("type").unwrap_or_default()),
            _ => Self::Other,
        }
    }
}

/// A document's root element and size, if `bytes` are one.
pub(super) fn outline(bytes: &[u8]) -> Option<String> {
    let mut root = None;
    // Only the start is read, so the walk is expected to end in an error.
    let _ = walk(&bytes[..bytes.len().min(1024)], |tag| {
        root.get_or_insert_with(|| match tag.name {
            "request" => tag.text("type").unwrap_or_default(),
            name => format!(
                "<{}>, {}",
                clean(name.as_bytes()),
                units::bytes(bytes.len() as u64)
            ),
        });
    });
    root
}

/// An XML start tag. Names and keywords are matched without regard to letter case.
struct Tag<'a> {
    /// In lower case.
    name: &'a str,
    /// 0 for the root.
    depth: usize,
    /// Where it starts in the text.
    offset: usize,
    attributes: Vec<(&'a str, Cow<'a, str>)>,
    /// The attributes that were asked for and could not be read, in words.
    unreadable: RefCell<Vec<String>>,
}

impl Tag<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.attributes
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| value.as_ref())
    }

    fn text(&self, name: &str) -> Option<String> {
        self.get(name)
            .filter(|value| !value.is_empty())
            .map(|value| clean(value.as_bytes()))
    }

    fn is(&self, name: &str, keyword: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value.trim().eq_ignore_ascii_case(keyword))
    }

    /// Absent if the attribute is absent or blank, and `Some(None)` if `parse` cannot read it.
    fn parsed<T>(&self, name: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<Option<T>> {
        let value = self
            .get(name)
            .map(str::trim)
            .filter(|value| !value.is_empty())?;
        let parsed = parse(&value.to_ascii_lowercase());
        if parsed.is_none() {
            self.unreadable
                .borrow_mut()
                .push(format!("{name}=\"{}\"", clean(value.as_bytes())));
        }
        Some(parsed)
    }

    fn number<T: TryFrom<u64>>(&self, name: &str) -> Option<T> {
        self.parsed(name, |value| units::parse_number(value)?.try_into().ok())?
    }

    fn flag(&self, name: &str) -> Option<bool> {
        self.parsed(name, |value| match value {
            "yes" | "true" | "1" => Some(true),
            "no" | "false" | "0" => Some(false),
            _ => None,
        })?
    }
}

fn walk(bytes: &[u8], mut visit: impl FnMut(Tag<'_>)) -> Result<(), XmlError> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let mut reader = quick_xml::Reader::from_str(&text);
    let mut depth = 0;
    let mut element = |start: &BytesStart<'_>, depth, offset| {
        let mut attributes = start.attributes();
        let pairs = attributes.with_checks(false).map(|attribute| {
            let attribute = attribute?;
            Ok((
                attribute.key.0,
                attribute.normalized_value(quick_xml::XmlVersion::Implicit1_0)?,
            ))
        });
        let attributes = pairs.collect::<quick_xml::Result<_>>()?;
        let name = &start.name().0.to_ascii_lowercase();
        visit(Tag {
            name,
            depth,
            offset,
            attributes,
            unreadable: RefCell::default(),
        });
        Ok(())
    };

    let why = loop {
        let offset = reader.buffer_position() as usize;
        let step: quick_xml::Result<()> = match reader.read_event() {
            Ok(Event::Start(start)) => element(&start, depth, offset).map(|()| depth += 1),
            Ok(Event::Empty(start)) => element(&start, depth, offset),
            Ok(Event::End(_)) => {
                depth = depth.saturating_sub(1);
                Ok(())
            }
            Ok(Event::Eof) if depth == 0 => return Ok(()),
            Ok(Event::Eof) => break "the document ends inside an element".into(),
            other => other.map(drop),
        };
        if let Err(error) = step {
            break clean(error.to_string().as_bytes());
        }
    };

    let read = &text.as_bytes()[..text.len().min(reader.buffer_position() as usize)];
    Err(at(1 + memchr::memchr_iter(b'\n', read).count(), why))
}
