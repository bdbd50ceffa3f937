//! The few calls into the C library, each behind a safe function. Values are Linux's generic ones.

use core::ffi::{CStr, c_char, c_int, c_uint, c_ulong, c_void};
use core::ptr;

pub const POLLIN: i16 = 0x1;
pub const POLLOUT: i16 = 0x4;
pub const POLLRDHUP: i16 = 0x2000;

const AF_UNIX: u16 = 1;
const SOCK_STREAM: c_int = 1;
const SOCK_DGRAM: c_int = 2;
const CLOEXEC: c_int = 0o2_000_000;
const NONBLOCK: c_int = 0o4000;
const MSG_DONTWAIT: c_int = 0x40;
const MSG_NOSIGNAL: c_int = 0x4000;
const SOL_SOCKET: c_int = 1;
const SO_SNDBUF: c_int = 7;
const EAGAIN: c_int = 11;
const EADDRINUSE: c_int = 98;

/// A file descriptor.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Fd(pub c_int);

/// `struct pollfd`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct PollFd {
    pub fd: Fd,
    pub events: i16,
    pub returned: i16,
}

/// `struct sockaddr_un`, for an abstract name that is padded to its full size.
#[derive(PartialEq, Eq)]
#[repr(C)]
pub struct Address {
    family: u16,
    path: [u8; 108],
}

/// Why bytes were not sent.
pub enum SendError {
    Full,
    Closed,
}

#[link(name = "c")]
unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn getpid() -> c_int;
    safe fn usleep(micros: c_uint) -> c_int;
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> Fd;
    safe fn eventfd(count: c_uint, flags: c_int) -> Fd;
    safe fn pipe2(ends: &mut [Fd; 2], flags: c_int) -> c_int;
    safe fn eventfd_write(fd: Fd, count: u64) -> c_int;
    safe fn eventfd_read(fd: Fd, count: &mut u64) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    fn close(fd: Fd) -> c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn read(fd: Fd, bytes: *mut c_void, len: usize) -> isize;
    fn write(fd: Fd, bytes: *const c_void, len: usize) -> isize;
    fn bind(fd: Fd, address: &Address, len: u32) -> c_int;
    fn sendto(
        fd: Fd,
        bytes: *const u8,
        len: usize,
        flags: c_int,
        to: *const Address,
        to_len: u32,
    ) -> isize;
    fn getsockopt(fd: Fd, level: c_int, name: c_int, value: &mut c_int, len: &mut u32) -> c_int;
    fn setsockopt(fd: Fd, level: c_int, name: c_int, value: &c_int, len: u32) -> c_int;
    #[link_name = "poll"]
    fn poll_raw(fds: *mut PollFd, count: c_ulong, millis: c_int) -> c_int;
}

/// A descriptor that this file opened, and closes.
struct Owned(Fd);

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: nothing else has seen the descriptor.
        unsafe { close(self.0) };
    }
}

impl Address {
    pub const LEN: u32 = size_of::<Self>() as u32;

    /// The name is `parts` joined, and cut to fit.
    pub fn new(parts: &[&[u8]]) -> Self {
        let mut path = [0; 108];
        for (place, byte) in path.iter_mut().skip(1).zip(parts.iter().copied().flatten()) {
            *place = *byte;
        }
        Self {
            family: AF_UNIX,
            path,
        }
    }

    /// A copy of a caller's address, if it can be read.
    pub fn at(address: *const Self) -> Option<Self> {
        let [low, high, path @ ..] = peek::<{ size_of::<Self>() }>(address.cast())?;
        Some(Self {
            family: u16::from_ne_bytes([low, high]),
            path,
        })
    }

    /// Whether something listens here. Dialling it to find out would show there as a target.
    pub fn is_taken(&self) -> bool {
        let probe = Owned(socket(AF_UNIX.into(), SOCK_STREAM | CLOEXEC, 0));
        // SAFETY: the length is that of the address.
        unsafe { bind(probe.0, self, Self::LEN) < 0 && errno() == EADDRINUSE }
    }

    /// Sends a datagram, if anything is there to take it at once.
    pub fn post(&self, bytes: &[u8]) {
        let sender = Owned(socket(AF_UNIX.into(), SOCK_DGRAM | CLOEXEC, 0));
        // SAFETY: each length is that of the thing before it.
        unsafe {
            sendto(
                sender.0,
                bytes.as_ptr(),
                bytes.len(),
                MSG_DONTWAIT,
                self,
                Self::LEN,
            )
        };
    }
}

fn errno() -> c_int {
    // SAFETY: it points to this thread's errno.
    unsafe { *__errno_location() }
}

pub fn sleep_a_millisecond() {
    usleep(1000);
}

/// The value of an environment variable.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: getenv gives null or a string, and the C library never frees one that it has given.
    unsafe {
        let value = getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value).to_bytes())
    }
}

/// Copies memory that may not be there. The kernel does the reading, so it fails instead of faulting.
pub fn peek<const LEN: usize>(address: *const u8) -> Option<[u8; LEN]> {
    let mut ends = [Fd(-1); 2];
    pipe2(&mut ends, CLOEXEC | NONBLOCK);
    let [reader, writer] = ends.map(Owned);
    let mut copy = [0; LEN];
    // SAFETY: the kernel checks `address`, and `copy` has room for LEN bytes.
    let copied = unsafe {
        write(writer.0, address.cast(), LEN);
        read(reader.0, copy.as_mut_ptr().cast(), LEN)
    };
    (copied == LEN as isize).then_some(copy)
}

/// Sends what there is room for, without SIGPIPE, and returns how much that was.
pub fn send(fd: Fd, bytes: &[u8]) -> Result<usize, SendError> {
    // SAFETY: the length is that of the bytes, and there is no address.
    let sent = unsafe {
        sendto(
            fd,
            bytes.as_ptr(),
            bytes.len(),
            MSG_DONTWAIT | MSG_NOSIGNAL,
            ptr::null(),
            0,
        )
    };
    match usize::try_from(sent) {
        Ok(len) => Ok(len),
        Err(_) if errno() == EAGAIN => Err(SendError::Full),
        Err(_) => Err(SendError::Closed),
    }
}

/// Sends a few bytes on a socket that is full, by making it larger for a moment.
pub fn send_past_limit(fd: Fd, bytes: &[u8]) {
    let (mut size, mut len) = (0, size_of::<c_int>() as u32);
    // SAFETY: the option is an int, and `len` says so. The kernel doubles the value that is set.
    unsafe {
        if getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &mut size, &mut len) == 0 {
            setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, len);
            _ = send(fd, bytes);
            setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(size / 2), len);
        }
    }
}

/// Waits for any of `fds`. A signal ends the wait early, with nothing returned.
pub fn poll(fds: &mut [PollFd], millis: c_int) {
    // SAFETY: the count is that of the slice.
    unsafe { poll_raw(fds.as_mut_ptr(), fds.len() as c_ulong, millis) };
}

/// A descriptor that [`poll`] finds readable from [`raise_event`] until [`clear_event`].
pub fn new_event() -> Fd {
    eventfd(0, CLOEXEC | NONBLOCK)
}

pub fn raise_event(event: Fd) {
    eventfd_write(event, 1);
}

pub fn clear_event(event: Fd) {
    eventfd_read(event, &mut 0);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_is_not_there_reads_as_nothing() {
        assert_eq!(peek::<3>(b"abc".as_ptr()), Some(*b"abc"));
        assert_eq!(peek::<3>(ptr::without_provenance(8)), None);
    }
}
