//! Every symbol that this library defines, and what it does around the definition that it hides.
//!
//! A mangled name fixes its function's parameters, so calling on with the same ones is sound in any
//! release. No hook is of a function that returns an object, whose convention Rust cannot name.
//!
//! C++ exceptions unwind through these frames as through C: there are unwind tables, and nothing is
//! held across a call that would need dropping. Rust's own `C-unwind` would tie every process to
//! libgcc_s, ahead of the program's own copy.

use core::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use core::{mem, slice};

use crate::contract::{ARMNN_NAME, ASAN_OPTION};
use crate::lookup::Symbol;
use crate::runtime::{self, State, state};
use crate::sys::{self, Address, Fd, POLLIN, PollFd};
use crate::{backlog, labels, socket};

/// A C++ object, or a reference to one.
type Object = *mut c_void;

/// A libstdc++ `std::string`.
#[repr(C)]
struct CppString {
    text: *const u8,
    len: usize,
    capacity: [usize; 2],
}

/// Exports each name as a call of the function before it, with the hidden definition as the last
/// argument. `HIDDEN` lists those definitions.
macro_rules! hooks {
    ($($function:ident $arguments:tt -> $returned:ty = $($name:literal),+;)+) => {
        static HIDDEN: &[&Symbol] = &[$($(hooks!(@one $function $arguments $returned, $name)),+),+];
    };
    (@one $function:ident ($($argument:ident: $type:ty),+) $returned:ty, $name:literal) => {{
        static SYMBOL: Symbol = Symbol::new(concat!($name, "\0"));

        // SAFETY: the signature is the one that the name stands for.
        #[unsafe(export_name = $name)]
        extern "C" fn hook($($argument: $type),+) -> $returned {
            // The caller was linked against a definition, so there is one.
            let Some(address) = SYMBOL.anywhere() else { sys::abort() };
            // SAFETY: it has the same name, and so the same signature.
            let hidden: extern "C" fn($($type),+) -> $returned = unsafe { mem::transmute(address) };
            $function($($argument,)+ |$($argument),+| hidden($($argument),+))
        }
        &SYMBOL
    }};
}

// Where there are two names, the first is 20.08's and the second 23.08's.
hooks! {
    create_runtime(options: Object) -> Object = "_ZN5armnn8IRuntime9CreateRawERKNS0_15CreationOptionsE";
    destroy_runtime(runtime: Object) -> () = "_ZN5armnn8IRuntime7DestroyEPS0_";
    stop_commands(handler: Object) -> () =
        "_ZN5armnn9profiling14CommandHandler4StopEv",
        "_ZN3arm4pipe14CommandHandler4StopEv";
    create_buffers(manager: Object, count: c_uint, size: c_uint) -> () =
        "_ZN5armnn9profiling13BufferManagerC1Ejj",
        "_ZN3arm4pipe13BufferManagerC1Ejj";
    commit_buffer(manager: Object, buffer: Object, size: c_uint, notifies: bool) -> () =
        "_ZN5armnn9profiling13BufferManager6CommitERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EEjb",
        "_ZN3arm4pipe13BufferManager6CommitERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EEjb";
    mark_read(manager: Object, buffer: Object) -> () =
        "_ZN5armnn9profiling13BufferManager8MarkReadERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EE",
        "_ZN3arm4pipe13BufferManager8MarkReadERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EE";
    delete_writer(writer: Object) -> () =
        "_ZN5armnn9profiling18SendTimelinePacketD0Ev",
        "_ZN3arm4pipe18SendTimelinePacketD0Ev";
    send_label(writer: Object, guid: u64, text: &CppString) -> () =
        "_ZN5armnn9profiling18SendTimelinePacket29SendTimelineLabelBinaryPacketEmRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
        "_ZN3arm4pipe18SendTimelinePacket29SendTimelineLabelBinaryPacketEmRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
    describe_network(network: Object) -> () = "_ZN5armnn13LoadedNetwork20SendNetworkStructureEv";
    describe_network_to(network: Object, service: Object) -> () =
        "_ZN5armnn13LoadedNetwork20SendNetworkStructureERN3arm4pipe17IProfilingServiceE";
    unload_network(runtime: Object, id: c_int) -> c_int =
        "_ZN5armnn7Runtime13UnloadNetworkEi",
        "_ZN5armnn11RuntimeImpl13UnloadNetworkEi";
    write_packet(fd: Fd, bytes: *const u8, len: usize) -> isize = "_ZN3arm4pipe5WriteEiPKvm";
    poll_for_command(waits: *mut PollFd, count: c_ulong, millis: c_int) -> c_int = "_ZN3arm4pipe4PollEP6pollfdmi";
    dial(fd: Fd, address: *const Address, len: u32) -> c_int = "connect";
}

/// `BufferManager::Release`, which puts a buffer back unsent.
static RELEASE_BUFFER: [Symbol; 2] = [
    Symbol::new(
        "_ZN5armnn9profiling13BufferManager7ReleaseERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EE\0",
    ),
    Symbol::new(
        "_ZN3arm4pipe13BufferManager7ReleaseERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EE\0",
    ),
];
/// `SendTimelinePacket::Commit`, which does nothing if there is nothing to send.
static COMMIT_WRITER: [Symbol; 2] = [
    Symbol::new("_ZN5armnn9profiling18SendTimelinePacket6CommitEv\0"),
    Symbol::new("_ZN3arm4pipe18SendTimelinePacket6CommitEv\0"),
];

fn create_runtime(options: Object, hidden: impl Fn(Object) -> Object) -> Object {
    // Arm NN's threads must not need the loader's lock later: the thread that awaits them may hold it.
    for symbol in HIDDEN
        .iter()
        .copied()
        .chain(&RELEASE_BUFFER)
        .chain(&COMMIT_WRITER)
    {
        symbol.nearby();
    }
    // SAFETY: the argument is a reference to the options.
    unsafe { runtime::profile(options.cast()) };
    hidden(options)
}

fn destroy_runtime(runtime: Object, hidden: impl Fn(Object)) {
    match state() {
        State::Untouched => hidden(runtime),
        State::Profiled => {
            backlog::drain();
            hidden(runtime);
        }
        // Its destructor would wait for ever for threads that stayed in the parent.
        State::Forked => {}
    }
}

fn stop_commands(handler: Object, hidden: impl Fn(Object)) {
    if state() != State::Profiled {
        return hidden(handler);
    }
    backlog::drain();
    socket::while_stopping(|| hidden(handler));
}

fn create_buffers(
    manager: Object,
    count: c_uint,
    size: c_uint,
    hidden: impl Fn(Object, c_uint, c_uint),
) {
    let least = if state() == State::Profiled {
        backlog::BUFFERS
    } else {
        0
    };
    hidden(manager, count.max(least), size);
}

fn commit_buffer(
    manager: Object,
    buffer: Object,
    size: c_uint,
    notifies: bool,
    hidden: impl Fn(Object, Object, c_uint, bool),
) {
    match state() {
        State::Untouched => hidden(manager, buffer, size, notifies),
        State::Profiled => {
            backlog::count_committed();
            hidden(manager, buffer, size, notifies);
            // Only the sending thread commits without notifying, and it must not wait for itself.
            if notifies {
                backlog::wait_for_room();
            }
        }
        State::Forked => {
            if let Some(address) = RELEASE_BUFFER.iter().find_map(Symbol::nearby) {
                // SAFETY: the signature is the one that the name stands for.
                let release: extern "C" fn(Object, Object) = unsafe { mem::transmute(address) };
                release(manager, buffer);
            }
        }
    }
}

fn mark_read(manager: Object, buffer: Object, hidden: impl Fn(Object, Object)) {
    hidden(manager, buffer);
    backlog::count_sent();
}

/// Arm NN drops some writers without a commit, and their buffer never returns to the pool.
fn delete_writer(writer: Object, hidden: impl Fn(Object)) {
    if state() != State::Untouched
        && let Some(address) = COMMIT_WRITER.iter().find_map(Symbol::nearby)
    {
        // SAFETY: the signature is the one that the name stands for.
        let commit: extern "C" fn(Object) = unsafe { mem::transmute(address) };
        commit(writer);
    }
    hidden(writer);
}

fn send_label(
    writer: Object,
    guid: u64,
    label: &CppString,
    hidden: impl Fn(Object, u64, &CppString),
) {
    if state() == State::Untouched {
        return hidden(writer, guid, label);
    }
    // SAFETY: the name says that this is libstdc++'s string, which starts with these two fields.
    let text = unsafe { slice::from_raw_parts(label.text, label.len) };
    match labels::respell(text, &mut [0; labels::MAX_LABEL + 1]) {
        Some(text) => {
            let (text, len) = (text.as_ptr(), text.len());
            hidden(
                writer,
                guid,
                &CppString {
                    text,
                    len,
                    capacity: [len, 0],
                },
            );
        }
        None => hidden(writer, guid, label),
    }
}

fn describe_network(network: Object, hidden: impl Fn(Object)) {
    backlog::while_describing(|| hidden(network));
}

fn describe_network_to(network: Object, service: Object, hidden: impl Fn(Object, Object)) {
    backlog::while_describing(|| hidden(network, service));
}

fn unload_network(runtime: Object, id: c_int, hidden: impl Fn(Object, c_int) -> c_int) -> c_int {
    if state() == State::Profiled {
        backlog::wait_for_descriptions();
    }
    hidden(runtime, id)
}

fn write_packet(
    fd: Fd,
    bytes: *const u8,
    len: usize,
    hidden: impl Fn(Fd, *const u8, usize) -> isize,
) -> isize {
    if state() != State::Profiled || len == 0 {
        return hidden(fd, bytes, len);
    }
    // SAFETY: the caller asks for this many bytes to be read from there.
    let packet = unsafe { slice::from_raw_parts(bytes, len) };
    if socket::send_packet(fd, packet) {
        len as isize
    } else {
        -1
    }
}

fn poll_for_command(
    waits: *mut PollFd,
    count: c_ulong,
    millis: c_int,
    hidden: impl Fn(*mut PollFd, c_ulong, c_int) -> c_int,
) -> c_int {
    if state() != State::Profiled || count != 1 {
        return hidden(waits, count, millis);
    }
    // SAFETY: the caller says that there is one.
    let wait = unsafe { &mut *waits };
    let has_command = socket::await_command(wait.fd, millis);
    wait.returned = if has_command { POLLIN } else { 0 };
    has_command.into()
}

/// Arm NN's socket name is compiled in. This is what lets `-n` choose another.
fn dial(
    fd: Fd,
    address: *const Address,
    len: u32,
    hidden: impl Fn(Fd, *const Address, u32) -> c_int,
) -> c_int {
    let is_armnn = len == Address::LEN
        && state() == State::Profiled
        && Address::at(address) == Some(Address::new(&[ARMNN_NAME.as_bytes()]));
    if is_armnn {
        hidden(fd, &runtime::host_address(), len)
    } else {
        hidden(fd, address, len)
    }
}

/// For a program whose `ASAN_OPTIONS` is set by a script between the console and it.
// SAFETY: the signature is the one that AddressSanitizer declares.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    ASAN_OPTION.as_ptr()
}
