//! The directory's counters, and the captures that carry their values.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::Facts;
use crate::host::keys::{Scope, Slots};
use crate::host::series_table::SeriesTable;
use crate::model::text::clean;
use crate::model::{
    Class, Counter, CounterId, CounterInfo, CounterSet, Fact, FindingKind, Sample, Selection,
    SeriesId, Timestamp, units,
};
use crate::wire::armnn::directory::{Directory, Group};
use crate::wire::armnn::{Dialect, counters};
use crate::wire::{Reader, Result};

/// Uids below this are the runtime's own, and all deltas.
const STOCK_COUNTERS: u16 = 5;
/// How late a sample may be, beyond twice its period, before it is taken for lost data.
const JITTER: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) series_table: SeriesTable,
    slots: Slots,
    listed: bool,
    /// The uids of the last capture.
    last_series: Vec<(u16, SeriesId)>,
    sampled: FxHashSet<CounterId>,
    period: Duration,
    /// The longest ordinary spacing of captures; 0 while the period is not known.
    longest_ns: i64,
    /// The same for the period before, which the target sleeps out first.
    longest_before_ns: i64,
    /// Each backend has packets and timestamps of its own, told apart by their first series.
    paces: Vec<Pace>,
    /// Goes up whenever the spacing of captures may change.
    epoch: u32,
    /// The period before this one, which captures that were under way may still be stamped with.
    period_before: Duration,
}

#[derive(Clone, Copy, Default)]
struct Pace {
    last: Option<Timestamp>,
    epoch: u32,
    captures_in_epoch: u8,
}

impl Counters {
    pub(crate) fn list(
        &mut self,
        directory: &Directory<'_>,
        dialect: &mut Dialect,
        facts: &mut Facts<'_>,
    ) {
        self.listed = true;
        facts.tell(Fact::Pin);
        for bad in &directory.bad_fields {
            facts.report(
                FindingKind::Malformed,
                (bad.uid, bad.error.field),
                format_args!("counter directory: {bad}"),
            );
        }
        let by_uid = |groups: &[Group<'_>]| -> FxHashMap<u16, (Arc<str>, u16)> {
            let groups = groups.iter().filter(|group| group.uid != 0).take(1024);
            groups
                .map(|group| (group.uid, (clean(group.name).into(), group.size)))
                .collect()
        };
        let devices = by_uid(&directory.devices);
        let sets = by_uid(&directory.sets);
        let mut seen = FxHashSet::default();
        for category in directory
            .categories
            .iter()
            .filter(|category| !category.counters.is_empty())
        {
            let name: Arc<str> = clean(category.name).into();
            for record in &category.counters {
                let set = sets.get(&record.set).filter(|(_, slots)| *slots > 0);
                let info = Arc::new(CounterInfo {
                    description: clean(record.description),
                    units: record.units.filter(|units| !units.is_empty()).map(clean),
                    class: record.class,
                    interpolation: record.interpolation,
                    multiplier: record.multiplier,
                    device: devices
                        .get(&record.device)
                        .map(|(name, _)| Arc::clone(name)),
                    set: set.map(|(name, slots)| CounterSet {
                        name: Arc::clone(name),
                        slots: (*slots).into(),
                    }),
                    per_core: record.max_uid > record.uid,
                    ..CounterInfo::named(Arc::clone(&name), clean(record.name))
                });
                for uid in record.uid..=record.max_uid {
                    if !seen.insert(uid) {
                        let message =
                            format_args!("counter directory: uid {uid} is given to two counters");
                        facts.report(FindingKind::Malformed, ("uid twice", uid), message);
                        break;
                    }
                    let core = info.per_core.then(|| u32::from(uid - record.uid));
                    let counter = Counter {
                        id: CounterId(uid.into()),
                        core,
                        info: Arc::clone(&info),
                    };
                    dialect.counters.insert(uid.into(), &counter.label());
                    match self.series(uid) {
                        Some(series) => self.series_table.replace(series, counter, facts),
                        None if self.add(uid, counter, facts).is_none() => return,
                        None => {}
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn series(&self, uid: u16) -> Option<SeriesId> {
        self.slots.get(uid.into(), Scope::default())
    }

    fn add(&mut self, uid: u16, counter: Counter, facts: &mut Facts<'_>) -> Option<SeriesId> {
        let series = self.series_table.add(counter, facts)?;
        self.slots.insert(uid.into(), Scope::default(), series);
        self.paces.push(Pace::default());
        Some(series)
    }

    /// A row for a uid that no directory has described.
    #[cold]
    fn add_unlisted(&mut self, uid: u16, facts: &mut Facts<'_>) -> Option<SeriesId> {
        if !self.series_table.has_room(facts) {
            return None;
        }
        if self.listed {
            facts.report(
                FindingKind::UnknownCounter,
                uid,
                format_args!("counter {uid} is sampled, but is not in the directory"),
            );
        }
        let info = CounterInfo {
            description: "No directory describes this counter.".into(),
            is_named: false,
            class: if uid < STOCK_COUNTERS {
                Class::Delta
            } else {
                Class::Absolute
            },
            ..CounterInfo::named("Not in the directory", format!("counter {uid}"))
        };
        self.add(uid, Counter::new(CounterId(uid.into()), info), facts)
    }

    pub(crate) fn grant(&mut self, echo: &Selection, facts: &mut Facts<'_>) {
        let mut now = FxHashSet::default();
        if echo.is_sampling() {
            now.extend(echo.ids());
        }
        let before = std::mem::replace(&mut self.sampled, now);
        for id in echo
            .ids()
            .filter(|id| echo.is_sampling() && !before.contains(id))
        {
            let uid = id.0 as u16;
            // A counter keeps counting while unselected, so its next value is a backlog.
            match self.series(uid) {
                Some(series) => facts.tell(Fact::Restart(series)),
                None if !self.listed => _ = self.add_unlisted(uid, facts),
                None => {}
            }
        }
        self.period_before = std::mem::replace(&mut self.period, echo.period);
        self.longest_before_ns = self.longest_ns;
        self.longest_ns = if echo.is_sampling() {
            (2 * echo.period + JITTER).as_nanos() as i64
        } else {
            0
        };
        self.epoch = self.epoch.wrapping_add(1);
    }

    pub(crate) fn interrupt(&mut self, facts: &mut Facts<'_>) {
        self.epoch = self.epoch.wrapping_add(1);
        self.series_table.restart_all(facts);
    }

    /// Takes a capture that has the uids of the one before and comes on time, as nearly all do.
    /// False leaves any other untouched, for [`capture`](Self::capture).
    #[inline(always)]
    pub(crate) fn routine_capture(&mut self, mut r: Reader<'_, ()>, facts: &mut Facts<'_>) -> bool {
        let (Ok((time, _)), Some((_, first))) = (
            counters::capture_head(&mut r, false),
            self.last_series.first(),
        ) else {
            return false;
        };
        let pace = &mut self.paces[first.index()];
        let longest = if self.longest_ns > 0 {
            self.longest_ns
        } else {
            i64::MAX
        };
        let is_on_time = pace.epoch == self.epoch
            && pace.captures_in_epoch > 2
            && pace
                .last
                .is_some_and(|last| (0..=longest).contains(&time.since(last)));
        let Some(values) = counters::capture_values(&r)
            .filter(|values| is_on_time && values.len() == self.last_series.len())
        else {
            return false;
        };
        let is_taken = facts.try_samples(
            self.last_series.len(),
            #[inline(always)]
            |room| {
                let mut differences = 0;
                for ((sample, (uid, raw)), (last_uid, series)) in
                    room.iter_mut().zip(values).zip(&self.last_series)
                {
                    *sample = Sample {
                        series: *series,
                        time,
                        raw: raw.into(),
                    };
                    differences |= uid ^ last_uid;
                }
                differences == 0
            },
        );
        if is_taken {
            pace.last = Some(time);
        }
        is_taken
    }

    pub(crate) fn capture(&mut self, r: &mut Reader<'_, ()>, facts: &mut Facts<'_>) -> Result<()> {
        let (mut time, _) = counters::capture_head(r, false)?;
        let mut follows_on = None;
        let time_before = self
            .last_series
            .first()
            .and_then(|(_, series)| self.paces[series.index()].last);
        let is_unstamped = [self.period, self.period_before]
            .iter()
            .any(|period| !period.is_zero() && period.as_micros() == time.0 as u128);
        self.last_series.clear();
        while let Some((uid, raw)) = counters::capture_value(r)? {
            let Some(series) = self.series(uid).or_else(|| self.add_unlisted(uid, facts)) else {
                continue;
            };
            if is_unstamped && uid >= STOCK_COUNTERS {
                if follows_on.is_none() {
                    time = self.borrow_time(series, time_before, facts);
                }
                self.correct_class(series, facts);
            }
            if !*follows_on.get_or_insert_with(|| self.keeps_pace(series, time, facts)) {
                facts.tell(Fact::Restart(series));
            }
            facts.sample(series, time, raw.into());
            if self.last_series.len() < SeriesTable::USUAL_LIMIT {
                self.last_series.push((uid, series));
            }
        }
        Ok(())
    }

    /// The time for a capture of the Ethos-N backend, which writes the period where its timestamp belongs.
    /// It is that of the capture just before or, if there has been none since its own last, a period on.
    #[cold]
    fn borrow_time(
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
        match (self.paces[first.index()].last, time_before) {
            (None, before) => before.unwrap_or_default(),
            (Some(own), Some(before)) if before > own => before,
            (Some(own), _) => own.plus(
                if self.period.is_zero() {
                    self.period_before
                } else {
                    self.period
                }
                .as_nanos() as i64,
            ),
        }
    }

    /// That backend also declares its counts of live buffers and inferences as deltas.
    fn correct_class(&mut self, series: SeriesId, facts: &mut Facts<'_>) {
        let counter = self.series_table.get(series);
        let name = &counter.info.name;
        if counter.info.class == Class::Delta
            && (name.contains("NumLive")
                || name
                    .split(' ')
                    .any(|word| word.eq_ignore_ascii_case("live")))
        {
            let info = Arc::new(CounterInfo {
                class: Class::Absolute,
                ..CounterInfo::clone(&counter.info)
            });
            self.series_table.replace(
                series,
                Counter {
                    info,
                    ..counter.clone()
                },
                facts,
            );
        }
    }

    /// Whether a capture at `time` follows the last one that began with the same series.
    #[inline(always)]
    fn keeps_pace(&mut self, first: SeriesId, time: Timestamp, facts: &mut Facts<'_>) -> bool {
        let pace = &mut self.paces[first.index()];
        if pace.epoch != self.epoch {
            pace.epoch = self.epoch;
            pace.captures_in_epoch = 0;
        }
        pace.captures_in_epoch = pace.captures_in_epoch.saturating_add(1);
        let captures = pace.captures_in_epoch;
        let last = pace.last.replace(time);
        let spacing = last.map_or(0, |last| time.since(last));
        (0..=self.longest_ns).contains(&spacing) || self.excuse(spacing, captures, facts)
    }

    #[inline]
    fn excuse(&self, spacing: i64, captures: u8, facts: &mut Facts<'_>) -> bool {
        let is_settling = captures == 1 || captures == 2 && spacing <= self.longest_before_ns;
        if spacing < 0 {
            let message = format_args!(
                "a capture is {} earlier than the one before it",
                Lazy(-(spacing as f64))
            );
            facts.report(FindingKind::TimeBackwards, "capture", message);
        } else if self.longest_ns > 0 && !is_settling {
            let gap = Lazy(spacing as f64);
            let period = Lazy(self.period.as_nanos() as f64);
            let message = format_args!(
                "no samples for {gap} at a period of {period}: packets were lost, or the target stalled"
            );
            facts.report(FindingKind::Gap, (), message);
        } else {
            return true;
        }
        false
    }
}

/// A time that is formatted only if the finding is not a repeat.
struct Lazy(f64);

impl std::fmt::Display for Lazy {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&units::time(self.0))
    }
}
