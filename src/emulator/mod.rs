//! The other side of each protocol, emulated: for the demos, for tests, and for load.

pub(crate) mod annotate;
pub mod armnn;
pub(crate) mod driver;
pub mod flood;
pub mod gatord;
mod toy;
mod usage;

use std::io::{self, Read};
use std::net::Shutdown;
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};
use socket2::Socket;

use crate::model::Timestamp;
use crate::wire::annotate::{Greeting, encode};
use crate::wire::{Framing, Piece, Splitter};

/// How long we wait for a silent host to close a connection after we have closed our side.
const LINGER: Duration = Duration::from_secs(5);

/// The clock that gator's annotations and Arm NN 20.08 use.
fn now() -> Timestamp {
    Timestamp(
        clock_gettime(ClockId::CLOCK_MONOTONIC_RAW)
            .map_or(0, |time| Duration::from(time).as_nanos() as i64),
    )
}

/// The first bytes of an annotate stream from this process's main thread.
fn greeting(version: u8, global_keys: bool) -> Vec<u8> {
    let pid = std::process::id();
    let greeting = Greeting {
        version,
        tid: pid,
        pid,
        global_keys,
    };
    let mut out = Vec::new();
    encode::greeting(&mut out, greeting);
    out
}

/// Ends our side of a stream, and reads what the host sends until it closes too.
///
/// Closing with the host's requests unread would reset the connection, and the host would lose our last bytes.
pub(crate) fn hang_up(socket: &Socket) {
    // An error means that the host has gone already.
    if socket
        .shutdown(Shutdown::Write)
        .and_then(|()| socket.set_read_timeout(Some(LINGER)))
        .is_ok()
    {
        discard_input(socket);
    }
}

/// Reads what has come on a connection that the host will not close, so that closing does not reset it.
pub(crate) fn discard_pending(socket: &Socket) {
    if socket.set_nonblocking(true).is_ok() {
        discard_input(socket);
    }
}

/// Reads until the stream ends, fails or has no more for now.
fn discard_input(mut socket: &Socket) {
    _ = io::copy(&mut socket, &mut io::sink());
}

/// Reads a peer's packets one at a time, blocking.
struct Packets<'a> {
    socket: &'a Socket,
    splitter: Splitter,
    ready: std::collections::VecDeque<(Framing, Vec<u8>)>,
}

impl<'a> Packets<'a> {
    fn new(socket: &'a Socket, framing: Framing) -> Self {
        Self {
            socket,
            splitter: Splitter::new(framing),
            ready: Default::default(),
        }
    }

    /// The next packet. `None` once the peer has closed, or has sent bytes that cannot be framed.
    fn next(&mut self) -> io::Result<Option<(Framing, Vec<u8>)>> {
        let mut buffer = [0; 4096];
        while self.ready.is_empty() {
            let len @ 1.. = self.socket.read(&mut buffer)? else {
                return Ok(None);
            };
            self.splitter.feed(&buffer[..len], |piece| {
                if let Piece::Packets { framing, bytes, .. } = piece {
                    self.ready.extend(
                        framing
                            .packets(bytes)
                            .map(|packet| (framing, packet.to_vec())),
                    );
                }
            });
        }
        Ok(self
            .ready
            .pop_front()
            .filter(|(framing, _)| *framing != Framing::Raw))
    }
}
