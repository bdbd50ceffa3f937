//! The host's side of Arm NN's profiling protocol, which gatord would otherwise play.

mod attribution;
mod controller;
mod counters;
mod exchange;
mod executions;
mod guid_map;
mod holes;
mod named_events;
mod pairing;
mod spacing;
mod structure;
mod timeline;

use std::collections::VecDeque;
use std::sync::Arc;

use self::controller::Outgoing;
use self::counters::Counters;
use self::exchange::Exchange;
use self::timeline::Timeline;
use super::{Controller, Facts, Handshake, Host};
use crate::model::text::clean;
use crate::model::{
    Arrival, Channel, ConnId, DeclaredKind, Direction, Fact, FindingKind, Identity, KernelClock,
    Listing, Phase, TakenOver, TimeBase,
};
use crate::wire::armnn::metadata::{self, Introduction, Metadata};
use crate::wire::armnn::{self as wire, Dialect, Greeting, HEADER_LEN, Header, Layout};
use crate::wire::{self as any, ByteOrder, Dissector, Framing, Packet, Reader, Run};

#[derive(Default)]
pub(crate) struct Armnn {
    handshake: Handshake,
    conn: ConnId,
    taken_over: Option<TakenOver>,
    greeting: Greeting,
    order: ByteOrder,
    dialect: Arc<Dialect>,
    phase: Phase,
    /// Absent until readable metadata has come.
    max_data_length: Option<usize>,
    /// Whether our answer to the metadata is still to come, and whether any host has acknowledged it.
    will_ack: bool,
    acked: bool,
    /// What we last asked of the timeline, if anything.
    timeline_asked: Option<bool>,
    /// The header of the last valid capture. The fast path takes captures that repeat it.
    capture_header: Option<[u8; HEADER_LEN]>,
    counters: Counters,
    exchange: Exchange,
    timeline: Timeline,
    outbox: VecDeque<Outgoing>,
}

impl Armnn {
    pub(crate) fn new(handshake: Handshake) -> Self {
        Self {
            handshake,
            will_ack: !handshake.hold_ack,
            ..Self::default()
        }
    }

    #[inline(never)]
    fn read(&mut self, packet: Packet<'_>, facts: &mut Facts<'_>) -> any::Result<()> {
        let r = &mut Reader::quiet(packet.bytes, self.order);
        let header = wire::header(r)?;
        let layout = self.dialect.layout(header);
        let is_listed = layout.is_some_and(|layout| self.dialect.version(layout).is_some());
        if !is_listed
            || self
                .max_data_length
                .is_some_and(|most| packet.bytes.len() > most)
        {
            self.check(header, packet, facts);
        } else if (layout, packet.direction, r.position())
            == (Some(Layout::PeriodicCapture), Direction::In, HEADER_LEN)
        {
            self.capture_header = packet.bytes.first_chunk().copied();
        }
        if packet.direction == Direction::In {
            self.greeting.note(layout, packet.bytes);
        }
        match (layout, packet.direction) {
            (Some(Layout::PeriodicCapture), Direction::In) => self.counters.capture(r, facts),
            (Some(layout), Direction::In) => {
                let read = self.read_from_target(layout, r, facts);
                if self.timeline.take_described_load() {
                    self.greeting.note_network(packet.bytes);
                }
                read
            }
            (Some(layout), Direction::Out) => self.read_from_host(layout, r, facts),
            (None, _) => Ok(()),
        }
    }

    /// Reports a packet that the metadata's version table does not list, or that is over its `max_data_length`.
    #[cold]
    fn check(&self, header: Header, packet: Packet<'_>, facts: &mut Facts<'_>) {
        let (kind, len) = (packet.kind(), packet.bytes.len());
        let name = kind.name;
        let code = format_args!("{}/{}", header.family, header.id);
        let mut report = |kind, message: std::fmt::Arguments<'_>| {
            facts.report_at(facts.packet, kind, header.word(), message)
        };
        let (Some(most), Some(_)) = (self.max_data_length, kind.id) else {
            return;
        };
        match self.dialect.declared(header) {
            None if header == Layout::Metadata.header() => {}
            None => {
                let sender = if packet.direction == Direction::In {
                    "target"
                } else {
                    "host"
                };
                let message = format_args!(
                    "the {sender} sent {code} ({name}), which the target's version table does not list"
                );
                report(FindingKind::UnlistedPacket, message);
            }
            Some(version) if version.major() != 1 => {
                let message =
                    format_args!("{code} ({name}) is version {version}; only 1.x can be decoded");
                report(FindingKind::UnknownVersion, message);
            }
            Some(_) => {}
        }
        if len - HEADER_LEN > most && packet.direction == Direction::In {
            let message = format_args!(
                "{name} has {} bytes of data; max_data_length is {most}",
                len - HEADER_LEN
            );
            report(FindingKind::Oversized, message);
        }
    }

    fn read_from_target(
        &mut self,
        layout: Layout,
        r: &mut Reader<'_, ()>,
        facts: &mut Facts<'_>,
    ) -> any::Result<()> {
        match layout {
            Layout::Metadata if r.is_empty() && self.phase == Phase::Connected => {
                facts.report(
                    FindingKind::Malformed,
                    "empty metadata",
                    format_args!("an empty packet came where stream metadata should"),
                );
            }
            Layout::Metadata if r.is_empty() => {}
            Layout::Metadata => self.introduce(metadata::read(r), facts)?,
            Layout::Directory => {
                self.activate(facts);
                let directory = wire::directory::read(r)?;
                self.exchange.directory_came();
                self.counters
                    .list(&directory, Arc::make_mut(&mut self.dialect), facts);
                facts.tell(Fact::Listed(Listing::Complete));
            }
            Layout::PeriodicSelection => {
                let echo = wire::counters::periodic_selection(r)?;
                self.exchange.echo_came(&echo, facts);
                self.counters.grant(&echo, facts);
            }
            Layout::PreJobCapture | Layout::PostJobCapture => {
                // These belong to a job, not to a period, so they stay out of the series.
                wire::counters::capture_head(r, true)?;
                while wire::counters::capture_value(r)?.is_some() {}
            }
            Layout::TimelineDirectory => {
                Arc::make_mut(&mut self.dialect).thread_id =
                    wire::timeline::directory(r)?.thread_id;
                self.exchange.timeline_directory_came();
                self.timeline.directory_came();
                facts.tell(Fact::Pin);
            }
            Layout::TimelineMessages => {
                let was_touched = self.timeline.is_touched();
                let read = self.timeline.read(r, &mut self.dialect, facts);
                if !was_touched && self.timeline.is_touched() && self.timeline_asked.is_none() {
                    facts.tell(Fact::Timeline(true));
                }
                read?;
            }
            _ => {}
        }
        Ok(())
    }

    fn read_from_host(
        &mut self,
        layout: Layout,
        r: &mut Reader<'_, ()>,
        facts: &mut Facts<'_>,
    ) -> any::Result<()> {
        match layout {
            Layout::Ack if !self.acked => self.note_ack(facts),
            Layout::RequestDirectory => self.exchange.expect_directory(facts),
            Layout::PeriodicSelection => {
                let selection = wire::counters::periodic_selection(r)?;
                facts.tell(Fact::Asked(&selection));
                self.exchange.expect_echo(selection, facts);
            }
            Layout::ActivateTimeline | Layout::DeactivateTimeline => {
                // Arm NN answers an activation only if the timeline was off, which we know only if we switched it off.
                if layout == Layout::ActivateTimeline && self.timeline_asked == Some(false) {
                    self.exchange.expect_timeline_directory(facts);
                    facts.tell(Fact::UnseenInferences);
                }
                self.timeline_asked = Some(layout == Layout::ActivateTimeline);
                self.timeline.switched();
                facts.tell(Fact::Timeline(layout == Layout::ActivateTimeline));
            }
            _ => return Ok(()),
        }
        facts.tell(Fact::Pin);
        Ok(())
    }

    fn note_ack(&mut self, facts: &mut Facts<'_>) {
        self.acked = true;
        self.exchange.acked(facts);
        self.activate(facts);
    }

    fn activate(&mut self, facts: &mut Facts<'_>) {
        if self.phase == Phase::WaitingForAck {
            self.phase = Phase::Active;
            facts.tell(Fact::Phase(self.phase));
        }
    }

    /// Even metadata that cannot be read gets its acknowledgement: the application waits for it.
    fn introduce(
        &mut self,
        introduction: any::Result<Introduction<'_>>,
        facts: &mut Facts<'_>,
    ) -> any::Result<()> {
        if self.phase == Phase::Connected {
            self.phase = Phase::WaitingForAck;
            facts.tell(Fact::Phase(self.phase));
            facts.tell(Fact::Pin);
            if self.taken_over.is_some() {
                self.note_ack(facts);
            }
        }
        match introduction? {
            Introduction::Known(_) if self.max_data_length.is_some() => {}
            Introduction::Known(metadata) => {
                self.max_data_length = Some(metadata.max_data_length as usize);
                let dialect = Arc::make_mut(&mut self.dialect);
                dialect.declare(&metadata.packet_versions);
                let rows = dialect
                    .table()
                    .iter()
                    .map(|(header, version)| DeclaredKind {
                        kind: header.kind(),
                        version: version.to_string(),
                        is_supported: version.major() == 1,
                    });
                facts.tell(Fact::Declared(&rows.collect::<Vec<_>>()));
                facts.tell(Fact::Identified(&identity(&metadata, self.order)));
                facts.tell(Fact::Clock(TimeBase::of(clock(&metadata))));
            }
            Introduction::UnknownVersion(version) => {
                let message = format_args!(
                    "the stream metadata is version {version}; only 1.x can be decoded"
                );
                facts.report(FindingKind::UnknownVersion, "metadata", message);
            }
        }
        Ok(())
    }
}

/// The clock that Arm NN stamps with, by the first number of a software version such as `Armnn 22.0`.
fn clock(metadata: &Metadata<'_>) -> KernelClock {
    /// Release 20.08 is library 22, and reads the raw clock. Release 23.08 is library 33, and does not.
    const LAST_WITH_RAW_CLOCK: u32 = 28;
    let version = clean(metadata.software_version);
    let mut numbers = version.split(|c: char| !c.is_ascii_digit());
    match numbers.find_map(|digits| digits.parse::<u32>().ok()) {
        Some(major) if major > LAST_WITH_RAW_CLOCK => KernelClock::Monotonic,
        _ => KernelClock::Raw,
    }
}

fn identity(metadata: &Metadata<'_>, order: ByteOrder) -> Identity {
    let properties = [
        ("software", clean(metadata.software_info)),
        ("software version", clean(metadata.software_version)),
        ("hardware", clean(metadata.hardware_version)),
        ("byte order", order.name().into()),
        ("stream", metadata.version.to_string()),
        ("max data", metadata.max_data_length.to_string()),
        ("magic", format!("{:#x}", wire::PIPE_MAGIC)),
    ];
    Identity {
        process: clean(metadata.process_name),
        pid: Some(metadata.pid),
        properties: properties.map(|(name, value)| (name.into(), value)).into(),
    }
}

impl Host for Armnn {
    fn opened(&mut self, conn: ConnId, _: Channel, _: &mut Facts<'_>) {
        self.conn = conn;
    }

    fn take_over(&mut self, taken_over: TakenOver) {
        self.taken_over = Some(taken_over);
        self.will_ack = true;
        self.timeline.join_midway();
    }

    fn greeting(&self) -> Option<&Greeting> {
        Some(&self.greeting)
    }

    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        if run.framing == Framing::Raw {
            return;
        }
        if run.direction == Direction::In {
            self.order = run.framing.order();
        }
        let mut rest = *run;
        loop {
            if let (Some(header), Direction::In) = (self.capture_header, run.direction) {
                while let taken @ 1.. =
                    self.counters
                        .take_repeated_captures(&mut rest.bytes, header, self.order, facts)
                {
                    rest.first = rest.first.plus(taken as u64);
                }
            }
            let Some((number, packet)) = rest.packets().next() else {
                return;
            };
            rest.bytes = &rest.bytes[packet.bytes.len()..];
            rest.first = number.plus(1);

            facts.flush_table();
            facts.packet = Some(number);
            if let Err(error) = self.read(packet, facts) {
                facts.malformed(packet, error);
            }
        }
    }

    fn closed(&mut self, _: ConnId, facts: &mut Facts<'_>) {
        self.timeline.finish(facts);
        self.timeline.publish(&self.dialect);
        // A dump without arrival times has no timeouts, so all that is unanswered is reported now.
        // With arrival times, a request that is not yet overdue is no fault: the target may simply have exited.
        if !facts.now.is_known() {
            self.exchange.expire(Arrival(u64::MAX), facts);
        }
    }

    fn deadline(&self) -> Option<Arrival> {
        self.exchange
            .deadline()
            .into_iter()
            .chain(self.timeline.deadline())
            .min()
    }

    fn tick(&mut self, facts: &mut Facts<'_>) {
        self.exchange.expire(facts.now, facts);
        self.timeline.tick(facts);
        self.timeline.publish(&self.dialect);
    }

    fn interrupted(&mut self, facts: &mut Facts<'_>) {
        self.exchange.forget_requests();
        self.counters.interrupt(facts);
        self.timeline.interrupt(facts);
    }

    fn dissector(&self) -> Arc<dyn Dissector> {
        self.dialect.clone()
    }

    fn weight(&self) -> usize {
        self.counters.series_table.weight() + self.timeline.weight() + self.greeting.weight()
    }

    fn controller(&mut self) -> Option<&mut dyn Controller> {
        Some(self)
    }
}
