//! The processes that a launched program has started, wherever they have moved since.

use nix::unistd::{Pid, getpid};
use rustc_hash::FxHashMap;

use crate::sampler::proc::{self, Stat};

/// A line of the process table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process {
    pub(crate) pid: Pid,
    pub(crate) session: Pid,
}

/// Our living descendants, except the `excluded` processes and their descendants.
pub(super) fn list(excluded: &[Process]) -> Vec<Process> {
    let mut children: FxHashMap<Pid, Vec<Process>> = FxHashMap::default();
    for pid in proc::numbered("/proc") {
        // No signal can end a zombie.
        let Some(stat) = Stat::read(&format!("/proc/{pid}")).filter(|stat| !stat.has_ended())
        else {
            continue;
        };
        let [pid, parent, session] =
            [pid, stat.parent, stat.session].map(|id| Pid::from_raw(id as i32));
        if excluded.iter().all(|other| other.pid != pid) {
            children
                .entry(parent)
                .or_default()
                .push(Process { pid, session });
        }
    }

    let (mut found, mut parents) = (Vec::new(), vec![getpid()]);
    while let Some(parent) = parents.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}
