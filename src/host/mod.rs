//! Our side of each conversation, as a state machine without sockets or a clock.
//!
//! A `Host` learns only by observing packets, its own included, so a recording gives the same
//! facts as the live run did. Its `Controller` half is used only when live.

mod annotate;
mod apc;
mod armnn;
mod driver;
mod facts;
mod fallback;
mod keys;
mod process;
mod profile;
mod route;
mod series_table;

use std::sync::Arc;

pub(crate) use apc::FirstCapture;
pub use apc::GatordOptions;
pub(crate) use facts::{Batch, FactSink, Facts};
pub(crate) use route::{Affinity, Route, bare_dissector};

use crate::model::{
    Abilities, Arrival, Channel, Command, ConnId, Refusal, Selection, TakenOver, Timestamp,
};
use crate::wire::armnn::Greeting;
use crate::wire::{Dissector, Run};

/// Follows one source of a target, over all of that source's connections.
///
/// It sees every packet of the source exactly once and in order, in both directions, unless
/// [`interrupted`](Self::interrupted) says that some are missing. All that it tells comes from those packets
/// and their times, never from a command, so a replay tells the same. No packet can make it panic, and
/// its state stays within the limits that `docs/limits.md` states.
///
/// It uses its own ids and its peer's clock, and knows nothing of other sources: the engine translates.
pub(crate) trait Host: Send {
    fn opened(&mut self, _conn: ConnId, _channel: Channel, _facts: &mut Facts<'_>) {}

    /// The connection that has just opened had another host before us.
    fn take_over(&mut self, _taken_over: TakenOver) {}

    /// What a later host would need to be told. Only Arm NN's connections are handed over.
    fn greeting(&self) -> Option<&Greeting> {
        None
    }

    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>);

    fn closed(&mut self, conn: ConnId, facts: &mut Facts<'_>);

    /// When [`tick`](Self::tick) next has something to do, such as reporting an answer as overdue.
    fn deadline(&self) -> Option<Arrival> {
        None
    }

    /// Reports the answers that are overdue by `facts.now`.
    fn tick(&mut self, _facts: &mut Facts<'_>) {}

    /// Packets are missing here, so what follows does not continue what came before.
    fn interrupted(&mut self, _facts: &mut Facts<'_>) {}

    fn dissector(&self) -> Arc<dyn Dissector>;

    /// When the capture began on the target's clock, if the protocol says.
    fn origin(&self) -> Option<Timestamp> {
        None
    }

    /// Roughly how many bytes of state it holds.
    fn weight(&self) -> usize;

    /// Absent if the protocol has nothing to send.
    fn controller(&mut self) -> Option<&mut dyn Controller> {
        None
    }
}

/// Decides what to send. Commands go in, and [`poll`](Self::poll) gives out the actions that carry them out.
pub(crate) trait Controller {
    /// By default, a target can only be told which counters to sample.
    fn abilities(&self) -> Abilities {
        Abilities {
            select: true,
            ..Abilities::default()
        }
    }

    fn command(&mut self, command: &Command) -> Result<(), Refusal>;

    /// The bytes that this selection would send, or why it would be refused.
    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal>;

    /// The next action. The host must have observed its packets before this is called again.
    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action>;

    /// When `poll` next has something to do without any packet arriving.
    fn wake_at(&self) -> Option<Arrival> {
        None
    }

    fn dial_failed(&mut self, _why: &str, _facts: &mut Facts<'_>) {}

    /// Starts to undo whatever we switched on.
    fn leave(&mut self);

    fn progress(&self) -> Progress {
        Progress::Steady
    }
}

/// What a controller needs done to a socket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// One write.
    Send(ConnId, Vec<u8>),
    /// Make a connection to the target that we dial.
    Dial(Channel),
    /// End a connection.
    Close(ConnId),
}

/// The state of a conversation that we drive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing is under way, and nothing is wrong.
    Steady,
    /// An exchange is under way that the next command, or our exit, should wait for.
    Busy,
    /// The peer has finished by itself.
    Ended,
    /// Nothing more will happen unless the user asks for another try.
    Failed(String),
}

/// How to answer an Arm NN target's metadata.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handshake {
    /// Send no acknowledgement until the user says so.
    pub hold_ack: bool,
    /// Switch the timeline on.
    pub timeline: bool,
}
