//! A lock that cannot hang the application.
//!
//! A plain mutex could. A signal handler that calls `exit` comes back into the library on a thread that
//! holds the lock, and a forked child inherits locks whose holders stayed in the parent.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::time::Duration;

use crate::sys;

/// Holds the id of the thread that has the lock, or 0.
pub struct Lock(AtomicUsize);

impl Lock {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    /// Fails if this thread has the lock already, or another keeps it for longer than `patience`.
    pub fn take(&self, patience: Duration) -> bool {
        let me = sys::thread();
        // Naps are counted in place of time, which also passes while a debugger has the whole process stopped.
        let mut naps_left = patience.as_micros() / u128::from(sys::NAP_MICROS);
        while let Err(holder) = self.0.compare_exchange(0, me, Acquire, Relaxed) {
            if holder == me || naps_left == 0 {
                return false;
            }
            naps_left -= 1;
            sys::nap();
        }
        true
    }

    pub fn is_mine(&self) -> bool {
        self.0.load(Relaxed) == sys::thread()
    }

    /// Does nothing unless this thread has the lock.
    pub fn release(&self) {
        if self.is_mine() {
            self.reset();
        }
    }

    /// Frees the lock whoever has it, as a forked child must.
    pub fn reset(&self) {
        self.0.store(0, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nobody_waits_for_ever_and_only_the_holder_releases() {
        let lock = Lock::new();
        assert!(lock.take(Duration::ZERO));
        assert!(!lock.take(Duration::from_secs(3600)));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                lock.release();
                assert!(!lock.take(Duration::from_millis(1)));
            });
        });
        lock.release();
        assert!(lock.take(Duration::ZERO));
    }
}
