//! Applying an action: the focused pane gets it first, and the console carries out what the pane asks for.

use super::action::Action;
use super::app::{App, Effect, Overlay};
use super::cursor::Cursor;
use super::pane::{Input, Outcome, Request};
use super::prompt::Question;
use super::screen::Pane;
use crate::model::{Channel, Command, Refusal, units};
use crate::query::Way;
use crate::service::NO_SUSPEND;

/// The most bytes that are copied. Terminals silently drop a larger clipboard request.
const MAX_COPY: usize = 24 << 10;

impl App {
    pub(super) fn update(&mut self, action: Action) -> Outcome {
        match action {
            Action::Move(way) => self.deliver(self.cx.focus, Input::Move(way)),
            // Dropping the guard cancels the search.
            Action::Back if self.searching.take().is_some() => Ok(()),
            _ => self.deliver(self.cx.focus, Input::Key(action)),
        }
    }

    /// Gives a pane an input, and carries out its requests.
    pub(super) fn deliver(&mut self, pane: Pane, input: Input) -> Outcome {
        for request in self.panes.handle(pane, &self.cx, input.clone())? {
            match (request, &input) {
                (Request::PassOn, Input::Key(action)) => self.perform(*action)?,
                (request, _) => self.grant(request)?,
            }
        }
        Ok(())
    }

    fn grant(&mut self, request: Request) -> Outcome {
        match request {
            Request::PassOn => {}
            Request::Focus(pane) => self.go_to(pane),
            Request::Show(screen) => self.show(screen),
            Request::Ask(question, text) => self.ask(question, text),
            Request::Say(sentence) => self.say(self.cx.keys.say(sentence)),
            Request::CopyLine(line) => {
                let line = line.ok_or("there is no line to copy")?;
                self.effects.push(Effect::Copy(line));
                self.say("copied the line");
            }
            Request::CopyPacket(number) => {
                let detail = number.and_then(|number| self.cx.data.packet(number));
                self.copy_bytes(&detail.ok_or("there is no packet to copy")?.bytes)?;
            }
            Request::OpenPacket(number, target) => {
                self.open_packet(number.ok_or("this line is not about a packet")?)?;
                if let Some(target) = target {
                    self.cx.data.show(target);
                }
            }
            Request::ClearPacketFilter => self.cx.data.filter = None,
            Request::Toggle(keys) => self.view()?.choice.toggle(&keys),
            Request::ChooseRange(window) => {
                let view = self.panes.view(&self.cx.data)?;
                view.panes.layers.follow_range(window, &self.cx.data);
                view.range.choose(window, &self.cx.data);
            }
            Request::CountAfresh(is_afresh) => self.cx.data.count_afresh(is_afresh),
            Request::ShowFunctions(scope) => {
                let came_from = self.screen();
                self.view()?.panes.functions.enter(scope, came_from);
                self.go_to(Pane::Functions);
            }
        }
        Ok(())
    }

    /// Does what an action means when the focused pane has no use for it.
    fn perform(&mut self, action: Action) -> Outcome {
        match action {
            Action::Back => self.is_maximised = false,
            Action::Screen(screen) => self.show(screen),
            Action::Pane(way) => self.move_focus(way),
            Action::Target(way) => self.cx.data.switch(way),
            Action::Maximise => self.is_maximised = !self.is_maximised,
            Action::EditPeriod => self.edit_period()?,
            Action::Send => self.send_selection()?,
            Action::Stop => self.send(&Command::stop())?,
            Action::RequestDirectory => self.send(&Command::List)?,
            Action::Timeline => self.toggle_timeline()?,
            Action::Stacks => self.toggle_stacks()?,
            Action::Restart => self.restart()?,
            Action::CompareRuns => self.compare_runs()?,
            Action::Freeze => self.toggle_freeze(),
            Action::Match(way) => self.find_again(way)?,
            Action::Copy => {
                let selection = self.view()?.choice.selection();
                self.copy_bytes(&self.cx.data.preview(&selection)?)?;
            }
            Action::Command => self.ask(Question::Command, String::new()),
            Action::Help => self.overlay = Overlay::Help(Cursor::default()),
            Action::Redraw => self.effects.push(Effect::Redraw),
            Action::Suspend => self.suspend()?,
            Action::Quit => self.effects.push(Effect::Quit),
            // The rest belong to panes, which pass on everything while there is no target.
            _ if self.cx.data.target().is_none() => return Err(Refusal::NoTarget.into()),
            _ => {}
        }
        Ok(())
    }

    fn move_focus(&mut self, way: Way) {
        let mut panes = self.screen().panes().to_vec();
        // This pane is reached only by opening a layer.
        panes.retain(|pane| *pane != Pane::Layer);
        if let Some((own, _)) = self.panes.current(&self.cx) {
            panes.retain(|pane| match pane {
                Pane::Spans => !own.charts.totals.is_empty(),
                Pane::Threads => own.charts.threads.len() > 0,
                _ => true,
            });
        }

        let index = panes.iter().position(|pane| *pane == self.cx.focus);
        self.go_to(panes[way.cycle(index.unwrap_or(0), panes.len())]);
    }

    fn toggle_freeze(&mut self) {
        // The layers are refreshed only while on screen, so update them now to freeze them at the same moment.
        if let Some((panes, cx)) = self.panes.current_mut(&self.cx) {
            panes.layers.overviews.hurry();
            panes.layers.refresh(&cx);
        }
        self.cx.data.toggle_freeze();
    }

    fn suspend(&mut self) -> Outcome {
        let is_connected = self.cx.data.read_engine(|engine| {
            let mut connections = engine.store.connections.values();
            connections.any(|stored| {
                stored.closed.is_none() && stored.connection.channel != Channel::Process
            })
        });
        if self.cx.data.is_live && is_connected {
            return Err(NO_SUSPEND.into());
        }

        self.effects.push(Effect::Suspend);
        Ok(())
    }

    fn copy_bytes(&mut self, bytes: &[u8]) -> Outcome {
        if bytes.len() > MAX_COPY {
            let why = "that is too much for a terminal's clipboard; <command>export FILE.jsonl has every packet's hex";
            return Err(self.cx.keys.say(why).into());
        }

        self.effects.push(Effect::Copy(units::hex_bytes(bytes)));
        let size = units::count(bytes.len(), "byte");
        self.say(format!("copied {size} as hex"));
        Ok(())
    }
}
