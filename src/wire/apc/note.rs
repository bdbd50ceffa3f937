//! What our own `.apc` folders say that gator's format has no place for: when each rate applies.
//!
//! Notes are the values of one more counter, so any other reader still gets a regular capture.

use crate::model::Spread;

/// Something about the counter of a key, at the time and on the core of the value that holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// Its next value is a backlog.
    Restart,
    /// Its observation begins.
    Began(Spread),
    /// Its observation ends.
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

    /// The key that a value is about, and what it says.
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
