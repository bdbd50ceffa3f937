//! The kernel's perf records, in the one layout that our events ask for.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use crate::model::{MappedFile, Mapping, ProcessId, Task, ThreadId, Timestamp};
use crate::wire::perf_record::{
    COMM, EXIT, FORK, HAS_BUILD_ID, IS_EXEC, IS_PREEMPTION, IS_SWITCH_OUT, LOST, MMAP2, SAMPLE,
    SWITCH,
};

/// `PERF_SAMPLE_IDENTIFIER`, `_TID` and `_TIME`. A sample starts with these, and any other record ends with them.
pub(super) const STAMP_FIELDS: u64 = 1 << 16 | 1 << 1 | 1 << 2;
/// `PERF_SAMPLE_CALLCHAIN`, `_REGS_USER` and `_STACK_USER`.
pub(super) const STACK_FIELDS: u64 = 1 << 5 | 1 << 12 | 1 << 13;

/// Who wrote a record, and when.
#[derive(Clone, Copy)]
pub(super) struct Stamp {
    /// The id of the event that we opened, from which the writing thread may have inherited.
    pub(super) event: u64,
    pub(super) task: Task,
    pub(super) time: Timestamp,
}

pub(super) enum Record<'a> {
    Sample(Sample<'a>),
    SwitchedIn,
    SwitchedOut {
        is_preemption: bool,
    },
    /// The stamp's thread made this one.
    Forked(Task),
    Exited,
    Named {
        task: Task,
        name: &'a [u8],
        is_exec: bool,
    },
    Mapped(Mapping),
    Lost(u64),
}

/// Where a thread was.
pub(super) struct Sample<'a> {
    /// The kernel's own frames, innermost first, among markers. Empty in user code.
    pub(super) kernel: &'a [[u8; 8]],
    /// Absent for a thread that has no user code any more.
    pub(super) user: Option<UserState<'a>>,
}

/// What unwinding starts from.
pub(super) struct UserState<'a> {
    pub(super) is_64_bit: bool,
    /// The four that `unwind.rs` asks for. The last two are the stack pointer and the instruction pointer.
    pub(super) registers: [u64; 4],
    /// The memory from the stack pointer up.
    pub(super) stack: &'a [u8],
}

/// A record's words. Only the kernel writes them, so a short record just ends the reading.
struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    fn next(&mut self) -> Option<u64> {
        self.0
            .split_off_first()
            .map(|word| u64::from_ne_bytes(*word))
    }

    fn take(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    fn halves(&mut self) -> Option<[u32; 2]> {
        let (halves, _) = self.0.split_off_first()?.as_chunks();
        Some([halves[0], halves[1]].map(u32::from_ne_bytes))
    }

    fn task(&mut self) -> Option<Task> {
        let [process, thread] = self.halves()?;
        Some(task(process, thread))
    }

    fn text(&self) -> &'a [u8] {
        self.0
            .as_flattened()
            .split(|byte| *byte == 0)
            .next()
            .unwrap_or_default()
    }
}

fn task(process: u32, thread: u32) -> Task {
    Task {
        process: ProcessId(process),
        thread: ThreadId(thread),
    }
}

/// A record's type, its flags, its stamp, and the rest.
fn split(bytes: &[u8]) -> Option<(u32, u16, Stamp, Words<'_>)> {
    let ([a, b, c, d, e, f, ..], body) = bytes.as_chunks::<8>().0.split_first()?;
    let (kind, flags) = (
        u32::from_ne_bytes([*a, *b, *c, *d]),
        u16::from_ne_bytes([*e, *f]),
    );
    let mut body = Words(body);
    let (event, task, time);
    if kind == SAMPLE {
        (event, task, time) = (body.next()?, body.task()?, body.next()?);
    } else {
        let mut trailer = Words(body.0.split_off(body.0.len().checked_sub(3)?..)?);
        (task, time, event) = (trailer.task()?, trailer.next()?, trailer.next()?);
    }
    let time = Timestamp(time as i64);
    Some((kind, flags, Stamp { event, task, time }, body))
}

pub(super) fn time_of(bytes: &[u8]) -> Option<Timestamp> {
    split(bytes).map(|(_, _, stamp, _)| stamp.time)
}

/// Absent for a kind of record that we do not use.
pub(super) fn parse(bytes: &[u8]) -> Option<(Stamp, Record<'_>)> {
    let (kind, flags, stamp, mut body) = split(bytes)?;
    let record = match kind {
        SAMPLE => Record::Sample(sample(body)?),
        SWITCH if flags & IS_SWITCH_OUT == 0 => Record::SwitchedIn,
        SWITCH => Record::SwitchedOut {
            is_preemption: flags & IS_PREEMPTION != 0,
        },
        FORK => Record::Forked(task(body.halves()?[0], body.halves()?[0])),
        EXIT => Record::Exited,
        COMM => Record::Named {
            task: body.task()?,
            name: body.text(),
            is_exec: flags & IS_EXEC != 0,
        },
        MMAP2 => Record::Mapped(mapping(body, flags)?),
        LOST => Record::Lost(body.next().and(body.next())?),
        _ => return None,
    };
    Some((stamp, record))
}

fn sample(mut body: Words<'_>) -> Option<Sample<'_>> {
    const NO_REGISTERS: u64 = 0;
    const REGISTERS_64_BIT: u64 = 2;
    let depth = body.next()?;
    let kernel = body.take(depth)?;
    let abi = body.next()?;
    if abi == NO_REGISTERS {
        return Some(Sample { kernel, user: None });
    }

    let registers = [body.next()?, body.next()?, body.next()?, body.next()?];
    // The room for the stack is fixed, and the word after it says how much of that was filled.
    let room = body.next()?;
    let stack = body.take(room / 8)?.as_flattened();
    let filled = body.next().unwrap_or(0) as usize;
    let user = UserState {
        is_64_bit: abi == REGISTERS_64_BIT,
        registers,
        stack: &stack[..filled.min(stack.len())],
    };
    Some(Sample {
        kernel,
        user: Some(user),
    })
}

fn mapping(mut body: Words<'_>, flags: u16) -> Option<Mapping> {
    body.task()?;
    let (start, len, offset) = (body.next()?, body.next()?, body.next()?);
    let build_id = match body.take(3)?.as_flattened() {
        [len @ 1..=20, _, _, _, id @ ..] if flags & HAS_BUILD_ID != 0 => {
            Some(id[..usize::from(*len)].into())
        }
        _ => None,
    };
    // The protection and the flags.
    body.next()?;
    let path = Path::new(OsStr::from_bytes(body.text())).into();
    Some(Mapping {
        start,
        end: start.saturating_add(len),
        offset,
        file: Arc::new(MappedFile { path, build_id }),
    })
}
