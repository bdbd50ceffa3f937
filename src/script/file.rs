//! Command files, checked whole before anything runs.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::{Step, Syntax, SyntaxError, Verb, parse_words};

const MAX_SIZE: u64 = 16 << 20;

/// A command file that has been read without an error.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Script {
    /// The commands, in order.
    pub steps: Vec<Step>,
    /// What was skipped, each with its file and line.
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read {}: {}", .0.display(), .1)]
    Unreadable(PathBuf, io::Error),
    #[error("{} is larger than 16 MiB, the limit for a command file", .0.display())]
    TooLarge(PathBuf),
    #[error("{} is not text in UTF-8, or in UTF-16 with a byte order mark", .0.display())]
    NotText(PathBuf),
    #[error("{}:{}: {}", .0.display(), .1, .2)]
    Syntax(PathBuf, usize, SyntaxError),
}

impl Script {
    /// Reads and checks a file of at most 16 MiB, in UTF-8 or in UTF-16 with a byte order mark.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let mut bytes = Vec::new();
        match File::open(path).and_then(|file| file.take(MAX_SIZE + 1).read_to_end(&mut bytes)) {
            Err(why) => Err(LoadError::Unreadable(path.into(), why)),
            Ok(size) if size as u64 > MAX_SIZE => Err(LoadError::TooLarge(path.into())),
            Ok(_) => match encoding_rs::UTF_8.decode(&bytes).0 {
                text if text.contains('\0') => Err(LoadError::NotText(path.into())),
                text => Self::parse(path, &text),
            },
        }
    }

    /// `path` is only for messages.
    pub fn parse(path: &Path, text: &str) -> Result<Self, LoadError> {
        let mut script = Self::default();
        for (line, text) in (1..).zip(text.lines().flat_map(|line| line.split('\r'))) {
            let added = script.add(text);
            let skipped = added.map_err(|why| LoadError::Syntax(path.into(), line, why))?;
            if let Some(skipped) = skipped {
                let warning = format!("{}:{line}: {skipped}", path.display());
                script.warnings.push(warning);
            }
        }
        Ok(script)
    }

    /// Adds a line's step, and returns what was skipped.
    fn add(&mut self, line: &str) -> Result<Option<SyntaxError>, SyntaxError> {
        let Some(verb) = line
            .split_whitespace()
            .next()
            .filter(|word| !word.starts_with('#'))
        else {
            return Ok(None);
        };
        // Arm's GatordMock has no comment syntax and skips unknown lines, so its scripts use those as comments.
        let Some(known) = Verb::find(verb) else {
            return Ok(Some(SyntaxError::at(
                verb,
                "not a command, so the line is skipped",
            )));
        };

        let mut rest = line.trim_start()[verb.len()..].replace(char::is_whitespace, " ");
        // Free text after a command may contain an apostrophe. Treat it as a quote only for commands that name
        // counters.
        if !known.names_counters() {
            rest = rest.replace('\'', "\\'");
        }
        let words = Syntax::split(&rest)?;

        let (step, unused) = parse_words(verb, &words)?;
        self.steps.push(step);
        match unused.first() {
            None => Ok(None),
            // An upper-case verb suggests a script for Arm's GatordMock, which ignores extra words. So only warn.
            Some(word) if verb == verb.to_uppercase() => Ok(Some(SyntaxError::at(
                word,
                "ignored, with the rest of the line",
            ))),
            Some(word) => Err(SyntaxError::at(
                word,
                format!("{verb} does not take this argument; start a comment with #"),
            )),
        }
    }
}
