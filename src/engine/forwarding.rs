//! Targets that another host drives, through `proxy` or `relay`. We send nothing of our own until that host has gone.

use super::targets::Role;
use super::{Engine, Record};
use crate::host::Action;
use crate::model::{Arrival, ConnId, Direction, TargetId};
use crate::store::Topic;
use crate::wire::{Framing, Splitter};

impl Engine {
    /// How the host's bytes for `conn` are cut into packets. The target's metadata decides the byte order.
    pub(crate) fn framing_of_commands(&self, conn: ConnId) -> Framing {
        let splitter = self.splitters.get((conn, Direction::Out));
        splitter.map_or(Framing::ArmnnLittle, Splitter::framing)
    }

    /// Observes whole packets from the other host, and sends them to the target as one write. They are dropped once
    /// we have undone that host's work, because they could switch something on again.
    pub(crate) fn forward(&mut self, conn: ConnId, packets: &[u8], now: Arrival) {
        if self.watched_target(conn).is_some() {
            self.apply(&Record::data(conn, now, Direction::Out, packets));
            self.actions.push_back(Action::Send(conn, packets.into()));
        }
    }

    /// The other host has gone, or was never reached. Switches off whatever it had switched on in the target.
    pub(crate) fn host_left(&mut self, conn: ConnId, why: String, now: Arrival) {
        let Some(id) = self.watched_target(conn) else {
            return self.note(now, Topic::Warning, why);
        };
        self.timer.now = now;
        let warning = format!("{why}. The application carries on without a host");
        self.log_for(id, Topic::Warning, warning);
        self.undo(id, now);
    }

    fn watched_target(&self, conn: ConnId) -> Option<TargetId> {
        let id = self.router.source(conn)?.target;
        (self.targets.peer(id)?.role == Role::Watched).then_some(id)
    }
}
