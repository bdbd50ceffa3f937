//! The library that `gatorscope -- PROGRAM` preloads. It switches Arm NN's profiling on, and fixes
//! the faults that would then lose packets or harm the application.
//!
//! `build.rs` compiles the library by itself, and the binary carries the result. It is loaded into every
//! process that the program starts, so it needs only the C library and does next to nothing at load time.
//!
//! The rule for every hook is that the application behaves as it does alone: the library leaves no
//! descriptor, handle, lock, signal or setting that the application can notice.
//!
//! The library rests on two assumptions that the compiler cannot check:
//!
//! - C++ exceptions unwind through its frames, which Rust does not guarantee to work. It works because
//!   the frames have unwind tables and hold nothing that needs dropping. See `unwind.rs`.
//! - Its offsets into Arm NN's objects are those of 64-bit libstdc++. They are checked against each
//!   Arm NN before anything is changed, so another build runs unprofiled.

#![cfg_attr(not(test), no_std)]

mod armnn;
mod batch;
mod contract;
mod creation;
mod fork;
mod hooks;
mod host;
mod labels;
mod lock;
mod lookup;
mod options;
mod outbox;
mod runtime;
mod socket;
mod sys;
mod unwind;

#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::abort()
}
