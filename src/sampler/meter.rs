//! The sampler's main thread. It reads the counters when they are due, takes the host's requests, and finishes the run.

use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};

use nix::libc::timeval;
use nix::poll::{PollFd, PollFlags, ppoll};
use parking_lot::Mutex;

use super::counters::{self, ProcessCounter};
use super::places::Places;
use super::tracer::Tracer;
use super::tree::{Amounts, Tree};
use super::{Output, Plan, Reaped, invocation, now, perf, proc};
use crate::model::{Attachment, ProcessId, Timestamp, Tracing, Usage};
use crate::wire::process::{Note, encode_values, read_type};
use crate::wire::{ByteOrder, Framing, Reader};

/// As for Arm NN. The kernel updates some figures only at its tick, which can be as long as this.
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const LONGEST_PERIOD: Duration = Duration::from_secs(86_400);
/// We look this often even when no value is due, to see short-lived threads and the end of the process.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// Values that come faster than this are sent together, since each sending wakes the service.
const SENDING_PERIOD: Duration = Duration::from_millis(45);
const USAGE_PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Meter {
    attachment: Attachment,
    plan: Plan,
    output: Output,
    /// Packets that wait until the meter is unlocked, since sending can wait for the service, which may want the lock.
    unsent: Vec<u8>,

    tree: Tree,
    started: Timestamp,
    /// When the program was seen to have ended.
    ended: Option<Timestamp>,
    /// What the process had used before we attached.
    before: Amounts,
    /// The peak memory of a launched process before its `exec`, when it was still a copy of us.
    peak_before_exec: u64,
    pub(super) reaped: Option<Reaped>,

    counters: Vec<ProcessCounter>,
    /// No counter has been selected so far.
    is_first_selection: bool,
    /// Absent while no counter is selected.
    next_values: Option<Instant>,
    last_values: Timestamp,
    next_usage: Instant,
    /// Absent while the tracer has them.
    places: Option<Places>,
    tracer: Option<Tracer>,
    /// What we have had to do without, because perf refused it.
    missing: Vec<&'static str>,
}

impl Meter {
    pub(super) fn new(
        process: ProcessId,
        attachment: Attachment,
        command: Option<Vec<String>>,
        plan: Plan,
        output: Output,
    ) -> io::Result<Self> {
        let mut invocation = invocation::describe(process, attachment, command)?;
        let status = proc::read(format!("/proc/{}/status", process.0)).unwrap_or_default();
        let tree = Tree::new(process);
        let mut meter = Self {
            attachment,
            output,
            unsent: Vec::new(),
            started: invocation.started_ns,
            ended: None,
            before: Amounts::default(),
            peak_before_exec: proc::count(&status, "VmHWM").unwrap_or(0) << 10,
            reaped: None,
            counters: counters::available(&tree, Path::new("/sys")),
            tree,
            is_first_selection: true,
            next_values: None,
            last_values: Timestamp::default(),
            next_usage: Instant::now(),
            places: Some(Places::new(process, plan.symbol_folders.clone())),
            tracer: None,
            missing: Vec::new(),
            plan,
        };

        // Opening the first perf event can take tens of milliseconds, which are not part of the program's start-up.
        let is_launched = attachment == Attachment::Launched;
        let mut streams = None;
        if is_launched {
            streams = Tracer::open(&meter.plan, &mut meter.tree, Some(process));
            meter.tree.forget_wait_so_far();
            (meter.started, invocation.started_ns) = (now(), now());
        } else {
            meter.tree.look();
        }
        if attachment == Attachment::Attached {
            meter.before = meter.tree.totals;
        }

        let offers = meter.counters.iter().map(|counter| counter.offer.clone());
        let offers = Note::Counters(offers.collect());
        meter.note(&Note::Invocation(invocation));
        meter.note(&offers);
        let usual = meter
            .counters
            .iter()
            .filter(|counter| counter.starts_at_once());
        meter.select(
            meter.plan.period,
            &Vec::from_iter(usual.map(|counter| counter.offer.id)),
        );
        meter.output.send(&std::mem::take(&mut meter.unsent));
        meter.start_tracer(streams);
        Ok(meter)
    }

    fn note(&mut self, note: &Note) {
        self.unsent.extend(note.encode());
    }

    /// Says why perf cannot be used, and all that is missing so far.
    fn refuse(&mut self, why: &io::Error, what: &[&'static str]) {
        for what in what {
            if !self.missing.contains(what) {
                self.missing.push(what);
            }
        }
        let missing = format!("there are no {}", self.missing.join(", and no "));
        self.note(&Note::Refused(perf::explain(why, &missing)));
    }

    /// Replaces the selection. Each counter starts with a value at once, from which the next one's rate follows.
    fn select(&mut self, period: Duration, ids: &[u8]) {
        // A launched program's first counters begin with all that it has used, as Arm NN's begin with their backlog.
        let is_from_start = self.is_first_selection && self.attachment == Attachment::Launched;
        let since = if is_from_start {
            Amounts::default()
        } else {
            self.tree.totals
        };
        let mut refusal = None;
        for counter in &mut self.counters {
            if period.is_zero() || !ids.contains(&counter.offer.id) {
                counter.deselect();
            } else if !counter.is_selected()
                && let Err(why) = counter.select(&since, &mut self.tree)
            {
                refusal = Some(why);
            }
        }
        if let Some(why) = refusal {
            self.refuse(&why, &["hardware counters"]);
        }

        let selected = self.counters.iter().filter(|counter| counter.is_selected());
        let counters = Vec::from_iter(selected.map(|counter| counter.offer.id));
        self.is_first_selection &= counters.is_empty();
        self.plan.period = match counters.is_empty() {
            true => Duration::ZERO,
            false => period.clamp(SHORTEST_PERIOD, LONGEST_PERIOD),
        };
        self.next_values = (!counters.is_empty()).then(|| Instant::now() + self.plan.period);
        let period_us = self.plan.period.as_micros() as u64;
        self.note(&Note::Select {
            period_us,
            counters,
        });
        self.take_values();
    }

    fn take_values(&mut self) {
        self.take_values_at(self.ended.unwrap_or_else(now));
    }

    fn take_values_at(&mut self, time: Timestamp) {
        let value = |counter: &mut ProcessCounter| {
            Some((counter.offer.id, counter.take_value(&self.tree)?))
        };
        let values = Vec::from_iter(self.counters.iter_mut().filter_map(value));
        if !values.is_empty() {
            self.last_values = time.max(self.last_values);
            self.unsent.extend(encode_values(self.last_values, &values));
        }
    }

    /// `streams` is absent if the plan asks for no tracing.
    fn start_tracer(&mut self, streams: Option<io::Result<super::streams::Streams>>) {
        let Some(streams) = streams else { return };
        let started = streams
            .and_then(|streams| Tracer::start(streams, &mut self.places, self.output.clone()));
        match started {
            Ok(tracer) => self.tracer = Some(tracer),
            Err(why) => {
                let missing = ["call stacks", "CPU times of layers or threads"];
                self.refuse(&why, &missing[usize::from(!self.plan.stacks)..]);
            }
        }
    }

    /// Does what is due, and returns how long it is until more will be.
    fn tick(&mut self) -> Duration {
        if self.ended.is_some() {
            return LONGEST_PAUSE;
        }
        self.tree.look();
        let now = Instant::now();
        if let Some(due) = self.next_values.filter(|due| *due <= now) {
            self.take_values();
            // After a delay we do not catch up, which would give rates over very short times.
            self.next_values = Some((due + self.plan.period).max(now + self.plan.period / 2));
        }
        if self.next_usage <= now {
            self.next_usage = now + USAGE_PERIOD;
            self.note(&Note::Usage(self.usage()));
        }
        self.pause()
    }

    fn pause(&self) -> Duration {
        let until_due = self
            .next_values
            .map(|due| due.saturating_duration_since(Instant::now()));
        until_due.unwrap_or(LONGEST_PAUSE).min(LONGEST_PAUSE)
    }

    pub(super) fn look_at_zombie(&mut self) {
        self.ended = Some(now());
        self.tree.look_closely();
    }

    fn usage(&self) -> Usage {
        let used = self.tree.totals.combine(self.before, u64::saturating_sub);
        // The kernel's own peak may be from before we attached.
        let peak = match self.attachment {
            Attachment::Attached => self.tree.peak_seen_bytes,
            _ => self.tree.peak_seen_bytes.max(self.tree.peak_of_one_bytes),
        };
        Usage {
            wall_ns: self.ended.unwrap_or_else(now).since(self.started).max(0) as u64,
            cpu_ns: used.cpu_ns,
            core_wait_ns: self.tree.has_core_wait.then_some(used.core_wait_ns),
            peak_resident_bytes: (peak > 0).then_some(peak),
            page_faults: used.page_faults,
            processes: self.tree.processes_seen,
        }
    }

    /// Takes in `wait4`'s totals, which include what ended between two looks.
    fn add_final_totals(&mut self, reaped: &Reaped) {
        let usage = &reaped.usage;
        let nanos = |time: timeval| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000;
        let last = Amounts {
            cpu_ns: nanos(usage.ru_utime) + nanos(usage.ru_stime),
            page_faults: (usage.ru_minflt + usage.ru_majflt) as u64,
            switches: (usage.ru_nvcsw + usage.ru_nivcsw) as u64,
            ..Amounts::default()
        };
        self.tree.totals = self.tree.totals.combine(last, u64::max);

        // The kernel counts resident pages only roughly, and the copy of us grew a little after we read its peak.
        let peak = (usage.ru_maxrss as u64) << 10;
        if peak > self.peak_before_exec + (1 << 20) {
            self.tree.peak_of_one_bytes = self.tree.peak_of_one_bytes.max(peak);
        }
    }

    fn finish(&mut self) {
        if self.ended.is_none() {
            self.tree.look_closely();
        }
        let reaped = self.reaped.take();
        if let Some(reaped) = &reaped {
            self.add_final_totals(reaped);
        }
        // The kernel adds some amounts in lumps. Over a sliver of a period, one would be a false peak.
        let earliest = self.last_values.plus(SHORTEST_PERIOD.as_nanos() as i64);
        self.take_values_at(self.ended.unwrap_or_else(now).max(earliest));
        self.note(&Note::Usage(self.usage()));
        if let Some(reaped) = reaped {
            self.note(&Note::Exit(reaped.exit));
        }
    }
}

/// Runs `work` on the meter, and then sends the packets that it made.
fn with<T>(meter: &Mutex<Meter>, work: impl FnOnce(&mut Meter) -> T) -> T {
    let mut locked = meter.lock();
    let result = work(&mut locked);
    let (output, packets) = (locked.output.clone(), std::mem::take(&mut locked.unsent));
    drop(locked);
    output.send(&packets);
    result
}

/// The tracer is stopped outside the lock, because it has packets to send.
fn stop_tracer(meter: &Mutex<Meter>) {
    let tracer = meter.lock().tracer.take();
    if let Some(tracer) = tracer {
        let places = tracer.stop();
        with(meter, |meter| {
            meter.places = places;
            meter.note(&Note::Tracing {
                since_ns: now(),
                tracing: Tracing::default(),
            });
        });
    }
}

fn obey(meter: &Mutex<Meter>, request: Note) {
    match request {
        Note::Select {
            period_us,
            counters,
        } => with(meter, |meter| {
            // The amounts so far belong to the old selection.
            meter.tree.look_closely();
            meter.take_values();
            meter.select(Duration::from_micros(period_us), &counters);
        }),
        Note::Trace { switches, stacks } => {
            let is_change = with(meter, |meter| {
                let plan = &mut meter.plan;
                let before = (plan.switches || plan.stacks, plan.stacks);
                plan.switches = switches.unwrap_or(plan.switches);
                plan.stacks = stacks.unwrap_or(plan.stacks);
                before != (plan.switches || plan.stacks, plan.stacks)
            });
            if is_change {
                stop_tracer(meter);
                attach_tracer(meter);
            }
        }
        _ => {}
    }
}

fn attach_tracer(meter: &Mutex<Meter>) {
    with(meter, |meter| {
        let streams = Tracer::open(&meter.plan, &mut meter.tree, None);
        meter.start_tracer(streams);
    });
}

/// Runs until the requests end, or a process that we did not launch does.
pub(super) fn run(meter: &Mutex<Meter>, mut requests: UnixStream) {
    let is_launched = meter.lock().attachment == Attachment::Launched;
    if !is_launched {
        attach_tracer(meter);
    }

    let mut unread = Vec::new();
    let mut next_tick = Instant::now() + meter.lock().pause();
    let mut last_sent = Instant::now();
    // The service reaps a launched program, and then tells us how it ended.
    while is_launched || !meter.lock().tree.has_root_ended {
        let pause = next_tick.saturating_duration_since(Instant::now());
        let mut readable = [PollFd::new(requests.as_fd(), PollFlags::POLLIN)];
        if ppoll(&mut readable, Some(pause.into()), None) != Ok(1) {
            let pause = meter.lock().tick();
            next_tick = Instant::now() + pause;
            if last_sent.elapsed() + pause >= SENDING_PERIOD {
                last_sent = Instant::now();
                with(meter, |_| ());
            }
            continue;
        }

        let mut bytes = [0; 4096];
        let Ok(len @ 1..) = requests.read(&mut bytes) else {
            break;
        };
        unread.extend_from_slice(&bytes[..len]);
        let mut used = 0;
        for packet in Framing::Process.packets(&unread) {
            used += packet.len();
            let r = &mut Reader::quiet(packet, ByteOrder::Little);
            if let Ok(request) = read_type(r).and_then(|_| Note::read(r)) {
                obey(meter, request);
            }
        }
        unread.drain(..used);
        next_tick = next_tick.min(Instant::now() + meter.lock().pause());
    }

    // The totals go first, so that they are there even if the user does not wait for the names.
    with(meter, Meter::finish);
    let (tracer, places) = with(meter, |meter| (meter.tracer.take(), meter.places.take()));
    if let Some(places) = places.or_else(|| tracer?.stop()) {
        places.finish();
    }
    _ = requests.shutdown(Shutdown::Both);
}
