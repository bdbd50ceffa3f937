//! From each source's own ids and clock to the target's. No other file translates either.
//!
//! A host numbers its series, networks and layers from 0, and stamps them with its peer's clock. The target
//! numbers them in the order in which any source tells of them, and takes the first clock that a source names.
//! So a target with one source has that source's ids and times, and its samples pass through untouched.
//!
//! A gator capture carries whole Arm NN applications inside its frames. Each is mapped as one more source.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::selections::{CounterBlock, Share, merge};
use crate::host::FactSink;
use crate::model::{
    Activity, Cause, Counter, Fact, FindingKind, Identity, Inference, Invocation, KernelClock,
    LayerId, LayerInfo, Listing, Mark, NetworkId, PacketNo, Phase, Report, Sample, SampleTable,
    Selection, SeriesId, Span, TimeBase, Timestamp,
};
use crate::store::ClockReadings;

/// Each host limits its own networks and layers. These limit what all carried applications add up to.
const MAX_NETWORKS: u32 = 4096;
const MAX_LAYERS: u32 = 1 << 18;

/// How one target's sources map to it.
#[derive(Default)]
pub(super) struct Mapping {
    /// In the order of `Peer::sources`.
    pub(super) sources: Vec<SourceMap>,
    /// The index of the source whose identity and handshake are the target's.
    pub(super) main: usize,
    /// The index of the source whose clock is the target's.
    timekeeper: Option<usize>,
    /// A source has answered a selection, and the target's answer waits for another source's.
    is_grant_held: bool,
    /// How many of each the target has, which is also the next id.
    series: u32,
    networks: u32,
    layers: u32,
    carried_inferences: u64,
    /// How many carried applications have had each name.
    names: FxHashMap<String, u32>,
    /// Buffers for translated copies, kept to save allocations.
    inference: Inference,
    samples: Vec<Sample>,
}

/// The mapping of one source that has connections of its own.
#[derive(Default)]
pub(super) struct SourceMap {
    own: Ids,
    pub(super) share: Share,
    /// The applications inside its frames, by the number that it gives them.
    carried: BTreeMap<i64, Carried>,
}

struct Carried {
    ids: Ids,
    /// Added to the names of its networks and findings, to tell them from another application's.
    name: String,
}

#[derive(Default)]
struct Ids {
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
struct Conversion {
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

/// Takes one source's facts, and passes them on to `sink` in the target's terms.
pub(super) struct Mapper<'a, S> {
    mapping: &'a mut Mapping,
    source: usize,
    /// The carried application that the facts are now about, if any.
    carried: Option<i64>,
    readings: &'a ClockReadings,
    conversion: Conversion,
    /// Whether no id or time needs translating.
    is_identity: bool,
    sink: S,
}

impl<'a, S: FactSink> Mapper<'a, S> {
    pub(super) fn new(
        mapping: &'a mut Mapping,
        source: usize,
        readings: &'a ClockReadings,
        sink: S,
    ) -> Self {
        let mut mapper = Self {
            mapping,
            source,
            carried: None,
            readings,
            conversion: Conversion::default(),
            is_identity: false,
            sink,
        };
        mapper.refresh();
        mapper
    }

    /// Recomputes `conversion` and `is_identity`. It must follow any change to the ids or the clocks.
    fn refresh(&mut self) {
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

    fn carried(&self) -> Option<&Carried> {
        self.mapping.sources[self.source]
            .carried
            .get(&self.carried?)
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

    fn set_clock(&mut self, packet: Option<PacketNo>, time_base: TimeBase) {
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
    fn define(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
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

    /// Takes a fact about the state of a source's conversation, of which the target has only one.
    /// Selections and listings are merged. For the rest, the main source speaks for the target.
    fn merge_state(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        let is_main = self.source == self.mapping.main;
        let listing = self.mapping.listing();
        let share = &mut self.mapping.sources[self.source].share;
        match *fact {
            Fact::Asked(selection) => {
                share.ask(selection);
                self.mapping.forget_closed_selections();
                let asked = self.mapping.merged(|share| &share.asked);
                self.sink.fact(packet, &Fact::Asked(&asked));
            }
            Fact::Granted(selection) => {
                share.grant(selection);
                self.mapping.is_grant_held = true;
            }
            Fact::Listed(own) => {
                share.listing = own;
                let merged = self.mapping.listing();
                if is_main || merged != listing {
                    self.sink.fact(packet, &Fact::Listed(merged));
                }
            }
            _ if is_main => self.sink.fact(packet, fact),
            _ => {}
        }

        // The target has not answered until each of its sources has, or has closed.
        let is_awaited = |share: &Share| share.is_unanswered && !share.is_closed;
        if self.mapping.is_grant_held && !self.mapping.shares().any(is_awaited) {
            self.mapping.is_grant_held = false;
            let granted = self.mapping.merged(|share| &share.granted);
            self.sink.fact(packet, &Fact::Granted(&granted));
        }
    }

    /// As [`merge_state`](Self::merge_state), for a carried application, whose state is not the target's.
    fn follow_carried(&mut self, number: i64, fact: &Fact<'_>) {
        match *fact {
            Fact::Identified(identity) => {
                let name = self.mapping.unique_name(identity);
                if let Some(carried) = self.mapping.sources[self.source].carried.get_mut(&number) {
                    carried.name = name;
                }
            }
            Fact::Phase(Phase::Closed) => {
                self.mapping.sources[self.source].carried.remove(&number);
            }
            _ => {}
        }
    }

    /// Passes on a fact with its ids and times translated, unless it is about something that was past a limit.
    fn translate(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) -> Option<()> {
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

impl<S: FactSink> FactSink for Mapper<'_, S> {
    fn samples(&mut self, samples: &[Sample]) {
        if self.is_identity {
            return self.sink.samples(samples);
        }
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

    fn table(&mut self, table: &mut SampleTable) {
        if !self.is_identity {
            let ids = self.ids();
            // One shift for the whole table keeps its times in order. The clocks drift by under 0.05%.
            let shift_ns = table
                .times()
                .first()
                .map_or(0, |first| self.time(*first).since(*first));
            if table
                .translate(|series| ids.series(series), shift_ns)
                .is_none()
            {
                return;
            }
        }
        self.sink.table(table);
    }

    fn fact(&mut self, packet: Option<PacketNo>, fact: &Fact<'_>) {
        match *fact {
            Fact::Carried(carried) => {
                self.carried = carried;
                if let Some(number) = carried {
                    let all = &mut self.mapping.sources[self.source].carried;
                    all.entry(number).or_insert_with(|| Carried {
                        ids: Ids::default(),
                        name: format!("source {number}"),
                    });
                }
                self.refresh();
            }
            Fact::Clock(time_base) => self.set_clock(packet, time_base),
            Fact::Counter(..) | Fact::Network(..) | Fact::Layer(..) => self.define(packet, fact),
            Fact::Declared(_)
            | Fact::Identified(_)
            | Fact::Phase(_)
            | Fact::Status(_)
            | Fact::CanRetry(_)
            | Fact::Listed(_)
            | Fact::Asked(_)
            | Fact::Granted(_) => match self.carried {
                Some(number) => self.follow_carried(number, fact),
                None => self.merge_state(packet, fact),
            },
            _ if self.is_identity => self.sink.fact(packet, fact),
            _ => _ = self.translate(packet, fact),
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

impl Mapping {
    /// Adds a source whose counter ids go into `block`, and which has yet to list them if `listing` says so.
    pub(super) fn add_source(&mut self, block: CounterBlock, listing: Listing) {
        self.sources.push(SourceMap {
            share: Share {
                block,
                listing,
                ..Share::default()
            },
            ..SourceMap::default()
        });
    }

    /// The sources' indices: the main one, and then the others as they came.
    pub(super) fn main_first(&self) -> impl Iterator<Item = usize> + use<> {
        let main = self.main;
        let others = (0..self.sources.len()).filter(move |index| *index != main);
        std::iter::once(main).chain(others)
    }

    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.main_first().map(|index| &self.sources[index].share)
    }

    fn merged(&self, field: fn(&Share) -> &Option<Selection>) -> Selection {
        merge(self.shares().filter_map(|share| field(share).as_ref()))
    }

    fn forget_closed_selections(&mut self) {
        for SourceMap { share, .. } in &mut self.sources {
            if share.is_closed {
                (share.asked, share.granted) = (None, None);
            }
        }
    }

    /// The target's list of counters is complete once every open source's is.
    pub(super) fn listing(&self) -> Listing {
        let open = || self.shares().filter(|share| !share.is_closed);
        [Listing::Awaited, Listing::Overdue]
            .into_iter()
            .find(|listing| open().any(|share| share.listing == *listing))
            .unwrap_or(Listing::Complete)
    }

    /// A name such as `camera[412]`, or `camera[412] #2` for a second runtime in that process.
    fn unique_name(&mut self, identity: &Identity) -> String {
        let program = identity.process.rsplit('/').next().unwrap_or_default();
        let name = format!("{program}[{}]", identity.pid.unwrap_or(0));
        if self.names.len() >= MAX_NETWORKS as usize {
            return name;
        }
        let uses = self.names.entry(name.clone()).or_default();
        *uses += 1;
        match *uses {
            1 => name,
            nth => format!("{name} #{nth}"),
        }
    }

    /// Roughly the bytes that it holds.
    pub(super) fn weight(&self) -> usize {
        (self.series + self.layers) as usize * size_of::<Option<u32>>()
            + self.samples.capacity() * size_of::<Sample>()
    }
}
