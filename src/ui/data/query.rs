//! What a filter or a search asks of a packet.

use std::ops::RangeInclusive;
use std::sync::Arc;

use regex::bytes::{Regex, RegexBuilder};
use rustc_hash::FxHashMap;

use crate::engine::Shared;
use crate::model::{Direction, TargetId, units};
use crate::script::{Pattern, Syntax, SyntaxError, parse_patterns};
use crate::store::Chunk;
use crate::wire::{Dissector, Framing, Packet};

/// Terms that must all hold.
#[derive(Clone, Debug)]
pub struct Query {
    pub(crate) text: String,
    /// Each with whether it must hold, or must not.
    terms: Vec<(Term, bool)>,
}

#[derive(Clone, Debug)]
enum Term {
    /// A number, or part of a name, for each of these three. Any of the list will do.
    Target(Vec<String>),
    Kind(Vec<String>),
    Counter(Vec<Pattern>),
    Direction(Direction),
    Length(RangeInclusive<usize>),
    /// The text in any letter case, or the bytes that it spells in hex.
    Contains(Regex, String),
}

impl Query {
    pub(crate) const SYNTAX: &str =
        "text, hex, or target:N dir:in kind:NAME counter:ID len>N !term";

    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let (mut terms, mut loose) = (Vec::new(), Vec::new());
        for word in Syntax::split(text).unwrap_or_else(|_| vec![text.into()]) {
            let (body, holds) = word
                .strip_prefix('!')
                .map_or((word.as_str(), true), |body| (body, false));
            match Term::parse(body)? {
                Some(term) => terms.push((term, holds)),
                None if !holds => terms.push((Term::contains(body)?, false)),
                None => loose.push(word),
            }
        }
        if !loose.is_empty() || terms.is_empty() {
            terms.push((
                Term::contains(&if loose.is_empty() {
                    text.into()
                } else {
                    loose.join(" ")
                })?,
                true,
            ));
        }
        // The cheap ones first.
        terms.sort_by_key(|(term, _)| matches!(term, Term::Counter(_) | Term::Contains(..)));
        Ok(Self {
            text: text.trim().into(),
            terms,
        })
    }

    /// It asks only for some text or bytes.
    pub(crate) fn is_search(&self) -> bool {
        matches!(self.terms[..], [(Term::Contains(..), true)])
    }

    /// Where in a packet the text that it asks for is.
    pub(crate) fn place_in(&self, bytes: &[u8]) -> Option<usize> {
        self.terms.iter().find_map(|term| match term {
            (Term::Contains(regex, _), true) => regex.find(bytes).map(|found| found.start()),
            _ => None,
        })
    }

    /// Calls `found` with the place in the chunk of each packet that matches.
    pub(crate) fn scan(&self, engine: &Shared, chunk: &Chunk, mut found: impl FnMut(usize)) {
        let mut contexts: FxHashMap<TargetId, Context> = FxHashMap::default();
        // By term, for the current streak: the answer, if it is the same for every packet.
        let mut alike = Vec::new();
        for (target, run) in chunk.runs() {
            let context = contexts
                .entry(target)
                .or_insert_with(|| Context::of(engine, target, run.framing));
            let (mut streak, mut is_possible) = (None, false);
            context.in_run.clear();
            for (number, packet) in run.packets() {
                // What holds for one packet of a kind holds for the next, so it is asked once a streak.
                let tag = Some(run.framing.tag(packet.bytes));
                if std::mem::replace(&mut streak, tag) != tag {
                    alike.clear();
                    alike.extend(
                        self.terms
                            .iter()
                            .enumerate()
                            .map(|(nth, (term, _))| term.for_kind(nth, context, packet, run.bytes)),
                    );
                    is_possible = self
                        .terms
                        .iter()
                        .zip(&alike)
                        .all(|((_, holds), alike)| *alike != Some(!holds));
                }
                let mut terms = self.terms.iter().enumerate();
                if is_possible
                    && terms.all(|(nth, (term, holds))| {
                        alike[nth].unwrap_or_else(|| term.for_packet(nth, context, packet))
                            == *holds
                    })
                {
                    found((number.0 - chunk.numbers.start.0) as usize);
                }
            }
        }
    }
}

/// What is known of one target while a chunk is scanned.
struct Context {
    id: TargetId,
    name: String,
    dissector: Arc<dyn Dissector>,
    /// By term: whether its text is anywhere in the current run.
    in_run: FxHashMap<usize, bool>,
    /// By term and counter number.
    wanted: FxHashMap<(usize, i64), bool>,
}

impl Context {
    fn of(engine: &Shared, id: TargetId, framing: Framing) -> Self {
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
    fn parse(word: &str) -> Result<Option<Self>, SyntaxError> {
        let Some(at) = word.find([':', '=', '<', '>']) else {
            return Ok(None);
        };
        let (field, rest) = word.split_at(at);
        let (operator, value) =
            rest.split_at(rest.len() - rest.trim_start_matches([':', '=', '<', '>']).len());
        let list = || {
            value
                .split(',')
                .map(|item| item.trim().to_lowercase().replace('_', " "))
                .collect()
        };
        let bad = |why| SyntaxError::at(word, why);
        let term = match field.to_lowercase().as_str() {
            "target" => Self::Target(value.split(',').map(str::to_lowercase).collect()),
            "kind" => Self::Kind(list()),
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

    fn contains(text: &str) -> Result<Self, SyntaxError> {
        let escaped = |bytes: &[u8]| {
            bytes
                .iter()
                .map(|byte| format!("\\x{byte:02x}"))
                .collect::<String>()
        };
        let as_hex = units::parse_hex(text)
            .filter(|bytes| !bytes.is_empty())
            .map(|bytes| format!("|{}", escaped(&bytes)));
        let pattern = format!(
            "(?i:{}){}",
            escaped(text.as_bytes()),
            as_hex.unwrap_or_default()
        );
        let regex = RegexBuilder::new(&pattern)
            .unicode(false)
            .build()
            .map_err(|_| SyntaxError::at(text, "too long to search for"))?;
        Ok(Self::Contains(regex, text.to_lowercase()))
    }

    /// The answer for every packet of this one's kind in `run`, if they all have the same.
    fn for_kind(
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
            Self::Kind(wanted) => Some(wanted.iter().any(|wanted| {
                match wanted.starts_with(|c: char| c.is_ascii_digit()) {
                    true => kind.code() == *wanted,
                    false => kind.name.contains(wanted),
                }
            })),
            Self::Contains(_, text) if kind.name.contains(text) => Some(true),
            Self::Contains(regex, _) => {
                let is_in_run = *context
                    .in_run
                    .entry(nth)
                    .or_insert_with(|| regex.is_match(run));
                (!is_in_run).then_some(false)
            }
            Self::Length(_) | Self::Counter(_) => None,
        }
    }

    fn for_packet(&self, nth: usize, context: &mut Context, packet: Packet<'_>) -> bool {
        match self {
            Self::Length(range) => range.contains(&packet.bytes.len()),
            Self::Contains(regex, _) => regex.is_match(packet.bytes),
            Self::Counter(patterns) if packet.framing != Framing::Raw => {
                let Context {
                    dissector, wanted, ..
                } = context;
                let mut is_wanted = |number| {
                    *wanted.entry((nth, number)).or_insert_with(|| {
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
