//! What a target's processes did: their threads, their code, and where they were when sampled.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::{ProcessId, ThreadId, Timestamp};

/// We set this bit in every kernel address and in no other, so that 32-bit and 64-bit targets are read alike.
pub(crate) const KERNEL_BIT: u64 = 1 << 63;

/// The name of the event that call stacks are usually sampled on.
pub(crate) const CPU_TIME: &str = "CPU time";

/// How call stacks are sampled.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sampling {
    /// The name of the event that triggers a sample: `CPU_TIME`, or another such as cycles.
    pub(crate) event: String,
    /// The CPU time between two samples, if the event is a clock with a fixed period.
    pub(crate) period_ns: Option<u64>,
    /// Our own sampler takes them. Its stacks come from unwind tables, and hold the numbers of places.
    pub(crate) is_ours: bool,
}

/// A thread, with the process that it is part of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    /// The process whose address space the thread runs in.
    pub process: ProcessId,
    /// 0 for an idle core.
    pub thread: ThreadId,
}

/// A file's code in a process's memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// Where `start` is in the file.
    pub(crate) offset: u64,
    pub(crate) file: Arc<MappedFile>,
}

/// A program or a library, as the target names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    /// The path as the peer sent it. It may hold control characters, and may name any file.
    pub path: Box<Path>,
    /// Absent if the target did not say.
    pub build_id: Option<Box<[u8]>>,
}

/// A family of processors. A 64-bit kernel also runs its family's 32-bit programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Processor {
    Arm,
    X86,
}

impl Processor {
    /// Reads the machine field of `uname -a`, which comes last but for the name of the system.
    pub(crate) fn of_uname(uname: &str) -> Option<Self> {
        uname.rsplit(' ').take(2).find_map(|word| match word {
            "x86_64" | "i386" | "i586" | "i686" => Some(Self::X86),
            _ if word.starts_with("aarch64") || word.starts_with("arm") => Some(Self::Arm),
            _ => None,
        })
    }
}

/// The facts about a target's machine by which a file without a build id is checked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Machine {
    pub(crate) processor: Option<Processor>,
    /// Nanoseconds since 1970, on the target's wall clock, at timestamp 0.
    pub(crate) wall_origin_ns: Option<i64>,
}

/// Something that a thread did. Each core reports separately, so activities do not arrive in order of time.
#[derive(Clone, Copy, Debug)]
pub enum Activity<'a> {
    /// The thread was at these addresses, innermost first. There is at least one.
    Sampled(&'a [u64], Cost),
    /// The thread was on a core from the fact's time until this one.
    Ran(Timestamp, Departure),
    /// The thread took this name, which is free of control characters.
    Named(&'a str),
    /// The thread was created by this other one.
    Forked(Task),
    /// The thread's process called `exec`, which drops its mappings.
    Executed,
    Mapped(&'a Mapping),
}

/// What one call stack stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    /// One period of the event that stacks are sampled on, which is usually CPU time.
    Sample,
    /// This many page faults.
    PageFaults(u64),
    /// The thread slept there for this many nanoseconds.
    Wait(u64),
}

/// How a thread's turn on a core ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Departure {
    /// The thread began to wait for something, or exited.
    Slept,
    /// The thread could have gone on, and waits for a core until its next turn.
    Preempted,
    /// The turn goes on. A long one is told of in pieces.
    Stayed,
}

/// An instruction that call stacks pass through, with its names as the capture itself holds them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub(crate) file: Arc<MappedFile>,
    pub(crate) offset: u64,
    /// The range of the file that was mapped around `offset`, which a debug-only file needs.
    pub(crate) mapped: Range<u64>,
    /// Innermost first, so all but the last are inlined. Empty if the file had no name for the place.
    pub(crate) frames: Vec<SourceFrame>,
}

/// A function that an instruction belongs to, and where that is in the source. All text is clean.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// Demangled.
    pub function: Arc<str>,
    pub(crate) file: Option<Arc<str>>,
    pub(crate) line: Option<u32>,
}

impl SourceFrame {
    /// A frame without debug information.
    pub(crate) fn named(function: &str) -> Self {
        Self {
            function: function.into(),
            file: None,
            line: None,
        }
    }
}
