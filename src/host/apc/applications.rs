//! Arm NN applications inside a capture. Each has a host of its own, whose timeline becomes the target's.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::host::armnn::Armnn;
use crate::host::{Batch, FactSink, Facts, Host};
use crate::model::{
    Arrival, Cause, ConnId, Direction, Fact, FindingKind, Identity, Inference, LayerId, LayerInfo,
    NetworkId, PacketNo, Report, Sample, SampleTable, Span,
};
use crate::wire::apc::{Dialect, application_framing};
use crate::wire::{Framing, Run};

const MAX_APPLICATIONS: usize = 256;
const MAX_NETWORKS: u32 = 4096;
const MAX_LAYERS: u32 = 1 << 18;
/// Arm NN 20.08, which is library 22, reads `CLOCK_MONOTONIC_RAW`. 23.08 reads `CLOCK_MONOTONIC`.
const LAST_WITH_RAW_CLOCK: u32 = 28;

/// What to add to a time of each clock to bring it onto the capture's time base.
#[derive(Clone, Copy, Default)]
pub(super) struct Shifts {
    pub(super) raw: i64,
    /// Absent before gatord 9.1.
    pub(super) monotonic: Option<i64>,
}

#[derive(Default)]
pub(super) struct Applications {
    by_source: BTreeMap<i64, Application>,
    shared: Shared,
    /// The sources whose hosts have learned something that dissection needs.
    changed: Vec<i64>,
}

#[derive(Default)]
struct Application {
    host: Armnn,
    framing: Option<Framing>,
    translation: Translation,
}

/// What the applications of one target have in common.
#[derive(Default)]
struct Shared {
    shifts: Shifts,
    networks: u32,
    layers: u32,
    inferences: u64,
    /// How often each application's name has been given out.
    names: FxHashMap<String, u32>,
    /// Used again for each inference, so that its runs cost no allocation.
    inference: Inference,
}

/// From one application's ids and clock to the target's. An id is absent past a limit.
#[derive(Default)]
struct Translation {
    name: String,
    has_monotonic_clock: bool,
    networks: Vec<Option<NetworkId>>,
    layers: Vec<Option<LayerId>>,
    has_pinned: bool,
}

struct Translator<'a, 'f> {
    own: &'a mut Translation,
    shared: &'a mut Shared,
    facts: &'a mut Facts<'f>,
}

impl Application {
    fn act(
        &mut self,
        shared: &mut Shared,
        facts: &mut Facts<'_>,
        act: impl FnOnce(&mut Armnn, &mut Facts<'_>),
    ) {
        let now = facts.now;
        let packet = facts.packet;
        let mut translator = Translator {
            own: &mut self.translation,
            shared,
            facts,
        };
        // Its counters come as gatord's own.
        let mut batch = Batch::without_room();
        let mut inner = Facts::new(&mut translator, &mut batch, now);
        inner.packet = packet;
        act(&mut self.host, &mut inner);
    }
}

impl Applications {
    pub(super) fn set_shifts(&mut self, shifts: Shifts) {
        self.shared.shifts = shifts;
    }

    pub(super) fn weight(&self) -> usize {
        self.by_source
            .values()
            .map(|application| application.host.weight())
            .sum()
    }

    /// Takes the bytes of one frame.
    pub(super) fn read(&mut self, source: i64, bytes: &[u8], facts: &mut Facts<'_>) {
        if bytes.starts_with(b"ARMNN_V1") {
            self.close(source, facts);
            return facts.tell(Fact::Pin);
        }
        if self.by_source.len() >= MAX_APPLICATIONS && !self.by_source.contains_key(&source) {
            let message = format_args!(
                "a capture may have {MAX_APPLICATIONS} Arm NN applications; more are ignored"
            );
            return facts.report(FindingKind::Limit, "applications", message);
        }

        let application = self.by_source.entry(source).or_insert_with(|| Application {
            translation: Translation {
                name: format!("source {source}"),
                ..Translation::default()
            },
            ..Application::default()
        });
        let Some(framing) = application_framing(bytes, application.framing) else {
            let message = format_args!(
                "external source {source}: a frame is not one whole Arm NN packet, so it is skipped"
            );
            return facts.report(FindingKind::Malformed, ("application", source), message);
        };
        application.framing = Some(framing);

        let run = Run {
            first: facts.packet.unwrap_or_default(),
            count: 1,
            at: facts.now,
            conn: ConnId::default(),
            direction: Direction::In,
            framing,
            bytes,
        };
        application.act(&mut self.shared, facts, |host, facts| {
            host.observe(&run, facts)
        });
        if std::mem::take(&mut application.translation.has_pinned)
            && !self.changed.contains(&source)
        {
            self.changed.push(source);
        }
    }

    /// Gives the dialect what the applications have declared since the last call.
    pub(super) fn share_dissectors(&mut self, dialect: &mut Arc<Dialect>) {
        for source in self.changed.drain(..) {
            if let Some(Application {
                host,
                framing: Some(framing),
                ..
            }) = self.by_source.get(&source)
            {
                let known = &mut Arc::make_mut(dialect).applications.0;
                if known.len() >= MAX_APPLICATIONS {
                    known.retain(|source, _| self.by_source.contains_key(source));
                }
                known.insert(source, (*framing, host.dissector()));
            }
        }
    }

    pub(super) fn close(&mut self, source: i64, facts: &mut Facts<'_>) {
        if let Some(mut application) = self.by_source.remove(&source) {
            application.act(&mut self.shared, facts, |host, facts| {
                host.closed(ConnId::default(), facts)
            });
        }
    }

    /// gatord never says that an application has gone, so they all end with the capture.
    pub(super) fn close_all(&mut self, facts: &mut Facts<'_>) {
        while let Some((&source, _)) = self.by_source.last_key_value() {
            self.close(source, facts);
        }
    }

    pub(super) fn deadline(&self) -> Option<Arrival> {
        self.by_source
            .values()
            .filter_map(|application| application.host.deadline())
            .min()
    }

    pub(super) fn each_host(&mut self, facts: &mut Facts<'_>, act: fn(&mut Armnn, &mut Facts<'_>)) {
        for application in self.by_source.values_mut() {
            application.act(&mut self.shared, facts, act);
        }
    }
}

impl Translation {
    fn network(&self, id: NetworkId) -> Option<NetworkId> {
        *self.networks.get(id.index())?
    }

    fn layer(&self, id: LayerId) -> Option<LayerId> {
        *self.layers.get(id.index())?
    }
}

impl Translator<'_, '_> {
    fn shift(&self) -> i64 {
        let Shifts { raw, monotonic } = self.shared.shifts;
        if self.own.has_monotonic_clock {
            monotonic.unwrap_or(raw)
        } else {
            raw
        }
    }

    fn identify(&mut self, identity: &Identity) {
        let program = identity.process.rsplit('/').next().unwrap_or_default();
        let mut name = format!("{program}[{}]", identity.pid.unwrap_or(0));
        if self.shared.names.len() < MAX_NETWORKS as usize {
            let uses = self.shared.names.entry(name.clone()).or_default();
            *uses += 1;
            if *uses > 1 {
                name = format!("{name} #{uses}");
            }
        }
        self.own.name = name;

        self.own.has_monotonic_clock =
            library_version(identity).is_some_and(|major| major > LAST_WITH_RAW_CLOCK);
        if self.own.has_monotonic_clock && self.shared.shifts.monotonic.is_none() {
            let message = format_args!(
                "{} reads a clock that gatord records only from 9.1 on. Its durations are right, but its layers may be offset from counters and call stacks",
                self.own.name
            );
            self.facts
                .report(FindingKind::UnalignedClock, &self.own.name, message);
        }
    }

    fn report_limit(&mut self) {
        let message = format_args!(
            "a capture's applications may have {MAX_NETWORKS} networks and {MAX_LAYERS} layers; more are ignored"
        );
        self.facts.report(FindingKind::Limit, "networks", message);
    }

    fn add_network(&mut self, name: &str) {
        if self.shared.networks >= MAX_NETWORKS {
            self.own.networks.push(None);
            return self.report_limit();
        }
        let id = NetworkId(self.shared.networks);
        self.shared.networks += 1;
        self.own.networks.push(Some(id));
        self.facts
            .tell(Fact::Network(id, &format!("{name} of {}", self.own.name)));
    }

    fn add_layer(&mut self, info: &LayerInfo) {
        let (Some(network), ..MAX_LAYERS) = (self.own.network(info.network), self.shared.layers)
        else {
            self.own.layers.push(None);
            return self.report_limit();
        };
        let id = LayerId(self.shared.layers);
        self.shared.layers += 1;
        self.own.layers.push(Some(id));
        self.facts.tell(Fact::Layer(
            id,
            &LayerInfo {
                network,
                ..info.clone()
            },
        ));
    }

    fn add_inference(&mut self, theirs: &Inference, network: NetworkId) {
        let shift = self.shift();
        let ours = &mut self.shared.inference;
        ours.number = 0;
        if theirs.number > 0 {
            self.shared.inferences += 1;
            ours.number = self.shared.inferences;
        }
        ours.network = network;
        ours.thread = theirs.thread;
        ours.whole = theirs
            .whole
            .map(|(start, nanos)| (start.plus(shift), nanos));
        ours.runs.clone_from(&theirs.runs);
        for run in &mut ours.runs {
            run.layer = run.layer.and_then(|layer| self.own.layer(layer));
            run.start = run.start.plus(shift);
        }
        self.facts.tell(Fact::Inference(ours));
    }

    /// Absent for a fact that is not about the timeline, or whose subject was past a limit.
    fn translate<'a>(&self, fact: Fact<'a>) -> Option<Fact<'a>> {
        let own = &self.own;
        Some(match fact {
            Fact::Backend(layer, name, measure) => Fact::Backend(own.layer(layer)?, name, measure),
            Fact::LayerKind(layer, kind) => Fact::LayerKind(own.layer(layer)?, kind),
            Fact::Edge(from, to) => Fact::Edge(own.layer(from)?, own.layer(to)?),
            Fact::Timeline(_) | Fact::Pin => fact,
            _ => return None,
        })
    }
}

/// The first number in a software version such as `Armnn 22.0`.
fn library_version(identity: &Identity) -> Option<u32> {
    let (_, version) = identity
        .properties
        .iter()
        .find(|(name, _)| name == "software version")?;
    version
        .split(|c: char| !c.is_ascii_digit())
        .find_map(|digits| digits.parse().ok())
}

impl FactSink for Translator<'_, '_> {
    fn samples(&mut self, _: &[Sample]) {}

    fn table(&mut self, _: &SampleTable) {}

    fn fact(&mut self, _: Option<PacketNo>, fact: &Fact<'_>) {
        self.own.has_pinned |= matches!(fact, Fact::Pin);
        match *fact {
            Fact::Identified(identity) => self.identify(identity),
            Fact::Network(_, name) => self.add_network(name),
            Fact::Layer(_, info) => self.add_layer(info),
            Fact::Inference(inference) => {
                if let Some(network) = self.own.network(inference.network) {
                    self.add_inference(inference, network);
                }
            }
            Fact::Span(span) => {
                let shift = self.shift();
                self.facts.tell(Fact::Span(&Span {
                    start: span.start.plus(shift),
                    end: span.end.plus(shift),
                    ..span.clone()
                }));
            }
            Fact::Finding(report) => self.facts.tell(Fact::Finding(Report {
                cause: Cause::of((&self.own.name, report.cause)),
                network: report.network.and_then(|id| self.own.network(id)),
                message: format_args!("{}: {}", self.own.name, report.message),
                ..report
            })),
            other => {
                if let Some(fact) = self.translate(other) {
                    self.facts.tell(fact);
                }
            }
        }
    }
}
