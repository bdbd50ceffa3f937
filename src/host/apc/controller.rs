//! Driving gatord: a connection to list, one to configure, one to capture, and one to tidy up.

use super::Apc;
use super::conversation::{Ending, Stage};
use super::errands::Errand;
use crate::host::{Action, Controller, Facts, Progress};
use crate::model::{Abilities, Arrival, Channel, Command, Fact, RawPacket, Refusal, Selection};
use crate::wire::apc::live::{self, message};
use crate::wire::apc::xml::write;

impl Apc {
    fn status(&self) -> String {
        match (self.errands.pending(), self.errands.result()) {
            (Some(errand), _) => errand.status().into(),
            (None, Progress::Failed(why)) => format!("{why}."),
            (None, Progress::Ended) => "gatord has ended the capture.".into(),
            (None, Progress::Steady | Progress::Busy) => String::new(),
        }
    }

    fn configuration(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        let choices = self.catalog.choices(selection)?;
        if !self.errands.can_restore() {
            return Err(Refusal::Unsendable(
                "gatord's configuration could not be read, so it could not be put back",
            ));
        }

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
                self.errands.change([
                    Errand::Configure(configuration),
                    Errand::Capture(selection.period),
                ]);
            }
            Command::Select(_) => self.errands.change([]),
            Command::List if is_capturing => {
                return Err(Refusal::Unsendable(
                    "gatord lists its counters only between captures",
                ));
            }
            Command::List => self.errands.survey(),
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
                self.errands.send(message(*id as u8, body));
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

        Ok(())
    }

    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        match selection.is_sampling() {
            true => Ok(message(live::DELIVER, &self.configuration(selection)?)),
            false => Ok(message(live::STOP, &[])),
        }
    }

    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action> {
        let status = self.status();
        if status != self.last_status {
            let has_failed = matches!(self.errands.result(), Progress::Failed(_));
            facts.tell(Fact::Status(&status));
            facts.tell(Fact::CanRetry(
                has_failed && self.errands.pending().is_none(),
            ));
            self.last_status = status;
        }

        let Some((conn, stage)) = self.conversation.state() else {
            if self.errands.dial_at()? > facts.now {
                return None;
            }
            self.errands.dialled();
            return Some(Action::Dial(Channel::Gatord));
        };

        let bytes = match stage {
            Stage::Opened => live::CLIENT_GREETING.to_vec(),
            Stage::Waiting | Stage::Ending => return None,
            Stage::Ended | Stage::Failed => return Some(Action::Close(conn)),
            Stage::Capturing => self.errands.next_capture_command()?,
            Stage::Ready => self.errands.next_command(),
        };
        Some(Action::Send(conn, bytes))
    }

    fn wake_at(&self) -> Option<Arrival> {
        self.errands.dial_at()
    }

    fn dial_failed(&mut self, why: &str, facts: &mut Facts<'_>) {
        let may_be_restarting = self.conversation.may_be_restarting(facts.now);
        self.errands
            .disconnected(Ending::Failure(why.into()), may_be_restarting, facts.now);
    }

    fn leave(&mut self) {
        self.errands.leave();
    }

    fn progress(&self) -> Progress {
        match self.conversation.state() {
            Some((_, Stage::Capturing)) if !self.errands.is_stopping() => Progress::Steady,
            None if self.errands.pending().is_none() => self.errands.result().clone(),
            _ => Progress::Busy,
        }
    }
}
