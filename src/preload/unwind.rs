//! Cleaning up when a C++ exception passes through a hook.
//!
//! Rust would run destructors for such an exception only with `C-unwind` and `panic=unwind`. Those would load
//! libgcc_s into every process, ahead of the program's own copy. So we name a personality routine instead:
//! the function that the unwinder calls for a frame as the exception passes it.

use core::ffi::c_int;

/// Work that must be done after a call into Arm NN, whether the call returns or throws.
pub trait Cleanup {
    fn run();
}

/// Makes the call, and then runs `C`.
#[inline(never)]
pub fn with_cleanup<C: Cleanup, T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: the directive emits no instruction. 0x1b says that the address is 32 bits, and relative.
    #[cfg(target_pointer_width = "64")]
    unsafe {
        core::arch::asm!(".cfi_personality 0x1b, {}", sym personality::<C>);
    }
    let result = call();
    C::run();
    result
}

/// The unwinder calls this twice: while it searches for a handler, and when it removes the frame.
#[cfg(target_pointer_width = "64")]
extern "C" fn personality<C: Cleanup>(_version: c_int, actions: c_int) -> c_int {
    const CLEANUP_PHASE: c_int = 2;
    const CONTINUE_UNWIND: c_int = 8;
    if actions & CLEANUP_PHASE != 0 {
        C::run();
    }
    CONTINUE_UNWIND
}
