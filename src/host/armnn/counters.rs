//! The directory's counters, and the captures that carry their values.

use std::cell::OnceCell;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::spacing::Spacing;
use crate::host::Facts;
use crate::host::keys::{Scope, Slots};
use crate::host::series_table::SeriesTable;
use crate::model::text::clean;
use crate::model::{
    Class, Counter, CounterId, CounterInfo, CounterSet, Fact, FindingKind, Selection, SeriesId,
};
use crate::wire::armnn::directory::{Directory, Group};
use crate::wire::armnn::fast_path::CaptureFormat;
use crate::wire::armnn::{Dialect, HEADER_LEN, counters};
use crate::wire::{ByteOrder, Reader, Result};

/// Uids below this are the runtime's own, and all deltas.
const STOCK_COUNTERS: u16 = 5;
/// The most devices, and the most counter sets, whose names are kept.
const MAX_GROUPS: usize = 1024;

#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) series_table: SeriesTable,
    slots: Slots,
    listed: bool,
    /// The counters of the last capture, which the fast path expects again.
    last_uids: Vec<u16>,
    last_series: Vec<SeriesId>,
    /// The last capture's byte layout, worked out when the fast path first needs it.
    /// `None` if that capture repeated a counter, or had one past the limit.
    format: OnceCell<Option<CaptureFormat>>,
    /// How many captures the fast path tries at once. It doubles with each success, and is reset by a failure,
    /// whose work is wasted.
    stride: usize,
    sampled: FxHashSet<CounterId>,
    spacing: Spacing,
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
            // Uid 0 means "none".
            let groups = groups
                .iter()
                .filter(|group| group.uid != 0)
                .take(MAX_GROUPS);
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
                    lacks_last_period: record.class == Class::Delta,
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
                    match record.class {
                        Class::Delta => dialect.levels.remove(&uid),
                        _ => dialect.levels.insert(uid),
                    };
                    match self.series(uid) {
                        Some(series) => self.series_table.replace(series, counter, facts),
                        None if self.add(uid, counter, facts).is_none() => return,
                        None => {}
                    }
                }
            }
        }
    }

    #[inline]
    fn series(&self, uid: u16) -> Option<SeriesId> {
        self.slots.get(uid.into(), Scope::default())
    }

    fn add(&mut self, uid: u16, counter: Counter, facts: &mut Facts<'_>) -> Option<SeriesId> {
        let series = self.series_table.add(counter, facts)?;
        self.slots.insert(uid.into(), Scope::default(), series);
        self.spacing.add_series();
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
            lacks_last_period: uid < STOCK_COUNTERS,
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
        self.spacing.grant(echo);
    }

    pub(crate) fn interrupt(&mut self, facts: &mut Facts<'_>) {
        self.spacing.interrupt();
        self.series_table.restart_all(facts);
    }

    /// The fast path. It takes captures from the start of `bytes` while they come on time and have the last one's
    /// header and uids, as nearly all do. Returns how many it took, and leaves the rest to [`capture`](Self::capture).
    #[inline(never)]
    pub(crate) fn take_repeated_captures(
        &mut self,
        bytes: &mut &[u8],
        header: [u8; HEADER_LEN],
        order: ByteOrder,
        facts: &mut Facts<'_>,
    ) -> usize {
        let Some(&first) = self.last_series.first() else {
            return 0;
        };
        let Some((mut last, longest_ns)) = self.spacing.steady(first) else {
            return 0;
        };
        if !bytes.starts_with(&header) {
            return 0;
        }
        let Some(format) = self.format.get_or_init(|| {
            let distinct = FxHashSet::from_iter(&self.last_uids);
            if distinct.len() < self.last_uids.len() {
                return None;
            }
            CaptureFormat::new(header, &self.last_uids, order)
        }) else {
            return 0;
        };

        let table = facts.table(&self.last_series);
        let most = table.room().min(self.stride.max(1));
        let captures = format.leading(bytes, most, |time| {
            let before = std::mem::replace(&mut last, time);
            time >= before && time.0.abs_diff(before.0) <= longest_ns as u64
        });
        let Some(newest) = captures.times().next_back() else {
            return 0;
        };
        if !table.try_extend(captures.times(), |nth, rows| captures.read_strip(nth, rows)) {
            self.stride = 0;
            return 0;
        }

        self.stride = self.stride.max(2 * captures.times().len());
        self.spacing.note(first, newest);
        *bytes = &bytes[captures.size()..];
        captures.times().len()
    }

    pub(crate) fn capture(&mut self, r: &mut Reader<'_, ()>, facts: &mut Facts<'_>) -> Result<()> {
        let (mut time, _) = counters::capture_head(r, false)?;
        let time_before = self
            .last_series
            .first()
            .and_then(|series| self.spacing.last(*series));
        let is_unstamped = self.spacing.is_period(time);
        let mut follows_on = true;

        self.last_uids.clear();
        self.last_series.clear();
        self.format.take();
        while let Some((uid, raw)) = counters::capture_value(r)? {
            let Some(series) = self.series(uid).or_else(|| self.add_unlisted(uid, facts)) else {
                continue;
            };
            let is_first = self.last_series.is_empty();
            if is_unstamped && uid >= STOCK_COUNTERS {
                if is_first {
                    time = self.spacing.borrow_time(series, time_before, facts);
                }
                self.correct_class(series, facts);
            }
            if is_first {
                follows_on = self.spacing.check(series, time, facts);
            }

            if !follows_on {
                facts.tell(Fact::Restart(series));
            }
            facts.sample(series, time, raw.into());
            if self.last_series.len() < SeriesTable::USUAL_LIMIT {
                self.last_uids.push(uid);
                self.last_series.push(series);
            }
        }
        Ok(())
    }

    /// The Ethos-N backend declares its counts of live buffers and inferences as deltas, but they are levels.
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
                lacks_last_period: false,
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
}
