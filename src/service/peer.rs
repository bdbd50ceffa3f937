//! Who is at the other end of a Unix socket, as the kernel knows it.

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use socket2::Socket;

use crate::model::{Credentials, LocalProcess};
use crate::sampler::proc::{self, Stat};

/// Absent for TCP, where the kernel gives pid 0 and uid -1 instead of an error.
pub(super) fn credentials(socket: &Socket) -> Option<Credentials> {
    let peer = getsockopt(socket, PeerCredentials).ok()?;
    (peer.uid() != u32::MAX).then(|| Credentials {
        pid: peer.pid(),
        uid: peer.uid(),
        gid: peer.gid(),
    })
}

/// Absent if the process has gone, or if it is outside our pid namespace, in which case its `pid` is 0.
pub(super) fn process(pid: i32) -> Option<LocalProcess> {
    let folder = format!("/proc/{pid}");
    let started = Stat::read(&folder)?.started;
    let status = proc::read(format!("{folder}/status"))?;
    // `/proc` also has a folder for each thread.
    if proc::field(&status, "Tgid")?.parse() != Ok(pid) {
        return None;
    }
    // This line has the pid in each namespace, innermost last. Kernels without pid namespaces lack it.
    let own_pid = match proc::field(&status, "NSpid") {
        Some(pids) => pids.split_whitespace().next_back()?.parse().ok()?,
        None => pid as u32,
    };
    Some(LocalProcess {
        pid,
        own_pid,
        started,
    })
}

/// Whether process `pid` is `ancestor`, or was started by it through any number of others.
pub(super) fn descends(pid: i32, ancestor: i32) -> bool {
    let parent = |pid: &u32| Some(Stat::read(&format!("/proc/{pid}"))?.parent);
    std::iter::successors(Some(pid as u32), parent).any(|pid| pid == ancestor as u32)
}

/// Whether the peer runs with our preloaded library. The library gives its socket a name, which Arm NN does not.
pub(super) fn has_library(socket: &Socket) -> bool {
    let address = socket.peer_addr();
    address.is_ok_and(|address| address.as_abstract_namespace().is_some())
}
