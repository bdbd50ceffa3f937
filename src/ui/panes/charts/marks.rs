//! The application's marks, under the charts.

use ratatui::text::{Line, Span};

use crate::model::Timestamp;
use crate::store::{TargetData, Window};
use crate::ui::Theme;
use crate::ui::panes::plot::GUTTER;

/// Where the marks in a window are, and the text of one.
#[derive(Debug)]
pub(super) struct Marks {
    row: String,
    /// Which mark the text is of.
    label: &'static str,
    text: String,
}

impl Marks {
    pub(super) const HEIGHT: usize = 2;

    /// Absent if the target has none at all. The text is of the nearest to the cursor.
    pub(super) fn of(
        target_data: &TargetData,
        window: Window,
        cells: usize,
        cursor: Option<Timestamp>,
    ) -> Option<Self> {
        if target_data.marks.is_empty() {
            return None;
        }

        let marks = target_data
            .marks
            .iter()
            .filter(|mark| window.contains(mark.time));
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

    pub(super) fn lines(&self, theme: Theme) -> [Line<'_>; Self::HEIGHT] {
        [("marks", &self.row), (self.label, &self.text)].map(|(label, text)| {
            Line::from(vec![
                Span::styled(format!("{label:>width$} ", width = GUTTER - 1), theme.dim()),
                Span::styled(text, theme.pending()),
            ])
        })
    }
}
