//! Fast path: counter values, which are nearly all annotate messages, read without the checked reader.
//!
//! A value is a header and four packed integers: time, core, key and value. Decoded in turn, each must wait for the
//! length of the one before, so this code predicts the lengths and then checks them. Decoding them in turn makes
//! `report` take 67% longer, and the checked reader makes it take 3.8 times as long.

use super::message::{Reading, VALUE};
use crate::model::Timestamp;
use crate::wire::packed::{decode_word, squeeze};

const HEADER_LEN: usize = 5;
/// The payload bits of a packed integer's first four bytes: seven in each.
const LOW_BITS: u64 = 0x7f7f_7f7f;

/// Enough bytes for a header and an eight-byte load for each of the four numbers.
type MessageStart = [u8; HEADER_LEN + 4 * 8];

/// Gives `take` the values at the start of some whole messages, until it refuses one, and moves `packets` past those
/// that it took. It stops at any other message, at a number of over eight bytes, and near the end of the bytes. The
/// caller must give the next message to [`read`](super::read).
#[inline]
pub(crate) fn take_values(
    packets: &mut &[u8],
    shift_ns: i64,
    mut take: impl FnMut(Reading) -> bool,
) {
    let mut rest = *packets;
    'epochs: while let Some(epoch) = Epoch::of_first(rest, shift_ns) {
        let before = rest.len();
        while let Some((reading, after)) = epoch.split(rest) {
            if !take(reading) {
                break 'epochs;
            }
            rest = after;
        }
        if rest.len() == before {
            break;
        }
    }
    *packets = rest;
}

/// The high bits of a time: all but the 28 in its first four bytes. They change only every 268 ms, so they are decoded
/// once, and then only compared.
struct Epoch {
    nanos: i64,
    time_len: usize,
    /// Which bits of a packed time stay the same during the epoch, and their values.
    mask: u64,
    bits: u64,
}

impl Epoch {
    #[inline]
    fn of_first(packets: &[u8], shift_ns: i64) -> Option<Self> {
        let word = word_at(value_window(packets)?, HEADER_LEN)?;
        let (nanos, time_len @ 5..=8) = decode_word(word) else {
            return None;
        };

        let nanos = (nanos >> 28 << 28).checked_add(shift_ns)?;
        nanos.checked_add(1 << 28)?;
        let mask = u64::MAX >> (64 - 8 * time_len) & !LOW_BITS;
        Some(Self {
            nanos,
            time_len,
            mask,
            bits: word & mask,
        })
    }

    /// Takes the first message if it is a value whose time is in this epoch.
    #[inline]
    fn split<'a>(&self, packets: &'a [u8]) -> Option<(Reading, &'a [u8])> {
        let window = value_window(packets)?;
        let body_len = word_at(window, 1)? as u32 as usize;
        let time = word_at(window, HEADER_LEN)?;
        if time & self.mask != self.bits {
            return None;
        }
        let (core, key, ids_len) = core_and_key(window, HEADER_LEN + self.time_len)?;

        // The header says how long the value must be, so that no branch has to guess it.
        let before_value = self.time_len + ids_len;
        let (low_time, value) = match body_len.wrapping_sub(before_value) {
            len @ 1..=4 => {
                let last_four = window.get(..HEADER_LEN + body_len)?.last_chunk()?;
                short_value(time, u32::from_le_bytes(*last_four), len)?
            }
            len => {
                cold_path();
                let (value, found) = decode_word(word_at(window, HEADER_LEN + before_value)?);
                if found != len || found > 8 {
                    return None;
                }
                (squeeze(time & LOW_BITS) as i64, value)
            }
        };

        let reading = Reading {
            time: Timestamp(self.nanos + low_time),
            core,
            key,
            value,
        };
        Some((reading, &packets[HEADER_LEN..][body_len..]))
    }
}

/// Marks a branch as rare, so that the compiler optimises the other.
#[cold]
fn cold_path() {}

#[inline]
fn value_window(packets: &[u8]) -> Option<&MessageStart> {
    let window: &MessageStart = packets.first_chunk()?;
    (window[0] == VALUE).then_some(window)
}

#[inline]
fn word_at(window: &MessageStart, at: usize) -> Option<u64> {
    Some(u64::from_le_bytes(*window.get(at..)?.first_chunk()?))
}

/// The core and the key at `at`, and how many bytes they take. Most values have core 0 and a key of one or two bytes.
/// Those cases have branches of their own, which the processor predicts.
#[inline]
fn core_and_key(window: &MessageStart, at: usize) -> Option<(i64, i64, usize)> {
    let word = word_at(window, at)?;
    let key = i64::from(word as u32 >> 8);
    // The masks cover the core, and the continuation and sign bits of the key.
    if word & 0xc0ff == 0 {
        Some((0, key & 0x3f, 2))
    } else if word & 0xc0_80ff == 0x8000 {
        Some((0, key & 0x7f | key >> 1 & 0x3f80, 3))
    } else {
        cold_path();
        let (core, core_len) = decode_word(word);
        let (key, key_len) = decode_word(word_at(window, at + core_len)?);
        (core_len <= 8 && key_len <= 8).then_some((core, key, core_len + key_len))
    }
}

/// Decodes a time's low 28 bits and a value of `len` bytes together, each in one half of a word. The value is at the
/// end of `last_four`. Absent if its continuation bits do not match `len`.
#[inline]
fn short_value(time: u64, last_four: u32, len: usize) -> Option<(i64, i64)> {
    /// By the value's length: the positions of its continuation bits, and the shift that leaves only its payload.
    const CONTINUES: [u32; 4] = [0x8000_0000, 0x8080_0000, 0x8080_8000, 0x8080_8080];
    const UNUSED: [u32; 4] = [57, 50, 43, 36];
    if (last_four ^ 0x80_8080) & CONTINUES[len - 1] != 0 {
        return None;
    }

    // Close the gaps that the continuation bits leave. Doubling each low byte joins it to the byte above, and
    // quadrupling each low pair joins it to the pair above. Each half then has its 28 bits from bit 3 on.
    let bytes = (u64::from(time as u32) | u64::from(last_four) << 32) & 0x7f7f_7f7f_7f7f_7f7f;
    let pairs = bytes + (bytes & 0x007f_007f_007f_007f);
    let quads = pairs + 3 * (pairs & 0x0000_ffff_0000_ffff);
    Some((
        (quads as u32 >> 3).into(),
        (quads << 1) as i64 >> UNUSED[len - 1],
    ))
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
            repeats in 1..30_usize,
            is_tame: bool,
            damage in prop::option::of(any::<(prop::sample::Index, u8)>()),
            room in 1..200_usize,
            shift in prop_oneof![Just(0), number()],
        ) {
            let mut bytes = Vec::new();
            for (later, core, key, value) in values.repeat(repeats) {
                let (later, core, key, value) = match is_tame {
                    true => (later >> 4, core & 0x3f, key & 0xf_ffff, value >> 8),
                    false => (later, core >> 32, key >> 32, value),
                };
                encode::value(&mut bytes, Timestamp(start).plus(later), core, key, value);
            }
            if let Some((at, byte)) = damage {
                *at.get_mut(&mut bytes) = byte;
            }
            bytes.extend([0; 40]);

            let layout = |packet| match read(&mut Reader::quiet(packet, ByteOrder::Little)) {
                Ok(Message::Value(reading)) => Ok(Message::Value(Reading { time: reading.time.plus(shift), ..reading })),
                other => other,
            };
            let mut rest = &bytes[..];
            loop {
                let mut expected = Framing::Annotate.packets(rest);
                let mut quick = Vec::new();
                take_values(&mut rest, shift, |reading| {
                    quick.push(reading);
                    quick.len() <= room
                });
                let is_refused = quick.len() > room;
                quick.truncate(room);
                for reading in quick {
                    prop_assert_eq!(expected.next().map(layout), Some(Ok(Message::Value(reading))));
                }

                let next = Framing::Annotate.packets(rest).next();
                prop_assert_eq!(next.map(<[u8]>::as_ptr), expected.next().map(<[u8]>::as_ptr));
                let Some(next) = next else { break };
                rest = &rest[next.len()..];
                if let (Ok(Message::Value(Reading { time, value, .. })), None, false, 0) = (layout(next), damage, is_refused, shift) {
                    let is_ordinary = (1 << 27..1 << 55).contains(&time.0) && (-1 << 55..1 << 55).contains(&value);
                    prop_assert!(!is_ordinary);
                }
            }
        }
    }
}
