//! An output buffer for taps, which cannot return errors: it keeps the first one for the end.

use std::io::{self, Write};

/// Large enough to make system calls rare, and small enough to stay in the cache.
const BUFFER: usize = 256 << 10;

pub(super) struct Sink {
    pub(crate) bytes: Vec<u8>,
    out: Box<dyn Write + Send>,
    error: Option<io::Error>,
}

impl Sink {
    pub(crate) fn new(out: impl Write + Send + 'static) -> Self {
        Self {
            bytes: Vec::with_capacity(2 * BUFFER),
            out: Box::new(out),
            error: None,
        }
    }

    /// Writes the buffer out if it is full.
    #[inline]
    pub(crate) fn write_if_full(&mut self) {
        if self.bytes.len() >= BUFFER {
            self.write_out();
        }
    }

    fn write_out(&mut self) {
        if self.error.is_none() {
            self.error = self.out.write_all(&self.bytes).err();
        }
        self.bytes.clear();
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    pub(crate) fn finish(&mut self) -> io::Result<()> {
        self.write_out();
        self.error.take().map_or_else(|| self.out.flush(), Err)
    }
}

/// These calls never fail. [`Sink::finish`] returns the first error.
impl Write for Sink {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.extend_from_slice(bytes);
        self.write_if_full();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
