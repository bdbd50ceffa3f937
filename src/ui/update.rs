//! From events to actions, and from actions to changes of state.

use std::sync::Arc;

use crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};

use super::app::{ActionResult, App, Effect, Overlay};
use super::choice::PickKey;
use super::cursor::Cursor;
use super::data::Detail;
use super::keymap::{self, Action, Key, Move, Pane, Screen, Way};
use super::panes::{Inspector, findings};
use super::prompt::{Prompt, Question};
use crate::model::{Command, Refusal, units};
use crate::service::NO_SUSPEND;

/// Terminals drop a larger clipboard request without a word.
const MAX_COPY: usize = 24 << 10;

impl App {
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
        outcome.unwrap_or_else(|why| self.complain(why));
        std::mem::take(&mut self.effects)
    }

    fn press(&mut self, key: Key, event: &Event) -> ActionResult {
        self.message = None;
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
        let (question, mut outcome) = (prompt.question, Ok(()));
        let counters = self
            .data
            .target()
            .map(|target| Arc::clone(&target.counters))
            .unwrap_or_default();
        match (key, question) {
            (Key::Ctrl('c'), _) => return self.update(Action::Quit),
            (Key::Plain(KeyCode::Esc), _) => {
                self.view()
                    .into_iter()
                    .filter(|_| question == Question::CounterFilter)
                    .for_each(|(view, _)| view.picker.set_filter(""));
                return Ok(());
            }
            (Key::Plain(KeyCode::Enter), _) => {
                if question == Question::Command && !prompt.text().is_empty() {
                    self.history.retain(|line| line != prompt.text());
                    self.history.push(prompt.text().into());
                }
                outcome = self.answer(question, prompt.text());
                // A value that was not understood stays, to be corrected. A command is in the history.
                if outcome
                    .as_ref()
                    .err()
                    .is_none_or(|why| question == Question::Command || why.is::<Refusal>())
                {
                    return outcome;
                }
                prompt.is_suggestion = true;
            }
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
            _ => prompt.edit(event),
        }
        self.view()
            .into_iter()
            .filter(|_| question == Question::CounterFilter)
            .for_each(|(view, _)| view.picker.set_filter(prompt.text()));
        self.overlay = Overlay::Prompt(prompt);
        outcome
    }

    fn ask(&mut self, question: Question, text: String) {
        self.overlay = Overlay::Prompt(Prompt::new(question, text));
    }

    pub(super) fn update(&mut self, action: Action) -> ActionResult {
        let pane = self.pane();
        match action {
            Action::Move(way) => self.step(pane, way),
            Action::Screen(screen) => self.go_to(screen, self.focus[screen as usize]),
            Action::Pane(way) => {
                let panes = self.screen.panes();
                self.go_to(
                    self.screen,
                    panes[way.cycle(
                        panes.iter().position(|other| *other == pane).unwrap_or(0),
                        panes.len(),
                    )],
                );
            }
            Action::Target(way) => self.data.switch(way),
            Action::Maximise => self.is_maximised ^= true,
            Action::Send => self.send_selection()?,
            Action::Stop => self.send(&Command::stop())?,
            Action::RequestDirectory => self.send(&Command::List)?,
            Action::Timeline => {
                let on = !self
                    .data
                    .drive(|engine, id| engine.target(id).is_some_and(|target| target.timeline));
                self.send(&Command::Timeline(on))?;
                self.say(if on {
                    "timeline on: screen 3 shows the layers"
                } else {
                    "timeline off"
                });
            }
            Action::Freeze => {
                let network = self
                    .view()
                    .and_then(|(view, data)| view.layers.network(data));
                self.data.toggle_freeze(network);
            }
            Action::Filter if pane != Pane::Picker => {
                self.ask(
                    Question::Query,
                    self.data
                        .filter
                        .as_ref()
                        .map(|filter| filter.query.text.clone())
                        .unwrap_or_default(),
                );
            }
            Action::FindAgain(way) => self.find_again(way)?,
            Action::Pick if pane == Pane::Fields => {
                self.inspect(|inspector, detail| inspector.fold(detail))
            }
            Action::OpenPacket => self.open_selected(pane)?,
            Action::Copy => self.copy(pane)?,
            Action::Command => self.ask(Question::Command, String::new()),
            Action::Help => self.overlay = Overlay::Help(Cursor::default()),
            Action::Back => self.back(pane),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Suspend
                if self.data.is_live
                    && self.data.look(|engine| {
                        engine
                            .store
                            .connections
                            .values()
                            .any(|stored| stored.closed.is_none())
                    }) =>
            {
                return Err(NO_SUSPEND.into());
            }
            Action::Suspend => self.effects.push(Effect::Suspend),
            Action::Quit => self.effects.push(Effect::Quit),
            _ => self.update_view(action)?,
        }
        Ok(())
    }

    /// The actions that need a target.
    fn update_view(&mut self, action: Action) -> ActionResult {
        let is_live = self.data.is_live;
        let (view, data) = self.view().ok_or(Refusal::NoTarget)?;
        let target = data.target().ok_or(Refusal::NoTarget)?;
        let unable = |what| {
            if is_live {
                Refusal::Unsupported(what)
            } else {
                Refusal::Recording
            }
        };
        let (question, text) = match action {
            Action::Filter => (Question::CounterFilter, view.picker.filter().into()),
            Action::EditPeriod if target.abilities.select => {
                (Question::Period, units::period(view.choice.period))
            }
            Action::EditPeriod => return Err(unable("period to set").into()),
            Action::PickById if target.abilities.select_by_id => (Question::Ids, String::new()),
            Action::PickById => return Err(unable("counters beyond its list").into()),
            Action::EditEvent => match view.picker.current(target) {
                Some((key @ PickKey::Id(_), Some(counter))) if counter.info.takes_event => (
                    Question::Event(key),
                    view.choice
                        .event(key)
                        .map(|event| format!("{event:#x}"))
                        .unwrap_or_default(),
                ),
                _ => return Err("only a driver's slot counter takes an event number".into()),
            },
            _ => {
                match action {
                    Action::Pick => view.choice.toggle(&view.picker.keys_at_cursor(target)),
                    Action::PickAll => view.choice.toggle(&view.picker.listed_keys(target)),
                    Action::Zoom(_) | Action::Pan(_) | Action::FitAll => {
                        view.charts.update(action, data)
                    }
                    _ => view.layers.update(action, data),
                }
                return Ok(());
            }
        };
        self.ask(question, text);
        Ok(())
    }

    pub(super) fn inspect(&mut self, act: impl FnOnce(&mut Inspector, &Detail)) {
        // Looking into a packet stops following, or the next would replace it.
        self.packets.at = self.packets.current(&self.data.rows());
        if let Some(detail) = self.packets.at.and_then(|number| self.data.packet(number)) {
            self.inspector.follow(&detail);
            act(&mut self.inspector, &detail);
        }
    }

    pub(super) fn step(&mut self, pane: Pane, way: Move) {
        match pane {
            Pane::Echo => self.echo.step(way, &self.data.rows()),
            Pane::Packets => self.packets.step(way, &self.data.rows()),
            Pane::Fields => self.inspect(|inspector, detail| inspector.step_field(way, detail)),
            Pane::Bytes => self.inspect(|inspector, detail| inspector.step_byte(way, detail)),
            Pane::Log => self.log.step(way, &self.data),
            Pane::Findings => self.findings.step(way, self.data.scene.findings),
            _ => {
                let Some((view, data)) = self.view() else {
                    return;
                };
                match pane {
                    Pane::Picker => view.picker.step(way),
                    Pane::Target => view.properties.step(way, usize::MAX),
                    Pane::Versions => view.versions.step(way, usize::MAX),
                    Pane::Charts => view.charts.update(Action::Move(way), data),
                    _ => view.layers.step(pane, way, data),
                }
            }
        }
    }

    fn back(&mut self, pane: Pane) {
        let lists_packets = pane == Pane::Echo || self.screen == Screen::Traffic;
        let has_undone = self.searching.take().is_some()
            || lists_packets && self.data.filter.take().is_some()
            || self.view().is_some_and(|(view, _)| match pane {
                Pane::Picker if !view.picker.filter().is_empty() => {
                    view.picker.set_filter("");
                    true
                }
                Pane::Charts => view.charts.drop_cursor(),
                _ => false,
            });
        self.is_maximised &= has_undone;
    }

    fn open_selected(&mut self, pane: Pane) -> ActionResult {
        let (target, number) = match pane {
            Pane::Packets => return self.update(Action::Pane(Way::Forth)),
            Pane::Echo => (None, self.echo.current(&self.data.rows())),
            Pane::Log => self
                .log
                .current(&self.data)
                .map_or((None, None), |entry| (entry.target, entry.packet)),
            _ => findings::at(&self.data, self.findings.index)
                .map_or((None, None), |(target, finding)| {
                    (Some(target), finding.packet)
                }),
        };
        self.open_packet(number.ok_or("there is no packet behind this line")?)?;
        target.into_iter().for_each(|target| self.data.show(target));
        Ok(())
    }

    fn copy(&mut self, pane: Pane) -> ActionResult {
        let bytes = match pane {
            Pane::Log | Pane::Findings => {
                let finding = || {
                    findings::at(&self.data, self.findings.index)
                        .map(|(_, finding)| finding.message)
                };
                let line = if pane == Pane::Log {
                    self.log.current(&self.data).map(|entry| entry.sentence())
                } else {
                    finding()
                };
                self.effects
                    .push(Effect::Copy(line.ok_or("there is no line to copy")?));
                self.say("copied the line");
                return Ok(());
            }
            Pane::Echo | Pane::Packets | Pane::Fields | Pane::Bytes => {
                let cursor = if pane == Pane::Echo {
                    &self.echo
                } else {
                    &self.packets
                };
                let detail = cursor
                    .current(&self.data.rows())
                    .and_then(|number| self.data.packet(number));
                detail.ok_or("there is no packet to copy")?.bytes.clone()
            }
            _ => {
                let (view, data) = self.view().ok_or(Refusal::NoTarget)?;
                data.drive(|engine, target| engine.preview(target, &view.choice.selection()))?
            }
        };
        if bytes.len() > MAX_COPY {
            return Err(
                "that is too much for a terminal's clipboard; :export FILE.jsonl has every packet's hex"
                    .into(),
            );
        }
        self.effects.push(Effect::Copy(units::hex_bytes(&bytes)));
        self.say(format!(
            "copied {} as hex",
            units::count(bytes.len(), "byte")
        ));
        Ok(())
    }
}
