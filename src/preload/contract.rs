//! What the preloaded library and the console agree on. Both compile this file.

use core::ffi::CStr;

/// The abstract name that Arm NN dials.
pub(crate) const ARMNN_NAME: &str = "gatord_namespace";
/// The variable that holds the name to dial instead.
pub(crate) const SOCKET_VARIABLE: &CStr = c"GATORSCOPE_SOCKET";
/// If this variable is set, the timeline is on from the first load.
pub(crate) const TIMELINE_VARIABLE: &CStr = c"GATORSCOPE_TIMELINE";
/// Each [`Verdict`] goes to a datagram socket, whose name is the profiling socket's with this added.
pub(crate) const VERDICT_SUFFIX: &str = "-preload";
/// A datagram of this one byte says that a profiling socket is full, so the console should read it now.
pub(crate) const SOCKET_FULL: u8 = b'F';
/// The text of a timeline label, which marks the place in the stream where the library began to drop packets.
pub(crate) const DROPPED_LABEL: &[u8] = b"gatorscope: packets dropped";
/// A program built with AddressSanitizer refuses to start under a preloaded library without this option.
pub(crate) const ASAN_OPTION: &CStr = c"verify_asan_link_order=0";

/// How many bytes the library lets the kernel queue on a profiling socket, at most.
pub(crate) const SOCKET_CAPACITY: usize = 1 << 20;

/// What the library has to say about a runtime. It is sent as one byte, followed by the process id.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Profiling is on.
    Profiled,
    /// Profiling is on, and the application's own options send it only to a file.
    FileOnly,
    /// The options are not laid out in a known way, so nothing was changed.
    UnknownOptions,
    /// Arm NN's calls to itself do not reach the library, so nothing was changed.
    UnknownBuild,
    /// The process has more runtimes than the library can follow, so this one is not profiled.
    TooManyRuntimes,
    /// A forked child is using its parent's runtime, which is not profiled there.
    Inherited,
    /// The application closed the profiling socket, so the rest of the runtime's life is missing.
    SocketClosed,
}
