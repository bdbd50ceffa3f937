//! Bytes to messages and back. No I/O, no clock, and no state beyond framing.
//!
//! Each layout is written once, as a function over a [`Reader`]. With `()` as its sink it is the
//! fast decoder; with a collecting sink it feeds the field tree and the hex colours.

/// Defines a constant for each type byte of a protocol, and `kind_of`, which gives a type byte's name.
macro_rules! message_types {
    ($($visibility:vis $constant:ident = $code:literal, $name:literal;)*) => {
        $($visibility const $constant: u8 = $code;)*

        #[inline]
        pub(crate) fn kind_of(code: u8) -> crate::model::Kind {
            let name = match code {
                $($constant => $name,)*
                _ => "unknown",
            };
            crate::model::Kind::numbered(code, name)
        }
    };
}

pub mod annotate;
pub mod apc;
pub mod armnn;
mod cut;
mod dissect;
mod error;
mod extents;
mod field;
mod framing;
mod order;
pub mod packed;
pub(crate) mod perf_record;
pub(crate) mod process;
pub(crate) mod profile;
mod reader;
pub mod setup;
mod splitter;
mod splitters;
pub mod tflite;
mod whole;

pub use cut::Cut;
pub(crate) use cut::FramingError;
pub(crate) use dissect::{Captions, CounterNames, Coverage, Dissector, push_seconds};
pub use dissect::{FieldTree, describe};
pub use error::Problem;
pub(crate) use error::{Result, WireError};
pub(crate) use extents::Extents;
pub(crate) use field::{FieldRole, Sink, Value};
pub use framing::{Framing, MAX_PACKET};
pub(crate) use framing::{Packet, Run};
pub use order::ByteOrder;
pub use reader::Reader;
pub(crate) use splitter::Oversized;
pub use splitter::{Piece, Splitter};
pub(crate) use splitters::{MAX_UNFINISHED, Splitters};
