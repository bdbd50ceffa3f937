//! Checking that counter captures come at the granted period. No rate is taken across a gap, which is also a finding.

use std::time::Duration;

use crate::host::Facts;
use crate::model::{FindingKind, Selection, SeriesId, Timestamp, units};

/// How late a sample may be, beyond twice its period, before it is taken for lost data.
const JITTER: Duration = Duration::from_millis(50);

/// Each backend sends captures with timestamps of its own. A capture's first series tells which backend sent it.
#[derive(Default)]
pub(super) struct Spacing {
    period: Duration,
    /// The period before this one, which captures that were under way may still be stamped with.
    period_before: Duration,
    /// The longest time between captures that is not a gap; 0 while the period is not known.
    longest_ns: i64,
    /// The same for the period before. The target finishes its current sleep before it changes period.
    longest_before_ns: i64,
    /// By first series.
    backends: Vec<Backend>,
    /// Goes up with each selection and each hole in the recording, after which two captures may come at odd times.
    edition: u32,
}

#[derive(Clone, Copy, Default)]
struct Backend {
    last: Option<Timestamp>,
    edition: u32,
    captures_in_edition: u8,
}

impl Spacing {
    /// Makes room for a new series, since any can be the first of a capture.
    pub(super) fn add_series(&mut self) {
        self.backends.push(Backend::default());
    }

    pub(super) fn grant(&mut self, echo: &Selection) {
        self.period_before = std::mem::replace(&mut self.period, echo.period);
        self.longest_before_ns = self.longest_ns;
        self.longest_ns = if echo.is_sampling() {
            (2 * echo.period + JITTER).as_nanos() as i64
        } else {
            0
        };
        self.interrupt();
    }

    /// The next captures may come at any time.
    pub(super) fn interrupt(&mut self) {
        self.edition = self.edition.wrapping_add(1);
    }

    /// The time of the last capture that began with this series.
    pub(super) fn last(&self, first: SeriesId) -> Option<Timestamp> {
        self.backends[first.index()].last
    }

    /// For the fast path: the time of the last capture, and the longest spacing that is not a gap. Within that,
    /// [`note`](Self::note) can replace [`check`](Self::check). Absent until three captures have come at this period.
    pub(super) fn steady(&self, first: SeriesId) -> Option<(Timestamp, i64)> {
        let backend = &self.backends[first.index()];
        let longest = if self.longest_ns > 0 {
            self.longest_ns
        } else {
            i64::MAX
        };
        let has_settled = backend.edition == self.edition && backend.captures_in_edition > 2;
        has_settled.then_some((backend.last?, longest))
    }

    #[inline]
    pub(super) fn note(&mut self, first: SeriesId, time: Timestamp) {
        self.backends[first.index()].last = Some(time);
    }

    /// Notes a capture. If it does not follow on from the last, reports that and returns false.
    pub(super) fn check(
        &mut self,
        first: SeriesId,
        time: Timestamp,
        facts: &mut Facts<'_>,
    ) -> bool {
        let backend = &mut self.backends[first.index()];
        if backend.edition != self.edition {
            backend.edition = self.edition;
            backend.captures_in_edition = 0;
        }
        backend.captures_in_edition = backend.captures_in_edition.saturating_add(1);
        let captures = backend.captures_in_edition;
        let spacing = backend
            .last
            .replace(time)
            .map_or(0, |last| time.since(last));

        if spacing < 0 {
            let message = format_args!(
                "a capture is {} earlier than the one before it",
                Lazy(-(spacing as f64))
            );
            facts.report(FindingKind::TimeBackwards, "capture", message);
            return false;
        }
        let is_settling = captures == 1 || captures == 2 && spacing <= self.longest_before_ns;
        if self.longest_ns > 0 && spacing > self.longest_ns && !is_settling {
            let gap = Lazy(spacing as f64);
            let period = Lazy(self.period.as_nanos() as f64);
            let message = format_args!(
                "no samples for {gap} at a period of {period}: packets were lost, or the target stalled"
            );
            facts.report(FindingKind::Gap, (), message);
            return false;
        }
        true
    }

    /// The Ethos-N backend writes the period where its timestamp belongs.
    pub(super) fn is_period(&self, time: Timestamp) -> bool {
        let periods = [self.period, self.period_before];
        periods
            .iter()
            .any(|period| !period.is_zero() && period.as_micros() == time.0 as u128)
    }

    /// A time for a capture that has no timestamp. It is that of the other backends' latest capture, if that is
    /// newer than this backend's last one, and otherwise one period after the latter.
    #[cold]
    pub(super) fn borrow_time(
        &self,
        first: SeriesId,
        time_before: Option<Timestamp>,
        facts: &mut Facts<'_>,
    ) -> Timestamp {
        let message = format_args!(
            "a backend stamps its captures with the period instead of the time, as Ethos-N's does, so they take the \
             time of the captures around them. Its counts of live objects are read as levels"
        );
        facts.report(FindingKind::NoTimestamps, (), message);

        let period = if self.period.is_zero() {
            self.period_before
        } else {
            self.period
        };
        match (self.last(first), time_before) {
            (None, before) => before.unwrap_or_default(),
            (Some(own), Some(before)) if before > own => before,
            (Some(own), _) => own.plus(period.as_nanos() as i64),
        }
    }
}

/// A time that is formatted only if the finding is not a repeat.
struct Lazy(f64);

impl std::fmt::Display for Lazy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&units::time(self.0))
    }
}
