//! Finding where a stream's whole packets end, more quickly than a packet at a time.
//!
//! Each packet's place follows from the length of the one before, so a plain walk mostly waits for loads.

use std::array;

use super::Framing;

/// Whole packets at the start of some bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Whole {
    pub(super) len: usize,
    pub(super) count: u32,
    /// They are all of one kind.
    pub(super) is_uniform: bool,
}

impl Whole {
    /// All the whole packets at the start of `bytes`, of which the first is `first` bytes long.
    #[inline(never)]
    pub(super) fn leading(framing: Framing, bytes: &[u8], first: usize) -> Self {
        let shortcut = match framing {
            Framing::ArmnnLittle | Framing::ArmnnBig => Self::with_one_header(bytes, first),
            Framing::Annotate => Self::of_short_messages(bytes),
            _ => None,
        };
        let mut whole = shortcut.unwrap_or(Self {
            len: first,
            count: 1,
            is_uniform: true,
        });

        let tag = framing.tag(&bytes[..first]);
        for packet in framing.packets(&bytes[whole.len..]) {
            whole.len += packet.len();
            whole.count += 1;
            whole.is_uniform &= framing.tag(packet) == tag;
        }
        whole
    }

    /// An Arm NN flood repeats one header, which holds the kind and the length.
    fn with_one_header(bytes: &[u8], len: usize) -> Option<Self> {
        let header: &[u8; 8] = bytes.first_chunk()?;
        let count = bytes
            .chunks_exact(len)
            .take_while(|packet| packet.starts_with(header))
            .count();
        Some(Self {
            len: count * len,
            count: count as u32,
            is_uniform: true,
        })
    }

    /// Guesses where some annotate messages start, and walks from all those places at once.
    /// The guesses were right if each walk arrives exactly at the next.
    fn of_short_messages(bytes: &[u8]) -> Option<Self> {
        const WALKS: usize = 4;
        const HEADER_LEN: usize = 5;
        /// How far a header is looked for.
        const REACH: usize = 64;

        let spacing = bytes.len().checked_sub(REACH)? / WALKS;
        if spacing < 4 * REACH {
            return None;
        }
        let mut ends = [0; WALKS];
        for (nth, end) in (1..).zip(&mut ends) {
            let mut headers = bytes[nth * spacing..][..REACH].windows(HEADER_LEN);
            *end =
                nth * spacing + headers.position(|at| matches!(at, [1..=255, 1..=255, 0, 0, 0]))?;
        }

        let mut places: [usize; WALKS] =
            array::from_fn(|nth| nth.checked_sub(1).map_or(0, |before| ends[before]));
        let mut count = 0;
        let mut other_kinds = 0;
        let mut step = |place: &mut usize| {
            let [kind, len @ ..] = *bytes.get(*place..)?.first_chunk::<HEADER_LEN>()?;
            *place = place
                .checked_add(HEADER_LEN)?
                .checked_add(u32::from_le_bytes(len) as usize)?;
            other_kinds |= kind ^ bytes[0];
            count += 1;
            Some(())
        };
        while (0..WALKS).all(|nth| places[nth] < ends[nth]) {
            for place in &mut places {
                step(place)?;
            }
        }
        for (place, end) in places.iter_mut().zip(ends) {
            while *place < end {
                step(place)?;
            }
        }

        (places == ends).then_some(Self {
            len: ends[WALKS - 1],
            count,
            is_uniform: other_kinds == 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn guesses_change_nothing(
            bodies in prop::collection::vec(prop::collection::vec(0..3_u8, 1..24), 150..300),
            other: Option<prop::sample::Index>,
            has_zeros: bool,
        ) {
            let other = other.map(|other| other.index(bodies.len()));
            let mut bytes = Vec::new();
            for (nth, body) in bodies.iter().enumerate() {
                bytes.push(if other == Some(nth) { 4 } else { 9 });
                bytes.extend((body.len() as u32).to_le_bytes());
                // With zeros, bodies look like headers.
                bytes.extend(body.iter().map(|byte| byte + u8::from(!has_zeros)));
            }
            let expected = Whole { len: bytes.len(), count: bodies.len() as u32, is_uniform: other.is_none() };
            bytes.extend([9, 200, 0, 0, 0, 1]);

            prop_assert_eq!(Whole::leading(Framing::Annotate, &bytes, 5 + bodies[0].len()), expected);
            prop_assert!(has_zeros || Whole::of_short_messages(&bytes).is_some());
        }
    }
}
