//! A recording's file, which takes a flood past the page cache if the disk is fast enough.
//!
//! Filling the cache costs a core 1 to 8 µs for each 4 KiB, which is more than all else that we do
//! with those bytes. A direct write costs a tenth of that, but waits for the disk.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::time::{Duration, Instant};

use nix::fcntl::{FcntlArg, OFlag, fcntl};

/// What a direct write's memory, length and place in the file must be multiples of.
pub(super) const PAGE: usize = 4096;
/// So much at once is a flood. It takes 200 MB/s, far above any application, to gather it in 10 ms.
pub(super) const FLOOD: usize = 2 << 20;
/// Direct writes end for good once they have taken this much longer than a nanosecond a byte.
const SLACK: Duration = Duration::from_millis(25);

pub(super) struct Disk {
    file: File,
    /// Not if the file cannot be written directly, or only slowly.
    may_be_direct: bool,
    direct: DirectWrites,
}

/// All direct writes so far, added up.
#[derive(Default)]
struct DirectWrites {
    slices: usize,
    bytes: u64,
    time: Duration,
}

impl DirectWrites {
    fn are_fast(&self) -> bool {
        self.time <= SLACK + Duration::from_nanos(self.bytes)
    }
}

impl Disk {
    pub(super) fn new(file: File) -> io::Result<Self> {
        Ok(Self {
            // On a pipe, the same flag would cut the stream into packets.
            may_be_direct: file.metadata()?.is_file(),
            file,
            direct: DirectWrites::default(),
        })
    }

    /// Drops the file's old content. Nothing may have been written yet.
    pub(super) fn empty(&self) -> io::Result<()> {
        self.file.set_len(0)
    }

    /// Returns how many bytes were written. The rest is left for the cache.
    fn write_directly(&mut self, mut slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let flags = OFlag::from_bits_retain(fcntl(&self.file, FcntlArg::F_GETFL)?);
        self.may_be_direct = fcntl(&self.file, FcntlArg::F_SETFL(flags | OFlag::O_DIRECT)).is_ok();

        let mut written = 0;
        while self.may_be_direct && !slices.is_empty() {
            // They start small, so that a slow disk is found out before the queue fills.
            let part;
            (part, slices) = slices.split_at(self.direct.slices.clamp(1, slices.len()));
            let start = Instant::now();
            // A real fault, such as a full disk, comes again when the rest is written.
            let len = self.file.write_vectored(part).unwrap_or(0);

            written += len;
            self.direct.slices = self.direct.slices.saturating_add(part.len());
            self.direct.bytes += len as u64;
            self.direct.time += start.elapsed();
            self.may_be_direct = len == size(part) && self.direct.are_fast();
        }

        fcntl(&self.file, FcntlArg::F_SETFL(flags))?;
        Ok(written)
    }
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    /// Each slice must lie in its page of memory as it will in the file's.
    fn write_vectored(&mut self, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let is_pages =
            |slice: &&IoSlice<'_>| (slice.as_ptr().addr() | slice.len()).is_multiple_of(PAGE);
        let pages = &slices[..slices.iter().take_while(is_pages).count()];
        if self.may_be_direct
            && size(pages) >= FLOOD
            && let written @ 1.. = self.write_directly(pages)?
        {
            return Ok(written);
        }

        // One at a time, so that a slow disk or pipe can be told from one that has stalled.
        self.write(slices.first().map_or(&[], |first| first))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn size(slices: &[IoSlice<'_>]) -> usize {
    slices.iter().map(|slice| slice.len()).sum()
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Seek};

    use super::*;

    /// Writes `first`, then a flood and a last few bytes, and checks that the file has them all.
    fn flood_after(first: &[u8], prepare: impl FnOnce(&mut Disk)) -> Disk {
        let memory = Vec::from_iter((0..2 * FLOOD).map(|nth| (nth % 251) as u8));
        let flood = &memory[memory.as_ptr().align_offset(PAGE)..][..FLOOD + 100];
        let mut disk = Disk::new(tempfile::tempfile().unwrap()).unwrap();
        prepare(&mut disk);

        disk.write_all(first).unwrap();
        let mut slices = Vec::from_iter(flood.chunks(64 << 10).map(IoSlice::new));
        let mut rest = &mut slices[..];
        while !rest.is_empty() {
            let len = disk.write_vectored(rest).unwrap();
            IoSlice::advance_slices(&mut rest, len);
        }

        let mut content = Vec::new();
        disk.file.rewind().unwrap();
        disk.file.read_to_end(&mut content).unwrap();
        assert!(content == [first, flood].concat());
        disk
    }

    fn allows_direct_writes(disk: &Disk) -> bool {
        fcntl(&disk.file, FcntlArg::F_SETFL(OFlag::O_DIRECT)).is_ok()
    }

    #[test]
    fn a_flood_goes_past_the_cache_where_the_file_system_allows() {
        let disk = flood_after(&[7; PAGE], |_| {});
        assert_eq!(disk.direct.bytes > 0, allows_direct_writes(&disk));
    }

    #[test]
    fn a_slow_disk_gets_one_small_direct_write() {
        let disk = flood_after(&[], |disk| disk.direct.time = 2 * SLACK);
        assert!(!disk.may_be_direct && disk.direct.slices <= 1);
    }

    #[test]
    fn a_refused_direct_write_loses_nothing() {
        flood_after(b"this puts all the rest out of line", |_| {});
    }
}
