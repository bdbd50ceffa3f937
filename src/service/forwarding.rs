//! Gives each application of a proxy or a relay its link to the host, and the engine the host's packets.

use std::rc::{Rc, Weak};

use super::connection::{Conn, watch};
use super::dispatcher::{Dispatcher, connect};
use super::link::Link;
use super::now;
use crate::model::ConnId;
use crate::net::Address;

impl Dispatcher {
    /// Starts to forward a new connection, unless we are the host.
    pub(super) fn open_link(self: &Rc<Self>, conn: &Rc<Conn>) -> Option<Rc<Link>> {
        let host = self.links.host.clone()?;
        let link = self.links.add(conn.id);
        self.spawn(Rc::clone(self).forward(Rc::downgrade(conn), conn.id, Rc::clone(&link), host));
        Some(link)
    }

    /// Connects an application to the `host` that it is forwarded to, and carries their conversation.
    async fn forward(self: Rc<Self>, conn: Weak<Conn>, id: ConnId, link: Rc<Link>, host: Address) {
        let connected = connect(host.clone()).await.and_then(|socket| {
            socket.set_nonblocking(true)?;
            watch(socket)
        });
        let is_behind = || conn.upgrade().is_some_and(|conn| conn.has_unsent());
        let framing = || self.engine.lock().framing_of_commands(id);
        let forward =
            |packets: &[u8]| self.with_engine(|engine| engine.forward(id, packets, now()));
        let carried = match connected {
            Ok(socket) => {
                let carried = link.carry(&socket, is_behind, framing, forward).await;
                carried.map_err(|why| format!("lost {host}: {why}"))
            }
            Err(why) => Err(format!("cannot connect to {host}: {why}")),
        };

        self.links.remove(id);
        if let Err(why) = carried {
            self.with_engine(|engine| engine.host_left(id, why, now()));
        }
    }
}
