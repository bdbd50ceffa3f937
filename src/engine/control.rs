//! Sending to targets: commands and script steps go to a target's controllers, and their actions come out.

use super::Engine;
use super::script_runner::{Next, ScriptRunner};
use super::targets::{Peer, Role, SourceId};
use crate::host::{Action, Progress, Route};
use crate::model::{
    Arrival, Closer, Command, ConnId, Connection, Direction, Fact, Phase, Refusal, Selection,
    TargetId,
};
use crate::script::{Pattern, Step};
use crate::store::Topic;

impl Engine {
    /// Adds the target at the far end of a channel that we dial.
    pub fn add_dialled_target(&mut self, connection: Connection, now: Arrival) {
        let route = Route::of(&connection).expect("a channel that we dial has one sort of target");
        let id = self.add_target(route, &connection, Role::Dialled);
        self.router.dialled = Some(id);
        self.tell(id, Fact::Phase(Phase::Away));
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
                self.with_each_host(id, |host, facts| host.tick(facts));
                self.drive_at(id, now);
            }
        }
    }

    fn peer(&mut self, id: TargetId) -> Result<&mut Peer, Refusal> {
        self.targets.peer_mut(id).ok_or(Refusal::NoTarget)
    }

    /// Gives the user's command to a target at once, ahead of any script steps that are waiting.
    pub fn command(
        &mut self,
        id: TargetId,
        command: &Command,
        now: Arrival,
    ) -> Result<(), Refusal> {
        self.peer(id)?.command(command)?;
        self.remember(id, command);
        self.drive_at(id, now);
        Ok(())
    }

    /// Queues script steps behind any that are still waiting. A step that is refused is logged as a warning.
    pub fn run(&mut self, id: TargetId, steps: Vec<Step>, now: Arrival) -> Result<(), Refusal> {
        let peer = self.peer(id)?;
        peer.first_controlled()?;
        peer.script.enqueue(steps);
        self.drive_at(id, now);
        Ok(())
    }

    /// The bytes that this selection would send, or why it would be refused.
    pub fn preview(&mut self, id: TargetId, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        self.peer(id)?.preview(selection)
    }

    /// Tells the dialled target's controller that an [`Action::Dial`] has failed.
    pub fn dial_failed(&mut self, why: &str, now: Arrival) {
        self.timer.now = now;
        let Some(id) = self.router.dialled else {
            return;
        };
        let source = SourceId {
            target: id,
            index: 0,
        };
        self.with_host(source, |host, facts| {
            if let Some(controller) = host.controller() {
                controller.dial_failed(why, facts);
            }
        });
        self.drive_at(id, now);
    }

    /// The pid that the peer of `conn` has stated as its own. Absent until it has introduced itself.
    pub fn stated_pid(&self, conn: ConnId) -> Option<u32> {
        self.target(self.router.source(conn)?.target)?.pid()
    }

    /// Whether the target that `conn` belongs to has its timeline on.
    pub fn has_timeline(&self, conn: ConnId) -> bool {
        let source = self.router.source(conn);
        source
            .and_then(|source| self.target(source.target))
            .is_some_and(|target| target.timeline)
    }

    /// The state of the conversation with the target that we dial. It is steady if we dial none.
    pub fn progress(&mut self) -> Progress {
        let Some(peer) = self.router.dialled.and_then(|id| self.targets.peer_mut(id)) else {
            return Progress::Steady;
        };
        match (peer.progress(), &peer.script.refused) {
            (Progress::Steady, Some(refusal)) => {
                Progress::Failed(format!("cannot select: {refusal}"))
            }
            (progress, _) => progress,
        }
    }

    /// Prepares to exit: each controller starts to undo what it switched on, and no script runs any more.
    pub fn leave(&mut self, now: Arrival) {
        self.scripts.clear();
        for id in self.targets.ids_where(Peer::is_reachable) {
            self.undo(id, now);
        }
    }

    /// Has a target's controllers switch off what has been switched on, by us or by the host that we forward to.
    pub(super) fn undo(&mut self, id: TargetId, now: Arrival) {
        if let Some(peer) = self.targets.peer_mut(id) {
            if peer.role == Role::Watched {
                peer.role = Role::Served;
            }
            peer.script = ScriptRunner::default();
            for index in 0..peer.sources.len() {
                if let Some(controller) = peer.controller(index) {
                    controller.leave();
                }
            }
        }
        self.drive_at(id, now);
    }

    /// Closes every target once the service has let go of its sockets. A dialled one is not dialled again.
    pub(crate) fn end_capture(&mut self, now: Arrival) {
        if let Some(id) = self.router.dialled.take()
            && let Some(peer) = self.targets.peer_mut(id)
        {
            peer.role = Role::Served;
            self.tell(id, Fact::Phase(Phase::Closed));
        }
        self.close_all(now);
    }

    fn drive_at(&mut self, id: TargetId, now: Arrival) {
        self.timer.now = now;
        self.drive(id);
        self.taps.flush();
    }

    /// Lets a target's controllers and script go as far as they can, and notes when to come back.
    #[inline]
    pub(super) fn drive(&mut self, id: TargetId) {
        while self.do_next_action(id) || self.run_next_step(id) {}

        let now = self.timer.now;
        if let Some(time) = self.targets.peer_mut(id).and_then(|peer| peer.wake_at(now)) {
            self.timer.wake_by(time);
        }
    }

    /// The first action that any of a target's controllers has ready.
    fn poll(&mut self, target: TargetId) -> Option<Action> {
        let peer = self.targets.peer_mut(target)?;
        peer.tell_sampler_of_timeline();
        let count = peer.sources.len();
        (0..count).find_map(|index| {
            self.targets.peer_mut(target)?.controller(index)?;
            self.with_host(SourceId { target, index }, |host, facts| {
                host.controller()?.poll(facts)
            })?
        })
    }

    /// False if no controller has one. What we send is ingested like the target's own packets, before it goes out.
    fn do_next_action(&mut self, id: TargetId) -> bool {
        let Some(action) = self.poll(id) else {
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
        if peer.first_controlled().is_err() || peer.progress() == Progress::Busy {
            return false;
        }
        let (is_dialled, awaits_armnn) = (peer.role == Role::Dialled, peer.awaits_armnn());
        let (target, script) = (&peer.data.target, &mut peer.script);
        let (step, is_users_choice) =
            match script.next(target, self.scripts.opening(target), self.timer.now) {
                None => return false,
                // The process's own counters start now. The whole selection is made when Arm NN connects.
                Some(Next::Opening(Step::Set { period, counters })) if awaits_armnn => {
                    let is_known = |pattern: &Pattern| {
                        let mut offered = target.counters.iter().filter(|c| c.info.selectable);
                        offered.any(|counter| pattern.matches(counter))
                    };
                    let (counters, unknown): (Vec<_>, _) = counters.into_iter().partition(is_known);
                    script.unmatched = unknown
                        .first()
                        .map(|name| Refusal::NoMatch(name.to_string()));
                    if counters.is_empty() {
                        return true;
                    }
                    (Step::Set { period, counters }, false)
                }
                Some(Next::Opening(step)) => (step, false),
                Some(Next::Step(step)) => (step, !self.scripts.has_script()),
                Some(Next::EndOfScript)
                    if target.asked.as_ref().is_some_and(Selection::has_period) =>
                {
                    (Step::Do(Command::stop()), false)
                }
                Some(Next::EndOfScript) => return true,
            };
        // A dialled target is the only one, so if it refuses the command line's or the
        // script's selection, the run has failed.
        let is_essential = is_dialled && !is_users_choice && step.requires_counters();

        match Self::send(peer, step) {
            Ok(Some(command)) if is_users_choice => self.remember(id, &command),
            Ok(_) => {}
            Err(refusal) => {
                let text = format!("not sent: {refusal}");
                if is_essential {
                    peer.script.abort(refusal);
                }
                self.log_for(id, Topic::Warning, text);
            }
        }
        true
    }

    /// Gives a step's command, if it has one, to the target's controllers.
    fn send(peer: &mut Peer, step: Step) -> Result<Option<Command>, Refusal> {
        let command = step.command(&peer.data.target.counters)?;
        if let Some(command) = &command {
            peer.command(command)?;
        }
        Ok(command)
    }

    fn remember(&mut self, id: TargetId, command: &Command) {
        let (Command::Select(selection), Some(peer)) = (command, self.targets.peer_mut(id)) else {
            return;
        };
        peer.script.skip_opening();
        if let Err(why) = self.scripts.remember(&peer.data.target, selection) {
            self.log_for(id, Topic::Warning, why.to_string());
        }
    }
}
