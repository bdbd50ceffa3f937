//! The host's side for an external counter driver, which is configured on one socket and sends values on another.

mod catalog;
mod controller;
mod state;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use self::catalog::Catalog;
use self::state::DriverControl;
use super::annotate::{Context, Streams};
use super::keys::Keys;
use super::series_table::SeriesTable;
use super::{Controller, Facts, Host};
use crate::model::text::clean;
use crate::model::{
    Arrival, Channel, ConnId, Direction, Fact, FindingKind, Identity, Listing, PacketNo, Phase,
    Pick, Selection,
};
use crate::wire::annotate::Dialect;
use crate::wire::setup::{self, Enabled, Message};
use crate::wire::{Dissector, Framing, Packet, Run};

/// How long a driver may take to answer.
const PATIENCE: Duration = Duration::from_secs(2);
/// The most requests that may await a reply. We send one at a time, but a recording may hold any number.
const MAX_AWAITED: usize = 64;

/// The dialogue on one setup connection: strictly a request, then its reply.
#[derive(Default)]
struct Dialogue {
    conn: ConnId,
    stage: DialogueStage,
    awaited: VecDeque<Awaited>,
    enabled: Vec<Pick>,
}

impl Dialogue {
    /// Moves on to `to`, but only from `from`: requests may be repeated, and come in any order.
    fn advance(&mut self, from: DialogueStage, to: DialogueStage) {
        if self.stage == from {
            self.stage = to;
        }
    }

    fn give_up(&mut self) {
        self.stage = DialogueStage::Broken;
        self.awaited.clear();
    }
}

/// How far the packets on a setup connection have come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum DialogueStage {
    #[default]
    Opened,
    Greeted,
    /// The driver has been asked for its counters, whatever came of it.
    Ready,
    /// The driver has acknowledged an enable that no start has followed yet.
    Enabled,
    /// The dialogue cannot go on, so the connection must be made anew.
    Broken,
}

struct Awaited {
    reply: Reply,
    packet: Option<PacketNo>,
    due: Arrival,
}

#[derive(Debug, PartialEq, Eq)]
enum Reply {
    Counters,
    AckOfEnable,
    AckOfStart(Selection),
    /// Whatever answers a raw packet that the user sent.
    Any,
}

impl Reply {
    /// The request that this reply answers, in words for a finding.
    fn request(&self) -> &'static str {
        match self {
            Self::Counters => "the request for counters",
            Self::AckOfEnable => "the enable",
            Self::AckOfStart(_) => "the start",
            Self::Any => "a request",
        }
    }
}

#[derive(Default)]
pub(crate) struct Driver {
    dialogue: Option<Dialogue>,
    control: DriverControl,
    catalog: Catalog,
    series_table: SeriesTable,
    keys: Keys,
    streams: Streams,
    dialect: Arc<Dialect>,
    sampling: bool,
}

impl Driver {
    fn read_setup(&mut self, packet: Packet<'_>, facts: &mut Facts<'_>) {
        facts.tell(Fact::Pin);
        let message = setup::read(&mut packet.reader(()));
        let message = message.map_err(|error| facts.malformed(packet, error)).ok();

        match packet.direction {
            Direction::Out => self.requested(message, facts),
            Direction::In => self.replied(message, packet.kind().name, facts),
        }
    }

    fn requested(&mut self, message: Option<Message<'_>>, facts: &mut Facts<'_>) {
        let picks = match &message {
            Some(Message::Enable(counters)) => self.enable(counters, facts),
            _ => Vec::new(),
        };
        let Some(dialogue) = &mut self.dialogue else {
            return;
        };
        let reply = match message {
            Some(Message::Enable(_)) => {
                dialogue.enabled = picks;
                Reply::AckOfEnable
            }
            Some(Message::RequestCounters) => {
                dialogue.advance(DialogueStage::Greeted, DialogueStage::Ready);
                Reply::Counters
            }
            Some(Message::Start { period_ns, .. }) => {
                dialogue.advance(DialogueStage::Enabled, DialogueStage::Ready);
                let selection = Selection::new(
                    Duration::from_nanos(period_ns.max(0) as u64),
                    dialogue.enabled.clone(),
                );
                facts.tell(Fact::Asked(&selection));
                Reply::AckOfStart(selection)
            }
            _ => Reply::Any,
        };

        if dialogue.awaited.len() >= MAX_AWAITED {
            let message = format_args!(
                "{MAX_AWAITED} requests may await the driver's answer; more are not followed"
            );
            return facts.report(FindingKind::Limit, "awaited answers", message);
        }

        dialogue.awaited.push_back(Awaited {
            reply,
            packet: facts.packet,
            due: facts.now.plus(PATIENCE),
        });
    }

    /// Binds each enabled counter to the key that its values will carry, and returns the counters as picks.
    fn enable(&mut self, counters: &[Enabled<'_>], facts: &mut Facts<'_>) -> Vec<Pick> {
        let pick = |counter: &Enabled<'_>| {
            let series = self
                .catalog
                .admit(counter.name, -1, &mut self.series_table, facts)?;
            self.keys
                .bind(counter.key.into(), series, &self.series_table);
            Arc::make_mut(&mut self.dialect)
                .counters
                .insert(counter.key.into(), &clean(counter.name));
            Some(Pick {
                id: self.series_table.get(series).id,
                event: counter.event.try_into().ok(),
            })
        };
        counters.iter().rev().filter_map(pick).collect()
    }

    fn replied(&mut self, message: Option<Message<'_>>, name: &str, facts: &mut Facts<'_>) {
        let Some(dialogue) = &mut self.dialogue else {
            return;
        };
        let awaited = dialogue.awaited.pop_front().map(|awaited| awaited.reply);

        match (message, awaited) {
            (Some(Message::Counters(offers)), _) => {
                self.catalog.list(&offers, &mut self.series_table, facts);
                let properties = vec![("counters".into(), offers.len().to_string())];
                facts.tell(Fact::Identified(&Identity {
                    process: "counter driver".into(),
                    pid: None,
                    properties,
                }));
                facts.tell(Fact::Listed(Listing::Complete));
                self.control.listed();
            }
            (Some(Message::Ack), Some(Reply::AckOfEnable)) => {
                dialogue.advance(DialogueStage::Ready, DialogueStage::Enabled);
            }
            (Some(Message::Ack), Some(Reply::AckOfStart(selection))) => {
                self.sampling = true;
                self.series_table.restart_all(facts);
                facts.tell(Fact::Granted(&selection));
            }
            (Some(Message::Error(text)), _) => {
                facts.report(
                    FindingKind::PeerError,
                    ("driver said", text),
                    format_args!("the driver answered with an error: \"{}\"", clean(text)),
                );
            }
            (None, _) | (_, Some(Reply::Any)) => {}
            (Some(_), _) => facts.report(
                FindingKind::Malformed,
                ("reply not due", name),
                format_args!("the driver sent \"{name}\", which is not the reply that was due"),
            ),
        }
    }
}

impl Host for Driver {
    fn opened(&mut self, conn: ConnId, channel: Channel, facts: &mut Facts<'_>) {
        match channel {
            Channel::DriverSetup => {
                self.dialogue = Some(Dialogue {
                    conn,
                    ..Dialogue::default()
                });
                self.control.connected();
                facts.tell(Fact::Phase(Phase::Active));
                facts.tell(Fact::Status(""));
            }
            Channel::DriverKnock => self.control.knocked(conn),
            _ => {}
        }
    }

    fn observe(&mut self, run: &Run<'_>, facts: &mut Facts<'_>) {
        let Some(dialogue) = self
            .dialogue
            .as_mut()
            .filter(|dialogue| dialogue.conn == run.conn)
        else {
            let context = Context {
                series_table: &mut self.series_table,
                global_keys: &mut self.keys,
                shift_ns: 0,
                facts,
            };
            let source = run.conn.0.into();
            self.streams
                .read(source, run.framing, run.bytes, Some(run.first), context);
            return;
        };

        match run.framing {
            Framing::SetupGreeting => {
                dialogue.advance(DialogueStage::Opened, DialogueStage::Greeted);
                facts.packet = Some(run.first);
                facts.tell(Fact::Pin);
            }
            Framing::Setup => {
                for (number, packet) in run.packets() {
                    facts.packet = Some(number);
                    self.read_setup(packet, facts);
                }
            }
            _ => dialogue.give_up(),
        }
    }

    fn closed(&mut self, conn: ConnId, facts: &mut Facts<'_>) {
        self.streams
            .close(conn.0.into(), &mut self.series_table, facts);
        let Some(dialogue) = self.dialogue.take_if(|dialogue| dialogue.conn == conn) else {
            return;
        };

        if let Some(awaited) = dialogue.awaited.front() {
            let request = awaited.reply.request();
            let message = format_args!(
                "the setup connection closed before the driver had answered {request}"
            );
            let cause = ("closed", request);
            facts.report_at(awaited.packet, FindingKind::NoEcho, cause, message);
        }

        // The protocol has no stop message: closing is how sampling ends.
        if std::mem::take(&mut self.sampling) {
            facts.tell(Fact::Granted(&Selection::default()));
        }
        self.control.disconnected(facts.now);
        facts.tell(Fact::Phase(Phase::Away));
    }

    fn deadline(&self) -> Option<Arrival> {
        self.dialogue
            .as_ref()?
            .awaited
            .front()
            .map(|awaited| awaited.due)
    }

    fn tick(&mut self, facts: &mut Facts<'_>) {
        let Some(dialogue) = &mut self.dialogue else {
            return;
        };
        if let Some(awaited) = dialogue.awaited.front()
            && awaited.due <= facts.now
        {
            let request = awaited.reply.request();
            let message = format_args!("the driver did not answer {request} within 2s");
            let cause = ("no answer", request);
            facts.report_at(awaited.packet, FindingKind::Timeout, cause, message);
            dialogue.give_up();
        }
    }

    fn interrupted(&mut self, facts: &mut Facts<'_>) {
        self.series_table.restart_all(facts);
    }

    fn dissector(&self) -> Arc<dyn Dissector> {
        self.dialect.clone()
    }

    fn weight(&self) -> usize {
        self.series_table.weight() + self.streams.weight()
    }

    fn controller(&mut self) -> Option<&mut dyn Controller> {
        Some(self)
    }
}
