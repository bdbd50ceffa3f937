//! What is carried from frame to frame, so that all of a capture's values share one time base.

mod frame;
mod sources;

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;

use self::frame::Frame;
use super::applications::Applications;
use super::catalog::Catalog;
use super::cores::{Cores, Destination};
use super::observed::Stretch;
use super::totals::Totals;
use crate::host::annotate::Streams;
use crate::host::series_table::SeriesTable;
use crate::host::{Facts, Host};
use crate::model::{CPU_TIME, Fact, FindingKind, Sampling};
use crate::wire::Splitters;
use crate::wire::apc::{Attribute, Dialect, PerfTables, SampledEvent};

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

    #[inline]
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

    #[inline]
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
        let attributes = std::mem::take(&mut self.attributes);
        let ids = self.ids.drain(..);
        if let Some(tables) = &mut dialect.perf {
            if attributes
                .iter()
                .any(|(_, attribute)| attribute.has_switches)
            {
                self.core_use.expect_switches(facts);
            }
            let mut report_limit = |what| {
                let most = PerfTables::MOST;
                let message =
                    format_args!("a capture may have {most} {what}; samples of more are skipped");
                facts.report(FindingKind::Limit, what, message);
            };
            for &(key, attribute) in &attributes {
                if tables.add_attribute(key, attribute) {
                    self.stretch.set_clock(key, attribute.is_clock);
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

            let mut keys = attributes.iter().map(|(key, _)| *key);
            if let Some((key, event)) =
                keys.find_map(|key| Some((key, tables.sampler(key)?.sampled?)))
            {
                self.samples_stacks = true;
                let event = match event {
                    SampledEvent::CpuClock | SampledEvent::TaskClock => CPU_TIME,
                    SampledEvent::Cycles => "cycles",
                    SampledEvent::Other { .. } => {
                        dialect.counters.get(key).unwrap_or("an unnamed event")
                    }
                };
                let clock = tables.sampler(key).filter(|sampler| sampler.is_clock);
                facts.tell(Fact::SamplesStacks(&Sampling {
                    event: event.into(),
                    period_ns: clock.and_then(|clock| clock.fixed_period),
                    is_ours: false,
                }));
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
