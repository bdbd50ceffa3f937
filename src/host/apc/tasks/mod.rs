//! The queue of work for gatord, one connection for each task. It also tracks whether the user's
//! configuration.xml has been replaced, so that it can be restored.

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

/// The pause before dialling again while gatord is still ending our last session.
const REDIAL: Duration = Duration::from_millis(150);

/// The work of one connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum GatordTask {
    List,
    /// gatord saves a configuration, but applies it only to the next connection.
    Configure(Vec<u8>),
    /// Starts a capture, with this session.xml.
    Capture(Vec<u8>),
    Restore(Vec<u8>),
}

impl GatordTask {
    fn commands(&self) -> VecDeque<Vec<u8>> {
        let request = |document| message(live::REQUEST, write::request(document).as_bytes());
        let bye = message(live::DISCONNECT, &[]);
        match self {
            Self::List => [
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
            Self::List => "Asking gatord which counters it has.",
            Self::Configure(_) => "Applying the selection.",
            Self::Capture(_) => "Starting a capture.",
            Self::Restore(_) => "Putting gatord's configuration back.",
        }
    }
}

/// What the target's configuration.xml holds.
#[derive(Debug, PartialEq, Eq)]
enum TargetConfiguration {
    /// We have no copy of it to restore, so it must not be replaced.
    Unread,
    /// The user's own document, with our copy of it.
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
enum ConnectionState {
    /// The next task may dial from this time on.
    Closed { dial_at: Arrival },
    /// Connecting, for the task at the front of the queue.
    Dialling,
    Running {
        task: GatordTask,
        commands: VecDeque<Vec<u8>>,
    },
    /// No longer wanted: we disconnect at our next turn. A restore is never cancelled.
    Cancelled(GatordTask),
    /// The task has sent everything. During a capture, the user's own commands wait here.
    Done { user_commands: VecDeque<Vec<u8>> },
    /// The task has sent everything, and its capture is no longer wanted.
    Stopping,
}

impl ConnectionState {
    const CLOSED: Self = Self::Closed {
        dial_at: Arrival::UNKNOWN,
    };
    const DONE: Self = Self::Done {
        user_commands: VecDeque::new(),
    };
}

/// Runs tasks one at a time, each on a connection of its own.
///
/// Once our configuration has been sent, [`leave`](Self::leave) restores the user's or ends in a
/// failure that says it could not.
#[derive(smart_default::SmartDefault)]
pub(super) struct GatordTasks {
    #[default([GatordTask::List].into())]
    queue: VecDeque<GatordTask>,
    #[default(ConnectionState::CLOSED)]
    state: ConnectionState,
    #[default(TargetConfiguration::Unread)]
    configuration: TargetConfiguration,
    /// The progress to report once no task is left.
    #[default(Progress::Steady)]
    result: Progress,
}

impl GatordTasks {
    /// Saves the configuration that gatord sent as the user's own, unless ours has replaced it.
    pub(super) fn found_configuration(&mut self, xml: &[u8]) {
        if !matches!(self.configuration, TargetConfiguration::Replaced { .. }) {
            self.configuration = TargetConfiguration::Original(xml.into());
        }
    }

    pub(super) fn can_restore(&self) -> bool {
        self.configuration != TargetConfiguration::Unread
    }

    /// Asks for the counters before anything else.
    pub(super) fn list(&mut self) {
        if !self.queue.contains(&GatordTask::List) {
            self.queue.push_front(GatordTask::List);
        }
        self.result = Progress::Steady;
    }

    /// Cancels the current and queued tasks, except a listing, and queues these.
    pub(super) fn change(&mut self, tasks: impl IntoIterator<Item = GatordTask>) {
        self.queue.retain(|task| *task == GatordTask::List);
        self.queue.extend(tasks);
        if !self.queue.is_empty() {
            self.result = Progress::Steady;
        }

        if self.current() != Some(&GatordTask::List) {
            self.cancel();
        }
    }

    /// Records a failure that prevented a task from being queued.
    pub(super) fn refuse(&mut self, why: String) {
        self.result = Progress::Failed(why);
    }

    /// Ends what is under way, and puts the user's configuration back if ours has replaced it.
    pub(super) fn leave(&mut self) {
        self.queue.clear();
        self.cancel();

        if let TargetConfiguration::Replaced { original } = &self.configuration
            && !matches!(self.current(), Some(GatordTask::Restore(_)))
        {
            self.queue.push_back(GatordTask::Restore(original.clone()));
        }
    }

    fn cancel(&mut self) {
        match &self.state {
            ConnectionState::Running {
                task: GatordTask::Restore(_),
                ..
            } => {}
            ConnectionState::Running { task, .. } => {
                self.state = ConnectionState::Cancelled(task.clone())
            }
            ConnectionState::Done { .. } => self.state = ConnectionState::Stopping,
            ConnectionState::Closed { .. }
            | ConnectionState::Dialling
            | ConnectionState::Cancelled(_)
            | ConnectionState::Stopping => {}
        }
    }

    /// Queues a command of the user's for the capture that is running.
    pub(super) fn send(&mut self, command: Vec<u8>) {
        if let ConnectionState::Done { user_commands } = &mut self.state {
            user_commands.push_back(command);
        }
    }

    /// When to dial, if a task waits for a connection.
    pub(super) fn dial_at(&self) -> Option<Arrival> {
        match self.state {
            ConnectionState::Closed { dial_at } if !self.queue.is_empty() => Some(dial_at),
            _ => None,
        }
    }

    pub(super) fn dialled(&mut self) {
        self.state = ConnectionState::Dialling;
    }

    pub(super) fn connected(&mut self) {
        self.state = match self.queue.pop_front() {
            Some(task) => ConnectionState::Running {
                commands: task.commands(),
                task,
            },
            None => ConnectionState::DONE,
        };
    }

    /// What to send now that gatord has answered everything so far, and is not capturing.
    pub(super) fn next_command(&mut self) -> Vec<u8> {
        let command = match &mut self.state {
            ConnectionState::Running { task, commands } => {
                let command = commands.pop_front();
                match task {
                    GatordTask::Configure(_) => self.configuration.mark_replaced(),
                    // The last command follows gatord's acknowledgement of the document.
                    GatordTask::Restore(_) if commands.is_empty() => {
                        self.configuration.mark_restored()
                    }
                    _ => {}
                }
                if commands.is_empty() {
                    self.state = ConnectionState::DONE;
                }
                command
            }
            ConnectionState::Cancelled(_) => {
                self.state = ConnectionState::Stopping;
                None
            }
            ConnectionState::Done { user_commands } => user_commands.pop_front(),
            ConnectionState::Closed { .. }
            | ConnectionState::Dialling
            | ConnectionState::Stopping => None,
        };
        command.unwrap_or_else(|| message(live::DISCONNECT, &[]))
    }

    /// What to send during a capture, if anything.
    pub(super) fn next_capture_command(&mut self) -> Option<Vec<u8>> {
        match &mut self.state {
            ConnectionState::Done { user_commands } => user_commands.pop_front(),
            ConnectionState::Cancelled(_) | ConnectionState::Stopping => {
                Some(message(live::STOP, &[]))
            }
            ConnectionState::Closed { .. }
            | ConnectionState::Dialling
            | ConnectionState::Running { .. } => None,
        }
    }

    /// The connection has closed, or could not be made.
    pub(super) fn disconnected(&mut self, ending: Ending, may_be_restarting: bool, now: Arrival) {
        let state = mem::replace(&mut self.state, ConnectionState::CLOSED);
        let why = match ending {
            Ending::AsAsked => return,
            Ending::ByItself => {
                self.result = Progress::Ended;
                return;
            }
            Ending::Failure(why) => why,
        };

        let retry = ConnectionState::Closed {
            dial_at: now.plus(REDIAL),
        };
        match state {
            ConnectionState::Running { task, .. } if may_be_restarting => {
                self.queue.push_front(task);
                self.state = retry;
            }
            ConnectionState::Dialling | ConnectionState::Cancelled(_) if may_be_restarting => {
                self.state = retry
            }
            ConnectionState::Running { task, .. } => self.fail(Some(task), why),
            ConnectionState::Dialling => self.fail(self.queue.front().cloned(), why),
            _ => self.fail(None, why),
        }
    }

    /// Gives up every task but a restore that has yet to be tried.
    fn fail(&mut self, failed: Option<GatordTask>, mut why: String) {
        if let Some(GatordTask::Restore(_)) = failed {
            self.queue.clear();
            why.push_str("; its configuration.xml still holds our counters");
        } else {
            self.queue
                .retain(|task| matches!(task, GatordTask::Restore(_)));
        }
        self.result = Progress::Failed(why);
    }

    fn current(&self) -> Option<&GatordTask> {
        match &self.state {
            ConnectionState::Running { task, .. } | ConnectionState::Cancelled(task) => Some(task),
            _ => None,
        }
    }

    /// The task that is under way, or else the next.
    pub(super) fn pending(&self) -> Option<&GatordTask> {
        self.current().or(self.queue.front())
    }

    pub(super) fn is_stopping(&self) -> bool {
        matches!(
            self.state,
            ConnectionState::Cancelled(_) | ConnectionState::Stopping
        )
    }

    /// How the last task ended.
    pub(super) fn result(&self) -> &Progress {
        &self.result
    }
}
