//! The application's marks, under the charts.

use ratatui::text::{Line, Span};

use crate::model::Timestamp;
use crate::store::{TargetData, Window};
use crate::ui::theme::{DIM, PENDING};
use crate::ui::widgets::plot::GUTTER;

/// Where the marks in a window are, and the text of one.
#[derive(Debug)]
pub(super) struct Marks {
    row: String,
    /// Says whether `text` is that of the last mark, or of the one nearest to the cursor.
    label: &'static str,
    text: String,
}

impl Marks {
    /// A line for the marks' positions, and one for a mark's text.
    pub(super) const HEIGHT: usize = 2;

    /// `None` if the target has no marks at all, in any window.
    pub(super) fn of(
        target_data: &TargetData,
        window: Window,
        cells: usize,
        cursor: Option<Timestamp>,
    ) -> Option<Self> {
        if target_data.marks.is_empty() {
            return None;
        }

        let all = target_data.marks.iter();
        let marks = all.filter(|mark| window.contains(mark.time));
        let mut row = vec![' '; cells];
        for mark in marks.clone() {
            if let Some(cell) = row.get_mut(window.column_of(mark.time, cells)) {
                *cell = '▲';
            }
        }

        let around = cursor.unwrap_or(window.end);
        let nearest = marks.min_by_key(|mark| mark.time.since(around).unsigned_abs());
        let text = nearest.map(|mark| format!("{}: {}", mark.track, mark.text));
        Some(Self {
            row: row.into_iter().collect(),
            label: if cursor.is_some() { "nearest" } else { "last" },
            text: text.unwrap_or_default(),
        })
    }

    pub(super) fn lines(&self) -> [Line<'_>; Self::HEIGHT] {
        [("marks", &self.row), (self.label, &self.text)].map(|(label, text)| {
            Line::from(vec![
                Span::styled(format!("{label:>width$} ", width = GUTTER - 1), DIM),
                Span::styled(text, PENDING),
            ])
        })
    }
}
