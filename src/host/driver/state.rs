//! What the user wants of a driver, and how far the setup connection has got with it.

use std::collections::VecDeque;
use std::time::Duration;

use crate::model::{Arrival, ConnId, Selection};

/// How often we dial an absent driver. One that "knocks", by connecting to our startup socket, is dialled at once.
const REDIAL: Duration = Duration::from_secs(1);
/// Bounds the list of knocks. Live, each is closed at once, but in a recording no controller empties the list.
const MAX_KNOCKS: usize = 1024;

/// What the user wants, which outlasts any one connection.
#[derive(Default)]
pub(super) enum Goal {
    #[default]
    Idle,
    Sample(Selection),
    /// Close the connection, and dial no more. No other goal follows this one.
    Leave,
}

/// Whether the goal's counters have been enabled on the open connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Enable {
    /// The driver has yet to give a usable list.
    AwaitingList,
    Due,
    Sent,
}

/// The setup connection, as the controller sees it.
#[derive(smart_default::SmartDefault)]
pub(super) enum SetupSocket {
    #[default]
    Closed {
        dial_at: Arrival,
    },
    Dialling,
    Open {
        enable: Enable,
        /// The user's own requests, sent when nothing else is due.
        requests: VecDeque<Vec<u8>>,
    },
    /// Open, but to be closed and dialled again at once.
    Reconnecting,
}

/// The controller's state. A recording updates it too, but nothing then acts on it.
#[derive(Default)]
pub(super) struct DriverControl {
    pub(super) goal: Goal,
    pub(super) socket: SetupSocket,
    /// Connections that only said that a driver has started, and are still to be closed.
    pub(super) knocks: Vec<ConnId>,
}

impl DriverControl {
    pub(super) fn select(&mut self, selection: &Selection) {
        match self.goal {
            Goal::Leave => return,
            _ if selection.is_sampling() => self.goal = Goal::Sample(selection.clone()),
            _ => self.goal = Goal::Idle,
        }
        self.make_enable_due(Enable::Sent);
    }

    pub(super) fn listed(&mut self) {
        self.make_enable_due(Enable::AwaitingList);
    }

    fn make_enable_due(&mut self, from: Enable) {
        if let SetupSocket::Open { enable, .. } = &mut self.socket
            && *enable == from
        {
            *enable = Enable::Due;
        }
    }

    pub(super) fn connected(&mut self) {
        self.socket = SetupSocket::Open {
            enable: Enable::AwaitingList,
            requests: VecDeque::new(),
        };
    }

    /// The connection has closed, or could not be made.
    pub(super) fn disconnected(&mut self, now: Arrival) {
        let dial_at = match self.socket {
            SetupSocket::Reconnecting => now,
            _ => now.plus(REDIAL),
        };
        self.socket = SetupSocket::Closed { dial_at };
    }

    /// Gets a fresh connection as soon as possible.
    pub(super) fn reconnect(&mut self) {
        match &mut self.socket {
            SetupSocket::Closed { dial_at } => *dial_at = Arrival::UNKNOWN,
            SetupSocket::Open { .. } => self.socket = SetupSocket::Reconnecting,
            SetupSocket::Dialling | SetupSocket::Reconnecting => {}
        }
    }

    pub(super) fn knocked(&mut self, conn: ConnId) {
        self.knocks.truncate(MAX_KNOCKS);
        self.knocks.push(conn);
        self.reconnect();
    }

    /// When to dial, if there is no connection and one is wanted.
    pub(super) fn dial_at(&self) -> Option<Arrival> {
        match (&self.socket, &self.goal) {
            (SetupSocket::Closed { dial_at }, Goal::Idle | Goal::Sample(_)) => Some(*dial_at),
            _ => None,
        }
    }
}
