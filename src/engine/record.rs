//! The events that make up a capture, whether it is happening now or being read back.

use crate::model::{Arrival, Closer, ConnId, Connection, Direction, FindingKind};

#[derive(Clone, Copy, Debug)]
pub enum Record<'a> {
    Open {
        conn: ConnId,
        at: Arrival,
        connection: &'a Connection,
    },
    /// Going in, any bytes. Coming out to a tap, whole packets, and `packets` says how many.
    Data {
        conn: ConnId,
        at: Arrival,
        direction: Direction,
        bytes: &'a [u8],
        packets: u32,
    },
    Close {
        conn: ConnId,
        at: Arrival,
        by: Closer,
    },
    /// Packets that once were here and were not kept.
    Missing { at: Arrival, packets: u64 },
    /// Something is wrong with the file that the records come from.
    Flaw { kind: FindingKind, message: &'a str },
}

impl<'a> Record<'a> {
    pub fn data(conn: ConnId, at: Arrival, direction: Direction, bytes: &'a [u8]) -> Self {
        Self::Data {
            conn,
            at,
            direction,
            bytes,
            packets: 0,
        }
    }

    pub(crate) fn at(&self) -> Option<Arrival> {
        match *self {
            Self::Open { at, .. }
            | Self::Data { at, .. }
            | Self::Close { at, .. }
            | Self::Missing { at, .. } => Some(at),
            Self::Flaw { .. } => None,
        }
    }
}
