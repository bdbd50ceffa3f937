//! The runs of the launched program: saying which one is shown, starting another, and comparing two.

use super::app::{App, Effect};
use super::pane::Outcome;
use super::screen::Screen;
use crate::model::RunNo;
use crate::query::compare::{Comparison, DEFAULT_THRESHOLD, Side};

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
        self.say(
            self.cx.keys.say(
                "running the program again; <compare-runs> compares the new run with the last",
            ),
        );
        Ok(())
    }

    /// Compares the run that is shown with the one before it. The first run is compared with the second.
    pub(super) fn compare_runs(&mut self) -> Outcome {
        let last = self.cx.data.snapshot.last_run;
        let Some(last) = last.filter(|last| *last > RunNo::FIRST) else {
            let why = match self.cx.data.is_live && last.is_some() {
                true => "there is only one run so far; <run-again> runs the program again",
                false => "there are no runs to compare; gatorscope compare takes two recordings",
            };
            return Err(self.cx.keys.say(why).into());
        };

        let after = self.shown_run().unwrap_or(last).max(RunNo::FIRST.next());
        let runs = [RunNo(after.0 - 1), after];
        let [before, after] = runs.map(|run| self.side_of(run));
        let comparison = Comparison::of(&before?, &after?, DEFAULT_THRESHOLD);
        self.show_comparison(comparison, runs.map(|run| format!("run {run}")));
        Ok(())
    }

    fn side_of(&self, run: RunNo) -> Outcome<Side> {
        let mut side = Side::default();
        let is_kept = self.cx.data.read_engine(|engine| {
            let mut is_kept = false;
            for data in engine.targets.iter() {
                if data.target.connection.run == Some(run) {
                    side.add(data);
                    is_kept = true;
                }
            }
            is_kept
        });

        if !is_kept {
            return Err(format!("nothing is kept of run {run}, so it cannot be compared").into());
        }
        if side.is_empty() {
            let remedy = self
                .cx
                .keys
                .say("<toggle-timeline> or --timeline switches them on");
            return Err(format!("run {run} has no layer timings to compare; {remedy}").into());
        }
        Ok(side)
    }
}
