//! Runs the steps that a target gets without a key being pressed: its first selection, and then its script.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use crate::model::{Arrival, Listing, Phase, Refusal};
use crate::script::Step;
use crate::store::Target;

/// How long a selection by id waits for the counter directory. It could be sent without one,
/// but the directory says which counters may be on together.
const DIRECTORY_GRACE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct ScriptRunner {
    /// The first selection has yet to be made.
    opening: bool,
    /// The `-f` script, shared by all targets, and how many of its steps this target has run.
    script: Option<(Arc<[Step]>, usize)>,
    /// Steps that the user has typed or loaded with `:source`. They run after the script.
    queue: VecDeque<Step>,
    /// When the current `WAIT` ends.
    resume_at: Option<Arrival>,
    grace_until: Option<Arrival>,
    /// Why the first selection, or one in the script, could not be made.
    pub(crate) refused: Option<Refusal>,
    /// What is wrong with the first selection, unless an Arm NN that has yet to connect has those counters.
    pub(crate) unmatched: Option<Refusal>,
}

pub(super) enum Next {
    Opening(Step),
    Step(Step),
    EndOfScript,
}

impl ScriptRunner {
    pub(crate) fn new(script: Option<Arc<[Step]>>) -> Self {
        Self {
            opening: true,
            script: script.map(|script| (script, 0)),
            ..Self::default()
        }
    }

    pub(crate) fn enqueue(&mut self, steps: Vec<Step>) {
        self.queue.extend(steps);
    }

    /// Cancels the first selection, because the user has made one already.
    pub(crate) fn skip_opening(&mut self) {
        self.opening = false;
    }

    /// Drops the rest of the script, which would run without the selection that it expects.
    pub(crate) fn abort(&mut self, refusal: Refusal) {
        self.script = None;
        self.refused = Some(refusal);
    }

    /// When the next step can run, if only time is holding it up.
    pub(crate) fn wake_at(&self, now: Arrival) -> Option<Arrival> {
        self.resume_at
            .into_iter()
            .chain(self.grace_until)
            .filter(|at| *at > now)
            .min()
    }

    /// The next step, if one can run now. `opening` is the selection that this target should start with.
    pub(crate) fn next(
        &mut self,
        target: &Target,
        opening: Option<&Step>,
        now: Arrival,
    ) -> Option<Next> {
        if target.phase == Phase::Connected || self.resume_at.is_some_and(|at| now < at) {
            return None;
        }
        self.opening &= opening.is_some();
        if let Some(step) = opening
            && self.opening
            && target.phase != Phase::WaitingForAck
        {
            if !Self::is_ready(step, target, &mut self.grace_until, now) {
                return None;
            }
            self.opening = false;
            return Some(Next::Opening(step.clone()));
        }

        let step = match &self.script {
            Some((steps, done)) if *done == steps.len() => {
                self.script = None;
                return Some(Next::EndOfScript);
            }
            Some((steps, done)) => &steps[*done],
            None => self.queue.front()?,
        };
        if !Self::is_ready(step, target, &mut self.grace_until, now) {
            return None;
        }

        let step = step.clone();
        match &mut self.script {
            Some((_, done)) => *done += 1,
            None => _ = self.queue.pop_front(),
        }
        if let Step::Wait(time) = step {
            self.resume_at = Some(now.plus(time));
        }
        Some(Next::Step(step))
    }

    /// A step that picks counters waits until the directory has come, or is overdue.
    fn is_ready(
        step: &Step,
        target: &Target,
        grace_until: &mut Option<Arrival>,
        now: Arrival,
    ) -> bool {
        let picks = matches!(step, Step::Set { .. } | Step::SetForJob { .. });
        if !picks || target.listing != Listing::Awaited || target.phase == Phase::WaitingForAck {
            return true;
        }
        let can_do_without = target.abilities.select_by_id && !step.needs_directory();
        can_do_without && now >= *grace_until.get_or_insert(now.plus(DIRECTORY_GRACE))
    }
}
