//! Switching profiling on as a runtime is created, without changing the application's own options.
//!
//! The profiling service gets a copy of the options, in [`configure`]. But before that, Arm NN shows the
//! application's options to each backend, and an NPU's backend offers its counters only if profiling is on
//! there. So [`create`] switches it on in place, and it is switched off again once the backends have seen it.

use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use core::time::Duration;

use crate::armnn::{self, Object};
use crate::contract::Verdict;
use crate::host;
use crate::lock::Lock;
use crate::options::Options;
use crate::runtime::Runtime;
use crate::unwind::{Cleanup, with_cleanup};

/// Threads may share one options object, so they take turns at changing it.
static TURN: Lock = Lock::new();
/// Backends take milliseconds to start. The limit avoids a deadlock when the other thread needs the loader's lock,
/// and ours holds that because it is in a plug-in's constructor.
const PATIENCE: Duration = Duration::from_secs(1);
/// The options in which the holder of [`TURN`] has switched profiling on; null if none.
static SWITCHED_ON: AtomicPtr<Options> = AtomicPtr::new(ptr::null_mut());

/// Runs `create_raw`, with profiling on in `creation_options` until the service is configured.
///
/// # Safety
/// `creation_options` must point to a live `IRuntime::CreationOptions`, of any release.
pub unsafe fn create(creation_options: *mut u8, create_raw: impl FnOnce() -> Object) -> Object {
    if !armnn::is_known() {
        host::tell(Verdict::UnknownBuild);
        return create_raw();
    }
    if !TURN.take(PATIENCE) {
        return create_raw();
    }

    // SAFETY: releases before 20.08 are not known. The options hold strings, so they are not in read-only memory.
    unsafe {
        // A timeline without profiling is the application's mistake. Arm NN throws over it, and we must not hide that.
        if let Some(options) = Options::find(creation_options)
            && (*options).is_enabled == 0
            && (*options).has_timeline == 0
            && ((*options).is_file_only() || host::address().is_taken())
        {
            SWITCHED_ON.store(options, Relaxed);
            (*options).is_enabled = 1;
        }
    }
    with_cleanup::<EndTurn, _>(create_raw)
}

struct EndTurn;

impl Cleanup for EndTurn {
    fn run() {
        end_turn();
    }
}

/// Puts the application's options back as they were. True if this thread had changed them.
fn end_turn() -> bool {
    if !TURN.is_mine() {
        return false;
    }
    let options = SWITCHED_ON.swap(ptr::null_mut(), Relaxed);
    if !options.is_null() {
        // SAFETY: this thread is still inside the call that was given the options.
        unsafe { (*options).is_enabled = 0 };
    }
    TURN.release();
    !options.is_null()
}

/// In a forked child: forgets a creation that another thread of the parent was in the middle of.
pub fn forget_other_threads() {
    TURN.reset();
    TURN.take(Duration::ZERO);
    end_turn();
}

/// Runs `configure_service` on a copy of `options`, with profiling on if there is anywhere to send it.
///
/// # Safety
/// `options` must point to the live profiling options of a release from 20.08 on.
pub unsafe fn configure<T>(
    service: Object,
    options: *const Options,
    configure_service: impl FnOnce(*const Options) -> T,
) -> T {
    let was_switched_on = end_turn();
    if !armnn::is_known() {
        return configure_service(options);
    }
    // SAFETY: the caller vouches for the memory.
    if !unsafe { Options::are_at(options) } {
        host::tell(Verdict::UnknownOptions);
        return configure_service(options);
    }
    // SAFETY: the layout has been checked.
    let mut copy = unsafe { (*options).copy() };
    if was_switched_on {
        copy.options.is_enabled = 0;
    }

    let Some(runtime) = Runtime::being_created() else {
        host::tell(Verdict::TooManyRuntimes);
        return configure_service(&copy.options);
    };
    let is_file_only = copy.options.is_file_only();
    if !is_file_only && !runtime.socket.dial() {
        runtime.leave();
        return configure_service(&copy.options);
    }

    // Arm NN waits for the acknowledgement by itself only if the application asked for profiling.
    let must_await_ack = copy.options.is_enabled == 0;
    copy.options.is_enabled = 1;
    copy.options.has_timeline |= u8::from(host::wants_timeline());
    host::tell(if is_file_only {
        Verdict::FileOnly
    } else {
        Verdict::Profiled
    });
    runtime.start_profiling(service);
    let state = configure_service(&copy.options);
    runtime.finish_creation();
    if must_await_ack && runtime.is_connected() {
        armnn::await_ack(service);
    }
    state
}
