//! A user's own configuration.xml, checked whole before any of it goes to gatord.

use rustc_hash::FxHashMap;

use super::{Choice, Tag, XmlError, at, walk};
use crate::model::text::clean;

/// The counters that a file asks for. No two have the same name, in any letter case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct UserConfiguration {
    pub(crate) choices: Vec<Choice>,
    /// The elements that are left out.
    pub(crate) skipped: Vec<XmlError>,
}

impl UserConfiguration {
    /// Reads UTF-8, or UTF-16 with a byte order mark.
    pub fn parse(bytes: &[u8]) -> Result<Self, XmlError> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        if text.contains('\0') {
            let why = "this is not text in UTF-8, or in UTF-16 with a byte order mark";
            return Err(at(1, why));
        }

        let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
        let mut reader = Reader::default();
        let mut first_error = None;
        let walked = walk(text.as_bytes(), |tag| {
            let line = 1 + line_ends.partition_point(|end| *end < tag.offset);
            if first_error.is_none() {
                first_error = reader.add(&tag, line).err();
            }
        });

        first_error.map_or(walked, Err)?;
        match reader.has_root {
            true => Ok(reader.configuration),
            false => Err(at(1, "it has no <configurations> element")),
        }
    }
}

#[derive(Default)]
struct Reader {
    configuration: UserConfiguration,
    has_root: bool,
    /// The line number and the index in `choices` of each counter so far, by its name in lower case.
    seen: FxHashMap<String, (usize, usize)>,
}

impl Reader {
    fn add(&mut self, tag: &Tag<'_>, line: usize) -> Result<(), XmlError> {
        let name = clean(tag.name.as_bytes());
        match (tag.depth, tag.name) {
            (0, "configurations") => self.has_root = true,
            (0, _) => return Err(at(line, format!("expected <configurations>, not <{name}>"))),
            (_, "configuration") => self.add_counter(tag, line)?,
            _ => {
                let why = format!("<{name}> is left out; only <configuration> is used");
                self.configuration.skipped.push(at(line, why));
            }
        }
        Ok(())
    }

    fn add_counter(&mut self, tag: &Tag<'_>, line: usize) -> Result<(), XmlError> {
        let Some(choice) = Choice::from_tag(tag) else {
            return Err(at(line, "<configuration> needs counter=\"NAME\""));
        };
        if let Some(attribute) = tag.unreadable.borrow().first() {
            return Err(at(line, format!("{attribute} is not a number")));
        }

        let choices = &mut self.configuration.choices;
        let name = choice.symbol.to_ascii_lowercase();
        let (first_line, place) = *self.seen.entry(name).or_insert((line, choices.len()));
        match choices.get(place) {
            None => choices.push(choice),
            Some(first) if (first.event, first.count) == (choice.event, choice.count) => {}
            Some(_) => {
                let why = format!("{} is set otherwise on line {first_line}", choice.symbol);
                return Err(at(line, why));
            }
        }
        Ok(())
    }
}
