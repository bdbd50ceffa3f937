//! One line of the command language.

use std::time::Duration;

use super::{Step, SyntaxError, parse_patterns};
use crate::model::{Command, RawPacket, units};

/// A command, for help and completion.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// The first word, in lower case.
    pub verb: &'static str,
    /// Placeholders for what follows it, as in `PERIOD COUNTER...`.
    pub arguments: &'static str,
    /// What it does, in a few words.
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

/// How a verb's arguments become a step.
#[derive(Clone, Copy)]
enum Arguments {
    None(fn() -> Command),
    /// One word. Any others are left unused.
    One(fn(&str) -> Result<Step, SyntaxError>),
    /// One word, then counters. The function gives no step if it needs more of them.
    Counters(fn(&str, &[String]) -> Result<Option<Step>, SyntaxError>),
    /// A packet's kind, then its body.
    Packet,
}

/// A command of the language: how it is written, and how it is read.
pub(crate) struct Verb {
    syntax: Syntax,
    arguments: Arguments,
}

/// Every verb. Parsing, help, completion and the manual all come from here.
const TABLE: &[Verb] = &[
    Verb {
        syntax: Syntax::new("list", "", "ask for the counter directory"),
        arguments: Arguments::None(|| Command::List),
    },
    Verb {
        syntax: Syntax::new(
            "set",
            "PERIOD COUNTER...",
            "sample these counters at this period",
        ),
        arguments: Arguments::Counters(set),
    },
    Verb {
        syntax: Syntax::new("stop", "", "stop sampling"),
        arguments: Arguments::None(Command::stop),
    },
    Verb {
        syntax: Syntax::new("wait", "TIME", "pause before the next command"),
        arguments: Arguments::One(|word| time(word).map(Step::Wait)),
    },
    Verb {
        syntax: Syntax::new("enable", "", "switch the timeline on"),
        arguments: Arguments::None(|| Command::Timeline(true)),
    },
    Verb {
        syntax: Syntax::new("disable", "", "switch the timeline off"),
        arguments: Arguments::None(|| Command::Timeline(false)),
    },
    Verb {
        syntax: Syntax::new("job", "OBJECT COUNTER...", "send a per-job selection"),
        arguments: Arguments::Counters(job),
    },
    Verb {
        syntax: Syntax::new("ack", "", "send the connection acknowledgement"),
        arguments: Arguments::None(|| Command::Ack),
    },
    Verb {
        syntax: Syntax::new(
            "send",
            "FAMILY/ID [HEX...]",
            "send any packet, with this body",
        ),
        arguments: Arguments::Packet,
    },
];

/// How each verb is written, in the order in which help lists them.
pub const VERBS: [Syntax; TABLE.len()] = {
    let mut verbs = [TABLE[0].syntax; TABLE.len()];
    let mut index = 0;
    while index < TABLE.len() {
        verbs[index] = TABLE[index].syntax;
        index += 1;
    }
    verbs
};

impl Verb {
    /// The verb that `word` spells, in any letter case.
    pub(crate) fn find(word: &str) -> Option<&'static Self> {
        TABLE
            .iter()
            .find(|verb| verb.syntax.verb.eq_ignore_ascii_case(word))
    }

    pub(crate) fn names_counters(&self) -> bool {
        matches!(self.arguments, Arguments::Counters(_))
    }
}

impl Syntax {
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
    let Some(Verb { syntax, arguments }) = Verb::find(verb) else {
        return Err(SyntaxError::at(verb, "no such command"));
    };
    let missing = || {
        SyntaxError::at(
            verb,
            format!("expected {} {}", syntax.verb, syntax.arguments),
        )
    };

    match (*arguments, words) {
        (Arguments::None(command), _) => Ok((Step::Do(command()), words)),
        (_, []) => Err(missing()),
        (Arguments::One(read), [word, unused @ ..]) => Ok((read(word)?, unused)),
        (Arguments::Counters(read), [word, counters @ ..]) => {
            let step = read(word, counters)?.ok_or_else(missing)?;
            Ok((step, &[]))
        }
        (Arguments::Packet, [kind, body @ ..]) => {
            let packet = raw_packet(kind, body)?;
            Ok((Step::Do(Command::Send(packet)), &[]))
        }
    }
}

fn set(word: &str, counters: &[String]) -> Result<Option<Step>, SyntaxError> {
    let period = time(word)?;
    let counters = parse_patterns(counters)?;

    if period.as_micros() > u32::MAX.into() {
        return Err(SyntaxError::at(word, "a period is at most 4294967295us"));
    }
    if counters.is_empty() {
        return Ok(None);
    }
    Ok(Some(Step::Set { period, counters }))
}

fn job(word: &str, counters: &[String]) -> Result<Option<Step>, SyntaxError> {
    let Some(object) = units::parse_number(word) else {
        return Err(SyntaxError::at(word, "expected an object id"));
    };
    let counters = parse_patterns(counters)?;
    Ok(Some(Step::SetForJob { object, counters }))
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
    let body = body.iter().map(bytes).collect::<Result<Vec<_>, _>>()?;
    Ok(RawPacket {
        family,
        id: id as u16,
        body: body.concat(),
    })
}
