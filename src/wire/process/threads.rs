//! What threads did, as a run of events. Each has a code, a time relative to the event before, a thread, and its own fields.

use super::{Type, number};
use crate::model::text::clean;
use crate::model::{Activity, Cost, Departure, KERNEL_BIT, ProcessId, Task, ThreadId, Timestamp};
use crate::wire::{Problem, Reader, Result, Sink, Value, WireError, packed};

/// The most frames in a stack. The sampler keeps the innermost.
pub(crate) const MAX_DEPTH: usize = 256;

/// Each event's code is its index here.
const EVENTS: [&str; 9] = [
    "named",
    "forked",
    "executed",
    "ran and slept",
    "ran and was preempted",
    "ran and goes on",
    "sampled",
    "faulted",
    "waited",
];

/// Stands for an instruction in a file or in the kernel. The sampler numbers them from 0 as it meets them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct PlaceId {
    pub(crate) number: u32,
    pub(crate) is_kernel: bool,
}

impl PlaceId {
    /// The number that stands in a stack in place of an address.
    pub(crate) fn address(self) -> u64 {
        u64::from(self.number) | if self.is_kernel { KERNEL_BIT } else { 0 }
    }
}

/// Packs a [`PlaceId::address`] with the kernel's bit lowest, so that it stays short.
pub(super) fn encode_place(out: &mut Vec<u8>, address: u64) {
    packed::encode(out, address.rotate_left(1) as i64);
}

pub(super) fn read_place<S: Sink>(r: &mut Reader<'_, S>) -> Result<u64> {
    Ok(u64::from(number::<_, u32>(r, "place")?).rotate_right(1))
}

/// Gathers events into the body of one packet.
#[derive(Default)]
pub(crate) struct ActivityWriter {
    body: Vec<u8>,
    last: Timestamp,
}

impl ActivityWriter {
    /// Mappings are not written, because stacks hold places and not addresses.
    pub(crate) fn add(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) {
        let code = match activity {
            Activity::Named(_) => 0,
            Activity::Forked(_) => 1,
            Activity::Executed => 2,
            Activity::Ran(_, Departure::Slept) => 3,
            Activity::Ran(_, Departure::Preempted) => 4,
            Activity::Ran(_, Departure::Stayed) => 5,
            Activity::Sampled(_, Cost::Sample) => 6,
            Activity::Sampled(_, Cost::PageFaults(_)) => 7,
            Activity::Sampled(_, Cost::Wait(_)) => 8,
            Activity::Mapped(_) => return,
        };
        let out = &mut self.body;
        packed::encode_all(
            out,
            [code, time.since(std::mem::replace(&mut self.last, time))],
        );
        encode_task(out, task);

        match activity {
            Activity::Named(name) => packed::encode_cstr(out, name.as_bytes()),
            Activity::Forked(parent) => encode_task(out, parent),
            Activity::Ran(until, _) => packed::encode(out, until.since(time)),
            Activity::Sampled(stack, cost) => {
                if let Cost::PageFaults(amount) | Cost::Wait(amount) = cost {
                    packed::encode(out, amount as i64);
                }
                let stack = &stack[..stack.len().min(MAX_DEPTH)];
                packed::encode(out, stack.len() as i64);
                for address in stack {
                    encode_place(out, *address);
                }
            }
            Activity::Executed | Activity::Mapped(_) => {}
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.body.len()
    }

    /// Appends a packet of all that was added, unless that is nothing.
    pub(crate) fn flush(&mut self, kind: Type, out: &mut Vec<u8>) {
        if !self.body.is_empty() {
            packed::envelope(out, kind as u8, |out| out.append(&mut self.body));
            self.last = Timestamp(0);
        }
    }
}

/// A thread's id is usually close to its process's, so it is written as the difference.
fn encode_task(out: &mut Vec<u8>, task: Task) {
    let process = i64::from(task.process.0);
    packed::encode_all(out, [process, i64::from(task.thread.0) - process]);
}

fn read_task<S: Sink>(r: &mut Reader<'_, S>) -> Result<Task> {
    let process: u32 = number(r, "pid")?;
    let thread_of = |difference: i64| process.wrapping_add(difference as u32);
    let difference = r.packed_as("tid", |difference| {
        Value::Unsigned(thread_of(difference).into())
    })?;
    Ok(Task {
        process: ProcessId(process),
        thread: ThreadId(thread_of(difference)),
    })
}

/// Reads the body of a [`Type::Threads`] or a [`Type::Activity`], and gives each event to `visit`.
pub(crate) fn read_activities<S: Sink>(
    r: &mut Reader<'_, S>,
    mut visit: impl FnMut(Task, Timestamp, Activity<'_>),
) -> Result<()> {
    let mut time = Timestamp(0);
    let mut stack = Vec::new();
    while !r.is_empty() {
        r.group("event", |r| {
            let start = r.position();
            let name_of = |code| EVENTS.get(code as usize).copied().unwrap_or("unknown");
            let code = r.packed_as("event", |code| Value::Named(code, name_of(code)))?;
            time = time.plus(r.packed_as("time", |step| Value::Time(time.plus(step).0))?);
            let task = read_task(r)?;

            let name;
            let activity = match code {
                0 => {
                    name = clean(r.cstr("name")?);
                    Activity::Named(&name)
                }
                1 => Activity::Forked(r.group("parent", read_task)?),
                2 => Activity::Executed,
                3 => Activity::Ran(time.plus(duration(r)? as i64), Departure::Slept),
                4 => Activity::Ran(time.plus(duration(r)? as i64), Departure::Preempted),
                5 => Activity::Ran(time.plus(duration(r)? as i64), Departure::Stayed),
                6..=8 => {
                    let cost = match code {
                        6 => Cost::Sample,
                        7 => Cost::PageFaults(number::<_, u32>(r, "page faults")?.into()),
                        _ => Cost::Wait(duration(r)?),
                    };
                    read_stack(r, &mut stack)?;
                    Activity::Sampled(&stack, cost)
                }
                _ => return Err(WireError::new(start, "event", Problem::OutOfRange(code))),
            };
            visit(task, time, activity);
            Ok(())
        })?;
    }
    Ok(())
}

fn duration<S: Sink>(r: &mut Reader<'_, S>) -> Result<u64> {
    Ok(r.packed_as("duration", Value::Nanos)?.max(0) as u64)
}

fn read_stack<S: Sink>(r: &mut Reader<'_, S>, stack: &mut Vec<u64>) -> Result<()> {
    let start = r.position();
    let depth = r.packed_count("depth")?;
    if !(1..=MAX_DEPTH).contains(&depth) {
        return Err(WireError::new(
            start,
            "depth",
            Problem::OutOfRange(depth as i64),
        ));
    }
    stack.clear();
    for _ in 0..depth {
        stack.push(read_place(r)?);
    }
    Ok(())
}
