//! A live capture, from checking its options to the exit status.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{SigHandler, Signal, raise, signal};

use super::args::LiveArgs;
use super::plain::Lines;
use super::screen::{self, Screen};
use super::sources::LiveSource;
use super::{Failure, Outcome, remark};
use crate::capture::{Recording, create_new, is_special};
use crate::engine::{Engine, Live};
use crate::model::units;
use crate::script::{self, Script, Step};
use crate::service::{self, Ending, Handle, Notice, Plan, Program, ProgramOutput, Service, now};
use crate::store::{Retention, Topic};
use crate::ui::Source;

pub fn run(args: &LiveArgs, source: impl FnOnce() -> Result<LiveSource, Failure>) -> Outcome {
    let script =
        args.file.as_deref().map(Script::load).transpose().map_err(|why| Failure::Usage(why.to_string()))?;
    script
        .iter()
        .flat_map(|script| &script.warnings)
        .for_each(|warning| remark(format_args!("warning: {warning}")));
    let is_plain = args.view.is_plain() || script.is_some();
    // Opening a pipe waits for its reader, so it comes while a signal can still end us.
    let pipe = args.write.as_deref().filter(|path| is_special(path));
    let pipe = pipe.map(|path| create_new(path, false)).transpose()?;
    // Before anything can connect, so that no signal finds a target unprotected.
    let (service, handle) = Service::new()?;
    let LiveSource { listeners, dial, welcome, program, label, waiting, demo } = source()?;

    // Before the recording is created, so that a slip of the hand replaces nothing.
    if let Some(name) = program.first().filter(|name| which::which(name).is_err()) {
        return Err(Failure::Failed(format!(
            "cannot start {}: it is not found, or is not executable",
            name.display()
        )));
    }

    let selected = match &demo {
        Some((_, usual)) if args.select.is_empty() && script.is_none() => script::parse_patterns(&[usual])?,
        _ => args.select.clone(),
    };
    let opening = (!selected.is_empty()).then_some(Step::Set { period: args.period, counters: selected });
    let live = Live { welcome, opening, script: script.map(|script| script.steps.into()) };
    let retention = if is_plain {
        Retention::Totals
    } else {
        Retention::History { memory: args.view.memory, spill: None }
    };
    let mut engine = Engine::new(retention, Some(live));
    let recording = start_recording(args, pipe, &mut engine, &handle)?;
    let lines = is_plain.then(|| Lines::attach(&args.view, &mut engine, Some(handle.clone()))).transpose()?;
    engine.note(now(), Topic::Note, waiting.first().cloned().unwrap_or_default());
    let engine = engine.into_shared();

    let output = match (is_plain, args.view.json) {
        (false, _) => ProgramOutput::Log,
        (true, false) => ProgramOutput::Ours,
        (true, true) => ProgramOutput::OurErrors,
    };
    let program = program.split_first().map(|(name, arguments)| Program {
        name: name.clone(),
        arguments: arguments.into(),
        output,
    });
    let has_failed = recording.as_ref().map(|(_, has_failed)| Arc::clone(has_failed));
    let shown = Source {
        label,
        waiting,
        period: args.period,
        charted: args.select.clone(),
        recording: has_failed,
        loading: None,
    };
    let screen = (!is_plain).then(|| Screen::start(&args.view, &engine, shown, &handle));
    screen::watch_for_hang_up(handle.clone());
    if let Some((demo, _)) = demo {
        std::thread::spawn(move || {
            demo().unwrap_or_else(|why| handle.warn(format!("the demo target has stopped: {why}")))
        });
    }
    let remote = screen.as_ref().map(Screen::remote);
    let served = service.run(
        Arc::clone(&engine),
        Plan { listeners, dial, program, is_unattended: is_plain },
        move |notice| match &remote {
            Some(remote) => remote.notify(notice),
            None if notice == Notice::Suspend => raise(Signal::SIGSTOP).unwrap_or_default(),
            None => {}
        },
    );

    let is_hurried = served.as_ref().is_ok_and(|outcome| outcome.ending == Ending::Signalled);
    let finished = engine.lock().finish();
    let recorded = recording.map_or(Ok(()), |(recording, _)| recording.finish());
    let recorded = recorded.map_err(|why| Failure::Failed(format!("the recording is incomplete: {why}")));
    hurry(is_hurried);
    let shown = screen.map_or(Ok(()), |screen| screen.close(is_hurried));
    let printed = lines.map_or(Ok(()), |lines| lines.close(is_hurried));
    let status = farewell(served?)?;
    recorded?;
    finished.and(shown).and(printed)?;
    Ok(status)
}

/// Also returns the flag that is raised if the recording fails.
fn start_recording(
    args: &LiveArgs,
    pipe: Option<File>,
    engine: &mut Engine,
    handle: &Handle,
) -> Result<Option<(Recording, Arc<AtomicBool>)>, Failure> {
    let Some(path) = &args.write else { return Ok(None) };
    if path.as_os_str() == "-" {
        return Err(Failure::Usage(
            "-w needs a file name; the standard output has the screen or the lines".into(),
        ));
    }
    let (has_failed, handle) = (Arc::new(AtomicBool::new(false)), handle.clone());
    let flag = Arc::clone(&has_failed);
    let file = pipe.map_or_else(|| create_new(path, args.force), Ok)?;
    let (recorder, recording) = Recording::start(file, move |trouble| {
        flag.store(true, Ordering::Relaxed);
        handle.warn(trouble);
    })?;
    engine.add_tap(recorder);
    Ok(Some((recording, has_failed)))
}

/// The targets and the recording are safe now, so only a stalled terminal or pipe can keep us.
/// After a signal that must not; otherwise we wait, and the next signal ends it.
pub fn hurry(is_hurried: bool) {
    const LAST_WORDS: Duration = Duration::from_millis(700);
    for ending in [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].into_iter().filter(|_| !is_hurried) {
        // SAFETY: the default disposition runs no code of ours.
        _ = unsafe { signal(ending, SigHandler::SigDfl) };
    }
    if is_hurried {
        std::thread::spawn(|| {
            std::thread::sleep(LAST_WORDS);
            crate::ui::release_terminal();
            std::process::exit(1);
        });
    }
}

fn farewell(outcome: service::Outcome) -> Outcome {
    let why_not = |why: io::Error| {
        Failure::Failed(format!(
            "could not keep the applications' connections open, which may end them: {why}"
        ))
    };
    if let kept @ 1.. = outcome.kept.map_err(why_not)? {
        remark(format_args!(
            "{} left with a background reader, so that no application is harmed",
            units::count(kept, "connection")
        ));
    }
    match (outcome.failure, outcome.ending) {
        (Some(why), _) => Err(Failure::Failed(why)),
        (None, Ending::Crashed) => {
            Err(Failure::Failed("the capture ended with the crash reported above".into()))
        }
        // As a shell reports it.
        (None, Ending::ProgramExited(status)) => Ok(ExitCode::from(
            status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
        )),
        (None, _) => Ok(ExitCode::SUCCESS),
    }
}
