//! Where results may go. Nothing is replaced unasked, and an input or a running recording never.

use std::fs::{self, File, Metadata, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::DATA_FILE;

/// The files that make up an `.apc` capture. Whatever else its folder holds is the user's.
pub(super) const APC_FILES: [&str; 5] = [
    DATA_FILE,
    "captured.xml",
    "events.xml",
    "session.xml",
    "counters.xml",
];

/// Why an output was not written.
#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("{} exists already; --force replaces it", .0.display())]
    Exists(PathBuf),
    #[error("{} is not an .apc folder, so it is not replaced", .0.display())]
    NotOurs(PathBuf),
    #[error("{} is the input, so it is not replaced", .0.display())]
    IsInput(PathBuf),
    #[error("cannot write {}: {why}", path.display())]
    Unwritable { path: PathBuf, why: io::Error },
}

impl OutputError {
    /// The error for a failed call on `path`.
    pub(crate) fn new(path: &Path, why: io::Error) -> Self {
        match why.kind() {
            io::ErrorKind::AlreadyExists => Self::Exists(path.into()),
            _ => Self::Unwritable {
                path: path.into(),
                why,
            },
        }
    }
}

/// The files that a run reads, and so must not write under any of their names.
#[derive(Clone, Debug, Default)]
pub(crate) struct Inputs(Vec<PathBuf>);

impl Inputs {
    /// An `.apc` folder, or its data file, stands for all the files of that capture.
    pub(crate) fn of(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut files = Vec::new();
        for path in paths {
            let path = path.as_ref();
            if path == Path::new("-") {
                files.push("/dev/stdin".into());
            } else if path.is_dir() {
                files.extend(APC_FILES.map(|name| path.join(name)));
            } else if path.ends_with(DATA_FILE) {
                files.extend(APC_FILES.map(|name| path.with_file_name(name)));
            } else {
                files.push(path.into());
            }
        }
        Self(files)
    }

    /// The first of them that has this name and is a regular file.
    pub(crate) fn file_named(&self, name: &str) -> Option<&Path> {
        let mut paths = self.0.iter().map(PathBuf::as_path);
        paths.find(|path| path.ends_with(name) && path.is_file())
    }

    /// Fails if `output` is one of them, or a link of either kind to one.
    pub(crate) fn check(&self, output: &Path) -> Result<(), OutputError> {
        match output.metadata() {
            Ok(metadata) if self.contains(&metadata) => Err(OutputError::IsInput(output.into())),
            _ => Ok(()),
        }
    }

    pub(super) fn contains(&self, file: &Metadata) -> bool {
        let mut inputs = self.0.iter().flat_map(fs::metadata);
        file.is_file() && inputs.any(|input| (input.dev(), input.ino()) == (file.dev(), file.ino()))
    }
}

/// A device or a pipe holds nothing that writing to it would destroy.
pub(crate) fn is_special(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Opens the file for a [`Recording`](super::Recording), which is what empties an old one.
/// Its lock keeps others from replacing it.
pub fn create_new(path: &Path, force: bool) -> Result<File, OutputError> {
    let open = || {
        if is_special(path) {
            return File::create(path);
        }
        check_replaceable(path, force)?;

        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .create_new(!force)
            .open(path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Err(being_recorded()),
            // A file system without locks is no reason not to record.
            _ => Ok(file),
        }
    };
    open().map_err(|why| OutputError::new(path, why))
}

/// Fails unless a regular file may be put at `path`.
pub(super) fn check_replaceable(path: &Path, force: bool) -> io::Result<()> {
    if path.is_dir() {
        return Err(io::ErrorKind::IsADirectory.into());
    }
    // Opening a pipe would wait for a writer.
    if path.is_file()
        && let Ok(file) = File::open(path)
        && let Err(TryLockError::WouldBlock) = file.try_lock_shared()
    {
        return Err(being_recorded());
    }
    if !force && path.symlink_metadata().is_ok() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    Ok(())
}

fn being_recorded() -> io::Error {
    io::Error::other("a capture is being recorded to it")
}
