//! The 8-byte words of one perf record, for the layouts to read: field by field, or split beforehand.

use super::Unpacked;
use crate::wire::{FieldRole, Problem, Reader, Result, Sink, Value, WireError, packed};

const OUTSIDE: Problem = Problem::Invalid("lies past the end of its record");

/// What is left of a record.
pub(super) trait Record {
    /// How many words that is.
    fn left(&self) -> usize;

    fn position(&self) -> usize;

    fn word_as(
        &mut self,
        name: &'static str,
        show: impl FnOnce(u64) -> Value<'static>,
    ) -> Result<u64>;

    /// A word that is a part of a longer field.
    fn part(&mut self, name: &'static str) -> Result<u64>;

    /// The record's last word, without moving on.
    fn last_word(&self) -> Option<u64>;

    /// Passes over words until only `keep` are left.
    fn skip_until(&mut self, keep: usize) -> Result<()>;

    /// Reports what was read since `start` as a field.
    fn report(&mut self, name: &'static str, start: usize, value: Value<'_>);

    /// The words, if they were split beforehand.
    fn as_unpacked(&self) -> Option<Unpacked<'_>>;

    /// Whether anyone sees the fields.
    #[inline]
    fn is_shown(&mut self) -> bool {
        false
    }

    /// Groups the fields that `read` reports under one name.
    #[inline]
    fn group<T>(&mut self, _name: &'static str, read: impl FnOnce(&mut Self) -> T) -> T {
        read(self)
    }

    /// A word that holds two 32-bit numbers, such as a pid and a tid. The low half is named first.
    #[inline]
    fn halves(&mut self, [low, high]: [&'static str; 2]) -> Result<u64> {
        let start = self.position();
        let word = self.part(low)?;
        self.report(low, start, Value::Signed((word as i32).into()));
        self.report(high, start, Value::Signed(((word >> 32) as i32).into()));
        Ok(word)
    }

    /// The next word, if `mask` has `bit`.
    #[inline]
    fn word_if(&mut self, mask: u64, bit: u64, name: &'static str) -> Result<Option<u64>> {
        self.word_if_as(mask, bit, name, Value::Unsigned)
    }

    /// As [`word_if`](Self::word_if), and says how to show the word.
    #[inline]
    fn word_if_as(
        &mut self,
        mask: u64,
        bit: u64,
        name: &'static str,
        show: impl FnOnce(u64) -> Value<'static>,
    ) -> Result<Option<u64>> {
        if mask & bit == 0 {
            Ok(None)
        } else {
            self.word_as(name, show).map(Some)
        }
    }

    /// Text that is padded with NULs, up to the last `keep` words.
    #[inline]
    fn text_until(&mut self, name: &'static str, keep: usize) -> Result<Vec<u8>> {
        let start = self.position();
        let mut text = Vec::new();
        while self.left() > keep {
            text.extend(self.part(name)?.to_le_bytes());
        }
        text.truncate(memchr::memchr(0, &text).unwrap_or(text.len()));
        self.report(name, start, Value::Text(&text));
        Ok(text)
    }
}

/// A record whose words are decoded one at a time from the frame. They are packed integers, except in very old
/// captures.
pub(super) struct Fields<'r, 'a, S> {
    pub(super) r: &'r mut Reader<'a, S>,
    pub(super) packed: bool,
    pub(super) left: usize,
}

impl<S: Sink> Record for Fields<'_, '_, S> {
    #[inline]
    fn left(&self) -> usize {
        self.left
    }

    #[inline]
    fn position(&self) -> usize {
        self.r.position()
    }

    #[inline]
    fn word_as(
        &mut self,
        name: &'static str,
        show: impl FnOnce(u64) -> Value<'static>,
    ) -> Result<u64> {
        let outside = WireError::new(self.position(), name, OUTSIDE);
        self.left = self.left.checked_sub(1).ok_or(outside)?;
        match self.packed {
            true => self
                .r
                .packed_as(name, |word| show(word as u64))
                .map(|word| word as u64),
            false => self.r.u64_as(name, show),
        }
    }

    fn part(&mut self, name: &'static str) -> Result<u64> {
        let outside = WireError::new(self.position(), name, OUTSIDE);
        self.left = self.left.checked_sub(1).ok_or(outside)?;
        if !self.packed {
            let mut word = [0; 8];
            word.copy_from_slice(self.r.take(name, 8)?);
            return Ok(u64::from_le_bytes(word));
        }

        let at = self.position();
        let len = packed::span(self.r.peek(), 1).unwrap_or(packed::MAX_LEN);
        match packed::decode(self.r.take(name, len)?) {
            Ok((word, _)) => Ok(word as u64),
            Err(why) => Err(WireError::new(at, name, why)),
        }
    }

    fn last_word(&self) -> Option<u64> {
        let before = self.left.checked_sub(1)?;
        let bytes = self.r.peek();
        if !self.packed {
            return Some(u64::from_le_bytes(*bytes.get(8 * before..)?.first_chunk()?));
        }
        let start = packed::span(bytes, before)?;
        Some(packed::decode(&bytes[start..]).ok()?.0 as u64)
    }

    #[inline]
    fn skip_until(&mut self, keep: usize) -> Result<()> {
        let count = self.left.saturating_sub(keep);
        self.left -= count;
        match self.packed {
            true => self.r.skip_packed("other words", count),
            false => self.r.bytes("other words", 8 * count).map(drop),
        }
    }

    #[inline]
    fn report(&mut self, name: &'static str, start: usize, value: Value<'_>) {
        self.r.report(name, start, value);
    }

    #[inline]
    fn as_unpacked(&self) -> Option<Unpacked<'_>> {
        None
    }

    #[inline]
    fn is_shown(&mut self) -> bool {
        self.r.sink().is_shown()
    }

    #[inline]
    fn group<T>(&mut self, name: &'static str, read: impl FnOnce(&mut Self) -> T) -> T {
        self.r.sink().open(name, FieldRole::Plain);
        let outcome = read(self);
        self.r.sink().close();
        outcome
    }
}

/// It reports no fields, and its errors count from the start of the bytes that were split.
impl Record for Unpacked<'_> {
    #[inline]
    fn left(&self) -> usize {
        self.len()
    }

    #[inline]
    fn position(&self) -> usize {
        Unpacked::position(self)
    }

    #[inline]
    fn word_as(
        &mut self,
        name: &'static str,
        _: impl FnOnce(u64) -> Value<'static>,
    ) -> Result<u64> {
        self.part(name)
    }

    #[inline]
    fn part(&mut self, name: &'static str) -> Result<u64> {
        match self.take() {
            Some(word) => Ok(word as u64),
            None => Err(why_not(Unpacked::position(self), self.len(), name)),
        }
    }

    #[inline]
    fn last_word(&self) -> Option<u64> {
        // One word alone has no room for a time.
        if self.len() < 2 {
            return None;
        }
        let mut last = *self;
        last.split_off(self.len() - 1);
        Some(last.take()? as u64)
    }

    #[inline]
    fn skip_until(&mut self, keep: usize) -> Result<()> {
        self.split_off(self.len().saturating_sub(keep));
        Ok(())
    }

    #[inline]
    fn report(&mut self, _: &'static str, _: usize, _: Value<'_>) {}

    #[inline]
    fn as_unpacked(&self) -> Option<Unpacked<'_>> {
        Some(*self)
    }
}

#[cold]
fn why_not(position: usize, left: usize, name: &'static str) -> WireError {
    let problem = if left == 0 { OUTSIDE } else { packed::TOO_LONG };
    WireError::new(position, name, problem)
}
