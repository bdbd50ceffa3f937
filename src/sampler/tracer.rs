//! The thread that reads the kernel's rings, and turns their records into packets.
//!
//! Each core has its own rings, and a thread moves between cores, so the records must be merged by time. We assume
//! that a record is in its ring within [`SETTLING_NS`] of its timestamp, and leave newer records for the next round.
//! Stacks are unwound straight from the ring, so stack memory is never kept.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::thread::JoinHandle;

use nix::poll::{PollFd, PollFlags, poll};
use rustc_hash::FxHashMap;

use super::address_space::AddressSpaces;
use super::places::Places;
use super::proc::Stat;
use super::records::{self, Record, Sample, Stamp};
use super::schedule::Schedule;
use super::streams::{Event, FAULTS_PER_SAMPLE, Streams};
use super::tree::Tree;
use super::{Output, Plan, now};
use crate::model::text::clean;
use crate::model::{Activity, Cost, Departure, ProcessId, Task, Timestamp, Tracing};
use crate::wire::process::{ActivityWriter, Note, Type};

const SETTLING_NS: i64 = 1_000_000;
/// Packets go out this often, or when one has this many bytes.
const FLUSH_PERIOD_MS: u16 = 100;
const FLUSH_BYTES: usize = 64 << 10;
/// Each switch costs the application a copy of its stack. Past this many a second, waits are not sampled any more.
const MOST_WAITS_A_SECOND: u32 = 10_000;

/// A running tracer.
pub(super) struct Tracer {
    /// Closing this stops the thread.
    stop: PipeWriter,
    thread: JoinHandle<Places>,
}

impl Tracer {
    /// Absent if the plan asks for no tracing.
    pub(super) fn open(
        plan: &Plan,
        tree: &mut Tree,
        launched: Option<ProcessId>,
    ) -> Option<io::Result<Streams>> {
        (plan.switches || plan.stacks).then(|| Streams::open(plan.stacks, tree, launched))
    }

    /// Takes the `places` until it is stopped.
    pub(super) fn start(
        streams: Streams,
        places: &mut Option<Places>,
        output: Output,
    ) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        let places = places
            .take()
            .ok_or(io::Error::other("an earlier tracer failed"))?;
        let thread = std::thread::Builder::new()
            .name("tracer".into())
            .spawn(move || run(streams, &stopped, Decoder::new(places, output)))?;
        Ok(Self { stop, thread })
    }

    /// Waits until the rings have been read to their ends.
    pub(super) fn stop(self) -> Option<Places> {
        drop(self.stop);
        self.thread.join().ok()
    }
}

fn run(mut streams: Streams, stopped: &PipeReader, mut decoder: Decoder) -> Places {
    decoder.announce(streams.since, streams.tracing);
    for task in std::mem::take(&mut streams.earlier_tasks) {
        decoder.meet(task, streams.since, streams.tracing.waits);
    }

    let (mut last_flush, mut second_began) = (now(), now());
    while await_records(&mut streams, stopped) {
        let settled = now().plus(-SETTLING_NS);
        read_rings(&mut streams, settled, &mut decoder);
        if decoder.activity.len() >= FLUSH_BYTES
            || settled.since(last_flush) >= i64::from(FLUSH_PERIOD_MS) * 900_000
        {
            decoder.schedule.advance(settled, &mut decoder.activity);
            decoder.flush();
            last_flush = settled;
        }

        if decoder.waits > MOST_WAITS_A_SECOND && streams.tracing.waits {
            streams.rings.retain(|(event, _)| *event != Event::Waits);
            streams.tracing.waits = false;
            decoder.announce(settled, streams.tracing);
            decoder.output.note(&Note::Refused(format!(
                "the program made over {MOST_WAITS_A_SECOND} context switches in a second, so its waits are not sampled \
                 from then on: that would slow it down"
            )));
        }
        if settled.since(second_began) >= 1_000_000_000 {
            (second_began, decoder.waits) = (settled, 0);
        }
    }

    let end = now();
    read_rings(&mut streams, end, &mut decoder);
    for (index, (event, ring)) in streams.rings.iter().enumerate() {
        if ring.may_hide_a_loss() {
            decoder.lose(*event, index, end, 1);
        }
    }
    decoder.schedule.finish(end, &mut decoder.activity);
    decoder.flush();
    decoder.places
}

/// Waits until a ring has filled to its watermark, or packets are due. False once we are to stop.
fn await_records(streams: &mut Streams, stopped: &PipeReader) -> bool {
    let doorbells = streams.rings.iter().filter_map(|(_, ring)| ring.doorbell());
    let waits = doorbells
        .chain([stopped.as_fd()])
        .map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    let mut waits = Vec::from_iter(waits);
    _ = poll(&mut waits, FLUSH_PERIOD_MS);
    let has_hung_up = |wait: &PollFd<'_>| {
        wait.revents()
            .is_some_and(|events| events.contains(PollFlags::POLLHUP))
    };
    let hang_ups = Vec::from_iter(waits.iter().map(has_hung_up));

    let with_doorbell = streams
        .rings
        .iter_mut()
        .filter(|(_, ring)| ring.doorbell().is_some());
    for ((_, ring), has_hung_up) in with_doorbell.zip(&hang_ups) {
        if *has_hung_up {
            ring.replace_doorbell();
        }
    }
    hang_ups.last() == Some(&false)
}

/// Decodes the records up to a time, oldest first.
fn read_rings(streams: &mut Streams, until: Timestamp, decoder: &mut Decoder) {
    let mut due = Vec::new();
    for (index, (_, ring)) in streams.rings.iter().enumerate() {
        let timed = ring.records().map(|(position, record)| {
            let time = records::time_of(&record).unwrap_or_default();
            (time, index, position, record.len())
        });
        due.extend(timed.take_while(|(time, ..)| *time <= until));
    }
    due.sort_unstable();

    let mut used = vec![0; streams.rings.len()];
    for (_, index, position, len) in due {
        let (event, ring) = &streams.rings[index];
        if let Some((stamp, record)) = records::parse(&ring.record_at(position))
            && !decoder.is_duplicate(index, stamp, &record)
        {
            decoder.take(*event, index, stamp, record);
        }
        used[index] += len;
    }
    for ((event, ring), len) in streams.rings.iter_mut().zip(used) {
        ring.release(len, event.record_bytes());
    }
}

/// Turns records into the events of packets.
struct Decoder {
    output: Output,
    places: Places,
    spaces: AddressSpaces,
    schedule: Schedule,
    /// For each thread, the event that its records are taken from in each ring.
    writers: FxHashMap<Task, FxHashMap<usize, u64>>,
    threads: ActivityWriter,
    activity: ActivityWriter,
    stack: Vec<u64>,
    /// How many waits were sampled in this second.
    waits: u32,
}

impl Decoder {
    fn new(places: Places, output: Output) -> Self {
        Self {
            spaces: AddressSpaces::new(places.root_folder()),
            output,
            places,
            schedule: Schedule::default(),
            writers: FxHashMap::default(),
            threads: ActivityWriter::default(),
            activity: ActivityWriter::default(),
            stack: Vec::new(),
            waits: 0,
        }
    }

    fn announce(&self, since_ns: Timestamp, tracing: Tracing) {
        self.output.note(&Note::Tracing { since_ns, tracing });
    }

    /// Takes note of a thread that was there before us. Its next record may be a long time away.
    fn meet(&mut self, task: Task, time: Timestamp, has_waits: bool) {
        let Some(stat) = Stat::read(&format!("/proc/{}/task/{}", task.process.0, task.thread.0))
        else {
            return;
        };
        self.threads
            .add(task, time, Activity::Named(&clean(stat.name.as_bytes())));
        if stat.state == 'R' {
            self.schedule.see(task, time);
        } else if has_waits && matches!(stat.state, 'S' | 'D') {
            // Only the kernel knows where the thread fell asleep, but a program that is stuck must show its wait.
            self.schedule.leave_at(task, &[self.places.unknown()]);
            self.schedule
                .switch_out(task, time, Departure::Slept, &mut self.activity);
        }
    }

    /// A thread that starts while we attach can both inherit an event and be given one. It then writes everything twice.
    fn is_duplicate(&mut self, ring: usize, stamp: Stamp, record: &Record<'_>) -> bool {
        if matches!(record, Record::Lost(_) | Record::Exited) {
            return false;
        }
        let writers = self.writers.entry(stamp.task).or_default();
        *writers.entry(ring).or_insert(stamp.event) != stamp.event
    }

    fn take(
        &mut self,
        event: Event,
        ring: usize,
        Stamp { task, time, .. }: Stamp,
        record: Record<'_>,
    ) {
        match record {
            Record::Lost(records) => self.lose(event, ring, time, records),
            Record::Sample(sample) => self.take_sample(event, task, time, &sample),
            Record::Mapped(mapping) => self.spaces.map(task.process, mapping),
            // The kernel also writes threads' births and ends to the clock's ring. Those are duplicates.
            _ if event != Event::Switches => {}
            Record::SwitchedIn => self
                .schedule
                .switch_in(task, time, ring, &mut self.activity),
            Record::SwitchedOut { is_preemption } => {
                let departure = if is_preemption {
                    Departure::Preempted
                } else {
                    Departure::Slept
                };
                self.schedule
                    .switch_out(task, time, departure, &mut self.activity);
            }
            Record::Forked(child) => {
                self.threads.add(child, time, Activity::Forked(task));
                self.spaces.fork(task.process, child.process);
            }
            Record::Exited => {
                self.schedule
                    .switch_out(task, time, Departure::Slept, &mut self.activity);
                self.writers.remove(&task);
                if !self
                    .writers
                    .keys()
                    .any(|other| other.process == task.process)
                {
                    self.spaces.forget(task.process);
                }
            }
            Record::Named {
                task,
                name,
                is_exec,
            } => {
                if is_exec {
                    self.schedule.exec(task, time, &mut self.activity);
                    self.writers
                        .retain(|other, _| other.process != task.process);
                    self.spaces.exec(task.process);
                    self.threads.add(task, time, Activity::Executed);
                }
                self.threads.add(task, time, Activity::Named(&clean(name)));
            }
        }
    }

    fn lose(&mut self, event: Event, ring: usize, at_ns: Timestamp, records: u64) {
        if event == Event::Switches {
            self.schedule.forget_ring(ring);
        }
        let of = event.subject().into();
        self.output.note(&Note::Lost { at_ns, records, of });
    }

    fn take_sample(&mut self, event: Event, task: Task, time: Timestamp, sample: &Sample<'_>) {
        /// From here up, a word of the kernel's chain is a marker and not an address.
        const FIRST_MARKER: u64 = -4095_i64 as u64;
        self.stack.clear();
        let kernel = sample.kernel.iter().map(|word| u64::from_ne_bytes(*word));
        for (depth, address) in kernel.filter(|word| *word < FIRST_MARKER).enumerate() {
            // One is taken off a return address, so that it lies in the call and hence in the calling function.
            self.stack.push(
                self.places
                    .in_kernel(address.wrapping_sub(u64::from(depth > 0))),
            );
        }
        if let Some(user) = &sample.user {
            self.spaces
                .unwind(task.process, user, &mut self.places, &mut self.stack);
        }
        if self.stack.is_empty() {
            self.stack.push(self.places.unknown());
        }

        let cost = match event {
            Event::Waits => {
                self.waits += 1;
                return self.schedule.leave_at(task, &self.stack);
            }
            Event::Faults => Cost::PageFaults(FAULTS_PER_SAMPLE),
            Event::Clock | Event::Switches => Cost::Sample,
        };
        self.activity
            .add(task, time, Activity::Sampled(&self.stack, cost));
    }

    fn flush(&mut self) {
        let mut packets = Vec::new();
        self.threads.flush(Type::Threads, &mut packets);
        self.activity.flush(Type::Activity, &mut packets);
        self.places.name_new_ones(&self.output);
        self.output.send(&packets);
    }
}
