//! Arm NN applications inside a gator capture. Each has a host of its own, which the engine maps as one more source.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::host::armnn::Armnn;
use crate::host::{Facts, Host};
use crate::model::{Arrival, ConnId, Direction, Fact, FindingKind, Phase};
use crate::wire::apc::{Dialect, application_framing};
use crate::wire::{Framing, Run};

const MAX_APPLICATIONS: usize = 256;

/// The applications, by the number of the external source that gatord gives each.
#[derive(Default)]
pub(super) struct Applications(BTreeMap<i64, Application>);

#[derive(Default)]
struct Application {
    host: Armnn,
    /// Absent until its first packet has shown its byte order.
    framing: Option<Framing>,
}

/// Runs `act`, and marks the facts that it tells as those of the application `source`.
fn as_carried(source: i64, facts: &mut Facts<'_>, act: impl FnOnce(&mut Facts<'_>)) {
    let packet = facts.packet;
    facts.tell(Fact::Carried(Some(source)));
    act(facts);
    facts.tell(Fact::Carried(None));
    facts.packet = packet;
}

impl Applications {
    pub(super) fn weight(&self) -> usize {
        self.0.values().map(|each| each.host.weight()).sum()
    }

    /// Takes the bytes of one external frame, which are one Arm NN packet.
    pub(super) fn read(&mut self, source: i64, bytes: &[u8], facts: &mut Facts<'_>) {
        // gatord opens each application's stream with this line, and may use a number again.
        if bytes.starts_with(b"ARMNN_V1") {
            self.close(source, facts);
            return facts.tell(Fact::Pin);
        }
        if self.0.len() >= MAX_APPLICATIONS && !self.0.contains_key(&source) {
            let message = format_args!(
                "a capture may have {MAX_APPLICATIONS} Arm NN applications; more are ignored"
            );
            return facts.report(FindingKind::Limit, "applications", message);
        }

        let application = self.0.entry(source).or_default();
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
        as_carried(source, facts, |facts| application.host.observe(&run, facts));
    }

    /// Gives the capture's dialect each application's dissector that has changed, so that it can name their packets.
    pub(super) fn share_dissectors(&self, dialect: &mut Arc<Dialect>) {
        for (&source, application) in &self.0 {
            let dissector = application.host.dissector();
            let shared = dialect.applications.0.get(&source);
            if let Some(framing) = application.framing
                && shared.is_none_or(|(_, shared)| !Arc::ptr_eq(shared, &dissector))
            {
                let known = &mut Arc::make_mut(dialect).applications.0;
                if known.len() >= MAX_APPLICATIONS {
                    known.retain(|source, _| self.0.contains_key(source));
                }
                known.insert(source, (framing, dissector));
            }
        }
    }

    pub(super) fn close(&mut self, source: i64, facts: &mut Facts<'_>) {
        if let Some(mut application) = self.0.remove(&source) {
            as_carried(source, facts, |facts| {
                application.host.closed(ConnId::default(), facts);
                facts.tell(Fact::Phase(Phase::Closed));
            });
        }
    }

    /// gatord never says that an application has gone, so they all end with the capture.
    pub(super) fn close_all(&mut self, facts: &mut Facts<'_>) {
        while let Some((&source, _)) = self.0.last_key_value() {
            self.close(source, facts);
        }
    }

    pub(super) fn deadline(&self) -> Option<Arrival> {
        self.0
            .values()
            .filter_map(|each| each.host.deadline())
            .min()
    }

    pub(super) fn each_host(&mut self, facts: &mut Facts<'_>, act: fn(&mut Armnn, &mut Facts<'_>)) {
        for (&source, application) in &mut self.0 {
            as_carried(source, facts, |facts| act(&mut application.host, facts));
        }
    }
}
