//! Talking back: commands and script steps go to a target's controller, and its actions come out.

use super::Engine;
use super::script_runner::Next;
use super::targets::Peer;
use crate::host::{Action, Controller, Progress, Route};
use crate::model::{
    Arrival, Closer, Command, Connection, Direction, Fact, Phase, Refusal, Selection, TargetId,
};
use crate::script::Step;
use crate::store::Topic;

impl Engine {
    /// Adds the target at the far end of a channel that we dial.
    pub fn add_dialled_target(&mut self, connection: Connection, now: Arrival) {
        let route =
            Route::of(connection.channel).expect("a channel that we dial has one sort of target");
        let id = self.add_target(route, connection, true);
        self.with_host(id, |_, facts| facts.tell(Fact::Phase(Phase::Away)));
        self.drive_at(id, now);
    }

    /// The next thing for the service to do.
    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When [`wake`](Self::wake) should be called if nothing happens before.
    pub fn next_wake(&self) -> Option<Arrival> {
        self.timer.next_wake()
    }

    /// Moves time on: overdue answers become findings, and waiting scripts go on.
    pub fn wake(&mut self, now: Arrival) {
        if self.timer.advance(now) {
            for id in self.targets.ids_where(Peer::is_reachable) {
                self.with_host(id, |host, facts| host.tick(facts));
                self.drive_at(id, now);
            }
        }
    }

    fn controller(&mut self, id: TargetId) -> Result<&mut dyn Controller, Refusal> {
        self.targets
            .peer_mut(id)
            .ok_or(Refusal::NoTarget)?
            .controller()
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
        self.drive_at(id, now);
        Ok(())
    }

    /// Runs steps after any that are still waiting. What is refused goes to the log.
    pub fn run(&mut self, id: TargetId, steps: Vec<Step>, now: Arrival) -> Result<(), Refusal> {
        let peer = self.targets.peer_mut(id).ok_or(Refusal::NoTarget)?;
        peer.controller()?;
        if let Some(script) = peer.role.script() {
            script.enqueue(steps);
        }
        self.drive_at(id, now);
        Ok(())
    }

    /// The bytes that this selection would send, or why it would be refused.
    pub fn preview(&mut self, id: TargetId, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        self.controller(id)?.preview(selection)
    }

    /// An [`Action::Dial`] could not be done.
    pub fn dial_failed(&mut self, why: &str, now: Arrival) {
        self.timer.now = now;
        let Some(id) = self.router.dialled else {
            return;
        };
        self.with_host(id, |host, facts| {
            if let Some(controller) = host.controller() {
                controller.dial_failed(why, facts);
            }
        });
        self.drive_at(id, now);
    }

    /// How the target that we dial is getting on.
    pub fn progress(&mut self) -> Progress {
        let Some(peer) = self.router.dialled.and_then(|id| self.targets.peer_mut(id)) else {
            return Progress::Steady;
        };
        let progress = peer
            .controller()
            .map_or(Progress::Steady, |controller| controller.progress());
        match (
            progress,
            peer.role
                .script()
                .and_then(|script| script.refused.as_ref()),
        ) {
            (Progress::Steady, Some(refusal)) => {
                Progress::Failed(format!("cannot select: {refusal}"))
            }
            (progress, _) => progress,
        }
    }

    /// Starts to undo whatever we switched on, and switches nothing more on.
    pub fn leave(&mut self, now: Arrival) {
        self.scripts.clear();
        for id in self.targets.ids_where(Peer::is_reachable) {
            if let Some(peer) = self.targets.peer_mut(id) {
                peer.role.end_script();
                if let Ok(controller) = peer.controller() {
                    controller.leave();
                }
            }
            self.drive_at(id, now);
        }
    }

    fn drive_at(&mut self, id: TargetId, now: Arrival) {
        self.timer.now = now;
        self.drive(id);
        self.taps.flush();
    }

    /// Lets a target's controller and script go as far as they can, and notes when to come back.
    #[inline]
    pub(super) fn drive(&mut self, id: TargetId) {
        while self.controller(id).is_ok() && (self.do_next_action(id) || self.run_next_step(id)) {}

        let now = self.timer.now;
        if let Some(time) = self.targets.peer_mut(id).and_then(|peer| peer.wake_at(now)) {
            self.timer.wake_by(time);
        }
    }

    /// False if the controller has none. Our own packets take the same path as the target's.
    fn do_next_action(&mut self, id: TargetId) -> bool {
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

    /// False if the script has no step that can run now.
    fn run_next_step(&mut self, id: TargetId) -> bool {
        let Some(peer) = self.targets.peer_mut(id) else {
            return false;
        };
        if peer
            .controller()
            .is_ok_and(|controller| controller.progress() == Progress::Busy)
        {
            return false;
        }
        let is_dialled = peer.role.is_dialled();
        let target = &peer.data.target;
        let Some(script) = peer.role.script() else {
            return false;
        };
        let (step, is_users_choice) =
            match script.next(target, self.scripts.opening(target), self.timer.now) {
                None => return false,
                Some(Next::Opening(step)) => (step, false),
                Some(Next::Step(step)) => (step, !self.scripts.has_script()),
                Some(Next::EndOfScript)
                    if target.asked.as_ref().is_some_and(Selection::has_period) =>
                {
                    (Step::Do(Command::stop()), false)
                }
                Some(Next::EndOfScript) => return true,
            };
        // No other target will come for what the command line or the script asks of one that we dial.
        let is_essential = is_dialled && !is_users_choice && matches!(step, Step::Set { .. });

        match Self::send(peer, step) {
            Ok(Some(command)) if is_users_choice => self.remember(id, &command),
            Ok(_) => {}
            Err(refusal) => {
                let text = format!("not sent: {refusal}");
                if is_essential && let Some(script) = peer.role.script() {
                    script.abort(refusal);
                }
                self.log_for(id, Topic::Warning, text);
            }
        }
        true
    }

    /// Gives a step's command, if it has one, to the controller.
    fn send(peer: &mut Peer, step: Step) -> Result<Option<Command>, Refusal> {
        let command = step.command(&peer.data.target.counters)?;
        if let Some(command) = &command {
            peer.controller()?.command(command)?;
        }
        Ok(command)
    }

    fn remember(&mut self, id: TargetId, command: &Command) {
        let (Command::Select(selection), Some(peer)) = (command, self.targets.peer_mut(id)) else {
            return;
        };
        if let Some(script) = peer.role.script() {
            script.skip_opening();
        }
        if let Err(why) = self.scripts.remember(&peer.data.target, selection) {
            self.log_for(id, Topic::Warning, why.to_string());
        }
    }
}
