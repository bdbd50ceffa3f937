//! Which connections we still have to make to gatord, and whether its configuration is the user's.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use super::conversation::Ending;
use crate::host::Progress;
use crate::model::Arrival;
use crate::wire::apc::live::{self, message};
use crate::wire::apc::xml::write;

const REDIAL: Duration = Duration::from_millis(150);

/// The work of one connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Errand {
    Survey,
    /// gatord saves a configuration, but applies it only to the next connection.
    Configure(Vec<u8>),
    /// With this session.xml.
    Capture(Vec<u8>),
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
            Self::Capture(session) => {
                let session = message(live::DELIVER, session);
                [session, request("captured"), message(live::START, &[])].into()
            }
        }
    }

    pub(super) fn status(&self) -> &'static str {
        match self {
            Self::Survey => "Asking gatord which counters it has.",
            Self::Configure(_) => "Applying the selection.",
            Self::Capture(_) => "Starting a capture.",
            Self::Restore(_) => "Putting gatord's configuration back.",
        }
    }
}

/// What the target's configuration.xml holds.
#[derive(Debug, PartialEq, Eq)]
enum TargetConfiguration {
    /// We could not put it back, so it must not be replaced.
    Unread,
    /// The user's own document, which is this.
    Original(Vec<u8>),
    /// Possibly ours: from when we send ours until gatord has acknowledged the original.
    Replaced { original: Vec<u8> },
}

impl TargetConfiguration {
    fn mark_replaced(&mut self) {
        if let Self::Original(xml) = self {
            *self = Self::Replaced {
                original: mem::take(xml),
            };
        }
    }

    fn mark_restored(&mut self) {
        if let Self::Replaced { original } = self {
            *self = Self::Original(mem::take(original));
        }
    }
}

/// Our one connection to gatord, and what is left to send on it.
#[derive(Debug, PartialEq, Eq)]
enum ErrandState {
    /// The next errand may dial from this time on.
    Closed { dial_at: Arrival },
    /// For the errand at the front of the queue.
    Dialling,
    Running {
        errand: Errand,
        commands: VecDeque<Vec<u8>>,
    },
    /// No longer wanted: we disconnect at our next turn. A restore is never cancelled.
    Cancelled(Errand),
    /// The errand has sent everything. During a capture, the user's own commands wait here.
    Done { user_commands: VecDeque<Vec<u8>> },
    /// The errand has sent everything, and its capture is no longer wanted.
    Stopping,
}

impl ErrandState {
    const CLOSED: Self = Self::Closed {
        dial_at: Arrival::UNKNOWN,
    };
    const DONE: Self = Self::Done {
        user_commands: VecDeque::new(),
    };
}

/// Runs errands one at a time, each on a connection of its own.
///
/// Once our configuration has been sent, [`leave`](Self::leave) restores the user's or ends in a
/// failure that says it could not.
pub(super) struct Errands {
    queue: VecDeque<Errand>,
    state: ErrandState,
    configuration: TargetConfiguration,
    /// How things stand once no errand is left.
    result: Progress,
}

impl Default for Errands {
    fn default() -> Self {
        Self {
            queue: [Errand::Survey].into(),
            state: ErrandState::CLOSED,
            configuration: TargetConfiguration::Unread,
            result: Progress::Steady,
        }
    }
}

impl Errands {
    /// gatord has shown its configuration. While ours is in place, that is not the user's.
    pub(super) fn found_configuration(&mut self, xml: &[u8]) {
        if !matches!(self.configuration, TargetConfiguration::Replaced { .. }) {
            self.configuration = TargetConfiguration::Original(xml.into());
        }
    }

    pub(super) fn can_restore(&self) -> bool {
        self.configuration != TargetConfiguration::Unread
    }

    /// Asks for the counters before anything else.
    pub(super) fn survey(&mut self) {
        if !self.queue.contains(&Errand::Survey) {
            self.queue.push_front(Errand::Survey);
        }
        self.result = Progress::Steady;
    }

    /// Ends what is under way, and runs these errands instead. A survey goes on.
    pub(super) fn change(&mut self, errands: impl IntoIterator<Item = Errand>) {
        self.queue.retain(|errand| *errand == Errand::Survey);
        self.queue.extend(errands);
        if !self.queue.is_empty() {
            self.result = Progress::Steady;
        }

        if self.current() != Some(&Errand::Survey) {
            self.cancel();
        }
    }

    /// What was to be done next cannot be.
    pub(super) fn refuse(&mut self, why: String) {
        self.result = Progress::Failed(why);
    }

    /// Ends what is under way, and puts the user's configuration back if ours has replaced it.
    pub(super) fn leave(&mut self) {
        self.queue.clear();
        self.cancel();

        if let TargetConfiguration::Replaced { original } = &self.configuration
            && !matches!(self.current(), Some(Errand::Restore(_)))
        {
            self.queue.push_back(Errand::Restore(original.clone()));
        }
    }

    fn cancel(&mut self) {
        match &self.state {
            ErrandState::Running {
                errand: Errand::Restore(_),
                ..
            } => {}
            ErrandState::Running { errand, .. } => {
                self.state = ErrandState::Cancelled(errand.clone())
            }
            ErrandState::Done { .. } => self.state = ErrandState::Stopping,
            ErrandState::Closed { .. }
            | ErrandState::Dialling
            | ErrandState::Cancelled(_)
            | ErrandState::Stopping => {}
        }
    }

    /// Queues a command of the user's for the capture that is running.
    pub(super) fn send(&mut self, command: Vec<u8>) {
        if let ErrandState::Done { user_commands } = &mut self.state {
            user_commands.push_back(command);
        }
    }

    /// When to dial, if an errand waits for a connection.
    pub(super) fn dial_at(&self) -> Option<Arrival> {
        match self.state {
            ErrandState::Closed { dial_at } if !self.queue.is_empty() => Some(dial_at),
            _ => None,
        }
    }

    pub(super) fn dialled(&mut self) {
        self.state = ErrandState::Dialling;
    }

    pub(super) fn connected(&mut self) {
        self.state = match self.queue.pop_front() {
            Some(errand) => ErrandState::Running {
                commands: errand.commands(),
                errand,
            },
            None => ErrandState::DONE,
        };
    }

    /// What to send now that gatord has answered everything so far, and is not capturing.
    pub(super) fn next_command(&mut self) -> Vec<u8> {
        let command = match &mut self.state {
            ErrandState::Running { errand, commands } => {
                let command = commands.pop_front();
                match errand {
                    Errand::Configure(_) => self.configuration.mark_replaced(),
                    // The last command follows gatord's acknowledgement of the document.
                    Errand::Restore(_) if commands.is_empty() => self.configuration.mark_restored(),
                    _ => {}
                }
                if commands.is_empty() {
                    self.state = ErrandState::DONE;
                }
                command
            }
            ErrandState::Cancelled(_) => {
                self.state = ErrandState::Stopping;
                None
            }
            ErrandState::Done { user_commands } => user_commands.pop_front(),
            ErrandState::Closed { .. } | ErrandState::Dialling | ErrandState::Stopping => None,
        };
        command.unwrap_or_else(|| message(live::DISCONNECT, &[]))
    }

    /// What to send during a capture, if anything.
    pub(super) fn next_capture_command(&mut self) -> Option<Vec<u8>> {
        match &mut self.state {
            ErrandState::Done { user_commands } => user_commands.pop_front(),
            ErrandState::Cancelled(_) | ErrandState::Stopping => Some(message(live::STOP, &[])),
            ErrandState::Closed { .. } | ErrandState::Dialling | ErrandState::Running { .. } => {
                None
            }
        }
    }

    /// The connection has closed, or could not be made.
    pub(super) fn disconnected(&mut self, ending: Ending, may_be_restarting: bool, now: Arrival) {
        let state = mem::replace(&mut self.state, ErrandState::CLOSED);
        let why = match ending {
            Ending::AsAsked => return,
            Ending::ByItself => {
                self.result = Progress::Ended;
                return;
            }
            Ending::Failure(why) => why,
        };

        let retry = ErrandState::Closed {
            dial_at: now.plus(REDIAL),
        };
        match state {
            ErrandState::Running { errand, .. } if may_be_restarting => {
                self.queue.push_front(errand);
                self.state = retry;
            }
            ErrandState::Dialling | ErrandState::Cancelled(_) if may_be_restarting => {
                self.state = retry
            }
            ErrandState::Running { errand, .. } => self.fail(Some(errand), why),
            ErrandState::Dialling => self.fail(self.queue.front().cloned(), why),
            _ => self.fail(None, why),
        }
    }

    /// Gives up every errand but a restore that has yet to be tried.
    fn fail(&mut self, failed: Option<Errand>, mut why: String) {
        if let Some(Errand::Restore(_)) = failed {
            self.queue.clear();
            why.push_str("; its configuration.xml still holds our counters");
        } else {
            self.queue
                .retain(|errand| matches!(errand, Errand::Restore(_)));
        }
        self.result = Progress::Failed(why);
    }

    fn current(&self) -> Option<&Errand> {
        match &self.state {
            ErrandState::Running { errand, .. } | ErrandState::Cancelled(errand) => Some(errand),
            _ => None,
        }
    }

    /// The errand that is under way, or else the next.
    pub(super) fn pending(&self) -> Option<&Errand> {
        self.current().or(self.queue.front())
    }

    pub(super) fn is_stopping(&self) -> bool {
        matches!(
            self.state,
            ErrandState::Cancelled(_) | ErrandState::Stopping
        )
    }

    /// How the last errand ended.
    pub(super) fn result(&self) -> &Progress {
        &self.result
    }
}
