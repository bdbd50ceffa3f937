//! Every symbol that this library defines, and what it does around the definition that it hides.
//!
//! A mangled name fixes its function's parameters, so passing the same ones on is sound in any release.
//! No hook is of a function that returns an object, because Rust cannot name that calling convention.

use core::ffi::{c_char, c_int, c_uint, c_ulong};
use core::mem::{self, MaybeUninit};
use core::slice;

use crate::armnn::{self, Object};
use crate::batch::thread_id;
use crate::contract::ASAN_OPTION;
use crate::lookup::{self, Symbol};
use crate::options::{CppString, Options};
use crate::runtime::Runtime;
use crate::sys::{self, Address, Fd, POLLIN, PollFd};
use crate::{batch, creation, fork, labels};

/// Exports each name as a call of the function before it, which gets the hidden definition as its last
/// argument. The static lists those definitions.
macro_rules! hooks {
    ($list:ident: $($function:ident $arguments:tt -> $returned:ty = $($name:literal),+;)+) => {
        static $list: &[&Symbol] = &[$($(hooks!(@one $function $arguments $returned, $name)),+),+];
    };
    (@one $function:ident ($($argument:ident: $type:ty),*) $returned:ty, $name:literal) => {{
        static SYMBOL: Symbol = Symbol::new(concat!($name, "\0"));

        // SAFETY: the signature is the one that the name stands for.
        #[unsafe(export_name = $name)]
        extern "C" fn hook($($argument: $type),*) -> $returned {
            $function($($argument,)* |$($argument),*| {
                // The caller was linked against a definition, so there is one.
                let Some(address) = SYMBOL.find() else { sys::abort() };
                // SAFETY: the definition has the same name, and so the same signature.
                let hidden: extern "C" fn($($type),*) -> $returned = unsafe { mem::transmute(address) };
                hidden($($argument),*)
            })
        }
        &SYMBOL
    }};
}

// Where two names differ in their namespace, the first is 20.08's and the second 23.08's.
hooks! { IN_ARMNN:
    create_runtime(options: Object) -> Object = "_ZN5armnn8IRuntime9CreateRawERKNS0_15CreationOptionsE";
    create_buffers(manager: Object, count: c_uint, size: c_uint) -> () =
        "_ZN5armnn9profiling13BufferManagerC1Ejj",
        "_ZN3arm4pipe13BufferManagerC1Ejj";
    configure(service: Object, options: *const Options, resets: bool) -> c_int =
        "_ZN5armnn9profiling16ProfilingService25ConfigureProfilingServiceERKNS_8IRuntime15CreationOptions24ExternalProfilingOptionsEb",
        "_ZN3arm4pipe16ProfilingService25ConfigureProfilingServiceERKNS0_16ProfilingOptionsEb";
    start_sender(sender: Object, connection: Object) -> () =
        "_ZN5armnn9profiling10SendThread5StartERNS0_20IProfilingConnectionE",
        "_ZN3arm4pipe10SendThread5StartERNS0_20IProfilingConnectionE";
    run_thread(owner: Object, connection: Object) -> () =
        "_ZN5armnn9profiling10SendThread4SendERNS0_20IProfilingConnectionE",
        "_ZN3arm4pipe10SendThread4SendERNS0_20IProfilingConnectionE",
        "_ZN5armnn9profiling14CommandHandler14HandleCommandsERNS0_20IProfilingConnectionE",
        "_ZN3arm4pipe14CommandHandler14HandleCommandsERNS0_20IProfilingConnectionE";

    service_state(service: Object) -> c_int =
        "_ZNK5armnn9profiling16ProfilingService15GetCurrentStateEv",
        "_ZNK3arm4pipe16ProfilingService15GetCurrentStateEv";
    declare_tensor(network: Object, layer: Object, tensor: Object, info: Object) -> () =
        "_ZN5armnn13LoadedNetwork12EnqueueInputERKNS_13BindableLayerEPNS_13ITensorHandleERKNS_10TensorInfoE",
        "_ZN5armnn13LoadedNetwork13EnqueueOutputERKNS_13BindableLayerEPNS_13ITensorHandleERKNS_10TensorInfoE";
    thread_id() -> c_int =
        "_ZN10armnnUtils7Threads18GetCurrentThreadIdEv",
        "_ZN3arm4pipe18GetCurrentThreadIdEv";
    commit_buffer(manager: Object, buffer: Object, len: c_uint, notifies: bool) -> () =
        "_ZN5armnn9profiling13BufferManager6CommitERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EEjb",
        "_ZN3arm4pipe13BufferManager6CommitERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EEjb";
    delete_writer(writer: Object) -> () =
        "_ZN5armnn9profiling18SendTimelinePacketD0Ev",
        "_ZN3arm4pipe18SendTimelinePacketD0Ev";
    send_label(writer: Object, guid: u64, text: &CppString) -> () =
        "_ZN5armnn9profiling18SendTimelinePacket29SendTimelineLabelBinaryPacketEmRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
        "_ZN3arm4pipe18SendTimelinePacket29SendTimelineLabelBinaryPacketEmRKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
    activate_timeline(handler: Object, packet: Object) -> () =
        "_ZN5armnn9profiling39ActivateTimelineReportingCommandHandlerclERKN3arm4pipe6PacketE",
        "_ZN3arm4pipe39ActivateTimelineReportingCommandHandlerclERKNS0_6PacketE";
    unload_network(runtime: Object, id: c_int) -> c_int =
        "_ZN5armnn7Runtime13UnloadNetworkEi",
        "_ZN5armnn11RuntimeImpl13UnloadNetworkEi";

    destroy_service(service: Object) -> () =
        "_ZN5armnn9profiling16ProfilingServiceD1Ev",
        "_ZN3arm4pipe16ProfilingServiceD0Ev";
    stop_sender(sender: Object, rethrows: bool) -> () =
        "_ZN5armnn9profiling10SendThread4StopEb",
        "_ZN3arm4pipe10SendThread4StopEb";

    set_non_blocking(fd: Fd) -> bool = "_ZN3arm4pipe14SetNonBlockingEi";
    poll_for_command(waits: *mut PollFd, count: c_ulong, millis: c_int) -> c_int = "_ZN3arm4pipe4PollEP6pollfdmi";
    read_command(fd: Fd, bytes: *mut u8, len: usize) -> isize = "_ZN3arm4pipe4ReadEiPvm";
    write_packet(fd: Fd, bytes: *const u8, len: usize) -> isize = "_ZN3arm4pipe5WriteEiPKvm";
    close_socket(fd: Fd) -> c_int = "_ZN3arm4pipe5CloseEi";
}

hooks! { IN_LIBC:
    open_socket(domain: c_int, kind: c_int, protocol: c_int) -> Fd = "socket";
    dial(fd: Fd, address: *const Address, len: u32) -> c_int = "connect";
}

/// A lookup takes the loader's lock. Left until the first `socket`, it would hang a thread that a plug-in's constructor waits for.
extern "C" fn find_libc() {
    for symbol in IN_LIBC {
        symbol.find();
    }
}

// SAFETY: the section holds pointers to functions that run as the library is loaded, and may ignore their arguments.
#[unsafe(link_section = ".init_array")]
#[used]
static AT_LOAD: extern "C" fn() = find_libc;

// The hooks that run while Arm NN creates a runtime, in the order in which they are called.

/// Either of the first two hooks can be the first call into a newly loaded Arm NN.
fn meet_armnn() {
    let anchor = c"_ZN5armnn8IRuntime9CreateRawERKNS0_15CreationOptionsE";
    lookup::refresh(anchor, IN_ARMNN.iter().copied().chain(armnn::symbols()));
    fork::watch();
}

fn create_runtime(options: Object, hidden: impl Fn(Object) -> Object) -> Object {
    meet_armnn();
    // SAFETY: the argument is a reference to the options.
    unsafe { creation::create(options.cast(), || hidden(options)) }
}

fn create_buffers(
    manager: Object,
    count: c_uint,
    size: c_uint,
    hidden: impl Fn(Object, c_uint, c_uint),
) {
    /// Each thread that is in an inference holds a buffer, and Arm NN throws when there are none left.
    /// It asks for 5, and lets the pool grow to three times what it asked for.
    const LEAST_BUFFERS: c_uint = 128;
    meet_armnn();
    hidden(manager, count.max(LEAST_BUFFERS), size);
    Runtime::enter(manager);
}

fn configure(
    service: Object,
    options: *const Options,
    resets: bool,
    hidden: impl Fn(Object, *const Options, bool) -> c_int,
) -> c_int {
    // SAFETY: the argument is a reference to the options.
    unsafe { creation::configure(service, options, |options| hidden(service, options, resets)) }
}

/// The runtime that we have connected to the host, and whose service this thread is configuring.
fn being_connected() -> Option<&'static Runtime> {
    Runtime::being_created().filter(|runtime| runtime.is_profiled())
}

/// Arm NN would dial a fixed name, on the lowest free descriptor. We have dialled for it already.
fn open_socket(
    domain: c_int,
    kind: c_int,
    protocol: c_int,
    hidden: impl Fn(c_int, c_int, c_int) -> Fd,
) -> Fd {
    being_connected().map_or_else(|| hidden(domain, kind, protocol), Runtime::stand_in)
}

fn dial(
    fd: Fd,
    address: *const Address,
    len: u32,
    hidden: impl Fn(Fd, *const Address, u32) -> c_int,
) -> c_int {
    if is_stand_in(fd) {
        0
    } else {
        hidden(fd, address, len)
    }
}

fn set_non_blocking(fd: Fd, hidden: impl Fn(Fd) -> bool) -> bool {
    is_stand_in(fd) || hidden(fd)
}

fn is_stand_in(fd: Fd) -> bool {
    Runtime::with_stand_in(fd).is_some_and(Runtime::is_profiled)
}

fn start_sender(sender: Object, connection: Object, hidden: impl Fn(Object, Object)) {
    if let Some(runtime) = being_connected() {
        runtime.connect(sender, connection);
    }
    hidden(sender, connection);
}

/// A signal that the application has blocked, so as to wait for it, must not land on a profiling thread.
fn run_thread(owner: Object, connection: Object, hidden: impl Fn(Object, Object)) {
    sys::block_signals();
    hidden(owner, connection);
}

// While a runtime lives.

/// Each inference asks this, and writes a timeline only if the service is active. A forked child is told that it is not.
fn service_state(service: Object, hidden: impl Fn(Object) -> c_int) -> c_int {
    const NOT_CONNECTED: c_int = 1;
    match Runtime::with_service(service) {
        Some(runtime) if runtime.is_inherited() => {
            runtime.tell_of_fork_once();
            NOT_CONNECTED
        }
        // The command thread asks too, as it describes the networks.
        Some(runtime) if !fork::is_exclusive() => {
            runtime.socket.tell_if_lost();
            hidden(service)
        }
        _ => hidden(service),
    }
}

/// An inference begins by declaring its inputs and outputs. A hook around the whole inference would be simpler,
/// but would add our frames to every call stack in it.
fn declare_tensor(
    network: Object,
    layer: Object,
    tensor: Object,
    info: Object,
    hidden: impl Fn(Object, Object, Object, Object),
) {
    batch::start(|| hidden(network, layer, tensor, info));
}

/// Arm NN would queue the packet for its sending thread, run out of buffers if that thread is behind,
/// and lose the queue if the process ends abruptly.
fn commit_buffer(
    manager: Object,
    buffer: Object,
    len: c_uint,
    notifies: bool,
    hidden: impl Fn(Object, Object, c_uint, bool),
) {
    let Some(runtime) = Runtime::with_manager(manager) else {
        return hidden(manager, buffer, len, notifies);
    };
    if !runtime.is_inherited() {
        // SAFETY: the buffer is being committed, and is released only afterwards.
        runtime.write(unsafe { armnn::packet_in(buffer, len) });
    }
    armnn::release_buffer(manager, buffer);
}

/// Arm NN drops some writers without a commit, which loses their messages and leaks their buffer.
fn delete_writer(writer: Object, hidden: impl Fn(Object)) {
    armnn::commit_writer(writer);
    Runtime::finish_batch();
    hidden(writer);
}

fn send_label(
    writer: Object,
    guid: u64,
    label: &CppString,
    hidden: impl Fn(Object, u64, &CppString),
) {
    // SAFETY: the name says that this is libstdc++'s string.
    let text = unsafe { slice::from_raw_parts(label.text, label.len) };
    match labels::respell(text, &mut [0; labels::MAX_LABEL + 1]) {
        Some(text) => {
            let respelled = CppString {
                text: text.as_ptr(),
                len: text.len(),
                inline: MaybeUninit::new([text.len(), 0]),
            };
            hidden(writer, guid, &respelled);
        }
        None => hidden(writer, guid, label),
    }
}

fn activate_timeline(handler: Object, packet: Object, hidden: impl Fn(Object, Object)) {
    fork::exclusively(|| hidden(handler, packet));
}

fn unload_network(runtime: Object, id: c_int, hidden: impl Fn(Object, c_int) -> c_int) -> c_int {
    fork::exclusively(|| hidden(runtime, id))
}

fn poll_for_command(
    waits: *mut PollFd,
    count: c_ulong,
    millis: c_int,
    hidden: impl Fn(*mut PollFd, c_ulong, c_int) -> c_int,
) -> c_int {
    // SAFETY: the caller says how many there are.
    if count == 1
        && let wait = unsafe { &mut *waits }
        && let Some(runtime) = Runtime::with_stand_in(wait.fd)
    {
        let has_command = runtime.await_command();
        wait.returned = if has_command { POLLIN } else { 0 };
        return has_command.into();
    }
    hidden(waits, count, millis)
}

fn read_command(
    fd: Fd,
    bytes: *mut u8,
    len: usize,
    hidden: impl Fn(Fd, *mut u8, usize) -> isize,
) -> isize {
    let Some(runtime) = Runtime::with_stand_in(fd) else {
        return hidden(fd, bytes, len);
    };
    // SAFETY: the caller asks for this many bytes to be written there, and has initialised them.
    runtime
        .socket
        .receive(unsafe { slice::from_raw_parts_mut(bytes, len) });
    len as isize
}

fn write_packet(
    fd: Fd,
    bytes: *const u8,
    len: usize,
    hidden: impl Fn(Fd, *const u8, usize) -> isize,
) -> isize {
    let Some(runtime) = Runtime::with_stand_in(fd) else {
        return hidden(fd, bytes, len);
    };
    // SAFETY: the caller asks for this many bytes to be read from there.
    runtime.send(unsafe { slice::from_raw_parts(bytes, len) });
    len as isize
}

// Destroying a runtime, in the order of the calls.

fn destroy_service(service: Object, hidden: impl Fn(Object)) {
    let Some(runtime) = Runtime::with_service(service) else {
        return hidden(service);
    };
    // In a forked child, the destructor would wait for ever for threads that stayed in the parent.
    if !runtime.is_inherited() {
        runtime.stop();
        hidden(service);
    }
    runtime.leave();
}

fn stop_sender(sender: Object, rethrows: bool, hidden: impl Fn(Object, bool)) {
    hidden(sender, rethrows);
    if let Some(runtime) = Runtime::with_sender(sender) {
        runtime.disconnect();
    }
}

/// The real socket is closed when the runtime leaves our table.
fn close_socket(fd: Fd, hidden: impl Fn(Fd) -> c_int) -> c_int {
    if is_stand_in(fd) { 0 } else { hidden(fd) }
}

/// For a program whose `ASAN_OPTIONS` is replaced by a script between the console and it.
// SAFETY: the signature is the one that AddressSanitizer declares.
#[unsafe(no_mangle)]
extern "C" fn __asan_default_options() -> *const c_char {
    ASAN_OPTION.as_ptr()
}
