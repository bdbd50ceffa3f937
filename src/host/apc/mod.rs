//! A gator capture: an `.apc` folder, or a live gatord over as many connections as it takes.

mod applications;
mod catalog;
mod controller;
mod conversation;
mod cores;
mod observed;
mod options;
mod pairs;
mod tasks;
#[cfg(test)]
mod tests;
mod totals;
mod values;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::options::FirstCapture;
pub use self::options::GatordOptions;

use self::catalog::Catalog;
use self::controller::Hint;
use self::conversation::{Conversation, Ending};
use self::tasks::GatordTasks;
use self::values::Values;
use super::{Controller, Facts, Host};
use crate::model::text::clean;
use crate::model::{
    Arrival, Channel, ConnId, Direction, Fact, FindingKind, Identity, Listing, Phase, Selection,
    Timestamp, units,
};
use crate::wire::apc::xml::{Captured, Choice, Document, Omissions};
use crate::wire::apc::{Dialect, FrameType, Numbers, PerfTables, Revision, live};
use crate::wire::{Dissector, Framing, Packet, Run};

/// By this far into a capture, gatord has opened every perf event that it can.
const OPENING_NS: i64 = 2_000_000_000;

#[derive(Default)]
pub(crate) struct Apc {
    dialect: Arc<Dialect>,
    catalog: Catalog,
    values: Values,
    numbers: Box<Numbers>,
    conversation: Conversation,
    tasks: GatordTasks,
    options: GatordOptions,
    hint: Hint,
    /// The status that was published last.
    last_status: String,
    /// The target's name in captured.xml.
    name: String,
    /// The revision that gatord or captured.xml stated. The dialect's may be only a guess from the frames.
    stated: Option<Revision>,
    described: Vec<(String, String)>,
    /// The counters in the configuration that gatord last showed or was given.
    configured: Option<Vec<Choice>>,
    asked: Option<Selection>,
    sampling: bool,
    has_read_data_file: bool,
    /// Whether this capture has been checked for counters that perf refused.
    has_checked_events: bool,
}

impl Apc {
    #[inline]
    fn read(&mut self, conn: ConnId, packet: Packet<'_>, facts: &mut Facts<'_>) {
        if self.dialect.revision.is_none() && packet.framing == Framing::ApcFile {
            Arc::make_mut(&mut self.dialect).revision =
                Dialect::revision_shown_by(&packet.bytes[4..]);
        }

        let result = self.dialect.read(
            packet,
            (),
            Some(&mut self.numbers),
            &mut self.values.visitor(&mut self.catalog, facts),
        );

        if self.values.has_declarations()
            && self
                .values
                .apply_declarations(Arc::make_mut(&mut self.dialect), facts)
        {
            self.identify(facts);
        }

        match result {
            Err(error) => facts.malformed(packet, error),
            Ok(Some((code, body))) => self.read_message(conn, packet, code, body, facts),
            Ok(None)
                if packet.bytes.len() == live::HEADER_LEN && packet.framing == Framing::Gator =>
            {
                self.conversation.capture_ended();
            }
            Ok(None) if self.dialect.perf.is_none() => report_perf_data(packet, facts),
            Ok(None) if self.stated > Some(Revision::NEWEST) => report_new_frame(packet, facts),
            Ok(None) => {}
        }
    }

    /// Reads a message that is not a data frame: a greeting, a command, a document or an answer.
    #[cold]
    fn read_message(
        &mut self,
        conn: ConnId,
        packet: Packet<'_>,
        code: u8,
        body: &[u8],
        facts: &mut Facts<'_>,
    ) {
        facts.tell(Fact::Pin);
        if packet.framing == Framing::GatorGreeting {
            if let Some(revision) = live::revision(body) {
                self.set_revision(revision, facts);
                self.identify(facts);
            }
            return self.conversation.greeted(packet.direction, facts.now);
        }
        if matches!(
            (packet.direction, code),
            (Direction::In, live::XML) | (Direction::Out, live::DELIVER)
        ) {
            self.read_document(conn, packet.direction, body, facts);
        }
        self.conversation.heard(packet.direction, code, body, facts);
    }

    fn read_document(
        &mut self,
        conn: ConnId,
        direction: Direction,
        text: &[u8],
        facts: &mut Facts<'_>,
    ) {
        let (document, result) = Document::parse(text);
        let (name, omissions) = match &document {
            Document::Events(events) => ("events.xml", Some(&events.omissions)),
            Document::Captured(captured) => ("captured.xml", Some(&captured.omissions)),
            Document::Available(available) => ("counters.xml", Some(&available.omissions)),
            _ => ("an XML document", None),
        };
        if let Err(error) = &result {
            let message = format_args!("{name} is read only up to {error}");
            facts.report(FindingKind::Malformed, ("document", name, error), message);
        }
        if let Some(omissions) = omissions {
            report_omissions(name, omissions, facts);
        }

        match (document, direction) {
            (Document::Events(events), _) => self.catalog.set_events(events, facts),
            (Document::Available(available), _) => self.catalog.set_available(available, facts),
            (Document::Captured(captured), _) => self.captured(conn, &captured, facts),
            (Document::Configurations(choices), Direction::In) if result.is_ok() => {
                self.tasks.found_configuration(text);
                self.configured = Some(choices);
            }
            (Document::Configurations(choices), Direction::Out) => self.configured = Some(choices),
            (Document::Session(session), Direction::Out) => {
                let period = session.asked.or(session.rate.map(|rate| rate.period()));
                self.asked = period
                    .zip(self.configured.as_ref())
                    .map(|(period, choices)| {
                        Selection::new(period, self.catalog.picks_of(choices))
                    });
                if let Some(asked) = &self.asked {
                    facts.tell(Fact::Asked(asked));
                }
            }
            _ => {}
        }
    }

    fn set_revision(&mut self, revision: Revision, facts: &mut Facts<'_>) {
        self.stated = Some(revision);
        Arc::make_mut(&mut self.dialect).revision = self.stated;
        let (kind, nearest) = match revision {
            _ if revision < Revision::OLDEST => (FindingKind::UnknownVersion, Revision::OLDEST),
            _ if revision > Revision::NEWEST => (FindingKind::NewerVersion, Revision::NEWEST),
            _ => return,
        };
        let message = format_args!(
            "protocol {} is read as {}, the nearest that is known",
            revision.0, nearest.0
        );
        facts.report(kind, ("protocol", revision.0), message);
    }

    /// captured.xml starts a capture: it gives the keys that the frames will use.
    fn captured(&mut self, conn: ConnId, captured: &Captured, facts: &mut Facts<'_>) {
        if let Some(revision) = captured.revision {
            self.set_revision(revision, facts);
        }
        self.has_checked_events = false;
        self.values.stretch.set_sample_rate(captured.hertz);
        self.values.totals.doubt_ids();
        let dialect = Arc::make_mut(&mut self.dialect);
        dialect.perf = captured.perf.then(PerfTables::default);
        let picks = self.catalog.bind(captured, &mut dialect.counters, facts);
        self.name.clone_from(&captured.target);
        self.described = Vec::from_iter(
            captured
                .cores
                .map(|cores| ("cores".into(), cores.to_string())),
        );
        self.described
            .push(("sample rate".into(), format!("{} Hz", captured.hertz)));
        self.identify(facts);
        if !self.catalog.is_offering() {
            facts.tell(Fact::Listed(Listing::Complete));
        }

        if self.conversation.is_on(conn) {
            // With no sample rate, gatord still reads its polled counters ten times a second.
            let period = Duration::from_secs(1)
                .checked_div(captured.hertz)
                .unwrap_or(Duration::from_millis(100));
            self.grant(&Selection::new(period, picks), facts);
        }
    }

    fn grant(&mut self, granted: &Selection, facts: &mut Facts<'_>) {
        self.sampling = true;
        facts.tell(Fact::Granted(granted));
        let Some(asked) = self.asked.take() else {
            return;
        };
        let dropped = asked
            .ids()
            .filter(|id| granted.ids().all(|granted| granted != *id));
        let names = units::list(
            dropped.filter_map(|id| Some(format!("\"{}\"", self.catalog.name_of(id)?))),
        );
        if !names.is_empty() {
            facts.report(
                FindingKind::CountersDropped,
                ("left out", &names),
                format_args!("gatord left out {names}"),
            );
        }
    }

    /// Called at the first frame of an `.apc` folder. Its documents are read first, so
    /// any that has not come is missing.
    #[cold]
    fn report_missing_documents(&self, facts: &mut Facts<'_>) {
        let documents = [
            (
                self.catalog.has_events(),
                "events.xml",
                "classes and units are unknown",
            ),
            (
                self.catalog.has_captured,
                "captured.xml",
                "keys stand in for names",
            ),
        ];
        for (is_there, name, loss) in documents {
            if !is_there {
                let message = format_args!("{name} is missing or empty, so {loss}");
                facts.report_at(None, FindingKind::Missing, ("document", name), message);
            }
        }
    }

    #[cold]
    fn report_unopened_counters(&mut self, facts: &mut Facts<'_>) {
        if std::mem::replace(&mut self.has_checked_events, true) {
            return;
        }
        for key in self.dialect.perf.iter().flat_map(PerfTables::unopened) {
            if let Some(info) = self.catalog.keys.info(key) {
                let message = format_args!(
                    "gatord could not open \"{}\", so it has no values: the target may lack the event, or perf_event_paranoid may forbid it",
                    info.name
                );
                facts.report_at(
                    None,
                    FindingKind::CountersDropped,
                    ("unopened", &info.name),
                    message,
                );
            }
        }
    }

    fn identify(&self, facts: &mut Facts<'_>) {
        let protocol = self
            .stated
            .map(|revision| ("protocol".into(), revision.0.to_string()));
        let properties = protocol
            .into_iter()
            .chain(self.described.iter().cloned())
            .chain(self.values.properties());
        // gatord says "unknown" of any processor that is not in its tables.
        let process = match self.name.as_str() {
            "" | "unknown" => self.values.name().unwrap_or("gatord").into(),
            name => name.into(),
        };
        facts.tell(Fact::Identified(&Identity {
            process,
            pid: None,
            properties: properties.collect(),
        }));
    }
}

fn report_omissions(name: &str, omissions: &Omissions, facts: &mut Facts<'_>) {
    for attribute in &omissions.unreadable {
        let message = format_args!("{name}: {attribute} cannot be read, so it is ignored");
        facts.report(
            FindingKind::Malformed,
            ("attribute", name, attribute),
            message,
        );
    }
    if let Some(most) = omissions.limit {
        let message = format_args!("{name} may have {most} entries; more are ignored");
        facts.report(FindingKind::Limit, ("entries", name), message);
    }
}

/// Reports a perf frame in a capture whose captured.xml says that it is from gator's kernel module, which sends none.
fn report_perf_data(packet: Packet<'_>, facts: &mut Facts<'_>) {
    if packet.kind().id == Some(FrameType::PERF_DATA.0.into()) {
        let message =
            format_args!("perf data is skipped, since captured.xml does not say type=\"Perf\"");
        facts.report(FindingKind::Malformed, "capture type", message);
    }
}

/// In a newer protocol, a frame of an unknown type may hold values that the totals then lack.
fn report_new_frame(packet: Packet<'_>, facts: &mut Facts<'_>) {
    let kind = packet.kind();
    if let Some(id) = kind.id
        && kind.name == FrameType::UNKNOWN_NAME
    {
        let message = format_args!("frames of type {id} are new in this protocol, and are skipped");
        facts.report(FindingKind::UnknownVersion, ("frame type", id), message);
    }
}

impl Host for Apc {
    fn opened(&mut self, conn: ConnId, channel: Channel, facts: &mut Facts<'_>) {
        facts.tell(Fact::Phase(Phase::Active));
        if channel == Channel::Gatord {
            self.conversation.opened(conn, facts.now);
            self.tasks.connected();
        }
    }

    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        if run.framing == Framing::Raw {
            return self.conversation.fail(format!(
                "this is not gatord's protocol: \"{}\"",
                clean(&run.bytes[..run.bytes.len().min(40)])
            ));
        }
        if run.framing == Framing::ApcFile && !std::mem::replace(&mut self.has_read_data_file, true)
        {
            self.report_missing_documents(facts);
        }

        for (number, packet) in run.packets() {
            facts.packet = Some(number);
            self.read(run.conn, packet, facts);
        }
        self.values.stretch.publish(facts);
        self.values.applications.share_dissectors(&mut self.dialect);
        if !self.has_checked_events && self.values.stretch.nanos() > OPENING_NS {
            self.report_unopened_counters(facts);
        }
    }

    fn closed(&mut self, conn: ConnId, facts: &mut Facts<'_>) {
        if self.values.stretch.nanos() > 0 {
            self.report_unopened_counters(facts);
        }
        self.values
            .end_capture(&mut self.catalog.series_table, facts);
        let Some(ending) = self.conversation.closed(conn, facts.now) else {
            return;
        };
        if std::mem::take(&mut self.sampling) {
            facts.tell(Fact::Granted(&Selection::default()));
        }
        // gatord listed no counters. Call the list complete, or a first selection would wait for ever.
        if ending == Ending::AsAsked && !self.catalog.is_offering() && !self.catalog.has_captured {
            facts.tell(Fact::Listed(Listing::Complete));
        }
        facts.tell(Fact::Phase(Phase::Away));
        self.tasks.disconnected(
            ending,
            self.conversation.may_be_restarting(facts.now),
            facts.now,
        );
    }

    fn deadline(&self) -> Option<Arrival> {
        let deadlines = [
            self.conversation.deadline(),
            self.values.applications.deadline(),
        ];
        deadlines.into_iter().flatten().min()
    }

    fn tick(&mut self, facts: &mut Facts<'_>) {
        self.conversation.expire(facts);
        self.values.applications.each_host(facts, Host::tick);
    }

    fn interrupted(&mut self, facts: &mut Facts<'_>) {
        self.values.interrupt(&mut self.catalog.series_table, facts);
        self.catalog.series_table.restart_all(facts);
    }

    fn origin(&self) -> Option<Timestamp> {
        Some(Timestamp(0))
    }

    fn dissector(&self) -> Arc<dyn Dissector> {
        self.dialect.clone()
    }

    fn weight(&self) -> usize {
        self.catalog.weight() + self.values.weight() + size_of::<Numbers>()
    }

    fn controller(&mut self) -> Option<&mut dyn Controller> {
        Some(self)
    }
}
