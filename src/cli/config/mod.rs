//! Settings files, which give defaults for options, named sets of counters and key bindings.
//!
//! The files are read once, before any subcommand runs. A default reaches the subcommand as if it had been typed, so
//! a new option needs no code here, only a place in one of the lists of `trust.rs`.

mod command_line;
mod file;
mod options;
mod trust;

use std::env;
use std::sync::OnceLock;

use clap::CommandFactory;

pub use options::command;

use self::command_line::CommandLine;
use self::file::{Mistake, Setting, SettingsFile, Value};
use super::args::Cli;
use super::{Failure, remark};
use crate::model::text;
use crate::script;
use crate::ui::Keymap;

/// If this environment variable is not empty, it does what `--no-config` does. Child processes inherit it.
const NO_CONFIG_VARIABLE: &str = "GATORSCOPE_NO_CONFIG";
/// The most columns that one setting takes in a message.
const SHOWN_WIDTH: usize = 80;

static KEYMAP: OnceLock<Keymap> = OnceLock::new();
/// The options whose values came from a file.
static DEFAULTED: OnceLock<Vec<String>> = OnceLock::new();

/// The keys, with the user's changes.
pub(super) fn keymap() -> Keymap {
    KEYMAP.get().cloned().unwrap_or_default()
}

/// Whether a settings file gave the value of the option that has this long name. Such a value was not chosen for
/// this target, so it is no error if it does not fit.
pub(super) fn is_from_file(option: &str) -> bool {
    DEFAULTED
        .get()
        .is_some_and(|options| options.iter().any(|name| name == option))
}

/// Parses the command line, and fills in what it leaves open from the settings files. Exits if clap refuses it.
pub(super) fn parse() -> Result<Cli, Failure> {
    let mut line = CommandLine::parse(env::args_os().collect());
    let is_switched_off = env::var_os(NO_CONFIG_VARIABLE).is_some_and(|value| !value.is_empty());
    if line.takes_settings() && !is_switched_off {
        apply_files(&mut line).map_err(|mistake| Failure::Usage(mistake.to_string()))?;
    }
    Ok(line.finish())
}

fn apply_files(line: &mut CommandLine) -> Result<(), Mistake> {
    let files = SettingsFile::read_all(&Cli::command())?;
    script::define_sets(files.iter().flat_map(|file| file.sets.clone()));
    for file in &files {
        file.check_set_names()?;
        if let Some(keymap) = &file.keymap {
            KEYMAP.get_or_init(|| keymap.clone());
        }
    }

    let applied = line.add_defaults(&strongest_settings(&files, line.subcommand()));
    for file in &files {
        let own = applied.iter().filter(|setting| file.holds(setting));
        let own = Vec::from_iter(own.copied());
        for setting in &own {
            file.check_inputs(setting)?;
        }
        announce(file, &own, line.has_option("select"));
    }

    let given = applied.iter().filter(|setting| setting.value != Value::Off);
    DEFAULTED.get_or_init(|| given.map(|setting| setting.name.clone()).collect());
    Ok(())
}

/// Each option's setting for `subcommand`, the strongest first. A later file beats an earlier one, and within a
/// file the subcommand's own section beats the top.
fn strongest_settings<'f>(files: &'f [SettingsFile], subcommand: &str) -> Vec<&'f Setting> {
    let mut strongest: Vec<&Setting> = Vec::new();
    for file in files.iter().rev() {
        let mut settings = Vec::from_iter(&file.settings);
        settings.retain(|setting| setting.subcommands.iter().any(|name| name == subcommand));
        settings.sort_by_key(|setting| !setting.is_in_section);
        for setting in settings {
            if strongest.iter().all(|other| other.name != setting.name) {
                strongest.push(setting);
            }
        }
    }
    strongest
}

/// Says what a file has changed about this run. A file could otherwise change the verdict of a gate unnoticed.
fn announce(file: &SettingsFile, applied: &[&Setting], chooses_counters: bool) {
    let mut changes = Vec::from_iter(applied.iter().map(|setting| setting.to_string()));
    // The user's own sets change nothing until they are named. A folder's sets may replace them.
    if chooses_counters && !file.is_trusted && !file.sets.is_empty() {
        let names = file.sets.iter().map(|(name, _)| format!("@{name}"));
        changes.push(Vec::from_iter(names).join(" "));
    }

    if !changes.is_empty() {
        let shortened = changes
            .iter()
            .map(|change| text::shorten(change, SHOWN_WIDTH, "..."));
        let changes = Vec::from_iter(shortened).join(" ");
        remark(format_args!("{} sets {changes}", file.name()));
    }
}
