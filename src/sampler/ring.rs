//! The ring buffer in which the kernel leaves one core's perf records. See "MMAP layout" in `perf_event_open(2)`.

use std::borrow::Cow;
use std::ffi::c_void;
use std::io;
use std::num::NonZeroUsize;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use nix::errno::Errno;
use nix::libc;
use nix::sys::mman::{MapFlags, ProtFlags, mmap, munmap};
use nix::unistd::{SysconfVar, sysconf};

/// Where the first page holds the kernel's position, and then ours.
const HEAD_OFFSET: usize = 1024;
const TAIL_OFFSET: usize = 1032;

/// A position in the stream of records. It counts bytes, and never wraps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Position(u64);

pub(super) struct Ring {
    /// A page of bookkeeping, and then `len` bytes of records.
    memory: NonNull<c_void>,
    page: usize,
    len: usize,
    /// The events that write here: one for each thread that we attached to.
    events: Vec<OwnedFd>,
    /// The head's position when the ring last had no room for a record.
    full_at: Option<u64>,
}

// SAFETY: the mapping belongs to this value alone, and to no particular thread.
unsafe impl Send for Ring {}

pub(super) fn page_size() -> usize {
    sysconf(SysconfVar::PAGE_SIZE)
        .ok()
        .flatten()
        .unwrap_or(4096) as usize
}

impl Ring {
    /// `len` must be a power of two, and at least a page.
    pub(super) fn map(event: OwnedFd, len: usize) -> io::Result<Self> {
        let page = page_size();
        let size = NonZeroUsize::new(page + len).expect("a page is not empty");
        let protection = ProtFlags::PROT_READ | ProtFlags::PROT_WRITE;
        // SAFETY: the kernel chooses the address, so no other mapping is replaced.
        let mapped = unsafe { mmap(None, size, protection, MapFlags::MAP_SHARED, &event, 0) };
        // The kernel says EPERM when the user may lock no more memory.
        let memory = mapped.map_err(|why| match why {
            Errno::EPERM | Errno::ENOMEM => io::Error::new(
                io::ErrorKind::OutOfMemory,
                "no memory may be locked; raise ulimit -l",
            ),
            other => other.into(),
        })?;
        Ok(Self {
            memory,
            page,
            len,
            events: vec![event],
            full_at: None,
        })
    }

    /// Has another thread's event, on the same core, write here too.
    pub(super) fn share_with(&mut self, event: OwnedFd) -> io::Result<()> {
        const SET_OUTPUT: libc::Ioctl = 0x2405;
        // SAFETY: the request takes a descriptor, and touches no memory of ours.
        Errno::result(unsafe {
            libc::ioctl(event.as_raw_fd(), SET_OUTPUT, self.events[0].as_raw_fd())
        })?;
        self.events.push(event);
        Ok(())
    }

    /// Becomes readable when the ring has filled to its watermark. Absent once every thread has ended.
    pub(super) fn doorbell(&self) -> Option<BorrowedFd<'_>> {
        self.events.last().map(AsFd::as_fd)
    }

    /// For when the doorbell's thread has ended, after which `poll` would always return at once. Any other event of the ring serves as well.
    pub(super) fn replace_doorbell(&mut self) {
        self.events.pop();
    }

    fn position(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: both offsets are aligned and in the first page, and the kernel treats the words as atomic too.
        unsafe { self.memory.byte_add(offset).cast().as_ref() }
    }

    /// The records that are there now, oldest first, each with the position where it starts.
    pub(super) fn records(&self) -> impl Iterator<Item = (Position, Cow<'_, [u8]>)> {
        let head = self.position(HEAD_OFFSET).load(Ordering::Acquire);
        let mut next = self.position(TAIL_OFFSET).load(Ordering::Relaxed);
        std::iter::from_fn(move || {
            let start = Position(next);
            let record = (next < head).then(|| self.record_at(start))?;
            next += record.len() as u64;
            Some((start, record))
        })
    }

    /// The record at a position that [`records`](Self::records) has given, and that is not released yet.
    /// It is copied only if it wraps around the end of the ring.
    pub(super) fn record_at(&self, Position(position): Position) -> Cow<'_, [u8]> {
        let bytes = |start: usize, len: usize| {
            // SAFETY: the range is inside the ring, and the kernel leaves a record alone until it is released.
            unsafe {
                std::slice::from_raw_parts(
                    self.memory.byte_add(self.page + start).cast().as_ptr(),
                    len,
                )
            }
        };
        // Records are aligned to 8 bytes, so a header never wraps.
        let start = position as usize & (self.len - 1);
        let header: &[u8] = bytes(start, 8);
        let len = usize::from(u16::from_ne_bytes([header[6], header[7]])).clamp(8, self.len);
        match len.checked_sub(self.len - start) {
            None | Some(0) => Cow::Borrowed(bytes(start, len)),
            Some(wrapped) => Cow::Owned([bytes(start, len - wrapped), bytes(0, wrapped)].concat()),
        }
    }

    /// Gives the kernel back the room of the first `len` bytes of records. A record can have `largest` bytes.
    pub(super) fn release(&mut self, len: usize, largest: usize) {
        let head = self.position(HEAD_OFFSET).load(Ordering::Acquire);
        let tail = self
            .position(TAIL_OFFSET)
            .fetch_add(len as u64, Ordering::Release);
        if (head - tail) as usize + largest > self.len {
            self.full_at = Some(head);
        }
    }

    /// Whether the ring filled up and nothing came since. The kernel reports a loss only before its next record.
    pub(super) fn may_hide_a_loss(&self) -> bool {
        self.full_at == Some(self.position(HEAD_OFFSET).load(Ordering::Acquire))
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no record outlives the ring.
        _ = unsafe { munmap(self.memory, self.page + self.len) };
    }
}
