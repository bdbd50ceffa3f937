//! The bytes that wait in a write queue, in buffers that are reused.

use std::collections::VecDeque;

/// The size of a buffer, and so of most writes. It is what a pipe holds by default.
pub(super) const BUFFER: usize = 64 << 10;
/// With this many buffers waiting, the writer starts at once instead of waiting for more.
const BATCH: usize = 8;
/// How many written buffers are kept for reuse, which spares a page fault for every 4 KiB.
const MAX_SPARE: usize = 128;

/// Bytes that are pushed together stay in one buffer, so a write never ends inside a line of text.
#[derive(Default)]
pub(super) struct Backlog {
    buffers: VecDeque<Vec<u8>>,
    spare: Vec<Vec<u8>>,
}

impl Backlog {
    pub(super) fn is_empty(&self) -> bool {
        self.buffers.is_empty()
    }

    /// Whether so much is waiting that the writer should not wait for more.
    pub(super) fn has_batch(&self) -> bool {
        self.buffers.len() >= BATCH || self.buffers.iter().any(|buffer| buffer.len() > BUFFER)
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        let mut buffer = self
            .buffers
            .pop_back_if(|last| last.len() + bytes.len() <= BUFFER)
            .or_else(|| self.spare.pop())
            .unwrap_or_else(|| Vec::with_capacity(BUFFER));
        buffer.extend_from_slice(bytes);
        self.buffers.push_back(buffer);
    }

    /// How many buffers the writer should take now. When data is arriving fast, the last buffer is left in the queue so
    /// that it can fill up.
    pub(super) fn ready(&self) -> usize {
        let last_stays = self.has_batch() && self.buffers.len() > 1;
        self.buffers.len() - usize::from(last_stays)
    }

    pub(super) fn take_oldest(&mut self) -> Option<Vec<u8>> {
        self.buffers.pop_front()
    }

    pub(super) fn take_all(&mut self) -> VecDeque<Vec<u8>> {
        std::mem::take(&mut self.buffers)
    }

    /// Keeps a written buffer for reuse, unless one large push made it grow a lot.
    pub(super) fn recycle(&mut self, mut buffer: Vec<u8>) {
        if self.spare.len() < MAX_SPARE && buffer.capacity() <= 4 * BUFFER {
            buffer.clear();
            self.spare.push(buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_line_is_split_or_lost(lines in prop::collection::vec((0..5 * BUFFER, 0..16, any::<bool>()), 1..26)) {
            let mut backlog = Backlog::default();
            let mut pushed = Vec::new();
            let mut written = Vec::new();
            for (nth, &(len, shift, is_taken)) in lines.iter().enumerate() {
                let mut line = vec![b'a' + nth as u8; len >> shift];
                line.push(b'\n');
                backlog.push(&line);
                pushed.extend(line);

                while (is_taken || nth + 1 == lines.len()) && let Some(buffer) = backlog.take_oldest() {
                    prop_assert!(buffer.ends_with(b"\n"));
                    written.extend_from_slice(&buffer);
                    backlog.recycle(buffer);
                }
            }
            prop_assert!(written == pushed);
        }
    }
}
