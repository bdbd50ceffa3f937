//! Dials a driver, asks for its counters and starts it, and does so again after it restarts or fails.

use std::time::Duration;

use super::state::{Enable, Goal, SetupSocket};
use super::{DialogueStage, Driver};
use crate::host::{Action, Controller, Facts, Progress};
use crate::model::{Arrival, Channel, Command, Fact, Phase, RawPacket, Refusal, Selection};
use crate::wire::setup::{GREETING, Message};

const FLUSH_NS: i32 = 100_000_000;

fn start(selection: &Selection) -> Result<Vec<u8>, Refusal> {
    let shortest = Duration::from_nanos(1);
    let longest = Duration::from_nanos(i32::MAX as u64);
    let period_ns = i32::try_from(selection.period.as_nanos())
        .map_err(|_| Refusal::Period { shortest, longest })?;
    Ok(Message::Start {
        period_ns,
        flush_ns: FLUSH_NS,
    }
    .encode())
}

impl Controller for Driver {
    fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        let request = match command {
            Command::Select(selection) => {
                self.preview(selection)?;
                self.control.select(selection);
                // The protocol has no stop message: closing is how sampling ends.
                if self.sampling && !selection.is_sampling() {
                    self.control.reconnect();
                }
                return Ok(());
            }
            Command::List => Message::RequestCounters,
            Command::Send(RawPacket {
                family: None,
                id,
                body,
            }) => Message::Unknown(*id as u8, body),
            Command::Send(_) => {
                return Err(Refusal::Unsendable(
                    "a setup message has only a type, as in 0x82",
                ));
            }
            Command::Ack => return Err(Refusal::Unsupported("handshake to acknowledge")),
            Command::Timeline(_) => return Err(Refusal::Unsupported("timeline")),
            Command::Stacks(_) => return Err(Refusal::NO_SAMPLER),
            Command::SelectForJob { .. } => return Err(Refusal::Unsupported("per-job selection")),
        };

        if self.dialogue.is_none() {
            return Err(Refusal::NoTarget);
        }
        if let SetupSocket::Open { requests, .. } = &mut self.control.socket {
            requests.push_back(request.encode());
        }
        Ok(())
    }

    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        if !selection.is_sampling() {
            return Ok(Vec::new());
        }
        match self.catalog.enable_list(selection, &self.series_table) {
            (_, Some(refusal)) => Err(refusal),
            (counters, None) => {
                Ok([Message::Enable(counters).encode(), start(selection)?].concat())
            }
        }
    }

    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action> {
        if let Some(knock) = self.control.knocks.pop() {
            return Some(Action::Close(knock));
        }

        let Some(dialogue) = &mut self.dialogue else {
            if self.control.dial_at()? > facts.now {
                return None;
            }
            self.control.socket = SetupSocket::Dialling;
            return Some(Action::Dial(Channel::DriverSetup));
        };

        let goal = &self.control.goal;
        let must_close = matches!(goal, Goal::Leave) || dialogue.stage == DialogueStage::Broken;
        let (enable, requests) = match &mut self.control.socket {
            SetupSocket::Open { enable, requests } if !must_close => (enable, requests),
            _ => {
                dialogue.awaited.clear();
                return Some(Action::Close(dialogue.conn));
            }
        };

        let bytes = match (dialogue.stage, goal) {
            (DialogueStage::Opened, _) => GREETING.to_vec(),
            _ if !dialogue.awaited.is_empty() => return None,
            (DialogueStage::Greeted, _) => Message::RequestCounters.encode(),
            (_, Goal::Sample(wanted)) if *enable == Enable::Due => {
                *enable = Enable::Sent;
                let (counters, _) = self.catalog.enable_list(wanted, &self.series_table);
                Message::Enable(counters).encode()
            }
            (DialogueStage::Enabled, Goal::Sample(wanted)) => start(wanted).ok()?,
            _ => requests.pop_front()?,
        };
        Some(Action::Send(dialogue.conn, bytes))
    }

    fn wake_at(&self) -> Option<Arrival> {
        self.control.dial_at()
    }

    fn dial_failed(&mut self, _: &str, facts: &mut Facts<'_>) {
        self.control.disconnected(facts.now);
        facts.tell(Fact::Phase(Phase::Away));
        facts.tell(Fact::Status(
            "No driver is listening yet. Waiting for one to start.",
        ));
    }

    fn leave(&mut self) {
        self.control.goal = Goal::Leave;
    }

    fn progress(&self) -> Progress {
        match &self.dialogue {
            Some(dialogue) if !dialogue.awaited.is_empty() => Progress::Busy,
            _ => Progress::Steady,
        }
    }
}
