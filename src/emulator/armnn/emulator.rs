//! Arm NN's profiling service, without a socket or a clock: packets and time in, packets out.

use std::time::Duration;

use super::{IllegalTransition, Registry, Reporter, SelectionHolder, State};
use crate::model::{Selection, Timestamp};
use crate::wire::armnn::directory::Directory;
use crate::wire::armnn::encode::{DECLARATIONS, Encoder};
use crate::wire::armnn::metadata::Metadata;
use crate::wire::armnn::timeline::{self, Message, ThreadIdSize};
use crate::wire::armnn::{self, Layout, Version, counters};
use crate::wire::{self, ByteOrder, Reader};

/// Arm NN's buffer size.
pub(super) const MAX_DATA: usize = 4096;
const SHORTEST_PERIOD: Duration = Duration::from_millis(10);
const METADATA_INTERVAL_NS: i64 = 1_000_000_000;

/// Who the emulated application is.
#[derive(Clone, Debug, Default)]
pub struct Profile<'a> {
    /// The process name in its metadata.
    pub process: &'a str,
    /// The process id in its metadata, and the thread id of its events.
    pub pid: u32,
    /// The byte order of everything that it sends and reads.
    pub order: ByteOrder,
    /// The counters. Any other uid in a selection is dropped, as Arm NN does.
    pub directory: Directory<'a>,
    /// Its network's layers, input first and output last.
    pub layers: Vec<String>,
    /// Report the timeline from the acknowledgement on, as `m_TimelineEnabled` does.
    pub timeline: bool,
}

type Handler = fn(&mut Emulator, &mut Reader<'_, ()>) -> wire::Result<()>;

/// An Arm NN target as a state machine. Outgoing packets are buffered until [`take`](Self::take).
pub struct Emulator {
    state: State,
    handlers: Registry<Handler>,
    selection: SelectionHolder,
    order: ByteOrder,
    metadata: Vec<u8>,
    directory: Vec<u8>,
    uids: Vec<u16>,
    reporter: Reporter,
    wants_timeline: bool,
    timeline: bool,
    /// When the metadata is next repeated or, once active, the next sample taken.
    due: Option<Timestamp>,
    out: Encoder,
}

impl Emulator {
    /// An emulator that sends nothing until it is [`connected`](Self::connected).
    pub fn new(profile: &Profile<'_>) -> Self {
        let handlers: [(Layout, Handler); 5] = [
            (Layout::Ack, |emulator, _| emulator.on_ack()),
            (Layout::RequestDirectory, Self::on_request),
            (Layout::PeriodicSelection, Self::on_selection),
            (Layout::ActivateTimeline, |emulator, _| {
                emulator.on_timeline(true)
            }),
            (Layout::DeactivateTimeline, |emulator, _| {
                emulator.on_timeline(false)
            }),
        ];

        let mut out = Encoder::new(profile.order);
        let directory = out.directory(&profile.directory).take();
        let metadata = Metadata {
            version: Version::ONE,
            // Arm NN never sends a directory that exceeds its buffer. We declare a larger buffer instead.
            max_data_length: directory.len().max(MAX_DATA) as u32,
            pid: profile.pid,
            software_info: b"gatorscope",
            hardware_version: std::env::consts::ARCH.as_bytes(),
            software_version: env!("CARGO_PKG_VERSION").as_bytes(),
            process_name: profile.process.as_bytes(),
            packet_versions: Layout::ALL
                .map(|layout| (layout.header(), Version::ONE))
                .into(),
        };

        let records = profile
            .directory
            .categories
            .iter()
            .flat_map(|category| &category.counters);
        let mut uids: Vec<_> = records
            .flat_map(|record| record.uid..=record.max_uid)
            .collect();
        uids.sort_unstable();
        Self {
            state: State::Uninitialised,
            handlers: handlers
                .into_iter()
                .map(|(layout, handler)| (layout.header(), Version::ONE, handler))
                .collect(),
            selection: SelectionHolder::default(),
            order: profile.order,
            metadata: out.metadata(&metadata).take(),
            directory,
            uids,
            reporter: Reporter::new(profile.layers.clone(), profile.pid),
            wants_timeline: profile.timeline,
            timeline: false,
            due: None,
            out,
        }
    }

    pub(crate) fn state(&self) -> State {
        self.state
    }

    pub(crate) fn selection(&self) -> SelectionHolder {
        self.selection.clone()
    }

    /// Starts the handshake: the next poll sends the metadata.
    pub fn connected(&mut self) -> Result<(), IllegalTransition> {
        self.due = Some(Timestamp(i64::MIN));
        self.state.go_to(State::NotConnected)?;
        self.state.go_to(State::WaitingForAck)
    }

    pub(crate) fn disconnected(&mut self) -> Result<(), IllegalTransition> {
        self.due = None;
        self.timeline = false;
        self.selection.set(Selection::default());
        self.state.go_to(State::NotConnected)
    }

    /// Handles one packet. Like Arm NN, it ignores unknown packets, and all commands before the acknowledgement.
    pub fn receive(&mut self, packet: &[u8]) -> wire::Result<()> {
        let r = &mut Reader::quiet(packet, self.order);
        let header = armnn::header(r)?;
        let is_heard = self.state == State::Active || header == Layout::Ack.header();

        match self.handlers.get(header, Version::ONE) {
            Some(handler) if is_heard => handler(self, r),
            _ => Ok(()),
        }
    }

    /// When [`poll`](Self::poll) next has something to send.
    pub(crate) fn due(&self) -> Option<Timestamp> {
        self.due
    }

    /// Sends what is due by `now`. `read` gives a counter's value.
    pub fn poll(&mut self, now: Timestamp, mut read: impl FnMut(u16) -> u32) {
        if self.due.take_if(|due| *due <= now).is_none() {
            return;
        }
        let selection = self.selection.get();
        if self.state == State::WaitingForAck {
            self.out.bytes.extend_from_slice(&self.metadata);
            self.due = Some(now.plus(METADATA_INTERVAL_NS));
        } else if selection.is_sampling() {
            self.out.capture(
                now,
                None,
                selection.ids().map(|id| (id.0 as u16, read(id.0 as u16))),
            );
            self.due = Some(now.plus(selection.period.as_nanos() as i64));
        }
    }

    /// Reports an inference, given when each layer started and ended, if the timeline is on.
    pub fn inference(&mut self, layers: &[(Timestamp, Timestamp)]) {
        if self.timeline {
            for messages in &self.reporter.inference(layers) {
                send(&mut self.out, messages);
            }
        }
    }

    /// The packets to write.
    pub fn take(&mut self) -> Vec<u8> {
        self.out.take()
    }

    fn on_ack(&mut self) -> wire::Result<()> {
        if self.state == State::WaitingForAck && self.state.go_to(State::Active).is_ok() {
            self.due = None;
            self.out.bytes.extend_from_slice(&self.directory);
            return self.on_timeline(self.wants_timeline);
        }
        Ok(())
    }

    fn on_request(&mut self, _: &mut Reader<'_, ()>) -> wire::Result<()> {
        self.out.bytes.extend_from_slice(&self.directory);
        self.send_timeline_directory();
        Ok(())
    }

    fn on_selection(&mut self, r: &mut Reader<'_, ()>) -> wire::Result<()> {
        // Arm NN ignores an odd last byte, and takes a body without a whole period for a stop.
        let usable = match r.peek().len() {
            ..4 => 0,
            len => len & !1,
        };
        let mut selection = r.within("body", usable, counters::periodic_selection)?;
        selection
            .picks
            .retain(|pick| self.uids.binary_search(&(pick.id.0 as u16)).is_ok());
        selection.picks.sort_unstable();
        if !selection.period.is_zero() {
            selection.period = selection.period.max(SHORTEST_PERIOD);
        }
        let uids: Vec<_> = selection.ids().map(|id| id.0 as u16).collect();
        self.out
            .periodic_selection(selection.period.as_micros() as u32, &uids);

        if !selection.is_sampling() {
            self.due = None;
        } else if self.due.is_none() {
            self.due = Some(Timestamp(i64::MIN));
        }
        self.selection.set(selection);
        Ok(())
    }

    fn on_timeline(&mut self, on: bool) -> wire::Result<()> {
        if !std::mem::replace(&mut self.timeline, on) && on {
            self.send_timeline_directory();
            send(&mut self.out, &Reporter::well_known());
            send(&mut self.out, &self.reporter.structure());
        }
        Ok(())
    }

    fn send_timeline_directory(&mut self) {
        let directory = timeline::Directory {
            stream_version: 4,
            thread_id: ThreadIdSize::Four,
            declarations: DECLARATIONS.into(),
        };
        self.out.timeline_directory(&directory);
    }
}

fn send(out: &mut Encoder, messages: &[Message<'_>]) {
    out.timeline_messages(messages, ThreadIdSize::Four, MAX_DATA);
}
