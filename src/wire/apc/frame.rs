//! A frame's header, and the layouts of summary, counter and external frames.

use super::{Numbers, PerfTables, Revision, Summary, Unpacked, Visitor, attrs, perf};
use crate::model::Timestamp;
use crate::wire::{FieldRole, Problem, Reader, Result, Sink, Value, WireError};

/// Shows whether line endings were converted on the way.
pub(crate) const CANARY: &[u8] = b"1\n2\r\n3\r4\n\r5";

pub(super) const SUMMARY_MESSAGE: i64 = 1;
pub(super) const CORE_NAME_MESSAGE: i64 = 3;
pub(super) const TIME_KEY: i64 = 0;
pub(super) const THREAD_KEY: i64 = 1;
pub(super) const CORE_KEY: i64 = 2;
/// In place of an external source. Other negative ids are Arm NN applications.
const CLOSED: i64 = -1;

/// A frame's first byte, which says how the rest is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FrameType(pub u8);

impl FrameType {
    /// The capture's clocks, and the names of cores.
    pub const SUMMARY: Self = Self(1);
    pub(crate) const COUNTER: Self = Self(4);
    /// Pairs of key and value, with keys that set the time, thread and core.
    pub const BLOCK_COUNTER: Self = Self(5);
    /// Bytes from other programs, such as annotate streams.
    pub const EXTERNAL: Self = Self(10);
    /// What is needed to read perf data.
    pub const PERF_ATTRS: Self = Self(11);
    /// Linux perf records.
    pub const PERF_DATA: Self = Self(12);

    pub(crate) const UNKNOWN_NAME: &str = "unknown frame";

    pub(crate) fn name(self) -> &'static str {
        match self.0 {
            1 => "summary",
            2 => "backtrace",
            3 => "name",
            4 => "counter",
            5 => "block counter",
            6 => "old annotate",
            7 => "scheduler trace",
            9 => "idle",
            10 => "external",
            11 => "perf attrs",
            12 => "perf data",
            13 => "activity",
            14 => "perf aux",
            15 => "perf sync",
            _ => Self::UNKNOWN_NAME,
        }
    }

    pub(crate) fn has_core(self, revision: Revision) -> bool {
        revision <= Revision::OLDEST
            || matches!(self.0, 2 | 3 | 5 | 7 | 11 | 14 | 15)
            || self == Self::PERF_DATA && revision < Revision::CHUNKED_PERF
    }
}

/// Reads a frame from its type on. Without `perf`, type 11 is the kernel module's proc frame.
#[inline]
pub fn read_frame<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    perf: Option<&PerfTables>,
    visitor: &mut impl Visitor,
) -> Result<()> {
    read_frame_with(r, revision, perf, None, visitor)
}

/// As [`read_frame`]. Passing `numbers` enables the fast path, which gives the visitor the same data but reports few
/// fields.
#[inline]
pub(super) fn read_frame_with<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    perf: Option<&PerfTables>,
    numbers: Option<&mut Numbers>,
    visitor: &mut impl Visitor,
) -> Result<()> {
    if r.is_empty() {
        return Ok(());
    }
    let name = |code: u8| Value::Named(code.into(), FrameType(code).name());
    let frame = FrameType(r.u8_as("frame type", name)?);
    let core = if frame.has_core(revision) {
        r.packed("core")?
    } else {
        0
    };

    match (frame, perf) {
        (FrameType::SUMMARY, _) => summary_frame(r, revision, visitor),
        (FrameType::BLOCK_COUNTER, _) => block_counters(r, revision, core, numbers, visitor),
        (FrameType::COUNTER, _) => counters(r, visitor),
        (FrameType::EXTERNAL, _) => external(r, revision, visitor),
        (FrameType::PERF_ATTRS, Some(_)) => attrs::read(r, visitor),
        (FrameType::PERF_DATA, Some(tables)) => {
            perf::read(r, revision, core, tables, numbers, visitor)
        }
        _ => {
            r.rest("body");
            Ok(())
        }
    }
}

fn summary_frame<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    visitor: &mut impl Visitor,
) -> Result<()> {
    while !r.is_empty() {
        let start = r.position();
        match r.packed("message code")? {
            SUMMARY_MESSAGE => visitor.summary(&r.group("summary", |r| summary(r, revision))?),
            CORE_NAME_MESSAGE => r.group("core name", |r| {
                let core = r.packed("core")?;
                let cpuid = r.packed_as("cpuid", |id| Value::Hex(id as u64))?;
                visitor.core_name(core, cpuid, r.counted_text("name")?);
                Ok(())
            })?,
            code => {
                return Err(WireError::new(
                    start,
                    "message code",
                    Problem::Unknown(code),
                ));
            }
        }
    }
    Ok(())
}

fn summary<'a, S: Sink>(r: &mut Reader<'a, S>, revision: Revision) -> Result<Summary<'a>> {
    let start = r.position();
    if r.counted_text("newline canary")? != CANARY {
        let converted = Problem::Invalid(
            "is changed: line endings were converted, so copy the capture again as binary",
        );
        return Err(WireError::new(start, "newline canary", converted));
    }

    let mut clock = |name| r.packed_as(name, Value::Time);
    let mut summary = Summary {
        wall_ns: clock("wall clock")?,
        uptime_ns: clock("uptime")?,
        origin_ns: clock("origin")?,
        monotonic_ns: if revision >= Revision::FOUR_CLOCKS {
            Some(clock("monotonic clock")?)
        } else {
            None
        },
        attributes: Vec::new(),
    };

    while let key @ [_, ..] = r.counted_text("key")? {
        let value = r.counted_text("value")?;
        if summary.attributes.len() <= Summary::MOST_ATTRIBUTES {
            summary.attributes.push((key, value));
        }
    }
    Ok(summary)
}

/// A key and value of a block counter frame that the fast path can take.
pub(crate) enum Pair {
    Time(Timestamp),
    Value { key: i64, value: i64 },
}

/// Takes the first pair if it is a time or a value, as nearly all are. The layout takes threads and cores.
#[inline]
pub(crate) fn split_pair(pairs: Unpacked<'_>) -> Option<(Pair, Unpacked<'_>)> {
    let ([key, value], rest) = pairs.split_two_short()?;
    if key > CORE_KEY {
        Some((Pair::Value { key, value }, rest))
    } else if key == TIME_KEY {
        Some((Pair::Time(Timestamp(value)), rest))
    } else {
        None
    }
}

#[inline]
fn block_counters<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    frame_core: i64,
    mut numbers: Option<&mut Numbers>,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let mut time = Timestamp(0);
    let mut thread = 0;
    let mut core = frame_core;
    let last_reserved = if revision > Revision::OLDEST {
        CORE_KEY
    } else {
        THREAD_KEY
    };
    let show_key = |key| match key {
        TIME_KEY => Value::Named(key, "time"),
        THREAD_KEY => Value::Named(key, "thread"),
        CORE_KEY if key == last_reserved => Value::Named(key, "core"),
        _ => Value::Counter(key),
    };

    // `unpacked` and the reader must always stand at the same pair.
    let mut unpacked = Unpacked::EMPTY;
    while !r.is_empty() {
        if unpacked.len() < 2 {
            unpacked = match &mut numbers {
                Some(numbers) => numbers.split(r.peek()),
                None => Unpacked::EMPTY,
            };
        }
        if thread == 0 && unpacked.len() >= 2 {
            let start = unpacked.position();
            visitor.take_pairs(&mut unpacked, &mut time, core);
            r.take("pairs", unpacked.position() - start)?;
            if unpacked.len() < 2 {
                continue;
            }
        }

        unpacked.split_off(2);
        r.group("pair", |r| {
            match r.packed_as("key", show_key)? {
                TIME_KEY => {
                    // The core holds: gatord names it only when it changes.
                    time = Timestamp(r.packed_as("time", Value::Time)?);
                    thread = 0;
                }
                THREAD_KEY => thread = r.packed("thread")?,
                CORE_KEY if last_reserved == CORE_KEY => core = r.packed("core")?,
                key => visitor.value(time, core, thread, key, r.packed("value")?),
            }
            Ok(())
        })?;
    }
    Ok(())
}

fn counters<S: Sink>(r: &mut Reader<'_, S>, visitor: &mut impl Visitor) -> Result<()> {
    while !r.is_empty() {
        r.group_as(FieldRole::Sample, "sample", |r| {
            let time = Timestamp(r.packed_as("time", Value::Time)?);
            let core = r.packed("core")?;
            let key = r.packed_as("key", Value::Counter)?;
            visitor.value(time, core, 0, key, r.packed("value")?);
            Ok(())
        })?;
    }
    Ok(())
}

fn external<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    visitor: &mut impl Visitor,
) -> Result<()> {
    while !r.is_empty() {
        let source = r.packed("source")?;
        if revision <= Revision::OLDEST {
            match r.u32("byte count")? {
                u32::MAX => visitor.external(source, None),
                len => visitor.external(source, Some(r.bytes("bytes", len as usize)?)),
            }
        } else if source == CLOSED {
            visitor.external(r.packed("closed source")?, None);
        } else {
            visitor.external(source, Some(r.rest("bytes")));
        }
    }
    Ok(())
}
