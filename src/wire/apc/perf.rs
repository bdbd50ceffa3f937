//! Perf data frames (12): Linux perf records, and the counter values inside their samples.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Attribute, PerfSample, Revision, Visitor, sideband};
use crate::model::{KERNEL_BIT, Timestamp};
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError, packed};

const RECORD_LOST: u32 = 2;
const RECORD_SAMPLE: u32 = 9;

/// The kernel gives at most 127 frames unless it is told otherwise. Outer ones past this are left out.
const MAX_DEPTH: usize = 256;
/// In a call chain, numbers from here up say whose addresses follow.
const FIRST_CONTEXT: u64 = -4095_i64 as u64;
const USER_CONTEXT: u64 = -512_i64 as u64;
/// The bits of a record's header that say which mode the core was in, and their value for the kernel.
const MODE: u64 = 7 << 32;
const KERNEL_MODE: u64 = 1 << 32;

/// Bits of `sample_type`.
pub(super) mod sample {
    pub(crate) const IP: u64 = 1;
    pub(crate) const TID: u64 = 1 << 1;
    pub(crate) const TIME: u64 = 1 << 2;
    pub(crate) const ADDR: u64 = 1 << 3;
    pub(crate) const READ: u64 = 1 << 4;
    pub(crate) const CALL_CHAIN: u64 = 1 << 5;
    pub(crate) const ID: u64 = 1 << 6;
    pub(crate) const CPU: u64 = 1 << 7;
    pub(crate) const PERIOD: u64 = 1 << 8;
    pub(crate) const STREAM_ID: u64 = 1 << 9;
    pub(crate) const IDENTIFIER: u64 = 1 << 16;
}

/// Bits of `read_format`.
pub(super) mod format {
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
    /// The one key whose samples are CPU time. gatord's own clock has a higher key than a user's.
    sampler: Option<i64>,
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
            if attribute.is_sampler {
                self.sampler = self.sampler.max(Some(key));
            }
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

    /// The key and the layout of a record that ends with this word.
    pub(super) fn owner(&self, last_word: u64) -> Option<(Option<i64>, Attribute)> {
        if let Some(attribute) = self.unidentified {
            return Some((None, attribute));
        }
        let key = self.key(last_word)?;
        Some((Some(key), *self.attributes.get(&key)?))
    }

    /// The keys that gatord described to perf and got no event for, in order.
    pub(crate) fn unopened(&self) -> Vec<i64> {
        let opened: FxHashSet<_> = self.keys.values().collect();
        let mut keys = Vec::from_iter(
            self.attributes
                .keys()
                .filter(|key| !opened.contains(key))
                .copied(),
        );
        keys.sort_unstable();
        keys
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
    let mut stack = [0; MAX_DEPTH];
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
                        |r| Record { r, packed, left: 1 }.read(cpu, tables, &mut stack, visitor),
                    )?;
                }
                Ok(())
            },
        )?;
    }
    Ok(())
}

/// The 8-byte words of one record, each of them packed unless the capture is very old.
pub(super) struct Record<'r, 'a, S> {
    r: &'r mut Reader<'a, S>,
    packed: bool,
    pub(super) left: u64,
}

impl<S: Sink> Record<'_, '_, S> {
    #[inline(always)]
    pub(super) fn word_as(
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
    pub(super) fn word_if(
        &mut self,
        mask: u64,
        bit: u64,
        name: &'static str,
    ) -> Result<Option<u64>> {
        if mask & bit == 0 {
            Ok(None)
        } else {
            self.word_as(name, Value::Unsigned).map(Some)
        }
    }

    /// The record's last word, without moving on.
    pub(super) fn last_word(&self) -> Option<u64> {
        let before = (self.left as usize).checked_sub(1)?;
        let bytes = self.r.peek();
        if !self.packed {
            return Some(u64::from_le_bytes(*bytes.get(8 * before..)?.first_chunk()?));
        }
        let start = packed::span(bytes, before)?;
        Some(packed::decode(&bytes[start..]).ok()?.0 as u64)
    }

    /// Passes over words until only `keep` are left.
    #[inline(always)]
    pub(super) fn skip_until(&mut self, keep: u64) -> Result<()> {
        let count = self.left.saturating_sub(keep);
        self.left -= count;
        match self.packed {
            true => self.r.skip_packed("other words", count as usize),
            false => self.r.bytes("other words", 8 * count as usize).map(drop),
        }
    }

    /// Text that is padded with NULs, up to the last `keep` words.
    pub(super) fn text_until(&mut self, name: &'static str, keep: u64) -> Result<Vec<u8>> {
        let start = self.r.position();
        let mut text = Vec::new();
        while self.left > keep {
            let len = match self.packed {
                true => packed::span(self.r.peek(), 1).unwrap_or(packed::MAX_LEN),
                false => 8,
            };
            let at = self.r.position();
            let bytes = self.r.take(name, len)?;
            if self.packed {
                let (word, _) =
                    packed::decode(bytes).map_err(|why| WireError::new(at, name, why))?;
                text.extend(word.to_le_bytes());
            } else {
                text.extend(bytes);
            }
            self.left -= 1;
        }
        text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
        self.r.report(name, start, Value::Text(&text));
        Ok(text)
    }

    #[inline(always)]
    fn read(
        mut self,
        cpu: i64,
        tables: &PerfTables,
        stack: &mut [u64; MAX_DEPTH],
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        let start = self.r.position();
        let header = self.word_as("type", |header| {
            let kind = header as u32;
            Value::Named(
                kind.into(),
                match kind {
                    RECORD_SAMPLE => "sample",
                    RECORD_LOST => "lost",
                    _ => sideband::name(kind),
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
            self.sample(header, cpu, tables, stack, visitor)?;
        } else if header as u32 == RECORD_LOST {
            self.word_as("id", Value::Unsigned)?;
            visitor.perf_lost(self.word_as("lost records", Value::Unsigned)?);
        } else {
            sideband::read(&mut self, header, cpu, tables, visitor)?;
        }
        self.skip_until(0)
    }

    #[inline(always)]
    fn sample(
        &mut self,
        header: u64,
        cpu: i64,
        tables: &PerfTables,
        stack: &mut [u64; MAX_DEPTH],
        visitor: &mut impl Visitor,
    ) -> Result<()> {
        let (identifier, attribute, is_sampler) = match tables.unidentified {
            Some(attribute) => (None, attribute, attribute.is_sampler),
            None => {
                let id = self.word_as("identifier", Value::Unsigned)?;
                // gatord may send a thread's samples before its keys; they cannot be read.
                let Some((key, attribute)) = tables.owner(id) else {
                    visitor.perf_unknown(id);
                    return Ok(());
                };
                (Some(id), attribute, key == tables.sampler)
            }
        };

        let has = attribute.sample_type;
        let ip = self.word_if(has, sample::IP, "ip")?;
        let task = sideband::task(self.word_if(has, sample::TID, "pid and tid")?.unwrap_or(0));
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
        let thread = if attribute.inherit { task.thread.0 } else { 0 };
        let sample = PerfSample {
            time: Timestamp(time as i64),
            cpu,
            thread,
        };
        if has & sample::READ != 0 {
            self.totals(attribute.read_format, own_id, &sample, tables, visitor)?;
        } else if let Some((key, period)) = own_id.and_then(|id| tables.key(id)).zip(period) {
            self.r
                .report("counter", self.r.position(), Value::Counter(key));
            visitor.perf_period(&sample, key, period);
        }

        if is_sampler {
            let mut depth = self.call_chain(has, stack)?;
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
        }
        Ok(())
    }

    /// Fills `stack` with addresses that lie inside the calling instructions, and returns how many.
    #[inline(always)]
    fn call_chain(&mut self, has: u64, stack: &mut [u64; MAX_DEPTH]) -> Result<usize> {
        let mut depth = 0;
        let mut is_user = true;
        let mut is_return_address = false;
        for _ in 0..self
            .word_if(has, sample::CALL_CHAIN, "chain length")?
            .unwrap_or(0)
        {
            let word = self.word_as("address", Value::Hex)?;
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
