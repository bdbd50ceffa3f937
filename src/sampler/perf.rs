//! `perf_event_open(2)`: describing an event, opening it, and explaining a refusal.
//!
//! The structure is declared here, because the crates that bind it do not build for 32-bit Arm.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use nix::libc;

use super::proc;
use crate::model::ThreadId;

/// The bits of [`Attribute::flags`].
pub(super) mod flag {
    pub(in crate::sampler) const DISABLED: u64 = 1;
    pub(in crate::sampler) const INHERIT: u64 = 1 << 1;
    pub(in crate::sampler) const PINNED: u64 = 1 << 2;
    pub(in crate::sampler) const EXCLUDE_KERNEL: u64 = 1 << 5;
    pub(in crate::sampler) const EXCLUDE_HYPERVISOR: u64 = 1 << 6;
    /// `mmap` and `mmap2`.
    pub(in crate::sampler) const MAPPINGS: u64 = 1 << 8 | 1 << 23;
    /// `comm`, `task` and `comm_exec`.
    pub(in crate::sampler) const THREADS: u64 = 1 << 9 | 1 << 13 | 1 << 24;
    pub(in crate::sampler) const ENABLE_ON_EXEC: u64 = 1 << 12;
    pub(in crate::sampler) const WATERMARK: u64 = 1 << 14;
    pub(in crate::sampler) const SAMPLE_ID_ALL: u64 = 1 << 18;
    pub(in crate::sampler) const EXCLUDE_KERNEL_CHAIN: u64 = 1 << 21;
    pub(in crate::sampler) const EXCLUDE_USER_CHAIN: u64 = 1 << 22;
    pub(in crate::sampler) const USE_CLOCK: u64 = 1 << 25;
    pub(in crate::sampler) const SWITCHES: u64 = 1 << 26;
    /// Linux 5.12 and later.
    pub(in crate::sampler) const BUILD_IDS: u64 = 1 << 34;
}

/// `struct perf_event_attr`, as of Linux 4.1.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Attribute {
    pub(super) kind: u32,
    pub(super) size: u32,
    pub(super) config: u64,
    pub(super) sample_period: u64,
    pub(super) sample_type: u64,
    pub(super) read_format: u64,
    pub(super) flags: u64,
    pub(super) wakeup_bytes: u32,
    pub(super) breakpoint_type: u32,
    pub(super) more_config: [u64; 2],
    pub(super) branch_sample_type: u64,
    pub(super) user_registers: u64,
    pub(super) user_stack_bytes: u32,
    pub(super) clock: i32,
    pub(super) interrupt_registers: u64,
    pub(super) unused: [u32; 2],
}

impl Attribute {
    pub(super) fn new() -> Self {
        Self {
            size: size_of::<Self>() as u32,
            ..Self::default()
        }
    }

    /// Thread 0 is the calling one. Without a `core`, the event follows the thread to any.
    pub(super) fn open(&self, thread: ThreadId, core: Option<u32>) -> io::Result<OwnedFd> {
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        let (thread, core, group) = (
            thread.0 as libc::pid_t,
            core.map_or(-1, |core| core as i32),
            -1,
        );
        // The kernel writes the size back if it does not take ours.
        let mut copy = *self;
        // SAFETY: `size` says how much of the structure there is.
        let fd = unsafe {
            libc::syscall(
                libc::SYS_perf_event_open,
                &raw mut copy,
                thread,
                core,
                group,
                CLOSE_ON_EXEC,
            )
        };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, and nothing else owns it.
        Ok(unsafe { OwnedFd::from_raw_fd(fd as i32) })
    }

    /// Absent if the thread has ended, or the core has gone offline.
    pub(super) fn open_if_alive(
        &self,
        thread: ThreadId,
        core: Option<u32>,
    ) -> io::Result<Option<OwnedFd>> {
        match self.open(thread, core) {
            Err(why) if matches!(why.raw_os_error(), Some(libc::ESRCH | libc::ENODEV)) => Ok(None),
            opened => opened.map(Some),
        }
    }
}

/// One line that says why perf could not be used, what is `missing` therefore, and how to allow it.
pub(super) fn explain(why: &io::Error, missing: &str) -> String {
    let paranoid = proc::number::<i32>("/proc/sys/kernel/perf_event_paranoid");
    let remedy = match (why.raw_os_error(), paranoid) {
        (Some(libc::EPERM), _) | (Some(libc::ENOSYS), Some(_)) => {
            "In a container, allow it with --cap-add PERFMON or --security-opt seccomp=unconfined"
        }
        (Some(libc::EACCES), Some(3..)) => {
            "Allow it with: sudo sysctl kernel.perf_event_paranoid=2"
        }
        (Some(libc::EACCES), _) => "Run gatorscope as the user of that process, or as root",
        (Some(libc::ENOSYS), None) => "It needs a kernel with CONFIG_PERF_EVENTS",
        (Some(libc::EMFILE), _) => {
            "It needs a descriptor for each thread and core: raise ulimit -n"
        }
        (Some(libc::EINVAL), _) => "It needs Linux 4.3 or later",
        _ => return format!("perf failed, so {missing}: {why}"),
    };
    format!("perf is refused, so {missing}. {remedy}")
}
