//! When each thread was on a core: the newest turns one by one, and older ones summed in buckets of time.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::model::{Departure, ProcessId, Task, ThreadId, Timestamp};
use crate::store::Window;

/// When there are this many buckets for each thread, or this many in all beyond one for each, their width doubles.
const MAX_BUCKETS_OF_A_THREAD: usize = 1 << 12;
const MAX_BUCKETS: usize = 1 << 16;
/// The most buckets that one turn or wait is spread over, which bounds the time that it takes to add.
const MAX_BUCKETS_OF_A_TURN: u64 = 1 << 10;
/// The first buckets are 2^20 ns wide, which is about a millisecond.
const FIRST_BUCKET_BITS: u32 = 20;
/// Further gaps in the records are merged into the last one.
const MAX_GAPS: usize = 1024;
/// How far an application's timestamps may be from the kernel's, once their clocks are aligned.
const CLOCK_SLACK_NS: i64 = 1_000_000;

/// One stay of a thread on a core.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Turn {
    pub(crate) during: Window,
    pub(crate) departure: Departure,
}

/// What a new turn tells of its thread's waits for a core.
pub(crate) struct WaitChange {
    /// Negative if the turn arrives out of order, and falls in what had looked like one long wait.
    pub(crate) preempted_ns: i64,
    /// The wait that the turn ends, if the turn is its thread's latest.
    pub(crate) ended: Option<Window>,
}

/// How a thread spent some time. The rest of that time, it slept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CoreTime {
    pub(crate) cpu_ns: u64,
    /// From the end of each turn that ended in preemption until the next turn.
    pub(crate) preempted_ns: u64,
}

impl std::ops::AddAssign for CoreTime {
    fn add_assign(&mut self, other: Self) {
        self.cpu_ns = self.cpu_ns.saturating_add(other.cpu_ns);
        self.preempted_ns = self.preempted_ns.saturating_add(other.preempted_ns);
    }
}

/// What is kept of a thread for the whole capture.
#[derive(Clone, Debug)]
struct Summary {
    process: ProcessId,
    /// From the start of its first turn to the end of its last.
    life: Window,
    /// The turns that have left `Schedule::recent`, by the bucket's number, in order.
    buckets: Vec<(i64, CoreTime)>,
    /// A turn arrived after its time had been settled, so what the thread did then was not counted.
    has_late_turns: bool,
}

/// Every thread's turns. They may be added in any order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Schedule {
    /// Each thread's newest turns, in order of time. No list is empty.
    recent: FxHashMap<ThreadId, VecDeque<Turn>>,
    threads: FxHashMap<ThreadId, Summary>,
    /// How many times the buckets' width has doubled.
    doublings: u32,
    bucket_count: usize,
    /// The buckets hold nothing later than this.
    summed_until: Option<Timestamp>,
    /// The times for which records are missing. In order, and not overlapping.
    gaps: Vec<Window>,
    newest: Option<Timestamp>,
}

impl Schedule {
    pub(crate) fn is_empty(&self) -> bool {
        self.threads.is_empty()
    }

    /// The end of the latest turn.
    pub(crate) fn newest(&self) -> Option<Timestamp> {
        self.newest
    }

    pub(super) fn thread_ids(&self) -> impl Iterator<Item = ThreadId> {
        self.threads.keys().copied()
    }

    pub(super) fn process(&self, thread: ThreadId) -> Option<ProcessId> {
        Some(self.threads.get(&thread)?.process)
    }

    pub(super) fn has_late_turns(&self, thread: ThreadId) -> bool {
        let summary = self.threads.get(&thread);
        summary.is_some_and(|summary| summary.has_late_turns)
    }

    pub(super) fn recent(&self) -> impl Iterator<Item = (ThreadId, &VecDeque<Turn>)> {
        self.recent.iter().map(|(thread, turns)| (*thread, turns))
    }

    /// Says how the turn changes the thread's waits for a core. Only those within `counted` are added up.
    pub(super) fn add(&mut self, task: Task, turn: Turn, counted: Window) -> WaitChange {
        let summary = self.threads.entry(task.thread).or_insert(Summary {
            process: task.process,
            life: turn.during,
            buckets: Vec::new(),
            has_late_turns: false,
        });
        summary.life = summary.life.union(turn.during);
        summary.has_late_turns |= Some(turn.during.start) < self.summed_until;
        self.newest = self.newest.max(Some(turn.during.end));

        let turns = self.recent.entry(task.thread).or_default();
        let is_earlier = |other: &Turn| other.during.start <= turn.during.start;
        let place = match turns.back().is_none_or(is_earlier) {
            true => turns.len(),
            false => turns.partition_point(is_earlier),
        };
        let before = place.checked_sub(1).map(|place| turns[place]);
        let after = turns.get(place).copied();
        turns.insert(place, turn);

        let wait =
            |from: Option<Turn>, to: Option<Turn>| preemption(&self.gaps, &from?, to.as_ref());
        let nanos = |wait: Option<Window>| wait.map_or(0, |wait| wait.overlap_ns(counted) as i64);
        let ended = wait(before, Some(turn));
        WaitChange {
            preempted_ns: nanos(ended)
                .saturating_sub(nanos(wait(before, after)))
                .saturating_add(nanos(wait(Some(turn), after))),
            ended: ended.filter(|wait| after.is_none() && wait.start < wait.end),
        }
    }

    /// Notes that records are missing. Gaps must come in about the order of time.
    pub(crate) fn add_gap(&mut self, mut gap: Window) {
        while let Some(&last) = self.gaps.last()
            && (last.end >= gap.start || self.gaps.len() >= MAX_GAPS)
        {
            gap = gap.union(last);
            self.gaps.pop();
        }
        self.gaps.push(gap);
    }

    pub(super) fn has_gap(&self, window: Window) -> bool {
        has_gap(&self.gaps, window)
    }

    /// The length of a window without the gaps in it.
    pub(super) fn recorded_ns(&self, window: Window) -> u64 {
        let missing = self.gaps.iter().map(|gap| gap.overlap_ns(window));
        missing.fold(window.length_ns(), u64::saturating_sub)
    }

    /// Whether a recent turn of the thread covers this moment.
    pub(super) fn was_running(&self, thread: ThreadId, time: Timestamp) -> bool {
        let Some(turns) = self.recent.get(&thread) else {
            return false;
        };
        let begun = begun_by(turns, time.plus(CLOCK_SLACK_NS));
        let last = begun.checked_sub(1).map(|place| turns[place]);
        last.is_some_and(|turn| turn.during.end.plus(CLOCK_SLACK_NS) >= time)
    }

    /// The resolution of [`time_in`](Self::time_in) for old turns.
    pub(super) fn bucket_ns(&self) -> u64 {
        1 << self.bucket_bits()
    }

    fn bucket_bits(&self) -> u32 {
        FIRST_BUCKET_BITS + self.doublings
    }

    /// How the thread spent a window. It is exact for recent turns, and older ones are spread evenly over their bucket.
    pub(super) fn time_in(&self, thread: ThreadId, window: Window) -> CoreTime {
        let mut time = self.summed_time_in(thread, window).unwrap_or_default();
        let Some(turns) = self.recent.get(&thread) else {
            return time;
        };
        let begun = begun_by(turns, window.start);
        for place in begun.saturating_sub(1)..turns.len() {
            let turn = &turns[place];
            if turn.during.start >= window.end {
                break;
            }
            let wait = preemption(&self.gaps, turn, turns.get(place + 1));
            time += CoreTime {
                cpu_ns: turn.during.overlap_ns(window),
                preempted_ns: wait.map_or(0, |wait| wait.overlap_ns(window)),
            };
        }
        time
    }

    fn summed_time_in(&self, thread: ThreadId, window: Window) -> Option<CoreTime> {
        let until = self.summed_until.filter(|until| window.start < *until)?;
        let buckets = &self.threads.get(&thread)?.buckets;
        let bits = self.bucket_bits();
        let first = buckets.partition_point(|(number, _)| *number < window.start.0 >> bits);

        let mut time = CoreTime::default();
        for (number, sums) in &buckets[first..] {
            let mut bucket = bucket_window(*number, bits);
            if bucket.start >= window.end {
                break;
            }
            bucket.end = bucket.end.min(until);
            let share = bucket.overlap_ns(window) as f64 / bucket.nanos() as f64;
            time += CoreTime {
                cpu_ns: (sums.cpu_ns as f64 * share) as u64,
                preempted_ns: (sums.preempted_ns as f64 * share) as u64,
            };
        }
        Some(time)
    }

    /// How a thread spent each of `cells` equal parts of a window. A part that the records do not cover is `None`.
    pub(crate) fn lane(
        &self,
        thread: ThreadId,
        window: Window,
        cells: usize,
    ) -> Vec<Option<CoreTime>> {
        let life = self.threads.get(&thread).map(|summary| summary.life);
        let cell = |nth| {
            let cell = Window {
                start: window.time_of(nth, cells),
                end: window.time_of(nth + 1, cells),
            };
            life.filter(|life| life.overlap_ns(cell) > 0)?;
            let time = self.time_in(thread, cell);
            (time.cpu_ns > 0 || !self.has_gap(cell)).then_some(time)
        };
        Vec::from_iter((0..cells).map(cell))
    }

    /// Moves the turns that are over by this time, and the waits after them, into the buckets.
    pub(super) fn sum_up(&mut self, until: Timestamp) {
        self.summed_until = self.summed_until.max(Some(until));
        let mut recent = std::mem::take(&mut self.recent);
        recent.retain(|thread, turns| {
            while let Some(&turn) = turns.front() {
                let next = turns.get(1);
                let is_over = match turn.departure {
                    Departure::Preempted => next.is_some_and(|next| next.during.start < until),
                    Departure::Slept | Departure::Stayed => true,
                };
                if !is_over || turn.during.end > until {
                    break;
                }
                self.add_to_buckets(*thread, turn.during, |time| &mut time.cpu_ns);
                if let Some(wait) = preemption(&self.gaps, &turn, next) {
                    self.add_to_buckets(*thread, wait, |time| &mut time.preempted_ns);
                }
                turns.pop_front();
            }
            // Otherwise each thread that was once the busiest would keep room for all the recent turns.
            if turns.len() < turns.capacity() / 4 {
                turns.shrink_to(2 * turns.len());
            }
            !turns.is_empty()
        });
        self.recent = recent;
    }

    fn add_to_buckets(
        &mut self,
        thread: ThreadId,
        during: Window,
        field: fn(&mut CoreTime) -> &mut u64,
    ) {
        let threads = self.threads.len();
        let most = (MAX_BUCKETS + threads).min(MAX_BUCKETS_OF_A_THREAD * threads);
        // At 62 bits, all of time is four buckets.
        while self.bucket_bits() < 62
            && (self.bucket_count > most
                || during.end.0.abs_diff(during.start.0) / self.bucket_ns() > MAX_BUCKETS_OF_A_TURN)
        {
            self.double_buckets();
        }

        let bits = self.bucket_bits();
        let Some(Summary { buckets, .. }) = self.threads.get_mut(&thread) else {
            return;
        };
        for number in during.start.0 >> bits..=during.end.0 >> bits {
            let found = buckets.binary_search_by_key(&number, |(number, _)| *number);
            let place = found.unwrap_or_else(|place| {
                buckets.insert(place, (number, CoreTime::default()));
                self.bucket_count += 1;
                place
            });
            let sum = field(&mut buckets[place].1);
            *sum = sum.saturating_add(bucket_window(number, bits).overlap_ns(during));
        }
    }

    fn double_buckets(&mut self) {
        self.doublings += 1;
        self.bucket_count = 0;
        for Summary { buckets, .. } in self.threads.values_mut() {
            for (number, _) in buckets.iter_mut() {
                *number >>= 1;
            }
            buckets.dedup_by(|later, earlier| {
                let is_same = later.0 == earlier.0;
                if is_same {
                    earlier.1 += later.1;
                }
                is_same
            });
            buckets.shrink_to_fit();
            self.bucket_count += buckets.len();
        }
    }

    pub(super) fn weight(&self) -> usize {
        let turns: usize = self.recent.values().map(VecDeque::capacity).sum();
        turns * size_of::<Turn>()
            + self.threads.len() * 2 * size_of::<Summary>()
            + self.bucket_count * 2 * size_of::<(i64, CoreTime)>()
    }
}

/// How many of the turns have begun by this time. Settling asks about the oldest few, so the search starts with those.
fn begun_by(turns: &VecDeque<Turn>, time: Timestamp) -> usize {
    const OLDEST: usize = 8;
    let has_begun = |turn: &Turn| turn.during.start <= time;
    let first_later = turns.iter().take(OLDEST).position(|turn| !has_begun(turn));
    first_later.unwrap_or_else(|| turns.partition_point(has_begun))
}

fn bucket_window(number: i64, bits: u32) -> Window {
    let start = Timestamp(number << bits);
    Window {
        start,
        end: start.plus(1 << bits),
    }
}

fn has_gap(gaps: &[Window], window: Window) -> bool {
    let past = gaps.partition_point(|gap| gap.end <= window.start);
    gaps.get(past).is_some_and(|gap| gap.start < window.end)
}

/// The wait for a core after a turn that was preempted. Across a gap in the records, its end is not known.
fn preemption(gaps: &[Window], turn: &Turn, next: Option<&Turn>) -> Option<Window> {
    let wait = Window {
        start: turn.during.end,
        end: next?.during.start,
    };
    (turn.departure == Departure::Preempted && !has_gap(gaps, wait)).then_some(wait)
}
