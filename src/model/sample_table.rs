//! Many captures of the same counters, kept a counter at a time so that they can be added up in bulk.

use super::{Sample, SeriesId, Timestamp};

/// Rows of values, one for each series. No series stands twice, and times never go back.
#[derive(Default)]
pub(crate) struct SampleTable {
    series: Vec<SeriesId>,
    times: Vec<Timestamp>,
    /// A column of `height` for each series, of which the first `times.len()` are used.
    values: Vec<u32>,
    height: usize,
}

impl SampleTable {
    /// All of one read from a socket, and small enough to stay in the second-level cache.
    const VALUES: usize = 24 << 10;

    pub(crate) fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Makes an empty table one of these series.
    pub(crate) fn start(&mut self, series: &[SeriesId]) {
        self.series.clear();
        self.series.extend_from_slice(series);
        // An odd height keeps the columns from sharing the same few sets of the cache.
        self.height = (Self::VALUES / series.len().max(1)) | 1;
        self.values
            .resize(self.values.len().max(self.height * series.len()), 0);
    }

    pub(crate) fn clear(&mut self) {
        self.times.clear();
    }

    /// Adds a row for each of `times`, which must fit. `fill` is given each column's new part in turn, and the rows
    /// are kept only if it returns true for all.
    #[inline(always)]
    pub(crate) fn try_extend(
        &mut self,
        times: impl Iterator<Item = Timestamp>,
        mut fill: impl FnMut(usize, &mut [u32]) -> bool,
    ) -> bool {
        let old = self.times.len();
        self.times.extend(times);
        let new = old..self.times.len();
        let columns = self
            .values
            .chunks_exact_mut(self.height)
            .take(self.series.len());
        let is_filled = columns
            .enumerate()
            .all(|(nth, column)| fill(nth, &mut column[new.clone()]));
        if !is_filled {
            self.times.truncate(old);
        }
        is_filled
    }

    /// How many more rows fit.
    pub(crate) fn room(&self) -> usize {
        self.height - self.times.len()
    }

    pub(crate) fn times(&self) -> &[Timestamp] {
        &self.times
    }

    pub(crate) fn columns(&self) -> impl Iterator<Item = (SeriesId, &[u32])> {
        let columns = self
            .values
            .chunks_exact(self.height)
            .map(|column| &column[..self.times.len()]);
        self.series.iter().copied().zip(columns)
    }

    /// Replaces `samples` with the table's, in the order in which they came.
    pub(crate) fn write_samples(&self, samples: &mut Vec<Sample>) {
        samples.clear();
        for (row, &time) in self.times.iter().enumerate() {
            samples.extend(self.columns().map(|(series, column)| Sample {
                series,
                time,
                raw: column[row].into(),
            }));
        }
    }
}
