//! Ordinary counter values, which nearly all messages are, without the checked reader.

use super::message::{Reading, VALUE};
use crate::model::Timestamp;
use crate::wire::packed::{decode_word, squeeze, squeeze_quads};

const HEADER_LEN: usize = 5;
/// The number's bits in a word's first four bytes.
const LOW_BITS: u64 = 0x7f7f_7f7f;

/// Remembers the last time but for its low 28 bits. The rest changes only four times a second.
pub(crate) struct Shortcut {
    /// Which bits of a time's word that is, and what they were.
    mask: u64,
    bits: u64,
    nanos: i64,
    len: usize,
    shift_ns: i64,
}

impl Shortcut {
    /// It adds `shift_ns` to each time.
    pub(crate) fn new(shift_ns: i64) -> Self {
        // No time matches these bits.
        Self {
            mask: 0,
            bits: 1,
            nanos: 0,
            len: 0,
            shift_ns,
        }
    }

    /// Takes the first of some whole messages if it is an ordinary value.
    /// It declines near their end, and whenever anything is unusual; [`read`](super::read) takes those.
    #[inline(always)]
    pub(crate) fn split<'a>(&mut self, packets: &'a [u8]) -> Option<(Reading, &'a [u8])> {
        let bytes: &[u8; HEADER_LEN + 4 * 8] = packets.first_chunk()?;
        let word = |at: usize| Some(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        if bytes[0] != VALUE {
            return None;
        }
        let end = HEADER_LEN + word(1)? as u32 as usize;

        let time = word(HEADER_LEN)?;
        self.follow(time)?;
        let mut at = HEADER_LEN + self.len;
        let (core, len) = name(word(at)?)?;
        at += len;
        let (key, len) = name(word(at)?)?;
        at += len;
        let value = word(at)?;
        let (low_time, low_value) = squeeze_halves(time, value);
        let (value, len) = amount(value, low_value)?;

        // The next message is found by this one's header, so that it need not wait for the numbers.
        if end.wrapping_sub(at) != len {
            return None;
        }
        let reading = Reading {
            time: Timestamp(self.nanos + low_time),
            core,
            key,
            value,
        };
        Some((reading, packets.get(end..)?))
    }

    #[inline(always)]
    fn follow(&mut self, word: u64) -> Option<()> {
        if word & self.mask != self.bits {
            let (nanos, len @ 5..) = any_number(word)? else {
                return None;
            };
            let nanos = (nanos >> 28 << 28).checked_add(self.shift_ns)?;
            nanos.checked_add(1 << 28)?;
            self.nanos = nanos;
            self.mask = u64::MAX >> (64 - 8 * len) & !LOW_BITS;
            self.bits = word & self.mask;
            self.len = len;
        }
        Some(())
    }
}

/// The low 28 bits of two numbers, for the price of one.
#[inline(always)]
fn squeeze_halves(first: u64, second: u64) -> (i64, i64) {
    let both = squeeze_quads(u64::from(first as u32) | second << 32);
    ((both as u32).into(), (both >> 32) as i64)
}

/// A core or a key. Its length is the same each time, so a branch finds it for nothing.
#[inline(always)]
fn name(word: u64) -> Option<(i64, usize)> {
    if word & 0xc0 == 0 {
        Some(((word & 0x3f) as i64, 1))
    } else if word & 0xc080 == 0x80 {
        Some((squeeze(word & 0xffff) as i64, 2))
    } else {
        any_number(word)
    }
}

/// A value. Its length cannot be guessed, except for whether it is over four bytes.
#[inline(always)]
fn amount(word: u64, low_bits: i64) -> Option<(i64, usize)> {
    let ends = !(word | LOW_BITS) as u32;
    if ends == 0 {
        return any_number(word);
    }
    let len = ends.trailing_zeros() / 8 + 1;
    let unused = 64 - 7 * len;
    let value = low_bits << unused >> unused;
    Some((value, len as usize))
}

#[inline(always)]
fn any_number(word: u64) -> Option<(i64, usize)> {
    /// Out of line, which leaves the registers to the usual cases.
    #[cold]
    #[inline(never)]
    fn decode(word: u64) -> (i64, usize) {
        decode_word(word)
    }

    Some(decode(word)).filter(|(_, len)| *len <= 8)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::annotate::{Message, encode, read};
    use crate::wire::{ByteOrder, Framing, Reader};

    fn number() -> impl Strategy<Value = i64> {
        (any::<i64>(), 0..64).prop_map(|(bits, shift)| bits >> shift)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn it_takes_ordinary_values_and_agrees_with_the_layout(
            start in number(),
            values in prop::collection::vec((0..1_i64 << 28, number(), number(), number()), 1..8),
            damage in prop::option::of(any::<(prop::sample::Index, u8)>()),
        ) {
            let mut bytes = Vec::new();
            for (later, core, key, value) in values {
                encode::value(&mut bytes, Timestamp(start).plus(later), (core >> 32) as _, (key >> 32) as _, value);
            }
            if let Some((at, byte)) = damage {
                *at.get_mut(&mut bytes) = byte;
            }
            bytes.extend([0; 40]);

            let mut shortcut = Shortcut::new(0);
            let mut rest = &bytes[..];
            while let Some(packet) = Framing::Annotate.packets(rest).next() {
                let quick = shortcut.split(rest);
                rest = &rest[packet.len()..];
                match (quick, read(&mut Reader::quiet(packet, ByteOrder::Little))) {
                    (Some((reading, after)), message) => {
                        prop_assert_eq!((message, after), (Ok(Message::Value(reading)), rest));
                    }
                    (None, Ok(Message::Value(Reading { time, value, .. }))) if damage.is_none() => {
                        let is_ordinary = (1 << 27..1 << 55).contains(&time.0) && value.unsigned_abs() < 1 << 55;
                        prop_assert!(!is_ordinary);
                    }
                    (None, _) => {}
                }
            }
            prop_assert!(shortcut.split(rest).is_none());
        }
    }
}
