//! Perf data frames (12): Linux perf records, and the counter values inside their samples.

use super::perf_tables::{format, sample};
use super::record::{Fields, Record};
use super::{Numbers, PerfSample, PerfTables, Revision, Unpacked, Visitor, sideband};
use crate::model::{KERNEL_BIT, Timestamp};
use crate::wire::perf_record;
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError};

/// The most frames kept of a call chain; outer ones are dropped. The kernel's default limit is 127.
const MAX_DEPTH: usize = 256;
/// Call chain entries from here up are `PERF_CONTEXT_*` markers, which say whether kernel or user addresses follow.
const FIRST_CONTEXT: u64 = -4095_i64 as u64;
const KERNEL_CONTEXT: u64 = -128_i64 as u64;
const USER_CONTEXT: u64 = -512_i64 as u64;
/// `PERF_RECORD_MISC_CPUMODE_MASK` and `PERF_RECORD_MISC_KERNEL`, at their place in a record's header.
const MODE: u64 = 7 << 32;
const KERNEL_MODE: u64 = 1 << 32;

#[inline]
pub(super) fn read<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    cpu: i64,
    tables: &PerfTables,
    numbers: Option<&mut Numbers>,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let packed = revision > Revision::OLDEST;
    let mut numbers = if packed { numbers } else { None };
    let mut stack = [0; MAX_DEPTH];
    while !r.is_empty() {
        let (cpu, len) = match revision >= Revision::CHUNKED_PERF {
            true => (r.packed("cpu")?, r.u32("byte count")? as usize),
            false => (cpu, r.peek().len()),
        };
        r.within("records", len, |r| {
            while !r.is_empty() {
                let start = r.position();
                if let Some(numbers) = &mut numbers {
                    let unpacked = numbers.split(r.peek());
                    let len = read_unpacked(unpacked, cpu, tables, &mut stack, visitor).map_err(
                        |error| WireError {
                            offset: start + error.offset,
                            ..error
                        },
                    )?;
                    r.take("records", len)?;
                }
                if r.position() == start {
                    r.group("record", |r| {
                        read_fields(r, packed, cpu, tables, &mut stack, visitor)
                    })?;
                }
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// Fast path: reads the records that are whole in `unpacked`, and returns their size in bytes.
#[inline(never)]
fn read_unpacked(
    mut unpacked: Unpacked<'_>,
    cpu: i64,
    tables: &PerfTables,
    stack: &mut [u64; MAX_DEPTH],
    visitor: &mut impl Visitor,
) -> Result<usize> {
    let mut rest = unpacked;
    while let Some(header) = rest.take()
        && let Some(record) = words_after(header as u64).and_then(|words| rest.split_off(words))
    {
        read_body(record, header as u64, cpu, tables, stack, visitor)?;
        unpacked = rest;
    }
    Ok(unpacked.position())
}

/// Reads one record of any size, and says what is wrong with one that is not whole.
#[inline]
fn read_fields<S: Sink>(
    r: &mut Reader<'_, S>,
    packed: bool,
    cpu: i64,
    tables: &PerfTables,
    stack: &mut [u64; MAX_DEPTH],
    visitor: &mut impl Visitor,
) -> Result<()> {
    let start = r.position();
    let mut record = Fields { r, packed, left: 1 };
    let header = record.word_as("type", |header| {
        let kind = header as u32;
        Value::Named(
            kind.into(),
            match kind {
                perf_record::SAMPLE => "sample",
                perf_record::LOST => "lost",
                _ => sideband::name(header),
            },
        )
    })?;

    let bad_size = Problem::OutOfRange((header >> 48) as i64);
    record.left = words_after(header).ok_or(WireError::new(start, "record size", bad_size))?;
    read_body(record, header, cpu, tables, stack, visitor)
}

#[inline]
fn words_after(header: u64) -> Option<usize> {
    let size = (header >> 48) as usize;
    if size.is_multiple_of(8) {
        (size / 8).checked_sub(1)
    } else {
        None
    }
}

#[inline]
fn read_body(
    mut record: impl Record,
    header: u64,
    cpu: i64,
    tables: &PerfTables,
    stack: &mut [u64; MAX_DEPTH],
    visitor: &mut impl Visitor,
) -> Result<()> {
    if header as u32 == perf_record::SAMPLE {
        read_sample(&mut record, header, cpu, tables, stack, visitor)?;
    } else if header as u32 == perf_record::LOST {
        record.word_as("id", Value::Unsigned)?;
        visitor.perf_lost(record.word_as("lost records", Value::Unsigned)?);
    } else {
        return read_sideband(record, header, cpu, tables, visitor);
    }
    record.skip_until(0)
}

/// Out of line and with a record of its own, so that a sample's can stay in registers.
#[inline(never)]
fn read_sideband(
    mut record: impl Record,
    header: u64,
    cpu: i64,
    tables: &PerfTables,
    visitor: &mut impl Visitor,
) -> Result<()> {
    sideband::read(&mut record, header, cpu, tables, visitor)?;
    record.skip_until(0)
}

#[inline]
fn read_sample(
    record: &mut impl Record,
    header: u64,
    cpu: i64,
    tables: &PerfTables,
    stack: &mut [u64; MAX_DEPTH],
    visitor: &mut impl Visitor,
) -> Result<()> {
    let (identifier, key, attribute) = match &tables.unidentified {
        Some(attribute) => (None, None, attribute),
        None => {
            let id = record.word_as("identifier", Value::Unsigned)?;
            // gatord may send a thread's samples before its keys; they cannot be read.
            let Some((key, attribute)) = tables.owner(id) else {
                visitor.perf_unknown(id);
                return Ok(());
            };
            (Some(id), key, attribute)
        }
    };

    let has = attribute.sample_type;
    let ip = record.word_if_as(has, sample::IP, "ip", Value::Hex)?;
    let task = sideband::task(match has & sample::TID {
        0 => 0,
        _ => record.halves(sideband::IDS)?,
    });
    let Some(time) = record.word_if_as(has, sample::TIME, "time", sideband::show_time)? else {
        return Ok(());
    };
    record.word_if_as(has, sample::ADDR, "data address", Value::Hex)?;
    let own_id = record.word_if(has, sample::ID, "id")?.or(identifier);
    let key = key.or_else(|| tables.key(own_id?));
    record.word_if(has, sample::STREAM_ID, "stream id")?;
    record.word_if(has, sample::CPU, "cpu")?;
    // In a system-wide capture of gatord 7.8, samples have no period field.
    let period = record
        .word_if(has, sample::PERIOD, "period")?
        .or(attribute.fixed_period);
    let thread = if attribute.inherit { task.thread.0 } else { 0 };
    let sample = PerfSample {
        time: Timestamp(time as i64),
        cpu,
        thread,
    };
    if has & sample::READ != 0 {
        totals(
            record,
            attribute.read_format,
            own_id,
            &sample,
            tables,
            visitor,
        )?;
    } else if let Some(period) = period
        && let Some(key) = key
    {
        record.report("counter", record.position(), Value::Counter(key));
        visitor.perf_period(&sample, key, period);
    }

    let sampler = match own_id {
        Some(_) => key.and_then(|key| tables.sampler(key)),
        // Only a capture of one event can do without ids.
        None => attribute.sampled.and(Some(attribute)),
    };
    if let Some(sampler) = sampler {
        let mut depth = call_chain(record, sampler.sample_type, stack)?;
        let mode = if header & MODE == KERNEL_MODE {
            KERNEL_BIT
        } else {
            0
        };
        // gatord 9 leaves the kernel out of its chains, even when that is where the core was.
        if let Some(ip) = ip
            && (depth == 0 || mode & !stack[0] != 0)
        {
            depth = MAX_DEPTH.min(depth + 1);
            stack[..depth].rotate_right(1);
            stack[0] = ip | mode;
        }
        if depth > 0 {
            visitor.perf_stack(&sample, task, &stack[..depth]);
        }
    } else if record.is_shown() {
        // Only one event's stacks are counted, but a person may want to see any.
        call_chain(record, has, stack)?;
    }
    Ok(())
}

/// Reads a call chain into `stack`, and returns its depth.
///
/// One is taken off each return address, so that it lies in the call instruction and hence in the calling function.
#[inline]
fn call_chain(record: &mut impl Record, has: u64, stack: &mut [u64; MAX_DEPTH]) -> Result<usize> {
    match record.word_if(has, sample::CALL_CHAIN, "chain length")? {
        Some(len @ 1..) => record.group("call stack", |record| read_frames(record, len, stack)),
        _ => Ok(0),
    }
}

#[inline]
fn read_frames(record: &mut impl Record, len: u64, stack: &mut [u64; MAX_DEPTH]) -> Result<usize> {
    let mut depth = 0;
    let mut is_user = true;
    let mut is_return_address = false;
    for _ in 0..len {
        let start = record.position();
        let word = record.part("address")?;
        let (name, value) = match word {
            KERNEL_CONTEXT => ("in", Value::Word("the kernel")),
            USER_CONTEXT => ("in", Value::Word("user code")),
            FIRST_CONTEXT.. => ("in", Value::Named(word as i64, "a guest or a hypervisor")),
            _ if is_return_address => ("called from", Value::Hex(word)),
            _ => ("at", Value::Hex(word)),
        };
        record.report(name, start, value);

        if word >= FIRST_CONTEXT {
            is_user = word == USER_CONTEXT;
            is_return_address = false;
            continue;
        }
        // Code without frame pointers leaves junk, and nothing after it can be trusted.
        if depth == MAX_DEPTH || word == 0 || is_user && word & KERNEL_BIT != 0 {
            break;
        }
        let address = word - u64::from(is_return_address);
        stack[depth] = if is_user {
            address
        } else {
            address | KERNEL_BIT
        };
        depth += 1;
        is_return_address = true;
    }
    Ok(depth)
}

#[inline]
fn totals(
    record: &mut impl Record,
    has: u64,
    own_id: Option<u64>,
    sample: &PerfSample,
    tables: &PerfTables,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let members = record.word_if(has, format::GROUP, "members")?;
    let lone_total = if members.is_none() {
        Some(record.word_as("total", Value::Unsigned)?)
    } else {
        None
    };
    record.word_if(has, format::ENABLED, "time enabled")?;
    record.word_if(has, format::RUNNING, "time running")?;

    let mut taken = 0;
    if has & (format::ID | format::LOST) == format::ID
        && let Some(members) = members
        && let Some(mut unpacked) = record.as_unpacked()
        && let Some(pairs) = unpacked.split_off((members as usize).saturating_mul(2))
    {
        taken = visitor.take_totals(sample, pairs);
        record.skip_until(record.left() - 2 * taken)?;
    }

    for member in taken as u64..members.unwrap_or(1) {
        let total = match lone_total {
            Some(total) => total,
            None => record.word_as("total", Value::Unsigned)?,
        };
        let id = match has & format::ID {
            0 if member == 0 => own_id,
            0 => None,
            _ => Some(record.word_as("of", |id| {
                tables.key(id).map_or(Value::Unsigned(id), Value::Counter)
            })?),
        };
        record.word_if(has, format::LOST, "lost")?;
        if let Some((id, key)) = id.and_then(|id| Some((id, tables.key(id)?))) {
            visitor.perf_total(sample, key, id, total);
        }
    }
    Ok(())
}
