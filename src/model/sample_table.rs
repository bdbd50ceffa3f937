//! Many captures of the same counters, laid out for SIMD: the fast path from Arm NN's packets to the store.
//!
//! A row is a capture, and a column is a series. The columns are stored in strips of eight.

use super::{Sample, SeriesId, Timestamp};

/// How many neighbouring columns make a strip: as many as one vector register holds.
pub(crate) const LANES: usize = 8;

/// One row of a strip. In the last strip, the lanes that have no series hold anything.
pub(crate) type Lanes = [u32; LANES];

/// Rows of values, with one value for each series. No series comes twice, and times never go back.
#[derive(Default)]
pub(crate) struct SampleTable {
    series: Vec<SeriesId>,
    times: Vec<Timestamp>,
    /// `height` rows for each strip, of which the first `times.len()` are used.
    values: Vec<Lanes>,
    height: usize,
}

impl SampleTable {
    /// The most rows of all strips together: 192 KiB, which is about one read and fits in the second-level cache.
    const ROWS: usize = 6 << 10;
    /// The most rows of one strip: 16 KiB, so that a narrow table fits in the first-level cache.
    const HEIGHT: usize = 512;

    pub(crate) fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Sets the columns of an empty table.
    pub(crate) fn start(&mut self, series: &[SeriesId]) {
        self.series.clear();
        self.series.extend_from_slice(series);
        let strips = series.len().div_ceil(LANES).max(1);
        // With an even height the strips could lie a power of two apart, and evict each other from the cache.
        self.height = Self::HEIGHT.min(Self::ROWS / strips) | 1;
        let rows = self.values.len().max(self.height * strips);
        self.values.resize(rows, Lanes::default());
    }

    pub(crate) fn clear(&mut self) {
        self.times.clear();
    }

    /// Adds a row for each of `times`, which must fit. `fill` is given each strip's new part in turn, and the rows
    /// are kept only if it returns true for all.
    #[inline]
    pub(crate) fn try_extend(
        &mut self,
        times: impl Iterator<Item = Timestamp>,
        mut fill: impl FnMut(usize, &mut [Lanes]) -> bool,
    ) -> bool {
        let old = self.times.len();
        self.times.extend(times);
        let strips = self.values.chunks_exact_mut(self.height);
        for (nth, strip) in strips.take(self.series.len().div_ceil(LANES)).enumerate() {
            if !fill(nth, &mut strip[old..self.times.len()]) {
                self.times.truncate(old);
                return false;
            }
        }
        true
    }

    /// Gives the series other ids, and shifts the times. Absent if a series has no other id.
    pub(crate) fn translate(
        &mut self,
        id_of: impl Fn(SeriesId) -> Option<SeriesId>,
        shift_ns: i64,
    ) -> Option<()> {
        for series in &mut self.series {
            *series = id_of(*series)?;
        }
        if shift_ns != 0 {
            for time in &mut self.times {
                *time = time.plus(shift_ns);
            }
        }
        Some(())
    }

    /// How many more rows fit.
    pub(crate) fn room(&self) -> usize {
        self.height - self.times.len()
    }

    pub(crate) fn times(&self) -> &[Timestamp] {
        &self.times
    }

    /// Each strip's series and rows.
    pub(crate) fn strips(&self) -> impl Iterator<Item = (&[SeriesId], &[Lanes])> {
        let strips = self
            .values
            .chunks_exact(self.height)
            .map(|strip| &strip[..self.times.len()]);
        self.series.chunks(LANES).zip(strips)
    }

    /// Replaces `samples` with the table's, in the order in which they came.
    pub(crate) fn write_samples(&self, samples: &mut Vec<Sample>) {
        samples.clear();
        for (row, &time) in self.times.iter().enumerate() {
            for (series, rows) in self.strips() {
                let values = series.iter().zip(&rows[row]);
                samples.extend(values.map(|(&series, &raw)| Sample {
                    series,
                    time,
                    raw: raw.into(),
                }));
            }
        }
    }
}
