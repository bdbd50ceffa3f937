//! One condition of a packet filter: how it is written, and whether a packet meets it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use crate::engine::Shared;
use crate::model::{Direction, TargetId, units};
use crate::script::{Pattern, SyntaxError, parse_patterns};
use crate::wire::{Dissector, Framing, Packet};

#[derive(Clone, Debug)]
pub(super) enum Term {
    /// `Target`, `Kind` and `Counter` hold numbers or parts of names, and match if any of them does.
    Target(Vec<String>),
    Kind(Vec<String>),
    Counter(Vec<Pattern>),
    Direction(Direction),
    Length(RangeInclusive<usize>),
    /// The text in any letter case, or the bytes that it spells in hex.
    Contains(Regex, String),
}

/// What is known of one target while a chunk is scanned.
pub(super) struct Context {
    id: TargetId,
    name: String,
    dissector: Arc<dyn Dissector>,
    /// Whether a term's text is anywhere in the current run, cached by the term's index.
    pub(super) in_run: FxHashMap<usize, bool>,
    /// Whether a counter matches, cached by the term's index and the counter's number.
    wanted: FxHashMap<(usize, i64), bool>,
}

impl Context {
    pub(super) fn of(engine: &Shared, id: TargetId, framing: Framing) -> Self {
        let engine = engine.lock();
        let name = engine
            .target(id)
            .map(|target| target.name().to_lowercase())
            .unwrap_or_default();
        Self {
            id,
            name,
            dissector: engine.dissector(id, framing),
            in_run: FxHashMap::default(),
            wanted: FxHashMap::default(),
        }
    }
}

impl Term {
    pub(super) fn parse(word: &str) -> Result<Option<Self>, SyntaxError> {
        let Some(at) = word.find([':', '=', '<', '>']) else {
            return Ok(None);
        };
        let (field, rest) = word.split_at(at);
        let (operator, value) =
            rest.split_at(rest.len() - rest.trim_start_matches([':', '=', '<', '>']).len());
        let kind = |item: &str| item.trim().to_lowercase().replace('_', " ");
        let bad = |why| SyntaxError::at(word, why);
        let term = match field.to_lowercase().as_str() {
            "target" => Self::Target(value.split(',').map(str::to_lowercase).collect()),
            "kind" => Self::Kind(value.split(',').map(kind).collect()),
            "counter" => Self::Counter(parse_patterns(&[value])?),
            "dir" | "direction" => match value.to_lowercase().as_str() {
                "in" => Self::Direction(Direction::In),
                "out" => Self::Direction(Direction::Out),
                _ => return Err(bad("a direction is in or out")),
            },
            "len" | "length" => {
                let len = units::parse_number(value)
                    .and_then(|len| usize::try_from(len).ok())
                    .ok_or(bad("expected a number of bytes"))?;
                Self::Length(match operator.trim_start_matches(':') {
                    "" | "=" | "==" => len..=len,
                    ">" => len.saturating_add(1)..=usize::MAX,
                    ">=" => len..=usize::MAX,
                    "<" => 1..=len.saturating_sub(1),
                    "<=" => 0..=len,
                    _ => return Err(bad("compare with =, <, >, <= or >=")),
                })
            }
            _ => return Ok(None),
        };
        if value.is_empty() {
            Err(bad("expected a value"))
        } else {
            Ok(Some(term))
        }
    }

    pub(super) fn contains(text: &str) -> Result<Self, SyntaxError> {
        let escape = |byte: &u8| format!("\\x{byte:02x}");
        let escaped = |bytes: &[u8]| String::from_iter(bytes.iter().map(escape));
        let mut pattern = format!("(?i:{})", escaped(text.as_bytes()));
        if let Some(bytes) = units::parse_hex(text)
            && !bytes.is_empty()
        {
            pattern.push('|');
            pattern.push_str(&escaped(&bytes));
        }

        let regex = RegexBuilder::new(&pattern)
            .unicode(false)
            .build()
            .map_err(|_| SyntaxError::at(text, "too long to search for"))?;
        Ok(Self::Contains(regex, text.to_lowercase()))
    }

    /// Whether the term has a part of this kind's name. A word that starts with a digit is a code, not a name.
    fn names(&self, kind: &str) -> bool {
        match self {
            Self::Kind(wanted) => wanted.iter().any(|wanted| {
                !wanted.starts_with(|c: char| c.is_ascii_digit()) && kind.contains(wanted)
            }),
            Self::Contains(_, text) => kind.contains(text),
            _ => false,
        }
    }

    /// Whether the term names the kind of a packet inside this one. Codes are not matched there, because each
    /// protocol has its own.
    fn names_carried(&self, context: &Context, packet: Packet<'_>) -> bool {
        let dissector = &context.dissector;
        dissector.can_carry(packet)
            && dissector
                .carried_kind(packet)
                .is_some_and(|kind| self.names(kind))
    }

    /// The term's answer for all packets in `run` of the same kind as `packet`. `None` if each must be tested.
    pub(super) fn for_kind(
        &self,
        nth: usize,
        context: &mut Context,
        packet: Packet<'_>,
        run: &[u8],
    ) -> Option<bool> {
        let kind = packet.kind();
        match self {
            Self::Direction(direction) => Some(packet.direction == *direction),
            Self::Target(wanted) => Some(wanted.iter().any(|wanted| match wanted.parse() {
                Ok(number) => context.id == TargetId(number),
                Err(_) => context.name.contains(wanted),
            })),
            Self::Kind(_) | Self::Contains(..) if self.names(kind.name) => Some(true),
            Self::Kind(wanted) if wanted.contains(&kind.code()) => Some(true),
            Self::Kind(_) | Self::Contains(..) if context.dissector.can_carry(packet) => None,
            Self::Kind(_) => Some(false),
            Self::Contains(regex, _) => {
                let is_in_run = *context
                    .in_run
                    .entry(nth)
                    .or_insert_with(|| regex.is_match(run));
                if is_in_run { None } else { Some(false) }
            }
            Self::Length(_) | Self::Counter(_) => None,
        }
    }

    pub(super) fn for_packet(&self, nth: usize, context: &mut Context, packet: Packet<'_>) -> bool {
        match self {
            Self::Length(range) => range.contains(&packet.bytes.len()),
            Self::Kind(_) => self.names_carried(context, packet),
            Self::Contains(regex, _) => {
                regex.is_match(packet.bytes) || self.names_carried(context, packet)
            }
            Self::Counter(patterns) if packet.framing != Framing::Raw => {
                let dissector = &context.dissector;
                let mut is_wanted = |number| {
                    *context.wanted.entry((nth, number)).or_insert_with(|| {
                        let name = dissector.counter_name(number).unwrap_or_default();
                        patterns.iter().any(|pattern| {
                            pattern.id().is_some_and(|id| id.0 == number)
                                || pattern.matches_name(name)
                        })
                    })
                };
                dissector.mentions(packet, &mut is_wanted)
            }
            _ => false,
        }
    }
}
