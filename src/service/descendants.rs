//! The processes that a launched program has started, wherever they have moved since.

use std::fs;

use nix::unistd::{Pid, getpid};
use rustc_hash::FxHashMap;

/// A line of the process table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process {
    pub(crate) pid: Pid,
    parent: Pid,
    pub(crate) session: Pid,
}

/// Absent for a zombie, which no signal can end.
fn parse(stat: &str) -> Option<Process> {
    // The name between the parentheses can hold anything.
    let (pid, _) = stat.split_once(' ')?;
    let (_, rest) = stat.rsplit_once(") ")?;
    let [state, parent, _group, session, ..] = rest.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let id = |text: &str| text.parse().ok().map(Pid::from_raw);
    if state == "Z" {
        return None;
    }
    Some(Process {
        pid: id(pid)?,
        parent: id(parent)?,
        session: id(session)?,
    })
}

/// Our living descendants, less the `excluded` and theirs.
pub(super) fn list(excluded: &[Process]) -> Vec<Process> {
    let mut children: FxHashMap<Pid, Vec<Process>> = FxHashMap::default();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let stat = fs::read(entry.path().join("stat")).unwrap_or_default();
        if let Some(process) = parse(&String::from_utf8_lossy(&stat))
            && excluded.iter().all(|other| other.pid != process.pid)
        {
            children.entry(process.parent).or_default().push(process);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_pose_as_other_fields() {
        let process = parse("12 (a) Z 1 1 1 (b) S 7 12 5 0").unwrap();
        assert_eq!(
            [process.pid, process.parent, process.session].map(Pid::as_raw),
            [12, 7, 5]
        );
        assert_eq!(parse("12 (a) Z 7 12 5 0"), None);
    }
}
