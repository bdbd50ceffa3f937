//! Bytes to messages and back. No I/O, no clock, and no state beyond framing.
//!
//! Each layout is written once, as a function over a [`Reader`]. With `()` as its sink it is the
//! fast decoder; with a collecting sink it feeds the field tree and the hex colours.

pub mod annotate;
pub mod apc;
pub mod armnn;
mod dissect;
mod error;
mod field;
mod framing;
mod order;
pub mod packed;
mod reader;
pub mod setup;
mod splitter;

pub use dissect::{
    CounterNames, Dissector, Field, FieldTree, MALFORMED, Told, describe, push_seconds,
};
pub use error::{Problem, Result, WireError};
pub use field::{Sink, Value};
pub use framing::{Cut, Framing, FramingError, MAX_PACKET, Packet, Run};
pub use order::ByteOrder;
pub use reader::Reader;
pub use splitter::{Oversized, Piece, Splitter};
