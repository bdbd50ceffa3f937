//! Selections (0/4, 0/5) and captures (3/0, 3/8, 3/9).

use std::time::Duration;

use super::HEADER_LEN;
use crate::model::{CounterId, Selection, Timestamp};
use crate::wire::{ByteOrder, FieldRole, Reader, Result, Sink, Value};

/// The size of a periodic capture of so many counters, header included.
pub(crate) fn capture_len(counters: usize) -> usize {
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

#[inline(always)]
fn uid<S: Sink>(r: &mut Reader<'_, S>) -> Result<u16> {
    r.u16_as("uid", |uid| Value::Counter(uid.into()))
}

/// What comes before a capture's values: its time and, if `per_job`, the job.
#[inline(always)]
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
#[inline(always)]
pub fn capture_value<S: Sink>(r: &mut Reader<'_, S>) -> Result<Option<(u16, u32)>> {
    if r.is_empty() {
        return Ok(None);
    }
    r.group_as(
        FieldRole::Sample,
        "sample",
        #[inline(always)]
        |r| Ok(Some((uid(r)?, r.u32("value")?))),
    )
}

/// Whole periodic captures of one size, back to back, read a field at a time. It is the path that a flood takes.
#[derive(Clone, Copy)]
pub(crate) struct Captures<'a> {
    bytes: &'a [u8],
    len: usize,
    order: ByteOrder,
}

impl<'a> Captures<'a> {
    /// At most `most` packets from the start of `bytes`, as long as they have this header, which says
    /// that they have so many counters, and `is_wanted` accepts their time.
    #[inline(always)]
    pub(crate) fn leading(
        bytes: &'a [u8],
        (header, counters): ([u8; HEADER_LEN], usize),
        order: ByteOrder,
        most: usize,
        mut is_wanted: impl FnMut(Timestamp) -> bool,
    ) -> Self {
        let len = capture_len(counters);
        let packets = bytes.chunks_exact(len).take(most);
        let count = packets
            .take_while(|packet| packet.starts_with(&header) && is_wanted(time_of(packet, order)))
            .count();
        Self {
            bytes: &bytes[..count * len],
            len,
            order,
        }
    }

    pub(crate) fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    #[inline(always)]
    pub(crate) fn times(self) -> impl DoubleEndedIterator<Item = Timestamp> + ExactSizeIterator {
        self.bytes
            .chunks_exact(self.len)
            .map(move |packet| time_of(packet, self.order))
    }

    /// Writes the `nth` value of each into `column`. False unless all are of `uid`.
    #[inline(always)]
    pub(crate) fn read_column(self, nth: usize, uid: u16, column: &mut [u32]) -> bool {
        // Each order gets a loop of its own.
        match self.order {
            ByteOrder::Little => self.read_column_in(ByteOrder::Little, nth, uid, column),
            ByteOrder::Big => self.read_column_in(ByteOrder::Big, nth, uid, column),
        }
    }

    #[inline(always)]
    fn read_column_in(self, order: ByteOrder, nth: usize, uid: u16, column: &mut [u32]) -> bool {
        let field = capture_len(nth)..capture_len(nth + 1);
        let mut differences = 0;
        let mut rest = self.bytes;
        for value in column {
            let Some(packet) = rest.split_off(..self.len) else {
                return false;
            };
            let pair = capture_value(&mut Reader::quiet(&packet[field.clone()], order));
            let (found, raw) = pair.ok().flatten().unwrap_or_default();
            differences |= found ^ uid;
            *value = raw;
        }
        differences == 0
    }
}

#[inline(always)]
fn time_of(packet: &[u8], order: ByteOrder) -> Timestamp {
    let head = capture_head(&mut Reader::quiet(&packet[HEADER_LEN..], order), false);
    head.map(|(time, _)| time).unwrap_or_default()
}
