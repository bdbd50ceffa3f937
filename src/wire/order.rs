//! Byte order, for reading and for writing.

/// The order of a number's bytes on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteOrder {
    /// Least significant first, as in all of gator's protocols.
    #[default]
    Little,
    /// Most significant first, as an Arm NN target may choose.
    Big,
}

impl ByteOrder {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Little => "little-endian",
            Self::Big => "big-endian",
        }
    }

    /// Turns a number's little-endian bytes into this order, or back.
    #[inline]
    pub(crate) fn arrange<const N: usize>(self, mut bytes: [u8; N]) -> [u8; N] {
        if self == Self::Big {
            bytes.reverse();
        }
        bytes
    }

    /// The word at `offset`, if `bytes` reaches that far.
    #[inline]
    pub(crate) fn word_at(self, bytes: &[u8], offset: usize) -> Option<u32> {
        let word = u32::from_le_bytes(*bytes.get(offset..)?.first_chunk()?);
        Some(if self == Self::Big {
            word.swap_bytes()
        } else {
            word
        })
    }
}
