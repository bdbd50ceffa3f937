//! The log: connections, selections, findings, marks, and the output of the program we started.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::Canvas;
use super::canvas::note;
use crate::model::units;
use crate::store::{Entry, Topic};
use crate::ui::app::ActionResult;
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::keymap::{Move, PaneAction};
use crate::ui::table::{Handlers, Pane};
use crate::ui::{App, clipboard};
use ratatui::layout::Rect;

const SIDEWAYS: usize = 24;

pub(crate) const HANDLERS: Handlers = Handlers {
    prepare: |app, area| app.capture.log.prepare(area, &app.data),
    step: |app, way| app.capture.log.step(way, &app.data),
    click: |app, _, y| app.capture.log.click(y),
    act,
    copy,
    ..Handlers::drawing(|app, canvas| app.capture.log.draw(canvas, &app.data))
};

fn act(app: &mut App, action: PaneAction) -> ActionResult {
    if action != PaneAction::OpenPacket {
        return Ok(());
    }
    match app.capture.log.current(&app.data) {
        Some(entry) => app.open_line(entry.packet, entry.target),
        None => app.open_line(None, None),
    }
}

fn copy(app: &mut App) -> ActionResult {
    let entry = app.capture.log.current(&app.data);
    clipboard::copy_line(app, entry.map(|entry| entry.sentence()))
}

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// Its index is an entry's number, which eviction does not change.
    cursor: Cursor,
    is_held: bool,
    /// How many characters are scrolled off to the left.
    shift: usize,
}

impl Log {
    /// Keeps the cursor on the newest entry, or at least on one that is still there. Returns their end.
    fn clamp_cursor(&mut self, data: &Data) -> usize {
        let journal = &data.snapshot.journal;
        self.cursor.index = if self.is_held {
            self.cursor.index.max(journal.start as usize)
        } else {
            (journal.end as usize).saturating_sub(1)
        };
        journal.end as usize
    }

    fn step(&mut self, way: Move, data: &Data) {
        let len = self.clamp_cursor(data);
        self.cursor.step(way, len);
        match way {
            Move::Left => self.shift = self.shift.saturating_sub(SIDEWAYS),
            Move::Right => self.shift = (self.shift + SIDEWAYS).min(crate::model::text::MAX_TEXT),
            Move::Down | Move::PageDown => {}
            _ => self.is_held = way != Move::End,
        }
    }

    fn click(&mut self, row: usize) {
        self.cursor.click(row, usize::MAX);
        self.is_held = true;
    }

    fn current(&self, data: &Data) -> Option<Entry> {
        data.read_engine(|engine| {
            engine
                .store
                .journal
                .entries(self.cursor.index as u64..self.cursor.index as u64 + 1)
                .next()
                .cloned()
        })
    }

    fn prepare(&mut self, area: Rect, data: &Data) {
        let len = self.clamp_cursor(data);
        self.cursor.scroll_to_cursor(len, area.height.into());
    }

    fn draw(&self, canvas: &mut Canvas<'_>, data: &Data) {
        let theme = canvas.theme;
        let snapshot = &data.snapshot;
        let lost = |count: u64, what| {
            note(
                count > 0,
                format!("{} dropped", units::count(count, what)),
                theme.pending(),
            )
        };
        let place = if !data.is_live {
            Span::default()
        } else if self.is_held {
            Span::styled("G follows", theme.pending())
        } else {
            Span::styled("following", theme.good())
        };

        let mut inside = canvas.framed(
            Pane::Log.title(),
            [
                place,
                lost(snapshot.journal.start, "old line"),
                lost(snapshot.retired, "closed target"),
            ],
        );
        if snapshot.journal.end == 0 {
            return inside.explain(
                "Connections, selections and the output of `gatorscope -- PROGRAM` show here.",
            );
        }

        let shown = self.cursor.shown();
        let entries: Vec<_> = data.read_engine(|engine| {
            let journal = &engine.store.journal;
            let first = journal.range().start.max(shown.start as u64);
            let entries = journal.entries(first..shown.end as u64).cloned();
            (first as usize..).zip(entries).collect()
        });

        let time = entries
            .last()
            .map_or(0, |(_, entry)| data.seconds(entry.at).len());
        for (number, entry) in entries {
            let style = match entry.topic {
                Topic::Finding(_) | Topic::Warning => theme.bad(),
                Topic::Connected | Topic::Identified | Topic::Listed => theme.good(),
                Topic::Selection | Topic::Mark(..) => theme.accent(),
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
