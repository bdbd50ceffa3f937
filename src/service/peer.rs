//! Who is at the other end of a Unix socket, as the kernel knows it.

use std::fs;

use nix::sys::socket::{getsockopt, sockopt::PeerCredentials};
use socket2::Socket;

use crate::model::{Credentials, LocalProcess};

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
    let read = |name| {
        let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };

    // The start time is the 20th field after the name, which is in parentheses and can hold anything.
    let stat = read("stat")?;
    let started = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    // This line has the pid in each namespace, innermost last. Kernels without pid namespaces lack it.
    let status = read("status")?;
    let own_pid = match status.lines().find(|line| line.starts_with("NSpid:")) {
        Some(line) => line.split_whitespace().next_back()?.parse().ok()?,
        None => pid as u32,
    };
    Some(LocalProcess {
        pid,
        own_pid,
        started,
    })
}
