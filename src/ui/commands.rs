//! What is typed at a prompt: commands, periods, ids, searches and filters.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::app::{ActionResult, App, Effect};
use super::choice::PickKey;
use super::data::{Filter, Query};
use super::jobs::{Job, Output, Task};
use super::keymap::{Action, Pane, Screen, Way};
use super::prompt::Question;
use crate::export::Format;
use crate::model::{Command, PacketNo, Refusal, units};
use crate::script::{self, Script, Step, Syntax, SyntaxError};
use crate::store::Topic;

/// The commands that only the console has. The rest are [`script::VERBS`].
pub const VERBS: [Syntax; 8] = [
    Syntax::new("source", "FILE", "run a command file for this target"),
    Syntax::new(
        "save",
        "FILE [--force]",
        "save the capture so far as a recording",
    ),
    Syntax::new(
        "export",
        "FILE [--format F] [--force]",
        "export it, in the format of the extension",
    ),
    Syntax::new("filter", "[QUERY]", "list only the packets that match"),
    Syntax::new("find", "QUERY", "go to the next packet that matches"),
    Syntax::new("goto", "PACKET", "go to a packet; a number alone does too"),
    Syntax::new("inference", "NUMBER", "show an inference's waterfall"),
    Syntax::new("quit", "", "quit"),
];

impl App {
    pub(super) fn answer(&mut self, question: Question, text: &str) -> ActionResult {
        match question {
            Question::Command => self.run_line(text),
            Question::CounterFilter => Ok(()),
            Question::Query if text.is_empty() => self.set_filter(text),
            Question::Query if Query::parse(text)?.is_search() => self.find(text),
            Question::Query => self.set_filter(text),
            Question::Period => {
                let period = Some(units::parse_time(text)?).filter(|period| !period.is_zero());
                let (view, _) = self.view().ok_or(Refusal::NoTarget)?;
                view.choice.period =
                    period.ok_or("a period of 0 samples nothing; s stops sampling")?;
                if view.choice.selection().is_sampling() {
                    Ok(self.send_selection()?)
                } else {
                    Ok(())
                }
            }
            Question::Event(key) => {
                let event = units::parse_number(text)
                    .and_then(|event| i32::try_from(event).ok())
                    .ok_or("expected a number, such as 64 or 0x40")?;
                self.view()
                    .ok_or(Refusal::NoTarget)?
                    .0
                    .choice
                    .set(key, Some(event.unsigned_abs()));
                Ok(())
            }
            Question::Ids => {
                let patterns = script::parse_patterns(&Syntax::split(text)?)?;
                let (view, data) = self.view().ok_or(Refusal::NoTarget)?;
                let picks =
                    script::resolve(&patterns, &data.target().ok_or(Refusal::NoTarget)?.counters)?;
                picks
                    .into_iter()
                    .for_each(|pick| view.choice.set(PickKey::Id(pick.id), pick.event));
                Ok(())
            }
        }
    }

    pub(super) fn send(&mut self, command: &Command) -> Result<(), Refusal> {
        self.effects.push(Effect::Look);
        self.data
            .drive(|engine, target| engine.command(target, command, (self.clock)()))
    }

    pub(super) fn send_selection(&mut self) -> Result<(), Refusal> {
        let (view, data) = self.view().ok_or(Refusal::NoTarget)?;
        let selection = view.choice.selection();
        let is_sampling = data
            .target()
            .and_then(|target| target.granted.as_ref())
            .is_some_and(|granted| granted.is_sampling());
        if !selection.is_sampling() && !is_sampling {
            data.drive(|engine, target| engine.preview(target, &selection))?;
            return Err(Refusal::Unsendable(
                "nothing is picked: Space picks a counter, and a picks all",
            ));
        }
        self.send(&Command::Select(selection))?;
        self.view()
            .into_iter()
            .for_each(|(view, _)| view.choice.sent());
        Ok(())
    }

    fn run_steps(&mut self, steps: Vec<Step>) -> Result<(), Refusal> {
        self.view()
            .into_iter()
            .for_each(|(view, _)| view.choice.sent());
        self.effects.push(Effect::Look);
        self.data
            .drive(|engine, target| engine.run(target, steps, (self.clock)()))
    }

    fn run_line(&mut self, line: &str) -> ActionResult {
        let (verb, rest) = line
            .split_once(char::is_whitespace)
            .map_or((line, ""), |(verb, rest)| (verb, rest.trim()));
        let number = |text: &str| {
            units::parse_number(text.trim_start_matches('#'))
                .ok_or(SyntaxError::at(text, "expected a number"))
        };
        match verb.to_lowercase().as_str() {
            "" => {}
            "q" | "quit" => self.effects.push(Effect::Quit),
            "help" => self.update(Action::Help)?,
            "filter" => {
                self.set_filter(rest)?;
                if self.screen != Screen::Console {
                    self.go_to(Screen::Traffic, Pane::Packets);
                }
            }
            "find" => self.find(rest)?,
            "goto" => self.open_packet(PacketNo(number(rest)?))?,
            _ if number(line).is_ok() => self.open_packet(PacketNo(number(line)?))?,
            "inference" => {
                let (view, data) = self.view().ok_or(Refusal::NoTarget)?;
                view.layers.show_inference(number(rest)?, data)?;
                self.go_to(Screen::Layers, Pane::Waterfall);
            }
            "save" => self.write(&Syntax::split(rest)?, Some(Format::Pcapng))?,
            "export" => self.write(&Syntax::split(rest)?, None)?,
            "source" => {
                let [path] = &Syntax::split(rest)?[..] else {
                    return Err("expected source FILE".into());
                };
                let Script { steps, warnings } = Script::load(&expand_home(path))?;
                self.data.drive(|engine, _| {
                    warnings
                        .into_iter()
                        .for_each(|warning| engine.note((self.clock)(), Topic::Warning, warning))
                });
                self.run_steps(steps)?;
            }
            _ => match script::parse_words(verb, &Syntax::split(rest)?)? {
                (_, [word, ..]) => {
                    return Err(SyntaxError::at(word, format!("{verb} has no use for this")).into());
                }
                // What is typed goes at once, even while a sourced file is waiting.
                (step, []) => {
                    match step.command(&self.data.target().ok_or(Refusal::NoTarget)?.counters)? {
                        Some(command) => {
                            self.send(&command)?;
                            self.view()
                                .into_iter()
                                .filter(|_| matches!(command, Command::Select(_)))
                                .for_each(|(view, _)| view.choice.sent());
                        }
                        None => self.run_steps(vec![step])?,
                    }
                }
            },
        }
        Ok(())
    }

    fn write(&mut self, words: &[String], mut format: Option<Format>) -> ActionResult {
        let (mut words, mut path, mut force, is_save) =
            (words.iter(), None, false, format.is_some());
        while let Some(word) = words.next() {
            match word.as_str() {
                "--force" => force = true,
                "--format" if format.is_none() => {
                    let known = words.next().and_then(|name| Format::named(name));
                    format =
                        Some(known.ok_or("the formats are csv, jsonl, perfetto, pcapng and apc")?);
                }
                name if path.is_none() && !name.starts_with('-') => path = Some(expand_home(name)),
                other => return Err(SyntaxError::at(other, "expected one file name").into()),
            }
        }
        let path = path.ok_or("expected a file name")?;
        if is_save && Format::of(&path).is_ok_and(|format| format != Format::Pcapng) {
            return Err("save writes a .pcapng recording; export writes the other formats".into());
        }
        let format = format.map_or_else(|| Format::of(&path), Ok)?;

        if self.loaded.get().is_none() {
            self.say(format!(
                "{} will be written once the file has loaded",
                path.display()
            ));
        }
        let output = Output {
            path,
            format,
            force,
            loaded: Arc::clone(&self.loaded),
        };
        self.writing += 1;
        self.effects.push(Effect::Start(
            Job::new(&self.data.engine, Task::Write(output)).0,
        ));
        Ok(())
    }

    fn set_filter(&mut self, text: &str) -> ActionResult {
        self.data.filter = (!text.is_empty())
            .then(|| Query::parse(text))
            .transpose()?
            .map(Filter::new);
        Ok(())
    }

    fn find(&mut self, text: &str) -> ActionResult {
        self.search = Some(Arc::new(Query::parse(
            Some(text)
                .filter(|text| !text.is_empty())
                .ok_or("expected something to find")?,
        )?));
        Ok(self.find_again(Way::Forth)?)
    }

    pub(super) fn find_again(&mut self, way: Way) -> Result<(), &'static str> {
        let query = self
            .search
            .clone()
            .ok_or("nothing to find yet: / searches")?;
        let cursor = if self.screen == Screen::Console {
            &self.echo
        } else {
            &self.packets
        };
        let from = cursor
            .current(&self.data.rows())
            .ok_or("there are no packets to search")?;
        let filter = self
            .data
            .filter
            .as_ref()
            .map(|filter| Arc::clone(&filter.query));
        let (job, ticket) = Job::new(
            &self.data.engine,
            Task::Find {
                query,
                filter,
                from,
                end: self.data.scene.extent.end,
                way,
            },
        );
        self.searching = Some(ticket);
        self.effects.push(Effect::Start(job));
        Ok(())
    }

    /// Shows a packet on the Traffic screen, clearing a filter that would hide it.
    pub(super) fn open_packet(&mut self, number: PacketNo) -> Result<(), String> {
        let extent = &self.data.scene.extent;
        match number {
            _ if number.0 == 0 || number >= extent.end => {
                return Err(format!(
                    "there is no packet #{number}; the last is #{}",
                    extent.end.0 - 1
                ));
            }
            _ if number < extent.first => {
                return Err(format!(
                    "packet #{number} has been evicted; a larger --memory, or -w, keeps more"
                ));
            }
            _ if extent.at_or_after(number) != Some(number) => {
                return Err(format!("packet #{number} is missing from this recording"));
            }
            _ if self.data.rows().at_or_after(number) != Some(number) => self.data.filter = None,
            _ => {}
        }
        self.packets.at = Some(number);
        self.go_to(Screen::Traffic, Pane::Packets);
        Ok(())
    }
}

/// There is no shell behind the prompt to do it.
fn expand_home(path: &str) -> PathBuf {
    let home = path.strip_prefix("~/").zip(std::env::home_dir());
    home.map_or_else(|| Path::new(path).into(), |(rest, home)| home.join(rest))
}
