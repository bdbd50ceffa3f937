//! Which file was at an address of a process at some time. Changes may arrive in any order.

use rustc_hash::FxHashMap;

use crate::model::{Mapping, ProcessId, Timestamp};
use crate::store::Limited;

const MAX_CHANGES: usize = 1 << 20;
/// Lower for one process, because each change is inserted into a sorted list.
const MAX_CHANGES_OF_ONE: usize = 1 << 15;
const MAX_PATH_BYTES: usize = 64 << 20;
/// How many forks without an exec are followed back.
const MAX_ANCESTORS: usize = 32;

#[derive(Clone, Debug, Default)]
struct Process {
    /// The times of all its mappings, forks and execs, sorted.
    changes: Vec<Timestamp>,
    /// When its address space was replaced, sorted: by a fork from this parent, or by an exec.
    beginnings: Vec<(Timestamp, Option<ProcessId>)>,
    /// In order of address.
    mappings: Vec<(Timestamp, Mapping)>,
    /// The length of the longest mapping, which bounds a search backwards from an address.
    longest: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryMaps {
    processes: FxHashMap<ProcessId, Process>,
    changes: usize,
    path_bytes: usize,
}

impl MemoryMaps {
    fn change(&mut self, id: ProcessId, time: Timestamp) -> Result<&mut Process, &'static str> {
        const FULL: &str = "a capture may have 1048576 mappings with 64 MiB of paths, and a process 32768; code in more has no name";
        if self.changes >= MAX_CHANGES || self.path_bytes >= MAX_PATH_BYTES {
            return Err(FULL);
        }
        let process = self.processes.entry(id).or_default();
        if process.changes.len() >= MAX_CHANGES_OF_ONE {
            return Err(FULL);
        }
        self.changes += 1;
        let place = process.changes.partition_point(|other| *other <= time);
        process.changes.insert(place, time);
        Ok(process)
    }

    pub(super) fn begin(
        &mut self,
        id: ProcessId,
        time: Timestamp,
        parent: Option<ProcessId>,
    ) -> Limited {
        let beginnings = &mut self.change(id, time)?.beginnings;
        let place = beginnings.partition_point(|(other, _)| *other <= time);
        beginnings.insert(place, (time, parent));
        Ok(())
    }

    pub(super) fn map(&mut self, id: ProcessId, time: Timestamp, mapping: &Mapping) -> Limited {
        let process = self.change(id, time)?;
        process.longest = process
            .longest
            .max(mapping.end.saturating_sub(mapping.start));
        let place = process
            .mappings
            .partition_point(|(_, other)| other.start <= mapping.start);
        process.mappings.insert(place, (time, mapping.clone()));
        self.path_bytes += mapping.file.path.as_os_str().len();
        Ok(())
    }

    /// The time of the process's last change up to `time`. That identifies an era: a period in which its mappings stay the same.
    pub(crate) fn era(&self, id: ProcessId, time: Timestamp) -> Timestamp {
        let changes = self
            .processes
            .get(&id)
            .map_or(&[][..], |process| &process.changes);
        let earlier = &changes[..changes.partition_point(|change| *change <= time)];
        earlier.last().copied().unwrap_or(Timestamp(i64::MIN))
    }

    /// The mapping that held `address` at `time`, and when it was made. A forked process inherits its parent's.
    pub(crate) fn find(
        &self,
        mut id: ProcessId,
        mut time: Timestamp,
        address: u64,
    ) -> Option<&(Timestamp, Mapping)> {
        for _ in 0..MAX_ANCESTORS {
            let process = self.processes.get(&id)?;
            let begun = process
                .beginnings
                .partition_point(|(began, _)| *began <= time);
            let (began, parent) = process.beginnings[..begun]
                .last()
                .copied()
                .unwrap_or((Timestamp(i64::MIN), None));

            let below = process
                .mappings
                .partition_point(|(_, mapping)| mapping.start <= address);
            let newest = process.mappings[..below]
                .iter()
                .rev()
                .take_while(|(_, mapping)| address - mapping.start < process.longest)
                .filter(|(mapped, mapping)| {
                    address < mapping.end && (began..=time).contains(mapped)
                })
                .max_by_key(|(mapped, _)| *mapped);
            if newest.is_some() {
                return newest;
            }
            id = parent?;
            time = began;
        }
        None
    }

    pub(super) fn weight(&self) -> usize {
        self.changes * 3 * size_of::<Mapping>() + self.path_bytes
    }
}
