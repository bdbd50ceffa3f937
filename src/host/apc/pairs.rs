//! Fast path: turns a block counter frame's pairs of key and value into samples. See `wire/apc/numbers.rs` for the
//! gain.

use crate::model::{Sample, SeriesId, Timestamp};
use crate::wire::apc::{Pair, Unpacked, split_pair};

/// Takes pairs while their series are known and there is room. Returns how many samples they gave,
/// and the latest time of those. `block_time` follows the pairs that set it, and is not shifted.
#[inline(never)]
pub(super) fn fill(
    room: &mut [Sample],
    pairs: &mut Unpacked<'_>,
    series_of: impl Fn(i64) -> Option<SeriesId>,
    block_time: &mut Timestamp,
    shift_ns: i64,
) -> (usize, Timestamp) {
    let mut rest = *pairs;
    let mut time = block_time.plus(shift_ns);
    let mut latest = Timestamp(i64::MIN);
    let mut slots = room.iter_mut();

    while let Some((pair, after)) = split_pair(rest) {
        match pair {
            Pair::Time(new) => {
                *block_time = new;
                time = new.plus(shift_ns);
            }
            Pair::Value { key, value: raw } => {
                let Some(series) = series_of(key) else {
                    break;
                };
                let Some(slot) = slots.next() else {
                    break;
                };
                *slot = Sample { series, time, raw };
                latest = latest.max(time);
            }
        }
        rest = after;
    }

    *pairs = rest;
    let left = slots.len();
    (room.len() - left, latest)
}
