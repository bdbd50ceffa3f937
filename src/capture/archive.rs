//! An `.apc` folder inside a zip, as captures usually travel.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use zip::ZipArchive;

use super::folder::{self, DATA_FILE, Folder};
use super::{Halt, READ_SIZE};

pub(super) const MAGIC: &[u8] = b"PK\x03\x04";

pub(super) struct Archive {
    zip: ZipArchive<File>,
    /// The path of the capture's folder inside the zip.
    prefix: String,
    /// How much of the data file has been unpacked.
    progress: Arc<AtomicU64>,
}

impl Archive {
    /// Fails unless the zip holds exactly one capture.
    pub(super) fn open(file: File, progress: Arc<AtomicU64>) -> io::Result<Self> {
        let zip = ZipArchive::new(file)?;
        let mut prefixes = Vec::new();
        for name in zip.file_names() {
            let name = name?;
            if let Some(prefix) = name.strip_suffix(DATA_FILE)
                && (prefix.is_empty() || prefix.ends_with(['/', '\\']))
            {
                prefixes.push(prefix.to_owned());
            }
        }
        match <[String; 1]>::try_from(prefixes) {
            Ok([prefix]) => Ok(Self {
                zip,
                prefix,
                progress,
            }),
            Err(none) if none.is_empty() => Err(io::Error::other(
                "this zip has no capture: no file in it is named 0000000000",
            )),
            Err(all) => Err(io::Error::other(format!(
                "this zip has {} captures; unpack it, and open one",
                all.len()
            ))),
        }
    }

    /// The size of its data file once unpacked.
    pub(super) fn data_size(&mut self) -> io::Result<u64> {
        Ok(self
            .zip
            .by_name(&format!("{}{DATA_FILE}", self.prefix))?
            .size())
    }
}

impl Folder for Archive {
    fn document(&mut self, name: &str) -> io::Result<Vec<u8>> {
        folder::read_document(self.zip.by_name(&format!("{}{name}", self.prefix))?)
    }

    fn data(mut self, take: &mut dyn FnMut(&[u8]) -> Result<(), Halt>) -> Result<(), Halt> {
        let name = format!("{}{DATA_FILE}", self.prefix);
        let mut data = self.zip.by_name(&name).map_err(io::Error::from)?;
        let mut block = vec![0; READ_SIZE];
        while let len @ 1.. = data.read(&mut block)? {
            self.progress.fetch_add(len as u64, Ordering::Relaxed);
            take(&block[..len])?;
        }
        Ok(())
    }
}
