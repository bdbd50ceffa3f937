//! One process's figure for one row, and how much of it may be waiting for a core.

use std::ops::Add;

use crate::store::{OwnTime, TargetData};

/// Waits do not fall evenly, so a time may hold this many times its share of them.
const UNEVENNESS: f64 = 2.0;
/// What happens only once may also be hit by a few time slices of other processes, however light the load.
const CHANCE_WAIT_NS: f64 = 20e6;

/// A time in nanoseconds, or an amount of memory in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Figure {
    pub(super) value: f64,
    /// What is left of `value` without all the waiting for a core that it may hold.
    pub(super) least: f64,
    /// It is a fastest run that others come close to, which brief interruptions would not allow.
    pub(super) is_repeated: bool,
    /// By what share most layers of this process were slower than those of the fastest process on its side.
    pub(super) drag: f64,
}

impl Figure {
    pub(super) fn exact(value: f64) -> Self {
        Self {
            value,
            least: value,
            ..Self::default()
        }
    }

    /// The value if the machine had been at its best.
    pub(super) fn at_best(&self) -> f64 {
        self.value / (1.0 + self.drag)
    }
}

impl Add for Figure {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            value: self.value + other.value,
            least: self.least + other.least,
            ..Self::default()
        }
    }
}

/// The median, or 0 if there are no numbers.
pub(super) fn median(numbers: impl IntoIterator<Item = f64>) -> f64 {
    let mut sorted = Vec::from_iter(numbers);
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => 0.0,
        len => sorted[(len - 1) / 2].midpoint(sorted[len / 2]),
    }
}

/// The figure of a whole side: the median of its processes', with the machine at its best.
pub(super) fn typical(figures: &[Figure]) -> f64 {
    median(figures.iter().map(Figure::at_best))
}

/// The median as it was measured.
pub(super) fn measured(figures: &[Figure]) -> f64 {
    median(figures.iter().map(|figure| figure.value))
}

/// How long one process waited for a core.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Waiting {
    total_ns: f64,
    /// The wait for each second of work.
    pub(super) load: f64,
    /// The kernel counted it. Otherwise it is a guess, from how much the runs vary.
    pub(super) is_measured: bool,
}

impl Waiting {
    /// From `/proc` or from switch records, if the capture has either.
    pub(super) fn measured(data: &TargetData) -> Option<Self> {
        let (mut wait_ns, mut cpu_ns) = (0.0_f64, 0.0_f64);
        for (task, nanos) in data.threads.cpu_times() {
            wait_ns += data.threads.preempted_ns(task.thread).unwrap_or(0) as f64;
            cpu_ns += nanos as f64;
        }
        if let Some(usage) = data.target.usage
            && let Some(nanos) = usage.core_wait_ns
        {
            (wait_ns, cpu_ns) = (wait_ns.max(nanos as f64), usage.cpu_ns as f64);
        }
        (cpu_ns > 0.0).then(|| Self {
            total_ns: wait_ns,
            load: wait_ns / cpu_ns,
            is_measured: true,
        })
    }

    /// From the time that some runs took in all, and the time if each had been as fast as the fastest.
    pub(super) fn guessed(taken_ns: f64, least_ns: f64) -> Self {
        let wait_ns = (taken_ns - least_ns).max(0.0);
        Self {
            // On a busy machine even the fastest run of a long layer waits, which hides some of the waiting.
            total_ns: 2.0 * wait_ns,
            load: wait_ns / least_ns.max(1.0),
            is_measured: false,
        }
    }

    /// The figure for a time by the clock, or for its `own` time if that is known.
    /// Waiting can add to the time only if it hits this many `runs`: all for the fastest, and half for the median.
    pub(super) fn figure(self, wall_ns: u64, own: Option<OwnTime>, runs: u64) -> Figure {
        let value = own.map_or(wall_ns, |own| own.own_ns) as f64;
        let load = UNEVENNESS * self.load;
        let chance_ns = if runs <= 1 { CHANCE_WAIT_NS } else { 0.0 };
        let wait_ns = value * load / (1.0 + load) + chance_ns;
        let wait_ns = wait_ns.min(self.total_ns / runs.max(1) as f64);

        let cpu_ns = own.map_or(0, |own| own.cpu_ns) as f64;
        let least = (value - wait_ns).max(cpu_ns).min(value);
        Figure {
            least,
            ..Figure::exact(value)
        }
    }
}
