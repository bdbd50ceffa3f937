//! gator's packed integers: signed LEB128 of at most ten bytes.

use std::ops::Range;

use super::Problem;

pub(crate) const MAX_LEN: usize = 10;
pub(super) const TOO_LONG: Problem = Problem::Invalid("is a packed integer of more than ten bytes");
/// In each of eight bytes, the bit that says another follows.
pub(super) const CONTINUES: u64 = 0x8080_8080_8080_8080;

/// The number at the start of `bytes`, and how many bytes it took.
pub fn decode(bytes: &[u8]) -> Result<(i64, usize), Problem> {
    decode_within(bytes, 0..bytes.len())
}

/// As [`decode`] of `bytes[range]`. Having the bytes around the range lets us load eight at once even near its end.
#[inline]
pub(super) fn decode_within(bytes: &[u8], range: Range<usize>) -> Result<(i64, usize), Problem> {
    let from = range.start.min(bytes.len().wrapping_sub(8));
    let word = bytes
        .get(from..)
        .and_then(<[u8]>::first_chunk)
        .map(|word| u64::from_le_bytes(*word));
    match word.map(|word| decode_word(word.wrapping_shr(8 * (range.start - from) as u32))) {
        Some((value, len @ ..=8)) if len <= range.len() => Ok((value, len)),
        _ => decode_bytewise(&bytes[range]),
    }
}

/// Decodes the number at the start of eight little-endian bytes, and gives its length. If the number is longer than
/// eight bytes, the length is 9 and the value is meaningless.
#[inline]
pub(super) fn decode_word(word: u64) -> (i64, usize) {
    if word & 0x80 == 0 {
        return (i64::from((word as i8) << 1 >> 1), 1);
    }
    let len = (!word & CONTINUES).trailing_zeros() / 8 + 1;
    let unused = 64 - 7 * len;
    ((squeeze(word) << unused) as i64 >> unused, len as usize)
}

/// Drops the continuation bits, and joins the eight groups of seven bits: first in pairs, then in fours, then all.
#[inline]
pub(super) fn squeeze(word: u64) -> u64 {
    let pairs = (word & 0x007f_007f_007f_007f) | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let quads = (pairs & 0x0000_3fff_0000_3fff) | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    (quads & 0x0fff_ffff) | (quads & 0x0fff_ffff_0000_0000) >> 4
}

#[cold]
fn decode_bytewise(bytes: &[u8]) -> Result<(i64, usize), Problem> {
    let mut value = 0;
    for (index, byte) in bytes.iter().take(MAX_LEN).enumerate() {
        value |= i64::from(byte & 0x7f) << (7 * index);
        if byte & 0x80 == 0 {
            let unused = 64_usize.saturating_sub(7 * (index + 1));
            return Ok((value << unused >> unused, index + 1));
        }
    }
    Err(match bytes.len() {
        left @ ..MAX_LEN => Problem::Short {
            need: left + 1,
            left,
        },
        _ => TOO_LONG,
    })
}

/// How many bytes the first `count` numbers take, found without decoding them.
#[inline]
pub fn span(bytes: &[u8], mut count: usize) -> Option<usize> {
    let mut len = 0;
    for word in bytes.as_chunks().0 {
        let ends = (!u64::from_le_bytes(*word) & CONTINUES).count_ones() as usize;
        if ends >= count {
            break;
        }
        len += 8;
        count -= ends;
    }
    let mut ends = bytes[len..]
        .iter()
        .enumerate()
        .filter(|(_, byte)| **byte < 0x80);
    ends.nth(count.checked_sub(1)?)
        .map(|(last, _)| len + last + 1)
}

/// Writes `value` at the start of `out`, and returns how many bytes it took.
#[inline]
pub(crate) fn encode_into(out: &mut [u8; MAX_LEN], mut value: i64) -> usize {
    // The significant bits, plus one for the sign.
    let bits = 65 - (value ^ value >> 63).leading_zeros() as usize;
    let len = bits.div_ceil(7);
    for byte in out.iter_mut() {
        *byte = value as u8 | 0x80;
        value >>= 7;
    }
    out[len - 1] &= 0x7f;
    len
}

/// Appends `value` in as few bytes as it needs.
#[inline]
pub fn encode(out: &mut Vec<u8>, value: i64) {
    let mut bytes = [0; MAX_LEN];
    let end = out.len() + encode_into(&mut bytes, value);
    // A copy of fixed size is much cheaper than one of `len` bytes.
    out.extend_from_slice(&bytes);
    out.truncate(end);
}

/// Appends each value, with no count and nothing between them.
pub fn encode_all(out: &mut Vec<u8>, values: impl IntoIterator<Item = i64>) {
    for value in values {
        encode(out, value);
    }
}

/// Writes text that ends with a NUL.
pub(crate) fn encode_cstr(out: &mut Vec<u8>, text: &[u8]) {
    out.extend_from_slice(text);
    out.push(0);
}

/// Writes a type byte, the body's length and the body: the envelope of gator's streams.
#[inline]
pub fn envelope(out: &mut Vec<u8>, kind: u8, body: impl FnOnce(&mut Vec<u8>)) {
    out.extend([kind, 0, 0, 0, 0]);
    let start = out.len();
    body(out);
    let len = (out.len() - start) as u32;
    out[start - 4..start].copy_from_slice(&len.to_le_bytes());
}
