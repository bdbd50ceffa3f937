//! The commands and responses of a live gatord.

use super::{FrameType, Revision};
use crate::model::{Direction, Kind};
use crate::wire::packed::envelope;

pub const CLIENT_GREETING: &[u8] = b"STREAMLINE\n";
pub(crate) const SERVER_GREETING_START: &[u8] = b"GATOR ";
/// The type byte and the length.
pub(crate) const HEADER_LEN: usize = 5;

pub const REQUEST: u8 = 0;
pub const DELIVER: u8 = 1;
pub const START: u8 = 2;
pub const STOP: u8 = 3;
pub const DISCONNECT: u8 = 4;
pub(crate) const PING: u8 = 5;
/// Ends the daemon, so it is never sent.
pub const EXIT: u8 = 6;

pub const XML: u8 = 1;
pub const FRAME: u8 = 3;
pub(crate) const ACK: u8 = 4;
pub const NAK: u8 = 5;
pub(crate) const FATAL: u8 = 0xff;

pub(crate) fn kind_of(direction: Direction, code: u8, first_body_byte: Option<u8>) -> Kind {
    let name = match (direction, code) {
        (Direction::In, FRAME) => return frame_kind(first_body_byte),
        (Direction::In, XML) => "xml",
        (Direction::In, ACK) => "ack",
        (Direction::In, NAK) => "refusal",
        (Direction::In, 6) => "current configuration",
        (Direction::In, 7) => "daemon log",
        (Direction::In, 8) => "program started",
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
