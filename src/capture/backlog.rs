//! The bytes in a write queue, in recycled buffers.

use std::collections::VecDeque;
use std::ops::Deref;

use super::disk::{FLOOD, PAGE};

pub(super) const BUFFER: usize = 64 << 10;
/// The most buffers that are taken out together, or kept for later.
const MOST: usize = 4 * FLOOD / BUFFER;

/// How offers are laid into buffers, and taken out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Packing {
    /// No offer is split, so each write ends with a line. Buffers are taken one at a time.
    #[default]
    Lines,
    /// Each byte lies in its page of memory as it will in the file's, which direct writes need.
    Pages,
}

/// Bytes that are written together.
pub(crate) struct Buffer {
    memory: Vec<u8>,
    /// Where its bytes start in `memory`, and how many more it takes.
    start: usize,
    room: usize,
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

#[derive(Default)]
pub(super) struct Backlog {
    packing: Packing,
    buffers: VecDeque<Buffer>,
    spare: Vec<Vec<u8>>,
    /// Of all bytes so far. It wraps, as only its remainders matter.
    offset: usize,
}

impl Backlog {
    pub(super) fn new(packing: Packing) -> Self {
        Self {
            packing,
            ..Self::default()
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.buffers.is_empty()
    }

    /// Whether there is so much that the writer should not wait for more.
    pub(super) fn has_batch(&self) -> bool {
        match self.packing {
            Packing::Lines => {
                self.buffers.len() >= 8 || self.buffers.iter().any(|buffer| buffer.len() > BUFFER)
            }
            // The first and the last may be short.
            Packing::Pages => self.buffers.len() >= FLOOD / BUFFER + 2,
        }
    }

    pub(super) fn push(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let least = match self.packing {
                Packing::Lines => bytes.len(),
                Packing::Pages => 1,
            };
            let mut last = match self.buffers.pop_back_if(|last| last.room >= least) {
                Some(last) => last,
                None => self.next_buffer(least),
            };

            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(last.room));
            last.memory.extend_from_slice(part);
            last.room -= part.len();
            self.offset = self.offset.wrapping_add(part.len());
            self.buffers.push_back(last);
        }
    }

    fn next_buffer(&mut self, least: usize) -> Buffer {
        let mut memory = self
            .spare
            .pop_if(|spare| spare.capacity() >= least)
            .unwrap_or_else(|| Vec::with_capacity(least.max(PAGE + BUFFER)));
        let (start, room) = match self.packing {
            Packing::Lines => (0, least.max(BUFFER)),
            Packing::Pages => (
                self.offset.wrapping_sub(memory.as_ptr().addr()) % PAGE,
                BUFFER - self.offset % BUFFER,
            ),
        };
        memory.resize(start, 0);
        Buffer {
            memory,
            start,
            room,
        }
    }

    /// How many buffers are worth writing now. In a flood, the last stays until it is full.
    pub(super) fn ready(&self) -> usize {
        let stays = self.has_batch() && self.buffers.len() > 1;
        MOST.min(self.buffers.len() - usize::from(stays))
    }

    /// Takes the next write's buffers from the first `ready`.
    pub(super) fn take(&mut self, ready: usize) -> Vec<Buffer> {
        let most = match self.packing {
            Packing::Lines => ready.min(1),
            Packing::Pages => ready,
        };
        self.buffers.drain(..most.min(self.buffers.len())).collect()
    }

    pub(super) fn take_all(&mut self) -> VecDeque<Buffer> {
        std::mem::take(&mut self.buffers)
    }

    pub(super) fn recycle(&mut self, written: Vec<Buffer>) {
        for Buffer { memory, .. } in written {
            if self.spare.len() < MOST && memory.capacity() <= 4 * BUFFER {
                self.spare.push(memory);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Pushes offers of these sizes, and takes out what is ready after those that say so.
    fn pass(packing: Packing, offers: &[(usize, bool)]) -> (Vec<u8>, Vec<(usize, Vec<u8>)>) {
        let mut backlog = Backlog::new(packing);
        let mut offered = Vec::new();
        let mut taken = Vec::new();
        for (nth, &(len, is_taken)) in offers.iter().enumerate() {
            let mut line = vec![b'a' + nth as u8; len];
            line.push(b'\n');
            backlog.push(&line);
            offered.extend(line);

            while (is_taken || nth + 1 == offers.len()) && !backlog.is_empty() {
                let buffers = backlog.take(backlog.ready());
                let places = buffers
                    .iter()
                    .map(|buffer| (buffer.as_ptr().addr(), buffer.to_vec()));
                taken.extend(places);
                backlog.recycle(buffers);
            }
        }
        (offered, taken)
    }

    #[test]
    fn a_flood_is_taken_in_whole_buffers_and_in_bounded_batches() {
        let mut backlog = Backlog::new(Packing::Pages);
        backlog.push(&vec![7; (MOST + 40) * BUFFER + 5]);

        let mut sizes = Vec::new();
        while !backlog.is_empty() {
            let buffers = backlog.take(backlog.ready());
            sizes.push(buffers.iter().map(|buffer| buffer.len()).sum::<usize>());
        }
        assert_eq!(sizes, [MOST * BUFFER, 40 * BUFFER, 5]);
    }

    fn offers() -> impl Strategy<Value = Vec<(usize, bool)>> {
        let len = (0..5 * BUFFER, 0..16).prop_map(|(len, shift)| len >> shift);
        prop::collection::vec((len, any::<bool>()), 1..26)
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_line_is_split(offers in offers()) {
            let (offered, taken) = pass(Packing::Lines, &offers);
            let mut written = Vec::new();
            for (_, bytes) in taken {
                prop_assert!(bytes.ends_with(b"\n"));
                written.extend(bytes);
            }
            prop_assert!(written == offered);
        }

        #[test]
        fn bytes_lie_in_memory_as_in_the_file(offers in offers()) {
            let (offered, taken) = pass(Packing::Pages, &offers);
            let mut written = Vec::new();
            for (address, bytes) in taken {
                prop_assert_eq!(address % PAGE, written.len() % PAGE);
                prop_assert!(written.len() % BUFFER + bytes.len() <= BUFFER);
                written.extend(bytes);
            }
            prop_assert!(written == offered);
        }
    }
}
