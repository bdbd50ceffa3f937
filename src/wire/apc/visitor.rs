//! What frames hold, and the trait through which their readers hand it on.

use super::{SampledEvent, Sideband, Unpacked};
use crate::model::{Mapping, Task, Timestamp};

/// The message that starts a capture, and ties its clocks together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Summary<'a> {
    /// Nanoseconds since 1970 when the capture began.
    pub wall_ns: i64,
    /// Nanoseconds since the target booted, at the same moment.
    pub uptime_ns: i64,
    /// `CLOCK_MONOTONIC_RAW` when the capture began.
    pub origin_ns: i64,
    /// From protocol 910 on.
    pub monotonic_ns: Option<i64>,
    /// Pairs of name and value, such as `uname`. The text is not yet clean.
    pub attributes: Vec<(&'a [u8], &'a [u8])>,
}

impl Summary<'_> {
    /// gatord sends a few dozen. One more than this is read, to show that there are too many.
    pub(crate) const MOST_ATTRIBUTES: usize = 256;
}

/// The parts of a `perf_event_attr` that say how its samples are laid out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attribute {
    /// perf's `PERF_SAMPLE_*` bits: which fields a sample has.
    pub sample_type: u64,
    pub(crate) read_format: u64,
    /// Each thread then has running totals of its own.
    pub(crate) inherit: bool,
    /// The events between samples, unless the kernel varies that to keep a frequency.
    pub(crate) fixed_period: Option<u64>,
    /// It counts nanoseconds on a core.
    pub(crate) is_clock: bool,
    /// It is only counted, and takes no samples of its own.
    pub(crate) never_samples: bool,
    /// The event that triggers its samples, if they have a thread and an address.
    pub(crate) sampled: Option<SampledEvent>,
    /// Its other records end with the ids and the time, as its samples have them.
    pub(crate) has_trailer: bool,
    /// It records each thread's coming onto a core and leaving it.
    pub(crate) has_switches: bool,
}

/// Where and when a sample was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerfSample {
    /// On perf's clock, not from the start of the capture.
    pub(crate) time: Timestamp,
    pub(crate) cpu: i64,
    /// The thread whose totals these are; 0 when they are not kept per thread.
    pub(crate) thread: u32,
}

/// Hears what a frame holds. `()` hears nothing.
pub trait Visitor {
    /// A capture starts.
    fn summary(&mut self, _summary: &Summary<'_>) {}
    /// What kind of processor a core is.
    fn core_name(&mut self, _core: i64, _cpuid: i64, _name: &[u8]) {}
    /// `time` counts from the start of the capture; `thread` is 0 for the whole system.
    #[inline]
    fn value(&mut self, _time: Timestamp, _core: i64, _thread: i64, _key: i64, _value: i64) {}
    /// Fast path: may take times and whole-system values from the front of `pairs`, and must then update `time`.
    #[inline]
    fn take_pairs(&mut self, _pairs: &mut Unpacked<'_>, _time: &mut Timestamp, _core: i64) {}
    /// Bytes from another program's connection, cut anywhere; `None` when it closed.
    fn external(&mut self, _source: i64, _bytes: Option<&[u8]>) {}
    /// How the perf samples of the counter `key` are laid out.
    fn attribute(&mut self, _key: i64, _attribute: Attribute) {}
    /// Samples with this perf id belong to the counter `key`.
    fn perf_id(&mut self, _id: u64, _key: i64) {}
    /// A counter's running total, from a sample's read block.
    #[inline]
    fn perf_total(&mut self, _sample: &PerfSample, _key: i64, _id: u64, _total: u64) {}
    /// Fast path: may take the first of a group's `members`, each a total and its id. Returns how many it took.
    #[inline]
    fn take_totals(&mut self, _sample: &PerfSample, _members: Unpacked<'_>) -> usize {
        0
    }
    /// A sample that has only its period to tell.
    #[inline]
    fn perf_period(&mut self, _sample: &PerfSample, _key: i64, _period: u64) {}
    /// Where the sampling clock found a thread, innermost first.
    #[inline]
    fn perf_stack(&mut self, _sample: &PerfSample, _task: Task, _addresses: &[u64]) {}
    /// A record that is not a sample.
    fn perf_sideband(&mut self, _at: &PerfSample, _task: Task, _record: Sideband<'_>) {}
    /// A mapping that a process had when the capture began.
    fn mapped(&mut self, _task: Task, _mapping: &Mapping) {}
    /// A thread's name when gatord saw it. It is not yet clean.
    fn thread_name(&mut self, _task: Task, _name: &[u8]) {}
    /// Whole lines of `/proc/kallsyms`.
    fn kernel_symbols(&mut self, _text: &[u8]) {}
    /// A sample that cannot be read, as nothing has said what its id is.
    fn perf_unknown(&mut self, _id: u64) {}
    /// The kernel had no room for this many records.
    fn perf_lost(&mut self, _records: u64) {}
}

impl Visitor for () {}
