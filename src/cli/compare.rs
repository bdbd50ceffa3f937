//! `gatorscope compare`, and the showing of a comparison, which `bench` shares.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use super::args::{CompareArgs, GateArgs};
use super::plain::stdout;
use super::screen::{self, Screen};
use super::{CommandResult, Failure, config, remark, unless_pipe_closed};
use crate::capture::Input;
use crate::engine::{Engine, Settings, UnusedModel};
use crate::export::comparison::{self, Rows};
use crate::query::compare::{Comparison, DEFAULT_THRESHOLD, Flaw, Gate, Side};
use crate::service::Service;
use crate::store::Retention;
use crate::ui::{App, Theme};

/// One side, as far as it has been read.
#[derive(Default)]
pub(super) struct Reading {
    /// What the output calls it.
    pub(super) name: String,
    pub(super) side: Side,
    /// The models that none of the last capture's networks was made from.
    unused_models: Vec<UnusedModel>,
}

impl Reading {
    pub(super) fn named(name: String) -> Self {
        Self {
            name,
            ..Self::default()
        }
    }

    /// Adds a capture's processes.
    pub(super) fn add(&mut self, path: &Path, settings: &Settings) -> Result<(), Failure> {
        let input = Input::open(path, None)?;
        if self.name.is_empty() {
            self.name.clone_from(&input.name);
        }
        let mut engine = Engine::new(Retention::Totals, None);
        engine.settings = settings.clone();

        self.side = std::mem::take(&mut self.side).read_more(engine, |engine| {
            let played = input.replay(&mut |record| engine.replay(record));
            played.map_err(|why| super::files::unreadable(path, &why))?;
            engine.close_all(engine.now());
            self.unused_models = engine.unused_models().collect();
            Ok::<_, Failure>(())
        })?;
        Ok(())
    }
}

fn wants_screen(args: &GateArgs) -> bool {
    let form = &args.form;
    // As settings, these two say how many rows any text has. Only typing them asks for text.
    let counts_rows = args.full && !config::is_from_file("full")
        || form.top.is_some() && !config::is_from_file("top");
    let wants_text =
        args.plain || counts_rows || form.json || form.markdown || args.fail_over.is_some();
    !wants_text && io::stdout().is_terminal()
}

fn show(comparison: Comparison, names: [String; 2], args: &GateArgs) -> CommandResult {
    let (service, handle) = Service::new()?;
    let theme = Theme::from_environment(args.ascii, false);
    let screen = Screen::show(&handle, !args.no_mouse, move || {
        App::of_comparison(comparison, names, theme)
    });
    screen::watch_for_hang_up(handle);

    screen.run_to_end(service, Engine::new(Retention::Totals, None).into_shared())?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn run(args: &CompareArgs) -> CommandResult {
    if [&args.before, &args.after] == [Path::new("-"); 2] {
        return Err(Failure::Usage(
            "only one capture can come from the standard input".into(),
        ));
    }
    let settings = args.gate.explain.settings(args.gate.part.part()?)?;
    let [mut before, mut after] = <[Reading; 2]>::default();
    std::thread::scope(|scope| {
        let earlier = scope.spawn(|| before.add(&args.before, &settings));
        let later = after.add(&args.after, &settings);
        earlier
            .join()
            .expect("input never causes a panic")
            .and(later)
    })?;
    conclude([before, after], &args.gate, &settings)
}

pub(super) fn compare([before, after]: &[Reading; 2], args: &GateArgs) -> Comparison {
    let threshold = args.fail_over.unwrap_or(DEFAULT_THRESHOLD);
    Comparison::of(&before.side, &after.side, threshold)
}

/// Shows or prints the comparison, and gives the exit status.
pub(super) fn conclude(sides: [Reading; 2], args: &GateArgs, settings: &Settings) -> CommandResult {
    let comparison = compare(&sides, args);
    let [before, after] = sides;
    // Each side may have a model of its own, so a model is an error only if neither side uses it.
    for unused in before.unused_models {
        if after
            .unused_models
            .iter()
            .any(|it| it.place == unused.place)
        {
            return Err(unused.into());
        }
    }

    // An empty capture is an error. It is printed as text, because a screen would hide the message.
    let names = [before.name, after.name];
    let is_empty = comparison.warnings.iter().any(|it| it.flaw == Flaw::Empty);
    if wants_screen(args) && !is_empty {
        return show(comparison, names, args);
    }
    let rows = match args.form.top() {
        Some(top) => Rows::First(top),
        None if args.full => Rows::First(usize::MAX),
        None => Rows::Changed,
    };
    let text = comparison::write(&comparison, &names, args.form.form(), rows);
    unless_pipe_closed(stdout()?.write_all(text.as_bytes()))?;

    if args.fail_over.is_none() && !is_empty {
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(warning) = comparison.warnings.first() {
        let name = &names[warning.side];
        return Err(Failure::Failed(match warning.flaw {
            Flaw::Failed => format!("{name} cannot pass, because its program failed"),
            Flaw::Holes => {
                format!(
                    "{name} is missing data, so it can neither pass nor fail; its report says what is missing"
                )
            }
            Flaw::Empty if settings.part.is_whole() => {
                format!("{name} has no layer timings to compare; record with --timeline")
            }
            Flaw::Empty => format!(
                "{name} has no layer timings to compare when counted {}",
                settings.part
            ),
        }));
    }
    // The result has gone to a file, so a CI job's log would not say why it failed.
    if comparison.gate() != Gate::Passed && !io::stdout().is_terminal() {
        remark(comparison.answer());
    }
    Ok(ExitCode::from(comparison.gate() as u8))
}
