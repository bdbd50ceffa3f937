//! Talking back: commands, scripts, timers and leaving.

use std::sync::Arc;

use super::script_runner::{Next, ScriptRunner};
use super::{Affinity, Engine};
use crate::host::{Action, Controller, Progress, Welcome};
use crate::model::{
    Arrival, Channel, Closer, Command, Connection, Direction, Fact, Phase, Protocol, Refusal,
    Selection, TargetId,
};
use crate::script::{Pattern, Step};
use crate::store::Topic;

/// The most applications whose selections are remembered.
const MAX_REMEMBERED: usize = 256;

/// What to do with each target that comes.
#[derive(Clone, Debug, Default)]
pub struct Live {
    pub welcome: Welcome,
    /// The first selection, unless the application had one before it restarted.
    pub opening: Option<Step>,
    /// Run for each target, after which sampling stops.
    pub script: Option<Arc<[Step]>>,
}

impl Engine {
    pub(crate) fn is_live(&self) -> bool {
        self.live.is_some()
    }

    /// Adds the target at the far end of a channel that we dial.
    pub fn add_dialled_target(&mut self, connection: Connection, now: Arrival) {
        let id = match connection.channel {
            Channel::DriverSetup => {
                self.add_target(Protocol::Driver, connection, Some(Affinity::Driver))
            }
            _ => self.add_target(Protocol::Apc, connection, Some(Affinity::Gator)),
        };
        self.sessions
            .entry(id)
            .and_modify(|session| session.standing = true);
        self.with_host(id, |_, facts| facts.tell(Fact::Phase(Phase::Away)));
        self.act(id, now);
    }

    /// The next thing for the service to do.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When [`wake`](Self::wake) should be called if nothing happens before.
    pub fn next_wake(&self) -> Option<Arrival> {
        self.next_wake
    }

    /// Moves time on: overdue answers become findings, and waiting scripts go on.
    pub fn wake(&mut self, now: Arrival) {
        self.now = now;
        if now.is_known() && self.next_wake.take_if(|at| *at <= now).is_some() {
            for id in self.reachable() {
                self.with_host(id, |host, facts| host.tick(facts));
                self.act(id, now);
            }
        }
    }

    fn reachable(&self) -> Vec<TargetId> {
        let sessions = self
            .sessions
            .iter()
            .filter(|(_, session)| session.is_reachable());
        sessions.map(|(id, _)| *id).collect()
    }

    fn controller(&mut self, id: TargetId) -> Result<&mut dyn Controller, Refusal> {
        self.live.as_ref().ok_or(Refusal::Recording)?;
        match self.sessions.get_mut(&id).ok_or(Refusal::NoTarget)? {
            session if session.is_reachable() => session
                .host
                .controller()
                .ok_or(Refusal::Unsupported("commands: it only reports")),
            _ => Err(Refusal::Closed),
        }
    }

    /// Does what the user asked for, now.
    pub fn command(
        &mut self,
        id: TargetId,
        command: &Command,
        now: Arrival,
    ) -> Result<(), Refusal> {
        self.controller(id)?.command(command)?;
        self.remember(id, command);
        self.act(id, now);
        Ok(())
    }

    /// Runs steps after any that are still waiting. What is refused goes to the log.
    pub(crate) fn run(
        &mut self,
        id: TargetId,
        steps: Vec<Step>,
        now: Arrival,
    ) -> Result<(), Refusal> {
        self.controller(id)?;
        self.sessions
            .entry(id)
            .and_modify(|session| session.script_runner.enqueue(steps));
        self.act(id, now);
        Ok(())
    }

    pub(crate) fn preview(
        &mut self,
        id: TargetId,
        selection: &Selection,
    ) -> Result<Vec<u8>, Refusal> {
        self.controller(id)?.preview(selection)
    }

    pub fn dial_failed(&mut self, why: &str, now: Arrival) {
        self.now = now;
        for id in self.standing() {
            self.with_host(id, |host, facts| {
                host.controller()
                    .map(|controller| controller.dial_failed(why, facts))
            });
            self.act(id, now);
        }
    }

    fn standing(&self) -> Vec<TargetId> {
        let shared = [Affinity::Driver, Affinity::Gator]
            .map(|affinity| self.shared.get(&(0, affinity)).copied());
        shared.into_iter().flatten().collect()
    }

    /// How the target that we dial is getting on.
    pub fn progress(&mut self) -> Progress {
        let Some(&id) = self.standing().first() else {
            return Progress::Steady;
        };
        let progress = self
            .controller(id)
            .map_or(Progress::Steady, |controller| controller.progress());
        let refused = self
            .sessions
            .get(&id)
            .and_then(|session| session.script_runner.refused.as_ref());
        match (progress, refused) {
            (Progress::Steady, Some(refusal)) => {
                Progress::Failed(format!("cannot select: {refusal}"))
            }
            (progress, _) => progress,
        }
    }

    /// Starts to undo whatever we switched on, and switches nothing more on.
    pub fn leave(&mut self, now: Arrival) {
        self.live
            .iter_mut()
            .for_each(|live| *live = Live::default());
        self.remembered.clear();
        for id in self.reachable() {
            self.sessions
                .entry(id)
                .and_modify(|session| session.script_runner = ScriptRunner::default());
            self.controller(id)
                .into_iter()
                .for_each(|controller| controller.leave());
            self.act(id, now);
        }
    }

    fn act(&mut self, id: TargetId, now: Arrival) {
        self.now = now;
        self.pump(id);
        self.taps.iter_mut().for_each(|tap| tap.flush());
    }

    /// Lets a target's speaker and script go as far as they can, and notes when to come back.
    #[inline]
    pub(super) fn pump(&mut self, id: TargetId) {
        while self.controller(id).is_ok() && (self.speak(id) || self.steer(id)) {}
        let is_live = self.is_live();
        let Some(session) = self
            .sessions
            .get_mut(&id)
            .filter(|session| session.is_reachable())
        else {
            return;
        };
        let redial = session
            .host
            .controller()
            .filter(|_| is_live)
            .and_then(|controller| controller.wake_at());
        let times = [
            self.next_wake,
            session.host.deadline(),
            redial,
            session.script_runner.wake_at(self.now),
        ];
        self.next_wake = times.into_iter().flatten().min();
    }

    /// Does the speaker's next action. Our own packets take the same path as the target's.
    fn speak(&mut self, id: TargetId) -> bool {
        let Some(Some(action)) = self.with_host(id, |host, facts| host.controller()?.poll(facts))
        else {
            return false;
        };
        match &action {
            Action::Send(conn, bytes) => self.feed(*conn, Direction::Out, bytes),
            Action::Close(conn) => self.close(*conn, Closer::Us),
            Action::Dial(_) => None,
        };
        self.actions.push_back(action);
        true
    }

    /// Takes the pilot's next step.
    fn steer(&mut self, id: TargetId) -> bool {
        let is_busy = self
            .controller(id)
            .is_ok_and(|controller| controller.progress() == Progress::Busy);
        let (Some(target), Some(session), false) =
            (self.store.target(id), self.sessions.get_mut(&id), is_busy)
        else {
            return false;
        };
        let opening = self
            .remembered
            .get(target.name())
            .or(self.live.as_ref().and_then(|live| live.opening.as_ref()));
        let (step, is_choice) = match session.script_runner.next(target, opening, self.now) {
            None => return false,
            Some(Next::Opening) => (opening.cloned(), false),
            Some(Next::Step(step)) => (
                Some(step),
                self.live.as_ref().is_some_and(|live| live.script.is_none()),
            ),
            Some(Next::EndOfScript) => (
                target
                    .asked
                    .as_ref()
                    .filter(|asked| asked.is_sampling())
                    .map(|_| Step::Do(Command::stop())),
                false,
            ),
        };
        if let Some(Step::Wait(time)) = step {
            session.script_runner.resume_at = Some(self.now.plus(time));
        }
        // No other target will come for what the command line or the script asks of one that we dial.
        let is_needed = session.standing && !is_choice && matches!(step, Some(Step::Set { .. }));
        let command = step.map_or(Ok(None), |step| step.command(&target.counters));
        let sent = command.and_then(|command| {
            command
                .map(|command| self.controller(id)?.command(&command).map(|()| command))
                .transpose()
        });
        match sent {
            Ok(Some(command)) if is_choice => self.remember(id, &command),
            Ok(_) => {}
            Err(refusal) => {
                self.log_for(id, Topic::Warning, format!("not sent: {refusal}"));
                if is_needed && let Some(session) = self.sessions.get_mut(&id) {
                    session.script_runner.abort(refusal);
                }
            }
        }
        true
    }

    fn remember(&mut self, id: TargetId, command: &Command) {
        let (Command::Select(selection), Some(target)) = (command, self.store.target(id)) else {
            return;
        };
        self.sessions
            .entry(id)
            .and_modify(|session| session.script_runner.skip_opening());
        self.remembered.remove(target.name());
        if !selection.is_sampling() {
            return;
        }

        if self.remembered.len() < MAX_REMEMBERED {
            let counters = Pattern::remember(selection, &target.counters);
            self.remembered.insert(
                target.name().into(),
                Step::Set {
                    period: selection.period,
                    counters,
                },
            );
        } else {
            let text = format!(
                "{MAX_REMEMBERED} selections are remembered already, so a restart will not get this one"
            );
            self.log_for(id, Topic::Warning, text);
        }
    }
}
