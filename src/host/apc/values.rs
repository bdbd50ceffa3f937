//! Frames into samples on one time base: polled counters, perf's totals, and annotate streams.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use rustc_hash::FxHashSet;

use super::applications::{Applications, Shifts};
use super::catalog::{Catalog, ValueKind};
use super::cores::{Cores, Destination, MAX_CORES};
use super::observed::Stretch;
use super::pairs;
use super::totals::{Total, Totals};
use crate::host::annotate::{Context, Streams};
use crate::host::keys::Scope;
use crate::host::series_table::SeriesTable;
use crate::host::{Facts, Host};
use crate::model::text::clean;
use crate::model::{
    Activity, Class, Fact, FindingKind, Mapping, Observation, SeriesId, Task, Timestamp, units,
};
use crate::wire::apc::{
    Attribute, Dialect, Note, PerfSample, PerfTables, Row, Sideband, Summary, Visitor,
    is_application,
};
use crate::wire::{Framing, MAX_UNFINISHED, Oversized, Piece, Splitters, annotate};

const MAX_SOURCES: usize = 1024;

#[derive(Default)]
pub(crate) struct Values {
    clock: Clock,
    pub(crate) stretch: Stretch,
    pub(super) totals: Totals,
    /// Packets are missing, so a total that is seen for the first time did not start from zero.
    is_after_hole: bool,
    lost_records: u64,
    sources: Splitters<i64>,
    streams: Streams,
    summary: Vec<(String, String)>,
    cores: BTreeMap<i64, String>,
    /// What the last frame declared. It is applied afterwards, as the dialect is in use meanwhile.
    attributes: Vec<(i64, Attribute)>,
    ids: Vec<(u64, i64)>,
    described_target: bool,
    pub(super) applications: Applications,
    core_use: Cores,
    /// The keys whose totals come in samples, so that those told as a thread ends would count twice.
    keys_in_samples: FxHashSet<i64>,
    /// The capture is of one program and its children, not of the whole system.
    is_of_program: bool,
    program: Option<String>,
    samples_stacks: bool,
}

/// What to add to the times of frames, perf and annotations so that all count from the start of the first capture.
#[derive(Default)]
struct Clock {
    first_uptime: Option<i64>,
    frames: i64,
    perf: i64,
    annotate: i64,
}

impl Values {
    pub(crate) fn weight(&self) -> usize {
        self.totals.weight()
            + self.sources.unfinished()
            + self.streams.weight()
            + self.applications.weight()
    }

    #[inline(always)]
    pub(crate) fn visitor<'a, 'f>(
        &'a mut self,
        catalog: &'a mut Catalog,
        facts: &'a mut Facts<'f>,
    ) -> Frame<'a, 'f> {
        Frame {
            values: self,
            catalog,
            facts,
        }
    }

    pub(crate) fn end_capture(&mut self, series_table: &mut SeriesTable, facts: &mut Facts<'_>) {
        self.core_use.vacate_all(&mut Destination {
            series_table,
            stretch: &mut self.stretch,
            facts,
        });
        self.applications.close_all(facts);
        self.stretch.end(facts);
        self.totals.clear();
        self.keys_in_samples.clear();
        self.sources = Splitters::default();
        self.streams.close_all(series_table, facts);
    }

    /// The program that was captured or else the host, for a target that captured.xml does not name.
    pub(crate) fn name(&self) -> Option<&str> {
        let host = || {
            let (_, uname) = self.summary.iter().find(|(key, _)| key == "uname")?;
            uname.split(' ').nth(1)
        };
        self.program
            .as_deref()
            .or_else(host)
            .filter(|name| !name.is_empty())
    }

    pub(crate) fn interrupt(&mut self, series_table: &mut SeriesTable, facts: &mut Facts<'_>) {
        self.core_use.vacate_all(&mut Destination {
            series_table,
            stretch: &mut self.stretch,
            facts,
        });
        self.applications.each_host(facts, Host::interrupted);
        self.streams.interrupt(facts);
        self.stretch.end(facts);
        self.totals.clear();
        self.is_after_hole = true;

        // Sources are cut anywhere, but nearly always between messages, so they resume with the next frame.
        self.sources.restart_all();
    }

    #[inline(always)]
    pub(crate) fn has_declarations(&self) -> bool {
        self.described_target || !self.attributes.is_empty() || !self.ids.is_empty()
    }

    /// Applies what the last frame declared. True if it also described the target.
    pub(crate) fn apply_declarations(
        &mut self,
        dialect: &mut Dialect,
        facts: &mut Facts<'_>,
    ) -> bool {
        facts.tell(Fact::Pin);
        if self
            .attributes
            .iter()
            .any(|(_, attribute)| attribute.is_sampler)
        {
            self.samples_stacks = true;
            facts.tell(Fact::SamplesStacks);
        }
        let attributes = self.attributes.drain(..);
        let ids = self.ids.drain(..);
        if let Some(tables) = &mut dialect.perf {
            let mut report_limit = |what| {
                let most = PerfTables::MOST;
                let message =
                    format_args!("a capture may have {most} {what}; samples of more are skipped");
                facts.report(FindingKind::Limit, what, message);
            };
            for (key, attribute) in attributes {
                if tables.add_attribute(key, attribute) {
                    self.stretch.set_clock(key, attribute.is_clock);
                    self.core_use.has_switches |= attribute.has_switches;
                    self.is_of_program |= attribute.inherit;
                } else {
                    report_limit("perf attributes");
                }
            }
            for (id, key) in ids {
                if !tables.add_id(id, key) {
                    report_limit("perf ids");
                }
            }
        }
        std::mem::take(&mut self.described_target)
    }

    /// The cores, with neighbours of one kind together, and then the summary.
    pub(crate) fn properties(&self) -> impl Iterator<Item = (String, String)> {
        let cores: Vec<_> = self.cores.iter().collect();
        let kinds = cores.chunk_by(|a, b| a.1 == b.1).map(|kind| {
            let first = kind[0].0;
            let last = kind[kind.len() - 1].0;
            (
                if first == last {
                    format!("core {first}")
                } else {
                    format!("cores {first}-{last}")
                },
                kind[0].1.clone(),
            )
        });
        kinds
            .collect::<Vec<_>>()
            .into_iter()
            .chain(self.summary.iter().cloned())
    }
}

/// [`Values`] while one frame is being read.
pub(crate) struct Frame<'a, 'f> {
    values: &'a mut Values,
    catalog: &'a mut Catalog,
    facts: &'a mut Facts<'f>,
}

#[inline(always)]
fn perf_series(
    catalog: &mut Catalog,
    key: i64,
    cpu: i64,
    kind: ValueKind,
    facts: &mut Facts<'_>,
) -> Option<SeriesId> {
    let scope = Scope {
        core: cpu as u32,
        thread: 0,
    };
    let series = catalog.series(key, scope, kind, facts)?;
    // The series' own class is much quicker to find than the key's.
    if catalog.series_table.get(series).info.class == Class::Delta || catalog.is_counted(key) {
        Some(series)
    } else {
        None
    }
}

impl<'f> Frame<'_, 'f> {
    #[inline(always)]
    fn core_use(&mut self) -> (&mut Cores, Destination<'_, 'f>) {
        let destination = Destination {
            series_table: &mut self.catalog.series_table,
            stretch: &mut self.values.stretch,
            facts: self.facts,
        };
        (&mut self.values.core_use, destination)
    }

    /// Tells of something that later samples cannot be read without.
    fn describe(&mut self, task: Task, time: Timestamp, activity: Activity<'_>) {
        self.facts.tell(Fact::Activity(task, time, activity));
        if self.values.samples_stacks {
            self.facts.tell(Fact::Pin);
        }
    }

    /// A time for what gatord found as the capture began. perf can start a little before that.
    fn before_start(&self) -> Timestamp {
        Timestamp(self.values.clock.frames).plus(-1_000_000_000)
    }

    #[inline(always)]
    fn add_amount(&mut self, sample: &PerfSample, key: i64, amount: u64, kind: ValueKind) {
        let time = sample.time.plus(self.values.clock.perf);
        self.values.stretch.reach(time);
        if let Some(series) = perf_series(self.catalog, key, sample.cpu, kind, self.facts) {
            self.values
                .stretch
                .include(series, key, time, false, self.facts);
            self.facts.sample(series, time, amount as i64);
        }
    }

    /// A total that is seen for the first time, or on another core than before.
    #[cold]
    fn total_on_new_core(&mut self, sample: PerfSample, key: i64, id: u64, total: u64) {
        let PerfSample { time, cpu, thread } = sample;
        let Values {
            totals,
            stretch,
            clock,
            is_after_hole,
            keys_in_samples,
            ..
        } = self.values;
        if totals.get_mut(id, thread).is_none() {
            if totals.is_full() {
                let most = Totals::MOST;
                let message =
                    format_args!("a capture may have {most} running totals; more are skipped");
                return self
                    .facts
                    .report(FindingKind::Limit, "running totals", message);
            }
            let value = if *is_after_hole { total } else { 0 };
            totals.add(Total {
                id,
                thread,
                value,
                cpu,
                series: None,
            });
        }
        let Some(known) = totals.get_mut(id, thread) else {
            return;
        };

        let time = time.plus(clock.perf);
        let increase = known.advance(total);
        known.cpu = cpu;
        known.series = perf_series(self.catalog, key, cpu, ValueKind::PerfTotal, self.facts);
        if let Some(series) = known.series {
            keys_in_samples.insert(key);
            stretch.include(series, key, time, thread == 0, self.facts);
            self.facts.sample(series, time, increase);
        }
    }

    /// The first value of a series, or a note.
    #[cold]
    fn value_without_series(&mut self, time: Timestamp, scope: Scope, key: i64, value: i64) {
        if self.catalog.note_key != Some(key) {
            if let Some(series) = self
                .catalog
                .open_scope(key, scope, ValueKind::Plain, self.facts)
            {
                self.facts.sample(series, time, value);
            }
            return;
        }

        let (key, note) = Note::unpack(value);
        let Some(series) = self
            .catalog
            .series(key, scope, ValueKind::Plain, self.facts)
        else {
            return;
        };
        self.facts.tell(match note {
            Note::Restart => Fact::Restart(series),
            Note::Began(spread) => Fact::Observed(series, Observation::Began(time, spread)),
            Note::Ended => Fact::Observed(series, Observation::Ended(time)),
        });
    }
}

impl Visitor for Frame<'_, '_> {
    fn summary(&mut self, summary: &Summary<'_>) {
        let Values {
            clock,
            described_target,
            ..
        } = self.values;
        let frames = summary
            .uptime_ns
            .saturating_sub(*clock.first_uptime.get_or_insert(summary.uptime_ns));
        // Without `nosync`, perf has a clock of its own, which the uptime comes closest to.
        let is_raw = summary.attributes.iter().any(|(key, _)| *key == b"nosync");
        let origin = if summary.origin_ns == 0 {
            summary.uptime_ns
        } else {
            summary.origin_ns
        };
        clock.frames = frames;
        clock.annotate = frames.saturating_sub(origin);
        clock.perf = if is_raw {
            clock.annotate
        } else {
            frames.saturating_sub(summary.uptime_ns)
        };
        *described_target = true;
        self.values.applications.set_shifts(Shifts {
            raw: frames.saturating_sub(origin),
            monotonic: summary
                .monotonic_ns
                .map(|origin| frames.saturating_sub(origin)),
        });
        self.values.stretch.start(Timestamp(frames), self.facts);
        self.values.totals.clear();
        self.values.is_after_hole = false;

        if summary.attributes.len() > Summary::MOST_ATTRIBUTES {
            let most = Summary::MOST_ATTRIBUTES;
            let message = format_args!("a summary may have {most} attributes; more are ignored");
            self.facts
                .report(FindingKind::Limit, "summary attributes", message);
        }
        let started = UNIX_EPOCH + Duration::from_nanos(summary.wall_ns.max(0) as u64);
        let clocks = [
            (
                "started".into(),
                humantime::format_rfc3339_seconds(started).to_string(),
            ),
            ("uptime".into(), units::time(summary.uptime_ns as f64)),
        ];
        let attributes = summary
            .attributes
            .iter()
            .take(Summary::MOST_ATTRIBUTES)
            .filter(|(_, value)| !value.is_empty());
        self.values.summary = clocks
            .into_iter()
            .chain(attributes.map(|(key, value)| (clean(key), clean(value))))
            .collect();
    }

    fn core_name(&mut self, core: i64, cpuid: i64, name: &[u8]) {
        if self.values.cores.len() < MAX_CORES {
            self.values
                .cores
                .insert(core, format!("{} ({cpuid:#x})", clean(name)));
            self.values.described_target = true;
        } else {
            let message =
                format_args!("a capture may name {MAX_CORES} cores; more names are ignored");
            self.facts.report(FindingKind::Limit, "core names", message);
        }
    }

    #[inline(always)]
    fn value(&mut self, time: Timestamp, core: i64, thread: i64, key: i64, value: i64) {
        let scope = Scope {
            core: core as u32,
            thread: thread as u32,
        };
        let time = time.plus(self.values.clock.frames);
        self.values.stretch.reach(time);
        match self.catalog.keys.series(key, scope) {
            Some(series) => self.facts.sample(series, time, value),
            None => self.value_without_series(time, scope, key, value),
        }
    }

    #[inline(always)]
    fn routine_pairs(&mut self, row: &mut Row<'_>, time: &mut Timestamp, core: i64) {
        let scope = Scope {
            core: core as u32,
            thread: 0,
        };
        let Values { clock, stretch, .. } = self.values;
        let keys = &self.catalog.keys;
        self.facts.fill_samples(|room| {
            let (count, latest) = match core {
                0 => pairs::fill(room, row, keys.plain_series(), time, clock.frames),
                _ => pairs::fill(room, row, |key| keys.series(key, scope), time, clock.frames),
            };
            stretch.reach(latest);
            count
        });
    }

    fn external(&mut self, source: i64, bytes: Option<&[u8]>) {
        if is_application(source) {
            return match bytes {
                Some(bytes) => self.values.applications.read(source, bytes, self.facts),
                None => self.values.applications.close(source, self.facts),
            };
        }

        let Values {
            sources,
            streams,
            clock,
            ..
        } = self.values;
        let Self { catalog, facts, .. } = self;
        let Some(bytes) = bytes else {
            sources.remove(source);
            return streams.close(source, &mut catalog.series_table, facts);
        };
        if sources.get(source).is_none() {
            if sources.len() >= MAX_SOURCES {
                return facts.report(
                    FindingKind::Limit,
                    "external sources",
                    format_args!("a capture may have {MAX_SOURCES} external sources at once"),
                );
            }
            sources.open(source, Framing::AnnotateGreeting);
        }
        let has_greeted = sources
            .get(source)
            .is_some_and(|splitter| splitter.framing() == Framing::Annotate);
        let is_annotate = has_greeted || bytes.starts_with(annotate::GREETING_START);
        sources.feed(source, bytes, |piece| match piece {
Piece::Packets { framing, bytes, .. } => {
                let Catalog { series_table, keys: global_keys, .. } = catalog;
                streams.read(
                    source,
                    framing,
                    bytes,
                    None,
                    Context { series_table, global_keys, shift_ns: clock.annotate, facts },
                );
            }
            Piece::Skipped { start: Some(Oversized { kind, len, .. }), .. } => {
                let (name, size) = (kind.name, units::bytes(len));
                let message = format_args!(
                    "external source {source}: {name}: {size} is over the limit of 16 MiB, so it is skipped"
                );
                facts.report(FindingKind::Limit, ("message size", source, name), message);
            }
            Piece::Skipped { start: None, .. } => {}
            Piece::Lost(why) if is_annotate => facts.report(
                FindingKind::Malformed,
                ("source framing", source),
                format_args!("external source {source}: {why}"),
            ),
            // Other sources, such as ftrace, stay opaque.
            Piece::Lost(_) => {}
        });
        if let Some((source, _)) = sources.over_budget() {
            sources.abandon(source);
            let most = MAX_UNFINISHED >> 20;
            facts.report(
                FindingKind::Limit,
                ("unfinished messages", source),
                format_args!(
                    "external source {source} is dropped: unfinished messages exceed {most} MiB"
                ),
            );
        }
    }

    fn attribute(&mut self, key: i64, attribute: Attribute) {
        self.values.attributes.push((key, attribute));
    }

    fn perf_id(&mut self, id: u64, key: i64) {
        self.values.ids.push((id, key));
    }

    #[inline(always)]
    fn perf_total(&mut self, sample: &PerfSample, key: i64, id: u64, total: u64) {
        let time = sample.time.plus(self.values.clock.perf);
        self.values.stretch.reach(time);
        match self.values.totals.get_mut(id, sample.thread) {
            Some(known) if known.cpu == sample.cpu => {
                let increase = known.advance(total);
                if let Some(series) = known.series {
                    self.facts.sample(series, time, increase);
                }
            }
            _ => self.total_on_new_core(*sample, key, id, total),
        }
    }

    #[inline(never)]
    fn routine_totals(&mut self, sample: &PerfSample, members: Row<'_>) -> usize {
        let Values {
            totals,
            stretch,
            clock,
            ..
        } = self.values;
        let time = sample.time.plus(clock.perf);
        let mut taken = 0;
        self.facts.fill_samples(|room| {
            let filled;
            (taken, filled) = totals.advance_group(sample, time, members, room);
            filled
        });
        if taken > 0 {
            stretch.reach(time);
        }
        taken
    }

    #[inline(always)]
    fn perf_period(&mut self, sample: &PerfSample, key: i64, period: u64) {
        self.add_amount(sample, key, period, ValueKind::PerfPeriod);
    }

    #[inline(never)]
    fn perf_stack(&mut self, sample: &PerfSample, task: Task, addresses: &[u64]) {
        let time = sample.time.plus(self.values.clock.perf);
        let (cores, mut destination) = self.core_use();
        cores.saw(sample.cpu as u32, task, time, &mut destination);
        // An idle core is sampled too.
        if task.thread.0 != 0 {
            self.facts
                .tell(Fact::Activity(task, time, Activity::Sampled(addresses)));
        }
    }

    fn perf_sideband(&mut self, at: &PerfSample, task: Task, record: Sideband<'_>) {
        let time = at.time.plus(self.values.clock.perf);
        let core = at.cpu as u32;
        self.values.stretch.reach(time);

        let (cores, mut destination) = self.core_use();
        match record {
            Sideband::SwitchedIn => cores.enter(core, task, time, &mut destination),
            Sideband::SwitchedOut => cores.leave(core, task, time, &mut destination),
            Sideband::Executed(name) => {
                cores.saw(core, task, time, &mut destination);
                let name = clean(name);
                self.describe(task, time, Activity::Executed);
                self.describe(task, time, Activity::Named(&name));
                if self.values.is_of_program && self.values.program.is_none() {
                    self.values.program = Some(name);
                    self.values.described_target = true;
                }
            }
            Sideband::Named(name) => self.describe(task, time, Activity::Named(&clean(name))),
            Sideband::Forked(parent) => self.describe(task, time, Activity::Forked(parent)),
            Sideband::Mapped(mapping) => self.describe(task, time, Activity::Mapped(mapping)),
            Sideband::Counted(key, _) if self.values.keys_in_samples.contains(&key) => {}
            Sideband::Counted(key, total) => self.add_amount(at, key, total, ValueKind::PerfAtExit),
        }
    }

    fn mapped(&mut self, task: Task, mapping: &Mapping) {
        self.describe(task, self.before_start(), Activity::Mapped(mapping));
    }

    fn thread_name(&mut self, task: Task, name: &[u8]) {
        self.describe(task, self.before_start(), Activity::Named(&clean(name)));
    }

    fn kernel_symbols(&mut self, text: &[u8]) {
        self.facts.tell(Fact::KernelSymbols(text));
        if self.values.samples_stacks {
            self.facts.tell(Fact::Pin);
        }
    }

    #[cold]
    fn perf_unknown(&mut self, id: u64) {
        let message = format_args!(
            "samples of perf id {id} are skipped: nothing before them says what they count"
        );
        self.facts
            .report(FindingKind::UnknownCounter, ("perf id", id), message);
    }

    #[cold]
    fn perf_lost(&mut self, records: u64) {
        self.values.lost_records = self.values.lost_records.saturating_add(records);
        let lost = units::count(self.values.lost_records, "perf record");
        let message = format_args!("the target's kernel lost {lost}, so estimates are too low");
        self.facts
            .report_total(self.facts.packet, FindingKind::Gap, "perf records", message);
    }
}
