//! The command line, and adding defaults to it.
//!
//! A default is inserted as the words that a user would type, and is kept only if clap still accepts the result. So
//! clap's own rules decide which defaults conflict with the command line, or need an option that is absent.

use std::ffi::OsString;
use std::path::Path;
use std::time::Duration;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

use super::file::{Setting, Value};
use super::options::{self, MAIN};
use crate::cli::args::{self, Cli, Subcommand};
use crate::cli::sources;
use crate::export::Format;

/// Options, each with the settings that would spoil what it asks for. A user may still type them together, so clap
/// does not know them as conflicts.
const CONTRADICTIONS: [(&str, &[&str]); 3] = [
    // A demo has a private address, so that it can run beside a real console.
    ("demo", &["namespace", "tcp"]),
    ("full", &["top"]),
    ("plain", &["json", "markdown"]),
];

pub(super) struct CommandLine {
    command: Command,
    /// The program's name, the subcommand if there is one, the defaults that were added, and then what was typed.
    words: Vec<OsString>,
    /// What was typed, without any defaults.
    typed: ArgMatches,
}

impl CommandLine {
    /// Exits if the words ask for help, or are wrong in a way that no default can mend.
    pub(super) fn parse(mut words: Vec<OsString>) -> Self {
        let mut command = options::command();
        // clap looks for a subcommand only in the first word.
        if let [_, first, second, ..] = &words[..]
            && first == "--no-config"
            && command.find_subcommand(second).is_some()
        {
            words.swap(1, 2);
        }

        let typed = match command.try_get_matches_from_mut(&words) {
            // A file may supply the option that is missing.
            Err(error) if error.kind() == ErrorKind::MissingRequiredArgument => {
                let lenient = options::command().ignore_errors(true);
                lenient.try_get_matches_from(&words)
            }
            other => other,
        };
        Self {
            typed: typed.unwrap_or_else(|error| args::with_tip(error).exit()),
            command,
            words,
        }
    }

    pub(super) fn subcommand(&self) -> &str {
        self.typed.subcommand_name().unwrap_or(MAIN)
    }

    fn definition(&self) -> &Command {
        let subcommand = self.command.find_subcommand(self.subcommand());
        subcommand.unwrap_or(&self.command)
    }

    pub(super) fn has_option(&self, name: &str) -> bool {
        let mut arguments = self.definition().get_arguments();
        arguments.any(|arg| arg.get_long() == Some(name))
    }

    fn was_typed(&self, name: &str) -> bool {
        let mut arguments = self.definition().get_arguments();
        let arg = arguments.find(|arg| arg.get_long() == Some(name));
        let source = arg.and_then(|arg| innermost(&self.typed).value_source(arg.get_id().as_str()));
        source == Some(ValueSource::CommandLine)
    }

    /// False for `--no-config`, and for a subcommand that has nothing to set. A shell runs `completions` as it starts,
    /// in any folder, and a broken file must not stop the process that keeps applications' connections.
    pub(super) fn takes_settings(&self) -> bool {
        let is_unaffected = ["completions", "manpage"].contains(&self.subcommand());
        !is_unaffected && !self.definition().is_hide_set() && !self.was_typed("no-config")
    }

    /// Whether the user has said something about this option, so that its setting is not used.
    fn overrules(&self, name: &str) -> bool {
        let is_contradicted = CONTRADICTIONS
            .iter()
            .any(|(typed, settings)| settings.contains(&name) && self.was_typed(typed));
        is_contradicted || self.was_typed(name) || self.was_typed(&options::opposite(name))
    }

    /// Adds the settings that fit, and returns them. Where two conflict, the earlier one is kept.
    pub(super) fn add_defaults<'f>(&mut self, settings: &[&'f Setting]) -> Vec<&'f Setting> {
        let mut waiting = settings.to_vec();
        waiting.retain(|setting| !self.overrules(&setting.name));

        // One setting can make another fit, as `write` does for `force`, so start again after each.
        let mut added = Vec::new();
        while let Some(index) = waiting.iter().position(|setting| self.try_add(setting)) {
            added.push(waiting.remove(index));
        }
        added
    }

    fn try_add(&mut self, setting: &Setting) -> bool {
        let name = &setting.name;
        let new_words = match &setting.value {
            Value::Off => return true,
            Value::On => vec![format!("--{name}")],
            Value::Given(values) => Vec::from_iter(values.iter().map(|v| format!("--{name}={v}"))),
        };
        let mut longer = self.words.clone();
        let start = 1 + usize::from(self.typed.subcommand().is_some());
        longer.splice(start..start, new_words.into_iter().map(OsString::from));

        let before = count_missing(&mut self.command, &self.words).unwrap_or(0);
        let after = count_missing(&mut self.command, &longer);
        let fits = after.is_some_and(|after| after == 0 || after < before);
        if fits {
            self.words = longer;
        }
        fits
    }

    /// Exits if a required argument is still missing.
    pub(super) fn finish(mut self) -> Cli {
        let matches = self.command.try_get_matches_from_mut(&self.words);
        let cli = matches.and_then(|matches| Cli::from_arg_matches(&matches));
        cli.unwrap_or_else(|error| error.exit())
    }
}

fn innermost(matches: &ArgMatches) -> &ArgMatches {
    matches.subcommand().map_or(matches, |(_, inner)| inner)
}

/// How many required arguments the words lack; `None` if they would be refused for another reason.
fn count_missing(command: &mut Command, words: &[OsString]) -> Option<usize> {
    match command.try_get_matches_from_mut(words) {
        Ok(matches) => values_agree(&matches).then_some(0),
        Err(error) => match (error.kind(), error.get(ContextKind::InvalidArg)) {
            (ErrorKind::MissingRequiredArgument, Some(ContextValue::Strings(missing))) => {
                Some(missing.len())
            }
            _ => None,
        },
    }
}

/// Checks the conflicts that clap cannot see, because they depend on the options' values.
fn values_agree(matches: &ArgMatches) -> bool {
    let time = |name| innermost(matches).try_get_one::<Duration>(name);
    if let (Ok(Some(from)), Ok(Some(to))) = (time("from"), time("to"))
        && from > to
    {
        return false;
    }

    match Cli::from_arg_matches(matches).map(|cli| cli.subcommand) {
        Ok(Some(Subcommand::Export(export))) => match export.checked_format() {
            Ok(Format::Apc) => export.output != Path::new("-"),
            other => other.is_ok(),
        },
        Ok(Some(Subcommand::Proxy(proxy))) => sources::check_proxy(&proxy).is_ok(),
        other => other.is_ok(),
    }
}
