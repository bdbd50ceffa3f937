//! The functions of Arm NN that we call and do not hook, and the check that an Arm NN is one that we know.

use core::ffi::{c_uint, c_void};
use core::ptr::NonNull;
use core::{mem, slice};

use crate::lookup::{self, Symbol};

/// A C++ object, or a reference to one.
pub type Object = *mut c_void;

/// The names of one thing in 20.08 and in 23.08, which moved profiling to another namespace.
type Names = [Symbol; 2];

macro_rules! names {
    ($prefix:literal, $rest:literal) => {
        [
            Symbol::new(concat!($prefix, "5armnn9profiling", $rest, "\0")),
            Symbol::new(concat!($prefix, "3arm4pipe", $rest, "\0")),
        ]
    };
}

static BUFFER_DATA: Names = names!("_ZN", "12PacketBuffer15GetWritableDataEv");
static RELEASE_BUFFER: Names = names!(
    "_ZN",
    "13BufferManager7ReleaseERSt10unique_ptrINS0_13IPacketBufferESt14default_deleteIS3_EE"
);
static COMMIT_WRITER: Names = names!("_ZN", "18SendTimelinePacket6CommitEv");
static AWAIT_ACK: Names = names!(
    "_ZN",
    "16ProfilingService33WaitForProfilingServiceActivationEj"
);
static WRITE_PACKET: Names = names!("_ZN", "25SocketProfilingConnection11WritePacketEPKhj");
static CONNECTION_VTABLE: Names = names!("_ZTVN", "25SocketProfilingConnectionE");
static MANAGER_VTABLE: Names = names!("_ZTVN", "13BufferManagerE");

static ALL: [&Names; 7] = [
    &BUFFER_DATA,
    &RELEASE_BUFFER,
    &COMMIT_WRITER,
    &AWAIT_ACK,
    &WRITE_PACKET,
    &CONNECTION_VTABLE,
    &MANAGER_VTABLE,
];

/// The place of `WritePacket` among a connection's virtual functions.
const WRITE_PACKET_SLOT: usize = 4;

pub fn symbols() -> impl Iterator<Item = &'static Symbol> {
    ALL.into_iter().flatten()
}

fn address(names: &Names) -> Option<NonNull<c_void>> {
    names.iter().find_map(Symbol::known)
}

/// Whether Arm NN has all that we call, and its calls to itself reach our hooks. With `-Bsymbolic` they do not.
pub fn is_known() -> bool {
    if !ALL.into_iter().all(|names| address(names).is_some()) {
        return false;
    }
    // Our hook of `Commit` comes after the two destructors and `Reserve`.
    let commit = virtual_function(&MANAGER_VTABLE, 3);
    let write_packet = virtual_function(&CONNECTION_VTABLE, WRITE_PACKET_SLOT);
    commit.is_some_and(|commit| lookup::is_ours(commit.addr().get()))
        && write_packet == address(&WRITE_PACKET)
}

fn virtual_function(vtable: &Names, slot: usize) -> Option<NonNull<c_void>> {
    /// A vtable starts with an offset and a pointer to its type.
    const HEADER_WORDS: usize = 2;
    let words = address(vtable)?.cast::<*mut c_void>();
    // SAFETY: both classes have had more virtual functions than this in every release.
    NonNull::new(unsafe { words.add(HEADER_WORDS + slot).read() })
}

/// Calls the function with those names, if Arm NN has it.
macro_rules! call {
    ($names:ident($($argument:ident: $type:ty),+) -> $returned:ty) => {
        address(&$names).map(|address| {
            // SAFETY: a mangled name fixes the function's parameters, and these are the same.
            let function: extern "C" fn($($type),+) -> $returned = unsafe { mem::transmute(address) };
            function($($argument),+)
        })
    };
}

/// The first `len` bytes of a `unique_ptr<IPacketBuffer>`.
///
/// # Safety
/// `buffer` must be one that is being committed with that length, and must outlive the result.
pub unsafe fn packet_in<'a>(buffer: Object, len: c_uint) -> &'a [u8] {
    // SAFETY: a `unique_ptr` is one pointer.
    let buffer = unsafe { buffer.cast::<Object>().read() };
    let data = call!(BUFFER_DATA(buffer: Object) -> *const u8);
    // SAFETY: the caller vouches for the length.
    data.map_or(&[], |data| unsafe {
        slice::from_raw_parts(data, len as usize)
    })
}

/// Puts a buffer back in its manager's pool.
pub fn release_buffer(manager: Object, buffer: Object) {
    call!(RELEASE_BUFFER(manager: Object, buffer: Object) -> ());
}

/// Commits what a timeline writer holds, if it holds anything.
pub fn commit_writer(writer: Object) {
    call!(COMMIT_WRITER(writer: Object) -> ());
}

/// Waits for the host's acknowledgement, for as long as Arm NN would.
pub fn await_ack(service: Object) {
    let millis = 3000;
    call!(AWAIT_ACK(service: Object, millis: c_uint) -> ());
}

/// Writes a packet to the socket, or to the capture file that the application named, or to both.
///
/// # Safety
/// `connection` must be a live `IProfilingConnection` of an Arm NN that [`is_known`].
pub unsafe fn write_packet(connection: Object, packet: &[u8]) {
    type WritePacket = extern "C" fn(Object, *const u8, u32) -> bool;
    // SAFETY: an object starts with a pointer to its virtual functions, and `is_known` checked the slot.
    let write = unsafe {
        connection
            .cast::<*const WritePacket>()
            .read()
            .add(WRITE_PACKET_SLOT)
            .read()
    };
    write(connection, packet.as_ptr(), packet.len() as u32);
}
