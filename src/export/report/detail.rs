//! How much of the results a report prints.

/// The short form lists at most this many rows of each ranking, unless `--top` says otherwise.
const SHORT_ROWS: usize = 5;
/// The short form drops a row that is this many times smaller than the first, unless `--top` asks for it.
const NEGLIGIBLE: u64 = 50;

/// What `--full` and `--top` ask for. The default is the short form: the answer and the top rows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Detail {
    /// Text and Markdown have every table. JSON always has.
    pub is_full: bool,
    /// The most rows that a ranking may have.
    pub top: Option<usize>,
}

impl Detail {
    /// The most rows of a ranking in the full form and in JSON.
    pub(in crate::export) fn most_rows(self) -> usize {
        self.top.unwrap_or(usize::MAX)
    }

    /// The rows of a ranking that the short form lists. `size` is the figure that they are ranked by.
    pub(super) fn top_rows<R>(self, rows: &[R], size: impl Fn(&R) -> u64) -> &[R] {
        let least = rows.first().map_or(0, |first| size(first) / NEGLIGIBLE);
        let notable = rows.iter().take(SHORT_ROWS);
        let notable = notable.take_while(|row| size(row) >= least).count();
        &rows[..self.top.unwrap_or(notable).min(rows.len())]
    }
}
