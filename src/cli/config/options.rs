//! What settings need to know about the options. All of it is read from clap's definitions.

use std::cmp::Reverse;
use std::error::Error;

use clap::{Arg, ArgAction, Command, CommandFactory};

use crate::cli::args::Cli;

/// The name of the section for `gatorscope` without a subcommand.
pub(super) const MAIN: &str = "main";

/// One option of one subcommand.
#[derive(Clone, Copy)]
pub(super) struct CliOption<'c> {
    pub(super) subcommand: &'c str,
    /// The long name, without its dashes.
    pub(super) name: &'c str,
    pub(super) arg: &'c Arg,
}

impl<'c> CliOption<'c> {
    /// Every option that a file can set, in the order of the help.
    pub(super) fn all(cli: &'c Command) -> Vec<Self> {
        let subcommands = cli.get_subcommands().filter(|sub| !sub.is_hide_set());
        let named = subcommands.map(|sub| (sub.get_name(), sub));
        let commands = [(MAIN, cli)].into_iter().chain(named);
        commands
            .flat_map(|(name, command)| Self::of(name, command))
            .collect()
    }

    fn of(subcommand: &'c str, command: &'c Command) -> impl Iterator<Item = Self> {
        let own = command.get_arguments().filter(|arg| !arg.is_global_set());
        own.filter_map(move |arg| {
            Some(Self {
                subcommand,
                name: arg.get_long()?,
                arg,
            })
        })
    }

    /// The option that `name` means in most of `options`. `--to` is a time, except for `proxy`, where it is an address.
    pub(super) fn usual(options: &[Self], name: &str) -> Option<Self> {
        let named = || options.iter().copied().filter(|option| option.name == name);
        let uses =
            |option: Self| named().filter(move |other| other.signature() == option.signature());
        named().min_by_key(|option| Reverse(uses(*option).count()))
    }

    pub(super) fn is_switch(self) -> bool {
        !self.arg.get_action().takes_values()
    }

    pub(super) fn is_repeatable(self) -> bool {
        matches!(self.arg.get_action(), ArgAction::Append)
    }

    /// The option as the help writes it, such as `to TIME`. Options that share a name but not a meaning differ here.
    pub(super) fn signature(self) -> String {
        match self.arg.get_value_names() {
            Some([value, ..]) if !self.is_switch() => format!("{} {value}", self.name),
            // Elsewhere, `--annotate` listens for the annotate library. Here it emulates that library.
            _ if (self.subcommand, self.name) == ("target", "annotate") => "annotate PEER".into(),
            _ => self.name.into(),
        }
    }

    /// Checks one value with the option's own parser, and returns that parser's reason if the value is wrong.
    pub(super) fn check(self, value: &str) -> Result<(), String> {
        let alone = Arg::new("value")
            .long("value")
            .action(ArgAction::Append)
            .value_parser(self.arg.get_value_parser().clone())
            .value_delimiter(self.arg.get_value_delimiter())
            .ignore_case(self.arg.is_ignore_case_set());
        let command = Command::new("setting").no_binary_name(true).arg(alone);
        let Err(error) = command.try_get_matches_from([format!("--value={value}")]) else {
            return Ok(());
        };

        let choices = self.arg.get_possible_values();
        let choices = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
        Err(match error.source() {
            Some(why) => why.to_string(),
            None if choices.is_empty() => "expected a value".into(),
            None => format!("expected one of {}", choices.join(", ")),
        })
    }
}

/// The name of the option that undoes `name`: `no-timeline` for `timeline`, and `mouse` for `no-mouse`.
pub(super) fn opposite(name: &str) -> String {
    match name.strip_prefix("no-") {
        Some(rest) => rest.into(),
        None => format!("no-{name}"),
    }
}

/// The whole command line as clap defines it. Each option also has a hidden opposite, which switches its setting off.
pub fn command() -> Command {
    with_opposites(Cli::command()).mut_subcommands(with_opposites)
}

fn with_opposites(command: Command) -> Command {
    let is_taken = |name: &str| {
        name == "no-config"
            || command
                .get_arguments()
                .any(|arg| arg.get_long() == Some(name))
    };

    let mut opposites = Vec::new();
    for option in CliOption::of(MAIN, &command) {
        let name = opposite(option.name);
        if option.arg.is_required_set() || is_taken(&name) {
            continue;
        }
        // clap takes only static names. These are a few kilobytes in all.
        let id: &str = format!("--{name}").leak();
        let arg = Arg::new(id)
            .long(&id[2..])
            .action(ArgAction::SetTrue)
            .overrides_with(option.arg.get_id())
            .hide(true);
        opposites.push(arg);
    }
    command.args(opposites)
}
