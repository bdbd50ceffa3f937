//! The dispatcher's side of a handover: serving connections that a keeper has held, and giving ours up to one.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use socket2::Socket;

use super::dispatcher::Dispatcher;
use super::{now, peer};
use crate::engine::Conversation;
use crate::model::{Channel, Connection, TakenOver};
use crate::wire::armnn::Layout;
use crate::wire::armnn::encode::Encoder;

impl Dispatcher {
    /// Serves a connection that a keeper has held. The engine, and any host that we forward to, first get what the
    /// application sent to earlier hosts.
    pub(super) fn resume(
        self: &Rc<Self>,
        socket: Socket,
        conversation: Conversation,
    ) -> io::Result<()> {
        let Conversation {
            address,
            greeting,
            unfinished,
            has_timeline,
        } = conversation;
        // An application that has sent no metadata yet is like any new one.
        let taken_over = (!greeting.metadata.is_empty()).then(|| TakenOver {
            has_timeline,
            has_library: peer::has_library(&socket),
        });
        let connection = Connection {
            taken_over,
            ..Connection::new(Channel::Armnn, address)
        };

        let id = self.adopt(socket, connection)?;
        self.take_in(id, &greeting.metadata);
        // The sampler must start before the directory comes, or it is too late for the first selection.
        self.sample_peer(id);
        self.take_in(
            id,
            &[greeting.directory, greeting.networks, unfinished].concat(),
        );

        // The keeper switched the application's own timeline off, and another host does not know to switch it on.
        if self.links.host.is_some()
            && taken_over.is_some_and(|it| it.has_timeline && it.has_library)
        {
            self.with_engine(|engine| {
                let mut encoder = Encoder::new(engine.framing_of_commands(id).order());
                encoder
                    .bare(Layout::DeactivateTimeline)
                    .bare(Layout::ActivateTimeline);
                engine.forward(id, &encoder.take(), now());
            });
        }
        Ok(())
    }

    /// Gives `take` the sockets whose closing could abort an application, and then closes our end of every connection.
    pub(crate) fn release<T>(
        &self,
        take: impl FnOnce(Vec<(BorrowedFd<'_>, Option<Conversation>)>) -> T,
    ) -> T {
        let conns = self.conns.take();
        let mut fragile = Vec::new();
        for conn in conns.values().filter(|conn| conn.is_fragile) {
            let mut conversation = self.engine.lock().conversation(conn.id);
            // If one of our packets is half written, no other host can send another.
            conversation.take_if(|_| conn.has_unsent());
            // With the library, Arm NN describes its networks again in full, and leaves out those that are unloaded.
            if let Some(conversation) = &mut conversation
                && peer::has_library(&conn.socket)
            {
                conversation.greeting.networks.clear();
            }
            fragile.push((conn.socket.as_fd(), conversation));
        }
        let taken = take(fragile);

        self.links.finish();
        for conn in conns.values() {
            conn.close();
        }
        taken
    }

    /// Waits until the descriptors of the [released](Self::release) connections are free.
    pub(crate) async fn until_released(&self) {
        while self.serving.get() > 0 {
            tokio::task::yield_now().await;
        }
    }
}
