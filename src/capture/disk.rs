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
/// A direct write may take a nanosecond a byte. What it takes beyond that comes off a credit, which starts
/// at half of this and is never more. When that runs out, the disk counts as slow for good.
const MOST_CREDIT: Duration = Duration::from_millis(60);

pub(super) struct Disk {
    file: File,
    /// Absent if the file cannot be written directly, or only slowly.
    credit: Option<Duration>,
    /// How many slices the next direct write may have. It starts at one and doubles, so that
    /// a slow disk is found out before the queue fills.
    most_slices: usize,
}

impl Disk {
    pub(super) fn new(file: File) -> io::Result<Self> {
        // On a pipe, the same flag would cut the stream into packets.
        let credit = file.metadata()?.is_file().then_some(MOST_CREDIT / 2);
        Ok(Self {
            file,
            credit,
            most_slices: 1,
        })
    }

    /// Drops the file's old content. Nothing may have been written yet.
    pub(super) fn empty(&self) -> io::Result<()> {
        self.file.set_len(0)
    }

    /// Returns how many bytes were written. The rest is left for the cache.
    fn write_directly(&mut self, mut slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let flags = OFlag::from_bits_retain(fcntl(&self.file, FcntlArg::F_GETFL)?);
        if fcntl(&self.file, FcntlArg::F_SETFL(flags | OFlag::O_DIRECT)).is_err() {
            self.credit = None;
        }

        let mut written = 0;
        while let Some(credit) = self.credit
            && !slices.is_empty()
        {
            let part;
            (part, slices) = slices.split_at(self.most_slices.min(slices.len()));
            self.most_slices = self.most_slices.saturating_mul(2);
            let start = Instant::now();
            // A real fault, such as a full disk, comes again when the rest is written.
            let len = self.file.write_vectored(part).unwrap_or(0);

            written += len;
            self.credit = if len == size(part) {
                credit_after(credit, len, start.elapsed())
            } else {
                None
            };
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
        if self.credit.is_some()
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

fn credit_after(credit: Duration, len: usize, took: Duration) -> Option<Duration> {
    let left = (credit + Duration::from_nanos(len as u64)).checked_sub(took)?;
    Some(left.min(MOST_CREDIT))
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

    #[test]
    fn a_flood_is_written_directly_where_the_file_system_allows() {
        let disk = flood_after(&[7; PAGE], |_| {});
        let is_allowed = fcntl(&disk.file, FcntlArg::F_SETFL(OFlag::O_DIRECT)).is_ok();
        assert_eq!(disk.most_slices > 1, is_allowed);
    }

    #[test]
    fn a_disk_without_credit_is_written_through_the_cache() {
        assert_eq!(flood_after(&[], |disk| disk.credit = None).most_slices, 1);
    }

    #[test]
    fn a_direct_write_that_is_out_of_line_loses_nothing() {
        flood_after(b"most file systems now refuse the flood", |_| {});
    }

    #[test]
    fn a_pause_is_forgiven_but_a_fast_past_does_not_excuse_a_slow_disk() {
        let millis = Duration::from_millis;
        let after_a_fast_past = credit_after(MOST_CREDIT / 2, 1 << 30, millis(200)).unwrap();
        let after_a_pause = credit_after(after_a_fast_past, 2_000_000, millis(50)).unwrap();
        assert_eq!(after_a_pause, millis(12));
        assert_eq!(credit_after(after_a_pause, 2_000_000, millis(20)), None);
    }
}
