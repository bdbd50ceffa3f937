//! A runtime's socket to the host.
//!
//! The descriptor is in the application's table, and the application may close it and reuse its number.
//! So the number is a high one, and before each use we check that it still stands for our socket.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU64};
use core::time::Duration;

use crate::contract::{SOCKET_CAPACITY, SOCKET_FULL, Verdict};
use crate::host;
use crate::sys::{self, Deadline, Fd, POLLIN, POLLOUT, POLLRDHUP, SendError};

/// Capacity that is kept back for [`Socket::send_past_limit`]. The kernel lets one send overshoot by 36 KiB.
const RESERVE: usize = 64 << 10;
/// How often the command thread looks up, since nothing wakes it when the application closes the socket.
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// One of our descriptors in the application's table.
struct Descriptor {
    /// 0 if there is none. Ours is never that low.
    number: AtomicI32,
    /// The name that the kernel gave the socket, by which we know it.
    name: AtomicU64,
}

impl Descriptor {
    const fn new() -> Self {
        Self {
            number: AtomicI32::new(0),
            name: AtomicU64::new(0),
        }
    }

    fn set(&self, fd: Fd) {
        self.name.store(sys::name_of(fd).unwrap_or(0), Relaxed);
        self.number.store(fd.0, Relaxed);
    }

    fn is_ours(&self, fd: Fd) -> bool {
        fd.0 != 0 && sys::name_of(fd) == Some(self.name.load(Relaxed))
    }

    /// The descriptor, if it is still ours.
    fn get(&self) -> Option<Fd> {
        Some(Fd(self.number.load(Relaxed))).filter(|fd| self.is_ours(*fd))
    }

    fn close(&self) {
        let fd = Fd(self.number.swap(0, Relaxed));
        if self.is_ours(fd) {
            // SAFETY: the descriptor is ours, and we have just forgotten it.
            unsafe { sys::close(fd) };
        }
    }
}

pub struct Socket {
    stream: Descriptor,
    /// For telling the console that the stream is full, since the console reads it in batches. This stays open,
    /// because a profiling thread must not open a descriptor. See [`tell_if_lost`](Self::tell_if_lost).
    datagrams: Descriptor,
    /// The application has closed the descriptor, and the console has yet to be told.
    is_lost: AtomicBool,
}

pub enum Event {
    Command,
    Room,
    Closed,
    Nothing,
}

impl Socket {
    pub const fn new() -> Self {
        Self {
            stream: Descriptor::new(),
            datagrams: Descriptor::new(),
            is_lost: AtomicBool::new(false),
        }
    }

    /// Connects to the host. False if none listens.
    pub fn dial(&self) -> bool {
        let Some(fd) = host::address().dial() else {
            return false;
        };
        sys::set_capacity(fd, SOCKET_CAPACITY);
        sys::set_capacity(fd, sys::capacity(fd).saturating_sub(RESERVE));
        self.stream.set(fd);
        if let Some(fd) = sys::datagram_socket() {
            self.datagrams.set(fd);
        }
        true
    }

    /// The stream's descriptor, if it is still ours.
    fn fd(&self) -> Option<Fd> {
        let fd = self.stream.get();
        if fd.is_none() && self.stream.number.swap(0, Relaxed) != 0 {
            self.is_lost.store(true, Relaxed);
        }
        fd
    }

    /// Tells the console, once, if the application has closed the socket. Call this only on one of the application's threads.
    ///
    /// Telling opens a descriptor for a moment. On a profiling thread, that could take a number that the application
    /// has just freed for `dup2`, and we would then close the application's file.
    pub fn tell_if_lost(&self) {
        if self.is_lost.swap(false, Relaxed) {
            sys::without_cancellation(|| host::tell(Verdict::SocketClosed));
        }
    }

    pub fn close_stream(&self) {
        self.stream.close();
    }

    pub fn close(&self) {
        self.stream.close();
        self.datagrams.close();
    }

    /// In a forked child: closes its copies, and leaves any telling to the parent.
    pub fn disown(&self) {
        self.close();
        self.is_lost.store(false, Relaxed);
    }

    /// Wakes a thread in [`wait`](Self::wait) or [`receive`](Self::receive).
    pub fn stop_reading(&self) {
        if let Some(fd) = self.fd() {
            sys::stop_reading(fd);
        }
    }

    /// Sends what there is room for, and returns how much that was. Waits up to `patience` for any room.
    pub fn send(&self, bytes: &[u8], patience: Duration) -> Result<usize, SendError> {
        let mut deadline = None;
        loop {
            let fd = self.fd().ok_or(SendError::Closed)?;
            let outcome = sys::send(fd, bytes);
            if !matches!(outcome, Err(SendError::Full)) {
                return outcome;
            }
            // Only once for each wait, since the console's queue of datagrams is short.
            if deadline.is_none()
                && !patience.is_zero()
                && let Some(sender) = self.datagrams.get()
            {
                host::verdict_address().post_from(sender, &[SOCKET_FULL]);
            }
            let left = deadline
                .get_or_insert_with(|| Deadline::after(patience))
                .left();
            if left.is_zero() {
                return outcome;
            }
            sys::poll(fd, POLLOUT, left);
        }
    }

    /// Sends a few bytes on a socket that is full, by making it larger for a moment.
    pub fn send_past_limit(&self, bytes: &[u8]) -> Result<usize, SendError> {
        let fd = self.fd().ok_or(SendError::Closed)?;
        let capacity = sys::capacity(fd);
        sys::set_capacity(fd, capacity + RESERVE);
        let outcome = sys::send(fd, bytes);
        sys::set_capacity(fd, capacity);
        outcome
    }

    /// Fills `bytes` from the host. What never comes is zeros, which Arm NN ignores; an error would abort it.
    pub fn receive(&self, bytes: &mut [u8]) {
        bytes.fill(0);
        if let Some(fd) = self.fd() {
            sys::receive_all(fd, bytes);
        }
    }

    /// Waits a short while for a command or, if `wants_room`, for room to send.
    pub fn wait(&self, wants_room: bool) -> Event {
        let Some(fd) = self.fd() else {
            return Event::Closed;
        };
        let room = if wants_room { POLLOUT } else { 0 };
        match sys::poll(fd, POLLIN | POLLRDHUP | room, POLL_PERIOD) {
            0 => Event::Nothing,
            _ if self.fd().is_none() => Event::Closed,
            events if events & !(POLLIN | POLLOUT) != 0 => Event::Closed,
            POLLOUT => Event::Room,
            _ => Event::Command,
        }
    }
}
