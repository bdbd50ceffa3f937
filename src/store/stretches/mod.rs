//! Stretches of time, such as layers' runs and spans, and what the threads did in them.
//!
//! Stretches, turns on a core and call stacks arrive separately and out of order. The newest of these events wait in
//! buffers. When too many wait, the oldest slice of time is "settled": its events are matched and added to totals.
//! A slice holds only about a thousand events, so that ingest never stalls. A query settles the rest, in a copy.

mod inferences;
mod queue;
mod schedule;
mod totals;
mod workers;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::Hash;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

pub(crate) use self::inferences::{InferenceTimes, OwnTime};
pub(super) use self::queue::Queue;
use self::schedule::Schedule;
pub(crate) use self::schedule::{CoreTime, Turn, WaitChange};
pub use self::totals::CpuTime;
use self::totals::Totals;
pub(super) use self::workers::Help;
use self::workers::{Run, Runs, Workers};
use super::Window;
use crate::model::{LayerId, NetworkId, Task, ThreadId, Timestamp};

/// Events are counted in blocks of this many, in order of arrival. Settling frees one block at a time.
const BLOCK: usize = 1 << 10;
/// A little under a power of two, so that a full buffer does not double its capacity.
const MAX_BLOCKS: usize = 250;
/// The most pairs of a layer and a thread that may be its worker.
const MAX_PAIRS: usize = 1 << 18;
/// A span that began in settled time is measured from the buckets, if it is at least this many buckets long.
const FEWEST_BUCKETS: u64 = 20;

#[derive(Clone, Debug)]
pub(super) enum Kind {
    Layer(LayerId),
    Span(Arc<str>),
    Inference(NetworkId),
}

/// Whether a stretch is in the part of the capture that is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Counted,
    /// It is counted, and also arrived since the user last reset the screen's statistics.
    Fresh,
    /// It began outside `--from` and `--to`, but may cover call stacks that are inside.
    Outside,
    /// `--skip` leaves it out, with its call stacks.
    Skipped,
}

/// What one thread was doing for a while.
#[derive(Clone, Debug)]
pub(super) struct Stretch {
    pub(super) thread: ThreadId,
    pub(super) during: Window,
    pub(super) kind: Kind,
    pub(super) part: Part,
}

/// Stretches and turns do not include their last moment, so that one may begin where another ends.
impl Window {
    pub(super) fn lasting(start: Timestamp, nanos: u64) -> Self {
        let end = start.plus(nanos.try_into().unwrap_or(i64::MAX));
        Self { start, end }
    }

    /// Unlike [`nanos`](Self::nanos), this may be 0.
    pub(super) fn length_ns(self) -> u64 {
        self.end.since(self.start).max(0) as u64
    }

    fn intersection(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start < end).then_some(Self { start, end })
    }

    pub(super) fn overlap_ns(self, other: Self) -> u64 {
        self.intersection(other).map_or(0, Self::length_ns)
    }
}

/// The entry for a pair of a layer and a thread, unless there are too many.
fn entry_within<K: Eq + Hash, V: Default>(pairs: &mut FxHashMap<K, V>, key: K) -> Option<&mut V> {
    let has_room = pairs.len() < MAX_PAIRS || pairs.contains_key(&key);
    has_room.then(|| pairs.entry(key).or_default())
}

/// A stretch that settling has reached.
#[derive(Clone, Debug)]
struct Open {
    stretch: Stretch,
    /// Its thread's time up to `measured_until`. Absent if the records do not cover the stretch.
    time: Option<CoreTime>,
    measured_until: Timestamp,
}

/// The slice of time that has just been settled, for matching call stacks with.
pub(super) struct Slice<'a> {
    /// Its last moment.
    pub(super) until: Timestamp,
    open: &'a [Open],
    pub(super) helps: &'a [Help],
    /// From the start of the target's first inference to the end of its last so far.
    pub(super) inferences: Option<Window>,
}

impl Slice<'_> {
    /// The stretches that overlap the slice, and any that arrived too late for an earlier one.
    pub(super) fn stretches(&self) -> impl Iterator<Item = &Stretch> {
        self.open.iter().map(|open| &open.stretch)
    }
}

/// What the turns say of a target's layers and inferences.
pub(super) struct Times {
    pub(super) layers: FxHashMap<LayerId, CpuTime>,
    pub(super) inferences: InferenceTimes,
    /// The threads that run layers, and their workers.
    pub(super) threads: FxHashSet<ThreadId>,
}

/// One target's stretches and turns. A clone takes a few milliseconds, and can be asked without the engine's lock.
#[derive(Clone, Debug, Default)]
pub(crate) struct Stretches {
    waiting: Queue<Stretch>,
    open: Vec<Open>,
    pub(crate) schedule: Schedule,
    workers: Workers,
    totals: Totals,
    /// The totals since the user reset the screen's statistics.
    fresh: Option<Totals>,

    /// The latest time in each full block. Once that time is settled, none of the block's events waits.
    blocks: BinaryHeap<Reverse<Timestamp>>,
    /// How many events the next block has, and the latest time in it.
    block: (usize, Option<Timestamp>),
    /// Events before this time have been counted.
    settled_until: Option<Timestamp>,
    /// From the start of the first inference to the end of the last.
    inferences: Option<Window>,
    /// Switch records are being taken, or have been.
    is_traced: bool,
    has_any: bool,
    untraced_since: Option<Timestamp>,
}

impl Stretches {
    pub(super) fn is_traced(&self) -> bool {
        self.is_traced
    }

    /// Whether a stretch has ever been added.
    pub(super) fn has_any(&self) -> bool {
        self.has_any
    }

    pub(super) fn inferences(&self) -> Option<Window> {
        self.inferences
    }

    /// Whether an event at this time would be too late to be matched with the others.
    pub(super) fn is_settled(&self, time: Timestamp) -> bool {
        Some(time) < self.settled_until
    }

    /// About how many events [`into_times`](Self::into_times) has to settle.
    pub(crate) fn backlog(&self) -> usize {
        match self.schedule.is_empty() {
            true => 0,
            false => self.blocks.len() * BLOCK,
        }
    }

    /// Switch records are taken from this time on, or are no longer taken.
    pub(super) fn set_tracing(&mut self, time: Timestamp, is_on: bool) {
        if !is_on {
            self.untraced_since.get_or_insert(time);
            return;
        }
        let since = self.untraced_since.take();
        let since = if self.is_traced {
            since
        } else {
            Some(Timestamp(i64::MIN))
        };
        if let Some(start) = since {
            self.schedule.add_gap(Window { start, end: time });
        }
        self.is_traced = true;
    }

    /// Notes when an inference ran, even if nothing is matched with it.
    pub(super) fn note_inference(&mut self, during: Window) {
        self.inferences = Some(self.inferences.map_or(during, |all| all.union(during)));
    }

    pub(super) fn add(&mut self, mut stretch: Stretch) {
        if stretch.part == Part::Counted && self.fresh.is_some() {
            stretch.part = Part::Fresh;
        }
        self.has_any = true;
        self.count_event(stretch.during.end);
        self.waiting.push(stretch.during.start, stretch);
    }

    pub(super) fn add_turn(&mut self, task: Task, turn: Turn, counted: Window) -> WaitChange {
        self.is_traced = true;
        self.count_event(turn.during.end);
        self.schedule.add(task, turn, counted)
    }

    /// Counts an event that waits until this time is settled.
    #[inline]
    pub(super) fn count_event(&mut self, time: Timestamp) {
        let (count, latest) = &mut self.block;
        *count += 1;
        *latest = (*latest).max(Some(time));
        if *count == BLOCK {
            self.blocks.extend(latest.take().map(Reverse));
            *count = 0;
        }
    }

    /// Starts or drops the totals that count only what arrives from now on.
    pub(crate) fn set_afresh(&mut self, is_afresh: bool) {
        self.fresh = is_afresh.then(Totals::default);
        let unmark = |stretch: &mut Stretch| {
            if stretch.part == Part::Fresh {
                stretch.part = Part::Counted;
            }
        };
        for open in &mut self.open {
            unmark(&mut open.stretch);
        }
        for (start, mut stretch) in std::mem::take(&mut self.waiting).take_due(Timestamp(i64::MAX))
        {
            unmark(&mut stretch);
            self.waiting.push(start, stretch);
        }
    }

    /// Settles the oldest slices for as long as too many events wait, and shows each to `visit`.
    #[inline]
    pub(super) fn make_room(&mut self, mut visit: impl FnMut(&Slice<'_>)) {
        while self.blocks.len() > MAX_BLOCKS
            && let Some(Reverse(until)) = self.blocks.pop()
        {
            self.settle(until, &mut visit);
        }
    }

    /// Settles the oldest slice, if it ends before this time.
    pub(super) fn settle_slice_before(
        &mut self,
        time: Timestamp,
        mut visit: impl FnMut(&Slice<'_>),
    ) {
        if self.blocks.peek().is_some_and(|until| until.0 < time)
            && let Some(Reverse(until)) = self.blocks.pop()
        {
            self.settle(until, &mut visit);
        }
    }

    /// Settles all that waits. Nothing may be added afterwards.
    pub(super) fn finish(&mut self, mut visit: impl FnMut(&Slice<'_>)) {
        while let Some(Reverse(until)) = self.blocks.pop() {
            self.settle(until, &mut visit);
        }
        self.settle(Timestamp(i64::MAX), &mut visit);
    }

    #[cold]
    fn settle(&mut self, until: Timestamp, visit: &mut dyn FnMut(&Slice<'_>)) {
        let start = self.settled_until.unwrap_or(Timestamp(i64::MIN));
        let end = until.plus(1).max(start);
        let until = if end.0 == i64::MAX { end } else { end.plus(-1) };

        let mut open = std::mem::take(&mut self.open);
        let mut waiting = std::mem::take(&mut self.waiting);
        let first_due = open.len();
        open.extend(
            waiting
                .take_due(until)
                .map(|(_, stretch)| self.begin(stretch)),
        );
        open[first_due..].sort_by_key(|open| open.stretch.during.start);
        self.waiting = waiting;
        for open in &mut open {
            self.measure(open, end);
        }
        let helps = self.follow_workers(&open, Window { start, end });
        visit(&Slice {
            until,
            open: &open,
            helps: &helps,
            inferences: self.inferences,
        });

        let has_ended = |open: &Open| open.stretch.during.end <= end;
        for Open { stretch, time, .. } in open.iter().filter(|open| has_ended(open)) {
            if let (Kind::Layer(layer), Some(time)) = (&stretch.kind, time) {
                self.workers
                    .count_run(stretch.thread, *layer, stretch.during, time.cpu_ns);
            }
            for totals in totals_for(stretch.part, &mut self.totals, &mut self.fresh) {
                totals.add(stretch, *time, &self.schedule);
            }
        }
        open.retain(|open| !has_ended(open));
        self.open = open;
        self.settled_until = Some(end);
        self.schedule.sum_up(end);
    }

    /// A thread is on a core when it stamps the start or the end of a stretch. If the records do not show that,
    /// they are not whole, or are of another clock or another thread.
    fn begin(&self, stretch: Stretch) -> Open {
        let Stretch { thread, during, .. } = stretch;
        let is_covered = match stretch.kind {
            Kind::Span(_) if self.is_settled(during.start) => {
                during.length_ns() / FEWEST_BUCKETS >= self.schedule.bucket_ns()
            }
            _ => !self.is_settled(during.start) && self.schedule.was_running(thread, during.start),
        };
        Open {
            stretch,
            time: is_covered.then(CoreTime::default),
            measured_until: during.start,
        }
    }

    /// Adds the time of an open stretch up to `until`.
    fn measure(&self, open: &mut Open, until: Timestamp) {
        let Stretch { thread, during, .. } = open.stretch;
        let Some(time) = &mut open.time else { return };
        let end = during.end.min(until);
        let start = std::mem::replace(&mut open.measured_until, end);
        *time += self.schedule.time_in(thread, Window { start, end });

        let is_end_missing = end == during.end && !self.schedule.was_running(thread, end);
        if is_end_missing || self.schedule.has_gap(during) {
            open.time = None;
        }
    }

    fn follow_workers(&mut self, open: &[Open], slice: Window) -> Vec<Help> {
        let Some(inferences) = self.inferences else {
            return Vec::new();
        };
        let mut runs = Runs::default();
        for Open { stretch, time, .. } in open {
            if let (&Kind::Layer(layer), Some(_)) = (&stretch.kind, time) {
                runs.entry(stretch.thread).or_default().push(Run {
                    layer,
                    during: stretch.during,
                    part: stretch.part,
                });
            }
        }

        let helps = self
            .workers
            .follow(&self.schedule, slice, &runs, inferences);
        for help in &helps {
            for totals in totals_for(help.run.part, &mut self.totals, &mut self.fresh) {
                totals.add_help(help);
            }
        }
        helps
    }

    /// The threads that work for layers. Call [`finish`](Self::finish) first.
    pub(super) fn workers(&self) -> FxHashSet<ThreadId> {
        self.workers.identify(&self.schedule)
    }

    /// Settles all that waits, and gives the times since the reset if `is_afresh`, or else all.
    pub(super) fn into_times(mut self, is_afresh: bool) -> Times {
        self.finish(|_| {});
        let mut threads = self.workers();
        let totals = self.fresh.filter(|_| is_afresh).unwrap_or(self.totals);
        let layers = totals.layers(&self.schedule, &threads, self.workers.is_full);
        threads.extend(self.workers.runners());
        Times {
            layers,
            inferences: totals.inferences,
            threads,
        }
    }

    /// The own time of a window, for the thread that was awake for most of it.
    pub(super) fn own_time_of_busiest(&self, window: Window) -> Option<OwnTime> {
        let threads = self.schedule.thread_ids();
        let times = threads.map(|thread| self.schedule.time_in(thread, window));
        let busiest = times.max_by_key(|time| time.cpu_ns.saturating_add(time.preempted_ns))?;
        Some(OwnTime::of(window, busiest))
    }

    /// The times of each name of span. A span has no workers, so this needs no copy.
    pub(super) fn span_times(&self) -> FxHashMap<Arc<str>, CpuTime> {
        let is_wanted = |stretch: &Stretch| {
            matches!(stretch.kind, Kind::Span(_))
                && matches!(stretch.part, Part::Counted | Part::Fresh)
        };
        let waiting = self.waiting.iter().filter(|stretch| is_wanted(stretch));
        let waiting = waiting.map(|stretch| self.begin(stretch.clone()));
        let open = self.open.iter().filter(|open| is_wanted(&open.stretch));

        let mut totals = self.totals.only_spans();
        for mut open in open.cloned().chain(waiting) {
            self.measure(&mut open, Timestamp(i64::MAX));
            totals.add(&open.stretch, open.time, &self.schedule);
        }
        totals.spans(&self.schedule)
    }

    pub(super) fn weight(&self) -> usize {
        self.waiting.weight()
            + self.open.capacity() * size_of::<Open>()
            + self.schedule.weight()
            + self.workers.weight()
            + self.totals.weight()
            + self.fresh.as_ref().map_or(0, Totals::weight)
    }
}

/// The totals that a stretch in this part is added to.
fn totals_for<'a>(
    part: Part,
    all: &'a mut Totals,
    fresh: &'a mut Option<Totals>,
) -> impl Iterator<Item = &'a mut Totals> {
    let all = matches!(part, Part::Counted | Part::Fresh).then_some(all);
    let fresh = fresh.as_mut().filter(|_| part == Part::Fresh);
    all.into_iter().chain(fresh)
}
