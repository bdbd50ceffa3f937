//! The runs of the launched program: saying which one is shown, starting another, and comparing two.

use super::app::{App, Effect};
use super::pane::Outcome;
use super::screen::Screen;
use crate::model::RunNo;

impl App {
    /// The header's words on which run the screen shows. Absent until the program has been run again.
    pub(super) fn run_label(&self) -> Option<String> {
        let last = self.cx.data.snapshot.last_run;
        let last = last.filter(|last| *last > RunNo::FIRST)?;
        match (self.screen(), self.shown_run()) {
            // This screen's title names its two runs.
            (Screen::Compare, _) => None,
            (Screen::Traffic | Screen::Log, _) => Some(format!("runs 1 to {last}")),
            (_, run) => Some(format!("run {} of {last}", run?)),
        }
    }

    fn shown_run(&self) -> Option<RunNo> {
        self.cx.data.target()?.connection.run
    }

    pub(super) fn restart(&mut self) -> Outcome {
        if !self.cx.data.is_live {
            return Err("this is a recording, so there is no program to run again".into());
        }
        // A frozen view would stay on the old run.
        self.cx.data.frozen = None;
        self.effects.push(Effect::Restart);
        Ok(())
    }
}
