//! What this process has really used, which is what the emulated targets report.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::model::Class;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Usage {
    CpuMicros,
    ResidentKib,
    PageFaults,
    ContextSwitches,
}

impl Usage {
    pub(crate) const ALL: [Self; 4] = [
        Self::CpuMicros,
        Self::ResidentKib,
        Self::PageFaults,
        Self::ContextSwitches,
    ];

    pub(crate) fn name(self) -> &'static str {
        [
            "CPU time",
            "Resident memory",
            "Page faults",
            "Context switches",
        ][self as usize]
    }

    pub(crate) fn description(self) -> &'static str {
        [
            "User and system time of the whole process",
            "Memory of the process that is in RAM",
            "Pages that the process touched for the first time",
            "Times that a thread of the process gave up its core",
        ][self as usize]
    }

    /// The units, and what a raw value is multiplied by to be in them.
    pub(crate) fn units(self) -> (&'static str, f64) {
        [
            ("ms", 0.001),
            ("B", 1024.0),
            ("faults", 1.0),
            ("switches", 1.0),
        ][self as usize]
    }

    pub(crate) fn class(self) -> Class {
        if self == Self::ResidentKib {
            Class::Absolute
        } else {
            Class::Delta
        }
    }

    /// A level, or a total since the process began. 0 if the system will not say.
    fn measure(self) -> i64 {
        let Ok(usage) = getrusage(UsageWho::RUSAGE_SELF) else {
            return 0;
        };
        match self {
            Self::CpuMicros => (usage.user_time() + usage.system_time()).num_microseconds(),
            Self::PageFaults => (usage.minor_page_faults() + usage.major_page_faults()) as _,
            Self::ContextSwitches => {
                (usage.voluntary_context_switches() + usage.involuntary_context_switches()) as _
            }
            Self::ResidentKib => {
                let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
                let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
                line.and_then(|line| line.split_whitespace().next()?.parse().ok())
                    .unwrap_or(0)
            }
        }
    }
}

/// Reads usage as a counter does: a delta is the increase since it was last read.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    last: [i64; Usage::ALL.len()],
}

impl Meter {
    pub(crate) fn read(&mut self, usage: Usage) -> i64 {
        let now = usage.measure();
        let before = std::mem::replace(&mut self.last[usage as usize], now);
        if usage.class() == Class::Delta {
            now - before
        } else {
            now
        }
    }
}
