//! From terminal events to actions, and typing at a prompt.

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};

use super::action::{Action, Move};
use super::app::{App, Effect, Overlay};
use super::keymap::Key;
use super::pane::{Input, Outcome};
use super::prompt::{Prompt, Question};
use super::verbs::all_verbs;
use crate::model::Refusal;
use crate::query::{PacketFilter, Way};

impl App {
    /// Applies a key, a paste or a click, and returns what the event loop must then do.
    pub fn handle(&mut self, event: &Event) -> Vec<Effect> {
        let outcome = match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => Ok(()),
            // A terminal sends Alt-x as Esc and x, so a quick Esc before another key arrives as that key with Alt.
            Event::Key(key) if key.modifiers.contains(KeyModifiers::ALT) && !self.is_typing() => {
                self.press(Key::Plain(KeyCode::Esc), event)
                    .and_then(|()| self.press(Key::of(*key), event))
            }
            Event::Key(key) => self.press(Key::of(*key), event),
            Event::Paste(_) if self.is_typing() => self.press(Key::Plain(KeyCode::Null), event),
            Event::Mouse(mouse) if !self.is_typing() => self.point(*mouse),
            _ => Ok(()),
        };

        if let Err(why) = outcome {
            self.show_error(why);
        }
        std::mem::take(&mut self.effects)
    }

    fn press(&mut self, key: Key, event: &Event) -> Outcome {
        self.message = None;
        self.is_opening = false;
        let keys = self.bindings().flat_map(|binding| &binding.keys);
        let action = keys
            .copied()
            .find_map(|(bound, action)| (bound == key).then_some(action));

        match (std::mem::take(&mut self.overlay), action) {
            (Overlay::Prompt(prompt), _) => return self.type_into(prompt, action, event),
            (Overlay::Help(mut cursor), Some(Action::Move(way))) => {
                cursor.step(way, usize::MAX);
                self.overlay = Overlay::Help(cursor);
            }
            (Overlay::Help(_), Some(action @ (Action::Screen(_) | Action::Quit)))
            | (Overlay::None, Some(action)) => return self.update(action),
            _ => {}
        }
        Ok(())
    }

    fn type_into(&mut self, mut prompt: Prompt, action: Option<Action>, event: &Event) -> Outcome {
        match (action, prompt.question) {
            (Some(Action::Interrupt), _) => return self.update(Action::Quit),
            (Some(Action::Cancel), Question::Filter(pane)) => {
                return self.deliver(pane, Input::Filter(String::new()));
            }
            (Some(Action::Cancel), _) => return Ok(()),
            (Some(Action::Accept), _) => return self.submit(prompt),
            (Some(Action::Browse(way)), Question::Command) => prompt.recall(way, &self.history),
            (Some(Action::Browse(way)), Question::Filter(pane)) => {
                let way = if way == Way::Back {
                    Move::Up
                } else {
                    Move::Down
                };
                self.deliver(pane, Input::Move(way))?;
            }
            (Some(Action::Complete(way)), Question::Command) => {
                let counters = self.cx.data.target().map(|target| &target.counters[..]);
                prompt.complete(way, &all_verbs(), counters.unwrap_or_default());
            }
            _ => prompt.edit(event),
        }

        // A list is filtered as the user types.
        if let Question::Filter(pane) = prompt.question {
            self.deliver(pane, Input::Filter(prompt.text().into()))?;
        }
        self.overlay = Overlay::Prompt(prompt);
        Ok(())
    }

    fn submit(&mut self, mut prompt: Prompt) -> Outcome {
        let is_command = prompt.question == Question::Command;
        if is_command && !prompt.text().is_empty() {
            self.history.retain(|line| line != prompt.text());
            self.history.push(prompt.text().into());
        }

        let outcome = self.answer(prompt.question, prompt.text());

        // A value that was not understood stays in the prompt, to be corrected. A command can be recalled instead.
        if let Err(why) = &outcome
            && !is_command
            && !why.is::<Refusal>()
        {
            prompt.is_suggestion = true;
            self.overlay = Overlay::Prompt(prompt);
        }
        outcome
    }

    fn answer(&mut self, question: Question, text: &str) -> Outcome {
        match question {
            Question::Command => self.run_line(text),
            Question::Filter(_) => Ok(()),
            Question::PacketFilter
                if !text.is_empty() && PacketFilter::parse(text)?.is_search() =>
            {
                self.find(text)
            }
            Question::PacketFilter => self.set_filter(text),
            Question::Period => self.set_period(text),
            Question::Event(key) => self.set_event(key, text),
            Question::Ids => self.pick_ids(text),
        }
    }
}
