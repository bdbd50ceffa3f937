//! A bounded queue with a writer thread behind it, so that no disk or pipe can hold up a socket.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

const BUFFER: usize = 64 << 10;
/// The writer is woken early for this many buffers, and otherwise lets a trickle gather for a moment.
const BATCH: usize = 8;
const GATHER: Duration = Duration::from_millis(10);
/// A patient queue waits while it holds more.
const PATIENT_LIMIT: usize = 2 * BATCH * BUFFER;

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
    queue: VecDeque<Vec<u8>>,
    /// With what is being written.
    queued: usize,
    spare: Vec<Vec<u8>>,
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

/// The end that takes bytes.
pub(crate) struct WriteQueue {
    shared: Arc<Shared>,
    limit: usize,
    is_patient: bool,
}

/// The end that waits for them to be written.
pub(crate) struct QueueWriter {
    shared: Arc<Shared>,
}

impl WriteQueue {
    /// Waits for room instead of refusing, for a source that loses nothing by waiting.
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

    /// Queues all of `bytes` or none. After a write has failed, everything is taken and dropped.
    pub(crate) fn offer(&self, bytes: &[u8], priority: Priority) -> bool {
        let mut state = self.shared.state.lock();
        self.shared.written.wait_while(&mut state, |state| {
            self.is_patient && state.queued > PATIENT_LIMIT && !state.is_finished
        });
        let limit = match priority {
            _ if state.is_finished || bytes.is_empty() => return true,
            Priority::Bulk | Priority::Event if self.is_patient => usize::MAX,
            Priority::Bulk => self.limit - self.limit / 8,
            Priority::Event => self.limit,
            Priority::Vital => usize::MAX,
            Priority::Closing => {
                state.closing.extend_from_slice(bytes);
                return true;
            }
        };

        if state.queued + bytes.len() > limit {
            return false;
        }
        state.queued += bytes.len();
        match state
            .queue
            .back_mut()
            .filter(|last| last.len() + bytes.len() <= last.capacity())
        {
            Some(last) => last.extend_from_slice(bytes),
            None => {
                let spare = state.spare.pop_if(|spare| spare.capacity() >= bytes.len());
                let mut buffer =
                    spare.unwrap_or_else(|| Vec::with_capacity(bytes.len().max(BUFFER)));
                buffer.extend_from_slice(bytes);
                state.queue.push_back(buffer);
                if matches!(state.queue.len(), 1 | BATCH) || bytes.len() > BUFFER {
                    self.shared.work.notify_one();
                }
            }
        }
        true
    }
}

impl QueueWriter {
    /// `failed` hears of the first write error, on the writer's thread.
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
            state.queue = VecDeque::new();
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
        match patience {
            Some(patience) => {
                _ = self.shared.written.wait_while_until(
                    &mut state,
                    is_busy,
                    Instant::now() + patience,
                )
            }
            None => self.shared.written.wait_while(&mut state, is_busy),
        }

        if !state.is_finished {
            return None;
        }
        match state.error.take() {
            Some(error) => Some(Err(error)),
            None => Some(Ok(())),
        }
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

    /// Drops what is still queued, so that the closing bytes come next. Returns both.
    pub(crate) fn discard(&self) -> (VecDeque<Vec<u8>>, Vec<u8>) {
        let state = &mut *self.shared.state.lock();
        (std::mem::take(&mut state.queue), state.closing.clone())
    }
}

impl Shared {
    fn write_all(&self, mut out: impl Write) -> io::Result<()> {
        let mut state = self.state.lock();
        loop {
            self.work.wait_while(&mut state, |state| {
                state.queue.is_empty() && !state.is_closed
            });
            if state.queue.len() == 1 && state.queued <= PATIENT_LIMIT && !state.is_closed {
                self.work.wait_for(&mut state, GATHER);
            }
            let Some(mut buffer) = state.queue.pop_front() else {
                let closing = state.closing.clone();
                drop(state);
                return out.write_all(&closing).and_then(|()| out.flush());
            };
            MutexGuard::unlocked(&mut state, || out.write_all(&buffer))?;
            state.queued -= buffer.len();
            self.written.notify_all();
            if state.spare.len() < 64 && buffer.capacity() <= 4 * BUFFER {
                buffer.clear();
                state.spare.push(buffer);
            }
        }
    }
}
