//! Where a file's packets go when they do not fit in memory, so that all stay reachable.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

/// A temporary file without a name: it goes when we do, however we go. It is made when first needed.
#[derive(Debug)]
pub struct Spill {
    folder: PathBuf,
    file: Option<Arc<File>>,
    len: u64,
}

#[derive(Clone, Debug)]
pub(super) struct Spilled {
    file: Arc<File>,
    offset: u64,
    len: usize,
}

impl Spill {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self {
            folder,
            file: None,
            len: 0,
        }
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> io::Result<Spilled> {
        let file = match &self.file {
            Some(file) => file,
            None => self
                .file
                .insert(Arc::new(tempfile::tempfile_in(&self.folder)?)),
        };
        let offset = self.len;
        file.write_all_at(bytes, offset)?;
        self.len += bytes.len() as u64;
        Ok(Spilled {
            file: Arc::clone(file),
            offset,
            len: bytes.len(),
        })
    }
}

impl Spilled {
    pub(crate) fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.len];
        self.file
            .read_exact_at(&mut bytes, self.offset)
            .map(|()| bytes)
    }
}
