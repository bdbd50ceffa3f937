//! Requests and their answers: which are overdue, and where an echo differs from what was asked.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::host::Facts;
use crate::model::{Arrival, Fact, FindingKind, Listing, PacketNo, Selection, units};

/// How long an answer may take. Arm NN needs a millisecond or so.
const PATIENCE: Duration = Duration::from_secs(2);
/// Beyond this many unanswered selections, the oldest is given up.
const MOST_UNANSWERED: usize = 1024;

#[derive(Clone, Copy)]
struct Request {
    packet: Option<PacketNo>,
    due: Arrival,
}

#[derive(Default)]
pub struct Exchange {
    directory: Option<Request>,
    listed: bool,
    selections: VecDeque<(Request, Selection)>,
    /// The period of the last selection that we sent, if it samples.
    sampling: Option<Duration>,
    /// After a stop the target reads nothing until its old period has run out.
    deaf_until: Arrival,
}

impl Exchange {
    pub fn is_sampling(&self) -> bool {
        self.sampling.is_some()
    }

    fn request(&self, facts: &Facts<'_>) -> Request {
        Request { packet: facts.packet, due: facts.now.max(self.deaf_until).plus(PATIENCE) }
    }

    pub fn acked(&mut self, facts: &mut Facts<'_>) {
        for (request, _) in std::mem::take(&mut self.selections) {
            let message =
                format_args!("a selection sent before the acknowledgement is forgotten by the target");
            facts.report_at(request.packet, FindingKind::NoEcho, 1, message);
        }
        if !self.listed {
            self.expect_directory(facts);
        }
    }

    pub fn expect_directory(&mut self, facts: &Facts<'_>) {
        self.directory = self.directory.or(Some(self.request(facts)));
    }

    pub fn directory_came(&mut self) {
        (self.directory, self.listed) = (None, true);
    }

    pub fn expect_echo(&mut self, selection: Selection, facts: &mut Facts<'_>) {
        if self.selections.len() == MOST_UNANSWERED {
            self.give_up_selection(facts);
        }
        let request = self.request(facts);
        let before =
            std::mem::replace(&mut self.sampling, selection.is_sampling().then_some(selection.period));
        if let (Some(period), None) = (before, self.sampling) {
            self.deaf_until = facts.now.max(self.deaf_until).plus(period);
        }
        self.selections.push_back((request, selection));
    }

    pub fn echo_came(&mut self, echo: &Selection, facts: &mut Facts<'_>) {
        facts.tell(Fact::Granted(echo));
        facts.tell(Fact::Keep);
        let Some((_, asked)) = self.selections.pop_front() else { return };
        if echo.period > asked.period {
            let (asked, granted) = (units::period(asked.period), units::period(echo.period));
            facts.find(
                FindingKind::PeriodRaised,
                format_args!("asked for a period of {asked}, granted {granted}"),
            );
        }
        let granted: FxHashSet<_> = echo.ids().collect();
        let dropped = units::list(asked.ids().filter(|id| !granted.contains(id)));
        if !dropped.is_empty() {
            let message =
                format_args!("the target left counter {dropped} out of the selection; it has no such uid");
            facts.find(FindingKind::CountersDropped, message);
        }
    }

    pub fn deadline(&self) -> Option<Arrival> {
        let oldest = self.selections.front().map(|(request, _)| request);
        self.directory.iter().chain(oldest).map(|request| request.due).min()
    }

    pub fn expire(&mut self, now: Arrival, facts: &mut Facts<'_>) {
        if let Some(request) = self.directory.take_if(|request| request.due <= now) {
            let message = format_args!(
                "no counter directory came (Arm NN sends none over 4096 bytes); counters can still be picked by id"
            );
            facts.report_at(request.packet, FindingKind::NoDirectory, 0, message);
            if !self.listed {
                facts.tell(Fact::Listed(Listing::Overdue));
            }
        }
        while self.selections.front().is_some_and(|(request, _)| request.due <= now) {
            self.give_up_selection(facts);
        }
    }

    fn give_up_selection(&mut self, facts: &mut Facts<'_>) {
        if let Some((request, selection)) = self.selections.pop_front() {
            let message = format_args!("the target did not answer the selection ({selection})");
            facts.report_at(request.packet, FindingKind::NoEcho, 0, message);
        }
    }

    pub fn forget_requests(&mut self) {
        self.directory = None;
        self.selections.clear();
    }
}
