//! Fast path: decoding thousands of packed integers at once.
//!
//! Read one at a time, each number must wait for the length of the one before. Here, loops without branches first drop
//! all continuation bits and note where each number ends. Any number is then one load and two shifts away.
//!
//! With a tight loop that decodes one at a time instead, `report` on perf data takes about a third longer. With only
//! the checked reader it takes at least 67% longer, and 82% on block counters.

use std::array;

use crate::wire::packed::{CONTINUES, MAX_LEN, squeeze};

/// How many bytes are split at once. The results for this many fit in the first-level cache.
const WINDOW: usize = 4096;
/// Each byte holds this many bits of its number.
const BITS: usize = 7;
/// Spare bytes before the first bit. A number is loaded as the eight bytes that end with it, which may start earlier.
const MARGIN: usize = 8;
/// How many bits one load is sure to give: eight bytes, less one because a number need not end on a byte.
const IN_A_WORD: u32 = 56;

/// The payload bits of a window, back to back. Any `u16` bit position lies inside it, which spares bounds checks.
type Bits = [u8; MARGIN + (1 << 13)];

/// Indexed by the continuation bits of eight bytes: the bit positions at which numbers end, and how many end.
static ENDS: ([[u16; 8]; 256], [u8; 256]) = {
    let mut ends = [[0; 8]; 256];
    let mut counts = [0; 256];
    let mut nth = 0;
    while nth < 256 * 8 {
        let continues = nth / 8;
        let byte = nth % 8;
        if continues >> byte & 1 == 0 {
            ends[continues][counts[continues] as usize] = (BITS * (byte + 1)) as u16;
            counts[continues] += 1;
        }
        nth += 1;
    }
    (ends, counts)
};

/// Scratch space, to be reused from frame to frame.
pub(crate) struct Numbers {
    squeezed: [u64; WINDOW / 8],
    bits: Bits,
    ends: [u16; WINDOW + 8],
}

impl Default for Numbers {
    fn default() -> Self {
        Self {
            squeezed: [0; _],
            bits: [0; _],
            ends: [0; _],
        }
    }
}

impl Numbers {
    /// The whole numbers at the start of `bytes`, up to a few thousand bytes of them.
    #[inline]
    pub(super) fn split(&mut self, bytes: &[u8]) -> Unpacked<'_> {
        let count = self.fill(&bytes[..bytes.len().min(WINDOW)]);
        Unpacked {
            bits: &self.bits,
            start: 0,
            ends: &self.ends[..count],
        }
    }

    /// Fills `bits` and `ends`, and returns how many numbers end in `bytes`.
    #[inline(never)]
    fn fill(&mut self, bytes: &[u8]) -> usize {
        // This is a separate loop so that the compiler vectorises it.
        let (words, _) = bytes.as_chunks();
        for (squeezed, word) in self.squeezed.iter_mut().zip(words) {
            *squeezed = squeeze(u64::from_le_bytes(*word));
        }

        let mut count = 0;
        let mut base = [0; 8];
        let words = &words[..words.len().min(WINDOW / 8)];
        for (nth, word) in words.iter().enumerate() {
            self.put_bits(nth, self.squeezed[nth]);
            count += self.put_ends(count % WINDOW, base, u64::from_le_bytes(*word));
            base = base.map(|base| base + 8 * BITS as u16);
        }

        let last = last_word(bytes);
        self.put_bits(words.len(), squeeze(last));
        count + self.put_ends(count, [(8 * BITS * words.len()) as u16; 8], last)
    }

    #[inline]
    fn put_bits(&mut self, nth_word: usize, bits: u64) {
        self.bits[MARGIN + BITS * nth_word..][..8].copy_from_slice(&bits.to_le_bytes());
    }

    /// Stores the ends of a word's numbers from index `at`, and returns how many there are. Every element of `base` is
    /// the position of the word's first bit.
    #[inline]
    fn put_ends(&mut self, at: usize, base: [u16; 8], word: u64) -> usize {
        // The multiplication gathers the top bit of each byte into the product's top byte.
        let continues = ((word & CONTINUES).wrapping_mul(0x0002_0408_1020_4081) >> 56) as usize;
        let ends: [u16; 8] = array::from_fn(|nth| base[nth] + ENDS.0[continues][nth]);
        self.ends[at..][..8].copy_from_slice(&ends);
        ENDS.1[continues].into()
    }
}

/// The last few bytes as a word. It is padded with continuation bits, so that no number ends in the padding.
#[inline]
fn last_word(bytes: &[u8]) -> u64 {
    let len = 8 * (bytes.len() % 8);
    let word = match bytes.last_chunk() {
        Some(word) => u64::from_le_bytes(*word) >> 8 >> (56 - len),
        None => bytes
            .iter()
            .rfold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    word | CONTINUES << len
}

/// Numbers that follow each other, to be taken from the front.
#[derive(Clone, Copy)]
pub struct Unpacked<'a> {
    bits: &'a Bits,
    /// In bits: where the first number starts, and where each ends.
    start: u32,
    ends: &'a [u16],
}

impl Unpacked<'_> {
    pub(super) const EMPTY: Self = Self {
        bits: &[0; _],
        start: 0,
        ends: &[],
    };

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The offset of the first number in the bytes that were split.
    #[inline]
    pub(super) fn position(&self) -> usize {
        self.start as usize / BITS
    }

    /// Takes the first `count` numbers without reading them, if there are so many.
    #[inline]
    pub(super) fn split_off(&mut self, count: usize) -> Option<Self> {
        let ends = self.ends.split_off(..count)?;
        let taken = Self { ends, ..*self };
        self.start = ends.last().map_or(self.start, |end| (*end).into());
        Some(taken)
    }

    /// Takes the first number, unless it is longer than any may be.
    #[inline(always)]
    pub(super) fn take(&mut self) -> Option<i64> {
        let (&end, rest) = self.ends.split_first()?;
        let number = between(self.bits, self.start, end)?;
        self.start = end.into();
        self.ends = rest;
        Some(number)
    }

    /// The first two numbers, and the rest.
    ///
    /// This and what it calls are always inlined. Otherwise `report` on perf data takes 58% longer.
    #[inline(always)]
    pub(crate) fn split_two(mut self) -> Option<([i64; 2], Self)> {
        match self.split_two_short() {
            None => Some(([self.take()?, self.take()?], self)),
            short => short,
        }
    }

    /// As [`split_two`](Self::split_two), if one load gives both.
    #[inline]
    pub(super) fn split_two_short(self) -> Option<([i64; 2], Self)> {
        let (&[middle, end], ends) = self.ends.split_first_chunk()?;
        let start = u32::from(end);
        if start.wrapping_sub(self.start) > IN_A_WORD {
            return None;
        }

        let both = word_until(self.bits, end);
        let first = both.wrapping_shl(start.wrapping_sub(middle.into()));
        let numbers = [
            top(first, self.start, middle),
            top(both, middle.into(), end),
        ];
        Some((
            numbers,
            Self {
                start,
                ends,
                ..self
            },
        ))
    }
}

/// `None` if the number is longer than any may be.
#[inline(always)]
fn between(bits: &Bits, start: u32, end: u16) -> Option<i64> {
    let len = u32::from(end).wrapping_sub(start);
    let high = word_until(bits, end);
    if len <= IN_A_WORD {
        return Some(top(high, start, end));
    }
    if len > (MAX_LEN * BITS) as u32 {
        return None;
    }

    let middle = (start + IN_A_WORD) as u16;
    let low = word_until(bits, middle) as u64 >> (64 - IN_A_WORD);
    Some(top(high, middle.into(), end) << IN_A_WORD | low as i64)
}

/// The 64 bits before position `end`, with the last in the top bit. Up to seven of the lowest are filled with zeros.
#[inline]
fn word_until(bits: &Bits, end: u16) -> i64 {
    let end = usize::from(end);
    let mut word = [0; 8];
    word.copy_from_slice(&bits[(end + 7) >> 3..][..8]);
    i64::from_le_bytes(word) << (end.wrapping_neg() % 8)
}

/// The number from `start` to `end`, which is at the top of `word`.
#[inline]
fn top(word: i64, start: u32, end: u16) -> i64 {
    word.wrapping_shr(start.wrapping_sub(end.into()))
}
