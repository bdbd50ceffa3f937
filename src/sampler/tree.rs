//! The totals of a process and all its descendants, from `/proc`. Reading them needs no privilege.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::time::{Duration, Instant};

use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use rustc_hash::FxHashMap;

use super::proc::{self, Reread, Stat};
use super::read_clock;
use super::ring::page_size;
use crate::model::{ProcessId, Task, ThreadId};

/// Reading every thread's files may take at most one part in this many of our time, however many threads there are.
const THREAD_SCAN_SHARE: u32 = 50;
/// Nor is it done more often than this. It is a little under the default period, so that every look at that period does it.
const THREAD_SCAN_PERIOD: Duration = Duration::from_millis(90);
/// The files of this many processes stay open. A build can have thousands, which would use up our descriptors.
const MOST_KEPT_OPEN: usize = 2;
/// The same for the threads of each of those processes.
const MOST_THREADS_KEPT_OPEN: usize = 8;

/// Amounts that only grow.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Amounts {
    pub(super) cpu_ns: u64,
    pub(super) core_wait_ns: u64,
    pub(super) page_faults: u64,
    pub(super) switches: u64,
    pub(super) bytes_read: u64,
    pub(super) bytes_written: u64,
}

impl Amounts {
    pub(super) fn combine(self, other: Self, with: fn(u64, u64) -> u64) -> Self {
        Self {
            cpu_ns: with(self.cpu_ns, other.cpu_ns),
            core_wait_ns: with(self.core_wait_ns, other.core_wait_ns),
            page_faults: with(self.page_faults, other.page_faults),
            switches: with(self.switches, other.switches),
            bytes_read: with(self.bytes_read, other.bytes_read),
            bytes_written: with(self.bytes_written, other.bytes_written),
        }
    }

    fn add(&mut self, other: Self) {
        *self = self.combine(other, u64::saturating_add);
    }
}

/// A process as it was last seen.
struct Member {
    stat: Reread,
    memory: Reread,
    io: Reread,
    status: Reread,
    stays_open: bool,
    /// How many processes were found before it. A parent is always found before its child.
    nth: u32,
    started: u64,
    parent: u32,
    own: Amounts,
    /// With what its reaped children used, which the kernel adds in.
    with_children: Amounts,
    threads: FxHashMap<ThreadId, Thread>,
}

/// A thread as it was last seen.
struct Thread {
    /// `schedstat` or, on a kernel without that file, `status`.
    scheduling: Reread,
    children: Reread,
    /// Its wait for a core, and its context switches.
    amounts: Amounts,
}

impl Thread {
    fn new(folder: &str, has_core_wait: bool, stays_open: bool) -> Self {
        let file = |name| Reread::new(format!("{folder}/{name}"), stays_open);
        Self {
            scheduling: file(if has_core_wait { "schedstat" } else { "status" }),
            children: file("children"),
            amounts: Amounts::default(),
        }
    }

    /// Absent if the thread has gone.
    fn read(&self) -> Option<Amounts> {
        let text = self.scheduling.read()?;
        let mut amounts = Amounts::default();
        if let Some(voluntary) = proc::count(&text, "voluntary_ctxt_switches") {
            amounts.switches = voluntary + proc::count(&text, "nonvoluntary_ctxt_switches")?;
        } else {
            let mut numbers = text
                .split_whitespace()
                .skip(1)
                .map(|word| word.parse().ok());
            (amounts.core_wait_ns, amounts.switches) = (numbers.next()??, numbers.next()??);
        }
        Some(amounts)
    }
}

impl Member {
    fn new(process: ProcessId, nth: u32, stays_open: bool) -> Self {
        let file = |name| Reread::new(format!("/proc/{}/{name}", process.0), stays_open);
        Self {
            stat: file("stat"),
            memory: file("statm"),
            io: file("io"),
            status: file("status"),
            stays_open,
            nth,
            started: 0,
            parent: 0,
            own: Amounts::default(),
            with_children: Amounts::default(),
            threads: FxHashMap::default(),
        }
    }
}

pub(super) struct Tree {
    root: ProcessId,
    /// The start time is 0 until the process is first read.
    members: FxHashMap<ProcessId, Member>,
    /// What the processes and threads that have gone had used when last seen.
    gone: Amounts,
    /// The same for the processes that no member has reaped, with their children.
    gone_unreaped: Amounts,
    /// How long a launched program had waited for a core before we let it start.
    early_wait_ns: u64,
    next_thread_scan: Instant,
    /// Whether the kernel counts the wait for a core.
    pub(super) has_core_wait: bool,
    /// Whether we may read the process's I/O.
    pub(super) has_io: bool,

    pub(super) totals: Amounts,
    /// The last look skipped the threads, so the totals of their waits and switches are older than the rest.
    pub(super) has_stale_threads: bool,
    pub(super) resident_bytes: u64,
    /// The most that all members held at one look.
    pub(super) peak_seen_bytes: u64,
    /// The highest of the peaks that the kernel keeps for each process.
    pub(super) peak_of_one_bytes: u64,
    pub(super) threads: u64,
    pub(super) processes_seen: u32,
    pub(super) has_root_ended: bool,
}

impl Tree {
    pub(super) fn new(root: ProcessId) -> Self {
        let folder = format!("/proc/{}", root.0);
        Self {
            root,
            members: FxHashMap::from_iter([(root, Member::new(root, 0, true))]),
            gone: Amounts::default(),
            gone_unreaped: Amounts::default(),
            early_wait_ns: 0,
            next_thread_scan: Instant::now(),
            has_core_wait: proc::read(format!("{folder}/schedstat")).is_some(),
            has_io: proc::read(format!("{folder}/io")).is_some(),
            totals: Amounts::default(),
            has_stale_threads: false,
            resident_bytes: 0,
            peak_seen_bytes: 0,
            peak_of_one_bytes: 0,
            threads: 0,
            processes_seen: 1,
            has_root_ended: false,
        }
    }

    /// For a program that has yet to call `exec`, and has been competing with us for a core.
    pub(super) fn forget_wait_so_far(&mut self) {
        let so_far = Thread::new(&format!("/proc/{}", self.root), self.has_core_wait, false).read();
        self.early_wait_ns = so_far.unwrap_or_default().core_wait_ns;
    }

    /// Every thread that there is now.
    pub(super) fn tasks(&mut self) -> Vec<Task> {
        self.look_closely();
        let tasks = self.members.iter().flat_map(|(process, member)| {
            member.threads.keys().map(|thread| Task {
                process: *process,
                thread: *thread,
            })
        });
        tasks.collect()
    }

    /// As [`look`](Self::look), but it always reads the threads too.
    pub(super) fn look_closely(&mut self) {
        self.next_thread_scan = Instant::now();
        self.look();
    }

    pub(super) fn look(&mut self) {
        let start = Instant::now();
        let scans_threads = start >= self.next_thread_scan;
        self.has_stale_threads = !scans_threads;
        (self.resident_bytes, self.threads) = (0, 0);
        // Parents are read first. A child that is reaped between two reads would otherwise be counted in both.
        let mut unread = Vec::from_iter(self.members.keys().copied());
        unread.sort_unstable_by_key(|process| Reverse(self.members[process].nth));
        let cpu_before = read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID);
        while let Some(process) = unread.pop() {
            if !self.read_process(process) {
                self.forget(process);
            } else if scans_threads {
                unread.extend(self.read_threads(process));
            }
        }
        if scans_threads {
            let cost_ns = read_clock(ClockId::CLOCK_THREAD_CPUTIME_ID).since(cpu_before);
            let pause = Duration::from_nanos(cost_ns as u64) * THREAD_SCAN_SHARE;
            self.next_thread_scan = start + pause.max(THREAD_SCAN_PERIOD);
        }

        // Each sum can fall short: the first misses processes too brief to be seen, and the second
        // those whose parent ignores SIGCHLD. Neither counts anything twice.
        let (mut seen, mut reaped) = (self.gone, self.gone_unreaped);
        for member in self.members.values() {
            seen.add(member.own);
            reaped.add(member.with_children);
            for thread in member.threads.values() {
                seen.add(thread.amounts);
            }
        }
        seen.core_wait_ns = seen.core_wait_ns.saturating_sub(self.early_wait_ns);
        self.totals = self
            .totals
            .combine(seen, u64::max)
            .combine(reaped, u64::max);
        self.peak_seen_bytes = self.peak_seen_bytes.max(self.resident_bytes);
    }

    /// False if the process has gone.
    fn read_process(&mut self, process: ProcessId) -> bool {
        let Some(member) = self.members.get_mut(&process) else {
            return false;
        };
        let Some(stat) = member.stat.read().and_then(|text| Stat::parse(&text)) else {
            return false;
        };
        if member.started != 0 && member.started != stat.started {
            return false;
        }
        (member.started, member.parent) = (stat.started, stat.parent);

        // This clock counts nanoseconds, where `stat` counts hundredths of a second.
        if let Ok(clock) = clock_getcpuclockid(Pid::from_raw(process.0 as i32)) {
            member.own.cpu_ns = member.own.cpu_ns.max(read_clock(clock).0 as u64);
        }
        member.own.page_faults = stat.faults;
        member.with_children.cpu_ns = member.own.cpu_ns + stat.children_ticks * proc::tick_ns();
        member.with_children.page_faults = stat.faults + stat.children_faults;
        if let Some(io) = member.io.read() {
            member.with_children.bytes_read = proc::count(&io, "rchar").unwrap_or(0);
            member.with_children.bytes_written = proc::count(&io, "wchar").unwrap_or(0);
        }

        let memory = member.memory.read().unwrap_or_default();
        let pages = memory.split(' ').nth(1).and_then(|word| word.parse().ok());
        self.resident_bytes += pages.unwrap_or(0) * page_size() as u64;
        if !stat.has_ended() {
            self.threads += stat.threads;
        } else if process == self.root {
            self.has_root_ended = true;
        }
        true
    }

    /// Reads what costs too much for every look. Returns the process's children that were not members yet.
    fn read_threads(&mut self, process: ProcessId) -> Vec<ProcessId> {
        let Some(member) = self.members.get_mut(&process) else {
            return Vec::new();
        };
        let status = member.status.read().unwrap_or_default();
        let peak = proc::count(&status, "VmHWM").unwrap_or(0) << 10;
        self.peak_of_one_bytes = self.peak_of_one_bytes.max(peak);

        member.threads.retain(|_, thread| match thread.read() {
            Some(amounts) => {
                thread.amounts = amounts;
                true
            }
            None => {
                self.gone.add(thread.amounts);
                false
            }
        });
        if proc::count(&status, "Threads") != Some(member.threads.len() as u64) {
            for id in proc::numbered(format!("/proc/{}/task", process.0)).map(ThreadId) {
                let stays_open = member.stays_open && member.threads.len() < MOST_THREADS_KEPT_OPEN;
                if let Entry::Vacant(entry) = member.threads.entry(id) {
                    let folder = format!("/proc/{}/task/{}", process.0, id.0);
                    let thread = Thread::new(&folder, self.has_core_wait, stays_open);
                    if let Some(amounts) = thread.read() {
                        entry.insert(Thread { amounts, ..thread });
                    }
                }
            }
        }

        let mut children = Vec::new();
        for thread in member.threads.values() {
            let listed = thread.children.read().unwrap_or_default();
            let pids = listed.split(' ').filter_map(|pid| pid.parse().ok());
            children.extend(pids.map(ProcessId));
        }
        children.sort_unstable();
        children.dedup();
        children.retain(|child| !self.members.contains_key(child));
        for child in &children {
            let stays_open = self.members.len() < MOST_KEPT_OPEN;
            let member = Member::new(*child, self.processes_seen, stays_open);
            self.members.insert(*child, member);
            self.processes_seen = self.processes_seen.saturating_add(1);
        }
        children
    }

    fn forget(&mut self, process: ProcessId) {
        let Some(member) = self.members.remove(&process) else {
            return;
        };
        self.has_root_ended |= process == self.root;
        self.gone.add(member.own);
        for thread in member.threads.into_values() {
            self.gone.add(thread.amounts);
        }
        // A parent that has gone too has not necessarily passed the child's amounts on, so the second sum may fall short.
        let is_in_tree = |pid| {
            self.members.contains_key(&ProcessId(pid))
                || Stat::read(&format!("/proc/{pid}")).is_none()
        };
        if !is_in_tree(member.parent) {
            self.gone_unreaped.add(member.with_children);
        }
    }
}
