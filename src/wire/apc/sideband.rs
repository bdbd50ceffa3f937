//! The perf records that are not samples: mappings, names, switches, and threads' births and ends.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use super::perf_tables::{format, sample};
use super::record::Record;
use super::{PerfSample, PerfTables, Visitor};
use crate::model::{Departure, MappedFile, Mapping, ProcessId, Task, ThreadId, Timestamp};
use crate::wire::perf_record::{
    COMM, EXIT, FORK, HAS_BUILD_ID, IS_DATA, IS_EXEC, IS_PREEMPTION, IS_SWITCH_OUT, MMAP, MMAP2,
    READ, SWITCH, SWITCH_CPU_WIDE,
};
use crate::wire::{Result, Value};

/// Linux's `PATH_MAX`.
const MAX_PATH: usize = 4096;

/// What a record says that a thread did. Names are the peer's raw bytes.
#[derive(Clone, Copy, Debug)]
pub enum Sideband<'a> {
    /// The thread mapped executable memory.
    Mapped(&'a Mapping),
    /// The thread was given this name.
    Named(&'a [u8]),
    /// The thread called `exec` on the program of this name.
    Executed(&'a [u8]),
    /// The thread was created by this parent.
    Forked(Task),
    /// The thread began to run on the core.
    SwitchedIn,
    /// The thread left the core, or exited.
    SwitchedOut(Departure),
    /// The key of a counter that takes no samples, and its total for the exiting thread on this core.
    Counted(i64, u64),
}

pub(super) fn name(header: u64) -> &'static str {
    match header as u32 {
        MMAP | MMAP2 => "mapping",
        COMM => "name",
        EXIT => "exit",
        FORK => "fork",
        READ => "total",
        SWITCH | SWITCH_CPU_WIDE if flags(header) & IS_SWITCH_OUT == 0 => "switch in",
        SWITCH | SWITCH_CPU_WIDE => "switch out",
        _ => "not a sample",
    }
}

#[inline]
fn flags(header: u64) -> u16 {
    (header >> 32) as u16
}

/// The names of the halves of a word that holds a pid and a tid.
pub(super) const IDS: [&str; 2] = ["pid", "tid"];

pub(super) fn show_time(nanos: u64) -> Value<'static> {
    Value::Time(nanos as i64)
}

/// Splits a word that holds a pid and a tid.
#[inline]
pub(super) fn task(ids: u64) -> Task {
    Task {
        process: ProcessId(ids as u32),
        thread: ThreadId((ids >> 32) as u32),
    }
}

/// Reads a record after its header. A record without a `sample_id` trailer has no time, and is skipped.
#[inline]
pub(super) fn read<R: Record>(
    record: &mut R,
    header: u64,
    cpu: i64,
    tables: &PerfTables,
    visitor: &mut impl Visitor,
) -> Result<()> {
    const NEEDED: u64 = sample::TID | sample::TIME;
    const TRAILER: u64 = NEEDED | sample::ID | sample::STREAM_ID | sample::CPU | sample::IDENTIFIER;
    let Some((key, attribute)) = record.last_word().and_then(|word| tables.owner(word)) else {
        return Ok(());
    };
    if !attribute.has_trailer || attribute.sample_type & NEEDED != NEEDED {
        return Ok(());
    }
    let trailer = (attribute.sample_type & TRAILER).count_ones() as usize;

    let mapping;
    let text;
    let (subject, what) = match (header as u32, key) {
        (SWITCH | SWITCH_CPU_WIDE, _) if flags(header) & IS_SWITCH_OUT == 0 => {
            (None, Sideband::SwitchedIn)
        }
        (SWITCH | SWITCH_CPU_WIDE, _) if flags(header) & IS_PREEMPTION != 0 => {
            (None, Sideband::SwitchedOut(Departure::Preempted))
        }
        (SWITCH | SWITCH_CPU_WIDE | EXIT, _) => (None, Sideband::SwitchedOut(Departure::Slept)),
        (MMAP | MMAP2, _) if flags(header) & IS_DATA == 0 => {
            let task = task(record.halves(IDS)?);
            mapping = read_mapping(record, header, trailer)?;
            (Some(task), Sideband::Mapped(&mapping))
        }
        (COMM, _) => {
            let task = task(record.halves(IDS)?);
            text = record.text_until("name", trailer)?;
            match flags(header) & IS_EXEC {
                0 => (Some(task), Sideband::Named(&text)),
                _ => (Some(task), Sideband::Executed(&text)),
            }
        }
        (FORK, _) => {
            let pids = record.halves(["pid", "parent's pid"])?;
            let tids = record.halves(["tid", "parent's tid"])?;
            let half = |shift: u32| Task {
                process: ProcessId((pids >> shift) as u32),
                thread: ThreadId((tids >> shift) as u32),
            };
            (Some(half(0)), Sideband::Forked(half(32)))
        }
        (READ, Some(key))
            if attribute.never_samples && attribute.read_format & format::GROUP == 0 =>
        {
            let task = task(record.halves(IDS)?);
            (
                Some(task),
                Sideband::Counted(key, record.word_as("total", Value::Unsigned)?),
            )
        }
        _ => return Ok(()),
    };

    record.skip_until(trailer)?;
    let running = task(record.halves(["running pid", "running tid"])?);
    let time = Timestamp(record.word_as("time", show_time)? as i64);
    let task = subject.unwrap_or(running);
    visitor.perf_sideband(
        &PerfSample {
            time,
            cpu,
            thread: task.thread.0,
        },
        task,
        what,
    );
    Ok(())
}

fn read_mapping<R: Record>(record: &mut R, header: u64, trailer: usize) -> Result<Mapping> {
    let start = record.word_as("address", Value::Hex)?;
    let len = record.word_as("length", Value::Hex)?;
    let offset = record.word_as("file offset", Value::Hex)?;

    let mut build_id = None;
    if header as u32 == MMAP2 {
        let mut identity = [[0; 8]; 3];
        for word in &mut identity {
            *word = record.word_as("file identity", Value::Hex)?.to_le_bytes();
        }
        record.word_as("protection and flags", Value::Hex)?;
        if let [len @ 1..=20, _, _, _, id @ ..] = identity.as_flattened()
            && flags(header) & HAS_BUILD_ID != 0
        {
            build_id = id.get(..usize::from(*len)).map(Box::from);
        }
    }

    let file = file(&record.text_until("file", trailer)?, build_id);
    Ok(Mapping {
        start,
        end: start.saturating_add(len),
        offset,
        file,
    })
}

fn file(path: &[u8], build_id: Option<Box<[u8]>>) -> Arc<MappedFile> {
    let path = Path::new(OsStr::from_bytes(&path[..path.len().min(MAX_PATH)]));
    Arc::new(MappedFile {
        path: path.into(),
        build_id,
    })
}

/// Parses a line of `/proc/PID/maps`. Absent unless the mapping is executable.
pub(crate) fn maps_line(line: &[u8]) -> Option<Mapping> {
    let mut fields = line.splitn(6, |byte| *byte == b' ');
    let mut field = || str::from_utf8(fields.next()?).ok();
    let number = |digits| u64::from_str_radix(digits, 16).ok();

    let (start, end) = field()?.split_once('-')?;
    if !field()?.contains('x') {
        return None;
    }
    let offset = number(field()?)?;
    let path = fields.nth(2).unwrap_or_default().trim_ascii_start();
    Some(Mapping {
        start: number(start)?,
        end: number(end)?,
        offset,
        file: file(path, None),
    })
}
