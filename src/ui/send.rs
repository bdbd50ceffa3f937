//! Changing what is picked for the current target, and sending it commands.

use super::app::{App, Effect};
use super::choice::PickKey;
use super::pane::Outcome;
use super::prompt::Question;
use crate::model::{Command, Refusal, Selection, units};
use crate::script::{self, Step, Syntax};

impl App {
    pub(super) fn send(&mut self, command: &Command) -> Result<(), Refusal> {
        self.effects.push(Effect::WakeService);
        let (data, now) = (&self.cx.data, (self.clock)());
        data.with_engine(|engine, target| engine.command(target, command, now))
    }

    pub(super) fn send_selection(&mut self) -> Outcome {
        let selection = self.view()?.choice.selection();
        let granted = self
            .cx
            .data
            .target()
            .and_then(|target| target.granted.as_ref());

        if !selection.is_sampling() && !granted.is_some_and(Selection::is_sampling) {
            // If the target takes no selection at all, that is the more useful error.
            self.cx.data.preview(&selection)?;
            let why = "nothing is picked: <pick> picks a counter, and <pick-all> picks all";
            return Err(self.cx.keys.say(why).into());
        }
        self.send(&Command::Select(selection))?;
        self.view()?.choice.sent();
        Ok(())
    }

    pub(super) fn run_steps(&mut self, steps: Vec<Step>) -> Outcome {
        if let Ok(view) = self.view() {
            view.choice.sent();
        }
        self.effects.push(Effect::WakeService);
        let (data, now) = (&self.cx.data, (self.clock)());
        Ok(data.with_engine(|engine, target| engine.run(target, steps, now))?)
    }

    pub(super) fn toggle_timeline(&mut self) -> Outcome {
        // The snapshot may be frozen, so ask the engine.
        let data = &self.cx.data;
        let was_on = data.with_target(|stored| Some(stored.target.timeline)) == Some(true);
        self.send(&Command::Timeline(!was_on))?;

        self.say(self.cx.keys.say(if was_on {
            "timeline off"
        } else {
            "timeline on: screen <layers-screen> shows the layers"
        }));
        Ok(())
    }

    pub(super) fn toggle_stacks(&mut self) -> Outcome {
        // The snapshot may be frozen, so ask the engine.
        let data = &self.cx.data;
        let was_on = data.with_target(|stored| Some(stored.target.tracing.stacks)) == Some(true);
        self.send(&Command::Stacks(!was_on))?;
        self.say(if was_on {
            "stopped sampling call stacks"
        } else {
            "sampling call stacks"
        });
        Ok(())
    }

    pub(super) fn edit_period(&mut self) -> Outcome {
        let period = units::period(self.view()?.choice.period);
        let data = &self.cx.data;
        if !data.target().is_some_and(|target| target.abilities.select) {
            return Err(data.lacks("period to set").into());
        }

        self.ask(Question::Period, period);
        Ok(())
    }

    pub(super) fn set_period(&mut self, text: &str) -> Outcome {
        let period = units::parse_time(text)?;
        if period.is_zero() {
            let why = "a period of 0 samples nothing; <stop> stops sampling";
            return Err(self.cx.keys.say(why).into());
        }

        let choice = &mut self.view()?.choice;
        choice.period = period;
        if choice.selection().is_sampling() {
            self.send_selection()?;
        }
        Ok(())
    }

    pub(super) fn set_event(&mut self, key: PickKey, text: &str) -> Outcome {
        let event = units::parse_number(text)
            .and_then(|event| i32::try_from(event).ok())
            .ok_or("expected a number, such as 64 or 0x40")?;
        self.view()?.choice.set(key, Some(event.unsigned_abs()));
        Ok(())
    }

    pub(super) fn pick_ids(&mut self, text: &str) -> Outcome {
        let patterns = script::parse_patterns(&Syntax::split(text)?)?;
        let target = self.cx.data.target().ok_or(Refusal::NoTarget)?;
        for pick in script::resolve(&patterns, &target.counters)? {
            self.view()?.choice.set(PickKey::Id(pick.id), pick.event);
        }
        Ok(())
    }
}
