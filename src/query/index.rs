//! An index of the packets that pass the filter, with one bit for each. A worker thread builds it, newest packets first.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::chunks::chunks;
use super::{PacketFilter, Way};
use crate::engine::Shared;
use crate::model::PacketNo;
use crate::store::{Chunk, Extent};

/// Indexing returns its results so far after this long, so that the screen can show them as they come.
const TIME_SLICE: Duration = Duration::from_millis(30);

/// The matches in one chunk.
#[derive(Clone, Debug)]
pub(crate) struct Bitmap {
    numbers: Range<PacketNo>,
    words: Vec<u64>,
    count: u64,
}

impl Bitmap {
    fn of(filter: &PacketFilter, engine: &Shared, chunk: &Chunk) -> Self {
        let numbers = chunk.numbers.clone();
        let len = numbers.end.0 - numbers.start.0;
        let mut words = vec![0; len.div_ceil(64) as usize];
        let mut count = 0;

        filter.scan(engine, chunk, |place| {
            words[place / 64] |= 1 << (place % 64);
            count += 1;
        });
        Self {
            numbers,
            words,
            count,
        }
    }

    /// The matches within `range`, in order.
    fn within(&self, range: Range<PacketNo>) -> impl DoubleEndedIterator<Item = PacketNo> {
        let place = |number: PacketNo| {
            (number.clamp(self.numbers.start, self.numbers.end).0 - self.numbers.start.0) as usize
        };
        let places = place(range.start)..if self.count > 0 { place(range.end) } else { 0 };
        let words =
            (places.start / 64..places.end.div_ceil(64)).filter(move |word| self.words[*word] != 0);
        let set = words.flat_map(move |word| {
            (0..64)
                .filter(move |bit| self.words[word] >> bit & 1 == 1)
                .map(move |bit| 64 * word + bit)
        });
        set.filter(move |place| places.contains(place))
            .map(|place| self.numbers.start.plus(place as u64))
    }
}

/// A filter, and the matches that have been found for it so far.
pub(crate) struct FilterIndex {
    pub(crate) filter: Arc<PacketFilter>,
    /// Keyed by the number of each chunk's first packet.
    bitmaps: BTreeMap<PacketNo, Bitmap>,
    pub(crate) state: IndexState,
}

/// Whether more of an index is to come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IndexState {
    Idle,
    Running,
    /// The rest of a frozen snapshot has been evicted, so asking again would find nothing.
    Exhausted,
}

impl FilterIndex {
    pub(crate) fn new(filter: PacketFilter) -> Self {
        Self {
            filter: Arc::new(filter),
            bitmaps: BTreeMap::new(),
            state: IndexState::Idle,
        }
    }

    pub(crate) fn add(&mut self, bitmaps: Vec<Bitmap>) {
        for bitmap in bitmaps {
            self.bitmaps.insert(bitmap.numbers.start, bitmap);
        }
    }

    pub(crate) fn forget_before(&mut self, first: PacketNo) {
        self.bitmaps = self.bitmaps.split_off(&first);
    }

    pub(crate) fn count(&self) -> u64 {
        self.bitmaps.values().map(|bitmap| bitmap.count).sum()
    }

    /// The stretches that have not been looked at, newest first.
    pub(crate) fn unindexed(&self, extent: &Extent) -> Vec<Range<PacketNo>> {
        let known = self
            .bitmaps
            .values()
            .rev()
            .map(|bitmap| bitmap.numbers.clone())
            .chain([PacketNo(0)..extent.first]);

        let mut gaps = Vec::new();
        let mut until = extent.end;
        for indexed in known {
            let gap = indexed.end..until.min(extent.end);
            if extent
                .at_or_after(gap.start)
                .is_some_and(|first| first < gap.end)
            {
                gaps.push(gap);
            }
            until = indexed.start;
        }
        gaps
    }
}

/// The packets that are listed: all there are, or those that pass the filter.
pub(crate) struct Rows<'a> {
    pub(crate) extent: &'a Extent,
    pub(crate) filter: Option<&'a FilterIndex>,
}

impl Rows<'_> {
    pub(crate) fn at_or_after(&self, number: PacketNo) -> Option<PacketNo> {
        let number = self.extent.at_or_after(number)?;
        let Some(FilterIndex { bitmaps, .. }) = self.filter else {
            return Some(number);
        };
        let from = bitmaps
            .range(..=number)
            .next_back()
            .map_or(number, |(first, _)| *first);
        bitmaps
            .range(from..)
            .find_map(|(_, bitmap)| bitmap.within(number..self.extent.end).next())
    }

    pub(crate) fn before(&self, number: PacketNo) -> Option<PacketNo> {
        let number = self.extent.before(number)?;
        let Some(FilterIndex { bitmaps, .. }) = self.filter else {
            return Some(number);
        };
        bitmaps
            .range(..=number)
            .rev()
            .find_map(|(_, bitmap)| bitmap.within(self.extent.first..number.plus(1)).next_back())
    }
}

/// Indexes `gaps` from the newest back, for one time slice but at least one chunk.
pub(crate) fn index(
    engine: &Shared,
    filter: &PacketFilter,
    gaps: Vec<Range<PacketNo>>,
) -> Vec<Bitmap> {
    let start = Instant::now();
    let mut bitmaps = Vec::new();
    for gap in gaps {
        for chunk in chunks(engine, gap, Way::Back) {
            bitmaps.push(Bitmap::of(filter, engine, &chunk));
            if start.elapsed() >= TIME_SLICE {
                return bitmaps;
            }
        }
    }
    bitmaps
}
