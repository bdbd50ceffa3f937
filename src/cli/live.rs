//! A live capture, from checking its options to the exit status.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use nix::sys::signal::{Signal, raise};

use super::args::LiveArgs;
use super::plain::Lines;
use super::screen::{self, Screen};
use super::sources::{Launch, LiveSource};
use super::{CommandResult, Failure, remark};
use crate::capture::{Inputs, Recording, create_new, is_special};
use crate::engine::{Engine, Live};
use crate::model::Part;
use crate::model::{Phase, units};
use crate::script::{self, Script, Step};
use crate::service::{
    self, Ending, Handle, Leaving, Notice, Program, ProgramOutput, Service, ServiceConfig, now,
};
use crate::store::{Retention, Topic};
use crate::ui::{Remote, Source};

pub(crate) fn run(
    args: &LiveArgs,
    source: impl FnOnce() -> Result<LiveSource, Failure>,
) -> CommandResult {
    let script = args
        .file
        .as_deref()
        .map(Script::load)
        .transpose()
        .map_err(|why| Failure::Usage(why.to_string()))?;
    for warning in script.iter().flat_map(|script| &script.warnings) {
        remark(format_args!("warning: {warning}"));
    }
    let settings = args.explain.settings(Part::default())?;
    let is_plain = args.view.is_plain() || script.is_some();
    // Opening a pipe waits for its reader, so it comes while a signal can still end us.
    let pipe = args.write.as_deref().filter(|path| is_special(path));
    let pipe = pipe.map(|path| create_new(path, false)).transpose()?;
    // Before anything can connect, so that no signal finds a target unprotected.
    let (service, handle) = Service::new()?;
    let LiveSource {
        listeners,
        dial,
        welcome,
        gatord,
        mut inputs,
        program,
        armnn_name,
        label,
        waiting,
        demo,
    } = source()?;

    // Before the recording is created, so that a slip of the hand replaces nothing.
    inputs.extend(args.file.clone());
    if let Some(Launch { name, .. }) = &program {
        let not_found = |_| {
            Failure::Failed(format!(
                "cannot start {}: it is not found, or is not executable",
                name.display()
            ))
        };
        inputs.push(which::which(name).map_err(not_found)?);
    }
    if let Some(path) = &args.write {
        Inputs::of(&inputs).check(path)?;
    }

    let selected = match &demo {
        Some((_, usual)) if args.select.is_empty() && script.is_none() => {
            script::parse_patterns(&[usual])?
        }
        _ => args.select.clone(),
    };
    let opening = (!selected.is_empty()).then_some(Step::Set {
        period: args.period,
        counters: selected,
    });
    let live = Live {
        welcome,
        gatord,
        opening,
        script: script.map(|script| script.steps.into()),
    };
    let retention = if is_plain {
        Retention::Totals
    } else {
        Retention::History {
            memory: args.view.memory,
            spill: None,
        }
    };
    let mut engine = Engine::new(retention, Some(live));
    engine.settings = settings;
    let new_recording = args
        .write
        .as_deref()
        .filter(|path| path.symlink_metadata().is_err());
    let recording = start_recording(args, pipe, &mut engine, &handle)?;
    let lines = is_plain
        .then(|| Lines::attach(&args.view, &mut engine, Some(handle.clone())))
        .transpose()?;
    engine.note(
        now(),
        Topic::Note,
        waiting.first().cloned().unwrap_or_default(),
    );
    let engine = engine.into_shared();

    let output = match (is_plain, args.view.json) {
        (false, _) => ProgramOutput::Log,
        (true, false) => ProgramOutput::Ours,
        (true, true) => ProgramOutput::OurErrors,
    };
    let program = program.map(
        |Launch {
             name,
             arguments,
             speaks,
             preload,
         }| Program {
            name,
            arguments,
            output,
            speaks,
            preload,
        },
    );
    let has_failed = recording
        .as_ref()
        .map(|(_, has_failed)| Arc::clone(has_failed));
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
    let on_leaving = Some(explain_leaving(remote.clone()));
    let served = service.run(
        Arc::clone(&engine),
        ServiceConfig {
            listeners,
            dial,
            program,
            armnn_name,
            is_unattended: is_plain,
            on_leaving,
        },
        move |notice| match (&remote, notice) {
            (Some(remote), _) => remote.notify(notice),
            (None, Notice::Suspend) => raise(Signal::SIGSTOP).unwrap_or_default(),
            (None, Notice::Changed) => {}
        },
    );

    let was_signalled = served
        .as_ref()
        .is_ok_and(|outcome| outcome.ending == Ending::Signalled);
    let sleep = longest_sleep(&engine.lock());
    let finished = engine.lock().finish();
    if !was_signalled {
        service::allow_termination();
    }
    let recorded = match recording {
        None => Ok(()),
        Some((recording, _)) if served.is_err() => abandon(recording, new_recording),
        Some((recording, _)) if was_signalled => recording.finish_within(Duration::from_secs(1)),
        Some((recording, _)) => {
            explain_if_slow("waiting for the recording's disk; Ctrl-C gives up", || {
                recording.finish()
            })
        }
    };
    let recorded =
        recorded.map_err(|why| Failure::Failed(format!("the recording is incomplete: {why}")));
    limit_exit_time(was_signalled);
    let shown = screen.map_or(Ok(()), |screen| screen.close(was_signalled));
    let printed = lines.map_or(Ok(()), |lines| lines.close(was_signalled));
    let status = farewell(served?, sleep)?;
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
    let Some(path) = &args.write else {
        return Ok(None);
    };
    if path.as_os_str() == "-" {
        return Err(Failure::Usage(
            "-w needs a file name; the standard output has the screen or the lines".into(),
        ));
    }
    let has_failed = Arc::new(AtomicBool::new(false));
    let handle = handle.clone();
    let flag = Arc::clone(&has_failed);
    let file = pipe.map_or_else(|| create_new(path, args.force), Ok)?;
    let (recorder, recording) = Recording::start(file, move |trouble| {
        flag.store(true, Ordering::Relaxed);
        handle.warn(trouble);
    })?;
    engine.add_tap(recorder);
    Ok(Some((recording, has_failed)))
}

/// A run that never began leaves an old file as it was, and no new one.
fn abandon(recording: Recording, new_file: Option<&Path>) -> io::Result<()> {
    recording.abandon()?;
    new_file.map_or(Ok(()), std::fs::remove_file)
}

fn explain_if_slow<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    let (_working, done) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if done.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
            remark(what);
        }
    });
    work()
}

/// The targets and the recording are safe now, so only a stalled terminal or pipe can keep us.
/// After a signal that must not; otherwise we wait, and the next signal ends it.
pub(crate) fn limit_exit_time(was_signalled: bool) {
    const LAST_WORDS: Duration = Duration::from_millis(700);
    if !was_signalled {
        return service::allow_termination();
    }
    std::thread::spawn(|| {
        std::thread::sleep(LAST_WORDS);
        crate::ui::release_terminal();
        std::process::exit(1);
    });
}

fn explain_leaving(screen: Option<Remote>) -> Box<dyn Fn(Leaving)> {
    Box::new(move |leaving| match (leaving, &screen) {
        (Leaving::Begun, Some(screen)) => screen.close(),
        (Leaving::Begun, None) => {}
        // On a thread of its own, because the service must not wait for a stalled terminal.
        (Leaving::Waiting(what), _) => _ = std::thread::spawn(move || remark(what)),
    })
}

/// How long a target that is still running may yet be held up by a period that we set.
fn longest_sleep(engine: &Engine) -> Option<Duration> {
    let running = engine
        .each_target()
        .filter(|target| target.phase != Phase::Closed);
    running
        .map(|target| target.asleep_until.since(now()))
        .max()
        .filter(|sleep| *sleep > Duration::from_secs(1))
}

/// Says what became of the connections that were still open.
pub(crate) fn report_hand_over(
    handed_over: io::Result<usize>,
    sleep: Option<Duration>,
) -> Result<(), Failure> {
    let handed_over = handed_over.map_err(|why| {
        Failure::Failed(format!(
            "could not keep the applications' connections open, which may end them: {why}"
        ))
    })?;
    let left = format!(
        "{} left with a background reader",
        units::count(handed_over, "connection")
    );
    match (handed_over, sleep) {
        (0, _) => {}
        (_, None) => remark(format_args!("{left}, so that no application is harmed")),
        (_, Some(sleep)) => remark(format_args!(
            "{left}. Arm NN sleeps out its period, so an application may be unable to exit for up to {} more",
            units::period(Duration::from_secs(sleep.as_secs() + 1))
        )),
    }
    Ok(())
}

fn farewell(outcome: service::Exit, sleep: Option<Duration>) -> CommandResult {
    report_hand_over(outcome.handed_over, sleep)?;
    if let Some(why) = outcome.failure {
        return Err(Failure::Failed(why));
    }
    if outcome.ending == Ending::Crashed {
        return Err(Failure::Failed(
            "the capture ended with the crash reported above".into(),
        ));
    }
    let Some(status) = outcome.status else {
        return Ok(ExitCode::SUCCESS);
    };
    // As a shell reports it.
    Ok(ExitCode::from(
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .unwrap_or(1) as u8,
    ))
}
