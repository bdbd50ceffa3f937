//! Checks on where results may go. A file is replaced only with `--force`, and never if it is an input or being recorded.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::libc::{O_NOCTTY, O_NONBLOCK};
use nix::sys::stat::fstat;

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
    #[error("{} is also the standard error, so messages would be mixed into it", .0.display())]
    IsStderr(PathBuf),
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

    /// The first input that has this file name and is a regular file.
    pub(crate) fn file_named(&self, name: &str) -> Option<&Path> {
        let mut paths = self.0.iter().map(PathBuf::as_path);
        paths.find(|path| path.ends_with(name) && path.is_file())
    }

    /// Fails if `output` is one of the inputs, or a hard or symbolic link to one.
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

/// Whether `path` is `-`, or another name for the standard output: `/dev/fd/1`, or the file that it is redirected to.
pub(crate) fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || is_open_as(path, io::stdout())
}

/// Whether `stream` is open on the file, pipe or socket at `path`. Devices such as `/dev/null` can be shared.
pub(crate) fn is_open_as(path: &Path, stream: impl AsFd + IsTerminal) -> bool {
    let (Ok(file), Ok(open)) = (path.metadata(), fstat(&stream)) else {
        return false;
    };
    (file.dev(), file.ino()) == (open.st_dev, open.st_ino)
        && (stream.is_terminal() || !file.file_type().is_char_device())
}

/// Whether writing to `path` would write to a terminal.
pub(crate) fn is_terminal(path: &Path) -> bool {
    if path == Path::new("-") {
        return io::stdout().is_terminal();
    }
    let mut options = File::options();
    options.write(true).custom_flags(O_NOCTTY | O_NONBLOCK);
    path.metadata()
        .is_ok_and(|file| file.file_type().is_char_device())
        && options.open(path).is_ok_and(|file| file.is_terminal())
}

/// Whether `path` is a device or a pipe, which holds nothing that writing to it would destroy.
pub(crate) fn is_special(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Opens and locks the file for a [`Recording`](super::Recording). The lock keeps other runs from replacing it.
/// An old file is not truncated here: the recording does that at its first connection.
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
