//! Requests and their answers: which are overdue, and where an echo differs from what was asked.

use std::collections::VecDeque;
use std::time::Duration;

use rustc_hash::FxHashSet;

use crate::host::Facts;
use crate::model::{Arrival, Fact, FindingKind, Listing, PacketNo, Selection, units};

/// How long an answer may take. Arm NN needs a millisecond or so.
const PATIENCE: Duration = Duration::from_secs(2);
/// Beyond this many unanswered selections, the oldest is forgotten.
const MOST_UNANSWERED: usize = 1024;

#[derive(Clone, Copy)]
struct Request {
    packet: Option<PacketNo>,
    due: Arrival,
}

/// What we have asked of a target and not yet heard back on.
#[derive(Default)]
pub(crate) struct Exchange {
    directory: Option<Request>,
    /// True if we requested the awaited directory. Arm NN also sends one unasked, after the acknowledgement.
    is_directory_asked: bool,
    listed: bool,
    selections: VecDeque<(Request, Selection)>,
    /// The selections that were reported as unanswered. A target that was only stalled still answers them.
    overdue: VecDeque<Selection>,
    /// Arm NN answers an activation of the timeline with a timeline directory. This is when we stop waiting for that.
    activation_due: Option<Arrival>,
    /// The period of the last selection that we sent, if it samples.
    sampling: Option<Duration>,
    /// Arm NN's sampler sleeps out each period, so a new selection may take effect only at this time.
    asleep_until: Arrival,
    /// After a stop, Arm NN waits for its sampler to wake, and reads no command until this time.
    deaf_until: Arrival,
}

impl Exchange {
    pub(crate) fn is_sampling(&self) -> bool {
        self.sampling.is_some()
    }

    /// Whether a command has yet to be answered. Each answer takes one of the target's few buffers,
    /// and its sampler aborts the application on finding none.
    pub(crate) fn is_waiting(&self) -> bool {
        !self.selections.is_empty() || self.is_directory_asked || self.activation_due.is_some()
    }

    fn request(&self, facts: &Facts<'_>) -> Request {
        Request {
            packet: facts.packet,
            due: facts.now.max(self.deaf_until).plus(PATIENCE),
        }
    }

    pub(crate) fn acked(&mut self, facts: &mut Facts<'_>) {
        for (request, _) in std::mem::take(&mut self.selections) {
            let message = format_args!(
                "a selection sent before the acknowledgement is forgotten by the target"
            );
            facts.report_at(
                request.packet,
                FindingKind::NoEcho,
                "before the ack",
                message,
            );
        }
        self.overdue.clear();
        self.is_directory_asked = false;
        self.activation_due = None;
        if !self.listed {
            self.directory = self.directory.or(Some(self.request(facts)));
        }
    }

    pub(crate) fn expect_directory(&mut self, facts: &Facts<'_>) {
        self.directory = self.directory.or(Some(self.request(facts)));
        self.is_directory_asked = true;
    }

    pub(crate) fn directory_came(&mut self) {
        self.directory = None;
        self.is_directory_asked = false;
        self.listed = true;
    }

    pub(crate) fn expect_timeline_directory(&mut self, facts: &Facts<'_>) {
        self.activation_due = Some(self.request(facts).due);
    }

    pub(crate) fn timeline_directory_came(&mut self) {
        self.activation_due = None;
    }

    pub(crate) fn expect_echo(&mut self, selection: Selection, facts: &mut Facts<'_>) {
        if self.selections.len() == MOST_UNANSWERED {
            self.give_up_selection(facts);
        }
        let request = self.request(facts);
        let before = std::mem::replace(
            &mut self.sampling,
            selection.is_sampling().then_some(selection.period),
        );
        if let Some(period) = before {
            self.asleep_until = self
                .asleep_until
                .max(facts.now.max(self.deaf_until).plus(period));
            facts.tell(Fact::AsleepUntil(self.asleep_until));
            if self.sampling.is_none() {
                self.deaf_until = self.asleep_until;
            }
        }
        self.selections.push_back((request, selection));
    }

    pub(crate) fn echo_came(&mut self, echo: &Selection, facts: &mut Facts<'_>) {
        facts.tell(Fact::Granted(echo));
        facts.tell(Fact::Pin);
        let Some(asked) = self.take_request(echo) else {
            return;
        };
        if let Some((_, newer)) = self.selections.back() {
            facts.tell(Fact::Asked(newer));
        }

        if echo.period > asked.period {
            let periods = (asked.period, echo.period);
            let asked = units::period(asked.period);
            let granted = units::period(echo.period);
            let message = format_args!("asked for a period of {asked}, granted {granted}");
            facts.report(FindingKind::PeriodRaised, periods, message);
        }
        let granted: FxHashSet<_> = echo.ids().collect();
        let dropped = units::list(asked.ids().filter(|id| !granted.contains(id)));
        if !dropped.is_empty() {
            let message = format_args!(
                "the target left counter {dropped} out of the selection; it has no such uid"
            );
            facts.report(FindingKind::CountersDropped, &dropped, message);
        }
    }

    /// Finds and removes the request that `echo` answers. That is the oldest, unless a later one matches the echo
    /// better.
    fn take_request(&mut self, echo: &Selection) -> Option<Selection> {
        let granted: FxHashSet<_> = echo.ids().collect();
        let misfit = |asked: &Selection| {
            let kept = asked.ids().filter(|id| granted.contains(id)).count();
            let is_impossible = kept < granted.len() || echo.period < asked.period;
            (
                is_impossible,
                kept < asked.picks.len() || echo.period != asked.period,
            )
        };
        let candidates = self
            .overdue
            .iter()
            .chain(self.selections.front().map(|(_, selection)| selection));
        let (best, _) = candidates
            .enumerate()
            .min_by_key(|(_, asked)| misfit(asked))?;

        self.overdue.drain(..best);
        self.overdue
            .pop_front()
            .or_else(|| self.selections.pop_front().map(|(_, selection)| selection))
    }

    pub(crate) fn deadline(&self) -> Option<Arrival> {
        let oldest = self.selections.front().map(|(request, _)| request);
        self.directory
            .iter()
            .chain(oldest)
            .map(|request| request.due)
            .chain(self.activation_due)
            .min()
    }

    pub(crate) fn expire(&mut self, now: Arrival, facts: &mut Facts<'_>) {
        if let Some(request) = self.directory.take_if(|request| request.due <= now) {
            let message = format_args!(
                "no counter directory came (Arm NN sends none over 4096 bytes); counters can still be picked by id"
            );
            facts.report_at(request.packet, FindingKind::NoDirectory, (), message);
            self.is_directory_asked = false;
            if !self.listed {
                facts.tell(Fact::Listed(Listing::Overdue));
            }
        }
        self.activation_due.take_if(|due| *due <= now);
        while self
            .selections
            .front()
            .is_some_and(|(request, _)| request.due <= now)
        {
            self.give_up_selection(facts);
        }
    }

    fn give_up_selection(&mut self, facts: &mut Facts<'_>) {
        /// How many overdue selections are remembered. A stalled target may have more, but each echo is compared with
        /// all of these.
        const MOST_OVERDUE: usize = 64;
        let Some((request, selection)) = self.selections.pop_front() else {
            return;
        };
        let words = selection.to_string();
        let message = format_args!("the target did not answer the selection ({words}) within 2 s");
        facts.report_at(request.packet, FindingKind::NoEcho, &words, message);
        if self.overdue.len() == MOST_OVERDUE {
            self.overdue.pop_front();
        }
        self.overdue.push_back(selection);
    }

    pub(crate) fn forget_requests(&mut self) {
        self.directory = None;
        self.is_directory_asked = false;
        self.activation_due = None;
        self.selections.clear();
        self.overdue.clear();
    }
}
