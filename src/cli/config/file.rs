//! Finding and reading the settings files. Each is checked whole, whichever subcommand runs.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::{env, fmt};

use clap::{Command, ValueHint};
use nix::fcntl::OFlag;
use toml::de::{DeTable, DeValue};

use super::options::{self, CliOption};
use super::trust;
use crate::model::text;
use crate::script::{self, Pattern};
use crate::ui::{Keymap, expand_home};

const FOLDER_FILE: &str = "./gatorscope.toml";
const MAX_SIZE: u64 = 64 << 10;
/// The options that name something to read. A relative path in one of these starts at the settings file's folder.
const INPUTS: [&str; 4] = ["model", "symbols", "file", "config"];

/// What is wrong with a file, and where. The text is clean, though parts of it come from the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Mistake(String);

#[derive(Debug, PartialEq)]
pub(super) enum Value {
    /// `false` or an empty list, which undoes a weaker setting.
    Off,
    On,
    /// Values that the option's parser accepts. There is at least one, and each is clean text.
    Given(Vec<String>),
}

/// A default for one option.
#[derive(Debug)]
pub(super) struct Setting {
    /// The option's long name.
    pub(super) name: String,
    pub(super) value: Value,
    /// The subcommands that it is for.
    pub(super) subcommands: Vec<String>,
    /// Whether it is under a subcommand's heading, rather than at the top of the file.
    pub(super) is_in_section: bool,
    line: usize,
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Value::Off => write!(f, "--{}", options::opposite(&self.name)),
            Value::On => write!(f, "--{}", self.name),
            Value::Given(values) => write!(f, "--{}={}", self.name, values.join(",")),
        }
    }
}

#[derive(Default)]
pub(super) struct SettingsFile {
    path: PathBuf,
    /// True for the user's own file, and false for the one in the current folder.
    pub(super) is_trusted: bool,
    pub(super) settings: Vec<Setting>,
    pub(super) sets: Vec<(String, Vec<Pattern>)>,
    pub(super) keymap: Option<Keymap>,
}

/// One `name = value` of a file, or one heading with all that is under it.
struct Entry<'t> {
    /// In lower case.
    name: String,
    value: &'t DeValue<'t>,
    line: usize,
}

impl SettingsFile {
    /// The files that exist: the user's own, and then the current folder's.
    pub(super) fn read_all(cli: &Command) -> Result<Vec<Self>, Mistake> {
        let options = CliOption::all(cli);
        let mut files = Vec::new();
        for (path, is_trusted) in [(users_path(), true), (Some(FOLDER_FILE.into()), false)] {
            let Some(path) = path else { continue };
            let mut file = Self {
                path,
                is_trusted,
                ..Self::default()
            };
            let text = read_text(&file.path).map_err(|why| {
                let advice = "--no-config runs without it";
                Mistake(format!("cannot use {}: {why}; {advice}", file.name()))
            })?;
            if let Some(text) = text {
                file.parse(&text, &options)?;
                files.push(file);
            }
        }
        Ok(files)
    }

    pub(super) fn name(&self) -> String {
        text::clean(self.path.as_os_str().as_encoded_bytes())
    }

    pub(super) fn holds(&self, setting: &Setting) -> bool {
        self.settings.iter().any(|own| std::ptr::eq(own, setting))
    }

    /// Checks that every set that `select` names exists. The sets of all files must have been defined.
    pub(super) fn check_set_names(&self) -> Result<(), Mistake> {
        for setting in &self.settings {
            if let ("select", Value::Given(lists)) = (setting.name.as_str(), &setting.value) {
                script::parse_patterns(lists).map_err(|why| self.mistake(setting.line, why))?;
            }
        }
        Ok(())
    }

    /// Checks the paths that a setting would have us read. A pipe or a device could block, or take another program's
    /// input. So could a file in `/proc`, where files claim to be empty.
    pub(super) fn check_inputs(&self, setting: &Setting) -> Result<(), Mistake> {
        let paths = match &setting.value {
            Value::Given(paths) if INPUTS.contains(&setting.name.as_str()) => paths,
            _ => return Ok(()),
        };
        for path in paths {
            let why = match Path::new(path).metadata() {
                Ok(found) if found.is_dir() || found.is_file() && found.len() > 0 => continue,
                Ok(_) => "it is empty, or is not an ordinary file".into(),
                Err(why) => why.to_string(),
            };
            return Err(self.mistake(setting.line, format!("cannot use {path}: {why}")));
        }
        Ok(())
    }

    fn mistake(&self, line: usize, why: impl fmt::Display) -> Mistake {
        let why = text::clean(why.to_string().as_bytes());
        Mistake(format!("{}:{line}: {why}", self.name()))
    }

    fn parse(&mut self, text: &str, options: &[CliOption<'_>]) -> Result<(), Mistake> {
        // toml's own message would quote the line. The file could be a link to one that must not reach a log.
        let document = DeTable::parse(text).map_err(|error| {
            let start = error.span().unwrap_or_default().start;
            self.mistake(line_at(text, start), error.message())
        })?;

        for entry in self.entries(text, document.get_ref())? {
            let DeValue::Table(table) = entry.value else {
                self.add_setting(&entry, None, options)?;
                continue;
            };
            let entries = self.entries(text, table)?;
            match entry.name.as_str() {
                "sets" => self.add_sets(&entries)?,
                // A rebound key could run the program again, or send it a command, when the user meant to scroll.
                "keys" if !self.is_trusted => return Err(self.not_trusted(entry.line, "[keys]")),
                "keys" => self.add_keys(&entries)?,
                name if options.iter().any(|option| option.subcommand == name) => {
                    for inner in &entries {
                        self.add_setting(inner, Some(name), options)?;
                    }
                }
                name => {
                    let mut known = Vec::from_iter(options.iter().map(|option| option.subcommand));
                    known.dedup();
                    let known = known.join(", ");
                    let why = format!("[{name}] is not a section; there are keys, sets, {known}");
                    return Err(self.mistake(entry.line, why));
                }
            }
        }
        Ok(())
    }

    /// A table's entries, in the order of their lines. Names that differ only in letter case are refused.
    fn entries<'t>(&self, text: &str, table: &'t DeTable<'t>) -> Result<Vec<Entry<'t>>, Mistake> {
        let mut entries = Vec::from_iter(table.iter().map(|(key, value)| Entry {
            name: key.get_ref().to_lowercase(),
            value: value.get_ref(),
            line: line_at(text, key.span().start),
        }));
        entries.sort_by_key(|entry| entry.line);

        let mut seen = std::collections::HashSet::new();
        match entries.iter().find(|entry| !seen.insert(entry.kebab())) {
            Some(again) => Err(self.mistake(again.line, format!("{} is set twice", again.name))),
            None => Ok(entries),
        }
    }

    fn not_trusted(&self, line: usize, what: &str) -> Mistake {
        let why = format!(
            "{what} is not allowed in this file, because a folder may have come from someone else. \
             Move it to ~/.config/gatorscope/config.toml, or run with --no-config"
        );
        self.mistake(line, why)
    }

    fn add_setting(
        &mut self,
        entry: &Entry<'_>,
        section: Option<&str>,
        options: &[CliOption<'_>],
    ) -> Result<(), Mistake> {
        let name = entry.kebab();
        let mut offered = options.to_vec();
        offered.retain(|option| section.is_none_or(|section| option.subcommand == section));
        let Some(option) = CliOption::usual(&offered, &name) else {
            let owner = section.map_or("gatorscope".into(), |name| format!("[{name}]"));
            let tip = text::did_you_mean(&name, offered.iter().map(|option| option.name));
            return Err(self.mistake(entry.line, format!("{owner} has no option {name}{tip}")));
        };
        let is_allowed = |option| self.is_trusted || trust::is_harmless(option);
        if !is_allowed(option) {
            return Err(self.not_trusted(entry.line, &name));
        }

        let value = self.value(option, entry.value);
        let value = value.map_err(|why| self.mistake(entry.line, format!("{name}: {why}")))?;
        if let (Value::Given(texts), false) = (&value, self.is_trusted)
            && let Some(what) = trust::harmful_value(&name, texts)
        {
            return Err(self.not_trusted(entry.line, what));
        }
        offered.retain(|other| other.signature() == option.signature() && is_allowed(*other));
        self.settings.push(Setting {
            name,
            value,
            subcommands: offered.iter().map(|o| o.subcommand.into()).collect(),
            is_in_section: section.is_some(),
            line: entry.line,
        });
        Ok(())
    }

    fn value(&self, option: CliOption<'_>, value: &DeValue<'_>) -> Result<Value, String> {
        let mut values = match (value, option.is_switch()) {
            (DeValue::Boolean(false), _) => return Ok(Value::Off),
            (DeValue::Boolean(true), true) => return Ok(Value::On),
            (_, true) => return Err("expected true or false, without quotes".into()),
            (DeValue::Boolean(true), false) => {
                return Err(format!("expected a value, as in --{}", option.signature()));
            }
            (_, false) => words(value)?,
        };
        if values.is_empty() {
            return Ok(Value::Off);
        }
        if values.len() > 1 && !option.is_repeatable() {
            return Err("expected one value, not a list".into());
        }

        for value in &mut values {
            option.check(value)?;
            if option.arg.get_value_hint() == ValueHint::AnyPath {
                let mut path = expand_home(value);
                if INPUTS.contains(&option.name) {
                    path = self.path.parent().unwrap_or(Path::new("")).join(path);
                }
                *value = path.to_string_lossy().into();
            }
        }
        Ok(Value::Given(values))
    }

    fn add_sets(&mut self, entries: &[Entry<'_>]) -> Result<(), Mistake> {
        for entry in entries {
            let name = &entry.name;
            let set = words(entry.value)
                .and_then(|lists| script::parse_set(name, &lists).map_err(|why| why.to_string()))
                .map_err(|why| self.mistake(entry.line, format!("the set {name}: {why}")))?;
            self.sets.push((name.clone(), set));
        }
        Ok(())
    }

    fn add_keys(&mut self, entries: &[Entry<'_>]) -> Result<(), Mistake> {
        let mut changes = Vec::new();
        for entry in entries {
            let keys = words(entry.value);
            let keys = keys.map_err(|why| self.mistake(entry.line, format!("[keys]: {why}")))?;
            changes.push((entry.kebab(), keys));
        }
        let keymap = Keymap::with_changes(&changes);
        let keymap = keymap.map_err(|error| self.mistake(entries[error.change].line, error.why))?;
        self.keymap = Some(keymap);
        Ok(())
    }
}

impl Entry<'_> {
    /// The name as options and actions spell it. TOML files often have `_` between words.
    fn kebab(&self) -> String {
        self.name.replace('_', "-")
    }
}

/// A relative folder is ignored, as the XDG specification says. It would let the current folder supply a trusted file.
fn users_path() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
    let usual = env::home_dir().map(|home| home.join(".config"));
    let folder = chosen.into_iter().chain(usual).find(|f| f.is_absolute())?;
    Some(folder.join("gatorscope/config.toml"))
}

/// Reads UTF-8, or UTF-16 with a byte order mark. Returns `None` if the file does not exist.
fn read_text(path: &Path) -> Result<Option<String>, Box<dyn std::error::Error>> {
    // After `su`, the home or the current folder is often one that we may not enter.
    const ABSENT: [ErrorKind; 3] = [
        ErrorKind::NotFound,
        ErrorKind::NotADirectory,
        ErrorKind::PermissionDenied,
    ];
    match path.metadata() {
        Err(why) if ABSENT.contains(&why.kind()) => return Ok(None),
        Err(why) => return Err(why.into()),
        Ok(found) if !found.is_file() => return Err("it is not an ordinary file".into()),
        // Reading some files in /proc removes their contents. They all claim to be empty.
        Ok(found) if found.len() == 0 => return Ok(None),
        Ok(_) => {}
    }

    // The flag matters if a pipe has replaced the file since the check above.
    let flags = OFlag::O_NONBLOCK.bits();
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    let mut bytes = Vec::new();
    if file.take(MAX_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_SIZE {
        return Err("it is larger than 64 KiB, the limit for a settings file".into());
    }
    match encoding_rs::UTF_8.decode(&bytes).0 {
        text if text.contains('\0') => Err("it is not text in UTF-8".into()),
        text => Ok(Some(text.into())),
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    let before = &text.as_bytes()[..offset.min(text.len())];
    1 + memchr::memchr_iter(b'\n', before).count()
}

/// A value, or each item of a list, as it would be typed. The result is clean, so any later message may quote it.
fn words(value: &DeValue<'_>) -> Result<Vec<String>, String> {
    let word = |value: &DeValue<'_>| {
        let word = match value {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(_) => {
                return Err("expected text. Options belong above the first heading".into());
            }
            _ => return Err("expected text in quotes, a number, or a list of those".into()),
        };
        if word.len() > text::MAX_TEXT {
            Err(format!("a value has at most {} bytes", text::MAX_TEXT))
        } else if word.contains(char::REPLACEMENT_CHARACTER) {
            Err("the value is not UTF-8; save the file in that encoding".into())
        } else if text::clean(word.as_bytes()) != word {
            Err(format!("\"{word}\" has a control character"))
        } else {
            Ok(word)
        }
    };
    match value {
        DeValue::Array(items) => items.iter().map(|item| word(item.get_ref())).collect(),
        single => Ok(vec![word(single)?]),
    }
}
