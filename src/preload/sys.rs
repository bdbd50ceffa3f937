//! The few calls into the C library, each behind a safe function. Constants have Linux's generic values.

use core::cell::UnsafeCell;
use core::ffi::{CStr, c_char, c_int, c_long, c_uint, c_ulong};
use core::ptr;
use core::time::Duration;

pub const POLLIN: i16 = 0x1;
pub const POLLOUT: i16 = 0x4;
pub const POLLRDHUP: i16 = 0x2000;

const AF_UNIX: u16 = 1;
const SOCK_STREAM: c_int = 1;
const SOCK_DGRAM: c_int = 2;
const CLOEXEC: c_int = 0o2_000_000;
const NONBLOCK: c_int = 0o4000;
const MSG_DONTWAIT: c_int = 0x40;
const MSG_WAITALL: c_int = 0x100;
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
#[repr(C)]
pub struct PollFd {
    pub fd: Fd,
    pub events: i16,
    pub returned: i16,
}

/// `struct sockaddr_un`, for an abstract name that is padded to its full size.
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

/// `sigset_t`.
type Signals = [u64; 16];
type Handler = extern "C" fn();

#[link(name = "c")]
unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn getpid() -> c_int;
    pub safe fn malloc(len: usize) -> *mut u8;
    pub fn free(memory: *mut u8);
    pub fn close(fd: Fd) -> c_int;
    pub safe fn pthread_atfork(before: Handler, in_parent: Handler, in_child: Handler) -> c_int;
    #[link_name = "pthread_self"]
    pub safe fn thread() -> usize;
    safe fn pthread_setcancelstate(state: c_int, old: &mut c_int) -> c_int;
    safe fn pthread_sigmask(how: c_int, signals: &Signals, old: Option<&mut Signals>) -> c_int;
    safe fn sigfillset(signals: &mut Signals) -> c_int;
    safe fn sigdelset(signals: &mut Signals, signal: c_int) -> c_int;
    safe fn sem_init(semaphore: &Semaphore, is_shared: c_int, count: c_uint) -> c_int;
    safe fn sem_post(semaphore: &Semaphore) -> c_int;
    safe fn sem_wait(semaphore: &Semaphore) -> c_int;
    safe fn usleep(micros: c_uint) -> c_int;
    safe fn clock_gettime(clock: c_int, time: &mut [c_long; 2]) -> c_int;
    safe fn getdtablesize() -> c_int;
    safe fn socket(domain: c_int, kind: c_int, protocol: c_int) -> Fd;
    safe fn shutdown(fd: Fd, how: c_int) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    fn getenv(name: *const c_char) -> *const c_char;
    fn fcntl(fd: Fd, command: c_int, ...) -> c_int;
    fn bind(fd: Fd, address: &Address, len: u32) -> c_int;
    fn connect(fd: Fd, address: *const Address, len: u32) -> c_int;
    fn getsockname(fd: Fd, address: &mut [u8; 8], len: &mut u32) -> c_int;
    fn recv(fd: Fd, bytes: *mut u8, len: usize, flags: c_int) -> isize;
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
    fn poll_raw(fds: &mut PollFd, count: c_ulong, millis: c_int) -> c_int;
}

/// A socket that this file opened, and closes.
struct Owned(Fd);

impl Owned {
    fn new(kind: c_int) -> Self {
        Self(socket(AF_UNIX.into(), kind | CLOEXEC, 0))
    }

    /// A socket with a name by which to know it. It gets a high number, so that the application's own descriptors
    /// get the numbers that they would get without us. A much higher one would enlarge the table that every fork copies.
    fn lasting(kind: c_int) -> Option<Self> {
        const F_DUPFD_CLOEXEC: c_int = 1030;
        let lowest = (getdtablesize() / 4 * 3).clamp(3, 1024);
        let low = Self::new(kind);
        // SAFETY: the command takes an int.
        let high = Self(Fd(unsafe { fcntl(low.0, F_DUPFD_CLOEXEC, lowest) }));
        drop(low);
        // SAFETY: the length is less than the address's. Given only a family, `bind` makes a name up.
        let is_named = unsafe { bind(high.0, &Address::new(&[]), size_of::<u16>() as u32) == 0 };
        is_named.then_some(high)
    }

    fn keep(self) -> Fd {
        core::mem::ManuallyDrop::new(self).0
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: nothing else has seen the descriptor.
        unsafe { close(self.0) };
    }
}

impl Address {
    const LEN: u32 = size_of::<Self>() as u32;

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

    /// Whether something listens here. We try to take the name, because dialling would show there as a target.
    pub fn is_taken(&self) -> bool {
        let probe = Owned::new(SOCK_STREAM);
        // SAFETY: the length is that of the address.
        unsafe { bind(probe.0, self, Self::LEN) < 0 && errno() == EADDRINUSE }
    }

    /// Connects a socket that has a high number and a name of its own. Never waits.
    pub fn dial(&self) -> Option<Fd> {
        const F_SETFL: c_int = 4;
        let socket = Owned::lasting(SOCK_STREAM | NONBLOCK)?;
        // SAFETY: the length is that of the address, and the command takes an int.
        let is_connected =
            unsafe { connect(socket.0, self, Self::LEN) == 0 && fcntl(socket.0, F_SETFL, 0) == 0 };
        is_connected.then(|| socket.keep())
    }

    /// Sends a datagram, if anything is there to take it at once.
    pub fn post(&self, bytes: &[u8]) {
        self.post_from(Owned::new(SOCK_DGRAM).0, bytes);
    }

    pub fn post_from(&self, sender: Fd, bytes: &[u8]) {
        let (start, len) = (bytes.as_ptr(), bytes.len());
        // SAFETY: each length is that of the thing before it.
        unsafe { sendto(sender, start, len, MSG_DONTWAIT, self, Self::LEN) };
    }
}

/// A socket for [`Address::post_from`], which has a high number and a name of its own.
pub fn datagram_socket() -> Option<Fd> {
    Owned::lasting(SOCK_DGRAM).map(Owned::keep)
}

fn errno() -> c_int {
    // SAFETY: the pointer is to this thread's errno.
    unsafe { *__errno_location() }
}

/// The value of an environment variable.
pub fn variable(name: &CStr) -> Option<&'static [u8]> {
    // SAFETY: getenv gives null or a string, and the C library never frees one that it has given.
    unsafe {
        let value = getenv(name.as_ptr());
        (!value.is_null()).then(|| CStr::from_ptr(value).to_bytes())
    }
}

/// The name that the kernel has made up for a socket: the family, a NUL and five digits.
pub fn name_of(fd: Fd) -> Option<u64> {
    let (mut name, mut len) = ([0; 8], 8);
    // SAFETY: `len` is the room in `name`.
    let is_socket = unsafe { getsockname(fd, &mut name, &mut len) } == 0;
    (is_socket && len == 8).then_some(u64::from_ne_bytes(name))
}

/// Sends what there is room for, without SIGPIPE, and returns how much that was.
pub fn send(fd: Fd, bytes: &[u8]) -> Result<usize, SendError> {
    let flags = MSG_DONTWAIT | MSG_NOSIGNAL;
    // SAFETY: the length is that of the bytes, and there is no address.
    let sent = unsafe { sendto(fd, bytes.as_ptr(), bytes.len(), flags, ptr::null(), 0) };
    match usize::try_from(sent) {
        Ok(len) => Ok(len),
        Err(_) if errno() == EAGAIN => Err(SendError::Full),
        Err(_) => Err(SendError::Closed),
    }
}

/// Waits until `bytes` is full or the stream ends.
pub fn receive_all(fd: Fd, bytes: &mut [u8]) {
    // SAFETY: the length is that of the bytes.
    unsafe { recv(fd, bytes.as_mut_ptr(), bytes.len(), MSG_WAITALL) };
}

pub fn stop_reading(fd: Fd) {
    const SHUT_RD: c_int = 0;
    shutdown(fd, SHUT_RD);
}

/// How many bytes the kernel queues for a socket, with its own bookkeeping.
pub fn capacity(fd: Fd) -> usize {
    let (mut size, mut len) = (0, size_of::<c_int>() as u32);
    // SAFETY: the option is an int, and `len` says so.
    unsafe { getsockopt(fd, SOL_SOCKET, SO_SNDBUF, &mut size, &mut len) };
    size as usize
}

/// The system's limit may make the capacity smaller than asked.
pub fn set_capacity(fd: Fd, bytes: usize) {
    // The kernel doubles the value that is set.
    let size = (bytes / 2) as c_int;
    // SAFETY: the option is an int, and the length says so.
    unsafe { setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, size_of::<c_int>() as u32) };
}

/// Waits for any of `events`, and returns those that came. A signal ends the wait early.
pub fn poll(fd: Fd, events: i16, patience: Duration) -> i16 {
    let mut wait = PollFd {
        fd,
        events,
        returned: 0,
    };
    // SAFETY: the count is 1, and `wait` is one `pollfd`.
    unsafe { poll_raw(&mut wait, 1, patience.as_millis() as c_int + 1) };
    wait.returned
}

/// The time on the monotonic clock.
pub fn now() -> Duration {
    const CLOCK_MONOTONIC: c_int = 1;
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    Duration::from_secs(time[0] as u64).saturating_add(Duration::from_nanos(time[1] as u64))
}

pub struct Deadline(Duration);

impl Deadline {
    pub fn after(patience: Duration) -> Self {
        Self(now().saturating_add(patience))
    }

    pub fn left(&self) -> Duration {
        self.0.saturating_sub(now())
    }
}

pub const NAP_MICROS: c_uint = 50;

/// Gives the core to other threads for a moment.
pub fn nap() {
    usleep(NAP_MICROS);
}

pub fn without_cancellation(work: impl FnOnce()) {
    const DISABLE: c_int = 1;
    let mut before = 0;
    pthread_setcancelstate(DISABLE, &mut before);
    work();
    pthread_setcancelstate(before, &mut 0);
}

/// Stops this thread, and those that it starts, from taking signals that are sent to the process.
pub fn block_signals() {
    const SIG_BLOCK: c_int = 0;
    /// SIGILL, SIGTRAP, SIGBUS, SIGFPE, SIGSEGV and SIGSYS. A crash must still reach the application's handler.
    const FAULTS: [c_int; 6] = [4, 5, 7, 8, 11, 31];
    let mut signals = [0; 16];
    sigfillset(&mut signals);
    for fault in FAULTS {
        sigdelset(&mut signals, fault);
    }
    pthread_sigmask(SIG_BLOCK, &signals, None);
}

/// `sem_t`.
#[repr(C)]
pub struct Semaphore(UnsafeCell<[u64; 4]>);

// SAFETY: only the C library's semaphore functions touch the inside, and they are made for threads.
unsafe impl Sync for Semaphore {}

impl Semaphore {
    pub const fn new() -> Self {
        Self(UnsafeCell::new([0; 4]))
    }

    /// Must come before any other use.
    pub fn reset(&self) {
        sem_init(self, 0, 0);
    }

    pub fn post(&self) {
        sem_post(self);
    }

    pub fn wait(&self) {
        sem_wait(self);
    }
}
