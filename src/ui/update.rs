//! From events to actions, and from actions to changes of state.

use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};

use super::app::{ActionResult, App, Effect, Overlay};
use super::cursor::Cursor;
use super::keymap::{self, Action, Key, Move};
use super::prompt::{Prompt, Question};
use super::table::Pane;
use crate::model::{Command, Refusal};
use crate::query::Way;
use crate::service::NO_SUSPEND;

impl App {
    /// Applies a key, a paste or a click, and returns what the event loop must then do.
    pub fn handle(&mut self, event: &Event) -> Vec<Effect> {
        let outcome = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => Ok(()),
            // A quick Esc before another key reads as that key with Alt, which we have no use for.
            Event::Key(key)
                if key.modifiers.contains(KeyModifiers::ALT)
                    && !matches!(self.overlay, Overlay::Prompt(_)) =>
            {
                self.press(Key::Plain(KeyCode::Esc), event)
                    .and_then(|()| self.press(Key::of(*key), event))
            }
            Event::Key(key) => self.press(Key::of(*key), event),
            Event::Paste(_) if matches!(self.overlay, Overlay::Prompt(_)) => {
                self.press(Key::Plain(KeyCode::Null), event)
            }
            Event::Mouse(mouse) => self.point(*mouse),
            _ => Ok(()),
        };

        if let Err(why) = outcome {
            self.show_error(why);
        }
        std::mem::take(&mut self.effects)
    }

    fn press(&mut self, key: Key, event: &Event) -> ActionResult {
        self.message = None;
        self.is_opening = false;
        let action = keymap::action(self.pane(), key);
        match (std::mem::take(&mut self.overlay), action) {
            (Overlay::Prompt(prompt), _) => self.type_into(prompt, key, event),
            (Overlay::Help(mut cursor), Some(Action::Move(way))) => {
                cursor.step(way, usize::MAX);
                self.overlay = Overlay::Help(cursor);
                Ok(())
            }
            (Overlay::Help(_), Some(action @ (Action::Screen(_) | Action::Quit)))
            | (Overlay::None, Some(action)) => self.update(action),
            _ => Ok(()),
        }
    }

    fn type_into(&mut self, mut prompt: Prompt, key: Key, event: &Event) -> ActionResult {
        let question = prompt.question;
        let counters = match self.data.target() {
            Some(target) => Arc::clone(&target.counters),
            None => Arc::default(),
        };

        match (key, question) {
            (Key::Ctrl('c'), _) => return self.update(Action::Quit),
            (Key::Plain(KeyCode::Esc), _) => {
                self.answer_so_far(question, "");
                return Ok(());
            }
            (Key::Plain(KeyCode::Enter), _) => return self.submit(prompt),
            (Key::Plain(KeyCode::Up), Question::Command) => prompt.recall(Way::Back, &self.history),
            (Key::Plain(KeyCode::Down), Question::Command) => {
                prompt.recall(Way::Forth, &self.history)
            }
            (Key::Plain(KeyCode::Tab), Question::Command) => prompt.complete(Way::Forth, &counters),
            (Key::Plain(KeyCode::BackTab), Question::Command) => {
                prompt.complete(Way::Back, &counters)
            }
            (Key::Plain(KeyCode::Up), Question::CounterFilter) => self.step(Pane::Picker, Move::Up),
            (Key::Plain(KeyCode::Down), Question::CounterFilter) => {
                self.step(Pane::Picker, Move::Down)
            }
            (Key::Plain(KeyCode::Up), Question::LayerFilter) => self.step(Pane::Layers, Move::Up),
            (Key::Plain(KeyCode::Down), Question::LayerFilter) => {
                self.step(Pane::Layers, Move::Down)
            }
            (Key::Plain(KeyCode::Up), Question::FunctionFilter) => {
                self.step(Pane::Functions, Move::Up)
            }
            (Key::Plain(KeyCode::Down), Question::FunctionFilter) => {
                self.step(Pane::Functions, Move::Down)
            }
            _ => prompt.edit(event),
        }

        self.answer_so_far(question, prompt.text());
        self.overlay = Overlay::Prompt(prompt);
        Ok(())
    }

    fn submit(&mut self, mut prompt: Prompt) -> ActionResult {
        let is_command = prompt.question == Question::Command;
        if is_command && !prompt.text().is_empty() {
            self.history.retain(|line| line != prompt.text());
            self.history.push(prompt.text().into());
        }

        let outcome = self.answer(prompt.question, prompt.text());

        // A value that was not understood stays, to be corrected. A command is in the history.
        if let Err(why) = &outcome
            && !is_command
            && !why.is::<Refusal>()
        {
            prompt.is_suggestion = true;
            self.overlay = Overlay::Prompt(prompt);
        }
        outcome
    }

    pub(super) fn update(&mut self, action: Action) -> ActionResult {
        let pane = self.pane();
        match action {
            Action::Move(way) => self.step(pane, way),
            Action::InPane(action) => (pane.handlers().act)(self, action)?,
            Action::Copy => (pane.handlers().copy)(self)?,
            Action::Back => self.back(pane),
            Action::Screen(screen) => self.go_to(screen, self.focus[screen as usize]),
            Action::Pane(way) => self.move_focus(way),
            Action::Target(way) => self.data.switch(way),
            Action::Maximise => self.is_maximised = !self.is_maximised,
            Action::EditPeriod => self.edit_period()?,
            Action::Send => self.send_selection()?,
            Action::Stop => self.send(&Command::stop())?,
            Action::RequestDirectory => self.send(&Command::List)?,
            Action::Timeline => self.toggle_timeline()?,
            Action::Freeze => self.toggle_freeze(),
            Action::FindAgain(way) => self.find_again(way)?,
            Action::Command => self.ask(Question::Command, String::new()),
            Action::Help => self.overlay = Overlay::Help(Cursor::default()),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Suspend => self.suspend()?,
            Action::Quit => self.effects.push(Effect::Quit),
        }
        Ok(())
    }

    pub(super) fn step(&mut self, pane: Pane, way: Move) {
        (pane.handlers().step)(self, way);
    }

    pub(super) fn move_focus(&mut self, way: Way) {
        let mut panes = self.screen.panes().to_vec();
        panes.retain(|pane| pane.handlers().takes_focus);

        let index = panes
            .iter()
            .position(|pane| *pane == self.pane())
            .unwrap_or(0);
        self.go_to(self.screen, panes[way.cycle(index, panes.len())]);
    }

    /// Undoes one thing: a search, then whatever the pane has, and last its being maximised.
    fn back(&mut self, pane: Pane) {
        if self.searching.take().is_some() {
            return;
        }
        if !(pane.handlers().back)(self) {
            self.is_maximised = false;
        }
    }

    fn toggle_freeze(&mut self) {
        if let Some((view, _, data)) = self.view_mut() {
            // What is frozen is the table as it is now, on whichever screen.
            view.layers.overviews.hurry();
            view.layers.refresh(&view.range, data);
        }
        self.data.toggle_freeze();
    }

    fn suspend(&mut self) -> ActionResult {
        let is_connected = self.data.read_engine(|engine| {
            engine
                .store
                .connections
                .values()
                .any(|stored| stored.closed.is_none())
        });
        if self.data.is_live && is_connected {
            return Err(NO_SUSPEND.into());
        }

        self.effects.push(Effect::Suspend);
        Ok(())
    }
}
