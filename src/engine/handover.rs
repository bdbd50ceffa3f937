//! What another process needs in order to carry on one of our Arm NN connections.

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::model::{ConnId, Direction};
use crate::wire::Framing;
use crate::wire::armnn::Greeting;

/// The state of an Arm NN connection. Its greeting, its unfinished packet and the socket's next bytes together make
/// a stream that decodes from its start.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Conversation {
    /// Where the application connected.
    pub(crate) address: String,
    pub(crate) greeting: Greeting,
    /// The start of a packet whose end has not been read yet.
    pub(crate) unfinished: Vec<u8>,
    /// The application switched its timeline on by itself.
    pub(crate) has_timeline: bool,
}

impl Conversation {
    /// For a connection from which nothing has been read.
    pub(crate) fn new(address: String) -> Self {
        Self {
            address,
            ..Self::default()
        }
    }
}

impl Engine {
    /// Absent if the connection is not Arm NN's, or if its framing is lost. Call [`leave`](Self::leave) first, so that
    /// a timeline that we switched on is off again.
    pub(crate) fn conversation(&self, conn: ConnId) -> Option<Conversation> {
        let splitter = self.splitters.get((conn, Direction::In))?;
        if splitter.framing() == Framing::Raw {
            return None;
        }

        let source = self.router.source(conn)?;
        let peer = self.targets.peer(source.target)?;
        let connection = &self.store.connections.get(&conn)?.connection;
        let had_timeline = connection.taken_over.is_some_and(|it| it.has_timeline);
        Some(Conversation {
            address: connection.address.clone(),
            greeting: peer.sources[source.index].host.greeting()?.clone(),
            unfinished: splitter.partial().into(),
            has_timeline: had_timeline || peer.data.target.timeline,
        })
    }
}
