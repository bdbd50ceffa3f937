//! Bytes that have been read, and wait for the engine.
//!
//! A socket holds little, and a target loses what does not fit. So reading goes first: a burst is taken
//! at the kernel's speed, and worked off when the sender pauses.

use std::collections::VecDeque;

use crate::model::ConnId;

/// Together they hold four sockets' worth. They serve every connection, so a thousand cost no more than one.
const PIECES: usize = 6;
/// The engine is done with one before the sender can fill its socket.
const PIECE: usize = 128 << 10;
/// The least that a read has room for.
pub(super) const LEAST_ROOM: usize = PIECE / 2;

/// Pieces in the order in which they were read. None is empty.
#[derive(Default)]
pub(super) struct ReadAhead {
    pieces: VecDeque<Piece>,
    spare: Vec<Box<[u8]>>,
}

struct Piece {
    conn: ConnId,
    buffer: Box<[u8]>,
    len: usize,
}

impl ReadAhead {
    pub(super) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// A piece must be taken before the next read.
    pub(super) fn is_full(&self) -> bool {
        self.pieces.len() >= PIECES
    }

    /// Gives `read` room for the next bytes of `conn`, and keeps as many as it says.
    pub(super) fn fill(&mut self, conn: ConnId, read: impl FnOnce(&mut [u8]) -> usize) {
        let has_room = |last: &mut Piece| last.conn == conn && last.len + LEAST_ROOM <= PIECE;
        let mut piece = self.pieces.pop_back_if(has_room).unwrap_or_else(|| Piece {
            conn,
            buffer: self.spare.pop().unwrap_or_else(|| vec![0; PIECE].into()),
            len: 0,
        });

        piece.len += read(&mut piece.buffer[piece.len..]);
        if piece.len > 0 {
            self.pieces.push_back(piece);
        } else {
            self.spare.push(piece.buffer);
        }
    }

    /// Gives `take` the oldest piece, if there is one, and whether it is the last.
    pub(super) fn take(&mut self, take: impl FnOnce(ConnId, &[u8], bool)) {
        if let Some(piece) = self.pieces.pop_front() {
            take(piece.conn, &piece.buffer[..piece.len], self.is_empty());
            self.spare.push(piece.buffer);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn bytes_come_out_as_they_were_read(reads in prop::collection::vec((0..2_u32, 0..PIECE, 0..18), 0..40)) {
            let mut ahead = ReadAhead::default();
            let mut read = Vec::new();
            let mut taken = Vec::new();
            let mut take = |conn, bytes: &[u8], _| taken.extend(bytes.iter().map(|byte| (conn, *byte)));
            for (nth, (conn, len, shift)) in reads.into_iter().enumerate() {
                ahead.fill(ConnId(conn), |room| {
                    assert!(room.len() >= LEAST_ROOM);
                    let len = room.len().min(len >> shift);
                    room[..len].fill(nth as u8);
                    read.extend(vec![(ConnId(conn), nth as u8); len]);
                    len
                });
                if ahead.is_full() {
                    ahead.take(&mut take);
                }
            }
            while !ahead.is_empty() {
                let left = ahead.pieces.len();
                ahead.take(|conn, bytes, is_last| {
                    assert_eq!(is_last, left == 1);
                    take(conn, bytes, is_last);
                });
            }

            prop_assert!(taken == read);
            prop_assert!(ahead.spare.len() <= PIECES);
        }
    }
}
