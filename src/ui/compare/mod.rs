//! The screen of `gatorscope compare`: its state and its keys.

mod draw;
mod list;

use crossterm::event::{
    Event, KeyCode, KeyEventKind, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};

use self::list::Item;
use super::app::Overlay;
use super::cursor::Cursor;
use super::keymap::{self, Action, COMPARE, Key, Move};
use super::mouse::WHEEL_STEPS;
use super::prompt::{Prompt, Question};
use super::{Effect, Interface, Theme};
use crate::query::Way;
use crate::query::compare::{Comparison, NetworkChange};

/// Two captures, compared. Like the console, it does no I/O.
pub struct CompareScreen {
    comparison: Comparison,
    answer: String,
    warnings: Vec<String>,
    /// Of the two captures.
    names: [String; 2],
    theme: Theme,
    filter: String,
    items: Vec<Item>,
    widest_name: usize,
    cursor: Cursor,
    overlay: Overlay,
    /// Where the last frame put the list's rows.
    rows: Rect,
}

impl CompareScreen {
    /// `names` are those of the earlier and the later capture.
    pub fn new(comparison: Comparison, names: [String; 2], theme: Theme) -> Self {
        let items = list::items(&comparison, "");
        let cursor = Cursor::at(list::first_slower_layer(&items, &comparison).unwrap_or(0));
        Self {
            answer: comparison.answer(),
            warnings: comparison
                .warnings
                .iter()
                .cloned()
                .chain(
                    comparison
                        .networks
                        .iter()
                        .filter_map(NetworkChange::unlikeness),
                )
                .collect(),
            widest_name: list::widest_name(&comparison),
            comparison,
            names,
            theme,
            filter: String::new(),
            items,
            cursor,
            overlay: Overlay::None,
            rows: Rect::ZERO,
        }
    }

    /// Applies a key, a paste or a click, and returns what the event loop must then do.
    pub fn handle(&mut self, event: &Event) -> Vec<Effect> {
        let is_typing = matches!(self.overlay, Overlay::Prompt(_));
        let effect = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => None,
            Event::Key(key) => {
                // A quick Esc before another key reads as that key with Alt.
                if key.modifiers.contains(KeyModifiers::ALT) && !is_typing {
                    self.press(Key::Plain(KeyCode::Esc), event);
                }
                self.press(Key::of(*key), event)
            }
            Event::Paste(_) if is_typing => self.press(Key::Plain(KeyCode::Null), event),
            Event::Mouse(mouse) => {
                self.point(*mouse);
                None
            }
            _ => None,
        };
        Vec::from_iter(effect)
    }

    fn press(&mut self, key: Key, event: &Event) -> Option<Effect> {
        let action = keymap::action_among(COMPARE.bindings, key);
        match (&mut self.overlay, action) {
            (Overlay::Prompt(_), _) if key == Key::Ctrl('c') => return Some(Effect::Quit),
            (Overlay::Prompt(_), _) => self.type_in(key, event),
            (_, Some(Action::Quit)) => return Some(Effect::Quit),
            (_, Some(Action::Suspend)) => return Some(Effect::Suspend),
            (_, Some(Action::Redraw)) => return Some(Effect::Redraw),
            (_, Some(Action::Move(way))) => self.step(way),
            (Overlay::Help(_), _) => self.overlay = Overlay::None,
            (_, Some(Action::Pane(way))) => self.go_to_list(way),
            (_, Some(Action::InPane(_))) => {
                self.overlay =
                    Overlay::Prompt(Prompt::new(Question::LayerFilter, self.filter.clone()));
            }
            (_, Some(Action::Back)) => self.set_filter(String::new()),
            (_, Some(Action::Help)) => self.overlay = Overlay::Help(Cursor::default()),
            _ => {}
        }
        None
    }

    fn type_in(&mut self, key: Key, event: &Event) {
        match (key, &mut self.overlay) {
            (Key::Plain(KeyCode::Enter), _) => self.overlay = Overlay::None,
            (Key::Plain(KeyCode::Esc), _) => {
                self.overlay = Overlay::None;
                self.set_filter(String::new());
            }
            (Key::Plain(KeyCode::Up), _) => self.step(Move::Up),
            (Key::Plain(KeyCode::Down), _) => self.step(Move::Down),
            (_, Overlay::Prompt(prompt)) => {
                prompt.edit(event);
                let text = prompt.text().to_owned();
                self.set_filter(text);
            }
            _ => {}
        }
    }

    fn set_filter(&mut self, text: String) {
        if text != self.filter {
            self.items = list::items(&self.comparison, &text);
            self.filter = text;
            self.cursor = Cursor::default();
            self.pass_heading(Way::Forth);
        }
    }

    fn step(&mut self, way: Move) {
        if let Overlay::Help(cursor) = &mut self.overlay {
            return cursor.step(way, usize::MAX);
        }
        self.cursor.step(way, self.items.len());
        self.pass_heading(if way == Move::Up {
            Way::Back
        } else {
            Way::Forth
        });
    }

    /// The cursor never rests on a heading. One is always followed by a row.
    fn pass_heading(&mut self, way: Way) {
        if let Some(Item::Heading(_)) = self.items.get(self.cursor.index) {
            match way {
                Way::Back if self.cursor.index > 0 => self.cursor.index -= 1,
                _ => self.cursor.index += 1,
            }
        }
    }

    /// Goes to the first row under the next or the previous heading.
    fn go_to_list(&mut self, way: Way) {
        let places = self.items.iter().enumerate();
        let starts: Vec<_> = places
            .filter(|(_, item)| matches!(item, Item::Heading(_)))
            .map(|(place, _)| place + 1)
            .collect();
        let current = starts.iter().rposition(|start| *start <= self.cursor.index);
        if let Some(start) = starts.get(way.cycle(current.unwrap_or(0), starts.len())) {
            self.cursor.index = *start;
        }
    }

    fn point(&mut self, mouse: MouseEvent) {
        let way = match mouse.kind {
            MouseEventKind::ScrollUp => Move::Up,
            MouseEventKind::ScrollDown => Move::Down,
            MouseEventKind::Down(MouseButton::Left) => {
                return self.click(Position::new(mouse.column, mouse.row));
            }
            _ => return,
        };
        for _ in 0..WHEEL_STEPS {
            self.step(way);
        }
    }

    fn click(&mut self, position: Position) {
        if matches!(self.overlay, Overlay::Help(_)) {
            self.overlay = Overlay::None;
        } else if self.rows.contains(position) {
            self.cursor
                .click((position.y - self.rows.y).into(), self.items.len());
            self.pass_heading(Way::Forth);
        }
    }
}

impl Interface for CompareScreen {
    fn handle(&mut self, event: &Event) -> Vec<Effect> {
        Self::handle(self, event)
    }

    fn paint(&mut self, frame: &mut Frame<'_>) {
        self.prepare(frame.area());
        self.draw(frame);
    }
}
