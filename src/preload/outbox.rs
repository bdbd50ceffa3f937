//! What happens to packets when the socket is full.
//!
//! A host that is only slow is waited for, so that no packet stays in the process, where an exit or a crash
//! would lose it. A host that has stopped must not hold the application up, so its packets are held in memory.
//! When that memory is full too, packets are dropped, and a marker in the stream says where.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};
use core::time::Duration;
use core::{ptr, slice};

use crate::contract::DROPPED_LABEL;
use crate::socket::Socket;
use crate::sys::{self, SendError};

/// How long a host may read nothing before we stop waiting for it, and hold packets instead.
const BRIEF_WAIT: Duration = Duration::from_millis(100);
/// How long a host may read nothing before packets may be dropped. Arm NN waits as long for its ack.
pub const PATIENCE: Duration = Duration::from_secs(3);
/// Several seconds of a real application's timeline.
const CAPACITY: usize = 8 << 20;

/// The bytes that are held for the host. Only the holder of the runtime's lock changes them.
pub struct Outbox {
    /// `CAPACITY` bytes from `malloc`, or null while nothing is held.
    memory: AtomicPtr<u8>,
    start: AtomicUsize,
    end: AtomicUsize,
    /// When the host last took anything, in milliseconds on the monotonic clock.
    last_read_ms: AtomicU64,
    is_dropping: AtomicBool,
}

impl Outbox {
    pub const fn new() -> Self {
        Self {
            memory: AtomicPtr::new(ptr::null_mut()),
            start: AtomicUsize::new(0),
            end: AtomicUsize::new(0),
            last_read_ms: AtomicU64::new(0),
            is_dropping: AtomicBool::new(false),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.memory.load(Relaxed).is_null()
    }

    pub fn send(&self, socket: &Socket, packet: &[u8]) {
        let fits = || self.end.load(Relaxed) + packet.len() + DROPPED_PACKET.len() <= CAPACITY;
        if fits() {
            self.flush(socket);
        } else {
            self.drain(socket);
        }

        if self.is_empty() {
            self.send_or_start_holding(socket, packet);
        } else if self.is_dropping.load(Relaxed) {
        } else if fits() {
            self.hold(packet);
        } else {
            self.is_dropping.store(true, Relaxed);
            self.hold(&DROPPED_PACKET);
        }
    }

    fn send_or_start_holding(&self, socket: &Socket, packet: &[u8]) {
        let sent = match socket.send(packet, BRIEF_WAIT) {
            // The first byte goes all the same. If the process dies while we hold the rest,
            // the stream then ends inside a packet, and the host knows that data is missing.
            Err(SendError::Full) => socket.send_past_limit(packet.get(..1).unwrap_or_default()),
            outcome => outcome,
        };
        let rest = match sent {
            Ok(len) => packet.get(len..).unwrap_or_default(),
            Err(SendError::Full) => packet,
            Err(SendError::Closed) => &[],
        };
        if rest.is_empty() {
            return;
        }
        self.memory.store(sys::malloc(CAPACITY), Relaxed);
        self.note_read();
        if self.is_empty() {
            // Without memory the stream cannot go on, and its cut-off packet says so.
            return socket.close_stream();
        }
        self.hold(rest);
    }

    fn hold(&self, bytes: &[u8]) {
        let end = self.end.fetch_add(bytes.len(), Relaxed);
        // SAFETY: the callers have checked that the memory is there, and has room.
        unsafe {
            ptr::copy_nonoverlapping(
                bytes.as_ptr(),
                self.memory.load(Relaxed).add(end),
                bytes.len(),
            )
        };
    }

    /// Sends what is held, if the host has begun to read again.
    pub fn flush(&self, socket: &Socket) {
        self.send_held(socket, Duration::ZERO);
    }

    /// Sends what is held, unless the host has read nothing for [`PATIENCE`].
    pub fn drain(&self, socket: &Socket) {
        while !self.is_empty() {
            let last_read = Duration::from_millis(self.last_read_ms.load(Relaxed));
            let patience = PATIENCE.saturating_sub(sys::now().saturating_sub(last_read));
            if !self.send_held(socket, patience) {
                return;
            }
        }
    }

    /// Waits up to `patience` for the host to read, and then sends for as long as it goes on. True if it read at all.
    fn send_held(&self, socket: &Socket, mut patience: Duration) -> bool {
        let mut has_read = false;
        while !self.is_empty() {
            let (start, end) = (self.start.load(Relaxed), self.end.load(Relaxed));
            // SAFETY: `hold` wrote these bytes.
            let held =
                unsafe { slice::from_raw_parts(self.memory.load(Relaxed).add(start), end - start) };
            match socket.send(held, patience) {
                Ok(len) if len < held.len() => self.start.store(start + len, Relaxed),
                Ok(_) | Err(SendError::Closed) => self.clear(),
                Err(SendError::Full) => break,
            }
            self.note_read();
            (has_read, patience) = (true, BRIEF_WAIT);
        }
        has_read
    }

    fn note_read(&self) {
        self.last_read_ms
            .store(sys::now().as_millis() as u64, Relaxed);
    }

    pub fn clear(&self) {
        // SAFETY: the memory is null or from `malloc`, and we forget it here.
        unsafe { sys::free(self.memory.swap(ptr::null_mut(), Relaxed)) };
        self.start.store(0, Relaxed);
        self.end.store(0, Relaxed);
        self.is_dropping.store(false, Relaxed);
    }
}

const LABEL_AT: usize = 24;
const DROPPED_LEN: usize = LABEL_AT + (DROPPED_LABEL.len() + 1).next_multiple_of(4);

/// The marker: a timeline packet that declares one label, whose guid is all ones. Any host accepts that.
const DROPPED_PACKET: [u8; DROPPED_LEN] = {
    let words = [
        0x0401_0000,
        DROPPED_LEN as u32 - 8,
        0,
        u32::MAX,
        u32::MAX,
        DROPPED_LABEL.len() as u32 + 1,
    ];
    let (mut packet, mut at) = ([0; DROPPED_LEN], 0);
    while at < LABEL_AT + DROPPED_LABEL.len() {
        packet[at] = if at < LABEL_AT {
            words[at / 4].to_le_bytes()[at % 4]
        } else {
            DROPPED_LABEL[at - LABEL_AT]
        };
        at += 1;
    }
    packet
};
