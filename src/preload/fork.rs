//! Keeping a fork, and the unloading of a network, away from Arm NN's command thread.
//!
//! When the timeline is switched on late, that thread describes every loaded network. It reads the networks
//! without a lock, so none may be unloaded meanwhile. It also takes a lock for each guid, which a child that
//! was forked at that moment would find locked for ever.

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use core::time::Duration;

use crate::lock::Lock;
use crate::unwind::{Cleanup, with_cleanup};
use crate::{creation, runtime, sys};

static NETWORKS: Lock = Lock::new();
/// The largest descriptions take about a second, on top of any wait for the host.
const PATIENCE: Duration = Duration::from_secs(30);

/// Describes or unloads networks, while no other thread does that or forks.
pub fn exclusively<T>(work: impl FnOnce() -> T) -> T {
    if NETWORKS.take(PATIENCE) {
        with_cleanup::<Unlock, _>(work)
    } else {
        work()
    }
}

/// Whether this thread is describing or unloading networks.
pub fn is_exclusive() -> bool {
    NETWORKS.is_mine()
}

struct Unlock;

impl Cleanup for Unlock {
    fn run() {
        NETWORKS.release();
    }
}

/// Has the C library call us around every fork from now on.
pub fn watch() {
    extern "C" fn before() {
        NETWORKS.take(PATIENCE);
    }
    extern "C" fn in_parent() {
        NETWORKS.release();
    }
    extern "C" fn in_child() {
        NETWORKS.reset();
        creation::forget_other_threads();
        runtime::disown_all();
    }

    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if !IS_WATCHING.swap(true, Relaxed) {
        sys::pthread_atfork(before, in_parent, in_child);
    }
}
