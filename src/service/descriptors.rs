//! Having enough file descriptors: for many connections, and for leaving when they have used up the rest.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};

/// The limit on open files that we were started with.
#[derive(Clone, Copy, Debug)]
pub(super) struct FileLimit {
    soft: rlim_t,
    hard: rlim_t,
}

impl FileLimit {
    /// Raises our own limit towards `wanted`, and returns the old one.
    pub(crate) fn raise(wanted: usize) -> io::Result<Self> {
        let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(
            Resource::RLIMIT_NOFILE,
            soft.max(hard.min(wanted as rlim_t)),
            hard,
        )?;
        Ok(Self { soft, hard })
    }

    /// Gives a child our original limit, because `select` cannot handle descriptors above 1023.
    pub(crate) fn restore_in_child(self, command: &mut Command) {
        // SAFETY: setrlimit is a bare system call, and the closure touches no shared memory.
        unsafe {
            command.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_NOFILE, self.soft, self.hard)?))
        };
    }
}

/// Descriptors that are held only so that dropping them makes room to start a process.
pub(super) struct SpareDescriptors {
    _files: Vec<File>,
}

impl SpareDescriptors {
    /// A keeper needs a pipe for its input, two outputs, its control socket, and the pipe that reports a failed start.
    const COUNT: usize = 7;

    pub(crate) fn take() -> Self {
        Self {
            _files: (0..Self::COUNT)
                .flat_map(|_| File::open("/dev/null"))
                .collect(),
        }
    }
}
