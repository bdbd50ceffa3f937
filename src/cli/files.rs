//! The subcommands that read a capture from a file.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use indicatif::{ProgressBar, ProgressStyle};
use nix::sys::signal::SigSet;

use super::args::{ExportArgs, InputArgs, OpenArgs, ReportArgs, ViewArgs};
use super::plain::{Lines, stdout};
use super::screen::{self, Screen};
use super::{CommandResult, Failure, remark, unless_pipe_closed};
use crate::capture::{Flaw, Input, Inputs, OutputError, Receiver, is_terminal};
use crate::engine::{Engine, Record, Settings, Shared};
use crate::export::{Detail, Export, ExportError, Reporter, Written};
use crate::model::FindingKind;
use crate::service::{Notice, Service, USUAL_ENDINGS, is_ignored};
use crate::store::{Retention, Spill, Topic};
use crate::ui::{Loaded, Remote, Source};

/// A smaller file gets no progress bar, because it is read before the bar could be seen.
const WORTH_A_BAR: u64 = 8 << 20;

fn input(args: &InputArgs) -> Result<Input, Failure> {
    Ok(Input::open(&args.file, args.host_dump.as_deref())?)
}

fn settings(args: &InputArgs) -> Result<Settings, Failure> {
    args.explain.settings(args.part.part()?)
}

fn engine(args: &InputArgs, retention: Retention) -> Result<Engine, Failure> {
    let mut engine = Engine::new(retention, None);
    engine.settings = settings(args)?;
    Ok(engine)
}

fn inputs(args: &InputArgs) -> Inputs {
    Inputs::of(
        [&args.file]
            .into_iter()
            .chain(&args.host_dump)
            .chain(&args.explain.model),
    )
}

pub(super) fn unreadable(path: &Path, why: &io::Error) -> Failure {
    Failure::Failed(format!("cannot read {}: {why}", path.display()))
}

/// The bar is hidden unless the standard error is a terminal and the file is large.
fn progress_bar(input: &Input, is_wanted: bool) -> ProgressBar {
    if !is_wanted || input.size <= WORTH_A_BAR || !io::stderr().is_terminal() {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{percent:>3}% [{wide_bar}] {bytes_per_sec}")
        .expect("the template is valid");
    ProgressBar::new(input.size).with_style(style.progress_chars("=> "))
}

/// Plays the input, moving `bar` along and clearing it at the end.
fn replay(input: Input, bar: &ProgressBar, receiver: Receiver<'_>) -> io::Result<()> {
    let read = Arc::clone(&input.progress);
    let is_shown = !bar.is_hidden();
    let replayed = input.replay(&mut |record| {
        if is_shown {
            bar.set_position(read.load(Ordering::Relaxed));
        }
        receiver(record)
    });
    bar.finish_and_clear();
    replayed
}

pub(crate) fn report(args: &ReportArgs) -> CommandResult {
    let mut engine = engine(&args.input, Retention::Totals)?;
    let input = input(&args.input)?;
    let detail = Detail {
        is_full: args.full,
        top: args.form.top(),
    };
    engine.add_tap(Reporter::new(stdout()?, args.form.form(), detail));
    let bar = progress_bar(&input, true);
    replay(input, &bar, &mut |record| engine.replay(record))
        .map_err(|why| unreadable(&args.input.file, &why))?;
    engine.close_all(engine.now());
    engine.check_models()?;
    unless_pipe_closed(engine.finish())?;
    Ok(ExitCode::SUCCESS)
}

pub(crate) fn export(args: &ExportArgs) -> CommandResult {
    let usage = |why: ExportError| Failure::Usage(why.to_string());
    let format = args.checked_format()?;
    let settings = settings(&args.input)?;
    let input = input(&args.input)?;
    let to_terminal = is_terminal(&args.output);
    let export = match Export::create(
        &args.output,
        format,
        args.force,
        &inputs(&args.input),
        settings,
    ) {
        Err(why @ (ExportError::FolderToStdout | ExportError::Output(OutputError::IsInput(_)))) => {
            return Err(usage(why));
        }
        other => other?,
    };

    if let Some(capture) = args.capture {
        export.choose_capture(capture);
    }

    let bar = progress_bar(&input, !to_terminal);
    let is_decided = Arc::<AtomicBool>::default();
    if !export.is_stream() {
        end_on_signal(Arc::clone(&is_decided), bar.clone())?;
    }
    let written = export.run(|receiver| replay(input, &bar, receiver));
    if is_decided.swap(true, Ordering::SeqCst) {
        return Ok(ExitCode::FAILURE);
    }

    match written.and_then(Written::publish) {
        Ok(exported) => {
            for warning in exported.warnings {
                remark(format_args!("warning: {warning}"));
            }
        }
        Err(ExportError::Output(OutputError::Unwritable { why, .. }))
            if why.kind() == io::ErrorKind::BrokenPipe => {}
        Err(why) => return Err(why.into()),
    }
    Ok(ExitCode::SUCCESS)
}

/// Lets a signal end an export at once. Whichever of the signal and the finished export sets `is_decided`
/// first wins, so that a folder is never left half replaced.
fn end_on_signal(is_decided: Arc<AtomicBool>, bar: ProgressBar) -> nix::Result<()> {
    // `sigwait` would receive even a signal that is ignored, as SIGHUP is under nohup.
    let signals: SigSet = USUAL_ENDINGS
        .into_iter()
        .filter(|signal| !is_ignored(*signal as i32))
        .collect();
    signals.thread_block()?;
    std::thread::spawn(move || {
        if signals.wait().is_ok() && !is_decided.swap(true, Ordering::SeqCst) {
            bar.finish_and_clear();
            remark("interrupted, so nothing was written");
            std::process::exit(1);
        }
    });
    Ok(())
}

pub(crate) fn open(args: &OpenArgs) -> CommandResult {
    let input = input(&args.input)?;
    if args.view.is_plain() {
        return print(input, &args.input, &args.view);
    }
    // Default to /var/tmp: the spill file exists to save memory, and /tmp is often held in memory.
    let spill =
        Spill::in_folder(std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from));
    let retention = Retention::History {
        memory: args.view.memory,
        spill: Some(spill),
    };
    let engine = engine(&args.input, retention)?.into_shared();
    let (service, handle) = Service::new()?;
    let source = Source {
        label: input.name.clone(),
        waiting: vec![format!("No target is in {} so far.", input.name)],
        loading: Some((Arc::clone(&input.progress), input.size)),
        ..Source::default()
    };
    let screen = Screen::start(&args.view, &engine, source, &handle);
    screen::watch_for_hang_up(handle);
    let (loader, remote) = (Arc::clone(&engine), screen.remote());
    let inputs = inputs(&args.input);
    std::thread::spawn(move || {
        let flaws = load(input, &loader, &remote);
        remote.loaded(Loaded { inputs, flaws });
    });
    screen.run_to_end(service, engine)?;
    Ok(ExitCode::SUCCESS)
}

/// Reads the whole file into the engine, and returns what was wrong with it.
fn load(input: Input, engine: &Shared, remote: &Remote) -> Vec<Flaw> {
    /// A damaged file can have a flaw in each block. A target lists far fewer than this as findings.
    const MAX_FLAWS: usize = 1024;
    let progress = Arc::clone(&input.progress);
    let mut flaws = Vec::new();
    let mut apply = |record: &Record<'_>| {
        if let Record::Flaw { kind, message } = *record
            && flaws.len() < MAX_FLAWS
        {
            flaws.push(Flaw {
                before: engine.lock().store.packets.extent().end,
                kind,
                message: message.into(),
            });
        }
        Engine::load(engine, record);
        remote.notify(Notice::Changed);
        ControlFlow::Continue(())
    };
    if let Err(why) = input.replay(&mut apply) {
        let message = format!("the file could not be read to its end: {why}");
        _ = apply(&Record::Flaw {
            kind: FindingKind::CutOff,
            message: &message,
        });
    }

    let mut engine = engine.lock();
    let now = engine.now();
    if let Some(why) = engine.store.packets.spill_error.take() {
        let warning = format!(
            "the oldest packets could not be set aside on disk ({why}); TMPDIR or --memory can make room"
        );
        engine.note(now, Topic::Warning, warning);
    }
    engine.close_all(now);
    if let Err(why) = engine.check_models() {
        engine.note(now, Topic::Warning, why.to_string());
    }
    progress.store(u64::MAX, Ordering::Relaxed);
    remote.notify(Notice::Changed);
    flaws
}

/// A file's events and packets, as plain mode would have printed them.
fn print(input: Input, args: &InputArgs, view: &ViewArgs) -> CommandResult {
    let mut engine = engine(args, Retention::Totals)?;
    let lines = Lines::attach(view, view.detail(false), &mut engine, None)?;
    input
        .replay(&mut |record| engine.replay(record))
        .map_err(|why| unreadable(&args.file, &why))?;
    engine.finish().and(lines.close(false))?;
    engine.check_models()?;
    Ok(ExitCode::SUCCESS)
}
