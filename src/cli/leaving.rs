//! The end of a run: what the user is told, how long it may take, and the exit status.

use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use super::{CommandResult, Failure, remark};
use crate::engine::Engine;
use crate::model::units;
use crate::net;
use crate::service::keeper::HandedOver;
use crate::service::{self, Ending, FailedProgram, Leaving, now};
use crate::ui::Remote;

/// Runs `work`. If it takes long, prints `what`, and lets another signal kill us even if we are already exiting on one.
pub(super) fn explain_if_slow<T>(what: &'static str, work: impl FnOnce() -> T) -> T {
    /// This exceeds the one second that a stalled disk gets after a signal, so that wait alone prints nothing.
    const LONG: Duration = Duration::from_millis(1500);
    let (_working, done) = mpsc::channel::<()>();
    std::thread::spawn(move || {
        if done.recv_timeout(LONG) == Err(RecvTimeoutError::Timeout) {
            if service::forget_terminations().is_ok() {
                service::allow_termination();
            }
            remark(what);
            _ = done.recv();
        }
    });
    work()
}

/// Call this once the targets and the recording are safe, when only a stalled terminal or pipe can delay our exit.
/// After a signal, exit is then forced within 700 ms. Otherwise we wait, and the next signal kills us.
pub(crate) fn limit_exit_time(was_signalled: bool) {
    const TIME_TO_EXIT: Duration = Duration::from_millis(700);
    if !was_signalled {
        return service::allow_termination();
    }
    std::thread::spawn(|| {
        std::thread::sleep(TIME_TO_EXIT);
        crate::ui::release_terminal();
        std::process::exit(1);
    });
}

pub(super) fn explain_leaving(screen: Option<Remote>) -> Box<dyn Fn(Leaving)> {
    Box::new(move |leaving| match (leaving, &screen) {
        (Leaving::Begun, Some(screen)) => screen.close(),
        (Leaving::Begun, None) => {}
        // On a thread of its own, because the service must not wait for a stalled terminal.
        (Leaving::Waiting(what), _) => _ = std::thread::spawn(move || remark(what)),
    })
}

/// The longest time that a running Arm NN target may still sleep because of our sampling period, if that is over a
/// second.
pub(super) fn longest_sleep(engine: &Engine) -> Option<Duration> {
    let running = engine
        .each_target()
        .filter(|target| !target.phase.has_hung_up());
    running
        .map(|target| target.asleep_until.since(now()))
        .max()
        .filter(|sleep| *sleep > Duration::from_secs(1))
}

/// The command that starts a console on this socket name.
pub(super) fn console_command(name: &str) -> String {
    match name {
        net::ARMNN_NAME => "gatorscope".into(),
        _ => format!(
            "gatorscope -n {}",
            shlex::try_quote(name).unwrap_or(name.into())
        ),
    }
}

/// Says what became of the connections that were still open. `command` is the one that takes them back.
fn report_hand_over(handed_over: &HandedOver, command: &str, sleep: Option<Duration>) {
    if handed_over.awaited > 0 {
        remark(format_args!(
            "a background process listens for {} that exec started. To attach, run: {command}",
            units::count(handed_over.awaited, "program")
        ));
    }
    let count = handed_over.connections;
    if count == 0 {
        return;
    }
    let left = format!(
        "{} handed to a background process",
        units::count(count, "connection")
    );
    match sleep {
        None => remark(format_args!("{left}, so that no application is harmed")),
        Some(sleep) => remark(format_args!(
            "{left}. Arm NN sleeps for a whole period, so an application may be unable to exit for up to {} more",
            units::period(Duration::from_secs(sleep.as_secs() + 1))
        )),
    }
    if handed_over.attachable < count {
        remark(format_args!(
            "{} cannot be attached again: restart the application to profile it",
            units::count(count - handed_over.attachable, "connection")
        ));
    }
    if handed_over.attachable > 0 {
        remark(format_args!("to attach again, run: {command}"));
    }
}

/// Repeats the last lines of a program that failed. They were on the Log screen, which has gone.
fn report_failed_program(FailedProgram { how, last_lines }: &FailedProgram) {
    if last_lines.is_empty() {
        return remark(format_args!("the program {how}, and printed nothing"));
    }
    let lines = last_lines.join("\n  ");
    remark(format_args!(
        "the program {how}. Its last output was:\n  {lines}"
    ));
}

/// Reports how the service left things, and works out our exit status. `command` takes the connections back, if a
/// console is not the way to do that.
pub(super) fn exit_status(
    outcome: service::Exit,
    sleep: Option<Duration>,
    command: Option<String>,
) -> CommandResult {
    if let Some(failed) = &outcome.failed_program {
        report_failed_program(failed);
    }
    let handed_over = outcome.handed_over.map_err(|why| {
        Failure::Failed(format!(
            "could not keep the applications' connections open, which may end them: {why}"
        ))
    })?;
    let command = command.or(outcome.armnn_name.as_deref().map(console_command));
    report_hand_over(&handed_over, &command.unwrap_or_default(), sleep);
    if let Some(why) = outcome.failure {
        return Err(Failure::Failed(why));
    }
    if outcome.ending == Ending::Crashed {
        return Err(Failure::Failed(
            "the capture ended with the crash reported above".into(),
        ));
    }
    let status = outcome.status.map_or(0, service::shell_status);
    Ok(ExitCode::from(status as u8))
}
