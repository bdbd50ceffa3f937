//! The one command language, for command files and the `:` line. It is a superset of GatordMock's.

mod error;
mod file;
mod lists;
mod parse;
mod pattern;

use std::time::Duration;

pub(crate) use error::SyntaxError;
pub use file::Script;
pub use lists::parse_patterns;
pub(crate) use lists::{define_sets, expand_sets, parse_set, set_names};
pub use parse::{Syntax, VERBS};
pub(crate) use parse::{Verb, parse_words};
pub(crate) use pattern::{Pattern, resolve};

use crate::model::{Command, Counter, Refusal, Selection};

/// One command, with its counters still as patterns: only a target's directory resolves them.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// A command that names no counters.
    Do(Command),
    /// Replace what is being sampled.
    Set {
        /// The time between samples, at most `u32::MAX` microseconds.
        period: Duration,
        /// What to sample.
        counters: Vec<Pattern>,
    },
    /// Ask for captures before and after one job.
    SetForJob {
        /// The job's object id.
        object: u64,
        /// What to capture.
        counters: Vec<Pattern>,
    },
    /// Pause before the next step.
    Wait(Duration),
}

impl Step {
    /// Whether the step names any counter by name, and so must wait for the target's counter directory.
    pub(crate) fn needs_directory(&self) -> bool {
        match self {
            Self::Set { counters, .. } | Self::SetForJob { counters, .. } => {
                counters.iter().any(|pattern| pattern.id().is_none())
            }
            Self::Do(_) | Self::Wait(_) => false,
        }
    }

    /// Whether the step selects counters that the target is required to have.
    pub(crate) fn requires_counters(&self) -> bool {
        matches!(self, Self::Set { counters, .. } if !counters.iter().all(Pattern::is_optional))
    }

    /// What the step asks of a target that has these counters; nothing for a wait.
    pub(crate) fn command(&self, known: &[Counter]) -> Result<Option<Command>, Refusal> {
        let select = |period, patterns| Ok(Selection::new(period, resolve(patterns, known)?));
        Ok(match self {
            Self::Do(command) => Some(command.clone()),
            Self::Set { period, counters } => Some(Command::Select(select(*period, counters)?)),
            Self::SetForJob { object, counters } => Some(Command::SelectForJob {
                object: *object,
                counters: select(Duration::ZERO, counters)?.ids().collect(),
            }),
            Self::Wait(_) => None,
        })
    }
}
