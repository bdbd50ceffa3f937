//! Driving gatord: a connection to list, one to configure, one to capture, and one to tidy up.

use std::collections::VecDeque;
use std::time::Duration;

use super::Apc;
use super::conversation::{Ending, Stage};
use crate::host::{Action, Controller, Facts, Progress};
use crate::model::{Abilities, Arrival, Channel, Command, Fact, RawPacket, Refusal, Selection};
use crate::wire::apc::live::{self, message};
use crate::wire::apc::xml::write;

const REDIAL: Duration = Duration::from_millis(150);

/// The work of one connection.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Errand {
    Survey,
    /// gatord saves a configuration, but applies it only to the next connection.
    Configure(Vec<u8>),
    Capture(Duration),
    Restore(Vec<u8>),
}

impl Errand {
    fn commands(&self) -> VecDeque<Vec<u8>> {
        let request = |document| message(live::REQUEST, write::request(document).as_bytes());
        let bye = message(live::DISCONNECT, &[]);
        match self {
            Self::Survey => [
                request("configuration"),
                request("counters"),
                request("events"),
                bye,
            ]
            .into(),
            Self::Configure(xml) | Self::Restore(xml) => [message(live::DELIVER, xml), bye].into(),
            Self::Capture(period) => {
                let session = message(live::DELIVER, write::session(*period).as_bytes());
                [session, request("captured"), message(live::START, &[])].into()
            }
        }
    }

    fn status(&self) -> &'static str {
        match self {
            Self::Survey => "Asking gatord which counters it has.",
            Self::Configure(_) | Self::Capture(_) => "Applying the selection.",
            Self::Restore(_) => "Putting gatord's configuration back.",
        }
    }
}

pub(crate) struct Plan {
    errands: VecDeque<Errand>,
    /// The errand of the open connection, until its last command is sent, and what is left to send.
    current: Option<Errand>,
    commands: VecDeque<Vec<u8>>,
    /// The target's own configuration, and whether ours has replaced it.
    original: Option<Vec<u8>>,
    replaced: bool,
    stop: bool,
    dialling: bool,
    dial_at: Arrival,
    outcome: Progress,
    status: String,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            errands: [Errand::Survey].into(),
            current: None,
            commands: VecDeque::new(),
            original: None,
            replaced: false,
            stop: false,
            dialling: false,
            dial_at: Arrival::UNKNOWN,
            outcome: Progress::Steady,
            status: String::new(),
        }
    }
}

impl Plan {
    pub(crate) fn found_configuration(&mut self, xml: &[u8]) {
        if !self.replaced {
            self.original = Some(xml.into());
        }
    }

    pub(crate) fn connected(&mut self) {
        self.current = self.errands.pop_front();
        self.commands = self
            .current
            .as_ref()
            .map_or_else(|| [message(live::DISCONNECT, &[])].into(), Errand::commands);
        (self.dialling, self.stop) = (false, false);
    }

    pub(crate) fn disconnected(&mut self, ending: Ending, may_be_restarting: bool, now: Arrival) {
        let unfinished = self.current.take();
        self.commands.clear();
        match ending {
            Ending::AsAsked => {}
            Ending::ByItself => self.outcome = Progress::Ended,
            Ending::Failure(_) if may_be_restarting && (unfinished.is_some() || self.dialling) => {
                // A stop or a new selection since then has made the errand pointless.
                unfinished
                    .into_iter()
                    .filter(|_| !self.stop)
                    .for_each(|errand| self.errands.push_front(errand));
                self.dial_at = now.plus(REDIAL);
            }
            Ending::Failure(why) => {
                let is_restore = |errand: &Errand| matches!(errand, Errand::Restore(_));
                let failed_restore = unfinished
                    .as_ref()
                    .or(self.errands.front().filter(|_| self.dialling))
                    .is_some_and(is_restore);
                self.errands
                    .retain(|errand| is_restore(errand) && !failed_restore);
                let left = if failed_restore {
                    "; its configuration.xml still holds our counters"
                } else {
                    ""
                };
                self.outcome = Progress::Failed(format!("{why}{left}"));
            }
        }
        self.dialling = false;
    }

    /// Ends what is under way, and runs these errands instead.
    fn change(&mut self, errands: impl IntoIterator<Item = Errand>) {
        self.errands.retain(|errand| *errand == Errand::Survey);
        self.errands.extend(errands);
        self.stop = self.current != Some(Errand::Survey);
    }

    fn status(&self) -> String {
        match (
            self.current.as_ref().or(self.errands.front()),
            &self.outcome,
        ) {
            (Some(errand), _) => errand.status().into(),
            (None, Progress::Failed(why)) => format!("{why}."),
            (None, Progress::Ended) => "gatord has ended the capture.".into(),
            (None, Progress::Steady | Progress::Busy) => String::new(),
        }
    }
}

impl Apc {
    fn configuration(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        let choices = self.catalog.choices(selection)?;
        self.plan.original.as_ref().ok_or(Refusal::Unsendable(
            "gatord's configuration could not be read, so it could not be put back",
        ))?;
        // More than gatord has room for is a fatal error there.
        let most = match self.dialect.revision.map_or(0, |revision| revision.0) {
            ..650 => 50,
            650..920 => 100,
            // From release 9.2.2; an earlier 9.2 refuses in its own words.
            920.. => 256,
        };
        if choices.len() > most {
            return Err(Refusal::TooManyAtOnce {
                most,
                picked: choices.len(),
            });
        }
        Ok(write::configurations(&choices).into_bytes())
    }
}

impl Controller for Apc {
    fn abilities(&self) -> Abilities {
        Abilities {
            select: true,
            ..Abilities::default()
        }
    }

    fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        let is_capturing = matches!(self.conversation.state(), Some((_, Stage::Capturing)));
        match command {
            Command::Select(selection) if selection.is_sampling() => {
                let configuration = self.configuration(selection)?;
                self.plan.change([
                    Errand::Configure(configuration),
                    Errand::Capture(selection.period),
                ]);
            }
            Command::Select(_) => self.plan.change([]),
            Command::List if is_capturing => {
                return Err(Refusal::Unsendable(
                    "gatord lists its counters only between captures",
                ));
            }
            Command::List if self.plan.errands.contains(&Errand::Survey) => {}
            Command::List => self.plan.errands.push_front(Errand::Survey),
            Command::Send(RawPacket { id, .. }) if *id == u16::from(live::EXIT) => {
                return Err(Refusal::Unsendable(
                    "that command ends the daemon, so it is never sent",
                ));
            }
            Command::Send(RawPacket {
                family: None,
                id,
                body,
            }) if is_capturing => {
                self.plan.commands.push_back(message(*id as u8, body));
            }
            Command::Send(_) => {
                return Err(Refusal::Unsendable(
                    "gatord takes a command only during a capture, by its type, as in 5",
                ));
            }
            Command::Ack => return Err(Refusal::Unsupported("handshake to acknowledge")),
            Command::Timeline(_) => return Err(Refusal::Unsupported("timeline")),
            Command::SelectForJob { .. } => return Err(Refusal::Unsupported("per-job selection")),
        }
        if !self.plan.errands.is_empty() {
            self.plan.outcome = Progress::Steady;
        }
        Ok(())
    }

    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        match selection.is_sampling() {
            true => Ok(message(live::DELIVER, &self.configuration(selection)?)),
            false => Ok(message(live::STOP, &[])),
        }
    }

    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action> {
        let plan = &mut self.plan;
        if plan.status != plan.status() {
            plan.status = plan.status();
            facts.tell(Fact::Status(&plan.status));
            let is_idle = plan.current.is_none() && plan.errands.is_empty();
            facts.tell(Fact::CanRetry(
                is_idle && matches!(plan.outcome, Progress::Failed(_)),
            ));
        }
        let Some((conn, stage)) = self.conversation.state() else {
            let is_due = self.wake_at().is_some_and(|at| at <= facts.now);
            self.plan.dialling |= is_due;
            return is_due.then_some(Action::Dial(Channel::Gatord));
        };
        let bytes = match stage {
            Stage::Opened => live::CLIENT_GREETING.to_vec(),
            Stage::Waiting | Stage::Ending => return None,
            Stage::Ended | Stage::Failed => return Some(Action::Close(conn)),
            Stage::Capturing if plan.stop => message(live::STOP, &[]),
            Stage::Capturing => plan.commands.pop_front()?,
            Stage::Ready => {
                let is_restore = matches!(plan.current, Some(Errand::Restore(_)));
                plan.replaced |= matches!(plan.current, Some(Errand::Configure(_))) && !plan.stop;
                let command = plan
                    .commands
                    .pop_front()
                    .filter(|_| !plan.stop || is_restore);
                if command.is_none() || plan.commands.is_empty() {
                    plan.replaced &= !is_restore;
                    plan.current = None;
                }
                command.unwrap_or_else(|| message(live::DISCONNECT, &[]))
            }
        };
        Some(Action::Send(conn, bytes))
    }

    fn wake_at(&self) -> Option<Arrival> {
        let is_idle = self.conversation.state().is_none() && !self.plan.dialling;
        (is_idle && !self.plan.errands.is_empty()).then_some(self.plan.dial_at)
    }

    fn dial_failed(&mut self, why: &str, facts: &mut Facts<'_>) {
        let may_be_restarting = self.conversation.may_be_restarting(facts.now);
        self.plan
            .disconnected(Ending::Failure(why.into()), may_be_restarting, facts.now);
    }

    fn leave(&mut self) {
        let restore = self.plan.original.clone().filter(|_| self.plan.replaced);
        self.plan.errands = restore.map(Errand::Restore).into_iter().collect();
        self.plan.stop = true;
    }

    fn progress(&self) -> Progress {
        match self.conversation.state() {
            Some((_, Stage::Capturing)) if !self.plan.stop => Progress::Steady,
            None if self.plan.errands.is_empty() => self.plan.outcome.clone(),
            _ => Progress::Busy,
        }
    }
}
