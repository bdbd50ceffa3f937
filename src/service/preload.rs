//! Giving a program the library that switches Arm NN's profiling on.
//!
//! The library must be a permanent file, not a descriptor or a temporary file. Otherwise the dynamic loader prints an
//! error in every child that closes its descriptors or outlives us.

use std::env;
use std::ffi::{CStr, OsStr, OsString};
use std::fs::{self, DirBuilder, Permissions};
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

use crate::preload::{ASAN_OPTION, SOCKET_VARIABLE, TIMELINE_VARIABLE};

static LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/libpreload.so"));
const FILE_PREFIX: &str = "libgatorscope-";
/// What divides the entries of `LD_PRELOAD`.
const SEPARATORS: &[u8] = b" :";

/// The installed library, and what it is to do.
#[derive(Clone, Debug)]
pub(crate) struct Preload {
    path: PathBuf,
    socket_name: String,
    pub(super) timeline: bool,
}

/// No folder would take the library.
#[derive(Debug, thiserror::Error)]
#[error(
    "cannot put the preloaded library in {}: {why}. Set XDG_CACHE_HOME to a folder for it, or use --no-preload",
    folder.display()
)]
pub(crate) struct InstallError {
    folder: PathBuf,
    why: io::Error,
}

impl Preload {
    /// Writes the library to the user's cache or, on a board without one, to the temporary folder.
    pub(crate) fn install(socket_name: &str, timeline: bool) -> Result<Self, InstallError> {
        let user = geteuid();
        let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
        let chosen = chosen.filter(|folder| folder.is_absolute());
        // Root's children often become other users, who cannot read root's home.
        let usual = match env::home_dir() {
            Some(home) if !user.is_root() => home.join(".cache"),
            _ => PathBuf::from("/var/cache"),
        };
        let cache = match chosen {
            Some(chosen) if !user.is_root() || is_open_to_all(&chosen) => chosen,
            _ => usual,
        };
        let folder = cache.join("gatorscope");
        let path = install_in(&folder).or_else(|why| {
            install_in(&env::temp_dir().join(format!("gatorscope-{user}")))
                .or(Err(InstallError { folder, why }))
        })?;
        Ok(Self {
            path,
            socket_name: socket_name.into(),
            timeline,
        })
    }

    /// Adds the library to a command's environment, after any that the user preloads.
    pub(crate) fn apply(&self, command: &mut Command) {
        let name = |variable: &'static CStr| OsStr::from_bytes(variable.to_bytes());
        command.env(
            "LD_PRELOAD",
            preload_list(&env::var_os("LD_PRELOAD").unwrap_or_default(), &self.path),
        );
        command.env(name(SOCKET_VARIABLE), &self.socket_name);
        if self.timeline {
            command.env(name(TIMELINE_VARIABLE), "1");
        } else {
            command.env_remove(name(TIMELINE_VARIABLE));
        }

        let mut asan_options = name(ASAN_OPTION).to_owned();
        if let Some(users) = env::var_os("ASAN_OPTIONS") {
            asan_options.extend([OsStr::new(":"), &users]);
        }
        command.env("ASAN_OPTIONS", asan_options);
    }
}

/// The user's list and then ours. Another gatorscope's is left out, or the two would call each other.
fn preload_list(users: &OsStr, ours: &Path) -> OsString {
    let is_gatorscopes = |entry: &OsStr| {
        Path::new(entry)
            .file_name()
            .is_some_and(|name| name.as_bytes().starts_with(FILE_PREFIX.as_bytes()))
    };
    let entries = users
        .as_bytes()
        .split(|byte| SEPARATORS.contains(byte))
        .map(OsStr::from_bytes);
    let mut list: Vec<_> = entries
        .filter(|entry| !entry.is_empty() && !is_gatorscopes(entry))
        .collect();
    list.push(ours.as_os_str());
    list.join(OsStr::new(":"))
}

fn install_in(folder: &Path) -> io::Result<PathBuf> {
    let is_unfit = |byte: &u8| SEPARATORS.contains(byte) || *byte == b'$';
    if !folder.is_absolute() || folder.as_os_str().as_bytes().iter().any(is_unfit) {
        return Err(io::Error::other(
            "LD_PRELOAD needs an absolute path without a space, colon or dollar",
        ));
    }
    create_for_all(folder)?;
    let metadata = folder.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != geteuid().as_raw() || metadata.mode() & 0o022 != 0 {
        return Err(io::Error::other("another user could change what is in it"));
    }
    // An earlier release left the folder's mode to the umask.
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    if statvfs(folder)?.flags().contains(FsFlags::ST_NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }

    // Named by its content, so that an upgrade does not change it under a program that is running.
    let path = folder.join(format!(
        "{FILE_PREFIX}{:016x}.so",
        rustc_hash::FxBuildHasher.hash_one(LIBRARY)
    ));
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(LIBRARY)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(0o644))?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// Makes any folders that are missing. The umask must not hide the library from a child that becomes another user.
fn create_for_all(folder: &Path) -> io::Result<()> {
    let missing = Vec::from_iter(folder.ancestors().take_while(|ancestor| !ancestor.exists()));
    DirBuilder::new()
        .recursive(true)
        .mode(0o755)
        .create(folder)?;
    for made in missing {
        fs::set_permissions(made, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

/// Whether every user may pass through the folders that lead to `folder`, as far as they exist.
fn is_open_to_all(folder: &Path) -> bool {
    let mut existing = folder
        .ancestors()
        .filter_map(|ancestor| ancestor.metadata().ok());
    existing.all(|metadata| metadata.mode() & 0o001 != 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_users_libraries_stay_first_and_an_older_one_of_ours_goes() {
        let list =
            |users: &str| preload_list(OsStr::new(users), Path::new("/c/libgatorscope-2.so"));
        assert_eq!(list(""), "/c/libgatorscope-2.so");
        assert_eq!(
            list("a.so /c/libgatorscope-1.so:/b.so"),
            "a.so:/b.so:/c/libgatorscope-2.so"
        );
    }

    #[test]
    fn a_folder_that_others_can_write_to_is_refused_and_a_damaged_copy_is_replaced() {
        let scratch = tempfile::tempdir().unwrap();
        let folder = scratch.path().join("cache");
        let path = install_in(&folder).unwrap();
        fs::write(&path, "damaged").unwrap();
        assert!(fs::read(install_in(&folder).unwrap()).unwrap() == LIBRARY);

        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        assert!(install_in(&folder).is_err());
    }
}
