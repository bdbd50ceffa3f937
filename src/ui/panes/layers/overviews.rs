//! Keeping a network's overview up to date, at a cost that no key ever waits for.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::query::{Overview, Subject};
use crate::ui::data::Data;

/// A network of more layers than this is worked out only once an [`INTERVAL`],
const CHEAP: usize = 64;
/// and one of more than this on another thread.
const AFFORDABLE: usize = 512;
/// Numbers that change more often cannot be read, and fill a slow link.
const INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug, Default)]
enum Work {
    #[default]
    Idle,
    Wanted(Subject),
    Running,
}

/// The newest overview that there is, and the work on the next.
#[derive(Debug, Default)]
pub(crate) struct Overviews {
    /// While the next is being worked out, it may be of another subject than is wanted.
    pub(super) newest: Option<Rc<Overview>>,
    /// Absent if the next need not wait.
    read_at: Option<Instant>,
    work: Work,
}

impl Overviews {
    /// Brings `newest` up to date, or sees to it that it will be. False while it is of another subject.
    pub(super) fn refresh(&mut self, subject: Subject, data: &Data) -> bool {
        let state = subject.look(&data.engine, |profile, network| {
            Some((profile.edition(), profile.layer_count(network)))
        });
        let Some((edition, layers)) = state else {
            self.newest = None;
            return true;
        };

        let same = self
            .newest
            .as_ref()
            .filter(|newest| newest.subject == subject);
        if let Some(same) = same {
            if same.edition == edition || data.frozen.is_some() {
                return true;
            }
            if layers > CHEAP && self.read_at.is_some_and(|at| at.elapsed() < INTERVAL) {
                data.is_behind.set(true);
                return true;
            }
        }

        let is_same = same.is_some();
        match self.work {
            Work::Running => is_same,
            _ if layers > AFFORDABLE => {
                self.work = Work::Wanted(subject);
                is_same
            }
            _ => {
                self.finish(Overview::read(&data.engine, subject));
                true
            }
        }
    }

    /// Lets the next refresh go ahead at once.
    pub(crate) fn hurry(&mut self) {
        self.read_at = None;
    }

    /// What a job must read, and hand to [`finish`](Self::finish).
    pub(crate) fn take_wanted(&mut self) -> Option<Subject> {
        let Work::Wanted(subject) = &self.work else {
            return None;
        };
        let subject = subject.clone();
        self.work = Work::Running;
        Some(subject)
    }

    pub(crate) fn finish(&mut self, overview: Option<Overview>) {
        self.newest = overview.map(Rc::new);
        self.read_at = Some(Instant::now());
        self.work = Work::Idle;
    }
}
