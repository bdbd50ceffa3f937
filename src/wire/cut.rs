//! What a protocol can say about where its next packet ends.

/// Where the next packet ends, as far as the bytes so far can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    /// The next packet has this many bytes, all present.
    Whole(usize),
    /// Nothing more can be said before this many bytes are present.
    Need(usize),
    /// These bytes cannot start a packet.
    Lost(FramingError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum FramingError {
    #[error("bytes 8 to 11 are {0:08x}, not the pipe magic")]
    BadMagic(u32),
    #[error("the stream does not start with {0}")]
    BadStart(&'static str),
    #[error("a packet claims {0} bytes; the limit is 16 MiB")]
    TooLong(u64),
    #[error("a packet claims {0} bytes, less than its own header")]
    TooShort(u32),
}

/// Whether `bytes`, however few, could be the start of something that begins with `prefix`.
pub(super) fn may_start(bytes: &[u8], prefix: &[u8]) -> bool {
    bytes
        .iter()
        .zip(prefix)
        .all(|(byte, wanted)| byte == wanted)
}
