//! Fast path: periodic captures that repeat one header and the same uids, read eight counters at a time.
//!
//! Without it, `report` on 5 counters costs 3.2 times the CPU time.

use std::array;

use multiversion::multiversion;

use super::HEADER_LEN;
use super::counters::{capture_head, capture_len, capture_value};
use crate::model::{LANES, Lanes, Timestamp};
use crate::wire::{ByteOrder, Reader};

/// A uid and its value.
const PAIR_LEN: usize = capture_len(1) - capture_len(0);

/// The bytes of one row of a strip.
type Pairs = [u8; PAIR_LEN * LANES];

/// The same bytes as 64-bit words, which are quicker to compare.
type Words = [u64; size_of::<Pairs>() / 8];

/// What the repeated captures have in common.
pub(crate) struct CaptureFormat {
    header: [u8; HEADER_LEN],
    len: usize,
    order: ByteOrder,
    strips: Vec<Uids>,
}

/// A strip's uids as they lie on the wire, and a mask that selects them from among the values.
struct Uids {
    words: Words,
    mask: Words,
}

impl CaptureFormat {
    /// Absent unless the header is that of a capture of so many counters.
    pub(crate) fn new(header: [u8; HEADER_LEN], uids: &[u16], order: ByteOrder) -> Option<Self> {
        let len = capture_len(uids.len());
        if super::packet_len(&header, order) != Some(len as u64) {
            return None;
        }

        let mut strips = Vec::new();
        for uids in uids.chunks(LANES) {
            let mut pairs: Pairs = [0; _];
            let mut mask: Pairs = [0; _];
            for (lane, uid) in uids.iter().enumerate() {
                let place = PAIR_LEN * lane..PAIR_LEN * lane + 2;
                pairs[place.clone()].copy_from_slice(&order.arrange(uid.to_le_bytes()));
                mask[place].fill(u8::MAX);
            }
            strips.push(Uids {
                words: words(&pairs),
                mask: words(&mask),
            });
        }
        Some(Self {
            header,
            len,
            order,
            strips,
        })
    }

    /// At most `most` packets from the start of `bytes`, as long as they have the header and
    /// `is_wanted` accepts their time.
    #[inline]
    pub(crate) fn leading<'a>(
        &'a self,
        bytes: &'a [u8],
        most: usize,
        mut is_wanted: impl FnMut(Timestamp) -> bool,
    ) -> Captures<'a> {
        let packets = bytes.chunks_exact(self.len).take(most);
        let count = packets
            .take_while(|packet| packet.starts_with(&self.header) && is_wanted(self.time(packet)))
            .count();
        Captures {
            format: self,
            bytes: &bytes[..count * self.len],
        }
    }

    #[inline]
    fn time(&self, packet: &[u8]) -> Timestamp {
        let head = capture_head(&mut Reader::quiet(&packet[HEADER_LEN..], self.order), false);
        head.map(|(time, _)| time).unwrap_or_default()
    }
}

/// Whole captures with a format's header, back to back.
#[derive(Clone, Copy)]
pub(crate) struct Captures<'a> {
    format: &'a CaptureFormat,
    bytes: &'a [u8],
}

impl Captures<'_> {
    /// Their size in bytes.
    pub(crate) fn size(self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn times(self) -> impl DoubleEndedIterator<Item = Timestamp> + ExactSizeIterator {
        self.bytes
            .chunks_exact(self.format.len)
            .map(move |packet| self.format.time(packet))
    }

    /// Copies the `nth` strip of each capture into `rows`. False unless its uids are those of the format.
    #[inline]
    pub(crate) fn read_strip(self, nth: usize, rows: &mut [Lanes]) -> bool {
        #[multiversion(targets("x86_64+avx2"))]
        fn read_little(captures: Captures<'_>, nth: usize, rows: &mut [Lanes]) -> bool {
            captures.read_strip_in(ByteOrder::Little, nth, rows)
        }

        match self.format.order {
            ByteOrder::Little => read_little(self, nth, rows),
            ByteOrder::Big => self.read_strip_in(ByteOrder::Big, nth, rows),
        }
    }

    /// It must be inlined to be compiled for AVX2.
    #[inline(always)]
    fn read_strip_in(self, order: ByteOrder, nth: usize, rows: &mut [Lanes]) -> bool {
        let uids = &self.format.strips[nth];
        let mut differences = Words::default();
        let mut start = capture_len(nth * LANES);
        let mut last;
        for row in rows {
            // The last strip may reach into the next packet. Those lanes are not used.
            let rest = &self.bytes[start..];
            let pairs: &Pairs = match rest.first_chunk() {
                Some(pairs) => pairs,
                None => {
                    last = padded(rest);
                    &last
                }
            };
            for (nth, word) in words(pairs).into_iter().enumerate() {
                differences[nth] |= word ^ uids.words[nth];
            }
            *row = array::from_fn(|lane| {
                let pair = capture_value(&mut Reader::quiet(&pairs[PAIR_LEN * lane..], order));
                pair.ok().flatten().unwrap_or_default().1
            });
            start += self.format.len;
        }
        let in_uids = differences.iter().zip(&uids.mask);
        in_uids.fold(0, |any, (difference, mask)| any | difference & mask) == 0
    }
}

#[inline]
fn words(pairs: &Pairs) -> Words {
    let (words, _) = pairs.as_chunks();
    array::from_fn(|nth| u64::from_ne_bytes(words[nth]))
}

/// The last capture's last strip, filled up with zeros.
#[cold]
fn padded(bytes: &[u8]) -> Pairs {
    let mut pairs = [0; _];
    pairs[..bytes.len()].copy_from_slice(bytes);
    pairs
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::wire::armnn::encode::Encoder;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn strips_hold_the_values_and_notice_any_other_uid(
            uids in prop::collection::vec(any::<u16>(), 1..20),
            values in prop::collection::vec(any::<[u32; 20]>(), 1..6),
            other in prop::option::of(any::<(prop::sample::Index, prop::sample::Index, u8)>()),
            is_big: bool,
        ) {
            let order = if is_big { ByteOrder::Big } else { ByteOrder::Little };
            let other = other.map(|(row, column, bit)| (row.index(values.len()), column.index(uids.len()), bit % 16));
            let mut bytes = Vec::new();
            for (nth, row) in values.iter().enumerate() {
                let mut uids = uids.clone();
                if let Some((row, column, bit)) = other && row == nth {
                    uids[column] ^= 1 << bit;
                }
                bytes.extend(Encoder::new(order).capture(Timestamp(7), None, uids.into_iter().zip(*row)).take());
            }

            let format = CaptureFormat::new(*bytes.first_chunk().unwrap(), &uids, order).unwrap();
            let captures = format.leading(&bytes, 99, |time| time == Timestamp(7));
            prop_assert_eq!(captures.size(), bytes.len());
            for (nth, strip) in uids.chunks(LANES).enumerate() {
                let mut rows = vec![Lanes::default(); values.len()];
                let has_other = other.is_some_and(|(_, column, _)| column / LANES == nth);
                prop_assert_eq!(captures.read_strip(nth, &mut rows), !has_other);
                for (row, sent) in rows.iter().zip(&values) {
                    prop_assert_eq!(&row[..strip.len()], &sent[LANES * nth..][..strip.len()]);
                }
            }
        }
    }
}
