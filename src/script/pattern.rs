//! Naming counters: by id, name, glob, `all` or `@SET`, with `=EVENT` for a slot.

use std::fmt;

use rustc_hash::FxHashMap;
use wildmatch::WildMatch;

use super::SyntaxError;
use crate::model::{Counter, CounterId, Pick, Refusal, Selection, units};

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    what: What,
    event: Option<u32>,
    /// If no counter matches, the rest of the selection is still made.
    is_optional: bool,
}

#[derive(Clone, Debug, PartialEq)]
enum What {
    Id(CounterId),
    Name(WildMatch),
    /// A named set, in lower case. It matches nothing until `expand_sets` has replaced it.
    Set(String),
    /// A counter that was selected in an earlier run of the target.
    Remembered {
        category: String,
        label: String,
    },
}

impl Pattern {
    pub(crate) fn parse(word: &str) -> Result<Self, SyntaxError> {
        let event = word
            .rsplit_once('=')
            .and_then(|(name, event)| Some((name, units::parse_number(event)?)));
        let (name, event) = match event {
            Some((name, event)) => {
                if event > i32::MAX as u64 {
                    return Err(SyntaxError::at(
                        word,
                        "an event number is at most 0x7fffffff",
                    ));
                }
                (name, Some(event as u32))
            }
            None => (word, None),
        };

        let digits = name.strip_prefix('-').unwrap_or(name);
        let is_number = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
        let id = units::parse_number(name).and_then(|id| id.try_into().ok());
        let is_valid = |id: &CounterId| id.0 <= u16::MAX.into() || id.is_of_process();
        let what = match id.map(CounterId).filter(is_valid) {
            _ if word.starts_with('@') => What::Set(word[1..].to_lowercase()),
            Some(id) => What::Id(id),
            None if is_number => {
                let why = "a counter id is from 0 to 65535, or from 200000 for the process's own";
                return Err(SyntaxError::at(word, why));
            }
            None if name.eq_ignore_ascii_case("all") => What::Name(WildMatch::new("*")),
            None => What::Name(WildMatch::new_case_insensitive(name)),
        };
        Ok(Self {
            what,
            event,
            is_optional: false,
        })
    }

    pub(crate) fn into_optional(self) -> Self {
        Self {
            is_optional: true,
            ..self
        }
    }

    pub(crate) fn is_optional(&self) -> bool {
        self.is_optional
    }

    pub(super) fn set_name(&self) -> Option<&str> {
        match &self.what {
            What::Set(name) => Some(name),
            _ => None,
        }
    }

    /// Patterns for the same counters in a later run, where their ids may differ.
    pub(crate) fn remember(selection: &Selection, counters: &[Counter]) -> Vec<Self> {
        let named = counters
            .iter()
            .filter(|counter| counter.info.selectable && counter.info.is_named);
        let by_id: FxHashMap<_, _> = named.map(|counter| (counter.id, counter)).collect();
        let what = |id| match by_id.get(&id) {
            Some(counter) => What::Remembered {
                category: counter.info.category.to_string(),
                label: counter.label(),
            },
            None => What::Id(id),
        };
        selection
            .picks
            .iter()
            .map(|pick| Self {
                what: what(pick.id),
                event: pick.event,
                is_optional: true,
            })
            .collect()
    }

    pub(crate) fn id(&self) -> Option<CounterId> {
        match self.what {
            What::Id(id) => Some(id),
            What::Name(_) | What::Set(_) | What::Remembered { .. } => None,
        }
    }

    pub(crate) fn matches_name(&self, name: &str) -> bool {
        matches!(&self.what, What::Name(glob) if glob.matches(name))
    }

    pub fn matches(&self, counter: &Counter) -> bool {
        let info = &counter.info;
        match &self.what {
            What::Id(id) => *id == counter.id,
            What::Set(_) => false,
            What::Remembered { category, label } => {
                **category == *info.category && *label == counter.label()
            }
            What::Name(glob) => {
                let symbol = info.symbol.as_deref().unwrap_or(&info.name);
                let in_category = || glob.matches(&format!("{}/{}", info.category, info.name));
                glob.matches(&info.name)
                    || glob.matches(symbol)
                    || counter.core.is_some() && glob.matches(&counter.label())
                    || glob.pattern_chars().contains(&'/') && in_category()
            }
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.what {
            What::Id(id) => id.fmt(f),
            What::Name(glob) => glob.fmt(f),
            What::Set(name) => write!(f, "@{name}"),
            What::Remembered { label, .. } => label.fmt(f),
        }
    }
}

/// The counters that `patterns` name. A numeric id is passed on unchecked, since a target may have counters that it
/// never listed.
pub(crate) fn resolve(patterns: &[Pattern], counters: &[Counter]) -> Result<Vec<Pick>, Refusal> {
    let mut picks = Vec::new();
    for pattern in patterns {
        let before = picks.len();
        let pick = |id| Pick {
            id,
            event: pattern.event,
        };
        match pattern.id() {
            Some(id) => picks.push(pick(id)),
            None => {
                let matching = counters
                    .iter()
                    .filter(|c| c.info.selectable && pattern.matches(c));
                picks.extend(matching.map(|counter| pick(counter.id)));
            }
        }
        if picks.len() == before && !pattern.is_optional {
            return Err(Refusal::NoMatch(pattern.to_string()));
        }
    }

    match (patterns.first(), picks.is_empty()) {
        (Some(first), true) => Err(Refusal::NoMatch(first.to_string())),
        _ => Ok(picks),
    }
}
