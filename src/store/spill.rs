//! Where a file's packets go when they do not fit in memory, so that all stay reachable.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

/// A temporary file, created when first needed. It has no name, so the kernel deletes it even if we crash.
#[derive(Clone, Debug)]
pub struct Spill {
    folder: PathBuf,
    file: Option<Arc<File>>,
    len: u64,
}

/// A chunk in the spill.
#[derive(Clone, Debug)]
pub(crate) struct Spilled {
    file: Arc<File>,
    offset: u64,
    len: usize,
}

/// The oldest chunk in memory, which must go to the spill next. It can be written without the engine's lock.
pub(crate) struct Overflow {
    pub(super) spill: Spill,
    pub(super) bytes: Arc<Vec<u8>>,
}

impl Spill {
    /// The file will be made in `folder`.
    pub fn in_folder(folder: PathBuf) -> Self {
        Self {
            folder,
            file: None,
            len: 0,
        }
    }

    /// Moves past a chunk that was written.
    pub(super) fn advance(&mut self, spilled: &Spilled) {
        self.file = Some(Arc::clone(&spilled.file));
        self.len += spilled.len as u64;
    }
}

impl Overflow {
    pub(crate) fn write(self) -> io::Result<Spilled> {
        let file = match self.spill.file {
            Some(file) => file,
            None => Arc::new(tempfile::tempfile_in(&self.spill.folder)?),
        };
        file.write_all_at(&self.bytes, self.spill.len)?;
        Ok(Spilled {
            file,
            offset: self.spill.len,
            len: self.bytes.len(),
        })
    }
}

impl Spilled {
    pub(super) fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len];
        self.file.read_exact_at(&mut bytes, self.offset)?;
        Ok(bytes)
    }
}
