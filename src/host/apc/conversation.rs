//! The state of one connection to gatord, and how the connection ended.

use std::time::Duration;

use crate::host::Facts;
use crate::model::text::clean;
use crate::model::{Arrival, ConnId, Direction, FindingKind};
use crate::wire::apc::live;

/// The timeout for an answer. On a slow board, gatord takes seconds to build its events.xml.
const PATIENCE: Duration = Duration::from_secs(10);
/// For this long after one of our connections closes, gatord may still be cleaning up and answer
/// "busy" to the next. In that time we retry without reporting an error.
const RESTART: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// We have yet to greet.
    Opened,
    /// We are waiting for gatord's greeting or answer.
    Waiting,
    Ready,
    Capturing,
    /// We have asked to stop or to disconnect.
    Ending,
    /// gatord has sent the last frame.
    Ended,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    AsAsked,
    /// gatord ended the capture, as it does when the program that it started exits.
    ByItself,
    Failure(String),
}

/// The exchange on the connection that is open.
struct OpenConnection {
    conn: ConnId,
    stage: Stage,
    due: Arrival,
    asked_to_end: bool,
    failure: Option<String>,
}

#[derive(Default)]
pub(crate) struct Conversation {
    open: Option<OpenConnection>,
    restarting_until: Arrival,
}

impl Conversation {
    pub(crate) fn state(&self) -> Option<(ConnId, Stage)> {
        self.open.as_ref().map(|open| (open.conn, open.stage))
    }

    pub(crate) fn is_on(&self, conn: ConnId) -> bool {
        self.open.as_ref().is_some_and(|open| open.conn == conn)
    }

    pub(crate) fn may_be_restarting(&self, now: Arrival) -> bool {
        now < self.restarting_until
    }

    pub(crate) fn opened(&mut self, conn: ConnId, now: Arrival) {
        self.open = Some(OpenConnection {
            conn,
            stage: Stage::Opened,
            due: now,
            asked_to_end: false,
            failure: None,
        });
    }

    fn enter(&mut self, stage: Stage, now: Arrival) {
        if let Some(open) = &mut self.open
            && open.stage != Stage::Failed
        {
            open.stage = stage;
            open.due = now.plus(PATIENCE);
            if stage == Stage::Ending {
                open.asked_to_end = true;
            }
        }
    }

    pub(crate) fn greeted(&mut self, direction: Direction, now: Arrival) {
        match (direction, self.state()) {
            (Direction::Out, _) => self.enter(Stage::Waiting, now),
            (Direction::In, Some((_, Stage::Waiting))) => self.enter(Stage::Ready, now),
            (Direction::In, _) => {}
        }
    }

    pub(crate) fn heard(
        &mut self,
        direction: Direction,
        code: u8,
        body: &[u8],
        facts: &mut Facts<'_>,
    ) {
        let is_waiting = matches!(self.state(), Some((_, Stage::Waiting)));
        match (direction, code) {
            (Direction::Out, live::REQUEST | live::DELIVER) => {
                self.enter(Stage::Waiting, facts.now)
            }
            (Direction::Out, live::START) => self.enter(Stage::Capturing, facts.now),
            (Direction::Out, live::STOP | live::DISCONNECT) => self.enter(Stage::Ending, facts.now),
            (Direction::In, live::XML | live::ACK) if is_waiting => {
                self.enter(Stage::Ready, facts.now)
            }
            (Direction::In, live::NAK | live::FATAL) => {
                let verb = if code == live::NAK {
                    "refused"
                } else {
                    "gave up"
                };
                let words = format!("gatord {verb}: \"{}\"", clean(body.trim_ascii_end()));
                if !(body.starts_with(live::BUSY) && self.may_be_restarting(facts.now)) {
                    facts.report(
                        FindingKind::PeerError,
                        ("gatord said", code, body),
                        format_args!("{words}"),
                    );
                }
                self.fail(words);
            }
            _ => {}
        }
    }

    pub(crate) fn capture_ended(&mut self) {
        self.enter(Stage::Ended, Arrival::UNKNOWN);
    }

    pub(crate) fn fail(&mut self, why: String) {
        if let Some(open) = &mut self.open {
            open.stage = Stage::Failed;
            open.failure.get_or_insert(why);
        }
    }

    pub(crate) fn deadline(&self) -> Option<Arrival> {
        let open = self.open.as_ref()?;
        match open.stage {
            Stage::Waiting | Stage::Ending => Some(open.due),
            _ => None,
        }
    }

    pub(crate) fn expire(&mut self, facts: &mut Facts<'_>) {
        if self.deadline().is_some_and(|due| due <= facts.now) {
            let why = "gatord did not answer within 10s";
            facts.report(
                FindingKind::Timeout,
                "gatord's answer",
                format_args!("{why}"),
            );
            self.fail(why.into());
        }
    }

    pub(crate) fn closed(&mut self, conn: ConnId, now: Arrival) -> Option<Ending> {
        let open = self.open.take_if(|open| open.conn == conn)?;
        let ending = match open.failure {
            Some(why) => return Some(Ending::Failure(why)),
            None if open.asked_to_end => Ending::AsAsked,
            None if open.stage == Stage::Ended => Ending::ByItself,
            None => return Some(Ending::Failure("the connection to gatord was lost".into())),
        };
        self.restarting_until = now.plus(RESTART);
        Some(ending)
    }
}
