//! Listening sockets, and what to say when the name is taken.

use std::cell::Cell;
use std::fs;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use socket2::Socket;
use tokio::io::unix::AsyncFd;
use tokio::task::JoinHandle;

use super::connection::watch;
use super::hub::{Hub, MAX_CONNECTIONS};
use crate::model::{Channel, Connection, text};
use crate::net::{self, Address};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Carries(Channel),
    /// The annotate library sends nothing unless this accepts it, and retries when it gets a byte.
    AnnotateParent,
}

#[derive(Debug, thiserror::Error)]
pub enum ListenError {
    #[error("{address} is taken, {holder}. Stop that, or choose another {remedy}")]
    Taken { address: Address, holder: String, remedy: &'static str },
    #[error("cannot listen on {address}: {why}")]
    Other { address: Address, why: io::Error },
}

pub struct Listener {
    pub address: Address,
    pub socket: Socket,
    role: Role,
}

pub(super) struct Serving {
    accepter: Rc<Accepter>,
    task: JoinHandle<()>,
}

struct Accepter {
    address: Address,
    socket: AsyncFd<Socket>,
    role: Role,
    parents: Cell<usize>,
    hub: Rc<Hub>,
}

impl Listener {
    pub fn bind(address: Address, role: Role) -> Result<Self, ListenError> {
        let socket = listen(&address)?;
        // Port 0 asks the kernel for any.
        let bound = socket.local_addr().ok().and_then(|local| local.as_socket());
        Ok(Self { address: bound.map_or(address, Address::from), socket, role })
    }

    pub(super) fn serve(self, hub: &Rc<Hub>) -> io::Result<Serving> {
        let Self { address, socket, role } = self;
        socket.set_nonblocking(true)?;
        let accepter = Rc::new(Accepter {
            address,
            socket: watch(socket)?,
            role,
            parents: Cell::new(0),
            hub: Rc::clone(hub),
        });
        Ok(Serving { task: hub.spawn(Rc::clone(&accepter).serve()), accepter })
    }
}

impl Serving {
    /// Those that have dialled but not been accepted would be reset, so they are accepted first.
    pub async fn close(self) {
        self.task.abort();
        self.task.await.unwrap_or_default();
        // On a Unix socket this turns new callers away, and leaves the waiting ones.
        if self.accepter.address.sun_path().is_some() {
            self.accepter.socket.get_ref().shutdown(std::net::Shutdown::Read).unwrap_or_default();
        }
        (0..MAX_CONNECTIONS).try_for_each(|_| self.accepter.accept()).unwrap_or_default();
    }
}

impl Accepter {
    async fn serve(self: Rc<Self>) {
        while let Ok(mut ready) = self.socket.readable().await {
            match ready.try_io(|_| self.accept()) {
                // Out of descriptors, most likely: some will be free soon.
                Ok(Err(_)) => tokio::time::sleep(Duration::from_millis(50)).await,
                Ok(Ok(())) => tokio::task::yield_now().await,
                Err(_would_block) => {}
            }
        }
    }

    fn accept(self: &Rc<Self>) -> io::Result<()> {
        let (socket, peer) = self.socket.get_ref().accept()?;
        let Role::Carries(channel) = self.role else { return self.keep_parent(socket) };
        if self.hub.is_full() {
            self.hub.refuse();
            return Ok(());
        }
        let address = match peer.as_socket() {
            Some(peer) => net::tune_tcp(&socket).map(|()| format!("tcp {peer}"))?,
            None => self.address.to_string(),
        };
        self.hub.adopt(socket, Connection::new(channel, address))
    }

    fn keep_parent(self: &Rc<Self>, socket: Socket) -> io::Result<()> {
        if self.parents.get() >= MAX_CONNECTIONS {
            self.hub.refuse();
            return Ok(());
        }
        socket.set_nonblocking(true)?;
        let mut stream = tokio::net::UnixStream::from_std(std::os::fd::OwnedFd::from(socket).into())?;
        let accepter = Rc::clone(self);
        self.parents.set(self.parents.get() + 1);
        self.hub.spawn(async move {
            if tokio::io::AsyncWriteExt::write_all(&mut stream, &[0]).await.is_ok() {
                tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.unwrap_or_default();
            }
            accepter.parents.set(accepter.parents.get() - 1);
        });
        Ok(())
    }
}

pub fn listen(address: &Address) -> Result<Socket, ListenError> {
    address.listen().map_err(|why| match (why.kind(), address.sun_path()) {
        (io::ErrorKind::AddrInUse, path) => ListenError::Taken {
            address: address.clone(),
            holder: path
                .as_deref()
                .and_then(holder_of)
                .unwrap_or("probably by gatord, GatordMock or another gatorscope".into()),
            remedy: if path.is_some() { "name with -n" } else { "port" },
        },
        _ => ListenError::Other { address: address.clone(), why },
    })
}

/// Asks `/proc`, because dialling the holder to learn its pid would show up there as a target.
fn holder_of(sun_path: &[u8]) -> Option<String> {
    const LISTENING: &str = "00010000";
    let name = String::from_utf8_lossy(sun_path).replace('\0', "@");
    let table = String::from_utf8_lossy(&fs::read("/proc/net/unix").ok()?).into_owned();
    let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let link = rows.into_iter().find_map(|row| match row[..] {
        [_, _, _, LISTENING, _, _, inode, path] if path == name => Some(format!("socket:[{inode}]")),
        _ => None,
    })?;
    fs::read_dir("/proc").ok()?.flatten().find_map(|process| {
        let mut fds = fs::read_dir(process.path().join("fd")).ok()?.flatten();
        fds.find(|fd| fs::read_link(fd.path()).is_ok_and(|to| to.as_os_str() == link.as_str()))?;
        let name = text::clean(fs::read(process.path().join("comm")).ok()?.trim_ascii_end());
        Some(format!("by {name} (pid {})", process.file_name().display()))
    })
}
