//! A live capture, from checking its options to the exit status.

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::sync::Arc;

use nix::sys::signal::{Signal, raise};

use super::args::LiveArgs;
use super::plain::Lines;
use super::screen::{self, Screen};
use super::sources::LiveSource;
use super::{CommandResult, Failure, leaving, recording, remark, summary};
use crate::capture::Inputs;
use crate::engine::{Engine, Live, Shared};
use crate::model::CountedPart;
use crate::script::{self, Script, Step};
use crate::service::{
    self, Ending, Exit, Notice, Program, ProgramOutput, Service, ServiceConfig, ServiceError, now,
};
use crate::store::{Retention, Topic};
use crate::ui::Source;

/// The outputs of a live run. Each must be closed, even if closing another has failed.
struct Outputs<'a> {
    recording: Option<recording::Started<'a>>,
    lines: Option<Lines>,
    screen: Option<Screen>,
}

pub(crate) fn run(
    args: &LiveArgs,
    source: impl FnOnce() -> Result<LiveSource, Failure>,
) -> CommandResult {
    let script = args.file.as_deref().map(load_script).transpose()?;
    let settings = args.explain.settings(CountedPart {
        skip: args.skip,
        ..CountedPart::default()
    })?;
    let is_plain = args.view.is_plain() || script.is_some();
    let wanted = args
        .write
        .as_deref()
        .map(|path| recording::Wanted::new(path, args.force))
        .transpose()?;
    // The service takes over the signals. It must do so before any socket listens, or a signal could end us
    // with an application connected, which aborts that application.
    let (service, handle) = Service::new()?;
    let source = source()?;

    // Check before the recording is created that it would not overwrite an input or the program.
    let inputs = inputs(args, &source)?;
    if let Some(wanted) = &wanted {
        inputs.check(wanted.path)?;
    }

    let retention = match is_plain {
        true => Retention::Totals,
        false => Retention::History {
            memory: args.view.memory,
            spill: None,
        },
    };
    let mut engine = Engine::new(retention, Some(for_each_target(args, &source, script)?));
    engine.settings = settings;
    let mut outputs = Outputs {
        recording: wanted
            .map(|wanted| wanted.start(&mut engine, handle.clone()))
            .transpose()?,
        lines: None,
        screen: None,
    };
    let has_stacks = source.sampling.as_ref().is_some_and(|plan| plan.stacks);
    if let Some(started) = &outputs.recording
        && (has_stacks || source.attach.is_some())
    {
        started.recording.begin_with_sampler();
    }
    // If our output is a pipe that closes early, as with `head`, a launched program still runs to its end.
    let ends_with_output = source.program.is_none() || io::stdout().is_terminal();
    if is_plain {
        let service = ends_with_output.then(|| handle.clone());
        let detail = args.view.detail(args.file.is_some());
        outputs.lines = Some(Lines::attach(&args.view, detail, &mut engine, service)?);
    }
    engine.note(
        now(),
        Topic::Note,
        source.waiting.first().cloned().unwrap_or_default(),
    );
    let engine = engine.into_shared();

    if !is_plain {
        let shown = Source {
            label: source.label,
            waiting: source.waiting,
            period: args.period,
            charted: args.selection()?,
            recording: outputs
                .recording
                .as_ref()
                .map(|recording| Arc::clone(&recording.has_failed)),
            loading: None,
        };
        outputs.screen = Some(Screen::start(&args.view, &engine, shown, &handle));
    }
    if ends_with_output {
        screen::watch_for_hang_up(handle.clone());
    }
    if let Some((demo, _)) = source.demo {
        std::thread::spawn(move || {
            if let Err(why) = demo() {
                handle.warn(format!("the demo target has stopped: {why}"));
            }
        });
    }

    let remote = outputs.screen.as_ref().map(Screen::remote);
    let output = match (is_plain, args.view.json) {
        (false, _) => ProgramOutput::Log,
        (true, false) => ProgramOutput::Ours,
        (true, true) => ProgramOutput::OurErrors,
    };
    let config = ServiceConfig {
        listeners: source.listeners,
        dial: source.dial,
        program: source.program.map(|program| Program { output, ..program }),
        armnn_name: source.armnn_name,
        forward_to: source.forward_to,
        sampling: source.sampling,
        attach: source.attach,
        duration: args.duration,
        is_unattended: is_plain,
        on_leaving: Some(leaving::explain_leaving(remote.clone())),
    };
    let served = service.run(Arc::clone(&engine), config, move |notice| {
        match (&remote, notice) {
            (Some(remote), _) => remote.notify(notice),
            (None, Notice::Suspend) => raise(Signal::SIGSTOP).unwrap_or_default(),
            (None, Notice::Changed) => {}
        }
    });
    outputs.close(&engine, served)
}

fn load_script(path: &Path) -> Result<Script, Failure> {
    let script = Script::load(path).map_err(|why| Failure::Usage(why.to_string()))?;
    for warning in &script.warnings {
        remark(format_args!("warning: {warning}"));
    }
    Ok(script)
}

/// Every file that the run reads, the program included.
fn inputs(args: &LiveArgs, source: &LiveSource) -> Result<Inputs, Failure> {
    let mut files = source.inputs.clone();
    files.extend(args.file.iter().chain(&args.explain.model).cloned());
    if let Some(Program { name, .. }) = &source.program {
        let not_found = |_| {
            Failure::Failed(format!(
                "cannot start {}: it is not found, or is not executable",
                name.display()
            ))
        };
        files.push(which::which(name).map_err(not_found)?);
    }
    Ok(Inputs::of(files))
}

fn for_each_target(
    args: &LiveArgs,
    source: &LiveSource,
    script: Option<Script>,
) -> Result<Live, Failure> {
    let counters = match &source.demo {
        Some((_, usual)) if args.select.is_empty() && script.is_none() => {
            script::parse_patterns(&[usual])?
        }
        _ => args.selection()?,
    };
    Ok(Live {
        handshake: source.handshake,
        gatord: source.gatord.clone(),
        opening: (!counters.is_empty()).then_some(Step::Set {
            period: args.period,
            counters,
        }),
        script: script.map(|script| script.steps.into()),
    })
}

impl Outputs<'_> {
    fn close(self, engine: &Shared, served: Result<Exit, ServiceError>) -> CommandResult {
        let exit = served.as_ref().ok();
        let was_signalled = exit.is_some_and(|exit| exit.ending == Ending::Signalled);
        let sleep = leaving::longest_sleep(&engine.lock());
        let finished = engine.lock().finish();
        if !was_signalled {
            service::allow_termination();
        }

        let recorded = self
            .recording
            .map_or(Ok(()), |recording| recording.finish(exit));
        leaving::limit_exit_time(was_signalled);
        let has_quit_screen =
            self.screen.is_some() && exit.is_some_and(|exit| exit.ending == Ending::Asked);
        let shown = self
            .screen
            .map_or(Ok(()), |screen| screen.close(was_signalled));
        if has_quit_screen && shown.is_ok() {
            // The terminal may have closed by now, and then nobody misses the summary.
            _ = io::stdout().write_all(summary::of(&engine.lock()).as_bytes());
        }
        let printed = self
            .lines
            .map_or(Ok(()), |lines| lines.close(was_signalled));

        let status = leaving::exit_status(served?, sleep, None)?;
        recorded?;
        finished.and(shown).and(printed)?;
        Ok(status)
    }
}
