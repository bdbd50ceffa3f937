//! Keeping a driver dialled, listed and started, through its restarts and its faults.

use std::collections::VecDeque;
use std::time::Duration;

use super::Driver;
use crate::host::{Action, Controller, Facts, Progress};
use crate::model::{
    Abilities, Arrival, Channel, Command, ConnId, Fact, Phase, RawPacket, Refusal, Selection,
};
use crate::wire::setup::{GREETING, Message};

/// A driver that comes without knocking is found within this time.
const REDIAL: Duration = Duration::from_secs(1);
const FLUSH_NS: i32 = 100_000_000;

/// What the user wants of the driver, which outlasts any one connection to it.
#[derive(Default)]
pub(crate) struct Plan {
    wanted: Option<Selection>,
    /// `wanted` has yet to be sent on this connection.
    owed: bool,
    /// This connection has given a usable list.
    listed: bool,
    dialling: bool,
    redial_at: Arrival,
    /// Close the setup connection and dial again at once.
    reconnect: bool,
    knocks: Vec<ConnId>,
    requests: VecDeque<Vec<u8>>,
    leaving: bool,
}

impl Plan {
    pub(crate) fn connected(&mut self) {
        (self.dialling, self.reconnect, self.listed, self.owed) = (false, false, false, true);
    }

    pub(crate) fn listed(&mut self) {
        self.listed = true;
    }

    pub(crate) fn disconnected(&mut self, now: Arrival) {
        self.redial_at = if self.reconnect {
            now
        } else {
            now.plus(REDIAL)
        };
        self.requests.clear();
    }

    pub(crate) fn knocked(&mut self, conn: ConnId) {
        self.knocks.truncate(1024);
        self.knocks.push(conn);
        (self.reconnect, self.redial_at) = (true, Arrival::UNKNOWN);
    }

    fn redial_at(&self) -> Option<Arrival> {
        (!self.dialling && !self.leaving).then_some(self.redial_at)
    }
}

fn start(selection: &Selection) -> Result<Vec<u8>, Refusal> {
    let (shortest, longest) = (
        Duration::from_nanos(1),
        Duration::from_nanos(i32::MAX as u64),
    );
    let period_ns = i32::try_from(selection.period.as_nanos())
        .map_err(|_| Refusal::Period { shortest, longest })?;
    Ok(Message::Start {
        period_ns,
        flush_ns: FLUSH_NS,
    }
    .encode())
}

impl Controller for Driver {
    fn abilities(&self) -> Abilities {
        Abilities {
            select: true,
            ..Abilities::default()
        }
    }

    fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        let request = match command {
            Command::Select(selection) => {
                self.preview(selection)?;
                self.plan.wanted = selection.is_sampling().then(|| selection.clone());
                self.plan.owed = true;
                self.plan.reconnect |= self.plan.wanted.is_none() && self.sampling;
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
            Command::SelectForJob { .. } => return Err(Refusal::Unsupported("per-job selection")),
        };
        self.setup.as_ref().ok_or(Refusal::NoTarget)?;
        self.plan.requests.push_back(request.encode());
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
        let plan = &mut self.plan;
        if let Some(knock) = plan.knocks.pop() {
            return Some(Action::Close(knock));
        }
        let Some(setup) = &mut self.setup else {
            let is_due = plan.redial_at().is_some_and(|at| at <= facts.now);
            plan.dialling |= is_due;
            return is_due.then_some(Action::Dial(Channel::DriverSetup));
        };
        if plan.reconnect || plan.leaving || setup.broken {
            setup.awaited.clear();
            return Some(Action::Close(setup.conn));
        }
        let bytes = match &plan.wanted {
            _ if !setup.greeted => GREETING.to_vec(),
            _ if !setup.awaited.is_empty() => return None,
            _ if !setup.asked_list => Message::RequestCounters.encode(),
            Some(wanted) if plan.listed && std::mem::take(&mut plan.owed) => {
                Message::Enable(self.catalog.enable_list(wanted, &self.series_table).0).encode()
            }
            Some(wanted) if setup.armed => start(wanted).ok()?,
            _ => plan.requests.pop_front()?,
        };
        Some(Action::Send(setup.conn, bytes))
    }

    fn wake_at(&self) -> Option<Arrival> {
        self.plan.redial_at().filter(|_| self.setup.is_none())
    }

    fn dial_failed(&mut self, _: &str, facts: &mut Facts<'_>) {
        (self.plan.dialling, self.plan.redial_at) = (false, facts.now.plus(REDIAL));
        facts.tell(Fact::Phase(Phase::Away));
        facts.tell(Fact::Status(
            "No driver is listening yet. Waiting for one to start.",
        ));
    }

    fn leave(&mut self) {
        self.plan.leaving = true;
    }

    fn progress(&self) -> Progress {
        match &self.setup {
            Some(setup) if !setup.awaited.is_empty() => Progress::Busy,
            _ => Progress::Steady,
        }
    }
}
