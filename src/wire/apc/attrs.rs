//! Perf attrs frames (11): what is needed to read perf data, and the processes behind it.

use super::perf_tables::sample;
use super::{Attribute, SampledEvent, Visitor, sideband};
use crate::model::{ProcessId, Task, ThreadId, Timestamp};
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError, packed};

pub(super) const ATTRIBUTE: i64 = 1;
pub(super) const KEYS: i64 = 2;
pub(super) const FORMAT: i64 = 3;
pub(super) const MAPS: i64 = 4;
pub(super) const COMM: i64 = 5;
pub(super) const OLD_KEYS: i64 = 6;
const KALLSYMS: i64 = 9;

/// The names of the messages, in order of code from 1.
const NAMES: [&str; 15] = [
    "attribute",
    "keys",
    "format",
    "maps",
    "comm",
    "old keys",
    "cpu online",
    "cpu offline",
    "kallsyms",
    "counters",
    "ftrace page header",
    "ftrace event header",
    "metric key",
    "kernel build id",
    "module build id",
];

/// Bits of an attribute's flags.
const INHERIT: u64 = 1 << 1;
const BY_FREQUENCY: u64 = 1 << 10;
const SAMPLE_ID_ALL: u64 = 1 << 18;
const CONTEXT_SWITCH: u64 = 1 << 26;

/// Values of an attribute's `type`. Higher ones are raw events of a PMU.
const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;
const TRACEPOINT: u32 = 2;
const FIRST_RAW: u32 = 4;

/// Values of `config` for software events.
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;
/// The raw event `CPU_CYCLES` of every Arm PMU.
const ARM_CYCLES: u64 = 0x11;

pub(super) fn read<S: Sink>(r: &mut Reader<'_, S>, visitor: &mut impl Visitor) -> Result<()> {
    while !r.is_empty() {
        let index = packed::decode(r.peek())
            .map_or(usize::MAX, |(code, _)| (code as usize).wrapping_sub(1));
        r.group(NAMES.get(index).unwrap_or(&"unknown message"), |r| {
            message(r, visitor)
        })?;
    }
    Ok(())
}

fn message<S: Sink>(r: &mut Reader<'_, S>, visitor: &mut impl Visitor) -> Result<()> {
    let numbers = |r: &mut Reader<'_, S>, names: &[&'static str]| {
        for name in names {
            r.packed(name)?;
        }
        Ok::<(), WireError>(())
    };
    let key = |r: &mut Reader<'_, S>| r.packed_as("key", Value::Counter);
    let start = r.position();

    match r.packed("code")? {
        ATTRIBUTE => {
            let attribute = attribute(r)?;
            visitor.attribute(key(r)?, attribute);
        }
        KEYS => {
            for _ in 0..r.packed_count("count")? {
                visitor.perf_id(r.packed("perf id")? as u64, key(r)?);
            }
        }
        KALLSYMS => visitor.kernel_symbols(r.cstr("text")?),
        FORMAT | 11 | 12 => _ = r.cstr("text")?,
        MAPS => {
            let task = task(r)?;
            for line in r.cstr("maps")?.split(|byte| *byte == b'\n') {
                if let Some(mapping) = sideband::maps_line(line) {
                    visitor.mapped(task, &mapping);
                }
            }
        }
        COMM => {
            let task = task(r)?;
            r.cstr("image")?;
            visitor.thread_name(task, r.cstr("name")?);
        }
        OLD_KEYS => {
            let keys = (0..r.packed_count("count")?)
                .map(|_| key(r))
                .collect::<Result<Vec<_>>>()?;
            let mut keys = keys.into_iter();
            for _ in 0..r.u64("values")? {
                r.u64("value")?;
                let id = r.u64("perf id")?;
                if let Some(key) = keys.next() {
                    visitor.perf_id(id, key);
                }
            }
        }
        7 | 8 => {
            r.packed_as("time", Value::Time)?;
            r.packed("cpu")?;
        }
        10 => {
            let time = Timestamp(r.packed_as("time", Value::Time)?);
            while let core @ 0.. = r.packed("core")? {
                visitor.value(time, core, 0, key(r)?, r.packed("value")?);
            }
        }
        13 => numbers(r, &["metric key", "event code", "event key", "role"])?,
        code @ (14 | 15) => {
            if code == 15 {
                r.counted_text("module")?;
            }
            let len = r.packed_count("count")?;
            r.bytes("build id", len)?;
        }
        code => return Err(WireError::new(start, "code", Problem::Unknown(code))),
    }
    Ok(())
}

fn task<S: Sink>(r: &mut Reader<'_, S>) -> Result<Task> {
    Ok(Task {
        process: ProcessId(r.packed("pid")? as u32),
        thread: ThreadId(r.packed("tid")? as u32),
    })
}

/// Absent for tracepoints and context switches, which gatord samples only to follow the scheduler.
fn sampled_event(kind: u32, config: u64) -> Option<SampledEvent> {
    Some(match (kind, config) {
        (TRACEPOINT, _) | (SOFTWARE, CONTEXT_SWITCHES) => return None,
        (SOFTWARE, CPU_CLOCK) => SampledEvent::CpuClock,
        (SOFTWARE, TASK_CLOCK) => SampledEvent::TaskClock,
        (HARDWARE, 0) | (FIRST_RAW.., ARM_CYCLES) => SampledEvent::Cycles,
        _ => SampledEvent::Other {
            is_software: kind == SOFTWARE,
            config,
        },
    })
}

fn attribute<S: Sink>(r: &mut Reader<'_, S>) -> Result<Attribute> {
    let size = r.order().word_at(r.peek(), 4).unwrap_or(u32::MAX);
    r.within("perf_event_attr", size as usize, |r| {
        let kind = r.u32("type")?;
        r.u32("size")?;
        let config = r.u64_as("config", Value::Hex)?;
        let period = r.u64("sample period")?;
        let sample_type = r.u64_as("sample type", Value::Hex)?;
        let read_format = r.u64_as("read format", Value::Hex)?;
        let flags = r.u64_as("flags", Value::Hex)?;
        let fixed_period = Some(period).filter(|period| *period > 0 && flags & BY_FREQUENCY == 0);
        let says_where =
            sample_type & sample::TID != 0 && sample_type & (sample::IP | sample::CALL_CHAIN) != 0;
        let attribute = Attribute {
            sample_type,
            read_format,
            inherit: flags & INHERIT != 0,
            fixed_period,
            is_clock: kind == SOFTWARE && matches!(config, CPU_CLOCK | TASK_CLOCK),
            never_samples: period == 0,
            sampled: sampled_event(kind, config).filter(|_| period > 0 && says_where),
            has_trailer: flags & SAMPLE_ID_ALL != 0,
            has_switches: flags & CONTEXT_SWITCH != 0,
        };
        r.rest("other fields");
        Ok(attribute)
    })
}
