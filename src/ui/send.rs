//! Commands for the current target.

use super::app::{App, Effect};
use super::prompt::Question;
use crate::model::{Command, Refusal, Selection, units};
use crate::script::Step;

impl App {
    pub(super) fn send(&mut self, command: &Command) -> Result<(), Refusal> {
        self.effects.push(Effect::WakeService);
        self.data
            .with_engine(|engine, target| engine.command(target, command, (self.clock)()))
    }

    pub(super) fn send_selection(&mut self) -> Result<(), Refusal> {
        let (view, target, data) = self.view_mut().ok_or(Refusal::NoTarget)?;
        let selection = view.choice.selection();
        let is_sampling = target.granted.as_ref().is_some_and(Selection::is_sampling);

        if !selection.is_sampling() && !is_sampling {
            // A target that takes no selection at all has the better reason.
            data.preview(&selection)?;
            return Err(Refusal::Unsendable(
                "nothing is picked: Space picks a counter, and a picks all",
            ));
        }
        self.send(&Command::Select(selection))?;
        self.mark_sent();
        Ok(())
    }

    pub(super) fn run_steps(&mut self, steps: Vec<Step>) -> Result<(), Refusal> {
        self.mark_sent();
        self.effects.push(Effect::WakeService);
        self.data
            .with_engine(|engine, target| engine.run(target, steps, (self.clock)()))
    }

    /// The picks may follow what the target is asked for again.
    pub(super) fn mark_sent(&mut self) {
        if let Some((view, ..)) = self.view_mut() {
            view.choice.sent();
        }
    }

    pub(super) fn toggle_timeline(&mut self) -> Result<(), Refusal> {
        let was_on = self
            .data
            .with_engine(|engine, id| engine.target(id).is_some_and(|target| target.timeline));
        self.send(&Command::Timeline(!was_on))?;

        if was_on {
            self.show_message("timeline off");
        } else {
            self.show_message("timeline on: screen 3 shows the layers");
        }
        Ok(())
    }

    pub(super) fn edit_period(&mut self) -> Result<(), Refusal> {
        let (view, target, data) = self.view_mut().ok_or(Refusal::NoTarget)?;
        if !target.abilities.select {
            return Err(data.lacks("period to set"));
        }

        let period = units::period(view.choice.period);
        self.ask(Question::Period, period);
        Ok(())
    }
}
