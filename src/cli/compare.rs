//! `gatorscope compare`.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use super::args::CompareArgs;
use super::plain::stdout;
use super::screen::{self, Screen};
use super::{CommandResult, Failure, remark, unless_pipe_closed};
use crate::capture::Input;
use crate::engine::{Engine, Settings, UnusedModel};
use crate::export::comparison;
use crate::query::compare::{Comparison, DEFAULT_THRESHOLD, Side, Verdict};
use crate::service::Service;
use crate::store::Retention;
use crate::ui::{App, Theme};

/// The exit status when `--fail-over` finds a regression.
const REGRESSION: u8 = 3;

/// Reads a capture, and returns its name, its timings, and the models that none of its networks was made from.
fn read(path: &Path, settings: &Settings) -> Result<(String, Side, Vec<UnusedModel>), Failure> {
    let input = Input::open(path, None)?;
    let name = input.name.clone();
    let mut engine = Engine::new(Retention::Totals, None);
    engine.settings = settings.clone();

    let mut unused_models = Vec::new();
    let side = Side::read(engine, |engine| {
        let played = input.replay(&mut |record| engine.replay(record));
        played.map_err(|why| super::files::unreadable(path, &why))?;
        engine.close_all(engine.now());
        unused_models = engine.unused_models().collect();
        Ok::<_, Failure>(())
    })?;
    Ok((name, side, unused_models))
}

fn wants_screen(args: &CompareArgs) -> bool {
    let form = &args.form;
    let wants_text =
        args.plain || form.json || form.markdown || form.top.is_some() || args.fail_over.is_some();
    !wants_text && io::stdout().is_terminal()
}

fn show(comparison: Comparison, names: [String; 2], args: &CompareArgs) -> CommandResult {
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
    let settings = args.explain.settings(args.part.part()?)?;
    let (before, after) = std::thread::scope(|scope| {
        let before = scope.spawn(|| read(&args.before, &settings));
        let after = read(&args.after, &settings);
        (before.join().expect("input never causes a panic"), after)
    });
    let (before_name, before, unused_before) = before?;
    let (after_name, after, unused_after) = after?;
    // Each side may have a model of its own, so a model is an error only if neither side uses it.
    for unused in unused_before {
        if unused_after.iter().any(|other| other.place == unused.place) {
            return Err(unused.into());
        }
    }

    let comparison = Comparison::of(&before, &after, args.fail_over.unwrap_or(DEFAULT_THRESHOLD));
    // An empty capture is an error. It is printed as text, because a screen would hide the message.
    if wants_screen(args) && !before.is_empty() && !after.is_empty() {
        return show(comparison, [before_name, after_name], args);
    }
    let names = [before_name.as_str(), &after_name];
    let text = comparison::write(&comparison, names, args.form.form(), args.form.top());
    unless_pipe_closed(stdout()?.write_all(text.as_bytes()))?;

    for (name, side) in names.into_iter().zip([&before, &after]) {
        if side.is_empty() {
            let why = match settings.part.is_whole() {
                true => "; record with --timeline".into(),
                false => format!(" when counted {}", settings.part),
            };
            return Err(Failure::Failed(format!(
                "{name} has no layer timings to compare{why}"
            )));
        }
        if side.has_holes() && args.fail_over.is_some() {
            return Err(Failure::Failed(format!(
                "{name} has holes, so it can neither pass nor fail; its report lists them"
            )));
        }
    }
    if !comparison.has_pairs() && args.fail_over.is_some() {
        return Err(Failure::Failed(
            "no network is in both captures, so nothing was compared".into(),
        ));
    }
    if comparison.verdict == Verdict::Slower && args.fail_over.is_some() {
        // The result has gone to a file, so a CI job's log would not say why it failed.
        if !io::stdout().is_terminal() {
            remark(comparison.answer());
        }
        return Ok(ExitCode::from(REGRESSION));
    }
    Ok(ExitCode::SUCCESS)
}
