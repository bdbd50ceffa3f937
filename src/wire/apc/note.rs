//! Notes that our exported `.apc` folders add to gator's format: when each counter was being counted, which rates
//! depend on.
//!
//! Notes are the values of one more counter, so any other reader still gets a regular capture.

use crate::model::Spread;

/// An event in the life of one counter. Its time and core are those of the value that encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// The counter resumes after a pause, so its next value covers an unknown time.
    Restart,
    /// The counter starts counting.
    Began(Spread),
    /// The counter stops counting.
    Ended,
}

impl Note {
    /// The name in captured.xml of the counter whose values are notes.
    pub(crate) const SYMBOL: &str = "gatorscope_notes";

    /// Bits 0 and 1 have the sort of note, 2 to 31 the key, and the rest a spread's nanoseconds.
    pub(crate) fn pack(self, key: i32) -> i64 {
        let (sort, nanos) = match self {
            Self::Restart => (0, 0),
            Self::Ended => (1, 0),
            Self::Began(spread) => (2 + i64::from(spread.is_clock), spread.shortest_ns),
        };
        i64::from(nanos) << 32 | i64::from(key) << 2 | sort
    }

    /// The inverse of [`pack`](Self::pack): the counter's key, and the note.
    pub(crate) fn unpack(value: i64) -> (i64, Self) {
        let note = match value & 3 {
            0 => Self::Restart,
            1 => Self::Ended,
            sort => Self::Began(Spread {
                shortest_ns: (value >> 32) as u32,
                is_clock: sort == 3,
            }),
        };
        ((value as u32 >> 2).into(), note)
    }
}
