//! How a console talks to a keeper. It sends one [`Request`] on the keeper's control socket, and reads [`Reply`]s.
//!
//! Abstract socket names have no permissions, so each side checks that the other is the same user.
//!
//! A connection changes hands in three steps. The keeper offers a copy of its descriptor, and goes on reading. The
//! console confirms. The keeper then stops reading, and says where in the stream it has stopped. So whichever step
//! fails, the application's socket stays open and has one reader.

use std::hash::BuildHasher;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::time::Duration;

use nix::sys::socket::{ControlMessage, ControlMessageOwned, MsgFlags, recvmsg, sendmsg};
use nix::unistd::geteuid;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use socket2::Socket;

use super::awaited::Expected;
use crate::engine::Conversation;
use crate::model::{Credentials, units};
use crate::net::Address;
use crate::service::peer;

/// How many keepers of one name consoles can find. Each has a numbered control socket.
const MAX_KEEPERS: usize = 64;
/// How long a keeper waits for each step of a console. Other consoles wait meanwhile.
const KEEPER_PATIENCE: Duration = Duration::from_secs(2);
/// How long a console waits for each step of a keeper, which may be waiting for another console.
const CONSOLE_PATIENCE: Duration = Duration::from_secs(5);
/// The byte with which a console confirms that it has taken a connection.
const TAKEN: u8 = b'+';

/// What is asked of a keeper. It is sent as one byte.
#[derive(Clone, Copy, strum::FromRepr)]
#[repr(u8)]
pub(super) enum Request {
    /// Keep listening for Arm NN until the caller, which is about to become a program, has connected.
    AwaitProgram = b'A',
    /// Send a copy of the socket that listens for Arm NN.
    ShareListener = b'L',
    /// Stop listening for Arm NN.
    StopListening = b'S',
    /// Stop listening for Arm NN, and offer each connection.
    TakeConnections = b'T',
}

/// What a keeper answers. It is sent as a 32-bit length and then JSON. A descriptor travels with the length.
#[derive(Serialize, Deserialize)]
pub(super) enum Reply {
    /// The request has been carried out.
    Done,
    /// The keeper does not listen for Arm NN.
    NotListening,
    /// The keeper has stopped listening for these programs, so the console must do that, or find another keeper to.
    Awaiting(Vec<Expected>),
    /// An offer of the connection whose descriptor comes with it.
    Offer(Conversation),
    /// The keeper has stopped reading the last connection that it offered, at this point of the conversation.
    Released(Conversation),
    /// The console must not read the last connection that was offered.
    Withdrawn,
    /// There are no more offers, and the keeper still holds this many connections.
    NoMore { left: usize },
}

/// What a console has got from the keepers of its name.
#[derive(Default)]
pub(in crate::service) struct Takeover {
    pub(in crate::service) connections: Vec<(Socket, Conversation)>,
    pub(in crate::service) awaited: Vec<Expected>,
    /// How many connections stay with their keepers because the console asked for none.
    pub(in crate::service) left: usize,
    /// Why others stay there.
    pub(in crate::service) errors: Vec<io::Error>,
}

/// One end of a conversation on a control socket.
pub(super) struct Control {
    socket: Socket,
    pub(super) peer: Credentials,
}

fn addresses(name: &str) -> impl Iterator<Item = Address> {
    /// The longest name that leaves room for the suffix in a socket address.
    const LONGEST: usize = 97;
    let stem = match name.len() {
        ..=LONGEST => name.into(),
        _ => format!("{:x}", FxBuildHasher.hash_one(name)),
    };
    (0..MAX_KEEPERS).map(move |slot| Address::Exact(format!("{stem}-keeper-{slot}")))
}

/// Binds the first free control socket of this name.
pub(super) fn listen(name: &str) -> Option<Socket> {
    addresses(name).find_map(|address| address.listen().ok())
}

/// Sends `request` to each keeper of this name in turn.
fn ask_each(name: &str, request: Request) -> impl Iterator<Item = io::Result<Control>> {
    let sockets = addresses(name).filter_map(|address| address.connect_at_once().ok());
    sockets.map(move |socket| {
        let control = Control::new(socket, CONSOLE_PATIENCE)?;
        (&control.socket).write_all(&[request as u8])?;
        Ok(control)
    })
}

/// The answers of the keepers that gave one.
fn answers(name: &str, request: Request) -> impl Iterator<Item = (Reply, Option<Socket>)> {
    ask_each(name, request).filter_map(|control| control.ok()?.receive().ok())
}

/// Tells the keeper that listens on `name` to expect this process. Returns false if no keeper listens there.
pub(super) fn announce_program(name: &str) -> bool {
    answers(name, Request::AwaitProgram).any(|(reply, _)| matches!(reply, Reply::Done))
}

/// A copy of the socket on which a keeper listens for Arm NN. The keeper goes on accepting until it is told to
/// stop, so a console that fails to start changes nothing.
pub(in crate::service) fn share_listener(name: &str) -> Option<Socket> {
    answers(name, Request::ShareListener).find_map(|(_, listener)| listener)
}

/// Has the keepers of this name leave new connections to us, and takes up to `most` of those that they hold.
pub(in crate::service) fn take_over(name: &str, most: usize) -> Takeover {
    let request = match most {
        0 => Request::StopListening,
        _ => Request::TakeConnections,
    };
    let mut takeover = Takeover::default();
    for control in ask_each(name, request) {
        let outcome = control.and_then(|control| control.accept_offers(&mut takeover, most));
        takeover.errors.extend(outcome.err());
    }
    takeover
}

impl Control {
    /// The keeper's end of a new conversation, and the request that opens it.
    pub(super) fn accept(socket: Socket) -> io::Result<(Self, Request)> {
        let control = Self::new(socket, KEEPER_PATIENCE)?;
        let request = Request::from_repr(control.read_byte()?);
        Ok((control, request.ok_or(io::ErrorKind::InvalidData)?))
    }

    /// Fails unless the other end is our own user.
    fn new(socket: Socket, patience: Duration) -> io::Result<Self> {
        let peer = peer::credentials(&socket).ok_or(io::ErrorKind::PermissionDenied)?;
        if peer.uid != geteuid().as_raw() {
            return Err(io::Error::other(format!(
                "it belongs to user {}, and only that user may take its connections",
                peer.uid
            )));
        }

        socket.set_nonblocking(false)?;
        socket.set_read_timeout(Some(patience))?;
        socket.set_write_timeout(Some(patience))?;
        Ok(Self { socket, peer })
    }

    /// Offers a connection. After `Ok`, the console waits for [`Reply::Released`] or [`Reply::Withdrawn`].
    pub(super) fn offer(&self, socket: &Socket, conversation: Conversation) -> io::Result<()> {
        self.send(&Reply::Offer(conversation), Some(socket))?;
        if self.read_byte().is_ok() {
            return Ok(());
        }

        // After the shutdown, the console's write fails. So a confirmation is either here already, or was never made.
        self.socket.shutdown(Shutdown::Read)?;
        let confirmed = self.read_byte().map(drop);
        confirmed.inspect_err(|_| _ = self.send(&Reply::Withdrawn, None))
    }

    fn accept_offers(&self, takeover: &mut Takeover, most: usize) -> io::Result<()> {
        loop {
            let (socket, offered) = match self.receive()? {
                (Reply::Awaiting(programs), _) => {
                    takeover.awaited.extend(programs);
                    continue;
                }
                (Reply::Offer(_), _) if takeover.connections.len() >= most => {
                    return Err(io::Error::other(format!("the limit is {most} at once")));
                }
                (Reply::Offer(conversation), Some(socket)) => (socket, conversation),
                (Reply::NoMore { left }, _) if left == 0 || most == 0 => {
                    takeover.left += left;
                    return Ok(());
                }
                (Reply::NoMore { left }, _) => {
                    return Err(io::Error::other(format!(
                        "it has lost track of the packets on {}",
                        units::count(left, "connection")
                    )));
                }
                _ => return Err(io::Error::other("its answer is not an offer")),
            };

            let is_in_time = (&self.socket).write_all(&[TAKEN]).is_ok();
            match self.receive() {
                Ok((Reply::Released(latest), _)) => takeover.connections.push((socket, latest)),
                Ok((Reply::Withdrawn, _)) if is_in_time => {}
                Ok((Reply::Withdrawn, _)) => return Err(io::Error::other("we answered too late")),
                // If the keeper has died since its offer, our descriptor is the only one, and closing it would do harm.
                _ => takeover.connections.push((socket, offered)),
            }
        }
    }

    fn read_byte(&self) -> io::Result<u8> {
        let mut byte = [0];
        (&self.socket).read_exact(&mut byte)?;
        Ok(byte[0])
    }

    pub(super) fn send(&self, reply: &Reply, socket: Option<&Socket>) -> io::Result<()> {
        let json = serde_json::to_vec(reply)?;
        let length = (json.len() as u32).to_le_bytes();
        let descriptor = socket.map(|socket| [socket.as_raw_fd()]);
        let rights = descriptor.as_ref().map(|fd| ControlMessage::ScmRights(fd));

        let (fd, bytes) = (self.socket.as_raw_fd(), [IoSlice::new(&length)]);
        sendmsg::<()>(fd, &bytes, rights.as_slice(), MsgFlags::empty(), None)?;
        (&self.socket).write_all(&json)
    }

    fn receive(&self) -> io::Result<(Reply, Option<Socket>)> {
        self.read_reply().map_err(|why| match why.kind() {
            io::ErrorKind::WouldBlock => io::Error::other("it does not answer"),
            io::ErrorKind::UnexpectedEof => io::Error::other("it has hung up"),
            _ => why,
        })
    }

    fn read_reply(&self) -> io::Result<(Reply, Option<Socket>)> {
        let (mut length, mut space) = ([0; 4], nix::cmsg_space!(RawFd));
        let mut bytes = [IoSliceMut::new(&mut length)];
        let (fd, flags) = (self.socket.as_raw_fd(), MsgFlags::MSG_CMSG_CLOEXEC);
        let message = recvmsg::<()>(fd, &mut bytes, Some(&mut space), flags)?;
        // The kernel cuts a message's descriptors off when we have too many files open.
        let mut extras = message.cmsgs().or(Err(nix::Error::EMFILE))?;
        let socket = match extras.next() {
            // SAFETY: the kernel has just made the descriptor for us, so nothing else owns it.
            Some(ControlMessageOwned::ScmRights(fds)) => {
                fds.first().map(|fd| unsafe { Socket::from_raw_fd(*fd) })
            }
            _ => None,
        };

        // A reply that is cut short fails to parse, with `UnexpectedEof`.
        let mut json = Vec::new();
        let len = u32::from_le_bytes(length).into();
        (&self.socket).take(len).read_to_end(&mut json)?;
        Ok((serde_json::from_slice(&json)?, socket))
    }
}
