//! The perf events that the tracer reads: what each asks the kernel for, and opening them on every thread and core.

use std::io;

use nix::libc;
use rustc_hash::FxHashSet;

use super::invocation::online_cores;
use super::perf::{Attribute, flag};
use super::records::{STACK_FIELDS, STAMP_FIELDS};
use super::ring::{Ring, page_size};
use super::tree::Tree;
use super::{now, unwind};
use crate::model::{ProcessId, Task, ThreadId, Timestamp, Tracing};
use crate::wire::process::{LOST_SWITCHES, SAMPLE_PERIOD_NS};

/// A stack for every page fault would slow a program that touches much memory several times over.
/// The number is prime, so that it does not fall in step with buffers whose sizes are powers of two.
pub(super) const FAULTS_PER_SAMPLE: u64 = 101;
/// How often we list the threads again, to attach to those that started while we attached to the others.
const MOST_ROUNDS: usize = 4;

/// Each kind of event has its own rings, so that a burst of one cannot crowd out another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Event {
    /// Switches on and off a core, with threads' births, names and ends.
    Switches,
    /// Call stacks on CPU time, with the mappings of code.
    Clock,
    Faults,
    /// The call stack at each switch off a core.
    Waits,
}

impl Event {
    /// What the user loses with a lost record.
    pub(super) fn subject(self) -> &'static str {
        match self {
            Self::Switches => LOST_SWITCHES,
            Self::Clock => "call stacks",
            Self::Faults => "page faults' stacks",
            Self::Waits => "waits' stacks",
        }
    }

    /// The bytes of each core's ring, if the user may lock that much. Each holds some tens of milliseconds at a high rate.
    fn ring_bytes(self) -> usize {
        match self {
            Self::Switches => 512 << 10,
            Self::Clock | Self::Waits => 2 << 20,
            Self::Faults => 1 << 20,
        }
    }

    /// How much of a thread's stack a sample has room for. A real application has about 10 KiB in use.
    /// Only the part in use is copied, but all the room is taken in the ring.
    fn stack_bytes(self) -> u32 {
        match self {
            Self::Switches => 0,
            Self::Clock => 32 << 10,
            Self::Faults | Self::Waits => 16 << 10,
        }
    }

    /// The size of a record, with its registers and a short chain of the kernel's.
    pub(super) fn record_bytes(self) -> usize {
        self.stack_bytes() as usize + 256
    }

    fn attribute(self, settings: &Settings) -> Attribute {
        const SOFTWARE: u32 = 1;
        const CPU_CLOCK: u64 = 0;
        const PAGE_FAULTS: u64 = 2;
        const CONTEXT_SWITCHES: u64 = 3;
        const DUMMY: u64 = 9;

        let build_ids = if settings.has_build_ids {
            flag::BUILD_IDS
        } else {
            0
        };
        let (config, sample_period, flags) = match self {
            Self::Switches => (DUMMY, 0, flag::SWITCHES | flag::THREADS),
            Self::Clock => (CPU_CLOCK, SAMPLE_PERIOD_NS, flag::MAPPINGS | build_ids),
            Self::Faults => (PAGE_FAULTS, FAULTS_PER_SAMPLE, 0),
            Self::Waits => (CONTEXT_SWITCHES, 1, 0),
        };
        let mut attribute = Attribute {
            kind: SOFTWARE,
            config,
            sample_period,
            sample_type: STAMP_FIELDS,
            flags: flags | flag::INHERIT | flag::SAMPLE_ID_ALL | flag::USE_CLOCK | flag::WATERMARK,
            wakeup_bytes: (settings.ring_bytes(self) / 4) as u32,
            clock: libc::CLOCK_MONOTONIC,
            ..Attribute::new()
        };
        if self != Self::Switches {
            attribute.sample_type |= STACK_FIELDS;
            attribute.flags |= flag::EXCLUDE_USER_CHAIN;
            attribute.user_registers = unwind::REGISTERS;
            attribute.user_stack_bytes = self.stack_bytes();
        }
        // An ordinary user is refused unless the kernel's frames are left out of the call chain, even if no sample is of the kernel.
        if self != Self::Switches && !(self == Self::Clock && settings.has_kernel) {
            attribute.flags |= flag::EXCLUDE_KERNEL_CHAIN;
        }
        if !settings.has_kernel {
            attribute.flags |= flag::EXCLUDE_KERNEL | flag::EXCLUDE_HYPERVISOR;
        }
        if settings.starts_on_exec {
            attribute.flags |= flag::DISABLED | flag::ENABLE_ON_EXEC;
        }
        attribute
    }
}

/// What we ask for. Each refusal makes us ask for less.
struct Settings {
    starts_on_exec: bool,
    has_kernel: bool,
    has_build_ids: bool,
    /// How often the rings have been halved.
    halvings: u32,
}

impl Settings {
    /// After this many, all rings fit in the 516 KiB for each core that any user may lock.
    const MOST_HALVINGS: u32 = 4;

    fn ring_bytes(&self, event: Event) -> usize {
        (event.ring_bytes() >> self.halvings).max(page_size())
    }

    /// False if there is nothing to give up that would avoid this error.
    fn give_way_to(&mut self, why: &io::Error) -> bool {
        match why.raw_os_error() {
            Some(libc::EACCES | libc::EPERM) => std::mem::take(&mut self.has_kernel),
            Some(libc::EINVAL) => std::mem::take(&mut self.has_build_ids),
            _ => {
                self.halvings += 1;
                why.kind() == io::ErrorKind::OutOfMemory && self.halvings <= Self::MOST_HALVINGS
            }
        }
    }
}

/// The open events of one process and its descendants.
pub(super) struct Streams {
    pub(super) rings: Vec<(Event, Ring)>,
    pub(super) tracing: Tracing,
    /// From when every thread was followed.
    pub(super) since: Timestamp,
    /// The threads that were there before us. No record tells of their births or names.
    pub(super) earlier_tasks: Vec<Task>,
}

impl Streams {
    /// A `launched` process has one thread, and is about to call `exec`.
    pub(super) fn open(
        has_stacks: bool,
        tree: &mut Tree,
        launched: Option<ProcessId>,
    ) -> io::Result<Self> {
        if has_stacks && unwind::REGISTERS == 0 {
            return Err(io::Error::other(
                "stacks can be unwound only on x86-64 and AArch64",
            ));
        }
        let mut settings = Settings {
            starts_on_exec: launched.is_some(),
            has_kernel: has_stacks,
            has_build_ids: has_stacks,
            halvings: 0,
        };
        loop {
            match Self::open_with(&settings, has_stacks, tree, launched) {
                Err(why) if settings.give_way_to(&why) => {}
                opened => return opened,
            }
        }
    }

    fn open_with(
        settings: &Settings,
        has_stacks: bool,
        tree: &mut Tree,
        launched: Option<ProcessId>,
    ) -> io::Result<Self> {
        let tracing = Tracing {
            switches: true,
            stacks: has_stacks,
            kernel: settings.has_kernel,
            waits: settings.has_kernel,
        };
        let wanted = [
            (Event::Switches, true),
            (Event::Clock, has_stacks),
            (Event::Faults, has_stacks),
            (Event::Waits, tracing.waits),
        ];
        let cores = online_cores();
        let events = wanted.into_iter().filter(|(_, is_wanted)| *is_wanted);
        let mut rings = Vec::from_iter(
            events.flat_map(|(event, _)| cores.iter().map(move |core| (event, *core, None))),
        );

        let mut earlier_tasks = FxHashSet::default();
        if let Some(process) = launched {
            attach(ThreadId(process.0), &mut rings, settings)?;
        } else {
            for _ in 0..MOST_ROUNDS {
                let mut tasks = tree.tasks();
                tasks.retain(|task| earlier_tasks.insert(*task));
                if tasks.is_empty() {
                    break;
                }
                for task in tasks {
                    attach(task.thread, &mut rings, settings)?;
                }
            }
        }
        Ok(Self {
            rings: rings
                .into_iter()
                .filter_map(|(event, _, ring)| Some((event, ring?)))
                .collect(),
            tracing,
            since: now(),
            earlier_tasks: earlier_tasks.into_iter().collect(),
        })
    }
}

/// Opens each event on each core for one thread. The threads and processes that it starts will inherit them.
fn attach(
    thread: ThreadId,
    rings: &mut [(Event, u32, Option<Ring>)],
    settings: &Settings,
) -> io::Result<()> {
    for (event, core, ring) in rings {
        let Some(opened) = event
            .attribute(settings)
            .open_if_alive(thread, Some(*core))?
        else {
            continue;
        };
        match ring {
            Some(ring) => ring.share_with(opened)?,
            None => *ring = Some(Ring::map(opened, settings.ring_bytes(*event))?),
        }
    }
    Ok(())
}
