//! Listening sockets, and accepting their connections up to a limit.

use std::cell::Cell;
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::rc::Rc;
use std::time::Duration;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::task::JoinHandle;

use super::binding::{ListenError, listen};
use super::connection::watch;
use super::dispatcher::Dispatcher;
use crate::model::{Channel, Connection};
use crate::net::{self, Address};
use crate::store::Topic;

/// With this many connections open, a new one stays in the backlog until another closes.
pub(crate) const MAX_CONNECTIONS: usize = 1024;

/// What the connections to a listening socket are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Each connection carries the packets of this channel.
    Carries(Channel),
    /// The annotate library's parent socket. The library sends nothing until this accepts it, and reconnects when it
    /// receives a byte.
    AnnotateParent,
}

/// A socket that is bound and listening.
pub struct Listener {
    pub(crate) address: Address,
    pub(crate) socket: Socket,
    purpose: Purpose,
}

pub(super) struct Serving {
    accepter: Rc<Accepter>,
    task: JoinHandle<()>,
}

struct Accepter {
    address: Address,
    socket: AsyncFd<Socket>,
    purpose: Purpose,
    parents: Cell<usize>,
    dispatcher: Rc<Dispatcher>,
}

impl Listener {
    /// With port 0, `address` becomes the port that the kernel chose.
    pub fn bind(address: Address, purpose: Purpose) -> Result<Self, ListenError> {
        let socket = listen(&address)?;
        // Port 0 asks the kernel for any.
        let bound = socket.local_addr().ok().and_then(|local| local.as_socket());
        Ok(Self {
            address: bound.map_or(address, Address::from),
            socket,
            purpose,
        })
    }

    pub(super) fn serve(self, dispatcher: &Rc<Dispatcher>) -> io::Result<Serving> {
        let Self {
            address,
            socket,
            purpose,
        } = self;
        socket.set_nonblocking(true)?;
        let accepter = Rc::new(Accepter {
            address,
            socket: watch(socket)?,
            purpose,
            parents: Cell::new(0),
            dispatcher: Rc::clone(dispatcher),
        });
        Ok(Serving {
            task: dispatcher.spawn(Rc::clone(&accepter).serve()),
            accepter,
        })
    }
}

impl Serving {
    /// Stops accepting, so that new connections cannot use up the descriptors that shutting down needs.
    pub(crate) async fn pause(&mut self) {
        self.task.abort();
        (&mut self.task).await.unwrap_or_default();
    }

    /// Accepts the connections that wait in the backlog, up to the limit.
    pub(crate) fn accept_waiting(&self) {
        for _ in 0..MAX_CONNECTIONS {
            if self.accepter.accept().is_err() {
                return;
            }
        }
    }

    /// On a Unix socket this turns new callers away, and leaves the waiting ones.
    pub(crate) fn refuse_more(&self) {
        if self.accepter.address.sun_path().is_some() {
            self.socket()
                .shutdown(std::net::Shutdown::Read)
                .unwrap_or_default();
        }
    }

    pub(crate) fn address(&self) -> &Address {
        &self.accepter.address
    }

    pub(crate) fn socket(&self) -> &Socket {
        self.accepter.socket.get_ref()
    }

    /// Whether closing a connection that waits here can abort the application, as it does with Arm NN.
    pub(crate) fn is_fragile(&self) -> bool {
        self.accepter.purpose == Purpose::Carries(Channel::Armnn)
    }
}

impl Accepter {
    async fn serve(self: Rc<Self>) {
        let mut has_warned = false;
        while let Ok(mut ready) = self.socket.readable().await {
            match ready.try_io(|_| self.accept()) {
                Ok(Ok(())) => tokio::task::yield_now().await,
                // Leave the connection in the backlog. Arm NN gives up on it after three
                // seconds, but aborts if it is closed.
                Ok(Err(why)) if self.has_caller() => {
                    if !std::mem::replace(&mut has_warned, true) {
                        let warning =
                            format!("a connection has to wait until another closes: {why}");
                        self.dispatcher.note(Topic::Warning, warning);
                    }
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Ok(Err(_)) | Err(_) => {
                    has_warned = false;
                    ready.clear_ready();
                }
            }
        }
    }

    fn has_caller(&self) -> bool {
        poll(
            &mut [PollFd::new(self.socket.as_fd(), PollFlags::POLLIN)],
            PollTimeout::ZERO,
        ) == Ok(1)
    }

    fn accept(self: &Rc<Self>) -> io::Result<()> {
        let is_full = match self.purpose {
            Purpose::Carries(_) => self.dispatcher.open_count() >= MAX_CONNECTIONS,
            Purpose::AnnotateParent => self.parents.get() >= MAX_CONNECTIONS,
        };
        if is_full {
            return Err(io::Error::other(format!(
                "the limit is {MAX_CONNECTIONS} at once"
            )));
        }

        let (socket, peer) = self.socket.get_ref().accept()?;
        let address = match peer.as_socket() {
            Some(peer) => net::tune_tcp(&socket).map(|()| format!("tcp {peer}"))?,
            None => self.address.to_string(),
        };
        match self.purpose {
            Purpose::Carries(channel) => self
                .dispatcher
                .adopt(socket, Connection::new(channel, address))
                .map(drop),
            Purpose::AnnotateParent => self.hold_parent(socket),
        }
    }

    fn hold_parent(self: &Rc<Self>, socket: Socket) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        socket.send(&[0])?;
        let (socket, accepter) = (watch(socket)?, Rc::clone(self));
        self.parents.set(self.parents.get() + 1);
        self.dispatcher.spawn(async move {
            while let Ok(1..) = socket
                .async_io(Interest::READABLE, |mut socket| socket.read(&mut [0; 256]))
                .await
            {
                tokio::task::yield_now().await;
            }
            accepter.parents.set(accepter.parents.get() - 1);
        });
        Ok(())
    }
}
