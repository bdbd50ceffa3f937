//! The log: connections, selections, findings, marks, and the output of the program we started.

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::model::units;
use crate::store::{Entry, Topic};
use crate::ui::action::{Action, Move};
use crate::ui::cursor::Cursor;
use crate::ui::data::Data;
use crate::ui::pane::{Context, Input, Reply, Request};
use crate::ui::screen::Pane;
use crate::ui::theme::{ACCENT, BAD, DIM, GOOD, PENDING};
use crate::ui::widgets::canvas::{Canvas, follow_note, note, widest};

/// How many characters a step to the left or the right scrolls.
const SIDEWAYS: usize = 24;

#[derive(Debug, Default)]
pub(crate) struct Log {
    /// The cursor's index is an entry's number in the log, which eviction does not change.
    cursor: Cursor,
    /// The user has moved the cursor, so it no longer follows the newest entry.
    is_held: bool,
    /// How many characters are scrolled off to the left.
    shift: usize,
}

impl Log {
    /// Moves the cursor to the newest entry or, if it is held, to one that is not evicted. Returns the length of the
    /// log.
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

    fn current(&self, data: &Data) -> Option<Entry> {
        let number = self.cursor.index as u64;
        let journal = &data.engine.lock().store.journal;
        journal.entries(number..number + 1).next().cloned()
    }
}

pub(crate) fn handle(log: &mut Log, cx: &Context, input: Input) -> Reply {
    let entry = log.current(&cx.data);
    match input {
        Input::Move(way) => log.step(way, &cx.data),
        Input::Click { y, .. } => {
            log.cursor.click(y, 0);
            log.is_held = true;
        }
        Input::Key(Action::Open) => {
            let (packet, target) = entry.map_or((None, None), |entry| (entry.packet, entry.target));
            return Request::OpenPacket(packet, target).reply();
        }
        Input::Key(Action::Copy) => {
            return Request::CopyLine(entry.map(|entry| entry.sentence())).reply();
        }
        _ => return Request::PassOn.reply(),
    }
    Ok(vec![])
}

pub(crate) fn prepare(log: &mut Log, cx: &Context, area: Rect) {
    let len = log.clamp_cursor(&cx.data);
    log.cursor.scroll_to_cursor(len, area.height.into());
}

pub(crate) fn draw(log: &Log, cx: &Context, canvas: &mut Canvas<'_>) {
    let data = &cx.data;
    let lost = |count: u64, what| {
        let text = format!("{} dropped", units::count(count, what));
        note(count > 0, text, PENDING)
    };
    let place = data.is_live.then(|| follow_note(!log.is_held, &cx.keys));
    let notes = [
        place.unwrap_or_default(),
        lost(data.snapshot.journal.start, "old line"),
        lost(data.snapshot.retired, "closed target"),
    ];
    let mut inside = canvas.framed(Pane::Log.title(), notes);
    if data.snapshot.journal.end == 0 {
        return inside.explain(
            "Connections, selections and the output of `gatorscope -- PROGRAM` show here.",
        );
    }

    let shown = log.cursor.shown();
    let entries: Vec<_> = data.read_engine(|engine| {
        let journal = &engine.store.journal;
        let first = journal.range().start.max(shown.start as u64);
        let entries = journal.entries(first..shown.end as u64).cloned();
        (first as usize..).zip(entries).collect()
    });

    let width = widest(entries.last().map(|(_, entry)| data.seconds(entry.at)));
    for (number, entry) in entries {
        let style = match entry.topic {
            Topic::Finding(_) | Topic::Warning => BAD,
            Topic::Connected | Topic::Identified | Topic::Listed => GOOD,
            Topic::Selection | Topic::Mark(..) => ACCENT,
            Topic::Closed => PENDING,
            Topic::Output | Topic::Note => DIM,
        };
        let time = data.seconds(entry.at);
        let target = entry.target.map_or(String::new(), |id| format!("[{id}]"));
        let line = Line::from(vec![
            Span::styled(format!("{time:>width$} {target:<4}"), DIM),
            Span::styled(format!("{:<10}", entry.topic.name()), style),
            Span::raw(String::from_iter(entry.sentence().chars().skip(log.shift))),
        ]);
        let is_current = log.is_held && number == log.cursor.index;
        inside.item(number - shown.start, line, is_current);
    }
}
