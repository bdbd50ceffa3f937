//! The log: connections, selections, findings, marks, and the output of the program we started.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Canvas;
use crate::model::units;
use crate::store::{Entry, Topic};
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::Move;

const SIDEWAYS: usize = 24;

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// Its index is an entry's number, which eviction does not change.
    cursor: Cursor,
    is_held: bool,
    /// How many characters are scrolled off to the left.
    shift: usize,
}

impl Log {
    fn settle(&mut self, data: &Data) -> usize {
        let kept = &data.scene.journal;
        self.cursor.index = if self.is_held {
            self.cursor.index.max(kept.start as usize)
        } else {
            (kept.end as usize).saturating_sub(1)
        };
        kept.end as usize
    }

    pub(crate) fn step(&mut self, way: Move, data: &Data) {
        let len = self.settle(data);
        self.cursor.step(way, len);
        match way {
            Move::Left => self.shift = self.shift.saturating_sub(SIDEWAYS),
            Move::Right => self.shift = (self.shift + SIDEWAYS).min(crate::model::text::MAX_TEXT),
            Move::Down | Move::PageDown => {}
            _ => self.is_held = way != Move::End,
        }
    }

    pub(crate) fn click(&mut self, row: usize) {
        self.cursor.click(row, usize::MAX);
        self.is_held = true;
    }

    pub(crate) fn current(&self, data: &Data) -> Option<Entry> {
        data.look(|engine| {
            engine
                .store
                .journal
                .entries(self.cursor.index as u64..self.cursor.index as u64 + 1)
                .next()
                .cloned()
        })
    }

    pub(crate) fn draw(&mut self, canvas: &mut Canvas<'_>, data: &Data) {
        let (theme, scene, len) = (canvas.theme, &data.scene, self.settle(data));
        let lost = |count: u64, what| {
            Span::styled(
                if count > 0 {
                    format!("{} dropped", units::count(count, what))
                } else {
                    String::new()
                },
                theme.pending(),
            )
        };
        let place = match self.is_held {
            _ if !data.is_live => Span::default(),
            true => Span::styled("G follows", theme.pending()),
            false => Span::styled("following", theme.good()),
        };
        let mut inside = canvas.framed(
            "Log",
            [
                place,
                lost(scene.journal.start, "old line"),
                lost(scene.retired, "closed target"),
            ],
        );
        if len == 0 {
            return inside.explain(
                "Connections, selections and the output of `gatorscope -- PROGRAM` show here.",
            );
        }
        let shown = self.cursor.window(len, inside.height());
        let entries: Vec<_> = data.look(|engine| {
            let first = engine.store.journal.range().start.max(shown.start as u64);
            (first as usize..)
                .zip(
                    engine
                        .store
                        .journal
                        .entries(first..shown.end as u64)
                        .cloned(),
                )
                .collect()
        });
        let time = entries
            .last()
            .map_or(0, |(_, entry)| data.seconds(entry.at).len());
        for (number, entry) in entries {
            let style = match entry.topic {
                Topic::Finding(_) | Topic::Warning => theme.bad(),
                Topic::Connected | Topic::Identified | Topic::Listed => theme.good(),
                Topic::Selection | Topic::Mark => theme.accent(),
                Topic::Closed => theme.pending(),
                Topic::Output | Topic::Note => theme.dim(),
            };
            let target = entry
                .target
                .map(|target| format!("[{target}]"))
                .unwrap_or_default();
            let line = Line::from(vec![
                Span::styled(
                    format!("{:>time$} {target:<4}", data.seconds(entry.at)),
                    theme.dim(),
                ),
                Span::styled(format!("{:<10}", entry.topic.name()), style),
                Span::styled(
                    entry
                        .sentence()
                        .chars()
                        .skip(self.shift)
                        .collect::<String>(),
                    Style::new(),
                ),
            ]);
            inside.item(
                number - shown.start,
                line,
                self.is_held && number == self.cursor.index,
            );
        }
    }
}
