//! The 20 bytes with which a thread opens its annotate stream.

use crate::wire::cut::may_start;
use crate::wire::{Cut, FramingError, Problem, Reader, Result, Sink, WireError};

const GREETING_LEN: usize = 20;
pub(crate) const GREETING_START: &[u8] = b"ANNOTATE ";

/// Who is speaking on an annotate stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Greeting {
    /// The protocol's version: 3, 4 or 5.
    pub version: u8,
    /// The thread that owns the stream.
    pub tid: u32,
    /// Its process. Streams of one process share their keys.
    pub pid: u32,
    /// The keys are the console's own, not private to the process.
    pub global_keys: bool,
}

pub(in crate::wire) fn cut_greeting(bytes: &[u8]) -> Cut {
    let version = bytes.get(GREETING_START.len()..).unwrap_or_default();
    let known = [b"3\n", b"4\n", b"5\n"]
        .iter()
        .any(|known| may_start(version, *known));
    match may_start(bytes, GREETING_START) && known {
        false => Cut::Lost(FramingError::BadStart("ANNOTATE 3, 4 or 5")),
        true if bytes.len() < GREETING_LEN => Cut::Need(GREETING_LEN),
        true => Cut::Whole(GREETING_LEN),
    }
}

pub(crate) fn greeting<S: Sink>(r: &mut Reader<'_, S>) -> Result<Greeting> {
    let [.., digit @ b'3'..=b'5', b'\n'] = *r.text("greeting", GREETING_START.len() + 2)? else {
        return Err(WireError::new(
            0,
            "greeting",
            Problem::Invalid("is not ANNOTATE 3, 4 or 5"),
        ));
    };
    Ok(Greeting {
        version: digit - b'0',
        tid: r.u32("tid")?,
        pid: r.u32("pid")?,
        global_keys: r.u8("global keys")? != 0,
    })
}
