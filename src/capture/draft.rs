//! Writing an export atomically. It goes to an unnamed file (`O_TMPFILE`), which gets its name only once it is
//! whole, so a crash or a signal leaves no partial file.

use std::cell::RefCell;
use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::linkat;
use tempfile::{Builder, NamedTempFile, TempPath};

use super::DATA_FILE;
use super::output::{
    APC_FILES, Inputs, OutputError, check_replaceable, is_open_as, is_special, is_stdout,
    is_terminal,
};

/// The start of the temporary name that a file has just before it is renamed into place.
const PREFIX: &str = ".gatorscope-";

/// An output being written. Until [`publish`](Self::publish), what it will replace is untouched.
pub(crate) struct Draft {
    /// The path as the user typed it, for messages.
    path: PathBuf,
    force: bool,
    place: Place,
}

/// Where the output goes. A `destination` has its symbolic links resolved, so that we replace a link's target and not
/// the link.
enum Place {
    Stream(File),
    File {
        destination: PathBuf,
        file: File,
    },
    Folder {
        destination: PathBuf,
        files: RefCell<Vec<(&'static str, File)>>,
    },
}

impl Draft {
    /// A single file. `-` is the standard output.
    pub(crate) fn file(path: &Path, force: bool, inputs: &Inputs) -> Result<Self, OutputError> {
        let failed = |why| OutputError::new(path, why);
        let place = if is_stdout(path) {
            let out = File::from(io::stdout().as_fd().try_clone_to_owned().map_err(failed)?);
            if inputs.contains(&out.metadata().map_err(failed)?) {
                return Err(OutputError::IsInput("the standard output".into()));
            }
            Place::Stream(out)
        } else if is_open_as(path, io::stderr()) && !is_terminal(path) {
            return Err(OutputError::IsStderr(path.into()));
        } else if is_special(path) {
            Place::Stream(File::create(path).map_err(failed)?)
        } else {
            inputs.check(path)?;
            check_replaceable(path, force).map_err(failed)?;
            let destination = follow_links(path).map_err(failed)?;
            let file = tempfile::tempfile_in(parent(&destination)).map_err(failed)?;
            Place::File { destination, file }
        };

        Ok(Self {
            path: path.into(),
            force,
            place,
        })
    }

    /// An `.apc` folder. In one that exists, only the capture's own files are replaced.
    pub(crate) fn folder(path: &Path, force: bool, inputs: &Inputs) -> Result<Self, OutputError> {
        // Strip any trailing slash, which would make the system follow a symbolic link before we could see it.
        let name = path.components().as_path();
        inputs.check(name)?;
        for file in APC_FILES {
            inputs.check(&path.join(file))?;
        }
        if !force && name.symlink_metadata().is_ok() {
            return Err(OutputError::Exists(path.into()));
        }

        let destination = follow_links(name).map_err(|why| OutputError::new(path, why))?;
        if destination.exists() && !destination.join(DATA_FILE).exists() {
            return Err(OutputError::NotOurs(path.into()));
        }
        check_capture_replaceable(&destination).map_err(|why| OutputError::new(path, why))?;
        Ok(Self {
            path: path.into(),
            force,
            place: Place::Folder {
                destination,
                files: RefCell::default(),
            },
        })
    }

    /// Whether the output is a pipe, a device or the standard output. Writes to those cannot be atomic.
    pub(crate) fn is_stream(&self) -> bool {
        matches!(self.place, Place::Stream(_))
    }

    /// The file to write to or, in a folder, a new one of this name.
    pub(crate) fn open(&self, name: &'static str) -> io::Result<File> {
        match &self.place {
            Place::Stream(file) | Place::File { file, .. } => file.try_clone(),
            Place::Folder { destination, files } => {
                // The unnamed file must be on the destination's file system, because a link cannot cross file systems.
                let folder = if destination.exists() {
                    destination
                } else {
                    parent(destination)
                };
                let file = tempfile::tempfile_in(folder)?;
                files.borrow_mut().push((name, file.try_clone()?));
                Ok(file)
            }
        }
    }

    /// The error for a failed write to this output.
    pub(crate) fn error(&self, why: io::Error) -> OutputError {
        OutputError::new(&self.path, why)
    }

    /// Gives the output its name, in place of any old file.
    pub(crate) fn publish(self) -> Result<(), OutputError> {
        let published = match &self.place {
            Place::Stream(_) => Ok(()),
            Place::File { destination, file } => publish_file(file, destination, self.force),
            Place::Folder { destination, files }
                if self.force && destination.join(DATA_FILE).exists() =>
            {
                publish_into(&files.borrow(), destination)
            }
            Place::Folder { destination, files } => publish_folder(&files.borrow(), destination),
        };
        published.map_err(|why| self.error(why))
    }
}

fn publish_file(file: &File, destination: &Path, force: bool) -> io::Result<()> {
    // A recording may have been started there meanwhile.
    check_replaceable(destination, force)?;
    let staged = stage(file, destination)?;
    Ok(if force {
        staged.persist(destination)
    } else {
        staged.persist_noclobber(destination)
    }?)
}

fn publish_folder(files: &[(&str, File)], destination: &Path) -> io::Result<()> {
    let mut folder = Builder::new()
        .prefix(PREFIX)
        .tempdir_in(parent(destination))?;
    publish_into(files, folder.path())?;
    fs::rename(folder.path(), destination)?;
    folder.disable_cleanup(true);
    Ok(())
}

/// Replaces the capture's files in `folder`. All are staged first, so a full disk leaves the old capture whole.
fn publish_into(files: &[(&str, File)], folder: &Path) -> io::Result<()> {
    check_capture_replaceable(folder)?;
    let mut staged = Vec::new();
    for (name, file) in files {
        staged.push((stage(file, &folder.join(name))?, folder.join(name)));
    }

    // Replacing the large data file is slow. It comes last, so a kill during it finds the other files done.
    staged.sort_by_key(|(_, destination)| destination.ends_with(DATA_FILE));
    for (file, destination) in staged {
        file.persist(destination)?;
    }

    // Remove any old capture files that the new capture lacks, or readers would mix the two.
    for old in APC_FILES {
        if files.iter().all(|(name, _)| *name != old) && folder.join(old).exists() {
            fs::remove_file(folder.join(old))?;
        }
    }
    Ok(())
}

fn check_capture_replaceable(folder: &Path) -> io::Result<()> {
    for name in APC_FILES {
        check_replaceable(&folder.join(name), true)?;
    }
    Ok(())
}

/// Gives an unnamed file a temporary name beside `destination`, and the owner and mode of what is there.
fn stage(mut file: &File, destination: &Path) -> io::Result<TempPath> {
    let old = destination.metadata().ok();
    let copy_owner_and_mode = |new: &File| {
        let Some(old) = &old else { return Ok(()) };
        // Anyone may keep a group that they are in, but only root can give a file away.
        _ = fchown(new, None, Some(old.gid()));
        _ = fchown(new, Some(old.uid()), None);
        if new.metadata()?.permissions() == old.permissions() {
            return Ok(());
        }
        new.set_permissions(old.permissions())
    };
    let mut builder = Builder::new();
    builder.prefix(PREFIX);

    copy_owner_and_mode(file)?;
    let descriptor = format!("/proc/self/fd/{}", file.as_raw_fd());
    let link = |name: &Path| {
        Ok(linkat(
            AT_FDCWD,
            &*descriptor,
            AT_FDCWD,
            name,
            AtFlags::AT_SYMLINK_FOLLOW,
        )?)
    };
    if let Ok(linked) = builder.make_in(parent(destination), link) {
        return Ok(linked.into_temp_path());
    }

    // NFS and FAT lack `O_TMPFILE`, and cannot link a deleted file back in, so there it is copied.
    let mode = old.as_ref().map_or(0o666, MetadataExt::mode);
    let mut copy: NamedTempFile = builder
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(parent(destination))?;
    copy_owner_and_mode(copy.as_file())?;
    file.rewind()?;
    io::copy(&mut file, copy.as_file_mut())?;
    Ok(copy.into_temp_path())
}

/// Where `path` leads. Unlike `canonicalize`, it allows that nothing is there yet.
fn follow_links(path: &Path) -> io::Result<PathBuf> {
    /// Linux's own limit on a chain of symbolic links.
    const MAX_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(target) = path.read_link() else {
            return Ok(path);
        };
        path = parent(&path).join(target.components().as_path());
    }
    Err(Errno::ELOOP.into())
}

fn parent(path: &Path) -> &Path {
    match path.parent() {
        Some(folder) if !folder.as_os_str().is_empty() => folder,
        _ => Path::new("."),
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_that_cannot_be_linked_is_copied_whole_and_with_the_old_mode() {
        let folder = tempfile::tempdir().unwrap();
        let destination = folder.path().join("old");
        fs::write(&destination, "old").unwrap();
        fs::set_permissions(&destination, Permissions::from_mode(0o640)).unwrap();
        // As on NFS: it had a name once, so it can never have another.
        let mut file = NamedTempFile::new_in(&folder).unwrap().into_file();
        file.write_all(b"new").unwrap();

        publish_file(&file, &destination, true).unwrap();
        assert_eq!(fs::read(&destination).unwrap(), b"new");
        assert_eq!(destination.metadata().unwrap().mode() & 0o777, 0o640);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
