//! What our sampler knows of a program, in sentences: its command and machine, what it used, and how it ended.

use nix::sys::signal::Signal;

use crate::model::{Attachment, Invocation, Phase, ProgramExit, text, units};
use crate::store::{Target, Threads};

/// The signals that mean a fault in the program, whether or not we had asked it to end.
const FAULTS: [&str; 7] = [
    "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGSYS", "SIGTRAP",
];
/// The most characters of a command line that a sentence quotes. The JSON has all of it.
const COMMAND_WIDTH: usize = 200;

/// How a launched program ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded,
    /// We asked it to end, and it did not crash.
    Stopped,
    /// A fault raised this signal.
    Crashed(String),
    /// Someone else sent this signal.
    Killed(String),
    /// It exited with this status.
    Failed(i32),
    /// The capture ends before the program did.
    Unknown,
}

impl Outcome {
    /// Absent if we did not launch the program, since only its parent learns how it ended.
    pub(crate) fn of(target: &Target) -> Option<Self> {
        match (&target.exit, &target.invocation) {
            (Some(exit), _) => Some(Self::of_exit(exit)),
            (None, Some(invocation)) if invocation.attachment == Attachment::Launched => {
                Some(Self::Unknown)
            }
            (None, _) => None,
        }
    }

    pub(crate) fn of_exit(exit: &ProgramExit) -> Self {
        // A shell script whose last command crashed exits with 128 plus the signal's number.
        let in_shell = Signal::try_from(exit.status.saturating_sub(128)).map(Signal::as_str);
        let signal = exit.signal.as_deref().or(in_shell.ok());
        match (signal, &exit.signal) {
            (Some(signal), _) if FAULTS.contains(&signal) => Self::Crashed(signal.into()),
            _ if exit.was_asked => Self::Stopped,
            (_, Some(signal)) => Self::Killed(signal.clone()),
            _ if exit.status == 0 => Self::Succeeded,
            _ => Self::Failed(exit.status),
        }
    }

    /// One word for a program that went wrong.
    pub(crate) fn badge(&self) -> Option<&'static str> {
        match self {
            Self::Crashed(_) => Some("crashed"),
            Self::Killed(_) => Some("killed"),
            Self::Failed(_) => Some("failed"),
            Self::Succeeded | Self::Stopped | Self::Unknown => None,
        }
    }

    /// A few words for a program that went wrong, as in `crashed with SIGABRT`.
    pub(crate) fn failure(&self) -> Option<String> {
        match self {
            Self::Crashed(signal) => Some(format!("crashed with {signal}")),
            Self::Killed(signal) => Some(format!("died of {signal}")),
            Self::Failed(status) => Some(format!("failed with status {status}")),
            Self::Succeeded | Self::Stopped | Self::Unknown => None,
        }
    }
}

/// A sentence on a program that went wrong.
pub(crate) fn failure(target: &Target) -> Option<String> {
    let mut sentence = format!("The program {}", Outcome::of(target)?.failure()?);
    if let Some(usage) = target.usage {
        sentence += &format!(" after {}", units::time(usage.wall_ns as f64));
    }
    Some(sentence + ".")
}

/// The command line as a shell would take it, and how the program ended unless that was a failure.
pub(crate) fn command(target: &Target) -> Option<String> {
    let invocation = target.invocation.as_ref()?;
    let ending = match Outcome::of(target) {
        Some(Outcome::Succeeded) => " (exit status 0)",
        Some(Outcome::Stopped) => " (stopped by gatorscope)",
        _ => "",
    };
    Some(format!("Command: {}{ending}", shell_line(invocation)))
}

fn shell_line(invocation: &Invocation) -> String {
    let words = invocation.command.iter().map(String::as_str);
    let line = shlex::try_join(words).unwrap_or_else(|_| invocation.command.join(" "));
    text::shorten(&line, COMMAND_WIDTH, "..").into()
}

/// The command line, without the shell through which `bench` runs one.
pub(crate) fn command_line(invocation: &Invocation) -> String {
    match &invocation.command[..] {
        [shell, .., option, line] if ["sh", "bash"].contains(&&**shell) && option == "-c" => {
            text::shorten(line, COMMAND_WIDTH, "..").into()
        }
        _ => shell_line(invocation),
    }
}

/// When and on which machine the program ran.
pub(crate) fn machine(invocation: &Invocation) -> String {
    format!(
        "Measured {} on {}.",
        invocation.date,
        machine_of(invocation)
    )
}

pub(crate) fn machine_of(invocation: &Invocation) -> String {
    let cores = units::count(invocation.cores, "core");
    let mut parts = vec![&invocation.system, &invocation.processor, &cores];
    parts.retain(|part| !part.is_empty());
    let parts = Vec::from_iter(parts.into_iter().map(String::as_str));
    format!("{}: {}", invocation.host_name, parts.join(", "))
}

/// What the program used. `is_whole` is false if the figures beside it cover only a part of the capture.
pub(crate) fn usage(target: &Target, is_whole: bool) -> Option<String> {
    let usage = target.usage?;
    let time = |nanos: u64| units::time(nanos as f64);
    let percent = 100.0 * usage.cpu_ns as f64 / usage.wall_ns.max(1) as f64;
    let mut figures = vec![format!(
        "CPU time {} ({percent:.0}% of a core)",
        time(usage.cpu_ns)
    )];
    if let Some(nanos) = usage.core_wait_ns {
        figures.push(format!("threads waited {} for a free core", time(nanos)));
    }
    if let Some(bytes) = usage.peak_resident_bytes {
        figures.push(format!("peak memory {}", units::bytes(bytes)));
    }
    figures.push(units::count(usage.page_faults, "page fault"));

    let mut scope = String::new();
    if usage.processes > 1 {
        scope += &format!(", for {} processes together", usage.processes);
    }
    if matches!(&target.invocation, Some(it) if it.attachment == Attachment::Attached) {
        scope += &format!(", in the {} since we attached", time(usage.wall_ns));
    } else if !is_whole {
        scope += ", in the whole run";
    }
    Some(format!("{}{scope}.", figures.join(", ")))
}

/// Why the threads' CPU times add up to more than the process's, if they do by enough to be seen.
///
/// A thread's time runs from its switch onto a core to its switch off. The kernel's total for the process leaves out
/// what a hypervisor took meanwhile, and on some kernels interrupts too. Nothing tells us which thread lost that time.
pub(crate) fn stolen_time(target: &Target, threads: &Threads) -> Option<String> {
    const NOTICEABLE: f64 = 0.005;
    // While the program runs, the two figures are read at different moments.
    let usage = target
        .usage
        .filter(|_| target.exit.is_some() || target.phase == Phase::Closed)?;
    let threads_ns = threads
        .cpu_times()
        .map(|(_, nanos)| nanos)
        .fold(0, u64::saturating_add);
    let excess_ns = threads_ns.checked_sub(usage.cpu_ns)? as f64;
    (excess_ns > NOTICEABLE * usage.cpu_ns as f64).then(|| {
        format!(
            "The threads' CPU times add up to {} more than the process's. They include steal time, when a hypervisor \
             had taken the core, and interrupts.",
            units::time(excess_ns)
        )
    })
}
