//! Samples a series at a time, which lets its totals stay in registers.
//!
//! Counters nearly always report in turn, so a batch is a table whose columns need no sorting.

use super::history::Point;
use super::stats::{Dealt, Frequencies};
use crate::model::{Sample, SeriesId, Timestamp};

/// Scratch space, to be reused from batch to batch.
#[derive(Debug, Default)]
pub struct Columns {
    /// By series: the last table that it was in.
    seen_in: Vec<u64>,
    table: u64,
    scratch: Scratch,
    pub(crate) samples: Vec<Sample>,
    pub(super) frequencies: Frequencies,
}

/// The part of it that is for one column.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    pub(super) points: Vec<Point>,
    pub(super) dealt: Dealt,
}

/// One series' times and raw values, in order.
#[derive(Clone, Copy)]
pub(super) struct Values<'a> {
    samples: &'a [Sample],
    next: usize,
    width: usize,
}

impl<'a> Values<'a> {
    pub(crate) fn of(samples: &'a [Sample]) -> Self {
        Self {
            samples,
            next: 0,
            width: 1,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.samples
            .len()
            .saturating_sub(self.next)
            .div_ceil(self.width)
    }
}

impl Iterator for Values<'_> {
    type Item = (Timestamp, i64);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let sample = self.samples.get(self.next)?;
        self.next += self.width;
        Some((sample.time, sample.raw))
    }
}

impl Columns {
    #[inline(always)]
    pub(super) fn split(
        &mut self,
        mut samples: &[Sample],
        series: usize,
        mut take: impl FnMut(SeriesId, Values<'_>, &mut Scratch),
    ) {
        self.seen_in.resize(self.seen_in.len().max(series), 0);
        while !samples.is_empty() {
            self.table += 1;
            let is_new = |sample: &&Sample| {
                std::mem::replace(&mut self.seen_in[sample.series.index()], self.table)
                    != self.table
            };
            let width = samples.iter().take_while(is_new).count();
            let repeats = samples[width..]
                .iter()
                .zip(samples)
                .take_while(|(next, above)| next.series == above.series)
                .count();
            let table;
            (table, samples) = samples.split_at(width + repeats);
            for first in 0..width {
                take(
                    table[first].series,
                    Values {
                        samples: table,
                        next: first,
                        width,
                    },
                    &mut self.scratch,
                );
            }
        }
    }
}
