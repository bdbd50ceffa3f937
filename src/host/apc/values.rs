//! Frames into samples on one time base: polled counters, perf's totals, and annotate streams.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use rustc_hash::FxHashMap;

use super::catalog::{Carrier, Catalog};
use crate::host::Facts;
use crate::host::annotate::{Context, Streams};
use crate::host::keys::Lane;
use crate::host::roster::Roster;
use crate::model::text::clean;
use crate::model::{Fact, FindingKind, SeriesId, Timestamp, units};
use crate::wire::apc::{Attribute, Dialect, PerfSample, Summary, Visitor};
use crate::wire::{Framing, Oversized, Piece, Splitter, annotate};

const MAX_SOURCES: usize = 1024;
/// What the unfinished annotate messages of all sources may hold between them.
const MAX_PARTIAL: usize = 32 << 20;
/// One running total per perf id and thread.
const MAX_TOTALS: usize = 1 << 19;
const MAX_CORES: usize = 1024;

#[derive(Default)]
pub struct Values {
    clock: Clock,
    totals: FxHashMap<(u64, u32), Total>,
    sources: FxHashMap<i64, Splitter>,
    partial: usize,
    streams: Streams,
    summary: Vec<(String, String)>,
    cores: BTreeMap<i64, String>,
    /// What the last frame taught. It is applied afterwards, as the dialect is in use meanwhile.
    attributes: Vec<(i64, Attribute)>,
    ids: Vec<(u64, i64)>,
    described_target: bool,
}

/// What to add to each carrier's times so that all count from the start of the first capture.
#[derive(Default)]
struct Clock {
    first_uptime: Option<i64>,
    frames: i64,
    perf: i64,
    annotate: i64,
}

impl Values {
    pub fn weight(&self) -> usize {
        self.totals.len() * size_of::<((u64, u32), Total)>() + self.partial + self.streams.weight()
    }

    #[inline(always)]
    pub fn visitor<'a, 'f>(
        &'a mut self,
        catalog: &'a mut Catalog,
        facts: &'a mut Facts<'f>,
    ) -> Frame<'a, 'f> {
        Frame { values: self, catalog, facts }
    }

    pub fn end_capture(&mut self, roster: &mut Roster, facts: &mut Facts<'_>) {
        self.totals.clear();
        self.sources.clear();
        self.streams.close_all(roster, facts);
        self.partial = 0;
    }

    /// Sources are cut anywhere, but nearly always between messages, so they resume with the next frame.
    pub fn interrupt(&mut self) {
        self.sources.values_mut().for_each(|splitter| *splitter = Splitter::new(splitter.framing()));
        self.partial = 0;
    }

    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.described_target || !self.attributes.is_empty() || !self.ids.is_empty()
    }

    /// Passes on what the last frame taught. True if it also described the target.
    pub fn teach(&mut self, dialect: &mut Dialect, facts: &mut Facts<'_>) -> bool {
        facts.tell(Fact::Keep);
        let (attributes, ids) = (self.attributes.drain(..), self.ids.drain(..));
        if let Some(tables) = &mut dialect.perf {
            attributes.for_each(|(key, attribute)| tables.add_attribute(key, attribute));
            if !ids.into_iter().all(|(id, key)| tables.add_id(id, key)) {
                facts.find(
                    FindingKind::Limit,
                    format_args!("a capture may have 262144 perf ids; samples of more are skipped"),
                );
            }
        }
        std::mem::take(&mut self.described_target)
    }

    /// The cores, with neighbours of one kind together, and then the summary.
    pub fn properties(&self) -> impl Iterator<Item = (String, String)> {
        let cores: Vec<_> = self.cores.iter().collect();
        let kinds = cores.chunk_by(|a, b| a.1 == b.1).map(|kind| {
            let (first, last) = (kind[0].0, kind[kind.len() - 1].0);
            (
                if first == last { format!("core {first}") } else { format!("cores {first}-{last}") },
                kind[0].1.clone(),
            )
        });
        kinds.collect::<Vec<_>>().into_iter().chain(self.summary.iter().cloned())
    }
}

/// [`Values`] while one frame is being read.
pub struct Frame<'a, 'f> {
    values: &'a mut Values,
    catalog: &'a mut Catalog,
    facts: &'a mut Facts<'f>,
}

/// One perf id's running total, and the series of the core that it was last seen on.
struct Total {
    value: u64,
    cpu: i64,
    series: Option<SeriesId>,
}

fn perf_series(
    catalog: &mut Catalog,
    key: i64,
    cpu: i64,
    carrier: Carrier,
    facts: &mut Facts<'_>,
) -> Option<SeriesId> {
    catalog
        .series(key, Lane { core: cpu as u32, thread: 0 }, carrier, facts)
        .filter(|_| catalog.is_counted(key))
}

impl Visitor for Frame<'_, '_> {
    fn summary(&mut self, summary: &Summary<'_>) {
        let Values { clock, described_target, .. } = self.values;
        let frames = summary.uptime_ns.saturating_sub(*clock.first_uptime.get_or_insert(summary.uptime_ns));
        // Without `nosync`, perf has a clock of its own, which the uptime comes closest to.
        let is_raw = summary.attributes.iter().any(|(key, _)| *key == b"nosync");
        let origin = if summary.origin_ns == 0 { summary.uptime_ns } else { summary.origin_ns };
        (clock.frames, clock.annotate) = (frames, frames.saturating_sub(origin));
        clock.perf = if is_raw { clock.annotate } else { frames.saturating_sub(summary.uptime_ns) };
        *described_target = true;

        let started = UNIX_EPOCH + Duration::from_nanos(summary.wall_ns.max(0) as u64);
        let clocks = [
            ("started".into(), humantime::format_rfc3339_seconds(started).to_string()),
            ("uptime".into(), units::time(summary.uptime_ns as f64)),
        ];
        let attributes = summary.attributes.iter().filter(|(_, value)| !value.is_empty());
        self.values.summary =
            clocks.into_iter().chain(attributes.map(|(key, value)| (clean(key), clean(value)))).collect();
    }

    fn core_name(&mut self, core: i64, cpuid: i64, name: &[u8]) {
        if self.values.cores.len() < MAX_CORES {
            self.values.cores.insert(core, format!("{} ({cpuid:#x})", clean(name)));
            self.values.described_target = true;
        }
    }

    #[inline(always)]
    fn value(&mut self, time: Timestamp, core: i64, thread: i64, key: i64, value: i64) {
        let lane = Lane { core: core as u32, thread: thread as u32 };
        if let Some(series) = self.catalog.series(key, lane, Carrier::Plain, self.facts) {
            self.facts.sample(series, time.plus(self.values.clock.frames), value);
        }
    }

    fn external(&mut self, source: i64, bytes: Option<&[u8]>) {
        let Values { sources, streams, clock, partial, .. } = self.values;
        let Self { catalog, facts, .. } = self;
        let Some(bytes) = bytes else {
            *partial -= sources.remove(&source).map_or(0, |splitter| splitter.partial().len());
            return streams.close(source, &mut catalog.roster, facts);
        };
        if sources.len() >= MAX_SOURCES && !sources.contains_key(&source) {
            return facts.find(
                FindingKind::Limit,
                format_args!("a capture may have {MAX_SOURCES} external sources at once"),
            );
        }
        let splitter = sources.entry(source).or_insert_with(|| Splitter::new(Framing::AnnotateGreeting));
        let before = splitter.partial().len();
        let is_annotate =
            splitter.framing() == Framing::Annotate || bytes.starts_with(annotate::GREETING_START);
        splitter.feed(bytes, |piece| match piece {
            Piece::Packets { framing, bytes, .. } => {
                let Catalog { roster, keys: global_keys, .. } = catalog;
                streams.read(
                    source,
                    framing,
                    bytes,
                    None,
                    Context { roster, global_keys, shift_ns: clock.annotate, facts },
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
            Piece::Lost(why) if is_annotate => {
                facts.find(FindingKind::Malformed, format_args!("external source {source}: {why}"))
            }
            // Other sources, such as ftrace, stay opaque.
            Piece::Lost(_) => {}
        });
        *partial = *partial - before + splitter.partial().len();
        if *partial > MAX_PARTIAL {
            *partial -= splitter.abandon().len();
            facts.find(
                FindingKind::Limit,
                format_args!("external source {source} is dropped: unfinished messages exceed 32 MiB"),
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
        let totals = &mut self.values.totals;
        if totals.len() >= MAX_TOTALS && !totals.contains_key(&(id, sample.thread)) {
            return self.facts.find(
                FindingKind::Limit,
                format_args!("a capture may have {MAX_TOTALS} running totals; more are skipped"),
            );
        }
        let mut series = || perf_series(self.catalog, key, sample.cpu, Carrier::PerfTotal, self.facts);
        let known = totals.entry((id, sample.thread)).or_insert_with(|| Total {
            value: 0,
            cpu: sample.cpu,
            series: series(),
        });
        if known.cpu != sample.cpu {
            (known.cpu, known.series) = (sample.cpu, series());
        }
        // A smaller total is a new thread with an old tid, counting from zero.
        let increase = total.checked_sub(std::mem::replace(&mut known.value, total)).unwrap_or(total);
        if let Some(series) = known.series {
            self.facts.sample(series, sample.time.plus(self.values.clock.perf), increase as i64);
        }
    }

    #[inline(always)]
    fn perf_period(&mut self, sample: &PerfSample, key: i64, period: u64) {
        if let Some(series) = perf_series(self.catalog, key, sample.cpu, Carrier::PerfPeriod, self.facts) {
            self.facts.sample(series, sample.time.plus(self.values.clock.perf), period as i64);
        }
    }
}
