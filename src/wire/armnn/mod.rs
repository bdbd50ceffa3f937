//! The Arm NN profiling pipe.

mod captions;
pub mod counters;
mod dialect;
pub mod directory;
pub mod encode;
mod entities;
pub(crate) mod fast_path;
mod greeting;
mod header;
pub mod metadata;
mod story;
pub mod timeline;
mod word;

pub(crate) use dialect::Dialect;
pub(crate) use entities::{Entities, Learnt};
pub(crate) use greeting::Greeting;
pub(crate) use header::packet_len;
pub(crate) use header::{HEADER_LEN, PIPE_MAGIC};
pub use header::{Header, Layout, Version, header};
pub(super) use header::{cut_start, kind_of, order_of};
pub(crate) use word::Word;

use super::{Problem, Reader, Result, Sink, Value, WireError};

/// The most to send to a target at once. The kernel may split more, and half a packet aborts Arm NN 20.08.
pub(crate) const MAX_WRITE: usize = 32 << 10;

/// A SWTrace string: a length that counts the NUL, the text, the NUL, then padding to a word.
#[inline]
fn swtrace<'a, S: Sink>(r: &mut Reader<'a, S>, name: &'static str) -> Result<&'a [u8]> {
    let len = r.u32("string length")? as usize;
    let start = r.position();
    let padded = r.take(name, len.checked_next_multiple_of(4).unwrap_or(usize::MAX))?;
    match padded[..len].split_last() {
        Some((0, text)) => {
            r.report(name, start, Value::Text(text));
            Ok(text)
        }
        _ => Err(WireError::new(start, name, Problem::Unterminated)),
    }
}
