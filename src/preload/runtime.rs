//! What we know about each Arm NN runtime that we profile.
//!
//! Each hook gets only one part of a runtime, such as its buffer manager or its socket. A fixed table leads
//! from any part to the rest. The parts are entered by the creating thread, as Arm NN makes them.

use core::ffi::c_void;
use core::ptr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicUsize};
use core::time::Duration;

use crate::armnn::{self, Object};
use crate::contract::Verdict;
use crate::lock::Lock;
use crate::outbox::{self, Outbox};
use crate::socket::{Event, Socket};
use crate::sys::{self, Fd, Semaphore};
use crate::unwind::{Cleanup, with_cleanup};
use crate::{batch, host};

/// As many as the console takes connections.
const MAX_RUNTIMES: usize = 1024;
/// Longer than any holder of a runtime's lock waits for the host.
const LOCK_PATIENCE: Duration = outbox::PATIENCE.saturating_mul(10);

static TABLE: [Runtime; MAX_RUNTIMES] = [const { Runtime::new() }; MAX_RUNTIMES];
/// How many entries have ever been used. It is 0 in a process without Arm NN, where searches cost nothing.
static USED: AtomicUsize = AtomicUsize::new(0);

pub struct Runtime {
    /// The `BufferManager`, which lives as long as the runtime. Null if this entry is free.
    manager: AtomicPtr<c_void>,
    /// The thread that is creating the runtime, or 0 once that is done.
    creator: AtomicUsize,
    /// The `ProfilingService`. Null until we have decided to profile this runtime.
    service: AtomicPtr<c_void>,
    /// The process in which the service's threads run.
    process: AtomicI32,
    has_told_of_fork: AtomicBool,
    /// The `SendThread`, and its `IProfilingConnection` while packets may be written to that.
    sender: AtomicPtr<c_void>,
    connection: AtomicPtr<c_void>,
    /// Guards writing: the connection, the outbox, and closing the socket.
    lock: Lock,
    pub socket: Socket,
    outbox: Outbox,
    /// Posted when the runtime is destroyed, to wake a command thread that has no socket to wait on.
    stopping: Semaphore,
    is_stopping: AtomicBool,
}

fn all() -> impl Iterator<Item = &'static Runtime> {
    TABLE.iter().take(USED.load(Acquire))
}

impl Runtime {
    const fn new() -> Self {
        Self {
            manager: AtomicPtr::new(ptr::null_mut()),
            creator: AtomicUsize::new(0),
            service: AtomicPtr::new(ptr::null_mut()),
            process: AtomicI32::new(0),
            has_told_of_fork: AtomicBool::new(false),
            sender: AtomicPtr::new(ptr::null_mut()),
            connection: AtomicPtr::new(ptr::null_mut()),
            lock: Lock::new(),
            socket: Socket::new(),
            outbox: Outbox::new(),
            stopping: Semaphore::new(),
            is_stopping: AtomicBool::new(false),
        }
    }

    /// Enters the runtime that this thread is creating, if the table has room.
    pub fn enter(manager: Object) {
        // This thread's last creation may have ended in an exception.
        if let Some(abandoned) = Self::being_created() {
            abandoned.leave();
        }
        for (index, runtime) in TABLE.iter().enumerate() {
            let free = ptr::null_mut();
            if runtime
                .manager
                .compare_exchange(free, manager, AcqRel, Relaxed)
                .is_ok()
            {
                runtime.creator.store(sys::thread(), Relaxed);
                USED.fetch_max(index + 1, Release);
                return;
            }
        }
    }

    /// Frees the entry of a runtime that we will not profile, or whose threads have ended.
    pub fn leave(&self) {
        self.locked(|| {
            self.outbox.clear();
            self.socket.close();
        });
        batch::forget(self.stand_in());
        self.creator.store(0, Relaxed);
        self.service.store(ptr::null_mut(), Relaxed);
        self.sender.store(ptr::null_mut(), Relaxed);
        self.connection.store(ptr::null_mut(), Relaxed);
        self.manager.store(ptr::null_mut(), Release);
    }

    pub fn being_created() -> Option<&'static Self> {
        all().find(|runtime| runtime.creator.load(Relaxed) == sys::thread())
    }

    pub fn with_manager(manager: Object) -> Option<&'static Self> {
        all().find(|runtime| runtime.manager.load(Relaxed) == manager && runtime.is_profiled())
    }

    pub fn with_service(service: Object) -> Option<&'static Self> {
        all().find(|runtime| runtime.service.load(Relaxed) == service)
    }

    pub fn with_sender(sender: Object) -> Option<&'static Self> {
        all().find(|runtime| runtime.sender.load(Relaxed) == sender)
    }

    /// What Arm NN is given in place of the socket's descriptor. No real descriptor has so high a number,
    /// so Arm NN cannot touch a file of the application's, even one that has taken the socket's number.
    pub fn stand_in(&self) -> Fd {
        let index = TABLE
            .iter()
            .take_while(|other| !ptr::eq(*other, self))
            .count();
        Fd(i32::MAX - index as i32)
    }

    pub fn with_stand_in(fd: Fd) -> Option<&'static Self> {
        TABLE.get(i32::MAX.abs_diff(fd.0) as usize)
    }

    pub fn start_profiling(&self, service: Object) {
        self.stopping.reset();
        self.is_stopping.store(false, Relaxed);
        self.has_told_of_fork.store(false, Relaxed);
        self.process.store(sys::getpid(), Relaxed);
        self.service.store(service, Release);
    }

    /// From here on, packets go straight to `connection`.
    pub fn connect(&self, sender: Object, connection: Object) {
        self.sender.store(sender, Relaxed);
        self.connection.store(connection, Release);
    }

    /// Arm NN is about to destroy the connection.
    pub fn disconnect(&self) {
        self.locked(|| self.connection.store(ptr::null_mut(), Relaxed));
    }

    pub fn finish_creation(&self) {
        self.creator.store(0, Relaxed);
    }

    pub fn is_profiled(&self) -> bool {
        !self.service.load(Acquire).is_null()
    }

    pub fn is_connected(&self) -> bool {
        !self.connection.load(Acquire).is_null()
    }

    /// Whether this is a forked child's copy of a profiled runtime. The copy has none of the runtime's
    /// threads, and any lock that one of them held at the fork stays locked.
    pub fn is_inherited(&self) -> bool {
        self.is_profiled() && self.process.load(Relaxed) != batch::process_id()
    }

    pub fn tell_of_fork_once(&self) {
        if !self.has_told_of_fork.swap(true, Relaxed) {
            host::tell(Verdict::Inherited);
        }
    }

    /// Writes a packet on the caller's thread, so that the kernel has each finished inference even if the process ends at once.
    pub fn write(&self, packet: &[u8]) {
        self.locked(|| {
            let connection = self.connection.load(Acquire);
            if !connection.is_null() {
                // SAFETY: `disconnect` takes the lock before the connection is destroyed.
                unsafe { armnn::write_packet(connection, packet) };
            }
        });
    }

    /// The last step of [`write`](Self::write), which Arm NN's connection calls back.
    pub fn send(&self, packet: &[u8]) {
        if self.lock.is_mine() {
            batch::add_or_send(self.stand_in(), packet, |bytes| {
                self.outbox.send(&self.socket, bytes);
            });
        }
    }

    /// Sends this thread's batch, if its inference has ended.
    pub fn finish_batch() {
        batch::finish(|stand_in, bytes| {
            if let Some(runtime) = Self::with_stand_in(stand_in)
                && !runtime.is_inherited()
            {
                runtime.locked(|| runtime.outbox.send(&runtime.socket, bytes));
                runtime.socket.tell_if_lost();
            }
        });
    }

    /// Waits until the host has sent a command. False once the runtime is being destroyed.
    ///
    /// Arm NN 20.08 aborts if it finds the socket closed. So we never report that, and only go on waiting.
    pub fn await_command(&self) -> bool {
        while !self.is_stopping.load(Acquire) {
            match self.socket.wait(!self.outbox.is_empty()) {
                Event::Command => return true,
                Event::Room => self.locked(|| self.outbox.flush(&self.socket)),
                Event::Nothing => {}
                Event::Closed if self.is_stopping.load(Acquire) => {}
                Event::Closed => {
                    self.locked(|| {
                        self.outbox.clear();
                        self.socket.close_stream();
                    });
                    self.stopping.wait();
                }
            }
        }
        // Arm NN asks again at once until its own flag is set, which would keep the destroying thread off the core.
        sys::nap();
        false
    }

    /// Sends what is held back, and wakes the command thread, for which Arm NN would wait up to a second.
    pub fn stop(&self) {
        // A signal handler that calls `exit` never returns to the write that it interrupted.
        self.lock.release();
        self.drain();
        self.is_stopping.store(true, Release);
        self.stopping.post();
        self.locked(|| self.socket.stop_reading());
        self.socket.tell_if_lost();
    }

    fn drain(&self) {
        self.locked(|| self.outbox.drain(&self.socket));
        self.socket.tell_if_lost();
    }

    /// Runs `work` with the lock. The work is skipped if a signal handler has interrupted this thread's own.
    fn locked(&self, work: impl FnOnce()) {
        // An inference has no cancellation point, and our system calls must not add one.
        sys::without_cancellation(|| {
            if self.lock.take(LOCK_PATIENCE) {
                with_cleanup::<Unlock, _>(work);
            }
        });
    }
}

struct Unlock;

impl Cleanup for Unlock {
    fn run() {
        for runtime in all() {
            runtime.lock.release();
        }
    }
}

/// In a forked child: closes the parent's sockets, so that the host sees the parent end when it does.
pub fn disown_all() {
    batch::reset();
    for runtime in all() {
        runtime.process.store(0, Relaxed);
        runtime.creator.store(0, Relaxed);
        runtime.lock.reset();
        runtime.socket.disown();
    }
}

/// Lets held packets leave, when a program exits without destroying its runtime.
extern "C" fn drain_at_exit() {
    for runtime in all().filter(|runtime| !runtime.is_inherited()) {
        runtime.drain();
    }
}

// SAFETY: the section holds pointers to functions without arguments, which run at exit.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = drain_at_exit;
