//! Where results go. Nothing is replaced unasked, and nothing half-written is left behind.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};

use super::DATA_FILE;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("{} exists already; --force replaces it", .0.display())]
    Exists(PathBuf),
    #[error("{} is not an .apc folder, so it is not replaced", .0.display())]
    NotOurs(PathBuf),
    #[error("cannot write {}: {why}", path.display())]
    Unwritable { path: PathBuf, why: io::Error },
}

impl OutputError {
    pub fn new(path: &Path, why: io::Error) -> Self {
        match why.kind() {
            io::ErrorKind::AlreadyExists => Self::Exists(path.into()),
            _ => Self::Unwritable { path: path.into(), why },
        }
    }
}

/// A device or a pipe holds nothing that writing to it would destroy.
pub fn is_special(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

/// Opens a file that is to be readable while it grows. Its lock keeps others from replacing it.
pub fn create_new(path: &Path, force: bool) -> Result<File, OutputError> {
    let open = || {
        if is_special(path) {
            return File::create(path);
        }
        check_replaceable(path, force)?;
        let file = if force { File::create(path) } else { File::create_new(path) }?;
        // A file system without locks is no reason not to record.
        file.try_lock().unwrap_or_default();
        Ok(file)
    };
    open().map_err(|why| OutputError::new(path, why))
}

fn check_replaceable(path: &Path, force: bool) -> io::Result<()> {
    // Opening a pipe would wait for a writer.
    match path.is_file().then(|| File::open(path).map(|file| file.try_lock_shared())) {
        Some(Ok(Err(TryLockError::WouldBlock))) => Err(io::Error::other("a capture is being recorded to it")),
        _ if !force && path.symlink_metadata().is_ok() => Err(io::ErrorKind::AlreadyExists.into()),
        _ => Ok(()),
    }
}

/// An output under a temporary name. Dropped before [`publish`](Self::publish), it is gone.
pub struct Draft {
    path: PathBuf,
    force: bool,
    place: Place,
}

enum Place {
    Stream(File),
    File(NamedTempFile),
    Folder(TempDir),
}

impl Draft {
    /// `-` is the standard output.
    pub fn file(path: &Path, force: bool) -> Result<Self, OutputError> {
        let place = match path.to_str() {
            Some("-") => io::stdout().as_fd().try_clone_to_owned().map(|fd| Place::Stream(fd.into())),
            _ if is_special(path) => File::create(path).map(Place::Stream),
            _ => Self::beside(path, force, 0o666)
                .and_then(|(builder, folder)| builder.tempfile_in(folder))
                .map(Place::File),
        };
        Ok(Self { path: path.into(), force, place: place.map_err(|why| OutputError::new(path, why))? })
    }

    pub fn folder(path: &Path, force: bool) -> Result<Self, OutputError> {
        if force && path.exists() && !path.join(DATA_FILE).exists() {
            return Err(OutputError::NotOurs(path.into()));
        }
        let folder =
            Self::beside(path, force, 0o777).and_then(|(builder, folder)| builder.tempdir_in(folder));
        Ok(Self {
            path: path.into(),
            force,
            place: Place::Folder(folder.map_err(|why| OutputError::new(path, why))?),
        })
    }

    fn beside(path: &Path, force: bool, mode: u32) -> io::Result<(Builder<'static, 'static>, &Path)> {
        check_replaceable(path, force)?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        folder.metadata()?;
        let mut builder = Builder::new();
        builder.prefix(".gatorscope-").permissions(Permissions::from_mode(mode));
        Ok((builder, folder))
    }

    /// Whether there is a temporary name to clean up.
    pub fn is_temporary(&self) -> bool {
        !matches!(self.place, Place::Stream(_))
    }

    /// The file to write to or, in a folder, a new one of this name.
    pub fn open(&self, name: &str) -> io::Result<File> {
        match &self.place {
            Place::Stream(file) => file.try_clone(),
            Place::File(file) => file.as_file().try_clone(),
            Place::Folder(folder) => File::create_new(folder.path().join(name)),
        }
    }

    pub fn error(&self, why: io::Error) -> OutputError {
        OutputError::new(&self.path, why)
    }

    pub fn publish(self) -> Result<(), OutputError> {
        let Self { path, force, place } = self;
        let published = match place {
            Place::Stream(_) => Ok(()),
            Place::File(file) if force => file.persist(&path).map(drop).map_err(Into::into),
            Place::File(file) => file.persist_noclobber(&path).map(drop).map_err(Into::into),
            Place::Folder(folder) => {
                let cleared = if force && path.exists() { fs::remove_dir_all(&path) } else { Ok(()) };
                cleared.and_then(|()| fs::rename(folder.path(), &path))
            }
        };
        published.map_err(|why| OutputError::new(&path, why))
    }
}
