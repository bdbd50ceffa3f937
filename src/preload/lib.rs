//! The library that `gatorscope -- PROGRAM` preloads. It switches Arm NN's profiling on, and mends
//! what loses packets or harms the application once it is on.
//!
//! `build.rs` compiles it by itself, and the binary carries the result. It is loaded into every
//! process that the program starts, so it needs only the C library, runs nothing at load time, and
//! passes every call on unchanged until it has recognised an Arm NN.

#![cfg_attr(not(test), no_std)]

mod backlog;
mod contract;
mod hooks;
mod labels;
mod lookup;
mod options;
mod runtime;
mod socket;
mod sys;

#[cfg(not(test))]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    sys::abort()
}
