//! A bounded queue with a writer thread behind it, so that no disk or pipe can hold up a socket.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::backlog::{BUFFER, Backlog};

/// How long the writer waits for more bytes before it writes a few, so that it makes fewer system calls.
const GATHER: Duration = Duration::from_millis(10);
/// A [patient](WriteQueue::patient) queue blocks its caller while it holds more than this.
const PATIENT_LIMIT: usize = 16 * BUFFER;

/// How important some bytes are, which decides how full the queue may be before it refuses them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Priority {
    /// Refused once the queue is seven eighths full.
    Bulk,
    /// Refused only when it is full.
    Event,
    /// Never refused.
    Vital,
    /// Written last, and never refused.
    Closing,
}

#[derive(Default)]
struct State {
    backlog: Backlog,
    /// The bytes in the backlog, plus those of the write in progress.
    queued: usize,
    closing: Vec<u8>,
    is_closed: bool,
    is_finished: bool,
    error: Option<io::Error>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    work: Condvar,
    written: Condvar,
}

/// The producer's side of the queue.
pub(crate) struct WriteQueue {
    shared: Arc<Shared>,
    limit: usize,
    is_patient: bool,
}

/// A handle on the writer thread, for closing the queue and waiting until it is written out.
pub(crate) struct QueueWriter {
    shared: Arc<Shared>,
}

impl WriteQueue {
    /// Makes the queue block when it is full, instead of refusing bytes. That suits a file, which loses nothing by
    /// waiting.
    #[must_use]
    pub(crate) fn patient(self) -> Self {
        Self {
            is_patient: true,
            ..self
        }
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.shared.state.lock().error.is_some()
    }

    /// Whether an offer of `len` bytes would be accepted now.
    pub(crate) fn has_room(&self, len: usize, priority: Priority) -> bool {
        self.admits(&self.shared.state.lock(), len, priority)
    }

    fn admits(&self, state: &State, len: usize, priority: Priority) -> bool {
        let limit = match priority {
            _ if state.is_finished || self.is_patient => return true,
            Priority::Bulk => self.limit - self.limit / 8,
            Priority::Event => self.limit,
            Priority::Vital | Priority::Closing => return true,
        };
        state.queued + len <= limit
    }

    /// Queues all of `bytes` or none. After a write has failed, everything is taken and dropped.
    pub(crate) fn offer(&self, bytes: &[u8], priority: Priority) -> bool {
        let mut state = self.shared.state.lock();
        self.shared.written.wait_while(&mut state, |state| {
            self.is_patient && state.queued > PATIENT_LIMIT && !state.is_finished
        });
        if state.is_finished || bytes.is_empty() {
            return true;
        }
        if !self.admits(&state, bytes.len(), priority) {
            return false;
        }
        if priority == Priority::Closing {
            state.closing.extend_from_slice(bytes);
            return true;
        }

        state.queued += bytes.len();
        let was_empty = state.backlog.is_empty();
        state.backlog.push(bytes);
        if was_empty || state.backlog.has_batch() {
            self.shared.work.notify_one();
        }
        true
    }
}

impl QueueWriter {
    /// Starts the writer thread. That thread calls `failed` with the first write error, and then stops.
    pub(crate) fn open(
        out: impl Write + Send + 'static,
        limit: usize,
        failed: impl FnOnce(&io::Error) + Send + 'static,
    ) -> (WriteQueue, Self) {
        let shared = Arc::new(Shared::default());
        let writer = Arc::clone(&shared);
        std::thread::spawn(move || {
            let error = writer.write_all(out).inspect_err(failed).err();
            let state = &mut *writer.state.lock();
            state.is_finished = true;
            state.error = error;
            state.backlog = Backlog::default();
            writer.written.notify_all();
        });
        (
            WriteQueue {
                shared: Arc::clone(&shared),
                limit,
                is_patient: false,
            },
            Self { shared },
        )
    }

    /// Waits for everything to be written; `None` if `patience` runs out first.
    pub(crate) fn close(&self, patience: Option<Duration>) -> Option<io::Result<()>> {
        let mut state = self.shared.state.lock();
        state.is_closed = true;
        self.shared.work.notify_one();
        let is_busy = |state: &mut State| !state.is_finished;
        let written = &self.shared.written;
        match patience {
            Some(patience) => _ = written.wait_while_for(&mut state, is_busy, patience),
            None => written.wait_while(&mut state, is_busy),
        }
        state
            .is_finished
            .then(|| state.error.take().map_or(Ok(()), Err))
    }

    /// As [`close`](Self::close), but `patience` starts afresh whenever something has been written.
    pub(crate) fn close_unless_stalled(&self, patience: Duration) -> Option<io::Result<()>> {
        let queued = || self.shared.state.lock().queued;
        loop {
            let before = queued();
            let outcome = self.close(Some(patience));
            if outcome.is_some() || queued() == before {
                return outcome;
            }
        }
    }

    /// Drops what is still queued, so that the closing bytes are written next.
    /// Returns the dropped buffers and a copy of the closing bytes.
    pub(crate) fn discard(&self) -> (VecDeque<Vec<u8>>, Vec<u8>) {
        let state = &mut *self.shared.state.lock();
        (state.backlog.take_all(), state.closing.clone())
    }
}

impl Shared {
    fn write_all(&self, mut out: impl Write) -> io::Result<()> {
        let mut state = self.state.lock();
        loop {
            self.work.wait_while(&mut state, |state| {
                state.backlog.is_empty() && !state.is_closed
            });
            let may_gather = |state: &mut State| !state.backlog.has_batch() && !state.is_closed;
            self.work.wait_while_for(&mut state, may_gather, GATHER);

            let ready = state.backlog.ready();
            if ready == 0 && state.is_closed {
                let closing = state.closing.clone();
                drop(state);
                return out.write_all(&closing).and_then(|()| out.flush());
            }
            for _ in 0..ready {
                let Some(buffer) = state.backlog.take_oldest() else {
                    break;
                };
                MutexGuard::unlocked(&mut state, || out.write_all(&buffer))?;
                state.queued -= buffer.len();
                state.backlog.recycle(buffer);
                self.written.notify_all();
            }
        }
    }
}
