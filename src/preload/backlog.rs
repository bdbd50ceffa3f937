//! The packets that wait for Arm NN's sending thread. Writers wait here, so none finds the pool empty.

use core::sync::atomic::{AtomicI64, AtomicU32, Ordering::Relaxed};

use crate::{socket, sys};

/// The buffers of 4 KiB to ask for, in place of 5. Arm NN lets its pool grow to three times this.
pub const BUFFERS: u32 = 512;
/// Writers wait beyond this many packets. The rest of the pool is for threads that are filling one.
const MOST_WAITING: i64 = 2 * BUFFERS as i64;
/// Longer than the sending thread can wait for the host.
const PATIENCE_MS: u32 = socket::PATIENCE_MS + 1000;

static COMMITTED: AtomicI64 = AtomicI64::new(0);
static SENT: AtomicI64 = AtomicI64::new(0);
/// How many networks are being described, after the timeline was switched on late.
static DESCRIBING: AtomicU32 = AtomicU32::new(0);

/// Counts a packet that is about to join the queue.
pub fn count_committed() {
    COMMITTED.fetch_add(1, Relaxed);
}

/// Counts a packet that has left it.
pub fn count_sent() {
    SENT.fetch_add(1, Relaxed);
}

pub fn wait_for_room() {
    wait_until_sent(COMMITTED.load(Relaxed) - MOST_WAITING);
}

/// Waits for the packets that are in the queue now.
pub fn drain() {
    wait_until_sent(COMMITTED.load(Relaxed));
}

/// Forgets the packets that will never be sent, such as a parent process's.
pub fn reset() {
    COMMITTED.store(SENT.load(Relaxed), Relaxed);
    DESCRIBING.store(0, Relaxed);
}

/// Runs `describe`, during which no network may be unloaded: Arm NN reads it without a lock.
pub fn while_describing(describe: impl FnOnce()) {
    DESCRIBING.fetch_add(1, Relaxed);
    describe();
    _ = DESCRIBING.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
}

/// Waits until no network is being described.
pub fn wait_for_descriptions() {
    // An exception skips the end of a description, while other threads may keep the queue moving.
    const MOST_MS: u32 = 30_000;
    let mut waited = 0;
    wait_while(|| {
        waited += 1;
        DESCRIBING.load(Relaxed) > 0 && waited < MOST_MS
    });
    DESCRIBING.store(0, Relaxed);
}

fn wait_until_sent(count: i64) {
    wait_while(|| SENT.load(Relaxed) < count);
}

/// Gives up when the queue stops moving.
fn wait_while(mut is_waiting: impl FnMut() -> bool) {
    let (mut sent, mut idle_ms) = (SENT.load(Relaxed), 0);
    while is_waiting() {
        sys::sleep_a_millisecond();
        let before = core::mem::replace(&mut sent, SENT.load(Relaxed));
        idle_ms = if sent == before { idle_ms + 1 } else { 0 };
        if idle_ms > PATIENCE_MS {
            return reset();
        }
    }
}
