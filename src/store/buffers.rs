//! Memory for chunks of packets. Its first touch costs more than decoding what goes into it, so buffers
//! are used again, and while the history grows another thread touches the next ones.

use std::hint::black_box;
use std::ptr::NonNull;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;

use nix::sys::mman::{MmapAdvise, madvise};
use nix::unistd::{SysconfVar, sysconf};

/// The size of all buffers but those for a larger packet.
const CHUNK: usize = 256 << 10;
/// How many are ordered at once. At most twice as many are waiting to be used.
const BATCH: usize = 8;
/// The smallest page that there is.
const PAGE: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Buffers {
    spare: Option<Vec<u8>>,
    toucher: Option<Toucher>,
}

/// The other thread. It ends when this is dropped.
#[derive(Debug)]
struct Toucher {
    orders: Sender<Vec<Vec<u8>>>,
    touched: Receiver<Vec<u8>>,
    /// Ordered, and not yet taken.
    ahead: usize,
}

impl Buffers {
    /// An empty buffer for at least `len` bytes. The history holds `held` bytes, and may grow by `room`.
    /// It never waits for the other thread.
    pub(super) fn take(&mut self, len: usize, held: usize, room: usize) -> Vec<u8> {
        if len > CHUNK {
            return fresh_buffer(len);
        }
        if let Some(spare) = self.spare.take() {
            self.toucher = None;
            return spare;
        }

        let touched = self.toucher.as_mut().and_then(Toucher::take);
        let ahead = self.toucher.as_ref().map_or(0, |toucher| toucher.ahead);
        // Memory is taken ahead only by a history that has come so far, and may go so much further.
        if ahead <= BATCH && (ahead + BATCH) * CHUNK <= held.min(room) {
            self.toucher.get_or_insert_with(Toucher::start).order();
        }
        touched.unwrap_or_else(|| fresh_buffer(CHUNK))
    }

    pub(super) fn give_back(&mut self, mut buffer: Vec<u8>) {
        if buffer.capacity() == CHUNK {
            buffer.clear();
            self.spare = Some(buffer);
        }
    }
}

impl Toucher {
    fn start() -> Self {
        let (orders, to_touch) = mpsc::channel::<Vec<Vec<u8>>>();
        let (done, touched) = mpsc::channel();
        // Without the thread no order is filled, which only costs time.
        _ = thread::Builder::new().spawn(move || {
            for mut buffer in to_touch.into_iter().flatten() {
                touch(&mut buffer);
                _ = done.send(buffer);
            }
        });
        Self {
            orders,
            touched,
            ahead: 0,
        }
    }

    /// They are allocated here, so that they can be freed without the other thread's heap.
    fn order(&mut self) {
        let buffers = (0..BATCH).map(|_| Vec::with_capacity(CHUNK));
        _ = self.orders.send(buffers.collect());
        self.ahead += BATCH;
    }

    fn take(&mut self) -> Option<Vec<u8>> {
        let buffer = self.touched.try_recv().ok()?;
        self.ahead -= 1;
        Some(buffer)
    }
}

/// Where cores are few, this gains only by using time that a sender leaves, so it keeps giving way.
/// A low priority would do the same, but could then hold the kernel's lock on our memory for long.
fn touch(buffer: &mut Vec<u8>) {
    for pages in buffer.spare_capacity_mut().chunks_mut(8 * PAGE) {
        for page in pages.chunks_mut(PAGE) {
            black_box(page[0].write(0));
        }
        thread::yield_now();
    }
}

/// An empty buffer with its pages in place. One call costs half as much as a fault for each.
fn fresh_buffer(capacity: usize) -> Vec<u8> {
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

#[cfg(test)]
mod tests {
    use super::*;

    fn ahead(buffers: &Buffers) -> usize {
        buffers.toucher.as_ref().map_or(0, |toucher| toucher.ahead)
    }

    #[test]
    fn memory_is_taken_ahead_only_within_what_is_held_and_what_is_left() {
        const ALL: usize = 60;
        let mut buffers = Buffers::default();
        let mut most_ahead = 0;
        for held in 0..ALL {
            let before = ahead(&buffers);
            let buffer = buffers.take(1, held * CHUNK, (ALL - held) * CHUNK);
            assert_eq!((buffer.len(), buffer.capacity()), (0, CHUNK));
            assert!(ahead(&buffers) <= before.max(held.min(ALL - held)));
            most_ahead = most_ahead.max(ahead(&buffers));
        }
        assert!((BATCH..=2 * BATCH).contains(&most_ahead));
    }

    #[test]
    fn orders_are_filled_until_a_buffer_comes_back() {
        let mut buffers = Buffers::default();
        let mut first = buffers.take(1, usize::MAX, usize::MAX);
        let toucher = buffers.toucher.as_mut().unwrap();
        assert_eq!(toucher.touched.iter().take(BATCH).count(), BATCH);

        first.push(7);
        let place = first.as_ptr();
        buffers.give_back(first);
        let again = buffers.take(1, usize::MAX, 0);
        assert_eq!((again.as_ptr(), again.len()), (place, 0));
        assert!(buffers.toucher.is_none());
    }
}
