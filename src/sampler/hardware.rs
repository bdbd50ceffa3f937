//! Counts of cycles, instructions and cache misses, from the processor's performance monitoring units.
//!
//! On big.LITTLE each cluster has a unit of its own, which counts only while a thread is on one of its cores.
//! So an event is opened on every unit, and the counts are added.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::perf::{Attribute, flag};
use super::proc;
use super::sensors::folders;
use crate::model::Task;

/// One event on every unit.
pub(super) struct HardwareEvent {
    attributes: Vec<Attribute>,
    /// One for each unit and each thread that there was at the start. Later threads are added in by the kernel.
    counters: Vec<File>,
    /// The count from before the counters were last closed.
    earlier: u64,
}

/// The units that belong to cores. Those of Arm and of hybrid x86 list their cores; the others are called `cpu`.
fn core_units(sys: &Path) -> Vec<PathBuf> {
    let mut units = folders(&sys.join("bus/event_source/devices"), "");
    units.retain(|unit| unit.join("cpus").exists() || unit.ends_with("cpu"));
    units
}

/// Reads a definition such as `event=0x2e,umask=0x41`.
fn attribute(unit: &Path, names: &[&str]) -> Option<Attribute> {
    let definition = names
        .iter()
        .find_map(|name| proc::read(unit.join("events").join(name)))?;
    let mut config = 0;
    for term in definition.trim().split(',') {
        let (name, value) = term.split_once("=0x")?;
        let value = u64::from_str_radix(value, 16).ok()?;
        match name {
            "event" => config |= value,
            "umask" => config |= value << 8,
            _ => return None,
        }
    }
    Some(Attribute {
        kind: proc::number(unit.join("type"))?,
        config,
        // A pinned event never takes turns with others, so its count needs no scaling.
        flags: flag::INHERIT | flag::PINNED | flag::EXCLUDE_KERNEL | flag::EXCLUDE_HYPERVISOR,
        ..Attribute::new()
    })
}

impl HardwareEvent {
    /// Absent unless every unit has the event under one of `names`. Whether we may count it shows only when it is
    /// started, since opening an event can take tens of milliseconds in which no socket is read.
    pub(super) fn find(sys: &Path, names: &[&str]) -> Option<Self> {
        let units = core_units(sys);
        let attributes: Vec<_> = units
            .iter()
            .map(|unit| attribute(unit, names))
            .collect::<Option<_>>()?;
        (!attributes.is_empty()).then_some(Self {
            attributes,
            counters: Vec::new(),
            earlier: 0,
        })
    }

    pub(super) fn start(&mut self, tasks: &[Task]) -> io::Result<()> {
        self.stop();
        let mut counters = Vec::new();
        for task in tasks {
            for attribute in &self.attributes {
                counters.extend(attribute.open_if_alive(task.thread, None)?.map(File::from));
            }
        }
        self.counters = counters;
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        self.earlier = self.read().unwrap_or(self.earlier);
        self.counters.clear();
    }

    /// Absent if another program has taken the hardware's counters, so that ours have stopped.
    pub(super) fn read(&self) -> Option<u64> {
        let count = |mut counter: &File| {
            let mut bytes = [0; 8];
            counter.read_exact(&mut bytes).ok()?;
            Some(u64::from_ne_bytes(bytes))
        };
        Some(self.earlier + self.counters.iter().map(count).sum::<Option<u64>>()?)
    }
}
