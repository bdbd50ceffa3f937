//! A host's facts on their way into the store, the log and the taps.

use super::mapping::Mapper;
use super::settings::Joins;
use super::tap::Taps;
use super::targets::SourceId;
use super::{Engine, Settings, settings};
use crate::host::{Batch, FactSink, Facts, Host};
use crate::model::{
    Arrival, Cause, Fact, FindingKind, Listing, NetworkId, PacketNo, Protocol, Report, Sample,
    SampleTable, TargetId, units,
};
use crate::store::{Columns, Depths, Entry, Journal, Limited, TargetData, Topic};

/// Buffers that are used again for each run of packets.
#[derive(Default)]
pub(super) struct Scratch {
    batch: Batch,
    /// The source whose rows are waiting in `batch`, if any are.
    waiting: Option<SourceId>,
    columns: Columns,
    samples: Vec<Sample>,
    /// The packets of the current run that the host has pinned, so that they outlive eviction. In order.
    pub(super) to_pin: Vec<PacketNo>,
}

struct StoreWriter<'a> {
    target_data: &'a mut TargetData,
    /// Absent if no history is kept.
    journal: Option<&'a mut Journal>,
    taps: &'a mut Taps,
    depths: Depths,
    columns: &'a mut Columns,
    settings: &'a Settings,
    joins: &'a mut Joins,
    samples_in_part: &'a mut Vec<Sample>,
    now: Arrival,
    /// The facts come from our own sampler.
    is_sampler: bool,
    to_pin: &'a mut Vec<PacketNo>,
}

impl Engine {
    /// Lets a source's host act, and takes in the facts that it tells, mapped to its target's ids and clock.
    #[inline]
    pub(super) fn with_host<T>(
        &mut self,
        id: SourceId,
        act: impl FnOnce(&mut dyn Host, &mut Facts<'_>) -> T,
    ) -> Option<T> {
        if self.scratch.waiting.is_some_and(|waiting| waiting != id) {
            self.settle();
        }

        let now = self.timer.now;
        let peer = self.targets.peer_mut(id.target)?;
        let Scratch {
            batch,
            waiting,
            columns,
            samples,
            to_pin,
        } = &mut self.scratch;
        to_pin.clear();
        let writer = StoreWriter {
            target_data: &mut peer.data,
            is_sampler: peer.sources[id.index].route.protocol == Protocol::Process,
            depths: self.store.depths(self.memory.is_flooded(now)),
            journal: self
                .store
                .memory()
                .is_some()
                .then_some(&mut self.store.journal),
            taps: &mut self.taps,
            columns,
            settings: &self.settings,
            joins: &mut self.joins,
            samples_in_part: samples,
            now,
            to_pin,
        };
        let mut mapper = Mapper::new(&mut peer.mapping, id.index, &self.store.clocks, writer);
        let host = peer.sources[id.index].host.as_mut();
        let outcome = act(host, &mut Facts::new(&mut mapper, batch, now));
        *waiting = batch.has_rows().then_some(id);
        Some(outcome)
    }

    /// Tells a fact of the engine's own about a target, as if its main source had.
    pub(super) fn tell(&mut self, target: TargetId, fact: Fact<'_>) {
        if let Some(index) = self.targets.peer(target).map(|peer| peer.mapping.main) {
            self.with_host(SourceId { target, index }, |_, facts| facts.tell(fact));
        }
    }

    /// As [`with_host`](Self::with_host), for each of a target's sources from which packets can still come.
    pub(super) fn with_each_host(
        &mut self,
        target: TargetId,
        act: fn(&mut dyn Host, &mut Facts<'_>),
    ) {
        let count = self
            .targets
            .peer(target)
            .map_or(0, |peer| peer.sources.len());
        for index in 0..count {
            if self
                .targets
                .peer(target)
                .is_some_and(|peer| peer.can_reach(index))
            {
                self.with_host(SourceId { target, index }, act);
            }
        }
    }

    /// Adds the waiting table of captures to the store.
    ///
    /// Fast path: a table fills over all the runs of one record, because each table costs a visit to every series.
    /// With a table for each run, a flood of 600 counters takes half as much CPU time again.
    pub(super) fn settle(&mut self) {
        if let Some(id) = self.scratch.waiting.take() {
            self.with_host(id, |_, facts| facts.flush_table());
        }
    }
}

impl StoreWriter<'_> {
    #[cold]
    fn join_model(&mut self, packet: Option<PacketNo>, network: NetworkId) {
        if let Some(why) = self.joins.join(self.settings, self.target_data, network) {
            self.write(
                packet,
                &Fact::Finding(Report {
                    kind: FindingKind::WrongModel,
                    cause: Cause::of(network),
                    network: Some(network),
                    packet: None,
                    message: format_args!("{why}"),
                    is_running_total: false,
                }),
            );
        }
    }

    #[inline]
    fn report_limit(&mut self, packet: Option<PacketNo>, result: Limited) {
        if let Err(limit) = result {
            self.write(
                packet,
                &Fact::Finding(Report {
                    kind: FindingKind::Limit,
                    cause: Cause::of(limit),
                    network: None,
                    packet,
                    message: format_args!("{limit}"),
                    is_running_total: false,
                }),
            );
        }
    }

    fn write(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        let remark = self.remark(packet, fact);
        let applied = self.target_data.apply(fact, self.depths);
        self.report_limit(packet, applied);
        for tap in self.taps.iter_mut() {
            tap.fact(self.target_data, packet, fact);
        }

        let Some((topic, packet, text)) = remark else {
            return;
        };
        let target = &self.target_data.target;
        let entry = Entry {
            at: self.now,
            target: Some(target.id),
            packet,
            topic,
            text,
        };
        for tap in self.taps.iter_mut() {
            tap.entry(Some(target), &entry);
        }
        if let Some(journal) = &mut self.journal {
            journal.push(entry);
        }
    }

    /// The log line for a fact, if it deserves one. Call this before applying the fact, as
    /// it compares with the old state.
    fn remark(
        &mut self,
        packet: Option<PacketNo>,
        fact: &Fact<'_>,
    ) -> Option<(Topic, Option<PacketNo>, String)> {
        let target = &mut self.target_data.target;
        let (topic, text) = match fact {
            Fact::Finding(report) => {
                let finding = target.add_finding(report)?;
                return Some((
                    Topic::Finding(finding.kind),
                    finding.packet,
                    finding.message.clone(),
                ));
            }
            // The log's metadata, directory and selections are those of the wire. The sampler's own start is no news.
            Fact::Identified(_) | Fact::Listed(_) if target.protocol == Protocol::Process => {
                return None;
            }
            Fact::Granted(_) if self.is_sampler && target.asked.is_none() => return None,
            Fact::Identified(identity)
                if target
                    .identity
                    .as_ref()
                    .is_none_or(|old| old.process != identity.process) =>
            {
                (
                    Topic::Identified,
                    identity.pid.map_or(identity.process.clone(), |pid| {
                        format!("{}, pid {pid}", identity.process)
                    }),
                )
            }
            Fact::Listed(Listing::Complete) if !target.counters.is_empty() => (
                Topic::Listed,
                units::count(target.counters.len(), "counter"),
            ),
            // gatord can capture call stacks with a period and no counters. For any other target, that means off.
            Fact::Granted(granted) if granted.has_period() && target.protocol == Protocol::Apc => {
                (Topic::Selection, format!("granted {granted}"))
            }
            Fact::Granted(granted) if !granted.is_sampling() => {
                (Topic::Selection, "sampling is off".into())
            }
            Fact::Granted(granted) => (Topic::Selection, format!("granted {granted}")),
            Fact::Timeline(on) if *on != target.timeline => (
                Topic::Note,
                format!("timeline {}", if *on { "on" } else { "off" }),
            ),
            Fact::Status(status) if !status.is_empty() && *status != target.status => {
                (Topic::Note, (*status).into())
            }
            Fact::Warning(text) => (Topic::Warning, (*text).into()),
            Fact::Mark(mark) => (
                Topic::Mark(mark.time, None),
                format!("{}: {}", mark.track, mark.text),
            ),
            Fact::Span(span) => {
                let took = units::time(span.nanos() as f64);
                (
                    Topic::Mark(span.start, Some(span.nanos())),
                    format!("{}: {} ({took})", span.lane, span.name),
                )
            }
            _ => return None,
        };
        Some((topic, packet, text))
    }
}

impl FactSink for StoreWriter<'_> {
    fn samples(&mut self, samples: &[Sample]) {
        let mut samples = samples;
        if self.target_data.part.has_bounds() {
            settings::keep_samples(self.target_data, samples, self.samples_in_part);
            samples = self.samples_in_part;
        }

        self.target_data
            .add_samples(samples, self.depths, self.columns);
        for tap in self.taps.iter_mut().filter(|tap| tap.wants_samples()) {
            tap.samples(&self.target_data.target, samples);
        }
    }

    fn table(&mut self, table: &mut SampleTable) {
        if self.target_data.part.has_bounds() || self.taps.iter_mut().any(|tap| tap.wants_samples())
        {
            let mut samples = std::mem::take(&mut self.columns.samples);
            table.write_samples(&mut samples);
            self.samples(&samples);
            self.columns.samples = samples;
        } else {
            self.target_data.add_table(table, self.depths, self.columns);
        }
    }

    fn fact(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        if let Fact::Pin = fact {
            if self.journal.is_some() && self.to_pin.last() != packet.as_ref() {
                self.to_pin.extend(packet);
            }
            return;
        }

        let mut earlier = 0;
        if let Fact::Inference(inference) = fact {
            earlier = self.target_data.profile.count_arrival(inference.network);
            // A network's layers are all known by its first inference, so that is when it is matched to a model.
            if earlier == 0 {
                self.join_model(packet, inference.network);
            }
        }

        let data = &mut *self.target_data;
        let kept = match data.part.is_whole() {
            true => Some(*fact),
            false => settings::keep_fact(data, fact, earlier),
        };
        let is_skipped = matches!(fact, Fact::Inference(_)) && earlier < data.part.skip;
        let added = data.add_to_stretches(fact, kept.is_some(), is_skipped);
        self.report_limit(packet, added);
        if let Some(fact) = kept {
            self.write(packet, &fact);
        } else if let Fact::Inference(inference) = fact {
            self.target_data.profile.leave_out(inference);
        }
    }
}
