//! Gathers the packets of one inference, so that one system call sends them as the inference ends.
//!
//! Arm NN writes a packet for each input and each output, and then one for every 4 KiB of events. Each send costs
//! the application about 5 us, and can wake the host. A crash loses only the batch of an inference that never ended.
//!
//! There is one batch, which belongs to one thread at a time. Other threads send each packet at once, so theirs can
//! overtake it. A thread whose inference throws before it runs keeps the batch until its next one.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};

use crate::sys::{self, Fd};
use crate::unwind::{Cleanup, with_cleanup};

/// The kernel takes up to this much either whole or not at all, as it does a single packet.
const CAPACITY: usize = 32 << 10;

/// The thread that has the batch, or 0. Only that thread touches the rest.
static OWNER: AtomicUsize = AtomicUsize::new(0);
/// The owner is declaring an input or an output, so the end of a timeline writer is not the end of the inference.
static IS_DECLARING: AtomicBool = AtomicBool::new(false);
/// The stand-in of the runtime that the packets are from, or 0 if that runtime has gone.
static RUNTIME: AtomicI32 = AtomicI32::new(0);
/// The owner's process and thread, or 0 until they are asked for.
static PROCESS_ID: AtomicI32 = AtomicI32::new(0);
static THREAD_ID: AtomicI32 = AtomicI32::new(0);
static LEN: AtomicUsize = AtomicUsize::new(0);
static BYTES: Bytes = Bytes(UnsafeCell::new([0; CAPACITY]));

struct Bytes(UnsafeCell<[u8; CAPACITY]>);

// SAFETY: only the owner touches the bytes.
unsafe impl Sync for Bytes {}

fn is_mine() -> bool {
    OWNER.load(Relaxed) == sys::thread()
}

/// `getpid`, which each packet asks for. Asking the kernel once for each batch is enough.
pub fn process_id() -> c_int {
    ask_once(&PROCESS_ID, || sys::getpid())
}

/// The same for `gettid`, which Arm NN asks for with each event.
pub fn thread_id(ask: impl FnOnce() -> c_int) -> c_int {
    ask_once(&THREAD_ID, ask)
}

fn ask_once(known: &AtomicI32, ask: impl FnOnce() -> c_int) -> c_int {
    if !is_mine() {
        return ask();
    }
    if known.load(Relaxed) == 0 {
        known.store(ask(), Relaxed);
    }
    known.load(Relaxed)
}

/// Runs `declare`, which declares an input or an output as an inference begins, and starts a batch with its packet.
pub fn start(declare: impl FnOnce()) {
    _ = OWNER.compare_exchange(0, sys::thread(), Acquire, Relaxed);
    if !is_mine() {
        return declare();
    }
    IS_DECLARING.store(true, Relaxed);
    with_cleanup::<Declared, _>(declare);
}

struct Declared;

impl Cleanup for Declared {
    fn run() {
        IS_DECLARING.store(false, Relaxed);
        // With the timeline off there is no packet, and no writer whose end would free the batch.
        if LEN.load(Relaxed) == 0 && is_mine() {
            reset();
        }
    }
}

/// Adds a packet to this thread's batch. If it has none, or there is no room, what cannot wait goes to `send`.
pub fn add_or_send(runtime: Fd, packet: &[u8], send: impl Fn(&[u8])) {
    if !is_mine() || LEN.load(Relaxed) > 0 && RUNTIME.load(Relaxed) != runtime.0 {
        return send(packet);
    }
    if LEN.load(Relaxed) + packet.len() > CAPACITY {
        take(&send);
    }

    let len = LEN.load(Relaxed);
    // SAFETY: this thread is the owner, and holds no other reference to the bytes.
    match unsafe { &mut *BYTES.0.get() }.get_mut(len..len + packet.len()) {
        Some(room) => {
            room.copy_from_slice(packet);
            RUNTIME.store(runtime.0, Relaxed);
            LEN.store(len + packet.len(), Relaxed);
        }
        None => send(packet),
    }
}

/// A timeline writer has ended. If that ends this thread's inference, its batch goes to `send`.
pub fn finish(send: impl FnOnce(Fd, &[u8])) {
    if is_mine() && !IS_DECLARING.load(Relaxed) {
        take(|bytes| send(Fd(RUNTIME.load(Relaxed)), bytes));
        reset();
    }
}

fn take(send: impl FnOnce(&[u8])) {
    // SAFETY: this thread is the owner, and does not change the bytes while it sends them.
    let bytes = unsafe { &*BYTES.0.get() };
    if let Some(batch @ [_, ..]) = bytes.get(..LEN.swap(0, Relaxed)) {
        send(batch);
    }
}

/// An inference that throws before it runs leaves its declarations in the batch. They must not reach a later runtime.
pub fn forget(runtime: Fd) {
    _ = RUNTIME.compare_exchange(runtime.0, 0, Relaxed, Relaxed);
}

/// Empties the batch and frees it for any thread. A forked child must do this too.
pub fn reset() {
    PROCESS_ID.store(0, Relaxed);
    THREAD_ID.store(0, Relaxed);
    LEN.store(0, Relaxed);
    OWNER.store(0, Release);
}
