//! Memory for chunks of packets. The page faults of new memory cost more than decoding the packets that go into it,
//! so the buffer of an evicted chunk is reused for the next.

use std::ptr::NonNull;

use nix::sys::mman::{MmapAdvise, madvise};
use nix::unistd::{SysconfVar, sysconf};

/// The size of every buffer, except one for a packet that is larger still.
const CHUNK: usize = 256 << 10;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    spare: Option<Vec<u8>>,
}

impl Buffers {
    /// An empty buffer for at least `len` bytes.
    pub(super) fn take(&mut self, len: usize) -> Vec<u8> {
        self.spare
            .take_if(|_| len <= CHUNK)
            .unwrap_or_else(|| prefaulted(len.max(CHUNK)))
    }

    pub(super) fn give_back(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() == CHUNK {
            buffer.clear();
            self.spare = Some(buffer);
        }
    }
}

/// Fast path: an empty buffer whose pages are mapped by one system call, instead of by a page fault each.
/// Without it, a flood of annotate values takes 15% more CPU time, which is estimated to break the floor.
fn prefaulted(capacity: usize) -> Vec<u8> {
    let page = sysconf(SysconfVar::PAGE_SIZE).ok().flatten().unwrap_or(1) as usize;
    let mut buffer = Vec::with_capacity(capacity);
    let room = buffer.spare_capacity_mut();
    let skipped = room.as_ptr().align_offset(page).min(room.len());
    let pages = &mut room[skipped..];
    let len = pages.len();
    // SAFETY: the memory is ours, and this advice changes none of it. Where it fails, the pages fault as usual.
    _ = unsafe {
        madvise(
            NonNull::from(pages).cast(),
            len,
            MmapAdvise::MADV_POPULATE_WRITE,
        )
    };
    buffer
}
