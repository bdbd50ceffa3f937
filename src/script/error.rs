//! A mistake in a command, with the word that shows it.

use crate::model::text;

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
