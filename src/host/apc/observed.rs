//! Tracks the period in which perf's counters were counting. That period is the divisor of their rates.
//!
//! perf takes a sample only after some number of events, so a counter's first and last samples do not mark the period.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::host::Facts;
use crate::model::{Fact, Observation, SeriesId, Spread, Timestamp};

/// A charted rate spans at least this many sample periods. An estimate or a per-thread total can be
/// one period late, which is then an error of at most 10%.
const PERIODS_IN_A_RATE: u32 = 10;
/// The shortest span of a charted rate, if the capture has no sample rate or does not state it.
const USUAL_SHORTEST: Duration = Duration::from_millis(10);
/// The interval, in capture time, at which each series' observed period is extended.
const STEP_NS: i64 = 100_000_000;

/// Totals that come as threads exit are summed for this long and added as one sample. Each covers
/// a thread's whole life, so charting it at the moment of exit would show a false spike.
const GATHERING_NS: i64 = 5_000_000_000;

/// A period of a capture without holes, and the series that were counting during it.
#[derive(smart_default::SmartDefault)]
pub(crate) struct Stretch {
    /// Absent after a hole or without a summary, until a sample comes.
    start: Option<Timestamp>,
    /// The latest time in any frame.
    #[default(Timestamp(i64::MIN))]
    latest: Timestamp,
    /// The time up to which the series' observed periods have been extended.
    #[default(Timestamp(i64::MIN))]
    published: Timestamp,
    /// The series that have had a sample.
    series: Vec<Member>,
    /// Indexed by series: whether it is in `series`.
    is_member: Vec<bool>,
    #[default(USUAL_SHORTEST)]
    shortest: Duration,
    /// The keys that count nanoseconds.
    clocks: FxHashSet<i64>,
    /// The sums of the totals of threads that have exited since `gathering_since`.
    gathered: BTreeMap<SeriesId, i64>,
    gathering_since: Timestamp,
}

struct Member {
    series: SeriesId,
    start: Timestamp,
    /// True for a system-wide clock. It keeps counting while the core sleeps and no sample is taken,
    /// so its total is known only up to its last sample.
    ends_at_last_sample: bool,
}

impl Stretch {
    pub(crate) fn set_sample_rate(&mut self, hertz: u32) {
        self.shortest = Duration::from_secs(PERIODS_IN_A_RATE.into())
            .checked_div(hertz)
            .unwrap_or(USUAL_SHORTEST);
    }

    pub(crate) fn set_clock(&mut self, key: i64, is_clock: bool) {
        if is_clock {
            self.clocks.insert(key);
        } else {
            self.clocks.remove(&key);
        }
    }

    /// A capture starts, with every count at zero.
    pub(crate) fn start(&mut self, time: Timestamp, facts: &mut Facts<'_>) {
        self.end(facts);
        self.start = Some(time);
    }

    #[inline]
    pub(crate) fn reach(&mut self, time: Timestamp) {
        self.latest = self.latest.max(time);
    }

    /// The latest time in any of its frames.
    pub(crate) fn latest(&self) -> Timestamp {
        self.latest
    }

    /// How long the stretch has lasted so far.
    pub(crate) fn nanos(&self) -> i64 {
        self.start.map_or(0, |start| self.latest.since(start))
    }

    /// Call before adding a sample of `series`. `is_exact` means that each sample holds all events since the previous one.
    #[inline]
    pub(crate) fn include(
        &mut self,
        series: SeriesId,
        key: i64,
        time: Timestamp,
        is_exact: bool,
        facts: &mut Facts<'_>,
    ) {
        if self.is_member.get(series.index()) != Some(&true) {
            self.begin(series, key, time, is_exact, facts);
        }
    }

    #[cold]
    fn begin(
        &mut self,
        series: SeriesId,
        key: i64,
        time: Timestamp,
        is_exact: bool,
        facts: &mut Facts<'_>,
    ) {
        self.is_member
            .resize(self.is_member.len().max(series.index() + 1), false);
        self.is_member[series.index()] = true;

        let shortest_ns = if is_exact {
            0
        } else {
            self.shortest.as_nanos().try_into().unwrap_or(u32::MAX)
        };
        let spread = Spread {
            shortest_ns,
            is_clock: self.clocks.contains(&key),
        };
        // perf can start a little before the summary's origin.
        let start = time.min(*self.start.get_or_insert(time));
        self.series.push(Member {
            series,
            start,
            ends_at_last_sample: is_exact && spread.is_clock,
        });
        facts.tell(Fact::Observed(series, Observation::Began(start, spread)));
    }

    /// Takes what a thread has counted in its whole life. The series must be [included](Self::include).
    pub(crate) fn gather(&mut self, series: SeriesId, amount: i64) {
        if self.gathered.is_empty() {
            self.gathering_since = self.latest;
        }
        let sum = self.gathered.entry(series).or_default();
        *sum = sum.saturating_add(amount);
    }

    fn tell_gathered(&mut self, facts: &mut Facts<'_>) {
        for (series, sum) in std::mem::take(&mut self.gathered) {
            facts.sample(series, self.latest, sum);
        }
    }

    /// Extends each series' observed period to the latest time, so that the rate of a series without new samples falls.
    pub(crate) fn publish(&mut self, facts: &mut Facts<'_>) {
        if self.latest.since(self.gathering_since) >= GATHERING_NS {
            self.tell_gathered(facts);
        }
        if self.latest.since(self.published) >= STEP_NS {
            self.published = self.latest;
            for member in self
                .series
                .iter()
                .filter(|member| !member.ends_at_last_sample)
            {
                facts.tell(Fact::Observed(
                    member.series,
                    Observation::Reached(self.latest),
                ));
            }
        }
    }

    pub(crate) fn end(&mut self, facts: &mut Facts<'_>) {
        self.tell_gathered(facts);
        for member in self.series.drain(..) {
            let end = if member.ends_at_last_sample {
                member.start
            } else {
                self.latest
            };
            facts.tell(Fact::Observed(member.series, Observation::Ended(end)));
        }
        self.is_member.clear();
        self.start = None;
        self.latest = Timestamp(i64::MIN);
        self.published = Timestamp(i64::MIN);
    }
}
