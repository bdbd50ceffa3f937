//! Driving gatord: a connection to list, one to configure, one to capture, and one to restore its configuration.

use std::borrow::Cow;
use std::time::Duration;

use super::Apc;
use super::conversation::{Ending, Stage};
use super::tasks::GatordTask;
use crate::host::{Action, Controller, Facts, Progress};
use crate::model::{Arrival, Channel, Command, Fact, RawPacket, Refusal, Selection};
use crate::wire::apc::Revision;
use crate::wire::apc::live::{self, message};
use crate::wire::apc::xml::{Choice, write};

const ARMNN_HINT: &str = "gatord lists Arm NN's counters only after an application connects. \
    It turns the timeline on itself; gatorscope exec makes that safe.";
/// How long the hint is shown. It takes the place of the counters' descriptions in the picker, so it must not stay.
const HINT_TIME: Duration = Duration::from_secs(8);
/// The first gatord that Arm NN can connect to.
const ARMNN_FROM: Revision = Revision(740);

/// The state of the status hint that explains why gatord lists none of Arm NN's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Hint {
    /// The counters have been requested, and the hint will be shown if the list lacks Arm NN's.
    #[default]
    Due,
    ShownUntil(Arrival),
    Over,
}

impl Apc {
    fn status(&self) -> Cow<'static, str> {
        match (self.tasks.pending(), self.tasks.result()) {
            (Some(task), _) => task.status().into(),
            (None, Progress::Failed(why)) => format!("{why}.").into(),
            (None, Progress::Ended) => "gatord has ended the capture.".into(),
            _ if matches!(self.hint, Hint::ShownUntil(_)) => ARMNN_HINT.into(),
            (None, Progress::Steady | Progress::Busy) => "".into(),
        }
    }

    fn update_hint(&mut self, now: Arrival) {
        match self.hint {
            Hint::Due if self.progress() == Progress::Steady => {
                let has_armnn = self
                    .catalog
                    .available()
                    .is_some_and(|available| available.has_armnn());
                self.hint = match has_armnn || self.stated < Some(ARMNN_FROM) {
                    true => Hint::Over,
                    false => Hint::ShownUntil(now.plus(HINT_TIME)),
                };
            }
            Hint::ShownUntil(end) if end <= now => self.hint = Hint::Over,
            _ => {}
        }
    }

    /// Ends any capture and starts another, with this configuration or else with the one that gatord has.
    pub(super) fn capture(&mut self, configuration: Option<Vec<u8>>, period: Duration) {
        let session = write::session(period, self.options.has_stacks).into_bytes();
        let configure = configuration.map(GatordTask::Configure);
        self.tasks
            .change(configure.into_iter().chain([GatordTask::Capture(session)]));
        self.options.first = None;
    }

    /// The configuration.xml for a selection; absent if the selection means stop.
    /// With `--stacks`, an empty selection still starts a capture.
    fn configuration_for(&self, selection: &Selection) -> Result<Option<Vec<u8>>, Refusal> {
        let wants_stacks = self.options.has_stacks && selection.has_period();
        if !selection.is_sampling() && !wants_stacks {
            return Ok(None);
        }
        self.configuration(self.catalog.choices(selection)?, selection.period)
            .map(Some)
    }

    pub(super) fn configuration(
        &self,
        mut choices: Vec<Choice>,
        period: Duration,
    ) -> Result<Vec<u8>, Refusal> {
        if !self.tasks.can_restore() {
            return Err(Refusal::Unsendable(
                "gatord's configuration could not be read, so it could not be put back",
            ));
        }

        self.keep_timer(&mut choices, period);

        // gatord ends the session if a configuration has more counters than its release allows.
        let most = match self.dialect.revision.map_or(0, |revision| revision.0) {
            ..650 => 50,
            650..920 => 100,
            // Releases 9.2.0 and 9.2.1 share this protocol number but allow only 100, and say so themselves.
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
    fn command(&mut self, command: &Command) -> Result<(), Refusal> {
        let is_capturing = matches!(self.conversation.state(), Some((_, Stage::Capturing)));
        match command {
            Command::Select(selection) => {
                match self.configuration_for(selection)? {
                    Some(configuration) => self.capture(Some(configuration), selection.period),
                    None => self.tasks.change([]),
                }
                self.options.first = None;
                if self.hint != Hint::Due {
                    self.hint = Hint::Over;
                }
            }
            Command::List if is_capturing => {
                return Err(Refusal::Unsendable(
                    "gatord lists its counters only between captures, so stop sampling first",
                ));
            }
            Command::List => {
                self.hint = Hint::Due;
                self.tasks.list();
            }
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
                self.tasks.send(message(*id as u8, body));
            }
            Command::Send(_) => {
                return Err(Refusal::Unsendable(
                    "gatord takes a command only during a capture, by its type, as in 5",
                ));
            }
            Command::Ack => return Err(Refusal::Unsupported("handshake to acknowledge")),
            Command::Timeline(_) => return Err(Refusal::Unsupported("timeline")),
            Command::Stacks(_) => return Err(Refusal::NO_SAMPLER),
            Command::SelectForJob { .. } => return Err(Refusal::Unsupported("per-job selection")),
        }

        Ok(())
    }

    fn preview(&self, selection: &Selection) -> Result<Vec<u8>, Refusal> {
        Ok(match self.configuration_for(selection)? {
            Some(configuration) => message(live::DELIVER, &configuration),
            None => message(live::STOP, &[]),
        })
    }

    fn poll(&mut self, facts: &mut Facts<'_>) -> Option<Action> {
        if self.progress() == Progress::Steady
            && let Some(first) = self.options.first.clone()
        {
            self.begin(&first, facts);
        }
        self.update_hint(facts.now);

        let status = self.status();
        if status != self.last_status {
            let has_failed = matches!(self.tasks.result(), Progress::Failed(_));
            facts.tell(Fact::Status(&status));
            facts.tell(Fact::CanRetry(has_failed && self.tasks.pending().is_none()));
            self.last_status = status.into_owned();
        }

        let Some((conn, stage)) = self.conversation.state() else {
            if self.tasks.dial_at()? > facts.now {
                return None;
            }
            self.tasks.dialled();
            return Some(Action::Dial(Channel::Gatord));
        };

        let bytes = match stage {
            Stage::Opened => live::CLIENT_GREETING.to_vec(),
            Stage::Waiting | Stage::Ending => return None,
            Stage::Ended | Stage::Failed => return Some(Action::Close(conn)),
            Stage::Capturing => self.tasks.next_capture_command()?,
            Stage::Ready => self.tasks.next_command(),
        };
        Some(Action::Send(conn, bytes))
    }

    fn wake_at(&self) -> Option<Arrival> {
        match (self.tasks.dial_at(), self.hint) {
            (None, Hint::ShownUntil(end)) => Some(end),
            (dial_at, _) => dial_at,
        }
    }

    fn dial_failed(&mut self, why: &str, facts: &mut Facts<'_>) {
        let may_be_restarting = self.conversation.may_be_restarting(facts.now);
        self.tasks
            .disconnected(Ending::Failure(why.into()), may_be_restarting, facts.now);
    }

    fn leave(&mut self) {
        self.options.first = None;
        self.hint = Hint::Over;
        self.tasks.leave();
    }

    fn progress(&self) -> Progress {
        match self.conversation.state() {
            Some((_, Stage::Capturing)) if !self.tasks.is_stopping() => Progress::Steady,
            None if self.tasks.pending().is_none() => self.tasks.result().clone(),
            _ => Progress::Busy,
        }
    }
}
