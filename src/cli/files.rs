//! The subcommands that read a capture from a file.

use std::io::{self, IsTerminal};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use nix::sys::signal::{SigSet, Signal};
use parking_lot::MutexGuard;

use super::args::{ExportArgs, InputArgs, OpenArgs, ReportArgs, ViewArgs};
use super::plain::{Lines, stdout};
use super::screen::{self, Screen};
use super::{Failure, Outcome, live, remark, unless_pipe_closed};
use crate::capture::{Input, OutputError};
use crate::engine::{Engine, Shared};
use crate::export::{Export, ExportError, Format, Reporter, Style};
use crate::service::{Ending, Notice, Plan, Service};
use crate::store::{Retention, Spill, Topic};
use crate::ui::{Remote, Source};

/// A smaller file is read before a progress bar could be seen.
const WORTH_A_BAR: u64 = 8 << 20;

fn input(args: &InputArgs) -> Result<Input, Failure> {
    Ok(Input::open(&args.file, args.host_dump.as_deref())?)
}

fn unreadable(args: &InputArgs, why: &io::Error) -> Failure {
    Failure::Failed(format!("cannot read {}: {why}", args.file.display()))
}

/// Returns what to call as the input is read. It draws only on a terminal, and clears itself.
fn progress(input: &Input, is_wanted: bool) -> impl FnMut() + use<> {
    let bar = (is_wanted && input.size > WORTH_A_BAR && io::stderr().is_terminal()).then(|| {
        let style = ProgressStyle::with_template("{percent:>3}% [{wide_bar}] {bytes_per_sec}")
            .expect("the template is valid");
        ProgressBar::new(input.size)
            .with_style(style.progress_chars("=> "))
            .with_finish(ProgressFinish::AndClear)
    });
    let read = Arc::clone(&input.progress);
    move || bar.iter().for_each(|bar| bar.set_position(read.load(Ordering::Relaxed)))
}

pub fn report(args: &ReportArgs) -> Outcome {
    let (input, mut engine) = (input(&args.input)?, Engine::new(Retention::Totals, None));
    engine.add_tap(Reporter::new(stdout()?, if args.json { Style::Json } else { Style::Text }));
    let mut tick = progress(&input, true);
    let replayed = input.replay(&mut |record| {
        tick();
        engine.replay(record)
    });
    drop(tick);
    replayed.map_err(|why| unreadable(&args.input, &why))?;
    unless_pipe_closed(engine.finish())?;
    Ok(ExitCode::SUCCESS)
}

pub fn export(args: &ExportArgs) -> Outcome {
    let usage = |why: ExportError| Failure::Usage(why.to_string());
    let format = args.format.map_or_else(|| Format::of(&args.output), Ok).map_err(usage)?;
    let (input, to_stdout) = (input(&args.input)?, args.output.as_os_str() == "-");
    if to_stdout && io::stdout().is_terminal() && matches!(format, Format::Perfetto | Format::Pcapng) {
        return Err(Failure::Usage("that format is binary, so it is not written to a terminal".into()));
    }
    if args
        .output
        .canonicalize()
        .is_ok_and(|output| args.input.file.canonicalize().is_ok_and(|input| input.starts_with(output)))
    {
        return Err(Failure::Usage(format!("{} is the input, so it is not replaced", args.output.display())));
    }
    let export = Export::create(&args.output, format, args.force).map_err(|why| match why {
        ExportError::FolderToStdout => usage(why),
        other => other.into(),
    })?;
    let is_interrupted = if export.needs_cleanup() { catch_termination()? } else { Arc::default() };
    let mut tick = progress(&input, !(to_stdout && io::stdout().is_terminal()));
    let go_on = move || {
        tick();
        !is_interrupted.load(Ordering::Relaxed)
    };
    match export.run(|receiver| input.replay(receiver), go_on) {
        Ok(exported) => exported.flaws.iter().for_each(|flaw| remark(format_args!("warning: {flaw}"))),
        Err(ExportError::Output(OutputError::Unwritable { why, .. }))
            if why.kind() == io::ErrorKind::BrokenPipe => {}
        Err(why) => return Err(why.into()),
    }
    Ok(ExitCode::SUCCESS)
}

/// Turns the first terminating signal into a flag, so that there is time to clean up. A second ends us.
fn catch_termination() -> nix::Result<Arc<AtomicBool>> {
    let (signals, caught) =
        (SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]), Arc::<AtomicBool>::default());
    signals.thread_block()?;
    let flag = Arc::clone(&caught);
    std::thread::spawn(move || {
        flag.store(signals.wait().is_ok(), Ordering::Relaxed);
        signals.wait().map(|_| std::process::exit(1))
    });
    Ok(caught)
}

pub fn open(args: &OpenArgs) -> Outcome {
    let input = input(&args.input)?;
    if args.view.is_plain() {
        return print(input, &args.input, &args.view);
    }
    // /tmp is often in memory, which is what the spill is meant to spare.
    let spill = Spill::in_folder(std::env::var_os("TMPDIR").map_or("/var/tmp".into(), PathBuf::from));
    let engine =
        Engine::new(Retention::History { memory: args.view.memory, spill: Some(spill) }, None).into_shared();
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
    std::thread::spawn(move || load(input, &loader, &remote));
    // The service has no sockets here, but it is what takes the signals.
    let remote = screen.remote();
    let outcome = service.run(engine, Plan::default(), move |notice| remote.notify(notice));
    let is_hurried = outcome.as_ref().is_ok_and(|outcome| outcome.ending == Ending::Signalled);
    live::hurry(is_hurried);
    screen.close(is_hurried)?;
    Ok(outcome.map(|_| ExitCode::SUCCESS)?)
}

fn load(input: Input, engine: &Shared, remote: &Remote) {
    let progress: Arc<AtomicU64> = Arc::clone(&input.progress);
    let replayed = input.replay(&mut |record| {
        let mut engine = engine.lock();
        engine.apply(record);
        MutexGuard::unlock_fair(engine);
        remote.notify(Notice::Changed);
        ControlFlow::Continue(())
    });
    let mut engine = engine.lock();
    let spilled = engine.store.packets.spill_error.take().map(|why| {
        format!("the oldest packets could not be set aside on disk ({why}); TMPDIR or --memory can make room")
    });
    let warnings = replayed
        .err()
        .map(|why| format!("the file could not be read to its end: {why}"))
        .into_iter()
        .chain(spilled);
    let now = engine.now();
    warnings.for_each(|warning| engine.note(now, Topic::Warning, warning));
    engine.close_all(now);
    progress.store(u64::MAX, Ordering::Relaxed);
    remote.notify(Notice::Changed);
}

/// A file's events and packets, as plain mode would have printed them.
fn print(input: Input, args: &InputArgs, view: &ViewArgs) -> Outcome {
    let mut engine = Engine::new(Retention::Totals, None);
    let lines = Lines::attach(view, &mut engine, None)?;
    input.replay(&mut |record| engine.replay(record)).map_err(|why| unreadable(args, &why))?;
    engine.finish().and(lines.close(false))?;
    Ok(ExitCode::SUCCESS)
}
