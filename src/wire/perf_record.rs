//! The types and flags in the header of a Linux perf record. Both gator's frames and our own sampler hold such records.

/// `PERF_RECORD_*`.
pub(crate) const MMAP: u32 = 1;
pub(crate) const LOST: u32 = 2;
pub(crate) const COMM: u32 = 3;
pub(crate) const EXIT: u32 = 4;
pub(crate) const FORK: u32 = 7;
pub(crate) const READ: u32 = 8;
pub(crate) const SAMPLE: u32 = 9;
pub(crate) const MMAP2: u32 = 10;
pub(crate) const SWITCH: u32 = 14;
pub(crate) const SWITCH_CPU_WIDE: u32 = 15;

/// `PERF_RECORD_MISC_*`. Some share a bit, whose meaning depends on the record's type.
pub(crate) const IS_DATA: u16 = 1 << 13;
pub(crate) const IS_EXEC: u16 = 1 << 13;
pub(crate) const IS_SWITCH_OUT: u16 = 1 << 13;
pub(crate) const HAS_BUILD_ID: u16 = 1 << 14;
/// Linux sets this from 4.17 on. Before that, every thread seems to sleep.
pub(crate) const IS_PREEMPTION: u16 = 1 << 14;
