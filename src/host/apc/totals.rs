//! perf's running totals, one per id and thread, from which each sample's increase is worked out.

use rustc_hash::FxHashMap;

use crate::model::{Sample, SeriesId, Timestamp};
use crate::wire::apc::{PerfSample, Unpacked};

/// The totals are kept in order of first appearance, so the members of a perf event group are adjacent.
#[derive(Default)]
pub(super) struct Totals {
    list: Vec<Total>,
    places: FxHashMap<(u64, u32), u32>,
    /// The first `doubtful` totals are from an earlier capture, so their perf ids may no longer have a key.
    doubtful: usize,
}

/// One running total, and the series of the core that it was last seen on.
pub(super) struct Total {
    pub(super) id: u64,
    pub(super) thread: u32,
    pub(super) value: u64,
    pub(super) cpu: i64,
    pub(super) series: Option<SeriesId>,
}

impl Total {
    /// Takes a new value, and returns the increase.
    #[inline]
    pub(super) fn advance(&mut self, value: u64) -> i64 {
        // A total that goes down belongs to a new thread that reuses a tid, and counts from zero.
        let before = std::mem::replace(&mut self.value, value);
        value.checked_sub(before).unwrap_or(value) as i64
    }
}

impl Totals {
    pub(super) const MOST: usize = 1 << 19;

    pub(super) fn weight(&self) -> usize {
        self.list.len() * (size_of::<Total>() + size_of::<((u64, u32), u32)>())
    }

    pub(super) fn is_full(&self) -> bool {
        self.list.len() >= Self::MOST
    }

    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.places.clear();
        self.doubtful = 0;
    }

    /// Call when a new capture starts, which clears the table from perf ids to keys.
    pub(super) fn doubt_ids(&mut self) {
        self.doubtful = self.list.len();
    }

    #[inline]
    pub(super) fn get_mut(&mut self, id: u64, thread: u32) -> Option<&mut Total> {
        self.list.get_mut(*self.places.get(&(id, thread))? as usize)
    }

    /// Adds the first total of an id and thread.
    pub(super) fn add(&mut self, total: Total) {
        self.places
            .insert((total.id, total.thread), self.list.len() as u32);
        self.list.push(total);
    }

    /// The fast path for a group: advances its members for as long as they are in the stored order and `room` has space.
    /// Returns how many it took, and how many samples those gave.
    /// Without it, `report` on perf data costs 44% more CPU time.
    #[inline]
    pub(super) fn advance_group(
        &mut self,
        sample: &PerfSample,
        time: Timestamp,
        mut members: Unpacked<'_>,
        room: &mut [Sample],
    ) -> (usize, usize) {
        let first = members
            .split_two()
            .and_then(|([_, id], _)| self.places.get(&(id as u64, sample.thread)));
        let group = match first {
            Some(&first) if first as usize >= self.doubtful => &mut self.list[first as usize..],
            _ => return (0, 0),
        };

        let mut taken = 0;
        let mut filled = 0;
        while let Some(([value, id], rest)) = members.split_two()
            && let Some(total) = group.get_mut(taken)
            && (total.id, total.thread, total.cpu) == (id as u64, sample.thread, sample.cpu)
            && let Some(slot) = room.get_mut(filled)
        {
            let raw = total.advance(value as u64);
            if let Some(series) = total.series {
                *slot = Sample { series, time, raw };
                filled += 1;
            }
            taken += 1;
            members = rest;
        }
        (taken, filled)
    }
}
