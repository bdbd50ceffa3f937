//! Which packets pass the filter, a bit each, worked out in the background from the newest back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use super::Query;
use crate::engine::Shared;
use crate::model::PacketNo;
use crate::store::{Chunk, Extent};
use crate::ui::keymap::Way;

/// Indexing hands in what it has after this long, so that results show as they come.
const SHIFT: Duration = Duration::from_millis(30);

/// The matches in one chunk.
#[derive(Clone, Debug)]
pub struct Bitmap {
    numbers: Range<PacketNo>,
    words: Vec<u64>,
    count: u64,
}

impl Bitmap {
    fn of(query: &Query, engine: &Shared, chunk: &Chunk) -> Self {
        let numbers = chunk.numbers.clone();
        let (mut words, mut count) = (
            vec![0; (numbers.end.0 - numbers.start.0).div_ceil(64) as usize],
            0,
        );
        query.scan(engine, chunk, |place| {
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

pub(crate) struct Filter {
    pub(crate) query: Arc<Query>,
    /// By first number.
    bitmaps: BTreeMap<PacketNo, Bitmap>,
    pub(crate) is_indexing: bool,
}

impl Filter {
    pub(crate) fn new(query: Query) -> Self {
        Self {
            query: Arc::new(query),
            bitmaps: BTreeMap::new(),
            is_indexing: false,
        }
    }

    pub(crate) fn add(&mut self, bitmaps: Vec<Bitmap>) {
        self.bitmaps.extend(
            bitmaps
                .into_iter()
                .map(|bitmap| (bitmap.numbers.start, bitmap)),
        );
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
        let gaps = known.scan(extent.end, |until, known| {
            Some(known.end..std::mem::replace(until, known.start).min(extent.end))
        });
        gaps.filter(|gap| {
            extent
                .at_or_after(gap.start)
                .is_some_and(|first| first < gap.end)
        })
        .collect()
    }
}

/// The packets that are listed: all there are, or those that pass the filter.
pub(crate) struct Rows<'a> {
    pub(crate) extent: &'a Extent,
    pub(crate) filter: Option<&'a Filter>,
}

impl Rows<'_> {
    pub(crate) fn at_or_after(&self, number: PacketNo) -> Option<PacketNo> {
        let number = self.extent.at_or_after(number)?;
        let Some(Filter { bitmaps, .. }) = self.filter else {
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
        let Some(Filter { bitmaps, .. }) = self.filter else {
            return Some(number);
        };
        bitmaps
            .range(..=number)
            .rev()
            .find_map(|(_, bitmap)| bitmap.within(self.extent.first..number.plus(1)).next_back())
    }

    pub(crate) fn last(&self) -> Option<PacketNo> {
        self.before(self.extent.end)
    }
}

/// The chunks that hold `range`, one at a time, so that none is kept from being recycled.
fn chunks(engine: &Shared, mut range: Range<PacketNo>, way: Way) -> impl Iterator<Item = Chunk> {
    std::iter::from_fn(move || {
        let handle = {
            let packets = &engine.lock().store.packets;
            let next = if way == Way::Forth {
                packets.extent().at_or_after(range.start)
            } else {
                packets.extent().before(range.end)
            };
            packets.chunk(next.filter(|next| range.contains(next))?)?
        };
        range = if way == Way::Forth {
            handle.numbers.end..range.end
        } else {
            range.start..handle.numbers.start
        };
        handle.load().ok()
    })
}

/// Does one shift of work on `gaps`.
pub(crate) fn index(engine: &Shared, query: &Query, gaps: Vec<Range<PacketNo>>) -> Vec<Bitmap> {
    let start = Instant::now();
    let chunks = gaps
        .into_iter()
        .flat_map(|gap| chunks(engine, gap, Way::Back))
        .enumerate();
    chunks
        .take_while(|(nth, _)| *nth == 0 || start.elapsed() < SHIFT)
        .map(|(_, chunk)| Bitmap::of(query, engine, &chunk))
        .collect()
}

/// The next packet from `from` that both queries match, going round at the ends.
pub(crate) fn find(
    engine: &Shared,
    query: &Query,
    filter: Option<&Query>,
    (from, end): (PacketNo, PacketNo),
    way: Way,
    cancel: &AtomicBool,
) -> Option<PacketNo> {
    let stretches = match way {
        Way::Forth => [from.plus(1)..end, PacketNo::FIRST..from.plus(1).min(end)],
        Way::Back => [PacketNo::FIRST..from, from..end],
    };
    stretches.into_iter().find_map(|stretch| {
        chunks(engine, stretch.clone(), way)
            .take_while(|_| !cancel.load(Ordering::Relaxed))
            .find_map(|chunk| {
                let mut hits = Bitmap::of(query, engine, &chunk);
                if let Some(listed) = filter
                    .filter(|_| hits.count > 0)
                    .map(|filter| Bitmap::of(filter, engine, &chunk))
                {
                    hits.words
                        .iter_mut()
                        .zip(listed.words)
                        .for_each(|(word, listed)| *word &= listed);
                }
                let mut hits = hits.within(stretch.clone());
                if way == Way::Forth {
                    hits.next()
                } else {
                    hits.next_back()
                }
            })
    })
}
