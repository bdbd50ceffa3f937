//! Splitting a batch of samples into a column for each series, so that a series' totals can stay in registers.
//!
//! Counters nearly always report in turn. A batch then reads as a table, and its columns need no sorting.

use super::history::Point;
use super::stats::Frequencies;
use crate::model::{Sample, SeriesId, Timestamp};

/// Scratch space for adding samples to the store, to be reused from batch to batch.
#[derive(Debug, Default)]
pub struct Columns {
    /// By series: the number of the last table that had it.
    seen_in: Vec<u64>,
    table: u64,
    pub(super) points: Vec<Point>,
    pub(crate) samples: Vec<Sample>,
    pub(super) frequencies: Frequencies,
}

/// One series' times and raw values, in order: every `width`th sample, from `next` on.
#[derive(Clone)]
pub(super) struct Values<'a> {
    samples: &'a [Sample],
    next: usize,
    width: usize,
}

impl Iterator for Values<'_> {
    type Item = (Timestamp, i64);

    fn next(&mut self) -> Option<Self::Item> {
        let sample = self.samples.get(self.next)?;
        self.next += self.width;
        Some((sample.time, sample.raw))
    }
}

impl Columns {
    /// Calls `take` with each column, and with scratch space for its points. The target has `series_count` series.
    ///
    /// A table's first row ends where a series comes again, and the table lasts while the series keep that order.
    pub(super) fn split(
        &mut self,
        mut samples: &[Sample],
        series_count: usize,
        mut take: impl FnMut(SeriesId, Values<'_>, &mut Vec<Point>),
    ) {
        self.seen_in.resize(self.seen_in.len().max(series_count), 0);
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
                let values = Values {
                    samples: table,
                    next: first,
                    width,
                };
                take(table[first].series, values, &mut self.points);
            }
        }
    }
}
