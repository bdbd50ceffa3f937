//! One line of the command language.

use std::time::Duration;

use super::{Step, parse_patterns};
use crate::model::{Command, RawPacket, text, units};

/// A command, for help and completion.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    pub verb: &'static str,
    pub arguments: &'static str,
    pub meaning: &'static str,
}

impl Syntax {
    pub(crate) const fn new(
        verb: &'static str,
        arguments: &'static str,
        meaning: &'static str,
    ) -> Self {
        Self {
            verb,
            arguments,
            meaning,
        }
    }
}

pub const VERBS: [Syntax; 9] = [
    Syntax::new("list", "", "ask for the counter directory"),
    Syntax::new(
        "set",
        "PERIOD COUNTER...",
        "sample these counters at this period",
    ),
    Syntax::new("stop", "", "stop sampling"),
    Syntax::new("wait", "TIME", "pause before the next command"),
    Syntax::new("enable", "", "switch the timeline on"),
    Syntax::new("disable", "", "switch the timeline off"),
    Syntax::new("job", "OBJECT COUNTER...", "send a per-job selection"),
    Syntax::new("ack", "", "send the connection acknowledgement"),
    Syntax::new(
        "send",
        "FAMILY/ID [HEX...]",
        "send any packet, with this body",
    ),
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{word}\": {why}")]
pub struct SyntaxError {
    word: String,
    why: String,
}

impl SyntaxError {
    pub(crate) fn at(word: &str, why: impl ToString) -> Self {
        Self {
            word: text::clean(word.as_bytes()),
            why: why.to_string(),
        }
    }
}

impl Syntax {
    pub(crate) fn find(word: &str) -> Option<&'static Self> {
        VERBS
            .iter()
            .find(|syntax| syntax.verb.eq_ignore_ascii_case(word))
    }

    /// Splits a line at white space, except within quotes, and drops a `#` comment.
    pub(crate) fn split(line: &str) -> Result<Vec<String>, SyntaxError> {
        shlex::split(line).ok_or_else(|| SyntaxError::at(line.trim(), "a quote is not closed"))
    }
}

/// Reads a command from the start of `words`, and returns the words that it had no use for.
pub(crate) fn parse_words<'w>(
    verb: &str,
    words: &'w [String],
) -> Result<(Step, &'w [String]), SyntaxError> {
    let syntax = Syntax::find(verb).ok_or_else(|| SyntaxError::at(verb, "no such command"))?;
    let missing = || {
        SyntaxError::at(
            verb,
            format!("expected {} {}", syntax.verb, syntax.arguments),
        )
    };
    let first = words.split_first().ok_or_else(missing);
    let counters = |words| parse_patterns(words);
    let bare = |command| Ok((Step::Do(command), words));
    match syntax.verb {
        "list" => bare(Command::List),
        "stop" => bare(Command::stop()),
        "enable" => bare(Command::Timeline(true)),
        "disable" => bare(Command::Timeline(false)),
        "ack" => bare(Command::Ack),
        "wait" => first.and_then(|(word, rest)| Ok((Step::Wait(time(word)?), rest))),
        "set" => {
            let (word, rest) = first?;
            let (period, counters) = (time(word)?, counters(rest)?);
            if period.as_micros() > u32::MAX.into() {
                return Err(SyntaxError::at(word, "a period is at most 4294967295us"));
            }
            if counters.is_empty() {
                return Err(missing());
            }
            Ok((Step::Set { period, counters }, &[]))
        }
        "job" => {
            let (word, rest) = first?;
            let object =
                units::parse_number(word).ok_or(SyntaxError::at(word, "expected an object id"))?;
            Ok((
                Step::SetForJob {
                    object,
                    counters: counters(rest)?,
                },
                &[],
            ))
        }
        _ => first.and_then(|(kind, body)| {
            Ok((Step::Do(Command::Send(raw_packet(kind, body)?)), &[][..]))
        }),
    }
}

fn time(word: &str) -> Result<Duration, SyntaxError> {
    units::parse_time(word).map_err(|why| SyntaxError::at(word, why))
}

fn raw_packet(kind: &str, body: &[String]) -> Result<RawPacket, SyntaxError> {
    let below = |text, limit| units::parse_number(text).filter(|number| *number < limit);
    let numbers = match kind.split_once('/') {
        Some((family, id)) => below(family, 64)
            .map(|family| Some(family as u8))
            .zip(below(id, 1024)),
        None => below(kind, 256).map(|id| (None, id)),
    };
    let (family, id) = numbers.ok_or(SyntaxError::at(
        kind,
        "expected FAMILY/ID, up to 63/1023, or a type up to 0xff",
    ))?;
    let bytes = |word: &String| {
        units::parse_hex(word).ok_or(SyntaxError::at(word, "expected pairs of hex digits"))
    };
    let body = body
        .iter()
        .map(bytes)
        .collect::<Result<Vec<_>, _>>()?
        .concat();
    Ok(RawPacket {
        family,
        id: id as u16,
        body,
    })
}
