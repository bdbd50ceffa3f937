//! Selections (0/4, 0/5) and captures (3/0, 3/8, 3/9).

use std::time::Duration;

use super::HEADER_LEN;
use crate::model::{CounterId, Selection, Timestamp};
use crate::wire::{FieldRole, Reader, Result, Sink, Value};

/// The size of a periodic capture of so many counters, header included.
pub(crate) const fn capture_len(counters: usize) -> usize {
    HEADER_LEN + 8 + 6 * counters
}

/// A periodic selection or its echo, with any duplicates it has.
pub fn periodic_selection<S: Sink>(r: &mut Reader<'_, S>) -> Result<Selection> {
    if r.is_empty() {
        return Ok(Selection::default());
    }
    let micros = r.u32_as("period", |micros| Value::Micros(micros.into()))?;
    let picks = uids(r)?.into_iter().map(Into::into).collect();
    Ok(Selection {
        period: Duration::from_micros(micros.into()),
        picks,
    })
}

/// The job and its counters; `None` switches per-job sampling off.
pub fn job_selection<S: Sink>(r: &mut Reader<'_, S>) -> Result<Option<(u64, Vec<CounterId>)>> {
    if r.is_empty() {
        return Ok(None);
    }
    Ok(Some((r.u64_as("object id", Value::Hex)?, uids(r)?)))
}

fn uids<S: Sink>(r: &mut Reader<'_, S>) -> Result<Vec<CounterId>> {
    let mut uids = Vec::new();
    while !r.is_empty() {
        uids.push(CounterId(uid(r)?.into()));
    }
    Ok(uids)
}

#[inline]
fn uid<S: Sink>(r: &mut Reader<'_, S>) -> Result<u16> {
    r.u16_as("uid", |uid| Value::Counter(uid.into()))
}

/// What comes before a capture's values: its time and, if `per_job`, the job.
#[inline]
pub fn capture_head<S: Sink>(
    r: &mut Reader<'_, S>,
    per_job: bool,
) -> Result<(Timestamp, Option<u64>)> {
    let time = r.u64_as("timestamp", |time| Value::Time(time as i64))?;
    let job = if per_job {
        Some(r.u64_as("object id", Value::Hex)?)
    } else {
        None
    };
    Ok((Timestamp(time as i64), job))
}

/// The next uid and raw value of a capture.
#[inline]
pub fn capture_value<S: Sink>(r: &mut Reader<'_, S>) -> Result<Option<(u16, u32)>> {
    if r.is_empty() {
        return Ok(None);
    }
    r.group_as(FieldRole::Sample, "sample", |r| {
        Ok(Some((uid(r)?, r.u32("value")?)))
    })
}
