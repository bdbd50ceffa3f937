//! What the preloaded library and the console agree on. Both compile this file.

use core::ffi::CStr;

/// The abstract name that Arm NN dials.
pub(crate) const ARMNN_NAME: &str = "gatord_namespace";
/// The variable that holds the name to dial instead.
pub(crate) const SOCKET_VARIABLE: &CStr = c"GATORSCOPE_SOCKET";
/// If this variable is set, the timeline is on from the first load.
pub(crate) const TIMELINE_VARIABLE: &CStr = c"GATORSCOPE_TIMELINE";
/// After the socket's name, this names the datagram socket that takes each [`Verdict`].
pub(crate) const VERDICT_SUFFIX: &str = "-preload";
/// The text of a timeline label that stands in the stream where the library began to drop packets.
pub(crate) const DROPPED_LABEL: &[u8] = b"gatorscope: packets dropped";
/// What lets a program that was built with AddressSanitizer start under a preloaded library.
pub(crate) const ASAN_OPTION: &CStr = c"verify_asan_link_order=0";

/// What the library did about a runtime that was being created. It is sent as one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// Profiling is on.
    Profiled,
    /// Profiling is on, and the application's own options send it to a file alone.
    FileOnly,
    /// The options are not laid out in a known way, so nothing was changed.
    UnknownOptions,
    /// Arm NN's buffers are out of the library's reach, so nothing was changed.
    UnknownBuffers,
}
