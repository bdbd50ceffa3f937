//! Lists of counters, and the named sets that a list can include as `@NAME`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use super::{Pattern, SyntaxError};
use crate::model::text;

/// The sets from the settings files, by their names in lower case. They are fixed before any list is read.
static SETS: OnceLock<BTreeMap<String, Vec<Pattern>>> = OnceLock::new();

/// Defines the sets for the rest of the process. Of two sets with one name, the later is kept.
pub(crate) fn define_sets(sets: impl IntoIterator<Item = (String, Vec<Pattern>)>) {
    SETS.get_or_init(|| {
        let mut by_name = BTreeMap::new();
        by_name.extend(sets);
        by_name
    });
}

/// The name of each set, with its `@`.
pub(crate) fn set_names() -> Vec<String> {
    let names = SETS.get().into_iter().flat_map(BTreeMap::keys);
    names.map(|name| format!("@{name}")).collect()
}

/// Reads patterns from words, each of which may be a comma-separated list. A set is replaced by its patterns.
pub fn parse_patterns(words: &[impl AsRef<str>]) -> Result<Vec<Pattern>, SyntaxError> {
    expand_sets(&parse_items(words)?)
}

/// Reads the definition of a set.
pub(crate) fn parse_set(name: &str, words: &[String]) -> Result<Vec<Pattern>, SyntaxError> {
    let is_allowed = |c: char| c.is_alphanumeric() || "-_".contains(c);
    if name.is_empty() || name.len() > text::MAX_TEXT || !name.chars().all(is_allowed) {
        let why = "a set's name has only letters, digits, - and _";
        return Err(SyntaxError::at(name, why));
    }

    let patterns = parse_items(words)?;
    if let Some(inner) = patterns.iter().find(|item| item.set_name().is_some()) {
        let why = "a set cannot include another set";
        return Err(SyntaxError::at(&inner.to_string(), why));
    }
    if patterns.is_empty() {
        return Err(SyntaxError::at(name, "expected at least one counter"));
    }
    Ok(patterns)
}

/// Replaces each set by its patterns. A set that is named again adds nothing, which bounds the result's length.
pub(crate) fn expand_sets(patterns: &[Pattern]) -> Result<Vec<Pattern>, SyntaxError> {
    let mut expanded = Vec::new();
    let mut included = BTreeSet::new();
    for pattern in patterns {
        match pattern.set_name() {
            None => expanded.push(pattern.clone()),
            Some(name) if included.insert(name) => expanded.extend_from_slice(find_set(name)?),
            Some(_) => {}
        }
    }
    Ok(expanded)
}

fn find_set(name: &str) -> Result<&'static [Pattern], SyntaxError> {
    if let Some(set) = SETS.get().and_then(|sets| sets.get(name)) {
        return Ok(set);
    }
    let why = match set_names().join(", ") {
        names if names.is_empty() => {
            "no such set; define it under [sets] in a settings file".into()
        }
        names => format!("no such set; there are {}", text::clean(names.as_bytes())),
    };
    Err(SyntaxError::at(&format!("@{name}"), why))
}

fn parse_items(words: &[impl AsRef<str>]) -> Result<Vec<Pattern>, SyntaxError> {
    let items = words
        .iter()
        .flat_map(|word| word.as_ref().split(','))
        .map(str::trim);
    items
        .filter(|item| !item.is_empty())
        .map(Pattern::parse)
        .collect()
}
