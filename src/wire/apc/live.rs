//! The commands and responses of a live gatord.

use super::{FrameType, Revision};
use crate::model::{Direction, Kind};
use crate::wire::packed::envelope;

/// The line with which a client opens a connection.
pub const CLIENT_GREETING: &[u8] = b"STREAMLINE\n";
pub(crate) const SERVER_GREETING_START: &[u8] = b"GATOR ";
/// The type byte and the length.
pub(crate) const HEADER_LEN: usize = 5;

/// Command: send me the document that the body names.
pub const REQUEST: u8 = 0;
/// Command: take the document in the body.
pub const DELIVER: u8 = 1;
/// Command: start to capture.
pub const START: u8 = 2;
/// Command: end the capture.
pub const STOP: u8 = 3;
/// Command: end the connection without a capture.
pub const DISCONNECT: u8 = 4;
pub(crate) const PING: u8 = 5;
/// Command: exit the daemon. We never send it.
pub const EXIT: u8 = 6;

/// Response: the document that was requested.
pub const XML: u8 = 1;
/// Response: one frame. An empty one ends the capture.
pub const FRAME: u8 = 3;
pub(crate) const ACK: u8 = 4;
/// Response: the command is refused, for the reason in the body.
pub const NAK: u8 = 5;
pub(crate) const FATAL: u8 = 0xff;

/// The body of the fatal error with which gatord turns a client away while it has another.
pub(crate) const BUSY: &[u8] = b"Session already in progress";

/// The kind of a whole command or response.
pub(crate) fn kind_of(direction: Direction, message: &[u8]) -> Kind {
    let code = message.first().copied().unwrap_or(0);
    let body = message.get(HEADER_LEN..).unwrap_or_default();
    let name = match (direction, code) {
        (Direction::In, FRAME) => return frame_kind(body.first().copied()),
        (Direction::In, XML) => "xml",
        (Direction::In, ACK) => "ack",
        (Direction::In, NAK) => "refusal",
        (Direction::In, 6) => "current configuration",
        (Direction::In, 7) => "daemon log",
        (Direction::In, 8) => "program started",
        // A healthy client gets this when it reconnects before gatord has ended the last session.
        (Direction::In, FATAL) if body.starts_with(BUSY) => "busy",
        (Direction::In, FATAL) => "fatal error",
        (Direction::Out, REQUEST) => "request",
        (Direction::Out, DELIVER) => "deliver",
        (Direction::Out, START) => "start",
        (Direction::Out, STOP) => "stop",
        (Direction::Out, DISCONNECT) => "disconnect",
        (Direction::Out, PING) => "ping",
        (Direction::Out, EXIT) => "exit",
        (Direction::Out, 7) => "ask configuration",
        _ => "unknown",
    };
    Kind::numbered(code, name)
}

/// A whole command or response: its code, the body's length and the body.
pub fn message(code: u8, body: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(HEADER_LEN + body.len());
    envelope(&mut bytes, code, |out| out.extend_from_slice(body));
    bytes
}

/// The protocol number in gatord's greeting.
pub(crate) fn revision(greeting: &[u8]) -> Option<Revision> {
    let digits = greeting.strip_prefix(SERVER_GREETING_START)?;
    str::from_utf8(digits)
        .ok()?
        .trim()
        .parse()
        .ok()
        .map(Revision)
}

pub(crate) fn frame_kind(first_byte: Option<u8>) -> Kind {
    first_byte.map_or(Kind::unnumbered("end of capture"), |code| Kind {
        family: Some(FRAME),
        id: Some(code.into()),
        name: FrameType(code).name(),
    })
}
