//! From each source's own ids and clock to the target's. No other file translates either.
//!
//! A host numbers its series, networks and layers from 0, and stamps them with its peer's clock. The target
//! numbers them in the order in which any source tells of them, and takes the first clock that a source names.
//! So a target with one source has that source's ids and times, and its samples pass through untouched.

use super::{MAX_LAYERS, MAX_NETWORKS, Mapper, Mapping, SourceMap};
use crate::host::FactSink;
use crate::model::{
    Activity, Cause, Counter, Fact, FindingKind, Inference, Invocation, KernelClock, LayerId,
    LayerInfo, Mark, NetworkId, PacketNo, Report, Sample, SampleTable, SeriesId, Span, TimeBase,
    Timestamp,
};
use crate::store::ClockReadings;

/// One source's ids and clock.
#[derive(Default)]
pub(super) struct Ids {
    series: IdMap,
    networks: IdMap,
    layers: IdMap,
    time_base: Option<TimeBase>,
}

/// The target's id for each of a source's dense ids. It is absent for one that was past a limit.
#[derive(Default)]
struct IdMap {
    ids: Vec<Option<u32>>,
    /// False while every id maps to itself.
    has_moved: bool,
}

impl IdMap {
    fn get(&self, own: u32) -> Option<u32> {
        *self.ids.get(own as usize)?
    }

    /// As [`get`](Self::get), but the source's next id is given the target's `next` one, if `is_allowed`.
    fn get_or_add(&mut self, own: u32, next: &mut u32, is_allowed: bool) -> Option<u32> {
        if own as usize == self.ids.len() {
            self.has_moved |= !is_allowed || own != *next;
            self.ids.push(is_allowed.then_some(*next));
            *next += u32::from(is_allowed);
        }
        self.get(own)
    }
}

impl Ids {
    fn series(&self, own: SeriesId) -> Option<SeriesId> {
        self.series.get(own.0).map(SeriesId)
    }

    fn network(&self, own: NetworkId) -> Option<NetworkId> {
        self.networks.get(own.0).map(NetworkId)
    }

    fn layer(&self, own: LayerId) -> Option<LayerId> {
        self.layers.get(own.0).map(LayerId)
    }
}

/// Brings a source's timestamps onto the target's clock.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Conversion {
    /// Added first. If the two use one kernel clock, it is the whole conversion.
    shift_ns: i64,
    /// If they do not: the source's kernel clock, and what to add once the time is on the other one.
    crossing: Option<(KernelClock, i64)>,
}

impl Conversion {
    fn apply(self, time: Timestamp, readings: &ClockReadings) -> Timestamp {
        let time = time.plus(self.shift_ns);
        match self.crossing {
            Some((clock, shift_ns)) => readings.convert(clock, time).plus(shift_ns),
            None => time,
        }
    }
}

impl SourceMap {
    /// The ids of the application that it carries under this number, or else its own.
    fn ids(&self, carried: Option<i64>) -> &Ids {
        let carried = carried.and_then(|number| self.carried.get(&number));
        carried.map_or(&self.own, |carried| &carried.ids)
    }

    fn ids_mut(&mut self, carried: Option<i64>) -> &mut Ids {
        let carried = carried.and_then(|number| self.carried.get_mut(&number));
        carried.map_or(&mut self.own, |carried| &mut carried.ids)
    }
}

impl<S: FactSink> Mapper<'_, S> {
    /// Recomputes `conversion` and `is_identity`. It must follow any change to the ids or the clocks.
    pub(super) fn refresh(&mut self) {
        self.conversion = self.find_conversion().unwrap_or_default();
        let ids = self.ids();
        self.is_identity = (self.source, self.carried) == (0, None)
            && self.conversion == Conversion::default()
            && !(ids.series.has_moved || ids.networks.has_moved || ids.layers.has_moved);
    }

    fn find_conversion(&self) -> Option<Conversion> {
        let sources = &self.mapping.sources;
        let from = sources[self.source].own.time_base?;
        let to = sources[self.mapping.timekeeper?].own.time_base?;

        // How far the timestamps are ahead of `from.clock`. A carrier does not shift what it carries.
        let ahead_ns = match self.carried().map(|carried| carried.ids.time_base) {
            None => from.shift_ns,
            Some(Some(own)) if own.clock != from.clock => from.monotonic_lead_ns.unwrap_or(0),
            Some(_) => 0,
        };
        Some(if from.clock == to.clock {
            Conversion {
                shift_ns: to.shift_ns.saturating_sub(ahead_ns),
                crossing: None,
            }
        } else {
            Conversion {
                shift_ns: ahead_ns.saturating_neg(),
                crossing: Some((from.clock, to.shift_ns)),
            }
        })
    }

    fn ids(&self) -> &Ids {
        self.mapping.sources[self.source].ids(self.carried)
    }

    fn time(&self, time: Timestamp) -> Timestamp {
        self.conversion.apply(time, self.readings)
    }

    fn report(
        &mut self,
        packet: Option<PacketNo>,
        kind: FindingKind,
        cause: &str,
        message: std::fmt::Arguments<'_>,
    ) {
        let report = Report::new(kind, cause, packet, message);
        self.sink.fact(packet, &Fact::Finding(report));
    }

    pub(super) fn set_clock(&mut self, packet: Option<PacketNo>, time_base: TimeBase) {
        let source = &mut self.mapping.sources[self.source];
        source.ids_mut(self.carried).time_base = Some(time_base);
        let has_lead = source
            .own
            .time_base
            .is_some_and(|base| base.monotonic_lead_ns.is_some());
        if self.carried.is_none() {
            self.mapping.timekeeper.get_or_insert(self.source);
        }
        self.refresh();

        if let Some(carried) = self.carried()
            && time_base.clock == KernelClock::Monotonic
            && !has_lead
        {
            let name = carried.name.clone();
            let message = format_args!(
                "{name} reads a clock that gatord records only from 9.1 on. Its durations are right, but its layers may be offset from counters and call stacks"
            );
            self.report(packet, FindingKind::UnalignedClock, &name, message);
        } else if self.conversion.crossing.is_some() && self.readings.all().is_empty() {
            let message = format_args!(
                "this target's sources read different clocks, and the recording lacks the offset. Durations are right, but layers may be offset from spans and counters"
            );
            self.report(packet, FindingKind::UnalignedClock, "sources", message);
        }
    }

    /// Gives a new series, network or layer its id. Any other fact is ignored.
    pub(super) fn define(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        let Mapping {
            sources,
            series,
            networks,
            layers,
            ..
        } = &mut *self.mapping;
        let source = &mut sources[self.source];
        let block = source.share.block;
        let ids = source.ids_mut(self.carried);
        let is_own = self.carried.is_none();

        let is_added = match *fact {
            // gatord sends a carried application's counters as its own.
            Fact::Counter(own, counter) if is_own => {
                let counter = Counter {
                    id: block.to_target(counter.id),
                    ..counter.clone()
                };
                let id = ids.series.get_or_add(own.0, series, true);
                id.map(|id| {
                    self.sink
                        .fact(packet, &Fact::Counter(SeriesId(id), &counter))
                })
            }
            Fact::Network(own, name) => {
                let is_allowed = is_own || *networks < MAX_NETWORKS;
                let id = ids.networks.get_or_add(own.0, networks, is_allowed);
                let name = match self.carried() {
                    Some(carried) => format!("{name} of {}", carried.name),
                    None => name.into(),
                };
                id.map(|id| self.sink.fact(packet, &Fact::Network(NetworkId(id), &name)))
            }
            Fact::Layer(own, info) => {
                let network = ids.network(info.network);
                let is_allowed = network.is_some() && (is_own || *layers < MAX_LAYERS);
                let id = ids.layers.get_or_add(own.0, layers, is_allowed);
                id.zip(network).map(|(id, network)| {
                    let info = LayerInfo {
                        network,
                        ..info.clone()
                    };
                    self.sink.fact(packet, &Fact::Layer(LayerId(id), &info))
                })
            }
            _ => return,
        };
        self.refresh();

        if is_added.is_none() {
            let message = format_args!(
                "a capture's applications may have {MAX_NETWORKS} networks and {MAX_LAYERS} layers; more are ignored"
            );
            self.report(packet, FindingKind::Limit, "networks", message);
        }
    }

    pub(super) fn translate_samples(&mut self, samples: &[Sample]) {
        let mut translated = std::mem::take(&mut self.mapping.samples);
        let ids = self.ids();
        translated.clear();
        translated.extend(samples.iter().filter_map(|sample| {
            Some(Sample {
                series: ids.series(sample.series)?,
                time: self.time(sample.time),
                raw: sample.raw,
            })
        }));
        self.sink.samples(&translated);
        self.mapping.samples = translated;
    }

    pub(super) fn translate_table(&self, table: &mut SampleTable) -> Option<()> {
        let ids = self.ids();
        // One shift for the whole table keeps its times in order. The clocks drift by under 0.05%.
        let first = table.times().first();
        let shift_ns = first.map_or(0, |first| self.time(*first).since(*first));
        table.translate(|series| ids.series(series), shift_ns)
    }

    /// Passes on a fact with its ids and times translated, unless it is about something that was past a limit.
    pub(super) fn translate(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) -> Option<()> {
        let ids = self.ids();
        let fact = match *fact {
            Fact::Inference(inference) => return self.translate_inference(packet, inference),
            Fact::Finding(report) => return self.translate_finding(packet, report),
            Fact::Restart(series) => Fact::Restart(ids.series(series)?),
            Fact::Observed(series, observation) => {
                Fact::Observed(ids.series(series)?, observation.map(|time| self.time(time)))
            }
            Fact::Backend(layer, name, measure) => Fact::Backend(ids.layer(layer)?, name, measure),
            Fact::LayerKind(layer, kind) => Fact::LayerKind(ids.layer(layer)?, kind),
            Fact::Edge(from, to) => Fact::Edge(ids.layer(from)?, ids.layer(to)?),
            Fact::Operator(layer, operator) => Fact::Operator(ids.layer(layer)?, operator),
            Fact::Kernel(layer, name) => Fact::Kernel(ids.layer(layer)?, name),
            Fact::Prepared(network, times) => Fact::Prepared(ids.network(network)?, times),
            Fact::Averaged(network, averages) => Fact::Averaged(ids.network(network)?, averages),
            Fact::Mark(mark) => Fact::Mark(&Mark {
                time: self.time(mark.time),
                ..mark.clone()
            }),
            Fact::Span(span) => Fact::Span(&Span {
                start: self.time(span.start),
                end: self.time(span.end).max(self.time(span.start)),
                ..span.clone()
            }),
            Fact::Activity(task, since, Activity::Ran(until, departure)) => Fact::Activity(
                task,
                self.time(since),
                Activity::Ran(self.time(until), departure),
            ),
            Fact::Activity(task, time, activity) => Fact::Activity(task, self.time(time), activity),
            Fact::Tracing(time, tracing) => Fact::Tracing(self.time(time), tracing),
            Fact::LostRecords(time) => Fact::LostRecords(self.time(time)),
            Fact::Invoked(invocation) => Fact::Invoked(&Invocation {
                started_ns: self.time(invocation.started_ns),
                ..invocation.clone()
            }),
            // The rest hold no id and no timestamp.
            other => other,
        };
        self.sink.fact(packet, &fact);
        Some(())
    }

    fn translate_inference(&mut self, packet: Option<PacketNo>, own: &Inference) -> Option<()> {
        // One shift for the whole inference keeps its layers exactly where they were inside it.
        let shift_ns = own.start().map_or(0, |start| self.time(start).since(start));
        let Mapping {
            sources,
            inference,
            carried_inferences,
            ..
        } = &mut *self.mapping;
        let ids = sources[self.source].ids(self.carried);

        inference.network = ids.network(own.network)?;
        inference.number = own.number;
        if self.carried.is_some() && own.number > 0 {
            *carried_inferences += 1;
            inference.number = *carried_inferences;
        }
        inference.thread = own.thread;
        inference.whole = own
            .whole
            .map(|(start, nanos)| (start.plus(shift_ns), nanos));
        inference.runs.clone_from(&own.runs);
        for run in &mut inference.runs {
            run.layer = run.layer.and_then(|layer| ids.layer(layer));
            run.start = run.start.plus(shift_ns);
        }
        self.sink.fact(packet, &Fact::Inference(inference));
        Some(())
    }

    /// Two sources' findings stay apart even if they have the same cause.
    fn translate_finding(&mut self, packet: Option<PacketNo>, own: Report<'_>) -> Option<()> {
        let prefix = self
            .carried()
            .map_or_else(String::new, |carried| format!("{}: ", carried.name));
        let cause = match (self.source, self.carried) {
            (0, None) => own.cause,
            // What a file lacks is the whole target's, whichever source is the main one at the time.
            (_, None) if own.kind == FindingKind::Missing => own.cause,
            _ => Cause::of((self.source, &prefix, own.cause)),
        };
        let report = Report {
            cause,
            network: own.network.and_then(|id| self.ids().network(id)),
            message: format_args!("{prefix}{}", own.message),
            ..own
        };
        self.sink.fact(packet, &Fact::Finding(report));
        Some(())
    }
}
