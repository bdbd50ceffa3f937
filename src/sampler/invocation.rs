//! Describes the program and the machine, so that a recording stands alone.

use std::io;
use std::time::SystemTime;

use nix::sys::utsname::uname;
use nix::time::ClockId;

use super::proc::{self, Stat};
use super::{now, read_clock};
use crate::model::{Attachment, Invocation, ProcessId};

/// A command line can have megabytes. The first packets must fit the socket, since nobody reads it yet.
const MOST_COMMAND_BYTES: usize = 16 << 10;

/// Without a `command`, the process's own command line is read.
pub(super) fn describe(
    process: ProcessId,
    attachment: Attachment,
    command: Option<Vec<String>>,
) -> io::Result<Invocation> {
    let folder = format!("/proc/{}", process.0);
    let stat = Stat::read(&folder).ok_or_else(|| io::Error::other("there is no such process"))?;
    let started_ns = match attachment {
        Attachment::Launched | Attachment::Attached => now(),
        // `stat` counts from boot, with any time that the machine was suspended.
        Attachment::Connected => {
            let age_ns =
                read_clock(ClockId::CLOCK_BOOTTIME).0 - (stat.started * proc::tick_ns()) as i64;
            now().plus(-age_ns.max(0))
        }
    };

    let mut command = command.unwrap_or_else(|| {
        let line = proc::read(format!("{folder}/cmdline")).unwrap_or_default();
        line.split_terminator('\0').map(Into::into).collect()
    });
    let mut bytes = 0;
    if let Some(cut) = command.iter().position(|word| {
        bytes += word.len() + 1;
        bytes > MOST_COMMAND_BYTES
    }) {
        command.splice(cut.., ["...".into()]);
    }
    if command.is_empty() {
        command.push(stat.name);
    }

    let names = uname()?;
    let system =
        [names.sysname(), names.release(), names.machine()].map(|part| part.to_string_lossy());
    Ok(Invocation {
        command,
        pid: process.0,
        attachment,
        started_ns,
        date: humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        host_name: names.nodename().to_string_lossy().into(),
        system: system.join(" "),
        processor: processor().unwrap_or_default(),
        cores: online_cores().len() as u32,
    })
}

/// Arm's kernels name no processor, but a board's device tree names the board.
fn processor() -> Option<String> {
    static NAME: std::sync::LazyLock<Option<String>> = std::sync::LazyLock::new(|| {
        let board =
            proc::read("/proc/device-tree/model").map(|name| name.trim_end_matches('\0').into());
        board.or_else(|| Some(proc::field(&proc::read("/proc/cpuinfo")?, "model name")?.into()))
    });
    NAME.clone()
}

pub(super) fn online_cores() -> Vec<u32> {
    match proc::read("/sys/devices/system/cpu/online") {
        Some(list) => proc::cores_in(&list),
        None => (0..std::thread::available_parallelism().map_or(1, usize::from) as u32).collect(),
    }
}
