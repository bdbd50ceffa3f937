//! Perf data frames (12): Linux perf records, and the counter values inside their samples.

use rustc_hash::FxHashMap;

use super::{Attribute, PerfSample, Revision, Visitor};
use crate::model::Timestamp;
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError};

const RECORD_LOST: u32 = 2;
const RECORD_SAMPLE: u32 = 9;

/// Bits of `sample_type`.
mod sample {
    pub(crate) const IP: u64 = 1;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}

/// Bits of `read_format`.
mod format {
    pub(crate) const ENABLED: u64 = 1;
    pub(crate) const RUNNING: u64 = 1 << 1;
    pub(crate) const ID: u64 = 1 << 2;
    pub(crate) const GROUP: u64 = 1 << 3;
    pub(crate) const LOST: u64 = 1 << 4;
}

/// What the perf attrs frames have said.
#[derive(Clone, Debug, Default)]
pub struct PerfTables {
    keys: FxHashMap<u64, i64>,
    attributes: FxHashMap<i64, Attribute>,
    /// Kernels before 3.12 put no identifier first; all their samples are laid out alike.
    unidentified: Option<Attribute>,
}

impl PerfTables {
    /// One id per counter, core and thread: far above what a real capture has.
    pub(crate) const MOST: usize = 1 << 18;

    /// False past the limit on attributes.
    pub(crate) fn add_attribute(&mut self, key: i64, attribute: Attribute) -> bool {
        if self.attributes.is_empty() && attribute.sample_type & sample::IDENTIFIER == 0 {
            self.unidentified = Some(attribute);
        }
        let has_room = self.attributes.len() < Self::MOST;
        if has_room {
            self.attributes.insert(key, attribute);
        }
        has_room
    }

    /// False past the limit on ids.
    pub(crate) fn add_id(&mut self, id: u64, key: i64) -> bool {
        let has_room = self.keys.len() < Self::MOST;
        if has_room {
            self.keys.insert(id, key);
        }
        has_room
    }

    #[inline(always)]
    pub(crate) fn key(&self, id: u64) -> Option<i64> {
        self.keys.get(&id).copied()
    }
}

#[inline(always)]
pub(super) fn read<S: Sink>(
    r: &mut Reader<'_, S>,
    revision: Revision,
    cpu: i64,
    tables: &PerfTables,
    visitor: &mut impl Visitor,
) -> Result<()> {
    let packed = revision > Revision::OLDEST;
    while !r.is_empty() {
        let (cpu, len) = match revision >= Revision::CHUNKED_PERF {
            true => (r.packed("cpu")?, r.u32("byte count")? as usize),
            false => (cpu, r.peek().len()),
        };
        r.within(
            "records",
            len,
            #[inline(always)]
            |r| {
                while !r.is_empty() {
                    r.group(
                        "record",
                        #[inline(always)]
                        |r| Record { r, packed, left: 1 }.read(cpu, tables, visitor),
                    )?;
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// The 8-byte words of one record, each of them packed unless the capture is very old.
struct Record<'r, 'a, S> {
    r: &'r mut Reader<'a, S>,
    packed: bool,
    left: u64,
}

impl<S: Sink> Record<'_, '_, S> {
    #[inline(always)]
    fn word_as(
        &mut self,
        name: &'static str,
        show: impl FnOnce(u64) -> Value<'static>,
    ) -> Result<u64> {
        let outside = Problem::Invalid("lies past the end of its record");
        self.left =
            self.left
                .checked_sub(1)
                .ok_or(WireError::new(self.r.position(), name, outside))?;
        match self.packed {
            true => self
                .r
                .packed_as(name, |word| show(word as u64))
                .map(|word| word as u64),
            false => self.r.u64_as(name, show),
        }
    }

    /// The next word, if `mask` has `bit`.
    #[inline(always)]
    fn word_if(&mut self, mask: u64, bit: u64, name: &'static str) -> Result<Option<u64>> {
        if mask & bit == 0 {
            Ok(None)
        } else {
            self.word_as(name, Value::Unsigned).map(Some)
        }
    }

    #[inline(always)]
    fn read(mut self, cpu: i64, tables: &PerfTables, visitor: &mut impl Visitor) -> Result<()> {
        let start = self.r.position();
        let header = self.word_as("type", |header| {
            let kind = header as u32;
            Value::Named(
                kind.into(),
                if kind == RECORD_SAMPLE {
                    "sample"
                } else {
                    "not a sample"
                },
            )
        })?;

        let size = header >> 48;
        if size == 0 || !size.is_multiple_of(8) {
            return Err(WireError::new(
                start,
                "record size",
                Problem::OutOfRange(size as i64),
            ));
        }

        self.left = size / 8 - 1;
        if header as u32 == RECORD_SAMPLE {
            self.sample(cpu, tables, visitor)?;
        } else if header as u32 == RECORD_LOST {
            self.word_as("id", Value::Unsigned)?;
            visitor.perf_lost(self.word_as("lost records", Value::Unsigned)?);
        }

        match self.packed {
            true => self.r.skip_packed("other words", self.left as usize),
            false => self
                .r
                .bytes("other words", 8 * self.left as usize)
                .map(drop),
        }
    }

    #[inline(always)]
    fn sample(&mut self, cpu: i64, tables: &PerfTables, visitor: &mut impl Visitor) -> Result<()> {
        let (identifier, attribute) = match tables.unidentified {
            Some(attribute) => (None, attribute),
            None => {
                let id = self.word_as("identifier", Value::Unsigned)?;
                // gatord may send a thread's samples before its keys; they cannot be read.
                let Some(attribute) = tables.key(id).and_then(|key| tables.attributes.get(&key))
                else {
                    visitor.perf_unknown(id);
                    return Ok(());
                };
                (Some(id), *attribute)
            }
        };

        let has = attribute.sample_type;
        self.word_if(has, sample::IP, "ip")?;
        let thread = self
            .word_if(has, sample::TID, "pid and tid")?
            .map_or(0, |ids| (ids >> 32) as u32);
        let Some(time) = self.word_if(has, sample::TIME, "time")? else {
            return Ok(());
        };
        self.word_if(has, sample::ADDR, "addr")?;
        let own_id = self.word_if(has, sample::ID, "id")?.or(identifier);
        self.word_if(has, sample::STREAM_ID, "stream id")?;
        self.word_if(has, sample::CPU, "cpu")?;
        // A system-wide capture of gatord 7.8 has only the attribute's period.
        let period = self
            .word_if(has, sample::PERIOD, "period")?
            .or(attribute.fixed_period);
        let thread = if attribute.inherit { thread } else { 0 };
        let sample = PerfSample {
            time: Timestamp(time as i64),
            cpu,
            thread,
        };
        if has & sample::READ != 0 {
            return self.totals(attribute.read_format, own_id, &sample, tables, visitor);
        }

        if let Some((key, period)) = own_id.and_then(|id| tables.key(id)).zip(period) {
            self.r
                .report("counter", self.r.position(), Value::Counter(key));
            visitor.perf_period(&sample, key, period);
        }
        Ok(())
    }

    #[inline(always)]
    fn totals(
        &mut self,
        has: u64,
        own_id: Option<u64>,
        sample: &PerfSample,
        tables: &PerfTables,
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        let members = self.word_if(has, format::GROUP, "members")?;
        let lone_total = if members.is_none() {
            Some(self.word_as("total", Value::Unsigned)?)
        } else {
            None
        };
        self.word_if(has, format::ENABLED, "time enabled")?;
        self.word_if(has, format::RUNNING, "time running")?;

        for member in 0..members.unwrap_or(1) {
            let total = match lone_total {
                Some(total) => total,
                None => self.word_as("total", Value::Unsigned)?,
            };
            let id = match has & format::ID {
                0 if member == 0 => own_id,
                0 => None,
                _ => Some(self.word_as("of", |id| {
                    tables.key(id).map_or(Value::Unsigned(id), Value::Counter)
                })?),
            };
            self.word_if(has, format::LOST, "lost")?;
            if let Some((id, key)) = id.and_then(|id| Some((id, tables.key(id)?))) {
                visitor.perf_total(sample, key, id, total);
            }
        }
        Ok(())
    }
}
