//! Deciding, as each Arm NN runtime is created, whether this process is profiled.

use core::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::contract::{ARMNN_NAME, SOCKET_VARIABLE, TIMELINE_VARIABLE, VERDICT_SUFFIX, Verdict};
use crate::lookup::{self, Symbol};
use crate::options::ProfilingOptions;
use crate::sys::{self, Address};
use crate::{backlog, socket};

/// The process in which profiling was switched on; 0 if none.
static PROFILED_PID: AtomicI32 = AtomicI32::new(0);

static BUFFER_VTABLES: [Symbol; 2] = [
    Symbol::new("_ZTVN5armnn9profiling13BufferManagerE\0"),
    Symbol::new("_ZTVN3arm4pipe13BufferManagerE\0"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    /// Every call is passed on unchanged.
    Untouched,
    Profiled,
    /// A child of a profiled process. It has the parent's runtime, without the threads that serve it.
    Forked,
}

pub fn state() -> State {
    match PROFILED_PID.load(Relaxed) {
        0 => State::Untouched,
        pid if pid == sys::getpid() => State::Profiled,
        _ => State::Forked,
    }
}

/// Where the host listens.
pub fn host_address() -> Address {
    Address::new(&[host_name()])
}

fn host_name() -> &'static [u8] {
    sys::variable(SOCKET_VARIABLE).unwrap_or(ARMNN_NAME.as_bytes())
}

/// Switches profiling on if that is safe, and tells the console.
///
/// # Safety
/// `creation_options` must point to a live `IRuntime::CreationOptions`, of any release.
pub unsafe fn profile(creation_options: *mut u8) {
    let tell = |verdict: Verdict| {
        Address::new(&[host_name(), VERDICT_SUFFIX.as_bytes()]).post(&[verdict as u8])
    };
    let Some(options) = ProfilingOptions::find(creation_options) else {
        return tell(Verdict::UnknownOptions);
    };
    if !buffers_call_us() {
        return tell(Verdict::UnknownBuffers);
    }
    // With no host, Arm NN would hold the application up for three seconds.
    if !options.is_file_only && !host_address().is_taken() {
        if state() == State::Forked {
            PROFILED_PID.store(0, Relaxed);
        }
        return;
    }

    if PROFILED_PID.swap(sys::getpid(), Relaxed) != sys::getpid() {
        backlog::reset();
        socket::prepare();
    }
    // SAFETY: the caller keeps the options alive.
    unsafe { options.switch_on(sys::variable(TIMELINE_VARIABLE).is_some()) };
    tell(if options.is_file_only {
        Verdict::FileOnly
    } else {
        Verdict::Profiled
    });
}

/// Whether `BufferManager`'s `Commit` and `MarkRead` lead here. With `-Bsymbolic` they do not.
fn buffers_call_us() -> bool {
    const SLOTS: usize = 11;
    const WORD: usize = size_of::<usize>();
    let vtable = BUFFER_VTABLES.iter().find_map(Symbol::nearby);
    let Some(slots) =
        vtable.and_then(|vtable| sys::peek::<{ SLOTS * WORD }>(vtable.as_ptr().cast()))
    else {
        return false;
    };
    slots
        .as_chunks::<WORD>()
        .0
        .iter()
        .filter(|slot| lookup::is_ours(usize::from_ne_bytes(**slot)))
        .count()
        == 2
}

/// Lets the last packets leave, when a program exits without destroying its runtime.
extern "C" fn drain_at_exit() {
    if state() == State::Profiled {
        backlog::drain();
    }
}

// SAFETY: the section holds pointers to functions without arguments, which run at exit.
#[unsafe(link_section = ".fini_array")]
#[used]
static AT_EXIT: extern "C" fn() = drain_at_exit;
