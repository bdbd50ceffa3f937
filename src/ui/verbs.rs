//! The command line. Parsing, completion, the help and the manual all come from one table of verbs.

use std::path::PathBuf;
use std::sync::Arc;

use super::app::{App, Effect, Overlay};
use super::cursor::Cursor;
use super::jobs::{Output, Task};
use super::pane::Outcome;
use super::screen::{Pane, Screen};
use crate::capture::is_terminal;
use crate::export::Format;
use crate::model::{Command, PacketNo, Refusal, units};
use crate::script::{self, Script, Syntax, SyntaxError};
use crate::store::Topic;

/// Carries out a command, given the rest of its line.
type Run = fn(&mut App, &str) -> Outcome;

#[rustfmt::skip]
const VERBS: &[(Syntax, Run)] = &[
    (Syntax::new("source", "FILE", "run a command file for this target"), source),
    (Syntax::new("save", "FILE [--force]", "save the capture so far as a recording"), save),
    (Syntax::new("export", "FILE [--format F] [--force]", "export the capture; the extension chooses the format"), export),
    (Syntax::new("filter", "[QUERY]", "list only the packets that match"), filter),
    (Syntax::new("find", "QUERY", "go to the next packet that matches"), App::find),
    (Syntax::new("goto", "PACKET", "go to a packet; a number alone does too"), goto),
    (Syntax::new("inference", "NUMBER", "show an inference's waterfall"), inference),
    (Syntax::new("quit", "", "quit"), quit),
];

/// The commands that only the console has. The rest are [`script::VERBS`].
pub fn verbs() -> Vec<Syntax> {
    VERBS.iter().map(|(syntax, _)| *syntax).collect()
}

/// Every command that the command line takes.
pub(super) fn all_verbs() -> Vec<Syntax> {
    [&script::VERBS[..], &verbs()].concat()
}

impl App {
    pub(super) fn run_line(&mut self, line: &str) -> Outcome {
        let (verb, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let rest = rest.trim();
        let name = verb.to_lowercase();
        if let Some((_, run)) = VERBS.iter().find(|(syntax, _)| syntax.verb == name) {
            return run(self, rest);
        }

        // `q`, `help` and a bare number work as they do in vi, though the table does not list them.
        match name.as_str() {
            "" => {}
            "q" => quit(self, rest)?,
            "help" => self.overlay = Overlay::Help(Cursor::default()),
            _ if number(line).is_ok() => goto(self, line)?,
            _ => script_command(self, verb, rest)?,
        }
        Ok(())
    }
}

fn script_command(app: &mut App, verb: &str, rest: &str) -> Outcome {
    let words = Syntax::split(rest)?;
    let (step, unused) = script::parse_words(verb, &words)?;
    if let Some(word) = unused.first() {
        return Err(SyntaxError::at(word, format!("{verb} does not take this argument")).into());
    }

    let target = app.cx.data.target().ok_or(Refusal::NoTarget)?;
    let Some(command) = step.command(&target.counters)? else {
        return app.run_steps(vec![step]);
    };

    // A typed command is sent at once, even while a file that `source` is running is in a `wait`.
    app.send(&command)?;
    if matches!(command, Command::Select(_)) {
        app.view()?.choice.sent();
    }
    Ok(())
}

fn source(app: &mut App, rest: &str) -> Outcome {
    let [path] = &Syntax::split(rest)?[..] else {
        return Err("expected source FILE".into());
    };
    let Script { steps, warnings } = Script::load(&expand_home(path))?;

    for warning in warnings {
        let mut engine = app.cx.data.engine.lock();
        engine.note((app.clock)(), Topic::Warning, warning);
    }
    app.run_steps(steps)
}

fn save(app: &mut App, rest: &str) -> Outcome {
    let output = parse_output(app, rest, Some(Format::Pcapng))?;
    start_writing(app, output);
    Ok(())
}

fn export(app: &mut App, rest: &str) -> Outcome {
    let output = parse_output(app, rest, None)?;
    start_writing(app, output);
    Ok(())
}

fn filter(app: &mut App, rest: &str) -> Outcome {
    app.set_filter(rest)?;
    if app.screen() != Screen::Console {
        app.go_to(Pane::Packets);
    }
    Ok(())
}

fn goto(app: &mut App, rest: &str) -> Outcome {
    Ok(app.open_packet(PacketNo(number(rest)?))?)
}

fn inference(app: &mut App, rest: &str) -> Outcome {
    let layers = &mut app.panes.view(&app.cx.data)?.panes.layers;
    layers.show_inference(number(rest)?, &app.cx.data)?;
    app.go_to(Pane::Waterfall);
    Ok(())
}

fn quit(app: &mut App, _: &str) -> Outcome {
    app.effects.push(Effect::Quit);
    Ok(())
}

fn number(text: &str) -> Result<u64, SyntaxError> {
    units::parse_number(text.trim_start_matches('#'))
        .ok_or(SyntaxError::at(text, "expected a number"))
}

/// Parses a file name and its options. `--format` is accepted only if `format` is not already given.
fn parse_output(app: &App, rest: &str, mut format: Option<Format>) -> Outcome<Output> {
    let mut path = None;
    let mut force = false;
    let mut words = Syntax::split(rest)?.into_iter();
    while let Some(word) = words.next() {
        match word.as_str() {
            "--force" => force = true,
            "--format" if format.is_none() => {
                let known = words.next().and_then(|name| Format::named(&name));
                let names = Format::ALL.map(Format::name).join(", ");
                format = Some(known.ok_or(format!("the formats are {names}"))?);
            }
            name if path.is_none() && !name.starts_with('-') => path = Some(expand_home(name)),
            other => return Err(SyntaxError::at(other, "expected one file name").into()),
        }
    }

    let path = path.ok_or("expected a file name")?;
    if is_terminal(&path) {
        return Err(format!("{} is a terminal; give a file name", path.display()).into());
    }
    let format = Format::for_output(&path, format)?;
    Ok(Output {
        path,
        format,
        force,
        loaded: Arc::clone(&app.loaded),
    })
}

fn start_writing(app: &mut App, output: Output) {
    if app.loaded.get().is_none() {
        let path = output.path.display();
        app.say(format!("{path} will be written once the file has loaded"));
    }

    app.writing += 1;
    app.start(Task::Write(output));
}

/// Expands a leading `~/`, since no shell has seen the line.
pub(crate) fn expand_home(path: &str) -> PathBuf {
    match (path.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}
