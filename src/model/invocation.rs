//! One run of a program as a whole: how it started, what it used, and how it ended.

use serde::{Deserialize, Serialize};

use super::Timestamp;

/// How gatorscope came to measure a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Attachment {
    /// We started the program, after `--`.
    Launched,
    /// The process connected to us. Its totals are of its whole life so far.
    Connected,
    /// The user named the process, with `--pid`. Its totals begin when we attached.
    Attached,
}

/// What ran, when and where. It never holds the environment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Invocation {
    /// The program and its arguments.
    pub(crate) command: Vec<String>,
    pub(crate) pid: u32,
    pub(crate) attachment: Attachment,
    /// When the totals begin, on the target's clock. Unless we attached, that is when the program started.
    pub(crate) started_ns: Timestamp,
    /// When measuring began, as in `2027-01-02T11:42:26Z`.
    pub(crate) date: String,
    pub(crate) host_name: String,
    /// The kernel's name, its release and the processor's family.
    pub(crate) system: String,
    /// The processor's model; empty if the kernel does not say.
    pub(crate) processor: String,
    pub(crate) cores: u32,
}

impl Invocation {
    /// Whether the process is gatorscope itself, with its built-in target.
    pub(crate) fn is_demo(&self) -> bool {
        let is_ours = |program: &String| program.ends_with(env!("CARGO_PKG_NAME"));
        self.command.first().is_some_and(is_ours)
            && self.command.iter().any(|word| word == "--demo")
    }
}

/// What a process and its children have used so far. Scripts rely on these field names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// The time that these totals cover.
    pub(crate) wall_ns: u64,
    pub(crate) cpu_ns: u64,
    /// How long threads were ready to run and had no core. Absent if the kernel does not count it.
    pub(crate) core_wait_ns: Option<u64>,
    /// Absent for a small program that ended before we could look.
    pub(crate) peak_resident_bytes: Option<u64>,
    pub(crate) page_faults: u64,
    /// How many processes were seen.
    pub(crate) processes: u32,
}

/// How a launched program ended. Scripts rely on these field names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProgramExit {
    /// As a shell gives it: 128 plus the signal's number, if a signal ended the program.
    pub(crate) status: i32,
    /// A name such as `SIGABRT`.
    pub(crate) signal: Option<String>,
    /// We asked the program to end, because the user quit or `--duration` ran out.
    pub(crate) was_asked: bool,
}

/// Which of the kernel's perf records are being taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tracing {
    /// Each thread's switches on and off a core.
    pub(crate) switches: bool,
    /// Call stacks, on CPU time and on page faults.
    pub(crate) stacks: bool,
    /// Stacks are also sampled while a thread is in the kernel. This needs privilege.
    pub(crate) kernel: bool,
    /// The stack at which a thread goes to sleep. This needs the same privilege.
    pub(crate) waits: bool,
}
