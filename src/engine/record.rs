//! The events that make up a capture, whether it is happening now or being read back.

use std::sync::Arc;

use crate::model::{Arrival, ClockReading, Closer, ConnId, Connection, Direction, FindingKind};
use crate::wire::tflite::Model;

/// One event of a capture. A connection's records come between its `Open` and its `Close`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Record<'a> {
    /// A connection was made, and goes by the id `conn` from here on.
    Open {
        conn: ConnId,
        at: Arrival,
        connection: &'a Connection,
    },
    /// Bytes on a connection. The engine takes any bytes. A tap is given whole packets, and `packets` counts them.
    Data {
        conn: ConnId,
        at: Arrival,
        direction: Direction,
        bytes: &'a [u8],
        packets: u32,
    },
    /// A connection was ended, `by` us or the peer.
    Close {
        conn: ConnId,
        at: Arrival,
        by: Closer,
    },
    /// Our machine's two clocks were read. The reading aligns sources that stamp with different ones.
    Clocks { at: Arrival, reading: ClockReading },
    /// A hole: this many packets were dropped by a slow recorder, or evicted before a save.
    Missing { at: Arrival, packets: u64 },
    /// Something is wrong with the file that the records come from.
    Flaw { kind: FindingKind, message: &'a str },
    /// A model that `--model` gave when the capture was recorded. It comes before the first connection.
    Model(&'a Arc<Model>),
}

impl<'a> Record<'a> {
    /// Bytes as they were read, not yet cut into packets.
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
            | Self::Clocks { at, .. }
            | Self::Missing { at, .. } => Some(at),
            Self::Flaw { .. } | Self::Model(_) => None,
        }
    }
}
